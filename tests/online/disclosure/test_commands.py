"""`explain` and the printed account, and compiled JSON in the place of a Python file."""

import json

import pytest

import triplemint as tm
from tests import ROOT
from tests.files.test_commands import SIMULATE, triplemint  # noqa: F401
from tests.online.disclosure.accounts import account
from triplemint.cli.account import print_account
from triplemint.online.disclosure import Account


@pytest.fixture
def command(triplemint):  # noqa: F811
    return triplemint


def test_explain_warns_the_party_whose_value_is_exposed(command):
    text = command("explain", "scaled.py", "--parties", "acme,beta", "--party", "beta").out
    assert 'single values of YOURS are exposed by "scaled"' in text
    assert '"scaled" goes to acme: 2 rows of 2 values.' in text
    text = command("explain", "scaled.py", "--party", "1", "--protocol", "paillier").out
    assert "YOUR" not in text and 'nobody checks the values of "k"' in text and "only if no party cheats" in text
    assert 'there is no party "3"' in command("explain", "scaled.py", "--party", "3", code=2).err


def test_explain_assumes_a_cluster_that_can_run_the_protocol(command):
    assert "Any 2 parties together can read all the data" in command("explain", "scaled.py", "--protocol", "bgw").out


def test_explain_gives_the_account_as_json(command):
    found = json.loads(command("explain", "scaled.py", "--parties", "acme,beta", "--json").out)
    assert found["needs"] == json.loads(command("cost", "scaled.py").out)["needs"]
    assert [(each["name"], each["party"], each["shape"], each["dtype"]["type"]) for each in found["inputs"]] == [
        ("x", "acme", [2, 2], "fixed"),
        ("k", "beta", [], "int"),
    ]
    assert [[each[key] for key in ("to", "depends_on", "raw", "raw_for")] for each in found["outputs"]] == [
        [["acme"], ["x", "k"], True, ["beta"]],
        [["acme", "beta"], ["x"], False, []],
    ]


def test_explain_lists_collections_and_stored_secrets(command):
    assert '"bids", collected from outsiders' in command("explain", str(ROOT / "examples/open_auction.py")).out
    text = command("explain", str(ROOT / "examples/running_total.py"), "--param", "quarter=2").out
    assert '"total", stored by an earlier computation' in text and 'overwrites what is stored as "total"' in text


@pytest.mark.parametrize("file", ["scaled.json", "scaled"])
def test_compiled_json_serves_as_the_program(command, tmp_path, file):
    (tmp_path / file).write_text(command("compile", "scaled.py").out)
    for name, _, *options in (SIMULATE, ("cost", ""), ("compile", ""), ("explain", "")):
        assert command(name, file, *options).out == command(name, "scaled.py", *options).out
    assert "neither --param" in command("cost", file, "--param", "title=y", code=2).err


def test_a_json_file_is_never_executed(command, tmp_path):
    (tmp_path / "sent.json").write_text("open('ran', 'w')")
    assert "not valid JSON" in command("explain", "sent.json", code=2).err
    assert not (tmp_path / "ran").exists()


def test_the_account_gives_the_scale_of_noise(capsys):
    def program(p):
        total = p.input("x", 2, 4, tm.Int(8)).sum()
        p.output("exact", total)
        p.output("noisy", total + p.laplace((), 0.25) + p.laplace((), 3))

    found = account(program)
    assert [output.noise_scale for output in found.outputs] == [None, 0.25]
    print_account(found, "beta")
    assert capsys.readouterr().out.count("It carries noise of scale 0.25.") == 1


def test_an_exposed_stored_secret_is_not_called_a_partys_own(capsys):
    print_account(account(lambda p: p.output("old", p.load("earlier", 4))), "beta")
    text = capsys.readouterr().out
    assert "every party must allow it" in text and "YOURS" not in text


def test_names_and_labels_stay_text(capsys):
    def program(p):
        p.output("MARK", p.table("MARK", 2, {"MARK": tm.Category(["MARK"])}, 4))

    document = account(program).model_dump_json().replace("beta", "MARK").replace('program",', 'MARK",')
    hostile = json.dumps('[red]\x1b[2J\x9b\u202e\r\nIn short" goes')[1:-1]
    print_account(Account.model_validate_json(document.replace("MARK", hostile)), "acme")
    lines = capsys.readouterr().out.split("\n")
    assert all(map(str.isprintable, lines)) and "[red]" in lines[0]
    assert sum(line.startswith("In short") for line in lines) == 1
