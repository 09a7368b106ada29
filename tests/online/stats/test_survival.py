"""The Kaplan–Meier curve and the log-rank test equal statsmodels'."""

import numpy as np
import pytest
import statsmodels.api as sm

import triplemint as tm
from tests.online.running import simulated
from tests.online.stats.conftest import F, assert_matches

pytestmark = pytest.mark.usefixtures("masks_must_cover")
HEART = sm.datasets.heart.load().data
MONTH, DIED = (HEART.survival // 30).astype(int).to_numpy(), HEART.censors.astype(int).to_numpy()
BAND = np.digitize(HEART.age, [42, 50])
NULL = {"statistic": None, "df": None, "pvalue": None}


def curve(time, event, at):
    fit = sm.SurvfuncRight(time, event)
    return np.append(1, fit.surv_prob)[np.searchsorted(fit.surv_times, at, side="right")]


@pytest.mark.parametrize(("periods", "at"), [(64, range(64)), (7, range(7)), (1, [0]), ([12, 3], [12, 3])])
def test_the_curve_is_kaplan_and_meiers_at_each_period(periods, at):
    result = simulated(lambda t, e: tm.stats.kaplan_meier(t, e, periods), (tm.Int(8), MONTH), (tm.Bit, DIED))
    assert_matches(result, survival=curve(MONTH, DIED, at))


def test_a_time_or_an_event_that_makes_no_sense_gives_null():
    def survival(time, event):
        return simulated(lambda t, e: tm.stats.kaplan_meier(t, e, 3), (F, time), (tm.Int(4), event))["survival"]

    assert survival([1, 2], [1, 1]) == [1, 0.5, 0]
    assert survival([1.5, 2], [1, 1]) == survival([-1, 2], [1, 1]) == survival([1, 2], [1, 2]) == [None] * 3


def test_the_log_rank_test_compares_the_groups_that_have_rows():
    last = int(MONTH[DIED == 1].max())

    @tm.program
    def compared(p):
        table = p.table("t", 1, {"month": tm.Int(8), "died": tm.Bit, "band": tm.Category(range(4))}, max_rows=72)
        p.output("bands", tm.stats.logrank(table.month, table.died, table.band, last))
        p.output("oldest", tm.stats.logrank(table.month, table.died, table.is_in("band", 2), last))

    def outputs(month, band):
        return tm.simulate(program, {"t": {"month": month, "died": DIED, "band": band}})

    program = compared.compile(2)
    results = outputs(MONTH, BAND)
    for name, group, df in (("bands", BAND, 2), ("oldest", BAND == 2, 1)):
        statistic, pvalue = sm.duration.survdiff(MONTH, DIED, group)
        assert_matches(results[name], statistic=statistic, df=df, pvalue=pvalue)
    assert outputs(MONTH + 1, BAND)["bands"] == NULL
    assert outputs(MONTH, BAND * 0)["bands"] == NULL


@pytest.mark.parametrize("periods", [0, 10**12, [], [-1], [4096], 2.5])
def test_unsuitable_periods_are_refused(periods):
    with pytest.raises(tm.InvalidInput, match="period"):
        simulated(lambda t, e: tm.stats.kaplan_meier(t, e, periods), (tm.Int(8), [1]), (tm.Bit, [1]))
