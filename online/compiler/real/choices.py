"""Comparing values, choosing between them, operations on bits, and changes of type.

These are the operations that an error could tip. Each is exact, or is undefined where the error leaves it undecided.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler import arithmetic, division, logic, quotients, rounding
from triplemint.online.compiler.arrays import Array, common_shape, constant
from triplemint.online.compiler.bits import shift_right
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import fitted, settled, without_root
from triplemint.online.compiler.real.arithmetic import ROOT_SPARE_BITS, absolute, product_marks, subtract
from triplemint.online.compiler.real.division import floor_divide
from triplemint.online.compiler.real.undefined import either
from triplemint.online.compiler.real.value import (
    Value,
    combined_fraction,
    fraction_of,
    integers,
    require_bits,
    require_numbers,
)
from triplemint.online.dtypes import BitType, DType, FieldType, Fixed


def less(a: Value, b: Value) -> Value:
    return _compare(logic.less, quotients.negative, *_as_written(a, b))


def equal(a: Value, b: Value) -> Value:
    return _compare(logic.equal, lambda difference: logic.zero(difference.top), *_as_written(a, b))


def _as_written(a: Value, b: Value) -> tuple[Value, Value]:
    """The operands of a comparison. An input of 10.2 must equal the constant 10.2, although it was rounded.

    So beside a value that has just its type's fraction bits, a constant with no more decimal places than that type can
    tell apart is rounded as an input is. Any other constant is compared exactly.
    """
    require_numbers(a, b)
    if a.is_constant and not b.is_constant:
        return _as_written(b, a)[::-1]
    bits, x, c = a.fraction, a.exact, b.exact.top
    if not b.is_constant or bits is None or a.root or a.error or x.bottom or x.top.denominator != 1 << bits:
        return a, b
    if (1 << bits) % c.denominator == 0:
        return a, b
    assert c.values is not None
    decimal = 10 ** (len(str(1 << bits)) - 1)
    values = [
        value << bits
        if value * decimal % c.denominator
        else rounding.nearest(value << bits, c.denominator) * c.denominator
        for value in c.values
    ]
    return a, Value(Quotient(constant(a.circuit, values, c.shape, c.denominator << bits)), b.fraction, wanted=b.wanted)


def _compare(
    on_arrays: Callable[[Array, Array], Array], on_difference: Callable[[Quotient], Array], a: Value, b: Value
) -> Value:
    marks = either(a.undefined, b.undefined)
    if a.root or b.root:
        with contextlib.suppress(Overflow):
            squares = _signed_square(a), _signed_square(b)
            quotients.comparable(*(square.exact for square in squares))
            a, b = squares
    if not (a.root or b.root or a.error or b.error):
        with contextlib.suppress(Overflow):
            return integers(on_arrays(*quotients.comparable(a.exact, b.exact)), marks)
    difference = subtract(a, b)
    doubt = errors.undecided(difference.exact, difference.error) if difference.size else None
    return integers(on_difference(difference.exact), either(marks, doubt))


def _signed_square(a: Value) -> Value:
    """a·|a|, which orders as a does. For a root it is already known."""
    if a.root:
        return a.but(root=False, wanted=a.wanted and 2 * a.wanted)
    q, top = a.exact, a.exact.top
    if q.is_constant and a.error is None:
        assert top.values is not None
        square = constant(a.circuit, [value * abs(value) for value in top.values], top.shape, top.denominator**2)
        return a.but(exact=Quotient(square))
    size = quotients.absolute(q)
    return a.but(exact=quotients.multiply(q, size), error=errors.of_product(q, a.error, size, a.error), wanted=None)


def as_squares(values: Sequence[Value], size: int) -> list[Value] | None:
    """The signed squares of roots and of constants, if choosing `size` of them leaves hardly more roots to compute."""
    roots = [value for value in values if value.root]
    if not roots or (size > 2 * sum(value.size for value in roots) and not all(value.estimate for value in roots)):
        return None
    # A constant that is not on the roots' grid would be rounded down with them.
    grid = 1 << min(value.fraction or 0 for value in roots)
    if all(value.root or (value.is_constant and grid % value.exact.top.denominator == 0) for value in values):
        return [_signed_square(value) for value in values]
    return None


def as_root(square: Value, fraction: int | None) -> Value:
    """The inverse of `as_squares`. Raises `Overflow` if the field has no room for a precise root."""
    rounding.root_bounds(square.exact, (fraction or 0) + ROOT_SPARE_BITS)
    return square.but(root=True, fraction=fraction, wanted=None)


def invert(a: Value) -> Value:
    require_bits(a)
    return integers(logic.invert(a.exact.top), a.undefined)


def both(a: Value, b: Value) -> Value:
    require_bits(a, b)
    return integers(logic.both(a.exact.top, b.exact.top), product_marks(a, b, arithmetic.multiply))


def on_bits(operation: Callable[[Array, Array], Array], a: Value, b: Value) -> Value:
    require_bits(a, b)
    return integers(operation(a.exact.top, b.exact.top), either(a.undefined, b.undefined))


def defined_if(a: Value, condition: Value) -> Value:
    """a, undefined where the condition is 0."""
    require_bits(condition)
    if common_shape(a.shape, condition.shape) != a.shape:
        raise InvalidInput("the second operand must broadcast to the shape of the first.")
    return a.but(undefined=either(a.undefined, condition.undefined, logic.invert(condition.exact.top)))


def where(condition: Value, a: Value, b: Value) -> Value:
    require_bits(condition)
    fraction, bits = combined_fraction(a, b), condition.exact.top
    if squares := as_squares([a, b], math.prod(common_shape(condition.shape, a.shape, b.shape))):
        with contextlib.suppress(Overflow):
            return as_root(where(condition, *squares), fraction)
    q, (_, x, y) = fitted(lambda c, a, b: quotients.where(c.top, a, b), condition, a, b)
    marks = a.undefined
    if a.undefined is not b.undefined:
        none = Array(a.circuit.zeros(1), ())
        marks = logic.where(bits, a.undefined or none, b.undefined or none)
    error = errors.of_choice(a.circuit, partial(logic.where, bits), x.error, y.error)
    natural = error is not None and a.never_negative and b.never_negative
    return Value(q, fraction, error, either(condition.undefined, marks), natural=natural)


def extreme(pick: Callable[..., Fraction], a: Value, b: Value) -> Value:
    """The larger or the smaller, as `pick` is max or min. Its bounds are the picks of theirs, so clipping narrows."""
    require_numbers(a, b)
    fraction = fraction_of(a, b)
    if squares := as_squares([a, b], math.prod(common_shape(a.shape, b.shape))):
        with contextlib.suppress(Overflow):
            return as_root(extreme(pick, *squares), fraction)

    def choose(a: Quotient, b: Quotient) -> tuple[Array, Quotient]:
        pair = quotients.comparable(a, b)
        b_larger = a.derived(("less", b), lambda: logic.less(*pair))
        first = logic.invert(b_larger) if pick is max else b_larger
        chosen = quotients.where(first, quotients.positive(a), quotients.positive(b))
        return first, quotients.narrowed(chosen, pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1]))

    (first, q), (x, y) = fitted(choose, a, b)
    error = errors.of_any(x.error, y.error) if q.top.size else None
    if error is not None:
        error = _error_of_extreme(first, x, y, error)
    naturals = a.never_negative, b.never_negative
    natural = error is not None and (any(naturals) if pick is max else all(naturals))
    return Value(q, fraction, error, either(a.undefined, b.undefined), natural=natural)


def _error_of_extreme(first: Array, a: Value, b: Value, larger: errors.Error) -> errors.Error:
    """Where it is clear which operand wins, the error is that operand's alone. So what is clipped becomes exact."""
    chosen = errors.of_choice(a.circuit, partial(logic.where, first), a.error, b.error)
    assert chosen is not None

    def exponent(own: Array, either_one: Array) -> Array:
        difference = subtract(a, b)
        doubt = errors.undecided(difference.exact, difference.error)
        return own if doubt is None else logic.where(doubt, either_one, own)

    return errors.Error(larger.worst, larger.factor, errors.Deferred(exponent, chosen.exponent, larger.exponent))


