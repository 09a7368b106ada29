"""Sort rows by keys. Where the keys are linear in their owners' columns, each owner sorts and the parties merge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from triplemint.common.algebra.field import Vector
from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Overflow, Wire
from triplemint.online.compiler.exact import arrays, quotients, rounding
from triplemint.online.compiler.real.undefined import NullCount, any_null, only_where, union
from triplemint.online.compiler.real.value import Value, require_bits, require_numbers
from triplemint.online.compiler.tables import networks
from triplemint.online.compiler.tables.columns import VALID, Combination
from triplemint.online.compiler.tables.encoding import EnteredTable
from triplemint.online.compiler.tables.networks import Network, Run
from triplemint.online.compiler.tables.ownership import Ownership
from triplemint.online.compiler.tables.row_maps import RowMap, compaction
from triplemint.online.io.shapes import varies_along

# The tables whose rows make up some keys, each with the network that its owner has set.
OwnerOrders = Sequence[tuple[EnteredTable, Network]]


class Words(NamedTuple):
    """A whole number from 0 to `high` for each row. Larger words come first."""

    wire: Wire
    high: int

    def then(self, other: "Words") -> "Words":
        """Return words that order as these do, and where these are equal, as the others do."""
        high = self.high * (other.high + 1) + other.high
        try:
            self.wire.circuit.require(high.bit_length() + 2)
        except Overflow as overflow:
            hint = "use fewer or narrower keys. Several texts can be put into one tm.Key column beforehand."
            raise Overflow(overflow.detail, hint=hint) from None
        return Words(self.wire * (other.high + 1) + other.wire, high)

    def reversed(self) -> "Words":
        return Words(self.high - self.wire, self.high)


def words_of(key: Value) -> Words:
    """Return words that order as a key's computed values do. A matrix of bits is a category, in its labels' order."""
    require_numbers(key)
    if len(key.shape) == 2 and key.is_bit and key.size:
        count = key.shape[1]
        positions = key.circuit.constant(range(count))
        return Words(key.numerator.wire.as_secret().row_products(positions, count), count * (count - 1) // 2)
    if len(key.shape) != 1 or not key.size:
        raise InvalidInput("a key must be a vector or a one-hot matrix, with at least one row.")
    q = quotients.normalise_sign(key.exact)
    x = q.numerator
    if q.denominator is not None and varies_along(q.denominator.shape, q.shape, [0]):
        # Fractions that differ at all differ within this many bits.
        x = rounding.rounded(q, (q.denominator.magnitude**2 * x.scale).bit_length(), down=True)
    return Words(x.wire - x.low, x.high - x.low)


def require_exact(keys: Sequence[Value]) -> None:
    if any(key.error for key in keys):
        raise InvalidInput(
            "a key had to be rounded, so equal keys could not be told from nearly equal ones.",
            hint="round it first, as in .astype(tm.Fixed(48, 16)).",
        )


def key_nulls(key: Value) -> NullCount:
    """Return the null counts of a key's rows."""
    nulls = key.undefined and arrays.broadcast(key.undefined, key.shape)
    return nulls and union(arrays.sum_over(nulls, range(1, len(key.shape))))


def sorted_run(words: Words, orders: OwnerOrders, last_bit: int | None = None) -> Run:
    """Sort words, by merging if their owners have set `orders` that sort them. Each gets `last_bit` appended."""
    circuit = words.wire.circuit
    if orders:
        # Owners put their padding last, so it gets the smallest word.
        words = Words(words.wire * circuit.join([table.valid.wire for table, _ in orders]), words.high)
    wire, high = words if last_bit is None else words.then(Words(circuit.scalar(last_bit), 1))
    if not orders:
        return networks.sort(wire, high)
    start = 0
    parts = [(network, wire.part(start, start := start + network.length)) for _, network in orders]
    return networks.merge([Run(network.apply(part), high, network) for network, part in parts])


def ascending(ownership: Ownership, key: Value) -> Network:
    """Return a network that sorts by one key. Ties and padding may end up anywhere."""

    def make() -> Network:
        orders = [(table, table.order([combination * -1])) for table, (combination,) in ownership.keys([key])]
        return sorted_run(words_of(key).reversed(), orders).network

    return key.cached("ascending", make)


def sort_rows(ownership: Ownership, valid: Value, keys: Sequence[Value], descending: Sequence[bool]) -> RowMap:
    """Return the map that sorts the valid rows, stably, and puts the others last."""
    require_bits(valid)
    require_exact(keys)
    if len(valid.shape) != 1 or any(key.shape[:1] != valid.shape for key in keys):
        raise InvalidInput("the keys must have one row for each of the valid bits.")
    n, bits, circuit = valid.size, valid.numerator.wire, valid.circuit
    words = Words(circuit.zeros(n), 0)
    for key, down in zip(keys, descending, strict=True):
        words = words.then(words_of(key) if down else words_of(key).reversed())
    # Earlier rows win ties, and no word is 0, which is kept for the rows that come last.
    words = words.then(Words(circuit.public(n, lambda: Vector.from_int64(np.arange(n, 0, -1))), n))
    undefined_keys = only_where(valid.numerator, union(*map(key_nulls, keys)))
    nulls = any_null(union(valid.undefined, undefined_keys))

    orders = [
        (table, table.order([c if down else c * -1 for c, down in zip(found, descending, strict=True)], _EVERY_ROW))
        for table, found in ownership.keys(keys)
    ]
    if not orders:
        return RowMap.of(networks.sort(words.wire * bits, words.high).network, nulls)
    order = RowMap.of(sorted_run(words, orders).network, nulls)
    if [(part.table, part.conditions) for part in ownership.parts(valid)] == [(table, ()) for table, _ in orders]:
        return order
    return order.then(compaction(order.apply(bits)))


_EVERY_ROW = Combination.of(VALID, 1, 1)
