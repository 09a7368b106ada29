"""The stock itself: batches in sealed chunks, and the mark in each below which items are gone for good."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from triplemint.api.view import MAX_RANGES, Proposal, Range
from triplemint.common.database import Database
from triplemint.common.errors import Refused, StoreDamaged
from triplemint.common.protocols import item_bytes
from triplemint.common.stock import Grade, Kind, ProtocolName
from triplemint.offline.plan import JobSpec

SEALED_ITEMS = 1024


class Pool(NamedTuple):
    protocol: ProtocolName
    kind: Kind
    security: int
    insecure: bool

    def serves(self, grade: Grade, kind: Kind) -> bool:
        same = (self.protocol, self.kind, self.insecure) == (grade.protocol, kind, grade.insecure)
        return same and self.security >= grade.security


@dataclass(frozen=True)
class StoredBatch:
    id: str
    job: str
    pool: Pool
    size: int
    assigned: int
    pending: bool
    statement: bytes
    signatures: dict[int, str]


class StockStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add_pending(self, attempt: Proposal, spec: JobSpec, items: bytes, statement: bytes) -> None:
        width = item_bytes(spec.protocol, spec.kind)
        size = len(items) // width
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO batches"
                " (id, job, position, protocol, kind, security, insecure, size, statement, signatures)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '{}')",
                *(attempt.id, attempt.job, attempt.position),
                *(spec.protocol, spec.kind, spec.security, spec.insecure, size, statement),
            )
            for start in range(0, size, SEALED_ITEMS):
                stop = min(start + SEALED_ITEMS, size)
                sealed = self._db.seal(items[start * width : stop * width], "stock", attempt.id, start)
                self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", attempt.id, start, stop, sealed)

    def set_signatures(self, batch: str, signatures: dict[int, str], *, pending: bool) -> None:
        self._db.execute(
            "UPDATE batches SET signatures = ?, pending = ? WHERE id = ?", json.dumps(signatures), pending, batch
        )

    def drop_pending(self, batch: str) -> None:
        self._db.execute("DELETE FROM batches WHERE id = ? AND pending", batch)

    def get(self, batch: str) -> StoredBatch | None:
        return next(self._batches("id = ?", batch), None)

    def pending(self) -> list[StoredBatch]:
        return list(self._batches("pending ORDER BY seq"))

    def positions(self, job: str) -> set[int]:
        return {position for (position,) in self._db.execute("SELECT position FROM batches WHERE job = ?", job)}

    def totals(self) -> dict[Pool, tuple[int, int]]:
        """For each pool, the items that are available, and those that were ever assigned."""
        rows = self._db.execute(
            "SELECT protocol, kind, security, insecure, size - assigned, assigned FROM pools ORDER BY 1, 2 DESC, 4, 3"
        )
        return {Pool(row[0], row[1], row[2], bool(row[3])): (row[4], row[5]) for row in rows}

    def available(self, grade: Grade, kind: Kind) -> int:
        return sum(available for pool, (available, _) in self.totals().items() if pool.serves(grade, kind))

    def choose(self, grade: Grade, kind: Kind, count: int) -> list[Range]:
        """The next `count` items, from the weakest pool that serves, oldest first; or all there are, if fewer."""
        ranges = []
        for batch, start, size in self._db.execute(
            "SELECT id, assigned, size FROM batches WHERE NOT pending AND assigned < size"
            " AND protocol = ? AND kind = ? AND insecure = ? AND security >= ? ORDER BY security, seq LIMIT ?",
            *(grade.protocol, kind, grade.insecure, grade.security, MAX_RANGES),
        ):
            if count == 0:
                break
            ranges.append(Range(batch=batch, start=start, stop=min(size, start + count)))
            count -= len(ranges[-1])
        return ranges

    def assign(self, grade: Grade, kind: Kind, items: Range) -> StoredBatch:
        """Take items out of stock for good. This is the only way to them, and it refuses any that were taken."""
        batch = self.get(items.batch)
        if batch is None or batch.pending:
            raise Refused("it names a batch that this party does not hold")
        if not batch.pool.serves(grade, kind):
            raise Refused("it names stock of another kind or a lower grade")
        if not items.start < items.stop <= batch.size:
            raise Refused("it names items that the batch does not have")
        if items.start < batch.assigned:
            raise Refused("it names items that were assigned before")
        self._db.execute("UPDATE batches SET assigned = ? WHERE id = ?", items.stop, batch.id)
        return batch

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
            raise StoreDamaged(f"{self._db.path} has lost part of batch {items.batch}.", hint="make new stock.")
        return data

    def erase_spent(self, batches: Iterable[str], held: Iterable[Range]) -> None:
        """Erase the chunks of these batches that hold nothing available, and nothing that a reservation waits for."""
        limits = dict.fromkeys(batches, 2**62)
        for items in held:
            if items.batch in limits:
                limits[items.batch] = min(limits[items.batch], items.start)
        for batch, limit in limits.items():
            self._db.execute(
                "DELETE FROM chunks WHERE batch = ?"
                " AND stop <= MIN(?, (SELECT assigned FROM batches WHERE id = batch))",
                *(batch, limit),
            )

    def erase_all_spent(self) -> None:
        self._db.execute("DELETE FROM chunks WHERE stop <= (SELECT assigned FROM batches WHERE id = batch)")

    def forget_spent(self, ended_before: float) -> None:
        """Drop the rows of erased batches whose jobs ended long ago, so that no peer still asks for signatures."""
        self._db.execute(
            "DELETE FROM batches WHERE NOT pending AND assigned = size"
            " AND NOT EXISTS (SELECT 1 FROM chunks WHERE batch = batches.id)"
            " AND (SELECT json_extract(record, '$.ended_at') FROM jobs WHERE jobs.id = batches.job) < ?",
            ended_before,
        )

    def void(self) -> None:
        self._db.execute("DELETE FROM batches WHERE pending")
        self._db.execute("UPDATE batches SET assigned = size")
        self.erase_all_spent()

    def _batches(self, condition: str, *parameters: str) -> Iterator[StoredBatch]:
        for row in self._db.execute(f"SELECT * FROM batches WHERE {condition}", *parameters).fetchall():
            pool = Pool(row["protocol"], row["kind"], row["security"], bool(row["insecure"]))
            signatures = {int(party): signature for party, signature in json.loads(row["signatures"]).items()}
            yield StoredBatch(
                row["id"], row["job"], pool, row["size"], row["assigned"], row["pending"], row["statement"], signatures
            )
