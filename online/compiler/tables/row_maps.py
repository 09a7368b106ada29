"""Secret choices of rows, and their application to the parts of a value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from triplemint.common.algebra.field import Indices, vector
from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact import arrays
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import decompose
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real.undefined import NullCount, any_null, only_where, union
from triplemint.online.compiler.real.value import Value, require_bits
from triplemint.online.compiler.tables import networks
from triplemint.online.compiler.tables.networks import Network
from triplemint.online.io.shapes import padded_shape

# A matrix of bits with this many columns or more is packed into words for the move, and taken apart again.
_FEWEST_PACKED = 2
_WORD_BITS = 32
# Moving fewer rows than this costs less than taking them apart would.
_FEWEST_ROWS = 64


@dataclass(frozen=True)
class RowMap:
    """A linear map that gives each of `length` rows one of `sources` rows, or zeros. `transposed` is its transpose.

    `nulls` broadcasts to the result's rows, and marks those whose choice is undefined.
    """

    sources: int
    length: int
    apply: Callable[[Wire], Wire]
    transposed: Callable[[Wire], Wire]
    nulls: NullCount = None
    # The most rows that can take the same source row.
    most_uses: int = 1

    @classmethod
    def of(cls, network: Network, nulls: NullCount = None) -> "RowMap":
        return cls(network.length, network.length, network.apply, network.transposed, nulls)

    def then(self, other: "RowMap") -> "RowMap":
        """Compose two permutations. Their `nulls` must be scalars."""
        return RowMap(
            self.sources,
            other.length,
            lambda matrix: other.apply(self.apply(matrix)),
            lambda matrix: self.transposed(other.transposed(matrix)),
            union(self.nulls, other.nulls),
        )

    def gather(self, value: Value) -> Value:
        """Return the chosen rows of a value. A row that has no source is a copy of the first, so it is in range."""
        _require_rows(value, self.sources)
        moved = moved_rows(value, self._gather)
        return moved.replace(undefined=union(moved.undefined, self._nulls_like(value)))

    def uses(self, marks: Value) -> Value:
        """Return, for each source row, how many of the rows that take it are marked."""
        require_bits(marks)
        _require_rows(marks, self.length)
        counts = Array(self.transposed(marks.numerator.wire), (self.sources, *marks.shape[1:]), 0, self.most_uses)
        unknown = only_where(marks.numerator, self._nulls_like(marks))
        return Value(Quotient(counts), undefined=any_null(union(marks.undefined, unknown)))

    def _nulls_like(self, value: Value) -> NullCount:
        return self.nulls and arrays.reshape(self.nulls, (self.nulls.size,) + (1,) * (len(value.shape) - 1))

    def _gather(self, array: Array) -> Array:
        shape, width = (self.length, *array.shape[1:]), array.size // self.sources
        if array.is_bit and width >= _FEWEST_PACKED and self.length >= _FEWEST_ROWS:
            return Array(self._gather_bits(array.wire, width), shape, 0, 1)
        return array.with_wire(self._gather_wire(array.wire), shape)

    def _gather_wire(self, matrix: Wire) -> Wire:
        first = matrix.part(0, matrix.size // self.sources)
        return self.apply(matrix - first.tile(self.sources)) + first.tile(self.length)

    def _gather_bits(self, matrix: Wire, width: int) -> Wire:
        words = -(-width // _WORD_BITS)
        bits, sources, size = -(-width // words), self.sources, self.length * words
        word, bit = np.divmod(np.arange(width), bits)
        weights = matrix.circuit.public(width, lambda: vector([1 << k for k in bit.tolist()])).tile(sources)
        packed = (matrix * weights).scatter_add(sources * words, lambda: _starts(sources, words, word))
        unpacked, length = decompose(self._gather_wire(packed).as_secret(), bits), self.length
        return unpacked.take(length * width, lambda: _starts(length, words, word + bit * size))


def _starts(count: int, step: int, offsets: Indices) -> Indices:
    return np.add.outer(np.arange(count) * step, offsets).ravel()


def _require_rows(value: Value, count: int) -> None:
    if value.shape[:1] != (count,) or not value.size:
        raise InvalidInput(f"the operand must have {count:,} rows, which are not empty.")


def moved_rows(value: Value, move: Callable[[Array], Array]) -> Value:
    """Apply `move`, which chooses among rows, to the numerators and to all else that differs from row to row."""

    def companion(array: Array) -> Array:
        lengths = padded_shape(array.shape, len(value.shape))
        return move(arrays.reshape(array, lengths)) if lengths[0] > 1 else array

    q = value.exact
    moved = Quotient(move(q.numerator), q.denominator and companion(q.denominator), q.known)
    error, nulls = value.error and value.error.rearranged(companion), value.undefined and companion(value.undefined)
    return Value(moved, value.frac_bits, error, nulls, value.root, value.nonnegative)


def compaction(valid: Wire) -> RowMap:
    """Return the map that brings the valid rows to the front, in their order."""
    n, length = valid.size, 1 << (valid.size - 1).bit_length()

    def padded(matrix: Wire) -> Wire:
        return matrix.circuit.join([matrix, matrix.circuit.zeros(matrix.size // n * (length - n))])

    network = networks.compaction(padded(valid))
    return RowMap(
        n,
        n,
        lambda matrix: network.apply(padded(matrix)).part(0, matrix.size),
        lambda matrix: network.transposed(padded(matrix)).part(0, matrix.size),
    )
