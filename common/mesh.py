"""Mutually authenticated TLS 1.3 websockets between the same service of all parties.

A peer is known by its pinned certificate. Each topic (an attempt at a batch, a computation) has connections of its own,
so none can stall another. The higher-numbered party dials. The other parks the connection until it wants that topic
too, and then says hello. A dialler that shows a ticket for a tether which is known here is handed to that instead.
"""

import asyncio
import contextlib
import logging
import re
import socket
from collections.abc import AsyncIterator, Coroutine
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol, cast

from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus, WebSocketException
from websockets.http11 import Request, Response

from triplemint.common.changes import Changes
from triplemint.common.channel import MAX_FRAME_BYTES
from triplemint.common.errors import PeerUnreachable
from triplemint.common.folder import PartyFolder
from triplemint.common.hosts import host_problem
from triplemint.common.identity import Service
from triplemint.common.link import Accepted, Dialled, Link, close_in_time
from triplemint.common.outbox import Outbox
from triplemint.common.pins import Pins
from triplemint.common.settings import address
from triplemint.common.sockets import keep_alive, listen
from triplemint.common.spool import Spool
from triplemint.common.tasks import spawn

WIRE_VERSION = "2"
MAX_PARKED_PER_PEER = 512
MAX_DELIVERIES_PER_PEER = 256
MAX_UNDELIVERED_BYTES_PER_PEER = 256 << 20
CARD_HEADER, TICKET_HEADER = "Triplemint-Card", "Triplemint-Ticket"
DIAL_SECONDS, HELLO_SECONDS = 10.0, 25.0
DIAL_FAILURES = (OSError, EOFError, WebSocketException)
# In TLS 1.3 the dialler has finished its handshake before the other side judges its certificate.
HUNG_UP = (InvalidMessage, ConnectionResetError, BrokenPipeError, EOFError)

# As a tether says it: the number of frames received so far.
_HELLO = "0"
_PROBE = "probe"
_LONGEST_PAUSE = 1.0

log = logging.getLogger(__name__)


class Ticket(NamedTuple):
    """The tether, the number of this link among its links, the frames received, and whether the peer must know it."""

    token: str
    number: int
    received: int
    known: bool

    def __str__(self) -> str:
        return f"{self.token} {self.number} {self.received} {self.known:d}"

    @classmethod
    def of(cls, request: Request) -> "Ticket | None":
        """Raises ValueError for one that cannot be read."""
        if not (values := request.headers.get_all(TICKET_HEADER)):
            return None
        if not (parts := re.fullmatch(r"([0-9a-f]{32}) ([0-9]{1,19}) ([0-9]{1,19}) ([01])", ",".join(values))):
            raise ValueError(f"{TICKET_HEADER} cannot be read")
        return cls(parts[1], int(parts[2]), int(parts[3]), parts[4] == "1")


class Tethered(Protocol):
    def called(self, link: Link, ticket: Ticket) -> None: ...

    def end(self) -> None: ...


