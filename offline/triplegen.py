"""TripleGen: candidates ([a], [â], [b], [c], [ĉ]) with c = ab and ĉ = âb, if every party is honest.

The cross terms a_i·b_j are computed under party i's Paillier key, hidden from i by j's mask d:

    α_i  = Enc_i(a_i + 2^768·â_i)
    γ_ij = α_i^(b_j) · Enc_i(d + 2^768·d̂)
    c_i  = a_i·b_i + slot 0 of Dec_i(Π_j γ_ij) − Σ (i's own masks)

Nothing here shows that a party did so. Cut-and-choose and TripleTest do.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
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


class _Progress:
    """Runs work on a block of candidates at a time, and reports the share of TripleGen that is done."""

    def __init__(self, draws: Draws, report: Callable[[float], None]) -> None:
        self._draws, self._report = draws, report
        self._done = 0.0

    def rows(self, candidates: range) -> slice:
        width = ciphertexts_per_candidate(self._draws.scheme)
        return slice(candidates.start * width, candidates.stop * width)

    async def blockwise(self, candidates: range, weight: float, work: Callable[[Draws, slice], T]) -> list[T]:
        """`weight` is the cost of a candidate, where that of a γ is 1."""
        draws, results = self._draws, []
        for block in _cut(candidates, BLOCK):
            results.append(await asyncio.to_thread(work, draws[block.start : block.stop], self.rows(block)))
            self._done += weight * len(block) / len(draws) / (len(draws.session.peers) + 0.5)
            self._report(self._done)
        return results


def _cut(candidates: range, size: int) -> list[range]:
    return [candidates[start : start + size] for start in range(0, len(candidates), size)]


async def triple_gen(session: Session, draws: Draws, report: Callable[[float], None]) -> Candidates:
    """One candidate for each seed, under a key pair that is made here and serves only these candidates."""
    scheme, everything, progress = draws.scheme, range(len(draws)), _Progress(draws, report)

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
    factors = await publish(session, "factors", [draws.blind(name, draws.values(name)) for name in Parts._fields[:3]])

    # Step 2: answer every other party's α with a γ, and multiply the γ's that come back.
    alphas, gamma_product = await exchange.finish()

    # Step 3: decrypt once, and commit to c and ĉ.
    def decrypt(part: Draws, rows: slice) -> tuple[Vector, Vector]:
        try:
            plaintexts = private.decrypt(gamma_product[rows])
        except ValueError:
            raise CheckFailed("some party sent a γ that is no ciphertext of this key.", check="decryption") from None
        return product_shares(part, slot_values(plaintexts, scheme))

    begin("decrypt")
    c, c_hat = map(Vector.concatenate, zip(*await progress.blockwise(everything, 0.4, decrypt), strict=True))
    begin("commit")
    products = await publish(session, "products", [draws.blind("c", c), draws.blind("c_hat", c_hat)])

    commitments = {party: Parts(*factors.by_party[party], *products.by_party[party]) for party in session.parties}
    sharings = Parts(*factors.sharings, *products.sharings)
    return Candidates(sharings, draws, keys, alphas, gamma_product, commitments, private)


@dataclass(repr=False)
class _Exchange:
    """The α's and γ's, a slice at a time. While one slice is answered, the last γ's and the next α's travel.

    No γ is sent before its α has been echoed: by the caller's next round for the first slice, by the α's that follow,
    or by a round of its own for the last.
    """

    session: Session
    keys: dict[int, PublicKey]
    own: Ciphertexts
    progress: _Progress
    slices: list[range]
    _alphas: list[dict[int, Ciphertexts]] = field(default_factory=list)
    _products: list[Ciphertexts] = field(default_factory=list)

    async def start(self) -> None:
        await self._accept({}, await self._swap_alphas(0))

    async def finish(self) -> tuple[dict[int, Ciphertexts], Ciphertexts]:
        """Every party's α's, and the products of the γ's that this party received."""
        session = self.session
        for index in range(len(self.slices)):
            begin("multiply")
            talking = asyncio.create_task(self._talk(index))
            try:
                answers = {peer: await self._answer(index, peer) for peer in session.peers}
                received = await talking
            finally:
                talking.cancel()
            for peer, answer in answers.items():
                session.channel.send(peer, "gamma", answer.to_bytes())
            await self._accept(*received)
        await self._accept(await self._receive_gammas(len(self.slices) - 1), {})

        alphas = {peer: Ciphertexts.concatenate([part.pop(peer) for part in self._alphas]) for peer in session.peers}
        return {session.party: self.own, **alphas}, Ciphertexts.concatenate(self._products)

    async def _answer(self, index: int, peer: int) -> Ciphertexts:
        alphas, first = self._alphas[index][peer], self.progress.rows(self.slices[index]).start

        def answer(part: Draws, rows: slice) -> Ciphertexts:
            return gamma(self.keys[peer], alphas[rows.start - first : rows.stop - first], part, peer)

        return Ciphertexts.concatenate(await self.progress.blockwise(self.slices[index], 1, answer))

    async def _talk(self, index: int) -> tuple[dict[int, bytes], dict[int, bytes]]:
        """The γ's of the slice before, and the α's of the slice after."""
        gammas = await self._receive_gammas(index - 1) if index else {}
        if index + 1 < len(self.slices):
            return gammas, await self._swap_alphas(index + 1)
        if index:
            await self.session.confirm()
        return gammas, {}

    async def _swap_alphas(self, index: int) -> dict[int, bytes]:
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
