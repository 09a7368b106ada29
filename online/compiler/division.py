"""Exact integer quotients.

Each starts from an approximation whose error is bounded here, at compile time, and ends in the one true result. So an
output never depends on a mask, tells nothing beyond its value, and equals the simulator's.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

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
from triplemint.online.compiler.circuit import Circuit, Wire

# The quadratic nearest to 1/c on [1/2, 1], with its relative error once the coefficients are rounded.
_RECIPROCAL = (420 / 99, -576 / 99, 256 / 99), Fraction(102, 10_000)
_COEFFICIENT_BITS = 14
LEAST_PRECISION = 6
# The bits of the circuit's capacity that a divisor must leave for the digits of its quotient.
DIVISOR_ROOM = 20

# Broadcasts a wire that has an element for each divisor to one that has an element for each dividend.
Spread = Callable[[Wire], Wire]


def divide_by_constant(x: Wire, low: int, high: int, divisor: int) -> Wire:
    """⌊x / divisor⌋, for a positive divisor whose odd part, taken twice, leaves 26 bits of the circuit's capacity."""
    circuit, twos = x.circuit, (divisor & -divisor).bit_length() - 1
    if divisor > 1 and -divisor <= low and high < divisor:
        return -is_negative(x, low, high)
    if divisor == 1 << twos:
        return shift_right(x, low, high, twos)
    if low // divisor == high // divisor or not x.size:
        return circuit.zeros(x.size) + low // divisor

    def in_one_step(x: Wire, low: int, high: int) -> Wire:
        return divide_by_public(x, low, high, circuit.scalar(divisor), divisor, divisor, lambda wire: wire)

    width, length = max(-low, high).bit_length(), divisor.bit_length()
    if width <= 2 * length + 16 + circuit.security and width + max(width, length) + 5 <= circuit.capacity:
        return in_one_step(x, low, high)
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
    return estimate + in_one_step(rest, -masked.length * divisor, divisor)


def divide_by_public(x: Wire, low: int, high: int, divisors: Wire, least: int, most: int, spread: Spread) -> Wire:
    """⌊x / d⌋ for public d with `least` ≤ |d| ≤ `most`. `spread` broadcasts them to x. See `fits_one_step`.

    A quotient is a multiple of 1/d, so an error in [0, 1/|d|) does not change its floor. Half of that is allowed to the
    rounded reciprocal, and half to the shift.
    """
    magnitude, length = max(-low, high), most.bit_length()
    shift = magnitude.bit_length() + length + 2

    def reciprocal(d: int) -> int:
        return ((2 << shift) + d) // (2 * d)

    bias, bound = 1 << (shift - length - 2), magnitude * reciprocal(least)
    product = x * spread(divisors.each(reciprocal)) + bias
    return shift_right(product, bias - bound, bias + bound, shift, exact=length + 1)


def fits_one_step(circuit: Circuit, magnitude: int, least: int, most: int) -> bool:
    """Whether the field has room for `divide_by_public` on an x of this magnitude."""
    width, length = magnitude.bit_length(), most.bit_length()
    return width + length + max(width - least.bit_length(), 0) + 6 <= circuit.capacity


class Divisor(NamedTuple):
    """A divisor b, normalised: v = ±2^j, and c = b·v is in [2^(k − 1), 2^k]. Where b is 0, v is 0 and c is 2^k."""

    v: Wire
    c: Wire
    k: int

    def shifted(self, places: int) -> "Divisor":
        """The divisor b·2^places."""
        return Divisor(self.v, self.c * (1 << places), self.k + places)


def normalised(b: Wire, low: int, high: int) -> Divisor:
    if not b.secret:
        k = max(-low, high, 1).bit_length()
        v = b.each(lambda d: ((d > 0) - (d < 0)) << (k - d.bit_length()))
        return Divisor(v, (b * v).each(lambda c: c or 1 << k), k)
    v, zero, k = _normalise(b, low, high)
    return Divisor(v, b * v + zero * (1 << k), k)


