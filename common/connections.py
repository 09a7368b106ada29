"""The connections to a REST port. Those that have shown no token are few and brief, and never keep a newcomer out.

uvicorn has no deadline for a request's head, and its limit on connections refuses whoever comes last. So connections
are accepted here and handed to it, and can be cut at any stage, the TLS handshake included.
"""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections import Counter, defaultdict
from collections.abc import Callable
from weakref import WeakSet

from triplemint.common.errors import Busy
from triplemint.common.rates import subscriber

MAX_TOKEN_CONNECTIONS = 4096
MAX_STRANGER_CONNECTIONS = 1024
# For the head of each request, on a connection that has shown no token.
HEAD_SECONDS = 60.0

_PAUSE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, port: "Connections", link: socket.socket, host: str) -> None:
        self.address = subscriber(host)
        self._port = port
        self._link = link

    @property
    def open(self) -> bool:
        return self._link.fileno() >= 0

    def heard(self) -> None:
        """The head of a request has come."""
        if self in self._port.strangers:
            self._port.expect(self)

    def known_as(self, holder: str) -> None:
        """It has shown a valid token. Raises `Busy` if that has too many connections."""
        if self not in self._port.strangers:
            return
        held = self._port.held[holder]
        if len(held) >= MAX_TOKEN_CONNECTIONS and sum(other.open for other in held) >= MAX_TOKEN_CONNECTIONS:
            detail = f"this token has {MAX_TOKEN_CONNECTIONS:,} connections open, which is the limit."
            raise Busy(detail, hint="close some, or use one for several requests.")
        held.add(self)
        self._port.strangers.pop(self).cancel()

    def cut(self) -> None:
        """Whoever has the socket by now sees it end, and closes it."""
        self._port.strangers.pop(self).cancel()
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)


class Connections:
    def __init__(self, protocol: Callable[[Connection], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
        # Each with its deadline, the longest silent first.
        self.strangers: dict[Connection, asyncio.TimerHandle] = {}
        self.held: dict[str, WeakSet[Connection]] = defaultdict(WeakSet)
        self._protocol = protocol
        self._tls = tls

    async def accept_from(self, listener: socket.socket) -> None:
        """Until cancelled."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        listener.listen(socket.SOMAXCONN)
        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    link, (host, *_) = await loop.sock_accept(listener)
                except OSError:
                    # The caller has left already, or the process is out of descriptors for now.
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                if len(self.strangers) >= MAX_STRANGER_CONNECTIONS:
                    self._make_room()
                self.expect(connection := Connection(self, link, host))
                handshakes.create_task(self._hand_over(connection, link))
                # A flood must not push a connection out before its first request has been read.
                await asyncio.sleep(0)

    def expect(self, stranger: Connection) -> None:
        if deadline := self.strangers.pop(stranger, None):
            deadline.cancel()
        self.strangers[stranger] = asyncio.get_running_loop().call_later(HEAD_SECONDS, stranger.cut)

    def _make_room(self) -> None:
        """At the cost of the address that has the most."""
        leaving = [stranger for stranger in self.strangers if not stranger.open]
        if not leaving:
            ((busiest, _),) = Counter(stranger.address for stranger in self.strangers).most_common(1)
            leaving = [next(stranger for stranger in self.strangers if stranger.address == busiest)]
        for stranger in leaving:
            stranger.cut()

    async def _hand_over(self, connection: Connection, link: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        try:
            await loop.connect_accepted_socket(lambda: self._protocol(connection), link, ssl=self._tls)
        except OSError:
            # The handshake failed, and that has closed the socket.
            pass
        except Exception:
            log.exception("a connection could not be taken")
