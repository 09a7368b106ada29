"""Inputs are read exactly, or refused; and the client, the engine and the simulator agree on which."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import triplemint as tm
from tests.online.running import run_and_simulate
from triplemint.common.algebra.field import P
from triplemint.common.errors import from_info
from triplemint.common.stock import StockSpec
from triplemint.online.simulation import simulate
from triplemint.online.values import inputs_to_json, read_inputs

MONEY = tm.Fixed(31, 16)


def echo(dtype, shape=()):
    return tm.program(lambda p: p.output("x", p.input("x", 1, shape, dtype)))


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        (
            tm.Int(8),
            [-128, "127", "+5", 3.0, Decimal("1E2"), Fraction(4, 2), np.int8(-1)],
            [-128, 127, 5, 3, 100, 2, -1],
        ),
        (tm.Int(1), [-1, 0], [-1, 0]),
        (tm.Int(200), [-(2**199), str(2**199 - 1)], [-(2**199), 2**199 - 1]),
        (tm.Int(65), np.array([2**64 - 1], np.uint64), [2**64 - 1]),
        (tm.Bit, [0, 1, True, np.False_, "1"], [0, 1, 1, 0, 1]),
        (tm.Field, [P - 1, -7], [-1, -7]),
        (MONEY, [-16384, ".5", 0.25, np.float32(2), "1e-999999999"], [-16384, 0.5, 0.25, 2, 0]),
        (tm.Fixed(8, 2), ["0.125", "-0.125", "0.12499999999999999999999"], [0.25, 0, 0]),
        (tm.Fixed(120, 100), ["0.1", 0.1], [Fraction(round(Fraction(2**100, 10)), 2**100)] * 2),
    ],
)
async def test_every_way_to_write_a_number_is_read_exactly(dtype, given, expected):
    assert await run_and_simulate(echo(dtype, len(given)), {"x": given}) == {"x": expected}


@pytest.mark.parametrize(
    ("dtype", "cell", "message"),
    [
        (tm.Int(32), 987654.5, "integers only. Hint: round it, or declare the input with dtype=tm.Fixed"),
        (tm.Field, Decimal("987654.5"), "integers only"),
        (tm.Int(8), 128, "-128 to 127"),
        (tm.Int(8), -129, "-128 to 127"),
        (tm.Int(8), "987654e999999999", "-128 to 127"),
        (tm.Int(8), Decimal("1e-999999999"), "integers only"),
        (tm.Int(8), True, "true or false"),
        (tm.Int(100), 2.0**60, "float too large"),
        (tm.Bit, 2, "not a bit"),
        (tm.Field, P, "outside tm.Field"),
        (MONEY, "16383.999999", "-16384 to just below 16384"),
        (MONEY, float("nan"), "NaN, so its value is missing"),
        (MONEY, Decimal("Infinity"), "is infinite"),
        (MONEY, "-inf", "is infinite"),
        (MONEY, "987654 days", "a duration"),
        (MONEY, "987654,5", "not a number"),
        pytest.param(MONEY, "9" * 10**6, "not a number", id="a million digits"),
        (MONEY, None, "empty"),
        (MONEY, [987654], "not a number"),
    ],
)
def test_an_element_that_is_not_of_its_type_is_refused_by_index_and_not_quoted(dtype, cell, message):
    program, inputs = echo(dtype, (2, 2)).compile(), {"x": [[0, 0], [cell, 0]]}
    for read in (inputs_to_json, read_inputs, lambda program, _, given: tm.simulate(program, given)):
        with pytest.raises(tm.InvalidElement, match=message) as refusal:
            read(program, 1, inputs)
        error = from_info(refusal.value.info())
        assert (error.input, error.index, error.column) == ("x", (1, 0), None)
        assert "987654" not in str(error)


@pytest.mark.parametrize(
    ("shape", "given", "message"),
    [
        (3, [1, 2], r"shape \(3,\), and has the shape \(2,\)"),
        (2, np.zeros((2, 1)), r"has the shape \(2, 1\)"),
        ((), [1], "one number"),
        (1, 1, r"has the shape \(\)"),
        ((2, 2), [[1, 2], [3]], "rows differ in length"),
    ],
)
def test_an_input_of_another_shape_is_refused_with_both_shapes(shape, given, message):
    with pytest.raises(tm.InvalidInput, match=message):
        tm.simulate(echo(tm.Int(8), shape), {"x": given})


def counting(labels):
    return tm.program(lambda p: p.output("n", p.table("x", 1, {"g": tm.Category(labels)}, 4)["g"].sum(axis=0)))


def test_an_interval_from_cut_is_the_label_that_it_prints_as():
    program, frame = counting(["(0, 10]", "(10, 30]"]), pd.DataFrame({"g": pd.cut([5, 20, 30], [0, 10, 30])})
    assert tm.simulate(program, {"x": frame}) == {"n": [1, 2]}
    with pytest.raises(tm.InvalidElement, match="not one of the column's labels"):
        tm.simulate(program, {"x": {"g": pd.cut([5], [0, 10], right=False)}})


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_none_among_labels_is_called_missing(dtype):
    with pytest.raises(tm.InvalidElement, match=r"\[1\] is (None or NaN|empty or masked), so its value is missing"):
        tm.simulate(counting(["a"]), {"x": pd.DataFrame({"g": ["a", None]}, dtype=dtype)})


def test_a_total_is_found_behind_an_index_that_became_a_column():
    program = tm.program(lambda p: p.output("sum", p.table("x", 1, {"pay": MONEY}, 4)["pay"].sum()))
    with pytest.raises(tm.InvalidInput, match="looks like a total"):
        tm.simulate(program, {"x": pd.DataFrame({"team": ["a", "All"], "pay": [2, 2]}).reset_index()})


def test_a_misspelt_or_missing_input_gets_the_right_name():
    function = tm.program(lambda p: p.output("x", p.input("salary", 1)))
    with pytest.raises(tm.InvalidInput, match='did you mean "salary"'):
        tm.simulate(function, {"Salery": 1})
    with pytest.raises(tm.InvalidInput, match="--input salary=VALUE"):
        tm.simulate(function)


def test_json_outputs_are_numbers_only_where_a_float_is_exact():
    @tm.program
    def wide(p):
        x = p.input("x", 1, 2, tm.Int(64))
        p.output("whole", x, to=2)
        p.output("fixed", x / 4)
        p.output("bits", x > 0)

    assert simulate(wide.compile(), {"x": [-3, 2**60 + 1]}, StockSpec()) == {
        "whole": [-3, str(2**60 + 1)],
        "fixed": [-0.75, f"{2**58}.25"],
        "bits": [0, 1],
    }
