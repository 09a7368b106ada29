"""Comparisons, operations on bits, and choosing and joining arrays."""

from collections.abc import Callable

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arithmetic import subtract
from triplemint.online.compiler.arrays import Array, broadcast, common_shape, paired, size_of
from triplemint.online.compiler.bits import is_negative, is_zero
from triplemint.online.compiler.rounding import aligned, constant, numbers, snapped


def less(a: Array, b: Array) -> Array:
    numbers(a, b)
    if a.is_bit and b.is_bit:
        return both(invert(a), b)
    if b.values is not None:
        a, b = _on_grid(a, b, lambda value, unit: -(-value // unit))
    elif a.values is not None:
        b, a = _on_grid(b, a, lambda value, unit: value // unit)
    d = subtract(a, b)
    return Array(is_negative(d.wire, d.low, d.high), d.shape, 0, 1)


def equal(a: Array, b: Array) -> Array:
    numbers(a, b)
    if a.values is not None:
        a, b = b, a
    if b.values is not None:
        never = a.high + 1
        a, b = _on_grid(a, b, lambda value, unit: never if value % unit else value // unit)
    d = subtract(a, b)
    return Array(is_zero(d.wire, d.low, d.high), d.shape, 0, 1)


def _on_grid(x: Array, bound: Array, to_whole: Callable[[int, int], int]) -> tuple[Array, Array]:
    """The integers behind x, and integers that compare with them as the constant `bound` does with x.

    Beside a fixed-point value a constant is rounded as an input is, so that an input of 10.2 equals 10.2.
    """
    if x.fraction is not None and x.denominator == 1 << x.fraction:
        bound = snapped(bound, x.fraction)
    assert bound.values is not None
    values = [to_whole(value * x.denominator, bound.denominator) for value in bound.values]
    clamped = [min(max(value, x.low - 1), x.high + 1) for value in values]
    return Array(x.wire, x.shape, x.low, x.high), constant(x.wire.circuit, clamped, bound.shape)


def _bits(*arrays: Array) -> None:
    if not all(array.is_bit for array in arrays):
        raise InvalidInput(
            "&, |, ^, ~ and the condition of tm.where take bits, and this may be another number.",
            hint="compare first, with brackets: (x > 0) & (y != 0); or give the input dtype=tm.Bit.",
        )


def invert(a: Array) -> Array:
    _bits(a)
    return Array(1 - a.wire, a.shape, 0, 1)


def both(a: Array, b: Array) -> Array:
    _bits(a, b)
    left, right, shape = paired(a, b)
    return a.derived(("and", b), lambda: Array(left * right, shape, 0, 1))


def either(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return Array(left + right - both(a, b).wire, shape, 0, 1)


def differing(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    return Array(left + right - both(a, b).wire * 2, shape, 0, 1)


def where(condition: Array, a: Array, b: Array) -> Array:
    _bits(condition)
    shape = common_shape(condition.shape, a.shape, b.shape)
    a, b = aligned(a, b)
    chosen, x, y = (broadcast(array, shape).wire for array in (condition, a, b))
    return a.ranged(y + chosen * (x - y), min(a.low, b.low), max(a.high, b.high), shape)


def maximum(a: Array, b: Array) -> Array:
    return _extreme(a, b, max)


def minimum(a: Array, b: Array) -> Array:
    return _extreme(a, b, min)


def _extreme(a: Array, b: Array, pick: Callable[[int, int], int]) -> Array:
    """Unlike `where`, this knows that the result lies between the picks of the bounds. So clipping narrows a type."""
    b_larger = a.derived(("less", b), lambda: less(*aligned(a, b)))
    a, b = aligned(a, b)
    chosen = where(b_larger, b, a) if pick is max else where(b_larger, a, b)
    return chosen.ranged(chosen.wire, pick(a.low, b.low), pick(a.high, b.high))


def concatenate(*arrays: Array) -> Array:
    """Along the first axis."""
    first = arrays[0].shape
    if not all(array.shape and array.shape[1:] == first[1:] for array in arrays):
        raise InvalidInput("the operands must have a first axis, and the same shape after it.")
    shape = (sum(array.shape[0] for array in arrays), *first[1:])
    size_of(shape)
    parts = aligned(*arrays)
    wire = parts[0].wire.circuit.join([part.wire for part in parts])
    return parts[0].ranged(wire, min(part.low for part in parts), max(part.high for part in parts), shape)
