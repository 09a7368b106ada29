"""`logistic_regression` equals statsmodels' Logit, or says that it has not converged."""

from functools import cache, partial

import numpy as np
import pytest
import statsmodels.api as sm

import triplemint as tm
from tests.online.running import computed, program_of, simulated
from tests.online.stats.conftest import F, as_input, assert_matches, items

SPECTOR = sm.datasets.spector.load()
A, B, NOISE = as_input(np.random.default_rng(3).normal(size=(3, 40)))
MIXED = (A + 2 * NOISE > 0) * 1


def assert_is_logit(result, x, y):
    fit = sm.Logit(np.asarray(y, float), sm.add_constant(np.asarray(x, float))).fit(disp=False)
    assert_matches(result, coef=fit.params, stderr=fit.bse, converged=1)
    assert np.log(result["pvalue"]) == pytest.approx(np.log(fit.pvalues), rel=1e-4, abs=1e-5)


def assert_not_converged(result):
    assert not result["converged"]
    assert {*result["coef"], *result["stderr"], *result["pvalue"]} == {None}


@cache
def two_features(steps):
    formula = partial(tm.stats.logistic_regression, steps=steps)
    return program_of(formula, (F, np.zeros((40, 2))), (tm.Int(3), np.zeros(40)))[0].compile(2)


def fitted(a, b, y, steps=8):
    return tm.simulate(two_features(steps), {"x0": np.column_stack([a, b]), "x1": y})["result"]


@pytest.mark.soak
def test_the_fit_is_that_of_statsmodels_also_at_a_higher_security_level(masks_must_cover):
    x, y = as_input(SPECTOR.exog), SPECTOR.endog
    assert_is_logit(simulated(tm.stats.logistic_regression, (F, x), (tm.Bit, y), security=64), x, y)


@pytest.mark.exhaustive
def test_a_padded_table_with_a_feature_in_large_units_is_fitted():
    voters = sm.datasets.anes96.load().data[:200].assign(people=lambda frame: frame.popul * 1000)

    @tm.program
    def voting(p):
        table = p.table("t", 1, {"people": tm.Int(32), "age": tm.Int(8), "PID": tm.Int(4), "vote": tm.Bit}, 220)
        p.output("fit", tm.stats.logistic_regression(table, table.vote))

    x = voters[["people", "age", "PID"]]
    assert_is_logit(tm.simulate(voting, {"t": x.assign(vote=voters.vote)})["fit"], x, voters.vote)


@pytest.mark.exhaustive
async def test_a_real_run_gives_the_fit():
    x, y = as_input(SPECTOR.exog), SPECTOR.endog
    assert_is_logit(await computed(tm.stats.logistic_regression, (F, x), (tm.Bit, y), trusted=False), x, y)


@pytest.mark.parametrize(
    "steps", [pytest.param(8, marks=pytest.mark.soak), pytest.param(40, marks=pytest.mark.exhaustive)]
)
def test_separation_and_collinear_columns_never_converge(steps):
    rare = (np.arange(40) < 5) * 1
    assert_is_logit(fitted(A, B, MIXED, steps), np.column_stack([A, B]), MIXED)
    assert_not_converged(fitted(A, B, (A > B) * 1, steps))
    assert_not_converged(fitted(A, rare, MIXED | rare, steps))
    assert_not_converged(fitted(A, B, MIXED * 0, steps))
    assert_not_converged(fitted(A, 2 * A, MIXED, steps))
    assert_not_converged(fitted(A, A / 30, MIXED, steps))
    assert_not_converged(fitted(A, B, 2 * MIXED, steps))


@pytest.mark.soak
def test_too_few_steps_do_not_converge():
    result = fitted(A, B, MIXED, steps=1)
    assert result["converged"] == 0
    assert_not_converged(result)


@pytest.mark.soak
def test_five_hundred_rows_by_five_features_take_under_four_million_items():
    operands = (F, np.zeros((500, 5))), (tm.Bit, np.zeros(500))
    assert items(program_of(tm.stats.logistic_regression, *operands, trusted=False)[0].compile(2)) <= 4_000_000


@pytest.mark.parametrize("steps", [0, 51, 2.5])
def test_unsuitable_steps_are_refused(steps):
    with pytest.raises(tm.InvalidInput, match="steps"):
        two_features(steps)
