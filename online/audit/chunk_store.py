"""Keeps transcripts in the engine's store, as encrypted chunks."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from triplemint.common.errors import NotFound
from triplemint.common.storage.database import Database, DiskFull
from triplemint.online.audit.sections import CHUNK_BYTES, Span
from triplemint.online.audit.transcript import Transcript


async def write_ahead(db: Database, name: str, transcript: Transcript) -> None:
    """Write as many chunks as fit, each in a commit of its own, so that the engine keeps answering meanwhile."""
    with contextlib.suppress(DiskFull):
        for _ in _insert_missing(db, name, transcript):
            await asyncio.sleep(0)


def write_rest(db: Database, name: str, transcript: Transcript) -> None:
    """Write the chunks that are still missing. Call this in the transaction that records the transcript's digest."""
    for _ in _insert_missing(db, name, transcript):
        pass


async def delete(db: Database, name: str) -> None:
    """Delete the chunks one commit at a time, so that the engine keeps answering meanwhile."""
    for (number,) in db.execute("SELECT number FROM transcript_chunks WHERE name = ?", name).fetchall():
        # No chunk is left if the record has been deleted or replaced meanwhile.
        if not db.execute("DELETE FROM transcript_chunks WHERE name = ? AND number = ?", name, number).rowcount:
            return
        await asyncio.sleep(0)


def read(db: Database, name: str, digest: str, size: int, unseal: Callable[[bytes, str, str], bytes]) -> Span:
    """Return a stored transcript, whose chunks are fetched and authenticated as it is read."""

    def chunk(number: int) -> bytes:
        row = db.execute("SELECT chunk FROM transcript_chunks WHERE name = ? AND number = ?", name, number).fetchone()
        if row is None:
            raise NotFound(f'the transcript of "{name}" has been deleted.', hint="ask another party for its copy.")
        return unseal(row["chunk"], _label(digest, number), name)

    def fetch(start: int, stop: int) -> bytes:
        first, skipped = divmod(start, CHUNK_BYTES)
        return b"".join(map(chunk, range(first, -(-stop // CHUNK_BYTES))))[skipped : skipped + stop - start]

    return Span(fetch, 0, size)


def _label(digest: str, number: int) -> str:
    """Return the label under which a chunk is sealed, so that it decrypts nowhere else."""
    return f"transcript {digest} {number}"


def _insert_missing(db: Database, name: str, transcript: Transcript) -> Iterator[None]:
    file, digest = transcript.file(), transcript.digest.hex()
    (first,) = db.execute("SELECT count(*) FROM transcript_chunks WHERE name = ?", name).fetchone()
    for number in range(first, -(-len(file) // CHUNK_BYTES)):
        chunk = bytes(file[number * CHUNK_BYTES : (number + 1) * CHUNK_BYTES])
        sealed = db.seal(chunk, _label(digest, number), name)
        db.execute("INSERT INTO transcript_chunks VALUES (?, ?, ?)", name, number, sealed)
        yield
