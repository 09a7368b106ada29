import datetime
import io
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import triplemint as tm
from tests.files.reading import taking, taking_table, workbook
from triplemint.files.grid import MAX_CELLS, MAX_FILE_BYTES, MAX_UNPACKED_BYTES

ROWS = [["grade", "salary", "bonus"], ["G1", 52000, 0.1], ["G2", 61500.0, "1.250,5"]]
TABLE = {"grade": ["G1", "G2"], "salary": [52000, 61500], "bonus": [Decimal("0.1"), Decimal("1250.5")]}
SHEET = "xl/worksheets/sheet1.xml"


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def with_sheet_changed(change):
    stream = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(Staff=ROWS))) as old,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == SHEET else old.read(name))
    return stream.getvalue()


def test_a_workbook_gives_what_was_typed_wherever_the_table_stands(files):
    moved = [["Staff, 2024"], [], *([None, *row] for row in ROWS)]
    assert files.read(taking_table(), workbook(Notes=[["Read me"]], Staff=moved), ".xlsx") == TABLE
    misstated = with_sheet_changed(lambda xml: xml.replace(b'ref="A1:C3"', b'ref="A1:A1"'))
    assert files.read(taking_table(), misstated, ".xlsx") == TABLE


@pytest.mark.soak
def test_other_sheets_may_have_a_formatted_cell_in_their_last_row(files):
    book, stream = openpyxl.load_workbook(io.BytesIO(workbook(Staff=ROWS, A=[], B=[]))), io.BytesIO()
    for name in "AB":
        book[name].cell(1_048_576, 1).number_format = "0.00"
    book.save(stream)
    assert files.read(taking_table(), stream.getvalue(), ".xlsx") == TABLE


def test_two_sheets_that_fit_are_refused_until_one_is_named(files):
    book = workbook(North=[["a"], [1]], South=[["a"], [2]])
    assert '"North", "South". Hint: pick one with --sheet' in files.refusal(taking(), book, ".xlsx")
    assert files.read(taking(), book, ".xlsx", sheet="south") == 2
    assert 'did you mean "South"' in files.refusal(taking(), book, ".xlsx", sheet="Soth")


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        (datetime.date(2024, 1, 2), "is a date"),
        ("=1+1", "is a formula with no saved result"),
        ("#DIV/0!", "is text"),
        (True, "is true or false"),
        ("1.250", "is ambiguous"),
        (1.2345678901234e18, "has more digits than a spreadsheet keeps"),
    ],
)
def test_a_workbooks_bad_cell_is_refused_by_sheet_row_and_column(files, cell, complaint):
    message = files.refusal(taking(2), workbook(Notes=[], Data=[["a"], [1], [cell]]), ".xlsx")
    assert message.startswith(f'data.xlsx, sheet "Data", row 3, column "a": the cell {complaint}')


def test_a_formula_gives_its_saved_result(files):
    book = with_sheet_changed(lambda xml: xml.replace(b"<v>52000</v>", b"<f>52*1000</f><v>52000</v>"))
    assert files.read(taking_table(), book, ".xlsx") == TABLE


@pytest.mark.parametrize(
    "content",
    [
        '{"Grade": ["G1", "G2"], "salary": [52000, "61500"], "bonus": [0.1, 1250.5], "notes": [{}, 2, 3]}',
        '[{"grade": "G1", "salary": 52000, "bonus": 0.1}, {"bonus": 1250.5, "grade": "G2", "salary": 61500}]',
        '[["grade", "salary", "bonus"], ["G1", 52000, 0.1], ["G2", 61500, 1250.5]]',
        '{"y": 1, "x": {"grade": ["G1", "G2"], "salary": [52000, 61500], "bonus": [0.1, 1250.5]}}',
    ],
)
def test_json_gives_a_table_by_columns_by_records_or_by_rows(files, content):
    assert files.read(taking_table(), content.encode("utf-8-sig"), ".json") == TABLE


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3,), (3, 1), (2, 3), (2, 1, 3)])
def test_json_and_npy_give_arrays_of_any_shape(files, shape):
    array = np.arange(int(np.prod(shape))).reshape(shape)
    assert files.read(taking(shape), str(array.tolist()), ".json") == array.tolist()
    assert files.read(taking(shape), npy(array), ".npy") == array.tolist()


