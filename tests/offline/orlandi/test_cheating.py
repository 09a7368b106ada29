"""Party 3 cheats in a batch. Parties 1 and 2 must name the check that failed, and return no items.

Where it matters which candidates are tested, the shuffle is pinned, so that no test depends on the coin.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.offline.orlandi.batches import assert_triples, tiny
from tests.parties import CLUSTER_ID, assert_caught, lying, plus_one, run_honestly, run_parties, tampering
from tests.wiretap import equivocating, flip, kinds, recording
from triplemint.common.algebra.field import P, scalar, vector
from triplemint.common.algebra.group import Points
from triplemint.common.errors import CheckFailed, Timeout
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import public_part
from triplemint.offline.modexp import to_ints, to_numbers
from triplemint.offline.orlandi import rand, triplegen
from triplemint.offline.orlandi.batch import backlog, make_batch
from triplemint.offline.orlandi.seeds import SLOT_BYTES, SeededRandomness

CHEATER = 3
ORDER = [1, 3, 4, 0, 2]
TESTED, UNTESTED = 3, 2
BATCHES = {
    "packed": tiny(buckets=1),
    "paper": tiny(distillation="paper", buckets=1, tolerated=1),
    "bit": tiny("bit", buckets=1),
    "random": tiny("random"),
    "untested": tiny(buckets=1, tested=0),
    "main": tiny(buckets=1, paillier="main"),
    "2048": tiny(buckets=1, key_bits=2048),
}


@pytest.fixture
def pinned(monkeypatch):
    monkeypatch.setattr("triplemint.offline.orlandi.batch._shuffled", lambda *_: np.array(ORDER))


def run(cheat=None, batch="packed", first=None):
    return run_parties(3, partial(make_batch, batch=BATCHES[batch]), {1: first, CHEATER: cheat})


def is_cheaters(seeded):
    return seeded.party == seeded.session.party == CHEATER


def spoil_gamma(monkeypatch, row, factor):
    """Multiply one ciphertext for party 1 by `factor(N)`."""
    honest = triplegen.gamma

    def gamma(key, alpha, seeded, receiver):
        factors = [
            factor(key.n) if k == row and is_cheaters(seeded) and receiver == 1 else 1 for k in range(len(alpha))
        ]
        extra = key.ciphertexts(to_numbers(factors, key.scheme.ciphertext_bytes).tobytes())
        return key.add(honest(key, alpha, seeded, receiver), extra)

    monkeypatch.setattr(triplegen, "gamma", gamma)


def oversize(monkeypatch, method, slot, excess):
    """Add a multiple of p to one slot of the cheater's plaintexts or masks, which leaves every product right."""
    honest = getattr(SeededRandomness, method)

    def oversized(seeded, *receiver):
        numbers = honest(seeded, *receiver)
        if not is_cheaters(seeded) or len(seeded) < len(ORDER):
            return numbers
        slots = to_ints(numbers.reshape(-1, SLOT_BYTES))
        slots[slot] += excess
        return to_numbers(slots, SLOT_BYTES).reshape(numbers.shape)

    monkeypatch.setattr(SeededRandomness, method, oversized)


def miscommit(monkeypatch, candidate, *names):
    """Take, and commit to, shares of one candidate that are too large by 1."""
    honest = SeededRandomness.blind

    def blind(seeded, name, values):
        if is_cheaters(seeded) and name in names:
            values += vector([int(k == candidate) for k in range(len(values))])
        return honest(seeded, name, values)

    monkeypatch.setattr(SeededRandomness, "blind", blind)


def pledging(kind, alter):
    """A cheat that pledges `alter(value)`, and duly reveals that."""

    def cheat(session):
        pledge = session.commit
        session.commit = lambda name, value: pledge(name, alter(value) if name == kind else value)

    return cheat


@pytest.mark.guards("No party is blamed for a γ that it received", "cut_and_choose", "call confirm")
@pytest.mark.parametrize(
    ("batch", "row"), [("packed", 2 * TESTED), ("packed", 2 * TESTED + 1), ("main", 2 * TESTED), ("2048", TESTED)]
)
async def test_a_wrong_gamma_is_caught_when_tested_and_its_receiver_is_not_blamed(pinned, monkeypatch, batch, row):
    spoil_gamma(monkeypatch, row, lambda n: 1 + n)
    assert_caught(await run(batch=batch), "gamma", CHEATER)


@pytest.mark.parametrize("row", [2 * UNTESTED, 2 * UNTESTED + 1])
async def test_a_wrong_gamma_that_is_not_tested_is_caught_by_triple_test(pinned, monkeypatch, row):
    spoil_gamma(monkeypatch, row, lambda n: 1 + n)
    assert_caught(await run(), "triple-test", CHEATER)


