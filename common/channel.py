"""Private, ordered messages between the parties of one session, and their wire format.

A message is cut into frames, so that no socket ever holds a large one:

    first frame    0x01, length of the kind (1 byte), kind (ASCII), length of the payload (8 bytes), payload…
    further frames 0x02, payload…
    abort          0x03, JSON with the code of the error and the party or check that it names
    goodbye        0x04; the sender has finished, so the end of its connection is no failure

The receiver always says which kind and how many bytes it expects. It takes no size from a peer.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Annotated, Protocol

from pydantic import BaseModel, Field, ValidationError

from triplemint.common.errors import CheckFailed, PeerUnreachable, Timeout, TriplemintError, Unavailable

FRAME_BYTES = 256 * 1024
MAX_FRAME_BYTES = FRAME_BYTES + 512
# What a queued frame is taken to cost beyond its bytes, so that a flood of tiny ones is bounded too.
FRAME_OVERHEAD = 128

_FIRST, _MORE, _ABORT, _GOODBYE = b"\x01", b"\x02", b"\x03", b"\x04"
_PEER_ABORTED = "peer_aborted"


class Channel(Protocol):
    """One party's ends of its channels to all the others. Parties are numbered from 1."""

    # Seconds that `receive` waits for one message.
    timeout: float

    @property
    def party(self) -> int: ...

    @property
    def parties(self) -> int: ...

    def send(self, to: int, kind: str, payload: bytes) -> None:
        """Queue a message. Never waits for the peer."""

    async def receive(self, sender: int, kind: str, size: int) -> bytes:
        """The sender's next message, which must be of this kind and exactly this size."""


def malformed(sender: int, what: str, **facts: str) -> CheckFailed:
    return CheckFailed(f"party {sender} sent a malformed message: {what}.", party=sender, check="decoding", **facts)


_Word = Annotated[str, Field(pattern=r"^[a-z_-]{1,40}$")]


class _Abort(BaseModel):
    """A peer's reason for stopping. It holds no free text, and is only the peer's word."""

    code: _Word
    party: Annotated[int, Field(ge=1, le=255)] | None = None
    check: _Word | None = None

    def error(self, sender: int, parties: int) -> TriplemintError:
        if self.party and self.party > parties:
            return malformed(sender, "an abort that cannot be read")
        if self.code == CheckFailed.code:
            which = f"the {self.check} check" if self.check else "a check"
            blame = f", naming party {self.party}" if self.party else ""
            return CheckFailed(
                f"party {sender} reports that {which} failed{blame}.", check=self.check, reported_by=sender
            )
        if self.code in (PeerUnreachable.code, Timeout.code) and self.party:
            lost = PeerUnreachable if self.code == PeerUnreachable.code else Timeout
            return lost(
                f"party {sender} no longer hears from party {self.party}.", party=self.party, reported_by=sender
            )
        if self.code == Unavailable.code:
            hint = f"ask party {sender} to start its node, then try again."
            return PeerUnreachable(f"the node of party {sender} is down.", hint=hint, party=sender)
        if self.code == _PEER_ABORTED and self.party:
            # This can overtake the abort that it passes on, and must not put the blame on the messenger.
            detail = f"party {sender} reports that party {self.party} stopped."
            return TriplemintError(detail, party=self.party, reported_by=sender).with_code(_PEER_ABORTED)
        detail = f"party {sender} stopped, giving the reason {self.code}."
        return TriplemintError(detail, party=sender, reason=self.code).with_code(_PEER_ABORTED)


class _Inbox:
    def __init__(self) -> None:
        self.frames: deque[bytes] = deque()
        self.weight = 0
        self.end: TriplemintError | None = None
        self.arrival = asyncio.Event()


