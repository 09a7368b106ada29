"""Frames to and from one peer on one topic, each once and in order, over as many links as it takes.

Both ends count the frames that they have received, and say the count in a text frame now and then, which is also their
heartbeat. When a link breaks or falls silent, the dialler makes another, each end says its count, and the other goes on
from there. The listener dials too, but only to ask whether the dialler is still there, and to tell it of the break.

A tether is named by a random token that lives in the two processes' memory alone, so a restarted peer answers that it
knows none. A false count ends the tether or loses the liar its own frames: it could do both by not reading.
"""

import asyncio
import logging
import math
import secrets
from collections import deque
from collections.abc import Callable
from http import HTTPStatus

from websockets.exceptions import ConnectionClosedError, InvalidStatus

from triplemint.common.changes import Changes
from triplemint.common.channel import FRAME_BYTES, FRAME_OVERHEAD
from triplemint.common.link import TEXT, Link
from triplemint.common.mesh import DIAL_FAILURES, HUNG_UP, Mesh, Ticket
from triplemint.common.spool import Spool
from triplemint.common.tasks import spawn

HEARTBEAT_SECONDS = 5.0
# Counted in heartbeats, so that a process which was itself stopped does not take that for the peer's silence.
SILENT_BEATS = 5
DOUBT_SECONDS = 2.0
MAX_UNREAD_BYTES = 1 << 20
_LONGEST_PAUSE = 30.0
_SPARE_COUNTS = 64

log = logging.getLogger(__name__)


