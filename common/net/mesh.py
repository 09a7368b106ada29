"""Mutually authenticated TLS 1.3 websockets between the same service of all parties.

A peer is identified by its pinned certificate. A link is one websocket. Each topic (an attempt at a batch, a
computation) has links of its own, so that no topic can stall another. The higher-numbered party dials. The other party
parks the link until it asks for that topic too, and then sends a hello. A link whose `ResumeRequest` names a known
stream goes straight to that stream.
"""

import asyncio
import contextlib
import logging
import re
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol, cast

from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus, WebSocketException
from websockets.http11 import Request, Response

from triplemint.common.errors import PeerUnreachable
from triplemint.common.mpc.channel import MAX_FRAME_BYTES
from triplemint.common.net.cert_pinning import PinnedCertificates
from triplemint.common.net.retransmit import RetransmitBuffer
from triplemint.common.net.sockets import keep_alive, listen
from triplemint.common.net.websocket import ClientFrameConnection, FrameConnection, ServerFrameConnection, close_in_time
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.hosts import host_problem
from triplemint.common.party.identity import Service
from triplemint.common.party.settings import address
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.runtime.tasks import spawn

WIRE_VERSION = "3"
MAX_PARKED_PER_PEER = 512
MAX_DELIVERIES_PER_PEER = 256
MAX_UNDELIVERED_BYTES_PER_PEER = 256 << 20
CARD_HEADER, RESUME_HEADER = "Triplemint-Card", "Triplemint-Resume"
DIAL_SECONDS, HELLO_SECONDS = 10.0, 25.0
DIAL_FAILURES = (OSError, EOFError, WebSocketException)
# How a rejected certificate looks to the dialler. In TLS 1.3 its handshake ends before the listener verifies it.
HUNG_UP = (InvalidMessage, ConnectionResetError, BrokenPipeError, EOFError)

# The same as a resumable stream's first acknowledgement: no frames have been received.
_HELLO = "0"
_PROBE = "probe"
_LONGEST_PAUSE = 1.0

log = logging.getLogger(__name__)


class ResumeRequest(NamedTuple):
    """The header with which a dialler opens or resumes a stream.

    `token` names the stream, `number` counts its links, and `received` counts the frames that the dialler has. `known`
    is set once the stream has been connected, after which the listener must already know the token.
    """

    token: str
    number: int
    received: int
    known: bool

    def __str__(self) -> str:
        return f"{self.token} {self.number} {self.received} {self.known:d}"

    @classmethod
    def of(cls, request: Request) -> "ResumeRequest | None":
        """Parse the header of `request`, if it has one. Raises `ValueError` if the header is malformed."""
        if not (values := request.headers.get_all(RESUME_HEADER)):
            return None
        if not (parts := re.fullmatch(r"([0-9a-f]{32}) ([0-9]{1,19}) ([0-9]{1,19}) ([01])", ",".join(values))):
            raise ValueError(f"{RESUME_HEADER} cannot be read")
        return cls(parts[1], int(parts[2]), int(parts[3]), parts[4] == "1")


