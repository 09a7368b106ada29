"""The encoding of inputs and tables, their range proofs, and the arrays that a program sees of them.

An owner inputs a matrix, with one column for each element or table row. A number with a range proof is input as the
bits of its two's complement, one in each row, and is defined to be their weighted sum. So proving that each b is a bit,
by b·(b − 1) = 0, proves the range. A table's first row holds its `valid` bits. Each of its other bits satisfies b·(b −
valid) = 0, which also forces it to be zero in the padding.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Vector, scalar, vector
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.exact.arrays import Array, transpose
from triplemint.online.compiler.exact.bits import rows, scale_rows, sum_rows
from triplemint.online.compiler.schedule import InputWire, RangeProof
from triplemint.online.io.dtypes import Bit, Category, ColumnType, DType, FieldType
from triplemint.online.io.shapes import Shape
from triplemint.online.io.specs import Input, TableInput


def _row_count(dtype: ColumnType, trusted: bool) -> int:
    """Return the matrix rows that a column takes. A category omits its last label, which is `valid` minus the rest."""
    if isinstance(dtype, Category):
        return len(dtype.labels) - 1
    return 1 if trusted or isinstance(dtype, FieldType) else dtype.bits


def lower_input(circuit: Circuit, spec: Input) -> tuple[InputWire, Array]:
    """Return the wire that the owner supplies, with its range proof, and the array that it encodes."""
    n = math.prod(spec.shape)
    wire = circuit.source("input", n * _row_count(spec.dtype, spec.trusted_range))
    needs_proof = n and not spec.trusted_range and not isinstance(spec.dtype, FieldType)
    proof = RangeProof(wire.size, lambda bits, _: (bits, bits - scalar(1))) if needs_proof else None
    return InputWire(spec.name, spec.party, wire, proof), _decode(wire, spec.shape, spec.dtype)


def lower_table(circuit: Circuit, spec: TableInput) -> tuple[InputWire, Array, dict[str, Array]]:
    """Return the wire that the owner supplies, with its range proof, and the table's `valid` bits and columns."""
    n, spans, height = spec.max_rows, [], 1
    for dtype in spec.columns.values():
        spans.append(range(height, height + _row_count(dtype, spec.trusted_range)))
        height = spans[-1].stop
    wire = circuit.source("input", height * n)
    valid = wire.part(0, n)

    columns = {}
    for (name, dtype), span in zip(spec.columns.items(), spans, strict=True):
        part = rows(wire, n, span)
        if isinstance(dtype, Category):
            one_hot = circuit.join([part, valid - sum_rows(part, n)])
            columns[name] = transpose(Array(one_hot, (len(dtype.labels), n), 0, 1), (1, 0))
        else:
            columns[name] = _decode(part, (n,), dtype)

    count = n * (height + sum(isinstance(dtype, Category) for dtype in spec.columns.values()))
    proof = None if spec.trusted_range else RangeProof(count, partial(_table_factors, spec, spans))
    return InputWire(spec.name, spec.party, wire, proof), Array(valid, (n,), 0, 1), columns


def _table_factors(
    spec: TableInput, spans: Sequence[range], encoded: Any, concatenate: Callable[[Sequence[Any]], Any]
) -> tuple[Any, Any]:
    """Return the two factors of a table's range proof, whose element-wise product must be zero."""
    n = spec.max_rows
    valid = encoded[:n]
    padding = valid - scalar(1)
    pairs = [(valid, padding)]
    for dtype, span in zip(spec.columns.values(), spans, strict=True):
        part = encoded[span.start * n : span.stop * n]
        if isinstance(dtype, FieldType):
            pairs.append((part, padding))
            continue
        if isinstance(dtype, Category):
            last = valid
            for row in span:
                last = last - encoded[row * n : (row + 1) * n]
            part = concatenate([part, last])
        pairs.append((part, part - valid[np.arange(len(part)) % n]))
    return concatenate([x for x, _ in pairs]), concatenate([y for _, y in pairs])


def _decode(encoded: Wire, shape: Shape, dtype: DType) -> Array:
    """Return the integers that an encoded input stands for. For fixed point these are not yet scaled."""
    if isinstance(dtype, FieldType):
        return Array(encoded, shape, modular=True)
    n, wire = math.prod(shape), encoded
    if encoded.size > n:
        wire = sum_rows(scale_rows(encoded, n, [*(1 << i for i in range(dtype.bits - 1)), dtype.low]), n)
    elif dtype.bits == 1 and dtype != Bit:
        wire = -encoded
    return Array(wire, shape, dtype.low, dtype.high)


def encode_input(spec: Input, values: Sequence[int]) -> Vector:
    """Return the vector that the owner inputs, given the unscaled integers of its values."""
    return _encode(values, spec.dtype, spec.trusted_range, len(values))


def encode_table(spec: TableInput, columns: Mapping[str, Sequence[int]]) -> Vector:
    """Return the vector that the owner inputs. The columns must be equally long, with labels given by position."""
    count = len(next(iter(columns.values())))
    parts = [_encode(columns[name], dtype, spec.trusted_range, spec.max_rows) for name, dtype in spec.columns.items()]
    return Vector.concatenate([_encode([1] * count, Bit, True, spec.max_rows), *parts])


def _encode(values: Sequence[int], dtype: ColumnType, trusted: bool, n: int) -> Vector:
    height = _row_count(dtype, trusted)
    if isinstance(dtype, FieldType) or (trusted and not isinstance(dtype, Category) and dtype.bits > 1):
        return Vector.concatenate([vector(values), Vector.zeros(n - len(values))])
    matrix = np.zeros((height, n), dtype=np.int64)
    if isinstance(dtype, Category):
        matrix[:, : len(values)] = np.arange(height)[:, None] == np.array(values, dtype=np.int64)
    else:
        array = np.array(values, dtype=np.int64 if height <= 64 else object)
        matrix[:, : len(values)] = (array >> np.arange(height).astype(array.dtype)[:, None]) & 1
    return Vector.from_int64(matrix.ravel())
