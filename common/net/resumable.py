"""A stream of frames to and from one peer that survives broken links. Each frame arrives once, and in order.

Each end regularly sends an acknowledgement (ack): a text frame with the number of frames that it has received. Acks are
also the heartbeat. When a link breaks or falls silent, the dialler opens another, both ends send an ack, and each
retransmits from there. The listener dials too, but only to probe whether the dialler is alive and to report the break.

A stream is named by a random token that exists only in the two processes' memory, so a restarted peer answers that it
does not know the stream. A forged ack can only close the stream or drop the forger's own frames, and the peer could do
both by not reading.
"""

import asyncio
import logging
import math
import secrets
from collections import deque
from collections.abc import Callable
from http import HTTPStatus

from websockets.exceptions import ConnectionClosedError, InvalidStatus

from triplemint.common.mpc.channel import FRAME_BYTES, FRAME_OVERHEAD
from triplemint.common.net.mesh import DIAL_FAILURES, HUNG_UP, Mesh, ResumeRequest
from triplemint.common.net.retransmit import RetransmitBuffer
from triplemint.common.net.websocket import TEXT, FrameConnection
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.runtime.tasks import spawn

HEARTBEAT_SECONDS = 5.0
# Silence is counted in heartbeats, so that a process that was itself suspended does not blame the peer.
SILENT_HEARTBEATS = 5
SUSPECT_SECONDS = 2.0
MAX_UNREAD_BYTES = 1 << 20
_LONGEST_PAUSE = 30.0
_SPARE_ACKS = 64

log = logging.getLogger(__name__)


