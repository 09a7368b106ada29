"""Comparisons, selection, Boolean operations and type conversions of values.

A tiny error could change these results completely. So each is exact, or is undefined where an error could change it.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.exact import arithmetic, division, logic, quotients, rounding
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.bits import truncate
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import apply_fitting, round_and_check, without_root
from triplemint.online.compiler.real.arithmetic import ROOT_SPARE_BITS, absolute, product_nulls, subtract
from triplemint.online.compiler.real.division import floor_divide
from triplemint.online.compiler.real.undefined import union
from triplemint.online.compiler.real.value import (
    Value,
    combined_frac_bits,
    from_integers,
    require_bits,
    require_numbers,
    result_frac_bits,
)
from triplemint.online.io.decimals import nearest
from triplemint.online.io.dtypes import BitType, DType, FieldType, Fixed
from triplemint.online.io.shapes import common_shape


def less(a: Value, b: Value) -> Value:
    return _compare(logic.less, quotients.is_negative, *_comparands(a, b))


def equal(a: Value, b: Value) -> Value:
    return _compare(logic.equal, lambda difference: logic.is_zero(difference.numerator), *_comparands(a, b))


def _comparands(a: Value, b: Value) -> tuple[Value, Value]:
    """Prepare the operands of a comparison, so that an input of 10.2 equals the constant 10.2 although it was rounded.

    If one operand has exactly its type's fraction bits, and the other is a constant with no more decimal places than
    that type can distinguish, the constant is rounded as an input is. Any other constant is compared exactly.
    """
    require_numbers(a, b)
    if a.is_constant and not b.is_constant:
        return _comparands(b, a)[::-1]
    bits, x, c = a.frac_bits, a.exact, b.numerator
    if not b.is_constant or bits is None or a.root or a.error or x.denominator or x.numerator.scale != 1 << bits:
        return a, b
    if (1 << bits) % c.scale == 0:
        return a, b
    assert c.values is not None
    decimal = 10 ** (len(str(1 << bits)) - 1)
    values = [
        value << bits if value * decimal % c.scale else nearest(value << bits, c.scale) * c.scale for value in c.values
    ]
    rounded = constant(a.circuit, values, c.shape, c.scale << bits)
    return a, Value(Quotient(rounded), b.frac_bits, target_bits=b.target_bits)


def _compare(
    on_arrays: Callable[[Array, Array], Array], on_difference: Callable[[Quotient], Array], a: Value, b: Value
) -> Value:
    nulls = union(a.undefined, b.undefined)
    if a.root or b.root:
        with contextlib.suppress(Overflow):
            squares = _signed_square(a), _signed_square(b)
            quotients.cross_multiply(*(square.exact for square in squares))
            a, b = squares
    if not (a.root or b.root or a.error or b.error):
        with contextlib.suppress(Overflow):
            return from_integers(on_arrays(*quotients.cross_multiply(a.exact, b.exact)), nulls)
    difference = subtract(a, b)
    uncertain = errors.sign_uncertain(difference.exact, difference.error) if difference.size else None
    return from_integers(on_difference(difference.exact), union(nulls, uncertain))


def _signed_square(a: Value) -> Value:
    """Return a·|a|, which orders as a does. A root already holds it."""
    if a.root:
        return a.replace(root=False, target_bits=a.target_bits and 2 * a.target_bits)
    q, num = a.exact, a.numerator
    if q.is_constant and a.error is None:
        assert num.values is not None
        square = constant(a.circuit, [value * abs(value) for value in num.values], num.shape, num.scale**2)
        return a.replace(exact=Quotient(square))
    size = quotients.absolute(q)
    product = quotients.multiply(q, size)
    return a.replace(exact=product, error=errors.of_product(q, a.error, size, a.error), target_bits=None)


def as_squares(values: Sequence[Value], size: int) -> list[Value] | None:
    """Return the signed squares of roots and constants, if selecting `size` of them adds few roots to compute."""
    roots = [value for value in values if value.root]
    if not roots or (size > 2 * sum(value.size for value in roots) and not all(value.estimate for value in roots)):
        return None
    # A constant that the roots' type cannot represent would be rounded down with them.
    scale = 1 << min(value.frac_bits or 0 for value in roots)
    if all(value.root or (value.is_constant and scale % value.numerator.scale == 0) for value in values):
        return [_signed_square(value) for value in values]
    return None


def as_root(square: Value, frac_bits: int | None) -> Value:
    """Undo `as_squares`. Raise `Overflow` if the field has no room for a precise root."""
    rounding.root_bounds(square.exact, (frac_bits or 0) + ROOT_SPARE_BITS)
    return square.replace(root=True, frac_bits=frac_bits, target_bits=None)


def not_(a: Value) -> Value:
    require_bits(a)
    return from_integers(logic.not_(a.numerator), a.undefined)


def and_(a: Value, b: Value) -> Value:
    require_bits(a, b)
    return from_integers(logic.and_(a.numerator, b.numerator), product_nulls(a, b, arithmetic.multiply))


def on_bits(operation: Callable[[Array, Array], Array], a: Value, b: Value) -> Value:
    require_bits(a, b)
    return from_integers(operation(a.numerator, b.numerator), union(a.undefined, b.undefined))


def defined_if(a: Value, condition: Value) -> Value:
    """Return a, made undefined where the condition is 0."""
    require_bits(condition)
    if common_shape(a.shape, condition.shape) != a.shape:
        raise InvalidInput("the second operand must broadcast to the shape of the first.")
    return a.replace(undefined=union(a.undefined, condition.undefined, logic.not_(condition.numerator)))


def where(condition: Value, a: Value, b: Value) -> Value:
    require_bits(condition)
    frac_bits, bits = combined_frac_bits(a, b), condition.numerator
    if squares := as_squares([a, b], math.prod(common_shape(condition.shape, a.shape, b.shape))):
        with contextlib.suppress(Overflow):
            return as_root(where(condition, *squares), frac_bits)
    q, (_, x, y) = apply_fitting(lambda c, a, b: quotients.where(c.numerator, a, b), condition, a, b)
    nulls = a.undefined
    if a.undefined is not b.undefined:
        no_nulls = Array(a.circuit.zeros(1), ())
        nulls = logic.where(bits, a.undefined or no_nulls, b.undefined or no_nulls)
    error = errors.of_choice(a.circuit, partial(logic.where, bits), x.error, y.error)
    nonnegative = error is not None and a.never_negative and b.never_negative
    return Value(q, frac_bits, error, union(condition.undefined, nulls), nonnegative=nonnegative)


def extreme(pick: Callable[..., Fraction], a: Value, b: Value) -> Value:
    """Return the element-wise `pick`, which is max or min. The bounds are picked too, so clipping narrows a range."""
    require_numbers(a, b)
    frac_bits = result_frac_bits(a, b)
    if squares := as_squares([a, b], math.prod(common_shape(a.shape, b.shape))):
        with contextlib.suppress(Overflow):
            return as_root(extreme(pick, *squares), frac_bits)

    def choose(a: Quotient, b: Quotient) -> tuple[Array, Quotient]:
        pair = quotients.cross_multiply(a, b)
        b_larger = a.cached(("less", b), lambda: logic.less(*pair))
        first = logic.not_(b_larger) if pick is max else b_larger
        chosen = quotients.where(first, quotients.normalise_sign(a), quotients.normalise_sign(b))
        return first, quotients.narrowed(chosen, pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1]))

    (first, q), (x, y) = apply_fitting(choose, a, b)
    error = errors.of_any(x.error, y.error) if q.numerator.size else None
    if error is not None:
        error = _error_of_extreme(first, x, y, error)
    signs = a.never_negative, b.never_negative
    nonnegative = error is not None and (any(signs) if pick is max else all(signs))
    return Value(q, frac_bits, error, union(a.undefined, b.undefined), nonnegative=nonnegative)


def _error_of_extreme(first: Array, a: Value, b: Value, larger: errors.Error) -> errors.Error:
    """Where the winning operand is certain, take its error alone. So a clipped element becomes exact."""
    chosen = errors.of_choice(a.circuit, partial(logic.where, first), a.error, b.error)
    assert chosen is not None

    def exponent(own: Array, larger_of_both: Array) -> Array:
        difference = subtract(a, b)
        uncertain = errors.sign_uncertain(difference.exact, difference.error)
        return own if uncertain is None else logic.where(uncertain, larger_of_both, own)

    return errors.Error(larger.worst, larger.factor, errors.Deferred(exponent, chosen.exponent, larger.exponent))


def convert(dtype: DType, a: Value) -> Value:
    """Convert as NumPy's `astype` does. A value outside the new type wraps around, so the new bounds always hold."""
    if isinstance(dtype, FieldType):
        if not a.is_integer:
            raise InvalidInput("a tm.Fixed cannot become a tm.Field.", hint="write .astype(tm.Int(64)) first.")
        return from_integers(Array(a.numerator.wire, a.shape, modular=True), a.undefined)
    require_numbers(a)
    if isinstance(dtype, BitType):
        return not_(equal(a, from_integers(constant(a.circuit, [0]))))
    if isinstance(dtype, Fixed):
        a = round_and_check(a, dtype.fraction_bits, dtype.fraction_bits).replace(frac_bits=dtype.fraction_bits)
    else:
        a = _towards_zero(a)
    x = a.numerator
    if dtype.low <= x.low and x.high <= dtype.high:
        return a
    wraps = truncate(x.wire - dtype.low, x.low - dtype.low, x.high - dtype.low, dtype.bits)
    return a.replace(exact=Quotient(x.with_bounds(x.wire - wraps * (1 << dtype.bits), dtype.low, dtype.high)))


def _towards_zero(a: Value) -> Value:
    x, d = a.numerator, a.numerator.scale
    if not (a.root or a.error or a.denominator) and 2 * d.bit_length() + 26 <= a.circuit.capacity:
        x = quotients.from_array(x).numerator
        wire = x.wire if d == 1 else x.wire + logic.is_negative(x).wire * (d - 1)
        wire = division.divide_by_constant(wire, x.low, max(x.high, min(x.high + d - 1, d - 1)), d)
        return from_integers(Array(wire, a.shape, int(Fraction(x.low, d)), int(Fraction(x.high, d))), a.undefined)
    # Where the sign is uncertain, either the magnitude is below 1 or the floor is uncertain too.
    a = without_root(a)
    size = floor_divide(absolute(a), from_integers(constant(a.circuit, [1])))
    if a.exact.bounds[0] >= 0:
        return size
    sign = Array(1 - quotients.is_negative(a.exact).wire * 2, a.shape, -1, 1)
    return size.replace(exact=Quotient(arithmetic.multiply(size.numerator, sign)))
