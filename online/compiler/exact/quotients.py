"""Exact fractions whose denominators may be secret, or may differ from element to element.

Division only cross-multiplies numerators and denominators. The costly long division is deferred until the digits are
needed, so `a / b * c` is rounded once and `a / b > c` is not rounded at all.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.exact import arithmetic, arrays, logic
from triplemint.online.compiler.exact.arrays import Array, Cacheable, broadcast, constant, reshape
from triplemint.online.compiler.exact.bits import truncate
from triplemint.online.compiler.exact.division import DIVISOR_ROOM
from triplemint.online.io.shapes import Shape, common_shape, padded_shape, strides_of, varies_along

Bounds = tuple[Fraction, Fraction]

# The bits that a numerator leaves free, so that it can be compared and rounded.
HEADROOM = 4
# Public divisors are brought to a common denominator at once if it has at most this many bits.
_SHORT_DENOMINATOR = 64
_BOUND_GRID = 2**320


@dataclass(slots=True, eq=False)
class Quotient(Cacheable):
    """The numbers `numerator` / `denominator`, or just the former if the latter is None.

    The denominators are nonzero integers that broadcast to the numerators' shape. If there are any, `known` bounds the
    quotient, as the bounds of its two parts would give far too wide a range. If the denominators are a divisor whose
    zeros were replaced, `raw_divisor` is the original.
    """

    numerator: Array
    denominator: Array | None = None
    known: Bounds | None = None
    raw_divisor: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.numerator.shape

    @property
    def circuit(self) -> Circuit:
        return self.numerator.circuit

    @property
    def bounds(self) -> Bounds:
        num = self.numerator
        return self.known or (Fraction(num.low, num.scale), Fraction(num.high, num.scale))

    @property
    def magnitude(self) -> Fraction:
        low, high = self.bounds
        return max(-low, high)

    @property
    def least(self) -> Fraction:
        """A lower bound on the magnitude of the nonzero elements."""
        low, high = self.bounds
        step = Fraction(1, self.numerator.scale * (self.denominator.magnitude if self.denominator else 1))
        return max(low, -high, step)

    @property
    def is_constant(self) -> bool:
        return self.numerator.values is not None and self.denominator is None

    def with_numerator(self, num: Array, bounds: Callable[[], Bounds]) -> "Quotient":
        """Return other numerators over the same denominator."""
        return build(num, self.denominator, bounds, self.raw_divisor)


def build(num: Array, den: Array | None, bounds: Callable[[], Bounds], raw_divisor: Array | None = None) -> Quotient:
    """Build a quotient. Raise `Overflow` unless the field has room to compare it and to round it."""
    circuit = num.circuit
    circuit.require(num.magnitude.bit_length() + HEADROOM)
    if den is None and num.scale == 1:
        return Quotient(num)
    arithmetic.require_scale(circuit, num.scale)
    circuit.require((odd_part(num.scale) * (den.magnitude if den else 1)).bit_length() + DIVISOR_ROOM)
    if den is None or not num.size:
        return Quotient(num)
    low, high = bounds()
    extent = Fraction(num.magnitude, num.scale * max(den.low, -den.high, 1))
    low = max(low, Fraction(0) if num.low >= 0 and den.low >= 0 else -extent)
    return Quotient(num, den, (-_rounded_up(-low), _rounded_up(min(high, extent))), raw_divisor)


def _rounded_up(x: Fraction) -> Fraction:
    """Round a bound up so that it stays short. An exact one can double in length at every step of an iteration."""
    return Fraction(math.ceil(x * _BOUND_GRID), _BOUND_GRID) if x.as_integer_ratio()[1] > _BOUND_GRID**2 else x


def from_array(num: Array) -> Quotient:
    return build(num, None, lambda: (Fraction(0), Fraction(0)))


def narrowed(q: Quotient, low: Fraction, high: Fraction) -> Quotient:
    """Return the same numbers with tighter bounds. The caller must ensure that the bounds hold."""
    if q.denominator is not None:
        return q.with_numerator(q.numerator, lambda: (max(low, q.bounds[0]), min(high, q.bounds[1])))
    x, s = q.numerator, q.numerator.scale
    return from_array(x.with_bounds(x.wire, max(x.low, math.ceil(low * s)), min(x.high, math.floor(high * s))))


def odd_part(number: int) -> int:
    return number // (number & -number)


def negate(a: Quotient) -> Quotient:
    if a.denominator is None:
        return Quotient(arithmetic.negate(a.numerator))
    return a.with_numerator(arithmetic.negate(a.numerator), lambda: (-a.bounds[1], -a.bounds[0]))


def add(a: Quotient, b: Quotient) -> Quotient:
    x, y, den = over_common_denominator(a, b)
    return build(arithmetic.add(x, y), den, lambda: (a.bounds[0] + b.bounds[0], a.bounds[1] + b.bounds[1]))


def subtract(a: Quotient, b: Quotient) -> Quotient:
    x, y, den = over_common_denominator(a, b)
    return build(arithmetic.subtract(x, y), den, lambda: (a.bounds[0] - b.bounds[1], a.bounds[1] - b.bounds[0]))


def multiply(a: Quotient, b: Quotient) -> Quotient:
    def bounds() -> Bounds:
        low, high = _corners(a.bounds, b.bounds)
        return max(low, Fraction(0)) if a is b else low, high

    raw = a.raw_divisor if b.denominator is None else b.raw_divisor if a.denominator is None else None
    return build(arithmetic.multiply(a.numerator, b.numerator), _product_of(a.denominator, b.denominator), bounds, raw)


def matmul(a: Quotient, b: Quotient) -> Quotient:
    a, b, terms = common_denominator_along(a, [1]), common_denominator_along(b, [0]), a.shape[1]
    num, den = arithmetic.matmul(a.numerator, b.numerator), _product_of(a.denominator, b.denominator)
    return build(num, den, lambda: _corners(_corners(a.bounds, b.bounds), (Fraction(terms),) * 2))


def sum_over(axes: Sequence[int], a: Quotient) -> Quotient:
    a, terms = common_denominator_along(a, axes), math.prod(a.shape[axis] for axis in axes)
    den = a.denominator
    if den is not None and den.shape:
        lengths = padded_shape(den.shape, len(a.shape))
        den = reshape(den, tuple(length for axis, length in enumerate(lengths) if axis not in axes))
    return build(arrays.sum_over(a.numerator, axes), den, lambda: (a.bounds[0] * terms, a.bounds[1] * terms))


def divide(a: Quotient, b: Quotient, least: Fraction = Fraction(0)) -> Quotient:
    """Return a / b. Where b is 0, the result is an arbitrary number within its bounds.

    A caller that gives `least` must ensure that no element of b is smaller than that in magnitude.
    """
    if b.is_constant and not least:
        return multiply(a, reciprocal(b.numerator))
    zeros, common = not least and may_be_zero(b), math.gcd(a.numerator.scale, b.numerator.scale)
    divisor = b.cached(("divisor", zeros), lambda: _without_zeros(b.numerator) if zeros else b.numerator.with_scale(1))
    num = arithmetic.times(a.numerator, b.numerator.scale // common).with_scale(a.numerator.scale // common)
    den: Array | None = divisor
    if a.denominator is not b.denominator:
        num, den = _times(num, b.denominator), _product_of(divisor, a.denominator)

    def bounds() -> Bounds:
        (low, high), smallest = b.bounds, max(b.least, least)
        if zeros and (b.denominator is not None or not b.numerator.magnitude):
            low, high = -smallest, smallest
        inverse = (1 / max(high, smallest) if low >= 0 else -1 / smallest), 1 / smallest
        return _corners(a.bounds, inverse if high > 0 else (-1 / smallest, 1 / min(low, -smallest)))

    raw_divisor = b.numerator if den is divisor and zeros else None
    return build(broadcast(num, common_shape(a.shape, b.shape)), den, bounds, raw_divisor)


def limit_magnitude(a: Quotient, bits: int) -> tuple[Quotient, Array]:
    """Replace each element of magnitude 2^bits or more by 0. Return the result, and the bits that mark those."""
    num, size, odd = a.numerator, logic.absolute(a.numerator), odd_part(a.numerator.scale)
    places = min(bits + (num.scale // odd).bit_length() - 1, size.high.bit_length())
    leading = Array(truncate(size.wire, 0, size.high, places), a.shape, 0, size.high >> places)
    divisor = arithmetic.times(logic.absolute(_denominator_or_one(a)), odd)
    fits, limit = logic.less(leading, divisor), Fraction(1 << bits)
    kept, extent = arithmetic.multiply(num, fits), divisor.high << places
    kept = kept.with_bounds(kept.wire, max(kept.low, -extent), min(kept.high, extent))
    low, high = a.bounds
    bounds = max(min(low, Fraction(0)), -limit), min(max(high, Fraction(0)), limit)
    return build(kept, a.denominator, lambda: bounds), logic.not_(fits)


def may_be_zero(a: Quotient) -> bool:
    (low, high), num = a.bounds, a.numerator
    return low <= 0 <= high and num.low <= 0 <= num.high and (num.values is None or 0 in num.values)


def _without_zeros(num: Array) -> Array:
    """Return an array's unscaled integers, with each 0 replaced by 1 or −1."""
    if num.high > 0:
        return Array(num.wire + logic.is_zero(num).wire, num.shape, num.low or 1, num.high)
    return Array(num.wire - logic.is_zero(num).wire, num.shape, min(num.low, -1), -1)


