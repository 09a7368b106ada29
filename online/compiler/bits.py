"""Statistically masked openings, and what follows from them: shifts, signs, zero tests and bits.

These are Catrina and de Hoogh's protocols. To learn about x in [0, 2^k), open c = x + r, where r is k + s random
bits. That tells at most 2^−s about x. What is left is to subtract r's bits from c's, under the sharing.

Each function takes bounds `low` and `high` on its wire. It is correct, and private, only for values between them.
A matrix of bits is one wire of rows: row i holds bit i of all n elements.
"""

from collections.abc import Sequence

import numpy as np

from triplemint.common.field import ELEMENT_BYTES, P, Vector, vector
from triplemint.online.compiler.circuit import Wire


def rows(matrix: Wire, n: int, chosen: Sequence[int]) -> Wire:
    if isinstance(chosen, range) and (chosen.step == 1 or len(chosen) <= 1):
        return matrix.part(chosen[0] * n, (chosen[-1] + 1) * n) if chosen else matrix.part(0, 0)
    return matrix.take(len(chosen) * n, lambda: (np.array(chosen, dtype=np.int64)[:, None] * n + np.arange(n)).ravel())


def scaled(matrix: Wire, n: int, weights: Sequence[int]) -> Wire:
    """Each row times its weight."""
    return matrix * matrix.circuit.public(matrix.size, lambda: vector(weights)[np.arange(len(weights)).repeat(n)])


def sum_rows(matrix: Wire, n: int) -> Wire:
    size = matrix.size
    return matrix.fold(n, lambda: np.arange(size) % n)


_POWERS = [1 << i for i in range(P.bit_length())]


