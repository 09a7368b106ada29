"""An undefined element is output as null, and a null reveals nothing else."""

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import program_of, run_each, simulated
from triplemint.common.algebra.field import signed
from triplemint.common.stock import StockSpec
from triplemint.online.backends.cleartext import Cleartext
from triplemint.online.compiler.real.undefined import NULL
from triplemint.online.cost import cost
from triplemint.online.interpreter import evaluate_locally
from triplemint.online.values import read_inputs

pytestmark = pytest.mark.usefixtures("masks_must_cover")

BYTE = tm.Int(8)
A, B = [6, 7, -4], [3, 0, 2]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a / b", [2, None, -2]),
        ("a // b", [2, None, -2]),
        ("a % b", [0, None, 0]),
        ("b**-1.0 * 6", [2, None, 3]),
        ("tm.sqrt(a - 3 + (a == 6))", [2, 2, None]),
        ("(b > 0) / tm.sqrt(b * b) * 6", [2, None, 3]),
        ("-abs(a / b) + 1", [-1, None, -1]),
        ("a / b < 1", [0, None, 1]),
        ("~(a / b < 1) | (b < 9)", [1, None, 1]),
        ("(a / b).clip(0, 1)", [1, None, 0]),
        ("(a / b).astype(tm.Int(4))", [2, None, -2]),
        ("(a // b).astype(tm.Field) * 2", [4, None, -4]),
        ("1 / (1 / b)", [3, None, 2]),
        ("(a / b) * (b - b)", [0, None, 0]),
        ("(a / b)[::-1][:2]", [-2, None]),
        ("tm.concatenate([a[:1], a / b])", [6, 2, None, -2]),
        ("(a / b).cumsum()", [2, None, None]),
        ("tm.stack([a / b, a], 1).sum(1)", [8, None, -6]),
        ("tm.stack([a / b, a]).max(1)", [None, 7]),
        ("tm.stack([a / b, a]).argmin(1)", [None, 2]),
        ("tm.sort(a / b)", [None] * 3),
        ("(a / b) @ a", None),
        ("tm.where(a / b > 0, 1, 2)", [1, None, 2]),
        # What is not chosen, or is multiplied by a bit of 0, does not count.
        ("tm.where(b != 0, a / b, -1)", [2, -1, -2]),
        ("tm.where(b == 0, 9, a / b) + 1", [3, 10, -1]),
        ("tm.where(a > 0, a / b, 0)", [2, None, 0]),
        ("(a / b) * (b != 0) + 1", [3, 1, -1]),
        ("(a / b > 0) & (b != 0)", [1, 0, 0]),
        ("(a / b > 9) & (a / b < -9)", [0, None, 0]),
        ("(a / b > 9) * a", [0, None, 0]),
        ("(a / b) @ tm.stack([b != 0, a > 0], 1)", [0, None]),
        ("(b > 2) @ (a / b)", 2),
    ],
)
def test_undefined_elements_are_carried_through_and_dropped_where_they_do_not_count(expression, expected):
    assert simulated(lambda a, b: eval(expression, {"tm": tm, "a": a, "b": b}), (BYTE, A), (BYTE, B)) == expected


@pytest.mark.parametrize("formula", [lambda a, b: a + a / b, lambda a, b: a + a // b, lambda a, b: a + tm.sqrt(b - 1)])
def test_a_null_opens_the_same_number_whatever_the_underlying_value(formula):
    function, inputs = program_of(formula, (BYTE, [1, 50, -128]), (BYTE, [0, 0, 0]))
    schedule = (program := function.compile()).schedule(40)
    opened = evaluate_locally(schedule, Cleartext(), read_inputs(program, None, inputs).encoded)
    assert {name: signed(values) for name, values in opened.items()} == {"result": [NULL] * 3}


async def test_only_an_outputs_recipients_learn_that_it_is_null():
    @tm.program
    def private(p):
        p.output("ratio", p.input("a", 1, 3, BYTE) / p.input("b", 2, 3, BYTE), to=2)

    assert [out.to for out in private.compile(3).schedule(40).outputs] == [(2,)]
    assert await run_each(private, {"a": A, "b": B}, 3) == {1: {}, 2: {"ratio": [2, None, -2]}, 3: {}}


@pytest.mark.parametrize("formula", [lambda a, b: a / (abs(b) + 1), lambda a, _: a.std(), lambda a, _: tm.sqrt(a * a)])
def test_a_value_that_cannot_be_undefined_has_no_null_count(formula):
    def unmarked(a, b):
        result = formula(a, b)
        assert result.trace.value(result.number).undefined is None
        return result

    assert None not in np.ravel(simulated(unmarked, (BYTE, A), (BYTE, B))).tolist()


@tm.program
def keep_mean(p, guarded=False):
    total, count = p.input("total", 1, 2, BYTE), p.input("count", 2, 2, BYTE)
    p.store("mean", tm.where(count != 0, total / count, 0) if guarded else total / count)
    p.output("done", 1)


def test_a_store_of_an_undefined_value_fails_and_stores_nothing():
    secrets = {}
    with pytest.raises(tm.InvalidInput, match=r"undefined.*Nothing was stored.*tm.where") as refusal:
        tm.simulate(keep_mean, {"total": [6, 7], "count": [4, 0]}, secrets=secrets)
    assert (refusal.value.code, secrets) == ("undefined_store", {})

    assert tm.simulate(keep_mean, {"total": [6, 7], "count": [4, 2]}, secrets=secrets) == {"done": 1}
    assert secrets.pop("mean") == [1.5, 3.5]
    tm.simulate(keep_mean, {"total": [6, 7], "count": [4, 0]}, params={"guarded": True}, secrets=secrets)
    assert secrets == {"mean": [1.5, 0]}


def test_a_store_that_cannot_be_undefined_opens_nothing():
    @tm.program
    def keep(p):
        p.store("half", p.input("x", 1, dtype=BYTE, trusted_range=True) * 2)

    assert not keep.compile().schedule(40).outputs
    assert cost(keep.compile(), StockSpec()).needs == {"triple": 0, "random": 1, "bit": 0}