async def test_a_wrong_gamma_is_caught_even_if_no_candidate_is_tested(monkeypatch):
    spoil_gamma(monkeypatch, 0, lambda n: 1 + n)
    assert_caught(await run(batch="untested"), "triple-test", CHEATER)


@pytest.mark.guards("γ lies in the key's subgroup", "orlandi.triplegen.triple_gen", "raise decryption")
async def test_a_gamma_outside_the_subgroup_is_caught_when_it_is_decrypted(monkeypatch):
    spoil_gamma(monkeypatch, 0, lambda n: n * n - 1)
    assert_caught(await run(), "decryption", CHEATER)


@pytest.mark.guards("Revealed seeds give the commitments to c and ĉ", "cut_and_choose", "call product")
@pytest.mark.parametrize(
    ("name", "check"), [("a", "seed"), ("a_hat", "seed"), ("b", "seed"), ("c", "product"), ("c_hat", "product")]
)
async def test_a_commitment_to_a_wrong_share_is_caught_when_tested(pinned, monkeypatch, name, check):
    miscommit(monkeypatch, TESTED, name)
    results = await run()
    assert_caught(results, check, CHEATER)
    assert results[1].party == results[2].party == CHEATER


@pytest.mark.guards("The sacrifice shows that c = ab", "verification.triple_test", "call triple-test")
@pytest.mark.parametrize("names", ["a", "a_hat", "b", "c", "c_hat", "c c_hat"])
async def test_a_wrong_share_that_is_not_tested_is_caught_by_triple_test(pinned, monkeypatch, names):
    miscommit(monkeypatch, UNTESTED, *names.split())
    assert_caught(await run(), "triple-test", CHEATER)


@pytest.mark.guards("Revealed seeds give the α's", "cut_and_choose", "raise alpha")
@pytest.mark.parametrize("slot", [2 * TESTED, 2 * TESTED + 1], ids=["a", "a_hat"])
async def test_an_oversized_share_in_alpha_is_caught_when_tested(pinned, monkeypatch, slot):
    oversize(monkeypatch, "plaintexts", slot, P << 260)
    results = await run()
    assert_caught(results, "alpha", CHEATER)
    assert results[1].party == results[2].party == CHEATER


@pytest.mark.guards("Revealed seeds give the γ's", "cut_and_choose", "raise gamma")
@pytest.mark.parametrize("slot", [2 * TESTED, 2 * TESTED + 1], ids=["d", "d_hat"])
async def test_an_oversized_mask_is_caught_when_tested(pinned, monkeypatch, slot):
    oversize(monkeypatch, "masks", slot, P << 510)
    assert_caught(await run(), "gamma", CHEATER)


async def test_an_oversized_share_that_is_not_tested_may_leak_but_spoils_no_triple(pinned, monkeypatch):
    oversize(monkeypatch, "plaintexts", 2 * UNTESTED, P << 260)
    assert_triples(await run(), 1)


@pytest.mark.guards("Revealed seeds give the commitments to a, â and b", "cut_and_choose", "raise CheckFailed 1")
async def test_a_false_seed_is_caught():
    assert_caught(await run(lying("seeds", flip)), "seed", CHEATER)


async def test_a_false_coin_is_caught_before_any_seed_is_revealed():
    sent = []
    assert_caught(await run(lying("coin", flip), first=recording(sent, CHEATER)), "reveal", CHEATER)
    assert kinds(sent)[-1] == "coin"


# Each message of a packed batch but the last, with the check that catches a copy altered for one receiver.
ROUNDS = [
    ("key", "broadcast"),
    ("alpha", "broadcast"),
    ("factors-hash", "broadcast"),
    ("factors", "reveal"),
    ("gamma", "decryption"),
    ("products-hash", "broadcast"),
    ("products", "reveal"),
    ("coin-hash", "broadcast"),
    ("coin", "reveal"),
    ("seeds", "broadcast"),
    ("echo", "broadcast"),
    ("echo", "broadcast"),
    ("open", "broadcast"),
    ("check", "opening"),
    ("check", "triple-test"),
    ("open", "broadcast"),
    ("outputs-hash", "broadcast"),
    ("outputs", "reveal"),
    ("check", "opening"),
    ("check", "outputs"),
]
RANDOM_ROUNDS = [("rand-hash", "broadcast"), ("rand", "reveal"), ("open", "broadcast"), ("check", "opening")]


@pytest.mark.parametrize(("batch", "rounds"), [("packed", ROUNDS), ("random", RANDOM_ROUNDS)])
async def test_a_batch_has_just_these_rounds_and_a_last_echo(batch, rounds):
    sent = []
    await run(recording(sent, 1), batch)
    assert kinds(sent) == [kind for kind, _ in rounds] + ["echo"]


