"""Totals, headers of numbers, durations, labels and empty frames, in every format that pandas writes."""

import io
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

import triplemint as tm
from tests.files.frames import ALL_WRITERS, AMOUNT, COSTS, FRAME, TABLE, VECTOR, WRITERS, refusal
from tests.files.reading import taking, taking_table, workbook
from triplemint.files import read_input

PAIRS = taking_table({"a": AMOUNT, "b": AMOUNT}).compile()


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_a_total_is_refused_behind_any_index(saved, name):
    pivot = FRAME.pivot_table(index="team", values="cost", aggfunc="sum", margins=True).reset_index()
    for frame in (pivot, pivot.reset_index(names="level_0"), pivot.rename_axis("id"), pivot[["cost", "team"]]):
        assert "the last row looks like a total" in refusal(TABLE, saved(frame, name))


@pytest.mark.parametrize("name", WRITERS)
def test_a_total_is_refused_in_an_index_of_two_levels(saved, name):
    pivot = FRAME.astype({"age": str}).pivot_table("cost", ["team", "age"], aggfunc="sum", margins=True)
    assert "the last row looks like a total" in refusal(TABLE, saved(pivot, name))


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_a_word_for_a_total_is_data_in_a_column_that_does_not_label_the_rows(saved, name):
    frame = FRAME.assign(rating="average")
    for columns in (["team", "rating", "cost"], ["age", "cost", "rating"]):
        assert read_input(TABLE, "x", saved(frame[columns], name)) == {"cost": COSTS}


@pytest.mark.parametrize("name", ["plain.csv", "plain.xlsx"])
def test_a_first_row_of_years_is_refused_until_it_is_named(saved, name):
    path = saved(pd.DataFrame({2023: COSTS}), name)
    for program in (TABLE, VECTOR):
        message = refusal(program, path).replace(str(path), "")
        assert "row 1: the first row could be either data, or a header" in message
        assert "2023" not in message
    assert read_input(TABLE, "x", path, "2023") == {"cost": COSTS}
    path = saved(pd.DataFrame({2023: [30, 40], 2024: [1, 2]}), name)
    assert "either data, or a header" in refusal(PAIRS, path)
    assert read_input(PAIRS, "x", path, ["2023", "2024"]) == {"a": [30, 40], "b": [1, 2]}


def test_a_header_of_years_beside_an_index_is_offered_as_the_column(saved):
    assert 'no column "cost". Hint: use one of "2023"' in refusal(TABLE, saved(pd.DataFrame({2023: COSTS}), "a.csv"))


def test_a_first_row_with_a_year_is_data_where_the_file_or_the_shape_shows_it(files):
    assert files.read(TABLE, "1985\n2001\n") == {"cost": [1985, 2001]}
    assert files.read(PAIRS, "2023,30\n2024,40\n") == {"a": [2023, 2024], "b": [30, 40]}
    assert files.read(VECTOR, "2023\n30\n40\n") == [2023, 30, 40]


def formatted(rows, cells, **style):
    book, stream = openpyxl.load_workbook(io.BytesIO(workbook(data=rows))), io.BytesIO()
    for cell in cells:
        for name, value in style.items():
            setattr(book.active[cell], name, value)
    book.save(stream)
    return stream.getvalue()


def test_a_first_row_that_a_workbook_formats_as_a_header_is_refused(files):
    rows, bold = [[], [10], [30], [40]], Font(bold=True)
    for book in (formatted(rows, ["A2"], font=bold), workbook(data=[[], ["10"], [30], [40]])):
        assert "row 2: the first row could be either data, or a header" in files.refusal(TABLE, book, ".xlsx")
        assert files.read(TABLE, book, ".xlsx", "10") == {"cost": [30, 40]}
    for book in (workbook(data=rows), formatted(rows, ["A2", "A3", "A4"], font=bold)):
        assert files.read(TABLE, book, ".xlsx") == {"cost": [10, 30, 40]}


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_duration_that_pandas_wrote_to_a_workbook_is_refused_where_it_is_needed(tmp_path, engine):
    frame, path = pd.DataFrame({"cost": pd.to_timedelta(["36h", "24h", "2h"])}), tmp_path / "a.xlsx"
    frame.to_excel(path, engine=engine, index=False)
    for program in (TABLE, VECTOR):
        assert 'row 2, column "cost": the cell could be either a duration' in refusal(program, path)
    frame.assign(rate=[0.5, 1, 2]).to_excel(path, engine=engine)
    assert read_input(VECTOR, "x", path, "rate") == [0.5, 1, 2]


