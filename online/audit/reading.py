"""Opens a transcript's file for an audit."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from triplemint.common.errors import InvalidInput
from triplemint.online.audit.sections import CHUNK_BYTES, Span, Spool
from triplemint.online.audit.transcript import HEADING_BYTES, MAX_BYTES, Transcript, read_format, refusal


@contextlib.contextmanager
def open_transcript(file: str | os.PathLike[str] | bytes) -> Iterator[Transcript]:
    """Open a transcript, which stays on disk. It is read more than once, so it is refused if it changes meanwhile."""
    if isinstance(file, bytes):
        yield Transcript.from_bytes(file)
        return
    try:
        with Path(file).open("rb") as stream:
            if not stat.S_ISREG(os.fstat(descriptor := stream.fileno()).st_mode):
                yield Transcript.from_bytes(_spooled(stream))
                return
            size, _ = version = _file_version(descriptor)
            yield Transcript.from_bytes(Span(lambda start, stop: os.pread(descriptor, stop - start, start), 0, size))
            if _file_version(descriptor) != version:
                raise refusal("format", "the file changed while it was being checked")
    except OSError as problem:
        hint = "give a file that `triplemint run --transcript` wrote."
        raise InvalidInput(f"cannot read {file}: {problem.strerror}.", hint=hint) from None


def _file_version(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_ctime_ns


def _spooled(pipe: BinaryIO) -> Span:
    """Copy a pipe to a temporary file. Reading stops just past the size limit, however much there is."""
    spool, data = Spool(), pipe.read(HEADING_BYTES)
    read_format(data)
    while data and len(spool.span()) <= MAX_BYTES:
        spool.append(data)
        data = pipe.read(CHUNK_BYTES)
    return spool.span()
