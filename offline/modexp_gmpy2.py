"""The portable kernel: the interface of `_modexp`, one number at a time on gmpy2.

Every power goes through GMP's `mpz_powm_sec`, so there are no tables for a fixed base: indexing one would show the
exponent. The products and reductions around the powers are GMP's ordinary ones, and are not constant-time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import gmpy2

# Little-endian rows and their width. A single row stands for every row of the batch.
Rows = tuple[bytes, int]


class Ring:
    """The integers modulo `modulus`, or modulo its square. Results are rows of `width` bytes."""

    def __init__(self, modulus: bytes, squared: bool, width: int) -> None:
        self._modulus = gmpy2.mpz.from_bytes(modulus, "little") ** (2 if squared else 1)
        self._width = width

    def dot(self, count: int, terms: Sequence[tuple[Rows, Rows]]) -> bytearray:
        sums = [0] * count
        for left, right in terms:
            sums = [s + a * b for s, a, b in zip(sums, _unpack(left, count), _unpack(right, count), strict=True)]
        return self._pack(sums)

    def power_product(self, count: int, factor: Rows, powers: Sequence[tuple[Rows, Rows]]) -> bytearray:
        products = _unpack(factor, count)
        # The context belongs to this thread, and is restored on leaving.
        with gmpy2.context(allow_release_gil=True):
            for bases, exponents in powers:
                rows = zip(products, _unpack(bases, count), _unpack(exponents, count), strict=True)
                products = [product * self._power(base, exponent) for product, base, exponent in rows]
        return self._pack(products)

    def comb(self, base: bytes, exponent_width: int) -> "Comb":
        return Comb(self, base)

    def _power(self, base: Any, exponent: Any) -> Any:
        # GMP leaves a zero exponent undefined.
        return gmpy2.powmod_sec(base, exponent, self._modulus) if exponent else 1

    def _pack(self, values: Iterable[Any]) -> bytearray:
        return bytearray().join((value % self._modulus).to_bytes(self._width, "little") for value in values)


@dataclass(frozen=True, repr=False)
class Comb:
    """A fixed base, raised like any other."""

    ring: Ring
    base: bytes

    def power_product(
        self, count: int, factor: Rows, powers: Sequence[tuple[Rows, Rows]], exponents: Rows
    ) -> bytearray:
        return self.ring.power_product(count, factor, [*powers, ((self.base, len(self.base)), exponents)])


def _unpack(rows: Rows, count: int) -> list[Any]:
    data, width = rows
    if len(data) == width:
        return [gmpy2.mpz.from_bytes(data, "little")] * count
    return [gmpy2.mpz.from_bytes(data[row * width : (row + 1) * width], "little") for row in range(count)]
