"""The functions of `triplemint` that work on secrets. On public values alone they are NumPy's."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.indexing import axis_of, whole
from triplemint.online.operands import trace_of, traced
from triplemint.online.secret import Secret


class Top(NamedTuple):
    values: Any
    indices: Any


def secrets(*values: Any) -> list[Secret]:
    """The values as arrays of one program; none, if all are public."""
    trace = trace_of(*values)
    return [] if trace is None else [Secret.of(traced(trace, value)) for value in values]


def _elementwise(op: str, public: Any, *values: Any) -> Any:
    operands = secrets(*values)
    return operands[0].apply(op, *operands) if operands else public(*values)


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition's bit is 1, and `b` where it is 0. Both are computed."""
    return _elementwise("where", np.where, condition, a, b)


def maximum(a: Any, b: Any) -> Any:
    return _elementwise("maximum", np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    return _elementwise("minimum", np.minimum, a, b)


def sqrt(x: Any) -> Any:
    """The square root. That of a negative secret is undefined."""
    return _elementwise("sqrt", np.sqrt, x)


def concatenate(arrays: Iterable[Any], axis: Any = 0) -> Any:
    given = list(arrays)
    parts = secrets(*given)
    if not parts:
        return np.concatenate(given, axis)
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    first = parts[0]
    if not all(part.ndim for part in parts):
        raise InvalidInput("scalars have no axis to be joined along.", hint="write tm.stack([a, b, …]).")
    at = axis_of(axis, first.ndim)
    for part in parts:
        if part.ndim != first.ndim or any(part.shape[k] != n for k, n in enumerate(first.shape) if k != at):
            raise InvalidInput(
                f"the shapes {first.shape} and {part.shape} cannot be joined along axis {at}.",
                hint="make all the other axes equal; x[:, None] turns a vector into a column.",
            )
    return first.apply("concatenate", *(part.swapaxes(0, at) for part in parts)).swapaxes(0, at)


def stack(arrays: Iterable[Any], axis: Any = 0) -> Any:
    given = list(arrays)
    for joined in secrets(given):
        order = list(range(1, joined.ndim))
        order.insert(axis_of(axis, joined.ndim), 0)
        return joined.transpose(order)
    return np.stack(given, axis)


def sort(x: Any, axis: Any = -1) -> Any:
    """Ascending."""
    for array in secrets(x):
        array, at = (array.ravel(), 0) if axis is None else (array, axis_of(axis, array.ndim))
        return array.apply("sort", array.swapaxes(0, at)).swapaxes(0, at)
    return np.sort(x, axis)


def top_k(x: Any, k: int, axis: Any = -1) -> Top:
    """The k largest `values`, largest first, and their `indices`. Of equal values the first comes first."""
    count = whole(k, "k")
    for array in secrets(x):
        at = axis_of(axis, array.ndim)
        rows = array.swapaxes(0, at)
        values, indices = rows.apply("top_k", rows, k=count), rows.apply("top_k", rows, k=count, indices=True)
        return Top(values.swapaxes(0, at), indices.swapaxes(0, at))
    places = np.take(np.argsort(-np.asarray(x, dtype=object), axis, kind="stable"), range(count), axis)
    return Top(np.take_along_axis(np.asarray(x), places, axis), places)
