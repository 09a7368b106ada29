"""Fixed-point outputs are shown as their shortest decimals, and undefined ones as null or an empty cell."""

import csv
import json
import pickle
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import triplemint as tm
from tests.system.clusters import Command
from triplemint.files import write_outputs
from triplemint.online.io.display import output_text, shortest_decimal
from triplemint.online.io.results import Outputs

PRICE = 19.990005493164062


@given(st.integers(-(2**120), 2**120) | st.integers(-5000, 5000), st.integers(0, 100))
def test_the_decimal_rounds_back_and_no_shorter_one_does(units, bits):
    text = shortest_decimal(units, bits)
    assert round(Fraction(text) * 2**bits) == units
    if places := len(text.partition(".")[2].rstrip("0")):
        assert round(round(Fraction(units, 2**bits), places - 1) * 2**bits) != units


@pytest.mark.parametrize(
    ("value", "bits", "text"),
    [
        ([[PRICE, None], [-3.0, 2**-16]], 16, "[[19.99, null], [-3.0, 0.00002]]"),
        ("123456789012345678.100006103515625", 16, "123456789012345678.1"),
        (None, 16, "null"),
        ([7, None], None, "[7, null]"),
    ],
)
def test_outputs_on_the_screen(value, bits, text):
    assert output_text(value, bits) == text


def test_csv_has_short_decimals_and_json_has_exact_ones(tmp_path):
    outputs = Outputs({"price": [PRICE, None, Fraction(2**80 + 6554, 2**16), 0.123456789]}, {"price": 16})
    write_outputs(tmp_path / "out.csv", pickle.loads(pickle.dumps(outputs)))
    write_outputs(tmp_path / "out.json", outputs)

    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["price"], ["19.99"], [""], [f"{2**64}.1"], ["0.123456789"]]
    exact = [PRICE, None, f"{2**64}.100006103515625", 0.123456789]
    assert json.loads((tmp_path / "out.json").read_text()) == {"price": exact}


def test_simulate_prints_short_decimals_for_outputs_and_stores(tmp_path):
    (program := tmp_path / "price.py").write_text(
        "import triplemint as tm\n@tm.program\ndef price(p):\n"
        "    x = p.input('x', party=1, dtype=tm.Fixed(31, 16))\n    p.output('x', x)\n    p.store('kept', x)\n"
    )
    out = Command("simulate", program, "--input", "x=19.99", "--output", tmp_path / "x.csv").finish().out
    assert out == "x = 19.99\nstored kept (tm.Fixed(31, 16)) = 19.99\n"
    assert (tmp_path / "x.csv").read_text().split() == ["x", "19.99"]


def test_what_tm_simulate_returns_is_written_with_short_decimals(tmp_path):
    program = tm.program(lambda p: p.output("x", p.input("x", 1, dtype=tm.Fixed(31, 16))))
    write_outputs(tmp_path / "x.csv", tm.simulate(program, {"x": 19.99}))
    assert (tmp_path / "x.csv").read_text().split() == ["x", "19.99"]
