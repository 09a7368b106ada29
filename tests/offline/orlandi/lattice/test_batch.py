"""Batches of the lattice generator among honest parties: they are right, and they keep their secrets."""

import os
from functools import partial

import pytest

from tests.common.algebra import rings
from tests.common.algebra.rings import N, Q, centred
from tests.offline.orlandi.batches import assert_triples
from tests.offline.orlandi.lattice.batches import lattice_batch, shrink_blocks
from tests.parties import recombine, run_honestly, run_parties
from tests.wiretap import kinds, recording
from triplemint.common.algebra.field import P, Vector, integers, signed, stream, total
from triplemint.common.algebra.ring import RingElement, SmallPolynomial
from triplemint.offline.orlandi.lattice import batch as steps
from triplemint.offline.orlandi.lattice import triplegen
from triplemint.offline.orlandi.lattice.planner import BLOCK_ITEMS, Shape, backlog
from triplemint.offline.orlandi.lattice.triplegen import Multiplier, Secrets
from triplemint.offline.orlandi.lattice.zero_sharing import ZeroSharing
from triplemint.offline.registry import make_batch


def make(parties, batch):
    return run_honestly(parties, partial(make_batch, batch=batch))


def coefficients(small):
    return signed(RingElement.of(small).centred_mod_p(N))


@pytest.fixture
def calls(monkeypatch):
    """`calls(owner, name)` returns a list that gathers the arguments and the result of each call."""

    def watch(owner, name):
        original, seen = getattr(owner, name), []

        def watched(*arguments):
            seen.append((*arguments, result := original(*arguments)))
            return result

        monkeypatch.setattr(owner, name, watched)
        return seen

    return watch


@pytest.mark.parametrize("parties", [2, 3, *(pytest.param(n, marks=pytest.mark.soak) for n in (9, 25))])
async def test_clusters_of_any_size_make_one_triple_and_bits(parties):
    assert_triples(await make(parties, lattice_batch(1)), 1)
    (bits,) = recombine("bit", (await make(parties, lattice_batch(64, "bit"))).values())
    assert (len(bits), set(bits)) == (64, {0, 1})


