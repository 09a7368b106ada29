"""After the synchronisation point, every honest party gets the right output, whatever t parties and the network do."""

import asyncio
import itertools
import os
import random

import pytest

import triplemint as tm
from tests.dealers import signer
from tests.online.backends.asynchrony import run_adversarially
from tests.online.backends.test_cheating import CHEATS, HONEST, sums
from tests.online.running import CyclingStock, execute, protocol_for
from tests.parties import plus_one, run_parties, tampering
from tests.virtual_time import virtual_time
from triplemint.common.algebra.field import P, Vector, derived_vector, integers, scalar, vector
from triplemint.common.algebra.reed_solomon import Fingerprints
from triplemint.common.algebra.shamir import share
from triplemint.common.errors import CheckFailed, PeerUnreachable
from triplemint.common.stock import StockSpec
from triplemint.online.backends.robust_opening import Reconstruction
from triplemint.online.values import Inputs, read_inputs

DGKN = StockSpec(protocol="dgkn")
OPENINGS = ("open", "range", "output")


@tm.program
def powers(p):
    x, y = p.input("x", 1, 2), p.input("y", 2, 2, tm.Int(4)).astype(tm.Field)
    p.output("all", x * y * x * y)
    p.output("one", (x * y).sum(), to=p.parties)


def honest_side(parties, **options):
    return protocol_for(powers.compile(parties), {"x": [3, -5], "y": [7, -8]}, DGKN, **options)


def assert_right(outcomes, parties):
    for party, outcome in outcomes.items():
        assert not isinstance(outcome, BaseException), outcome
        assert outcome.outputs == {"all": [441, 1600]} | ({"one": 61} if party == parties else {})
        assert outcome.zeroed_inputs == []


def in_openings(misbehave):
    """A cheat that is honest up to the synchronisation point, and then calls `misbehave(send, to, kind, payload)`."""

    def cheat(session):
        send = session.channel.send

        def altered(to, kind, payload):
            misbehave(send, to, kind, payload) if kind in OPENINGS else send(to, kind, payload)

        session.channel.send = altered

    return cheat


def shifted(payload, by):
    return (Vector.from_bytes(payload) + scalar(by)).to_bytes()


def flood(send, to, kind, payload):
    for _ in range(20):
        send(to, kind, payload + os.urandom(4096))


def silent(session):
    """It does not even say goodbye."""
    in_openings(lambda *_: setattr(session.channel, "_transmit", lambda *_: None))(session)


def accusing(session):
    def abort(send, to, kind, payload):
        session.channel._transmit(to, b'\x03{"code": "check_failed", "party": %d}' % to)

    in_openings(abort)(session)


MISBEHAVIOURS = {
    "wrong shares": in_openings(lambda send, to, kind, payload: send(to, kind, shifted(payload, 1))),
    "one wrong share": in_openings(lambda send, to, kind, payload: send(to, kind, plus_one(payload))),
    "different shares": in_openings(lambda send, to, kind, payload: send(to, kind, shifted(payload, to % 3))),
    "no field elements": in_openings(lambda send, to, kind, payload: send(to, kind, b"\xff" * len(payload))),
    "a short message": in_openings(lambda send, to, kind, payload: send(to, kind, payload[:-1])),
    "a flood": in_openings(flood),
    "nothing": silent,
    "an accusation": accusing,
}


