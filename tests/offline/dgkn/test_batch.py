"""dgkn stock among honest parties: it is right, and t of them learn nothing of it."""

import asyncio
import itertools
import math
import random

import pytest

from tests.parties import CLUSTER_ID, network, run_honestly
from tests.plain_stock import GENERATORS, assert_stock, making, one_batch, shamir_secrets
from triplemint.common.algebra.field import P, integers, vector
from triplemint.common.algebra.shamir import interpolate
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.stock import KINDS
from triplemint.offline.dgkn import batch as dgkn
from triplemint.offline.dgkn import hyperinvertible
from triplemint.offline.dgkn.prss import Prss
from triplemint.offline.registry import make_batch
from triplemint.offline.unauthenticated.slices import CONCURRENT_SLICES

CLUSTERS = [*(("hyper", n) for n in (4, 5, 6, 7, 10, 25)), *(("prss", n) for n in (4, 5, 7, 10))]


def rank(rows):
    rows, found = [list(row) for row in rows], 0
    while rows:
        pivot = rows.pop()
        if (column := next((k for k, entry in enumerate(pivot) if entry), None)) is not None:
            found += 1
            rows = [
                [(x * pivot[column] - y * row[column]) % P for x, y in zip(row, pivot, strict=True)] for row in rows
            ]
    return found


def matrix(n):
    return [
        integers(row) for row in hyperinvertible.apply_matrix([vector([i == j for j in range(n)]) for i in range(n)])
    ]


def is_invertible(entries, rows, columns):
    return rank([entries[i][j] for j in columns] for i in rows) == len(rows)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("generator", "n"), CLUSTERS)
async def test_shares_recombine_to_good_items_at_degree_t(generator, n, kind):
    results = await run_honestly(n, making("dgkn", kind, 61, generator=generator))
    assert_stock("dgkn", kind, 61, results.values())


@pytest.mark.parametrize("generator", GENERATORS)
async def test_no_slice_or_batch_repeats_another(generator, monkeypatch):
    monkeypatch.setattr(dgkn, "SLICE_ITEMS", 4)
    first, second = [await run_honestly(4, making("dgkn", "triple", 9, generator=generator)) for _ in range(2)]
    assert_stock("dgkn", "triple", 18, [first[party] + second[party] for party in first])


@pytest.mark.parametrize("generator", GENERATORS)
async def test_an_honest_batch_of_full_slices_stays_within_the_backlog(generator):
    batch = one_batch("dgkn", "triple", CONCURRENT_SLICES * dgkn.SLICE_ITEMS + 1, generator=generator)

    async def run(channel):
        channel.backlog = dgkn.backlog(batch, 4)
        with channel.concluding():
            return len(await make_batch(await ProtocolSession.start(channel, CLUSTER_ID, {}), batch))

    assert await asyncio.gather(*map(run, network(4).values())) == [96 * batch.plan.outputs] * 4


@pytest.mark.parametrize("n", [4, 5, 6, 7])
def test_every_square_submatrix_is_invertible(n):
    entries = matrix(n)
    for size in range(1, n + 1):
        choices = list(itertools.combinations(range(n), size))
        assert all(is_invertible(entries, rows, columns) for rows in choices for columns in choices)


@pytest.mark.parametrize("n", [10, 16, 25])
def test_a_sample_of_square_submatrices_is_invertible(n):
    entries, draw = matrix(n), random.Random(n)
    for size in list(range(1, n + 1)) * 4:
        assert is_invertible(entries, draw.sample(range(n), size), draw.sample(range(n), size))


@pytest.mark.parametrize("n", [4, 6, 7])
async def test_no_output_of_the_matrix_is_both_checked_and_kept(n, monkeypatch):
    checked, reconstruct = [], hyperinvertible.reconstruct
    monkeypatch.setattr(
        hyperinvertible, "reconstruct", lambda *given: checked.append(reconstruct(*given)) or checked[-1]
    )

    kept = shamir_secrets(
        await run_honestly(n, lambda session: hyperinvertible.HyperinvertibleSharings(session).random(12))
    )

    assert len(checked) == 2 * ((n - 1) // 3)
    assert not set(kept) & {value for values in checked for value in integers(values)}


@pytest.mark.parametrize(("generator", "n"), [("hyper", 4), ("hyper", 7), ("prss", 4), ("prss", 7)])
async def test_the_halves_of_a_double_sharing_differ_by_any_sharing_of_zero_of_degree_2t(generator, n):
    async def difference(session):
        low, high = await (await GENERATORS[generator](session)).double(12)
        return high - low

    shares, t = await run_honestly(n, difference), (n - 1) // 3

    assert integers(interpolate({party: shares[party] for party in range(1, 2 * t + 2)})) == [0] * 12
    assert rank(map(integers, shares.values())) == 2 * t


async def test_the_one_set_key_that_t_parties_lack_masks_all_that_they_do_not_hold():
    n, t = 7, 2

    async def honest_sets_part(session):
        prss = await Prss.start(session)
        assert len(prss.keys) == 32 * math.comb(n - 1, t)
        # Parties 6 and 7 are outside the first set of the others.
        weights = prss.weights[:1] if session.party <= n - t else vector([0])
        low, high = await Prss(session, prss.keys[:32], weights).double(12)
        return low, high - low, prss.keys

    lows, zeros, keys = zip(*(await run_honestly(n, honest_sets_part)).values(), strict=True)

    assert [keys[0][:32] in held for held in keys] == [True] * (n - t) + [False] * t
    assert len(set(shamir_secrets(dict(enumerate(lows, 1))))) == 12
    assert rank(map(integers, zeros)) == t


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("kind", ["triple", "bit"])
async def test_an_opened_product_is_masked_in_its_highest_coefficient_too(generator, kind, monkeypatch):
    """Unmasked, or masked at degree t only, it would be the product of the factors' slopes."""
    drawn, opened, opening = {}, {}, dgkn.open_products

    async def watched_opening(session, shares):
        opened[session.party] = shares
        return await opening(session, shares)

    source = {"hyper": hyperinvertible.HyperinvertibleSharings, "prss": Prss}[generator]
    draw = source.random

    async def watched_draw(self, count):
        shares = await draw(self, count)
        drawn.setdefault(self.session.party, shares)
        return shares

    monkeypatch.setattr(dgkn, "open_products", watched_opening)
    monkeypatch.setattr(source, "random", watched_draw)
    await run_honestly(4, making("dgkn", kind, 8, generator=generator))

    slopes = drawn[2] - drawn[1]
    second_difference = opened[3] - opened[2] - opened[2] + opened[1]
    assert 0 not in integers(second_difference - slopes[:8] * slopes[-8:] * vector([2]))
