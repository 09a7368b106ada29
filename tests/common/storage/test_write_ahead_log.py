import asyncio
import contextlib
import os
import shutil
import sqlite3

import pytest

from triplemint.common.storage import write_ahead_log
from triplemint.common.storage.database import Database
from triplemint.local_cluster import LocalCluster

MIGRATIONS = ["CREATE TABLE notes (text BLOB)"]
SECRET = os.urandom(100)


@pytest.fixture
def folder(tmp_path):
    return LocalCluster.prepare(tmp_path, 2).folders[1]


@pytest.fixture
def db(folder, monkeypatch):
    monkeypatch.setattr(write_ahead_log, "RETRY_SECONDS", 0.001)
    with contextlib.closing(Database(folder, "engine", MIGRATIONS)) as db:
        yield db


def on_disk(db):
    return b"".join(path.read_bytes() for path in db.path.parent.glob("engine.db*"))


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def write_and_delete(db):
    db.execute("INSERT INTO notes VALUES (?)", SECRET)
    db.execute("DELETE FROM notes")
    assert SECRET in on_disk(db)


async def test_deleted_data_leaves_the_files_without_being_asked_to(db, monkeypatch):
    monkeypatch.setattr(write_ahead_log, "DELAY_SECONDS", 0.001)

    for _ in range(2):
        write_and_delete(db)
        await until(lambda: SECRET not in on_disk(db))


async def test_a_blocked_checkpoint_does_not_wait_and_is_reported_and_retried_until_it_succeeds(db, caplog):
    statements = []
    with contextlib.closing(sqlite3.connect(db.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM notes").fetchall()
        write_and_delete(db)
        db._connection.set_trace_callback(statements.append)

        assert not db.empty_log()

        assert statements[statements.index("PRAGMA wal_checkpoint(TRUNCATE)") - 1] == "PRAGMA busy_timeout = 0"
        await until(lambda: "another program is reading the store" in caplog.text)
        assert SECRET in on_disk(db)

    await until(lambda: SECRET not in on_disk(db))
    assert caplog.text.count("erased data remains") == 1


def test_within_a_transaction_the_log_is_emptied_after_the_commit(db):
    db.execute("INSERT INTO notes VALUES (?)", SECRET)

    with db.transaction():
        db.execute("DELETE FROM notes")
        assert not db.empty_log()

    assert SECRET not in on_disk(db)


def test_the_log_that_a_crash_left_is_emptied_at_the_next_start(db, folder, tmp_path):
    write_and_delete(db)
    shutil.copytree(folder.path, tmp_path / "crashed")

    with contextlib.closing(Database(type(folder)(tmp_path / "crashed"), "engine", MIGRATIONS)) as restarted:
        assert SECRET not in on_disk(restarted)
