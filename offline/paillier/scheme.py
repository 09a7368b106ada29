"""Paillier encryption of batches, in two variants.

    main:      Enc(m; r) = (1 + mN) · r^N  mod N²
    subgroup:  Enc(m; r) = (1 + mN) · h^r  mod N², where h has the secret order u_P · u_Q

Encryption is a function of its arguments, so that a revealed seed lets anyone repeat it. Plaintexts, factors and
nonces may have any width, and none is truncated. Invalid bytes from a peer raise `ValueError`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from triplemint.common.errors import InvalidInput
from triplemint.offline.modexp import FixedBase, Modulus, Numbers, select_kernel, to_numbers, vartime_all_below
from triplemint.offline.paillier.keygen import Factor, vartime_main_factors, vartime_subgroup_factors

Variant = Literal["subgroup", "main"]
# The factors, plaintexts and nonces of `PublicKey.affine`.
Affine = tuple[Numbers, Numbers, Numbers]

MIN_BITS = 1024
MAX_BITS = 4096
FACTOR_BITS = 253


@dataclass(frozen=True)
class Scheme:
    """A variant and a size of N, which all parties share, and a kernel, which is each party's own choice."""

    variant: Variant = "subgroup"
    bits: int = 2048
    kernel: str = "auto"

    def __post_init__(self) -> None:
        if self.variant not in get_args(Variant):
            raise InvalidInput(f'There is no Paillier variant called "{self.variant}".', hint="Use subgroup or main.")
        if not MIN_BITS <= self.bits <= MAX_BITS or self.bits % 8:
            raise InvalidInput(
                f"A Paillier key cannot have {self.bits} bits.",
                hint=f"Use a multiple of 8 from {MIN_BITS} to {MAX_BITS}, such as 2048.",
            )

    @property
    def plaintext_bytes(self) -> int:
        return self.bits // 8

    @property
    def ciphertext_bytes(self) -> int:
        return 2 * self.plaintext_bytes

    @property
    def key_bytes(self) -> int:
        """A public key is N and then, in the subgroup variant, h."""
        return self.plaintext_bytes + (self.ciphertext_bytes if self.variant == "subgroup" else 0)

    @property
    def nonce_bits(self) -> int:
        """The length of an encryption's nonce: ℓ, or in the main variant enough to be uniform modulo N."""
        if self.variant == "main":
            return self.bits + 128
        return 320 if self.bits <= 1024 else 448 if self.bits <= 2048 else 512

    def blinding_bits(self, security: int) -> int:
        """Return the length of `affine`'s nonce, which must mask a nonce times a factor in up to 2^24 ciphertexts."""
        if self.variant == "main":
            return self.nonce_bits
        return self.nonce_bits + FACTOR_BITS + security + 24


class Ciphertexts:
    """Ciphertexts that were made here or have passed `PublicKey.ciphertexts`."""

    def __init__(self, rows: Numbers) -> None:
        self._rows = rows

    @classmethod
    def concatenate(cls, parts: Sequence["Ciphertexts"]) -> Self:
        rows = [part._rows for part in parts if len(part)]
        return cls(np.concatenate(rows) if rows else np.empty((0, 0), np.uint8))

    def to_bytes(self) -> bytes:
        return self._rows.tobytes()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Ciphertexts":
        rows = self._rows[index]
        if rows.ndim != 2:
            raise TypeError("ciphertexts are selected by a slice or a one-dimensional array")
        return Ciphertexts(rows)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ciphertexts):
            return NotImplemented
        return len(self) == len(other) and self.to_bytes() == other.to_bytes()

    def __repr__(self) -> str:
        return f"<{len(self)} ciphertexts>"