def reciprocal(b: Array) -> Quotient:
    """Return 1 / b for a constant b."""
    assert b.values is not None
    if 0 in b.values:
        raise InvalidInput("this divides by the public number 0.", hint="divide by something else.")
    inverses = {value: Fraction(b.scale, value) for value in set(b.values)}
    common = 1
    for _, den in (inverse.as_integer_ratio() for inverse in inverses.values()):
        if (common := math.lcm(common, den)) >> _SHORT_DENOMINATOR and len(inverses) > 1:
            return _constant_fractions(b, [inverses[value] for value in b.values])
    numerators = {value: int(inverse * common) for value, inverse in inverses.items()}
    return Quotient(constant(b.circuit, [numerators[value] for value in b.values], b.shape, common))


def in_lowest_terms(constants: Array) -> Quotient:
    assert constants.values is not None
    return _constant_fractions(constants, [Fraction(value, constants.scale) for value in constants.values])


def _constant_fractions(like: Array, numbers: Sequence[Fraction]) -> Quotient:
    """Return constants with separate denominators. Their width is not checked, as they may be rounded in the clear."""
    nums, dens = zip(*(number.as_integer_ratio() for number in numbers), strict=True)
    num, den = constant(like.circuit, nums, like.shape), constant(like.circuit, dens, like.shape)
    return Quotient(num, den, (min(numbers), max(numbers)))


