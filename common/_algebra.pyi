from collections.abc import Sequence
from typing import ClassVar, final

import numpy as np
from numpy.typing import NDArray

@final
class Vector:
    """Elements of Z_p. In `+ - *`, a vector of one element stands for any length."""

    @staticmethod
    def zeros(length: int) -> Vector: ...
    @staticmethod
    def from_bytes(data: bytes) -> Vector:
        """Read 32 little-endian bytes for each element. Raise ValueError unless each is below p."""

    @staticmethod
    def columns(data: bytes, width: int, chosen: Sequence[int]) -> list[Vector]:
        """Read the chosen columns of a matrix that is stored in rows of `width` elements."""

    @staticmethod
    def from_int64(array: NDArray[np.int64]) -> Vector: ...
    @staticmethod
    def reduce(data: bytes, width: int) -> Vector:
        """Reduce little-endian numbers of `width` bytes each mod p."""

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
        """Return Σ a·b, element by element, in one pass. A `b` may have one element."""

    def row_products(self, other: Vector, width: int) -> Vector:
        """Return A·Bᵀ, where both are matrices stored in rows of `width`."""

    def inverse(self) -> Vector:
        """Invert each element. Zero stays zero."""

    def vartime_sqrt(self) -> Vector:
        """Return the even root of each element. Raise ValueError for a non-square."""

@final
class Accumulator:
    """Running sums, which start at zero."""

    def __new__(cls, length: int) -> Accumulator: ...
    def add(self, terms: Vector, start: int = 0) -> None: ...
    def add_at(self, terms: Vector, places: NDArray[np.int64]) -> None: ...
    def finish(self) -> Vector:
        """Return the sums, and leave the accumulator empty."""

@final
class Points:
    """Elements of ristretto255."""

    @staticmethod
    def from_bytes(data: bytes) -> Points:
        """Decode 32 bytes for each point. Raise ValueError unless each is a canonical encoding."""

    @staticmethod
    def from_uniform_bytes(data: bytes) -> Points:
        """Derive each point from 64 bytes, as RFC 9496 does."""

    @staticmethod
    def commit(x: Vector, rho1: Vector, rho2: Vector) -> Points:
        """Return x·g + ρ1·h1 + ρ2·h2 for each element, in constant time."""

    @staticmethod
    def concatenate(parts: Sequence[Points]) -> Points: ...
    def to_bytes(self) -> bytes: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: slice | NDArray[np.int64], /) -> Points: ...
    def __add__(self, other: Points, /) -> Points: ...
    def __neg__(self) -> Points: ...
    def scatter_add(self, places: NDArray[np.int64], length: int) -> Points:
        """Return `length` sums, where point k is added to sum number `places[k]`."""

    def vartime_scale(self, scalars: Vector) -> Points:
        """Multiply each point by its scalar, or by the only one."""

    def vartime_row_products(self, matrix: Vector, width: int) -> Points:
        """Multiply matrices as `Vector.row_products` does."""

    def vartime_dot(self, scalars: Vector) -> Points:
        """Return the one point Σ scalar·point."""

@final
class Bases:
    """Points in the form that the kernels add fastest. They serve only for multi-scalar products."""

    @staticmethod
    def from_bytes(data: bytes) -> Bases:
        """Decode as `Points.from_bytes` does."""

    @staticmethod
    def concatenate(parts: Sequence[Bases]) -> Bases:
        """Join the parts without copying their points."""

    def __len__(self) -> int: ...
    def __getitem__(self, key: slice | NDArray[np.int64], /) -> Bases: ...
    def vartime_dot(self, scalars: Vector) -> Points:
        """Return the one point Σ scalar·point. Zero scalars cost nothing, and a long run of equal ones little."""

def use_kernel(kernel: str) -> None: ...
def commit_encoded(x: Vector, rho1: Vector, rho2: Vector) -> bytes: ...
def add_encoded(terms: Sequence[bytes]) -> bytes: ...

@final
class SmallPolynomial:
    """N small integer coefficients, fixed by a 32-byte `context` and a secret 32-byte `seed`."""

    @staticmethod
    def ternary(context: bytes, seed: bytes) -> SmallPolynomial:
        """Sample each coefficient uniformly from −1, 0 and 1."""

    @staticmethod
    def noise(context: bytes, seed: bytes) -> SmallPolynomial:
        """Sample each coefficient from the centred binomial distribution on −21 … 21."""

@final
class RingElement:
    """An element of R_q = Z_q[X]/(X^N + 1), where N is `DEGREE` and q has 600 bits."""

    DEGREE: ClassVar[int]
    BYTES: ClassVar[int]

    @staticmethod
    def vartime_uniform(context: bytes, seed: bytes) -> RingElement:
        """Expand a uniform element from a `context` and a `seed` of 32 public bytes each."""

    @staticmethod
    def of(small: SmallPolynomial) -> RingElement: ...
    @staticmethod
    def lift(coefficients: Vector, multiples: SmallPolynomial) -> RingElement:
        """Return `coefficients`, taken in (−p/2, p/2) and padded with zeros, plus p·`multiples`."""

    @staticmethod
    def from_bytes(data: bytes) -> RingElement:
        """Read what `to_bytes` wrote. Raise ValueError unless every residue is below its prime."""

    def to_bytes(self) -> bytes:
        """Write the number-theoretic transform, prime after prime, in 50 bits for each residue."""

    def centred_mod_p(self, count: int) -> Vector:
        """Return the lowest `count` coefficients, each taken in (−q/2, q/2) and then reduced mod p."""

    def __add__(self, other: RingElement, /) -> RingElement: ...
    def __sub__(self, other: RingElement, /) -> RingElement: ...
    def __mul__(self, other: RingElement, /) -> RingElement: ...

@final
class MiddleProduct:
    """Inner products with the windows of a `fixed` vector, which has at most 2N elements."""

    def __new__(cls, fixed: Vector) -> MiddleProduct: ...
    def apply(self, values: Vector) -> Vector:
        """Return Σ_j values[j]·fixed[j + k], for every k at which `values` fits within `fixed`."""

def expand(context: bytes, seeds: bytes, width: int) -> bytes:
    """Derive `width` pseudorandom bytes from each 32-byte seed, bound to a 32-byte `context`."""

def stream(context: bytes, key: bytes, length: int) -> Vector:
    """Derive unbiased pseudorandom elements from a 32-byte key, bound to a 32-byte `context`."""

def stream_sum(context: bytes, keys: bytes, weights: Vector, length: int) -> Vector:
    """Return Σ weight·stream(context, key, length), over keys of 32 bytes each."""

def extrapolate(values: Sequence[Vector], count: int) -> list[Vector]:
    """Return the next `count` values of the polynomials of least degree that take `values` at consecutive points."""
