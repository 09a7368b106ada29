"""Records and objects: what the two operations accept, and what the recipients and an auditor decode."""

import pickle
from collections import namedtuple
from fractions import Fraction

import pandas as pd
import pytest

import triplemint as tm
from tests.online.audit.test_forgeries import header_with, refused
from tests.online.audit.transcripts import proved_again, recorded, signed_again
from tests.online.running import run_each
from triplemint.common.errors import TooLarge
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost
from triplemint.online.frontend.operands import traced
from triplemint.online.frontend.outputs import record_records
from triplemint.online.program import Program

Fit = namedtuple("Fit", "coef r2")
LABELS = ["007", -5, "教授"]
INPUTS = {"x": [1, -2, 3], "n": [2, 0, 4]}
PAY = [{"rank": "007", "n": 2, "mean": 0.5}, {"rank": -5, "n": 0, "mean": None}, {"rank": "教授", "n": 4, "mean": 0.75}]
OUTPUTS = {"pay": PAY, "first": PAY[:2], "fit": {"coef": [[0.25], [-0.5], [0.75]], "r2": 2}}


def output_records(p, name, columns, count=None, **to):
    numbered = {key: (traced(p.trace, value).number, labels) for key, (value, labels) in columns.items()}
    record_records(p.trace, name, to, numbered, None if count is None else count.number)


@tm.program
def pay(p):
    x, n = p.input("x", 1, 3, tm.Int(3)), p.input("n", 2, 3, tm.Int(4))
    columns = {"rank": ([0, 1, 2], LABELS), "n": (n, None), "mean": (x / n, None)}
    output_records(p, "pay", columns)
    output_records(p, "first", columns, n[0], to=[2])
    p.output("fit", Fit(x[:, None] / 4, x.sum()))


def test_records_are_dicts_that_pandas_takes_and_objects_keep_their_fields_shapes():
    outputs = tm.simulate(pay, INPUTS)
    assert outputs == pickle.loads(pickle.dumps(outputs)) == OUTPUTS
    assert repr(outputs) == repr(OUTPUTS)
    pd.testing.assert_frame_equal(pd.DataFrame(outputs["pay"]), pd.DataFrame(PAY))


@pytest.mark.parametrize("protocol", ["orlandi", "dgkn", "bgw", "paillier"])
async def test_a_real_run_gives_the_same_and_private_records_reach_only_their_party(protocol):
    outputs = await run_each(pay, INPUTS, 4 if protocol == "dgkn" else 3, StockSpec(protocol=protocol))
    assert outputs[2] == OUTPUTS
    assert outputs[1] == outputs[3] == {"pay": PAY, "fit": OUTPUTS["fit"]}


@pytest.mark.parametrize(
    ("count", "divisor", "expected"),
    [(0, 1, []), (1, 1, ["b"]), (3, 1, ["b", None, None]), (4, 1, None), (-1, 1, None), (1, 0, None)],
)
def test_a_count_or_a_position_that_is_undefined_or_out_of_range_gives_null(count, divisor, expected):
    @tm.program
    def counted(p):
        rows = p.input("count", 1, dtype=tm.Int(4)) // p.input("divisor", 2, dtype=tm.Int(2))
        output_records(p, "t", {"label": ([1, -1, 2], ["a", "b"])}, rows)

    found = tm.simulate(counted, {"count": count, "divisor": divisor})["t"]
    assert found == (expected and [{"label": label} for label in expected])
    assert found is None or found.columns == ["label"]


def test_each_field_has_the_value_and_the_cost_of_an_output_of_its_own():
    @tm.program
    def fields(p, together):
        x, y = p.input("x", 1, 3, tm.Fixed(12, 4)), p.input("y", 2, dtype=tm.Fixed(120, 60))
        values = {
            "root": (tm.sqrt(x) + 1 / x).sum(),
            "fine": y,
            "wide": y.astype(tm.Int(70)) * 3,
            "any": p.input("z", 1),
        }
        for name, value in ({"all": values} if together else values).items():
            p.output(name, value)

    inputs = {"x": [2, 3, 5], "y": 2**58 + Fraction(1, 2**60), "z": -(2**200)}
    one, several = (fields.compile(2, {"together": together}) for together in (True, False))
    assert tm.simulate(one, inputs)["all"] == tm.simulate(several, inputs)
    assert tm.simulate(one, inputs)["all"]["fine"] == inputs["y"]
    assert cost(one, StockSpec()).needs == cost(several, StockSpec()).needs


