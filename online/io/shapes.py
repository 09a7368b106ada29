"""Arithmetic on the shapes and strides of row-major arrays, with NumPy's broadcasting rules."""

import math
from collections.abc import Sequence

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.common.errors import InvalidInput
from triplemint.online.io.limits import MAX_AXES, MAX_ELEMENTS, check_limit

Shape = tuple[int, ...]


def size_of(shape: Shape) -> int:
    """Return the number of elements. Raise `TooLarge` if the shape exceeds a limit."""
    check_limit(len(shape), MAX_AXES, "axes in one array")
    check_limit(math.prod(length or 1 for length in shape), MAX_ELEMENTS, "elements in one array")
    return math.prod(shape)


def strides_of(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def positions(offset: int, shape: Shape, strides: Shape) -> Indices:
    """Return offset + Σ index·stride for every index of `shape`, in row-major order."""
    result = np.array([offset], dtype=np.int64)
    for length, stride in zip(shape, strides, strict=True):
        result = (result[:, None] + np.arange(length, dtype=np.int64) * stride).ravel()
    return result


def companion_positions(companion: Shape, source: Shape, chosen: Indices, shape: Shape) -> Indices:
    """Map the `chosen` elements of `source`, arranged as `shape`, to positions in an array that broadcasts to it.

    An axis along which the position is constant gets length 1, so that elements which were shared stay shared.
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
    """Return whether an array that broadcasts to `shape` has more than one element along any of these axes."""
    return any(padded_shape(companion, len(shape))[axis] != 1 for axis in axes)


def padded_shape(shape: Shape, rank: int) -> Shape:
    """Return the shape with the leading axes of length 1 that broadcasting would add."""
    return (1,) * (rank - len(shape)) + shape


def common_shape(*shapes: Shape) -> Shape:
    """Return the shape that NumPy would broadcast these to."""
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
    """Return the strides of the view that broadcasts `source` to `shape`."""
    strides = (0 if length == 1 else step for length, step in zip(source, strides_of(source), strict=True))
    return (0,) * (len(shape) - len(source)) + tuple(strides)
