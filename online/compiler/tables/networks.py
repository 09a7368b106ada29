"""Switching networks, which move rows along fixed paths under the control of secret bits.

A wire holds a matrix in row-major order. A switch costs one product for each column. A network is set once, from the
keys, and is then applied to any number of other columns.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from triplemint.common.algebra.field import Indices, P
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact.bits import is_negative, rows
from triplemint.online.compiler.exact.sorting import merge_exchange_passes


@dataclass(frozen=True)
class Pairs:
    """Disjoint pairs of rows (i, i + distance) among `length`: those for which (i + offset) & mask = value."""

    length: int
    distance: int
    mask: int
    value: int
    offset: int = 0

    def __len__(self) -> int:
        return len(self.lower())

    def lower(self, width: int = 1) -> Indices:
        """Return the positions of the first row of each pair, in a matrix of this width."""
        chosen = np.flatnonzero((np.arange(self.length - self.distance) + self.offset) & self.mask == self.value)
        return (chosen[:, None] * width + np.arange(width)).ravel()

    def upper(self, width: int = 1) -> Indices:
        return self.lower(width) + self.distance * width

    def of(self, matrix: Wire) -> tuple[Wire, Wire]:
        width = matrix.size // self.length
        size = len(self) * width
        return matrix.take(size, partial(self.lower, width)), matrix.take(size, partial(self.upper, width))

    def added(self, matrix: Wire, lower: Wire | None, upper: Wire | None) -> Wire:
        """Add to the first rows of the pairs, to the second rows, or to both."""
        for change, places in ((lower, self.lower), (upper, self.upper)):
            if change is not None:
                matrix = matrix + change.scatter_add(matrix.size, partial(places, matrix.size // self.length))
        return matrix


@dataclass(frozen=True)
class Stage:
    """Switches that work in parallel. Where its bit is 1, a switch swaps its rows, or `copies` the first one down."""

    pairs: Pairs
    bits: Wire
    copies: bool = False

    def apply(self, matrix: Wire, *, transposed: bool = False) -> Wire:
        a, b = self.pairs.of(matrix)
        bits = repeated(self.bits, matrix.size // self.pairs.length)
        if self.copies and not transposed:
            return self.pairs.added(matrix, None, bits * (a - b))
        moved = bits * (b if self.copies else b - a)
        return self.pairs.added(matrix, moved, -moved)


@dataclass(frozen=True)
class Network:
    """A linear map of `length` rows: the `parts`, side by side on consecutive rows, and then the `stages`."""

    length: int
    stages: Sequence[Stage] = ()
    parts: Sequence["Network"] = ()

    def apply(self, matrix: Wire) -> Wire:
        if self.parts:
            matrix = matrix.circuit.join([part.apply(piece) for part, piece in self._split(matrix)])
        for stage in self.stages:
            matrix = stage.apply(matrix)
        return matrix

    def transposed(self, matrix: Wire) -> Wire:
        """Apply the transpose. It undoes a permutation, and it adds up the rows that a fill would give one value."""
        for stage in reversed(self.stages):
            matrix = stage.apply(matrix, transposed=True)
        if self.parts:
            matrix = matrix.circuit.join([part.transposed(piece) for part, piece in self._split(matrix)])
        return matrix

    def _split(self, matrix: Wire) -> Iterator[tuple["Network", Wire]]:
        start, width = 0, matrix.size // self.length
        for part in self.parts:
            yield part, matrix.part(start, start := start + part.length * width)


@dataclass(frozen=True)
class Run:
    """Numbers from 0 to `high` in descending order, and the network that put them in it."""

    words: Wire
    high: int
    network: Network


def repeated(vector: Wire, times: int) -> Wire:
    size = vector.size * times
    return vector if times == 1 else vector.take(size, lambda: np.arange(size) // times)


def sort(words: Wire, high: int) -> Run:
    """Sort with Batcher's merge exchange, which takes about n·(log₂ n)²/4 comparisons."""
    return _compared(words, high, (Pairs(words.size, d, p, r) for p, r, d in merge_exchange_passes(words.size)))


