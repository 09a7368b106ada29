"""The `tm.*` functions on secrets. If all their arguments are public, they behave as NumPy's do."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.exact.noise import coins
from triplemint.online.frontend import missing
from triplemint.online.frontend.indexing import axis_of, public_int
from triplemint.online.frontend.operands import constant_value, find_secret
from triplemint.online.frontend.secret_base import SecretBase
from triplemint.online.frontend.trace import Trace, Traced
from triplemint.online.io.json_fields import integer_to_json


class Top(NamedTuple):
    values: Any
    indices: Any


def secrets(*values: Any) -> list[SecretBase]:
    """Return the values as secrets of one program, or an empty list if all are public."""
    first = find_secret(*values)
    return [] if first is None else [first.lift(value) for value in values]


def _elementwise(op: str, public: Any, *values: Any) -> Any:
    operands = secrets(*values)
    return operands[0].apply(op, *operands) if operands else public(*values)


def where(condition: Any, a: Any, b: Any) -> Any:
    """Return `a` where the condition's bit is 1, and `b` where it is 0. Both are always computed."""
    return _elementwise("where", np.where, condition, a, b)


def maximum(a: Any, b: Any) -> Any:
    return _elementwise("maximum", np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    return _elementwise("minimum", np.minimum, a, b)


def sqrt(x: Any) -> Any:
    """Return the square root. That of a negative secret is undefined."""
    return _elementwise("sqrt", np.sqrt, x)


def exp(x: Any) -> Any:
    """Return e^x. That of a secret is undefined if it is too large for the secret's type."""
    for secret in secrets(x):
        return secret.exp()
    return np.exp(x)


def log(x: Any) -> Any:
    """Return the natural logarithm. That of a secret is undefined unless the secret is positive."""
    return _elementwise("log", np.log, x)


def sigmoid(x: Any) -> Any:
    """Return the logistic function, 1 / (1 + e^−x)."""
    return _elementwise("sigmoid", lambda public: np.exp(-np.logaddexp(0, np.negative(public))), x)


def tanh(x: Any) -> Any:
    for secret in secrets(x):
        return 2 * sigmoid(2 * secret) - 1
    return np.tanh(x)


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
    along = axis_of(axis, first.ndim)
    for part in parts:
        if part.ndim != first.ndim or any(part.shape[k] != n for k, n in enumerate(first.shape) if k != along):
            raise InvalidInput(
                f"the shapes {first.shape} and {part.shape} cannot be joined along axis {along}.",
                hint="make all the other axes equal; x[:, None] turns a vector into a column.",
            )
    return first.apply("concatenate", *(part.swapaxes(0, along) for part in parts)).swapaxes(0, along)


def stack(arrays: Iterable[Any], axis: Any = 0) -> Any:
    given = list(arrays)
    for joined in secrets(given):
        order = list(range(1, joined.ndim))
        order.insert(axis_of(axis, joined.ndim), 0)
        return joined.transpose(order)
    return np.stack(given, axis)


def sort(x: Any, axis: Any = -1) -> Any:
    """Sort in ascending order."""
    for array in secrets(x):
        array, along = (array.ravel(), 0) if axis is None else (array, axis_of(axis, array.ndim))
        return array.apply("sort", array.swapaxes(0, along)).swapaxes(0, along)
    return np.sort(x, axis)


def beyond(x: SecretBase) -> int:
    """Return a public number that is larger than any magnitude of the secret."""
    return math.ceil(x.trace.value(x.number).magnitude) + 1


def argsort(x: SecretBase, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> SecretBase:
    """Return the indices that would sort a secret. Equal values keep their order, whatever `kind` is asked for.

    The indices do not count padding. Missing cells come last, as in NumPy.
    """
    if missing.masks_of(x):
        x = x.apply("where", missing.present(x), missing.ignored(x), beyond(x))
    x, along = (x.ravel(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    return x.apply("sort", x.swapaxes(0, along), indices=True).swapaxes(0, along)


def top_k(x: Any, k: int, axis: Any = -1) -> Top:
    """Return the k largest `values`, largest first, and their `indices`. Equal values keep their order."""
    count = public_int(k, "k")
    for array in secrets(x):
        along = axis_of(axis, array.ndim)
        rows = array.swapaxes(0, along)
        values, indices = rows.apply("top_k", rows, k=count), rows.apply("top_k", rows, k=count, indices=True)
        return Top(values.swapaxes(0, along), indices.swapaxes(0, along))
    positions = np.take(np.argsort(-np.asarray(x, dtype=object), axis, kind="stable"), range(count), axis)
    return Top(np.take_along_axis(np.asarray(x), positions, axis), positions)


def record_laplace(trace: Trace, shape: list[int], scale: Any) -> int:
    """Record discrete Laplace noise, as a fixed function of random bits that no party knows."""
    if isinstance(scale, Traced) or (number := constant_value(scale)) is None:
        raise InvalidInput("the scale of the noise must be one public number.", hint="write p.laplace(shape, 1 / 0.5).")
    exact = Fraction(number)
    trace.lengths.match(tuple(shape))
    bits = trace.record("random_bits", shape=[coins(exact).bits, *shape])
    fields = {"scale": integer_to_json(exact.numerator), "denominator": integer_to_json(exact.denominator)}
    trace.noise.draws.add(trace.identity(drawn := trace.record("laplace", args=[bits], **fields)))
    return drawn
