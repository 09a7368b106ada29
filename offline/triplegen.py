"""TripleGen: candidates ([a], [â], [b], [c], [ĉ]) with c = ab and ĉ = âb, if every party is honest.

The cross terms a_i·b_j are computed under party i's Paillier key, hidden from i by j's mask d:

    α_i  = Enc_i(a_i + 2^768·â_i)
    γ_ij = α_i^(b_j) · Enc_i(d + 2^768·d̂)
    c_i  = a_i·b_i + slot 0 of Dec_i(Π_j γ_ij) − Σ (i's own masks)

Nothing here shows that a party did so. Cut-and-choose and TripleTest do.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from triplemint.common.commitments import Committed
from triplemint.common.errors import CheckFailed
from triplemint.common.field import Vector
from triplemint.common.session import Session, decode
from triplemint.offline.draws import Draws, ciphertexts_per_candidate, slot_values
from triplemint.offline.paillier import Ciphertexts, PrivateKey, PublicKey
from triplemint.offline.phases import begin
from triplemint.offline.publishing import publish

T = TypeVar("T")

# Candidates in one call to the kernel: between calls the batch reports progress, and can be stopped.
BLOCK = 512


class Parts(NamedTuple, Generic[T]):
    a: T
    a_hat: T
    b: T
    c: T
    c_hat: T


@dataclass(frozen=True, repr=False)
class Candidates:
    """The sharings, with all that this party saw while they were made."""

    sharings: Parts[Committed]
    draws: Draws
    keys: dict[int, PublicKey]
    alphas: dict[int, Ciphertexts]
    gamma_product: Ciphertexts
    commitments: dict[int, Parts[bytes]]
    private: PrivateKey


def gamma(key: PublicKey, alpha: Ciphertexts, draws: Draws, receiver: int) -> Ciphertexts:
    """What the party of `draws` sends to `receiver`, who owns `key` and `alpha`."""
    return key.affine(alpha, *draws.affine(receiver))


def product_shares(draws: Draws, cross_terms: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    """(c_i, ĉ_i), given the slots that party i decrypted."""
    b = draws.values("b")
    c, c_hat = draws.values("a") * b + cross_terms[0], draws.values("a_hat") * b + cross_terms[1]
    for receiver in draws.session.parties:
        if receiver != draws.party:
            d, d_hat = slot_values(draws.masks(receiver), draws.scheme)
            c, c_hat = c - d, c_hat - d_hat
    return c, c_hat


async def triple_gen(session: Session, draws: Draws, report: Callable[[float], None]) -> Candidates:
    """One candidate for each seed, under a key pair that is made here and serves only these candidates."""
    scheme, width = draws.scheme, ciphertexts_per_candidate(draws.scheme)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(draws), BLOCK)]
    done = 0.0

    async def blockwise(weight: float, work: Callable[..., T], *arguments: object) -> list[T]:
        nonlocal done
        results = []
        for block in blocks:
            rows = slice(block.start * width, block.stop * width)
            results.append(await asyncio.to_thread(work, draws[block], rows, *arguments))
            done += weight / len(blocks) / (len(session.peers) + 0.5)
            report(done)
        return results

    begin("key")
    private = await asyncio.to_thread(PrivateKey.generate, scheme)
    keys = {session.party: private.public}
    for peer, data in (await session.exchange("key", private.public.to_bytes())).items():
        if peer != session.party:
            keys[peer] = decode(lambda data: PublicKey.from_bytes(scheme, data), peer, data)

    # Step 1: broadcast α, and commitments to a, â and b.
    begin("encrypt")
    encrypted = await blockwise(0.15, lambda part, _: private.encrypt(part.plaintexts(), part.nonces()))
    alphas = {session.party: Ciphertexts.concatenate(encrypted)}
    begin("receive")
    received = await session.exchange("alpha", alphas[session.party].to_bytes())
    for peer in session.peers:
        alphas[peer] = await asyncio.to_thread(decode, keys[peer].ciphertexts, peer, received.pop(peer))
    begin("commit")
    factors = await publish(session, "factors", [draws.blind(name, draws.values(name)) for name in Parts._fields[:3]])

    # Step 2: answer every other party's α with a γ.
    begin("multiply")
    for peer in session.peers:
        answers = await blockwise(1, lambda part, rows, to: gamma(keys[to], alphas[to][rows], part, to), peer)
        session.channel.send(peer, "gamma", Ciphertexts.concatenate(answers).to_bytes())

    # Step 3: multiply the γ's, decrypt once, and commit to c and ĉ.
    async def receive_gamma(sender: int) -> Ciphertexts:
        data = await session.channel.receive(sender, "gamma", len(draws) * width * scheme.ciphertext_bytes)
        return await asyncio.to_thread(decode, private.public.ciphertexts, sender, data)

    begin("receive")
    gamma_product = await receive_gamma(session.peers[0])
    for peer in session.peers[1:]:
        gamma_product = await asyncio.to_thread(private.public.add, gamma_product, await receive_gamma(peer))

    def decrypt(part: Draws, rows: slice) -> tuple[Vector, Vector]:
        try:
            plaintexts = private.decrypt(gamma_product[rows])
        except ValueError:
            raise CheckFailed("some party sent a γ that is no ciphertext of this key.", check="decryption") from None
        return product_shares(part, slot_values(plaintexts, scheme))

    begin("decrypt")
    c, c_hat = map(Vector.concatenate, zip(*await blockwise(0.35, decrypt), strict=True))
    begin("commit")
    products = await publish(session, "products", [draws.blind("c", c), draws.blind("c_hat", c_hat)])

    commitments = {party: Parts(*factors.by_party[party], *products.by_party[party]) for party in session.parties}
    sharings = Parts(*factors.sharings, *products.sharings)
    return Candidates(sharings, draws, keys, alphas, gamma_product, commitments, private)
