import unicodedata
from decimal import Decimal

import pytest

import triplemint as tm
from tests.files.reading import MONEY, taking, taking_table

CLEAN = "name,grade,salary,bonus\nZoë,G1,52000,1250.5\nAl,Gérant,1234567,-0.125\n"
TABLE = {"grade": ["G1", "Gérant"], "salary": [52000, 1234567], "bonus": [Decimal("1250.5"), Decimal("-0.125")]}
SEMICOLONS = CLEAN.replace(",", ";")

SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands commas": CLEAN.replace("52000", '"52,000"').replace("1234567", '"1,234,567"'),
    "thousands points": "grade;salary;bonus\nG1;52.000;1.250,5\nGérant;1.234.567;-0,125\n",
    "thousands spaces": "grade;salary;bonus\nG1;52\u00a0000;1\u202f250,5\nGérant;1 234 567;−0,125\n",
    "accounts": 'grade,salary,bonus\nG1,"$52,000",$1250.50\nGérant,"$1,234,567",($0.125)\n',
    "a BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "old line ends": CLEAN.replace("\n", "\r"),
    "titles": f"Salary\nExported,2024\n\n{CLEAN}",
    "a title with commas": f"Pay, by grade, in euros\n{SEMICOLONS.replace('.', ',')}",
    "a separator line": f"sep=;\n{SEMICOLONS}",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "another case and stray spaces": CLEAN.replace("grade,salary", " GRADE , Salary ").replace("G1", " g1 "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "another order": "bonus,salary,grade\n1250.5,52000.0,G1\n-1.25e-1,1234567,Gérant",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(files, content):
    assert files.read(taking_table(), content) == TABLE


@pytest.mark.parametrize(
    "content",
    [
        "1.5\n-2\n3000",
        "1.5,-2,3000",
        "1.5 -2  3000",
        "Amounts\n1.5;-2;3000",
        "amount\n1,5\n-2\n3.000",
        "Report for 2024\n\namount\n\n1.5\n−2\n3e3",
        ",amount\n0,1.5\n1,-2\n2,3000",
        ",\n,1.5\n,-2\n,3000",
    ],
)
def test_a_vector_runs_down_or_across_with_or_without_a_header(files, content):
    assert files.read(taking(3), content) == [1.5, -2, 3000]


@pytest.mark.parametrize("content", ["1,2\n3,4", "a,b\n1,2\n3,4", "Title\n1,2\n3,4", "Year,2024\na,b\n1,2\n3,4"])
def test_a_matrix_of_integers_is_not_taken_for_decimal_commas(files, content):
    assert files.read(taking((2, 2)), content) == [[1, 2], [3, 4]]
    assert "data.csv" in files.refusal(taking(2), "a,b\n1,2\n3,4")


def test_columns_are_picked_by_header_in_the_order_asked(files):
    assert files.read(taking((2, 2)), CLEAN, columns=["Bonus", "salary"]) == [[1250.5, 52000], [-0.125, 1234567]]
    assert files.read(taking(), "a,b\n1,2", columns="b") == 2
    assert files.read(taking(2), "alcohol\n9,4\n9,8", columns="alcohol") == [Decimal("9.4"), Decimal("9.8")]


def test_a_table_takes_other_headers_in_its_order_and_its_own_in_any(files):
    renamed = CLEAN.replace("grade,salary,bonus", "level,pay,extra")
    assert files.read(taking_table(), renamed, columns=["level", "pay", "extra"]) == TABLE
    assert files.read(taking_table(), CLEAN, columns=["bonus", "grade", "salary"]) == TABLE
    assert files.read(taking_table({"a": MONEY, "b": MONEY}), "1,2\n3,4") == {"a": [1, 3], "b": [2, 4]}
    assert files.read(taking_table(), "grade,salary,bonus\n") == {"grade": [], "salary": [], "bonus": []}


def test_numbers_never_pass_through_a_float(files):
    digits = "0.1000000000000000000000000000000000001"
    assert files.read(taking((), tm.Fixed(140, 130)), digits) == Decimal(digits)
    assert files.read(taking((), tm.Field), f"-{10**70 + 1:,}", separator=";") == -(10**70) - 1


def test_bits_may_be_words_and_labels_numbers(files):
    program = taking_table({"member": tm.Bit, "year": tm.Category([2023, 2024])})
    assert files.read(program, "member,year\nTRUE,2024.0\nno,2023") == {"member": [1, 0], "year": [2024, 2023]}


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        ("", "is empty"),
        ("n/a", "is text"),
        ("NaN", "is text"),
        ("12%", "is text"),
        ("10²", "is text"),
        ("1_000", "is text"),
        ("1$2", "is text"),
        ("2024-01-02", "is a date"),
        ("-Inf", "is infinite"),
        ('"12,34,5"', "is text"),
        ("7654321.5", "has a fractional part"),
        ("8388611", "is outside the range of tm.Int(24)"),
        ("1e999999999", "is outside the range"),
        ("1.23457E+12", "was shortened by a spreadsheet"),
    ],
)
def test_a_bad_cell_is_refused_by_file_row_and_column_and_never_quoted(files, cell, complaint):
    message = files.refusal(taking_table(), f"Title\n\n{CLEAN.replace('1234567', cell)}")

    assert message.startswith(f'data.csv, row 5, column "salary": the cell {complaint}')
    assert not cell or cell not in message


