"""Vectors over Z_p, where p is the order of ristretto255, and their conversions from and to Python."""

import os
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from triplemint.common._algebra import Accumulator, Vector, expand, extrapolate, stream, stream_sum

__all__ = ["Accumulator", "Vector", "expand", "extrapolate", "stream", "stream_sum"]

P = 2**252 + 27742317777372353535851937790883648493
ELEMENT_BYTES = 32
# Reducing a uniform number of this length mod p leaves it within 2^-130 of uniform.
WIDE_BYTES = 48

Indices = NDArray[np.int64]


def vector(values: Sequence[int]) -> Vector:
    """Reduce integers of any size and sign mod p."""
    try:
        return Vector.from_int64(np.array(values, dtype=np.int64))
    except OverflowError:
        return Vector.from_bytes(b"".join((value % P).to_bytes(ELEMENT_BYTES, "little") for value in values))


def scalar(value: int) -> Vector:
    return Vector.from_bytes((value % P).to_bytes(ELEMENT_BYTES, "little"))


def integers(values: Vector) -> list[int]:
    """Return the representatives in [0, p)."""
    data = values.to_bytes()
    return [int.from_bytes(data[i : i + ELEMENT_BYTES], "little") for i in range(0, len(data), ELEMENT_BYTES)]


def signed(values: Vector) -> list[int]:
    """Return the representatives in (−p/2, p/2)."""
    half = P // 2
    return [value - P if value > half else value for value in integers(values)]


def derived_vector(context: bytes, seed: bytes, length: int) -> Vector:
    """Derive pseudorandom elements from a context digest and a seed of 32 bytes each."""
    return Vector.reduce(expand(context, seed, length * WIDE_BYTES), WIDE_BYTES)


def random_vector(length: int) -> Vector:
    """Draw uniform elements from a stream cipher keyed by the operating system."""
    return stream(bytes(32), os.urandom(32), length)


def total(vectors: Iterable[Vector]) -> Vector:
    """Return the element-wise sum of one or more vectors."""
    return reduce(add, vectors)


def scatter_add(values: Vector, places: Indices, length: int) -> Vector:
    """Return `length` sums, where `values[k]` is added to sum number `places[k]`."""
    sums = Accumulator(length)
    sums.add_at(values, places)
    return sums.finish()


def transpose(matrix: Vector, width: int) -> Vector:
    """Transpose a matrix that is stored in rows of `width`."""
    return matrix[np.arange(len(matrix), dtype=np.int64).reshape(-1, width).T.ravel()]
