"""Batches among honest parties."""

import itertools
from dataclasses import replace
from functools import partial

import pytest

from tests.offline.orlandi.batches import assert_triples, tiny
from tests.parties import CLUSTER_ID, assert_caught, deal, network, recombine, run_honestly, run_parties
from tests.wiretap import kinds, recording
from triplemint.common.algebra.field import P, Vector, integers, scalar, total
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.offline.modexp import available_kernels, to_ints
from triplemint.offline.orlandi import batch as batch_module
from triplemint.offline.orlandi import distillation, rand, triplegen
from triplemint.offline.orlandi.batch import backlog, bits_from_triples, make_batch
from triplemint.offline.orlandi.seeds import SeededRandomness
from triplemint.offline.paillier.scheme import PublicKey, Scheme


def make(parties, batch):
    return run_honestly(parties, partial(make_batch, batch=batch))


@pytest.mark.parametrize("parties", [2, 3, 9])
@pytest.mark.parametrize("way", ["packed", "paper"])
async def test_clusters_of_any_size_make_triples(parties, way):
    batch = tiny("triple", way, buckets=1 if parties == 9 else 2, size=5, tolerated=2 if way == "paper" else 0)
    assert_triples(await make(parties, batch), batch.plan.outputs)


@pytest.mark.parametrize("paillier", ["subgroup", "main"])
@pytest.mark.parametrize("key_bits", [1024, 2048])
async def test_both_variants_make_triples_with_one_or_two_ciphertexts_a_candidate(paillier, key_bits):
    sent = []
    batch = tiny(buckets=1, paillier=paillier, key_bits=key_bits)
    assert_triples(await run_parties(2, partial(make_batch, batch=batch), {1: recording(sent, 2)}), 1)
    # Two ciphertexts of 256 bytes, or one of 512.
    assert [len(message.payload) for message in sent if message.kind == "gamma"] == [512 * batch.plan.candidates]


@pytest.mark.parametrize(
    "batch",
    [tiny(size=9, tolerated=2), tiny(tested=0), tiny(distillation="paper", size=1)],
    ids=["tolerant", "untested", "degree-0"],
)
async def test_a_batch_has_the_outputs_of_its_plan(batch):
    assert_triples(await make(2, batch), batch.plan.outputs)


async def test_a_batch_of_several_blocks_is_right_and_reports_rising_progress(monkeypatch):
    monkeypatch.setattr(triplegen, "BLOCK", 3)
    progress = {1: [], 2: []}
    results = await run_honestly(2, lambda s: make_batch(s, replace(tiny(), on_progress=progress[s.party].append)))
    assert_triples(results, 2)
    assert len(progress[1]) > 3
    assert all(earlier < later for earlier, later in itertools.pairwise([0, *progress[1], 1]))


async def test_parties_with_different_kernels_work_together():
    kernels = ["auto", *available_kernels()]
    results = await run_honestly(len(kernels), lambda s: make_batch(s, replace(tiny(), kernel=kernels[s.party - 1])))
    assert_triples(results, 2)


@pytest.mark.parametrize("parties", [2, 3, 9])
async def test_randoms_are_distinct_and_committed(parties):
    (values,) = recombine("random", (await make(parties, tiny("random", buckets=20))).values())
    assert len(set(values)) == len(values) == 20


@pytest.mark.guards("The opened combination of randoms is masked")
async def test_the_opened_combination_of_randoms_is_masked(monkeypatch):
    monkeypatch.setattr(rand, "derived_vector", lambda _, __, count: Vector.zeros(count) + scalar(1))
    sent = {1: [], 2: []}
    taps = {party: recording(sent[party], 3 - party) for party in sent}
    (values,) = recombine("random", (await run_parties(2, partial(make_batch, batch=tiny("random")), taps)).values())
    opened = total(Vector.from_bytes(m.body) for messages in sent.values() for m in messages if m.kind == "open")
    assert opened != scalar(sum(values))


@pytest.mark.parametrize(("way", "tolerated"), [("packed", 0), ("paper", 1)])
async def test_bits_are_bits(way, tolerated):
    (values,) = recombine("bit", (await make(3, tiny("bit", way, buckets=3, tolerated=tolerated))).values())
    assert len(values) == 3
    assert set(values) <= {0, 1}


def bits_from(a):
    dealt = [deal(2, values) for values in (a, [7] * len(a), [7 * x for x in a])]

    async def protocol(session):
        opener = Opener(session)
        triples = Triples(*(PedersenShared.of(session.party, part[session.party]) for part in dealt))
        return integers(await opener.open(await bits_from_triples(opener, triples)))

    return run_parties(2, protocol)


async def test_a_and_minus_a_have_one_square_and_give_opposite_bits():
    assert (await bits_from([4, -4, 5, -5]))[1] == [1, 0, 0, 1]


@pytest.mark.guards("A bit's a is not zero", "batch._inverse_roots", "raise bit")
async def test_zero_gives_no_bit():
    assert_caught(await bits_from([4, 0]), "bit", None)