class _Dial(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow none: a peer must not choose what this party connects to."""
        return exc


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
            "open_timeout": DIAL_SECONDS,
            "close_timeout": 5,
        }
        self.pins = Pins(folder)
        self._accepted_identity: dict[int, bytes] = {}
        # By peer, topic and token.
        self.tethers: dict[tuple[int, str, str], Tethered] = {}
        self._parked: dict[int, dict[str, Accepted]] = {peer: {} for peer in self.peers}
        self._arrivals = Changes()
        self._complaints: dict[int, str] = {}
        # For peers whose latest handshake disagreed with this party's: the header, and the peer's value for it.
        self._mismatches: dict[int, tuple[str, str]] = {}
        self._deliveries: dict[int, list[tuple[asyncio.Task[None], Outbox | Spool]]] = {peer: [] for peer in self.peers}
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
            create_connection=Accepted,
            **self._options,
        ):
            try:
                yield
            finally:
                if self._background:
                    await asyncio.wait(self._background, timeout=1)
                for tether in list(self.tethers.values()):
                    tether.end()
                for task in self._background:
                    task.cancel()

    async def link(self, peer: int, topic: str, max_message: int = MAX_FRAME_BYTES) -> Link:
        """Wait, for as long as it takes, until the peer asks for this topic too. The caller closes the connection."""
        pause = 0.02
        while True:
            with contextlib.suppress(*DIAL_FAILURES):
                link = await self.dial(peer, topic) if peer < self.party else (await self.claim(peer, topic))[0]
                # Only now, so that connections which nobody has asked for can hold little.
                link.protocol.max_message_size = max_message
                link.untap()
                if await self._greet(link, peer):
                    return link
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def probe(self, peer: int) -> bool:
        """Whether the peer's service answers."""
        try:
            self.hang_up(await self.dial(peer, _PROBE))
        except DIAL_FAILURES:
            return False
        return True

    def incompatibility(self, *peers: int) -> PeerUnreachable | None:
        """The error for the first of these peers that is running but cannot talk to this party, if there is one."""
        for peer in peers:
            match self._mismatches.get(peer):
                case ("Triplemint-Wire", theirs):
                    detail = f"party {peer} speaks wire version {theirs}, and party {self.party} speaks {WIRE_VERSION}."
                    hint = "the party with the lower version must upgrade triplemint."
                case ("Triplemint-Cluster", _):
                    detail = f"party {peer} holds other parties' cards than party {self.party} does."
                    hint = "compare the parties that `triplemint doctor` lists at each."
                case ("Triplemint-Service", _):
                    detail = f"the ports of party {peer}'s node and engine lead to the wrong service."
                    hint = "both parties run `triplemint doctor`, and check how their ports are forwarded."
                case _:
                    continue
            return PeerUnreachable(detail, hint=hint, party=peer)
        return None

    async def dial(self, peer: int, topic: str, ticket: Ticket | None = None) -> Link:
        """One try, with whichever certificate the peer accepts. Raises one of `DIAL_FAILURES`."""
        try:
            link = await self._knock_with_each(peer, topic, ticket)
        except DIAL_FAILURES as problem:
            where = address(*self.pins.card(peer).endpoint(self._service))
            reason = bytes(problem.response.body[:200]) if isinstance(problem, InvalidStatus) else problem
            self._mismatches.pop(peer, None)
            if isinstance(reason, bytes) and (said := re.match(rb"(Triplemint-\w+) is (\w{1,64}) here", reason)):
                self._mismatches[peer] = said[1].decode(), said[2].decode()
            if self._complaints.get(peer) != repr(reason):
                self._complaints[peer] = repr(reason)
                log.info("cannot reach party %d at %s: %r", peer, where, reason)
            raise
        if self._identify(link) != peer:
            self.hang_up(link)
            raise ConnectionRefusedError(f"that is not party {peer}'s certificate")
        self._complaints.pop(peer, None)
        self._mismatches.pop(peer, None)
        keep_alive(link.transport.get_extra_info("socket"))
        return link

    async def claim(self, peer: int, topic: str) -> tuple[Link, Ticket | None]:
        """Wait until the peer has dialled on this topic."""
        parked = self._parked[peer]
        await self._arrivals.until(lambda: topic in parked and parked[topic].writable, None)
        link = parked.pop(topic)
        return link, Ticket.of(link.request) if link.request else None

    async def knock(self, peer: int, identity: bytes, topic: str = _PROBE, ticket: Ticket | None = None) -> Dialled:
        """One try, with one of this party's certificates. Raises whatever goes wrong."""
        host, port = self.pins.card(peer).endpoint(self._service)
        if problem := host_problem(host):
            raise socket.gaierror(socket.EAI_NONAME, f"the host on its card cannot be used: {problem}")
        link = await _Dial(
            f"wss://{address(host, port)}/{topic}",
            additional_headers=self._headers | ({TICKET_HEADER: str(ticket)} if ticket else {}),
            proxy=None,
            create_connection=Dialled,
            **self.pins.dialling(peer, identity),
            **self._options,
        )
        return cast(Dialled, link)

    def hang_up(self, connection: Connection) -> None:
        async def close() -> None:
            if isinstance(connection, Link):
                connection.untap()
            await close_in_time(connection)

        self.in_background(close())

    def in_background(self, farewell: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """For closing: a peer that has frozen must not delay the caller."""
        task = spawn(farewell)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def deliver_in_background(
        self, peer: int, outbox: Outbox | Spool, delivery: Coroutine[Any, Any, None]
    ) -> asyncio.Task[None]:
        """A peer that never reads could make these pile up, so beyond a limit its oldest are given up."""
        earlier = [(task, box) for task, box in self._deliveries[peer] if not task.done()]
        while (
            len(earlier) >= MAX_DELIVERIES_PER_PEER
            or sum(box.waiting_bytes for _, box in earlier) > MAX_UNDELIVERED_BYTES_PER_PEER
            or sum(box.kept_bytes for _, box in earlier if isinstance(box, Spool)) > MAX_UNDELIVERED_BYTES_PER_PEER
        ):
            earlier.pop(0)[0].cancel()
        self._deliveries[peer] = [*earlier, (task := self.in_background(delivery), outbox)]
        return task

    async def _greet(self, link: Link, peer: int) -> bool:
        greeted = False
        try:
            async with asyncio.timeout(HELLO_SECONDS):
                if peer > self.party:
                    await link.send(_HELLO)
                greeted = peer > self.party or await link.recv() == _HELLO
        except (ConnectionClosed, TimeoutError):
            pass
        finally:
            if not greeted:
                self.hang_up(link)
        return greeted

    async def _knock_with_each(self, peer: int, topic: str, ticket: Ticket | None) -> Link:
        """A peer that hangs up may not have added this party's latest card yet, or may just have."""
        *first, last = sorted(self.pins.identities, key=lambda identity: identity != self._accepted_identity.get(peer))
        for identity in first:
            with contextlib.suppress(*HUNG_UP):
                connection = await self.knock(peer, identity, topic, ticket)
                break
        else:
            connection = await self.knock(peer, identity := last, topic, ticket)
        self._accepted_identity[peer] = identity
        return connection

    def _name_card(self, connection: ServerConnection, request: Request, response: Response) -> None:
        response.headers[CARD_HEADER] = str(self.pins.card(self.party).serial)

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        peer = self._identify(connection)
        if peer is None:
            return connection.respond(HTTPStatus.FORBIDDEN, "this certificate is not a party's")
        for name, value in self._headers.items():
            if (theirs := request.headers.get_all(name)) != [value]:
                self._mismatches[peer] = name, re.sub(r"[^0-9A-Za-z]", "", "".join(theirs))[:64] or "none"
                return connection.respond(HTTPStatus.CONFLICT, f"{name} is {value} here")
        self._mismatches.pop(peer, None)
        try:
            ticket = Ticket.of(request)
        except ValueError as problem:
            return connection.respond(HTTPStatus.BAD_REQUEST, str(problem))
        if ticket and (peer, request.path[1:], ticket.token) in self.tethers:
            return None
        if ticket and ticket.known:
            return connection.respond(HTTPStatus.GONE, "that has ended here, or this process has restarted")
        if len(self._parked[peer]) >= MAX_PARKED_PER_PEER:
            return connection.respond(HTTPStatus.TOO_MANY_REQUESTS, "too many connections are waiting")
        return None

    async def _park(self, connection: ServerConnection) -> None:
        link, peer = cast(Accepted, connection), self._identify(connection)
        if peer is None or link.request is None:
            return
        topic, ticket, parked = link.request.path[1:], Ticket.of(link.request), self._parked[peer]
        if ticket and (tether := self.tethers.get((peer, topic, ticket.token))):
            tether.called(link, ticket)
        elif topic == _PROBE or (ticket and ticket.known):
            self.hang_up(link)
        else:
            if topic in parked:
                self.hang_up(parked[topic])
            parked[topic] = link
            self._arrivals.notify()
        await link.wait_closed()
        if parked.get(topic) is link:
            del parked[topic]

    def _identify(self, connection: Connection) -> int | None:
        tls = connection.transport.get_extra_info("ssl_object")
        return self.pins.peer_with(tls.getpeercert(binary_form=True)) if tls else None
