"""TripleGen for one block: shares of random polynomials A and B of m coefficients, and of C = A·B, if all are honest.

Party i lifts its shares to the integers, and broadcasts two Ring-LWE encodings of them, mod q:

    Ã_i = A_i + p·e_i        L_i = a·s_i + Ã_i
    B̃_i = B_i + p·t_i        R_i = a·B̃_i + p·f_i

It then computes h_ij = B̃_i·L_j − s_i·R_j for each peer j. The terms in a cancel in h_ij + h_ji, and what is left is so
far below q that the two centred halves add up to it over the integers. Mod p that sum is A_i·B_j + A_j·B_i.

Nothing here checks that a peer's encodings are well formed. TripleTest and distillation deal with those that are not.
"""

import asyncio
import os
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

from triplemint.common.algebra.field import Vector, random_vector
from triplemint.common.algebra.ring import RingElement, SmallPolynomial
from triplemint.common.mpc.session import ProtocolSession, decode
from triplemint.offline.orlandi.seeds import SEED_BYTES
from triplemint.offline.profiling import begin

T = TypeVar("T")

# C has 2m − 1 coefficients, and must fit in the ring.
MAX_LENGTH = RingElement.DEGREE // 2
ENCODING_BYTES = 2 * RingElement.BYTES


class Polynomials(NamedTuple, Generic[T]):
    """Something about each of A, B and C."""

    a: T
    b: T
    c: T


@dataclass(frozen=True, repr=False)
class Secrets:
    """What a party draws for one block, and must never use for another. The small ones fill all N coefficients."""

    a: Vector
    b: Vector
    s: SmallPolynomial
    t: SmallPolynomial
    e: SmallPolynomial
    f: SmallPolynomial

    @classmethod
    def draw(cls, m: int) -> Self:
        s, t = (SmallPolynomial.ternary(bytes(32), os.urandom(SEED_BYTES)) for _ in range(2))
        e, f = (SmallPolynomial.noise(bytes(32), os.urandom(SEED_BYTES)) for _ in range(2))
        return cls(random_vector(m), random_vector(m), s, t, e, f)


class Multiplier:
    """One party's computations for one block, whose public ring element is `public`."""

    def __init__(self, public: RingElement, secrets: Secrets) -> None:
        self._count = 2 * len(secrets.a) - 1
        self._s = RingElement.of(secrets.s)
        self._b = RingElement.lift(secrets.b, secrets.t)
        a, p_f = RingElement.lift(secrets.a, secrets.e), RingElement.lift(Vector.zeros(0), secrets.f)
        self.encodings = (public * self._s + a).to_bytes() + (public * self._b + p_f).to_bytes()
        self.own_product = (a * self._b).centred_mod_p(self._count)

    def cross_product(self, left: RingElement, right: RingElement) -> Vector:
        """Return h_ij mod p, from a peer's L and R. It is centred by itself, as the lift needs exactly two shares."""
        return (self._b * left - self._s * right).centred_mod_p(self._count)


async def triple_gen(session: ProtocolSession, block: int, m: int) -> Polynomials[Vector]:
    """Return this party's shares of the coefficients. Only the next round confirms that all saw the same encodings."""

    def encode() -> tuple[Secrets, Multiplier]:
        secrets = Secrets.draw(m)
        public = RingElement.vartime_uniform(session.digest("lattice-public", block), session.id)
        return secrets, Multiplier(public, secrets)

    # Step 1: broadcast L and R.
    begin("encode")
    secrets, multiplier = await asyncio.to_thread(encode)
    begin("receive")
    received = await session.exchange("encodings", multiplier.encodings)

    # Step 2: C_i = A_i·B_i + Σ_j h_ij.
    def cross_product(peer: int) -> Vector:
        return multiplier.cross_product(*decode(_read_encodings, peer, received.pop(peer)))

    begin("multiply")
    c = multiplier.own_product
    for peer in session.peers:
        c += await asyncio.to_thread(cross_product, peer)
    return Polynomials(secrets.a, secrets.b, c)


def _read_encodings(data: bytes) -> tuple[RingElement, RingElement]:
    return RingElement.from_bytes(data[: RingElement.BYTES]), RingElement.from_bytes(data[RingElement.BYTES :])
