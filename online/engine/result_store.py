"""Stores each computation's record, outputs and transcript, encrypted. Neither inputs nor their digests are stored."""

import asyncio
import contextlib
import itertools
import json
import logging
import sqlite3
from collections.abc import Generator
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from triplemint.common.errors import ErrorInfo, StoreDamaged
from triplemint.common.party.folder import PartyFolder
from triplemint.common.stock import Kind, StockSpec
from triplemint.common.storage.database import Database, DiskFull
from triplemint.online.audit import chunk_store
from triplemint.online.audit.sections import Section
from triplemint.online.audit.transcript import Transcript
from triplemint.online.engine.secret_store import SecretStore
from triplemint.online.engine.secret_versions import SecretReport
from triplemint.online.io.specs import Structure

MIGRATIONS = [
    """
    CREATE TABLE computations (
        seq INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        active INTEGER NOT NULL,
        record BLOB NOT NULL,
        outputs BLOB
    );
    CREATE INDEX active_computations ON computations (seq) WHERE active
    """,
    """
    CREATE TABLE secrets (
        name TEXT NOT NULL,
        id TEXT NOT NULL,
        number INTEGER NOT NULL,
        confirmed INTEGER NOT NULL,
        stored_at TEXT NOT NULL,
        record BLOB NOT NULL,
        shares BLOB NOT NULL,
        PRIMARY KEY (name, id)
    );
    CREATE UNIQUE INDEX pending_secrets ON secrets (name) WHERE NOT confirmed
    """,
    """
    CREATE TABLE transcripts (
        name TEXT PRIMARY KEY REFERENCES computations (name) ON DELETE CASCADE,
        file BLOB NOT NULL
    )
    """,
    """
    ALTER TABLE computations ADD COLUMN format INTEGER NOT NULL DEFAULT 3;
    CREATE TABLE updates (
        name TEXT NOT NULL,
        computation TEXT NOT NULL,
        number INTEGER NOT NULL,
        PRIMARY KEY (name, computation)
    )
    """,
    """
    CREATE TABLE transcript_chunks (
        name TEXT NOT NULL REFERENCES computations (name) ON DELETE CASCADE,
        number INTEGER NOT NULL,
        chunk BLOB NOT NULL,
        PRIMARY KEY (name, number)
    )
    """,
]
# SQL cannot migrate a sealed record, so each row says which format of the store wrote it.
_RECORD_FORMAT = 4
RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Stats(BaseModel):
    seconds: float = Field(description="From the parties' agreement to the result.")
    rounds: int = Field(description="Rounds that carried the program's values.")
    check_rounds: int = Field(description="Further rounds, for checks.")
    bytes_sent: int = Field(description="To all peers together.")
    used: dict[Kind, int]


class TranscriptInfo(BaseModel):
    digest: str = Field(description="The same at every party. `triplemint audit` prints it.")
    bytes: int
    asked_by: list[int]


class Computation(StockSpec):
    name: str
    program: str = Field(description="The program's name.")
    program_digest: str
    passive: bool = Field(False, description="Whether the protocol trusts every party to follow it.")
    state: Literal["waiting", "running", "succeeded", "failed", "cancelled"] = Field(
        "waiting", description="Under dgkn, `running` begins at the synchronisation point."
    )
    cancelled_before_start: bool = Field(False, description="It was cancelled before this party's inputs were used.")
    waiting_for: list[int] = Field([], description="Parties that have not submitted yet.")
    progress: float = Field(0, description="From 0 to 1 while it runs, and 1 once it has succeeded.")
    seconds_left: float | None = Field(None, description="An estimate, once it has run for a second.")
    outputs: dict[str, Any] | None = Field(
        None,
        description="Those that are for this party: numbers, nested lists, lists of records or objects. A computation "
        "that failed has them only if they had been opened and checked by then. Left out of lists.",
    )
    unsaved: bool = Field(False, description="The disk is full. The engine holds this in memory and keeps retrying.")
    fraction_bits: dict[str, int] = Field({}, description="Of the outputs that are fixed point. Left out of lists.")
    structures: dict[str, Structure] = Field({}, description="Of those that are records or objects. Left out of lists.")
    cheaters: list[int] = Field([], description="dgkn: parties that this one caught. Others may have caught more.")
    zeroed_inputs: list[str] = Field([], description="dgkn: inputs that were not of their type, and counted as 0.")
    secrets: SecretReport | None = Field(None, description="If the program loads or stores any.")
    transcript: TranscriptInfo | None = Field(None, description="If any party asked for one, once it is signed.")
    error: ErrorInfo | None = None
    stats: Stats | None = None
    created_at: datetime
    ended_at: datetime | None = None

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")


