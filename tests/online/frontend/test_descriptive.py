"""Ranks, quantiles, covariances and histograms equal NumPy's, on arrays and on padded columns."""

import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import triplemint as tm
from tests.online.running import simulated

pytestmark = pytest.mark.usefixtures("masks_must_cover")

FIXED = tm.Fixed(31, 16)
X = np.array([3.5, -16384, 7.25, 3.5, 16383.75, 0, -2.5])
Y = np.array([4, -9, 0, 4, 30, -1, 7])
FORMULAS = {
    "argsort": lambda x, y: np.argsort(x, kind="stable"),
    "argsort of fractions": lambda x, y: np.argsort(x / (y + 0.5), kind="stable"),
    "argsort of roots": lambda x, y: np.argsort(np.sqrt(abs(y)), kind="stable"),
    "argsort of a matrix": lambda x, y: np.column_stack([x, -y]).argsort(0, kind="stable"),
    "isin": lambda x, y: np.isin(x, [0, 3.5, 99]),
    "isin nothing": lambda x, y: np.isin(x, [], invert=True),
    "isin a column": lambda x, y: np.isin(y + 1, y - 3),
    "public isin": lambda x, y: np.isin([1, 5, 2], y + 1) + np.isin(0, y[:2]),
    "quantiles": lambda x, y: np.quantile(x, [0, 0.1, 1 / 3, 0.5, 1]),
    "percentile": lambda x, y: np.percentile(np.stack([x, y]), 97.5, axis=1),
    "quantile by row": lambda x, y: np.quantile(np.column_stack([x, y, -y]), 0.75, axis=1).sum(),
    "cov": lambda x, y: np.cov(x, y + 5),
    "cov of columns": lambda x, y: np.cov(np.column_stack([x, y, y * y]), rowvar=False, ddof=2),
    "cov of one": lambda x, y: np.cov(y, bias=True),
    "corrcoef": lambda x, y: np.corrcoef(x, y + 5),
    "histogram": lambda x, y: np.histogram(x, [-np.inf, 0, 3.5, 7.25])[0],
    "histogram of a range": lambda x, y: np.histogram(y, 3, (-1, 7), density=True, weights=abs(x) + 1)[0],
    "functions": lambda x, y: (
        np.exp(y / 10).sum() + np.log(abs(y - 1)).mean() + (2 ** (y / 9)).min() + np.round(x + 1).sum()
    ),
}


def on_table(formula, x, y, max_rows=9):
    @tm.program
    def padded(p):
        table = p.table("t", 1, {"x": FIXED, "y": tm.Int(8)}, max_rows, trusted_range=True)
        p.output("result", formula(table.x, table.y))

    return tm.simulate(padded, {"t": {"x": x, "y": y}})["result"]


def assert_equals(result, expected):
    assert np.shape(result) == np.shape(expected)
    assert np.array(result, float) == pytest.approx(np.array(expected, float), abs=2**-15, rel=1e-14)


@pytest.mark.parametrize("name", FORMULAS)
def test_an_array_and_a_padded_column_give_what_numpy_gives(name):
    formula, expected = FORMULAS[name], FORMULAS[name](X, Y)
    assert_equals(simulated(formula, (FIXED, X), (tm.Int(8), Y)), expected)
    if np.shape(expected)[:1] == X.shape:
        expected = np.concatenate([expected, np.zeros_like(expected[:2])])
    assert_equals(on_table(formula, X, Y), expected)


@pytest.mark.parametrize("rows", [0, 1, 2, 4])
def test_a_statistic_follows_the_number_of_real_rows_and_is_null_for_too_few(rows):
    x, y = pd.Series(X[:rows]), pd.Series(Y[:rows])
    results = on_table(lambda x, y: tm.stack([x.quantile(0.3), x.quantile(1), x.cov(y), x.corr(y)]), x, y, 4)
    expected = [x.quantile(0.3), x.quantile(1), *([x.cov(y), x.corr(y)] if rows > 1 else [np.nan] * 2)]
    assert np.array(results, float) == pytest.approx(expected, abs=2**-15, nan_ok=True)


@pytest.mark.parametrize(
    ("formula", "in_pandas"),
    [
        (lambda t: np.argsort(t.x)[:5], lambda t: np.argsort(t.x.to_numpy(), kind="stable")),
        (lambda t: [t.x.isin({3.5, 0}).sum(), (~t.x.isin([0])).mean(), t.y.isin(t.x + 4).sum()], None),
        (lambda t: t.x.quantile([0.2, 0.9]), None),
        (lambda t: np.cov(t.x, t.y), lambda t: t.cov()),
        (lambda t: np.cov(t.x), lambda t: t.x.var()),
        (lambda t: t.x.corr(t.y), None),
        (lambda t: np.histogram(t.x, [-1, 1, 9], weights=t.y)[0], lambda t: [-1, 15]),
        (lambda t: [np.exp(t.x).mean(), np.log(t.x + 1).sum(), t.x.round().sum()], None),
    ],
)
def test_filtered_rows_and_missing_cells_are_treated_as_in_pandas(formula, in_pandas):
    frame = pd.DataFrame({"x": [3.5, 1, None, 7.25, 2, 0, 3.5], "y": Y})

    @tm.program
    def filtered(p):
        table = p.table("t", 1, {"x": tm.Nullable(tm.Fixed(20, 16)), "y": tm.Int(8)}, 8)
        p.output("result", formula(table.filter(abs(table.y) < 9)))

    assert_equals(tm.simulate(filtered, {"t": frame})["result"], (in_pandas or formula)(frame[abs(frame.y) < 9]))


