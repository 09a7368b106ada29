"""Ordinary least squares, from the correlation matrix. Only the exact sums of products grow with the rows."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from triplemint.online.frontend.functions import concatenate, sqrt, stack
from triplemint.online.frontend.secret import Secret
from triplemint.online.stats import regression
from triplemint.online.stats.digits import NEGLIGIBLE
from triplemint.online.stats.regression import LARGEST
from triplemint.online.stats.results import missing_field
from triplemint.online.stats.rounding import null_unless, rounded

# The residuals must be this many times the rounding of the arguments, for their size to have four digits.
_RESIDUAL_MARGIN = 2**16


class LinearFit(NamedTuple):
    coef: Secret
    stderr: Secret
    r2: Secret

    def __getattr__(self, name: str) -> NoReturn:
        missing_field(self, name)


class PublicSizeFit(LinearFit):
    """A fit to a public number of rows, so that its p-values need no further field."""

    pvalue_rule: dict[str, Any]


class LinearFitWithDf(NamedTuple):
    coef: Secret
    stderr: Secret
    r2: Secret
    df: Secret

    def __getattr__(self, name: str) -> NoReturn:
        missing_field(self, name)

    @property
    def pvalue_rule(self) -> dict[str, Any]:
        return {"distribution": "t"}


def linear_regression(x: Any, y: Any, *, df: bool = False) -> LinearFit | LinearFitWithDf:
    """Fit y to an intercept and the features x. Everything is null if the features are collinear.

    P-values need the number of rows. If that is secret, `df=True` adds the residual degrees of freedom as a field.
    """
    data = regression.observations(x, y)
    columns, n = data.arrays, data.count
    k, sums = len(columns) - 1, [column.sum() for column in columns]

    def scatter(i: int, j: int) -> Secret:
        """Return n² times the covariance of two columns."""
        product: Secret = n * (columns[i] @ columns[j]) - sums[i] * sums[j]
        return product

    # Any scale would give the same fit, so the spreads need not be exact.
    spreads = regression.spreads(stack(scatter(i, i) for i in range(k + 1)), columns)
    pairs = np.outer(spreads, spreads)[np.triu_indices(k + 1)]
    correlation = regression.symmetric(k + 1, scatter, lambda upper: rounded((upper / pairs).clip(-1, 1), 62))
    among, with_y, total = correlation[:k, :k], correlation[:k, k], correlation[k, k]

    slopes = rounded(np.linalg.solve(among, with_y), 60, LARGEST // 2 + 5)
    inverse = rounded(np.linalg.inv(among), 36)
    freedom = n - k - 1
    defined = regression.independent(data, np.diagonal(inverse), n / spreads[:k]) & (freedom > 0)
    unexplained = rounded(total - with_y @ slopes, 60).clip(0, 1)
    has_errors = defined
    if any(data.roundings):
        # Each column's rounding in its standard deviations, and then all of them in those of y.
        steps = rounded((n / spreads * data.roundings).clip(0, 1), 60)
        noise = rounded(abs(slopes) @ steps[:k] + steps[k], 60)
        defined &= steps[k] * NEGLIGIBLE < 1
        has_errors = defined & ((noise * _RESIDUAL_MARGIN) ** 2 <= unexplained)

    # In units of y's standard deviation. At the features' means, the intercept is uncorrelated with the slopes.
    covariance = np.vstack([np.eye(1, k + 1), np.column_stack([np.zeros(k), inverse])])
    weights = regression.intercept_weights(stack(sums[:k]) / spreads[:k])
    coef, roots = regression.original_units(concatenate([[0], slopes]), covariance, weights)
    stderr = rounded(roots * rounded(sqrt(unexplained / freedom), 48), 56)
    divisors = concatenate([[n], spreads[:k]])
    coef = (coef * spreads[k] + np.eye(k + 1)[0] * sums[k]) / divisors
    fit = LinearFit(
        regression.result(coef, defined, data),
        regression.result(stderr * spreads[k] / divisors, has_errors, data),
        null_unless(defined, rounded((1 - unexplained / total).clip(0, 1), 40)),
    )
    if df:
        return LinearFitWithDf(*fit, null_unless(defined, defined.lift(freedom)))
    if isinstance(freedom, int):
        fit = PublicSizeFit(*fit)
        fit.pvalue_rule = {"distribution": "t", "df": freedom}
    return fit
