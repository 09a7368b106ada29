"""Sketches, which tell in constant space whether an element depends on exactly one row.

The program is evaluated at a random point modulo a random prime, so equal expressions get equal values and terms that
cancel are gone. Beside each value go three directional derivatives. Along the k-th direction, a secret of row number i
moves by r·i^k, for a random r of its own. So an element whose derivative by row i is cᵢ has the moments

    mₖ = Σ cᵢ·i^k,    k = 0, 1, 2.

If just one cᵢ is not zero, then m₀·m₂ = m₁², and i = m₁/m₀. Otherwise that equation holds with a probability of about
2^−30 times the element's degree. This is the test for 1-sparse vectors from streaming algorithms. The prime and the
point are drawn afresh for each analysis, so the author of a program cannot aim at them.
"""

import secrets
import zlib
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from triplemint.online.disclosure.graph import GaveUp
from triplemint.online.io.shapes import Shape, padded_shape

Residues = NDArray[Any]
Flags = NDArray[Any]

# A sketch is an array of residues with one more axis in front, which holds these planes.
VALUE = 0
# The derivative along the recipient's own inputs.
OWN = 1
# The moments of all other secrets.
DEPENDS = slice(2, 5)
# The same for the value that passes through, when a secret bit only decides whether it does.
SHOWS = slice(5, 8)
PLANES = 8


def aligned(sketch: Residues, rank: int) -> Residues:
    """Add the axes that broadcasting would, behind the planes."""
    return sketch.reshape(len(sketch), *padded_shape(sketch.shape[1:], rank))


def is_zero(moments: Residues) -> Flags:
    return np.asarray(~moments.any(axis=0))


class Modulus:
    """Arithmetic on `uint64` arrays modulo a random prime below 2^31, so that a few products can be added."""

    def __init__(self) -> None:
        self.p = int(gmpy2.next_prime(2**30 + secrets.randbelow(2**30 - 2**10)))
        self._key = secrets.randbits(64)

    def hash(self, label: object, *arrays: Residues) -> Residues:
        """Apply a random function, which the label selects, element by element. No result is 0 or 1."""
        state: Any = np.uint64(self._key ^ zlib.crc32(repr(label).encode()))
        with np.errstate(over="ignore"):
            for array in arrays:
                state = (state ^ array) * np.uint64(0x9E3779B97F4A7C15)
                state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
                state = state ^ (state >> np.uint64(32))
        return np.asarray(state % np.uint64(self.p - 2) + np.uint64(2))

    def random(self, label: object, number: int, shape: Shape) -> Residues:
        """Return random residues that are the same whenever the label and the operation's number are."""
        start = number << 32
        return self.hash(label, np.arange(start, start + int(np.prod(shape)), dtype=np.uint64)).reshape(shape)

    def minus(self, a: Residues | int, b: Residues) -> Residues:
        return np.asarray((a + (self.p - b)) % self.p)

    def inverse(self, a: Residues) -> Residues:
        """Invert all elements with one exponentiation, by Montgomery's trick. Zero is treated as 1."""
        flat = np.maximum(a, 1).ravel()
        if flat.size <= 16:
            return np.array([pow(int(x), -1, self.p) for x in flat], np.uint64).reshape(a.shape)
        pairs = np.append(flat, np.ones(flat.size % 2, np.uint64)).reshape(-1, 2)
        inverses = self.inverse(pairs[:, 0] * pairs[:, 1] % self.p)[:, None] * pairs[:, ::-1] % self.p
        return inverses.ravel()[: flat.size].reshape(a.shape)

    def matmul(self, a: Residues, b: Residues) -> Residues:
        """Multiply in 16-bit halves, whose sums of up to 2^21 products are exact as floats."""
        left, right = ([(x >> 16).astype(float), (x & 0xFFFF).astype(float)] for x in (a, b))
        high, one, other, low = ((x @ y).astype(np.uint64) % self.p for x in left for y in right)
        return np.asarray((high * (2**32 % self.p) + ((one + other) << 16) + low) % self.p)

    def matrix_inverse(self, a: Residues) -> Residues:
        n = len(a)
        rows = np.concatenate([a, np.eye(n, dtype=np.uint64)], axis=1)
        for k in range(n):
            if not len(pivots := k + np.flatnonzero(rows[k:, k])):
                raise GaveUp
            rows[[k, pivots[0]]] = rows[[pivots[0], k]]
            pivot = rows[k] * pow(int(rows[k, k]), -1, self.p) % self.p
            rows = self.minus(rows, rows[:, k, None] * pivot % self.p)
            rows[k] = pivot
        return rows[:, n:]

    def moments(self, weights: Residues, rows: Residues | int) -> Residues:
        """Return the moments of elements that each depend on one row."""
        first = weights * rows % self.p
        return np.stack([weights, first, first * rows % self.p])

    def is_single(self, moments: Residues) -> Flags:
        m0, m1, m2 = moments
        return np.asarray((m0 != 0) & (m0 * m2 % self.p == m1 * m1 % self.p))

    def single_rows(self, moments: Residues) -> Residues:
        """Return the row of each element that depends on exactly one."""
        m0, m1, _ = moments.reshape(3, -1)[:, self.is_single(moments).ravel()]
        return np.asarray(m1 * self.inverse(m0) % self.p)
