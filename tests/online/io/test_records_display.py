"""Records and objects on the screen, in notebooks and in files."""

import io
import json

import pandas as pd
import pytest
from rich.cells import cell_len
from rich.console import Console

import triplemint as tm
from tests.online.io.test_records import INPUTS, OUTPUTS, output_records, pay
from triplemint.cli.records_table import print_records
from triplemint.files import write_outputs


def table_of(labels, rows=None, **columns):
    """Simulate an output "t" that has a column of labels, and the other columns in sixteenths."""

    @tm.program
    def table(p):
        numbers = {name: (p.input(name, 1, len(labels), tm.Fixed(40, 4)), None) for name in columns}
        count = None if rows is None else p.input("rows", 1, dtype=tm.Int(8))
        output_records(p, "t", {"label": (range(len(labels)), labels)} | numbers, count)

    return tm.simulate(table, columns | ({} if rows is None else {"rows": rows}))


def screen(records, *, terminal=False):
    console = Console(file=io.StringIO(), width=40, force_terminal=terminal)
    print_records(console, "t", records, records.structure)
    return console.file.getvalue().splitlines()


def test_a_table_lines_up_its_points_and_shows_markup_as_text():
    assert screen(table_of(["[red]x", "教授"], mean=[-10.1, 0.25])["t"], terminal=True) == [
        "t: 2 rows",
        "  label     mean",
        "  ──────  ──────",
        "  [red]x  -10.1",
        "  教授      0.25",
    ]
    assert screen(tm.simulate(pay, INPUTS)["pay"])[4].split() == ["-5", "0", "null"]


def test_only_a_terminal_leaves_out_the_middle_of_a_long_table():
    records = table_of(list(range(500)))["t"]
    assert [line.strip() for line in screen(records)[3:]] == list(map(str, range(500)))
    title, _, _, *rows = screen(records, terminal=True)
    assert "500 rows" in title and "--output" in title
    assert [row.strip() for row in rows] == [*map(str, range(20)), "...", *map(str, range(480, 500))]


@pytest.mark.parametrize(("label", "key"), [("north", "north"), ("n" * 30, "1")])
def test_a_wide_table_is_split_into_blocks_that_each_name_their_rows(label, key):
    records = table_of([label], **{f"c{k}": [10**9 + k] for k in range(7)})["t"]
    lines = screen(records, terminal=True)
    rows = [line.split() for line in lines[3::4]]
    assert max(map(cell_len, lines)) <= 40
    assert {row[0] for row in rows} == {key}
    assert [cell for row in rows for cell in row[1:] if cell != label] == [f"{10**9 + k}.0" for k in range(7)]
    assert len(screen(records)) == 4


def test_an_empty_table_keeps_its_header_and_a_null_one_has_an_empty_row(tmp_path):
    empty, null = (table_of(["a"], rows, x=[1]) for rows in (0, 2))
    assert screen(empty["t"])[:2] == ["t: 0 rows", "  label  x"]
    assert "<th>label</th><th>x</th>" in empty._repr_html_()
    for outputs, lines in ((empty, ["label,x"]), (dict(empty), ["label,x"]), (null, ["label,x", ","])):
        write_outputs(tmp_path / "t.csv", outputs)
        assert (tmp_path / "t.csv").read_text().splitlines() == lines


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_pandas_reads_one_table_as_it_is_and_no_label_is_a_formula(tmp_path, suffix, separator):
    labels = ['a,"b"', "教授", "=1+1", " @x", "-1+cmd", "-5"]
    outputs = table_of(labels, **{"+x": [0.1, -2, 3, 4, 5, 6]})
    outputs["t"][2]["+x"] = None
    write_outputs(file := tmp_path / f"t.{suffix}", outputs)
    expected = {"label": ['a,"b"', "教授", "'=1+1", "' @x", "'-1+cmd", "-5"], "'+x": [0.1, -2, None, 4, 5, 6]}
    pd.testing.assert_frame_equal(pd.read_csv(file, sep=separator), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("outputs", "lines"),
    [
        ({"t": [{"a": 1}, {"a": None}]}, ["a", "1", '""']),
        ({"t": [{"a": 1}, {"a": 2}], "n": 7}, ["a,n", "1,7", "2,"]),
        ({"t": [{"a": 1}], "a": 7}, ["t.a,a", "1,7"]),
        ({"fit": {"coef": [1, 2], "pvalue": [1e-30, None]}}, ["coef,pvalue", "1,1e-30", "2,"]),
        ({"t": [{"a": 1}], "o": {"m": [[2, 3]]}}, ["t.a,o.m[0],o.m[1]", "1,2,3"]),
    ],
)
def test_a_header_names_its_output_only_where_that_could_be_in_doubt(tmp_path, outputs, lines):
    write_outputs(tmp_path / "out.csv", outputs)
    assert (tmp_path / "out.csv").read_text().splitlines() == lines


def test_a_json_file_has_the_records_and_objects(tmp_path):
    write_outputs(tmp_path / "out.json", tm.simulate(pay, INPUTS))
    assert json.loads((tmp_path / "out.json").read_text()) == OUTPUTS


def test_a_notebook_gets_escaped_tables_and_every_other_output():
    html = table_of(["<script>"], **{"<b>": [0.1]})["t"]._repr_html_()
    assert "<th>&lt;b&gt;</th>" in html and "<td>&lt;script&gt;</td><td>0.1</td>" in html
    html = tm.simulate(pay, INPUTS)._repr_html_()
    assert "<caption>pay: 3 rows</caption>" in html and "fit.r2 = 2" in html
