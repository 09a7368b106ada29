"""One batch of `paillier` stock: additive shares, secure against semi-honest parties only. Nothing is checked.

A triple is TripleGen without â or commitments:

    α_i  = Enc_i(a_i)
    γ_ij = α_i^(b_j) · Enc_i(d)
    c_i  = a_i·b_i + Dec_i(Π_j γ_ij) − Σ (i's own masks)
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import reduce

from triplemint.common.algebra.field import Vector, random_vector, total
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession, decode
from triplemint.common.stock import MAX_SECURITY, Kind
from triplemint.offline.batch import Batch
from triplemint.offline.modexp import Numbers
from triplemint.offline.orlandi.seeds import MASK_BITS, SLOT_BYTES, as_numbers, random_numbers
from triplemint.offline.paillier.scheme import Ciphertexts, PrivateKey, PublicKey
from triplemint.offline.plan import MAX_PLAIN_BATCH_ITEMS, JobSpec
from triplemint.offline.unauthenticated.pipeline import pass_turn, send_to_all
from triplemint.offline.unauthenticated.random_bits import HALF, half_signs
from triplemint.offline.unauthenticated.slices import CONCURRENT_SLICES, in_slices

SLICE_ITEMS = 1024
# The γ's that one party computes in a batch: enough that making its key pair hardly counts.
_BATCH_GAMMAS = 32_768


def largest_batch(spec: JobSpec, parties: int) -> int:
    return MAX_PLAIN_BATCH_ITEMS if spec.kind == "random" else _BATCH_GAMMAS // (parties - 1)


def security_bits(spec: JobSpec) -> int:
    """Return the statistical security of a batch, which is that of the blinding in its γ's. Randoms need none."""
    return MAX_SECURITY if spec.kind == "random" else spec.security


def backlog(batch: Batch, parties: int) -> int:
    """Bound the bytes that an honest peer sends ahead of this party: two rounds of each slice in progress."""
    return 2**16 + CONCURRENT_SLICES * 2 * SLICE_ITEMS * batch.scheme.ciphertext_bytes


async def make_batch(session: ProtocolSession, batch: Batch) -> bytes:
    return await _MAKERS[batch.spec.kind](session, batch)


@dataclass(frozen=True, repr=False)
class Multiplier:
    """A key pair that lives for one batch, and the peers' public keys."""

    session: ProtocolSession
    security: int
    private: PrivateKey
    keys: dict[int, PublicKey]

    @classmethod
    async def start(cls, session: ProtocolSession, batch: Batch) -> "Multiplier":
        private = await asyncio.to_thread(PrivateKey.generate, batch.scheme)
        sent = await session.exchange("key", private.public.to_bytes())
        keys = {j: decode(lambda data: PublicKey.from_bytes(batch.scheme, data), j, sent[j]) for j in session.peers}
        return cls(session, batch.spec.security, private, keys)

    async def triples(self, count: int) -> list[Vector]:
        session, own = self.session, self.private.public
        a, b = random_vector(count), random_vector(count)
        c = a * b

        # Step 1: send α to all.
        alpha = await asyncio.to_thread(
            self.private.encrypt, as_numbers(a), random_numbers(count, own.scheme.nonce_bits)
        )
        for peer in session.peers:
            session.channel.send(peer, "alpha", alpha.to_bytes())
        await pass_turn()

        # Step 2: answer every other party's α with a γ.
        for peer, key in self.keys.items():
            theirs = await self._receive(peer, "alpha", key, count)
            d, blinding = (
                random_numbers(count, MASK_BITS),
                random_numbers(count, key.scheme.blinding_bits(self.security)),
            )
            gamma = await asyncio.to_thread(key.affine, theirs, as_numbers(b), d, blinding)
            session.channel.send(peer, "gamma", gamma.to_bytes())
            c -= _as_elements(d)
        await pass_turn()

        # Step 3: multiply the γ's, and decrypt once.
        gammas = [await self._receive(peer, "gamma", own, count) for peer in session.peers]
        return [a, b, c + await asyncio.to_thread(self._decrypt_sum, gammas)]

    async def bits(self, count: int) -> list[Vector]:
        """Make triples, and spend each on one bit."""
        session = self.session
        a, b, c = await self.triples(count)

        difference = total(await send_to_all(session, "difference", a - b))
        squares = total(await send_to_all(session, "square", c + a * difference))

        signs = await half_signs(session, a, squares)
        return [signs + HALF if session.party == 1 else signs]

    async def _receive(self, sender: int, kind: str, key: PublicKey, count: int) -> Ciphertexts:
        data = await self.session.channel.receive(sender, kind, count * key.scheme.ciphertext_bytes)
        return await asyncio.to_thread(decode, key.ciphertexts, sender, data)

    def _decrypt_sum(self, gammas: list[Ciphertexts]) -> Vector:
        product = reduce(self.private.public.add, gammas)
        try:
            plaintexts = self.private.decrypt(product)
        except ValueError:
            raise CheckFailed("some party sent a γ that is no ciphertext of this key.", check="decryption") from None
        return _as_elements(plaintexts[:, :SLOT_BYTES])


def _as_elements(numbers: Numbers) -> Vector:
    return Vector.reduce(numbers.tobytes(), numbers.shape[1])


async def _make_triples(session: ProtocolSession, batch: Batch) -> bytes:
    return await in_slices(session, batch, SLICE_ITEMS, (await Multiplier.start(session, batch)).triples)


async def _make_bits(session: ProtocolSession, batch: Batch) -> bytes:
    return await in_slices(session, batch, SLICE_ITEMS, (await Multiplier.start(session, batch)).bits)


async def _make_randoms(session: ProtocolSession, batch: Batch) -> bytes:
    async def draw(count: int) -> list[Vector]:
        return [random_vector(count)]

    return await in_slices(session, batch, batch.plan.outputs, draw)


_MAKERS: dict[Kind, Callable[[ProtocolSession, Batch], Awaitable[bytes]]] = {
    "triple": _make_triples,
    "bit": _make_bits,
    "random": _make_randoms,
}
