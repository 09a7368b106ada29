"""The bounds of numbers, and the changes of denominator that keep them within the field."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Array, Shape
from triplemint.online.compiler.circuit import Circuit, Overflow
from triplemint.online.compiler.division import divide_by_constant

# The fraction bits of a quotient of integers.
DEFAULT_FRACTION = 20
# What Python's work on one element of a constant counts as, in field operations.
_CONSTANT_WORK = 128


def nearest(numerator: int, denominator: int) -> int:
    """The nearest integer to a quotient, halves upwards. All rounding is done so: of inputs, constants and results."""
    return (2 * numerator + denominator) // (2 * denominator)


def charge_constant(circuit: Circuit, size: int) -> None:
    circuit.charge(_CONSTANT_WORK * size)


def constant(circuit: Circuit, values: Sequence[int], shape: Shape, denominator: int = 1) -> Array:
    charge_constant(circuit, len(values))
    low, high = min(values, default=0), max(values, default=0)
    return Array(circuit.constant(values), shape, low, high, denominator, values=values)


def snapped(array: Array, fraction: int) -> Array:
    """A constant, rounded to `fraction` bits."""
    assert array.values is not None
    values = [nearest(value << fraction, array.denominator) for value in array.values]
    return constant(array.wire.circuit, values, array.shape, 1 << fraction)


def fraction_of(*arrays: Array) -> int | None:
    """The fraction bits of a result: the most that an operand has."""
    fractions = [array.fraction for array in arrays if array.fraction is not None]
    return max(fractions) if fractions else None if all(array.whole for array in arrays) else DEFAULT_FRACTION


def checked(array: Array) -> Array:
    """Raise `Overflow` unless a number fits the field, with room to compare it and to round it."""
    if array.modular:
        return array
    circuit, denominator = array.wire.circuit, array.denominator
    growth = Fraction(1 << array.fraction, denominator).numerator if array.fraction else 1
    odd = denominator // (denominator & -denominator)
    circuit.require(max(array.magnitude * growth, denominator).bit_length() + 4)
    circuit.require(2 * odd.bit_length() + 26)
    return array


def numbers(*arrays: Array) -> None:
    if any(array.modular for array in arrays):
        raise InvalidInput(
            "a tm.Field has only +, -, * and @: it wraps around, and has no order or size.",
            hint="give the inputs a number type, such as dtype=tm.Int(32) or dtype=tm.Fixed(31, 16).",
        )


def is_modular(*arrays: Array) -> bool:
    """Whether a result is a `tm.Field`, which whole numbers turn into when they meet one."""
    if not any(array.modular for array in arrays):
        return False
    if not all(array.whole for array in arrays):
        raise InvalidInput(
            "a tm.Field cannot be combined with fractions.",
            hint="use whole numbers, or give the inputs dtype=tm.Fixed(31, 16).",
        )
    return True


def aligned(*arrays: Array) -> list[Array]:
    """Arrays brought to one type and one denominator. A constant that is not on their grid is rounded as inputs are."""
    if is_modular(*arrays):
        return [Array(array.wire, array.shape, modular=True) for array in arrays]
    fraction = fraction_of(*arrays)
    if fraction is None:
        return list(arrays)
    grid = _common_denominator([array for array in arrays if array.values is None])
    arrays = tuple(a if a.values is None or grid % a.denominator == 0 else snapped(a, fraction) for a in arrays)
    denominator = _common_denominator(arrays)
    result = []
    for array in arrays:
        factor = denominator // array.denominator
        wire = array.wire * factor
        result.append(Array(wire, array.shape, array.low * factor, array.high * factor, denominator, fraction))
    return result


def _common_denominator(arrays: Sequence[Array]) -> int:
    denominator = 1
    for array in arrays:
        denominator = math.lcm(denominator, array.denominator)
        array.wire.circuit.require(denominator.bit_length())
    return denominator


def rounded(array: Array, fraction: int) -> Array:
    """The nearest multiples of 2^−fraction. However often it is asked for, it is paid for once."""

    def make() -> Array:
        source = array if array.values is None else snapped(array, fraction)
        up, down = Fraction(1 << fraction, source.denominator).as_integer_ratio()
        low, high = source.low * up + down // 2, source.high * up + down // 2
        wire = divide_by_constant(source.wire * up + down // 2, low, high, down)
        return checked(Array(wire, array.shape, low // down, high // down, 1 << fraction, fraction))

    return array.derived(("rounded", fraction), make)


def shown(array: Array) -> Array:
    """A value with exactly the fraction bits of its type. More would tell more than the type says."""
    fraction = fraction_of(array)
    return checked(array) if fraction is None else rounded(array, fraction)


def rounding_if_needed(operation: Callable[..., Array], operands: Sequence[Array]) -> Array:
    """Apply an operation exactly. Only if the field is too small for that are its operands rounded first."""
    try:
        return checked(operation(*operands))
    except Overflow:
        shorter = [a if a.fraction is None or (1 << a.fraction) % a.denominator == 0 else shown(a) for a in operands]
        if shorter == list(operands):
            raise
        return checked(operation(*shorter))
