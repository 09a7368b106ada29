"""Comparisons, Boolean operations, selection and concatenation of arrays."""

from collections.abc import Callable

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.exact import bits
from triplemint.online.compiler.exact.arithmetic import aligned, subtract
from triplemint.online.compiler.exact.arrays import Array, broadcast, constant, paired
from triplemint.online.io.shapes import Shape, common_shape, size_of


def is_negative(a: Array) -> Array:
    """Return the bits a < 0."""
    return a.cached("negative", lambda: Array(bits.is_negative(a.wire, a.low, a.high), a.shape, 0, 1))


def is_zero(a: Array) -> Array:
    """Return the bits a = 0."""
    if a.values is not None:
        return constant(a.circuit, [int(value == 0) for value in a.values], a.shape)
    return a.cached("zero", lambda: Array(bits.is_zero(a.wire, a.low, a.high), a.shape, 0, 1))


def absolute(a: Array) -> Array:
    if a.low >= 0:
        return a
    wire = a.wire * (1 - is_negative(a).wire * 2) if a.high > 0 else -a.wire
    return a.with_bounds(wire, max(-a.high, 0), a.magnitude)


def less(a: Array, b: Array) -> Array:
    if a.is_bit and b.is_bit:
        return and_(not_(a), b)
    if b.values is not None:
        a, b = _integer_comparands(a, b, lambda value, scale: -(-value // scale))
    elif a.values is not None:
        b, a = _integer_comparands(b, a, lambda value, scale: value // scale)
    return is_negative(subtract(a, b))


def equal(a: Array, b: Array) -> Array:
    if a.values is not None:
        a, b = b, a
    if b.values is not None:
        never = a.high + 1
        a, b = _integer_comparands(a, b, lambda value, scale: never if value % scale else value // scale)
    return is_zero(subtract(a, b))


def _integer_comparands(x: Array, bound: Array, to_integer: Callable[[int, int], int]) -> tuple[Array, Array]:
    """Return x's unscaled integers, and integers that compare with them exactly as the constant `bound` does with x."""
    assert bound.values is not None
    values = [to_integer(value * x.scale, bound.scale) for value in bound.values]
    clamped = [min(max(value, x.low - 1), x.high + 1) for value in values]
    return x.with_scale(1), constant(x.circuit, clamped, bound.shape)


def not_(a: Array) -> Array:
    return Array(1 - a.wire, a.shape, 0, 1)


def and_(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return a.cached(("and", b), lambda: Array(left * right, shape, 0, 1))


def or_(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return Array(left + right - and_(a, b).wire, shape, 0, 1)


def xor(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return Array(left + right - and_(a, b).wire * 2, shape, 0, 1)


def where(condition: Array, a: Array, b: Array) -> Array:
    shape = common_shape(condition.shape, a.shape, b.shape)
    a, b = aligned(a, b)
    chosen, x, y = (broadcast(array, shape).wire for array in (condition, a, b))
    return a.with_bounds(y + chosen * (x - y), min(a.low, b.low), max(a.high, b.high), shape)


def maximum(a: Array, b: Array) -> Array:
    if a.low * b.scale >= b.high * a.scale and a.shape == common_shape(a.shape, b.shape):
        return a
    a, b = aligned(a, b)
    chosen = where(less(a, b), b, a)
    return chosen.with_bounds(chosen.wire, max(a.low, b.low), max(a.high, b.high))


def joined_shape(shapes: list[Shape]) -> Shape:
    first = shapes[0]
    if not all(shape and shape[1:] == first[1:] for shape in shapes):
        raise InvalidInput("the operands must have a first axis, and the same shape after it.")
    joined = (sum(shape[0] for shape in shapes), *first[1:])
    size_of(joined)
    return joined


def concatenate(*arrays: Array) -> Array:
    """Concatenate along the first axis."""
    shape, parts = joined_shape([array.shape for array in arrays]), aligned(*arrays)
    wire = parts[0].circuit.join([part.wire for part in parts])
    return parts[0].with_bounds(wire, min(part.low for part in parts), max(part.high for part in parts), shape)
