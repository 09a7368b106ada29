"""Party 3 cheats in a batch of the lattice generator. The others must abort, unless their triples are right anyway."""

import asyncio
from collections import Counter
from functools import partial

import pytest

from tests.common.algebra import rings
from tests.common.algebra.rings import PRIMES, N
from tests.offline.orlandi.batches import assert_triples
from tests.offline.orlandi.lattice.batches import lattice_batch, shrink_blocks
from tests.parties import assert_caught, lying, plus_one, run_parties, tampering
from tests.wiretap import flip, kinds, recording
from triplemint.common.algebra.field import Vector, scalar, total
from triplemint.common.algebra.ring import RingElement
from triplemint.common.mpc.hashing import DIGEST_BYTES
from triplemint.offline.orlandi.lattice import batch as steps
from triplemint.offline.orlandi.lattice import triplegen
from triplemint.offline.registry import make_batch

CHEATER = 3
ZERO = RingElement.from_bytes(bytes(RingElement.BYTES))


def run(cheat, count=2, others=None):
    return run_parties(
        3, partial(make_batch, batch=lattice_batch(count)), {CHEATER: cheat} | (others or {}), timeout=20
    )


def encoding(alter, block=0):
    """A cheat that broadcasts `alter(L, R)` for one block."""
    return lying(
        "encodings", lambda data: b"".join(x.to_bytes() for x in alter(*triplegen._read_encodings(data))), block
    )


def constant(value):
    return RingElement.from_bytes(rings.encoded_constant(value))


def committing(kind, alter):
    """A cheat that commits to `alter(value)` in a commit-then-reveal, and reveals that."""

    def cheat(session):
        commit = session.commit
        session.commit = lambda name, value: commit(name, alter(value) if name == kind else value)

    return cheat


def rushing(sent, kinds_copied, choose):
    """A cheat that waits for party 1's message, which `sent` records, and says `choose(its messages of that kind)`."""

    def cheat(session):
        exchange, rounds = session.exchange, Counter()

        async def rushed(kind, payload, sizes=None):
            if kind in kinds_copied:
                rounds[kind] += 1
                while kinds(sent).count(kind) < rounds[kind]:  # noqa: ASYNC110
                    await asyncio.sleep(0.001)
                payload = choose([message.body for message in sent if message.kind == kind])
            return await exchange(kind, payload, sizes)

        session.exchange = rushed

    return cheat


