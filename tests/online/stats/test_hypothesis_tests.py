"""The t-test and the chi-squared test equal SciPy's, and so do the p-values."""

import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import triplemint as tm
from tests.online.running import computed, program_of, simulated
from tests.online.stats.conftest import F, assert_matches
from triplemint.online.io.pvalues import chi2_tail, t_tail

pytestmark = pytest.mark.usefixtures("masks_must_cover")
VOTERS = sm.datasets.anes96.load().data.astype({"PID": int, "educ": int})


def assert_is_welch(result, a, b):
    expected = stats.ttest_ind(a, b, equal_var=False)
    assert_matches(result, statistic=expected.statistic, df=expected.df, pvalue=expected.pvalue)


@pytest.mark.parametrize("dtype", [F, tm.Int(64)])
def test_the_t_test_is_welchs(dtype):
    a, b = (VOTERS.age[VOTERS.vote == vote] for vote in (0, 1))
    assert_is_welch(simulated(tm.stats.ttest_ind, (dtype, a), (dtype, b)), a, b)


@pytest.mark.exhaustive
async def test_a_real_run_gives_the_t_test():
    a, b = VOTERS.age[:9], VOTERS.age[9:30]
    assert_is_welch(await computed(tm.stats.ttest_ind, (tm.Int(8), a), (tm.Int(8), b)), a, b)


@pytest.mark.soak
def test_the_t_test_skips_padding_and_is_null_without_a_variance():
    @tm.program
    def compared(p):
        a, b = (p.table(name, party, {"x": F}, max_rows=6).x for party, name in enumerate("ab", 1))
        p.output("t", tm.stats.ttest_ind(a + 5, b + 5))

    def result(a, b):
        return tm.simulate(compared, {"a": {"x": a}, "b": {"x": b}})["t"]

    tiny = [2**-16, 0, 0]
    assert_is_welch(result(tiny, [-16384, 16383, 2, 1]), tiny, [-16384, 16383, 2, 1])
    assert_is_welch(result(tiny, [2**-16, 2**-15]), tiny, [2**-16, 2**-15])
    for a, b in (([1, 1], [2, 2]), ([1], [2, 3]), ([], [2, 3])):
        assert result(a, b) == {"statistic": None, "df": None, "pvalue": None}


def test_the_chi_squared_test_is_pearsons_over_the_labels_that_occur():
    @tm.program
    def independence(p):
        columns = {"PID": tm.Category(range(7)), "educ": tm.Category(range(9)), "vote": tm.Bit}
        voters = p.table("voters", 1, columns, max_rows=1000)
        p.output("educ", tm.stats.chi2_contingency(voters.PID, voters.educ))
        p.output("vote", tm.stats.chi2_contingency(voters.PID, voters.vote))

    program, data = independence.compile(2), VOTERS[["PID", "educ", "vote"]]
    for name, result in tm.simulate(program, {"voters": data}).items():
        expected = stats.chi2_contingency(pd.crosstab(data.PID, data[name]), correction=False)
        assert_matches(result, statistic=expected.statistic, df=expected.dof, pvalue=expected.pvalue)
    assert tm.simulate(program, {"voters": data[:0]})["vote"] == {"statistic": None, "df": None, "pvalue": None}


def test_codes_are_not_taken_for_a_category():
    with pytest.raises(tm.InvalidInput, match="must be a category"):
        simulated(tm.stats.chi2_contingency, (tm.Int(4), [1, 2]), (tm.Bit, [0, 1]))


@pytest.mark.parametrize("df", [1, 2, 3, 10, 51, 1000, 10**7])
def test_the_tails_are_scipys(df):
    for t in (0, 1e-9, 0.3, 1, 1.7, 1.75, 2.5, 8, 30, 1e9):
        assert t_tail(-t, df + 0.25) == pytest.approx(2 * stats.t.sf(t, df + 0.25), rel=1e-6, abs=1e-300)
        for x in (t, df + t * df**0.5, df / (1 + t)):
            assert chi2_tail(x, df) == pytest.approx(stats.chi2.sf(x, df), rel=1e-6, abs=1e-300)


@pytest.mark.parametrize(
    "change",
    [{"fields": ["statistic", "n"]}, {"fields": ["x", "df"]}, {"pvalue": {"distribution": "f"}}, {"pvalue": 7}],
)
def test_a_program_whose_p_value_does_not_follow_from_its_fields_is_refused(change):
    document = program_of(tm.stats.ttest_ind, (F, [1, 2]), (F, [1, 2]))[0].compile(2).to_json()
    document["operations"][-1] |= change
    with pytest.raises(tm.InvalidInput, match='"pvalue" must'):
        tm.Program.from_json(document, 2)