class PublicKey:
    """N, and h in the subgroup variant. Nothing here relies on their being well formed."""

    def __init__(self, scheme: Scheme, n: int, h: int | None = None) -> None:
        if n.bit_length() != scheme.bits or n % 2 == 0:
            raise ValueError(f"a Paillier modulus must be odd and have exactly {scheme.bits} bits")
        if (h is None) != (scheme.variant == "main"):
            raise ValueError("a Paillier key has an h in the subgroup variant, and only there")
        if h is not None and not 0 < h < n * n:
            raise ValueError("the h of a Paillier key must lie between 0 and N²")
        self.scheme, self.n, self.h = scheme, n, h
        kernel = select_kernel(scheme.kernel)
        self._mod_n = Modulus(n, kernel)
        self._mod_n2 = Modulus(n, kernel, squared=True)
        self._h = None if h is None else FixedBase(self._mod_n2, h)

    @classmethod
    def from_bytes(cls, scheme: Scheme, data: bytes) -> Self:
        if len(data) != scheme.key_bytes:
            raise ValueError(f"a Paillier key must have {scheme.key_bytes} bytes, not {len(data)}")
        n, h = data[: scheme.plaintext_bytes], data[scheme.plaintext_bytes :]
        return cls(scheme, int.from_bytes(n, "little"), int.from_bytes(h, "little") if h else None)

    def to_bytes(self) -> bytes:
        h = b"" if self.h is None else self.h.to_bytes(self.scheme.ciphertext_bytes, "little")
        return self.n.to_bytes(self.scheme.plaintext_bytes, "little") + h

    def ciphertexts(self, data: bytes) -> Ciphertexts:
        """Decode a peer's ciphertexts. They must be whole rows, each below N² and prime to N."""
        width = self.scheme.ciphertext_bytes
        if len(data) % width:
            raise ValueError(f"{len(data)} bytes are not a whole number of {width}-byte ciphertexts")
        rows = np.frombuffer(bytes(data), np.uint8).reshape(-1, width)
        if not vartime_all_below(rows, self.n**2):
            raise ValueError("a ciphertext is not below N²")
        if math.gcd(self._mod_n.product(rows), self.n) != 1:
            raise ValueError("a ciphertext is not prime to N")
        return Ciphertexts(rows)

    def encrypt(self, plaintexts: Numbers, nonces: Numbers) -> Ciphertexts:
        return self._encrypt_times(plaintexts, nonces)

    def affine(self, c: Ciphertexts, factors: Numbers, plaintexts: Numbers, nonces: Numbers) -> Ciphertexts:
        """Return c^factor · Enc(plaintext; nonce), which decrypts to Dec(c) · factor + plaintext modulo N."""
        return self._encrypt_times(plaintexts, nonces, (c._rows, factors))

    def add(self, a: Ciphertexts, b: Ciphertexts) -> Ciphertexts:
        """Return ciphertexts of the sums modulo N, with no fresh randomness."""
        return Ciphertexts(self._mod_n2.multiply(a._rows, b._rows))

    def _encrypt_times(self, plaintexts: Numbers, nonces: Numbers, *powers: tuple[Numbers, Numbers]) -> Ciphertexts:
        if self._h is None:
            # r^N mod N² depends only on r mod N, so the nonce needs no reduction.
            return Ciphertexts(self._mod_n2.power_product((nonces, self.n), *powers, shift=plaintexts))
        return Ciphertexts(self._h.power_product(nonces, *powers, shift=plaintexts))

    def __repr__(self) -> str:
        return f"<Paillier public key: {self.scheme.variant}, {self.scheme.bits} bits>"