@pytest.mark.parametrize(
    "batch",
    [
        tiny(size=9, tested=8),
        tiny("bit", size=9, key_bits=2048),
        tiny(distillation="paper", size=9, tolerated=4),
        tiny("random", buckets=300),
    ],
    ids=["packed", "bit", "paper", "random"],
)
async def test_the_backlog_grows_as_fast_as_any_two_rounds_that_a_peer_can_be_ahead(batch):
    events = []

    def watch(session):
        recording(events, 2)(session)
        receive = session.channel.receive
        session.channel.receive = lambda *due: events.append(None) or receive(*due)

    await run_parties(2, partial(make_batch, batch=batch), {1: watch})

    # Sending and waiting alternate, so a party's message k + 2 follows its peer's reading of message k.
    sent = events[::2]
    assert all(sent)
    assert not any(events[1::2])
    # The constant part of the backlog would cover all of a batch so small, so leave it to the key and the headers.
    constant = backlog(replace(batch, plan=batch.plan.model_copy(update={"buckets": 0, "tested": 0, "outputs": 0})), 2)
    sizes = [0 if message.kind == "key" else len(message.body) for message in sent]
    assert max(map(sum, itertools.pairwise(sizes))) <= backlog(batch, 2) - constant
    assert constant > Scheme(bits=4096).key_bytes + 1024


@pytest.mark.guards("The node is told before the coin is revealed")
async def test_the_coin_is_revealed_after_all_candidates_are_fixed_and_the_party_is_told_first():
    sent, told = [], {}

    def protocol(session):
        return make_batch(session, replace(tiny(), on_reveal=lambda: told.setdefault(session.party, kinds(sent))))

    await run_parties(2, protocol, {1: recording(sent, 2)})
    assert told[1][-4:] == ["gamma", "products-hash", "products", "coin-hash"]


@pytest.mark.guards("The test set and the challenge follow the coin", "random_triples", "unbind coin")
async def test_the_test_set_the_buckets_the_challenge_and_the_output_points_follow_the_coin(monkeypatch):
    async def choices(coin):
        seen = {}

        async def protocol(session):
            async def flip_coin(_):
                return coin

            session = ProtocolSession(session.channel, bytes(32), b"fixed")
            session.flip_coin = flip_coin
            return await make_batch(session, tiny(size=5, tested=6))

        def spy(module, name, note):
            original = getattr(module, name)
            patch.setattr(module, name, lambda *arguments: note(*arguments) or original(*arguments))

        def note_tested(session, candidates, tested):
            seen.update(tested=sorted(tested), commitments=candidates.sharings.a.commitments)

        def note_kept(opener, candidates, r):
            kept = candidates.a.expr.source.commitments
            places = [seen["commitments"].index(kept[k : k + 32]) // 32 for k in range(0, len(kept), 32)]
            assert sorted(places + seen["tested"]) == list(range(16))
            # Who shares a bucket, whichever candidates were tested.
            seen.update(buckets=[sorted(places).index(place) for place in places], r=r)

        with monkeypatch.context() as patch:
            spy(batch_module, "cut_and_choose", note_tested)
            spy(batch_module, "triple_test", note_kept)
            spy(distillation, "lagrange_matrix", lambda degree, points: seen.update(points=points))
            await run_honestly(2, protocol)
        return [seen[name] for name in ("tested", "buckets", "r", "points")]

    first, again, other = [await choices(bytes([k]) * 32) for k in (1, 1, 2)]
    assert first == again
    assert all(mine != theirs for mine, theirs in zip(first, other, strict=True))


def randomness(party=1, session_id=b"s", count=64):
    session = ProtocolSession(network(3)[1], CLUSTER_ID, session_id)
    return SeededRandomness(session, Scheme(), 40, party, b"".join(bytes([k]) * 32 for k in range(count)))


def test_masks_and_blindings_fill_their_ranges():
    # The largest of 256 numbers lacks its top bit with probability 2^-256.
    many = randomness(count=256)
    masks = to_ints(many.masks(2))
    assert max(mask % 2**768 for mask in masks).bit_length() == max(masks).bit_length() - 768 == 756
    assert P**3 > 2**756
    assert max(to_ints(many.nonces())).bit_length() == 448
    assert max(to_ints(many.blindings(2))).bit_length() == 448 + 253 + 40 + 24


@pytest.mark.guards("γ is blinded")
def test_a_gamma_is_masked_and_blinded_in_both_exponents_under_a_hostile_key():
    # Logarithms to this h are easy, so the receiver can read both exponents.
    n, one = 2**2047 + 1, randomness(count=1)
    key = PublicKey(Scheme(), n, h=1 + n)
    sent = triplegen.gamma(key, key.encrypt(one.plaintexts(), one.nonces()), one, 2)

    a, r, b, d, blinding = (
        to_ints(part)[0] for part in (one.plaintexts(), one.nonces(), one.factors(), one.masks(2), one.blindings(2))
    )
    assert int.from_bytes(sent.to_bytes(), "little") // n == (a * b + d) + (r * b + blinding)


def test_a_seed_gives_unrelated_values_for_each_purpose_receiver_party_and_session():
    drawn = []
    for one in (randomness(count=1), randomness(party=2, count=1), randomness(session_id=b"t", count=1)):
        blinded = [one.blind(name, scalar(0)) for name in triplegen.Parts._fields]
        vectors = [*map(one.values, ("a", "a_hat", "b")), *(rho for s in blinded for rho in (s.rho1, s.rho2))]
        numbers = [one.nonces(), one.masks(2), one.masks(2)[:, 96:], one.masks(3), one.blindings(2), one.blindings(3)]
        drawn += [part.to_bytes()[:24] for part in vectors] + [part.tobytes()[:24] for part in numbers]
    assert len(set(drawn)) == len(drawn)


def test_fresh_seeds_never_repeat_and_are_not_printed():
    first, second = (SeededRandomness.fresh(randomness().session, Scheme(), 40, 8) for _ in range(2))
    assert len({*integers(first.values("a")), *integers(second.values("a"))}) == 16
    assert "seeds=" not in repr(first)
