from collections.abc import Sequence
from typing import final

# Little-endian rows and their width. A single row stands for every row of the batch.
_Rows = tuple[bytes, int]

def supports(kernel: str) -> bool:
    """Whether this processor has the instructions of `kernel`."""

@final
class Ring:
    """The integers modulo `modulus`, or modulo its square. Results are rows of `width` bytes, which must hold them."""

    def __new__(cls, kernel: str, modulus: bytes, squared: bool, width: int) -> Ring: ...
    def dot(self, count: int, terms: Sequence[tuple[_Rows, _Rows]]) -> bytearray: ...
    def power_product(self, count: int, factor: _Rows, powers: Sequence[tuple[_Rows, _Rows]]) -> bytearray: ...
    def comb(self, base: bytes, exponent_width: int) -> Comb: ...

@final
class Comb:
    """A fixed base's tables."""

    def power_product(
        self, count: int, factor: _Rows, powers: Sequence[tuple[_Rows, _Rows]], exponents: _Rows
    ) -> bytearray: ...
