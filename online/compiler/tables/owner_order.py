"""An order of a table's rows that its owner works out in the clear, and proves.

Each row has a word, which is linear in the table's columns, positive in a real row and 0 in the padding. The owner
enters the setting of a Beneš network that brings the words into descending order. Any setting is a permutation, so no
row can be changed, dropped or repeated. To make the proof a set of products of linear values, the owner also enters
what each switch moves, and the bits of the differences between the sorted words.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Vector, integers, scalar, vector
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.inputs import Factors, bit_matrix
from triplemint.online.compiler.tables.columns import Combination
from triplemint.online.compiler.tables.networks import Network, Pairs, Stage, benes_passes
from triplemint.online.compiler.tables.routing import route

# Gives a combination of the table's columns for each row, in shares or in the clear.
Evaluate = Callable[[Combination], Any]


class _Benes:
    """A Beneš network on `length` rows, whose switches are the first elements that the owner enters."""

    length: int

    @cached_property
    def _passes(self) -> list[Pairs]:
        return benes_passes(self.length)

    @cached_property
    def _switches(self) -> int:
        return sum(map(len, self._passes))

    def network(self, entered: Wire) -> Network:
        start = 0
        stages = [Stage(pairs, entered.part(start, start := start + len(pairs))) for pairs in self._passes]
        return Network(self.length, stages)


class OwnerShuffle(_Benes):
    """A uniformly random permutation. The proof shows only that it is a permutation."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.size = self.products = self._switches

    def encode(self, _: Evaluate) -> Vector:
        targets = random.SystemRandom().sample(range(self.length), self.length)
        return Vector.from_int64(np.concatenate(route(np.array(targets))))

    def factors(self, _: Evaluate, bits: Any, concatenate: object) -> Factors:
        claims: Factors = []
        claims.append((bits, bits - scalar(1)))
        return claims


@dataclass(frozen=True)
class OwnerOrder(_Benes):
    """An order by `keys`, largest first, which are whole numbers from 0 on.

    Rows in which `tie_break` is not 0 never tie, and those in which it is equal keep their order. If `unique`, no other
    real rows may tie.
    """

    length: int
    keys: tuple[Combination, ...]
    tie_break: Combination | None
    unique: bool
    proved: bool

    @cached_property
    def _word(self) -> Combination:
        """The word without its tie-break, for which it leaves room."""
        word, *others = self.keys
        for key in others:
            word = word * (key.high + 1) + key
        return (word * (self._tie_room + 1)).plus(1)

    @property
    def _tie_room(self) -> int:
        return int(self.tie_break.high) ** 2 * self.length if self.tie_break else 0

    @cached_property
    def width(self) -> int:
        """The bits of a difference between two real rows' words."""
        return max((int(self._word.high) - 1 + self._tie_room).bit_length(), 1)

    @property
    def size(self) -> int:
        """The number of elements that the owner enters."""
        return self._switches + self.proved * (self._switches + self.width * (self.length - 1))

    @property
    def products(self) -> int:
        return 3 * self._switches + (self.width + 1) * (self.length - 1)

    def _words(self, evaluate: Evaluate) -> Any:
        words = evaluate(self._word)
        if self.tie_break is None:
            return words
        # These weights are so close together that no multiple of one equals another multiple of another.
        weights = int(self.tie_break.high) * self.length - np.arange(self.length)
        return words + evaluate(self.tie_break) * Vector.from_int64(weights)

    def encode(self, evaluate: Evaluate) -> Vector:
        """Return what the owner enters."""
        current = np.array(integers(self._words(evaluate)), dtype=object)
        settings, moves = route(np.argsort(np.argsort(-current, kind="stable"))), []
        for pairs, bits in zip(self._passes, settings, strict=True):
            moves.append(moved := (current[pairs.upper()] - current[pairs.lower()]) * bits.astype(object))
            current[pairs.lower()] += moved
            current[pairs.upper()] -= moved
        parts = [Vector.from_int64(bits) for bits in settings]
        if self.proved:
            gaps = np.where(current[1:] != 0, current[:-1] - current[1:] - int(self.unique), 0)
            parts += [*(vector(moved.tolist()) for moved in moves), bit_matrix(gaps.tolist(), self.width, len(gaps))]
        return Vector.concatenate(parts)

    def factors(self, evaluate: Evaluate, entered: Any, concatenate: Callable[[Sequence[Any]], Any]) -> Factors:
        """Return pairs whose products are all zero only if the network sorts the words."""
        n, count, words = self.length, self._switches, self._words(evaluate)
        bits, moves, gap_bits = entered[:count], entered[count : 2 * count], entered[2 * count :]
        start, differences = 0, []
        for pairs in self._passes:
            lower, upper, moved = pairs.lower(), pairs.upper(), moves[start : (start := start + len(pairs))]
            a, b, places = words[lower], words[upper], np.arange(n)
            places[np.concatenate([lower, upper])] = n + np.arange(2 * len(lower))
            words = concatenate([words, a + moved, b - moved])[places]
            differences.append(b - a)
        by_row = gap_bits[np.arange(len(gap_bits)).reshape(self.width, n - 1).T.ravel()]
        gaps = by_row.row_products(vector([1 << k for k in range(self.width)]), self.width)
        switch_is_off, least_gap = bits - scalar(1), scalar(1 if self.unique else 0)
        claims: Factors = []
        claims.append((bits, switch_is_off))
        # A switch that is off moves nothing, and one that is on moves the difference between its words.
        claims.append((moves, switch_is_off))
        claims.append((moves - concatenate(differences), bits))
        claims.append((gap_bits, gap_bits - scalar(1)))
        # A row is padding, or its word is below the one before by a gap that is in range.
        claims.append((words[1:], words[: n - 1] - words[1:] - gaps - least_gap))
        return claims
