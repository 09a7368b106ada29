"""Keys, dates and missing cells, given as Python values."""

import datetime
import json
import random
import sys
import unicodedata
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import triplemint as tm
from triplemint.online.io.cells.keys import MAX_KEY_LENGTH
from triplemint.online.io.parse_input import cells_to_json, duplicate_rows, read_table
from triplemint.online.io.specs import TableInput

EXACT = tm.Key(exact=True)
DAY = datetime.date(2020, 2, 13)


def read(dtype, cells):
    """Read one column, and check that the engine would read the same from the client's JSON."""
    spec = TableInput("t", 1, {"c": dtype}, 10**6)
    column = read_table(spec, {"c": cells})["c"]
    assert read_table(spec, {"c": json.loads(json.dumps(cells_to_json(column, dtype)))})["c"] == column
    return column


@pytest.mark.parametrize(
    "spellings",
    [
        [42, 42.0, "42", " 42 ", "42.0", "42,0", "42.00", np.int8(42), np.float32(42), Decimal("42.00"), b"42", "４２"],
        ["Ann@X.org", "ann@x.org\u00a0", "\ufeffANN@X.ORG", "\u200fann@x.org\t"],
        ["Gérant", "GE\u0301RANT"],
        ["ΟΔΟΣ", "οδος", "οδοσ"],
        ["Straße", "STRASSE"],
        ["МОСКВА", "москва"],
        ["ｶﾞｽ", "ガス"],
        ["한글", unicodedata.normalize("NFD", "한글")],
        [2**70 + 1, str(2**70 + 1), Decimal(2**70 + 1)],
        [uuid.UUID(int=171), "00000000-0000-0000-0000-0000000000AB"],
    ],
)
def test_the_spellings_of_one_key_match(spellings):
    assert len(set(read(tm.Key, spellings))) == 1


def test_different_keys_stay_different():
    keys = ["007", 7, "7.5", "7.50", "7,000", "7.000", -7, "7e3", 7000, "a b", "a  b", "a_b", "e", "é", "NA", "null"]
    assert len(set(read(tm.Key, keys))) == len(keys)


def test_an_exact_key_keeps_its_spaces_and_case():
    keys = ["ann", "Ann", " ann", "ann ", "nan", "42.0"]
    assert read(EXACT, [*keys, 42.0, "e\u0301"]) == [*keys, "42", "é"]