@pytest.mark.parametrize(
    ("parties", "count", "shape"),
    [
        (2, BLOCK_ITEMS, (1, N // 2)),
        pytest.param(3, BLOCK_ITEMS + 1, (2, N // 4 + 2), marks=pytest.mark.soak),
        pytest.param(3, 4 * BLOCK_ITEMS, (4, N // 2), marks=pytest.mark.soak),
        pytest.param(9, 2 * BLOCK_ITEMS, (2, N // 2), marks=pytest.mark.exhaustive),
        pytest.param(25, BLOCK_ITEMS, (1, N // 2), marks=pytest.mark.exhaustive),
    ],
)
async def test_full_blocks_and_one_item_more_are_triples(parties, count, shape):
    assert Shape.holding(count) == shape
    batch = lattice_batch(count)

    def within_backlog(session):
        session.channel.backlog = backlog(batch, parties)

    results = await run_parties(
        parties, partial(make_batch, batch=batch), dict.fromkeys(range(1, parties + 1), within_backlog), 600
    )
    assert_triples(results, count)


@pytest.mark.parametrize("count", [3, 4, 11])
async def test_a_batch_of_many_blocks_has_exactly_its_outputs(monkeypatch, count):
    shrink_blocks(monkeypatch)
    assert_triples(await make(3, lattice_batch(count)), count)


async def test_randoms_need_no_encodings():
    sent = []
    results = await run_parties(2, partial(make_batch, batch=lattice_batch(5, "random")), {1: recording(sent, 2)})
    assert len(set(recombine("random", results.values())[0])) == 5
    assert "encodings" not in kinds(sent)


@pytest.mark.guards("The lattice generator's coins follow its encodings and its commitments")
async def test_the_steps_come_in_order_and_no_two_rounds_overflow_the_backlog(monkeypatch):
    shrink_blocks(monkeypatch)
    sent, batch = [], lattice_batch(6)
    await run_parties(2, partial(make_batch, batch=batch), {1: recording(sent, 2)})
    assert kinds(sent) == [
        *("zero-seed", "encodings", "encodings", "coin-hash", "coin", "evaluations-hash", "evaluations"),
        *("coin-hash", "coin", "open-hash", "open", "check", "echo"),
    ]
    assert 2 * max(len(message.payload) for message in sent) < backlog(batch, 2)


@pytest.mark.guards("Each encoding carries its secret and its noise in all N coefficients")
def test_the_encodings_and_the_cross_product_are_those_of_the_description():
    """The public element is a lifted one here, so that the test knows its coefficients as integers."""
    wide, multiples = Secrets.draw(N).a, SmallPolynomial.noise(bytes(32), bytes(32))
    public, mine, theirs = RingElement.lift(wide, multiples), Secrets.draw(3), Secrets.draw(3)

    def lift(values, small):
        padded = signed(values) + [0] * (N - len(values))
        return [value + P * k for value, k in zip(padded, coefficients(small), strict=True)]

    def plus(x, y, sign=1):
        return [u + sign * v for u, v in zip(x, y, strict=True)]

    def mod_p(values):
        return [centred(value, Q) % P for value in values]

    a = lift(wide, multiples)
    left = plus(rings.ring_product(a, coefficients(theirs.s)), lift(theirs.a, theirs.e))
    right = plus(rings.ring_product(a, lift(theirs.b, theirs.t)), lift(Vector.zeros(0), theirs.f))
    h = plus(rings.ring_product(lift(mine.b, mine.t), left), rings.ring_product(coefficients(mine.s), right), -1)

    sent = triplegen._read_encodings(Multiplier(public, theirs).encodings)
    for element, expected in zip(sent, (left, right), strict=True):
        assert integers(element.centred_mod_p(N)) == mod_p(expected)
        # The noise vanishes mod p. It shows once a product has wrapped around q.
        cubed = rings.ring_product(rings.ring_product(expected, a), a)
        assert integers((element * public * public).centred_mod_p(N)) == mod_p(cubed)
    assert integers(Multiplier(public, mine).cross_product(*sent)) == mod_p(h[:5])


@pytest.mark.guards("No two blocks or parties share a secret, and no two blocks a public element")
async def test_every_block_has_fresh_secrets_of_the_right_distribution(monkeypatch, calls):
    shrink_blocks(monkeypatch)
    made = calls(triplegen, "Multiplier")
    for _ in range(2):
        await make(2, lattice_batch(6))

    assert (len(made), len({public.to_bytes() for public, _, _ in made})) == (8, 4)
    drawn = [secrets for _, secrets, _ in made]
    assert len({value for secrets in drawn for value in integers(secrets.a) + integers(secrets.b)}) == 8 * 2 * 5
    small = {name: [coefficients(getattr(secrets, name)) for secrets in drawn] for name in "stef"}
    assert len({tuple(row[-200:]) for rows in small.values() for row in rows}) == 8 * 4
    for name, variance in {"s": 2 / 3, "t": 2 / 3, "e": 10.5, "f": 10.5}.items():
        assert all(sum(x * x for x in row) / N == pytest.approx(variance, rel=0.06) for row in small[name])


async def test_a_sharing_of_zero_is_the_sent_streams_less_the_received_ones_and_differs_by_block():
    zeros = await run_honestly(3, ZeroSharing.start)
    assert len({seed for zero in zeros.values() for seed in zero.sent}) == 6
    assert total(zero.share(0, 9) for zero in zeros.values()) == Vector.zeros(9)

    context = zeros[1].session.digest("lattice-zero", 4)
    to_2, to_3, from_2, from_3 = (
        stream(context, seed, 9) for seed in (*zeros[1].sent, zeros[2].sent[0], zeros[3].sent[0])
    )
    assert zeros[1].share(4, 9) == to_2 + to_3 - from_2 - from_3 != zeros[1].share(5, 9)


@pytest.mark.guards("Every committed share of C carries a sharing of zero, and every commitment fresh randomness")
async def test_all_values_are_masked_and_blinded_and_the_last_two_points_are_erased(monkeypatch, calls):
    shrink_blocks(monkeypatch)
    evaluated, masks = calls(steps.GeometricPoints, "evaluate"), calls(ZeroSharing, "share")
    published = calls(steps, "publish")
    results = await make(2, lattice_batch(6))

    shares = {session.party: parts for session, _, parts, _ in published}
    products = [values for points, _, values in evaluated if points.count == 9]
    assert sorted((zero.session.party, block) for zero, block, _, _ in masks) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    for zero, block, _, mask in masks:
        assert 0 not in integers(mask)
        assert shares[zero.session.party][3 * block + 2].values - mask in products

    rhos = [rho for parts in shares.values() for part in parts for rho in integers(part.rho1) + integers(part.rho2)]
    assert len(set(rhos)) == 2 * 2 * 2 * 19 and min(rhos) > 2**200

    for party, parts in shares.items():
        kept = [Vector.concatenate([parts[k].values[:3], parts[3 + k].values[:3]]) for k in range(3)]
        assert Vector.columns(results[party], 12, [0, 4, 8]) == kept


@pytest.mark.guards(
    "The evaluation points and the test point each follow their own coin", "lattice.batch", "unbind coin"
)
async def test_within_one_session_z_follows_the_first_coin_and_zeta_the_second(monkeypatch, calls):
    weighed = calls(steps.GeometricPoints, "lagrange_weights")

    async def points_under(*coins):
        async def protocol(session):
            flips = iter(coins)

            async def flip_coin():
                return next(flips) * 32

            session.id, session.flip_coin = bytes(32), flip_coin
            await make_batch(session, lattice_batch(1))

        await run_honestly(2, protocol)
        points, zeta, _ = weighed[-1]
        return points.z, zeta

    z, zeta = await points_under(b"a", b"b")
    first_changed, second_changed = await points_under(b"c", b"b"), await points_under(b"a", b"c")
    assert (first_changed[0] != z, first_changed[1] != zeta) == (True, False)
    assert (second_changed[0] != z, second_changed[1] != zeta) == (False, True)


async def test_an_element_that_is_not_allowed_is_drawn_again():
    (zero, _) = (await run_honestly(2, ZeroSharing.start)).values()
    draw = partial(steps._draw_element, zero.session, "lattice-points", bytes(32))
    assert draw(lambda z: z != draw(lambda _: True)) != draw(lambda _: True)


@pytest.mark.guards("A block's six secrets come from six seeds of the operating system")
def test_the_secrets_of_a_block_are_the_samplers_outputs_for_separate_seeds(monkeypatch):
    seeds = [bytes([k]) * 32 for k in range(1, 7)]
    unused = iter(seeds)
    monkeypatch.setattr(os, "urandom", lambda size: next(unused)[:size])
    secrets, context = Secrets.draw(5), bytes(32)

    assert [coefficients(secrets.s), coefficients(secrets.t)] == [rings.ternary(context, seed) for seed in seeds[:2]]
    assert [coefficients(secrets.e), coefficients(secrets.f)] == [rings.noise(context, seed) for seed in seeds[2:4]]
    assert [secrets.a, secrets.b] == [stream(context, seed, 5) for seed in seeds[4:]]


async def test_the_public_element_is_uniform_and_fixed_by_the_session_and_the_block(calls):
    made = calls(triplegen, "Multiplier")

    async def protocol(session):
        await triplegen.triple_gen(session, 7, 3)
        return RingElement.vartime_uniform(session.digest("lattice-public", 7), session.id).to_bytes()

    expected = set((await run_honestly(2, protocol)).values())
    assert {public.to_bytes() for public, _, _ in made} == expected


async def test_the_seeds_of_the_sharings_of_zero_do_not_follow_from_the_session():
    async def twice(session):
        return [(await ZeroSharing.start(session)).sent for _ in range(2)]

    assert all(first != second for first, second in (await run_honestly(2, twice)).values())
