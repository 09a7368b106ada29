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
import functools
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Annotated, Protocol

from pydantic import BaseModel, Field, ValidationError

from triplemint.common.errors import CheckFailed, PeerUnreachable, Timeout, TriplemintError, Unavailable
from triplemint.common.runtime.spill_queue import Queue

FRAME_BYTES = 256 * 1024
MAX_FRAME_BYTES = FRAME_BYTES + 512
# What a queued frame is taken to cost beyond its bytes, so that a flood of tiny ones is bounded too.
FRAME_OVERHEAD = 128

_FIRST, _MORE, _ABORT, _GOODBYE = b"\x01", b"\x02", b"\x03", b"\x04"
_PEER_ABORTED = "peer_aborted"


class Channel(Protocol):
    """One party's ends of its channels to all the others. Parties are numbered from 1."""

    # Seconds that `receive` waits while no data moves.
    timeout: float

    @property
    def party(self) -> int: ...

    @property
    def parties(self) -> int: ...

    def send(self, to: int, kind: str, payload: bytes) -> None:
        """Queue a message. Never waits for the peer."""

    def multicast(self, kind: str, payload: bytes) -> None:
        """Queue the same message for every peer."""

    async def receive(self, sender: int, kind: str, size: int) -> bytes:
        """Return the sender's next message, which must be of this kind and exactly this size."""

    def require_all(self) -> None:
        """Raise if the connection to any peer was lost, even if nothing is waiting to receive from it."""


def malformed(sender: int, what: str, **facts: str) -> CheckFailed:
    return CheckFailed(f"party {sender} sent a malformed message: {what}.", party=sender, check="decoding", **facts)


_Word = Annotated[str, Field(pattern=r"^[a-z_-]{1,40}$")]


class _Abort(BaseModel):
    """A peer's reason for stopping. It is untrusted input, and holds no free text."""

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
            # A relayed abort can arrive before the original one, and must not blame the party that relays it.
            detail = f"party {sender} reports that party {self.party} stopped."
            return TriplemintError(detail, party=self.party, reported_by=sender).with_code(_PEER_ABORTED)
        detail = f"party {sender} stopped, giving the reason {self.code}."
        return TriplemintError(detail, party=sender, reason=self.code).with_code(_PEER_ABORTED)


class _Inbox:
    def __init__(self, frames: Queue) -> None:
        self.frames = frames
        self.queued_bytes = 0
        self.end: TriplemintError | None = None
        self.suspected = self.disconnected = False
        # For each receiver that waits: since when, and for how long at most.
        self.waiters: dict[asyncio.Future[None], tuple[float, float]] = {}

    def wake(self) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)


