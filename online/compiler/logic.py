"""Comparisons of arrays, operations on bits, and choosing and joining arrays."""

from collections.abc import Callable

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arithmetic import aligned, subtract
from triplemint.online.compiler.arrays import Array, Shape, broadcast, common_shape, constant, paired, size_of
from triplemint.online.compiler.bits import is_negative, is_zero


def negative(a: Array) -> Array:
    """The bits a < 0."""
    return a.derived("negative", lambda: Array(is_negative(a.wire, a.low, a.high), a.shape, 0, 1))


def zero(a: Array) -> Array:
    """The bits a = 0."""
    if a.values is not None:
        return constant(a.circuit, [int(value == 0) for value in a.values], a.shape)
    return a.derived("zero", lambda: Array(is_zero(a.wire, a.low, a.high), a.shape, 0, 1))


def absolute(a: Array) -> Array:
    if a.low >= 0:
        return a
    wire = a.wire * (1 - negative(a).wire * 2) if a.high > 0 else -a.wire
    return a.ranged(wire, max(-a.high, 0), a.magnitude)


def less(a: Array, b: Array) -> Array:
    if a.is_bit and b.is_bit:
        return both(invert(a), b)
    if b.values is not None:
        a, b = _on_grid(a, b, lambda value, unit: -(-value // unit))
    elif a.values is not None:
        b, a = _on_grid(b, a, lambda value, unit: value // unit)
    return negative(subtract(a, b))


def equal(a: Array, b: Array) -> Array:
    if a.values is not None:
        a, b = b, a
    if b.values is not None:
        never = a.high + 1
        a, b = _on_grid(a, b, lambda value, unit: never if value % unit else value // unit)
    return zero(subtract(a, b))


def _on_grid(x: Array, bound: Array, to_whole: Callable[[int, int], int]) -> tuple[Array, Array]:
    """The integers behind x, and integers that compare with them exactly as the constant `bound` does with x."""
    assert bound.values is not None
    values = [to_whole(value * x.denominator, bound.denominator) for value in bound.values]
    clamped = [min(max(value, x.low - 1), x.high + 1) for value in values]
    return x.over(1), constant(x.circuit, clamped, bound.shape)


def invert(a: Array) -> Array:
    return Array(1 - a.wire, a.shape, 0, 1)


def both(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return a.derived(("and", b), lambda: Array(left * right, shape, 0, 1))


def either(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return Array(left + right - both(a, b).wire, shape, 0, 1)


def differing(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return Array(left + right - both(a, b).wire * 2, shape, 0, 1)


def where(condition: Array, a: Array, b: Array) -> Array:
    shape = common_shape(condition.shape, a.shape, b.shape)
    a, b = aligned(a, b)
    chosen, x, y = (broadcast(array, shape).wire for array in (condition, a, b))
    return a.ranged(y + chosen * (x - y), min(a.low, b.low), max(a.high, b.high), shape)


def maximum(a: Array, b: Array) -> Array:
    if a.low * b.denominator >= b.high * a.denominator and a.shape == common_shape(a.shape, b.shape):
        return a
    a, b = aligned(a, b)
    chosen = where(less(a, b), b, a)
    return chosen.ranged(chosen.wire, max(a.low, b.low), max(a.high, b.high))


def joined_shape(shapes: list[Shape]) -> Shape:
    first = shapes[0]
    if not all(shape and shape[1:] == first[1:] for shape in shapes):
        raise InvalidInput("the operands must have a first axis, and the same shape after it.")
    joined = (sum(shape[0] for shape in shapes), *first[1:])
    size_of(joined)
    return joined


def concatenate(*arrays: Array) -> Array:
    """Along the first axis."""
    shape, parts = joined_shape([array.shape for array in arrays]), aligned(*arrays)
    wire = parts[0].circuit.join([part.wire for part in parts])
    return parts[0].ranged(wire, min(part.low for part in parts), max(part.high for part in parts), shape)
