"""The analysis agrees with the simulator, knows every operation, and errs towards raw where it gives up."""

import contextlib
import random

import numpy as np
import pytest

import triplemint as tm
from tests.fuzz.programs import Grown
from tests.online.disclosure.accounts import NAMES, account
from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.common.stock import StockSpec
from triplemint.online.compiler import lowering
from triplemint.online.compiler.lowering import OPERATIONS
from triplemint.online.compiler.tables.operations import ON_ROWS
from triplemint.online.disclosure import account_of
from triplemint.online.disclosure.dependence import RULES
from triplemint.online.disclosure.graph import KINDS
from triplemint.online.program import Program


def test_every_operation_is_classified():
    unknown = [op for op in OPERATIONS if op not in KINDS or (KINDS[op] != "sink" and op not in RULES)]
    assert not unknown, "add it to KINDS in online/disclosure/graph.py, and to RULES in dependence.py"


def test_what_comes_from_an_unknown_operation_counts_as_raw(monkeypatch):
    def program(p):
        x = p.input("x", 2, 8, tm.Int(8))
        p.output("known", x.sum())
        p.output("unknown", abs(x).sum() + p.input("y", 1, 8, tm.Int(8)).sum(), to=1)

    monkeypatch.delitem(KINDS, "abs")
    found = account(program)
    assert [output.raw_for for output in found.outputs] == [[], ["beta"]]
    assert not found.complete and found.outputs[1].exposes[0].reason == "unchecked"


@pytest.mark.parametrize("seed", range(40))
def test_a_polynomial_is_raw_exactly_if_one_foreign_value_changes_it(seed):
    def program(p):
        rng = np.random.default_rng(seed)
        values = [p.input(name, party, 2) for party, name in enumerate(NAMES, 1)]
        for _ in range(4):
            a, b = (values[k] for k in rng.integers(len(values), size=2))
            steps = [a + b, a - b, a * b, a[::-1], a * rng.integers(-1, 2, 2), a @ rng.integers(-1, 2, (2, 2))]
            values.append(steps[rng.integers(len(steps))])
        p.output("out", (values[-1] - values[-2] * int(rng.integers(2)))[0], to=1)

    compiled, rng = tm.program(program).compile(NAMES), np.random.default_rng(0)
    inputs = {name: rng.integers(2, 10**6, 2).tolist() for name in NAMES}
    base = tm.simulate(compiled, inputs)
    matter = [
        name
        for name in NAMES[1:]
        for step in np.eye(2, dtype=int)
        if tm.simulate(compiled, inputs | {name: (inputs[name] + step).tolist()}) != base
    ]
    assert account_of(compiled, StockSpec(), NAMES).outputs[0].raw_for == (matter if len(matter) == 1 else [])


def test_every_valid_program_gets_an_account(monkeypatch):
    # Random operands are almost never valid for noise, or for the operations that move rows.
    monkeypatch.setattr(lowering, "OPERATIONS", [op for op in OPERATIONS if op not in (*ON_ROWS, "laplace")])
    explained = 0
    for seed in range(60):
        with contextlib.suppress(InvalidInput):
            account_of(Program.from_json(Grown(random.Random(seed)).document(), 3), StockSpec(), NAMES)
            explained += 1
    assert explained > 30


def written(*operations):
    return account_of(
        Program.from_json({"version": 1, "name": "n", "operations": list(operations)}, 3), StockSpec(), NAMES
    )


def table(rows):
    columns = [{"name": "x", "dtype": {"type": "int", "bits": 8}}]
    return {"op": "table", "name": "t", "party": 2, "columns": columns, "max_rows": rows}


def test_a_column_that_is_read_twice_cancels():
    found = written(
        table(4),
        *[{"op": "column", "name": "x", "args": [0]}] * 2,
        {"op": "take", "args": [2], "shape": [3], "indices": [0, 1, 3]},
        *({"op": "sum", "args": [k], "axes": [0]} for k in (1, 3)),
        {"op": "sub", "args": [4, 5]},
        {"op": "output", "name": "total", "args": [6], "to": [1]},
    )
    assert found.outputs[0].raw_for == ["beta"]


def test_order_statistics_of_every_rank_are_a_sort():
    found = written(
        table(4),
        {"op": "column", "name": "x", "args": [0]},
        {"op": "view", "args": [0], "offset": 0, "shape": [4, 4], "strides": [1, 0]},
        {"op": "constant", "shape": [4], "values": [0, 1, 2, 3]},
        {"op": "order_statistic", "args": [1, 2, 3]},
        {"op": "output", "name": "quantiles", "args": [4]},
    )
    assert found.outputs[0].raw_for == ["beta"]


def test_a_program_that_is_too_large_to_follow_counts_as_raw():
    found = account(lambda p: p.output("total", p.input("x", 2, 2**23).sum(), to=1))
    assert (found.complete, found.outputs[0].raw_for) == (False, ["beta"])


def test_an_account_that_would_be_too_long_is_refused():
    def program(p):
        total = sum(p.input(f"x{k}", 2) for k in range(400))
        for k in range(300):
            p.output(f"y{k}", total)

    with pytest.raises(TooLarge, match="too many separate inputs"):
        account(program)


def test_a_join_of_thousands_of_rows_is_followed_to_the_end():
    def program(p):
        ours = p.table("ours", 1, {"email": tm.Key, "balance": tm.Fixed(32, 8)}, 5000)
        theirs = p.table("theirs", 2, {"email": tm.Key, "student": tm.Category(["No", "Yes"])}, 5000)
        groups = ours.merge(theirs, on="email").groupby("student", min_size=10)
        p.output("by_student", groups.agg(n=("balance", "count"), total=("balance", "sum")))

    (output,) = account(program).outputs
    assert (output.raw, output.min_size, output.depends_on) == (False, 10, ["ours", "theirs"])
