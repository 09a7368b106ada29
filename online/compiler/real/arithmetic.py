"""Sums, products and roots of values, with their errors and their undefined elements."""

import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.exact import arithmetic, arrays, logic, quotients, rounding
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import apply_fitting, with_public_reciprocals, without_root
from triplemint.online.compiler.real.undefined import NullCount, union
from triplemint.online.compiler.real.value import Value, combined_frac_bits, require_numbers
from triplemint.online.io.shapes import common_shape, padded_shape

# A product of roots stays a single root only if that can be computed to this many bits beyond its type's.
ROOT_SPARE_BITS = 24


def negate(a: Value) -> Value:
    return Value(quotients.negate(a.exact), a.frac_bits, a.error, a.undefined, a.root)


def absolute(a: Value) -> Value:
    require_numbers(a)
    return Value(quotients.absolute(a.exact), a.frac_bits, a.error, a.undefined, a.root, nonnegative=True)


def add(a: Value, b: Value) -> Value:
    frac_bits = combined_frac_bits(a, b)
    q, (x, y) = apply_fitting(quotients.add, a, b)
    error = errors.of_sum(x.error, y.error)
    nonnegative = error is not None and a.never_negative and b.never_negative
    return Value(q, frac_bits, error, union(a.undefined, b.undefined), nonnegative=nonnegative)


def subtract(a: Value, b: Value) -> Value:
    frac_bits = combined_frac_bits(a, b)
    q, (x, y) = apply_fitting(quotients.subtract, a, b)
    return Value(q, frac_bits, None if a is b else errors.of_sum(x.error, y.error), union(a.undefined, b.undefined))


def multiply(a: Value, b: Value) -> Value:
    frac_bits, nulls = combined_frac_bits(a, b), product_nulls(a, b, arithmetic.multiply)
    if a.root and a is b:
        return absolute(a).replace(root=False)
    q, x, y = _product_of_roots(a, b, frac_bits or 0), a, b
    root = q is not None
    if q is None and frac_bits is not None:
        q = _product_with_constants(a, b)
    if q is None:
        q, (x, y) = apply_fitting(quotients.multiply, a, b)
    error = errors.of_product(x.exact, x.error, y.exact, y.error)
    nonnegative = error is not None and (a is b or (a.never_negative and b.never_negative))
    return Value(q, frac_bits, error, nulls, root, nonnegative)


def _product_with_constants(a: Value, b: Value) -> Quotient | None:
    """Multiply by an array of constants, each in lowest terms if their common denominator is too wide.

    Return None if neither operand is such an array, or if the product does not fit.
    """
    constants, other = (a, b) if a.is_constant else (b, a)
    if not constants.is_constant or constants.size < 2 or other.root:
        return None
    with contextlib.suppress(Overflow):
        return quotients.multiply(constants.exact, other.exact)
    with contextlib.suppress(Overflow):
        return quotients.multiply(quotients.in_lowest_terms(constants.numerator), other.exact)
    return None


def _product_of_roots(a: Value, b: Value, frac_bits: int) -> Quotient | None:
    """Return the square of a·b, unless that would add to the roots to compute. A bit counts as its own root."""
    sizes = [value.size for value in (a, b) if value.root]
    if sizes and all(v.root or v.is_bit for v in (a, b)) and math.prod(common_shape(a.shape, b.shape)) <= max(sizes):
        with contextlib.suppress(Overflow):
            square = quotients.multiply(a.exact, b.exact)
            rounding.root_bounds(square, frac_bits + ROOT_SPARE_BITS * (len(sizes) - 1))
            return square
    return None


def product_nulls(a: Value, b: Value, product: Callable[[Array, Array], Array]) -> NullCount:
    """Return where a product is undefined: wherever a factor is, unless the other is a defined bit equal to 0."""
    if a.undefined is None and b.undefined is None:
        return None

    def propagates(other: Value) -> Array:
        if not other.is_bit:
            return constant(other.circuit, [1])
        return other.numerator if other.undefined is None else arithmetic.add(other.numerator, other.undefined)

    if product is arithmetic.multiply and (a is b or not (a.is_bit or b.is_bit)):
        return union(a.undefined, b.undefined)
    return union(
        a.undefined and product(a.undefined, propagates(b)), b.undefined and product(propagates(a), b.undefined)
    )


def matmul(a: Value, b: Value) -> Value:
    frac_bits, shape = combined_frac_bits(a, b), arithmetic.matmul_shape(a.shape, b.shape)
    terms = a.shape[1]
    q, (x, y) = apply_fitting(quotients.matmul, with_public_reciprocals(a, [1]), with_public_reciprocals(b, [0]))
    if not terms * math.prod(shape):
        return Value(q, frac_bits)

    def count(left: Array, right: Array) -> Array:
        """Multiply two matrices that broadcast to a and b, without expanding an axis along which one is constant."""
        left, right = (arrays.reshape(side, padded_shape(side.shape, 2)) for side in (left, right))
        if left.shape[1] == right.shape[0]:
            return arithmetic.matmul(left, right)
        if left.shape[1] == 1:
            return arithmetic.multiply(left, arrays.sum_over(right, [0]))
        return arithmetic.multiply(arrays.reshape(arrays.sum_over(left, [1]), (left.shape[0], 1)), right)

    rows, columns = (partial(errors.largest_along, shape=v.shape, axes=[axis]) for v, axis in ((a, 1), (b, 0)))
    error = errors.of_product(x.exact, x.error, y.exact, y.error, rows, columns)
    return Value(q, frac_bits, error and error.scaled(terms), product_nulls(a, b, count))


def sum_over(axes: Sequence[int], a: Value) -> Value:
    q, (x,) = apply_fitting(partial(quotients.sum_over, axes), with_public_reciprocals(a, axes))
    if not a.size:
        return Value(q, a.frac_bits)

    def without_axes(array: Array) -> Array:
        return arrays.reshape(array, tuple(n for axis, n in enumerate(array.shape) if axis not in axes))

    error = x.error and x.error.rearranged(lambda e: without_axes(errors.largest_along(e, a.shape, axes)))
    nulls = a.undefined and without_axes(nulls_along(a.undefined, len(a.shape), axes))
    terms, nonnegative = a.size // max(q.numerator.size, 1), error is not None and a.never_negative
    return Value(q, a.frac_bits, error and error.scaled(terms), union(nulls), nonnegative=nonnegative)


def nulls_along(nulls: Array, rank: int, axes: Sequence[int]) -> Array:
    """Return the null counts of a result that depends on all elements along `axes`, which are kept with length 1."""
    lengths = padded_shape(nulls.shape, rank)
    total = arrays.sum_over(arrays.reshape(nulls, lengths), axes)
    return arrays.reshape(total, tuple(1 if axis in axes else n for axis, n in enumerate(lengths)))


def sqrt(a: Value) -> Value:
    require_numbers(a)
    a = without_root(a)
    q, nulls = a.exact, a.undefined
    if a.size and not a.never_negative:
        nulls = union(nulls, errors.sign_uncertain(q, a.error))
    if a.size and q.bounds[0] < 0:
        negative = quotients.is_negative(q)
        nulls = nulls if a.never_negative else union(nulls, negative)
        clamped = quotients.multiply(q, Quotient(logic.not_(negative)))
        q = quotients.narrowed(clamped, Fraction(0), clamped.bounds[1])
    return Value(q, a.frac_bits_or_default, a.error, nulls, root=True, nonnegative=True)
