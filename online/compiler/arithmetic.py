"""Exact sums and products of arrays, with the bounds of their results.

Nothing is rounded here: denominators grow. A result may be too wide for the field, which the caller must check.
"""

import math

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Array, Shape, constant, paired, reshape, size_of, sum_over, transpose
from triplemint.online.compiler.circuit import Circuit, Wire

# A power of two in a denominator takes no room in the field, so only the compiler's own time limits it.
_DENOMINATOR_BITS = 2400


def require_denominator(circuit: Circuit, denominator: int) -> None:
    if denominator >> _DENOMINATOR_BITS:
        circuit.require(denominator.bit_length())


def aligned(*arrays: Array) -> list[Array]:
    """Arrays over one denominator. If one is modular, all become so."""
    if any(array.modular for array in arrays):
        return [Array(array.wire, array.shape, modular=True) for array in arrays]
    denominator = 1
    for array in arrays:
        denominator = math.lcm(denominator, array.denominator)
        require_denominator(array.circuit, denominator)
    return [
        array if array.denominator == denominator else times(array, denominator // array.denominator).over(denominator)
        for array in arrays
    ]


def times(a: Array, factor: int) -> Array:
    """The product with a positive whole number."""
    return a if factor == 1 else a.ranged(a.wire * factor, a.low * factor, a.high * factor)


def plus(a: Array, term: int) -> Array:
    """`term` is added to the integers behind a."""
    return a.ranged(a.wire + term, a.low + term, a.high + term)


def negate(a: Array) -> Array:
    if a.values is not None:
        return constant(a.circuit, [-value for value in a.values], a.shape, a.denominator)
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
    left, right, shape = paired(a, b)
    product = _product(a, b, 1, left * right, shape)
    return product.ranged(product.wire, max(product.low, 0), product.high) if a is b else product


def matmul_shape(a: Shape, b: Shape) -> Shape:
    if len(a) != 2 or len(b) != 2 or a[1] != b[0]:
        raise InvalidInput("the operands must be matrices of the shapes (n, k) and (k, m).")
    return a[0], b[1]


def matmul(a: Array, b: Array) -> Array:
    (n, m), k = matmul_shape(a.shape, b.shape), a.shape[1]
    if not n * k * m:
        wire = a.circuit.zeros(size_of((n, m)))
    elif not b.wire.secret:
        wire = a.wire.row_products(transpose(b, (1, 0)).wire, k)
    elif not a.wire.secret:
        wire = transpose(b.moved(transpose(b, (1, 0)).wire.row_products(a.wire, k), (m, n)), (1, 0)).wire
    else:
        left, right, shape = paired(reshape(a, (n, k, 1)), b)
        wire = sum_over(a.moved(left * right, shape), [1]).wire
    return _product(a, b, k, wire, (n, m))


def _product(a: Array, b: Array, terms: int, wire: Wire, shape: Shape) -> Array:
    if a.modular or b.modular:
        return Array(wire, shape, modular=True)
    corners = [terms * x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return Array(wire, shape, min(corners), max(corners), a.denominator * b.denominator)
