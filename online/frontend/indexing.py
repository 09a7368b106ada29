"""Translate NumPy's shapes, axes and indices into the fields of operations."""

import math
import operator
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend.operands import find_secret
from triplemint.online.frontend.trace import Traced
from triplemint.online.io.shapes import Shape, strides_of

INDEX_HINT = (
    "for x[bits] on a column of a table t write t[bits].x; "
    "for x[i] with a secret i write (np.arange(len(x)) == i) @ x; for x[bits].sum() write tm.where(bits, x, 0).sum(), "
    "and for x[bits].mean() write np.average(x, weights=bits)."
)


def public_int(value: Any, what: str) -> int:
    """Return a public integer. `what` names it in the error that anything else raises."""
    if isinstance(value, Traced):
        raise InvalidInput(f"{what} must be public.", hint="write a number, or take one as a parameter of the program.")
    try:
        return operator.index(value)
    except TypeError:
        raise InvalidInput(
            f"{what} must be an integer, not a {type(value).__name__}.", hint="write a whole number."
        ) from None


def public_ints(values: Any, what: str) -> list[int]:
    """Return a list of public integers, given one or several."""
    several = isinstance(values, tuple | list | range | set) or (isinstance(values, np.ndarray) and values.ndim)
    return [public_int(value, what) for value in (values if several else [values])]


def axis_of(axis: Any, rank: int) -> int:
    number = public_int(axis, "an axis")
    if not -rank <= number < rank:
        hint = f"use an axis from 0 to {rank - 1}." if rank else "leave the axis out."
        raise InvalidInput(f"there is no axis {number} in an array of {rank} axes.", hint=hint)
    return number % rank


def axes_of(axis: Any, rank: int) -> list[int]:
    axes = list(range(rank)) if axis is None else [axis_of(number, rank) for number in public_ints(axis, "an axis")]
    if len(set(axes)) != len(axes):
        raise InvalidInput("an axis is named twice.", hint="name each axis once.")
    return axes


def reshaped(shape: Shape, lengths: list[int]) -> Shape:
    """Return the shape that `reshape` gives, with a length of -1 resolved."""
    size, known = math.prod(shape), math.prod(length for length in lengths if length != -1)
    result = tuple(size // known if length == -1 and known else length for length in lengths)
    if lengths.count(-1) > 1 or math.prod(result) != size or any(length < 0 for length in result):
        raise InvalidInput(
            f"the shape {shape} cannot become {tuple(lengths)}.",
            hint=f"give lengths whose product is {size}; one of them may be -1.",
        )
    return result


def selection(shape: Shape, key: Any) -> tuple[str, dict[str, Any]]:
    """Return the operation that gives `array[key]`, and its fields."""
    items = key if isinstance(key, tuple) else (key,)
    parts = ([item.start, item.stop, item.step] if isinstance(item, slice) else item for item in items)
    if find_secret(*parts) is not None:
        raise InvalidInput(
            "a secret cannot be an index: the shape and position of the selection would reveal it.",
            hint=INDEX_HINT,
        )
    if all(item is None or item is ... or type(item) in (int, slice) or isinstance(item, np.integer) for item in items):
        return "view", _basic(shape, items)
    try:
        chosen = np.arange(math.prod(shape)).reshape(shape)[key]
    except (IndexError, ValueError) as problem:
        raise InvalidInput(
            f"this index does not fit the shape {shape}: {problem}.",
            hint="index with integers, slices, or public arrays of integers or booleans.",
        ) from None
    return "take", {"shape": list(chosen.shape), "indices": chosen.ravel().tolist()}


def by_axis(shape: Shape, key: Any) -> list[Any]:
    """Return the items of a valid index, one for each leading axis."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        is_mask = not isinstance(item, slice) and np.asarray(item).dtype == bool
        items += [slice(None)] * np.ndim(item) if is_mask else [] if item is None else [item]
    for at, item in enumerate(items):
        if item is ...:
            return [*items[:at], *[slice(None)] * (len(shape) - len(items) + 1), *items[at + 1 :]]
    return items


def starts_from_end(item: Any) -> bool:
    return bool(min(item.start or 0, item.step or 0) < 0 if isinstance(item, slice) else np.any(np.less(item, 0)))


def with_item(key: Any, old: slice, new: slice) -> Any:
    """Return the index with one of its slices replaced."""
    return tuple(new if item is old else item for item in key) if isinstance(key, tuple) else new


def _basic(shape: Shape, items: tuple[Any, ...]) -> dict[str, Any]:
    """Return the fields of the view for NumPy's basic indexing."""
    omitted = len(shape) - sum(item is not None and item is not ... for item in items)
    if omitted < 0 or items.count(...) > 1:
        raise InvalidInput(f"there are too many indices for the shape {shape}.", hint="give at most one per axis.")
    at = items.index(...) if ... in items else len(items)
    axes = zip(shape, strides_of(shape), strict=True)
    offset, lengths, strides = 0, [], []
    for item in (*items[:at], *[slice(None)] * omitted, *items[at + 1 :]):
        length, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            chosen = _sliced(length, item or slice(None))
            offset += chosen.start * stride if chosen else 0
            lengths.append(len(chosen))
            strides.append(chosen.step * stride if len(chosen) > 1 else 0)
        elif -length <= item < length:
            offset += int(item) % length * stride
        else:
            raise InvalidInput(f"index {item} is outside an axis of length {length}.", hint="indices start at 0.")
    return {"offset": offset, "shape": lengths, "strides": strides}


def _sliced(length: int, item: slice) -> range:
    try:
        return range(length)[item]
    except (TypeError, ValueError) as problem:
        raise InvalidInput(f"{problem}.", hint="write start:stop:step with whole numbers.") from None