@pytest.mark.parametrize(
    ("batch", "number", "check"),
    [
        pytest.param(batch, number, check, id=f"{batch}-{number}-{kind}")
        for batch, rounds in (("packed", ROUNDS), ("random", RANDOM_ROUNDS))
        for number, (kind, check) in enumerate(rounds)
    ],
)
async def test_different_messages_to_different_parties_are_caught_in_every_round(batch, number, check):
    assert_caught(await run(equivocating(number, to=1), batch), check, CHEATER)


@pytest.mark.guards("A batch ends by confirming all its broadcasts", "orlandi.batch.make_batch", "call confirm")
async def test_a_false_last_echo_stops_its_receiver_and_leaves_the_others_with_items_that_agree():
    # No last round can make all finish or none. Whether a batch becomes stock is for the nodes to settle.
    results = await run(equivocating(len(RANDOM_ROUNDS), to=1), "random")
    assert isinstance(results[1], CheckFailed)
    assert results[1].check == "broadcast"
    assert public_part(results[2]) == public_part(results[3])


async def test_no_gamma_answers_an_alpha_that_was_not_broadcast():
    sent = []
    assert_caught(await run(equivocating(1, to=1), first=recording(sent, CHEATER)), "broadcast", CHEATER)
    assert "gamma" not in kinds(sent)


@pytest.mark.parametrize(
    ("batch", "occurrence", "position"),
    [
        pytest.param("packed", 0, -1, id="sigma"),
        pytest.param("packed", 1, 0, id="packed-d"),
        pytest.param("packed", 1, -1, id="packed-e"),
        pytest.param("paper", 1, 0, id="paper-d"),
        pytest.param("paper", 1, -1, id="paper-e"),
        pytest.param("paper", 2, -1, id="c-plus-r"),
        pytest.param("bit", 1, -1, id="bit-e"),
        pytest.param("bit", 2, -1, id="a-minus-b"),
        pytest.param("bit", 3, -1, id="a-squared"),
        pytest.param("random", 0, -1, id="combination"),
    ],
)
async def test_a_false_opening_is_caught(batch, occurrence, position):
    alter = plus_one if position == -1 else lambda shares: plus_one(shares[:32]) + shares[32:]
    assert_caught(await run(lying("open", alter, occurrence), batch), "opening", CHEATER)


@pytest.mark.guards("A triple is checked before it becomes a bit", "orlandi.batch._make_bits", "call check")
@pytest.mark.parametrize(("occurrence", "openings"), [(1, 2), (2, 3)], ids=["distillation", "a-minus-b"])
async def test_no_further_opening_for_a_bit_follows_a_false_one(occurrence, openings):
    sent = []
    assert_caught(await run(lying("open", plus_one, occurrence), "bit", recording(sent, CHEATER)), "opening", CHEATER)
    assert kinds(sent).count("open") == openings


@pytest.mark.parametrize(("occurrence", "check"), list(enumerate(["opening", "triple-test", "opening", "outputs"])))
async def test_false_rhos_are_caught_in_every_check(occurrence, check):
    assert_caught(await run(lying("check", plus_one, occurrence)), check, CHEATER)


@pytest.mark.guards("Fresh commitments are to the same values", "recommit", "call outputs")
@pytest.mark.parametrize(("batch", "part"), [("packed", 0), ("packed", 1), ("packed", 2), ("paper", 2), ("bit", 0)])
async def test_a_fresh_commitment_to_another_output_is_caught(monkeypatch, batch, part):
    honest = rand.publish

    def publish(session, kind, shares):
        if session.party == CHEATER and kind == "outputs":
            shares[part] = replace(shares[part], values=shares[part].values + scalar(1))
        return honest(session, kind, shares)

    monkeypatch.setattr(rand, "publish", publish)
    assert_caught(await run(batch=batch), "outputs", CHEATER)


def shifting(multiples):
    """A cheat that adds multiples of a point with no known opening to its commitments in Rand."""
    stranger = Points.from_uniform_bytes(bytes(range(64)))
    shifts = Points.from_bytes(b"".join(stranger.vartime_dot(k).to_bytes() for k in multiples))
    return pledging("rand", lambda commitments: (Points.from_bytes(commitments) + shifts).to_bytes())


@pytest.mark.guards("Every party can open its randoms", "verified_rand", "call check")
@pytest.mark.parametrize("multiples", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, -1, 0), (1, 0, -1)], ids=str)
async def test_a_random_whose_commitment_its_maker_cannot_open_is_caught(multiples):
    assert_caught(await run(shifting(map(scalar, multiples)), "random"), "opening", CHEATER)


