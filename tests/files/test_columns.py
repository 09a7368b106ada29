"""Keys, dates and missing cells in files."""

import datetime
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import triplemint as tm
from tests.files.reading import taking_table, workbook

EXACT = tm.Key(exact=True)
NUMBER = tm.Nullable(tm.Int(16))
DAY = datetime.date(2020, 2, 13)


def table(**columns):
    return taking_table(columns, 20)


def saved(book):
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def written(frame, method, **options):
    getattr(frame, method)(stream := io.BytesIO(), **options)
    return stream.getvalue()


WRITERS = [
    (".csv", "to_csv", {}),
    (".csv", "to_csv", {"index": False, "sep": ";", "decimal": ","}),
    (".tsv", "to_csv", {"index": False, "sep": "\t"}),
    (".xlsx", "to_excel", {"index": False}),
    (".parquet", "to_parquet", {}),
    (".jsonl", "to_json", {"orient": "records", "lines": True, "date_format": "iso"}),
    *((".json", "to_json", {"orient": way, "date_format": "iso"}) for way in ("columns", "split", "table", "index")),
]


@pytest.mark.parametrize(("suffix", "method", "options"), WRITERS)
def test_a_frame_reads_the_same_from_every_format(files, suffix, method, options):
    frame = pd.DataFrame(
        {
            "name": ["Ørsted", None, " 東京 Gas", "007"],
            "id": [42, None, 7, None],
            "day": pd.to_datetime(["2020-02-13", None, "1960-01-02", None]),
            "due": [1.5, None, -2, None],
            "kind": ["a", None, "b", None],
        }
    )
    dtypes = [tm.Key, tm.Key, tm.Date, tm.Fixed(16, 4), tm.Category(["a", "b"])]
    program = table(**dict(zip(frame, map(tm.Nullable, dtypes), strict=True)))
    assert files.read(program, written(frame, method, **options), suffix) == {
        "name": ["ørsted", None, "東京 gas", "007"],
        "id": ["42", None, "7", None],
        "day": [DAY, None, datetime.date(1960, 1, 2), None],
        "due": [Decimal("1.5"), None, -2, None],
        "kind": ["a", None, "b", None],
    }
    alone = files.read(table(id=NUMBER), written(frame[["id"]][:3], method, **options), suffix)
    assert alone == {"id": [42, None, 7]}


@pytest.mark.parametrize(("suffix", "method", "options"), WRITERS)
def test_an_exact_key_keeps_its_spaces_in_every_format(files, suffix, method, options):
    keys = ["Ann", " ann", "ann ", "NA", "a, "]
    content = written(pd.DataFrame({"n": range(5), "id": keys}), method, **options)
    assert files.read(table(n=tm.Int(8), id=EXACT), content, suffix)["id"] == keys


@pytest.mark.parametrize(("suffix", "method", "options"), WRITERS)
def test_a_long_key_that_was_a_float_is_refused_in_every_format(files, suffix, method, options):
    for key in (2**53 + 1, 2**60 + 1):
        content = written(pd.DataFrame({"id": [key, None], "n": [1, 2]}), method, **options)
        assert "digits" in files.refusal(table(id=tm.Nullable(tm.Key), n=NUMBER), content, suffix)


@pytest.mark.parametrize(("key", "encoding"), [("Москва", "cp1251"), ("東京", "shift_jis"), ("Łódź", "cp1250")])
def test_keys_in_an_unknown_encoding_are_refused(files, key, encoding):
    program, text = table(id=EXACT), f"id\n{key}\n"
    assert "not in UTF-8" in files.refusal(program, text.encode(encoding))
    assert files.read(program, text.encode("utf-16")) == files.read(program, text.encode("utf-8-sig")) == {"id": [key]}
    assert files.read(program, "id\nGröße\n".encode("cp1252")) == {"id": ["Größe"]}


def test_spaces_that_pad_the_header_too_are_not_part_of_an_exact_key(files):
    assert files.read(table(n=NUMBER, id=EXACT), "n, id\n1, Ann\n")["id"] == ["Ann"]


def test_a_record_array_holds_keys_dates_and_missing_cells(files):
    array = np.array([("A", DAY, 1), ("", "NaT", np.nan)], [("id", "U3"), ("day", "M8[D]"), ("n", "f4")])
    np.save(stream := io.BytesIO(), array)
    program = table(id=tm.Nullable(tm.Key), day=tm.Nullable(tm.Date), n=NUMBER)
    assert files.read(program, stream.getvalue(), ".npy") == {"id": ["a", None], "day": [DAY, None], "n": [1, None]}


