"""Cheaters in a session. Whatever they do, no client sees a value that was not checked."""

import asyncio
import struct

import pytest

from tests.online.live.sessions import END, OK, given, live, opening, step
from tests.parties import assert_caught, lying, plus_one, tampering
from triplemint.common.algebra.field import vector
from triplemint.common.mpc.hashing import digest
from triplemint.online.live import executor, steps

INPUTS = given("x", 1, 3), given("y", 2, 5)
PRODUCT = step("mul", "z", "x", "y")


async def caught(protocol, cheat, script, check):
    """Party 2 cheats while the steps go one at a time. Returns party 1's client, and its answers."""
    async with live(protocol, cheats={2: cheat}) as clients:
        answers = [await clients.each(each) for each in script]
        for party in clients.keys() - {2}:
            assert "error" in answers[-1][party][0]
            assert not any("values" in answer[party][0] for answer in answers)
        assert_caught(await clients.failures(), check, cheater=2)
    return clients[1], [answer[1][0] for answer in answers]


@pytest.mark.guards("A single opened value is the committed one", "Opener.open_one", "raise opening")
@pytest.mark.parametrize("names", [["x"], ["x", "y"]])
@pytest.mark.parametrize(
    "cheat", [lying("open", plus_one), lying("open", lambda said: plus_one(said[:32]) + said[32:])]
)
async def test_a_false_share_of_an_opened_value_is_caught_before_any_client_sees_it(cheat, names):
    await caught("orlandi", cheat, [*INPUTS, opening(*names)], "opening")


@pytest.mark.guards(
    "Earlier openings are checked before a single value is opened",
    "Opener.open_one",
    "call check",
)
@pytest.mark.guards("Openings are checked before a live session ends", "LiveSessionLoop._end", "call check")
@pytest.mark.parametrize("later", [opening("x"), opening("z", to=1), step("lt", "b", "a", 0), END])
async def test_a_lie_in_an_earlier_step_is_caught_before_anything_else_is_opened(later):
    number = given("a", 1, 1, dtype={"type": "int", "bits": 2})
    client, answers = await caught("orlandi", lying("open", plus_one, 1), [number, *INPUTS, PRODUCT, later], "opening")
    assert answers[3] == OK and client.sent.count("open") == 2


@pytest.mark.guards(
    "A live session checks openings before it drops their history", "Executor._materialise", "call check"
)
async def test_a_lie_is_caught_in_a_session_that_never_opens(monkeypatch):
    monkeypatch.setattr(executor, "MATERIALISE_GATES", 10)
    await caught("orlandi", lying("open", plus_one), [*INPUTS, *[PRODUCT] * 5], "opening")


async def test_a_false_share_of_a_value_whose_history_was_dropped_is_caught(monkeypatch):
    monkeypatch.setattr(executor, "MATERIALISE_GATES", 0)
    await caught("orlandi", lying("open", plus_one, 1), [*INPUTS, PRODUCT, opening("z")], "opening")


@pytest.mark.guards(
    "An out-of-range input ends a `dgkn` live session",
    "Dgkn._check_ranges",
    "raise range",
)
@pytest.mark.parametrize("protocol", ["orlandi", "dgkn"])
async def test_an_input_that_is_not_of_its_type_ends_the_session(protocol, monkeypatch):
    honest = steps.read_inputs

    def dishonest(program, party, values):
        inputs = honest(program, party, values)
        return type(inputs)({name: vector([2]) for name in inputs.encoded})

    monkeypatch.setattr(steps, "read_inputs", dishonest)
    await caught(protocol, None, [given("b", 2, 1, dtype={"type": "bit"}), opening("b")], "range")


@pytest.mark.guards("A false share ends a `dgkn` live session", "RobustOpener.correct", "raise share")
@pytest.mark.parametrize("kind", ["mask", "open", "output"])
async def test_under_dgkn_a_false_share_ends_the_session_and_names_its_sender(kind):
    client, _ = await caught("dgkn", tampering(kind, plus_one), [*INPUTS, PRODUCT, opening("z")], "share")
    assert client.failure.party == 2


