"""What the engine remembers of each computation, sealed. Inputs are never stored."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from triplemint.common.database import Database, DiskFull
from triplemint.common.errors import ErrorInfo
from triplemint.common.folder import PartyFolder
from triplemint.common.stock import Grade, Kind
from triplemint.online.engine.agreement import Wish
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
]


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
    outputs: dict[str, Any] | None = Field(None, description="Those that are for this party. Left out of lists.")
    fraction_bits: dict[str, int] = Field({}, description="Of the outputs that are fixed point. Left out of lists.")
    cheaters: list[int] = Field([], description="dgkn: parties that this one caught. Others may have caught more.")
    zeroed_inputs: list[str] = Field([], description="dgkn: inputs that were not of their type, and counted as 0.")
    secrets: SecretReport | None = Field(None, description="If the program loads or stores any.")
    transcript: TranscriptInfo | None = Field(None, description="If any party asked for one, once it is signed.")
    error: ErrorInfo | None = None
    stats: Stats | None = None
    created_at: datetime

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")


class Record(BaseModel):
    computation: Computation
    # A digest of the submission, inputs included, to recognise it when it is sent again.
    fingerprint: str
    reservation: str | None = None
    wish: Wish = Wish.NONE

    def change(self, **changes: Any) -> None:
        self.computation = self.computation.model_copy(update=changes)


class Results:
    def __init__(self, folder: PartyFolder) -> None:
        self.db = Database(folder, "engine", MIGRATIONS, bulky=("transcripts",))
        self.db.refuse_if_behind()
        # Failures for which the disk had no room. After a restart they read "interrupted".
        self._unsaved: dict[str, Record] = {}

    def close(self) -> None:
        self.db.close()

    def add(self, record: Record) -> None:
        """In place of any earlier computation of that name."""
        name = record.computation.name
        self.db.execute(
            "INSERT OR REPLACE INTO computations (name, active, record) VALUES (?, TRUE, ?)", name, self._seal(record)
        )
        self._unsaved.pop(name, None)

    def update(self, record: Record, outputs: dict[str, Any] | None = None) -> None:
        name = record.computation.name
        sealed = None if outputs is None else self.db.seal(json.dumps(outputs).encode(), "outputs", name)
        self.db.execute(
            "UPDATE computations SET active = ?, record = ?, outputs = ? WHERE name = ?",
            *(record.computation.active, self._seal(record), sealed, name),
        )

    def keep_transcript(self, name: str, file: bytes) -> None:
        """It goes when its computation does."""
        self.db.execute("INSERT INTO transcripts VALUES (?, ?)", name, self.db.seal(file, "transcript", name))

    def transcript(self, name: str) -> bytes | None:
        row = self.db.execute("SELECT file FROM transcripts WHERE name = ?", name).fetchone()
        return None if row is None else self.db.unseal(row["file"], "transcript", name)

    def note_failure(self, record: Record) -> None:
        """A computation must be seen to have ended even if that cannot be written."""
        try:
            self.update(record)
        except DiskFull:
            self._unsaved[record.computation.name] = record

    def forget(self, name: str) -> None:
        self.db.execute("DELETE FROM computations WHERE name = ?", name)
        self._unsaved.pop(name, None)

    def find(self, name: str) -> Record | None:
        return next(iter(self._select("name = ?", name)), None)

    def outputs(self, name: str) -> dict[str, Any] | None:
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

    def _seal(self, record: Record) -> bytes:
        return self.db.seal(record.model_dump_json().encode(), "computation", record.computation.name)

    def _select(self, condition: str, *parameters: Any) -> list[Record]:
        rows = self.db.execute(f"SELECT name, record FROM computations WHERE {condition}", *parameters)
        return [
            self._unsaved.get(name) or Record.model_validate_json(self.db.unseal(sealed, "computation", name))
            for name, sealed in rows
        ]
