"""The vector that an owner enters for a table, and the proof that it is well formed.

It starts with a matrix that has one column for each of the table's rows. The first row of the matrix holds the `valid`
bits. Each other bit satisfies b·(b − valid) = 0, which also forces it to be zero in the padding. A nullable column has
`present` bits, which take the place of `valid` for its cells. The matrix is followed by the owner's orders of the rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Vector, scalar, vector
from triplemint.common.mpc.hashing import digest
from triplemint.online.compiler.circuit import PYTHON_WORK, Circuit
from triplemint.online.compiler.exact.arrays import Array, transpose
from triplemint.online.compiler.exact.bits import compose, rows, sum_rows
from triplemint.online.compiler.inputs import Factors, bit_matrix, bit_weights, decode, encode_numbers, row_count
from triplemint.online.compiler.schedule import InputWire, RangeProof, Schedule
from triplemint.online.compiler.tables.columns import VALID, Cells, Combination, OrderedTable, Term, UniqueKey
from triplemint.online.compiler.tables.networks import Network
from triplemint.online.compiler.tables.owner_order import OwnerOrder, OwnerShuffle
from triplemint.online.io.dtypes import (
    Bit,
    Category,
    CellType,
    DateType,
    DType,
    FieldType,
    Int,
    KeyType,
    Nullable,
    cell_type,
)
from triplemint.online.io.limits import MAX_ELEMENTS, check_limit
from triplemint.online.io.specs import TableInput


@dataclass(frozen=True, repr=False)
class PlainTable:
    """The cells of an `OrderedTable`, which wait for a run to encode them."""

    cells: Cells

    def __len__(self) -> int:
        return sum(map(len, self.cells.values()))


OwnInputs = Mapping[str, Vector | PlainTable]


def encoded(schedule: Schedule, own: OwnInputs, salt: bytes) -> dict[str, Vector]:
    """Return the vectors that a party enters. All parties must hash their keys with the same `salt`."""
    encoders = {entry.name: entry.encode for entry in schedule.inputs if entry.encode}
    return {name: encoders[name](x.cells, salt) if isinstance(x, PlainTable) else x for name, x in own.items()}


def number_type(dtype: DType | DateType) -> DType:
    return Int(dtype.bits) if isinstance(dtype, DateType) else dtype


@dataclass(frozen=True)
class _Span:
    """The matrix rows that hold a term, and the row of the bits that say where it may be other than 0."""

    dtype: CellType
    rows: range
    gate: int


class TableLayout:
    """The matrix of a table whose keys are hashed to `key_bits` bits."""

    def __init__(self, spec: TableInput, key_bits: int = 0) -> None:
        self.spec, self.key_bits = spec, key_bits
        self.spans = {VALID: _Span(Bit, range(1), 0)}
        self.height = 1
        for name, dtype in spec.columns.items():
            gate = self._add(Term(name, present=True), Bit, 0) if isinstance(dtype, Nullable) else 0
            self._add(Term(name), cell_type(dtype), gate)

    def _add(self, term: Term, dtype: CellType, gate: int) -> int:
        if isinstance(dtype, Category):
            # The last label is left out: its bit is the gate minus the others.
            count = len(dtype.labels) - 1
        elif isinstance(dtype, KeyType):
            count = 1 if self.spec.trusted_range else self.key_bits
        else:
            count = row_count(number_type(dtype), self.spec.trusted_range)
        self.spans[term] = _Span(dtype, range(self.height, self.height + count), gate)
        self.height += count
        return self.height - count

    def combination(self, term: Term) -> Combination | None:
        """Return a term's unscaled integers, or the positions of its labels. A `tm.Field` has no order."""
        match dtype := self.spans[term].dtype:
            case FieldType():
                return None
            case Category(labels):
                return Combination.of(term, 0, len(labels) - 1)
            case KeyType():
                return Combination.of(term, 0, (1 << self.key_bits) - 1)
        return Combination.of(term, dtype.low, dtype.high)

    def evaluate(self, encoded: Any, combination: Combination) -> Any:
        """Return a combination with whole weights for each row, from the entered vector or its sharing."""
        pairs = [(row, int(weight) * w) for term, weight in combination.weights for row, w in self._weights(term)]
        n, (chosen, weights) = self.spec.max_rows, zip(*pairs, strict=True)
        return encoded[(np.arange(n)[:, None] + np.array(chosen) * n).ravel()].row_products(vector(weights), len(pairs))

    def _weights(self, term: Term) -> list[tuple[int, int]]:
        span = self.spans[term]
        count = len(span.rows)
        if isinstance(span.dtype, Category):
            return [(span.gate, count), *((row, k - count) for k, row in enumerate(span.rows))]
        if isinstance(span.dtype, KeyType):
            return [(row, 1 << k) for k, row in enumerate(span.rows)]
        return list(zip(span.rows, bit_weights(number_type(span.dtype), count), strict=True))

    def encode(self, cells: Cells, salt: bytes = b"") -> Vector:
        """Return the matrix. The columns must be equally long, with labels given by position."""
        n, trusted, parts = self.spec.max_rows, self.spec.trusted_range, []
        for term, span in self.spans.items():
            column: Sequence[Any] = [1] * len(next(iter(cells.values()))) if term == VALID else cells[term.column]
            if term.present:
                parts.append(encode_numbers([int(cell is not None) for cell in column], Bit, trusted, n))
            elif isinstance(span.dtype, Category):
                labels = np.full(n, -1)
                labels[: len(column)] = [-1 if cell is None else cell for cell in column]
                parts.append(Vector.from_int64((np.arange(len(span.rows))[:, None] == labels).astype(np.int64).ravel()))
            elif isinstance(span.dtype, KeyType):
                hashes = [0 if text is None else self._hash(salt, text) for text in column]
                padded = hashes + [0] * (n - len(hashes))
                parts.append(vector(padded) if trusted else bit_matrix(padded, self.key_bits, n))
            else:
                parts.append(encode_numbers([cell or 0 for cell in column], number_type(span.dtype), trusted, n))
        return Vector.concatenate(parts)

    def _hash(self, salt: bytes, text: str) -> int:
        return int.from_bytes(digest("table key", salt, text)) % (1 << self.key_bits)

    @property
    def products(self) -> int:
        categories = sum(isinstance(span.dtype, Category) for span in self.spans.values())
        return self.spec.max_rows * (self.height + categories + 1) - 1

    def factors(self, encoded: Any, concatenate: Callable[[Sequence[Any]], Any]) -> Factors:
        """Return pairs whose products are all zero only if the real rows come first and their cells are in range."""
        n = self.spec.max_rows
        pairs = [(encoded[:n], encoded[:n] - scalar(1))]
        later, earlier = encoded[1:n], encoded[: n - 1]
        pairs.append((later, earlier - scalar(1)))
        for span in list(self.spans.values())[1:]:
            part, gate = encoded[span.rows.start * n : span.rows.stop * n], encoded[span.gate * n : (span.gate + 1) * n]
            if isinstance(span.dtype, FieldType):
                pairs.append((part, gate - scalar(1)))
                continue
            if isinstance(span.dtype, Category):
                last = gate
                for row in span.rows:
                    last = last - encoded[row * n : (row + 1) * n]
                part = concatenate([part, last])
            pairs.append((part, part - gate[np.arange(len(part)) % n]))
        return pairs


