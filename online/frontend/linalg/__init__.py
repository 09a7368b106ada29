"""`np.linalg.solve` and `np.linalg.inv` on secrets."""

from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import padding
from triplemint.online.frontend.functions import stack
from triplemint.online.frontend.secret_base import SecretBase
from triplemint.online.io.shapes import common_shape


def solve(a: SecretBase, b: Any) -> Any:
    """Return the x with a @ x = b, which is null if a is singular. Leading axes hold stacks of systems."""
    n, right = _order(a), a.lift(b)
    if right.ndim == 1 and right.shape == (n,):
        return solve(a, right[:, None])[..., 0]
    if right.shape[-2:-1] != (n,):
        raise InvalidInput(
            f"a system with a matrix of shape {a.shape} cannot have a right-hand side of shape {right.shape}.",
            hint=f"give it the shape ({n},) or ({n}, m).",
        )
    if a.masks or padding.along(right, right.ndim - 2):
        raise InvalidInput(
            "a linear system would take the padding of a table for equations.",
            hint="for least squares write tm.stats.linear_regression(x, y), or np.linalg.solve(x.T @ x, x.T @ y).",
        )
    if not (leading := common_shape(a.shape[:-2], right.shape[:-2])):
        return a.apply("solve", a, right)
    matrices, sides = (np.broadcast_to(x, leading + x.shape[-2:]) for x in (a, right))  # type: ignore[call-overload]
    return stack(solve(*system) for system in zip(matrices, sides, strict=True)) if leading[0] else sides


def inv(a: SecretBase) -> Any:
    """Return the inverse, which is null if a is singular."""
    return solve(a, np.eye(_order(a), dtype=np.int64))


def _order(a: SecretBase) -> int:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise InvalidInput(
            f"an array of shape {a.shape} is not a square matrix.",
            hint="for least squares write tm.stats.linear_regression(x, y).",
        )
    return a.shape[-1]
