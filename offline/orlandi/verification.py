"""The tests of candidates. Cut-and-choose shows that few have leaked, and the sacrifice that all are correct."""

import asyncio
from dataclasses import replace

import numpy as np

from triplemint.common.algebra.field import Indices, Vector, total
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import select_encoded
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.offline.orlandi.seeds import SeededRandomness, ciphertexts_per_candidate, slot_values
from triplemint.offline.orlandi.triplegen import Candidates, Parts, product_shares


async def cut_and_choose(session: ProtocolSession, candidates: Candidates, tested: Indices) -> None:
    """Reveal the seeds of the `tested` candidates, and repeat every other party's work on them.

    `tested` must come from a coin that was flipped after TripleGen. Those candidates are public afterwards.
    """
    own = candidates.randomness[tested]
    seeds = await session.broadcast("seeds", own.seeds)
    randomness = {party: replace(own, party=party, seeds=seeds[party]) for party in session.parties}
    width = ciphertexts_per_candidate(own.scheme)
    rows = (tested[:, None] * width + np.arange(width)).ravel()

    def expect_commitments(party: int, check: str, failure: str, **values: Vector) -> None:
        for name, shares in values.items():
            published = select_encoded(getattr(candidates.commitments[party], name), tested)
            if randomness[party].blind(name, shares).commit_encoded() != published:
                raise CheckFailed(f"party {party} cheated: {failure}.", party=party, check=check)

    def check_factors(peer: int) -> None:
        factors = {name: randomness[peer].values(name) for name in Parts._fields[:3]}
        expect_commitments(peer, "seed", "its seed does not give the shares that it committed to", **factors)

    def check_alpha(peer: int) -> None:
        expected = candidates.keys[peer].encrypt(randomness[peer].plaintexts(), randomness[peer].nonces())
        if candidates.alphas[peer][rows] != expected:
            raise CheckFailed(f"party {peer} cheated: its α does not encrypt its share.", party=peer, check="alpha")

    def check_gammas() -> None:
        terms = [randomness[peer].affine(session.party) for peer in session.peers]
        expected = candidates.private.sum_of_affines(own.plaintexts(), own.nonces(), terms)
        if candidates.gamma_product[rows] != expected:
            raise CheckFailed("some party cheated: its γ does not follow from its seed.", check="gamma")

    def check_products(peer: int) -> None:
        c, c_hat = product_shares(randomness[peer], _cross_terms(randomness, peer))
        expect_commitments(peer, "product", "its share of a product is wrong", c=c, c_hat=c_hat)

    for peer in session.peers:
        await asyncio.to_thread(check_factors, peer)
        await asyncio.to_thread(check_alpha, peer)
    await asyncio.to_thread(check_gammas)
    # A false γ spoils its receiver's product. So blame nobody for a product until all γ's have passed.
    await session.confirm()
    for peer in session.peers:
        await asyncio.to_thread(check_products, peer)


def _cross_terms(randomness: dict[int, SeededRandomness], party: int) -> tuple[Vector, Vector]:
    """Compute the slots that `party` decrypted, assuming that the γ's that it received were right."""
    others = [other for sender, other in randomness.items() if sender != party]
    b = total(other.values("b") for other in others)
    d, d_hat = map(total, zip(*(slot_values(other.masks(party), other.scheme) for other in others), strict=True))
    return randomness[party].values("a") * b + d, randomness[party].values("a_hat") * b + d_hat


async def triple_test(opener: Opener, candidates: Parts[PedersenShared], r: Vector) -> Triples:
    """TripleTest (the sacrifice): keep (a, b, c) of each candidate, and spend (â, ĉ) to show that c = ab.

    A wrong c survives with probability 1/p, provided r was drawn after the commitments were fixed.
    """
    a, a_hat, b, c, c_hat = candidates

    sigma = await opener.open_masked(a * r - a_hat)
    await opener.expect_zero(c * r - c_hat - b * sigma, "triple-test", "a candidate's c is not a·b")

    return Triples(a, b, c)