class FrameChannel:
    """A `Channel` over any transport of frames.

    The transport takes frames from `transmit`, and calls `deliver` and `disconnect`. `backlog` bounds the bytes that
    one peer may have queued here. `timeout` bounds the wait for a frame. It restarts whenever a full-sized frame is
    received or acknowledged, so a slow link does not time out. A protocol has a bounded number of such frames, so a
    peer cannot extend the wait for ever.
    """

    def __init__(
        self,
        party: int,
        parties: int,
        transmit: Callable[[int, bytes], None],
        *,
        timeout: float,
        backlog: int,
        new_queue: Callable[[], Queue] = deque,
    ) -> None:
        self.party = party
        self.parties = parties
        self.timeout = timeout
        self.backlog = backlog
        self.bytes_sent = 0
        self._transmit = transmit
        self._inboxes = {peer: _Inbox(new_queue()) for peer in range(1, parties + 1) if peer != party}
        self._failure: TriplemintError | None = None
        self._failed = asyncio.Event()
        # All waits share one timer, which is left running when they end. A timer for each would be too slow.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._moved_at = -math.inf

    def send(self, to: int, kind: str, payload: bytes) -> None:
        prefix = _header(kind, len(payload))
        if len(payload) <= FRAME_BYTES:
            self.bytes_sent += len(prefix) + len(payload)
            self._transmit(to, prefix + payload)
            return
        for start in range(0, len(payload), FRAME_BYTES):
            frame = prefix + memoryview(payload)[start : start + FRAME_BYTES]
            self.bytes_sent += len(frame)
            self._transmit(to, frame)
            prefix = _MORE

    def multicast(self, kind: str, payload: bytes) -> None:
        for peer in self._inboxes:
            self.send(peer, kind, payload)

    async def receive(self, sender: int, kind: str, size: int) -> bytes:
        inbox, prefix, left = self._inboxes[sender], _header(kind, size), size
        parts = []
        while True:
            while not inbox.frames:
                waiter = self._waiter(sender)
                try:
                    await waiter
                finally:
                    del inbox.waiters[waiter]
            frame = inbox.frames.popleft()
            inbox.queued_bytes -= len(frame) + FRAME_OVERHEAD
            if not frame.startswith(prefix) or len(frame) != len(prefix) + min(FRAME_BYTES, left):
                raise malformed(sender, f'{size:,} bytes of "{kind}" were due', due=kind)
            if size <= FRAME_BYTES:
                return frame[len(prefix) :]
            parts.append(memoryview(frame)[len(prefix) :])
            prefix, left = _MORE, left - FRAME_BYTES
            if left <= 0:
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
        elif inbox.queued_bytes + len(frame) > self.backlog:
            inbox.frames.clear()
            self._fail(inbox, malformed(sender, "far more than the protocol calls for"))
        else:
            inbox.frames.append(frame)
            inbox.queued_bytes += len(frame) + FRAME_OVERHEAD
            if len(frame) > FRAME_BYTES:
                self.note_progress()
        inbox.wake()

    def note_progress(self) -> None:
        """Restart the timeout, because a full-sized frame was received or acknowledged."""
        if self._timer:
            self._moved_at = asyncio.get_running_loop().time()

    def hears(self, sender: int) -> bool:
        """Return False once the sender has finished or been cut off. The transport may then stop reading."""
        return self._inboxes[sender].end is None

    def require_all(self) -> None:
        for sender, inbox in self._inboxes.items():
            if inbox.disconnected:
                raise _lost(sender)

    def disconnect(self, sender: int) -> None:
        """Record that the sender's connection has ended. Frames that have already arrived can still be received."""
        inbox = self._inboxes[sender]
        if inbox.end is None:
            inbox.disconnected = True
            self._fail(inbox, _lost(sender))

    def suspect(self, sender: int, suspected: bool) -> None:
        """Record whether the sender seems to be down. That counts as a `disconnect`, unless there is no timeout."""
        inbox = self._inboxes[sender]
        inbox.suspected = suspected
        if suspected and inbox.end is None:
            if math.isinf(self.timeout):
                self._fail(None, _lost(sender))
            else:
                self.disconnect(sender)

    async def failure(self) -> TriplemintError:
        """Wait until some peer aborts or is lost, so that the caller can stop computing early."""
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
            if not any(inbox.waiters for inbox in self._inboxes.values()):
                self._set_timer(math.inf)
            for peer in self._inboxes:
                self._transmit(peer, last)

    def _fail(self, inbox: _Inbox | None, error: TriplemintError) -> None:
        if inbox is not None:
            inbox.end = error
            inbox.wake()
        self._failure = self._failure or error
        self._failed.set()

    def _waiter(self, sender: int) -> asyncio.Future[None]:
        inbox = self._inboxes[sender]
        if inbox.suspected:
            self.suspect(sender, True)
        if inbox.end is not None:
            raise inbox.end
        loop = asyncio.get_running_loop()
        waiter, now = loop.create_future(), loop.time()
        inbox.waiters[waiter] = now, self.timeout
        if now + self.timeout < self._timer_at:
            self._set_timer(now + self.timeout)
        return waiter

    def _set_timer(self, at: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_at = at
        self._timer = None if math.isinf(at) else asyncio.get_running_loop().call_at(at, self._expire_waits)

    def _expire_waits(self) -> None:
        following = math.inf
        for sender, inbox in self._inboxes.items():
            for waiter, (since, timeout) in inbox.waiters.items():
                if (deadline := max(since, self._moved_at) + timeout) > self._timer_at:
                    following = min(following, deadline)
                elif not waiter.done():
                    hint = f"ask party {sender} whether its services are running or overloaded."
                    waiter.set_exception(
                        Timeout(f"party {sender} was silent for {timeout:g} s.", hint=hint, party=sender)
                    )
        self._set_timer(following)


def _lost(sender: int) -> PeerUnreachable:
    hint = f"ask party {sender} whether its services are running."
    return PeerUnreachable(f"the connection to party {sender} was lost.", hint=hint, party=sender)


@functools.lru_cache(256)
def _header(kind: str, size: int) -> bytes:
    return _FIRST + bytes([len(kind)]) + kind.encode("ascii") + size.to_bytes(8, "big")