class Tether:
    """Starts to look for the peer at once. The owner calls `close` or `end`.

    `on_change` is called when `connected`, `doubted` or `ended` may have changed, and `on_progress` whenever the peer
    has taken another frame's worth of bytes.
    """

    def __init__(self, mesh: Mesh, peer: int, topic: str, on_change: Callable[[], None]) -> None:
        self.on_change = on_change
        self.on_progress: Callable[[], None] = lambda: None
        # Seconds for which it tries to replace a link.
        self.patience: Callable[[], float] = lambda: math.inf
        self.connected = self.ended = False
        # The peer's port turns this party away. Its process has probably gone, but a network can look the same.
        self.doubted = False
        self.spool = Spool()
        self._mesh, self._peer, self._topic = mesh, peer, topic
        self._dials = peer < mesh.party
        self._loop = asyncio.get_running_loop()
        self._token = secrets.token_hex(16)
        self._link: Link | None = None
        self._number = 0
        self._met = self._closing = False
        self._sink: Callable[[bytes], bool] | None = None
        self._unread: deque[bytes] = deque()
        self._unread_bytes = self._received = self._uncounted_bytes = self._taken_bytes = 0
        self._heard = self._quiet_beats = 0
        self._spare_counts = _SPARE_COUNTS
        self._down_since = self._beaten_at = self._moved_at = self._loop.time()
        self._refused_since: float | None = None
        self._pause = 0.0
        self._changes = Changes()
        self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)
        self._seeking = spawn(self._seek() if self._dials else self._claim())
        if self._dials:
            mesh.tethers[peer, topic, self._token] = self

    def put(self, frame: bytes) -> None:
        """Never waits."""
        link = self._link
        if self.connected and not self.spool.waiting and link and link.writable:
            self.spool.keep(frame)
            link.write(frame)
        elif not self.ended:
            self.spool.put(frame)

    def deliver_to(self, sink: Callable[[bytes], bool]) -> None:
        """Hand each frame to `sink` as it arrives, until that returns False. Frames without a sink wait for `recv`."""
        self._sink = sink
        while self._unread and self._sink is not None:
            self._sink = sink if sink(self._next_unread()) else None
        self._read_on()

    async def recv(self) -> bytes:
        """Raises `ConnectionClosed` once the tether has ended and all that came is read."""
        await self._changes.until(lambda: bool(self._unread) or self.ended, None)
        if not self._unread:
            raise ConnectionClosedError(None, None)
        frame = self._next_unread()
        self._read_on()
        return frame

    async def close(self, patience: float, backlog: int) -> None:
        """Send what is left, for as long as the peer takes some every `patience` seconds. Discard up to `backlog`."""

        def discard(frame: bytes) -> bool:
            # Unread frames would keep the peer's closing frame from being seen. A flood is not worth reading.
            nonlocal backlog
            backlog -= len(frame) + FRAME_OVERHEAD
            return backlog > 0

        self._closing, self._moved_at = True, self._loop.time()
        try:
            self.deliver_to(discard)
            self.drained()
            # Only the peer's closing frame shows that it has read all.
            while not self.ended and (left := self._moved_at + patience - self._loop.time()) > 0:
                await self._changes.until(lambda: self.ended, left)
        finally:
            self.end()

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self._timer.cancel()
            self._detach()
            self.spool.clear()
            self._mesh.tethers.pop((self._peer, self._topic, self._token), None)
            self._changes.notify()
            self.on_change()
            # These hold the owner's messages, which must not wait for the collector of cycles.
            self.on_change = self.on_progress = lambda: None
            self._sink = None

    def called(self, link: Link, ticket: Ticket) -> None:
        """The peer has dialled with this tether's token."""
        if not self._dials and ticket.number > self._number:
            self._accept(link, ticket)
            return
        self._mesh.hang_up(link)
        # A question about an earlier link may arrive after that one has been replaced.
        if self._dials and self._link and ticket.number >= self._number:
            self._replace(refused=False)

    def frame_received(self, frame: bytes) -> None:
        if not self.connected:
            return self._give_up("a frame before its count")
        self._received += 1
        self._uncounted_bytes += len(frame) + FRAME_OVERHEAD
        if self._uncounted_bytes >= FRAME_BYTES:
            self._say_count()
        if self._sink is None:
            self._unread.append(frame)
            self._unread_bytes += len(frame) + FRAME_OVERHEAD
            if self._link and self._unread_bytes > MAX_UNREAD_BYTES:
                self._link.held = True
            self._changes.notify()
        elif not self._sink(frame):
            self._sink = None
        return None

    def text_received(self, text: bytes) -> None:
        try:
            if not (text.isdigit() and len(text) < 20):
                raise ValueError("a count that is no number")
            if not self.connected:
                return self._go_on_from(int(text))
            if int(text) == self.spool.counted:
                self._spare_counts -= 1
                if self._spare_counts < 0:
                    raise ValueError("a flood of heartbeats")
            self._taken_bytes += self.spool.acknowledge(int(text))
        except ValueError as problem:
            return self._give_up(str(problem))
        if self._taken_bytes >= FRAME_BYTES:
            self._taken_bytes, self._moved_at = 0, self._loop.time()
            self.on_progress()
        return None

    def drained(self) -> None:
        if self._uncounted_bytes >= FRAME_BYTES:
            self._say_count()
        while self.connected and (link := self._link) and link.writable:
            if self.spool.waiting:
                link.write(self.spool.take())
            elif self._closing:
                link.write_close()
            else:
                break

    def link_ended(self, *, for_good: bool) -> None:
        if for_good and self._link:
            self._mesh.hang_up(self._link)
            self._link = None
        if for_good and self._met:
            self.end()
        else:
            self._replace(refused=self._link is not None and self._link.reset)

    async def _claim(self) -> None:
        link, ticket = await self._mesh.claim(self._peer, self._topic)
        ticket = ticket or Ticket(self._token, 0, 0, False)
        self._token = ticket.token
        self._mesh.tethers[self._peer, self._topic, self._token] = self
        self._accept(link, ticket)

    async def _seek(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            down_for = self._loop.time() - self._down_since
            longest = min(max(0.5, down_for / 20), _LONGEST_PAUSE) if self._met else 1.0
            self._pause = min(max(2 * self._pause, 0.02), longest)
            self._number += self._dials
            ticket = Ticket(self._token, self._number, self._received, self._met)
            try:
                link = await self._mesh.dial(self._peer, self._topic, ticket)
            except DIAL_FAILURES as problem:
                self._dial_failed(problem)
                continue
            if self._dials:
                return self._attach(link)
            self._mesh.hang_up(link)
            self._refused_since = None

    def _dial_failed(self, problem: Exception) -> None:
        """Silence, or a network that has no route, says nothing of the peer's process."""
        if not self._met:
            return
        # Only the peer's certificate can stand behind these answers.
        if isinstance(problem, InvalidStatus) and problem.response.status_code in (
            HTTPStatus.GONE,
            HTTPStatus.CONFLICT,
        ):
            self.end()
        elif isinstance(problem, (ConnectionRefusedError, *HUNG_UP)):
            if self._refused_since is None:
                self._refused_since = self._loop.time()
            elif not self.doubted and self._loop.time() - self._refused_since >= DOUBT_SECONDS:
                self.doubted = True
                self.on_change()

    def _accept(self, link: Link, ticket: Ticket) -> None:
        self._detach()
        self._number, self._link = ticket.number, link
        if link.writable:
            link.write(b"%d" % self._received, TEXT)
        try:
            self._go_on_from(ticket.received)
        except ValueError as problem:
            return self._give_up(str(problem))
        return self._attach(link) if self._link is link else None

    def _attach(self, link: Link) -> None:
        self._link, self._quiet_beats, self._heard = link, 0, link.heard
        if link.connection_lost_waiter.done() or link.protocol.close_rcvd:
            self._replace(refused=False)
        else:
            link.tap = self
            if not self.connected or self._unread_bytes <= MAX_UNREAD_BYTES:
                link.release()

    def _go_on_from(self, count: int) -> None:
        self.spool.rewind(count)
        if self._met:
            log.info("%s goes on with party %d", self._topic, self._peer)
        self.connected = self._met = True
        self.doubted, self._refused_since, self._pause = False, None, 0.02 if self._dials else 0.1
        if self._link and self._unread_bytes > MAX_UNREAD_BYTES:
            # Or a peer could add to the unread frames with every new link.
            self._link.held = True
        self.drained()
        self.on_change()

    def _detach(self) -> None:
        self._seeking.cancel()
        self.connected = False
        if link := self._link:
            self._link = None
            link.cut()

    def _replace(self, *, refused: bool) -> None:
        if self.connected:
            log.info("%s has lost its link to party %d", self._topic, self._peer)
            self._down_since = self._loop.time()
            self._refused_since = self._down_since if refused else None
        self._detach()
        self._seeking = spawn(self._seek())
        self.on_change()

    def _give_up(self, what: str) -> None:
        log.warning("%s has ended with party %d, which sent %s", self._topic, self._peer, what)
        self.end()

    def _beat(self) -> None:
        self._timer, now = self._loop.call_later(HEARTBEAT_SECONDS, self._beat), self._loop.time()
        self._spare_counts += 2 * math.ceil((now - self._beaten_at) / HEARTBEAT_SECONDS)
        self._beaten_at = now
        if link := self._link:
            self._quiet_beats = 0 if link.held or link.heard != self._heard else self._quiet_beats + 1
            self._heard = link.heard
            if self._quiet_beats >= SILENT_BEATS:
                self._replace(refused=False)
        if self.connected:
            self._say_count()
        elif self._met and now - self._down_since > self.patience():
            self.end()

    def _say_count(self) -> None:
        if self.connected and self._link and self._link.writable:
            self._uncounted_bytes = 0
            self._link.write(b"%d" % self._received, TEXT)

    def _next_unread(self) -> bytes:
        self._unread_bytes -= len(self._unread[0]) + FRAME_OVERHEAD
        return self._unread.popleft()

    def _read_on(self) -> None:
        if self._link and self._link.tap and self._link.held and self._unread_bytes <= MAX_UNREAD_BYTES:
            self._link.release()
