"""Exact integer quotients.

Each starts from an approximation whose error is bounded here, at compile time, and ends in the one true result. So an
output never depends on a mask, tells nothing beyond its value, and equals the simulator's.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from triplemint.common.field import Vector, integers, vector
from triplemint.online.compiler.bits import (
    Masked,
    decompose,
    first_from_top,
    is_negative,
    rows,
    scaled,
    shift_right,
    sum_rows,
)
from triplemint.online.compiler.circuit import Wire

# The quadratic nearest to 1/c on [1/2, 1], with its relative error once the coefficients are rounded.
_RECIPROCAL = (420 / 99, -576 / 99, 256 / 99), Fraction(102, 10_000)
_COEFFICIENT_BITS = 14
LEAST_PRECISION = 6


def divide_by_constant(x: Wire, low: int, high: int, divisor: int) -> Wire:
    """⌊x / divisor⌋, for a positive divisor."""
    circuit, twos = x.circuit, (divisor & -divisor).bit_length() - 1
    if divisor > 1 and -divisor <= low and high < divisor:
        return -is_negative(x, low, high)
    if divisor == 1 << twos:
        return shift_right(x, low, high, twos)
    if low // divisor == high // divisor or not x.size:
        return circuit.zeros(x.size) + low // divisor

    width, length = max(-low, high).bit_length(), divisor.bit_length()
    if width <= 2 * length + 16 + circuit.security and width + max(width, length) + 5 <= circuit.capacity:
        return divide_by_constants(x, low, high, [divisor], lambda wire: wire)
    if twos and 2 * length + 24 > circuit.capacity:
        return divide_by_constant(shift_right(x, low, high, twos), low >> twos, high >> twos, divisor >> twos)

    # For a wide x, divide c and each bit's weight in the clear. Only the sum of their remainders is left to divide.
    n, base = x.size, low // divisor
    masked = Masked(x - base * divisor, (high - base * divisor).bit_length())

    def divide(c: Vector) -> Vector:
        return vector([value // divisor for value in integers(c)])

    weights = [(1 << i) // divisor for i in range(masked.length)]
    estimate = circuit.public(n, divide, masked.c) + base - sum_rows(scaled(masked.r, n, weights), n)
    rest = x - estimate * divisor
    return estimate + divide_by_constants(rest, -masked.length * divisor, divisor, [divisor], lambda wire: wire)


def divide_by_constants(x: Wire, low: int, high: int, divisors: list[int], spread: Callable[[Wire], Wire]) -> Wire:
    """⌊x / d⌋ for public d of either sign, none of them 0. `spread` broadcasts them to x.

    A quotient is a multiple of 1/d, so an error in [0, 1/|d|) does not change its floor. Half of that is allowed to the
    rounded reciprocal, and half to the shift.
    """
    magnitude, length = max(-low, high), max(map(abs, divisors)).bit_length()
    shift = magnitude.bit_length() + length + 2
    reciprocals = [(2 ** (shift + 1) + d) // (2 * d) for d in divisors]
    bias = 1 << (shift - length - 2)
    bound = magnitude * max(map(abs, reciprocals))
    product = x * spread(x.circuit.constant(reciprocals)) + bias
    return shift_right(product, bias - bound, bias + bound, shift, exact=length + 1)


def divide(
    x: Wire, magnitude: int, b: Wire, low: int, high: int, spread: Callable[[Wire], Wire], *, nearest: bool
) -> tuple[Wire, Wire]:
    """⌊x / b⌋, or with `nearest` ⌊x / b + 1/2⌋, and 0 where b is 0; and the bits that say where b is 0.

    |x| ≤ `magnitude`, and b is in [low, high]. `spread` broadcasts b to x, so a shared divisor is inverted once.
    The bit lengths of x and b must together leave 12 bits of the circuit's capacity.
    """
    circuit = x.circuit
    v, zero, k = _normalise(b, low, high)
    c = b * v + zero * (1 << k)

    bound = Fraction(magnitude // max(low, 1) + 2)
    wanted = int(bound).bit_length() + 2
    circuit.require(wanted + k + 4 + LEAST_PRECISION)
    # Two digits of 25 bits are cheaper than the Newton step that would give 50, unless many quotients share that step.
    most = 25 if wanted <= 50 and x.size == b.size else 51
    most = min(most, circuit.capacity - wanted - k - 4, circuit.capacity // 2 - 16)
    w, scale, error = _reciprocal(c, k, even_share(wanted, most))

    rest, c, w, scale = x * spread(v), spread(c), spread(w), scale + k
    if nearest:
        rest, c, scale, k = rest * 2 + c, c * 2, scale + 1, k + 1

    # Long division with wide digits. Throughout, x / b = quotient + rest / c, and |rest / c| ≤ bound.
    quotient = circuit.zeros(x.size)
    while True:
        reach = math.ceil((bound * (1 + error) + 1) * 2**scale)
        last = bound * error <= Fraction(3, 8)
        digit = floor_or_next(rest * w, reach, scale) if last else shift_right(rest * w, -reach, reach, scale, exact=0)
        quotient, rest, bound = quotient + digit, rest - digit * c, bound * error + 1
        if last:
            return quotient - is_negative(rest, -(1 << k), (1 << k) - 1), zero


def even_share(wanted: int, most: int) -> int:
    """The fewest bits a step that give `wanted` in as few steps as `most` a step would."""
    return max(LEAST_PRECISION, math.ceil(wanted / math.ceil(wanted / most)))


def floor_or_next(x: Wire, reach: int, scale: int) -> Wire:
    """⌊y⌋ or ⌊y⌋ + 1, for a y that x / 2^scale is within 3/8 of. |x| + 2^(scale − 1) ≤ `reach`."""
    return shift_right(x + (3 << (scale - 3)), -reach, reach, scale, exact=2)


def quadratic(c: Wire, k: int, coefficients: tuple[float, float, float]) -> tuple[Wire, int]:
    """The polynomial at c / 2^k, and the number of its fraction bits."""
    a0, a1, a2 = (round(a * 2**_COEFFICIENT_BITS) for a in coefficients)
    return c * c * a2 + c * (a1 << k) + (a0 << 2 * k), 2 * k + _COEFFICIENT_BITS


def shortened(w: Wire, scale: int, error: Fraction, precision: int) -> tuple[Wire, int, Fraction]:
    """Drop the fraction bits of a w in [1, 2], give or take its relative error, that say nothing or are not wanted."""
    kept = min(scale, precision + 3, int(1 / error).bit_length() + 4)
    return shift_right(w, 0, 3 << scale, scale - kept, exact=0), kept, error + Fraction(1, 1 << kept)


def _normalise(b: Wire, low: int, high: int) -> tuple[Wire, Wire, int]:
    """v = ±2^j such that b·v is in [2^(k − 1), 2^k], or 0 where b is 0; the bits that say where; and k."""
    n, k = b.size, max(~low, high, 1).bit_length()
    weights = [1 << (k - 1 - i) for i in range(k)]
    if low >= 0:
        marks = decompose(b, k)
        unmarked = 1 - marks
    else:
        # Mark the bits that differ from the sign. For a negative b those are the bits of |b| − 1, taken negative; a
        # row below them stands in when b = −1.
        bits = decompose(b + (1 << k), k + 1)
        sign = 1 - rows(bits, n, range(k, k + 1))
        differing = rows(bits, n, range(k)) - sign.tile(k)
        marks = b.circuit.join([-sign, differing])
        unmarked = 1 - b.circuit.join([sign, differing * differing])
        weights = [1 << k, *weights]
    return *first_from_top(scaled(marks, n, weights), unmarked, n, with_p=True), k


def _reciprocal(c: Wire, k: int, precision: int) -> tuple[Wire, int, Fraction]:
    """For c / 2^k in [1/2, 1], a w whose w / 2^scale is its reciprocal; the scale; its error, ≤ 2^−precision."""
    slack = Fraction(0)
    if k > precision + 32 or (k > precision + 5 and 2 * k + 24 > c.circuit.capacity):
        c, k = shift_right(c, 0, 1 << k, k - precision - 5, exact=0), precision + 5
        slack = Fraction(3, 1 << k)

    coefficients, error = _RECIPROCAL
    w, scale = quadratic(c, k, coefficients)
    while True:
        w, scale, error = shortened(w, scale, error, precision)
        if error + slack <= Fraction(1, 1 << precision):
            return w, scale, error + slack
        w, scale, error = w * ((2 << (k + scale)) - c * w), k + 2 * scale, error**2
