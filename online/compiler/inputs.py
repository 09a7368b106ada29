"""The encoding of numbers as inputs, their range proofs, and the arrays that a program sees of them.

An owner inputs a matrix, with one column for each element. A number with a range proof is input as the bits of its
two's complement, one in each row, and is defined to be their weighted sum. So proving that each b is a bit, by
b·(b − 1) = 0, proves the range.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Vector, scalar, vector
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import scale_rows, sum_rows
from triplemint.online.compiler.schedule import InputWire, RangeProof
from triplemint.online.io.dtypes import Bit, DType, FieldType
from triplemint.online.io.shapes import Shape
from triplemint.online.io.specs import Input

# Pairs of vectors, in shares or in the clear, whose element-wise products a proof requires to be zero.
Factors = list[tuple[Any, Any]]


def row_count(dtype: DType, trusted: bool) -> int:
    """Return the rows of the matrix."""
    return 1 if trusted or isinstance(dtype, FieldType) else dtype.bits


def bit_weights(dtype: DType, count: int) -> list[int]:
    """Return the weights of the `count` rows of the matrix."""
    if isinstance(dtype, FieldType) or dtype == Bit or count < dtype.bits:
        return [1]
    return [*(1 << i for i in range(count - 1)), dtype.low]


def lower_input(circuit: Circuit, spec: Input) -> tuple[InputWire, Array]:
    """Return the wire that the owner supplies, with its range proof, and the array that it encodes."""
    n = math.prod(spec.shape)
    wire = circuit.source("input", n * row_count(spec.dtype, spec.trusted_range))
    needs_proof = n and not spec.trusted_range and not isinstance(spec.dtype, FieldType)
    proof = RangeProof(wire.size, lambda bits, _: (bits, bits - scalar(1))) if needs_proof else None
    return InputWire(spec.name, spec.party, wire, proof), decode(wire, spec.shape, spec.dtype)


def decode(encoded: Wire, shape: Shape, dtype: DType) -> Array:
    """Return the integers that an encoded input stands for. For fixed point these are not yet scaled."""
    if isinstance(dtype, FieldType):
        return Array(encoded, shape, modular=True)
    n = math.prod(shape)
    weights = bit_weights(dtype, encoded.size // n if n else 1)
    wire = sum_rows(scale_rows(encoded, n, weights), n) if len(weights) > 1 else encoded * weights[0]
    return Array(wire, shape, dtype.low, dtype.high)


def encode_input(spec: Input, values: Sequence[int]) -> Vector:
    """Return the vector that the owner inputs, given the unscaled integers of its values."""
    return encode_numbers(values, spec.dtype, spec.trusted_range, len(values))


def encode_numbers(values: Sequence[int], dtype: DType, trusted: bool, n: int) -> Vector:
    """Return the matrix of these values, and of zeros up to a length of n."""
    if isinstance(dtype, FieldType) or (trusted and dtype.bits > 1):
        return Vector.concatenate([vector(values), Vector.zeros(n - len(values))])
    return bit_matrix(values, dtype.bits, n)


def bit_matrix(values: Sequence[int], height: int, n: int) -> Vector:
    """Return the lowest bits of these values, and of zeros up to a length of n. Row i holds bit i."""
    matrix = np.zeros((height, n), dtype=np.int64)
    array = np.array(values, dtype=np.int64 if height < 64 else object)
    matrix[:, : len(values)] = (array >> np.arange(height).astype(array.dtype)[:, None]) & 1
    return Vector.from_int64(matrix.ravel())
