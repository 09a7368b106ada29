"""Welch's t-test, and Pearson's chi-squared test of independence."""

from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend.functions import sqrt
from triplemint.online.frontend.secret import Secret
from triplemint.online.stats.digits import NEGLIGIBLE
from triplemint.online.stats.results import missing_field
from triplemint.online.stats.rounding import as_float, null_unless, rounded
from triplemint.online.stats.samples import as_secrets, one_hot, sample, vector


class TTest(NamedTuple):
    statistic: Secret
    df: Secret

    def __getattr__(self, name: str) -> NoReturn:
        missing_field(self, name)

    @property
    def pvalue_rule(self) -> dict[str, Any]:
        return {"distribution": "t"}


class ChiSquaredTest(NamedTuple):
    statistic: Secret
    df: Secret

    def __getattr__(self, name: str) -> NoReturn:
        missing_field(self, name)

    @property
    def pvalue_rule(self) -> dict[str, Any]:
        return {"distribution": "chi2"}


def ttest_ind(a: Any, b: Any, *, equal_var: bool = False) -> TTest:
    """Test whether two samples have the same mean. It is null if both are constant, or if either has under two rows."""
    if equal_var:
        hint = "leave out equal_var. Welch's test is valid whether or not the variances are equal."
        raise InvalidInput("ttest_ind is Welch's test, so equal_var must be False.", hint=hint)
    a, b = as_secrets({"a": a, "b": b})
    mean_a, error_a, n_a, rounding_a = _summary("a", a, b)
    mean_b, error_b, n_b, rounding_b = _summary("b", b, a)
    error, difference = error_a + error_b, mean_a - mean_b
    if rounding := max(rounding_a, rounding_b):
        error = null_unless(error > (rounding * NEGLIGIBLE) ** 2, error)
    share = rounded((error_a / error).clip(0, 1), 48)
    df = 1 / rounded(share**2 / (n_a - 1) + (1 - share) ** 2 / (n_b - 1), 64)
    return TTest(as_float(difference / sqrt(error), 40), as_float(df, 32))


def _summary(name: str, values: Secret, other: Secret) -> tuple[Secret, Secret, Any, Fraction]:
    """Return the mean, the square of its standard error, the count, and the rounding of the values."""
    (x,), _, n, (rounding,), _ = sample(other, **{name: values})
    if len(vector(name, x)) < 2:
        raise InvalidInput(f"{name} has one value, and so no variance.", hint="give each sample at least two.")
    total = x.sum()
    return total / n, abs(n * (x @ x) - total * total) / (n * n * (n - 1)), n, rounding


def chi2_contingency(a: Any, b: Any) -> ChiSquaredTest:
    """Test whether two categories are independent. Labels that no row has are left out, as by `pandas.crosstab`."""
    (a, b), counted, *_ = sample(a=a, b=b)
    (a, a_labelled), (b, b_labelled) = one_hot("a", a, counted), one_hot("b", b, counted)
    observed = a.T @ b
    n, rows, columns = observed.sum(), observed.sum(1), observed.sum(0)
    # This is n times the expected count. Where it is 0, so is the term's numerator.
    expected: Any = np.outer(rows, columns)
    terms = rounded((n * observed - expected) ** 2 / expected.clip(1), 40)
    df = ((rows > 0).sum() - 1) * ((columns > 0).sum() - 1)
    defined = a_labelled & b_labelled & (n > 0)
    return ChiSquaredTest(null_unless(defined, as_float(terms.sum() / n, 40)), null_unless(defined, df))