@pytest.mark.guards(
    "The weights that check randoms cannot be foreseen",
    "verified_rand",
    "unbind transcript_hash",
)
async def test_the_weights_that_check_randoms_cannot_be_known_before_the_commitments(monkeypatch):
    seen, derive = [], rand.derived_vector
    monkeypatch.setattr(rand, "derived_vector", lambda *arguments: seen.append(derive(*arguments)) or seen[-1])

    def protocol(session, cheat=None):
        session = ProtocolSession(session.channel, CLUSTER_ID, b"fixed")
        if cheat and session.party == CHEATER:
            cheat(session)
        return make_batch(session, BATCHES["random"])

    await run_honestly(3, protocol)
    cancelling = shifting([seen[0][1:], -seen[0][:1], scalar(0)])
    assert_caught(await run_parties(3, partial(protocol, cheat=cancelling)), "opening", CHEATER)


@pytest.mark.guards(
    "Commitments are published by commit-then-reveal", "commitments.publish", "swap commit_then_reveal exchange"
)
async def test_the_last_party_to_speak_cannot_cancel_the_others_commitments():
    async def rush(session):
        await session.commit("rand", bytes(32))
        first, second = [Points.from_bytes((await session.channel.receive(j, "rand", 96))[64:]) for j in (1, 2)]
        for peer in session.peers:
            session.channel.send(peer, "rand", session.transcript_hash + bytes(32) + (-(first + second)).to_bytes())

    assert_caught(await run_parties(3, partial(rand.rand, count=1), {CHEATER: lambda _: rush}), "reveal", CHEATER)


def resized(size):
    return tampering("alpha", lambda payload: payload.ljust(len(payload) + size, b"\0")[: len(payload) + size])


def misnamed(session):
    send = session.channel.send
    session.channel.send = lambda to, kind, payload: send(to, "gamma" if kind == "alpha" else kind, payload)


def flooding(session):
    for _ in range(2000):
        session.channel.send(1, "key", bytes(64))


def ending(last):
    return lambda payload: payload[: -len(last)] + last


MALFORMED = {
    "even modulus": (lying("key", lambda key: flip(key, 0)), "must be odd"),
    "short modulus": (lying("key", lambda key: key[:127] + b"\x7f" + key[128:]), "exactly 1024 bits"),
    "h of zero": (lying("key", ending(bytes(256))), "between 0 and N²"),
    "large h": (lying("key", ending(b"\xff" * 256)), "between 0 and N²"),
    "large alpha": (lying("alpha", ending(b"\xff" * 256)), "not below N²"),
    "alpha of zero": (lying("alpha", ending(bytes(256))), "not prime to N"),
    "large gamma": (tampering("gamma", ending(b"\xff" * 256)), "not below N²"),
    "gamma of zero": (tampering("gamma", ending(bytes(256))), "not prime to N"),
    "point among factors": (pledging("factors", ending(b"\xff" * 32)), "not in ristretto255"),
    "point among products": (pledging("products", ending(b"\x01" + bytes(31))), "not in ristretto255"),
    "point among outputs": (pledging("outputs", ending(b"\xff" * 32)), "not in ristretto255"),
    "share of p": (lying("open", ending(P.to_bytes(32, "little"))), "not below p"),
    "rho of p": (lying("check", ending(P.to_bytes(32, "little"))), "not below p"),
    "a ciphertext too few": (resized(-256), '"alpha" were due'),
    "a byte too many": (resized(1), '"alpha" were due'),
    "another kind": (misnamed, '"alpha" were due'),
}


@pytest.mark.guards("Keys and ciphertexts are well formed")
@pytest.mark.parametrize(("cheat", "words"), MALFORMED.values(), ids=MALFORMED)
async def test_malformed_bytes_are_refused_and_their_sender_named(cheat, words):
    results = await run(cheat)
    assert_caught(results, "decoding", CHEATER)
    assert results[1].party == CHEATER
    assert words in str(results[1])


async def test_a_flood_beyond_the_backlog_of_the_batch_is_refused():
    async def protocol(session):
        session.channel.backlog = backlog(BATCHES["packed"], 3)
        await session.confirm()
        if session.party == CHEATER:
            flooding(session)
        return await make_batch(session, BATCHES["packed"])

    results = await run_parties(3, protocol)
    assert_caught(results, "decoding", CHEATER)
    assert "party 3 sent a malformed message: far more" in str(results[1])


async def test_a_party_that_withholds_its_coin_is_named_by_all():
    def withhold(session):
        send = session.channel.send
        session.channel.send = lambda to, kind, payload: kind in ("coin", "seeds") or send(to, kind, payload)

    def protocol(session):
        receive = session.channel.receive

        def impatient(sender, kind, size):
            session.channel.timeout = 0.01 if (sender, kind) == (CHEATER, "coin") else 60
            return receive(sender, kind, size)

        session.channel.receive = impatient
        return make_batch(session, BATCHES["packed"])

    results = await run_parties(3, protocol, {CHEATER: withhold})
    assert [(type(results[party]), results[party].party) for party in (1, 2)] == [(Timeout, CHEATER)] * 2
