"""The compiler's array type, and the operations that only rearrange or add up elements."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from triplemint.common.algebra.field import Indices
from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import PYTHON_WORK, Circuit, Wire
from triplemint.online.io.shapes import Shape, broadcast_strides, common_shape, positions, size_of, strides_of

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Cacheable:
    _cache: dict[Hashable, Any] | None = field(default=None, init=False, repr=False)

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return `make()`, computed only once for this object and key, so that operations share its gates."""
        if self._cache is None:
            self._cache = {}
        if key not in self._cache:
            self._cache[key] = make()
        return cast(T, self._cache[key])


@dataclass(slots=True, eq=False)
class Array(Cacheable):
    """A wire with a shape and bounds. Elements are in row-major order.

    An element is its wire's integer divided by the public `scale`, and that integer is between `low` and `high`.
    Masks are only as long as these bounds require, so they must hold for every element, even one that is never used. A
    `modular` array is a `tm.Field`, and has no bounds. A constant has its integers in `values`.
    """

    wire: Wire
    shape: Shape
    low: int = 0
    high: int = 0
    scale: int = 1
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
        return self.scale == 1 and not self.modular and self.low >= 0 and self.high <= 1

    def with_wire(self, wire: Wire, shape: Shape) -> "Array":
        """Return an array of other elements, with the same scale and bounds."""
        return Array(wire, shape, self.low, self.high, self.scale, self.modular)

    def with_bounds(self, wire: Wire, low: int, high: int, shape: Shape | None = None) -> "Array":
        """Return an array of other elements, with the same scale and new bounds."""
        shape = self.shape if shape is None else shape
        return self.with_wire(wire, shape) if self.modular else Array(wire, shape, low, high, self.scale)

    def with_scale(self, scale: int) -> "Array":
        """Return the same integers with another scale."""
        return Array(self.wire, self.shape, self.low, self.high, scale, self.modular, self.values)


def constant(circuit: Circuit, values: Sequence[int], shape: Shape = (), scale: int = 1) -> Array:
    circuit.charge_compiler(PYTHON_WORK * len(values))
    low, high = min(values, default=0), max(values, default=0)
    return Array(circuit.constant(values), shape, low, high, scale, values=values)


def view(array: Array, offset: int, shape: Shape, strides: Shape) -> Array:
    """Return the elements at `positions`. This covers slicing, reshaping, transposing and broadcasting."""
    size = size_of(shape)
    if not size:
        return array.with_wire(array.wire.part(0, 0), shape)
    extents = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    if offset + sum(r for r in extents if r < 0) < 0 or offset + sum(r for r in extents if r > 0) >= array.size:
        raise InvalidInput(f"the view reaches outside the {array.size:,} elements of its operand.")
    if all(length == 1 or a == b for length, a, b in zip(shape, strides, strides_of(shape), strict=True)):
        return array.with_wire(array.wire.part(offset, offset + size), shape)
    return array.with_wire(array.wire.take(size, lambda: positions(offset, shape, strides)), shape)


def take(array: Array, indices: Indices, shape: Shape) -> Array:
    """Return the elements at the given flat indices. A constant stays a constant."""
    if array.values is None:
        return array.with_wire(array.wire.take(len(indices), lambda: indices), shape)
    return constant(array.circuit, [array.values[k] for k in indices.tolist()], shape, array.scale)


def reshape(array: Array, shape: Shape) -> Array:
    if shape == array.shape:
        return array
    return Array(array.wire, shape, array.low, array.high, array.scale, array.modular, array.values)


def transpose(array: Array, axes: Sequence[int]) -> Array:
    strides = strides_of(array.shape)
    return view(array, 0, tuple(array.shape[axis] for axis in axes), tuple(strides[axis] for axis in axes))


def swap_with_first(array: Array, axis: int) -> Array:
    order = list(range(len(array.shape)))
    order[0], order[axis] = axis, 0
    return transpose(array, order)


def broadcast(array: Array, shape: Shape) -> Array:
    return array if array.shape == shape else view(array, 0, shape, broadcast_strides(array.shape, shape))


def paired(a: Array, b: Array) -> tuple[Wire, Wire, Shape]:
    """Return the wires of two arrays, broadcast for an element-wise gate, and the result's shape."""
    shape = common_shape(a.shape, b.shape)
    left, right = (x.wire if x.size == 1 and not x.wire.secret else broadcast(x, shape).wire for x in (a, b))
    return left, right, shape


def sum_over(array: Array, axes: Sequence[int]) -> Array:
    shape = tuple(length for axis, length in enumerate(array.shape) if axis not in axes)
    terms = math.prod(array.shape[axis] for axis in axes)
    kept = iter(strides_of(shape))
    strides = tuple(0 if axis in axes else next(kept) for axis in range(len(array.shape)))
    source = array.shape
    wire = array.wire if terms == 1 else array.wire.scatter_add(math.prod(shape), lambda: positions(0, source, strides))
    return array.with_bounds(wire, array.low * terms, array.high * terms, shape)
