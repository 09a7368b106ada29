"""`linear_regression` equals statsmodels' OLS, or is null."""

import numpy as np
import pytest
import statsmodels.api as sm

import triplemint as tm
from tests.online.running import computed, program_of, simulated
from tests.online.stats.conftest import WIDE, F, as_input, assert_matches, items

pytestmark = pytest.mark.usefixtures("masks_must_cover")
STACKLOSS = sm.datasets.stackloss.load().data


def assert_is_ols(result, x, y, pvalues=True):
    fit = sm.OLS(np.asarray(y, float), sm.add_constant(np.asarray(x, float))).fit()
    assert_matches(result, coef=fit.params, stderr=fit.bse, r2=fit.rsquared)
    if pvalues:
        assert_matches(result, pvalue=fit.pvalues)
    else:
        assert "pvalue" not in result


@pytest.mark.parametrize("name", ["longley", pytest.param("statecrime", marks=pytest.mark.exhaustive)])
def test_the_fit_is_that_of_statsmodels(name):
    data = getattr(sm.datasets, name).load()
    result = simulated(tm.stats.linear_regression, (WIDE, data.exog), (WIDE, data.endog))
    assert_is_ols(result, data.exog, data.endog)


@pytest.mark.exhaustive
async def test_a_real_run_gives_the_fit():
    x, y = STACKLOSS[["AIRFLOW"]], STACKLOSS.STACKLOSS
    assert_is_ols(await computed(tm.stats.linear_regression, (tm.Int(8), x), (tm.Int(8), y)), x, y)


@pytest.mark.soak
def test_income_in_cents_beside_an_age_gets_its_tiny_coefficient_as_a_float():
    rng = np.random.default_rng(1)
    cents, age = rng.integers(10**6, 10**11, 60), as_input(rng.uniform(18, 80, 60))
    y = as_input(1e-13 * cents + 0.001 * age + rng.normal(0, 0.01, 60))
    result = simulated(lambda a, b, y: tm.stats.linear_regression([a, b], y), (tm.Int(64), cents), (F, age), (F, y))
    fit = sm.OLS(y, sm.add_constant(np.column_stack([cents / 1e10, age]))).fit()
    assert_matches(result, coef=fit.params / [1, 1e10, 1], stderr=fit.bse / [1, 1e10, 1])
    assert {type(value) for value in (*result["coef"], *result["stderr"], result["r2"])} == {float}


@pytest.mark.soak
def test_collinear_columns_give_null_and_an_exact_fit_does_not():
    a, b, y = np.random.default_rng(2).normal(5, 1, (3, 30))
    program = program_of(tm.stats.linear_regression, (F, np.zeros((30, 3))), (F, y))[0].compile(2)

    def fit(third, y=y):
        return tm.simulate(program, {"x0": np.column_stack([as_input(a), as_input(b), third]), "x1": y})["result"]

    # The last two are combinations only until they are rounded to the type.
    for third in (as_input(a) - as_input(b), np.full(30, 7), 0.3 * a + 0.7 * b, a / 1000):
        assert fit(third) == {"coef": [None] * 4, "stderr": [None] * 4, "r2": None, "pvalue": [None] * 4}
    close = as_input(a + y / 1000)
    assert_is_ols(fit(close, as_input(a * b)), as_input(np.column_stack([a, b, close])), as_input(a * b))
    exact = fit(y, 1 + 2 * as_input(a))
    assert (*exact["coef"], *exact["stderr"], exact["r2"]) == pytest.approx([1, 2, 0, 0, 0, 0, 0, 0, 1], abs=1e-8)


