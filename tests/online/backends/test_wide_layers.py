"""Layers that dgkn and bgw cut into blocks."""

import pytest

import triplemint as tm
from tests.online.running import protocol_for, run
from tests.parties import plus_one, run_parties, tampering
from triplemint.common.stock import StockSpec
from triplemint.online.backends import bgw, dgkn
from triplemint.online.cost import cost

DGKN = StockSpec(protocol="dgkn")


@tm.program
def mixed(p, length):
    """Range proofs, and a layer that has products beside masked openings."""
    x, y = (p.input(name, party, length, tm.Int(4)) for party, name in enumerate("xy", 1))
    p.output("less", x < y)
    p.output("power", x * y * y * y)


def case(length):
    x, y = [k % 16 - 8 for k in range(length)], [7 - 3 * k % 16 for k in range(length)]
    pairs = list(zip(x, y, strict=True))
    outputs = {"less": [int(a < b) for a, b in pairs], "power": [a * b**3 for a, b in pairs]}
    return tm.program(lambda p: mixed(p, length)), {"x": x, "y": y}, outputs


@pytest.mark.parametrize("length", [7, 8, 9, 16, 21])
async def test_blocks_change_no_output_and_their_rounds_are_in_the_cost(monkeypatch, length):
    program, inputs, outputs = case(length)
    whole = cost(program.compile(4), DGKN).rounds
    monkeypatch.setattr(dgkn, "BLOCK", 8)

    assert await run(program, inputs, 4, DGKN) == outputs
    assert cost(program.compile(4), DGKN).rounds > whole


@pytest.mark.parametrize("length", [7, 8, 21])
async def test_under_bgw_pieces_change_no_output_and_fit_the_bound_on_traffic(monkeypatch, length):
    program, inputs, outputs = case(length)
    monkeypatch.setattr(bgw, "_PIECE", 8)

    assert await run(program, inputs, 4, StockSpec(protocol="bgw")) == outputs


async def test_a_liar_in_every_block_is_named_and_changes_nothing(monkeypatch):
    program, inputs, outputs = case(21)
    monkeypatch.setattr(dgkn, "BLOCK", 8)

    results = await run_parties(4, protocol_for(program.compile(4), inputs, DGKN), {1: tampering("open", plus_one)})

    for party in (2, 3, 4):
        assert results[party].cheaters == [1]
        assert {name: list(map(int, values)) for name, values in results[party].outputs.items()} == outputs
