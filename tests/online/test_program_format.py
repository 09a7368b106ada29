"""The engine validates a program's JSON as untrusted input."""

import copy
import json
import random
import re

import numpy as np
import pytest

import triplemint as tm
from tests import ROOT
from triplemint.common.stock import StockSpec
from triplemint.online.compiler.lowering import OPERATIONS
from triplemint.online.cost import cost
from triplemint.online.io.dtypes import Category
from triplemint.online.io.specs import TableInput
from triplemint.online.program import Program

FORMAT = (ROOT / "docs/reference/program-format.md").read_text()
ODD_VALUES = [None, True, -1, 0, 1, 2, 3, 7, 2**24, 2**70, 0.5, "", "x", "-5", "9" * 600, [], [0], [-1], [[1]], {}]


@tm.program
def everything(p):
    x, y = p.input("x", 1, (2, 2), tm.Int(6)), p.input("y", 2, 2, tm.Fixed(8, 4), trusted_range=True)
    table = p.table("t", 1, {"kind": tm.Category(["a", 5]), "flag": tm.Bit}, 2)
    bits = (table.flag | p.random_bits(2)) ^ (table.valid & ~table.kind[:, 0])
    p.output("a", tm.where(bits, -x @ y, tm.sqrt(abs(y)) / x[[1, 0], 1]), to=[2])
    p.output("b", tm.concatenate([tm.sort(x % 3), x.T // x]).argmax() + (y * 0.25 - 1 == y).sum())
    p.output("c", (y.clip(0, 1).astype(tm.Int(2)) < 1) * p.random())
    p.output("solved", np.linalg.solve([[2]], y[:1]))
    p.output("least", table.flag.min())
    p.output("object", {"x": x, "sum": y.sum()})
    other = p.table("u", 2, {"flag": tm.Nullable(tm.Bit), "size": tm.Int(2)}, 2)
    joined = table.merge(other, on="flag")
    p.output("records", joined.sort_values("size")[["kind"]])
    p.output("median", joined.agg(min_size=2, size=("size", "median")).filter(bits[0]))
    p.store("d", p.load("e", 2, tm.Int(4)) + x)


@tm.program
def functions(p):
    x = p.input("x", 1, 2, tm.Fixed(4, 2))
    p.output("a", tm.log(x) + tm.exp(x) + tm.sigmoid(x) + 1.5**x)
    p.output("b", np.argsort(x) + p.laplace(2, 0.01))


def document_of(*operations):
    return {"version": 1, "name": "test", "operations": list(operations)}


def zeros_for(spec):
    if isinstance(spec, TableInput):
        return {name: [dtype.labels[0] if isinstance(dtype, Category) else 0] for name, dtype in spec.columns.items()}
    return np.zeros(spec.shape, int)


def places_in(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places_in(child)


def test_a_program_survives_a_round_trip_through_json_under_any_name():
    program = everything.compile()
    received = Program.from_json(json.loads(json.dumps(program.to_json())) | {"name": "other"}, 2)
    assert (received.digest, received.outputs) == (program.digest, program.outputs)
    assert cost(received, StockSpec()) == cost(program, StockSpec())


def test_an_input_that_overflows_is_refused_whatever_else_it_holds():
    wide = {"op": "input", "name": "x", "party": 1, "shape": [], "dtype": {"type": "int", "bits": 240}, "args": 5}
    with pytest.raises(tm.InvalidInput, match="the field holds 211"):
        Program.from_json(document_of(wide), 2)


def test_the_format_describes_every_operation_and_its_example_runs():
    collecting = tm.program(lambda p: p.output("rows", p.collection("bids", 2, tm.Bit).valid.sum()))
    used = {
        operation["op"]
        for f in (everything, functions, collecting)
        for operation in f.compile().to_json()["operations"]
    }
    rows = re.findall(r"^\| (`.*?) \|", FORMAT.split("## Operations")[1], re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows[1:]))) == used == set(OPERATIONS)
    example = Program.from_json(json.loads(re.search(r"```json\n(.*?)```", FORMAT, re.DOTALL)[1]), 2)
    assert tm.simulate(example, {"x": [1, 2, 3], "y": [4, 5, 6]}) == {"large": 1}


def test_the_engine_derives_the_bounds_itself():
    wide = {"op": "input", "name": "x", "party": 1, "shape": [], "dtype": {"type": "int", "bits": 120}}
    square, output = {"op": "mul", "args": [0, 0]}, {"op": "output", "name": "y", "args": [1]}
    with pytest.raises(tm.InvalidInput, match=r"operation 1 of the program: .* the field holds 211"):
        Program.from_json(document_of(wide, square, output), 2)
    with pytest.raises(tm.InvalidInput, match='"bits" is not a known field'):
        Program.from_json(document_of(wide, {"op": "neg", "args": [0], "bits": 8}, output), 2)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ({"op": "lt", "args": [0, 0]}, "has no order"),
        ({"op": "where", "args": [0, 0, 0]}, "take bits"),
        ({"op": "neg", "args": [1]}, "earlier operations"),
        ({"op": "view", "args": [0], "offset": 1, "shape": [2], "strides": [1]}, "outside"),
        ({"op": "column", "args": [0], "name": "a"}, "no column"),
        ({"op": "open", "args": [0]}, "not an operation"),
    ],
)
def test_an_operation_that_the_tracer_would_not_record_is_refused(operation, message):
    with pytest.raises(tm.InvalidInput, match=message):
        Program.from_json(document_of({"op": "random", "shape": [2]}, operation), 2)


def test_another_version_is_refused():
    with pytest.raises(tm.InvalidInput, match='"version" must be 1'):
        Program.from_json(everything.compile().to_json() | {"version": 0}, 2)


@pytest.mark.usefixtures("masks_must_cover")
@pytest.mark.parametrize("function", [everything, functions], ids=lambda f: f.name)
@pytest.mark.soak
def test_a_damaged_program_is_refused_or_else_runs(function):
    original, rng, accepted = function.compile().to_json(), random.Random(0), 0
    for _ in range(200):
        document = copy.deepcopy(original)
        places = list(places_in(document))
        node, key = rng.choice(places)
        alike = [other[name] for other, name in places if name == key]
        node[key] = copy.deepcopy(rng.choice(rng.choice([ODD_VALUES, alike])))
        try:
            program = Program.from_json(document, 2)
        except tm.InvalidInput:
            continue
        if sum(cost(program, StockSpec()).needs.values()) < 10**5:
            tm.simulate(
                program, {name: zeros_for(spec) for name, spec in {**program.loads_as_inputs, **program.inputs}.items()}
            )
            accepted += 1
    assert accepted > 20
