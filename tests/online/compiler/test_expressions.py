"""Random combinations of operations, in which each meets the unusual bounds and denominators that others produce."""

import math
import operator
import random
from collections import Counter
from fractions import Fraction

import pytest

import triplemint as tm
from tests.online.compiler.expressions import Expression
from tests.online.running import samples, simulated

pytestmark = pytest.mark.usefixtures("masks_must_cover")

TYPES = [tm.Int(1), tm.Int(3), tm.Int(9), tm.Fixed(6, 6), tm.Fixed(10, 4), tm.Fixed(8, 0)]
# Each of these is exact, whatever its operands.
STEPS = [
    *((op, op) for op in (operator.add, operator.sub, operator.mul, operator.lt, operator.eq, operator.ge)),
    (lambda a, b: tm.where(b == 0, 0, a // b), lambda a, b: a // b if b else 0),
    (lambda a, b: (a % b) * (b != 0), lambda a, b: a % b if b else 0),
    (tm.maximum, max),
    (tm.minimum, min),
    (lambda a, b: tm.stack([a, b, a - b]).argmin(0), lambda a, b: [a, b, a - b].index(min(a, b, a - b))),
    (lambda a, b: tm.sort([a, b, -a], 0)[1], lambda a, b: sorted([a, b, -a])[1]),
    (lambda a, _: abs(a) + 5,) * 2,
    (lambda a, _: -abs(a) - 2,) * 2,
    (lambda a, _: a * 0,) * 2,
    (lambda a, _: a // -3 + a % 6,) * 2,
    (lambda a, _: a.astype(tm.Int(4)), lambda a, _: (int(a) + 8) % 16 - 8),
    (lambda a, _: a.astype(tm.Fixed(40, 6)) / -6, lambda a, _: nearest(a, 6) / -6),
]


def nearest(value, bits):
    return Fraction(math.floor(value * 2**bits + Fraction(1, 2)), 2**bits)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_expression_gives_the_nearest_value_to_its_exact_result(seed):
    rng = random.Random(seed)
    for _ in range(25):
        dtypes = rng.choices(TYPES, k=2)
        columns = [rng.choices(samples(dtype, 20, rng), k=30) for dtype in dtypes]
        plan = [(rng.choice(STEPS), rng.randrange(count)) for count in range(2, 6)]
        result_types = []

        def follow(values, side, plan=plan):
            for step, other in plan:
                values.append(step[side](values[-1], values[other]))
            return values[-1]

        def formula(a, b, result_types=result_types):
            result = follow([a, b], 0)
            result_types.append(result.dtype)
            return result

        results = simulated(formula, *zip(dtypes, columns, strict=True))
        bits = getattr(result_types[0], "fraction_bits", 0)
        assert results == [nearest(follow(list(row), 1), bits) for row in zip(*columns, strict=True)]
        assert all(result_types[0].low <= result * 2**bits <= result_types[0].high for result in results)


def check_against_exact_values(seeds, **level):
    """Fail on a wrong number. Return each verdict's share, so that callers also catch a compiler that refuses all."""
    counts = Counter()
    for seed in seeds:
        verdicts = (expression := Expression.random(seed)).verdicts(**level)
        assert "wrong" not in verdicts, f"seed {seed}: {expression}"
        counts.update(verdicts)
    return {verdict: count / counts.total() for verdict, count in counts.items()}


@pytest.mark.parametrize("start", range(0, 300, 100))
def test_an_expression_of_any_types_and_sizes_is_right_or_null_or_refused(start):
    assert check_against_exact_values(range(start, start + 100))["right"] > 0.94


@pytest.mark.soak
def test_expressions_stay_right_at_a_security_level_whose_masks_fill_much_of_the_field():
    assert check_against_exact_values(range(300, 400), security=100)["right"] > 0.8


@pytest.mark.exhaustive
@pytest.mark.timeout(0)
def test_a_hundred_thousand_expressions_have_no_wrong_number():
    print(shares := check_against_exact_values(range(100_000)))
    assert shares["right"] > 0.97
