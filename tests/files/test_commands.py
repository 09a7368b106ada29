import csv
import json
import stat
import sys

import pytest

from triplemint.cli import output
from triplemint.cli.main import main

PROGRAM = """import triplemint as tm

@tm.program
def scaled(p, title="scaled"):
    x = p.input("x", party=1, shape=(2, 2), dtype=tm.Fixed(24, 4))
    k = p.input("k", party=2, dtype=tm.Int(8), trusted_range=True)
    p.output(title, x * k, to=1)
    p.output("total", x.sum())
"""
OUTPUTS = {"scaled": [[3, 2500], [-1, 8]], "total": 1255}
SIMULATE = ("simulate", "scaled.py", "--input", 'x=@q3: north.csv:Price, "Cost, net"', "--input", "k=2")


@pytest.fixture
def triplemint(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, in a folder with a program and its data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "scaled.py").write_text(PROGRAM)
    (tmp_path / "q3: north.csv").write_text("item;cost, net;price\na;1.250;1,5\nb;4;-0,5\n")

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["triplemint", *arguments])
        monkeypatch.setattr(output, "_printed_json", False)
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return printed

    return run


def test_simulate_prints_every_partys_outputs(triplemint):
    assert json.loads(triplemint(*SIMULATE, "--json").out) == {"outputs": OUTPUTS}
    assert "total = 1255.0\n" in triplemint(*SIMULATE).out


def test_an_option_for_files_may_apply_to_one_input(triplemint, tmp_path):
    (tmp_path / "k.txt").write_text("2.000")
    arguments = (*SIMULATE[:-1], "k=@k.txt", "--json")

    assert "k.txt, row 1, column 1: the cell is ambiguous" in triplemint(*arguments, code=2).err
    assert "outside the range" in triplemint(*arguments, "--decimal", "comma", code=2).err
    assert json.loads(triplemint(*arguments, "--decimal", "comma", "--decimal", "k=point").out)["outputs"] == OUTPUTS


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("k=@none.csv:a", "cannot read none.csv: No such file"),
        ("k=@.", "Is a directory"),
        ("k=scaled.py", "put @ before its name"),
        ("k=1,5", "give a number such as"),
        ("k=1.5", "fractional part"),
        ("K=@scaled.py", 'did you mean "k"?'),
    ],
)
def test_a_wrong_input_exits_with_2_and_one_json_document(triplemint, value, complaint):
    printed = triplemint(*SIMULATE[:-1], value, "--json", code=2)

    assert complaint in printed.err
    assert complaint in json.loads(printed.out)["error"]["detail"]


def test_outputs_go_to_a_private_json_or_csv_file_where_a_name_stays_text(triplemint, tmp_path):
    triplemint(*SIMULATE, "--output", "out.json")
    triplemint(*SIMULATE, "--output", "out.csv", "--param", 'title==SUM("é",1)')

    assert json.loads((tmp_path / "out.json").read_text()) == OUTPUTS
    assert stat.S_IMODE((tmp_path / "out.json").stat().st_mode) == 0o600
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())) == [
        ['\'=SUM("é",1)[0]', '\'=SUM("é",1)[1]', "total"],
        ["3.0", "2500.0", "1255.0"],
        ["-1.0", "8.0", ""],
    ]


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("missing/out.csv", "cannot write missing/out.csv"),
        ("folder.csv", "cannot write folder.csv"),
        ("out.pdf", "end its name with .json, .csv or .tsv"),
        ("q3: north.csv", 'would replace the file of input "x"'),
    ],
)
def test_a_bad_output_path_is_refused_before_connecting_to_the_party(triplemint, tmp_path, path, complaint):
    (tmp_path / "folder.csv").mkdir()
    assert complaint in triplemint("run", *SIMULATE[1:], "--name", "q3", "--output", path, code=2).err


def test_a_refused_input_leaves_an_earlier_output_file_alone(triplemint, tmp_path):
    (tmp_path / "out.json").write_text("earlier")
    triplemint(*SIMULATE[:-1], "k=999", "--output", "out.json", code=2)
    assert (tmp_path / "out.json").read_text() == "earlier"


def test_explain_accounts_for_all_the_stock_by_line_and_states_the_basis_of_its_time(triplemint):
    plain = json.loads(triplemint("cost", "scaled.py").out)
    explained = json.loads(triplemint("cost", "scaled.py", "--explain", "--json").out)
    time = explained["stock_time"]

    assert explained.items() >= plain.items()
    assert explained["lines"][0]["line"] == 5
    assert {kind: sum(line["needs"][kind] for line in explained["lines"]) for kind in plain["needs"]} == plain["needs"]
    assert time["candidates"] > 2 * plain["needs"]["triple"]
    assert time["seconds"] > time["candidates"] * time["seconds_per_candidate"] - 0.1 > -0.1

    words = triplemint("cost", "scaled.py", "--explain", "--protocol", "dgkn").out
    assert 'x = p.input("x"' in words
    assert "Basis: " in words


def test_explain_names_the_line_at_which_an_iteration_is_rounded(triplemint, tmp_path):
    lines = [
        "import triplemint as tm",
        "@tm.program",
        "def grow(p):",
        '    x = p.input("x", 1, dtype=tm.Fixed(31, 16))',
    ]
    lines += ["    for _ in range(20):", "        x = (x * x + 0.1).clip(-99, 99)", '    p.output("x", x)']
    (tmp_path / "grow.py").write_text("\n".join(lines))
    options = "cost", "grow.py", "--explain", "--protocol", "dgkn"
    assert "grow.py:6: The iteration is rounded at this clip" in triplemint(*options).out
    assert [note["line"] for note in json.loads(triplemint(*options, "--json").out)["precision"]] == [6]


@pytest.mark.parametrize(("protocol", "words"), [("dgkn", "4 parties"), ("paillier", "2 parties"), ("bgw", "no stock")])
def test_explain_assumes_the_smallest_cluster_that_a_protocol_allows(triplemint, protocol, words):
    assert words in triplemint("cost", "scaled.py", "--explain", "--protocol", protocol).out


@pytest.mark.parametrize("command", [SIMULATE, ("cost", "scaled.py"), ("compile", "scaled.py")], ids=lambda c: c[0])
def test_every_command_without_a_cluster_takes_the_options_of_a_program(triplemint, command):
    triplemint(*command, "--param", "title=y", "--parties", "4", "--protocol", "dgkn", "--security", "60")
    assert "needs at least 4 parties" in triplemint(*command, "--protocol", "dgkn", "--parties", "3", code=2).err
    assert "protocol" in triplemint(*command, "--protocol", "none", code=2).err
