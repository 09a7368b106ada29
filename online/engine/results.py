"""What the engine remembers of each computation, sealed. Neither inputs nor digests of them are stored."""

import asyncio
import contextlib
import json
import logging
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from triplemint.common.database import Database, DiskFull
from triplemint.common.errors import ErrorInfo, StoreDamaged
from triplemint.common.folder import PartyFolder
from triplemint.common.stock import Grade, Kind
from triplemint.online.engine.secrets import Secrets
from triplemint.online.engine.versions import SecretReport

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


class Computation(Grade):
    name: str
    program: str = Field(description="The program's name.")
    program_digest: str
    passive: bool = Field(False, description="Whether the protocol trusts every party to follow it.")
    state: Literal["waiting", "running", "succeeded", "failed", "cancelled"] = Field(
        "waiting", description="Under dgkn, `running` begins at the synchronisation point."
    )
    waiting_for: list[int] = Field([], description="Parties that have not submitted yet.")
    outputs: dict[str, Any] | None = Field(
        None,
        description="Those that are for this party. A computation that failed has them only if they had been opened "
        "and checked by then. Left out of lists.",
    )
    unsaved: bool = Field(False, description="The disk is full. The engine holds this in memory and keeps retrying.")
    fraction_bits: dict[str, int] = Field({}, description="Of the outputs that are fixed point. Left out of lists.")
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


class Record(BaseModel):
    """A retry has the same `idempotency_key` and the same `terms`, which is a digest of what is public."""

    computation: Computation
    idempotency_key: str | None = None
    terms: str = ""
    reservation: str | None = None

    def change(self, **changes: Any) -> None:
        self.computation = self.computation.model_copy(update=changes)


class _Result(NamedTuple):
    record: Record
    outputs: dict[str, Any] | None
    transcript: bytes | None


class Results:
    def __init__(self, folder: PartyFolder) -> None:
        self.db = Database(folder, "engine", MIGRATIONS, bulky=("transcripts",))
        self.db.refuse_if_behind()
        # Results for which the disk had no room. After a restart they read "interrupted".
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

    def add(self, record: Record) -> None:
        """In place of any earlier computation of that name."""
        name = record.computation.name
        self.db.execute(
            "INSERT OR REPLACE INTO computations (name, active, record, format) VALUES (?, TRUE, ?, ?)",
            *(name, self._seal(record), _RECORD_FORMAT),
        )
        self._unsaved.pop(name, None)

    def update(self, record: Record, outputs: dict[str, Any] | None = None, transcript: bytes | None = None) -> None:
        """Write all of it, or raise `DiskFull`."""
        name = record.computation.name
        sealed = None if outputs is None else self.db.seal(json.dumps(outputs).encode(), "outputs", name)
        with self.db.transaction():
            self.db.execute(
                "UPDATE computations SET active = ?, record = ?, outputs = ? WHERE name = ?",
                *(record.computation.active, self._seal(record), sealed, name),
            )
            if transcript is not None:
                file = self.db.seal(transcript, "transcript", name)
                self.db.execute("INSERT INTO transcripts VALUES (?, ?)", name, file)

    def conclude(self, record: Record, outputs: dict[str, Any] | None = None, transcript: bytes | None = None) -> None:
        """Write how a computation ended. If the disk is full, serve that from memory until it can be written."""
        try:
            self.update(record, outputs, transcript)
        except DiskFull:
            log.warning('the disk is full; holding the result of "%s" in memory', record.computation.name)
            self._unsaved[record.computation.name] = _Result(record, outputs, transcript)
            self._retry_later()

    def transcript(self, name: str) -> bytes | None:
        if name in self._unsaved:
            return self._unsaved[name].transcript
        row = self.db.execute("SELECT file FROM transcripts WHERE name = ?", name).fetchone()
        return None if row is None else self.db.unseal(row["file"], "transcript", name)

    def forget(self, name: str) -> None:
        self.db.execute("DELETE FROM computations WHERE name = ?", name)
        self._unsaved.pop(name, None)
        self.db.empty_log()

    def find(self, name: str) -> Record | None:
        return next(iter(self._select("name = ?", name)), None)

    def is_unsaved(self, name: str) -> bool:
        return name in self._unsaved

    def outputs(self, name: str) -> dict[str, Any] | None:
        if name in self._unsaved:
            return self._unsaved[name].outputs
        (sealed,) = self.db.execute("SELECT outputs FROM computations WHERE name = ?", name).fetchone()
        return None if sealed is None else dict(json.loads(self.db.unseal(sealed, "outputs", name)))

    def active(self) -> list[Record]:
        return self._select("active")

    def page(self, limit: int, before: str | None) -> list[Record]:
        if before is None:
            return self._select("TRUE ORDER BY seq DESC LIMIT ?", limit)
        return self._select(
            "seq < (SELECT seq FROM computations WHERE name = ?) ORDER BY seq DESC LIMIT ?", before, limit
        )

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
        """Rewrite the records of format 3 without their digest of the inputs, and note the updates that they made."""
        secrets = Secrets(self.db)
        query = "SELECT name FROM computations WHERE format < ? ORDER BY seq"
        with self.db.transaction():
            for (name,) in self.db.execute(query, _RECORD_FORMAT).fetchall():
                try:
                    (record,) = self._select("name = ?", name)
                except StoreDamaged:
                    # Only requests for this record need to fail.
                    continue
                self.db.execute(
                    "UPDATE computations SET record = ?, format = ? WHERE name = ?",
                    *(self._seal(record), _RECORD_FORMAT, name),
                )
                for secret, number in (record.computation.secrets or SecretReport()).stored.items():
                    secrets.note_update(secret, name, number)
        self.db.empty_log()

    def _seal(self, record: Record) -> bytes:
        return self.db.seal(record.model_dump_json().encode(), "computation", record.computation.name)

    def _select(self, condition: str, *parameters: Any) -> list[Record]:
        rows = self.db.execute(f"SELECT name, record FROM computations WHERE {condition}", *parameters)
        return [
            self._unsaved[name].record
            if name in self._unsaved
            else Record.model_validate_json(self.db.unseal(sealed, "computation", name))
            for name, sealed in rows
        ]
