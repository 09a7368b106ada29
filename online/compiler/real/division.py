"""Quotients, floors and remainders of values, with their errors and their undefined elements."""

import contextlib
import math
from fractions import Fraction
from functools import partial

from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.exact import arithmetic, logic, quotients, rounding
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import SPARE_BITS, approximate, round_to_fit, without_root
from triplemint.online.compiler.real.arithmetic import ROOT_SPARE_BITS, multiply, subtract
from triplemint.online.compiler.real.undefined import NullCount, defined, only_where, union
from triplemint.online.compiler.real.value import (
    DEFAULT_FRAC_BITS,
    Value,
    from_integers,
    require_numbers,
    result_frac_bits,
)
from triplemint.online.io.shapes import common_shape

# A rounded divisor is accepted down to this many bits below the square of its last place.
_SMALL_DIVISOR_BITS = 32
# If a divisor has only its type's fraction bits, its quotient may be limited only if it is wider than this.
_WIDE_QUOTIENT_BITS = 64


def divide(a: Value, b: Value) -> Value:
    require_numbers(a, b)
    frac_bits = result_frac_bits(a, b)
    frac_bits = DEFAULT_FRAC_BITS if frac_bits is None else frac_bits
    if not math.prod(shape := common_shape(a.shape, b.shape)):
        return Value(Quotient(Array(a.circuit.zeros(0), shape)), frac_bits)
    if b.is_constant:
        return multiply(a, Value(quotients.reciprocal(b.numerator), frac_bits, target_bits=_factor_bits(a, frac_bits)))
    if b.root:
        with contextlib.suppress(Overflow):
            return _divide_by_root(a, b, frac_bits)
    quotient = _divide_by_secret(a, b, frac_bits)
    if b.root or b.error or b.denominator or b.numerator.scale != 1 << (b.frac_bits or 0):
        return _limited(quotient, a.limit, b.limit, a.circuit.precision.limit)
    return _limited(quotient) if quotient.magnitude > 2**_WIDE_QUOTIENT_BITS else quotient


def _divide_by_root(a: Value, b: Value, frac_bits: int) -> Value:
    """Return a / √s as a·√(1/s), which is as precise for a small s as for a large one."""
    square = _divide_by_secret(from_integers(constant(a.circuit, [1])), b.replace(root=False), frac_bits)
    rounding.root_bounds(square.exact, frac_bits + ROOT_SPARE_BITS)
    # A 0 bit as the dividend does not make a quotient by 0 defined.
    nulls = union(a.undefined, square.undefined)
    product = multiply(a, square.replace(root=True, target_bits=_factor_bits(a, frac_bits))).replace(undefined=nulls)
    if not (product.root or a.root or a.error or square.error):
        # This is also the root of a·|a| / s, so standard scores can be compared and ordered exactly, even when tied.
        with contextlib.suppress(Overflow):
            exact = quotients.divide(quotients.multiply(a.exact, quotients.absolute(a.exact)), b.exact)
            rounding.root_bounds(exact, frac_bits + ROOT_SPARE_BITS)
            return Value(exact, frac_bits, undefined=nulls, root=True, estimate=product)
    return product


def _limited(quotient: Value, *inherited: int | None) -> Value:
    """Apply the quotient's limit, if it has one. A larger element becomes undefined, and is replaced by 0."""
    precision, origin, q = quotient.circuit.precision, quotient.circuit.origin, quotient.exact
    limit = min(filter(None, (*inherited, precision.limits.get(origin))), default=None)
    width = precision.widths[origin] = math.ceil(q.magnitude).bit_length()
    if limit is None or width <= limit + 1:
        return quotient
    precision.widths[origin] = precision.limited[origin] = limit
    limited, too_large = quotients.limit_magnitude(q, limit)
    return quotient.replace(exact=limited, undefined=union(quotient.undefined, too_large), limit=limit)


def _factor_bits(other: Value, frac_bits: int) -> int:
    """Return the fraction bits that a factor needs for its product with `other` to reach the target precision."""
    target_bits = other.circuit.precision.target_bits
    return (frac_bits + SPARE_BITS if target_bits is None else target_bits) + math.ceil(other.magnitude).bit_length()