def merge(runs: Sequence[Run]) -> Run:
    """Merge runs pairwise with Batcher's odd-even merge. Two runs of n take about n·log₂ n comparisons."""
    if len(runs) == 1:
        return runs[0]
    first, second = merge(runs[: len(runs) // 2]), merge(runs[len(runs) // 2 :])
    words = first.words.circuit.join([first.words, second.words])
    # Imagine both runs extended to a power of two, at their outer ends. Switches that touch those rows never swap.
    half = 1 << (max(first.words.size, second.words.size) - 1).bit_length()
    offset = half - first.words.size
    passes = [Pairs(words.size, d, d, d % half, offset) for d in reversed(_powers_below(2 * half))]
    return _compared(words, max(first.high, second.high), passes, [first.network, second.network])


def _compared(words: Wire, high: int, passes: Iterable[Pairs], parts: Sequence[Network] = ()) -> Run:
    stages = []
    for pairs in filter(len, passes):
        a, b = pairs.of(words)
        swap = is_negative(a - b, -high, high)
        # The bit is kept for other columns. Under orlandi it would keep all its comparison's stock in memory, whereas
        # its square depends on one triple.
        stages.append(Stage(pairs, swap * swap))
        words = stages[-1].apply(words)
    return Run(words, high, Network(words.size, stages, parts))


def fill(copy: Wire) -> Network:
    """Return the network that gives each row whose bit is 1 the result of the row before. The first bit is ignored."""
    stages = []
    for pairs in _prefix_passes(copy.size):
        before, own = pairs.of(copy)
        stages.append(Stage(pairs, own, copies=True))
        copy = pairs.added(copy, None, own * (before - 1))
    return Network(copy.size, stages)


def compaction(valid: Wire) -> Network:
    """Return the permutation that brings the valid rows to the front, in order. Their number must be a power of two.

    The first stage sends the valid rows to even and odd places in turn. The later stages do the same within the even
    places and within the odd ones, and so on. So stage k gives each valid row bit k of its rank.
    """
    stages, circuit = [], valid.circuit
    for distance in _powers_below(valid.size):
        pairs = Pairs(valid.size, distance, distance, 0)
        # Parities are kept as ±1, so that they multiply. Each row of this matrix has one pair of every class.
        first, second = (1 - bits * 2 for bits in pairs.of(valid))
        count, parity = first.size // distance, first * second
        for scan in _prefix_passes(count):
            before, own = scan.of(parity)
            parity = scan.added(parity, None, own * (before - 1))
        earlier = circuit.join([circuit.zeros(distance) + 1, rows(parity, distance, range(count - 1))])
        # A pair is swapped if an even number of its class is valid, up to and including its first row.
        stages.append(Stage(pairs, (earlier * first + 1) * ((P + 1) // 2)))
        valid = stages[-1].apply(valid)
    return Network(valid.size, stages)


def prefix_sums(matrix: Wire, length: int) -> Wire:
    for pairs in _prefix_passes(length):
        matrix = pairs.added(matrix, None, pairs.of(matrix)[0])
    return matrix


def _prefix_passes(length: int) -> Iterator[Pairs]:
    """Yield the passes of Brent and Kung's prefix network. Each combines a pair into its second row."""
    distances = _powers_below(length)
    up = [Pairs(length, d, 2 * d - 1, d - 1) for d in distances]
    down = [Pairs(length, d, 2 * d - 1, 2 * d - 1) for d in reversed(distances)]
    return filter(len, up + down)


def benes_passes(length: int) -> list[Pairs]:
    """Return the passes of a Beneš network, which can be set to any permutation, for any number of rows."""
    distances = _powers_below(length)
    return [Pairs(length, d, d, 0) for d in distances + distances[-2::-1]]


def _powers_below(limit: int) -> list[int]:
    return [1 << k for k in range((limit - 1).bit_length())]
