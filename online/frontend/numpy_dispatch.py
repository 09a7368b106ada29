"""NumPy's functions on secrets, each expressed through the operations that secrets have."""

import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.exact import series
from triplemint.online.frontend import functions, linalg, padding
from triplemint.online.frontend.descriptive import counting, covariance, quantiles
from triplemint.online.frontend.functions import concatenate, secrets, stack
from triplemint.online.frontend.indexing import axis_of, public_int, public_ints, starts_from_end
from triplemint.online.frontend.operands import exact_constants
from triplemint.online.frontend.secret_base import SecretBase
from triplemint.online.io.dtypes import Bit, Fixed
from triplemint.online.io.shapes import broadcast_strides, common_shape, size_of

_HINT = "build it from arithmetic, comparisons and tm.where; docs/guide/programs.md lists what secrets can do."


def call_ufunc(secret: SecretBase, ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    # `public += secret` names its left side as `out`. Python rebinds that name to the result.
    if "out" in options and options["out"][0] is inputs[0]:
        del options["out"]
    if ufunc not in _UFUNCS or method not in ("__call__", "outer") or options:
        name = ufunc.__name__ + f".{method}" * (method != "__call__") + "".join(f" with {key}=" for key in options)
        raise InvalidInput(f"np.{name} does not work on secrets.", hint=_HINT)
    first, *others = inputs
    if method == "__call__" and ufunc in (np.add, np.divide) and isinstance(first, Real):
        # The secret's reflected operator recognises a sigmoid by its public 1.
        return (secret.__radd__ if ufunc is np.add else secret.__rtruediv__)(first)
    first = secret.lift(first)
    if method == "outer":
        first = first.reshape(first.shape + (1,) * secret.lift(others[0]).ndim)
    return _UFUNCS[ufunc](first, *others)


def call_function(secret: SecretBase, function: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if function not in _FUNCTIONS:
        name = f"{function.__module__}.{function.__name__}".replace("numpy", "np")
        raise InvalidInput(f"{name} does not work on secrets.", hint=_HINT)
    implementation = _FUNCTIONS[function]
    if args and function not in _TAKE_LISTS:
        args = (secret.lift(args[0]), *args[1:])
    try:
        inspect.signature(implementation).bind(*args, **options)
    except TypeError as problem:
        raise InvalidInput(f"np.{function.__name__} on secrets: {problem}.", hint=_HINT) from None
    return implementation(*args, **options)


def _selecting(function: Callable[..., Any], fills: bool = False) -> Callable[..., Any]:
    """Adapt a function that only selects elements or, if `fills`, adds zeros. It is run on their 1-based positions."""

    def move(x: SecretBase, *args: Any, **options: Any) -> Any:
        if fills and x.ndim == 1:
            size_of((x.size + sum(abs(public_int(k, "k")) for k in (*args, *options.values())),) * 2)
        positions = function(np.arange(1, x.size + 1).reshape(x.shape), *args, **options)
        if fills:
            return concatenate([[0], x.ravel()])[positions]
        return [x.ravel()[part - 1] for part in positions] if isinstance(positions, list) else x.ravel()[positions - 1]

    return move


def _reshaping(function: Callable[..., Any]) -> Callable[..., SecretBase]:
    """Adapt a function that only adds axes of length 1."""
    return lambda x, *args, **options: x.reshape(function(np.broadcast_to(0, x.shape), *args, **options).shape)


def _broadcast_to(x: SecretBase, shape: Any) -> SecretBase:
    lengths = tuple(public_ints(shape, "a length"))
    if common_shape(x.shape, lengths) != lengths:
        raise InvalidInput(f"the shape {x.shape} cannot be broadcast to {lengths}.", hint="only axes of length 1 grow.")
    return x.apply("view", x, offset=0, shape=list(lengths), strides=list(broadcast_strides(x.shape, lengths)))


def _tile(x: SecretBase, reps: Any) -> SecretBase:
    size_of((x.size, math.prod(public_ints(reps, "a count"))))
    return x.ravel()[np.tile(np.arange(x.size).reshape(x.shape), reps)]


def _repeat(x: SecretBase, repeats: Any, axis: Any = None) -> SecretBase:
    x, at = (x.ravel(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    counts = public_ints(repeats, "a count")
    size_of((sum(counts) * (x.shape[at] if len(counts) == 1 else 1), *x.shape[:at], *x.shape[at + 1 :]))
    return x.swapaxes(0, at)[np.arange(x.shape[at]).repeat(counts)].swapaxes(0, at)


def _moveaxis(x: SecretBase, source: Any, destination: Any) -> SecretBase:
    order = list(range(x.ndim))
    order.insert(axis_of(destination, x.ndim), order.pop(axis_of(source, x.ndim)))
    return x.transpose(order)


def _hstack(arrays: Sequence[Any]) -> Any:
    parts = [part if part.ndim else part[None] for part in secrets(*arrays)]
    return concatenate(parts, int(parts[0].ndim > 1))


def _vstack(arrays: Sequence[Any]) -> Any:
    return concatenate([part if part.ndim > 1 else part.reshape(1, part.size) for part in secrets(*arrays)])


def _column_stack(arrays: Sequence[Any]) -> Any:
    return concatenate([part if part.ndim > 1 else part.reshape(part.size, 1) for part in secrets(*arrays)], 1)


def _diff(x: SecretBase, n: int = 1, axis: Any = -1) -> SecretBase:
    rows = x.swapaxes(0, axis)
    for _ in range(min(n, len(rows))):
        rows = rows[1:] - rows[:-1]
    return rows.swapaxes(0, axis)


def _median(x: SecretBase, axis: Any = None) -> Any:
    x, at = (x.ravel(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    x = _moveaxis(x, at, 0)
    rows: SecretBase = functions.sort(x, 0)
    if (count := padding.count(x, [0])) is None:
        middle = rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1]
        needs_no_mean = len(middle) == 1 and isinstance(x.dtype, Fixed)
        return x.of(padding.reduced(x, [0], middle[0] if needs_no_mean else middle.mean(0)))
    # Row i is the lower of the middle two of 2i + 1 or 2i + 2 real rows, and the upper of 2i or 2i + 1.
    half = len(rows) // 2 + 1
    is_count = x.of(count) == np.arange(2 * half + 1).reshape(-1, *[1] * (x.ndim - 1))
    lower, upper = is_count[1::2] ^ is_count[2::2], is_count[:-1:2] ^ is_count[1::2]
    middle = x.of(padding.forget(rows))[:half]
    mean = ((middle * lower).sum(0) + (middle * upper).sum(0)) / 2
    return x.of(padding.reduced(x, [0], x.apply("defined_if", mean, ~is_count[0])))


def _average(x: SecretBase, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return x.mean(axis)
    # Public weights are added up here, as dividing by a constant is far cheaper.
    given: Any = x.lift(weights) if secrets(weights) or x.masks else exact_constants(weights)
    if given.shape != x.shape and axis is not None:
        given = given.reshape([-1 if k == axis_of(axis, x.ndim) else 1 for k in range(x.ndim)])
    weighted, counted = x * given, np.broadcast_to(given, x.shape)
    total = weighted.sum(axis)
    return total / (x.of(padding.like(weighted, x.lift(counted))) if weighted.masks else counted).sum(axis)


def _filled_like(value: int) -> Callable[[SecretBase], Any]:
    """Adapt `np.zeros_like` or `np.ones_like`. The result is public, unless it must carry a column's padding."""

    def make(x: SecretBase) -> Any:
        array = np.full(x.shape, value, np.float64 if isinstance(x.dtype, Fixed) else np.int64)
        return x.of(padding.like(x, x.lift(array))) if x.masks else array

    return make


def _forwards_only(function: Callable[..., Any], *, with_indices: bool = False) -> Callable[..., Any]:
    """Adapt a function that counts from the end, always or for negative indices, so that it refuses padded rows."""

    def move(x: SecretBase, *args: Any, **options: Any) -> Any:
        indices = next(iter(args), options.get("indices", options.get("obj", 0)))
        if x.masks and (not with_indices or starts_from_end(indices)):
            for axis in range(x.ndim):
                padding.require_forwards(x, axis, f"np.{function.__name__}")
        return _selecting(function)(x, *args, **options)

    return move


def _logical(combine: Callable[..., SecretBase]) -> Callable[..., SecretBase]:
    return lambda *operands: combine(*(operand.astype(Bit) for operand in secrets(*operands)))


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.matmul: operator.matmul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.divmod: divmod,
    np.power: operator.pow,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: abs,
    np.fabs: abs,
    np.sign: lambda x: (x > 0) - (x < 0),
    np.square: lambda x: x * x,
    np.sqrt: functions.sqrt,
    np.exp: functions.exp,
    np.exp2: lambda x: 2**x,
    np.expm1: lambda x: functions.exp(x) - 1,
    np.log: functions.log,
    np.log2: lambda x: functions.log(x) / series.LN2,
    np.log10: lambda x: functions.log(x) / series.ln(Fraction(10)),
    np.log1p: lambda x: functions.log(1 + x),
    np.tanh: functions.tanh,
    np.rint: round,
    np.floor: lambda x: x // 1,
    np.ceil: lambda x: -(-x // 1),
    np.maximum: functions.maximum,
    np.minimum: functions.minimum,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: operator.invert,
    np.logical_and: _logical(operator.and_),
    np.logical_or: _logical(operator.or_),
    np.logical_xor: _logical(operator.xor),
    np.logical_not: _logical(operator.invert),
}
_TAKE_LISTS: dict[Any, Callable[..., Any]] = {
    np.concatenate: concatenate,
    np.stack: stack,
    np.hstack: _hstack,
    np.vstack: _vstack,
    np.column_stack: _column_stack,
}
_METHODS = "sum mean var std prod all any max min argmax argmin cumsum dot ravel squeeze swapaxes copy round"
_SELECTING = (np.fliplr, np.diagonal, np.split, np.array_split)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **_TAKE_LISTS,
    **{getattr(np, name): getattr(SecretBase, name) for name in _METHODS.split()},
    **{function: _selecting(function) for function in _SELECTING},
    **{function: _forwards_only(function, with_indices=True) for function in (np.take, np.delete)},
    **{function: _forwards_only(function) for function in (np.flip, np.flipud, np.roll)},
    **{function: _selecting(function, fills=True) for function in (np.diag, np.tril, np.triu)},
    np.amax: SecretBase.max,
    np.amin: SecretBase.min,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x, axis=None: x.size if axis is None else x.shape[axis],
    np.reshape: lambda x, shape: x.reshape(shape),
    np.transpose: lambda x, axes=None: x.transpose(axes),
    np.moveaxis: _moveaxis,
    np.expand_dims: _reshaping(np.expand_dims),
    np.atleast_1d: lambda x: x if x.ndim else x[None],
    np.atleast_2d: lambda x: x if x.ndim > 1 else x.reshape(1, x.size),
    np.broadcast_to: _broadcast_to,
    np.tile: _tile,
    np.repeat: _repeat,
    np.append: lambda x, values, axis=None: concatenate([x, values], axis),
    np.zeros_like: _filled_like(0),
    np.ones_like: _filled_like(1),
    np.where: functions.where,
    np.clip: lambda x, a_min=None, a_max=None: x.clip(a_min, a_max),
    np.sort: functions.sort,
    np.argsort: functions.argsort,
    np.around: SecretBase.round,
    np.isin: counting.isin,
    np.quantile: quantiles.quantile,
    np.percentile: quantiles.percentile,
    np.cov: covariance.cov,
    np.corrcoef: covariance.corrcoef,
    np.histogram: counting.histogram,
    np.median: _median,
    np.average: _average,
    np.count_nonzero: lambda x, axis=None: x.astype(Bit).sum(axis),
    np.diff: _diff,
    np.linalg.solve: linalg.solve,
    np.linalg.inv: linalg.inv,
    np.outer: lambda x, y: x.reshape(x.size, 1) * x.lift(y).ravel(),
    np.trace: lambda x, offset=0: _selecting(np.diagonal)(x, offset).sum(-1),
}