def two_tables(formula, a, b):
    @tm.program
    def both(p):
        p.output("result", formula(*(p.table(name, 1, {"x": tm.Int(4)}, 4).x for name in "ab")))

    return tm.simulate(both, {"a": {"x": a}, "b": {"x": b}})["result"]


def test_padding_between_real_rows_is_left_out():
    a, b = [7, -8], [7, 2, -8]
    assert two_tables(lambda a, b: np.argsort(tm.concatenate([a, b])), a, b) == [1, 4, 3, 0, 2, 0, 0, 0]
    assert two_tables(lambda a, b: np.quantile(tm.concatenate([a, b]), 0.625), a, b) == np.quantile(a + b, 0.625)


def test_each_pair_of_variables_uses_the_rows_that_are_real_in_both():
    a, b = [1, 5, -2, 7], [3, 2, -6]
    frame = pd.DataFrame({"a": pd.Series(a), "b": pd.Series(b)})
    assert_equals(two_tables(np.cov, a, b), frame.cov())
    assert_equals(two_tables(np.corrcoef, a, b), frame.corr())


@pytest.mark.soak
@pytest.mark.parametrize("dtype", [FIXED, tm.Int(32), tm.Fixed(64, 32)], ids=str)
def test_statistics_are_right_at_the_ends_of_a_type(dtype):
    scale = 1 << getattr(dtype, "fraction_bits", 0)
    x = [Fraction(k, scale) for k in (dtype.low, dtype.high, dtype.high, 1)]
    y = [Fraction(k, scale) for k in (dtype.high, dtype.low, 5 * scale, dtype.low)]
    cov, corr, quartile = simulated(lambda x, y: [x.cov(y), x.corr(y), x.quantile(0.25)], (dtype, x), (dtype, y))
    exact = sum((a - sum(x) / 4) * (b - sum(y) / 4) for a, b in zip(x, y, strict=True)) / 3
    unit = Fraction(1, max(scale, 2**16))
    assert abs(Fraction(cov) - exact) <= unit
    assert abs(corr - statistics.correlation(list(map(float, x)), list(map(float, y)))) <= 2 * unit
    assert abs(Fraction(quartile) - statistics.quantiles(x, method="inclusive")[0]) <= unit


def test_a_constant_has_no_correlation():
    assert simulated(np.corrcoef, (FIXED, [2, 2, 2]), (FIXED, [1, 2, 4])) == [[None, None], [None, 1]]


def test_argsort_tells_close_fractions_apart_and_is_null_where_rounded_values_tie():
    tops, bottoms = [126, 125, -2, 1, 125], [127, 126, -4, 2, 126]
    assert simulated(lambda a, b: np.argsort(a / b), (tm.Int(8), tops), (tm.Int(8), bottoms)) == [2, 3, 1, 4, 0]
    assert simulated(lambda x: np.argsort(np.tanh(x)), (FIXED, [2, 1, -1, 1])) == [2, None, None, 0]
    assert simulated(lambda x: np.argsort(1 / x), (FIXED, [2, 0])) == [None, None]


def test_a_histogram_returns_its_edges_and_counts_a_decimal_edge_as_written():
    def counts(x):
        found, edges = np.histogram(x, bins=2, range=(10, 10.4))
        assert list(edges) == [10, 10.2, 10.4]
        return found

    assert simulated(counts, (FIXED, [10.1, 10.2, 10.4, 10.5])) == [1, 2]


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (np.histogram, "cannot come from the data"),
        (lambda x: np.histogram(x, x), "cannot come from the data"),
        (lambda x: np.histogram(x, [3, 1]), "increasing order"),
        (lambda x: np.histogram(x, 0, (0, 1)), "two or more edges"),
        (lambda x: np.histogram(x, 10**7, (0, 1)), "at most 10,000 bins"),
        (lambda x: np.quantile(x, 50), "from 0 to 1"),
        (lambda x: np.percentile(x, x[0]), "must be public"),
        (lambda x: np.quantile(x[:0], 0.5), "empty array"),
        (lambda x: np.cov(x, x[1:]), "differ in length"),
        (lambda x: np.cov(x[:1]), "no covariance"),
    ],
)
def test_a_mistake_is_refused_with_advice(formula, advice):
    with pytest.raises(tm.InvalidInput, match=advice):
        simulated(formula, (FIXED, X))


def test_a_whole_histogram_is_output_as_its_counts_and_edges():
    found = simulated(lambda x: np.histogram(x, bins=[0, 2.5, 7]), (tm.Int(8), [1, 2, 3, 4, 5, 6]))
    assert found == {"counts": [2, 4], "edges": [0, 2.5, 7]}
