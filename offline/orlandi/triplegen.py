"""TripleGen: candidates ([a], [â], [b], [c], [ĉ]) with c = ab and ĉ = âb, if every party is honest.

The cross terms a_i·b_j are computed under party i's Paillier key, hidden from i by j's mask d:

    α_i  = Enc_i(a_i + 2^768·â_i)
    γ_ij = α_i^(b_j) · Enc_i(d + 2^768·d̂)
    c_i  = a_i·b_i + slot 0 of Dec_i(Π_j γ_ij) − Σ (i's own masks)

Nothing here checks that a party followed these steps. Cut-and-choose and TripleTest (the sacrifice) do that.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

from triplemint.common.algebra.field import Vector
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession, decode
from triplemint.common.pedersen.commitments import Committed, publish
from triplemint.offline.orlandi.seeds import SeededRandomness, ciphertexts_per_candidate, slot_values
from triplemint.offline.paillier.scheme import Ciphertexts, PrivateKey, PublicKey
from triplemint.offline.profiling import begin

T = TypeVar("T")

# Candidates in one call to the kernel. Between calls the batch reports progress, and can be stopped.
BLOCK = 512
# Blocks in one message: enough that their γ's take longer than two trips across a wide-area link.
SLICE_BLOCKS = 2


class Parts(NamedTuple, Generic[T]):
    a: T
    a_hat: T
    b: T
    c: T
    c_hat: T


@dataclass(frozen=True, repr=False)
class Candidates:
    """The sharings, and the messages that cut-and-choose will check against the revealed seeds."""

    sharings: Parts[Committed]
    randomness: SeededRandomness
    keys: dict[int, PublicKey]
    alphas: dict[int, Ciphertexts]
    gamma_product: Ciphertexts
    commitments: dict[int, Parts[bytes]]
    private: PrivateKey


def gamma(key: PublicKey, alpha: Ciphertexts, randomness: SeededRandomness, receiver: int) -> Ciphertexts:
    """Compute the γ that the owner of `randomness` sends to `receiver`, who owns `key` and `alpha`."""
    return key.affine(alpha, *randomness.affine(receiver))


def product_shares(randomness: SeededRandomness, cross_terms: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    """Compute (c_i, ĉ_i) from the slots that party i decrypted."""
    b = randomness.values("b")
    c, c_hat = randomness.values("a") * b + cross_terms[0], randomness.values("a_hat") * b + cross_terms[1]
    for receiver in randomness.session.parties:
        if receiver != randomness.party:
            d, d_hat = slot_values(randomness.masks(receiver), randomness.scheme)
            c, c_hat = c - d, c_hat - d_hat
    return c, c_hat


class _Progress:
    """Runs work on a block of candidates at a time, and reports the share of TripleGen that is done."""

    def __init__(self, randomness: SeededRandomness, report: Callable[[float], None]) -> None:
        self._randomness, self._report = randomness, report
        self._done = 0.0

    def rows(self, candidates: range) -> slice:
        width = ciphertexts_per_candidate(self._randomness.scheme)
        return slice(candidates.start * width, candidates.stop * width)

    async def blockwise(
        self, candidates: range, weight: float, work: Callable[[SeededRandomness, slice], T]
    ) -> list[T]:
        """Run `work` on each block. `weight` is its cost for one candidate, relative to that of computing a γ."""
        randomness, results = self._randomness, []
        for block in _cut(candidates, BLOCK):
            results.append(await asyncio.to_thread(work, randomness[block.start : block.stop], self.rows(block)))
            self._done += weight * len(block) / len(randomness) / (len(randomness.session.peers) + 0.5)
            self._report(self._done)
        return results


def _cut(candidates: range, size: int) -> list[range]:
    return [candidates[start : start + size] for start in range(0, len(candidates), size)]


async def triple_gen(
    session: ProtocolSession, randomness: SeededRandomness, report: Callable[[float], None]
) -> Candidates:
    """Make one candidate for each seed, under a fresh key pair that serves only these candidates."""
    scheme, everything, progress = randomness.scheme, range(len(randomness)), _Progress(randomness, report)

    begin("key")
    private = await asyncio.to_thread(PrivateKey.generate, scheme)
    keys = {session.party: private.public}
    for peer, data in (await session.exchange("key", private.public.to_bytes())).items():
        if peer != session.party:
            keys[peer] = decode(lambda data: PublicKey.from_bytes(scheme, data), peer, data)

    # Step 1: broadcast the first α's, and all commitments to a, â and b.
    begin("encrypt")
    own = await progress.blockwise(everything, 0.1, lambda part, _: private.encrypt(part.plaintexts(), part.nonces()))
    exchange = _Exchange(session, keys, Ciphertexts.concatenate(own), progress, _cut(everything, SLICE_BLOCKS * BLOCK))
    await exchange.start()
    begin("commit")
    factors = await publish(
        session, "factors", [randomness.blind(name, randomness.values(name)) for name in Parts._fields[:3]]
    )

    # Step 2: answer every other party's α with a γ, and multiply the γ's that come back.
    alphas, gamma_product = await exchange.finish()

    # Step 3: decrypt once, and commit to c and ĉ.
    def decrypt(part: SeededRandomness, rows: slice) -> tuple[Vector, Vector]:
        try:
            plaintexts = private.decrypt(gamma_product[rows])
        except ValueError:
            raise CheckFailed("some party sent a γ that is no ciphertext of this key.", check="decryption") from None
        return product_shares(part, slot_values(plaintexts, scheme))

    begin("decrypt")
    c, c_hat = map(Vector.concatenate, zip(*await progress.blockwise(everything, 0.4, decrypt), strict=True))
    begin("commit")
    products = await publish(session, "products", [randomness.blind("c", c), randomness.blind("c_hat", c_hat)])

    commitments = {party: Parts(*factors.by_party[party], *products.by_party[party]) for party in session.parties}
    sharings = Parts(*factors.sharings, *products.sharings)
    return Candidates(sharings, randomness, keys, alphas, gamma_product, commitments, private)


@dataclass(repr=False)
class _Exchange:
    """Exchanges the α's and γ's in slices. While one slice is answered, the previous γ's and the next α's travel.

    No γ is sent before the broadcast of its α has been confirmed. The caller's next round confirms the first slice,
    each later slice is confirmed by the α's that follow it, and the last has a round of its own.
    """

    session: ProtocolSession
    keys: dict[int, PublicKey]
    own: Ciphertexts
    progress: _Progress
    slices: list[range]
    _alphas: list[dict[int, Ciphertexts]] = field(default_factory=list)
    _products: list[Ciphertexts] = field(default_factory=list)

    async def start(self) -> None:
        await self._accept({}, await self._exchange_alphas(0))

    async def finish(self) -> tuple[dict[int, Ciphertexts], Ciphertexts]:
        """Return every party's α's, and the products of the γ's that this party received."""
        session = self.session
        for index in range(len(self.slices)):
            begin("multiply")
            receiving = asyncio.create_task(self._receive_neighbours(index))
            try:
                answers = {peer: await self._answer(index, peer) for peer in session.peers}
                received = await receiving
            finally:
                receiving.cancel()
            for peer, answer in answers.items():
                session.channel.send(peer, "gamma", answer.to_bytes())
            await self._accept(*received)
        await self._accept(await self._receive_gammas(len(self.slices) - 1), {})

        alphas = {peer: Ciphertexts.concatenate([part.pop(peer) for part in self._alphas]) for peer in session.peers}
        return {session.party: self.own, **alphas}, Ciphertexts.concatenate(self._products)

    async def _answer(self, index: int, peer: int) -> Ciphertexts:
        alphas, first = self._alphas[index][peer], self.progress.rows(self.slices[index]).start

        def answer(part: SeededRandomness, rows: slice) -> Ciphertexts:
            return gamma(self.keys[peer], alphas[rows.start - first : rows.stop - first], part, peer)

        return Ciphertexts.concatenate(await self.progress.blockwise(self.slices[index], 1, answer))

    async def _receive_neighbours(self, index: int) -> tuple[dict[int, bytes], dict[int, bytes]]:
        """Receive the γ's of the previous slice, and exchange the α's of the next."""
        gammas = await self._receive_gammas(index - 1) if index else {}
        if index + 1 < len(self.slices):
            return gammas, await self._exchange_alphas(index + 1)
        if index:
            await self.session.confirm()
        return gammas, {}

    async def _exchange_alphas(self, index: int) -> dict[int, bytes]:
        return await self.session.exchange("alpha", self.own[self.progress.rows(self.slices[index])].to_bytes())

    async def _receive_gammas(self, index: int) -> dict[int, bytes]:
        session, rows = self.session, self.progress.rows(self.slices[index])
        size = (rows.stop - rows.start) * self.keys[session.party].scheme.ciphertext_bytes
        return {peer: await session.channel.receive(peer, "gamma", size) for peer in session.peers}

    async def _accept(self, gammas: dict[int, bytes], alphas: dict[int, bytes]) -> None:
        peers, own = self.session.peers, self.keys[self.session.party]

        def accept() -> None:
            if gammas:
                self._products.append(reduce(own.add, (decode(own.ciphertexts, j, gammas[j]) for j in peers)))
            if alphas:
                self._alphas.append({j: decode(self.keys[j].ciphertexts, j, alphas[j]) for j in peers})

        begin("receive")
        await asyncio.to_thread(accept)