@pytest.mark.guards(
    "A peer's accusation does not mark a party as a cheater", "RobustOpener._listen", "true reported_by"
)
@pytest.mark.parametrize("misbehaviour", MISBEHAVIOURS)
@pytest.mark.parametrize(("parties", "seed"), [(4, 0), (4, 1), (7, 2), (7, 3)])
async def test_t_parties_cannot_stop_or_change_the_output(parties, seed, misbehaviour):
    corrupt = [1, *random.Random(seed).sample(range(2, parties), (parties - 1) // 3 - 1)]

    cheats = dict.fromkeys(corrupt, MISBEHAVIOURS[misbehaviour])
    outcomes = await run_adversarially(parties, honest_side(parties), cheats, seed)

    assert_right(outcomes, parties)
    named = {party for outcome in outcomes.values() for party in outcome.cheaters}
    if misbehaviour in ("nothing", "an accusation"):
        assert not named
    else:
        assert named == set(corrupt) if seed % 2 == 0 else named <= set(corrupt)


@pytest.mark.parametrize("parties", range(4, 26))
async def test_any_cluster_finishes_under_mixed_misbehaviour_and_names_no_honest_party(parties):
    rng = random.Random(parties)
    corrupt = rng.sample(range(1, parties + 1), (parties - 1) // 3)

    cheats = {party: rng.choice([*MISBEHAVIOURS.values()]) for party in corrupt}
    outcomes = await run_adversarially(parties, honest_side(parties), cheats, parties)

    assert_right(outcomes, parties)
    assert all(set(outcome.cheaters) <= set(corrupt) for outcome in outcomes.values())


@pytest.mark.guards("A robust opening needs n − t consistent shares")
def test_liars_whose_polynomial_passes_through_t_honest_shares_are_not_believed():
    shares = share(vector([42]), 2, 7)
    # (x − 1)(x − 2) leaves two honest shares as they are, so 2t shares agree on another secret.
    lies = {party: shares[party] + scalar((party - 1) * (party - 2)) for party in (6, 7)}
    opening = Reconstruction("open", 1, Fingerprints().for_length(1), 2, 7)

    caught = [
        opening.add(j, y, opening.fingerprint(y)) for j, y in (lies | {j: shares[j] for j in range(1, 6)}).items()
    ]

    assert caught == [set()] * 6 + [{6, 7}]
    assert integers(asyncio.run(opening.values())) == [42]


@pytest.mark.guards("Shares that arrive late are still checked")
def test_a_false_share_that_comes_late_is_caught_even_if_its_errors_add_up_to_zero():
    shares = share(vector([1, 2]), 1, 4)
    shares[4] += vector([1, -1])
    opening = Reconstruction("open", 2, Fingerprints().for_length(2), 1, 4)

    assert [opening.add(j, y, opening.fingerprint(y)) for j, y in shares.items()] == [set(), set(), set(), {4}]


@pytest.mark.guards("The weights that fingerprint shares are private to each party")
def test_errors_that_one_partys_fingerprint_misses_are_caught_by_another_party():
    known = Fingerprints().for_length(2)
    error = vector([known(vector([0, 1])), -known(vector([1, 0]))])
    shares = share(vector([1, 2]), 1, 4)
    shares[4] += error
    opening = Reconstruction("open", 2, Fingerprints().for_length(2), 1, 4)

    assert known(error) == 0
    assert [opening.add(j, y, opening.fingerprint(y)) for j, y in shares.items()][-1] == {4}


@pytest.mark.guards(
    "A party that was caught cheating is ignored from then on", "RobustOpener._listen", "false _cheaters"
)
@virtual_time
async def test_a_party_that_was_caught_lying_is_no_longer_listened_to():
    heard = []

    def watched(session):
        receive = session.channel.receive
        session.channel.receive = lambda *message: heard.append(message[:2]) or receive(*message)

    outcomes = await run_parties(4, honest_side(4), {1: MISBEHAVIOURS["wrong shares"], 4: watched})

    assert outcomes[4].cheaters == [1]
    assert [kind for sender, kind in heard if sender == 1 and kind in OPENINGS] == ["open"]


@pytest.mark.guards(
    "An input mask that cannot be corrected is not used", "RobustOpener.correct", "raise _too_many_cheaters"
)
async def test_an_owner_enters_nothing_under_a_mask_that_it_could_not_correct():
    cheats = {party: tampering("mask", lambda data: os.urandom(31) + b"\0" + data[32:], to=1) for party in (3, 4)}

    outcomes = await run_parties(4, honest_side(4), cheats)

    assert isinstance(outcomes[1], CheckFailed)
    assert (outcomes[1].check, "reported_by" in outcomes[1].facts) == ("threshold", False)


@pytest.mark.guards("False shares of an input mask are corrected")
async def test_a_false_share_of_an_input_mask_is_corrected_and_its_sender_named():
    outcomes = await run_parties(4, honest_side(4), {3: tampering("mask", plus_one)})

    assert_right(outcomes, 4)
    assert outcomes[1].cheaters == outcomes[2].cheaters == [3]


@pytest.mark.guards("No wait has a deadline after the synchronisation point")
@virtual_time
async def test_no_wait_after_the_synchronisation_point_has_a_deadline():
    def slow(session):
        loop, transmit, delays = asyncio.get_running_loop(), session.channel._transmit, itertools.count(10**6)

        def delayed(send, *message):
            session.channel._transmit = lambda *frame: loop.call_later(next(delays), transmit, *frame)
            send(*message)

        in_openings(delayed)(session)

    protocol = protocol_for(tm.program(lambda p: p.output("x", p.input("x", 1))).compile(4), {"x": 5}, DGKN)

    outcomes = await run_parties(4, protocol, {3: slow, 4: slow})

    assert [outcome.outputs for outcome in outcomes.values()] == [{"x": 5}] * 4


@tm.program
def squares(p, width, depth):
    x = p.input("x", 1, width, tm.Bit).astype(tm.Field)
    for _ in range(depth):
        x = x * x
    p.output("x", x)


@pytest.mark.guards("A slow party has room for all messages of a `dgkn` run")
@pytest.mark.parametrize(("width", "depth"), [(3000, 6), (1, 300)])
@virtual_time
async def test_a_party_that_sleeps_until_the_others_have_left_has_room_for_all_they_sent(width, depth):
    def asleep(session):
        receive = session.channel.receive

        async def late(sender, kind, size):
            await asyncio.sleep(60 * (kind == "signature"))
            return await receive(sender, kind, size)

        session.channel.receive = late

    protocol = protocol_for(squares.compile(4, {"width": width, "depth": depth}), {"x": [1] * width}, DGKN)
    outcome = (await run_parties(4, protocol, {4: asleep}))[4]

    assert (outcome.outputs, outcome.cheaters) == ({"x": [1] * width}, [])


@pytest.mark.guards(
    "An opening that can never complete aborts", "RobustOpener._require_completable", "raise _too_many_cheaters"
)
@pytest.mark.parametrize(
    ("cheat", "error"),
    [
        (MISBEHAVIOURS["different shares"], CheckFailed),
        (
            lambda session: in_openings(lambda _, to, *__: session.channel._transmit(to, b"\x04"))(session),
            PeerUnreachable,
        ),
    ],
)
async def test_beyond_the_threshold_a_party_fails_when_no_n_minus_t_shares_can_agree(cheat, error):
    outcomes = await run_adversarially(4, honest_side(4), {3: cheat, 4: cheat}, 0)

    assert isinstance(outcomes[1], error)


@pytest.mark.guards("Under `dgkn`, an input that is out of range becomes zero", "Dgkn._check_ranges", "false verdicts")
@pytest.mark.parametrize("cheat", CHEATS)
async def test_an_input_that_its_type_forbids_becomes_zero_and_its_owner_is_named(cheat):
    name, changes = CHEATS[cheat]
    program = sums.compile(4)
    entered = dict(read_inputs(program, 2, HONEST).encoded)
    entered[name] = vector([changes.get(k, value) for k, value in enumerate(integers(entered[name]))])

    def cheating(session):
        return execute(program, DGKN, session, CyclingStock(4, 2, "dgkn"), Inputs(entered), signer(2))

    outcomes = await run_parties(4, protocol_for(program, HONEST, DGKN), {2: lambda _: cheating})

    expected = {"bit": 1, "int": -1, "fixed": 0.5, "pay": 1} | {{"table": "pay"}.get(name, name): 0}
    for party in (1, 3, 4):
        assert outcomes[party].outputs == expected
        assert (outcomes[party].cheaters, outcomes[party].zeroed_inputs) == ([2], [name])


@pytest.mark.guards("A cheater cannot guess the weights of a `dgkn` range check")
@pytest.mark.parametrize("guess", ["equal", "before the inputs"])
async def test_non_bits_that_cancel_under_guessed_weights_become_zero(guess):
    program = tm.program(lambda p: p.output("bits", p.input("bits", 2, 2, tm.Bit))).compile(4)

    def cheating(session):
        early = integers(derived_vector(session.digest("range"), session.transcript_hash, 2))
        v, w = (1, 1) if guess == "equal" else early
        b = (v + 2 * w) * pow(v + 4 * w, -1, P)
        assert (v * b * (b - 1) + w * 2 * b * (2 * b - 1)) % P == 0
        inputs = Inputs({"bits": vector([b, 2 * b])})
        return execute(program, DGKN, session, CyclingStock(4, 2, "dgkn"), inputs, signer(2))

    outcome = (await run_parties(4, protocol_for(program, {}, DGKN), {2: lambda _: cheating}))[1]

    assert (outcome.cheaters, outcome.zeroed_inputs) == ([2], ["bits"])
