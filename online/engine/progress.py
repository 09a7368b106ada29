"""Estimates how far a run has come, from the stock that it has spent and the rounds that it has finished."""

import time
from typing import Any

from triplemint.common.stock import Kind
from triplemint.online.backends.interface import Backend, Stock
from triplemint.online.cost import Cost

# A round takes about as long as spending this many items.
_ROUND_ITEMS = 200
# The last items are drawn before the work on them is done, so a run that has not ended is never shown as complete.
_UNFINISHED = 0.99
# Before this many seconds and this fraction of the work, the pace says little.
_SETTLED_SECONDS, _SETTLED_FRACTION = 1.0, 0.01


class Progress:
    """A `Stock` that counts what passes through it. Set `backend` once there is one."""

    def __init__(self, stock: Stock, cost: Cost) -> None:
        self.backend: Backend[Any] | None = None
        self._stock = stock
        self._total = max(sum(cost.needs.values()) + _ROUND_ITEMS * cost.rounds, 1)
        self._items = 0
        self._began = time.monotonic()

    async def take(self, kind: Kind, count: int) -> bytes:
        items = await self._stock.take(kind, count)
        self._items += count
        return items

    @property
    def fraction(self) -> float:
        done = self._items + _ROUND_ITEMS * (self.backend.rounds if self.backend else 0)
        return round(min(done / self._total, _UNFINISHED), 4)

    @property
    def seconds_left(self) -> float | None:
        elapsed, fraction = time.monotonic() - self._began, self.fraction
        if elapsed < _SETTLED_SECONDS or fraction < _SETTLED_FRACTION:
            return None
        return round(elapsed * (1 - fraction) / fraction, 1)
