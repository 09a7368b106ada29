"""Owners that enter what their type forbids, and parties that lie before a masked opening."""

import pytest

import triplemint as tm
from tests.online.running import CyclingStock, execute, protocol_for
from tests.online.test_execution import recording
from tests.parties import assert_caught, lying, plus_one, run_parties
from triplemint.common.algebra.field import P, integers, vector
from triplemint.common.stock import StockSpec
from triplemint.online.values import Inputs, read_inputs

COLUMNS = {"grade": tm.Category(["a", "b", "c"]), "pay": tm.Int(2), "tag": tm.Field}
HONEST = {"bit": 1, "int": [3, -4], "fixed": 0.5, "table": [{"grade": "a", "pay": 1, "tag": 9}]}
# The table enters these rows, each with a place for its one real row and a place for the padding.
VALID, GRADE_A, GRADE_B, PAY_LOW, PAY_SIGN, TAG = range(0, 12, 2)
PADDING = 1


@tm.program
def sums(p, trusted=False):
    table = p.table("table", 2, COLUMNS, 2, trusted)
    p.output("bit", p.input("bit", 2, dtype=tm.Bit, trusted_range=trusted))
    p.output("int", p.input("int", 2, 2, tm.Int(3), trusted).sum())
    p.output("fixed", p.input("fixed", 2, (), tm.Fixed(4, 2), trusted))
    p.output("pay", table.pay.sum())


async def with_entry_changed(name, changes, trusted=False, watch=None):
    """Party 2 follows the protocol in every way, but on a vector that its own checks would have refused."""
    program = sums.compile(3, {"trusted": trusted})
    entered = dict(read_inputs(program, 2, HONEST).encoded)
    entered[name] = vector([changes.get(k, value) for k, value in enumerate(integers(entered[name]))])

    def cheat(_):
        return lambda session: execute(program, StockSpec(), session, CyclingStock(3, 2), Inputs(entered))

    return await run_parties(3, protocol_for(program, HONEST), {1: watch, 2: cheat})


CHEATS = {
    "a bit of 2": ("bit", {0: 2}),
    "a bit of -1": ("bit", {0: -1}),
    "an integer out of range": ("int", {1: 2**100}),
    "a sign that is not a bit": ("int", {5: -1}),
    "two non-bits whose sum is in range": ("int", {0: 3, 2: 0}),
    "fixed point out of range": ("fixed", {3: 7}),
    "half of the last place": ("fixed", {0: (P + 1) // 2}),
    "two categories in a row": ("table", {GRADE_B: 1}),
    "a category twice and another negative": ("table", {GRADE_A: 2, GRADE_B: -1}),
    "a cell out of range": ("table", {PAY_LOW: 5}),
    "a row that counts double": ("table", {VALID: 2, GRADE_A: 2, PAY_LOW: 2, TAG: 0}),
    "a number in the padding": ("table", {PAY_SIGN + PADDING: 1}),
    "a category in the padding": ("table", {GRADE_B + PADDING: 1}),
    "a field element in the padding": ("table", {TAG + PADDING: 1}),
}


@pytest.mark.guards("Under `orlandi`, an input that is out of range aborts the run", "Orlandi._prove", "call range")
@pytest.mark.parametrize("cheat", CHEATS)
async def test_an_owner_that_enters_what_its_type_forbids_is_caught_before_any_output_share(cheat):
    sent = []
    assert_caught(await with_entry_changed(*CHEATS[cheat], watch=recording(sent)), "range", cheater=2)
    assert sent.count("open") == 2


async def test_another_vector_of_the_right_type_is_not_taken_for_cheating():
    results = await with_entry_changed("table", {VALID + PADDING: 1, PAY_SIGN + PADDING: 1, TAG + PADDING: 5})
    assert results[1].outputs["pay"] == -1


async def test_a_trusted_range_is_not_proved():
    assert (await with_entry_changed("bit", {0: 2}, trusted=True))[1].outputs["bit"] == 2


async def test_a_false_opening_in_a_range_proof_is_caught_before_the_proof_is_tested():
    sent = []
    results = await run_parties(
        3, protocol_for(sums.compile(3), HONEST), {1: recording(sent), 3: lying("open", plus_one)}
    )
    assert_caught(results, "opening", cheater=3)
    assert sent.count("check") == 2


@pytest.mark.parametrize(
    "formula",
    [lambda z: z < 5, lambda z: z == 5, lambda z: z >> 3, lambda z: z / 3, lambda z: z.astype(tm.Int(4))],
    ids=["<", "==", ">>", "rounding", "astype"],
)
async def test_a_statistically_masked_opening_waits_for_the_check_of_earlier_openings(formula):
    """A false share of e = y − b adds a multiple of the secret x to x·y, which could then outgrow its mask."""

    @tm.program
    def masked(p):
        x, y = (p.input(name, party, (), tm.Int(8), trusted_range=True) for party, name in enumerate("xy", 1))
        p.output("z", formula(x * y))

    sent = []
    cheats = {1: recording(sent), 3: lying("open", plus_one)}
    results = await run_parties(3, protocol_for(masked.compile(3), {"x": 3, "y": 4}), cheats)
    assert_caught(results, "opening", cheater=3)
    assert sent.count("open") == 2


@pytest.mark.parametrize("occurrence", [0, 1, 7, 19, 30])
async def test_a_false_opening_anywhere_in_a_long_loop_is_caught(occurrence):
    @tm.program
    def running_maximum(p):
        best, *others = p.input("x", 1, 9, tm.Int(6))
        for other in others:
            best = tm.maximum(best, other)
        p.output("best", best)

    protocol = protocol_for(running_maximum.compile(2), {"x": list(range(9))})
    assert_caught(await run_parties(2, protocol, {2: lying("open", plus_one, occurrence)}), "opening", cheater=2)