@pytest.mark.guards("A(ζ)·B(ζ) = C(ζ) in every block", "lattice.batch.triple_test", "raise triple-test")
@pytest.mark.parametrize(
    "alter",
    [
        lambda left, right: (ZERO - left, ZERO - right),
        lambda left, right: (right, left),
        lambda left, right: (ZERO, ZERO),
        lambda left, right: (left + constant(1), right),
        lambda left, right: (left, right + constant(rings.Q // 3)),
    ],
    ids=["negated", "swapped", "zero", "shifted", "oversized"],
)
@pytest.mark.parametrize("block", [0, 1])
async def test_a_false_encoding_in_any_block_fails_the_test(monkeypatch, alter, block):
    shrink_blocks(monkeypatch)
    assert_caught(await run(encoding(alter, block), 6), "triple-test", CHEATER)


@pytest.mark.parametrize("block", [0, -1], ids=["first", "latest"])
async def test_a_victims_own_encodings_sent_back_swapped_fail_the_test(monkeypatch, block):
    shrink_blocks(monkeypatch)
    sent, half = [], RingElement.BYTES
    cheat = rushing(sent, ["encodings"], lambda said: said[block][half:] + said[block][:half])
    assert_caught(await run(cheat, 6, {1: recording(sent, CHEATER)}), "triple-test", CHEATER)


@pytest.mark.guards("A residue is below its prime")
async def test_a_residue_that_is_not_reduced_names_its_sender():
    results = await run(lying("encodings", lambda data: rings.with_residue(data, 11, N - 1, PRIMES[11])))
    assert_caught(results, "decoding", CHEATER)
    assert CHEATER in {results[1].party, results[2].party}


@pytest.mark.guards("No part of the coin is revealed until all parties hold the same encodings")
async def test_different_encodings_for_different_parties_stop_all_before_the_coin_is_revealed():
    sent = []
    results = await run(
        tampering("encodings", lambda data: flip(data, DIGEST_BYTES), to=1), others={2: recording(sent, 3)}
    )
    assert_caught(results, "broadcast", CHEATER)
    assert "coin" not in kinds(sent)


async def test_a_coin_that_is_revealed_early_gets_no_honest_coin_in_return():
    async def early(session):
        for peer in session.peers:
            session.channel.send(peer, "zero-seed", bytes(32))
        await session.flip_coin()

    sent = []
    assert_caught(await run(lambda session: early, others={1: recording(sent, CHEATER)}), "decoding", CHEATER)
    assert kinds(sent) == ["zero-seed", "encodings"]


@pytest.mark.parametrize("guess_is_right", [True, False])
async def test_a_bet_on_a_secret_coefficient_passes_only_if_it_is_right_and_the_triples_are_right_then(
    monkeypatch, guess_is_right
):
    """Adding 1 to R takes s from each honest C. The cheater passes if it adds its guess of their sum to its own C."""
    drawn, draw = [], triplegen.Secrets.draw
    monkeypatch.setattr(triplegen.Secrets, "draw", lambda m: drawn.append(secrets := draw(m)) or secrets)
    honest = steps.triple_gen

    async def betting(session, block, m):
        a, b, c = await honest(session, block, m)
        if session.party == CHEATER:
            others = total(RingElement.of(secrets.s).centred_mod_p(len(c)) for secrets in drawn if secrets.a != a)
            c += others + Vector.concatenate([scalar(0 if guess_is_right else 1), Vector.zeros(len(c) - 1)])
        return triplegen.Polynomials(a, b, c)

    monkeypatch.setattr(steps, "triple_gen", betting)
    results = await run(encoding(lambda left, right: (left, right + constant(1))))
    if guess_is_right:
        assert_triples(results, 2)
    else:
        assert_caught(results, "triple-test", CHEATER)


async def test_a_false_seed_for_the_sharing_of_zero_fails_the_test():
    assert_caught(await run(tampering("zero-seed", flip, to=1)), "triple-test", CHEATER)


async def test_a_party_that_copies_anothers_commitments_is_named():
    sent = []
    cheat = rushing(sent, ["evaluations-hash", "evaluations"], lambda said: said[-1])
    assert_caught(await run(cheat, others={1: recording(sent, CHEATER)}), "reveal", CHEATER)


@pytest.mark.guards("The test's openings match their commitments", "lattice.batch.triple_test", "call check")
async def test_a_wrong_c_cannot_be_opened_as_the_right_one(monkeypatch):
    """The cheater adds 1 to its C, and opens its share of C(ζ) without it."""
    honest = steps.triple_gen

    async def shifted(session, block, m):
        a, b, c = await honest(session, block, m)
        error = Vector.concatenate([scalar(session.party == CHEATER), Vector.zeros(len(c) - 1)])
        return triplegen.Polynomials(a, b, c + error)

    monkeypatch.setattr(steps, "triple_gen", shifted)
    cheat = committing("open", lambda shares: shares[:-32] + (Vector.from_bytes(shares[-32:]) - scalar(1)).to_bytes())
    assert_caught(await run(cheat), "opening", CHEATER)


@pytest.mark.guards("The test's openings go by commit-then-reveal", "Opener._sum_of_shares", "false commit_first")
async def test_a_late_change_of_the_tests_openings_names_the_party():
    results = await run(lying("open", plus_one))
    assert_caught(results, "reveal", CHEATER)
    assert CHEATER in {results[1].party, results[2].party}


@pytest.mark.guards("A lattice batch ends by confirming all its broadcasts", "lattice.batch.make_batch", "call confirm")
async def test_no_party_keeps_a_batch_whose_last_check_failed_at_another():
    assert_caught(await run(tampering("check", plus_one, to=1)), "opening", CHEATER)