def convert(dtype: DType, a: Value) -> Value:
    """As NumPy's `astype`. A value outside the new type wraps around: a bound is never just taken on trust."""
    if isinstance(dtype, FieldType):
        if not a.whole:
            raise InvalidInput("a tm.Fixed cannot become a tm.Field.", hint="write .astype(tm.Int(64)) first.")
        return integers(Array(a.exact.top.wire, a.shape, modular=True), a.undefined)
    require_numbers(a)
    if isinstance(dtype, BitType):
        return invert(equal(a, integers(constant(a.circuit, [0]))))
    if isinstance(dtype, Fixed):
        a = settled(a, dtype.fraction_bits, dtype.fraction_bits).but(fraction=dtype.fraction_bits)
    else:
        a = _towards_zero(a)
    x = a.exact.top
    if dtype.low <= x.low and x.high <= dtype.high:
        return a
    turns = shift_right(x.wire - dtype.low, x.low - dtype.low, x.high - dtype.low, dtype.bits)
    return a.but(exact=Quotient(x.ranged(x.wire - turns * (1 << dtype.bits), dtype.low, dtype.high)))


def _towards_zero(a: Value) -> Value:
    x, d = a.exact.top, a.exact.top.denominator
    if not (a.root or a.error or a.exact.bottom) and 2 * d.bit_length() + 26 <= a.circuit.capacity:
        x = quotients.plain(x).top
        wire = x.wire if d == 1 else x.wire + logic.negative(x).wire * (d - 1)
        wire = division.divide_by_constant(wire, x.low, max(x.high, min(x.high + d - 1, d - 1)), d)
        return integers(Array(wire, a.shape, int(Fraction(x.low, d)), int(Fraction(x.high, d))), a.undefined)
    # Where the sign is in doubt the size is below 1, or the floor is in doubt too.
    a = without_root(a)
    size = floor_divide(absolute(a), integers(constant(a.circuit, [1])))
    if a.exact.bounds[0] >= 0:
        return size
    sign = Array(1 - quotients.negative(a.exact).wire * 2, a.shape, -1, 1)
    return size.but(exact=Quotient(arithmetic.multiply(size.exact.top, sign)))
