"""The `gmpy2` kernel, which implements the interface of `_modexp` on GMP, one number at a time.

A variable base goes through GMP's `mpz_powm_sec`. A fixed base has the tables of the `portable` kernel, since indexing
one from Python would leak the exponent. The products and reductions around the powers are GMP's ordinary ones, and are
not constant-time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import gmpy2

from triplemint.offline import _modexp

# Little-endian rows and their width. A single row stands for every row of the batch.
Rows = tuple[bytes, int]
Pairs = Sequence[tuple[Rows, Rows]]

_ONE = gmpy2.mpz(1)


class Ring:
    """The integers modulo `modulus`, or modulo its square. Results are rows of `width` bytes."""

    def __init__(self, modulus: bytes, squared: bool, width: int) -> None:
        self._arguments = modulus, squared, width
        self._root = gmpy2.mpz.from_bytes(modulus, "little")
        self._modulus = self._root ** (2 if squared else 1)
        self.width = width

    def dot(self, count: int, terms: Pairs) -> bytearray:
        sums = [0] * count
        for left, right in terms:
            sums = [s + a * b for s, a, b in zip(sums, _unpack(left, count), _unpack(right, count), strict=True)]
        return self._pack(sums)

    def partial_products(self, count: int, factors: Rows) -> bytearray:
        return self._pack([reduce(lambda product, x: product * x % self._modulus, _unpack(factors, count), _ONE)])

    def power_product(self, count: int, factor: Rows | None, powers: Pairs, shift: Rows | None = None) -> bytearray:
        products = _unpack(factor, count) if factor else [_ONE] * count
        if shift:
            products = [x * (1 + s * self._root) for x, s in zip(products, _unpack(shift, count), strict=True)]
        # The context belongs to this thread, and is restored on leaving.
        with gmpy2.context(allow_release_gil=True):
            for bases, exponents in powers:
                rows = zip(products, _unpack(bases, count), _unpack(exponents, count), strict=True)
                products = [product * self._power(base, exponent) for product, base, exponent in rows]
        return self._pack(products)

    def comb(self, base: bytes, exponent_width: int, inverse: bytes | None = None) -> "Comb":
        return Comb(self, _modexp.Ring("portable", *self._arguments).comb(base, exponent_width, inverse))

    def _power(self, base: Any, exponent: Any) -> Any:
        # GMP leaves a zero exponent undefined.
        return gmpy2.powmod_sec(base, exponent, self._modulus) if exponent else 1

    def _pack(self, values: Iterable[Any]) -> bytearray:
        return bytearray().join((value % self._modulus).to_bytes(self.width, "little") for value in values)


@dataclass(frozen=True, repr=False)
class Comb:
    """A fixed base's tables."""

    ring: Ring
    tables: _modexp.Comb

    def power_product(
        self, count: int, factor: Rows | None, powers: Pairs, exponents: Rows, shift: Rows | None = None
    ) -> bytearray:
        fixed = self.tables.power_product(count, factor, [], exponents, shift)
        return self.ring.power_product(count, (bytes(fixed), self.ring.width), powers)


def _unpack(rows: Rows, count: int) -> list[Any]:
    data, width = rows
    if len(data) == width:
        return [gmpy2.mpz.from_bytes(data, "little")] * count
    return [gmpy2.mpz.from_bytes(data[row * width : (row + 1) * width], "little") for row in range(count)]
