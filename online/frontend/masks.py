"""Validity masks, and the recording of operations without regard to them."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.online.frontend.trace import Trace, Traced, ValidBits, ValidityMask
from triplemint.online.io.shapes import Shape, broadcast_strides, padded_shape, positions, strides_of


def new_mask(bits: Traced, shape: Shape, numbers: Indices | None = None, *, zeroed: bool = False) -> ValidityMask:
    numbers = np.arange(math.prod(shape)).reshape(shape) if numbers is None else numbers
    return ValidityMask(bits.number, bits.trace.identity(bits.number), trimmed(numbers), zeroed)


def trimmed(numbers: Indices) -> Indices:
    """Drop the leading axes of length 1, which broadcasting adds anyway."""
    shape = np.shape(numbers)
    return np.reshape(numbers, shape[next((k for k, n in enumerate(shape) if n != 1), len(shape)) :])


def with_masks(x: Traced, masks: Sequence[ValidityMask]) -> Traced:
    return Traced(x.trace, x.number, tuple({each.key: each for each in masks}.values()))


def varies(mask: ValidityMask, x: Traced, axes: Sequence[int]) -> bool:
    """Return whether the mask varies along any of these axes. A single row has no known axis, so it always does."""
    lengths = padded_shape(mask.shape, len(x.dimensions))
    return mask.row_numbers.size == 1 or any(lengths[axis] > 1 for axis in axes)


def is_one_row(numbers: Indices, shape: Shape) -> bool:
    """Return whether an array of this shape holds the contents of one row, rather than a list of rows."""
    return bool(np.min(numbers) == np.max(numbers)) and (np.size(numbers) > 1 or 1 not in shape)


def is_identity(chosen: Indices, size: int) -> bool:
    return np.array_equal(chosen, np.arange(size))


def is_valid_bits(x: Traced, mask: ValidityMask, *, real: bool) -> bool:
    """Return whether x is this mask's `valid` bits or, if not `real`, their negation."""
    own = x.validity or ValidBits(x.trace.identity(x.number), True)
    return own == ValidBits(mask.identity, real) and padded_shape(mask.shape, len(x.dimensions)) == x.dimensions


def is_zeroed(x: Traced, mask: ValidityMask) -> bool:
    return any(own.zeroed and own.key == mask.key for own in x.masks) or is_valid_bits(x, mask, real=True)


def all_of(trace: Trace, masks: Sequence[ValidityMask]) -> Traced:
    """Return the AND of the masks' bits."""
    return reduce(lambda a, b: record("and", a, b), (reshaped(Traced(trace, m.bits), m.shape) for m in masks))


def record(op: str, *operands: Traced, **fields: Any) -> Traced:
    trace = operands[0].trace
    return Traced(trace, trace.record(op, args=[x.number for x in operands], **fields))


def integer(trace: Trace, value: int) -> Traced:
    return Traced(trace, trace.record("constant", shape=[], values=[value]))


def broadcast(x: Traced, shape: Shape) -> Traced:
    if shape == x.dimensions:
        return x
    return record("view", x, offset=0, shape=list(shape), strides=list(broadcast_strides(x.dimensions, shape)))


def taken(x: Traced, chosen: Indices) -> Traced:
    """Select elements by position. Evenly spaced ones are recorded as a view, whose JSON is far shorter."""
    flat, shape = chosen.ravel(), chosen.shape
    strides = tuple(int(flat[step] - flat[0]) if n > 1 else 0 for n, step in zip(shape, strides_of(shape), strict=True))
    if np.array_equal(flat, positions(int(flat[0]), shape, strides)):
        return record("view", x, offset=int(flat[0]), shape=list(shape), strides=list(strides))
    return record("take", x, shape=list(shape), indices=flat.tolist())


def reshaped(x: Traced, shape: Shape) -> Traced:
    if shape == x.dimensions:
        return x
    return record("view", x, offset=0, shape=list(shape), strides=list(strides_of(shape)))


def swapped_with_first(x: Traced, axis: int) -> Traced:
    order = [{0: axis, axis: 0}.get(k, k) for k in range(len(x.dimensions))]
    shape, strides = ([values[k] for k in order] for values in (x.dimensions, strides_of(x.dimensions)))
    return record("view", x, offset=0, shape=shape, strides=strides) if axis else x
