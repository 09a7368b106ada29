"""Exact sums and products of arrays, with the bounds of their results.

Nothing is rounded here, so scales grow. The caller must check that a result is not too wide for the field.
"""

import math

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.exact.arrays import Array, constant, paired, reshape, sum_over, transpose
from triplemint.online.io.shapes import Shape, size_of

# A power of two in a scale takes no room in the field, so this limit only bounds the time to compile.
_SCALE_BITS = 2400


def require_scale(circuit: Circuit, scale: int) -> None:
    if scale >> _SCALE_BITS:
        circuit.require(scale.bit_length())


def aligned(*arrays: Array) -> list[Array]:
    """Bring arrays to a common scale. If one is modular, all become modular."""
    if any(array.modular for array in arrays):
        return [Array(array.wire, array.shape, modular=True) for array in arrays]
    scale = 1
    for array in arrays:
        scale = math.lcm(scale, array.scale)
        require_scale(array.circuit, scale)
    return [array if array.scale == scale else times(array, scale // array.scale).with_scale(scale) for array in arrays]


def times(a: Array, factor: int) -> Array:
    """Multiply by a positive integer."""
    return a if factor == 1 else a.with_bounds(a.wire * factor, a.low * factor, a.high * factor)


def plus(a: Array, term: int) -> Array:
    """Add `term` to the unscaled integers of a."""
    return a.with_bounds(a.wire + term, a.low + term, a.high + term)


def negate(a: Array) -> Array:
    if a.values is not None:
        return constant(a.circuit, [-value for value in a.values], a.shape, a.scale)
    return a.with_bounds(-a.wire, -a.high, -a.low)


def add(a: Array, b: Array) -> Array:
    a, b = aligned(a, b)
    left, right, shape = paired(a, b)
    return a.with_bounds(left + right, a.low + b.low, a.high + b.high, shape)


def subtract(a: Array, b: Array) -> Array:
    a, b = aligned(a, b)
    left, right, shape = paired(a, b)
    return a.with_bounds(left - right, a.low - b.high, a.high - b.low, shape)


def multiply(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    product = _product(a, b, 1, left * right, shape)
    return product.with_bounds(product.wire, max(product.low, 0), product.high) if a is b else product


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
        wire = transpose(b.with_wire(transpose(b, (1, 0)).wire.row_products(a.wire, k), (m, n)), (1, 0)).wire
    else:
        left, right, shape = paired(reshape(a, (n, k, 1)), b)
        wire = sum_over(a.with_wire(left * right, shape), [1]).wire
    return _product(a, b, k, wire, (n, m))


def _product(a: Array, b: Array, terms: int, wire: Wire, shape: Shape) -> Array:
    if a.modular or b.modular:
        return Array(wire, shape, modular=True)
    corners = [terms * x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return Array(wire, shape, min(corners), max(corners), a.scale * b.scale)
