"""Values from NumPy, pandas and Arrow follow the same rules as values from files."""

import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import triplemint as tm
from tests.online.io.test_values import MONEY, echo
from tests.online.running import run_and_simulate
from triplemint.online import simulation
from triplemint.online.io.parse_input import read_array
from triplemint.online.io.specs import Input

COLUMNS = {"sex": tm.Category(["Female", "Male"]), "member": tm.Bit, "net pay": MONEY}
FRAME = pd.DataFrame({"Sex": ["male", " FEMALE"], "Member": ["Yes", "no"], "net_pay": ["$1,250.50", " 7 "], "id": 1})


@tm.program
def staff(p):
    table = p.table("x", 1, COLUMNS, 2)
    for name in COLUMNS:
        p.output(name, table[name])


@tm.program
def total(p):
    p.output("sum", p.table("x", 1, {"pay": tm.Int(64)}, 5).pay.sum())


TABLES = {
    "a frame": FRAME,
    "categorical": FRAME.astype("category"),
    "nullable": FRAME.assign(Member=[True, False], net_pay=[1250.5, 7]).convert_dtypes(),
    "a column in the index": FRAME.set_index("Sex"),
    "a dict of Series": dict(FRAME.items()),
    "records": FRAME.to_dict("records"),
    "a record array": FRAME.to_records(),
    "Arrow": pa.table(FRAME),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
async def test_names_labels_bits_and_numbers_may_be_spelt_as_in_a_file(table):
    expected = {"sex": [[0, 1], [1, 0]], "member": [1, 0], "net pay": [1250.5, 7]}
    assert await run_and_simulate(staff, {"x": table}) == expected


def test_a_series_is_a_vector_or_a_table_and_a_frame_is_a_matrix():
    pay = pd.Series([3, 4], [9, 2], name="pay")
    assert tm.simulate(total, {"x": pay}) == {"sum": 7}
    assert (
        tm.simulate(echo(MONEY, 2), {"x": pay}) == tm.simulate(echo(MONEY, 2), {"x": pay.to_frame()}) == {"x": [3, 4]}
    )
    mixed = pd.DataFrame({"a": [2**60 + 1], "b": [0.5]})
    assert tm.simulate(echo(tm.Fixed(80, 1), (1, 2)), {"x": mixed}) == {"x": [[2**60 + 1, 0.5]]}


MASKED = np.ma.masked_equal([10, -999, 30], -999)
GAPS = {
    "masked": MASKED,
    "masked elements": list(MASKED),
    "NaN": pd.Series([10, None, 30]),
    "nullable": pd.Series([2**60 + 1, None, 30], dtype="Int64"),
    "categorical": pd.Categorical([10, None, 30]),
    "text": pd.Series(["10", "NA", "30"]),
    "Arrow": pa.array([10, None, 30]),
}


@pytest.mark.parametrize("values", GAPS.values(), ids=GAPS)
def test_a_missing_value_is_refused_by_its_index(values):
    for program, value in ((echo(tm.Int(64), 3), values), (total, {"pay": values})):
        with pytest.raises(tm.InvalidElement, match="missing") as refusal:
            tm.simulate(program, {"x": value})
        assert refusal.value.index == (1,)


@pytest.mark.parametrize(
    ("program", "value", "index"),
    [
        (echo(MONEY), np.ma.array(5, mask=True), ()),
        (echo(MONEY, (3, 1)), MASKED.reshape(3, 1), (1, 0)),
        (echo(MONEY, (1, 3)), [MASKED], (0, 1)),
        (total, np.ma.array([(1,), (2,)], [("pay", int)], mask=[(0,), (1,)]), (1,)),
    ],
)
def test_a_mask_is_honoured_in_every_shape(program, value, index):
    with pytest.raises(tm.InvalidElement, match="masked") as refusal:
        tm.simulate(program, {"x": value})
    assert refusal.value.index == index


def test_a_masked_array_with_nothing_masked_is_taken():
    assert tm.simulate(echo(MONEY, (1, 2)), {"x": np.ma.array([[1, 2]])}) == {"x": [[1, 2]]}


@pytest.mark.parametrize("kind", ["m8[ns]", "M8[ns]", "m8[s]", "M8[s]"])
def test_dates_and_durations_are_not_numbers(kind):
    times = np.array([1, 2]).astype(kind)
    for values in (times, list(times), pd.Series(times), pa.array(times)):
        with pytest.raises(tm.InvalidElement, match="is a date or a time"):
            tm.simulate(total, {"x": {"pay": values}})
    with pytest.raises(tm.InvalidElement, match="is a date or a time"):
        tm.simulate(echo(tm.Int(64)), {"x": times[0]})


PIVOT = pd.DataFrame({"team": ["a", "b"], "pay": [1, 2]}).pivot_table("pay", "team", aggfunc="sum", margins=True)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PIVOT, "looks like a total"),
        (PIVOT.reset_index(), "looks like a total"),
        (pd.DataFrame([[1, 2]], columns=["pay", "pay"]), "two columns called"),
        ({"Pay": [1], "PAY": [2]}, "two columns called"),
        ({"pay": ["1,250"]}, "its comma may mark decimals or thousands"),
        ({"pay": ["$1", "€2"]}, "another currency"),
        ({"pay": ["yes"]}, "is true or false, not a number"),
    ],
)
def test_an_ambiguous_table_is_refused(table, message):
    with pytest.raises(tm.InvalidInput, match=message):
        tm.simulate(total, {"x": table})


def test_series_in_different_orders_are_not_paired_by_position():
    with pytest.raises(tm.InvalidInput, match="paired by index or by position"):
        tm.simulate(staff, {"x": dict(FRAME.items()) | {"Member": FRAME.Member[::-1]}})


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=4)
    | st.lists(st.decimals(-(10**9), 10**9) | st.integers(-99, 99).map(lambda k: Decimal(k) / 32), min_size=1),
    st.sampled_from([0, 4, 200]),
)
def test_a_list_read_at_once_is_rounded_as_its_exact_fractions_are(values, fraction_bits):
    spec = Input("x", 1, (len(values),), tm.Fixed(240, fraction_bits))
    assert read_array(spec, values) == read_array(spec, [Fraction(str(value)) for value in values])


def test_a_large_simulation_checks_ranges_without_encoding_inputs_as_bits(monkeypatch):
    @tm.program
    def sums(p):
        p.output("x", p.input("x", 1, 20_000, tm.Int(64)).sum())
        table = p.table("t", 2, {"sign": tm.Int(1), "pay": MONEY}, 3)
        p.output("t", (table.pay * table.sign).sum())

    program, values = sums.compile(), list(range(-5, 19_995))
    inputs = {"x": values, "t": {"sign": [-1, 0], "pay": [-1.5, 4]}}
    tracemalloc.start()
    outputs = tm.simulate(program, inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert outputs == {"x": sum(values), "t": 1.5}
    assert peak < 8 * 64 * len(values)
    with pytest.raises(tm.InvalidElement, match="outside the range"):
        tm.simulate(program, inputs | {"x": [2**63, *values[1:]]})
    monkeypatch.setattr(simulation, "_LONG_RANGE_PROOFS", 2**40)
    assert tm.simulate(program, inputs) == outputs
