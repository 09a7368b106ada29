"""Sums, products, quotients and roots of values, with their errors and their undefined elements."""

import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from triplemint.online.compiler import arithmetic, arrays, logic, quotients, rounding
from triplemint.online.compiler.arrays import Array, common_shape, constant
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import (
    SPARE_BITS,
    approximate,
    fitted,
    shortened,
    with_public_reciprocals,
    without_root,
)
from triplemint.online.compiler.real.undefined import Marks, defined, either, only_where
from triplemint.online.compiler.real.value import (
    DEFAULT_FRACTION,
    Value,
    combined_fraction,
    fraction_of,
    integers,
    require_numbers,
)

# A divisor that was rounded is trusted down to this many bits below the square of its last place.
_SMALL_DIVISOR_BITS = 32
# A quotient by a divisor that is no finer than its last place may be given a limit only if it is wider than this.
_WIDE_QUOTIENT_BITS = 64
# A product of roots stays one root only if that can be computed to this many bits beyond those shown.
ROOT_SPARE_BITS = 24


def negate(a: Value) -> Value:
    return Value(quotients.negate(a.exact), a.fraction, a.error, a.undefined, a.root)


def absolute(a: Value) -> Value:
    require_numbers(a)
    return Value(quotients.absolute(a.exact), a.fraction, a.error, a.undefined, a.root, natural=True)


def add(a: Value, b: Value) -> Value:
    fraction = combined_fraction(a, b)
    q, (x, y) = fitted(quotients.add, a, b)
    error = errors.of_sum(x.error, y.error)
    natural = error is not None and a.never_negative and b.never_negative
    return Value(q, fraction, error, either(a.undefined, b.undefined), natural=natural)


def subtract(a: Value, b: Value) -> Value:
    fraction = combined_fraction(a, b)
    q, (x, y) = fitted(quotients.subtract, a, b)
    return Value(q, fraction, None if a is b else errors.of_sum(x.error, y.error), either(a.undefined, b.undefined))


def multiply(a: Value, b: Value) -> Value:
    fraction, marks = combined_fraction(a, b), product_marks(a, b, arithmetic.multiply)
    if a.root and a is b:
        return absolute(a).but(root=False)
    q, x, y = _product_of_roots(a, b, fraction or 0), a, b
    root = q is not None
    if q is None and fraction is not None:
        q = _product_with_constants(a, b)
    if q is None:
        q, (x, y) = fitted(quotients.multiply, a, b)
    error = errors.of_product(x.exact, x.error, y.exact, y.error)
    natural = error is not None and (a is b or (a.never_negative and b.never_negative))
    return Value(q, fraction, error, marks, root, natural)


def _product_with_constants(a: Value, b: Value) -> Quotient | None:
    """The product with an array of constants whose common denominator is too wide, over each one's own."""
    constants, other = (a, b) if a.is_constant else (b, a)
    if not constants.is_constant or constants.size < 2 or other.root:
        return None
    with contextlib.suppress(Overflow):
        return quotients.multiply(constants.exact, other.exact)
    with contextlib.suppress(Overflow):
        return quotients.multiply(quotients.in_lowest_terms(constants.exact.top), other.exact)
    return None


def _product_of_roots(a: Value, b: Value, fraction: int) -> Quotient | None:
    """The square of a·b, if that leaves no more roots to compute. A bit is its own root."""
    sizes = [value.size for value in (a, b) if value.root]
    if sizes and all(v.root or v.is_bit for v in (a, b)) and math.prod(common_shape(a.shape, b.shape)) <= max(sizes):
        with contextlib.suppress(Overflow):
            square = quotients.multiply(a.exact, b.exact)
            rounding.root_bounds(square, fraction + ROOT_SPARE_BITS * (len(sizes) - 1))
            return square
    return None


