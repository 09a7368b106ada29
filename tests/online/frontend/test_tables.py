from decimal import Decimal

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import run_and_simulate

COLUMNS = {"grade": tm.Category(["G1", "G2", 3]), "salary": tm.Int(12), "share": tm.Fixed(8, 4), "remote": tm.Bit}
ROWS = [
    {"grade": "G1", "salary": 1000, "share": 0.5, "remote": 1},
    {"grade": 3, "salary": -2048, "share": "-8", "remote": 0},
    {"grade": "G1", "salary": "2047", "share": Decimal("1.25"), "remote": True, "name": "not in the program"},
]
BY_COLUMN = {name: [row[name] for row in ROWS] for name in COLUMNS}


@tm.program
def benchmark(p, trusted=False):
    tables = [p.table(name, party, COLUMNS, 4, trusted) for party, name in enumerate("ab", 1)]
    counts = sum(table["grade"].sum(0) for table in tables)
    p.output("rows", tm.stack(table.valid.sum() for table in tables))
    p.output("counts", counts)
    p.output("means", sum(table.salary @ table.grade for table in tables) / counts)
    p.output("shares", sum((table.share * table.remote).sum() for table in tables))
    p.output("senior", tables[0].is_in("grade", "G2", 3))


@pytest.mark.parametrize("trusted", [False, True])
async def test_tables_give_sums_counts_and_means_by_group(trusted):
    function = tm.program(lambda p: benchmark(p, trusted))
    full = {"grade": np.array(["G1"] * 4), "salary": np.arange(4), "share": np.ones(4), "remote": [0, 0, 0, 1]}
    assert await run_and_simulate(function, {"a": ROWS, "b": full}, 3) == {
        "rows": [3, 4],
        "counts": [6, 0, 1],
        "means": [pytest.approx(3053 / 6, abs=2**-20), None, -2048],
        "shares": 2.75,
        "senior": [0, 1, 0, 0],
    }


@pytest.mark.parametrize("empty", [[], dict.fromkeys(COLUMNS, ())])
async def test_a_table_may_have_no_rows(empty):
    assert (await run_and_simulate(benchmark, {"a": BY_COLUMN, "b": empty}))["rows"] == [3, 0]


@pytest.mark.parametrize("trusted", [False, True])
async def test_the_narrowest_columns_keep_their_values(trusted):
    @tm.program
    def echo(p):
        table = p.table("t", 1, {"only": tm.Category(["x"]), "sign": tm.Int(1), "any": tm.Field}, 3, trusted)
        for name in table:
            p.output(name, table[name])

    outputs = await run_and_simulate(echo, {"t": {"only": ["x", "x"], "sign": [-1, 0], "any": [2**200, -5]}})
    assert outputs == {"only": [[1], [1], [0]], "sign": [-1, 0, 0], "any": [2**200, -5, 0]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (ROWS * 2, "more than 4 rows"),
        (BY_COLUMN | {"salary": [1]}, "different lengths"),
        (BY_COLUMN | {"salary": 5}, 'no list in its column "salary"'),
        ({"level": ["G1"]}, 'no column "grade"'),
        ([[1, 2, 3, 4]], "as columns or as rows"),
        ([*ROWS, {"grade": "G1"}], r'column "salary" of table "a" at index \[3\] is empty'),
    ],
)
def test_a_table_of_the_wrong_form_is_refused(table, message):
    with pytest.raises(tm.InvalidInput, match=message):
        tm.simulate(benchmark, {"a": table, "b": []})


@pytest.mark.parametrize(("column", "cell"), [("grade", "G987654"), ("salary", 987654), ("remote", 987654)])
def test_a_refused_cell_is_named_by_row_and_column_and_not_quoted(column, cell):
    with pytest.raises(tm.InvalidElement) as refusal:
        tm.simulate(benchmark, {"a": [], "b": [ROWS[0], ROWS[1] | {column: cell}]})
    error = refusal.value
    assert (error.input, error.index, error.column) == ("b", (1,), column)
    assert "987654" not in error.info().model_dump_json()