@pytest.mark.soak
def test_the_rows_of_padded_tables_are_fitted_without_revealing_their_number():
    @tm.program
    def pooled(p):
        columns = dict.fromkeys(["AIRFLOW", "WATERTEMP", "STACKLOSS"], tm.Int(8))
        tables = [p.table(f"t{k}", k, columns, max_rows=15) for k in (1, 2)]
        *x, y = (tm.concatenate([table[name] for table in tables]) + 1 for name in columns)
        p.output("fit", tm.stats.linear_regression(x, y))
        p.output("with_df", tm.stats.linear_regression(x, y, df=True))

    data, program = STACKLOSS[["AIRFLOW", "WATERTEMP", "STACKLOSS"]], pooled.compile(2)
    outputs = tm.simulate(program, {"t1": data[:9], "t2": data[9:]})
    assert_is_ols(outputs["fit"], data.values[:, :2] + 1, data.STACKLOSS + 1, pvalues=False)
    assert_is_ols(outputs["with_df"], data.values[:, :2] + 1, data.STACKLOSS + 1)
    assert outputs["with_df"]["df"] == 18
    assert tm.simulate(program, {"t1": data[2:4], "t2": data[9:10]})["fit"]["stderr"] == [None] * 3


@pytest.mark.exhaustive
def test_a_table_gives_its_columns_as_features_with_a_baseline_for_each_category():
    @tm.program
    def fitted(p):
        table = p.table("t", 1, {"band": tm.Category([0, 1, 2]), "loss": tm.Int(8), "air": tm.Int(8)}, max_rows=24)
        p.output("fit", tm.stats.linear_regression(table, table.loss))

    band, loss, air = np.arange(21) % 3, STACKLOSS.STACKLOSS, STACKLOSS.AIRFLOW
    result = tm.simulate(fitted, {"t": {"band": band, "loss": loss, "air": air}})["fit"]
    assert_is_ols(result, np.column_stack([band == 1, band == 2, air]), loss, pvalues=False)


@pytest.mark.soak
def test_rows_that_a_join_or_a_filter_leaves_out_or_that_miss_a_cell_do_not_count():
    @tm.program
    def joined(p):
        columns = {"day": tm.Key, "band": tm.Nullable(tm.Category(["a", "b"])), "STACKLOSS": tm.Int(8)}
        ours = p.table("ours", 1, columns, max_rows=22)
        theirs = p.table("theirs", 2, {"day": tm.Key, "AIRFLOW": tm.Nullable(tm.Int(8))}, max_rows=20)
        both = ours.merge(theirs, on="day").filter(lambda rows: rows.STACKLOSS > 7)
        p.output("fit", tm.stats.linear_regression([both.band, both.AIRFLOW / 10**6], both.STACKLOSS, df=True))

    data = STACKLOSS.assign(day=range(21), band=["a", "b", "b"] * 7)
    data.loc[5, "band"] = data.loc[8, "AIRFLOW"] = None
    ours, theirs = data[["day", "band", "STACKLOSS"]], data[["day", "AIRFLOW"]][:1:-1]
    rows = ours.merge(theirs).query("STACKLOSS > 7").dropna()
    result = tm.simulate(joined, {"ours": ours, "theirs": theirs})["fit"]
    assert_is_ols(result, np.column_stack([rows.band == "b", rows.AIRFLOW / 10**6]), rows.STACKLOSS)
    assert result["df"] == len(rows) - 3


@pytest.mark.soak
def test_five_thousand_rows_by_five_features_take_under_600_000_items():
    operands = (F, np.zeros((5000, 5))), (F, np.zeros(5000))
    assert items(program_of(tm.stats.linear_regression, *operands)[0].compile(2)) <= 600_000


@pytest.mark.parametrize(
    ("x", "y", "dtype", "message"),
    [
        ((3, 9), 9, F, "y has 9 rows"),
        ((3, 2), 3, F, "too few"),
        ((40, 32), 40, F, "the limit is 31"),
        ((9, 0), 9, F, "no features"),
        ((9, 2), (9, 2), F, "one number for each row"),
        ((9, 2), 9, tm.Field, "tm.Field"),
        ((9, 2), 9, tm.Int(100), "narrower types"),
    ],
)
def test_unsuitable_arguments_are_refused(x, y, dtype, message):
    with pytest.raises(tm.InvalidInput, match=message):
        simulated(tm.stats.linear_regression, (dtype, np.zeros(x)), (dtype, np.zeros(y)))
