"""The credit model and the survival study equal statsmodels on the pooled files."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import triplemint as tm
from tests.examples.conftest import EXAMPLES, really_run
from tests.online.stats.conftest import assert_matches
from tests.online.stats.test_survival import curve

HOSPITALS = {f"patients{k}": f"patients{k}.csv" for k in (1, 2, 3)}


def frame(file):
    return pd.read_csv(EXAMPLES / "data" / file)


def assert_is_the_pooled_study(outputs):
    patients = pd.concat(map(frame, HOSPITALS.values()))
    for arm, rows in patients.groupby("arm"):
        assert_matches(outputs[arm], survival=curve(rows.months, rows.died, [6, 12, 18, 24]))
    died = patients.died * (patients.months <= 24)
    statistic, pvalue = sm.duration.survdiff(patients.months, died, np.array(patients.arm == "new"))
    assert_matches(outputs["logrank"], statistic=statistic, df=1, pvalue=pvalue)


@pytest.mark.soak
def test_the_hospitals_learn_the_curves_of_their_pooled_patients(example):
    study = example("survival")
    assert_is_the_pooled_study(tm.simulate(study.program, study.read(**HOSPITALS)))


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", ["orlandi", "bgw"])
async def test_a_real_run_gives_the_same_curves(example, protocol):
    study = example("survival")
    assert_is_the_pooled_study(await really_run(protocol, study.program, study.read(**HOSPITALS)))


@pytest.mark.exhaustive
def test_the_credit_model_is_fitted_to_the_common_customers_if_there_are_enough(example):
    program, loans, policies = example("credit").program.compile(), frame("loans.csv"), frame("policies.csv")
    both = loans.merge(policies, on="email")
    fit = sm.Logit(both.defaulted, sm.add_constant(both[["income", "age", "claims"]])).fit(disp=False)

    model = tm.simulate(program, {"loans": loans, "policies": policies})["model"]
    assert_matches(model, coef=fit.params, stderr=fit.bse, pvalue=fit.pvalues, converged=1)
    few = both[list(loans)][:49]
    assert tm.simulate(program, {"loans": few, "policies": policies})["model"]["coef"] == [None] * 4
