from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class Vector:
    """Elements of Z_p. In `+ - *`, a vector of one element stands for any length."""

    @staticmethod
    def zeros(length: int) -> Vector: ...
    @staticmethod
    def from_bytes(data: bytes) -> Vector:
        """32 little-endian bytes an element. Raises ValueError unless each is below p."""

    @staticmethod
    def columns(data: bytes, width: int, chosen: Sequence[int]) -> list[Vector]:
        """`from_bytes` of some columns of a matrix that is stored in rows of `width` elements."""

    @staticmethod
    def from_int64(array: NDArray[np.int64]) -> Vector: ...
    @staticmethod
    def reduce(data: bytes, width: int) -> Vector:
        """Little-endian numbers of `width` bytes each, mod p."""

    @staticmethod
    def concatenate(parts: Sequence[Vector]) -> Vector: ...
    def to_bytes(self) -> bytes: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: slice | NDArray[np.int64], /) -> Vector: ...
    def __add__(self, other: Vector, /) -> Vector: ...
    def __sub__(self, other: Vector, /) -> Vector: ...
    def __mul__(self, other: Vector, /) -> Vector: ...
    def __neg__(self) -> Vector: ...
    def dot(self, other: Vector) -> Vector: ...
    def row_dots(self, row: Vector) -> Vector:
        """Cut the vector into rows as long as `row`, of which the last may be short, and `dot` each with it."""

    @staticmethod
    def sum_of_products(pairs: Sequence[tuple[Vector, Vector]]) -> Vector:
        """Σ a·b, element by element, in one pass. A `b` may have one element."""

    def row_products(self, other: Vector, width: int) -> Vector:
        """A·Bᵀ, where both are matrices stored in rows of `width`."""

    def inverse(self) -> Vector:
        """Zero stays zero."""

    def vartime_sqrt(self) -> Vector:
        """The even root of each element. Raises ValueError for a non-square."""

@final
class Accumulator:
    """Running sums, which start at zero."""

    def __new__(cls, length: int) -> Accumulator: ...
    def add(self, terms: Vector, start: int = 0) -> None: ...
    def add_at(self, terms: Vector, places: NDArray[np.int64]) -> None: ...
    def finish(self) -> Vector:
        """The sums. The accumulator is empty afterwards."""

@final
class Points:
    """Elements of ristretto255."""

    @staticmethod
    def from_bytes(data: bytes) -> Points:
        """32 bytes a point. Raises ValueError unless each is a canonical encoding."""

    @staticmethod
    def from_uniform_bytes(data: bytes) -> Points:
        """RFC 9496's element derivation, from 64 bytes a point."""

    @staticmethod
    def commit(x: Vector, rho1: Vector, rho2: Vector) -> Points:
        """x·g + ρ1·h1 + ρ2·h2 for each element, in constant time."""

    @staticmethod
    def concatenate(parts: Sequence[Points]) -> Points: ...
    def to_bytes(self) -> bytes: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: slice | NDArray[np.int64], /) -> Points: ...
    def __add__(self, other: Points, /) -> Points: ...
    def __neg__(self) -> Points: ...
    def fold(self, places: NDArray[np.int64], length: int) -> Points:
        """`length` sums, where point k is added to sum number `places[k]`."""

    def vartime_scale(self, scalars: Vector) -> Points:
        """Each point times its scalar, or times the only one."""

    def vartime_row_products(self, matrix: Vector, width: int) -> Points:
        """As `Vector.row_products`."""

    def vartime_dot(self, scalars: Vector) -> Points:
        """The one point Σ scalar·point."""

@final
class Bases:
    """Points that serve only for multi-scalar products, which are faster so. Without AVX2 this is `Points`."""

    @staticmethod
    def from_bytes(data: bytes) -> Bases:
        """As `Points.from_bytes`."""

    @staticmethod
    def concatenate(parts: Sequence[Bases]) -> Bases: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: slice | NDArray[np.int64], /) -> Bases: ...
    def vartime_dot(self, scalars: Vector) -> Points:
        """The one point Σ scalar·point. Zero scalars cost nothing, and a long run of equal ones little."""

def expand(context: bytes, seeds: bytes, width: int) -> bytes:
    """`width` pseudorandom bytes from each 32-byte seed, bound to a 32-byte `context`."""

def stream(context: bytes, key: bytes, length: int) -> Vector:
    """Pseudorandom elements, with no bias, from a 32-byte key, bound to a 32-byte `context`."""

def stream_sum(context: bytes, keys: bytes, weights: Vector, length: int) -> Vector:
    """Σ weight·stream(context, key, length), over keys of 32 bytes each."""

def extrapolate(values: Sequence[Vector], count: int) -> list[Vector]:
    """The next `count` values of the polynomials of the least degree that take `values` at consecutive points."""
