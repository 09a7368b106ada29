"""The stored stock: batches in encrypted chunks. In each batch, the items below `assigned` are spent for good.

Batches of the lattice generator are withheld unless every party has chosen it: they stay in the store, but are neither
counted as available nor chosen for a reservation.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from triplemint.api.core.peer_state import MAX_RANGES, Discard, Proposal, Range
from triplemint.common.errors import Refused
from triplemint.common.protocols import item_bytes
from triplemint.common.stock import MAX_SECURITY, Kind, ProtocolName, StockSpec
from triplemint.common.storage.database import Database
from triplemint.offline.plan import Generator, JobSpec

SEALED_ITEMS = 1024
_DISCARDED_BATCHES = 256

_CHECKSUM = (
    "checksum(id, job, position, protocol, kind, security, insecure, size, assigned, pending, statement, generator)"
)


class Pool(NamedTuple):
    protocol: ProtocolName
    kind: Kind
    security: int
    insecure: bool

    def serves(self, spec: StockSpec, kind: Kind) -> bool:
        """Return whether this pool's items satisfy a request for `spec` and `kind`."""
        same = (self.protocol, self.kind, self.insecure) == (spec.protocol, kind, spec.insecure)
        return same and self.security >= spec.security


@dataclass(frozen=True)
class StoredBatch:
    id: str
    job: str
    pool: Pool
    generator: Generator | None
    size: int
    assigned: int
    pending: bool
    statement: bytes
    signatures: dict[int, str]