async def test_under_dgkn_an_input_that_differs_between_parties_is_never_used():
    client, answers = await caught("dgkn", tampering("input", plus_one, to=1), [INPUTS[1], opening("y")], "broadcast")
    assert "error" in answers[0] and client.sent[-1] == "signature"


@pytest.mark.guards(
    "Unsigned inputs end a `dgkn` live session",
    "Dgkn._exchange_signatures",
    "raise signature",
)
async def test_under_dgkn_an_input_that_a_party_did_not_sign_is_never_used():
    cheat = lying("signature", lambda signature: signature[::-1])
    _, answers = await caught("dgkn", cheat, [INPUTS[0], opening("x")], "signature")
    assert answers[0]["error"]["party"] == 2


def offering(*offers):
    """A cheat that makes these offers, of a number of steps and a digest, in turn."""

    def cheat(session):
        exchange, remaining = session.exchange, list(offers)

        async def altered(kind, payload, sizes=None):
            while kind == "offer" and remaining:
                await exchange(kind, struct.pack(">I32s", *remaining.pop(0)))
                if not remaining:
                    await asyncio.sleep(0)
            return await exchange(kind, payload, sizes)

        session.exchange = altered

    return cheat


@pytest.mark.guards("Each new offer of steps is no longer than the last", "agree_on_steps", "raise malformed")
@pytest.mark.parametrize("offers", [[(0, digest("steps"))], [(9, b""), (9, b"")]])
async def test_a_party_cannot_keep_the_others_offering_for_ever(offers):
    async with live(cheats={2: offering(*offers)}) as clients:
        await clients.each(*INPUTS)
    assert clients[1].failure.party == 2 and clients[1].failure.check == "decoding"


@pytest.mark.guards(
    "An offer matches the steps that its party lists", "step_agreement._common_prefix", "raise malformed"
)
async def test_an_offer_that_does_not_match_the_listed_steps_is_caught():
    client, _ = await caught("orlandi", lying("offer", lambda offer: offer[:4] + bytes(32)), INPUTS, "decoding")
    assert client.failure.party == 2 and "mask" not in client.sent


async def test_a_party_that_lists_other_steps_to_one_party_does_not_get_two_batches_run():
    """Party 1 is told that the second step differs, and the others that the third does."""
    products = [step("mul", f"z{k}", "x", "y") for k in range(3)]

    def cheat(session):
        exchange, send = session.exchange, session.channel.send

        async def false_offer(kind, payload, sizes=None):
            return await exchange(kind, payload[:4] + bytes(32) if payload[:4] == b"\0\0\0\3" else payload, sizes)

        def two_lists(to, kind, payload):
            send(to, kind, payload[: 64 if to == 1 else 96].ljust(128, b"\0") if kind == "steps" else payload)

        session.exchange, session.channel.send = false_offer, two_lists

    async with live("dgkn", cheats={2: cheat}) as clients:
        await clients.ask(*INPUTS)
        await clients.each(*products)
    assert all(clients[party].failure and "open" not in clients[party].sent for party in (1, 3, 4))


@pytest.mark.guards("A party that was misled by an offer is not blamed", "explain_peer_errors", "raise broadcast")
@pytest.mark.parametrize("protocol", ["orlandi", "dgkn"])
async def test_two_different_offers_do_not_make_honest_parties_blame_each_other(protocol):
    async with live(protocol, cheats={2: tampering("offer", lambda offer: offer[:-32] + bytes(32), to=1)}) as clients:
        await clients.each(*INPUTS)
        failures = await clients.failures()
    assert {(failures[j].code, failures[j].party) for j in failures if j != 2} == {("check_failed", None)}


async def test_parties_that_were_assigned_different_stock_use_none_of_it():
    async with live(cheats={2: lying("assignment", lambda mine: mine[::-1], 1)}) as clients:
        answers = await clients.each({"op": "reserve", "reserve": {"triple": 1}})
    assert answers[1][0]["error"]["check"] == "assignment"
