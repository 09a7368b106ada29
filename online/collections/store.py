"""Stores one party's collections, encrypted: the key for their masks, what this party has signed, and the rows."""

import os
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from triplemint.common.errors import ErrorInfo, StoreDamaged
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.folder import PartyFolder
from triplemint.common.storage.database import Database
from triplemint.online.backends import PROTOCOLS
from triplemint.online.collections.messages import Row
from triplemint.online.collections.terms import ATTEMPTS, Manifest, Signed, Terms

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
    # The tables stay. Rows now name their mask, and a new collection has one entry in `masks`, with a random key.
    "SELECT 1",
]


class CollectionRecord(BaseModel):
    """A collection is `stopped` from when all parties have asked to close it until closing has succeeded."""

    name: str
    terms: Terms
    created_at: datetime
    state: Literal["opening", "open", "stopped", "closed", "failed"] = "opening"
    charter: Manifest | None = None
    # The number of its own rows, counted from the first, for which this party has issued invitations.
    invited: int = 0
    # Whether a closing has gathered the other parties' rows. Until then there may be more than this party holds.
    gathered: bool = False
    # Whether this party was rolled back and has joined no closing since, so that it may have missed one.
    restored: bool = False
    spoiled: list[int] = []
    cheaters: list[int] = []
    error: ErrorInfo | None = None
    reservation: str | None = None

    @property
    def is_recoverable(self) -> bool:
        """Whether a run can rebuild this party's shares of the closed collection from the other parties'."""
        return PROTOCOLS[self.terms.protocol].robust

    @property
    def advice_after_restore(self) -> str:
        """A hint for both cases, as a restored party cannot tell whether the others have since closed it."""
        closed = (
            "run the program, which recovers this party's shares"
            if self.is_recoverable
            else "restore a newer backup, made after closing"
        )
        return (
            f"if the other parties have closed it, {closed}; "
            f"otherwise have every party run `triplemint collections close {self.name}`."
        )


class Slot(Signed):
    """What this party has signed for one row. `attempt` never decreases."""

    attempt: int = 0
    caller: bytes = b""
    # The attempt and the statement of the latest row that this party endorsed.
    endorsed_attempt: int = 0
    endorsed: bytes = b""
    row: Row | None = None


class CollectionStore:
    """Every change is on disk when its method returns. The records are also cached in memory."""

    def __init__(self, folder: PartyFolder) -> None:
        self._store_key = folder.store_key
        self._db = Database(folder, "collections", MIGRATIONS)
        found = self._db.execute("SELECT name, record FROM collections ORDER BY seq")
        self.records = {
            name: CollectionRecord.model_validate_json(self._db.unseal(sealed, "collection", name))
            for name, sealed in found
        }
        if self._db.behind:
            self.stop_all(f"{self._db.path} lacks its latest changes")

    def close(self) -> None:
        self._db.close()

    def save(self, record: CollectionRecord) -> None:
        self._write(record)
        self.records[record.name] = record

    def _write(self, record: CollectionRecord) -> None:
        self._db.execute(
            "INSERT INTO collections (name, record) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = ?2",
            *(record.name, self._db.seal(record.model_dump_json().encode(), "collection", record.name)),
        )

    def change(self, name: str, **changes: object) -> CollectionRecord:
        self.save(self.records[name].model_copy(update=changes))
        return self.records[name]

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM collections WHERE name = ?", name)
        self.records.pop(name, None)
        self._db.empty_log()

    def by_id(self, collection: bytes) -> CollectionRecord | None:
        return next((r for r in self.records.values() if r.charter and r.charter.id == collection), None)

    def create_mask_key(self, manifest: Manifest) -> None:
        sealed = self._db.seal(os.urandom(32), "masks", manifest.id, 0)
        self._db.execute("INSERT INTO masks VALUES (?, 0, ?)", manifest.name, sealed)

    def conclude(self, name: str, **changes: object) -> None:
        """Record that a collection has closed or failed, and erase the key of its masks."""
        record = self.records[name].model_copy(update=changes)
        with self._db.transaction():
            self._db.execute("DELETE FROM masks WHERE name = ?", name)
            self._write(record)
        self.records[name] = record
        self._db.empty_log()

    def mask_key(self, manifest: Manifest) -> bytes:
        """Return the key from which this party derives its parts of masks.

        Format 1 stored shares of randoms in the key's place. Contributors may know those, but not the store's key.
        """
        return digest("collection-mask-key", self._store_key, self._masks_entry(manifest, 0))

    def stored_mask(self, manifest: Manifest, row: Row) -> bytes:
        """Return this party's packed shares of the mask of a row that arrived in format 1."""
        items = self._masks_entry(manifest, row.row)
        size = len(items) // ATTEMPTS
        return items[(row.attempt - 1) * size : row.attempt * size]

    def slot(self, manifest: Manifest, row: int) -> Slot:
        found = self._db.execute("SELECT slot FROM slots WHERE name = ? AND row = ?", manifest.name, row).fetchone()
        return self._slot(manifest, row, found["slot"]) if found else Slot()

    def set_slot(self, manifest: Manifest, row: int, slot: Slot) -> None:
        sealed = self._db.seal(slot.model_dump_json().encode(), "slot", manifest.id, row)
        filled = slot.row is not None
        self._db.execute("INSERT OR REPLACE INTO slots VALUES (?, ?, ?, ?)", manifest.name, row, filled, sealed)

    def rows(self, manifest: Manifest) -> dict[int, Row]:
        found = self._db.execute("SELECT row, slot FROM slots WHERE name = ? AND filled ORDER BY row", manifest.name)
        return {number: row for number, sealed in found if (row := self._slot(manifest, number, sealed).row)}

    def filled(self, name: str) -> list[int]:
        return [row for (row,) in self._db.execute("SELECT row FROM slots WHERE name = ? AND filled ORDER BY 1", name)]

    def adopt(self, manifest: Manifest, rows: list[Row]) -> None:
        """Store rows that only other parties held."""
        with self._db.transaction():
            for row in rows:
                self.set_slot(manifest, row.row, self.slot(manifest, row.row).model_copy(update={"row": row}))
            self.change(manifest.name, gathered=True)

    def stop_all(self, reason: str) -> list[str]:
        """Stop the open collections and return their names. Mark as `restored` all that may have been closed since.

        A store that was rolled back could otherwise endorse a row in place of one that has a receipt.
        """
        detail = f"{reason}, so it may have forgotten receipts that it gave. The collection takes no more values."
        names = [name for name, record in self.records.items() if record.state == "open"]
        with self._db.transaction():
            for name, record in list(self.records.items()):
                if record.state in ("open", "stopped"):
                    error = StoreDamaged(detail, hint=record.advice_after_restore)
                    self.change(name, state="stopped", restored=True, error=error.info())
        return names

    def _masks_entry(self, manifest: Manifest, row: int) -> bytes:
        (sealed,) = self._db.execute(
            "SELECT items FROM masks WHERE name = ? AND row = ?", manifest.name, row
        ).fetchone()
        return self._db.unseal(sealed, "masks", manifest.id, row)

    def _slot(self, manifest: Manifest, row: int, sealed: bytes) -> Slot:
        return Slot.model_validate_json(self._db.unseal(sealed, "slot", manifest.id, row))
