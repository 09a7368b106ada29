"""All that one party draws for its candidates, expanded from one 32-byte seed a candidate.

Revealing a seed lets the others repeat the party's work on that candidate. It also proves the paper's range checks,
since no seed expands to a share of p or more, or to a mask of p³ or more.
"""

import os
from dataclasses import dataclass

import numpy as np

from triplemint.common.commitments import Shares, select_encoded
from triplemint.common.field import ELEMENT_BYTES, WIDE_BYTES, Indices, Vector, expand
from triplemint.common.session import Session
from triplemint.offline.modexp import Numbers
from triplemint.offline.paillier import Affine, Scheme

SEED_BYTES = 32
# A slot holds Σ (a_i·b_j + d) over at most 24 peers, which is below 2^761.
SLOT_BYTES = 96
# 2^756 < p³, and a uniform number of 756 bits is within 2^-125 of uniform below p³.
MASK_BITS = 756


def ciphertexts_per_candidate(scheme: Scheme) -> int:
    """One holds both slots if the key is large enough."""
    return 1 if scheme.plaintext_bytes > 2 * SLOT_BYTES else 2


def slot_values(plaintexts: Numbers, scheme: Scheme) -> tuple[Vector, Vector]:
    """The two slots of each candidate, mod p."""
    slots = plaintexts[:, : 2 * SLOT_BYTES // ciphertexts_per_candidate(scheme)].reshape(-1, 2, SLOT_BYTES)
    return Vector.reduce(slots[:, 0].tobytes(), SLOT_BYTES), Vector.reduce(slots[:, 1].tobytes(), SLOT_BYTES)


@dataclass(frozen=True, repr=False)
class Draws:
    """The draws of `party`. The `Numbers` have a row for each ciphertext."""

    session: Session
    scheme: Scheme
    security: int
    party: int
    seeds: bytes

    @classmethod
    def fresh(cls, session: Session, scheme: Scheme, security: int, count: int) -> "Draws":
        return cls(session, scheme, security, session.party, os.urandom(count * SEED_BYTES))

    def __len__(self) -> int:
        return len(self.seeds) // SEED_BYTES

    def __getitem__(self, key: slice | Indices) -> "Draws":
        return type(self)(self.session, self.scheme, self.security, self.party, select_encoded(self.seeds, key))

    def values(self, name: str) -> Vector:
        """The shares of "a", "a_hat" or "b"."""
        return Vector.reduce(self._stream(WIDE_BYTES, name), WIDE_BYTES)

    def blind(self, name: str, values: Vector) -> Shares:
        return Shares(values, self.values(f"{name}/rho1"), self.values(f"{name}/rho2"))

    def plaintexts(self) -> Numbers:
        """a + 2^768·â."""
        slots = np.zeros((len(self), 2, SLOT_BYTES), np.uint8)
        slots[:, 0, :ELEMENT_BYTES] = as_numbers(self.values("a"))
        slots[:, 1, :ELEMENT_BYTES] = as_numbers(self.values("a_hat"))
        return slots.reshape(-1, 2 * SLOT_BYTES // self._width)

    def nonces(self) -> Numbers:
        return self._numbers(self._width, self.scheme.nonce_bits, "nonce")

    def factors(self) -> Numbers:
        """b."""
        return np.repeat(as_numbers(self.values("b")), self._width, axis=0)

    def masks(self, receiver: int) -> Numbers:
        """d + 2^768·d̂, for the γ that goes to `receiver`."""
        slots = np.zeros((2 * len(self), SLOT_BYTES), np.uint8)
        masks = self._numbers(2, MASK_BITS, "mask", receiver)
        slots[:, : masks.shape[1]] = masks
        return slots.reshape(-1, 2 * SLOT_BYTES // self._width)

    def blindings(self, receiver: int) -> Numbers:
        """r′, for the γ that goes to `receiver`."""
        return self._numbers(self._width, self.scheme.blinding_bits(self.security), "blinding", receiver)

    def affine(self, receiver: int) -> Affine:
        """All that goes into the γ for `receiver`."""
        return self.factors(), self.masks(receiver), self.blindings(receiver)

    @property
    def _width(self) -> int:
        return ciphertexts_per_candidate(self.scheme)

    def _numbers(self, each: int, bits: int, *purpose: str | int) -> Numbers:
        width = -(-bits // 8)
        rows = np.frombuffer(self._stream(each * width, *purpose), np.uint8).reshape(-1, width).copy()
        rows[:, -1] &= 0xFF >> (8 * width - bits)
        return rows

    def _stream(self, width: int, *purpose: str | int) -> bytes:
        return expand(self.session.digest("candidate", self.party, *purpose), self.seeds, width)


def as_numbers(values: Vector) -> Numbers:
    return np.frombuffer(values.to_bytes(), np.uint8).reshape(-1, ELEMENT_BYTES)
