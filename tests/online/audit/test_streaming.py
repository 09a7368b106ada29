"""A transcript goes from the run to the store, the user's file and the auditor without being whole in memory."""

import contextlib
import os
import random
import shutil
import threading
import tracemalloc
from datetime import UTC, datetime

import pytest

import triplemint as tm
from tests.online.audit.transcripts import SIGNS_INPUTS, recorded, signs
from triplemint.common.errors import NotFound, StoreDamaged
from triplemint.common.storage.database import DiskFull
from triplemint.local_cluster import LocalCluster
from triplemint.online.audit import chunk_store, linear_check, sections
from triplemint.online.audit.reading import open_transcript
from triplemint.online.audit.recording import require_disk_room
from triplemint.online.audit.sections import Spool, joined
from triplemint.online.engine.result_store import Computation, ComputationRecord, ResultStore, TranscriptInfo


@pytest.fixture
def short_chunks(monkeypatch):
    for module in (sections, chunk_store):
        monkeypatch.setattr(module, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(linear_check, "_BLOCK", 7)


@pytest.fixture
def folder(tmp_path):
    return LocalCluster.prepare(tmp_path, 2).folders[1]


def test_any_part_of_a_spool_reads_back_and_its_file_is_encrypted(tmp_path, short_chunks):
    rng, spool, data = random.Random(1), Spool(tmp_path), b""
    for _ in range(30):
        spool.append(part := b"secret" * rng.randrange(100) + rng.randbytes(rng.randrange(3)))
        data += part
    span, expected = joined([b"head", spool.span(), b"", spool.span()[5:]]), b"head" + data + data[5:]
    for _ in range(300):
        start, stop = rng.randrange(len(expected)), rng.randrange(len(expected) + 50)
        assert bytes(span[start:stop]) == expected[start:stop]
    stored = os.pread(spool._file.fileno(), len(data), 0)
    assert len(stored) > len(data) - 1000 and b"secret" not in stored and not list(tmp_path.iterdir())


async def test_a_transcript_that_was_spooled_in_many_chunks_is_audited_from_a_file_and_a_pipe(tmp_path, short_chunks):
    data = (await recorded(signs, SIGNS_INPUTS))[1].transcript.to_bytes()
    (tmp_path / "file").write_bytes(data)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data], daemon=True).start()
    for name in ("pipe", "file"):
        report = tm.audit(tmp_path / name, program=signs, any_signers=True)
        assert (report["outputs"], report["format"], report["program_verified"]) == ({"negative": 13}, 2, True)


@pytest.mark.soak
async def test_an_audit_holds_a_small_part_of_the_file(tmp_path):
    @tm.program
    def power(p):
        x = p.random(1000)
        for _ in range(100):
            x = x * x
        p.output("sum", x.sum())

    (file := tmp_path / "file").write_bytes((await recorded(power, {}))[1].transcript.to_bytes())
    tracemalloc.start()
    try:
        assert tm.audit(file, any_signers=True)["recompiled"]
        assert tracemalloc.get_traced_memory()[1] < file.stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.guards("A transcript's file does not change during its audit", "open_transcript", "raise format")
def test_a_file_that_changes_after_its_signatures_were_checked_is_refused(small, tmp_path):
    (file := tmp_path / "file").write_bytes(data := small.to_bytes())
    before = file.stat().st_ctime_ns
    with pytest.raises(tm.CheckFailed, match="changed"), open_transcript(file):
        while file.stat().st_ctime_ns == before:
            file.write_bytes(data[::-1])


@pytest.mark.parametrize("room", [0, 3, 10**6])
async def test_a_stored_transcript_is_whole_however_much_was_written_ahead(
    masked, folder, short_chunks, room, monkeypatch
):
    with contextlib.closing(ResultStore(folder)) as store:
        computation = Computation(name="q", program="signs", program_digest="", created_at=datetime.now(UTC))
        store.add(record := ComputationRecord(computation=computation))
        seal, left = store.db.seal, iter(range(room))

        def filling(*arguments):
            if next(left, None) is None:
                raise DiskFull("the disk is full.")
            return seal(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(store.db, "seal", filling)
            await chunk_store.write_ahead(store.db, "q", masked)
        assert store.transcript("q") is None

        info = TranscriptInfo(digest=masked.digest.hex(), bytes=len(masked.file()), asked_by=[1])
        record.change(state="succeeded", transcript=info)
        store.conclude(record, {}, masked)
        stored = store.transcript("q")
        assert bytes(stored) == masked.to_bytes() and bytes(stored[1999:3001]) == masked.to_bytes()[1999:3001]

        store.db.execute("UPDATE transcript_chunks SET chunk = (SELECT chunk FROM transcript_chunks WHERE number = 1)")
        with pytest.raises(StoreDamaged):
            bytes(stored)
        await chunk_store.delete(store.db, "q")
        assert not store.db.execute("SELECT 1 FROM transcript_chunks").fetchall()
        with pytest.raises(NotFound, match="deleted"):
            bytes(stored)


def test_a_transcript_that_might_not_fit_on_the_disk_is_refused(folder):
    require_disk_room(1 << 20, folder)
    with pytest.raises(DiskFull, match="No stock was spent"):
        require_disk_room(shutil.disk_usage(folder.path).total, folder)
