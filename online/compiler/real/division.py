"""Quotients, floors and remainders of values, with their errors and their undefined elements."""

import contextlib
import math
from fractions import Fraction
from functools import partial

from triplemint.online.compiler import arithmetic, logic, quotients, rounding
from triplemint.online.compiler.arrays import Array, common_shape, constant
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import (
    SPARE_BITS,
    approximate,
    shortened,
    without_root,
)
from triplemint.online.compiler.real.arithmetic import ROOT_SPARE_BITS, multiply, subtract
from triplemint.online.compiler.real.undefined import Marks, defined, either, only_where
from triplemint.online.compiler.real.value import (
    DEFAULT_FRACTION,
    Value,
    fraction_of,
    integers,
    require_numbers,
)

# A divisor that was rounded is trusted down to this many bits below the square of its last place.
_SMALL_DIVISOR_BITS = 32
# A quotient by a divisor that is no finer than its last place may be given a limit only if it is wider than this.
_WIDE_QUOTIENT_BITS = 64


def divide(a: Value, b: Value) -> Value:
    require_numbers(a, b)
    fraction = fraction_of(a, b)
    fraction = DEFAULT_FRACTION if fraction is None else fraction
    if not math.prod(shape := common_shape(a.shape, b.shape)):
        return Value(Quotient(Array(a.circuit.zeros(0), shape)), fraction)
    if b.is_constant:
        return multiply(a, Value(quotients.reciprocal(b.exact.top), fraction, wanted=_factor_bits(a, fraction)))
    if b.root:
        with contextlib.suppress(Overflow):
            return _divide_by_root(a, b, fraction)
    quotient = _divide_by_secret(a, b, fraction)
    if b.root or b.error or b.exact.bottom or b.exact.top.denominator != 1 << (b.fraction or 0):
        return _limited(quotient, a.limit, b.limit, a.circuit.precision.limit)
    return _limited(quotient) if quotient.magnitude > 2**_WIDE_QUOTIENT_BITS else quotient


def _divide_by_root(a: Value, b: Value, fraction: int) -> Value:
    """a·√(1/s), for b = √s. That is as precise for a small s as for a large one."""
    square = _divide_by_secret(integers(constant(a.circuit, [1])), b.but(root=False), fraction)
    rounding.root_bounds(square.exact, fraction + ROOT_SPARE_BITS)
    # A 0 bit as the dividend does not make a quotient by 0 defined.
    marks = either(a.undefined, square.undefined)
    product = multiply(a, square.but(root=True, wanted=_factor_bits(a, fraction))).but(undefined=marks)
    if not (product.root or a.root or a.error or square.error):
        # It is also the root of a·|a| / s. So standard scores can be compared and ordered exactly, ties and all.
        with contextlib.suppress(Overflow):
            exact = quotients.divide(quotients.multiply(a.exact, quotients.absolute(a.exact)), b.exact)
            rounding.root_bounds(exact, fraction + ROOT_SPARE_BITS)
            return Value(exact, fraction, undefined=marks, root=True, estimate=product)
    return product


def _limited(quotient: Value, *inherited: int | None) -> Value:
    """A quotient within its limit, if it has one. A larger element is undefined, and is replaced by 0."""
    precision, origin, q = quotient.circuit.precision, quotient.circuit.origin, quotient.exact
    limit = min(filter(None, (*inherited, precision.limits.get(origin))), default=None)
    width = precision.widths[origin] = math.ceil(q.magnitude).bit_length()
    if limit is None or width <= limit + 1:
        return quotient
    precision.widths[origin] = precision.limited[origin] = limit
    limited, too_large = quotients.below(q, limit)
    return quotient.but(exact=limited, undefined=either(quotient.undefined, too_large), limit=limit)


def _factor_bits(other: Value, fraction: int) -> int:
    """The fraction bits that a factor needs, so that its product with `other` is as precise as is wanted."""
    wanted = other.circuit.precision.wanted
    return (fraction + SPARE_BITS if wanted is None else wanted) + math.ceil(other.magnitude).bit_length()


