"""Matrices of covariances and correlations."""

from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import functions, padding, row_order
from triplemint.online.frontend.indexing import public_int
from triplemint.online.frontend.secret_base import SecretBase


def cov(x: SecretBase, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> SecretBase:
    """Each pair of variables uses the rows that are real in both, as in pandas."""
    n, products, _ = _moments(_variables(x, y, rowvar))
    correction = int(not bias) if ddof is None else public_int(ddof, "ddof")
    if isinstance(n, int) and n <= correction:
        raise InvalidInput(f"{n} values have no covariance with ddof={correction}.", hint="use more values.")
    freedom = n - correction if isinstance(n, int) or correction < 2 else (n - correction).clip(0)
    return _without_single_axes(products / (n * freedom))


def corrcoef(x: SecretBase, y: Any = None, rowvar: bool = True) -> SecretBase:
    _, products, squares = _moments(_variables(x, y, rowvar))
    # The compiler cannot see that the squares are never negative. Adding 0 makes it take each root now, rather than
    # the roots of their products, which are too wide for most types.
    spreads = functions.sqrt(abs(squares)) + 0
    return _without_single_axes((products / (spreads * spreads.T)).clip(-1, 1))


def _variables(x: SecretBase, y: Any, rowvar: bool) -> SecretBase:
    """Return a matrix with a row for each variable."""
    parts = [x] if y is None else [x, x.lift(y)]
    if any(part.ndim not in (1, 2) or not part.size for part in parts):
        raise InvalidInput("a covariance takes vectors or matrices with some values.", hint="write np.cov(x, y).")
    rows = [part[None] if part.ndim == 1 else part if rowvar else part.T for part in parts]
    if len({row.shape[1] for row in rows}) > 1:
        raise InvalidInput("the variables differ in length.", hint="give each the same number of observations.")
    row_order.require_aligned("mul", rows)
    joined: SecretBase = functions.concatenate(rows) if len(rows) > 1 else rows[0]
    return joined


def _moments(x: SecretBase) -> tuple[Any, SecretBase, SecretBase]:
    """For each pair (a, b) of rows, return n, n·Σab − Σa·Σb and n·Σa² − (Σa)². They broadcast to a matrix."""
    count = padding.count(x, [1])
    if count is None or count.dimensions == (1, 1):
        n: Any = x.shape[1] if count is None else x.of(count)[0, 0]
        sums = x.sum(1, keepdims=True)
        products, diagonal = n * (x @ x.T) - sums * sums.T, np.arange(len(x))[:, None]
        return n, products, products[diagonal, diagonal]
    real, x = (x.of(padding.filled(each)) for each in (padding.like(x, x.lift(np.ones(x.shape, int))), x))
    n, sums = real @ real.T, x @ real.T
    return n, n * (x @ x.T) - sums * sums.T, n * ((x * x) @ real.T) - sums * sums


def _without_single_axes(matrix: SecretBase) -> SecretBase:
    return matrix[0, 0] if len(matrix) == 1 else matrix
