"""The frames for one peer, kept until the peer has acknowledged them."""

from collections import deque

from triplemint.common.mpc.channel import FRAME_OVERHEAD
from triplemint.common.runtime.spill_queue import Queue

# Far more than sockets and proxies hold between two honest parties.
MAX_KEPT_BYTES = 64 << 20


class RetransmitBuffer:
    """Holds frames in `waiting` until they are written, and then keeps them until they are acknowledged.

    If a peer reads without acknowledging, the oldest frames are dropped, and can no longer be retransmitted. An
    impossible acknowledgement raises `ValueError`.
    """

    def __init__(self) -> None:
        self.waiting: Queue = deque()
        self.waiting_bytes = 0
        self.kept_bytes = 0
        self.acked = 0
        self._kept: deque[bytes] = deque()
        self._written = 0

    def put(self, frame: bytes) -> None:
        self.waiting.append(frame)
        self.waiting_bytes += len(frame)

    def take(self) -> bytes:
        """Return the next frame to write, and keep it for retransmission."""
        frame = self.waiting.popleft()
        self.waiting_bytes -= len(frame)
        self.keep(frame)
        return frame

    def keep(self, frame: bytes) -> None:
        """Keep a frame that is being written. The caller must ensure that no earlier frame is waiting."""
        self._kept.append(frame)
        self._written += 1
        self.kept_bytes += len(frame) + FRAME_OVERHEAD
        while self.kept_bytes > MAX_KEPT_BYTES:
            self.kept_bytes -= len(self._kept.popleft()) + FRAME_OVERHEAD

    def acknowledge(self, count: int) -> int:
        """Drop the first `count` frames of the stream, which the peer has received. Return the bytes freed."""
        if not self.acked <= count <= self._written:
            raise ValueError(f"an ack of {count} frames, where {self.acked} to {self._written} were possible")
        self.acked, freed = count, 0
        while len(self._kept) > self._written - count:
            freed += (size := len(self._kept.popleft()))
            self.kept_bytes -= size + FRAME_OVERHEAD
        return freed

    def rewind(self, count: int) -> None:
        """Acknowledge `count` frames, and queue the later ones again, because their link was lost."""
        self.acknowledge(count)
        if len(self._kept) < self._written - count:
            raise ValueError("a request for frames that are no longer kept")
        self.waiting.extendleft(reversed(self._kept))
        self.waiting_bytes += sum(map(len, self._kept))
        self._kept.clear()
        self._written, self.kept_bytes = count, 0

    def clear(self) -> None:
        self.waiting.clear()
        self._kept.clear()
        self.waiting_bytes = self.kept_bytes = 0
