"""Logistic regression by Newton's method.

The steps are rounded freely, and may even wrap around. Only the last one is relied on: the fit has converged if that
step hardly moved any row's log-odds, and if the probabilities were precise enough to show it.
"""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend.functions import concatenate, sigmoid, stack, where
from triplemint.online.frontend.indexing import public_int
from triplemint.online.frontend.secret import Secret
from triplemint.online.io.dtypes import fraction_bits
from triplemint.online.stats import regression
from triplemint.online.stats.results import missing_field
from triplemint.online.stats.rounding import rounded, whole_bits
from triplemint.online.stats.samples import Sample, as_bits

MAX_NEWTON_STEPS = 50
# The fraction bits of the probabilities. The first six steps are coarse, but the last two never are.
_FINE, _COARSE, _COARSE_STEPS = 32, 12, 6
# Standardised coefficients stay below 2^_LARGEST.
_LARGEST = 12
# The last step, and rounding, may each change the variances by a share of 2^−_TOLERANCE.
_TOLERANCE = 14


class LogisticFit(NamedTuple):
    coef: Secret
    stderr: Secret
    converged: Secret

    def __getattr__(self, name: str) -> NoReturn:
        missing_field(self, name)

    @property
    def pvalue_rule(self) -> dict[str, Any]:
        return {"distribution": "normal"}


def logistic_regression(x: Any, y: Any, steps: int = 8) -> LogisticFit:
    """Fit the log-odds of the bits y to an intercept and the features x. The fit is null unless `converged` is 1."""
    if not 1 <= (steps := public_int(steps, "steps")) <= MAX_NEWTON_STEPS:
        raise InvalidInput(
            f"steps must be from 1 to {MAX_NEWTON_STEPS}.", hint="8 suits most data, and 12 rare events."
        )
    data = regression.observations(x, y)
    outcome, (design, centres, per_unit) = as_bits(data.arrays[-1]), _standardised(data)
    size, row_bits = design.shape[1], len(design).bit_length()

    def information(weighted: Secret) -> Secret:
        return regression.symmetric(
            size, lambda i, j: weighted[:, i] @ design[:, j], lambda upper: rounded(upper, 40, row_bits + 1)
        )

    def newton_step(hessian: Secret, residuals: Secret) -> Secret:
        return rounded(np.linalg.solve(hessian, rounded(residuals @ design, 40, row_bits + 1)), _FINE)

    # At zero every probability is 1/2 and every weight 1/4, so the start needs no sigmoid.
    gram = information(design)
    coef = newton_step(gram, 4 * outcome - 2)
    for number in range(steps):
        bits = _COARSE if number < min(_COARSE_STEPS, steps - 2) else _FINE
        start = rounded(coef, bits, _LARGEST)
        probability = rounded(sigmoid(rounded(design @ start, bits)), bits)
        hessian = information(design * (probability * (1 - probability))[:, None])
        step = newton_step(hessian, outcome - probability)
        coef = start + step

    # Where the classes are separated, the weights vanish in some direction, until rounding stops the steps too.
    covariance = rounded(np.linalg.inv(hessian), 52)
    precise = abs((covariance * gram).sum()) < 2 ** (_FINE - _TOLERANCE)
    moves = rounded(design @ step, _TOLERANCE - 1)
    settled = moves @ moves == 0
    inflation = rounded(np.diagonal(np.linalg.inv(gram))[1:] * data.count, 8)
    independent = regression.independent(data, inflation, per_unit)
    converged = where(independent, precise & settled, 0)

    weights = regression.intercept_weights(centres * per_unit)
    coef, stderr = regression.original_units(rounded(coef, _FINE, _LARGEST + 1), covariance, weights)
    units = concatenate([[1], per_unit])
    return LogisticFit(
        regression.result(coef * units, converged, data), regression.result(stderr * units, converged, data), converged
    )


def _standardised(data: Sample) -> tuple[Secret, Secret, Secret]:
    """Return the matrix of ones and (x − centre)·per_unit, which is 0 in rows that do not count, and those two.

    Any centre and scale would give the same fit, so these are short roundings of the mean and 1 / std.
    """
    *columns, _ = data.arrays
    n, sums = data.count, stack(column.sum() for column in columns)
    whole, bits = max(map(whole_bits, columns)), max(fraction_bits(column.dtype) for column in columns)
    spreads = regression.spreads(n * stack(column @ column for column in columns) - sums * sums, columns)
    centres, per_unit = rounded(sums / n, bits + 2, whole), rounded(n / spreads, whole + 4)
    # No value is more than √n standard deviations from the mean.
    below = len(data.counted).bit_length() // 2 + 2
    scores = rounded((stack(columns, 1) - data.counted[:, None] * centres) * per_unit, 28, below)
    return concatenate([data.counted[:, None], scores], 1), centres, per_unit
