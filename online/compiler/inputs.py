"""What an owner enters for an input or a table, what it must prove of that, and the arrays that result.

The entered vector is a matrix, with a column for each element or table row. A number that is proved to be in range is
entered as the rows of its two's complement, and is by definition their weighted sum. A table starts with its row of
`valid` bits. Each other bit b then satisfies b·(b − valid) = 0, which makes it a bit, and zero in the padding.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from triplemint.common.field import Vector, scalar, vector
from triplemint.online.compiler.arrays import Array, Shape, transpose
from triplemint.online.compiler.bits import rows, scaled, sum_rows
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.schedule import Conditions, Entry
from triplemint.online.dtypes import Bit, Category, ColumnType, DType, FieldType


@dataclass(frozen=True)
class Input:
    name: str
    party: int
    shape: Shape
    dtype: DType
    trusted_range: bool = False


@dataclass(frozen=True)
class TableInput:
    name: str
    party: int
    columns: Mapping[str, ColumnType]
    max_rows: int
    trusted_range: bool = False


def _height(dtype: ColumnType, trusted: bool) -> int:
    """How many rows a column enters. A category leaves out its last label, which is `valid` less all the others."""
    if isinstance(dtype, Category):
        return len(dtype.labels) - 1
    return 1 if trusted or isinstance(dtype, FieldType) else dtype.bits


def enter_input(circuit: Circuit, spec: Input) -> tuple[Entry, Array]:
    n = math.prod(spec.shape)
    wire = circuit.source("input", n * _height(spec.dtype, spec.trusted_range))
    proved = n and not spec.trusted_range and not isinstance(spec.dtype, FieldType)
    conditions = Conditions(wire.size, lambda bits, _: (bits, bits - scalar(1))) if proved else None
    return Entry(spec.name, spec.party, wire, conditions), _number(wire, spec.shape, spec.dtype)


def enter_table(circuit: Circuit, spec: TableInput) -> tuple[Entry, Array, dict[str, Array]]:
    """The entry, the `valid` bits and the columns."""
    n, spans, height = spec.max_rows, [], 1
    for dtype in spec.columns.values():
        spans.append(range(height, height + _height(dtype, spec.trusted_range)))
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
            columns[name] = _number(part, (n,), dtype)

    count = n * (height + sum(isinstance(dtype, Category) for dtype in spec.columns.values()))
    conditions = None if spec.trusted_range else Conditions(count, partial(_table_factors, spec, spans))
    return Entry(spec.name, spec.party, wire, conditions), Array(valid, (n,), 0, 1), columns


def _table_factors(
    spec: TableInput, spans: Sequence[range], entered: Any, concatenate: Callable[[Sequence[Any]], Any]
) -> tuple[Any, Any]:
    n = spec.max_rows
    valid = entered[:n]
    padding = valid - scalar(1)
    pairs = [(valid, padding)]
    for dtype, span in zip(spec.columns.values(), spans, strict=True):
        part = entered[span.start * n : span.stop * n]
        if isinstance(dtype, FieldType):
            pairs.append((part, padding))
            continue
        if isinstance(dtype, Category):
            last = valid
            for row in span:
                last = last - entered[row * n : (row + 1) * n]
            part = concatenate([part, last])
        pairs.append((part, part - valid[np.arange(len(part)) % n]))
    return concatenate([x for x, _ in pairs]), concatenate([y for _, y in pairs])


def _number(entered: Wire, shape: Shape, dtype: DType) -> Array:
    """The integers behind an input's elements."""
    if isinstance(dtype, FieldType):
        return Array(entered, shape, modular=True)
    n, wire = math.prod(shape), entered
    if entered.size > n:
        wire = sum_rows(scaled(entered, n, [*(1 << i for i in range(dtype.bits - 1)), dtype.low]), n)
    elif dtype.bits == 1 and dtype != Bit:
        wire = -entered
    return Array(wire, shape, dtype.low, dtype.high)


def encode_input(spec: Input, values: Sequence[int]) -> Vector:
    """What the owner enters, from the integers behind its values."""
    return _encode(values, spec.dtype, spec.trusted_range, len(values))


def encode_table(spec: TableInput, columns: Mapping[str, Sequence[int]]) -> Vector:
    """Likewise. The columns are equally long, and a label is given by its position."""
    count = len(next(iter(columns.values())))
    parts = [_encode(columns[name], dtype, spec.trusted_range, spec.max_rows) for name, dtype in spec.columns.items()]
    return Vector.concatenate([_encode([1] * count, Bit, True, spec.max_rows), *parts])


def _encode(values: Sequence[int], dtype: ColumnType, trusted: bool, n: int) -> Vector:
    height = _height(dtype, trusted)
    if isinstance(dtype, FieldType) or (trusted and not isinstance(dtype, Category) and dtype.bits > 1):
        return Vector.concatenate([vector(values), Vector.zeros(n - len(values))])
    matrix = np.zeros((height, n), dtype=np.int64)
    if isinstance(dtype, Category):
        matrix[:, : len(values)] = np.arange(height)[:, None] == np.array(values, dtype=np.int64)
    else:
        array = np.array(values, dtype=np.int64 if height <= 64 else object)
        matrix[:, : len(values)] = (array >> np.arange(height).astype(array.dtype)[:, None]) & 1
    return Vector.from_int64(matrix.ravel())
