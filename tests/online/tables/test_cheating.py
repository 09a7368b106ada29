"""Owners that enter a false order, a repeated key or a malformed cell. Most cheats break just one claim."""

import pytest

import triplemint as tm
from tests.dealers import signer
from tests.online.running import CyclingStock, execute, protocol_for
from tests.parties import assert_caught, run_parties
from triplemint.common.algebra.field import integers, vector
from triplemint.common.stock import StockSpec
from triplemint.online.compiler.tables.encoding import PlainTable, encoded
from triplemint.online.values import Inputs

COLUMNS = {"key": tm.Int(2), "pay": tm.Nullable(tm.Int(2))}
HONEST = {"left": {"key": [0, 1], "pay": [1, 1]}, "right": {"key": [0, 1], "pay": [1, 1]}}
# A table of two rows enters these. Its order has a switch, what that moves, and two bits of a gap. A shuffle follows.
VALID, KEY_LOW, KEY_SIGN, PRESENT, PAY_LOW, PAY_SIGN = range(0, 12, 2)
SWITCH, MOVE, GAP, SHUFFLE = 12, 13, 14, 16
SECOND = 1


@tm.program
def join(p, cheaters):
    left, right = (p.table(name, 2 if name == cheaters else 1, COLUMNS, 2) for name in HONEST)
    both = left.merge(right, on="key")
    p.output("total", both.pay_y.sum())
    p.output("rows", both[["key"]])


async def with_table(protocol, side, keys, changes):
    """Party 2 enters a table with these keys, as it should, and then changes some of the entered elements."""
    spec, parties = StockSpec(protocol=protocol), 4 if protocol == "dgkn" else 2
    program = join.compile(parties, {"cheaters": side})
    table = PlainTable({"key": keys, "pay": [1, None][: len(keys)]})
    honest = integers(encoded(program.schedule(spec.security), {side: table}, b"")[side])
    inputs = Inputs({side: vector([changes.get(k, value) for k, value in enumerate(honest)])})

    def cheating(session):
        return execute(program, spec, session, CyclingStock(parties, 2, protocol), inputs, signer(2))

    return await run_parties(parties, protocol_for(program, HONEST, spec), {2: lambda _: cheating})


CHEATS = {
    "a false order": ("left", [0, 1], {SWITCH: 0, MOVE: 0}),
    "a negative gap": ("left", [0, 1], {SWITCH: 0, MOVE: 0, GAP: -1}),
    "a switch that would blend two rows": ("left", [0, 0], {SWITCH: 2}),
    "keys that move without their rows": ("left", [0, 1], {SWITCH: 0}),
    "keys that change in a switch": ("right", [0, 0], {SWITCH: 1, MOVE: 1, GAP: 1, GAP + 1: 0}),
    "a repeated key": ("right", [0, 0], {GAP: 0, GAP + 1: 0}),
    "data in a missing cell": ("left", [1, 0], {PAY_LOW + SECOND: 1}),
    "padding before a real row": ("left", [0], {SWITCH: 1, MOVE: -3}),
    "a gap among the real rows": (
        "left",
        [0],
        {VALID: 0, VALID + SECOND: 1, PRESENT: 0, PAY_LOW: 0, SWITCH: 1, MOVE: 3},
    ),
    "a shuffle that would blend two rows": ("left", [0, 1], {SHUFFLE: 2}),
    "a key in the padding": ("right", [1], {KEY_LOW + SECOND: 1}),
    "a cell in the padding": ("left", [0], {PRESENT + SECOND: 1}),
}


@pytest.mark.guards("An owner's order sorts its rows", "OwnerOrder.factors", "call gaps")
@pytest.mark.guards("An owner's sorted keys have no negative gap", "OwnerOrder.factors", "call gap_bits")
@pytest.mark.guards("An owner's order changes no row", "OwnerOrder.factors", "call switch_is_off 1")
@pytest.mark.guards("An owner's switch that is off moves no key", "OwnerOrder.factors", "call switch_is_off 2")
@pytest.mark.guards("An owner's switch that is on swaps two keys", "OwnerOrder.factors", "call differences 2")
@pytest.mark.guards("The right table of a join repeats no key", "OwnerOrder.factors", "false unique")
@pytest.mark.guards("A table's padding and missing cells hold no data", "TableLayout.factors", "call gate 2")
@pytest.mark.guards("A table's real rows come before its padding", "TableLayout.factors", "call later")
@pytest.mark.guards("An owner's shuffle changes no row", "OwnerShuffle.factors", "call bits")
@pytest.mark.parametrize("cheat", CHEATS)
async def test_a_false_table_aborts_the_run_under_orlandi(cheat):
    assert_caught(await with_table("orlandi", *CHEATS[cheat]), "range", cheater=2)


@pytest.mark.parametrize("cheat", CHEATS)
async def test_a_false_table_is_emptied_and_its_owner_is_named_under_dgkn(cheat):
    outcomes, side = await with_table("dgkn", *CHEATS[cheat]), CHEATS[cheat][0]
    for outcome in map(outcomes.get, (1, 3, 4)):
        assert (outcome.outputs, outcome.cheaters, outcome.zeroed_inputs) == ({"total": 0, "rows": []}, [2], [side])


@pytest.mark.parametrize(("keys", "changes", "total"), [([0, 1], {}, 2), ([0, 0], {SWITCH: 1}, 2), ([1], {}, 1)])
async def test_any_order_that_sorts_is_accepted(keys, changes, total):
    assert (await with_table("orlandi", "left", keys, changes))[1].outputs["total"] == total
