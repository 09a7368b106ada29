"""Files as pandas, R and spreadsheet libraries write them give the right numbers, or a refusal with the true cause."""

import gzip
import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import triplemint as tm
from tests.files.frames import ALL_WRITERS, AMOUNT, COSTS, FRAME, TABLE, VECTOR, WRITERS, refusal
from tests.files.reading import taking, taking_table
from triplemint.files import grid, read_input


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_a_frame_gives_its_column_whatever_its_index_and_types(saved, name):
    for frame in (FRAME, FRAME.set_axis([9, 2, 5]), FRAME.set_index("team"), FRAME.astype("category")):
        assert read_input(TABLE, "x", saved(frame, name)) == {"cost": COSTS}
    assert read_input(taking((3, 2)), "x", saved(FRAME[["age", "cost"]], name)) == [[31, 310], [45, 125], [27, 640]]


@pytest.mark.parametrize("name", WRITERS)
def test_the_index_of_a_series_is_never_read_as_part_of_a_number(saved, name):
    for index in (None, [9, 2, 5], ["a", "b", "c"]):
        for title in (None, "cost"):
            assert read_input(VECTOR, "x", saved(pd.Series(COSTS, index, name=title), name)) == COSTS


@pytest.mark.parametrize(
    ("program", "content", "complaint"),
    [
        (VECTOR, pd.Series(COSTS).rename_axis("id").to_csv(), "4 rows of 2 columns"),
        (VECTOR, pd.Series([310, None, 640], dtype="Int64").to_csv(header=False), "3 rows of 2 columns"),
        (TABLE, pd.Series(COSTS).to_csv(header=False), "may separate columns, or stand within numbers"),
        (taking((3, 2)), FRAME.cost.to_csv(), "taken for the labels of the rows"),
        (VECTOR, pd.Series([310, None, 640], name="cost").to_csv(sep=" "), 'row 3, column "cost": the cell is empty'),
    ],
)
def test_an_index_is_not_taken_for_data_to_make_a_file_fit(files, program, content, complaint):
    assert complaint in files.refusal(program, content)


@pytest.mark.parametrize("name", ["plain.csv", "plain.xlsx"])
def test_a_first_row_that_may_be_the_header_of_unnamed_columns_is_refused_until_it_is_named(saved, name):
    path = saved(pd.Series(COSTS), name)
    for program in (TABLE, VECTOR):
        assert "row 1: the first row could be either data, or the header" in refusal(program, path)
    assert read_input(TABLE, "x", path, "0") == {"cost": COSTS}
    assert read_input(taking(4), "x", path) == [0, *COSTS]
    pairs = taking_table({"a": AMOUNT, "b": AMOUNT})
    assert "write @FILE:0,1." in refusal(pairs, saved(pd.DataFrame([[5, 6], [7, 8]]), name))


@pytest.mark.parametrize("name", WRITERS)
def test_the_margin_of_a_pivot_table_is_refused(saved, name):
    pivot = FRAME.pivot_table(index="team", values="cost", aggfunc="sum", margins=True)
    assert "the last row looks like a total" in refusal(TABLE, saved(pivot, name))


@pytest.mark.parametrize("name", ALL_WRITERS)
@pytest.mark.parametrize("row", [0, 1])
def test_a_missing_value_is_refused_by_its_row_and_never_skipped(saved, name, row):
    frame = FRAME[["cost"]].drop(row).reindex(range(3))
    number = row + (1 if "json" in name or "parquet" in name else 2)
    assert f'row {number}, column "cost": the cell is empty, so its value is missing' in refusal(
        TABLE, saved(frame, name)
    )


def test_a_blank_line_is_no_missing_value(files):
    assert files.read(TABLE, "cost\n310\n\n  \n125\n640\n\n") == {"cost": COSTS}
    assert files.read(TABLE, 'cost,age\n310,1\n""\n125,2\n640,3\n') == {"cost": COSTS}


WRITTEN_BY_R = {
    "write.csv": '"","age","cost"\n"1",31,310\n"2",45,125\n"3",27,640\n',
    "write.table": '"age" "cost"\n"1" 31 310\n"2" 45 125\n"3" 27 640\n',
    "no row names": '"age" "cost"\n31 310\n45 125\n27 640\n',
    "named rows": '"age" "cost"\n"Al B" 31 310\n"Bo" 45 125\n"Cy" 27 640\n',
    "some rows": '"cost"\n"9" 310\n"2" 125\n"5" 640\n',
    "tabs": '"age"\t"cost"\n"1"\t31\t310\n"2"\t45\t125\n"3"\t27\t640\n',
    "commas": '"cost","age"\n"1",310,31\n"2",125,45\n"3",640,27\n',
    "no quotes": "cost age\n1 310 31\n2 125 45\n3 640 27\n",
    "an empty last column": '"cost"\t"note"\n"1"\t310\t\n"2"\t125\t\n"3"\t640\t\n',
    "an empty middle column": '"cost" "note" "age"\n"1" 310  31\n"2" 125  45\n"3" 640  27\n',
}