def product_marks(a: Value, b: Value, product: Callable[[Array, Array], Array]) -> Marks:
    """A product is undefined where a factor is, unless the other factor is a bit that is defined and 0."""
    if a.undefined is None and b.undefined is None:
        return None

    def matters(other: Value) -> Array:
        if not other.is_bit:
            return constant(other.circuit, [1])
        return other.exact.top if other.undefined is None else arithmetic.add(other.exact.top, other.undefined)

    if product is arithmetic.multiply and (a is b or not (a.is_bit or b.is_bit)):
        return either(a.undefined, b.undefined)
    return either(a.undefined and product(a.undefined, matters(b)), b.undefined and product(matters(a), b.undefined))


def matmul(a: Value, b: Value) -> Value:
    fraction, shape = combined_fraction(a, b), arithmetic.matmul_shape(a.shape, b.shape)
    terms = a.shape[1]
    q, (x, y) = fitted(quotients.matmul, with_public_reciprocals(a, [1]), with_public_reciprocals(b, [0]))
    if not terms * math.prod(shape):
        return Value(q, fraction)

    def count(left: Array, right: Array) -> Array:
        """The matrix product of two arrays that broadcast to a and b. An axis that one of them shares stays free."""
        left, right = (arrays.reshape(side, arrays.padded_shape(side.shape, 2)) for side in (left, right))
        if left.shape[1] == right.shape[0]:
            return arithmetic.matmul(left, right)
        if left.shape[1] == 1:
            return arithmetic.multiply(left, arrays.sum_over(right, [0]))
        return arithmetic.multiply(arrays.reshape(arrays.sum_over(left, [1]), (left.shape[0], 1)), right)

    rows, columns = (partial(errors.largest_along, shape=v.shape, axes=[axis]) for v, axis in ((a, 1), (b, 0)))
    error = errors.of_product(x.exact, x.error, y.exact, y.error, rows, columns)
    return Value(q, fraction, error and error.scaled(terms), product_marks(a, b, count))


def sum_over(axes: Sequence[int], a: Value) -> Value:
    q, (x,) = fitted(partial(quotients.sum_over, axes), with_public_reciprocals(a, axes))
    if not a.size:
        return Value(q, a.fraction)

    def without_axes(array: Array) -> Array:
        return arrays.reshape(array, tuple(n for axis, n in enumerate(array.shape) if axis not in axes))

    error = x.error and x.error.follow(lambda e: without_axes(errors.largest_along(e, a.shape, axes)))
    marks = a.undefined and without_axes(marks_along(a.undefined, len(a.shape), axes))
    terms, natural = a.size // max(q.top.size, 1), error is not None and a.never_negative
    return Value(q, a.fraction, error and error.scaled(terms), either(marks), natural=natural)


def marks_along(marks: Array, rank: int, axes: Sequence[int]) -> Array:
    """The marks of a result that depends on all the elements along `axes`, which are kept with the length 1."""
    lengths = arrays.padded_shape(marks.shape, rank)
    total = arrays.sum_over(arrays.reshape(marks, lengths), axes)
    return arrays.reshape(total, tuple(1 if axis in axes else n for axis, n in enumerate(lengths)))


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


def _shown_bits(value: Value) -> int:
    return DEFAULT_FRACTION if value.fraction is None else value.fraction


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
    marks, natural, shown = either(a.undefined, b.undefined), a.never_negative and b.never_negative, _shown_bits(b)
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


def sqrt(a: Value) -> Value:
    require_numbers(a)
    a = without_root(a)
    q, marks = a.exact, a.undefined
    if a.size and not a.never_negative:
        marks = either(marks, errors.undecided(q, a.error))
    if a.size and q.bounds[0] < 0:
        below = quotients.negative(q)
        marks = marks if a.never_negative else either(marks, below)
        cut = quotients.multiply(q, Quotient(logic.invert(below)))
        q = quotients.narrowed(cut, Fraction(0), cut.bounds[1])
    return Value(q, DEFAULT_FRACTION if a.fraction is None else a.fraction, a.error, marks, root=True, natural=True)
