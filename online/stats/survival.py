"""The Kaplan–Meier curve and the log-rank test, from the counts of events and of rows at risk at each whole time."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend.functions import concatenate, stack
from triplemint.online.frontend.indexing import public_ints
from triplemint.online.frontend.secret import Secret
from triplemint.online.io.dtypes import Bit, Int
from triplemint.online.stats.hypothesis_tests import ChiSquaredTest
from triplemint.online.stats.results import missing_field
from triplemint.online.stats.rounding import as_float, null_unless, rounded
from triplemint.online.stats.samples import as_bits, one_hot, sample, vector

MAX_PERIODS = 4096


class SurvivalCurve(NamedTuple):
    survival: Secret

    def __getattr__(self, name: str) -> NoReturn:
        missing_field(self, name)


def kaplan_meier(time: Any, event: Any, periods: Any) -> SurvivalCurve:
    """Estimate the share that survives beyond each time in `periods`. A number n stands for `range(n)`.

    `event` is 1 if the row's event happened at its `time`, and 0 if the row was censored then.
    """
    times = _times(periods)
    (time, event), counted, n, *_ = sample(time=time, event=event)
    events, at_risk = _life_table(time, event, counted[:, None], max(times))
    survival, span = rounded((1 - events / at_risk.clip(1)).clip(0, 1), 48)[:-1, 0], 1
    # After each pass, an element is the product of twice as many factors.
    while span < len(survival):
        survival, span = concatenate([survival[:span], rounded(survival[span:] * survival[:-span], 48)]), 2 * span
    return SurvivalCurve(null_unless(counted.lift(n > 0), rounded(survival[times], 36)))


def logrank(time: Any, event: Any, group: Any, periods: Any) -> ChiSquaredTest:
    """Test whether the groups of a category survive alike. It is null if any event comes after time `periods`."""
    last = max(_times(periods)) + (np.ndim(periods) == 0)
    (time, event, group), counted, *_ = sample(time=time, event=event, group=group)
    groups, labelled = one_hot("group", group, counted)
    events, at_risk = _life_table(time, event, groups, last)
    complete, events, at_risk = events[-1].sum() == 0, events[:-1], at_risk[:-1]

    d, n = events.sum(1, keepdims=True), at_risk.sum(1, keepdims=True)
    shares = rounded((at_risk / n.clip(1)).clip(0, 1), 44)
    excess = (events - d * shares).sum(0)
    weighted = shares * rounded(d * (n - d) / (n - 1).clip(1), 32)
    covariance = rounded(np.diag(weighted.sum(0)) - weighted.T @ shares, 36)

    # The excesses add up to 0, and are 0 for a group without variance. So these terms make the matrix invertible, and
    # do not change the statistic.
    compared = np.diagonal(covariance) > 0
    invertible = covariance + np.outer(compared, compared) + np.diag(~compared)
    statistic = rounded(np.linalg.solve(invertible, rounded(excess, 36)), 44) @ excess
    df = compared.sum() - 1
    defined = labelled & complete & (df > 0)
    return ChiSquaredTest(null_unless(defined, as_float(abs(statistic), 40)), null_unless(defined, df))


def _times(periods: Any) -> list[int]:
    if isinstance(periods, range | list | tuple | np.ndarray):
        times = public_ints(list(periods[: MAX_PERIODS + 1]), "a period")
    else:
        times = list(range(min(*public_ints(periods, "periods"), MAX_PERIODS + 1)))
    if not 1 <= len(times) <= MAX_PERIODS or not 0 <= min(times) <= max(times) < MAX_PERIODS:
        raise InvalidInput(
            f"periods must be a number from 1 to {MAX_PERIODS:,}, or a list of times below that.",
            hint="count in a longer unit, such as months: time // 30.",
        )
    return times


def _life_table(time: Secret, event: Secret, groups: Secret, last: int) -> tuple[Secret, Secret]:
    """Count the events and the rows at risk, by time and group. A last row stands for all times after `last`.

    The counts are null if a time is negative or not whole.
    """
    whole = vector("time", time) // 1
    sound = (whole >= 0).all() if isinstance(time.dtype, Int) or time.dtype == Bit else (abs(whole) == time).all()
    period = whole.clip(0, last + 1)

    # Each binary digit of the period splits every row's bits in two, for one product each.
    cells = stack([groups & as_bits(vector("event", event))[:, None], groups])[None]
    above = period * 0
    for place in reversed(range((last + 1).bit_length())):
        leading = period >> place
        later = cells * (leading - 2 * above).astype(Bit)[:, None]
        cells = stack([cells ^ later, later], 1).reshape(-1, *cells.shape[1:])[: (last + 1 >> place) + 1]
        above = leading
    counts = null_unless(sound, cells.sum(2))
    return counts[:, 0], counts[::-1, 1].cumsum(0)[::-1]
