"""Public tables and thresholds, applied to secret numbers whose bit matrix is known. Nothing is opened."""

from collections.abc import Sequence

from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact import arithmetic
from triplemint.online.compiler.exact.arrays import Array, broadcast, reshape, transpose
from triplemint.online.compiler.exact.bits import _compare_pairs, carry_out, rows, sum_rows


def exceeds(bits: Wire, n: int, thresholds: Sequence[int]) -> Wire:
    """Return the bits x > t. The n numbers form equal runs, one for each threshold, which must fit the bit matrix."""
    width, run = bits.size // n, n // len(thresholds)
    digits = bits.circuit.constant([t >> i & 1 for i in range(width) for t in thresholds])
    spread = broadcast(Array(digits, (digits.size, 1)), (digits.size, run)).wire
    return carry_out(*_compare_pairs(spread, bits, n), n)[0]


def _one_hot(bits: Wire, n: int, count: int, unit: Wire) -> Wire:
    """Return `count` rows, of which row i is `unit` where the number is i, and 0 where it is another below `count`."""
    hot, join = unit, unit.circuit.join
    for place in range((count - 1).bit_length()):
        new = min(count - (1 << place), 1 << place)
        upper = rows(hot, n, range(new)) * rows(bits, n, range(place, place + 1)).tile(new)
        hot = join([rows(hot, n, range(new)) - upper, rows(hot, n, range(new, 1 << place)), upper])
    return hot


def block_bits(count: int, columns: int) -> tuple[int, int]:
    """Return about the fewest triples with which `look_up` reads such a table, and the `low_bits` that achieve that."""

    def triples(low_bits: int) -> int:
        blocks = -(-count >> low_bits)
        return (1 << low_bits) + (blocks > 1) * blocks * (columns + 1)

    return min((triples(low_bits), low_bits) for low_bits in range((count - 1).bit_length() + 1))


def look_up(table: Wire, columns: int, index: Wire, wanted: Wire) -> list[Wire]:
    """Return each column's entries at the secret indices, or 0 where the bit `wanted` is 0.

    `table` is public, and in row-major order. A wanted index must be within it. The low bits of the index choose one
    row from every block of the table, which is linear in their one-hot vector. The high bits then choose the block.
    """
    circuit, n, count = table.circuit, wanted.size, table.size // columns
    low_bits = block_bits(count, columns)[1]
    length, blocks = 1 << low_bits, -(-count >> low_bits)
    padded = Array(circuit.join([table, circuit.zeros((blocks * length - count) * columns)]), (blocks, length, columns))
    by_column = reshape(transpose(padded, (2, 0, 1)), (columns * blocks, length))
    candidates = arithmetic.matmul(by_column, Array(_one_hot(index, n, length, wanted), (length, n))).wire
    block = _one_hot(rows(index, n, range(low_bits, index.size // n)), n, blocks, circuit.zeros(n) + 1)
    return [sum_rows(rows(candidates, n, range(k * blocks, (k + 1) * blocks)) * block, n) for k in range(columns)]