class PeerConnection(Protocol):
    """What the mesh needs of a `ResumableStream`."""

    def link_received(self, link: FrameConnection, resume: ResumeRequest) -> None: ...

    def end(self) -> None: ...


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Never follow a redirect: a peer must not choose what this party connects to."""
        return exc


class Mesh:
    """Dials and accepts the links of one service of this party."""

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
        self.pins = PinnedCertificates(folder)
        self._accepted_identity: dict[int, bytes] = {}
        # By peer, topic and token.
        self.streams: dict[tuple[int, str, str], PeerConnection] = {}
        self._parked: dict[int, dict[str, ServerFrameConnection]] = {peer: {} for peer in self.peers}
        self._arrivals = ChangeNotifier()
        self._logged_failures: dict[int, str] = {}
        # For peers whose latest handshake disagreed with this party's: the header, and the peer's value for it.
        self._mismatches: dict[int, tuple[str, str]] = {}
        self._deliveries: dict[int, list[tuple[asyncio.Task[None], RetransmitBuffer]]] = defaultdict(list)
        self._background: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Accept links from peers for the duration of the block."""
        settings = self.folder.settings
        async with serve(
            self._park,
            sock=listen(settings.peer_host, settings.peer_port(self._service)),
            ssl=self.pins.server_context(),
            process_request=self._check_handshake,
            process_response=self._add_card_header,
            create_connection=ServerFrameConnection,
            **self._options,
        ):
            try:
                yield
            finally:
                if self._background:
                    await asyncio.wait(self._background, timeout=1)
                for stream in list(self.streams.values()):
                    stream.end()
                for task in self._background:
                    task.cancel()

    async def link(self, peer: int, topic: str, max_message: int = MAX_FRAME_BYTES) -> FrameConnection:
        """Wait without a timeout until the peer asks for this topic too. The caller must close the link."""
        pause = 0.02
        while True:
            with contextlib.suppress(*DIAL_FAILURES):
                link = await self.dial(peer, topic) if peer < self.party else (await self.claim(peer, topic))[0]
                # The limit is raised only now, so that parked links can buffer little.
                link.protocol.max_message_size = max_message
                link.use_recv()
                if await self._exchange_hello(link, peer):
                    return link
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def probe(self, peer: int) -> bool:
        """Return whether the peer's service answers."""
        try:
            self.hang_up(await self.dial(peer, _PROBE))
        except DIAL_FAILURES:
            return False
        return True

    def incompatibility(self, *peers: int) -> PeerUnreachable | None:
        """Return an error for the first of `peers` that is running but incompatible with this party, if any."""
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

    async def dial(self, peer: int, topic: str, resume: ResumeRequest | None = None) -> FrameConnection:
        """Dial once, with whichever certificate the peer accepts. Raises one of `DIAL_FAILURES`."""
        try:
            link = await self._dial_with_any_identity(peer, topic, resume)
        except DIAL_FAILURES as problem:
            where = address(*self.pins.card(peer).endpoint(self._service))
            reason = bytes(problem.response.body[:200]) if isinstance(problem, InvalidStatus) else problem
            self._mismatches.pop(peer, None)
            if isinstance(reason, bytes) and (mismatch := re.match(rb"(Triplemint-\w+) is (\w{1,64}) here", reason)):
                self._mismatches[peer] = mismatch[1].decode(), mismatch[2].decode()
            if self._logged_failures.get(peer) != repr(reason):
                self._logged_failures[peer] = repr(reason)
                log.info("cannot reach party %d at %s: %r", peer, where, reason)
            raise
        if self._identify(link) != peer:
            self.hang_up(link)
            raise ConnectionRefusedError(f"that is not party {peer}'s certificate")
        self._logged_failures.pop(peer, None)
        self._mismatches.pop(peer, None)
        keep_alive(link.transport.get_extra_info("socket"))
        return link

    async def claim(self, peer: int, topic: str) -> tuple[FrameConnection, ResumeRequest | None]:
        """Wait until the peer has dialled on this topic, and take its parked link."""
        parked = self._parked[peer]
        await self._arrivals.until(lambda: topic in parked and parked[topic].writable, None)
        link = parked.pop(topic)
        return link, ResumeRequest.of(link.request) if link.request else None

    async def dial_as(
        self, peer: int, identity: bytes, topic: str = _PROBE, resume: ResumeRequest | None = None
    ) -> ClientFrameConnection:
        """Dial once with the certificate `identity`. Failures are raised without being logged or recorded."""
        host, port = self.pins.card(peer).endpoint(self._service)
        if problem := host_problem(host):
            raise socket.gaierror(socket.EAI_NONAME, f"the host on its card cannot be used: {problem}")
        link = await _ConnectWithoutRedirects(
            f"wss://{address(host, port)}/{topic}",
            additional_headers=self._headers | ({RESUME_HEADER: str(resume)} if resume else {}),
            proxy=None,
            create_connection=ClientFrameConnection,
            **self.pins.client_options(peer, identity),
            **self._options,
        )
        return cast(ClientFrameConnection, link)

    def hang_up(self, connection: Connection) -> None:
        """Close a connection in the background."""

        async def close() -> None:
            if isinstance(connection, FrameConnection):
                connection.use_recv()
            await close_in_time(connection)

        self.in_background(close())

    def in_background(self, cleanup: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run clean-up work in the background, so that a frozen peer cannot delay the caller."""
        task = spawn(cleanup)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def deliver_in_background(
        self, peer: int, buffer: RetransmitBuffer, delivery: Coroutine[Any, Any, None]
    ) -> asyncio.Task[None]:
        """Finish sending `buffer` in the background. Cancel the peer's oldest deliveries if too many pile up."""
        earlier = [(task, buffer) for task, buffer in self._deliveries[peer] if not task.done()]
        while (
            len(earlier) >= MAX_DELIVERIES_PER_PEER
            or sum(buffer.waiting_bytes for _, buffer in earlier) > MAX_UNDELIVERED_BYTES_PER_PEER
            or sum(buffer.kept_bytes for _, buffer in earlier) > MAX_UNDELIVERED_BYTES_PER_PEER
        ):
            earlier.pop(0)[0].cancel()
        self._deliveries[peer] = [*earlier, (task := self.in_background(delivery), buffer)]
        return task

    async def _exchange_hello(self, link: FrameConnection, peer: int) -> bool:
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

    async def _dial_with_any_identity(self, peer: int, topic: str, resume: ResumeRequest | None) -> FrameConnection:
        """Try each certificate, last accepted first: the peer may or may not have added this party's latest card."""
        *first, last = sorted(self.pins.identities, key=lambda identity: identity != self._accepted_identity.get(peer))
        for identity in first:
            with contextlib.suppress(*HUNG_UP):
                connection = await self.dial_as(peer, identity, topic, resume)
                break
        else:
            connection = await self.dial_as(peer, identity := last, topic, resume)
        self._accepted_identity[peer] = identity
        return connection

    def _add_card_header(self, connection: ServerConnection, request: Request, response: Response) -> None:
        response.headers[CARD_HEADER] = str(self.pins.card(self.party).serial)

    def _check_handshake(self, connection: ServerConnection, request: Request) -> Response | None:
        peer = self._identify(connection)
        if peer is None:
            return connection.respond(HTTPStatus.FORBIDDEN, "this certificate is not a party's")
        for name, value in self._headers.items():
            if (theirs := request.headers.get_all(name)) != [value]:
                self._mismatches[peer] = name, re.sub(r"[^0-9A-Za-z]", "", "".join(theirs))[:64] or "none"
                return connection.respond(HTTPStatus.CONFLICT, f"{name} is {value} here")
        self._mismatches.pop(peer, None)
        try:
            resume = ResumeRequest.of(request)
        except ValueError as problem:
            return connection.respond(HTTPStatus.BAD_REQUEST, str(problem))
        if resume and (peer, request.path[1:], resume.token) in self.streams:
            return None
        if resume and resume.known:
            return connection.respond(HTTPStatus.GONE, "this stream has ended, or this process has restarted")
        if len(self._parked[peer]) >= MAX_PARKED_PER_PEER:
            return connection.respond(HTTPStatus.TOO_MANY_REQUESTS, "too many connections are waiting")
        return None

    async def _park(self, connection: ServerConnection) -> None:
        link, peer = cast(ServerFrameConnection, connection), self._identify(connection)
        if peer is None or link.request is None:
            return
        topic, resume, parked = link.request.path[1:], ResumeRequest.of(link.request), self._parked[peer]
        if resume and (stream := self.streams.get((peer, topic, resume.token))):
            stream.link_received(link, resume)
        elif topic == _PROBE or (resume and resume.known):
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
