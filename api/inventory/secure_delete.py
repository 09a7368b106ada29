"""Erase spent stock a few chunks at a time. Overwriting a large reservation at once would stall the node."""

import math
import time
from collections.abc import Callable, Iterable

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import Range
from triplemint.api.inventory.store import StockStore

# At most 12 MiB, and twice what one `take` spends.
CHUNKS_AT_A_TIME = 32
_BATCHES_AT_A_TIME = 256
# Erasing costs more than handing over, so it waits for the computation to end, but only within these two limits.
POSTPONED_SECONDS = 2.0
POSTPONED_BYTES = 32 << 20


class SecureDeleter:
    """Erases the spent chunks of `batches`. Chunks that a crash leaves behind are found again at the next start."""

    def __init__(self, context: Context, stock: StockStore) -> None:
        self._context = context
        self._stock = stock
        self.batches = stock.with_spent_chunks()
        self._postponed: set[str] = set()
        self._postponed_bytes = 0
        self._resume_at = math.inf
        self._slowdown = 1
        self._discarding = False
        # Called when all discarded stock has been erased.
        self.on_discarded: Callable[[], None] = lambda: None

    def discarded(self, batches: set[str]) -> None:
        self.batches |= batches
        self._discarding = True

    def postpone(self, batches: Iterable[str], size: int) -> None:
        """Erase from `batches` soon, as `size` bytes of them were handed over. The caller must poll `resume_if_due`."""
        self._postponed.update(batches)
        self._postponed_bytes += size
        self._resume_at = min(self._resume_at, time.monotonic() + POSTPONED_SECONDS)

    def resume_if_due(self) -> None:
        if self._postponed_bytes > POSTPONED_BYTES or time.monotonic() >= self._resume_at:
            self.resume()

    def resume(self) -> None:
        """Add the postponed batches to `batches`."""
        self.batches |= self._postponed
        self._postponed, self._postponed_bytes, self._resume_at = set(), 0, math.inf

    def slow_down(self) -> None:
        """Erase less at a time. Erasing goes through the write-ahead log, which needs room on a nearly full disk."""
        self._slowdown = min(4 * self._slowdown, CHUNKS_AT_A_TIME)

    def erase_some(self, held: Iterable[Range]) -> set[str]:
        """Erase some chunks that hold no available item and none in `held`. The caller must hold a transaction.

        Returns the batches that have no more such chunks. Pass them to `finished` once the transaction has committed.
        """
        kept_from: dict[str, int] = {}
        for items in held:
            kept_from[items.batch] = min(kept_from.get(items.batch, items.start), items.start)
        allowance, finished = CHUNKS_AT_A_TIME // self._slowdown, set()
        for batch in self.batches:
            allowance -= self._stock.erase_spent(batch, kept_from.get(batch), allowance)
            if allowance:
                finished.add(batch)
            if not allowance or len(finished) == _BATCHES_AT_A_TIME:
                break
        return finished

    def finished(self, batches: set[str]) -> None:
        self.batches -= batches
        if self.batches:
            self._context.changes.notify()
            return
        self._slowdown = 1
        if self._discarding:
            self._discarding = False
            self.on_discarded()
