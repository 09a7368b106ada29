"""The exact integer square root, by Newton's method and one correction."""

import math
from fractions import Fraction

from triplemint.online.compiler.bits import decompose, first_from_top, is_negative, scaled, shift_right
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.division import LEAST_PRECISION, even_share, floor_or_next, quadratic, shortened

# The quadratic nearest to 1/√c on [1/4, 1], with its relative error once the coefficients are rounded.
_INVERSE_ROOT = (2.670835, -3.285357, 1.638568), Fraction(245, 10_000)
# The root is refined with this many fraction bits. Then it is 0 or at least 16, and rounding errors do not grow.
_GUARD = 4
ROOT_ROOM = 2 * _GUARD + 8 + LEAST_PRECISION


def square_root(x: Wire, high: int) -> Wire:
    """⌊√x⌋ for an x in [0, `high`]. x must have elements, and leave `ROOT_ROOM` bits of the circuit's capacity."""
    circuit, n = x.circuit, x.size
    k = max(high, 1).bit_length()
    half = (k + 1) // 2
    h = half + _GUARD
    circuit.require(2 * h + 7 + LEAST_PRECISION)

    # v is the power of two that brings c = x·v² into [4^(half − 1), 4^half), or 0 where x is 0.
    marks = decompose(x, k)
    v, zero = first_from_top(scaled(marks, n, [1 << (half - 1 - i // 2) for i in range(k)]), 1 - marks, n, with_p=True)
    c = x * v * v + zero * (1 << (2 * half - 1))

    most = min(36, circuit.capacity - 2 * h - 7, (circuit.capacity - 32) // 3)
    y, scale, error = _inverse_root(c, 2 * half, even_share(h + 2, most))

    # w / 2^scale is near 1/√wide. Throughout, |root − √wide| ≤ relative·√wide + 3/2, and √wide < 2^h.
    wide, w, scale = x * 4**_GUARD, y * v, scale + h
    root, relative = shift_right(wide * w, 0, 2 << (h + scale), scale, exact=0), error
    while relative * 2**h > 2:
        reach = math.ceil((relative * 2**h + 2) * Fraction(9, 4) * 2**scale)
        root += shift_right((wide - root * root) * w, -reach, reach, scale + 1, exact=0)
        relative *= error + relative

    root = floor_or_next(root, 2 << h, _GUARD)
    return root - is_negative(x - root * root, -(2 << half), (2 << half) - 1)


def _inverse_root(c: Wire, k: int, precision: int) -> tuple[Wire, int, Fraction]:
    """For c / 2^k in [1/4, 1], a y whose y / 2^scale is 1 over its root; the scale; the relative error."""
    slack = Fraction(0)
    if k > precision + 5:
        c, k = shift_right(c, 0, 1 << k, k - precision - 5, exact=0), precision + 5
        slack = Fraction(3, 1 << k)

    coefficients, error = _INVERSE_ROOT
    y, scale = quadratic(c, k, coefficients)
    while True:
        y, scale, error = shortened(y, scale, error, precision)
        if error + slack <= Fraction(1, 1 << precision):
            return y, scale, error + slack
        y, scale, error = y * (3 << (k + 2 * scale)) - (c * y) * (y * y), k + 3 * scale + 1, error**2 * (3 + error) / 2
