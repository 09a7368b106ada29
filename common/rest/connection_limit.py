"""Limits on connections to a REST port. Anonymous ones, which have shown no valid token, are capped and time out.

uvicorn has no deadline for a request's head, and its own limit refuses the newest connection, which would let anonymous
clients lock everyone else out. Connections are therefore accepted here and then handed to uvicorn, so that they can be
closed at any stage, including the TLS handshake.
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
from triplemint.common.rest.rate_limit import address_key

MAX_TOKEN_CONNECTIONS = 4096
MAX_ANONYMOUS_CONNECTIONS = 1024
# The time that an anonymous connection has to send the head of each request.
HEAD_SECONDS = 60.0

_PAUSE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, limiter: "ConnectionLimiter", sock: socket.socket, host: str) -> None:
        self.address = address_key(host)
        self._limiter = limiter
        self._socket = sock

    @property
    def open(self) -> bool:
        return self._socket.fileno() >= 0

    def head_received(self) -> None:
        """Restart the deadline of an anonymous connection, because the head of a request has arrived."""
        if self in self._limiter.anonymous:
            self._limiter.restart_deadline(self)

    def mark_authenticated(self, token_digest: str) -> None:
        """Count the connection against a valid token. Raises `Busy` if that token has too many connections."""
        if self not in self._limiter.anonymous:
            return
        held = self._limiter.by_token[token_digest]
        if len(held) >= MAX_TOKEN_CONNECTIONS and sum(other.open for other in held) >= MAX_TOKEN_CONNECTIONS:
            detail = f"this token has {MAX_TOKEN_CONNECTIONS:,} connections open, which is the limit."
            raise Busy(detail, hint="close some, or use one for several requests.")
        held.add(self)
        self._limiter.anonymous.pop(self).cancel()

    def cut(self) -> None:
        """Shut the socket down. Whoever owns it by now sees the end of the stream, and closes it."""
        self._limiter.anonymous.pop(self).cancel()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class ConnectionLimiter:
    def __init__(self, protocol: Callable[[Connection], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
        # Anonymous connections with their deadlines, the longest idle first.
        self.anonymous: dict[Connection, asyncio.TimerHandle] = {}
        self.by_token: dict[str, WeakSet[Connection]] = defaultdict(WeakSet)
        self._protocol = protocol
        self._tls = tls

    async def accept_from(self, listener: socket.socket) -> None:
        """Accept connections until cancelled."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        listener.listen(socket.SOMAXCONN)
        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    sock, (host, *_) = await loop.sock_accept(listener)
                except OSError:
                    # The client has left already, or the process is out of file descriptors for now.
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                if len(self.anonymous) >= MAX_ANONYMOUS_CONNECTIONS:
                    self._make_room()
                self.restart_deadline(connection := Connection(self, sock, host))
                handshakes.create_task(self._hand_over(connection, sock))
                # A flood must not push a connection out before its first request has been read.
                await asyncio.sleep(0)

    def restart_deadline(self, connection: Connection) -> None:
        if deadline := self.anonymous.pop(connection, None):
            deadline.cancel()
        self.anonymous[connection] = asyncio.get_running_loop().call_later(HEAD_SECONDS, connection.cut)

    def _make_room(self) -> None:
        """Forget closed connections. If there are none, evict the longest idle one of the address that has the most."""
        evicted = [connection for connection in self.anonymous if not connection.open]
        if not evicted:
            ((busiest, _),) = Counter(connection.address for connection in self.anonymous).most_common(1)
            evicted = [next(connection for connection in self.anonymous if connection.address == busiest)]
        for connection in evicted:
            connection.cut()

    async def _hand_over(self, connection: Connection, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        try:
            await loop.connect_accepted_socket(lambda: self._protocol(connection), sock, ssl=self._tls)
        except OSError:
            # The handshake failed, and that has closed the socket.
            pass
        except Exception:
            log.exception("a connection could not be accepted")