def divide(x: Wire, magnitude: int, shift: int, b: Divisor, bound: int, spread: Spread, *, nearest: bool) -> Wire:
    """⌊x·2^shift / b⌋, or with `nearest` ⌊x·2^shift / b + 1/2⌋; and 0 where b is 0.

    The caller must ensure that |x| ≤ `magnitude`, that the quotient is at most `bound` in size, and that b leaves
    `DIVISOR_ROOM` bits of the circuit's capacity. x·2^shift need not fit the field. `spread` broadcasts b to x, so a
    shared divisor is inverted once.
    """
    circuit, k = x.circuit, b.k
    circuit.require(k + DIVISOR_ROOM - 1)
    reach = Fraction(bound + 2)
    wanted = int(reach).bit_length() + 2
    longest, room = min(51, circuit.capacity // 2 - 16), circuit.capacity - wanted - k - 4
    wide = room < min(wanted, 20)
    if wide:
        precision = min(longest, circuit.capacity - k - 4, wanted + 4)
    else:
        # Two digits of 25 bits are cheaper than the Newton step that would give 50, unless many quotients share it.
        precision = even_share(wanted, min(25 if wanted <= 50 and x.size == b.c.size else longest, longest, room))
    w, scale, error = _reciprocal(b.c, k, precision)
    v, c, w = spread(b.v), spread(b.c), spread(w)

    def scaled_estimate(rest: Wire, reach: Fraction) -> tuple[Wire, int, int]:
        """rest / c as a fixed-point number, its bound and its fraction bits, given that |rest / c| ≤ `reach`.

        The estimate is within reach·error of it. Of a wide rest only the leading bits are used, which adds 1/8.
        """
        dropped = max(k - 5, 0) if wide else 0
        leading = shift_right(rest, -math.ceil(reach * 2**k), math.ceil(reach * 2**k), dropped, exact=0)
        places = scale + k - dropped
        return leading * w, math.ceil((reach * (1 + error) + 1) * 2**places), places

    # Long division with wide digits. Throughout, the quotient so far is `quotient` + rest / c, and |rest / c| ≤ reach.
    quotient, slack = circuit.zeros(x.size), Fraction(wide, 8)
    if not wide:
        rest = x * v * (1 << shift)
    else:
        # The dividend is brought down a limb at a time, so that the rest stays about as wide as the divisor.
        step = precision - 5
        first, *others = _limbs(x, magnitude, shift, range((wanted - 1) // step * step, -1, -step))
        rest, reach = first * v, Fraction(2**step)
        for limb in others:
            estimate, most, places = scaled_estimate(rest, reach)
            digit = shift_right(estimate, -most, most, places, exact=0)
            quotient, rest = (quotient + digit) * (1 << step), (rest - digit * c) * (1 << step) + limb * v
            reach = (reach * error + slack + 2) * 2**step
    if nearest:
        rest, c, k, reach = rest * 2 + c, c * 2, k + 1, reach + Fraction(wide, 2)
    while True:
        estimate, most, places = scaled_estimate(rest, reach)
        last = reach * error + slack <= Fraction(3, 8)
        digit = floor_or_next(estimate, most, places) if last else shift_right(estimate, -most, most, places, exact=0)
        quotient, rest, reach = quotient + digit, rest - digit * c, reach * error + slack + 1
        if last:
            return quotient - is_negative(rest, -(1 << k), (1 << k) - 1)


def _limbs(x: Wire, magnitude: int, shift: int, places: range) -> list[Wire]:
    """Signed digits whose sum, each times 2^place, is x·2^shift. Each but the first fits below the place before."""
    limbs = []
    for place in places:
        if place > shift:
            limbs.append(shift_right(x, -magnitude, magnitude, place - shift, exact=0))
            x, magnitude = x - limbs[-1] * (1 << place - shift), 1 << place - shift
        else:
            limbs.append(x * (1 << shift - place))
            x = x.circuit.zeros(x.size)
    return limbs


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
    if not c.secret:
        return c.each(lambda value: (1 << k + precision) // value), precision, Fraction(1, 1 << precision)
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