def test_a_field_shows_no_padding():
    program = tm.program(lambda p: p.output("o", {"next": p.table("t", 1, {"a": tm.Int(4)}, 3).a + 1}))
    assert tm.simulate(program, {"t": {"a": [5]}}) == {"o": {"next": [6, 0, 0]}}


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda p, x: p.output("o", {}), "has no fields"),
        (lambda p, x: p.output("o", {1: x}), "the name of a field must be a text"),
        (lambda p, x: p.output("o", {"\x1b[2J": x}), "printable"),
        (lambda p, x: p.output("o", {"a": Fit(x, x)}), "fields of its own"),
        (lambda p, x: [p.output("o", {"a": x}) for _ in range(2)], "two outputs named"),
        (lambda p, x: p.store("o", {"a": x}), "cannot be stored, or opened in a live session"),
        (lambda p, x: p.store("o", Fit(x, x[0])), "cannot be stored, or opened in a live session"),
    ],
)
def test_a_misused_object_is_refused(use, message):
    with pytest.raises(tm.InvalidInput, match=message):
        tm.program(lambda p: use(p, p.input("x", 1, 2))).compile()


def document(rows=2, **fields):
    """Operations 0 to 3 are a vector, a scalar, a vector of fractions and a longer vector."""
    whole, fixed = {"type": "int", "bits": 4}, {"type": "fixed", "bits": 4, "fraction_bits": 1}
    kinds = [([rows], whole), ([], whole), ([2], fixed), ([3], whole)]
    inputs = [{"op": "input", "name": f"x{k}", "party": 1, "shape": s, "dtype": t} for k, (s, t) in enumerate(kinds)]
    output = {"op": "output_records", "name": "t", "args": [0], "columns": [{"name": "a"}]} | fields
    return {"version": 1, "name": "test", "operations": [*inputs, output]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"args": [1]}, "has the shape"),
        ({"args": [0, 3], "columns": [{"name": "a"}, {"name": "b"}]}, '"b" has the shape'),
        ({"args": [0, 0], "columns": [{"name": "a"}] * 2}, "two columns named"),
        ({"args": [0, 0]}, "an array for each"),
        ({"args": [1], "columns": [], "counted": True}, "an array for each"),
        ({"args": [0, 0], "counted": True}, "one whole number"),
        ({"args": [2], "columns": [{"name": "a", "labels": ["x"]}]}, "must hold whole numbers"),
        ({"columns": [{"name": "a", "labels": ["\x1b[2J"]}]}, "a label is"),
        ({"columns": [{"name": "a", "labels": []}]}, "1 to 10,000 labels"),
        ({"min_size": 10}, "not a known field"),
        ({"to": []}, "for nobody"),
    ],
)
def test_malformed_records_are_refused(fields, message):
    with pytest.raises(tm.InvalidInput, match=message):
        Program.from_json(document(**fields), 2)


def test_a_small_program_cannot_ask_for_gigabytes_of_labels():
    with pytest.raises(TooLarge, match="names and labels"):
        Program.from_json(document(50_000, columns=[{"name": "a", "labels": ["😀" * 128]}]), 2)


async def test_an_auditor_decodes_the_same_records_and_refuses_another_reading():
    @tm.program
    def small(p):
        x = p.input("x", 1, 2, tm.Fixed(3, 1), trusted_range=True)
        output_records(p, "t", {"rank": ([0, 1], LABELS), "x": (x, None)}, p.input("n", 2, dtype=tm.Bit))
        p.output("o", {"x": x})
        p.output("hidden", {"x": x}, to=1)

    transcript = (await recorded(small, {"x": [1.5, -2], "n": 1}))[1].transcript
    report = tm.audit(transcript.to_bytes(), any_signers=True)
    assert report["outputs"] == {"t": [{"rank": "007", "x": 1.5}], "o": {"x": [1.5, -2]}}
    assert report["private_outputs"] == {"hidden": [1]}

    def refusal(change, forge=signed_again):
        header = header_with(transcript, lambda header: change(header["ports"]["outputs"][0]["structure"]))
        return refused(forge(transcript, header=header))

    assert refusal(lambda structure: structure["members"][0]["labels"].reverse(), proved_again) == "steps"
    assert refusal(lambda structure: structure["members"][0].update(labels=["\x1b[2J"])) == "format"
    assert refusal(lambda structure: structure["members"][0].update(shape=[1, 2])) == "format"
    assert refusal(lambda structure: structure.update(counted=False)) == "format"
