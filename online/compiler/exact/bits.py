"""Statistically masked openings, and the protocols built on them: truncation, sign and zero tests, bit decomposition.

These are Catrina and de Hoogh's protocols. For x in [0, 2^k), open c = x + r, where r consists of k + s shared random
bits. This leaks a statistical distance of at most 2^−s. The parties then subtract r's shared bits from c's public bits.
Only r's low bits are read one by one, so a protocol that has wide masks replaces the others by one integer.

A function that takes bounds `low` and `high` is correct and private only if every element lies between them. A bit
matrix is a single wire, in which row i holds bit i of all n elements.
"""

from collections.abc import Sequence

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, P, Vector, vector
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.mask_groups import WideMask, proven_bits


def rows(matrix: Wire, n: int, chosen: Sequence[int]) -> Wire:
    """Return the chosen rows of a matrix with n columns."""
    if isinstance(chosen, range) and (chosen.step == 1 or len(chosen) <= 1):
        return matrix.part(chosen[0] * n, (chosen[-1] + 1) * n) if chosen else matrix.part(0, 0)
    return matrix.take(len(chosen) * n, lambda: (np.array(chosen, dtype=np.int64)[:, None] * n + np.arange(n)).ravel())


def scale_rows(matrix: Wire, n: int, weights: Sequence[int]) -> Wire:
    """Multiply each row by its weight."""
    return matrix * matrix.circuit.public(matrix.size, lambda: vector(weights)[np.arange(len(weights)).repeat(n)])


def sum_rows(matrix: Wire, n: int) -> Wire:
    size = matrix.size
    return matrix.scatter_add(n, lambda: np.arange(size) % n)


_POWERS = [1 << i for i in range(P.bit_length())]


