"""Arithmetic on arrays, with the bounds of its results.

Sums and products are exact: their denominators grow, and rounding is left to whoever needs it. So a sum of products is
rounded once, and a division by a constant costs nothing by itself.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler import division
from triplemint.online.compiler.arrays import (
    Array,
    Shape,
    broadcast,
    common_shape,
    paired,
    reshape,
    size_of,
    sum_over,
    transpose,
)
from triplemint.online.compiler.bits import is_negative, is_zero, shift_right
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.roots import square_root
from triplemint.online.compiler.rounding import (
    DEFAULT_FRACTION,
    aligned,
    charge_constant,
    constant,
    fraction_of,
    is_modular,
    nearest,
    numbers,
    rounded,
    snapped,
)
from triplemint.online.dtypes import BitType, DType, FieldType, Fixed


def negate(a: Array) -> Array:
    return a.ranged(-a.wire, -a.high, -a.low)


def add(a: Array, b: Array) -> Array:
    a, b = aligned(a, b)
    left, right, shape = paired(a, b)
    return a.ranged(left + right, a.low + b.low, a.high + b.high, shape)


def subtract(a: Array, b: Array) -> Array:
    a, b = aligned(a, b)
    left, right, shape = paired(a, b)
    return a.ranged(left - right, a.low - b.high, a.high - b.low, shape)


def multiply(a: Array, b: Array) -> Array:
    def elementwise(a: Array, b: Array) -> tuple[Wire, Shape]:
        left, right, shape = paired(a, b)
        return left * right, shape

    product = _product(a, b, 1, fraction_of(a, b), elementwise)
    return product.ranged(product.wire, max(product.low, 0), product.high) if a is b else product


def matmul(a: Array, b: Array) -> Array:
    if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0]:
        raise InvalidInput("the operands must be matrices of the shapes (n, k) and (k, m).")
    (n, k), m = a.shape, b.shape[1]

    def product(a: Array, b: Array) -> tuple[Wire, Shape]:
        if not n * k * m:
            return a.wire.circuit.zeros(size_of((n, m))), (n, m)
        if not b.wire.secret:
            return a.wire.row_products(transpose(b, (1, 0)).wire, k), (n, m)
        if not a.wire.secret:
            return transpose(b.moved(transpose(b, (1, 0)).wire.row_products(a.wire, k), (m, n)), (1, 0)).wire, (n, m)
        left, right, shape = paired(reshape(a, (n, k, 1)), b)
        return sum_over(a.moved(left * right, shape), [1]).wire, (n, m)

    return _product(a, b, k, fraction_of(a, b), product)


def _product(
    a: Array, b: Array, terms: int, fraction: int | None, gates: Callable[[Array, Array], tuple[Wire, Shape]]
) -> Array:
    if is_modular(a, b):
        return Array(*gates(a, b), modular=True)
    a, b = _short_factor(a, b, terms, fraction), _short_factor(b, a, terms, fraction)
    corners = [terms * x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return Array(*gates(a, b), min(corners), max(corners), a.denominator * b.denominator, fraction)


def _factor_bits(other: Array, terms: int, fraction: int) -> int:
    """With this many fraction bits in a constant, its product with `other` is off by at most 1/8 of the last place."""
    return (terms * other.magnitude // other.denominator + 1).bit_length() + fraction + 2


def _short_factor(factor: Array, other: Array, terms: int, fraction: int | None) -> Array:
    """A constant such as 0.1 stays exact. One such as π is cut to the bits that matter."""
    if factor.values is None or fraction is None:
        return factor
    bits = _factor_bits(other, terms, fraction)
    return snapped(factor, bits) if factor.denominator >> min(bits, 40) else factor


def divide(a: Array, b: Array) -> Array:
    numbers(a, b)
    fraction = fraction_of(a, b)
    fraction = DEFAULT_FRACTION if fraction is None else fraction
    shape = common_shape(a.shape, b.shape)
    if b.values is not None:
        product = multiply(Array(a.wire, a.shape, a.low, a.high, a.denominator, fraction), _reciprocal(b, a, fraction))
        return product.ranged(product.wire, product.low, product.high, shape)

    up, down = Fraction(b.denominator << fraction, a.denominator).as_integer_ratio()
    quotient, _ = _quotient(_times(a, up), _times(b, down), to_nearest=True)
    return Array(quotient.wire, shape, quotient.low, quotient.high, 1 << fraction, fraction)


def _reciprocal(b: Array, other: Array, fraction: int) -> Array:
    values, bits = _divisors(b), _factor_bits(other, 1, fraction)
    denominator = 1
    for value in set(values):
        denominator = math.lcm(denominator, value // math.gcd(value, b.denominator))
        if denominator >> min(bits, 40):
            denominator = 1 << bits
            break
    return constant(b.wire.circuit, [nearest(denominator * b.denominator, v) for v in values], b.shape, denominator)


def _divisors(b: Array) -> list[int]:
    assert b.values is not None
    if 0 in b.values:
        raise InvalidInput("this divides by the public number 0.", hint="divide by something else.")
    return list(b.values)


def _times(a: Array, factor: int) -> Array:
    """The integers behind `a`, times a positive factor."""
    return Array(a.wire * factor, a.shape, a.low * factor, a.high * factor)


def _quotient(a: Array, b: Array, *, to_nearest: bool) -> tuple[Array, Array]:
    """For whole numbers: the quotient by a secret, and where that is zero."""
    shape = common_shape(a.shape, b.shape)
    x = broadcast(a, shape).wire
    if not x.size:
        return Array(x, shape), Array(x, shape)

    def spread(wire: Wire) -> Wire:
        return broadcast(b.moved(wire, b.shape), shape).wire

    wire, zero = division.divide(x, a.magnitude, b.wire, b.low, b.high, spread, nearest=to_nearest)
    bound = -(-a.magnitude // max(b.low, 1))
    return Array(wire, shape, 0 if a.low >= 0 and b.low >= 0 else -bound, bound), Array(zero, b.shape, 0, 1)


def _divmod(a: Array, b: Array) -> tuple[Array, Array]:
    numbers(a, b)
    fraction, denominator = fraction_of(a, b), math.lcm(a.denominator, b.denominator)
    factor, shape = denominator // b.denominator, common_shape(a.shape, b.shape)
    x, d = _times(a, denominator // a.denominator), _times(b, factor)
    if b.values is None or not size_of(shape):
        quotient, zero = _quotient(x, d, to_nearest=False)
        x = subtract(x, multiply(x, zero))
    else:
        charge_constant(b.wire.circuit, b.size)
        divisors, wire = [value * factor for value in _divisors(b)], broadcast(x, shape).wire
        if d.low == d.high > 0:
            wire = division.divide_by_constant(wire, x.low, x.high, d.low)
            quotient = Array(wire, shape, x.low // d.low, x.high // d.low)
        else:
            wire = division.divide_by_constants(
                wire, x.low, x.high, divisors, lambda wire: broadcast(b.moved(wire, b.shape), shape).wire
            )
            quotient = Array(wire, shape, -x.magnitude, x.magnitude)
    rest = subtract(x, multiply(quotient, d)).wire
    return quotient, Array(rest, shape, min(d.low + 1, 0), max(d.high - 1, 0), denominator, fraction)


def floor_divide(a: Array, b: Array) -> Array:
    return a.derived(("divmod", b), lambda: _divmod(a, b))[0]


def remainder(a: Array, b: Array) -> Array:
    return a.derived(("divmod", b), lambda: _divmod(a, b))[1]


def absolute(a: Array) -> Array:
    numbers(a)
    return a.ranged(a.wire * (1 - is_negative(a.wire, a.low, a.high) * 2), max(a.low, 0), a.magnitude)


def sqrt(a: Array) -> Array:
    numbers(a)
    fraction = DEFAULT_FRACTION if a.fraction is None else a.fraction
    up, down = Fraction(1 << 2 * fraction, a.denominator).as_integer_ratio()
    x = _times(a, up)
    wire, low, high = division.divide_by_constant(x.wire, x.low, x.high, down), x.low // down, x.high // down
    root = square_root(wire, low, high) if a.size else wire
    return Array(root, a.shape, 0, math.isqrt(max(high, 0)), 1 << fraction, fraction)


def convert(dtype: DType, a: Array) -> Array:
    """As NumPy's `astype`. A value outside the new type wraps around: a bound is never just taken on trust."""
    if isinstance(dtype, FieldType):
        if not a.whole:
            raise InvalidInput("a tm.Fixed cannot become a tm.Field.", hint="write .astype(tm.Int(64)) first.")
        return Array(a.wire, a.shape, modular=True)
    numbers(a)
    if isinstance(dtype, BitType):
        return Array(1 - is_zero(a.wire, a.low, a.high), a.shape, 0, 1)
    a = rounded(a, dtype.fraction_bits) if isinstance(dtype, Fixed) else _towards_zero(a)
    if dtype.low <= a.low and a.high <= dtype.high:
        return a
    turns = shift_right(a.wire - dtype.low, a.low - dtype.low, a.high - dtype.low, dtype.bits)
    return a.ranged(a.wire - turns * (1 << dtype.bits), dtype.low, dtype.high)


def _towards_zero(a: Array) -> Array:
    d = a.denominator
    wire = a.wire if d == 1 else a.wire + is_negative(a.wire, a.low, a.high) * (d - 1)
    wire = division.divide_by_constant(wire, a.low, max(a.high, min(a.high + d - 1, d - 1)), d)
    return Array(wire, a.shape, int(Fraction(a.low, d)), int(Fraction(a.high, d)))
