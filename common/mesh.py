"""Mutually authenticated TLS 1.3 websockets between the same service of all parties.

A peer is known by its pinned certificate. Each topic (an attempt at a batch, a computation) has connections of its own,
so none can stall another. The higher-numbered party dials. The other parks the connection until it wants that topic
too, and then says hello. Pings are off, as they go unanswered under load: the protocols have deadlines, and TCP
keep-alive notices a host that vanished.
"""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Coroutine
from http import HTTPStatus
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus, WebSocketException
from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Event

from triplemint.common.changes import Changes
from triplemint.common.channel import MAX_FRAME_BYTES
from triplemint.common.folder import PartyFolder
from triplemint.common.identity import Service
from triplemint.common.outbox import Outbox
from triplemint.common.pins import Pins
from triplemint.common.settings import address
from triplemint.common.sockets import listen

WIRE_VERSION = "1"
MAX_PARKED_PER_PEER = 512
MAX_DELIVERIES_PER_PEER = 256
MAX_UNDELIVERED_BYTES_PER_PEER = 256 << 20
CARD_HEADER = "Triplemint-Card"
# In TLS 1.3 the dialler has finished its handshake before the other side judges its certificate.
HUNG_UP = (InvalidMessage, ConnectionResetError, BrokenPipeError, EOFError)

_HELLO = b"hello"
_PROBE = "probe"
_LONGEST_PAUSE = 1.0

log = logging.getLogger(__name__)


class _Pingless(Connection):
    """No party sends pings. The library would queue a pong for each, without limit, for a peer that never reads."""

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.opcode in (Opcode.PING, Opcode.PONG):
            self.transport.abort()
        else:
            super().process_event(event)


class _Dialled(_Pingless, ClientConnection):
    pass


class _Accepted(_Pingless, ServerConnection):
    pass


