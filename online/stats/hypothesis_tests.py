"""Welch's t-test, and Pearson's chi-squared test of independence."""

from typing import Any, NamedTuple

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend.functions import secrets, sqrt
from triplemint.online.frontend.secret import Secret
from triplemint.online.stats.rounding import as_float, null_unless, rounded
from triplemint.online.stats.samples import one_hot, sample, vector


class TTest(NamedTuple):
    statistic: Secret
    df: Secret

    @property
    def pvalue_rule(self) -> dict[str, Any]:
        return {"distribution": "t"}


class ChiSquaredTest(NamedTuple):
    statistic: Secret
    df: Secret

    @property
    def pvalue_rule(self) -> dict[str, Any]:
        return {"distribution": "chi2"}


def ttest_ind(a: Any, b: Any) -> TTest:
    """Test whether two samples have the same mean. It is null if both are constant, or if either has under two rows."""
    a, b = secrets(a, b) or (a, b)
    (mean_a, error_a, n_a), (mean_b, error_b, n_b) = _mean_and_error("a", a), _mean_and_error("b", b)
    error, difference = error_a + error_b, mean_a - mean_b
    share = rounded((error_a / error).clip(0, 1), 48)
    df = 1 / rounded(share**2 / (n_a - 1) + (1 - share) ** 2 / (n_b - 1), 64)
    return TTest(as_float(difference / sqrt(error), 40), as_float(df, 32))


def _mean_and_error(name: str, values: Any) -> tuple[Secret, Secret, Any]:
    """Return the mean, the square of its standard error, and the count."""
    (x,), _, n, _ = sample(**{name: values})
    if len(vector(name, x)) < 2:
        raise InvalidInput(f"{name} has one value, and so no variance.", hint="give each sample at least two.")
    total = x.sum()
    return total / n, abs(n * (x @ x) - total * total) / (n * n * (n - 1)), n


def chi2_contingency(a: Any, b: Any) -> ChiSquaredTest:
    """Test whether two categories are independent. Labels that no row has are left out, as by `pandas.crosstab`."""
    (a, b), counted, *_ = sample(a=a, b=b)
    observed = one_hot("a", a, counted).T @ one_hot("b", b, counted)
    n, rows, columns = observed.sum(), observed.sum(1), observed.sum(0)
    # This is n times the expected count. Where it is 0, so is the term's numerator.
    expected: Any = np.outer(rows, columns)
    terms = rounded((n * observed - expected) ** 2 / expected.clip(1), 40)
    df = ((rows > 0).sum() - 1) * ((columns > 0).sum() - 1)
    return ChiSquaredTest(as_float(terms.sum() / n, 40), null_unless(n > 0, df))