class ResumableStream:
    """One stream, which starts connecting at once. The owner must call `close` or `end`.

    `on_change` is called when `connected`, `peer_suspected` or `ended` may have changed. `on_progress` is called
    whenever the peer has acknowledged another `FRAME_BYTES` bytes.
    """

    def __init__(self, mesh: Mesh, peer: int, topic: str, on_change: Callable[[], None]) -> None:
        self.on_change = on_change
        self.on_progress: Callable[[], None] = lambda: None
        # Returns the seconds for which the stream tries to replace a broken link.
        self.reconnect_timeout: Callable[[], float] = lambda: math.inf
        self.connected = self.ended = False
        # The peer's port refuses connections. Its process has probably died, but a network fault can look the same.
        self.peer_suspected = False
        self.buffer = RetransmitBuffer()
        self._mesh, self._peer, self._topic = mesh, peer, topic
        self._is_dialler = peer < mesh.party
        self._loop = asyncio.get_running_loop()
        self._token = secrets.token_hex(16)
        self._link: FrameConnection | None = None
        self._link_number = 0
        self._was_connected = self._closing = False
        self._sink: Callable[[bytes], bool] | None = None
        self._unread: deque[bytes] = deque()
        self._unread_bytes = self._received = self._unacked_bytes = self._acked_bytes = 0
        self._bytes_at_last_beat = self._quiet_beats = 0
        self._spare_acks = _SPARE_ACKS
        self._down_since = self._last_beat_at = self._last_progress_at = self._loop.time()
        self._refused_since: float | None = None
        self._pause = 0.0
        self._changes = ChangeNotifier()
        self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._heartbeat)
        self._connecting = spawn(self._keep_dialling() if self._is_dialler else self._claim())
        if self._is_dialler:
            mesh.streams[peer, topic, self._token] = self

    def put(self, frame: bytes) -> None:
        """Queue a frame for the peer. Never blocks."""
        link = self._link
        if self.connected and not self.buffer.waiting and link and link.writable:
            self.buffer.keep(frame)
            link.write(frame)
        elif not self.ended:
            self.buffer.put(frame)

    def deliver_to(self, sink: Callable[[bytes], bool]) -> None:
        """Pass each frame to `sink` as it arrives, until `sink` returns False. Other frames wait for `recv`."""
        self._sink = sink
        while self._unread and self._sink is not None:
            self._sink = sink if sink(self._next_unread()) else None
        self._resume_reading()

    async def recv(self) -> bytes:
        """Return the next frame. Raises `ConnectionClosed` once the stream has ended and every frame has been read."""
        await self._changes.until(lambda: bool(self._unread) or self.ended, None)
        if not self._unread:
            raise ConnectionClosedError(None, None)
        frame = self._next_unread()
        self._resume_reading()
        return frame

    async def close(self, timeout: float, backlog: int) -> None:
        """Send the remaining frames, and end the stream.

        Gives up if the peer makes no progress for `timeout` seconds. Up to `backlog` bytes from the peer are discarded.
        """

        def discard(frame: bytes) -> bool:
            # Unread frames would hide the peer's close frame. The limit avoids reading a flood.
            nonlocal backlog
            backlog -= len(frame) + FRAME_OVERHEAD
            return backlog > 0

        self._closing, self._last_progress_at = True, self._loop.time()
        try:
            self.deliver_to(discard)
            self.drained()
            # Only the peer's close frame shows that it has read everything.
            while not self.ended and (left := self._last_progress_at + timeout - self._loop.time()) > 0:
                await self._changes.until(lambda: self.ended, left)
        finally:
            self.end()

    def end(self) -> None:
        """End the stream at once, and drop the frames that were not sent."""
        if not self.ended:
            self.ended = True
            self._timer.cancel()
            self._detach()
            self.buffer.clear()
            self._mesh.streams.pop((self._peer, self._topic, self._token), None)
            self._changes.notify()
            self.on_change()
            # The callbacks refer to the owner's messages. Free those now, without waiting for the cycle collector.
            self.on_change = self.on_progress = lambda: None
            self._sink = None

    def link_received(self, link: FrameConnection, resume: ResumeRequest) -> None:
        """Handle a link that the peer dialled with this stream's token: a replacement link, or the listener's probe."""
        if not self._is_dialler and resume.number > self._link_number:
            self._accept(link, resume)
            return
        self._mesh.hang_up(link)
        # A probe about an earlier link may arrive after that link has been replaced.
        if self._is_dialler and self._link and resume.number >= self._link_number:
            self._reconnect(refused=False)

    def frame_received(self, frame: bytes) -> None:
        if not self.connected:
            return self._end_for_violation("a frame before its first acknowledgement")
        self._received += 1
        self._unacked_bytes += len(frame) + FRAME_OVERHEAD
        if self._unacked_bytes >= FRAME_BYTES:
            self._send_ack()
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
                raise ValueError("an acknowledgement that is not a number")
            if not self.connected:
                return self._resume_from(int(text))
            if int(text) == self.buffer.acked:
                self._spare_acks -= 1
                if self._spare_acks < 0:
                    raise ValueError("a flood of heartbeats")
            self._acked_bytes += self.buffer.acknowledge(int(text))
        except ValueError as problem:
            return self._end_for_violation(str(problem))
        if self._acked_bytes >= FRAME_BYTES:
            self._acked_bytes, self._last_progress_at = 0, self._loop.time()
            self.on_progress()
        return None

    def drained(self) -> None:
        if self._unacked_bytes >= FRAME_BYTES:
            self._send_ack()
        while self.connected and (link := self._link) and link.writable:
            if self.buffer.waiting:
                link.write(self.buffer.take())
            elif self._closing:
                link.write_close()
            else:
                break

    def link_ended(self, *, permanent: bool) -> None:
        if permanent and self._link:
            self._mesh.hang_up(self._link)
            self._link = None
        if permanent and self._was_connected:
            self.end()
        else:
            self._reconnect(refused=self._link is not None and self._link.reset)

    async def _claim(self) -> None:
        link, resume = await self._mesh.claim(self._peer, self._topic)
        resume = resume or ResumeRequest(self._token, 0, 0, False)
        self._token = resume.token
        self._mesh.streams[self._peer, self._topic, self._token] = self
        self._accept(link, resume)

    async def _keep_dialling(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            down_for = self._loop.time() - self._down_since
            longest = min(max(0.5, down_for / 20), _LONGEST_PAUSE) if self._was_connected else 1.0
            self._pause = min(max(2 * self._pause, 0.02), longest)
            self._link_number += self._is_dialler
            resume = ResumeRequest(self._token, self._link_number, self._received, self._was_connected)
            try:
                link = await self._mesh.dial(self._peer, self._topic, resume)
            except DIAL_FAILURES as problem:
                self._dial_failed(problem)
                continue
            if self._is_dialler:
                return self._attach(link)
            self._mesh.hang_up(link)
            self._refused_since = None

    def _dial_failed(self, problem: Exception) -> None:
        """End the stream or suspect the peer, if the failure warrants it. A timeout or a missing route never does."""
        if not self._was_connected:
            return
        # These answers are authenticated by the peer's certificate.
        if isinstance(problem, InvalidStatus) and problem.response.status_code in (
            HTTPStatus.GONE,
            HTTPStatus.CONFLICT,
        ):
            self.end()
        elif isinstance(problem, (ConnectionRefusedError, *HUNG_UP)):
            if self._refused_since is None:
                self._refused_since = self._loop.time()
            elif not self.peer_suspected and self._loop.time() - self._refused_since >= SUSPECT_SECONDS:
                self.peer_suspected = True
                self.on_change()

    def _accept(self, link: FrameConnection, resume: ResumeRequest) -> None:
        self._detach()
        self._link_number, self._link = resume.number, link
        if link.writable:
            link.write(b"%d" % self._received, TEXT)
        try:
            self._resume_from(resume.received)
        except ValueError as problem:
            return self._end_for_violation(str(problem))
        return self._attach(link) if self._link is link else None

    def _attach(self, link: FrameConnection) -> None:
        self._link, self._quiet_beats, self._bytes_at_last_beat = link, 0, link.bytes_received
        if link.connection_lost_waiter.done() or link.protocol.close_rcvd:
            self._reconnect(refused=False)
        else:
            link.receiver = self
            if not self.connected or self._unread_bytes <= MAX_UNREAD_BYTES:
                link.release()

    def _resume_from(self, count: int) -> None:
        self.buffer.rewind(count)
        if self._was_connected:
            log.info("%s goes on with party %d", self._topic, self._peer)
        self.connected = self._was_connected = True
        self.peer_suspected, self._refused_since, self._pause = False, None, 0.02 if self._is_dialler else 0.1
        if self._link and self._unread_bytes > MAX_UNREAD_BYTES:
            # Otherwise a peer could add to the unread frames with every new link.
            self._link.held = True
        self.drained()
        self.on_change()

    def _detach(self) -> None:
        self._connecting.cancel()
        self.connected = False
        if link := self._link:
            self._link = None
            link.cut()

    def _reconnect(self, *, refused: bool) -> None:
        if self.connected:
            log.info("%s has lost its link to party %d", self._topic, self._peer)
            self._down_since = self._loop.time()
            self._refused_since = self._down_since if refused else None
        self._detach()
        self._connecting = spawn(self._keep_dialling())
        self.on_change()

    def _end_for_violation(self, what: str) -> None:
        log.warning("%s has ended with party %d, which sent %s", self._topic, self._peer, what)
        self.end()

    def _heartbeat(self) -> None:
        self._timer, now = self._loop.call_later(HEARTBEAT_SECONDS, self._heartbeat), self._loop.time()
        self._spare_acks += 2 * math.ceil((now - self._last_beat_at) / HEARTBEAT_SECONDS)
        self._last_beat_at = now
        if link := self._link:
            silent = not link.held and link.bytes_received == self._bytes_at_last_beat
            self._quiet_beats = self._quiet_beats + 1 if silent else 0
            self._bytes_at_last_beat = link.bytes_received
            if self._quiet_beats >= SILENT_HEARTBEATS:
                self._reconnect(refused=False)
        if self.connected:
            self._send_ack()
        elif self._was_connected and now - self._down_since > self.reconnect_timeout():
            self.end()

    def _send_ack(self) -> None:
        if self.connected and self._link and self._link.writable:
            self._unacked_bytes = 0
            self._link.write(b"%d" % self._received, TEXT)

    def _next_unread(self) -> bytes:
        self._unread_bytes -= len(self._unread[0]) + FRAME_OVERHEAD
        return self._unread.popleft()

    def _resume_reading(self) -> None:
        if self._link and self._link.receiver and self._link.held and self._unread_bytes <= MAX_UNREAD_BYTES:
            self._link.release()
