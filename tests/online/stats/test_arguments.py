"""A statistic of computed arguments is right or null, and arguments that cannot be meant are null or refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import triplemint as tm
from tests.online.stats.conftest import assert_matches
from triplemint.online.frontend.program_function import Tracer
from triplemint.online.live.client_trace import LiveSessionTrace

pytestmark = pytest.mark.usefixtures("masks_must_cover")
DATA = pd.DataFrame({"x": range(1, 7), "k": [1, 3, 2, 5, 4, 7], "c": np.array([11, 12, 19, 13, 20, 17]) * 10**8})
COLUMNS = {"x": tm.Int(8), "k": tm.Int(8), "c": tm.Int(32)}
linear = tm.stats.linear_regression


def program(formula, columns=COLUMNS):
    return tm.program(lambda p: p.output("result", formula(p.table("t", 1, columns, max_rows=8))))


def result(formula, data=DATA, columns=COLUMNS):
    return tm.simulate(program(formula, columns), {"t": data})["result"]


def assert_is_ols(found, x, y):
    scale = np.std(x := np.asarray(x, float), axis=0)
    fit, units = sm.OLS(np.asarray(y), sm.add_constant(x / scale)).fit(), np.append(1, scale)
    assert_matches(found, coef=fit.params / units, stderr=fit.bse / units, r2=fit.rsquared)


@pytest.mark.parametrize(
    "pair",
    [
        lambda t: (t.x, t.k / t.c / 100),
        pytest.param(lambda t: (1 / (t.c // 100), t.x), marks=pytest.mark.soak),
        pytest.param(lambda t: (t.x / 10**6, np.exp(t.k / 10)), marks=pytest.mark.exhaustive),
        pytest.param(lambda t: (np.sqrt(t.x), np.exp((-20 - t.k).clip(-50, 0))), marks=pytest.mark.exhaustive),
    ],
)
def test_a_fit_keeps_the_digits_of_small_arguments(pair):
    assert_is_ols(result(lambda t: linear(*pair(t))), *pair(DATA))


@pytest.mark.parametrize(
    "pair",
    [
        lambda t: (t.x, np.exp(-20 - t.k)),
        pytest.param(lambda t: (t.x, np.exp(-25 - t.k)), marks=pytest.mark.exhaustive),
        pytest.param(lambda t: (t.k / t.c / 10**8, t.x), marks=pytest.mark.soak),
    ],
)
def test_a_fit_is_null_if_the_rounding_of_an_argument_shows(pair):
    assert result(lambda t: linear(*pair(t))) == {"coef": [None] * 2, "stderr": [None] * 2, "r2": None}


@pytest.mark.soak
def test_the_errors_are_null_if_the_residuals_are_hardly_more_than_rounding():
    found = result(lambda t: linear(t.x, t.x / 10**12 + t.k / t.c / 10**9))
    assert found["coef"][1] == pytest.approx(1e-12, rel=1e-5, abs=0)
    assert found["stderr"] == [None] * 2


@pytest.mark.exhaustive
def test_a_logistic_fit_keeps_the_digits_of_a_small_feature_or_is_null():
    def fitted(divisor):
        return result(lambda t: tm.stats.logistic_regression(t.k / t.c / divisor, t.x % 3 == 0))

    fit = sm.Logit(DATA.x % 3 == 0, sm.add_constant(DATA.k / DATA.c * 1e9)).fit(disp=0)
    assert_matches(fitted(100), coef=fit.params * [1, 1e11], stderr=fit.bse * [1, 1e11])
    assert fitted(10**5)["coef"] == [None] * 2


@pytest.mark.parametrize(
    "pair",
    [
        lambda t: (t.k / t.c / 100, t.x / t.c / 100),
        pytest.param(lambda t: (t.c, np.log(t.k)), marks=pytest.mark.soak),
    ],
)
def test_the_t_test_keeps_the_digits_of_computed_arguments(pair):
    expected = stats.ttest_ind(*pair(DATA), equal_var=False)
    found = result(lambda t: tm.stats.ttest_ind(*pair(t), equal_var=False))
    assert_matches(found, statistic=expected.statistic, df=expected.df)


def test_the_t_test_is_null_if_the_rounding_of_its_arguments_shows():
    found = result(lambda t: tm.stats.ttest_ind(t.k / t.c / 10**8, t.x / t.c / 10**8))
    assert found == {"statistic": None, "df": None, "pvalue": None}


@pytest.mark.parametrize(
    "test",
    [
        lambda t, groups: tm.stats.chi2_contingency(groups, t.k > 3),
        lambda t, groups: tm.stats.chi2_contingency(t.k > 3, groups),
        pytest.param(lambda t, groups: tm.stats.logrank(t.k, t.k > 0, groups, 7), marks=pytest.mark.soak),
    ],
)
def test_a_row_with_no_label_or_with_several_gives_null(test):
    compiled = program(lambda t: test(t, tm.stack([t.x < 4, t.c > 0], 1))).compile(2)

    def found(second):
        return tm.simulate(compiled, {"t": DATA.assign(c=second)})["result"]

    assert found([0, 0, 0, 1, 1, 1])["df"] == 1
    for second in ([0, 0, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1], [0, 0, 1, 0, 1, 1]):
        assert found(second) == {"statistic": None, "df": None, "pvalue": None}


@pytest.mark.soak
def test_y_may_be_the_name_of_a_column():
    assert_is_ols(result(lambda t: linear(t[["x", "k"]], "k")), DATA.x, DATA.k)


@pytest.mark.exhaustive
def test_a_column_that_only_chose_the_rows_is_no_source_of_y():
    found, rows = result(lambda t: linear((kept := t[t.x > 1])[["x"]], np.log(kept.k))), DATA[1:]
    assert_is_ols(found, rows.x, np.log(rows.k))


@pytest.mark.exhaustive
def test_the_labels_that_a_filter_leaves_can_be_listed():
    def fitted(t):
        kept = t[t.x > 1]
        return linear([kept.x, kept.c == "c"], kept.k)

    data = DATA.assign(c=list("abcbcc"))
    found, rows = result(fitted, data, COLUMNS | {"c": tm.Category(list("abc"))}), data[1:]
    assert_is_ols(found, np.column_stack([rows.x, rows.c == "c"]), rows.k)


def test_a_live_session_which_keeps_no_history_wants_a_list_of_features_for_a_computed_y():
    p = Tracer(2)
    p.trace = LiveSessionTrace(2, 40)
    table = p.table("t", 1, COLUMNS, max_rows=8)
    with pytest.raises(tm.InvalidInput, match="live session cannot tell"):
        linear(table, table.k * 2)
    assert linear(table[["x", "k"]], "k").coef.shape == (2,)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda t: linear(t[["x", "k"]], np.log(t.k)), 'computed from the column "k"'),
        (lambda t: tm.stats.logistic_regression(t, t.k > 3), 'computed from the column "k"'),
        (lambda t: linear(t.x, "k"), "x is not a table"),
        (lambda t: linear(t, "kk"), '"kk"'),
        (lambda t: tm.stats.ttest_ind(t.x, t.k, equal_var=True), "Welch"),
        (lambda t: tm.stats.ttest_ind(t.x, t.k).pvalue, "pass the whole result to p.output"),
        (lambda t: tm.stats.ttest_ind(t.x, t.k).params, "its fields are statistic, df"),
        (lambda t: linear(t.x, t.k).params, r"write \.coef"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(formula, message):
    with pytest.raises(tm.InvalidInput, match=message):
        program(formula).compile(2)