def test_npy_gives_the_decimals_that_its_floats_stand_for_and_records_as_a_table(files):
    records = np.array([("G1", 52000, 0.1), ("G2", 61500, 1250.5)], "U2,i4,f4")
    records.dtype.names = ROWS[0]
    assert files.read(taking_table(), npy(records), ".npy") == TABLE


@pytest.mark.parametrize(
    ("content", "suffix", "complaint"),
    [
        ("[1, null]", ".json", "data.json, row 2, column 1: the cell is empty"),
        ('["a", 1]', ".json", "row 1, column 1: the cell is text"),
        ("[1, NaN]", ".json", "is NaN, so its value is missing"),
        ("[1, 1e99999999999999999999]", ".json", "is out of range"),
        ("[1,\n2,]", ".json", "data.json, line 2"),
        ('{"a": [1, 2], "a": [3, 4]}', ".json", 'the key "a" twice'),
        ("[" * 100_000, ".json", "nested too deeply"),
        (npy(np.array([1, np.inf])), ".npy", "row 2, column 1: the cell is infinite"),
        (npy(np.array([1, None])), ".npy", "holds Python objects"),
        (npy(np.arange(2))[:-1], ".npy", "is damaged"),
        (npy(np.zeros((1, 2, 1))), ".npy", "has the shape (1, 2, 1)"),
        (workbook(Data=ROWS)[:-30], ".xlsx", "is damaged"),
        (b"\xd0\xcf\x11\xe0", ".xls", "old xls workbook"),
        (b"", ".xlsx", "is empty"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(files, content, suffix, complaint):
    assert complaint in files.refusal(taking(2), content, suffix)


OVERSIZED = {
    "bytes": (lambda: b" " * (MAX_FILE_BYTES + 1), ".csv", "larger than 32 MiB"),
    "cells": (lambda: b"1," * (MAX_CELLS + 1), ".csv", "more than 2,000,000 cells"),
    "items": (lambda: b"[" + b"1," * (MAX_CELLS + 1) + b"1]", ".json", "more than 2,000,000 cells"),
    "a stated shape": (lambda: npy(np.arange(2)).replace(b"(2,), }" + b" " * 9, b"(2000000000,), }"), ".npy", "cells"),
    "a zip bomb": (lambda: with_sheet_changed(lambda xml: xml + b" " * MAX_UNPACKED_BYTES), ".xlsx", "unpacks to"),
    "an XML entity": (
        lambda: with_sheet_changed(lambda xml: b'<!DOCTYPE w [<!ENTITY a "52000">]>' + xml.replace(b"52000", b"&a;")),
        ".xlsx",
        "is damaged",
    ),
}


@pytest.mark.timeout(20)
@pytest.mark.parametrize(("make", "suffix", "complaint"), OVERSIZED.values(), ids=OVERSIZED)
def test_a_file_beyond_the_limits_is_refused_quickly(files, make, suffix, complaint):
    assert complaint in files.refusal(taking(2), make(), suffix)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from([*'01,.;\n\t "-e[]{}:(', "a", '"a"', "000", "null"]), max_size=14).map("".join),
    st.sampled_from([".csv", ".json"]),
    st.sampled_from([taking(), taking(0), taking(2), taking((2, 2), tm.Int(8)), taking_table({"a": tm.Bit})]),
)
def test_any_text_gives_a_value_that_the_program_takes_or_a_refusal(files, content, suffix, program):
    try:
        value = files.read(program, content, suffix)
    except tm.InvalidInput as error:
        assert "data." in error.detail
    else:
        tm.simulate(program, {"x": value})