class Mesh:
    def __init__(self, folder: PartyFolder, service: Service) -> None:
        self.folder = folder
        self.party = folder.party
        self.peers = folder.peers
        self._service = service
        self._headers = {
            "Triplemint-Wire": WIRE_VERSION,
            "Triplemint-Cluster": folder.cluster.id.hex(),
            "Triplemint-Service": service,
        }
        self._options: dict[str, Any] = {
            "compression": None,
            "ping_interval": None,
            "max_size": MAX_FRAME_BYTES,
            "max_queue": 4,
            "close_timeout": 5,
        }
        self.pins = Pins(folder)
        self._accepted_identity: dict[int, bytes] = {}
        self._parked: dict[int, dict[str, Connection]] = {peer: {} for peer in self.peers}
        self._arrivals = Changes()
        self._complaints: dict[int, str] = {}
        self._deliveries: dict[int, list[tuple[asyncio.Task[None], Outbox]]] = {peer: [] for peer in self.peers}
        self._background: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        settings = self.folder.settings
        async with serve(
            self._park,
            sock=listen(settings.peer_host, settings.peer_port(self._service)),
            ssl=self.pins.listening(),
            process_request=self._admit,
            process_response=self._name_card,
            create_connection=_Accepted,
            **self._options,
        ):
            try:
                yield
            finally:
                if self._background:
                    await asyncio.wait(self._background, timeout=1)
                for task in self._background:
                    task.cancel()

    async def link(self, peer: int, topic: str, max_message: int = MAX_FRAME_BYTES) -> Connection:
        """Wait, for as long as it takes, until the peer asks for this topic too. The caller closes the connection."""
        pause = 0.02
        while True:
            connection = await (self._dial(peer, topic) if peer < self.party else self._claim(peer, topic))
            if connection is not None:
                # Only now, so that connections which nobody has asked for can hold little.
                connection.protocol.max_message_size = max_message
                try:
                    if peer > self.party:
                        await connection.send(_HELLO)
                        return connection
                    if await connection.recv() == _HELLO:
                        return connection
                except ConnectionClosed:
                    pass
                except asyncio.CancelledError:
                    self.hang_up(connection)
                    raise
                self.hang_up(connection)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def probe(self, peer: int) -> bool:
        """Whether the peer's service answers."""
        connection = await self._dial(peer, _PROBE)
        if connection is not None:
            self.hang_up(connection)
        return connection is not None

    async def knock(self, peer: int, identity: bytes, topic: str = _PROBE) -> ClientConnection:
        """One try, with one of this party's certificates. Raises whatever goes wrong."""
        return await connect(
            f"wss://{address(*self.pins.card(peer).endpoint(self._service))}/{topic}",
            additional_headers=self._headers,
            proxy=None,
            create_connection=_Dialled,
            **self.pins.dialling(peer, identity),
            **self._options,
        )

    def hang_up(self, connection: Connection) -> None:
        self.in_background(connection.close())

    def in_background(self, farewell: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """For closing: a peer that has frozen must not delay the caller."""
        task = asyncio.create_task(farewell)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def deliver_in_background(self, peer: int, outbox: Outbox, delivery: Coroutine[Any, Any, None]) -> None:
        """A peer that never reads could make these pile up, so beyond a limit its oldest are given up."""
        earlier = [(task, box) for task, box in self._deliveries[peer] if not task.done()]
        while (
            len(earlier) >= MAX_DELIVERIES_PER_PEER
            or sum(box.waiting_bytes for _, box in earlier) > MAX_UNDELIVERED_BYTES_PER_PEER
        ):
            earlier.pop(0)[0].cancel()
        self._deliveries[peer] = [*earlier, (self.in_background(delivery), outbox)]

    async def _dial(self, peer: int, topic: str) -> Connection | None:
        try:
            connection = await self._knock_with_each(peer, topic)
        except (OSError, EOFError, WebSocketException) as problem:
            where = address(*self.pins.card(peer).endpoint(self._service))
            reason = bytes(problem.response.body[:200]) if isinstance(problem, InvalidStatus) else problem
            if self._complaints.get(peer) != repr(reason):
                self._complaints[peer] = repr(reason)
                log.info("cannot reach party %d at %s: %r", peer, where, reason)
            return None
        if self._identify(connection) != peer:
            self.hang_up(connection)
            return None
        self._complaints.pop(peer, None)
        _keep_alive(connection)
        return connection

    async def _knock_with_each(self, peer: int, topic: str) -> Connection:
        """A peer that hangs up may not have added this party's latest card yet, or may just have."""
        *first, last = sorted(self.pins.identities, key=lambda identity: identity != self._accepted_identity.get(peer))
        for identity in first:
            with contextlib.suppress(*HUNG_UP):
                connection = await self.knock(peer, identity, topic)
                break
        else:
            connection = await self.knock(peer, identity := last, topic)
        self._accepted_identity[peer] = identity
        return connection

    def _name_card(self, connection: ServerConnection, request: Request, response: Response) -> None:
        response.headers[CARD_HEADER] = str(self.pins.card(self.party).serial)

    async def _claim(self, peer: int, topic: str) -> Connection:
        await self._arrivals.until(lambda: topic in self._parked[peer], None)
        return self._parked[peer].pop(topic)

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        peer = self._identify(connection)
        if peer is None:
            return connection.respond(HTTPStatus.FORBIDDEN, "this certificate is not a party's")
        for name, value in self._headers.items():
            if request.headers.get_all(name) != [value]:
                return connection.respond(HTTPStatus.CONFLICT, f"{name} is {value} here")
        if len(self._parked[peer]) >= MAX_PARKED_PER_PEER:
            return connection.respond(HTTPStatus.TOO_MANY_REQUESTS, "too many connections are waiting")
        return None

    async def _park(self, connection: ServerConnection) -> None:
        peer = self._identify(connection)
        if peer is None or connection.request is None or connection.request.path == f"/{_PROBE}":
            return
        _keep_alive(connection)
        topic, parked = connection.request.path[1:], self._parked[peer]
        if topic in parked:
            self.hang_up(parked[topic])
        parked[topic] = connection
        self._arrivals.notify()
        await connection.wait_closed()
        if parked.get(topic) is connection:
            del parked[topic]

    def _identify(self, connection: Connection) -> int | None:
        tls = connection.transport.get_extra_info("ssl_object")
        return self.pins.peer_with(tls.getpeercert(binary_form=True)) if tls else None


def _keep_alive(connection: Connection) -> None:
    with contextlib.suppress(OSError, AttributeError):
        tcp = connection.transport.get_extra_info("socket")
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 6)
