"""Integer results equal Python's."""

import itertools
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import computed, pairs, program_of, run_and_simulate, samples, simulated
from triplemint.common.stock import StockSpec

pytestmark = pytest.mark.usefixtures("masks_must_cover")

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
BINARY = {
    **{op.__name__: (op, op) for op in (operator.add, operator.sub, operator.mul, *COMPARISONS)},
    "floordiv": (operator.floordiv, lambda a, b: a // b if b else None),
    "mod": (operator.mod, lambda a, b: a % b if b else None),
    "maximum": (tm.maximum, max),
    "minimum": (tm.minimum, min),
    "where": (lambda a, b: tm.where(a > 0, a, b), lambda a, b: a if a > 0 else b),
    "by a natural": (lambda a, b: a // abs(b), lambda a, b: a // abs(b) if b else None),
    "by a positive": (lambda a, b: abs(a) // (abs(b) + 3), lambda a, b: abs(a) // (abs(b) + 3)),
    "by a negative": (lambda a, b: a % (-abs(b) - 1),) * 2,
}
UNARY = {
    "abs": (abs, abs),
    "neg": (operator.neg,) * 2,
    "cube": (lambda x: (x >> 8) ** 3 + x**0,) * 2,
    **{f">> {k}": (lambda x, k=k: x >> k,) * 2 for k in (0, 1, 7, 31, 300)},
    "<< 5": (lambda x: x << 5,) * 2,
    **{f"// {d}": (lambda x, d=d: x // d,) * 2 for d in (1, -1, 3, -7, 1000, 2**31 - 1, 10**20)},
    **{f"% {d}": (lambda x, d=d: x % d,) * 2 for d in (2, 10, -7, 2**40 + 1)},
    **{
        f"{op.__name__} {c}": (lambda x, op=op, c=c: op(x, c),) * 2 for op in COMPARISONS[1:5] for c in (0, -1.5, 2**70)
    },
    "100 //": (lambda x: 100 // x, lambda x: 100 // x if x else None),
    "narrowed": (lambda x: x.astype(tm.Int(5)), lambda x: (x + 16) % 32 - 16),
    "as a bit": (lambda x: x.astype(tm.Bit), bool),
    "as a field": (lambda x: x.astype(tm.Field) * 2, lambda x: x * 2),
    "clipped": (lambda x: x.clip(-3, 100), lambda x: min(max(x, -3), 100)),
    "sqrt": (tm.sqrt, lambda x: Fraction(math.isqrt(x << 40), 1 << 20) if x >= 0 else None),
}


@pytest.mark.parametrize("name", BINARY)
async def test_an_operation_on_two_integers_equals_pythons(name):
    formula, expected = BINARY[name]
    rng = random.Random(name)
    # The variants of division differ only in their bounds, which the simulations below cover as well and faster.
    a, b = pairs(tm.Int(32), tm.Int(32), 4 if name.startswith("by a") else 20, rng)
    assert await computed(formula, (tm.Int(32), a), (tm.Int(32), b)) == list(map(expected, a, b))
    for left, right in [(32, 32), (64, 64), (100, 9), (7, 80), (1, 2), (95, 95)]:
        a, b = pairs(tm.Int(left), tm.Int(right), 100, rng)
        assert simulated(formula, (tm.Int(left), a), (tm.Int(right), b)) == list(map(expected, a, b)), (left, right)


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_small_integers_gives_pythons_result(name):
    formula, expected = BINARY[name]
    a, b = zip(*itertools.product(range(-16, 16), range(-8, 8)), strict=True)
    assert simulated(formula, (tm.Int(5), a), (tm.Int(4), b)) == list(map(expected, a, b))


@pytest.mark.parametrize("name", UNARY)
async def test_an_operation_on_one_integer_equals_pythons(name):
    formula, expected = UNARY[name]
    rng = random.Random(name)
    x = samples(tm.Int(32), 10, rng)
    assert await computed(formula, (tm.Int(32), x)) == list(map(expected, x))
    for bits in (1, 2, 3, 8, 33, 64):
        x = samples(tm.Int(bits), 100, rng)
        assert simulated(formula, (tm.Int(bits), x)) == list(map(expected, x)), bits


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 0)], ids=str)
async def test_every_operation_takes_scalars_and_empty_and_one_element_arrays(shape):
    unary = [case for name, case in UNARY.items() if name != "as a field"]
    cases = [*BINARY.values(), *((lambda a, _, f=f: f(a), lambda a, _, g=g: g(a)) for f, g in unary)]
    operands = [(tm.Int(12), np.full(shape, value)) for value in (-1234, 7)]
    result = await computed(lambda a, b: tm.stack([formula(a, b) for formula, _ in cases]), *operands)
    assert result == [np.full(shape, expected(-1234, 7), object).tolist() for _, expected in cases]


def test_the_widest_integers_compare_and_divide_by_constants():
    x = samples(tm.Int(200), 60, random.Random(0))
    for formula in (lambda v: v < 5, lambda v: v == -1, lambda v: v // 1_000_003, lambda v: v % 10**20, abs):
        assert simulated(formula, (tm.Int(200), x)) == list(map(formula, x))


def test_an_array_of_public_divisors_divides_as_python_does():
    divisors = np.array([1, -1, 2, 3, -10, 2**31, -(2**31) + 1])
    x = np.array(samples(tm.Int(32), 100, random.Random(0)))[:, None]
    assert simulated(lambda v: tm.stack(divmod(v, divisors)), (tm.Int(32), x)) == np.stack(divmod(x, divisors)).tolist()


async def test_bits_follow_their_truth_tables():
    def formula(a, b):
        return tm.stack([a & b, a | b, a ^ b, ~a, a < b, a >= b, a == b, a != b, a & 1, 0 | b, True ^ a, a + b])

    a, b = np.array([False, False, True, True]), np.array([False, True, False, True])
    expected = formula(a, b)
    expected[-1] = [0, 1, 1, 2]
    assert await computed(formula, (tm.Bit, a), (tm.Bit, b), trusted=False) == expected.tolist()


@pytest.mark.parametrize("security", [1, 80, 128])
async def test_results_do_not_depend_on_the_security_level(security):
    a, b = [-(2**23), 2**23 - 1, 12345, 7], [-1, -(2**23), 0, 7]
    function, inputs = program_of(lambda x, y: tm.stack([x < y, x == y, x // y]), (tm.Int(24), a), (tm.Int(24), b))
    assert await run_and_simulate(function, inputs, 3, StockSpec(security=security)) == tm.simulate(function, inputs)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 13])
async def test_ordering_equals_pythons_and_ties_go_to_the_first(count):
    k = min(count, 3)

    def formula(x):
        extremes = tm.stack([x.max(1), x.min(1), x.argmax(1), x.argmin(1)], 1)
        return tm.concatenate([extremes, tm.sort(x), *tm.top_k(x, k)], 1)

    def expected(row):
        best = sorted(range(count), key=lambda i: -row[i])[:k]
        extremes = [max(row), min(row), row.index(max(row)), row.index(min(row))]
        return [*extremes, *sorted(row), *(row[i] for i in best), *best]

    rng = random.Random(count)
    rows = [[-128] * count, *([rng.choice([-128, -1, 0, 5, 127]) for _ in range(count)] for _ in range(60))]
    assert await computed(formula, (tm.Int(8), rows[:2])) == list(map(expected, rows[:2]))
    assert simulated(formula, (tm.Int(8), rows)) == list(map(expected, rows))


@pytest.mark.parametrize("count", range(12))
def test_the_sorting_network_sorts_every_row_of_bits(count):
    rows = [list(row) for row in itertools.product([0, 1], repeat=count)]
    assert simulated(tm.sort, (tm.Bit, rows)) == list(map(sorted, rows))