@pytest.mark.parametrize(
    ("content", "dtype", "point", "comma"),
    [
        ("a;b\n1.250;x", MONEY, 1.25, 1250),
        ("a;b\n1,250;x", MONEY, 1250, 1.25),
        ('a,b\n"1,250",x', MONEY, 1250, 1.25),
        ('a,b\n1.250,"1,2"', MONEY, 1.25, 1250),
        ("a\n52.000", tm.Int(24), 52, 52000),
    ],
)
def test_an_ambiguous_number_is_refused_until_the_decimal_mark_is_named(files, content, dtype, point, comma):
    program = taking((), dtype)
    message = files.refusal(program, content, columns="a")

    assert 'row 2, column "a": the cell is ambiguous' in message
    assert "--decimal" in message
    assert files.read(program, content, columns="a", decimal="point") == point
    assert files.read(program, content, columns="a", decimal="comma") == comma


@pytest.mark.parametrize(
    ("content", "dtype", "value"),
    [("a,b\n1.250,x", MONEY, 1.25), ("a;b\n1.250;0,5", MONEY, 1250), ('a,b\n"52,000",x', tm.Int(24), 52000)],
)
def test_the_rest_of_the_file_or_its_format_may_resolve_an_ambiguous_number(files, content, dtype, value):
    assert files.read(taking((), dtype), content, columns="a") == value


@pytest.mark.parametrize(
    ("program", "content", "complaint"),
    [
        (taking_table(), CLEAN.replace("G1", "G7"), 'row 2, column "grade": the cell is not one of the column'),
        (taking_table(), CLEAN.replace("52000", "52,000"), "row 2: the row has more cells than the header"),
        (taking_table(), CLEAN.replace("Zoë", '"Zoë'), "row 2: a quote is not closed"),
        (taking_table(), SEMICOLONS.replace("salary", "salery"), 'no column "salary". Hint: did you mean "salery"?'),
        (taking_table(), CLEAN.replace("name", "bonus"), 'columns 1 and 4 are both called "bonus"'),
        (taking_table(), SEMICOLONS.replace("0.125", "0,125"), "has a decimal comma, and row 2 a decimal point"),
        (taking_table(max_rows=1), CLEAN, "has 2 rows of data"),
        (taking_table({"pay": MONEY}), "name,pay\nAl,1\nTotal,1", 'row 3, column "name": the last row looks like'),
        (taking_table(), "", "data.csv is empty"),
        (taking(2), "$1\n€2", "row 2, column 1: the cell is in another currency"),
        (taking(2), CLEAN, 'pick 1 column of "name", "grade", "salary", "bonus"'),
        (taking(2), "1,5\n2,5", "--decimal comma"),
        (taking(3), "a\n1\n2", 'has 2 rows of 1 column below the header in row 1, and input "x" has the shape (3,)'),
        (taking(3), "a\n1\n\n3", 'row 3, column "a": the cell is empty'),
        (taking(3), "a\nn/a\n2\n3", 'row 2, column "a": the cell is text'),
        (taking((2, 2), tm.Bit), "0,1\n2,1", "row 2, column 1: the cell is not a bit"),
        (taking(), b"\x7fELF\x02\x01\x01\x00" * 9, "is not text"),
        (taking_table(), CLEAN.encode("utf-16-be"), "UTF-16 or UTF-32 without a byte-order mark"),
        (taking(2), "1\n2".encode("utf-16-le"), "UTF-16 or UTF-32 without a byte-order mark"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_its_cause(files, program, content, complaint):
    assert complaint in files.refusal(program, content)