def normalise_sign(a: Quotient) -> Quotient:
    """Return the same numbers over a positive denominator, so that the numerators carry their signs."""
    den = a.denominator
    if den is None or den.low >= 0:
        return a

    def make() -> Quotient:
        sign = Array(1 - logic.is_negative(den).wire * 2, den.shape, -1, 1)
        size = den.cached("size", lambda: logic.absolute(den))
        return build(arithmetic.multiply(a.numerator, sign), size, lambda: a.bounds)

    return a.cached("positive", make)


def absolute(a: Quotient) -> Quotient:
    low, high = a.bounds
    if low >= 0 or high <= 0:
        return a if low >= 0 else negate(a)
    a = normalise_sign(a)
    return a.with_numerator(logic.absolute(a.numerator), lambda: (Fraction(0), a.magnitude))


def is_negative(a: Quotient) -> Array:
    """Return the bits a < 0."""
    return logic.is_negative(normalise_sign(a).numerator)


def cross_multiply(a: Quotient, b: Quotient) -> tuple[Array, Array]:
    """Return two arrays that compare as a and b do. Raise `Overflow` if the field has no room for them."""
    x, y, _ = over_common_denominator(normalise_sign(a), normalise_sign(b))
    widths = (x, y) if x.values is not None or y.values is not None else arithmetic.aligned(x, y)
    for array in widths:
        if array.values is None:
            array.circuit.require(array.magnitude.bit_length() + HEADROOM)
    return x, y


