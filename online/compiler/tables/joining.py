"""Look up, for each row of the left table, the row of the right table that has the same keys.

Both tables are merged by key, with the right rows first among equals. A fill copies each right row over the left rows
that follow it, and running the merge backwards returns those to their places. The left table's columns never move.
"""

import operator
from collections.abc import Sequence
from functools import reduce

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import exact_shift, is_zero
from triplemint.online.compiler.real import structure
from triplemint.online.compiler.real.undefined import any_null, only_where, union
from triplemint.online.compiler.real.value import Value, require_bits
from triplemint.online.compiler.tables import networks
from triplemint.online.compiler.tables.columns import Combination, Term, UniqueKey
from triplemint.online.compiler.tables.networks import Network
from triplemint.online.compiler.tables.ordering import (
    OwnerOrders,
    Words,
    key_nulls,
    require_exact,
    sorted_run,
    words_of,
)
from triplemint.online.compiler.tables.ownership import Ownership, Part
from triplemint.online.compiler.tables.row_maps import RowMap


def lookup(
    ownership: Ownership, valid: Value, left: Sequence[Value], right: Sequence[Value], *, repeats: bool
) -> tuple[Wire, RowMap]:
    """Return the bits that say which left rows match a `valid` right row, and the map that fetches those rows.

    Every choice is undefined if two valid right rows have the same keys, unless their owner has proved that none do.
    With `repeats`, they may, and any one of them is fetched.
    """
    require_bits(valid)
    if len(valid.shape) != 1 or any(key.shape[:1] != valid.shape for key in right):
        raise InvalidInput("the right keys must have one row for each of the valid bits.")
    if len({key.shape[:1] for key in left}) != 1 or not (left[0].size and valid.size):
        raise InvalidInput("the left keys must have the same number of rows, and neither side may be empty.")
    keys = [structure.concatenate(a, b) for a, b in zip(left, right, strict=True)]
    require_exact(keys)
    words, circuit = reduce(Words.then, map(words_of, keys)), valid.circuit
    m, n = valid.size, words.wire.size - valid.size

    right_orders, settled = (_orders(ownership, right), True) if repeats else _unique_orders(ownership, valid, right)
    left_orders = _orders(ownership, left)
    left_run = sorted_run(Words(words.wire.part(0, n), words.high), left_orders, last_bit=0)
    right_run = sorted_run(Words(words.wire.part(n, n + m), words.high), right_orders, last_bit=1)
    merged = networks.merge([left_run, right_run])
    left_order, right_order = merged.network.parts
    merge = Network(n + m, merged.network.stages)

    def merged_right(matrix: Wire) -> Wire:
        return merge.apply(circuit.join([circuit.zeros(matrix.size // m * n), right_order.apply(matrix)]))

    def to_left(matrix: Wire) -> Wire:
        return left_order.transposed(merge.transposed(matrix).part(0, matrix.size // (n + m) * n))

    def transposed(matrix: Wire) -> Wire:
        spread = merge.apply(circuit.join([left_order.apply(matrix), circuit.zeros(matrix.size // n * m)]))
        totals = merge.transposed(fill.transposed(spread))
        return right_order.transposed(totals.part(matrix.size, totals.size))

    doubled = merged.words - merge.apply(circuit.join([circuit.zeros(n), circuit.zeros(m) + 1]))
    steps = exact_shift(doubled.part(0, n + m - 1) - doubled.part(1, n + m), 1)
    same = is_zero(steps, -words.high, words.high)
    is_source = merged_right(valid.numerator.wire)
    later_source = is_source.part(1, n + m)
    fill = networks.fill(circuit.join([circuit.zeros(1), same * (1 - later_source)]))
    found = fill.apply(is_source)

    right_nulls = union(valid.undefined, only_where(valid.numerator, union(*map(key_nulls, right))))
    doubles = None if settled else Array(same * later_source * found.part(0, n + m - 1), (n + m - 1,), 0, 1)
    nulls = union(any_null(right_nulls), any_null(doubles), *map(key_nulls, left))
    return to_left(found), RowMap(m, n, lambda matrix: to_left(fill.apply(merged_right(matrix))), transposed, nulls, n)


def _orders(ownership: Ownership, keys: Sequence[Value]) -> OwnerOrders:
    return [(table, table.order(found)) for table, found in ownership.keys(keys)]


def _unique_orders(ownership: Ownership, valid: Value, keys: Sequence[Value]) -> tuple[OwnerOrders, bool]:
    """Return the owners' orders of the right rows, and whether they prove that all the valid rows' keys differ."""
    tables, parts = ownership.keys(keys), ownership.parts(valid)
    if [part.table for part in parts] != [table for table, _ in tables]:
        return _orders(ownership, keys), False
    proofs = [_unique_key(part, found) for part, (_, found) in zip(parts, tables, strict=True)]
    orders = [
        (table, table.order(found, unique and _failures(unique.conditions), unique))
        for (table, found), unique in zip(tables, proofs, strict=True)
    ]
    return orders, len(proofs) == 1 and proofs[0] is not None


def _failures(conditions: Sequence[Term]) -> Combination | None:
    """Return how many conditions each row fails. As a tie-break, this lets a row that fails any repeat a key."""
    if not conditions:
        return None
    return (reduce(operator.add, map(Combination.of, conditions)) * -1).plus(len(conditions))


def _unique_key(part: Part, keys: Sequence[Combination]) -> UniqueKey | None:
    """Return what the owner can check and prove, if the keys are columns and the valid bits a product of columns."""
    terms = [key.weights[0][0] for key in keys if len(key.weights) == 1 and key.weights[0][1]]
    if part.conditions is None or len(terms) < len(keys) or any(term.present for term in terms):
        return None
    return UniqueKey(tuple(term.column for term in terms), part.conditions)