class StockStore:
    def __init__(self, db: Database, lattice_allowed: Callable[[], bool]) -> None:
        self._db = db
        self._lattice_allowed = lattice_allowed

    def add_pending(self, attempt: Proposal, spec: JobSpec, items: bytes, statement: bytes) -> None:
        width = item_bytes(spec.protocol, spec.kind)
        size = len(items) // width
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO batches"
                " (id, job, position, protocol, kind, security, insecure, generator, size, statement, signatures)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '{}')",
                *(attempt.id, attempt.job, attempt.position),
                *(spec.protocol, spec.kind, spec.security, spec.insecure, spec.generator, size, statement),
            )
            self._update(attempt.id, "pending = TRUE")
            for start in range(0, size, SEALED_ITEMS):
                stop = min(start + SEALED_ITEMS, size)
                sealed = self._db.seal(items[start * width : stop * width], "stock", attempt.id, start)
                self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", attempt.id, start, stop, sealed)

    def set_signatures(self, batch: str, signatures: dict[int, str], *, pending: bool) -> None:
        """Update a batch. The caller must have just read it, because this overwrites its checksum."""
        self._update(batch, "signatures = ?, pending = ?", json.dumps(signatures), pending)

    def drop_pending(self, batch: str) -> None:
        self._db.execute("DELETE FROM batches WHERE id = ? AND pending", batch)

    def get(self, batch: str) -> StoredBatch | None:
        return next(self._batches("id = ?", batch), None)

    def pending(self) -> list[StoredBatch]:
        return list(self._batches("pending ORDER BY seq"))

    def positions(self, job: str) -> set[int]:
        return {position for (position,) in self._db.execute("SELECT position FROM batches WHERE job = ?", job)}

    def totals(self) -> dict[Pool, tuple[int, int]]:
        """Return, for each pool, the number of items that are available and the number that were ever assigned."""
        rows = self._db.execute(
            "SELECT protocol, kind, security, insecure, size - assigned - lattice * ?, assigned FROM pools"
            " ORDER BY 1, 2 DESC, 4, 3",
            not self._lattice_allowed(),
        )
        return {Pool(row[0], row[1], row[2], bool(row[3])): (row[4], row[5]) for row in rows}

    def withheld(self) -> Counter[Pool]:
        """Return, for each pool, the number of items that would be available if every party chose `lattice`."""
        if self._lattice_allowed():
            return Counter()
        rows = self._db.execute("SELECT protocol, kind, security, insecure, lattice FROM pools WHERE lattice")
        return Counter({Pool(row[0], row[1], row[2], bool(row[3])): row[4] for row in rows})

    def available(self, spec: StockSpec, kind: Kind) -> int:
        return sum(available for pool, (available, _) in self.totals().items() if pool.serves(spec, kind))

    def choose(self, spec: StockSpec, kind: Kind, count: int) -> list[Range]:
        """Return up to `count` available items, from the weakest pool that is strong enough, oldest first."""
        return self._next_items(spec, kind, count, MAX_SECURITY, MAX_RANGES, withheld=False)

    def choose_to_discard(self, discard: Discard) -> list[Range]:
        """Return the oldest items of exactly that pool, from few enough batches to commit on a nearly full disk.

        Withheld items go first, so that an operator can give them up and keep the rest.
        """
        oldest = partial(self._next_items, discard, discard.kind, discard.count, discard.security, _DISCARDED_BATCHES)
        return oldest(withheld=True) or oldest(withheld=False)

    def _next_items(
        self, spec: StockSpec, kind: Kind, count: int, strongest: int, batches: int, *, withheld: bool
    ) -> list[Range]:
        ranges = []
        for row in self._db.execute(
            f"SELECT *, {_CHECKSUM} AS found FROM batches WHERE NOT pending AND assigned < size"
            " AND protocol = ? AND kind = ? AND insecure = ? AND security BETWEEN ? AND ?"
            " AND (generator IS 'lattice' AND ?) = ? ORDER BY security, seq LIMIT ?",
            *(spec.protocol, kind, spec.insecure, spec.security, strongest),
            *(not self._lattice_allowed(), withheld, batches),
        ):
            if count == 0:
                break
            batch = self._checked(row)
            ranges.append(Range(batch=batch.id, start=batch.assigned, stop=min(batch.size, batch.assigned + count)))
            count -= len(ranges[-1])
        return ranges

    def assign(self, spec: StockSpec, kind: Kind, items: Range) -> StoredBatch:
        """Take items out of stock for good. All spending goes through here, and no item is assigned twice."""
        batch = self.get(items.batch)
        if batch is None or batch.pending:
            raise Refused("it names a batch that this party does not hold")
        if not batch.pool.serves(spec, kind):
            raise Refused("it names stock of another kind or a lower grade")
        if not items.start < items.stop <= batch.size:
            raise Refused("it names items that the batch does not have")
        if items.start < batch.assigned:
            raise Refused("it names items that were assigned before")
        self._update(batch.id, "assigned = ?", items.stop)
        return batch

    def discard(self, discard: Discard, ranges: list[Range]) -> None:
        """Spend `ranges`, unless they go beyond the request. The caller's transaction undoes a refused discard."""
        for items in ranges:
            before = self.assign(discard, discard.kind, items)
            if before.pool.security != discard.security:
                raise Refused("it names stock of a higher level than was asked for")
            if items.start != before.assigned:
                raise Refused("it skips items, which would be lost too")
        if sum(map(len, ranges)) > discard.count:
            raise Refused("it has more items than were asked for")

    def read(self, protocol: ProtocolName, kind: Kind, items: Range) -> bytes:
        width = item_bytes(protocol, kind)
        rows = self._db.execute(
            "SELECT start, sealed FROM chunks WHERE batch = ? AND stop > ? AND start < ? ORDER BY start",
            *(items.batch, items.start, items.stop),
        )
        data = b"".join(
            self._db.unseal(sealed, "stock", items.batch, start)[
                max(items.start - start, 0) * width : (items.stop - start) * width
            ]
            for start, sealed in rows.fetchall()
        )
        if len(data) != len(items) * width:
            raise self._db.damaged(f"it has lost part of batch {items.batch}")
        return data

    def erase_spent(self, batch: str, kept_from: int | None, limit: int) -> int:
        """Erase chunks that hold nothing available, and no item from `kept_from` on. Returns how many."""
        return self._db.execute(
            "DELETE FROM chunks WHERE rowid IN (SELECT chunks.rowid FROM chunks JOIN batches ON id = batch"
            " WHERE batch = ? AND stop <= MIN(assigned, coalesce(?, assigned)) LIMIT ?)",
            *(batch, kept_from, limit),
        ).rowcount

    def with_spent_chunks(self) -> set[str]:
        query = "SELECT id FROM batches WHERE EXISTS (SELECT 1 FROM chunks WHERE batch = id AND stop <= assigned)"
        return {batch for (batch,) in self._db.execute(query)}

    def forget_spent(self, ended_before: float) -> None:
        """Drop the rows of erased batches whose jobs ended long ago, so that no peer still asks for signatures."""
        self._db.execute(
            "DELETE FROM batches WHERE NOT pending AND assigned = size"
            " AND NOT EXISTS (SELECT 1 FROM chunks WHERE batch = batches.id)"
            " AND (SELECT json_extract(record, '$.ended_at') FROM jobs WHERE jobs.id = batches.job) < ?",
            ended_before,
        )

    def void(self) -> None:
        """Mark all stock as spent. The caller must have it erased."""
        self._db.execute("DELETE FROM batches WHERE pending")
        self._db.execute("UPDATE batches SET assigned = size")
        self._db.execute(f"UPDATE batches SET checksum = {_CHECKSUM}")

    def _update(self, batch: str, changes: str, *values: str | int) -> None:
        with self._db.transaction():
            self._db.execute(f"UPDATE batches SET {changes} WHERE id = ?", *values, batch)
            self._db.execute(f"UPDATE batches SET checksum = {_CHECKSUM} WHERE id = ?", batch)

    def _batches(self, condition: str, *parameters: str) -> Iterator[StoredBatch]:
        query = f"SELECT *, {_CHECKSUM} AS found FROM batches WHERE {condition}"
        return map(self._checked, self._db.execute(query, *parameters).fetchall())

    def _checked(self, row: sqlite3.Row) -> StoredBatch:
        if row["found"] != row["checksum"]:
            raise self._db.damaged("the record of a batch was altered")
        pool = Pool(row["protocol"], row["kind"], row["security"], bool(row["insecure"]))
        signatures = {int(party): signature for party, signature in json.loads(row["signatures"]).items()}
        return StoredBatch(
            id=row["id"],
            job=row["job"],
            pool=pool,
            generator=row["generator"],
            size=row["size"],
            assigned=row["assigned"],
            pending=row["pending"],
            statement=row["statement"],
            signatures=signatures,
        )