def test_a_date_in_parquet_is_the_day_in_its_own_time_zone(files):
    frame = pd.DataFrame({"a": [pd.Timestamp(DAY, tz="Asia/Tokyo")], "b": [DAY]})
    assert files.read(table(a=tm.Date, b=tm.Date), frame.to_parquet(), ".parquet") == {"a": [DAY], "b": [DAY]}


def test_a_workbook_may_count_from_1904(files):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active["A1"], book.active["A2"] = "day", (DAY - datetime.date(1904, 1, 1)).days
    assert "is a number" in files.refusal(table(day=tm.Date), saved(book), ".xlsx")
    book.active["A2"].number_format = "dd/mm/yyyy"
    assert files.read(table(day=tm.Date), saved(book), ".xlsx") == {"day": [DAY]}


def test_a_key_whose_zeros_are_only_shown_is_refused(files):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "id", 7
    book.active["A2"].number_format = "000"
    assert "leading zeros" in files.refusal(table(id=tm.Key), saved(book), ".xlsx")
    assert files.read(table(id=NUMBER), saved(book), ".xlsx") == {"id": [7]}


@pytest.mark.parametrize(
    ("dtype", "cell", "problem"),
    [
        (tm.Key, 4111111111111110, "more digits than a spreadsheet keeps"),
        (tm.Key, DAY, "not a key"),
        (tm.Key, "NA", "exact=True"),
        (tm.Nullable(EXACT), "NULL", "either a key or"),
        (tm.Key, None, "tm.Nullable"),
        (tm.Date, None, "tm.Nullable"),
        (tm.Int(8), "NA", "tm.Nullable"),
        (tm.Date, "01/02/2020", "ambiguous"),
        (tm.Date, datetime.datetime(2020, 2, 13, 9), "time of day"),
        (tm.Nullable(tm.Date), datetime.time(9), "not a date"),
        (NUMBER, "#DIV/0!", "not a number"),
        (NUMBER, DAY, "is a date"),
    ],
)
def test_a_doubtful_cell_is_refused_by_its_place(files, dtype, cell, problem):
    message = files.refusal(table(n=NUMBER, c=dtype), workbook(s=[["n", "c"], [], [1, cell]]), ".xlsx")
    assert message.startswith('data.xlsx, row 3, column "c": ')
    assert problem in message
    assert str(cell) not in message


def test_missing_cells_may_be_words_or_be_left_off_the_end_of_a_row(files):
    program = table(id=tm.Key, a=NUMBER, b=tm.Nullable(tm.Date))
    expected = {"id": ["x", "y", "z"], "a": [None, 1, None], "b": [None] * 3}
    assert files.read(program, "id,a,b\nx\ny,1\n,,\nz,NA,NULL\n") == expected


def test_a_blank_line_is_a_missing_value_only_in_a_file_of_one_nullable_column(files):
    assert files.read(table(n=NUMBER), "n\n\n1\n2\n\n3\n\n") == {"n": [None, 1, 2, None, 3]}
    assert files.read(table(n=NUMBER), "n,m\n1,1\n\n,\n3,3\n") == {"n": [1, None, 3]}
    assert "every second line" in files.refusal(table(n=NUMBER), "n\r\r\n1\r\r\n2\r\r\n")


def test_short_columns_and_infinities_in_json_are_not_missing_values(files):
    assert "different lengths" in files.refusal(table(a=NUMBER, b=NUMBER), '{"a": [1, 2], "b": [1]}', ".json")
    assert "infinite" in files.refusal(table(a=NUMBER), '{"a": [NaN, Infinity]}', ".json")


def test_a_customer_called_total_is_data_unless_its_row_adds_up(files):
    program = table(name=tm.Key, due=tm.Int(16))
    assert files.read(program, "name,due\nBP,100\nEni,200\nTotal,170\n")["name"] == ["bp", "eni", "total"]
    message = files.refusal(program, "name,due\nBP,100\nEni,200\nTotal,300\n")
    assert 'row 4, column "name": the last row looks like a total' in message


def test_duplicate_keys_are_named_by_their_rows_in_the_file(files):
    @tm.program
    def overlap(p):
        ours, theirs = (p.table(name, name, {"id": tm.Key}, 4) for name in "wx")
        p.output("n", ours.merge(theirs, on="id").valid.sum())

    message = files.refusal(overlap, "Customers,\nid,n\nAnn,1\nBob,2\n\nANN ,3\n")
    assert message.startswith('data.csv, rows 3 and 6: the rows have the same key in "id"')
    assert "ann" not in message.lower()


def test_keys_without_a_header_are_not_quoted_as_column_names(files):
    message = files.refusal(table(email=tm.Key), "ann@x.org\nbob@x.org\n")
    assert 'no column "email"' in message
    assert "x.org" not in message
