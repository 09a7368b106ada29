"""The exact integer square root, by Newton's method and one correction."""

import math
from fractions import Fraction

from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact.bits import carry_out, decompose, is_negative, scale_rows, truncate
from triplemint.online.compiler.exact.division import (
    MIN_PRECISION,
    bits_per_step,
    drop_low_bits,
    floor_or_next,
    quadratic,
)

# The best quadratic approximation of 1/√c on [1/4, 1], and its relative error with rounded coefficients.
_INVERSE_ROOT = (2.670835, -3.285357, 1.638568), Fraction(245, 10_000)
# The root is refined with this many guard bits. It is then 0 or at least 16, so rounding errors do not grow.
_GUARD_BITS = 4
ROOT_ROOM = 2 * _GUARD_BITS + 8 + MIN_PRECISION


def square_root(x: Wire, high: int) -> Wire:
    """Return ⌊√x⌋ for x in [0, `high`]. x must not be empty, and must leave `ROOT_ROOM` bits of capacity free."""
    circuit, n = x.circuit, x.size
    k = max(high, 1).bit_length()
    half = (k + 1) // 2
    h = half + _GUARD_BITS
    circuit.require(2 * h + 7 + MIN_PRECISION)

    # v is the power of two that brings c = x·v² into [4^(half − 1), 4^half), or 0 where x is 0.
    bits = decompose(x, k)
    v, zero = carry_out(scale_rows(bits, n, [1 << (half - 1 - i // 2) for i in range(k)]), 1 - bits, n, with_p=True)
    c = x * v * v + zero * (1 << (2 * half - 1))

    max_bits = min(36, circuit.capacity - 2 * h - 7, (circuit.capacity - 32) // 3)
    y, f, error = _inverse_root(c, 2 * half, bits_per_step(h + 2, max_bits))

    # w / 2^f is near 1/√wide. Throughout, |root − √wide| ≤ relative·√wide + 3/2, and √wide < 2^h.
    wide, w, f = x * 4**_GUARD_BITS, y * v, f + h
    root, relative = truncate(wide * w, 0, 2 << (h + f), f, exact_bits=0), error
    while relative * 2**h > 2:
        bound = math.ceil((relative * 2**h + 2) * Fraction(9, 4) * 2**f)
        root += truncate((wide - root * root) * w, -bound, bound, f + 1, exact_bits=0)
        relative *= error + relative

    root = floor_or_next(root, 2 << h, _GUARD_BITS)
    return root - is_negative(x - root * root, -(2 << half), (2 << half) - 1)


def _inverse_root(c: Wire, k: int, precision: int) -> tuple[Wire, int, Fraction]:
    """Approximate 1/√(c / 2^k), for c / 2^k in [1/4, 1], as y / 2^f. Return y, f and the relative error."""
    truncation_error = Fraction(0)
    if k > precision + 5:
        c, k = truncate(c, 0, 1 << k, k - precision - 5, exact_bits=0), precision + 5
        truncation_error = Fraction(3, 1 << k)

    coefficients, error = _INVERSE_ROOT
    y, f = quadratic(c, k, coefficients)
    while True:
        y, f, error = drop_low_bits(y, f, error, precision)
        if error + truncation_error <= Fraction(1, 1 << precision):
            return y, f, error + truncation_error
        y, f, error = y * (3 << (k + 2 * f)) - (c * y) * (y * y), k + 3 * f + 1, error**2 * (3 + error) / 2