@pytest.mark.parametrize("content", WRITTEN_BY_R.values(), ids=WRITTEN_BY_R)
def test_the_row_names_of_r_are_set_aside(files, content):
    assert files.read(TABLE, content, ".txt") == {"cost": COSTS}
    assert files.read(VECTOR, content, ".txt", "cost") == COSTS


@pytest.mark.parametrize(
    "content",
    [
        "cost\n1 310\n2 125\n3 640\n",
        "cost\n9 310\n2 125\n5 640\n",
        "cost\n1 310\n2 \n3 640\n",
        "cost\n1,31\n2,12\n3,64\n",
        "cost\nAl\t310\nBo\t125\n",
        "id,cost\n1,31,5\n2,12,5\n",
        '"id","cost","age"\n"1","310","31",\n"2","125","45",\n',
        "cost\tnote\n1\t310\t\n2\t125\t\n",
    ],
)
def test_what_may_or_may_not_be_row_names_is_refused_with_both_readings(files, content):
    assert "start with row names, as R writes them, or " in files.refusal(TABLE, content, ".txt")


@pytest.mark.parametrize(
    "content",
    ["cost,note\n2,310,\n5,125,\n9,640,\n", "cost\n2,310.5\n5,125.25\n", "cost note age\n2 310  31\n5 125  45\n"],
)
def test_the_row_names_of_a_filtered_frame_are_not_read_as_data(files, content):
    assert "may start with row names" in files.refusal(TABLE, content, ".txt")


def test_an_option_settles_whether_a_column_starts_with_row_names(files):
    content = "cost\n1 310\n2 125\n3 640\n"
    assert files.read(TABLE, content, separator="space") == {"cost": COSTS}
    assert files.read(TABLE, content, separator="tab") == {"cost": [1310, 2125, 3640]}
    assert files.read(TABLE, "cost\n1,5\n2,25\n", decimal="comma") == {"cost": [1.5, 2.25]}
    assert files.read(TABLE, "cost\n1,5\n2,25\n", separator="comma") == {"cost": [5, 25]}


@pytest.mark.parametrize("content", ["cost,age\n310,31,\n125,45,\n640,27,\n", "id,cost\n1,310,\n2,125,\n3,640,\n"])
def test_a_separator_at_the_end_of_each_row_shifts_no_column(files, content):
    assert files.read(TABLE, content) == {"cost": COSTS}


@pytest.mark.parametrize("word", ["NA", "NaN", "#N/A", "<NA>", "NULL"])
def test_a_word_for_a_missing_value_is_refused_as_missing_unless_it_is_a_label(files, word):
    content = f"cost\n{word}\n125\n640\n"
    for program in (TABLE, VECTOR):
        assert 'row 2, column "cost": the cell is text that marks a missing' in files.refusal(program, content)
    assert files.read(taking_table({"region": tm.Category([word])}), f"region\n{word}\n") == {"region": [word]}


def with_formulas(write, mode="auto"):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.set_calc_mode(mode)
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["age", 31, 45])
        sheet.write(0, 1, "cost")
        write(sheet)
    return stream.getvalue()


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_a_formula_that_was_never_calculated_is_refused_only_where_it_is_needed(files, mode):
    book = with_formulas(lambda sheet: sheet.write_column(1, 1, [5, "=A3*2"]), mode)
    message = files.refusal(TABLE, book, ".xlsx")
    assert 'row 3, column "cost": the cell is a formula with no saved result. Hint: open the workbook' in message
    assert files.read(taking(2), book, ".xlsx", "age") == [31, 45]


def test_every_cell_of_an_array_formula_needs_a_result(files):
    book = with_formulas(lambda sheet: sheet.write_array_formula("B2:B3", "{=A2:A3*2}", None, 62))
    assert 'row 3, column "cost": the cell is a formula with no saved result' in files.refusal(TABLE, book, ".xlsx")


def test_a_calculated_formula_may_give_zero(files):
    book = with_formulas(lambda sheet: sheet.write_column(1, 1, [5, "=A3*0"]))
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert files.read(TABLE, stream.getvalue(), ".xlsx") == {"cost": [5, 0]}


@pytest.mark.parametrize("suffix", [".npy", ".parquet"])
def test_a_narrow_float_gives_the_number_that_it_holds(tmp_path, suffix):
    array, path = np.array([2**27, 2**40, 1234567.125], np.float32), tmp_path / f"a{suffix}"
    np.save(path, array) if suffix == ".npy" else pd.DataFrame({"a": array}).to_parquet(path)
    program = taking(3, tm.Fixed(64, 8))
    assert read_input(program, "x", path) == [2**27, 2**40, 1234567.125] == tm.simulate(program, {"x": array})["x"]


