"""From spreadsheets to a result file, through the command line and real processes."""

import json

import pytest

from tests.system.clusters import Command, running

PROGRAM = """import triplemint as tm

@tm.program
def pay(p, max_rows):
    columns = {"grade": tm.Category(["G1", "G2"]), "salary": tm.Int(18)}
    tables = [p.table(f"staff{party}", party, columns, max_rows) for party in (1, 2)]
    counts = sum(table["grade"].sum(0) for table in tables)
    totals = sum(table["salary"] @ table["grade"] for table in tables)
    p.output("mean", totals / counts)
    p.output("highest", tables[0]["salary"].max(), to=1)
"""


def test_tables_from_csv_files_give_the_simulated_result_at_exactly_the_stated_cost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pay.py").write_text(PROGRAM)
    (tmp_path / "one.csv").write_text("name,grade,salary\nA,G1,41000\nB,G2,58000\nC,G1,43500\n")
    (tmp_path / "two.csv").write_text("Löhne\n\nGrade ;SALARY\nG1;40.000,00\nG2;61.001,00\n", "cp1252")
    (tmp_path / "bad.csv").write_text("grade,salary\nG1,40000\nG2,610010\n")
    program = ("pay.py", "--param", "max_rows=4")
    one, two = ("--input", "staff1=@one.csv"), ("--input", "staff2=@two.csv")

    simulation = Command("simulate", *program, *one, *two, "--json")
    cost = Command("cost", *program).finish().json
    simulated = simulation.finish().json["outputs"]
    with running(tmp_path / "cluster", 2, workers=0, stock=cost["needs"]) as cluster:

        def run(party, *arguments):
            return Command("run", *program, "--name", "pay", "--cluster", cluster.file, "--party", party, *arguments)

        refused = run(2, "--input", "staff2=@bad.csv").finish(2)
        with cluster.client(2) as client:
            assert client.computations() == []
        first, second = run(1, *one, "--json", "--output", "pay.json"), run(2, *two, "--output", "pay.csv")
        computation = first.finish().json
        second.finish()

    assert 'bad.csv, row 3, column "salary": the cell is outside the range' in refused.err
    assert simulated == {"mean": pytest.approx([41500, 59500.5], abs=2**-19), "highest": 58000}
    assert computation["outputs"] == simulated == json.loads((tmp_path / "pay.json").read_text())
    assert (tmp_path / "pay.csv").read_text().split() == ["mean", *map(str, simulated["mean"])]
    assert (computation["stats"]["used"], computation["stats"]["rounds"]) == (cost["needs"], cost["rounds"])
