"""P-values, which a recipient works out in the clear from the opened fields of a test or a fit."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, StrictInt

from triplemint.common.stock import StrictModel
from triplemint.online.io.shapes import Shape

# `tm.stats` cannot give more degrees of freedom or coefficients. The bounds keep a hostile program's p-values quick.
_LARGEST_DF, _COEFFICIENTS = 2**26, 32
_ITERATIONS = 10_000


class PValueRule(StrictModel):
    """How an object's `pvalue` follows from its `statistic`, or from each `coef` over its `stderr`.

    The degrees of freedom are `df`, or else the field of that name. Under "normal" and "t" the test is two-sided.
    """

    distribution: Literal["normal", "t", "chi2"]
    df: StrictInt | None = Field(None, ge=1, le=_LARGEST_DF)

    def fits(self, shapes: Mapping[str, Shape]) -> bool:
        """Return whether fields of these shapes have what the rule reads."""
        if "pvalue" in shapes or not (self.distribution == "normal" or self.df or shapes.get("df") == ()):
            return False
        if "statistic" in shapes:
            return shapes["statistic"] == ()
        shape = shapes.get("coef", ())
        return len(shape) == 1 and shape[0] <= _COEFFICIENTS and shapes.get("stderr") == shape

    def apply(self, fields: Mapping[str, Any]) -> Any:
        """Return the p-value, or a list of them, given the fields as in JSON."""
        df = 1 if self.distribution == "normal" else self.df or float(fields["df"] or 0)
        if "statistic" in fields:
            return self._tail(fields["statistic"], 1, df)
        return [self._tail(coef, stderr, df) for coef, stderr in zip(fields["coef"], fields["stderr"], strict=True)]

    def _tail(self, value: Any, stderr: Any, df: float) -> float | None:
        if value is None or stderr is None or not 1 / 2 < df <= _LARGEST_DF:
            return None
        if not float(stderr):
            return 0.0 if float(value) else None
        x = float(value) / float(stderr)
        if self.distribution == "chi2":
            p = chi2_tail(x, round(df))
        else:
            p = t_tail(x, df) if self.distribution == "t" else math.erfc(abs(x) / math.sqrt(2))
        # Further digits would differ between machines.
        return float(f"{p:.6g}")


def t_tail(t: float, df: float) -> float:
    """Return the probability that Student's t is further from 0 than `t`."""
    ratio = t * t / df
    if not 0 < ratio < math.inf:
        return float(not ratio)
    return _incomplete_beta(df / 2, 1 / 2, 1 / (1 + ratio), ratio / (1 + ratio))


def chi2_tail(x: float, df: int) -> float:
    """Return the probability that a chi-squared variable exceeds x, from the finite series for whole `df`."""
    if x <= 0:
        return 1.0
    half, count, offset = x / 2, df // 2, df % 2 / 2
    # The terms are Poisson probabilities, so only those near the largest matter.
    peak = int(min(half, count))
    reach = 10 * math.isqrt(peak) + 50
    orders = (k + offset for k in range(max(peak - reach, 0), min(peak + reach, count)))
    total = math.fsum(math.exp(a * math.log(half) - half - math.lgamma(a + 1)) for a in orders)
    return min(total + (math.erfc(math.sqrt(half)) if offset else 0), 1.0)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """Return the regularised I_x(a, b), where `rest` is 1 − x. Its continued fraction is summed by Lentz's method."""
    if x > (a + 1) / (a + b + 2) and rest < (b + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, rest, x)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for k in range(1, _ITERATIONS):
        m = k // 2
        term = (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k))
        upper, lower = 1 + term / upper or 1e-300, 1 / (1 + term * lower or 1e-300)
        fraction *= upper * lower
        if k % 2 and abs(upper * lower - 1) < 1e-14:
            break
    front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log(rest)
    return math.exp(front) / (a * fraction)
