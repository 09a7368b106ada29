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
        ended INTEGER NOT NULL,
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
    """A proposal at this party.

    `attempts` counts the orders that have failed, and the runs that have spent stock or used inputs. `ended` numbers
    the proposals in the order in which their ends arrived here, and is 0 while it is open.
    """

    id: bytes
    record: Record
    parts: set[Part] = field(default_factory=set)
    attempts: int = 0
    ended: int = 0

    @property
    def terms(self) -> Terms:
        return self.record.terms

    @property
    def is_open(self) -> bool:
        return self.record.ending is None

    @property
    def rank(self) -> tuple[bool, int]:
        """A name stands for its proposal of the highest rank. No date counts, because a peer can sign any."""
        return self.is_open, self.ended

    @property
    def lacks_program(self) -> bool:
        return self.is_open and "program" not in self.parts


class ProposalStore:
    """Every change is on disk when its method returns. The entries are also in memory, in order of arrival."""

    def __init__(self, folder: PartyFolder) -> None:
        self.db = db = Database(folder, "proposals", MIGRATIONS, large_tables=("parts",))
        # A store that has lost its latest changes may have forgotten a withdrawal, or that outputs were opened.
        if db.behind:
            db.execute("DELETE FROM parts WHERE part = 'consent'")
        self.entries = {
            id: Entry(id, Record.model_validate_json(db.unseal(sealed, "proposal", id)), set(), attempts, ended)
            for id, attempts, ended, sealed in db.execute(
                "SELECT id, attempts, ended, record FROM proposals ORDER BY rowid"
            )
        }
        for id, part in db.execute("SELECT id, part FROM parts"):
            self.entries[id].parts.add(part)

    def close(self) -> None:
        self.db.close()

    def save(self, id: bytes, record: Record, parts: Mapping[Part, bytes] | None = None) -> Entry:
        """Write a record and add `parts` to it, atomically."""
        db, ended = self.db, self.entries[id].ended if id in self.entries else 0
        if record.ending and not ended:
            ended = 1 + max((entry.ended for entry in self.entries.values()), default=0)
        with db.transaction():
            db.execute(
                "INSERT INTO proposals VALUES (?, 0, ?, ?) ON CONFLICT (id) DO UPDATE SET ended = ?2, record = ?3",
                *(id, ended, db.seal(record.model_dump_json().encode(), "proposal", id)),
            )
            for part, content in (parts or {}).items():
                db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", id, part, db.seal(content, part, id))
        entry = self.entries.setdefault(id, Entry(id, record))
        entry.record, entry.ended = record, ended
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
