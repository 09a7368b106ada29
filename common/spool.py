"""The frames for one peer, from when they are sent until the peer has counted them."""

from collections import deque

from triplemint.common.channel import FRAME_OVERHEAD

# Far more than sockets and proxies hold between two honest parties.
MAX_KEPT_BYTES = 64 << 20


class Spool:
    """Frames go from `waiting` to being kept, and back if a link is lost. A count that cannot be true is a ValueError.

    Of a peer that reads without counting, the oldest frames are forgotten. It can then no longer ask for them.
    """

    def __init__(self) -> None:
        self.waiting: deque[bytes] = deque()
        self.waiting_bytes = 0
        self.kept_bytes = 0
        self.counted = 0
        self._kept: deque[bytes] = deque()
        self._written = 0

    def put(self, frame: bytes) -> None:
        self.waiting.append(frame)
        self.waiting_bytes += len(frame)

    def take(self) -> bytes:
        frame = self.waiting.popleft()
        self.waiting_bytes -= len(frame)
        self.keep(frame)
        return frame

    def keep(self, frame: bytes) -> None:
        """For a frame that is written at once, with none waiting."""
        self._kept.append(frame)
        self._written += 1
        self.kept_bytes += len(frame) + FRAME_OVERHEAD
        while self.kept_bytes > MAX_KEPT_BYTES:
            self.kept_bytes -= len(self._kept.popleft()) + FRAME_OVERHEAD

    def acknowledge(self, count: int) -> int:
        """The peer has the first `count` frames. Returns how many bytes of frames that frees."""
        if not self.counted <= count <= self._written:
            raise ValueError(f"a count of {count} frames, where {self.counted} to {self._written} were possible")
        self.counted, freed = count, 0
        while len(self._kept) > self._written - count:
            freed += (size := len(self._kept.popleft()))
            self.kept_bytes -= size + FRAME_OVERHEAD
        return freed

    def rewind(self, count: int) -> None:
        """The peer has the first `count` frames, and the others were lost."""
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
