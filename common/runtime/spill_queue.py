"""A queue of byte strings that overflows to disk, so that its memory does not grow with its length.

The file has no name, and is encrypted under a key that exists only in this object. Nothing in it outlives the process.
"""

import os
import tempfile
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

IN_MEMORY_BYTES = 32 << 20
# A shorter string takes about as much memory as the note of its place in the file.
_SHORT_BYTES = 128


class _Spilled(NamedTuple):
    start: int
    size: int


class _SealedFile:
    """An append-only file. A string's offset is its nonce, and no offset is used twice."""

    def __init__(self, folder: Path) -> None:
        self.unread = 0
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._cipher = AESGCM(AESGCM.generate_key(256))
        self._end = 0

    def write(self, data: bytes) -> _Spilled:
        sealed = self._cipher.encrypt(self._end.to_bytes(12), data, None)
        place, written = _Spilled(self._end, len(sealed)), 0
        self._end += len(sealed)
        while written < len(sealed):
            written += os.pwrite(self._file.fileno(), sealed[written:], place.start + written)
        self.unread += 1
        return place

    def read(self, place: _Spilled) -> bytes:
        self.unread -= 1
        return self._cipher.decrypt(
            place.start.to_bytes(12), os.pread(self._file.fileno(), place.size, place.start), None
        )

    def close(self) -> None:
        self._file.close()


class SpillQueue:
    """The methods of a `deque`. What exceeds `IN_MEMORY_BYTES` goes to a file in `folder`, until the queue catches up.

    If the disk refuses a string, it stays in memory and `disk_error` is set, so nothing is ever lost.
    """

    def __init__(self, folder: Path) -> None:
        self.disk_error: OSError | None = None
        self._folder = folder
        self._entries: deque[bytes | _Spilled] = deque()
        self._in_memory = 0
        self._file: _SealedFile | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def __del__(self) -> None:
        self._close()

    def append(self, data: bytes) -> None:
        if self._in_memory + len(data) > IN_MEMORY_BYTES and len(data) > _SHORT_BYTES:
            try:
                self._file = self._file or _SealedFile(self._folder)
                self._entries.append(self._file.write(data))
                return
            except OSError as error:
                self.disk_error = error.with_traceback(None)
        self._entries.append(data)
        self._in_memory += len(data)

    def extendleft(self, strings: Iterable[bytes]) -> None:
        for data in strings:
            self._entries.appendleft(data)
            self._in_memory += len(data)

    def popleft(self) -> bytes:
        entry = self._entries.popleft()
        if not isinstance(entry, _Spilled):
            self._in_memory -= len(entry)
            return entry
        assert self._file
        data = self._file.read(entry)
        if not self._file.unread:
            self._close()
        return data

    def clear(self) -> None:
        self._entries.clear()
        self._in_memory = 0
        self._close()

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


Queue = deque[bytes] | SpillQueue