class Damaged(BaseModel):
    """A computation whose record could not be read, and has now been deleted."""

    name: str
    state: Literal["damaged"] = "damaged"


class ComputationRecord(BaseModel):
    """A computation with the engine's private notes. A retry has the same `idempotency_key` and `terms`."""

    computation: Computation
    idempotency_key: str | None = None
    terms: str = ""
    reservation: str | None = None

    def change(self, **changes: Any) -> None:
        self.computation = self.computation.model_copy(update=changes)


class _Result(NamedTuple):
    record: ComputationRecord
    outputs: dict[str, Any] | None
    transcript: Transcript | None


class ResultStore:
    def __init__(self, folder: PartyFolder) -> None:
        self.db = Database(folder, "engine", MIGRATIONS, large_tables=("transcripts", "transcript_chunks"))
        self.db.refuse_if_behind()
        # Results that did not fit on the disk. After a restart, these computations show as interrupted.
        self._unsaved: dict[str, _Result] = {}
        self._retry: asyncio.TimerHandle | None = None
        try:
            self._migrate_records()
        except BaseException:
            self.db.close()
            raise

    def close(self) -> None:
        self._save_unsaved()
        if self._retry:
            self._retry.cancel()
        self.db.close()

    def add(self, record: ComputationRecord) -> None:
        """Insert a record, replacing any earlier computation of that name."""
        name = record.computation.name
        self.db.execute(
            "INSERT OR REPLACE INTO computations (name, active, record, format) VALUES (?, TRUE, ?, ?)",
            *(name, self._seal(record), _RECORD_FORMAT),
        )
        self._unsaved.pop(name, None)

    def update(
        self, record: ComputationRecord, outputs: dict[str, Any] | None = None, transcript: Transcript | None = None
    ) -> None:
        """Write the record, the outputs and the transcript atomically, or raise `DiskFull`."""
        name = record.computation.name
        sealed = None if outputs is None else self.db.seal(json.dumps(outputs).encode(), "outputs", name)
        with self.db.transaction():
            self.db.execute(
                "UPDATE computations SET active = ?, record = ?, outputs = ? WHERE name = ?",
                *(record.computation.active, self._seal(record), sealed, name),
            )
            if transcript is not None:
                chunk_store.write_rest(self.db, name, transcript)

    def conclude(
        self, record: ComputationRecord, outputs: dict[str, Any] | None = None, transcript: Transcript | None = None
    ) -> None:
        """Write how a computation ended. If the disk is full, serve the result from memory until it can be written."""
        try:
            self.update(record, outputs, transcript)
        except DiskFull:
            log.warning('the disk is full; holding the result of "%s" in memory', record.computation.name)
            self._unsaved[record.computation.name] = _Result(record, outputs, transcript)
            self._retry_later()

    def transcript(self, name: str) -> Section | None:
        if name in self._unsaved:
            return unsaved.file() if (unsaved := self._unsaved[name].transcript) else None
        # Stores before format 5 kept a transcript in one piece.
        if row := self.db.execute("SELECT file FROM transcripts WHERE name = ?", name).fetchone():
            return self._unseal(row["file"], "transcript", name)
        if (record := self.find(name)) and (info := record.computation.transcript):
            return chunk_store.read(self.db, name, info.digest, info.bytes, self._unseal)
        return None

    def forget(self, name: str) -> None:
        self.db.execute("DELETE FROM computations WHERE name = ?", name)
        self._unsaved.pop(name, None)
        self.db.empty_log()

    def find(self, name: str) -> ComputationRecord | None:
        row = self.db.execute("SELECT record FROM computations WHERE name = ?", name).fetchone()
        return None if row is None else self._read(name, row["record"])

    def is_unsaved(self, name: str) -> bool:
        return name in self._unsaved

    def outputs(self, name: str) -> dict[str, Any] | None:
        if name in self._unsaved:
            return self._unsaved[name].outputs
        (sealed,) = self.db.execute("SELECT outputs FROM computations WHERE name = ?", name).fetchone()
        return None if sealed is None else dict(json.loads(self._unseal(sealed, "outputs", name)))

    def active(self) -> list[ComputationRecord]:
        return list(self._select("active"))

    def page(self, limit: int, before: str | None) -> list[ComputationRecord]:
        if before is None:
            records = self._select("TRUE ORDER BY seq DESC")
        else:
            records = self._select("seq < (SELECT seq FROM computations WHERE name = ?) ORDER BY seq DESC", before)
        with contextlib.closing(records):
            return list(itertools.islice(records, limit))

    def _retry_later(self) -> None:
        def retry() -> None:
            self._retry = None
            self._save_unsaved()
            self._retry_later()

        if self._unsaved and self._retry is None:
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, retry)

    def _save_unsaved(self) -> None:
        for name, result in list(self._unsaved.items()):
            with contextlib.suppress(DiskFull):
                self.update(*result)
                del self._unsaved[name]
                log.info('the result of "%s" is now on disk', name)

    def _migrate_records(self) -> None:
        """Rewrite records of format 3 without their digest of the inputs, and note the updates that they stored."""
        secrets = SecretStore(self.db)
        with self.db.transaction():
            names = self.db.execute("SELECT name FROM computations WHERE format < ? ORDER BY seq", _RECORD_FORMAT)
            for (name,) in names.fetchall():
                try:
                    record = self.find(name)
                except StoreDamaged as damage:
                    log.warning("%s", damage)
                    record = None
                # A damaged record is emptied, since its digest may still be readable.
                self.db.execute(
                    "UPDATE computations SET record = ?, format = ? WHERE name = ?",
                    *(self._seal(record) if record else b"", _RECORD_FORMAT, name),
                )
                if record and (report := record.computation.secrets):
                    for secret, number in report.stored.items():
                        secrets.note_update(secret, name, number)
        self.db.empty_log()

    def _seal(self, record: ComputationRecord) -> bytes:
        return self.db.seal(record.model_dump_json().encode(), "computation", record.computation.name)

    def _unseal(self, sealed: bytes, part: str, name: str) -> bytes:
        """Decrypt one value. Nothing else depends on it, so damage to it does not mark the whole store as unusable."""
        damage = self.db.damage
        try:
            return self.db.unseal(sealed, part, name)
        except StoreDamaged:
            self.db.damage = damage
            raise StoreDamaged(
                f'the record of "{name}" in {self.db.path.name} is damaged.',
                hint=f"check the disk, and remove the record with `triplemint computations delete {name}`.",
            ) from None

    def _read(self, name: str, sealed: bytes) -> ComputationRecord:
        if name in self._unsaved:
            return self._unsaved[name].record
        return ComputationRecord.model_validate_json(self._unseal(sealed, "computation", name))

    def _select(self, condition: str, *parameters: Any) -> Generator[ComputationRecord, None, None]:
        """Yield the records that meet an SQL condition. Damaged records are logged and skipped."""
        query = f"SELECT name, record FROM computations WHERE {condition}"
        with contextlib.closing(self.db.execute(query, *parameters)) as rows:
            for name, sealed in rows:
                try:
                    yield self._read(name, sealed)
                except StoreDamaged as damage:
                    log.warning("%s", damage)


def holds_input_digests(store: sqlite3.Connection) -> bool:
    """Return whether an engine's store has records of format 3 or older. `ResultStore` rewrites them when it opens."""
    columns = {name for (name,) in store.execute("SELECT name FROM pragma_table_info('computations')")}
    old = f"format < {_RECORD_FORMAT}" if "format" in columns else "TRUE"
    return bool(columns and store.execute(f"SELECT 1 FROM computations WHERE {old}").fetchone())
