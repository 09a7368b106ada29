"""Sums and products, with the bounds of their results."""

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Array, paired


def checked(array: Array) -> Array:
    if not array.modular and array.magnitude.bit_length() >= array.wire.circuit.capacity:
        raise InvalidInput("a number outgrows the field.", hint="compute mod p, with a tm.Field among the operands.")
    return array


def negate(a: Array) -> Array:
    return a.ranged(-a.wire, -a.high, -a.low)


def add(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    if a.modular or b.modular:
        return Array(left + right, shape, modular=True)
    return checked(Array(left + right, shape, a.low + b.low, a.high + b.high))


def subtract(a: Array, b: Array) -> Array:
    return add(a, negate(b))


def multiply(a: Array, b: Array) -> Array:
    left, right, shape = paired(a, b)
    if a.modular or b.modular:
        return Array(left * right, shape, modular=True)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return checked(Array(left * right, shape, min(corners), max(corners)))