@pytest.mark.parametrize("dtype", [tm.Key, EXACT])
def test_normalising_a_key_twice_changes_nothing(dtype):
    letters = [chr(code) for code in range(sys.maxunicode // 8) if not 0xD800 <= code <= 0xDFFF and code != 0xFFFD]
    odd = [c for c in letters if unicodedata.combining(c) or unicodedata.normalize("NFKD", c).casefold() != c]
    odd = [c for c in odd if not "가" <= c <= "힣"] + [" ", "\u200b"] * 300
    draw = random.Random(1)
    read(tm.Nullable(dtype), odd + ["".join(draw.choices(odd, k=3)) for _ in range(10_000)])


@pytest.mark.parametrize(
    ("dtype", "cells", "problem"),
    [
        (tm.Key, pd.Series([2**53 + 1, None]), "lost digits"),
        (tm.Key, np.array([2**24 + 1], dtype=np.float32), "lost digits"),
        (tm.Key, pd.Series([2**24 + 1], dtype="Float32"), "lost digits"),
        (tm.Key, pa.array([2.0**24], pa.float32()), "lost digits"),
        (tm.Key, ["9007199254740992.0"], "lost digits"),
        (tm.Key, ["1.2E+15"], "scientific"),
        (EXACT, ["1e+05"], "scientific"),
        (tm.Key, [int(float(10**18 + 7919 * k)) for k in range(20)], "rounded"),
        (tm.Key, [f"41111111111{k:04}0" for k in range(20)], "rounded"),
        (EXACT, ["41.0", "42.0"], "decimal mark"),
        (tm.Key, [41.5], "neither text nor a whole number"),
        (tm.Key, [True], "neither text nor a whole number"),
        (tm.Key, [DAY], "not a key"),
        (tm.Key, [str(np.nan)], "either a key or"),
        (tm.Key, ["ann\0"], "control character"),
        (tm.Key, ["#REF!"], "formula"),
        (tm.Key, ["G\ufffdrant"], "decoded"),
        (EXACT, ["\ud800"], "decoded"),
        (tm.Key, ["x" * (MAX_KEY_LENGTH + 1)], "longer than the 256"),
        (tm.Key, [10**5000], "longer than the 256"),
        (tm.Date, ["01/02/2020"], "day or its month"),
        (tm.Date, ["13/02/20"], "two digits"),
        (tm.Date, ["2021-02-29"], "not a date"),
        (tm.Date, ["2020-02"], "not a date"),
        (tm.Date, [43874], "is a number"),
        (tm.Date, ["2020-02-12T23:00:00Z"], "time of day"),
        (tm.Date, ["2/13/2020 12:00 PM"], "time of day"),
        (tm.Date, [pd.Timestamp(DAY) + pd.Timedelta(1, "ns")], "time of day"),
        (tm.Date, np.array(["1969-12-31T12"], "datetime64[h]"), "time of day"),
        (tm.Date, np.array(["2020-02"], "datetime64[M]"), "not a day"),
        (tm.Date, np.array(["12020-02-01"], "datetime64[D]"), "years 1 to 9999"),
        (tm.Date, np.array([3], "timedelta64[D]"), "not a date"),
        (tm.Int(8), [float("inf")], "infinite"),
        (tm.Category(["a"]), ["b"], "labels"),
    ],
)
def test_a_doubtful_cell_is_refused_and_never_taken_for_missing(dtype, cells, problem):
    with pytest.raises(tm.InvalidElement, match=problem) as refusal:
        read(tm.Nullable(dtype), cells)
    assert (refusal.value.column, refusal.value.index) == ("c", (0,))


def test_long_integers_beside_missing_cells_keep_all_their_digits():
    keys = [2**60 + k for k in range(20)]
    for column in (pd.Series([*keys, None], dtype="Int64"), pa.chunked_array([keys, [None]], pa.int64())):
        assert read(tm.Nullable(tm.Key), column) == [*map(str, keys), None]


def test_the_spellings_of_one_date_agree():
    texts = ["2020-02-13", "2020/2/13", "20200213", "13.02.2020", "2/13/2020 12:00:00 AM", "13-Feb-2020", "13FEB2020"]
    texts += ["February 13, 2020", "2020-02-13T00:00:00.000", "2020-02-13 00:00:00+09:00"]
    tokyo = pd.Series([pd.Timestamp(DAY, tz="Asia/Tokyo")])
    for cells in (texts, [DAY, pd.Timestamp(DAY), np.datetime64(DAY, "ns")], tokyo, pa.array(tokyo)):
        assert set(read(tm.Date, cells)) == {np.datetime64(DAY).astype(int)}


def test_dates_are_the_days_that_numpy_counts():
    days = [-719162, 2932896, *random.Random(2).sample(range(-719162, 2932896), 500)]
    dates = np.array(days, "datetime64[D]")
    assert read(tm.Date, dates) == read(tm.Date, dates.astype(str)) == read(tm.Date, pa.array(dates)) == days


@pytest.mark.parametrize("dtype", [tm.Key, EXACT, tm.Date, tm.Int(8), tm.Fixed(9, 2), tm.Bit, tm.Category(["a"])])
def test_a_missing_cell_needs_a_nullable_column(dtype):
    missing = [None, "", "  ", np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "D"), np.ma.masked, Decimal("NaN")]
    assert read(tm.Nullable(dtype), missing) == [None] * len(missing)
    for cell in missing:
        with pytest.raises(tm.InvalidElement, match=r"missing.*tm\.Nullable"):
            read(dtype, [cell])


def test_a_label_is_not_taken_for_a_missing_value():
    assert read(tm.Nullable(tm.Category(["None", "Some"])), ["None", None, "NA", "some"]) == [0, None, None, 1]


def test_a_customer_called_total_is_data_unless_its_row_adds_up():
    spec = TableInput("t", 1, {"name": tm.Key, "due": tm.Int(16)}, 9)
    frame = pd.DataFrame({"name": ["BP", "Eni", "Total"], "due": [100, 200, 170]})
    assert read_table(spec, frame)["name"] == ["bp", "eni", "total"]
    for wrong in (frame.assign(due=[100, 200, 300]), frame.assign(name=["BP", "Eni", "All"]).set_index("name")):
        with pytest.raises(tm.InvalidInput, match="looks like a total"):
            read_table(spec, wrong)


def test_the_error_for_duplicates_lists_their_rows_in_python_or_in_a_file():
    spec = TableInput("t", 1, {"id": tm.Key}, 99)
    error = duplicate_rows(spec, ["id"], [2, 0])
    assert 'table "t" at the indexes 0 and 2 have the same key in "id"' in error.detail
    assert error.in_file("t.csv", [3, 4, 7]).detail.startswith("t.csv, rows 3 and 7:")
    assert "8, 9 and 40 more" in duplicate_rows(spec, ["id"], range(50)).detail


def test_a_date_in_a_program_stands_for_its_days():
    def minus(constant):
        return tm.simulate(
            tm.program(lambda p: p.output("d", p.input("x", 1, (), tm.Int(23)) - constant)), {"x": 18306}
        )

    for day in (DAY, datetime.datetime(2020, 2, 13), pd.Timestamp(DAY), np.datetime64(DAY), np.datetime64(DAY, "ns")):
        assert minus(day) == {"d": 1}
    for days in ([DAY], np.array([DAY], "datetime64[ns]"), pd.to_datetime([DAY]), [np.datetime64(DAY, "ns")]):
        assert minus(days) == {"d": [1]}
    for wrong, problem in [
        (pd.NaT, "missing"),
        (pd.Timestamp("2020-02-13 9:00"), "time of day"),
        (str(DAY), "date\\("),
    ]:
        with pytest.raises(tm.InvalidInput, match=problem):
            minus(wrong)
