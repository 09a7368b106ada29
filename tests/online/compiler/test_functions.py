"""Exponentials, logarithms and the logistic function are held to mpmath, and `round` to exact fractions."""

import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import triplemint as tm
from tests import ROOT
from tests.online.running import program_of, samples, simulated
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

pytestmark = pytest.mark.usefixtures("masks_must_cover")

FIXED = tm.Fixed(31, 16)
FUNCTIONS = {
    "exp": (tm.exp, mpmath.exp),
    "log": (tm.log, lambda x: mpmath.log(x) if x > 0 else None),
    "sigmoid": (tm.sigmoid, mpmath.sigmoid),
    "tanh": (tm.tanh, mpmath.tanh),
    "growth": (lambda x: 1.05**x, lambda x: (mpmath.mpf(21) / 20) ** x),
    "decay": (lambda x: 0.5**x, lambda x: 2**-x),
}


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workprec(400):
        yield


def real(x):
    top, bottom = Fraction(x).as_integer_ratio()
    return mpmath.mpf(top) / bottom


def assert_close(formula, oracle, dtype, values, units=0.76, limit=mpmath.inf, **level):
    """Outputs aim for a quarter of a unit before they are rounded. Exactly the results from `limit` on are null."""
    function, inputs = program_of(formula, (dtype, values))
    program = function.compile(2)
    result_type, results = program.outputs["result"].dtype, tm.simulate(program, inputs, **level)["result"]
    scale = 1 << result_type.fraction_bits
    for value, result in zip(values, results, strict=True):
        if (right := oracle(real(value))) is None or right >= limit:
            assert result is None, value
        else:
            assert result is not None, value
            assert abs(real(result) - right) * scale <= units, value
            assert result_type.low <= result * scale <= result_type.high


def points(dtype, count=60):
    """The ends of a type, values of every magnitude, and values where the functions are not flat."""
    rng, scale = random.Random(dtype.bits), 1 << getattr(dtype, "fraction_bits", 0)
    near = (rng.randint(max(dtype.low, -30 * scale), min(dtype.high, 30 * scale)) for _ in range(count))
    return [*samples(dtype, count, rng), *(Fraction(x, scale) for x in near)]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "limit"), [(FIXED, 2**14), (tm.Fixed(64, 32), 2**31), (tm.Int(32), 2**48)], ids=str)
def test_a_function_is_right_over_the_whole_type_and_null_only_beyond_it(name, dtype, limit):
    assert_close(*FUNCTIONS[name], dtype, points(dtype), limit=limit)


@pytest.mark.parametrize("name", ["growth", "decay"])
def test_a_power_of_a_wide_exponent_is_null_only_if_it_is_too_large(name):
    dtype = tm.Fixed(100, 60)
    assert_close(*FUNCTIONS[name], dtype, points(dtype, 12), limit=2**29)


@pytest.mark.parametrize(("function", "base"), [(np.log2, 2), (np.log10, 10)])
def test_logarithms_to_other_bases(function, base):
    for dtype in (FIXED, tm.Fixed(100, 60)):
        assert_close(function, lambda x: mpmath.log(x, base) if x > 0 else None, dtype, points(dtype, 8))


