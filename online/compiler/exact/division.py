"""Exact integer division.

Each protocol starts from an approximation, whose error is bounded here at compile time, and then corrects it to the
exact result. So an output never depends on a mask, leaks nothing beyond its value, and equals the simulator's.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from triplemint.common.algebra.field import Vector, integers, vector
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.exact.bits import (
    MaskedOpening,
    carry_out,
    decompose,
    fits_wide_mask,
    is_negative,
    rows,
    scale_rows,
    sum_rows,
    truncate,
)

# The best quadratic approximation of 1/c on [1/2, 1], and its relative error with rounded coefficients.
_RECIPROCAL = (420 / 99, -576 / 99, 256 / 99), Fraction(102, 10_000)
_COEFFICIENT_BITS = 14
MIN_PRECISION = 6
# The bits of the circuit's capacity that a divisor must leave for the digits of its quotient.
DIVISOR_ROOM = 20

# Broadcasts a wire that has an element for each divisor to one that has an element for each dividend.
Broadcast = Callable[[Wire], Wire]


def divide_by_constant(x: Wire, low: int, high: int, divisor: int) -> Wire:
    """Return ⌊x / divisor⌋. The divisor must be positive, and 2·(bits of its odd part) + 26 must fit the capacity."""
    circuit, twos = x.circuit, (divisor & -divisor).bit_length() - 1
    if divisor > 1 and -divisor <= low and high < divisor:
        return -is_negative(x, low, high)
    if divisor == 1 << twos:
        return truncate(x, low, high, twos)
    if low // divisor == high // divisor or not x.size:
        return circuit.zeros(x.size) + low // divisor

    def in_one_step(x: Wire, low: int, high: int) -> Wire:
        return divide_by_public(x, low, high, circuit.scalar(divisor), divisor, divisor, lambda wire: wire)

    width, length = max(-low, high).bit_length(), divisor.bit_length()
    product_width = width + max(width, length) + 5
    if width <= 2 * length + 16 + circuit.security and product_width <= circuit.capacity:
        return in_one_step(x, low, high)
    if twos and 2 * length + 24 > circuit.capacity:
        return divide_by_constant(truncate(x, low, high, twos), low >> twos, high >> twos, divisor >> twos)

    # For a wide x, divide c and the weight of each mask bit in the clear. That leaves only the sum of the remainders.
    n, base = x.size, low // divisor
    masked = MaskedOpening(x - base * divisor, (high - base * divisor).bit_length())

    def divide(c: Vector) -> Vector:
        return vector([value // divisor for value in integers(c)])

    weights = [(1 << i) // divisor for i in range(masked.length)]
    estimate = circuit.public(n, divide, masked.c) + base - sum_rows(scale_rows(masked.r, n, weights), n)
    rem = x - estimate * divisor
    quotient = estimate + in_one_step(rem, -masked.length * divisor, divisor)
    # That reads every bit of its mask, so one step under a wide mask is cheaper.
    if x.secret and fits_wide_mask(x, product_width):
        return circuit.either(quotient, in_one_step(x, low, high))
    return quotient


def divide_by_public(x: Wire, low: int, high: int, divisors: Wire, least: int, most: int, expand: Broadcast) -> Wire:
    """Return ⌊x / d⌋ for public divisors d with `least` ≤ |d| ≤ `most`. `expand` broadcasts them to x.

    The caller must ensure that `fits_one_step` holds. A quotient is a multiple of 1/d, so an error in [0, 1/|d|) does
    not change its floor. Half of that error is allowed for rounding the reciprocal, and half for the truncation.
    """
    magnitude, length = max(-low, high), most.bit_length()
    shift = magnitude.bit_length() + length + 2

    def reciprocal(d: int) -> int:
        return ((2 << shift) + d) // (2 * d)

    bias, bound = 1 << (shift - length - 2), magnitude * reciprocal(least)
    product = x * expand(divisors.map_public(reciprocal)) + bias
    return truncate(product, bias - bound, bias + bound, shift, exact_bits=length + 1)


def fits_one_step(circuit: Circuit, magnitude: int, least: int, most: int) -> bool:
    """Return whether the field has room for `divide_by_public` on an x of this magnitude."""
    width, length = magnitude.bit_length(), most.bit_length()
    return width + length + max(width - least.bit_length(), 0) + 6 <= circuit.capacity


class Divisor(NamedTuple):
    """A normalised divisor b: v = ±2^j, and c = b·v is in [2^(k − 1), 2^k]. Where b is 0, v is 0 and c is 2^k."""

    v: Wire
    c: Wire
    k: int

    def shifted(self, places: int) -> "Divisor":
        """Return the divisor b·2^places."""
        return Divisor(self.v, self.c * (1 << places), self.k + places)


def normalised(b: Wire, low: int, high: int) -> Divisor:
    if not b.secret:
        k = max(-low, high, 1).bit_length()
        v = b.map_public(lambda d: ((d > 0) - (d < 0)) << (k - d.bit_length()))
        return Divisor(v, (b * v).map_public(lambda c: c or 1 << k), k)
    v, zero, k = _normalise(b, low, high)
    return Divisor(v, b * v + zero * (1 << k), k)


def divide(x: Wire, magnitude: int, shift: int, b: Divisor, bound: int, expand: Broadcast, *, nearest: bool) -> Wire:
    """Return ⌊x·2^shift / b⌋, or with `nearest` ⌊x·2^shift / b + 1/2⌋; and 0 where b is 0.

    The caller must ensure that |x| ≤ `magnitude`, that the quotient is at most `bound` in size, and that b leaves
    `DIVISOR_ROOM` bits of the circuit's capacity. x·2^shift need not fit the field. `expand` broadcasts b to x, so a
    shared divisor is inverted once.
    """
    circuit, k = x.circuit, b.k
    circuit.require(k + DIVISOR_ROOM - 1)
    rem_bound = Fraction(bound + 2)
    quotient_bits = int(rem_bound).bit_length() + 2
    max_digit, room = min(51, circuit.capacity // 2 - 16), circuit.capacity - quotient_bits - k - 4
    wide = room < min(quotient_bits, 20)
    if wide:
        precision = min(max_digit, circuit.capacity - k - 4, quotient_bits + 4)
    else:
        # Two digits of 25 bits are cheaper than the Newton step that would give 50, unless many quotients share it.
        preferred = 25 if quotient_bits <= 50 and x.size == b.c.size else max_digit
        precision = bits_per_step(quotient_bits, min(preferred, max_digit, room))
    w, f, error = _reciprocal(b.c, k, precision)
    v, c, w = expand(b.v), expand(b.c), expand(w)

    def scaled_estimate(rem: Wire, rem_bound: Fraction) -> tuple[Wire, int, int]:
        """Return rem / c in fixed point, its bound and its fraction bits, given that |rem / c| ≤ `rem_bound`.

        The error is at most rem_bound·error. If `wide`, only the leading bits of rem are used, which adds 1/8.
        """
        dropped = max(k - 5, 0) if wide else 0
        leading = truncate(rem, -math.ceil(rem_bound * 2**k), math.ceil(rem_bound * 2**k), dropped, exact_bits=0)
        places = f + k - dropped
        return leading * w, math.ceil((rem_bound * (1 + error) + 1) * 2**places), places

    # Long division with wide digits. Invariant: the true quotient is `quotient` + rem / c, and |rem / c| ≤ rem_bound.
    quotient, slack = circuit.zeros(x.size), Fraction(wide, 8)
    if not wide:
        rem = x * v * (1 << shift)
    else:
        # The dividend is brought down one limb at a time, so that the remainder stays about as wide as the divisor.
        step = precision - 5
        first, *others = _limbs(x, magnitude, shift, range((quotient_bits - 1) // step * step, -1, -step))
        rem, rem_bound = first * v, Fraction(2**step)
        for limb in others:
            estimate, most, places = scaled_estimate(rem, rem_bound)
            digit = truncate(estimate, -most, most, places, exact_bits=0)
            quotient, rem = (quotient + digit) * (1 << step), (rem - digit * c) * (1 << step) + limb * v
            rem_bound = (rem_bound * error + slack + 2) * 2**step
    if nearest:
        rem, c, k, rem_bound = rem * 2 + c, c * 2, k + 1, rem_bound + Fraction(wide, 2)
    while True:
        estimate, most, places = scaled_estimate(rem, rem_bound)
        last = rem_bound * error + slack <= Fraction(3, 8)
        digit = floor_or_next(estimate, most, places) if last else truncate(estimate, -most, most, places, exact_bits=0)
        quotient, rem, rem_bound = quotient + digit, rem - digit * c, rem_bound * error + slack + 1
        if last:
            return quotient - is_negative(rem, -(1 << k), (1 << k) - 1)


def _limbs(x: Wire, magnitude: int, shift: int, places: range) -> list[Wire]:
    """Split x·2^shift into signed limbs of weight 2^place. Each limb after the first fits below the previous place."""
    limbs = []
    for place in places:
        if place > shift:
            limbs.append(truncate(x, -magnitude, magnitude, place - shift, exact_bits=0))
            x, magnitude = x - limbs[-1] * (1 << place - shift), 1 << place - shift
        else:
            limbs.append(x * (1 << shift - place))
            x = x.circuit.zeros(x.size)
    return limbs


def bits_per_step(total: int, most: int) -> int:
    """Return the fewest bits per step that reach `total` in as few steps as `most` bits per step would."""
    return max(MIN_PRECISION, math.ceil(total / math.ceil(total / most)))


def floor_or_next(x: Wire, bound: int, f: int) -> Wire:
    """Return ⌊y⌋ or ⌊y⌋ + 1, where x / 2^f is within 3/8 of y. Requires |x| + 2^(f − 1) ≤ `bound`."""
    return truncate(x + (3 << (f - 3)), -bound, bound, f, exact_bits=2)


def quadratic(c: Wire, k: int, coefficients: tuple[float, float, float]) -> tuple[Wire, int]:
    """Evaluate the polynomial at c / 2^k. Return the result and the number of its fraction bits."""
    a0, a1, a2 = (round(a * 2**_COEFFICIENT_BITS) for a in coefficients)
    return c * c * a2 + c * (a1 << k) + (a0 << 2 * k), 2 * k + _COEFFICIENT_BITS


def drop_low_bits(w: Wire, f: int, error: Fraction, precision: int) -> tuple[Wire, int, Fraction]:
    """Truncate w / 2^f, which is in [1, 2] up to its relative error, to the bits that are accurate and needed.

    Return the new w, f and relative error.
    """
    kept = min(f, precision + 3, int(1 / error).bit_length() + 4)
    return truncate(w, 0, 3 << f, f - kept, exact_bits=0), kept, error + Fraction(1, 1 << kept)


def _normalise(b: Wire, low: int, high: int) -> tuple[Wire, Wire, int]:
    """Return v, the bits b = 0, and k, where v = ±2^j brings b·v into [2^(k − 1), 2^k], and v = 0 where b = 0."""
    n, k = b.size, max(~low, high, 1).bit_length()
    weights = [1 << (k - 1 - i) for i in range(k)]
    if low >= 0:
        significant = decompose(b, k)
        insignificant = 1 - significant
    else:
        # Find the highest bit that differs from the sign. For a negative b, these are the bits of |b| − 1, and they are
        # negated to give v its sign. An extra row below them covers b = −1.
        bits = decompose(b + (1 << k), k + 1)
        sign = 1 - rows(bits, n, range(k, k + 1))
        differing = rows(bits, n, range(k)) - sign.tile(k)
        significant = b.circuit.join([-sign, differing])
        insignificant = 1 - b.circuit.join([sign, differing * differing])
        weights = [1 << k, *weights]
    return *carry_out(scale_rows(significant, n, weights), insignificant, n, with_p=True), k


def _reciprocal(c: Wire, k: int, precision: int) -> tuple[Wire, int, Fraction]:
    """Approximate 2^k / c, for c / 2^k in [1/2, 1], as w / 2^f. Return w, f and the relative error, ≤ 2^−precision."""
    truncation_error = Fraction(0)
    if not c.secret:
        return c.map_public(lambda value: (1 << k + precision) // value), precision, Fraction(1, 1 << precision)
    if k > precision + 32 or (k > precision + 5 and 2 * k + 24 > c.circuit.capacity):
        c, k = truncate(c, 0, 1 << k, k - precision - 5, exact_bits=0), precision + 5
        truncation_error = Fraction(3, 1 << k)

    coefficients, error = _RECIPROCAL
    w, f = quadratic(c, k, coefficients)
    while True:
        w, f, error = drop_low_bits(w, f, error, precision)
        if error + truncation_error <= Fraction(1, 1 << precision):
            return w, f, error + truncation_error
        w, f, error = w * ((2 << (k + f)) - c * w), k + 2 * f, error**2