def test_a_square_object_of_objects_is_refused_if_nothing_shows_which_keys_are_the_rows(files):
    square = pd.DataFrame([[1, 2], [3, 4]])
    assert "either the columns or the rows" in files.refusal(taking((2, 2)), square.to_json(), ".json")
    named = square.set_axis(["a", "b"], axis=1)
    for orient in ("columns", "index"):
        assert files.read(taking((2, 2)), named.to_json(orient=orient), ".json") == [[1, 2], [3, 4]]


def test_json_columns_are_paired_by_row_label_and_may_share_the_inputs_name(files):
    points = taking_table({"x": AMOUNT, "y": AMOUNT})
    assert files.read(points, '{"x": {"0": 1, "1": 2}, "y": {"1": 4, "0": 3}}', ".json") == {"x": [1, 2], "y": [3, 4]}
    rows = FRAME.set_axis(["x", "y", "z"]).to_json(orient="index")
    assert "either the whole input or one of its rows" in files.refusal(TABLE, rows, ".json")


@pytest.mark.parametrize(
    ("content", "suffix", "complaint"),
    [
        ('{"cost": 1}\n{"cost": 2,}\n', ".jsonl", "data.jsonl, line 2"),
        ('{"cost": 1} {"cost": 2}', ".jsonl", "Extra data"),
        (gzip.compress(b"cost\n1\n2\n")[:-6], ".csv.gz", "damaged or incomplete gzip"),
        (FRAME.to_parquet()[:-9], ".parquet", "is damaged"),
        (FRAME.rename(columns={"cost": "costs"}).to_parquet(), ".parquet", 'did you mean "costs"'),
        (FRAME.assign(cost=pd.to_timedelta(COSTS)).to_parquet(), ".parquet", "is a date or a time"),
        (FRAME.assign(cost=pd.period_range("2024-01", periods=3, freq="M")).to_parquet(), ".parquet", "is a date"),
        (FRAME.assign(cost=[[1], [2], [3]]).to_parquet(), ".parquet", "is a list"),
        (gzip.compress(b"X\n"), ".rds", ".rds files are not read"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_broken_file_of_these_formats_is_refused_with_its_cause(files, content, suffix, complaint):
    assert complaint in files.refusal(TABLE, content, suffix)


def test_what_a_compressed_file_unpacks_to_is_limited(files):
    too_much = grid.MAX_UNPACKED_BYTES + 1
    assert "unpacks to more than 32 MiB" in files.refusal(TABLE, gzip.compress(b"\n" * too_much, 1), ".csv.gz")
    frame = pd.DataFrame({"age": [1], "cost": ["9" * too_much]})
    assert "unpacks to more than 32 MiB" in files.refusal(TABLE, frame.to_parquet(), ".parquet")


def test_a_parquet_file_may_be_larger_than_the_limit_in_columns_that_are_not_used(files):
    content = FRAME.assign(age=["x" * grid.MAX_FILE_BYTES, "", ""]).to_parquet(compression=None)
    assert files.read(TABLE, content, ".parquet") == {"cost": COSTS}


def test_a_parquet_column_may_have_a_dot_in_its_name(files):
    content = FRAME.rename(columns={"age": "cost.net"}).to_parquet()
    assert files.read(taking((3, 2)), content, ".parquet", ["cost.net", "cost"]) == [[31, 310], [45, 125], [27, 640]]
    assert files.read(TABLE, FRAME.rename(columns={"team": "cost.net"}).to_parquet(), ".parquet") == {"cost": COSTS}


def test_parquet_without_pyarrow_is_refused_with_the_extra_to_install(files, monkeypatch):
    content = FRAME.to_parquet()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'triplemint[parquet]'" in files.refusal(TABLE, content, ".parquet")


@pytest.mark.parametrize("name", ["plain.csv", "plain.xlsx", "a.parquet", "columns.json", "split.json", "a.jsonl"])
def test_only_the_columns_in_use_count_against_the_limit_on_cells(saved, monkeypatch, name):
    for module in ("grid", "block"):
        monkeypatch.setattr(f"triplemint.files.{module}.MAX_CELLS", 700)
    path = saved(pd.DataFrame({column: range(300) for column in "abcde"}), name)
    assert read_input(taking((300, 2)), "x", path, ["e", "b"]) == [[k, k] for k in range(300)]
    assert "more than 700 cells" in refusal(taking((300, 3)), path, "a", "b", "c")


def test_rows_far_below_the_header_are_checked_like_the_first(files):
    program, rows = taking(301), "".join(f"{k + 1}\n" for k in range(300))
    assert "row 301, column 2: the cell is outside the columns" in files.refusal(program, f"{rows}7,8\n", separator=",")
    rows = rows.replace("\n", ";x\n")
    assert "row 302: the row has more cells" in files.refusal(program, f"a;b\n{rows}7;8;9\n", columns="a")
    assert files.read(program, f"a;b\n1.250;x\n{rows[:-2]}0,5\n", columns="a")[0] == 1250