def _divide_by_secret(a: Value, b: Value, frac_bits: int) -> Value:
    """Return a / b. An exact divisor may be arbitrarily small, but a tiny rounded one gives an undefined result."""
    nulls, nonnegative = union(a.undefined, b.undefined), a.never_negative and b.never_negative
    least = Fraction(1, 1 << 2 * b.frac_bits_or_default + _SMALL_DIVISOR_BITS)

    def result(q: Quotient, least: Fraction, *more: NullCount) -> Value:
        error = errors.of_quotient(a.exact, a.error, b.exact, b.error, least)
        return Value(q, frac_bits, error, union(nulls, *more), nonnegative=nonnegative)

    for round_first in (False, True):
        if round_first:
            a, b = round_to_fit(partial(quotients.divide, least=least), [a, b], last=None if b.error else b)
        if b.error is None and not (a.root or b.root):
            with contextlib.suppress(Overflow):
                q = quotients.divide(a.exact, b.exact)
                return result(q, b.exact.least, logic.is_zero(b.numerator) if quotients.may_be_zero(b.exact) else None)
    if b.denominator is not None:
        a, b = round_to_fit(partial(quotients.divide, least=least), [a, approximate(b)])

    least, (low, high), num, small = max(least, b.exact.least), b.exact.bounds, b.numerator, None
    if max(low, -high) < least:
        smallest = constant(a.circuit, [math.ceil(least * num.scale)], (), num.scale)
        small = logic.less(logic.absolute(num), smallest)
        b = b.replace(exact=Quotient(logic.where(small, smallest if high > 0 else arithmetic.negate(smallest), num)))
    uncertain = errors.sign_uncertain(b.exact, b.error, least, errors.DIVISOR_MARGIN)
    return result(quotients.divide(a.exact, b.exact, least), least, small, uncertain)


def floor_divide(a: Value, b: Value) -> Value:
    return _floor(a, b)[0]


def remainder(a: Value, b: Value) -> Value:
    (floor, ratio), frac_bits = _floor(a, b), result_frac_bits(a, b)
    if not any(value.denominator or value.error or value.root for value in (a, b)) and not ratio.error:
        x, d = arithmetic.aligned(a.numerator, b.numerator)
        rem = arithmetic.subtract(x, arithmetic.multiply(floor.numerator, d.with_scale(1)).with_scale(d.scale))
        if floor.undefined is not None:
            # Where the floor is undefined it is not that of a / b, so the remainder could exceed the bounds below.
            rem = arithmetic.multiply(rem, defined(floor.undefined))
        try:
            q = quotients.from_array(rem.with_bounds(rem.wire, min(d.low + 1, 0), max(d.high - 1, 0)))
            return Value(q, frac_bits, undefined=floor.undefined)
        except Overflow:
            if frac_bits is None:
                raise
    part = _fractional_part(ratio, floor.numerator).replace(target_bits=_factor_bits(b, frac_bits or 0))
    return multiply(part, b).replace(frac_bits=frac_bits, undefined=floor.undefined)


def _floor(a: Value, b: Value) -> tuple[Value, Value]:
    """Return ⌊a / b⌋, and the quotient that it is the floor of."""

    def make() -> tuple[Value, Value]:
        ratio = divide(a, b)
        ratio = without_root(ratio.computable.replace(target_bits=a.circuit.precision.target_bits))
        if ratio.error is not None and a.is_integer and b.is_integer:
            # Integers are divided exactly or not at all. This raises the error that says how wide they are.
            quotients.divide(a.exact, b.exact)
        den, num = ratio.denominator, ratio.numerator
        width = (num.scale * (den.magnitude if den else 1)).bit_length()
        if ratio.error is not None and width + 2 * quotients.HEADROOM > a.circuit.capacity:
            ratio = approximate(ratio)
        floor, nulls = rounding.rounded(ratio.exact, 0, down=True), ratio.undefined
        if ratio.error is not None:
            # The floor is right unless the fractional part is within its error of 0 or of 1.
            part = _fractional_part(ratio, floor)
            near_zero = errors.sign_uncertain(part.exact, part.error)
            if ratio.never_negative:
                near_zero = only_where(logic.not_(logic.is_zero(floor)), near_zero)
            to_one = subtract(from_integers(constant(a.circuit, [1])), part)
            nulls = union(nulls, near_zero, errors.sign_uncertain(to_one.exact, to_one.error))
        return from_integers(floor, nulls), ratio

    return a.cached(("floor", b), make)


def _fractional_part(value: Value, floor: Array) -> Value:
    part = quotients.narrowed(rounding.residual(value.exact, floor), Fraction(0), Fraction(1))
    return Value(part, value.frac_bits, value.error, nonnegative=True)
