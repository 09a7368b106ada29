"""Quantiles and percentiles, also of a secret number of rows."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import functions, padding
from triplemint.online.frontend.indexing import axis_of
from triplemint.online.frontend.operands import exact_constants, find_secret
from triplemint.online.frontend.secret_base import SecretBase


def quantile(x: SecretBase, q: Any, axis: Any = None) -> Any:
    """Interpolate linearly between the sorted values, as NumPy and pandas do by default."""
    return _quantiles(x, _shares(q, 1, "quantile"), axis)


def percentile(x: SecretBase, q: Any, axis: Any = None) -> Any:
    return _quantiles(x, _shares(q, 100, "percentile"), axis)


def _shares(q: Any, whole: int, name: str) -> Any:
    if find_secret(q) is not None:
        raise InvalidInput(f"a {name} must be public.", hint="pass a number or a list of numbers.")
    given = exact_constants(q)
    if not given.size or not all(0 <= number <= whole for number in given.flat):
        raise InvalidInput(f"a {name} is a number from 0 to {whole}.", hint=f"the median is {whole / 2:g}.")
    return np.array(given * Fraction(1, whole), object)


def _quantiles(x: SecretBase, shares: Any, axis: Any) -> Any:
    x, at = (x.ravel(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    x = x.transpose([at, *(k for k in range(x.ndim) if k != at)])
    if not len(x):
        raise InvalidInput("an empty array has no quantile.", hint="give the axis at least one element.")
    rows, column = x.of(padding.forget(functions.sort(x, 0))), (-1,) + (1,) * (x.ndim - 1)
    count = padding.count(x, [0])
    # If the number of real rows is secret, find the quantile for every number, which is free, and then select one.
    lengths = [len(x)] if count is None else range(1, len(x) + 1)

    def interpolated(share: Fraction) -> SecretBase:
        places = [share * (length - 1) for length in lengths]
        lower, upper = (rows[[to_index(place) for place in places]] for to_index in (math.floor, math.ceil))
        weights = np.array([place % 1 for place in places], object).reshape(column)
        candidates = lower * (1 - weights) + upper * weights if weights.any() else lower
        if count is None:
            return x.of(padding.reduced(x, [0], candidates[0]))
        chosen = (candidates * (x.of(count) == np.reshape(lengths, column))).sum(0)
        return x.of(padding.reduced(x, [0], x.apply("defined_if", chosen, x.of(count)[0] > 0)))

    results = [interpolated(share) for share in shares.flat]
    return functions.stack(results).reshape(shares.shape + x.shape[1:]) if shares.ndim else results[0]