def test_a_spreadsheet_may_hide_a_fraction_and_a_library_may_format_integers(files):
    assert files.read(TABLE, formatted([["cost"], [2]], ["A2"], number_format="0"), ".xlsx") == {"cost": [2]}
    book = formatted([["cost"], [1.5]], ["A2"], number_format="0")
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert files.read(TABLE, stream.getvalue(), ".xlsx") == {"cost": [1.5]}


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "plain.csv", "table.json"])
def test_dates_and_durations_in_text_are_refused_as_such(saved, name):
    for times in (["1D", "2D", "3D"], ["1D", "5D", "9D"], ["36h", "-2h", "1s"]):
        path = saved(pd.DataFrame({"cost": pd.to_timedelta(times)}), name)
        for program in (TABLE, VECTOR):
            assert "the cell is a date, a time or a duration" in refusal(program, path)
    assert "is a date" in refusal(TABLE, saved(pd.DataFrame({"cost": pd.date_range("2024", periods=2)}), name))


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_a_single_column_of_labels_is_told_from_its_index(saved, name):
    for cells, labels in (([1.0, 2.0, 2.0], [1, 2]), (["a b", "c", "c"], ["a b", "c"])):
        for index in (None, [9, 2, 5]):
            path = saved(pd.DataFrame({"g": cells}, index), name)
            assert read_input(taking_table({"g": tm.Category(labels)}), "x", path) == {"g": cells}


def test_a_series_in_json_is_a_table_of_one_column(files):
    for series in (FRAME.cost, pd.Series(COSTS, [9, -2, 5])):
        for orient in (None, "split", "records"):
            assert files.read(TABLE, series.to_json(orient=orient), ".json") == {"cost": COSTS}
    assert "either the columns of one row, or the index" in files.refusal(TABLE, '{"costs": 1, "age": 2}', ".json")
    assert 'no column "2025"' in files.refusal(taking(2), '{"2023": 1, "2024": 2}', ".json", "2025")


@pytest.mark.parametrize("name", [name for name in ALL_WRITERS if name != "lines.json"])
def test_a_frame_without_rows_is_a_table_without_rows(saved, name):
    path = saved(FRAME[:0], name)
    assert read_input(TABLE, "x", path) == {"cost": []}
    assert refusal(VECTOR, path)


def test_an_empty_record_is_not_an_empty_frame(files):
    assert 'no column "cost"' in files.refusal(TABLE, "{}\n", ".jsonl")


def test_an_empty_frame_with_a_schema_still_needs_the_column(files):
    assert 'no column "a"' in files.refusal(PAIRS, FRAME[:0].to_json(orient="table"), ".json")


def test_a_cell_that_is_no_text_is_never_offered_as_a_header(files):
    bins, program = pd.DataFrame({"g": pd.cut([5, 20], [0, 10, 30])}), taking_table({"g": tm.Category(["(0, 10]"])})
    assert ".astype(str)" in files.refusal(program, bins.to_json(orient="values"), ".json")
    assert "Unusable" not in files.refusal(program, bins.assign(h="a").to_json(orient="values"), ".json")
    dated = workbook(data=[["a", pd.Timestamp("2024")], [1, 2], [3, 4]])
    for program in (TABLE, taking(2)):
        assert "Unusable" not in files.refusal(program, dated, ".xlsx")


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_booleans_for_an_integer_get_the_hint_to_use_a_bit(saved, name):
    path = saved(pd.DataFrame({"ok": [True, False]}), name)
    for program in (taking_table({"ok": tm.Int(8)}), taking(2, tm.Int(8))):
        assert "true or false, not a number. Hint: write 0 or 1, or declare its type as tm.Bit" in refusal(
            program, path
        )
    assert read_input(taking(2, tm.Bit), "x", path) == [1, 0]