def compose(matrix: Wire, n: int) -> Wire:
    """The numbers that a matrix holds the bits of."""
    return sum_rows(scaled(matrix, n, _POWERS[: matrix.size // n]), n)


def over_power(x: Wire, shift: int) -> Wire:
    """x / 2^shift, where that is known to be whole."""
    return x * pow((P + 1) // 2, shift, P)


class Masked:
    """The opening c = x + r of an x in [0, 2^width). `r` is the matrix of the mask's bits."""

    def __init__(self, x: Wire, width: int) -> None:
        x.circuit.require(width)
        self.n = x.size
        self.length = width + x.circuit.security
        self.r = x.circuit.source("bit", self.length * self.n)
        self.c = (x + compose(self.r, self.n)).open()

    def bits(self, start: int, stop: int) -> tuple[Wire, Wire]:
        """Some rows of c's bits, and the same rows of r's."""

        def unpack(c: Vector) -> Vector:
            data = np.frombuffer(c.to_bytes(), np.uint8).reshape(-1, ELEMENT_BYTES)
            unpacked = np.unpackbits(data, axis=1, count=stop, bitorder="little")
            return Vector.from_int64(unpacked[:, start:].T.astype(np.int64).ravel())

        return self.c.circuit.public((stop - start) * self.n, unpack, self.c), rows(self.r, self.n, range(start, stop))


def first_from_top(g: Wire, p: Wire, n: int, *, with_p: bool = False) -> tuple[Wire, Wire]:
    """The g of the highest row whose p is 0, where g is 0 wherever p is 1; and, `with_p`, whether every p is 1.

    A tree: two neighbours become (g_high + p_high·g_low, p_high·p_low). The lowest p is needed only `with_p`.
    """
    join = g.circuit.join
    while (count := g.size // n) > 1:
        low, high, spare = range(0, count - 1, 2), range(1, count, 2), range(count & ~1, count)
        skip = 0 if with_p else 1
        g = join([rows(g, n, high) + rows(p, n, high) * rows(g, n, low), rows(g, n, spare)])
        p = join([g.circuit.zeros(skip * n), rows(p, n, high[skip:]) * rows(p, n, low[skip:]), rows(p, n, spare)])
    return g, p


def _compare_bits(c: Wire, r: Wire) -> tuple[Wire, Wire]:
    """c < r and c = r, bit by bit."""
    return r * (1 - c), r * (c * 2 - 1) + (1 - c)


def _compare_pairs(c: Wire, r: Wire, n: int) -> tuple[Wire, Wire]:
    """c < r and c = r, two bits at a time. As c is public, both are linear in r0, r1 and the one product r0·r1."""
    count = c.size // n
    low, high, spare = range(0, count - 1, 2), range(1, count, 2), range(count & ~1, count)
    r0, r1, u0, u1 = rows(r, n, low), rows(r, n, high), 1 - rows(c, n, low), 1 - rows(c, n, high)
    t1 = 1 - u1 * 2
    same1 = r1 * t1 + u1
    same1_r0 = r0 * u1 + (r0 * r1) * t1
    less, same = r1 * u1 + same1_r0 * u0, same1 * u0 + same1_r0 * (1 - u0 * 2)
    if not spare:
        return less, same
    top_less, top_same = _compare_bits(rows(c, n, spare), rows(r, n, spare))
    return c.circuit.join([less, top_less]), c.circuit.join([same, top_same])


def shift_right(x: Wire, low: int, high: int, shift: int, exact: int | None = None) -> Wire:
    """⌊x / 2^shift⌋.

    Given `exact`, only that many of the dropped bits are looked at, and the result is ⌊x / 2^shift + u⌋ for some u in
    [0, 2^−exact). With 0, that takes no triple.
    """
    if not shift or not x.size:
        return x
    base = low >> shift
    if base == high >> shift:
        return x.circuit.zeros(x.size) + base
    if not x.secret:
        x.circuit.require(max(-low, high).bit_length())
        return x.each(lambda value: value >> shift)
    n = x.size
    masked = Masked(x - (base << shift), (high - (base << shift)).bit_length())
    c_high = over_power(masked.c - compose(masked.bits(0, shift)[0], n), shift)
    result = c_high + base - compose(rows(masked.r, n, range(shift, masked.length)), n)
    if exact == 0:
        return result
    c, r = masked.bits(0 if exact is None else max(shift - exact, 0), shift)
    return result - first_from_top(*_compare_pairs(c, r, n), n)[0]


def is_negative(x: Wire, low: int, high: int) -> Wire:
    if low >= 0 or high < 0:
        return x.circuit.zeros(x.size) + int(high < 0)
    return -shift_right(x, low, high, max(~low, high).bit_length())


def is_zero(x: Wire, low: int, high: int) -> Wire:
    if low > 0 or high < 0 or not x.size:
        return x.circuit.zeros(x.size)
    if low >= -1 and high <= 1:
        return 1 - (x if low == 0 else x * x)
    n, width = x.size, max(-low, high).bit_length()
    if not x.secret:
        x.circuit.require(width)
        return x.each(lambda value: int(value == 0))
    masked = Masked(x + (1 << width), width + 1) if low else Masked(x, width)
    _, same = _compare_bits(*masked.bits(0, width))
    # Past this width, a second opening, of the number of bits that differ, is cheaper than their product.
    if width > x.circuit.security + 2 * width.bit_length():
        return is_zero(width - sum_rows(same, n), 0, width)
    while (count := same.size // n) > 1:
        half = count // 2
        product = rows(same, n, range(half)) * rows(same, n, range(half, 2 * half))
        same = x.circuit.join([product, rows(same, n, range(2 * half, count))])
    return same


def decompose(x: Wire, width: int) -> Wire:
    """The matrix of the bits of an x in [0, 2^width). x must have elements."""
    if width == 1:
        return x
    n, count, join = x.size, width - 1, x.circuit.join
    c, r = Masked(x, width).bits(0, count)

    # The borrow out of each pair of bits, by Sklansky's prefix network.
    g, p = _compare_pairs(c, r, n)
    pairs, span = g.size // n, 1
    while span < pairs:
        upper = [i for i in range(pairs) if i & span]
        unfinished = [i for i in upper if i >= 2 * span]
        carried = rows(p, n, upper) * rows(g, n, [i // span * span - 1 for i in upper])
        g = _replaced(g, n, upper, rows(g, n, upper) + carried)
        passed = rows(p, n, unfinished) * rows(p, n, [i // span * span - 1 for i in unfinished])
        p, span = _replaced(p, n, unfinished, passed), 2 * span

    # The borrow out of the lower bit of each pair follows from the borrow into it.
    lower = range(0, count - 1, 2)
    less, same = _compare_bits(rows(c, n, lower), rows(r, n, lower))
    inner = less + join(
        [x.circuit.zeros(n if lower else 0), rows(same, n, range(1, len(lower))) * rows(g, n, range(len(lower) - 1))]
    )
    out = rows(join([g, inner]), n, [i // 2 + (pairs if i in lower else 0) for i in range(count)])
    bits = c - r - join([x.circuit.zeros(n), rows(out, n, range(count - 1))]) + out * 2
    return join([bits, over_power(x - compose(bits, n), count)])


def _replaced(matrix: Wire, n: int, chosen: Sequence[int], new: Wire) -> Wire:
    count = matrix.size // n
    moved = {row: count + k for k, row in enumerate(chosen)}
    return rows(matrix.circuit.join([matrix, new]), n, [moved.get(row, row) for row in range(count)])
