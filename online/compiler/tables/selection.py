"""Order statistics by group. The rows are sorted once, and each statistic is found by a binary search in secret."""

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact import arithmetic, arrays, logic
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.bits import rows
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.arithmetic import matmul
from triplemint.online.compiler.real.undefined import union
from triplemint.online.compiler.real.value import Value, from_integers, require_bits, require_numbers
from triplemint.online.compiler.tables.networks import prefix_sums, repeated
from triplemint.online.compiler.tables.ordering import ascending
from triplemint.online.compiler.tables.ownership import Ownership
from triplemint.online.compiler.tables.row_maps import RowMap, moved_rows


def order_statistic(ownership: Ownership, x: Value, members: Value, ranks: Value) -> Value:
    """Return for each group, a column of `members`, the element of x that has this rank in it, counted from 0.

    It is undefined if the group has no such element, or if any of its elements is undefined.
    """
    require_bits(members)
    require_numbers(x, ranks)
    if len(members.shape) != 2 or (x.shape, ranks.shape) != (members.shape[:1], members.shape[1:]) or not members.size:
        raise InvalidInput("the operands must have the shapes (rows,), (rows, groups) and (groups,), and not be empty.")
    if not ranks.is_integer:
        raise InvalidInput("the ranks must be whole numbers.")
    (n, groups), rank = members.shape, ranks.numerator
    order = RowMap.of(ascending(ownership, x))

    def running_counts() -> Wire:
        return prefix_sums(order.gather(from_integers(members.numerator)).numerator.wire, n)

    # The wanted row is the first whose running count exceeds the rank. Each step keeps the half that holds it.
    counts, choices = members.cached(("running counts", x), running_counts), []
    total = Array(rows(counts, groups, range(n - 1, n)), (groups,), 0, n)
    while (length := counts.size // groups) > 1:
        middle = total.with_wire(rows(counts, groups, range((length - 1) // 2, (length + 1) // 2)), (groups,))
        choices.append(1 - logic.less(rank, middle).wire)
        counts = _half(counts, choices[-1])

    def chosen(array: Array) -> Array:
        wire = repeated(array.wire, groups)
        for upper in choices:
            wire = _half(wire, upper)
        return array.with_wire(wire, (groups,))

    plain = x.cached("sorted", lambda: order.gather(x.replace(undefined=None, error=None)))
    absent = arithmetic.add(logic.less(rank, constant(x.circuit, [0])), logic.not_(logic.less(rank, total)))
    marks = from_integers(Array(x.circuit.zeros(n), (1, n), 0, 2), x.undefined)
    undefined_members = matmul(marks, members).undefined if x.undefined or members.undefined else None
    nulls = union(
        absent, ranks.undefined, undefined_members and arrays.reshape(undefined_members, (undefined_members.size,))
    )
    # The error of an order statistic is at most the largest error of any element.
    error = x.error and x.error.rearranged(lambda exponents: errors.largest_along(exponents, x.shape, [0]))
    return moved_rows(plain, chosen).replace(error=error, undefined=nulls, nonnegative=x.never_negative)


def _half(matrix: Wire, upper: Wire) -> Wire:
    """Return the upper half of each column whose bit is 1, and otherwise its lower half. They share a middle row."""
    width = upper.size
    length = matrix.size // width
    half = (length + 1) // 2
    low, high = rows(matrix, width, range(half)), rows(matrix, width, range(length - half, length))
    return low + upper.tile(half) * (high - low)
