"""Arrays as the compiler knows them, and the operations that only move or add up their elements."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Indices
from triplemint.online.compiler.circuit import PYTHON_WORK, Circuit, Wire
from triplemint.online.limits import MAX_AXES, MAX_ELEMENTS, within

Shape = tuple[int, ...]
T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Cached:
    _derived: dict[Hashable, Any] | None = field(default=None, init=False, repr=False)

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something costly that several operations may need of this object, made once."""
        if self._derived is None:
            self._derived = {}
        if key not in self._derived:
            self._derived[key] = make()
        return cast(T, self._derived[key])


@dataclass(slots=True, eq=False)
class Array(Cached):
    """A wire with a shape and bounds. Elements lie in row-major order.

    A number is its wire's integer divided by `denominator`, and that integer is between `low` and `high`. Masks are
    only as long as these bounds require, so they must hold for every element, whether or not it is ever used.
    A `modular` array is a `tm.Field`, and has no bounds. `values` are the integers of a constant.
    """

    wire: Wire
    shape: Shape
    low: int = 0
    high: int = 0
    denominator: int = 1
    modular: bool = False
    values: Sequence[int] | None = None

    @property
    def size(self) -> int:
        return self.wire.size

    @property
    def circuit(self) -> Circuit:
        return self.wire.circuit

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def is_bit(self) -> bool:
        return self.denominator == 1 and not self.modular and self.low >= 0 and self.high <= 1

    def moved(self, wire: Wire, shape: Shape) -> "Array":
        """Other elements of the same type and range."""
        return Array(wire, shape, self.low, self.high, self.denominator, self.modular)

    def ranged(self, wire: Wire, low: int, high: int, shape: Shape | None = None) -> "Array":
        """Elements of the same type, in another range."""
        shape = self.shape if shape is None else shape
        return self.moved(wire, shape) if self.modular else Array(wire, shape, low, high, self.denominator)

    def over(self, denominator: int) -> "Array":
        """The same integers, over another denominator."""
        return Array(self.wire, self.shape, self.low, self.high, denominator, self.modular, self.values)


def constant(circuit: Circuit, values: Sequence[int], shape: Shape = (), denominator: int = 1) -> Array:
    circuit.charge(PYTHON_WORK * len(values))
    low, high = min(values, default=0), max(values, default=0)
    return Array(circuit.constant(values), shape, low, high, denominator, values=values)


def size_of(shape: Shape) -> int:
    """The number of elements, once the shape is known to be within the limits."""
    within(len(shape), MAX_AXES, "axes in one array")
    within(math.prod(length or 1 for length in shape), MAX_ELEMENTS, "elements in one array")
    return math.prod(shape)


def strides_of(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def positions(offset: int, shape: Shape, strides: Shape) -> Indices:
    """offset + Σ index·stride, for every index of `shape`."""
    result = np.array([offset], dtype=np.int64)
    for length, stride in zip(shape, strides, strict=True):
        result = (result[:, None] + np.arange(length, dtype=np.int64) * stride).ravel()
    return result


def view(array: Array, offset: int, shape: Shape, strides: Shape) -> Array:
    """The elements at `positions`. This covers slicing, reshaping, transposing and broadcasting."""
    size = size_of(shape)
    if not size:
        return array.moved(array.wire.part(0, 0), shape)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    if offset + sum(r for r in reaches if r < 0) < 0 or offset + sum(r for r in reaches if r > 0) >= array.size:
        raise InvalidInput(f"the view reaches outside the {array.size:,} elements of its operand.")
    if all(length == 1 or a == b for length, a, b in zip(shape, strides, strides_of(shape), strict=True)):
        return array.moved(array.wire.part(offset, offset + size), shape)
    return array.moved(array.wire.take(size, lambda: positions(offset, shape, strides)), shape)


def take(array: Array, indices: Indices, shape: Shape) -> Array:
    """The elements at some positions. A constant stays a constant."""
    if array.values is None:
        return array.moved(array.wire.take(len(indices), lambda: indices), shape)
    return constant(array.circuit, [array.values[k] for k in indices.tolist()], shape, array.denominator)


def companion_positions(companion: Shape, source: Shape, chosen: Indices, shape: Shape) -> Indices:
    """Where to look in an array that broadcasts to `source`, for the `chosen` elements of `source` laid out as `shape`.

    An axis along which the answer does not change gets the length 1, so that what was shared stays shared.
    """
    found = np.zeros(len(chosen), np.int64)
    for length, step, source_step in zip(
        companion[::-1], strides_of(companion)[::-1], strides_of(source)[::-1], strict=False
    ):
        if length > 1:
            found += chosen // source_step % length * step
    found = found.reshape(shape)
    for axis in range(len(shape)):
        if (found == (first := found.take([0], axis))).all():
            found = first
    return found


def varies_along(companion: Shape, shape: Shape, axes: Sequence[int]) -> bool:
    """Whether an array that broadcasts to `shape` has more than one element along any of these axes."""
    return any(padded_shape(companion, len(shape))[axis] != 1 for axis in axes)


def padded_shape(shape: Shape, rank: int) -> Shape:
    """A shape with the leading axes that broadcasting would add."""
    return (1,) * (rank - len(shape)) + shape


def reshape(array: Array, shape: Shape) -> Array:
    if shape == array.shape:
        return array
    return Array(array.wire, shape, array.low, array.high, array.denominator, array.modular, array.values)


def transpose(array: Array, axes: Sequence[int]) -> Array:
    strides = strides_of(array.shape)
    return view(array, 0, tuple(array.shape[axis] for axis in axes), tuple(strides[axis] for axis in axes))


def swap_with_first(array: Array, axis: int) -> Array:
    order = list(range(len(array.shape)))
    order[0], order[axis] = axis, 0
    return transpose(array, order)


def common_shape(*shapes: Shape) -> Shape:
    """The shape that NumPy broadcasts to."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(lengths) > 1:
            raise InvalidInput(
                f"the shapes {' and '.join(map(str, shapes))} do not match.",
                hint="make the last axes equal or 1, for example with x[:, None], x.T or x.reshape(…).",
            )
        result.append(lengths.pop() if lengths else 1)
    size_of(tuple(result))
    return tuple(result)


def broadcast_strides(source: Shape, shape: Shape) -> Shape:
    """The strides of the view that broadcasts `source` to `shape`."""
    strides = (0 if length == 1 else step for length, step in zip(source, strides_of(source), strict=True))
    return (0,) * (len(shape) - len(source)) + tuple(strides)


def broadcast(array: Array, shape: Shape) -> Array:
    return array if array.shape == shape else view(array, 0, shape, broadcast_strides(array.shape, shape))


def paired(a: Array, b: Array) -> tuple[Wire, Wire, Shape]:
    """The wires of two arrays, ready for an element-wise gate."""
    shape = common_shape(a.shape, b.shape)
    left, right = (x.wire if x.size == 1 and not x.wire.secret else broadcast(x, shape).wire for x in (a, b))
    return left, right, shape


def sum_over(array: Array, axes: Sequence[int]) -> Array:
    shape = tuple(length for axis, length in enumerate(array.shape) if axis not in axes)
    terms = math.prod(array.shape[axis] for axis in axes)
    kept = iter(strides_of(shape))
    strides = tuple(0 if axis in axes else next(kept) for axis in range(len(array.shape)))
    source = array.shape
    wire = array.wire if terms == 1 else array.wire.fold(math.prod(shape), lambda: positions(0, source, strides))
    return array.ranged(wire, array.low * terms, array.high * terms, shape)