class FrameChannel:
    """A `Channel` over any carrier of frames.

    The carrier takes frames from `transmit`, and calls `deliver` and `disconnect`. `timeout` bounds the wait for one
    message, and `backlog` the bytes that one peer may have waiting here.
    """

    def __init__(
        self, party: int, parties: int, transmit: Callable[[int, bytes], None], *, timeout: float, backlog: int
    ) -> None:
        self.party = party
        self.parties = parties
        self.timeout = timeout
        self.backlog = backlog
        self.bytes_sent = 0
        self._transmit = transmit
        self._inboxes = {peer: _Inbox() for peer in range(1, parties + 1) if peer != party}
        self._failure: TriplemintError | None = None
        self._failed = asyncio.Event()

    def send(self, to: int, kind: str, payload: bytes) -> None:
        prefix = _header(kind, len(payload))
        for start in range(0, max(len(payload), 1), FRAME_BYTES):
            frame = prefix + payload[start : start + FRAME_BYTES]
            self.bytes_sent += len(frame)
            self._transmit(to, frame)
            prefix = _MORE

    async def receive(self, sender: int, kind: str, size: int) -> bytes:
        prefix = _header(kind, size)
        parts = []
        deadline = asyncio.get_running_loop().time() + self.timeout
        for start in range(0, max(size, 1), FRAME_BYTES):
            frame = await self._next_frame(sender, deadline)
            if not frame.startswith(prefix) or len(frame) != len(prefix) + min(FRAME_BYTES, size - start):
                raise malformed(sender, f'{size:,} bytes of "{kind}" were due', due=kind)
            parts.append(memoryview(frame)[len(prefix) :])
            prefix = _MORE
        return b"".join(parts)

    def deliver(self, sender: int, frame: bytes) -> None:
        inbox = self._inboxes[sender]
        if inbox.end is not None:
            return
        if frame == _GOODBYE:
            inbox.end = PeerUnreachable(f"party {sender} left before the protocol ended.", party=sender)
        elif frame.startswith(_ABORT):
            try:
                self._fail(inbox, _Abort.model_validate_json(frame[1:]).error(sender, self.parties))
            except ValidationError:
                self._fail(inbox, malformed(sender, "an abort that cannot be read"))
        elif inbox.weight + len(frame) > self.backlog:
            inbox.frames.clear()
            self._fail(inbox, malformed(sender, "far more than the protocol calls for"))
        else:
            inbox.frames.append(frame)
            inbox.weight += len(frame) + FRAME_OVERHEAD
        inbox.arrival.set()

    def hears(self, sender: int) -> bool:
        """False once the sender has ended, or was cut off. The carrier need not read any further."""
        return self._inboxes[sender].end is None

    def disconnect(self, sender: int) -> None:
        """What has arrived from the sender can still be received; nothing more will come."""
        inbox = self._inboxes[sender]
        if inbox.end is None:
            hint = f"ask party {sender} whether its services are running."
            self._fail(inbox, PeerUnreachable(f"the connection to party {sender} was lost.", hint=hint, party=sender))

    async def failure(self) -> TriplemintError:
        """Wait until some peer aborts or is lost. For callers that would rather not compute in vain."""
        await self._failed.wait()
        assert self._failure is not None
        return self._failure

    @contextlib.contextmanager
    def concluding(self) -> Iterator[None]:
        """Tell all peers how the block ended: with a goodbye, or with an abort."""
        last = _ABORT + _Abort(code="interrupted").model_dump_json().encode()
        try:
            yield
            last = _GOODBYE
        except TriplemintError as error:
            abort = _Abort(code=error.code, party=error.party, check=error.facts.get("check"))
            last = _ABORT + abort.model_dump_json().encode()
            raise
        finally:
            for peer in self._inboxes:
                self._transmit(peer, last)

    def _fail(self, inbox: _Inbox, error: TriplemintError) -> None:
        inbox.end = error
        inbox.arrival.set()
        self._failure = self._failure or error
        self._failed.set()

    async def _next_frame(self, sender: int, deadline: float) -> bytes:
        inbox = self._inboxes[sender]
        while not inbox.frames:
            if inbox.end is not None:
                raise inbox.end
            inbox.arrival.clear()
            try:
                async with asyncio.timeout_at(deadline):
                    await inbox.arrival.wait()
            except TimeoutError:
                hint = f"ask party {sender} whether its services are running or overloaded."
                raise Timeout(f"party {sender} was silent for {self.timeout:g} s.", hint=hint, party=sender) from None
        frame = inbox.frames.popleft()
        inbox.weight -= len(frame) + FRAME_OVERHEAD
        return frame


def _header(kind: str, size: int) -> bytes:
    return _FIRST + bytes([len(kind)]) + kind.encode("ascii") + size.to_bytes(8, "big")