def test_the_geometric_mean_of_a_padded_column_may_be_far_larger_than_its_logarithms():
    @tm.program
    def mean(p):
        p.output("mean", np.exp(np.log(p.table("t", 1, {"c": tm.Int(32)}, max_rows=8).c // 1000).mean()))

    c = np.array([11, 12, 19, 13, 20, 17]) * 10**8
    assert tm.simulate(mean, {"t": {"c": c}})["mean"] == pytest.approx(np.exp(np.log(c // 1000).mean()), abs=2**-19)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_right_for_every_value_of_a_small_type(name):
    assert_close(*FUNCTIONS[name], tm.Fixed(9, 5), [Fraction(x, 32) for x in range(-256, 256)])


@pytest.mark.exhaustive
@pytest.mark.timeout(0)
@pytest.mark.parametrize("name", ["exp", "log", "sigmoid"])
def test_a_function_is_right_for_every_value_up_to_sixteen(name):
    for start in range(-(2**20), 2**20, 2**14):
        values = [Fraction(x, 2**16) for x in range(start, start + 2**14)]
        assert_close(*FUNCTIONS[name], FIXED, values, limit=2**14 - 2**-16)


@pytest.mark.parametrize("name", ["exp", "log", "sigmoid"])
def test_astype_gives_more_digits(name):
    formula, oracle = FUNCTIONS[name]
    assert_close(
        lambda x: formula(x / 3).astype(tm.Fixed(80, 60)),
        lambda x: oracle(x / 3),
        FIXED,
        points(FIXED, 20),
        limit=2**14,
    )


@pytest.mark.parametrize("name", ["exp", "log", "sigmoid"])
def test_a_function_is_right_where_masks_fill_much_of_the_field(name):
    assert_close(*FUNCTIONS[name], FIXED, points(FIXED, 20), limit=2**14, security=128)


def test_exp_turns_null_exactly_where_its_type_ends():
    last = Fraction(int(mpmath.log(2**14) * 2**16), 2**16)
    assert_close(tm.exp, mpmath.exp, FIXED, [last, last + Fraction(1, 2**16)], limit=2**14)
    assert program_of(tm.exp, (FIXED, 0))[0].compile().outputs["result"].dtype == FIXED


def test_exp_of_a_clipped_value_is_never_null():
    assert_close(
        lambda x: tm.exp(x.clip(-30, 30)), lambda x: mpmath.exp(min(max(x, -30), 30)), FIXED, points(FIXED, 20)
    )


@pytest.mark.parametrize(
    ("formula", "oracle"),
    [
        (lambda x: 10**6 * tm.sigmoid(x / 7), lambda x: 10**6 * mpmath.sigmoid(x / 7)),
        (lambda x: tm.exp(tm.log(abs(x) + 1)), lambda x: abs(x) + 1),
        (lambda x: tm.log(1 / (x * x + 1)), lambda x: -mpmath.log(x * x + 1)),
        (lambda x: tm.log(tm.sqrt(abs(x))), lambda x: mpmath.log(abs(x)) / 2 if x else None),
        (lambda x: np.exp(-x * x / 2), lambda x: mpmath.exp(-x * x / 2)),
        (lambda x: np.log1p(np.exp(-abs(x))), lambda x: mpmath.log(1 + mpmath.exp(-abs(x)))),
        (lambda x: 1 / (1 + np.exp(-x)), mpmath.sigmoid),
        (lambda x: np.float64(3) / (np.exp(x) + 1.0), lambda x: 3 * mpmath.sigmoid(-x)),
        (lambda x: np.exp(x) / (1 + np.exp(x)), mpmath.sigmoid),
        (lambda x: np.exp(-abs(x)) / (1 + np.exp(x)), lambda x: mpmath.exp(-abs(x)) * mpmath.sigmoid(-x)),
        (lambda x: 1 / (2 + np.exp(-abs(x))), lambda x: 1 / (2 + mpmath.exp(-abs(x)))),
    ],
)
def test_errors_are_tracked_through_other_operations(formula, oracle):
    assert_close(formula, oracle, FIXED, points(FIXED, 20), units=2)


def test_a_softmax_is_right():
    scores = np.array([3.5, -1000, 0.25, 9, 8.75])
    result = simulated(lambda x: (e := np.exp(x - x.max())) / e.sum(), (FIXED, scores))
    assert np.array(result, float) == pytest.approx(np.exp(scores) / np.exp(scores).sum(), abs=2**-15)


def test_a_result_that_lacks_the_digits_is_null():
    assert simulated(lambda x: tm.log(tm.sigmoid(x)), (FIXED, [-5000, 5000])) == [None, 0]


def test_the_values_at_zero_and_one_are_exact_so_they_can_be_compared():
    def signs(x):
        return tm.stack([tm.sigmoid(x) >= 0.5, tm.exp(x) >= 1, tm.log(x + 1) >= 0, np.tanh(x) >= 0, 1.5**x >= 1])

    assert simulated(signs, (FIXED, [-(2**-16), 0, 2**-16])) == [[0, 1, 1]] * 5


def test_whole_powers_are_exact_integers():
    assert simulated(lambda n: 3 ** n.clip(0, 100), (tm.Int(8), [0, 1, 37, 127])) == [1, 3, 3**37, 3**100]
    assert simulated(lambda n: np.array([[2], [10]]) ** n, (tm.Int(4), [-1, 3])) == [
        [0.5, 8],
        [pytest.approx(0.1, abs=2**-20), 1000],
    ]


def test_a_null_stays_null_and_an_empty_array_empty():
    for formula, _ in FUNCTIONS.values():
        assert simulated(lambda x, f=formula: f(1 / x), (FIXED, [0])) == [None]
        assert simulated(lambda x, f=formula: f(x[:0]), (FIXED, [0])) == []
    assert simulated(lambda x: (x > 0) / (1 + np.exp(1 / x)), (FIXED, [0])) == [None]


def test_public_arguments_go_to_numpy():
    x = np.array([0.5, 2])
    for formula, oracle in FUNCTIONS.values():
        assert formula(x) == pytest.approx([float(oracle(mpmath.mpf(value))) for value in x])
    assert list(tm.sigmoid([-1000, 1000])) == [0, 1]


@pytest.mark.parametrize(
    ("formula", "dtype", "advice"),
    [
        (lambda x: (-2) ** x, FIXED, "public and positive"),
        (lambda x: 0**x, FIXED, "public and positive"),
        (tm.exp, tm.Field, "has no order"),
        (tm.sigmoid, tm.Fixed(120, 100), "at most 88 fraction bits"),
        (lambda x: x.round(1000), FIXED, "-40 to 40"),
    ],
)
def test_what_cannot_be_computed_is_refused(formula, dtype, advice):
    with pytest.raises(tm.InvalidInput, match=advice):
        simulated(formula, (dtype, 0))


@pytest.mark.parametrize("decimals", [None, 0, 2, -1])
@pytest.mark.parametrize("dtype", [FIXED, tm.Fixed(64, 32), tm.Int(16)], ids=str)
def test_round_takes_halves_to_the_even_neighbour(dtype, decimals):
    halves = [*range(-25, 30, 10), *([Fraction(k, 8) for k in range(-21, 22)] if dtype != tm.Int(16) else [])]
    values = [*points(dtype, 10), *halves]
    results = simulated(lambda x: round(x, decimals), (dtype, values))
    allowed = Fraction(1, 2 << max(getattr(dtype, "fraction_bits", 0), 20)) if decimals == 2 else 0
    for value, result in zip(values, results, strict=True):
        assert abs(Fraction(result) - round(Fraction(value), decimals)) <= allowed, value


def test_round_finds_the_ties_of_quotients_and_roots():
    assert simulated(lambda a, b: np.round(a / b), (tm.Int(8), [15, 9, 7, 1]), (tm.Int(8), [6, -6, 3, 0])) == [
        2,
        -2,
        2,
        None,
    ]
    assert simulated(lambda x: np.rint(tm.sqrt(x)), (FIXED, [6.25, 12.25, 7])) == [2, 4, 3]


def stock(program):
    needs = cost(program, StockSpec()).needs
    return needs["triple"] + needs["bit"]


def test_the_reference_gives_the_costs():
    page = (ROOT / "docs/reference/functions.md").read_text()
    for name in ("exp", "log", "sigmoid", "tanh"):
        listed = next(row for row in page.splitlines() if row.startswith(f"| `tm.{name}(x)`")).split("|")[4]
        assert round(stock(program_of(getattr(tm, name), (FIXED, [0] * 1000))[0].compile()) / 1000) == int(listed)


def test_a_sigmoid_takes_at_most_450_items():
    assert stock(program_of(tm.sigmoid, (FIXED, [0] * 1000), trusted=False)[0].compile()) <= 450 * 1000


@pytest.mark.soak
@pytest.mark.parametrize(
    ("sigmoid", "bias_rate"),
    [
        (lambda z: 1 / (1 + np.exp(-z)), 0),
        (tm.sigmoid, 0.5),
    ],
)
def test_gradient_descent_in_plain_numpy_follows_numpy_for_eight_million_items(sigmoid, bias_rate):
    def fit(x, y):
        w, bias = np.zeros(10), 0
        for _ in range(30):
            residuals = sigmoid(x @ w + bias) - y
            w = (w - 0.5 * x.T @ residuals / len(y)).clip(-8, 8)
            bias = bias - bias_rate * residuals.mean() if bias_rate else 0
        return w

    rng = np.random.default_rng(0)
    x = rng.normal(size=(455, 10))
    x[0] *= 40
    y = (x @ rng.normal(size=10) + rng.normal(size=455) > 0.5).astype(int)
    function, inputs = program_of(fit, (FIXED, x), (tm.Bit, y), trusted=False)
    program = function.compile()

    assert stock(program) <= 8_000_000
    assert np.array(tm.simulate(program, inputs)["result"], float) == pytest.approx(fit(x, y), abs=1e-4)