def where(condition: Array, a: Quotient, b: Quotient) -> Quotient:
    def bounds() -> Bounds:
        return min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])

    dens = [q.denominator for q in (a, b) if q.denominator is not None]
    size = math.prod(common_shape(condition.shape, a.shape, b.shape))
    # A denominator that is public, or that many elements share, is much cheaper to divide by. So it is kept that way.
    if (
        a.denominator is b.denominator
        or not all(q.numerator.magnitude for q in (a, b))
        or not any(den.wire.secret for den in dens)
        or math.prod(common_shape(*(den.shape for den in dens))) < size
    ):
        x, y, den = over_common_denominator(a, b)
        return build(logic.where(condition, x, y), den, bounds)
    num = logic.where(condition, a.numerator, b.numerator)
    return build(num, logic.where(condition, _denominator_or_one(a), _denominator_or_one(b)), bounds)


def concatenate(*parts: Quotient) -> Quotient:
    num, den = logic.concatenate(*(part.numerator for part in parts)), parts[0].denominator
    if any(part.denominator is not den for part in parts) or (den is not None and den.size > 1):
        den = logic.concatenate(*(broadcast(_denominator_or_one(part), part.shape) for part in parts))
    return build(num, den, lambda: (min(q.bounds[0] for q in parts), max(q.bounds[1] for q in parts)))


def over_common_denominator(a: Quotient, b: Quotient) -> tuple[Array, Array, Array | None]:
    """Return a's and b's numerators over a common denominator, then the denominator. They may not fit the field."""
    if a.denominator is b.denominator:
        return a.numerator, b.numerator, a.denominator
    x, y = _times(a.numerator, b.denominator), _times(b.numerator, a.denominator)
    return x, y, _product_of(a.denominator, b.denominator)


def common_denominator_along(a: Quotient, axes: Sequence[int]) -> Quotient:
    """Bring the elements along these axes to a common denominator. Raise `Overflow` if it does not fit."""
    if a.denominator is None or not varies_along(a.denominator.shape, a.shape, axes):
        return a
    circuit, num = a.circuit, a.numerator
    if a.denominator.values is not None:
        common = 1
        for value in set(a.denominator.values):
            circuit.require((common := math.lcm(common, value)).bit_length())
        factors = constant(circuit, [common // value for value in a.denominator.values], a.denominator.shape, common)
        return narrowed(from_array(arithmetic.multiply(num, factors)), *a.bounds)

    den = reshape(a.denominator, padded_shape(a.denominator.shape, len(a.shape)))
    circuit.require(math.prod(den.shape[axis] for axis in axes) * max(den.magnitude.bit_length() - 1, 1))
    for axis in axes:
        if den.shape[axis] > 1:
            rows = arrays.swap_with_first(den, axis)
            den, factors = (arrays.swap_with_first(x, axis) for x in _cofactors(rows))
            num = arithmetic.multiply(num, factors)
    return build(num, den, lambda: a.bounds)


def _cofactors(rows: Array) -> tuple[Array, Array]:
    """Return the product of all rows and, for each row, the product of the other rows."""
    count, *trailing = rows.shape
    if count == 1:
        return rows, Array(rows.circuit.zeros(rows.size) + 1, rows.shape, 1, 1)
    half, steps = count // 2, strides_of(rows.shape)
    first, before = _cofactors(arrays.view(rows, 0, (half, *trailing), steps))
    second, after = _cofactors(arrays.view(rows, half * steps[0], (count - half, *trailing), steps))
    others = logic.concatenate(arithmetic.multiply(before, second), arithmetic.multiply(after, first))
    return arithmetic.multiply(first, second), others


def _denominator_or_one(a: Quotient) -> Array:
    return a.denominator or constant(a.circuit, [1])


def _times(num: Array, factor: Array | None) -> Array:
    return num if factor is None or not num.magnitude else arithmetic.multiply(num, factor)


def _product_of(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return a or b
    return a.cached(("times", b), lambda: arithmetic.multiply(a, b))


def _corners(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)