def _divide_by_secret(a: Value, b: Value, fraction: int) -> Value:
    """An exact divisor is used however small it is. One that was rounded is trusted only down to some size."""
    marks, natural, shown = (
        either(a.undefined, b.undefined),
        a.never_negative and b.never_negative,
        b.fraction_or_default,
    )
    least = Fraction(1, 1 << 2 * shown + _SMALL_DIVISOR_BITS)

    def result(q: Quotient, least: Fraction, *more: Marks) -> Value:
        error = errors.of_quotient(a.exact, a.error, b.exact, b.error, least)
        return Value(q, fraction, error, either(marks, *more), natural=natural)

    for is_shortened in (False, True):
        if is_shortened:
            a, b = shortened(partial(quotients.divide, least=least), [a, b], last=None if b.error else b)
        if b.error is None and not (a.root or b.root):
            with contextlib.suppress(Overflow):
                q = quotients.divide(a.exact, b.exact)
                return result(q, b.exact.least, logic.zero(b.exact.top) if quotients.may_be_zero(b.exact) else None)
    if b.exact.bottom is not None:
        a, b = shortened(partial(quotients.divide, least=least), [a, approximate(b)])

    least, (low, high), top, small = max(least, b.exact.least), b.exact.bounds, b.exact.top, None
    if max(low, -high) < least:
        smallest = constant(a.circuit, [math.ceil(least * top.denominator)], (), top.denominator)
        small = logic.less(logic.absolute(top), smallest)
        b = b.but(exact=Quotient(logic.where(small, smallest if high > 0 else arithmetic.negate(smallest), top)))
    doubtful = errors.undecided(b.exact, b.error, least, errors.DIVISOR_MARGIN)
    return result(quotients.divide(a.exact, b.exact, least), least, small, doubtful)


def floor_divide(a: Value, b: Value) -> Value:
    return _floor(a, b)[0]


def remainder(a: Value, b: Value) -> Value:
    (whole, ratio), fraction = _floor(a, b), fraction_of(a, b)
    if (
        all(value.exact.bottom is None and value.error is None and not value.root for value in (a, b))
        and not ratio.error
    ):
        x, d = arithmetic.aligned(a.exact.top, b.exact.top)
        rest = arithmetic.subtract(x, arithmetic.multiply(whole.exact.top, d.over(1)).over(d.denominator))
        if whole.undefined is not None:
            # There the floor is not that of a / b, so the rest would not be within the bounds below.
            rest = arithmetic.multiply(rest, defined(whole.undefined))
        try:
            q = quotients.plain(rest.ranged(rest.wire, min(d.low + 1, 0), max(d.high - 1, 0)))
            return Value(q, fraction, undefined=whole.undefined)
        except Overflow:
            if fraction is None:
                raise
    part = _fractional_part(ratio, whole.exact.top).but(wanted=_factor_bits(b, fraction or 0))
    return multiply(part, b).but(fraction=fraction, undefined=whole.undefined)


def _floor(a: Value, b: Value) -> tuple[Value, Value]:
    """⌊a / b⌋, and the quotient that it is the floor of."""

    def make() -> tuple[Value, Value]:
        ratio = divide(a, b)
        ratio = without_root((ratio.estimate or ratio).but(wanted=a.circuit.precision.wanted))
        if ratio.error is not None and a.whole and b.whole:
            # Whole numbers are divided exactly or not at all. This raises the error that says how wide they are.
            quotients.divide(a.exact, b.exact)
        bottom, top = ratio.exact.bottom, ratio.exact.top
        width = (top.denominator * (bottom.magnitude if bottom else 1)).bit_length()
        if ratio.error is not None and width + 2 * quotients.HEADROOM > a.circuit.capacity:
            ratio = approximate(ratio)
        whole, marks = rounding.rounded(ratio.exact, 0, down=True), ratio.undefined
        if ratio.error is not None:
            # The floor is right unless the fractional part is within its error of 0 or of 1.
            part = _fractional_part(ratio, whole)
            near_zero = errors.undecided(part.exact, part.error)
            if ratio.never_negative:
                near_zero = only_where(logic.invert(logic.zero(whole)), near_zero)
            to_one = subtract(integers(constant(a.circuit, [1])), part)
            marks = either(marks, near_zero, errors.undecided(to_one.exact, to_one.error))
        return integers(whole, marks), ratio

    return a.derived(("floor", b), make)


def _fractional_part(value: Value, floor: Array) -> Value:
    part = quotients.narrowed(rounding.rest(value.exact, floor), Fraction(0), Fraction(1))
    return Value(part, value.fraction, value.error, natural=True)