def compose(matrix: Wire, n: int) -> Wire:
    """Return the numbers whose bits a matrix holds."""
    return sum_rows(scale_rows(matrix, n, _POWERS[: matrix.size // n]), n)


def exact_shift(x: Wire, shift: int) -> Wire:
    """Return x / 2^shift. The caller must ensure that the division is exact."""
    return x * pow((P + 1) // 2, shift, P)


# A wide mask may be negative. With 2^this added, a masked value of smaller magnitude lies between 0 and p.
_SIGNED_BITS = P.bit_length() - 2


def fits_wide_mask(x: Wire, width: int) -> bool:
    """Return whether the field has room to open an x of this width under the largest mask that could pass its check."""
    security = x.circuit.security
    return proven_bits(width + security, x.size, security) <= _SIGNED_BITS


class MaskedOpening:
    """The opening c = x + r + 2^used·high of an x in [0, 2^width), which holds over the integers.

    `r` is the bit matrix of the mask's lowest `used` bits, or of all its bits if that is None.
    """

    def __init__(self, x: Wire, width: int, used: int | None = None) -> None:
        circuit, n = x.circuit, x.size
        circuit.require(width)
        self.n = n
        self.length = width + circuit.security
        used = self.length if used is None else used
        self.r = circuit.source("bit", used * n)
        rest = self.length - used
        self.high = compose(circuit.source("bit", rest * n), n)
        if rest and n and fits_wide_mask(x, width):
            room = _SIGNED_BITS - used
            self.high = circuit.either(self.high, WideMask(circuit, n, rest, room) + (1 << room))
        self.c = (x + compose(self.r, n) + self.high * (1 << used)).open()

    def bits(self, start: int, stop: int) -> tuple[Wire, Wire]:
        """Return a range of rows of c's bit matrix, and the same rows of r's."""

        def unpack(c: Vector) -> Vector:
            data = np.frombuffer(c.to_bytes(), np.uint8).reshape(-1, ELEMENT_BYTES)
            unpacked = np.unpackbits(data, axis=1, count=stop, bitorder="little")
            return Vector.from_int64(unpacked[:, start:].T.astype(np.int64).ravel())

        return self.c.circuit.public((stop - start) * self.n, unpack, self.c), rows(self.r, self.n, range(start, stop))


def carry_out(g: Wire, p: Wire, n: int, *, with_p: bool = False) -> tuple[Wire, Wire]:
    """Return the g of the highest row whose p is 0 and, if `with_p`, whether every p is 1.

    This is the tree of a carry-lookahead adder, on generate and propagate rows: two neighbours become (g_high +
    p_high·g_low, p_high·p_low). The caller must ensure that g is 0 wherever p is 1. The lowest p is computed only if
    `with_p`.
    """
    join = g.circuit.join
    while (count := g.size // n) > 1:
        low, high, unpaired = range(0, count - 1, 2), range(1, count, 2), range(count & ~1, count)
        skip = 0 if with_p else 1
        g = join([rows(g, n, high) + rows(p, n, high) * rows(g, n, low), rows(g, n, unpaired)])
        p = join([g.circuit.zeros(skip * n), rows(p, n, high[skip:]) * rows(p, n, low[skip:]), rows(p, n, unpaired)])
    return g, p


def _compare_bits(c: Wire, r: Wire) -> tuple[Wire, Wire]:
    """Return c < r and c = r for each bit."""
    return r * (1 - c), r * (c * 2 - 1) + (1 - c)


def _compare_pairs(c: Wire, r: Wire, n: int) -> tuple[Wire, Wire]:
    """Return c < r and c = r for each pair of bits. As c is public, both are linear in r0, r1 and r0·r1."""
    count = c.size // n
    low, high, unpaired = range(0, count - 1, 2), range(1, count, 2), range(count & ~1, count)
    r0, r1, u0, u1 = rows(r, n, low), rows(r, n, high), 1 - rows(c, n, low), 1 - rows(c, n, high)
    t1 = 1 - u1 * 2
    equal1 = r1 * t1 + u1
    equal1_r0 = r0 * u1 + (r0 * r1) * t1
    less, equal = r1 * u1 + equal1_r0 * u0, equal1 * u0 + equal1_r0 * (1 - u0 * 2)
    if not unpaired:
        return less, equal
    top_less, top_equal = _compare_bits(rows(c, n, unpaired), rows(r, n, unpaired))
    return c.circuit.join([less, top_less]), c.circuit.join([equal, top_equal])


def truncate(x: Wire, low: int, high: int, shift: int, exact_bits: int | None = None) -> Wire:
    """Return ⌊x / 2^shift⌋.

    With `exact_bits` the truncation is probabilistic. Only that many of the dropped bits are compared, and the result
    is ⌊x / 2^shift + u⌋ for some u in [0, 2^−exact_bits). With 0 it uses no triple.
    """
    if not shift or not x.size:
        return x
    base = low >> shift
    if base == high >> shift:
        return x.circuit.zeros(x.size) + base
    if not x.secret:
        x.circuit.require(max(-low, high).bit_length())
        return x.map_public(lambda value: value >> shift)
    n = x.size
    masked = MaskedOpening(x - (base << shift), (high - (base << shift)).bit_length(), shift)
    c_high = exact_shift(masked.c - compose(masked.bits(0, shift)[0], n), shift)
    result = c_high + base - masked.high
    if exact_bits == 0:
        return result
    c, r = masked.bits(0 if exact_bits is None else max(shift - exact_bits, 0), shift)
    return result - carry_out(*_compare_pairs(c, r, n), n)[0]


def is_negative(x: Wire, low: int, high: int) -> Wire:
    if low >= 0 or high < 0:
        return x.circuit.zeros(x.size) + int(high < 0)
    return -truncate(x, low, high, max(~low, high).bit_length())


# The items that a second opening must save to be worth its wide mask and its check.
_SECOND_OPENING_SAVING = 2


def is_zero(x: Wire, low: int, high: int) -> Wire:
    if low > 0 or high < 0 or not x.size:
        return x.circuit.zeros(x.size)
    if low >= -1 and high <= 1:
        return 1 - (x if low == 0 else x * x)
    n, width = x.size, max(-low, high).bit_length()
    if not x.secret:
        x.circuit.require(width)
        return x.map_public(lambda value: int(value == 0))
    masked = MaskedOpening(x + (1 << width), width + 1, width) if low else MaskedOpening(x, width, width)
    _, equal = _compare_bits(*masked.bits(0, width))
    # A second opening, of the number of bits that differ, saves this much, less the high part of its mask.
    saving = width - 2 * width.bit_length()
    if saving > x.circuit.security:
        return is_zero(width - sum_rows(equal, n), 0, width)
    if saving > _SECOND_OPENING_SAVING and fits_wide_mask(x, width.bit_length()):
        return x.circuit.either(_product_of_rows(equal, n), is_zero(width - sum_rows(equal, n), 0, width))
    return _product_of_rows(equal, n)


def _product_of_rows(matrix: Wire, n: int) -> Wire:
    while (count := matrix.size // n) > 1:
        half = count // 2
        product = rows(matrix, n, range(half)) * rows(matrix, n, range(half, 2 * half))
        matrix = matrix.circuit.join([product, rows(matrix, n, range(2 * half, count))])
    return matrix


def decompose(x: Wire, width: int) -> Wire:
    """Return the bit matrix of an x in [0, 2^width). x must not be empty."""
    if width == 1:
        return x
    n, count, join = x.size, width - 1, x.circuit.join
    c, r = MaskedOpening(x, width, count).bits(0, count)

    # The borrow out of each pair of bits, by Sklansky's prefix network.
    g, p = _compare_pairs(c, r, n)
    pairs, span = g.size // n, 1
    while span < pairs:
        upper = [i for i in range(pairs) if i & span]
        unfinished = [i for i in upper if i >= 2 * span]
        carried = rows(p, n, upper) * rows(g, n, [i // span * span - 1 for i in upper])
        g = _replace_rows(g, n, upper, rows(g, n, upper) + carried)
        propagated = rows(p, n, unfinished) * rows(p, n, [i // span * span - 1 for i in unfinished])
        p, span = _replace_rows(p, n, unfinished, propagated), 2 * span

    # The borrow out of the lower bit of each pair follows from the borrow into it.
    lower = range(0, count - 1, 2)
    less, equal = _compare_bits(rows(c, n, lower), rows(r, n, lower))
    inner = less + join(
        [x.circuit.zeros(n if lower else 0), rows(equal, n, range(1, len(lower))) * rows(g, n, range(len(lower) - 1))]
    )
    borrows = rows(join([g, inner]), n, [i // 2 + (pairs if i in lower else 0) for i in range(count)])
    bits = c - r - join([x.circuit.zeros(n), rows(borrows, n, range(count - 1))]) + borrows * 2
    return join([bits, exact_shift(x - compose(bits, n), count)])


def _replace_rows(matrix: Wire, n: int, chosen: Sequence[int], new: Wire) -> Wire:
    count = matrix.size // n
    moved = {row: count + k for k, row in enumerate(chosen)}
    return rows(matrix.circuit.join([matrix, new]), n, [moved.get(row, row) for row in range(count)])
