"""Stores one party's proposals, encrypted: the signed records, the programs, their reviews and this party's inputs.

Backups leave this store out. Erased inputs therefore survive in none, and no restore revives a consent.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from triplemint.common.party.folder import PartyFolder
from triplemint.common.storage.database import Database
from triplemint.online.proposals.messages import Record, Terms

MIGRATIONS = [
    """
    CREATE TABLE proposals (
        id BLOB PRIMARY KEY,
        attempts INTEGER NOT NULL,
        record BLOB NOT NULL
    );
    CREATE TABLE parts (
        id BLOB NOT NULL REFERENCES proposals (id) ON DELETE CASCADE,
        part TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (id, part)
    )
    """
]

# `consent` is the request by which this party approved, with its inputs. Nothing runs without it, whatever is signed.
Part = Literal["program", "review", "consent"]


@dataclass(eq=False)
class Entry:
    """A proposal at this party. `attempts` counts the runs that have spent stock or used inputs."""

    id: bytes
    record: Record
    parts: set[Part] = field(default_factory=set)
    attempts: int = 0

    @property
    def terms(self) -> Terms:
        return self.record.terms

    @property
    def is_open(self) -> bool:
        return self.record.ending is None

    @property
    def lacks_program(self) -> bool:
        return self.is_open and "program" not in self.parts


class ProposalStore:
    """Every change is on disk when its method returns. The entries are also cached in memory."""

    def __init__(self, folder: PartyFolder) -> None:
        self.db = db = Database(folder, "proposals", MIGRATIONS, large_tables=("parts",))
        # A store that has lost its latest changes may have forgotten a withdrawal, or that outputs were opened.
        if db.behind:
            db.execute("DELETE FROM parts WHERE part = 'consent'")
        self.entries = {
            id: Entry(id, Record.model_validate_json(db.unseal(sealed, "proposal", id)), attempts=attempts)
            for id, attempts, sealed in db.execute("SELECT id, attempts, record FROM proposals")
        }
        for id, part in db.execute("SELECT id, part FROM parts"):
            self.entries[id].parts.add(part)

    def close(self) -> None:
        self.db.close()

    def save(self, id: bytes, record: Record, parts: Mapping[Part, bytes] | None = None) -> Entry:
        """Write a record and add `parts` to it, atomically."""
        db = self.db
        with db.transaction():
            db.execute(
                "INSERT INTO proposals VALUES (?, 0, ?) ON CONFLICT (id) DO UPDATE SET record = ?2",
                *(id, db.seal(record.model_dump_json().encode(), "proposal", id)),
            )
            for part, content in (parts or {}).items():
                db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", id, part, db.seal(content, part, id))
        entry = self.entries.setdefault(id, Entry(id, record))
        entry.record = record
        entry.parts.update(parts or ())
        return entry

    def read(self, entry: Entry, part: Part) -> bytes:
        """Return one of `entry.parts`."""
        (sealed,) = self.db.execute("SELECT content FROM parts WHERE id = ? AND part = ?", entry.id, part).fetchone()
        return self.db.unseal(sealed, part, entry.id)

    def erase(self, entry: Entry, *parts: Part) -> None:
        """Overwrite parts in the store's file and in its log."""
        if held := entry.parts.intersection(parts):
            with self.db.transaction():
                for part in held:
                    self.db.execute("DELETE FROM parts WHERE id = ? AND part = ?", entry.id, part)
            entry.parts -= held
            self.db.empty_log()

    def count_attempt(self, entry: Entry, change: int = 1) -> None:
        self.db.execute("UPDATE proposals SET attempts = attempts + ? WHERE id = ?", change, entry.id)
        entry.attempts += change

    def forget(self, entry: Entry) -> None:
        self.db.execute("DELETE FROM proposals WHERE id = ?", entry.id)
        del self.entries[entry.id]