class PrivateKey:
    """A key pair. Its owner works modulo P² and Q², and joins the halves by the Chinese remainder theorem."""

    def __init__(self, scheme: Scheme, p: Factor, q: Factor) -> None:
        kernel = select_kernel(scheme.kernel)
        self._p, self._q = _Half(p, q.prime, kernel), _Half(q, p.prime, kernel)
        n = p.prime * q.prime
        h = None if p.h is None or q.h is None else (p.h * self._p.lift + q.h * self._q.lift) % (n * n)
        self.public = PublicKey(scheme, n, h)

    @classmethod
    def generate(cls, scheme: Scheme) -> Self:
        if scheme.variant == "main":
            return cls(scheme, *vartime_main_factors(scheme.bits))
        return cls(scheme, *vartime_subgroup_factors(scheme.bits, scheme.nonce_bits))

    def encrypt(self, plaintexts: Numbers, nonces: Numbers) -> Ciphertexts:
        """Return the same bytes as `public.encrypt`, faster."""
        halves = [(half.encrypt(plaintexts, nonces), half.lift) for half in (self._p, self._q)]
        return Ciphertexts(self.public._mod_n2.dot(*halves))

    def sum_of_affines(self, plaintexts: Numbers, nonces: Numbers, terms: Sequence[Affine]) -> Ciphertexts:
        """Return the sum of `public.affine(encrypt(plaintexts, nonces), *term)`, at the cost of one encryption.

        That sum encrypts Σ (m·b + d). Its nonce is Σ (r·b + r′), or in the main variant Π r^b·r′.
        """
        mod_n = self.public._mod_n
        sums = mod_n.dot(*(pair for b, d, _ in terms for pair in ((plaintexts, b), (d, 1))))
        if self.public.h is None:
            joined = mod_n.power_product(*(pair for b, _, blinding in terms for pair in ((nonces, b), (blinding, 1))))
        else:
            mod_order = Modulus(self._p.factor.order * self._q.factor.order, select_kernel(self.public.scheme.kernel))
            joined = mod_order.dot(*(pair for b, _, blinding in terms for pair in ((nonces, b), (blinding, 1))))
        return self.encrypt(sums, joined)

    def decrypt(self, c: Ciphertexts) -> Numbers:
        """Return the plaintexts, each `plaintext_bytes` wide.

        One ciphertext outside the key's subgroup fails the batch. All the work is done first, and the error is
        always the same, since which row or which prime failed would tell the sender about the key.
        """
        (x_p, invalid_p), (x_q, invalid_q) = self._p.unblind(c._rows), self._q.unblind(c._rows)
        plaintexts = self.public._mod_n.dot((x_p, self._p.decode), (x_q, self._q.decode))
        if invalid_p | invalid_q:
            raise ValueError("a ciphertext was not made with this key")
        return plaintexts

    def __repr__(self) -> str:
        return f"<Paillier private key: {self.public.scheme.variant}, {self.public.scheme.bits} bits>"


class _Half:
    """The key owner's arithmetic modulo P², where Q is the other prime."""

    def __init__(self, factor: Factor, q: int, kernel: str) -> None:
        p = factor.prime
        self.factor, self._q = factor, q
        self._mod_p = Modulus(p, kernel)
        self._mod_p2 = Modulus(p, kernel, squared=True)
        self._subgroup = (
            None if factor.h is None else (FixedBase(self._mod_p2, factor.h), Modulus(factor.order, kernel))
        )

        # L(x) = (x − 1)/P is exact and below P, so it is a product with 1/P modulo any larger number prime to P.
        # The kernels need that number to be odd, and 2^|P| + 1 lies strictly between P and 2P.
        above = (1 << p.bit_length()) + 1
        self._mod_above = Modulus(above, kernel)
        self._inverse = pow(p, -1, above)
        self._minus_inverse = above - self._inverse

        # The CRT coefficient, which is 1 modulo P² and 0 modulo Q².
        self.lift = q * q * pow(q * q, -1, p * p)
        # This factor takes m · order · Q modulo P to the number that is m modulo P and 0 modulo Q.
        self.decode = q * pow(factor.order * q * q, -1, p)

    def encrypt(self, plaintexts: Numbers, nonces: Numbers) -> Numbers:
        p = self.factor.prime
        shift = self._mod_p.multiply(plaintexts, self._q)
        if self._subgroup is None:
            # r^N = (r^Q)^P, and a P-th power modulo P² depends only on its base modulo P.
            return self._mod_p2.power_product((self._mod_p.power_product((nonces, self._q)), p), shift=shift)
        h, mod_order = self._subgroup
        return h.power_product(mod_order.reduce(nonces), shift=shift)

    def unblind(self, rows: Numbers) -> tuple[Numbers, int]:
        """Return L(c^order) = m · order · Q modulo P, and a number that is zero if every c^order was 1 modulo P."""
        x = self._mod_p2.power_product((rows, self.factor.order))
        invalid = np.bitwise_or.reduce(self._mod_p.reduce(x) ^ to_numbers([1], self._mod_p.width), axis=None)
        return self._mod_above.dot((x, self._inverse), (self._minus_inverse, 1)), int(invalid)
