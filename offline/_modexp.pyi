from collections.abc import Sequence
from typing import final

# Little-endian rows and their width. A single row stands for every row of the batch.
_Rows = tuple[bytes, int]
_Pairs = Sequence[tuple[_Rows, _Rows]]

def supports(kernel: str) -> bool:
    """Return whether this processor has the instructions of `kernel`."""

def multiplications() -> int:
    """Return how many products of two vectors of limbs this process has made, for tests."""

@final
class Ring:
    """The integers modulo `modulus`, or modulo its square. Results are rows of `width` bytes, which must hold them."""

    def __new__(cls, kernel: str, modulus: bytes, squared: bool, width: int) -> Ring: ...
    def dot(self, count: int, terms: _Pairs) -> bytearray: ...
    def partial_products(self, count: int, factors: _Rows) -> bytearray:
        """Return a few rows whose product is that of all the factors."""

    def power_product(self, count: int, factor: _Rows | None, powers: _Pairs, shift: _Rows | None = None) -> bytearray:
        """Return factor · (1 + shift·modulus) · Π base^exponent."""

    def comb(self, base: bytes, exponent_width: int, inverse: bytes | None = None) -> Comb:
        """Build a base's tables. Its `inverse` modulo `modulus` makes them faster modulo the square."""

@final
class Comb:
    """A fixed base's tables."""

    def power_product(
        self, count: int, factor: _Rows | None, powers: _Pairs, exponents: _Rows, shift: _Rows | None = None
    ) -> bytearray: ...
