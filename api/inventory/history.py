"""Stock levels over time. Only changes are written, so an idle node is quiet, and each span has a fixed size."""

import asyncio
import contextlib
import math
import time
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from triplemint.api.core.context import Context
from triplemint.api.inventory.store import Pool, StockStore
from triplemint.common.errors import StoreDamaged
from triplemint.common.storage.database import DiskFull

Span = Literal["15m", "1h", "24h", "7d"]

SPAN_SECONDS: dict[Span, int] = {"15m": 900, "1h": 3600, "24h": 86_400, "7d": 604_800}
SLOTS = 180
# One more slot straddles the span's start, and one before it gives the level at the start.
KEPT_SLOTS = SLOTS + 2
_PAUSE_SECONDS = 2.0
# Rates are averaged over at least this long, so that one early computation does not look like a high rate.
_SHORTEST_OBSERVATION = 60.0
_SERIES = "span = ? AND protocol = ? AND kind = ? AND security = ? AND insecure = ?"


class Point(BaseModel):
    at: float = Field(description="Seconds since 1970. The level holds until the next point.")
    available: int
    lowest: int = Field(description="The lowest level since the point before, so that no shortage is averaged away.")


class Trend(NamedTuple):
    points: list[Point]
    use_rate: float


class History:
    def __init__(self, context: Context, stock: StockStore) -> None:
        self._context = context
        self._stock = stock
        self._totals = stock.totals()
        self._unwritten = set(self._totals)

    async def keep_recording(self) -> None:
        changes = self._context.changes
        while True:
            seen = changes.count
            # The node reports these itself.
            with contextlib.suppress(DiskFull, StoreDamaged):
                self._context.db.require_undamaged()
                self.record(time.time())
            await asyncio.sleep(_PAUSE_SECONDS)
            await changes.since(seen, math.inf)

    def record(self, now: float) -> None:
        totals = self._stock.totals()
        if changed := [pool for pool in totals if totals[pool] != self._totals.get(pool) or pool in self._unwritten]:
            with self._context.db.transaction():
                for pool in changed:
                    available, assigned = totals[pool]
                    self._write(pool, now, available, max(assigned - self._totals.get(pool, (0, 0))[1], 0))
        self._totals, self._unwritten = totals, set()

    def trend(self, pool: Pool, span: Span, now: float) -> Trend:
        """Return the pool's levels within the span, and the average number of items spent per second."""
        start = now - SPAN_SECONDS[span]
        query = f"SELECT at, available, lowest, used, first_at FROM history WHERE {_SERIES} ORDER BY slot"
        rows = self._context.db.execute(query, span, *pool).fetchall()
        if not rows:
            return Trend([], 0.0)
        before, within = [row for row in rows if row["at"] <= start], [row for row in rows if row["at"] > start]
        points = [Point(at=start, available=row["available"], lowest=row["available"]) for row in before[-1:]]
        points += [Point(at=row["at"], available=row["available"], lowest=row["lowest"]) for row in within]
        observed = max(now - max(start, rows[0]["first_at"]), _SHORTEST_OBSERVATION)
        return Trend(points, sum(row["used"] for row in within) / observed)

    def _write(self, pool: Pool, now: float, available: int, used: int) -> None:
        db = self._context.db
        for span, seconds in SPAN_SECONDS.items():
            db.execute(
                "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
                " at = excluded.at, available = excluded.available,"
                " lowest = MIN(lowest, excluded.lowest), used = used + excluded.used",
                *(span, *pool, int(now * SLOTS // seconds), now, now, available, available, used),
            )
            oldest = f"SELECT slot FROM history WHERE {_SERIES} ORDER BY slot DESC LIMIT 1 OFFSET {KEPT_SLOTS}"
            db.execute(f"DELETE FROM history WHERE {_SERIES} AND slot <= ({oldest})", span, *pool, span, *pool)
