"""A party's randomness for its candidates, expanded from one 32-byte seed for each candidate.

Revealing a seed lets the others repeat the party's work on that candidate. It also proves the paper's range checks,
since no seed expands to a share of p or more, or to a mask of p³ or more.
"""

import os
from dataclasses import dataclass

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, WIDE_BYTES, Indices, Vector, expand
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import Shares, select_encoded
from triplemint.offline.modexp import Numbers
from triplemint.offline.paillier.scheme import Affine, Scheme

SEED_BYTES = 32
# A slot holds Σ (a_i·b_j + d) over at most 24 peers, which is below 2^761.
SLOT_BYTES = 96
# 2^756 < p³, and a uniform number of 756 bits is within 2^-125 of uniform below p³.
MASK_BITS = 756


def ciphertexts_per_candidate(scheme: Scheme) -> int:
    """Return 1 if the key is large enough for a plaintext to hold both slots, and otherwise 2."""
    return 1 if scheme.plaintext_bytes > 2 * SLOT_BYTES else 2


def slot_values(plaintexts: Numbers, scheme: Scheme) -> tuple[Vector, Vector]:
    """Return the two slots of each candidate, mod p."""
    slots = plaintexts[:, : 2 * SLOT_BYTES // ciphertexts_per_candidate(scheme)].reshape(-1, 2, SLOT_BYTES)
    return Vector.reduce(slots[:, 0].tobytes(), SLOT_BYTES), Vector.reduce(slots[:, 1].tobytes(), SLOT_BYTES)


@dataclass(frozen=True, repr=False)
class SeededRandomness:
    """The randomness of `party`. Methods that return `Numbers` give one row for each ciphertext."""

    session: ProtocolSession
    scheme: Scheme
    security: int
    party: int
    seeds: bytes

    @classmethod
    def fresh(cls, session: ProtocolSession, scheme: Scheme, security: int, count: int) -> "SeededRandomness":
        return cls(session, scheme, security, session.party, os.urandom(count * SEED_BYTES))

    def __len__(self) -> int:
        return len(self.seeds) // SEED_BYTES

    def __getitem__(self, key: slice | Indices) -> "SeededRandomness":
        return type(self)(self.session, self.scheme, self.security, self.party, select_encoded(self.seeds, key))

    def values(self, name: str) -> Vector:
        """Return the shares of "a", "a_hat" or "b"."""
        return Vector.reduce(self._stream(WIDE_BYTES, name), WIDE_BYTES)

    def blind(self, name: str, values: Vector) -> Shares:
        return Shares(values, self.values(f"{name}/rho1"), self.values(f"{name}/rho2"))

    def plaintexts(self) -> Numbers:
        """Return a + 2^768·â."""
        slots = np.zeros((len(self), 2, SLOT_BYTES), np.uint8)
        slots[:, 0, :ELEMENT_BYTES] = as_numbers(self.values("a"))
        slots[:, 1, :ELEMENT_BYTES] = as_numbers(self.values("a_hat"))
        return slots.reshape(-1, 2 * SLOT_BYTES // self._width)

    def nonces(self) -> Numbers:
        return self._numbers(self._width, self.scheme.nonce_bits, "nonce")

    def factors(self) -> Numbers:
        """Return b."""
        return np.repeat(as_numbers(self.values("b")), self._width, axis=0)

    def masks(self, receiver: int) -> Numbers:
        """Return the masks d + 2^768·d̂, for the γ that goes to `receiver`."""
        slots = np.zeros((2 * len(self), SLOT_BYTES), np.uint8)
        masks = self._numbers(2, MASK_BITS, "mask", receiver)
        slots[:, : masks.shape[1]] = masks
        return slots.reshape(-1, 2 * SLOT_BYTES // self._width)

    def blindings(self, receiver: int) -> Numbers:
        """Return the blinding exponents r′, for the γ that goes to `receiver`."""
        return self._numbers(self._width, self.scheme.blinding_bits(self.security), "blinding", receiver)

    def affine(self, receiver: int) -> Affine:
        """Return all the secret inputs of the γ for `receiver`."""
        return self.factors(), self.masks(receiver), self.blindings(receiver)

    @property
    def _width(self) -> int:
        return ciphertexts_per_candidate(self.scheme)

    def _numbers(self, each: int, bits: int, *purpose: str | int) -> Numbers:
        return _truncated(self._stream(each * -(-bits // 8), *purpose), bits)

    def _stream(self, width: int, *purpose: str | int) -> bytes:
        return expand(self.session.digest("candidate", self.party, *purpose), self.seeds, width)


def as_numbers(values: Vector) -> Numbers:
    return np.frombuffer(values.to_bytes(), np.uint8).reshape(-1, ELEMENT_BYTES)


def random_numbers(count: int, bits: int) -> Numbers:
    """Draw `count` uniform numbers below 2^bits."""
    return _truncated(expand(bytes(32), os.urandom(SEED_BYTES), count * -(-bits // 8)), bits)


def _truncated(stream: bytes, bits: int) -> Numbers:
    rows = np.frombuffer(stream, np.uint8).reshape(-1, -(-bits // 8)).copy()
    rows[:, -1] &= 0xFF >> -bits % 8
    return rows
