"""Fixed-point results are checked against exact fractions."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import computed, pairs, samples, simulated

pytestmark = pytest.mark.usefixtures("masks_must_cover")

MONEY = tm.Fixed(31, 16)
TYPES = [
    (MONEY, MONEY),
    (tm.Fixed(64, 32), tm.Fixed(64, 32)),
    (tm.Fixed(12, 12), tm.Fixed(40, 3)),
    (tm.Fixed(40, 20), tm.Int(12)),
    (tm.Int(50), tm.Fixed(9, 4)),
]
BINARY = {
    **{name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul", "lt", "ge", "eq")},
    "truediv": (operator.truediv, lambda a, b: Fraction(a) / b if b else None),
    "floordiv": (operator.floordiv, lambda a, b: a // b if b else None),
    "mod": (operator.mod, lambda a, b: a % b if b else None),
    "maximum": (tm.maximum, max),
    "polynomial": (lambda a, b: a * a * b - b / 3 + 1, lambda a, b: a * a * b - Fraction(b, 3) + 1),
}
UNARY = {
    "abs": (abs, abs),
    "a tenth": (lambda x: x * 0.1, lambda x: x / 10),
    "by 7": (lambda x: x / -7, lambda x: x / -7),
    "reciprocal": (lambda x: x**-1, lambda x: 1 / x if x else None),
    "halved": (lambda x: x >> 3, lambda x: x / 8),
    "floor": (np.floor, math.floor),
    "ceil": (np.ceil, math.ceil),
    "as an integer": (lambda x: x.astype(tm.Int(64)), int),
    "sqrt": (lambda x: x**0.5, lambda x: Fraction(math.isqrt(int(x * 2**32)), 2**16) if x >= 0 else None),
}


def nearest(value, bits):
    return None if value is None else Fraction(math.floor(value * 2**bits + Fraction(1, 2)), 2**bits)


@pytest.mark.parametrize("name", BINARY)
async def test_an_operation_on_two_numbers_gives_the_nearest_value_of_its_type(name):
    formula, exact = BINARY[name]
    rng = random.Random(name)
    a, b = pairs(MONEY, MONEY, 20, rng)
    assert await computed(formula, (MONEY, a), (MONEY, b)) == [nearest(value, 16) for value in map(exact, a, b)]
    for left, right in TYPES:
        a, b = pairs(left, right, 150, rng)
        bits = max(getattr(dtype, "fraction_bits", 0) for dtype in (left, right))
        expected = [nearest(value, bits) for value in map(exact, a, b)]
        assert simulated(formula, (left, a), (right, b)) == expected, (left, right)


@pytest.mark.parametrize("name", UNARY)
async def test_an_operation_on_one_number_gives_the_nearest_value_of_its_type(name):
    formula, exact = UNARY[name]
    x = samples(MONEY, 400, random.Random(name))
    expected = [nearest(exact(value), 16) for value in x]
    assert await computed(formula, (MONEY, x[:10])) == expected[:10]
    assert simulated(formula, (MONEY, x)) == expected


async def test_a_quotient_or_mean_of_integers_has_twenty_fraction_bits():
    a, b = pairs(tm.Int(32), tm.Int(32), 300, random.Random(0))
    quotients = [nearest(Fraction(x, y), 20) if y else None for x, y in zip(a, b, strict=True)]
    assert await computed(operator.truediv, (tm.Int(32), a[:16]), (tm.Int(32), b[:16])) == quotients[:16]
    assert simulated(operator.truediv, (tm.Int(32), a), (tm.Int(32), b)) == quotients
    assert await computed(lambda x: x.mean(), (tm.Int(32), a)) == nearest(Fraction(sum(a), len(a)), 20)


@pytest.mark.parametrize("constant", [math.pi, -1e-7, 12345.678901234, Fraction(22, 7), 1e-300], ids=str)
def test_a_product_or_quotient_with_any_constant_is_within_a_unit_in_the_last_place(constant):
    x = samples(MONEY, 100, random.Random(0))
    for op in (operator.mul, operator.truediv)[: 1 + (abs(constant) > 1e-9)]:
        result = simulated(lambda v, op=op: op(v, constant), (MONEY, x))
        assert all(abs(Fraction(y) - op(v, Fraction(str(constant)))) < 2**-16 for v, y in zip(x, result, strict=True))


def test_public_weights_on_either_side_give_a_dot_product_within_a_unit_in_the_last_place():
    x, weights = samples(MONEY, 500, random.Random(0)), np.random.default_rng(0).normal(size=500)
    exact = sum(value * Fraction(str(weight)) for value, weight in zip(x, weights, strict=True))
    for result in simulated(lambda v: tm.stack([v @ weights, weights @ v]), (MONEY, x)):
        assert abs(result - exact) < 2**-16


async def test_a_sum_of_products_is_rounded_once():
    tiny = [Fraction(1, 1024)] * 1000
    assert await computed(operator.matmul, (MONEY, tiny), (MONEY, tiny)) == nearest(Fraction(1000, 1024**2), 16)


def test_an_input_equals_the_constant_that_is_written_the_same():
    result = simulated(lambda x: tm.stack([x == 10.2, x < 10.2, x <= 10.2, x - 10.2]), (MONEY, ["10.2"]))
    assert result == [[1], [0], [1], [0]]


async def test_a_change_of_type_rounds_to_the_nearest_and_wraps_around():
    x = samples(MONEY, 12, random.Random(0))
    expected = [(nearest(value, 4) + 128) % 256 - 128 for value in x]
    assert await computed(lambda v: v.astype(tm.Fixed(12, 4)), (MONEY, x)) == expected


async def test_a_long_chain_of_products_is_rounded_as_the_field_requires():
    def formula(x):
        y = x
        for _ in range(30):
            y = (y * x + x) / 2
        return y

    x = [Fraction(7, 8), Fraction(-1), Fraction(1, 4)]
    result = await computed(formula, (tm.Fixed(31, 30), x))
    assert all(abs(y - formula(value)) < 2**-28 for value, y in zip(x, result, strict=True))


async def test_statistics_equal_numpys():
    def formula(x):
        spread = [x.var(0), x.std(0, ddof=1), np.median(x, 0), np.median(x[1:], axis=0), x.mean(0)]
        return np.stack([*spread, np.average(x, 0, [1, 2, 3, 4, 5]), np.average(x, 0, abs(x))])

    x = np.random.default_rng(0).integers(-(2**22), 2**22, (5, 2)) / 2**16
    assert np.allclose(await computed(formula, (MONEY, x)), formula(x), rtol=0, atol=2**-15)


def test_a_result_that_a_float_cannot_hold_is_exact():
    value = Fraction(2**70 + 1, 2**20)
    assert simulated(lambda x: x, (tm.Fixed(80, 20), [value, Fraction(-1, 4)])) == [value, -0.25]
