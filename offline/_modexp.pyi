from collections.abc import Sequence
from typing import final

# Little-endian rows and their width. A single row stands for every row of the batch.
_Rows = tuple[bytes, int]
_Pairs = Sequence[tuple[_Rows, _Rows]]

# A scalar has PLACES signed digits of DIGIT_BITS bits.
DIGIT_BITS: int
PLACES: int

def supports(kernel: str) -> bool:
    """Whether this processor has the instructions of `kernel`."""

def multiplications() -> int:
    """For benchmarks: how many products of two vectors of limbs this process's rings have needed."""

def saturate(kernel: str, count: int) -> None:
    """For benchmarks: about `count` such multiplications, as fast as the processor can make and add them."""

@final
class Ring:
    """The integers modulo `modulus`, or modulo its square. Results are rows of `width` bytes, which must hold them."""

    def __new__(cls, kernel: str, modulus: bytes, squared: bool, width: int) -> Ring: ...
    def dot(self, count: int, terms: _Pairs) -> bytearray: ...
    def partial_products(self, count: int, factors: _Rows) -> bytearray:
        """A few rows whose product is that of all the factors."""

    def power_product(self, count: int, factor: _Rows | None, powers: _Pairs, shift: _Rows | None = None) -> bytearray:
        """factor · (1 + shift·modulus) · Π base^exponent."""

    def comb(self, base: bytes, exponent_width: int, inverse: bytes | None = None) -> Comb:
        """`inverse` is that of the base modulo `modulus`. Modulo the square, it makes the comb faster."""

@final
class Comb:
    """A fixed base's tables."""

    def power_product(
        self, count: int, factor: _Rows | None, powers: _Pairs, exponents: _Rows, shift: _Rows | None = None
    ) -> bytearray: ...

@final
class Generators:
    """Tables of some points of ristretto255. Points and scalars have 32 bytes each, end to end."""

    def __new__(cls, kernel: str, multiples: Sequence[bytes]) -> Generators:
        """For each generator G: j·2^(k·DIGIT_BITS)·G, by j from 0 to 2^(DIGIT_BITS − 1), and then by place k."""

    def combine(self, scalars: Sequence[bytes]) -> bytes:
        """Σ scalar·generator, row by row, in constant time. Scalars must be below 2^254."""

    def sum(self, terms: Sequence[bytes]) -> bytes | None:
        """The sums of any points, row by row, or None if some row is not a canonical encoding."""
