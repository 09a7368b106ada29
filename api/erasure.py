"""Erasing spent stock a few chunks at a time. Overwriting a large reservation in one piece would stall the node."""

from collections.abc import Callable, Iterable

from triplemint.api.context import Context
from triplemint.api.stock_store import StockStore
from triplemint.api.view import Range

# At most 12 MiB, and twice what one `take` spends.
CHUNKS_AT_A_TIME = 32
_BATCHES_AT_A_TIME = 256


class Erasure:
    """What a crash leaves unerased is found again at the start."""

    def __init__(self, context: Context, stock: StockStore) -> None:
        self._context = context
        self._stock = stock
        self.batches = stock.with_spent_chunks()
        self._slowness = 1
        self._discarding = False
        # Called when all discarded stock has been erased.
        self.on_discarded: Callable[[], None] = lambda: None

    def discarded(self, batches: set[str]) -> None:
        self.batches |= batches
        self._discarding = True

    def slow_down(self) -> None:
        """Erasing writes to the write-ahead log first, so on a nearly full disk it must take smaller steps."""
        self._slowness = min(4 * self._slowness, CHUNKS_AT_A_TIME)

    def proceed(self, held: Iterable[Range]) -> set[str]:
        """Within a transaction, erase some chunks of `batches` that hold nothing available and nothing in `held`.

        Returns the batches that have no more such chunks, for `finished` once the transaction is on disk.
        """
        kept_from: dict[str, int] = {}
        for items in held:
            kept_from[items.batch] = min(kept_from.get(items.batch, items.start), items.start)
        allowance, finished = CHUNKS_AT_A_TIME // self._slowness, set()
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
        self._slowness = 1
        if self._discarding:
            self._discarding = False
            self.on_discarded()
