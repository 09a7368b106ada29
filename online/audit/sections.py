"""Byte strings that are too long for memory. They stay in files, and are read a part at a time."""

import contextlib
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from triplemint.common.storage.database import DiskFull

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, repr=False, slots=True)
class Span:
    """A range of bytes that `read(start, stop)` fetches. Slicing it reads nothing, and `bytes(span)` reads it all."""

    read: Callable[[int, int], bytes]
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, key: slice) -> "Span":
        start, stop, _ = key.indices(len(self))
        return Span(self.read, self.start + start, self.start + max(start, stop))

    def __bytes__(self) -> bytes:
        return self.read(self.start, self.stop) if len(self) else b""


Section = bytes | Span


def chunks(section: Section) -> Iterator[bytes]:
    return (bytes(section[start : start + CHUNK_BYTES]) for start in range(0, len(section), CHUNK_BYTES))


def joined(parts: Sequence[Section]) -> Span:
    *places, end = accumulate(map(len, parts), initial=0)

    def read(start: int, stop: int) -> bytes:
        ranges = (slice(max(start - place, 0), max(stop - place, 0)) for place in places)
        return b"".join(bytes(part[key]) for part, key in zip(parts, ranges, strict=True))

    return Span(read, 0, end)


class Spool:
    """Collects bytes in memory, and beyond one chunk in a nameless file in `folder`.

    They may be secret, so the file is encrypted with a key that exists only in this object.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._key = algorithms.AES(os.urandom(32))
        self._file: IO[bytes] | None = None
        self._written = 0
        self._tail = bytearray()

    def append(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) >= CHUNK_BYTES:
            with self._translating_errors():
                if self._file is None:
                    self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                unwritten = memoryview(self._crypt(self._tail, self._written))
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            self._written, self._tail = self._written + len(self._tail), bytearray()

    def span(self) -> Span:
        """Return all the bytes so far. The file lasts as long as any span of it."""
        return Span(self._read, 0, self._written + len(self._tail))

    def _read(self, start: int, stop: int) -> bytes:
        stored = b""
        if self._file and start < self._written:
            with self._translating_errors():
                stored = self._crypt(os.pread(self._file.fileno(), min(stop, self._written) - start, start), start)
        return stored + self._tail[max(start - self._written, 0) : max(stop - self._written, 0)]

    def _crypt(self, data: bytes | bytearray, place: int) -> bytes:
        block, skipped = divmod(place, 16)
        stream = Cipher(self._key, modes.CTR(block.to_bytes(16, "big"))).encryptor()
        stream.update(bytes(skipped))
        return stream.update(data)

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            raise DiskFull(
                f"cannot keep a transcript in {self._folder or tempfile.gettempdir()}: {problem.strerror}.",
                hint="free space on that disk. `triplemint cost` gives a transcript's size.",
            ) from None