class EnteredTable:
    """A table in a circuit. Its input wire grows with each order that the program needs of its owner."""

    def __init__(self, circuit: Circuit, spec: TableInput, key_bits: int) -> None:
        self.layout, self.length = TableLayout(spec, key_bits), spec.max_rows
        self._wire = circuit.source("input", self.layout.height * self.length)
        # This is a gate of its own even if it is all of the wire, so it keeps its size when the wire grows.
        self._matrix = self._wire.take(self._wire.size, partial(np.arange, self._wire.size))
        self.valid = Array(self._matrix.part(0, self.length), (self.length,), 0, 1)
        self._orders: dict[OwnerOrder | OwnerShuffle, Network] = {}
        self._unique: list[UniqueKey] = []

    def array(self, term: Term) -> Array:
        """Return a term's unscaled integers. A category is a one-hot matrix."""
        n, span = self.length, self.layout.spans[term]
        part = rows(self._matrix, n, span.rows)
        if isinstance(span.dtype, Category):
            last = rows(self._matrix, n, range(span.gate, span.gate + 1)) - sum_rows(part, n)
            return transpose(Array(part.circuit.join([part, last]), (len(span.dtype.labels), n), 0, 1), (1, 0))
        if isinstance(span.dtype, KeyType):
            return Array(compose(part, n), (n,), 0, (1 << self.layout.key_bits) - 1)
        return decode(part, (n,), number_type(span.dtype))

    def order(
        self, keys: Sequence[Combination], tie_break: Combination | None = None, unique: UniqueKey | None = None
    ) -> Network:
        """Return the network that sorts the rows by the keys, largest first, with the padding last."""
        if self.length == 1:
            return Network(1)
        keys = tuple(key.from_zero() for key in keys)
        order = OwnerOrder(self.length, keys, tie_break, unique is not None, not self.layout.spec.trusted_range)
        self._wire.circuit.require(order.width)
        if unique and unique not in self._unique:
            self._unique.append(unique)
        return self._network(order)

    def shuffle(self, length: int) -> Network:
        """Return a new permutation of any number of rows, which this table's owner draws and keeps secret."""
        return self._network(OwnerShuffle(length)) if length > 1 else Network(1)

    def _network(self, order: OwnerOrder | OwnerShuffle) -> Network:
        if order not in self._orders:
            wire, start = self._wire, self._wire.size
            wire.circuit.charge(PYTHON_WORK * order.length * order.length.bit_length())
            check_limit(start + order.size, MAX_ELEMENTS, "elements in one vector")
            wire.size += order.size
            self._orders[order] = order.network(wire.part(start, wire.size))
        return self._orders[order]

    @property
    def spec(self) -> TableInput:
        spec = self.layout.spec
        has_keys = any(isinstance(span.dtype, KeyType) for span in self.layout.spans.values())
        return OrderedTable(**vars(spec), unique=tuple(self._unique)) if self._orders or has_keys else spec

    @property
    def input_wire(self) -> InputWire:
        spec = self.layout.spec
        entry = InputWire(spec.name, spec.party, self._wire, encode=self._encode)
        count = self.layout.products + sum(order.products for order in self._orders)
        return entry if spec.trusted_range else replace(entry, range_proof=RangeProof(count, self._factors))

    def _encode(self, cells: Cells, salt: bytes) -> Vector:
        matrix = self.layout.encode(cells, salt)
        evaluate = partial(self.layout.evaluate, matrix)
        return Vector.concatenate([matrix, *(order.encode(evaluate) for order in self._orders)])

    def _factors(self, encoded: Any, concatenate: Callable[[Sequence[Any]], Any]) -> tuple[Any, Any]:
        start, pairs = self._matrix.size, self.layout.factors(encoded, concatenate)
        for order in self._orders:
            entered = encoded[start : (start := start + order.size)]
            pairs += order.factors(partial(self.layout.evaluate, encoded), entered, concatenate)
        return concatenate([x for x, _ in pairs]), concatenate([y for _, y in pairs])
