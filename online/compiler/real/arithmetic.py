"""Sums, products and roots of values, with their errors and their undefined elements."""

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
    fitted,
    with_public_reciprocals,
    without_root,
)
from triplemint.online.compiler.real.undefined import Marks, either
from triplemint.online.compiler.real.value import (
    Value,
    combined_fraction,
    require_numbers,
)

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
    return Value(q, a.fraction_or_default, a.error, marks, root=True, natural=True)
