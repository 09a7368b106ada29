"""What one party keeps of its collections, sealed: each row's masks, whom it has promised them to, and the rows."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from triplemint.common.database import Database
from triplemint.common.errors import ErrorInfo, StoreDamaged
from triplemint.common.folder import PartyFolder
from triplemint.online.collections.messages import Row
from triplemint.online.collections.terms import ATTEMPTS, Charter, Signed, Terms

MIGRATIONS = [
    """
    CREATE TABLE collections (
        seq INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        record BLOB NOT NULL
    );
    CREATE TABLE masks (
        name TEXT NOT NULL REFERENCES collections (name) ON DELETE CASCADE,
        row INTEGER NOT NULL,
        items BLOB NOT NULL,
        PRIMARY KEY (name, row)
    );
    CREATE TABLE slots (
        name TEXT NOT NULL REFERENCES collections (name) ON DELETE CASCADE,
        row INTEGER NOT NULL,
        filled INTEGER NOT NULL,
        slot BLOB NOT NULL,
        PRIMARY KEY (name, row)
    )
    """,
]


class Record(BaseModel):
    """A collection is `stopped` from when all parties have asked to close it until closing has succeeded."""

    name: str
    terms: Terms
    created_at: datetime
    state: Literal["opening", "open", "stopped", "closed", "failed"] = "opening"
    charter: Charter | None = None
    # This party has issued invitations for so many of its rows, from the first on.
    invited: int = 0
    spoiled: list[int] = []
    cheaters: list[int] = []
    error: ErrorInfo | None = None
    reservation: str | None = None


class Slot(Signed):
    """What this party has signed for one row. `attempt` never goes down, so each mask has one caller for ever."""

    attempt: int = 0
    caller: bytes = b""
    # The attempt and the statement of the latest row that this party endorsed.
    endorsed_attempt: int = 0
    endorsed: bytes = b""
    row: Row | None = None


class Store:
    """Every change is on disk when its method returns. Records are kept in memory too."""

    def __init__(self, folder: PartyFolder) -> None:
        self._db = Database(folder, "collections", MIGRATIONS)
        found = self._db.execute("SELECT name, record FROM collections ORDER BY seq")
        self.records = {
            name: Record.model_validate_json(self._db.unseal(sealed, "collection", name)) for name, sealed in found
        }
        if self._db.behind:
            self._stop_all()

    def close(self) -> None:
        self._db.close()

    def save(self, record: Record) -> None:
        self._write(record)
        self.records[record.name] = record

    def _write(self, record: Record) -> None:
        self._db.execute(
            "INSERT INTO collections (name, record) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = ?2",
            *(record.name, self._db.seal(record.model_dump_json().encode(), "collection", record.name)),
        )

    def change(self, name: str, **changes: object) -> Record:
        self.save(self.records[name].model_copy(update=changes))
        return self.records[name]

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM collections WHERE name = ?", name)
        self.records.pop(name, None)
        self._empty_log()

    def by_id(self, collection: bytes) -> Record | None:
        return next((r for r in self.records.values() if r.charter and r.charter.id == collection), None)

    def add_masks(self, charter: Charter, rows: range, items: bytes) -> None:
        size = len(items) // len(rows)
        with self._db.transaction():
            for k, row in enumerate(rows):
                sealed = self._db.seal(items[k * size : (k + 1) * size], "masks", charter.id, row)
                self._db.execute("INSERT INTO masks VALUES (?, ?, ?)", charter.name, row, sealed)

    def conclude(self, name: str, **changes: object) -> None:
        """Record that a collection has closed or failed, and erase its masks."""
        record = self.records[name].model_copy(update=changes)
        with self._db.transaction():
            self._db.execute("DELETE FROM masks WHERE name = ?", name)
            self._write(record)
        self.records[name] = record
        self._empty_log()

    def mask(self, charter: Charter, row: int, attempt: int) -> bytes:
        """This party's packed shares."""
        (sealed,) = self._db.execute("SELECT items FROM masks WHERE name = ? AND row = ?", charter.name, row).fetchone()
        items = self._db.unseal(sealed, "masks", charter.id, row)
        size = len(items) // ATTEMPTS
        return items[(attempt - 1) * size : attempt * size]

    def slot(self, charter: Charter, row: int) -> Slot:
        found = self._db.execute("SELECT slot FROM slots WHERE name = ? AND row = ?", charter.name, row).fetchone()
        return self._slot(charter, row, found["slot"]) if found else Slot()

    def set_slot(self, charter: Charter, row: int, slot: Slot) -> None:
        sealed = self._db.seal(slot.model_dump_json().encode(), "slot", charter.id, row)
        filled = slot.row is not None
        self._db.execute("INSERT OR REPLACE INTO slots VALUES (?, ?, ?, ?)", charter.name, row, filled, sealed)

    def rows(self, charter: Charter) -> dict[int, Row]:
        found = self._db.execute("SELECT row, slot FROM slots WHERE name = ? AND filled ORDER BY row", charter.name)
        return {number: row for number, sealed in found if (row := self._slot(charter, number, sealed).row)}

    def filled(self, name: str) -> list[int]:
        return [row for (row,) in self._db.execute("SELECT row FROM slots WHERE name = ? AND filled ORDER BY 1", name)]

    def adopt(self, charter: Charter, rows: list[Row]) -> None:
        """Keep rows that only other parties held."""
        with self._db.transaction():
            for row in rows:
                self.set_slot(charter, row.row, self.slot(charter, row.row).model_copy(update={"row": row}))

    def _stop_all(self) -> None:
        """A store that has gone back in time could grant a mask for a second time."""
        error = StoreDamaged(
            f"{self._db.path} lacks its latest changes, so this party may have forgotten whom it gave a mask or a "
            "receipt. The collection takes no more values.",
            hint="close it with the rows that it has, or delete it and open another.",
        )
        with self._db.transaction():
            for name in [name for name, record in self.records.items() if record.state == "open"]:
                self.change(name, state="stopped", error=error.info())

    def _empty_log(self) -> None:
        """The write-ahead log would keep erased shares until it is next overwritten."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _slot(self, charter: Charter, row: int, sealed: bytes) -> Slot:
        return Slot.model_validate_json(self._db.unseal(sealed, "slot", charter.id, row))
