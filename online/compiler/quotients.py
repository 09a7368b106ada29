"""Exact fractions whose denominators may be secret, or may differ from element to element.

Dividing only multiplies numerators and denominators crosswise. The costly long division is left to whoever needs the
digits, so `a / b * c` is rounded once and `a / b > c` is not rounded at all.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler import arithmetic, arrays, logic
from triplemint.online.compiler.arrays import Array, Cached, Shape, broadcast, common_shape, constant, reshape
from triplemint.online.compiler.bits import shift_right
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.division import DIVISOR_ROOM

Bounds = tuple[Fraction, Fraction]

# The bits that a numerator leaves free, so that it can be compared and rounded.
HEADROOM = 4
# Public divisors are brought to a common denominator at once if it has at most this many bits.
_SHORT_DENOMINATOR = 64
_BOUND_GRID = 2**320


@dataclass(slots=True, eq=False)
class Quotient(Cached):
    """The numbers `top` / `bottom`. `bottom` holds integers that are never 0, and broadcasts to the shape of `top`.

    With no `bottom`, the numbers are `top` itself. With one, `known` bounds them, as the bounds of `top` and `bottom`
    alone would be far too wide. `dividing` is the divisor before its zeros were replaced, if that is what `bottom` is.
    """

    top: Array
    bottom: Array | None = None
    known: Bounds | None = None
    dividing: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.top.shape

    @property
    def circuit(self) -> Circuit:
        return self.top.circuit

    @property
    def bounds(self) -> Bounds:
        top = self.top
        return self.known or (Fraction(top.low, top.denominator), Fraction(top.high, top.denominator))

    @property
    def magnitude(self) -> Fraction:
        low, high = self.bounds
        return max(-low, high)

    @property
    def least(self) -> Fraction:
        """A lower bound on the size of the numbers that are not 0."""
        low, high = self.bounds
        step = Fraction(1, self.top.denominator * (self.bottom.magnitude if self.bottom else 1))
        return max(low, -high, step)

    @property
    def is_constant(self) -> bool:
        return self.top.values is not None and self.bottom is None

    def with_top(self, top: Array, bounds: Callable[[], Bounds]) -> "Quotient":
        """Other numerators over the same `bottom`."""
        return made(top, self.bottom, bounds, self.dividing)


def made(top: Array, bottom: Array | None, bounds: Callable[[], Bounds], dividing: Array | None = None) -> Quotient:
    """Raises `Overflow` unless the field has room to compare the numbers and to round them."""
    circuit = top.circuit
    circuit.require(top.magnitude.bit_length() + HEADROOM)
    if bottom is None and top.denominator == 1:
        return Quotient(top)
    arithmetic.require_denominator(circuit, top.denominator)
    circuit.require((odd_part(top.denominator) * (bottom.magnitude if bottom else 1)).bit_length() + DIVISOR_ROOM)
    if bottom is None or not top.size:
        return Quotient(top)
    low, high = bounds()
    reach = Fraction(top.magnitude, top.denominator * max(bottom.low, -bottom.high, 1))
    low = max(low, Fraction(0) if top.low >= 0 and bottom.low >= 0 else -reach)
    return Quotient(top, bottom, (-_rounded_up(-low), _rounded_up(min(high, reach))), dividing)


def _rounded_up(bound: Fraction) -> Fraction:
    """A bound that stays short. Exact ones can double in length at every step of an iteration."""
    return Fraction(math.ceil(bound * _BOUND_GRID), _BOUND_GRID) if bound.denominator > _BOUND_GRID**2 else bound


def plain(top: Array) -> Quotient:
    return made(top, None, lambda: (Fraction(0), Fraction(0)))


def narrowed(q: Quotient, low: Fraction, high: Fraction) -> Quotient:
    """The same numbers, which the caller knows to lie between these bounds."""
    if q.bottom is not None:
        return q.with_top(q.top, lambda: (max(low, q.bounds[0]), min(high, q.bounds[1])))
    top, unit = q.top, q.top.denominator
    return plain(top.ranged(top.wire, max(top.low, math.ceil(low * unit)), min(top.high, math.floor(high * unit))))


def odd_part(number: int) -> int:
    return number // (number & -number)


def negate(a: Quotient) -> Quotient:
    if a.bottom is None:
        return Quotient(arithmetic.negate(a.top))
    return a.with_top(arithmetic.negate(a.top), lambda: (-a.bounds[1], -a.bounds[0]))


def add(a: Quotient, b: Quotient) -> Quotient:
    x, y, bottom = over_one_bottom(a, b)
    return made(arithmetic.add(x, y), bottom, lambda: (a.bounds[0] + b.bounds[0], a.bounds[1] + b.bounds[1]))


def subtract(a: Quotient, b: Quotient) -> Quotient:
    x, y, bottom = over_one_bottom(a, b)
    return made(arithmetic.subtract(x, y), bottom, lambda: (a.bounds[0] - b.bounds[1], a.bounds[1] - b.bounds[0]))


def multiply(a: Quotient, b: Quotient) -> Quotient:
    def bounds() -> Bounds:
        low, high = _corners(a.bounds, b.bounds)
        return max(low, Fraction(0)) if a is b else low, high

    dividing = a.dividing if b.bottom is None else b.dividing if a.bottom is None else None
    return made(arithmetic.multiply(a.top, b.top), _both_bottoms(a.bottom, b.bottom), bounds, dividing)


def matmul(a: Quotient, b: Quotient) -> Quotient:
    a, b, terms = shared_along(a, [1]), shared_along(b, [0]), a.shape[1]
    return made(
        arithmetic.matmul(a.top, b.top),
        _both_bottoms(a.bottom, b.bottom),
        lambda: _corners(_corners(a.bounds, b.bounds), (Fraction(terms),) * 2),
    )


def sum_over(axes: Sequence[int], a: Quotient) -> Quotient:
    a, terms = shared_along(a, axes), math.prod(a.shape[axis] for axis in axes)
    bottom = a.bottom
    if bottom is not None and bottom.shape:
        lengths = arrays.padded_shape(bottom.shape, len(a.shape))
        bottom = reshape(bottom, tuple(length for axis, length in enumerate(lengths) if axis not in axes))
    return made(arrays.sum_over(a.top, axes), bottom, lambda: (a.bounds[0] * terms, a.bounds[1] * terms))


def divide(a: Quotient, b: Quotient, least: Fraction = Fraction(0)) -> Quotient:
    """a / b. Where b is 0, the result is some number within its bounds.

    If the caller gives `least`, it must ensure that every element of b is at least that large.
    """
    if b.is_constant and not least:
        return multiply(a, reciprocal(b.top))
    zeros, common = not least and may_be_zero(b), math.gcd(a.top.denominator, b.top.denominator)
    divisor = b.derived(("divisor", zeros), lambda: _without_zeros(b.top) if zeros else b.top.over(1))
    top = arithmetic.times(a.top, b.top.denominator // common).over(a.top.denominator // common)
    bottom: Array | None = divisor
    if a.bottom is not b.bottom:
        top, bottom = _scaled(top, b.bottom), _both_bottoms(divisor, a.bottom)

    def bounds() -> Bounds:
        (low, high), smallest = b.bounds, max(b.least, least)
        if zeros and (b.bottom is not None or not b.top.magnitude):
            low, high = -smallest, smallest
        inverse = (1 / max(high, smallest) if low >= 0 else -1 / smallest), 1 / smallest
        return _corners(a.bounds, inverse if high > 0 else (-1 / smallest, 1 / min(low, -smallest)))

    dividing = b.top if bottom is divisor and zeros else None
    return made(broadcast(top, common_shape(a.shape, b.shape)), bottom, bounds, dividing)


def below(a: Quotient, bits: int) -> tuple[Quotient, Array]:
    """a, with 0 in the place of each element that is 2^bits or more in size; and the bits that say where."""
    top, size, odd = a.top, logic.absolute(a.top), odd_part(a.top.denominator)
    places = min(bits + (top.denominator // odd).bit_length() - 1, size.high.bit_length())
    leading = Array(shift_right(size.wire, 0, size.high, places), a.shape, 0, size.high >> places)
    divisor = arithmetic.times(logic.absolute(_bottom(a)), odd)
    fits, limit = logic.less(leading, divisor), Fraction(1 << bits)
    kept, reach = arithmetic.multiply(top, fits), divisor.high << places
    kept = kept.ranged(kept.wire, max(kept.low, -reach), min(kept.high, reach))
    low, high = a.bounds
    bounds = max(min(low, Fraction(0)), -limit), min(max(high, Fraction(0)), limit)
    return made(kept, a.bottom, lambda: bounds), logic.invert(fits)


def may_be_zero(a: Quotient) -> bool:
    low, high = a.bounds
    return low <= 0 <= high and a.top.low <= 0 <= a.top.high and (a.top.values is None or 0 in a.top.values)


def _without_zeros(top: Array) -> Array:
    """The integers behind an array, with 1 or −1 in the place of each 0."""
    if top.high > 0:
        return Array(top.wire + logic.zero(top).wire, top.shape, top.low or 1, top.high)
    return Array(top.wire - logic.zero(top).wire, top.shape, min(top.low, -1), -1)


def reciprocal(b: Array) -> Quotient:
    """1 / b for a constant."""
    assert b.values is not None
    if 0 in b.values:
        raise InvalidInput("this divides by the public number 0.", hint="divide by something else.")
    inverses = {value: Fraction(b.denominator, value) for value in set(b.values)}
    common = 1
    for inverse in inverses.values():
        if (common := math.lcm(common, inverse.denominator)) >> _SHORT_DENOMINATOR and len(inverses) > 1:
            return _each_over_its_own(b, [inverses[value] for value in b.values])
    scaled = {value: int(inverse * common) for value, inverse in inverses.items()}
    return Quotient(constant(b.circuit, [scaled[value] for value in b.values], b.shape, common))


def in_lowest_terms(constants: Array) -> Quotient:
    assert constants.values is not None
    return _each_over_its_own(constants, [Fraction(value, constants.denominator) for value in constants.values])


def _each_over_its_own(like: Array, numbers: Sequence[Fraction]) -> Quotient:
    """Constants that are not yet checked against the field, as they may still be rounded in the clear."""
    tops, bottoms = zip(*(number.as_integer_ratio() for number in numbers), strict=True)
    top, bottom = constant(like.circuit, tops, like.shape), constant(like.circuit, bottoms, like.shape)
    return Quotient(top, bottom, (min(numbers), max(numbers)))


def positive(a: Quotient) -> Quotient:
    """The same numbers over a positive `bottom`, so that `top` has their signs."""
    bottom = a.bottom
    if bottom is None or bottom.low >= 0:
        return a

    def make() -> Quotient:
        sign = Array(1 - logic.negative(bottom).wire * 2, bottom.shape, -1, 1)
        size = bottom.derived("size", lambda: logic.absolute(bottom))
        return made(arithmetic.multiply(a.top, sign), size, lambda: a.bounds)

    return a.derived("positive", make)


def absolute(a: Quotient) -> Quotient:
    low, high = a.bounds
    if low >= 0 or high <= 0:
        return a if low >= 0 else negate(a)
    a = positive(a)
    return a.with_top(logic.absolute(a.top), lambda: (Fraction(0), a.magnitude))


def negative(a: Quotient) -> Array:
    """The bits a < 0."""
    return logic.negative(positive(a).top)


def comparable(a: Quotient, b: Quotient) -> tuple[Array, Array]:
    """Two arrays that compare as a and b do. Raises `Overflow` if the field has no room for that."""
    x, y, _ = over_one_bottom(positive(a), positive(b))
    widths = (x, y) if x.values is not None or y.values is not None else arithmetic.aligned(x, y)
    for array in widths:
        if array.values is None:
            array.circuit.require(array.magnitude.bit_length() + HEADROOM)
    return x, y


def where(condition: Array, a: Quotient, b: Quotient) -> Quotient:
    def bounds() -> Bounds:
        return min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])

    bottoms = [q.bottom for q in (a, b) if q.bottom is not None]
    size = math.prod(common_shape(condition.shape, a.shape, b.shape))
    # A denominator that is public, or that many elements share, is much cheaper to divide by. So it is kept that way.
    if (
        a.bottom is b.bottom
        or not all(q.top.magnitude for q in (a, b))
        or not any(bottom.wire.secret for bottom in bottoms)
        or math.prod(common_shape(*(bottom.shape for bottom in bottoms))) < size
    ):
        x, y, bottom = over_one_bottom(a, b)
        return made(logic.where(condition, x, y), bottom, bounds)
    return made(logic.where(condition, a.top, b.top), logic.where(condition, _bottom(a), _bottom(b)), bounds)


def concatenate(*parts: Quotient) -> Quotient:
    top, bottom = logic.concatenate(*(part.top for part in parts)), parts[0].bottom
    if any(part.bottom is not bottom for part in parts) or (bottom is not None and bottom.size > 1):
        bottom = logic.concatenate(*(broadcast(_bottom(part), part.shape) for part in parts))
    return made(top, bottom, lambda: (min(q.bounds[0] for q in parts), max(q.bounds[1] for q in parts)))


def over_one_bottom(a: Quotient, b: Quotient) -> tuple[Array, Array, Array | None]:
    """The numerators of a and b over a common `bottom`, and that. They may be too wide for the field."""
    if a.bottom is b.bottom:
        return a.top, b.top, a.bottom
    return _scaled(a.top, b.bottom), _scaled(b.top, a.bottom), _both_bottoms(a.bottom, b.bottom)


def shared_along(a: Quotient, axes: Sequence[int]) -> Quotient:
    """The same numbers, with one `bottom` along these axes. Raises `Overflow` if the field has no room for that."""
    if a.bottom is None or not arrays.varies_along(a.bottom.shape, a.shape, axes):
        return a
    circuit, top = a.circuit, a.top
    if a.bottom.values is not None:
        common = 1
        for value in set(a.bottom.values):
            circuit.require((common := math.lcm(common, value)).bit_length())
        factors = constant(circuit, [common // value for value in a.bottom.values], a.bottom.shape, common)
        return narrowed(plain(arithmetic.multiply(top, factors)), *a.bounds)

    bottom = reshape(a.bottom, arrays.padded_shape(a.bottom.shape, len(a.shape)))
    circuit.require(math.prod(bottom.shape[axis] for axis in axes) * max(bottom.magnitude.bit_length() - 1, 1))
    for axis in axes:
        if bottom.shape[axis] > 1:
            rows = arrays.swap_with_first(bottom, axis)
            bottom, factors = (arrays.swap_with_first(x, axis) for x in _cofactors(rows))
            top = arithmetic.multiply(top, factors)
    return made(top, bottom, lambda: a.bounds)


def _cofactors(rows: Array) -> tuple[Array, Array]:
    """The product of all rows, and for each row the product of the others."""
    count, *rest = rows.shape
    if count == 1:
        return rows, Array(rows.circuit.zeros(rows.size) + 1, rows.shape, 1, 1)
    half, steps = count // 2, arrays.strides_of(rows.shape)
    first, before = _cofactors(arrays.view(rows, 0, (half, *rest), steps))
    second, after = _cofactors(arrays.view(rows, half * steps[0], (count - half, *rest), steps))
    others = logic.concatenate(arithmetic.multiply(before, second), arithmetic.multiply(after, first))
    return arithmetic.multiply(first, second), others


def _bottom(a: Quotient) -> Array:
    return a.bottom or constant(a.circuit, [1])


def _scaled(top: Array, factor: Array | None) -> Array:
    return top if factor is None or not top.magnitude else arithmetic.multiply(top, factor)


def _both_bottoms(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return a or b
    return a.derived(("times", b), lambda: arithmetic.multiply(a, b))


def _corners(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)
