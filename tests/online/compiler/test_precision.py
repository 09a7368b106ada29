"""Programs as an analyst writes them give numbers that are right to their last places."""

import math
import operator
import random
import runpy
from fractions import Fraction

import numpy as np
import pytest

import triplemint as tm
from tests import ROOT
from tests.online.running import pairs, program_of, samples, simulated
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

pytestmark = pytest.mark.usefixtures("masks_must_cover")

BYTE, INT, WIDE, MONEY = tm.Int(8), tm.Int(32), tm.Int(80), tm.Fixed(31, 16)
UNIT = Fraction(1, 2**16)
RNG = np.random.default_rng(0)


def stored(values):
    return np.round(np.asarray(values) * 2**16) / 2**16


SMALL, SPREAD, OTHER = stored(RNG.normal(size=60) / 500), stored(RNG.uniform(1, 90, 30)), stored(RNG.uniform(1, 9, 30))


def nearest(value, bits):
    return Fraction(math.floor(value * 2**bits + Fraction(1, 2)), 2**bits)


def scores(x):
    return (x - x.mean()) / x.std()


def items(function):
    return sum(cost(function.compile(3), StockSpec()).needs.values())


@pytest.mark.parametrize(
    ("formula", "operands", "expected"),
    [
        (lambda a, b: a / b * 1_000_000, [(INT, 3), (INT, 8_300_000)], nearest(Fraction(30, 83), 20)),
        (lambda a, b, c: a / b * c, [(INT, 2), (INT, 7), (INT, 700_000_000)], 200_000_000),
        (lambda a, b: a / b < (a + 1) / b, [(INT, 5), (INT, 2**31 - 1)], 1),
        (lambda a, b: a / b == 5 / 7, [(INT, 500), (INT, 700)], 1),
        (lambda a, b: a / b >= 2 / 3, [(BYTE, -40), (BYTE, -60)], 1),
        (lambda a: np.floor(a * (1 / 49)), [(INT, 49)], 1),
        (lambda a: a * (1 / np.arange(1, 400)) // 1, [(INT, np.arange(1, 400))], [1] * 399),
        (lambda a: a / np.arange(1001, 1100) == 7, [(INT, 7 * np.arange(1001, 1100))], [1] * 99),
        (lambda a: a / 10**21 >= 3, [(WIDE, 3 * 10**21)], 1),
        (lambda a: a == 1e23, [(WIDE, 10**23)], 1),
        (lambda a: a == 2.0**75, [(WIDE, 2**75)], 1),
        (lambda a, b: 1.5e-15 * a * b, [(BYTE, 100), (WIDE, 10**15)], 150),
        (lambda a, x: a * (x + 0.0003), [(INT, 10**6), (tm.Fixed(16, 8), 0)], 300),
        (lambda x: 1 / (x + 1e-9), [(MONEY, 0)], 10**9),
        (lambda x: x < 1e-9, [(MONEY, 0)], 1),
        (lambda a, x: a * x.clip(0.00001, 1), [(INT, 10**8), (MONEY, 0)], 1000),
        (lambda x: x**-9, [(MONEY, 0.25)], 4**9),
        (
            lambda r: 500_000 * (1 + r.clip(0, 1)) ** 30,
            [(MONEY, 0.0625)],
            nearest(500_000 * Fraction(17, 16) ** 30, 16),
        ),
        (lambda a, b: (a / b).argmax(), [(INT, [1, 10**9, 10**9 + 1, 2]), (INT, [2, 10**9 + 1, 10**9 + 2, 4])], 2),
        (lambda a, b: (a / b).argmin(), [(INT, [2, 1, 3]), (INT, [3, 3, 9])], 1),
        (lambda a, b: tm.sqrt(a) * tm.sqrt(a) == b, [(INT, 2), (INT, 2)], 1),
        (lambda a: tm.sqrt(a) == tm.sqrt(a).min(), [(INT, [3, 2, 2, 5])], [0, 1, 1, 0]),
        (lambda a: np.floor(tm.sqrt(a)), [(INT, [46340**2 - 1, 46340**2, 0])], [46339, 46340, 0]),
        (lambda a, b: tm.sqrt(a) + tm.sqrt(b) <= 5, [(INT, [4, 4, 5]), (INT, [9, 8, 9])], [1, 1, 0]),
        (lambda a, b: tm.maximum(tm.sqrt(a) - 2, 0) * b == 0, [(INT, [2, 5, 5]), (INT, [1, 1, 0])], [1, 0, 1]),
        (lambda x: scores(x) == scores(x).max(), [(MONEY, [1, 3.3, 2, 3.3])], [0, 1, 0, 1]),
        (lambda x: (scores(x)[:, None] > scores(x)).sum(1), [(MONEY, [1, 3.3, 2, 3.3])], [0, 2, 1, 2]),
        (lambda x: (scores(x) > np.median(scores(x))) + scores(x).argmax(), [(MONEY, [3, 1, 3])], [0, 0, 0]),
        (lambda x: abs(scores(x)) >= 2, [(MONEY, [0, 0, 0, 0, 0.3])], [0, 0, 0, 0, 1]),
        (lambda a: a % np.arange(101, 114), [(tm.Int(160), 1011)], (1011 % np.arange(101, 114)).tolist()),
        (lambda x: x.std() > 0, [(MONEY, [7.3] * 5)], 0),
        (lambda x: np.average(x, weights=[0.1, 0.2, 0.7]), [(WIDE, [10**20] * 3)], 10**20),
    ],
)
def test_a_representable_result_is_exact(formula, operands, expected):
    assert simulated(formula, *operands) == expected


def test_an_array_like_a_fixed_point_secret_holds_fractions():
    def formula(x):
        offsets = np.zeros_like(x)
        offsets[0] = 0.25
        return x + offsets

    assert simulated(formula, (MONEY, [1, 1])) == [1.25, 1]


@pytest.mark.parametrize(
    ("constant", "message"),
    [
        (np.ma.masked_equal([10, -999, 30], -999), r"masked at index \[1\]|masked array cannot"),
        (np.array([1, 2, 3], "timedelta64[ns]"), "durations"),
        (np.array(["2020-01-01T12:00"] * 3, "datetime64[ns]"), "time"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_constant_that_holds_no_plain_numbers_is_refused(constant, message, order):
    with pytest.raises(tm.InvalidInput, match=message):
        simulated(lambda x: operator.mul(*(x, constant)[::order]), (INT, [1, 2, 3]))


def kurtosis(x, _):
    return ((x - x.mean()) ** 4).mean() / x.var() ** 2


@pytest.mark.parametrize(
    ("formula", "x", "y"),
    [
        (lambda x, _: (x - x.mean()) / x.std(), SMALL, SMALL),
        (lambda x, _: (((x - x.mean()) / x.std()) ** 3).mean(), SMALL[:12], SMALL),
        (kurtosis, np.tile(SMALL, 20), SMALL),
        (lambda x, y: ((x - x.mean()) * (y - y.mean())).mean() / (x.std() * y.std()), SMALL[:30], SMALL[30:]),
        (lambda x, y: 1 - ((y - x / 3) ** 2).sum() / ((y - y.mean()) ** 2).sum(), SMALL[:30], SMALL[30:]),
        (lambda x, _: x @ np.exp(-(np.arange(30.0) ** 2)) + (x * 0.9 ** np.arange(0, 3000, 100)).sum(), SPREAD, OTHER),
        (lambda x, _: np.tile(x, 100) @ (1 / np.arange(1, 3001)), SPREAD, OTHER),
        (lambda x, y: 1000 * (x / y).sum(), SPREAD, OTHER),
        (lambda x, y: (x / y) / (x / y).mean(), SPREAD, OTHER),
        (lambda x, _: 9000 * np.sqrt(x).sum(), SPREAD, OTHER),
        (lambda x, _: (x / OTHER).sum() + x @ (1 / OTHER), SPREAD, OTHER),
        (lambda x, y: (x / y).reshape(5, 6) @ (y / x).reshape(6, 5), SPREAD, OTHER),
        (lambda x, y: np.sort(x / y + np.sqrt(y)), SPREAD[:7], OTHER[:7]),
        (lambda r, _: 300_000 * (r := r.clip(0.0001, 0.02)) / (1 - (1 + r) ** -360), stored([0.004]), OTHER),
    ],
)
def test_a_statistic_is_within_two_units_in_the_last_place(formula, x, y):
    np.testing.assert_allclose(np.array(simulated(formula, (MONEY, x), (MONEY, y)), float), formula(x, y), 0, 2**-15)


@pytest.mark.parametrize("max_rows", [40, 100, 2000])
@pytest.mark.parametrize(("dtype", "scale"), [(MONEY, 1), (MONEY, 2**-12), (tm.Int(20), 1)])
def test_a_regression_written_by_hand_is_right_however_large_the_table_may_be(max_rows, dtype, scale):
    def r_squared(x, y):
        dx, dy = x - x.mean(), y - y.mean()
        slope = (dx * dy).sum() / (dx**2).sum()
        return 1 - ((dy - slope * dx) ** 2).sum() / (dy**2).sum()

    @tm.program
    def fit(p):
        t = p.table("t", 1, {"x": dtype, "y": MONEY}, max_rows, trusted_range=True)
        p.output("r2", r_squared(t.x, t.y))

    x, y = stored(scale * SPREAD.round()), stored(scale * (SPREAD + 9 * OTHER))
    assert tm.simulate(fit, {"t": {"x": x, "y": y}})["r2"] == pytest.approx(r_squared(x, y), abs=2**-15)


@pytest.mark.parametrize(("left", "right"), [(180, 180), (60, 185), (175, 12), (130, 130)])
def test_the_widest_quotients_are_the_nearest_values(left, right):
    a, b = pairs(tm.Int(left), tm.Int(right), 60, random.Random(left))
    operands = (tm.Int(left), a), (tm.Int(right), b)
    assert simulated(operator.truediv, *operands) == [
        nearest(Fraction(x, y), 20) if y else None for x, y in zip(a, b, strict=True)
    ]
    assert simulated(divmod, *operands) == [
        [op(x, y) if y else None for x, y in zip(a, b, strict=True)] for op in (operator.floordiv, operator.mod)
    ]


@pytest.mark.parametrize(
    "divisor", [3**70, 7**30 * 2**150, np.array([3**100, -(5**40), 7])], ids=["odd", "even", "array"]
)
def test_a_wide_public_divisor_gives_the_nearest_value(divisor):
    x = np.array(samples(tm.Int(170), 30, random.Random(0)), object)[:, None]
    expected = np.vectorize(lambda a, b: nearest(Fraction(a, b), 20), [object])(x, divisor)
    assert simulated(lambda v: v / divisor, (tm.Int(170), x)) == expected.tolist()


def test_a_comparison_that_rounding_errors_could_change_is_null():
    """Both sides are 1, but neither is known exactly."""
    thirds = (INT, [1] * 30), (INT, [30] * 30)
    assert simulated(lambda a, b: tm.stack([(a / b).sum() < 1, (a / b).sum() < 1.000001]), *thirds) == [None, 1]
    assert simulated(lambda a, b: np.floor((a / b).sum()), *thirds) is None
    assert simulated(lambda a, b: tm.stack([(a / b).sum(), a[0]]).argmax(), *thirds) is None


def test_a_rounded_divisor_that_may_be_zero_gives_null():
    thirds = (INT, [1] * 30), (INT, [30] * 30)
    assert simulated(lambda a, b: 1 / ((a / b).sum() - np.array([1, 0.999999])), *thirds) == [None, 10**6]


def test_a_result_is_null_only_for_the_inputs_at_which_it_is_imprecise():
    def formula(a, b):
        return (tm.sqrt(a) + 1) * b * b

    result = simulated(formula, (BYTE, [2, 2, 4]), (tm.Int(80), [1000, 2**78, 2**78]))
    assert result == [pytest.approx((math.sqrt(2) + 1) * 10**6, abs=2**-19), None, 3 * 2**156]
    assert (
        "checked here at run time"
        in program_of(formula, (BYTE, 0), (tm.Int(80), 0))[0].compile().precision_notes(40)[0][1]
    )


def test_astype_rounds_its_operand_and_clip_keeps_it_exact():
    third = (INT, 1), (INT, 3)
    assert simulated(lambda a, b: (a / b).astype(tm.Fixed(16, 4)) * 48, *third) == 15
    assert simulated(lambda a, b: (a / b).clip(0, 1) * 3 * 10**9, *third) == 10**9
    assert simulated(lambda a, _: tm.sqrt(a + 1).astype(tm.Fixed(16, 4)), *third) == 23 / 16


def descent(steps):
    def formula(x, y):
        w = np.zeros(2)
        for _ in range(steps):
            w = np.clip(w - 0.3 * (x.T @ (x @ w - y)) / len(y), -8, 8)
        return w

    return formula


@pytest.mark.parametrize(("steps", "rounded_at_clips"), [(2, False), (25, True)])
def test_a_long_iteration_is_rounded_at_its_clip_which_is_named(steps, rounded_at_clips):
    x, y = 500 * SMALL[:20].reshape(10, 2), 500 * SMALL[20:30]
    function, inputs = program_of(descent(steps), (MONEY, x), (MONEY, y))
    program = function.compile()
    np.testing.assert_allclose(tm.simulate(program, inputs)["result"], descent(steps)(x, y), 0, 2**-15)
    notes = [(source.line, "rounded at this clip" in note) for source, note in program.precision_notes(40)]
    assert notes == [(descent.__code__.co_firstlineno + 4, True)] * rounded_at_clips


def test_an_iteration_without_a_clip_is_right_too():
    def newton(x):
        y = (x + 1) / 2
        for _ in range(12):
            y = (y + x / y) / 2
        return y

    np.testing.assert_allclose(simulated(newton, (MONEY, [2, 0.01, 900])), np.sqrt(stored([2, 0.01, 900])), 0, 2**-15)


@pytest.mark.parametrize(
    ("name", "before"),
    {
        "auction": 553,
        "double_auction": 2169,
        "salaries": 4372,
        "regression": 12_230,
        "scoring": 2248,
        "open_auction": 17_519,
    }.items(),
)
def test_an_example_stays_within_its_budget_of_stock(name, before):
    assert items(runpy.run_path(str(ROOT / "examples" / f"{name}.py"))[name]) <= 1.25 * before


def test_a_limit_on_the_quotients_of_an_iteration_leaves_other_quotients_alone():
    def formula(x, y):
        u = y
        for _ in range(8):
            u = (u + y / u) / 2
        return tm.stack([u, y / (x * x * x)])

    assert simulated(formula, (MONEY, 2**-16), (MONEY, 4)) == [2, 2**50]


def test_a_remainder_whose_quotient_is_beyond_its_limit_is_null_and_stays_under_its_mask():
    def formula(a, x):
        whole, remainder = divmod(a, x * x)
        return tm.stack([remainder > 0.5, whole**3 > 0])

    assert simulated(formula, (tm.Int(64), [-(2**62) - 1, 7]), (tm.Fixed(16, 12), [2**-12, 2])) == [[None, 1]] * 2


def test_a_tiny_error_is_never_mistaken_for_zero():
    def formula(x):
        x = x.clip(0, 1)
        for _ in range(23):
            x = x * x
        return x > 0

    assert simulated(formula, (MONEY, [0.5, 0, 1])) == [None, 0, 1]


def test_long_chains_of_fractions_and_joins_compile():
    def fractions(x, y):
        u = x.clip(1, 100) / y.clip(1, 7)
        for _ in range(40):
            u = (u + 1) / (u + 2)
        return u

    def joins(x, y):
        joined = tm.sqrt(x[:0])
        for _ in range(40):
            joined = tm.concatenate([joined, joined])
        for _ in range(600):
            joined = tm.concatenate([joined, x / y])
        return joined[-1]

    assert simulated(fractions, (MONEY, 3), (MONEY, 2)) == pytest.approx((math.sqrt(5) - 1) / 2, abs=2**-15)
    assert simulated(joins, (BYTE, [3]), (BYTE, [2])) == 1.5


def test_an_empty_result_of_rounded_values_is_empty():
    def formula(x):
        return ((tm.sqrt(x[0]) + 1) / (tm.sqrt(x[1]) - 1)) ** 3 * x[:0]

    assert simulated(formula, (MONEY, [2, 3])) == []
