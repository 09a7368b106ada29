"""The single linear check that covers every claim in a transcript's steps.

Each claim says that some secret vector is zero: x − a − d and y − b − e for a product, and x minus its opened value for
an opening. With coefficients χ that are a hash of the whole body, Σχ·claims is pushed backwards through the steps, to
Σ weights·sources + constant over the committed sources. That is zero if

    Σ weights·commitments + constant·g = ρ1·h1 + ρ2·h2,

for two ρ's that the parties open. A false claim passes with probability 1/p for each body tried, or by opening a
commitment in two ways.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, WIDE_BYTES, Accumulator, Vector, transpose
from triplemint.common.algebra.group import Bases, Points
from triplemint.common.mpc.hashing import digest
from triplemint.online.audit.steps import CLAIMS, COMMITTED, Op, Step
from triplemint.online.audit.transcript import Body, refusal
from triplemint.online.backends.wide_masks import CheckMatrix, are_in_range

# Commitments are decoded and summed this many at a time, which bounds the memory.
_BLOCK = 16_384


@dataclass(frozen=True, repr=False)
class Equation:
    """The combined claim: Σ weights·sources + constant = 0. `weights` has one element for each commitment."""

    weights: Vector
    constant: Vector

    @classmethod
    def of(cls, body: Body, steps: Sequence[Step], opened: Vector) -> "Equation":
        if len(opened) != sum(step.opened for step in steps):
            raise refusal("format", "its steps open another number of values than it holds")
        if len(body.commitments) != ELEMENT_BYTES * sum(step.commitments for step in steps):
            raise refusal("format", "its steps take another number of commitments than it holds")
        walk = _Walk(body, steps, opened)
        for number in reversed(range(len(steps))):
            walk.undo(number)
        return cls(walk.sources.finish(), walk.constant)

    def verify(self, commitments: bytes, proof: bytes) -> None:
        total = Points.from_bytes(bytes(ELEMENT_BYTES))
        try:
            rhos = Vector.from_bytes(proof)
            for start in range(0, len(self.weights), _BLOCK):
                points = Bases.from_bytes(commitments[start * ELEMENT_BYTES : (start + _BLOCK) * ELEMENT_BYTES])
                total += points.vartime_dot(self.weights[start : start + _BLOCK])
        except ValueError as problem:
            raise refusal("format", str(problem)) from None
        if total != Points.commit(-self.constant, rhos[:1], rhos[1:]):
            raise refusal("openings", "its opened values and outputs do not follow from its commitments")


def commitment_places(steps: Sequence[Step]) -> dict[int, int]:
    """Return the index of the first commitment of each step that has any, by step number."""
    places, place = {}, 0
    for _, number in sorted((COMMITTED[step.op], k) for k, step in enumerate(steps) if step.op in COMMITTED):
        places[number] = place
        place += steps[number].commitments
    return places


class _Walk:
    """Pushes weights from the last step to the first. A step's weights are complete once all later steps are undone."""

    def __init__(self, body: Body, steps: Sequence[Step], opened: Vector) -> None:
        self.sources = Accumulator(sum(step.commitments for step in steps))
        self.constant = Vector.zeros(1)
        self._body = body
        self._seed = body.digest
        self._header = body.read_header()
        self._starts = list(accumulate((step.opened for step in steps), initial=0))
        self._steps = steps
        self._opened = opened
        self._unread = len(opened)
        self._places = commitment_places(steps)
        self._sums: dict[int, Accumulator] = {}

    def undo(self, number: int) -> None:
        step = self._steps[number]
        self._unread -= step.opened
        opened = self._opened[self._unread : self._unread + step.opened]
        if step.op in CLAIMS:
            weights = self._chi(number, step.size)
        else:
            weights = self._sums.pop(number).finish() if number in self._sums else Vector.zeros(step.size)
        to = [self._sum_for(operand) for operand in step.operands]

        match step.op:
            case Op.LOAD | Op.RANDOM | Op.BIT:
                self.sources.add(weights, self._places[number])
            case Op.INPUT | Op.MASK:
                self.sources.add(weights, self._places[number])
                self.constant += weights.dot(opened)
            case Op.MUL:
                self._undo_product(number, weights, to, opened[: step.size], opened[step.size :])
            case Op.OPEN | Op.OUTPUT:
                to[0].add(weights)
                self.constant -= weights.dot(opened)
            case Op.BOUND:
                if not are_in_range(opened, step.argument, len(self._header.parties)):
                    raise refusal("mask-range", "a mask is out of range, so a comparison or rounding may be wrong")
                (k,), size = step.operands, self._steps[step.operands[0]].size
                points = self._body.commitments[self._places[k] * 32 : (self._places[k] + size) * 32]
                offsets = self._opened[self._starts[k] : self._starts[k + 1]]
                to[0].add(CheckMatrix(bytes.fromhex(self._header.session), points, offsets).transposed(weights))
                self.constant -= weights.dot(opened)
            case Op.ZERO:
                to[0].add(weights)
            case Op.STORE:
                to[0].add(weights)
                self.sources.add(-weights, self._places[number])
            case _:
                self._undo_linear(step, weights, to)

    def _undo_product(self, number: int, weights: Vector, to: Sequence[Accumulator], d: Vector, e: Vector) -> None:
        """z = c + d·b + e·a + de, with the claims x − a − d and y − b − e."""
        size = len(weights)
        chi = self._chi(number, 2 * size)
        on_x, on_y = chi[:size], chi[size:]
        to[0].add(on_x)
        to[1].add(on_y)
        places = self._places[number] + 3 * np.arange(size, dtype=np.int64)
        for part, terms in enumerate((weights * e - on_x, weights * d - on_y, weights)):
            self.sources.add_at(terms, places + part)
        self.constant += weights.dot(d * e) - on_x.dot(d) - on_y.dot(e)

    def _undo_linear(self, step: Step, weights: Vector, to: Sequence[Accumulator]) -> None:
        match step.op:
            case Op.CONSTANT:
                self.constant += weights.dot(step.vector())
            case Op.ADD | Op.SUB:
                to[0].add(weights)
                to[1].add(weights if step.op == Op.ADD else -weights)
            case Op.SHIFT:
                to[0].add(weights)
                self.constant += weights.dot(Vector.zeros(step.size) + step.vector())
            case Op.SCALE:
                to[0].add(weights * step.vector())
            case Op.SLICE:
                to[0].add(weights, step.argument)
            case Op.TAKE:
                to[0].add_at(weights, step.indices())
            case Op.FOLD:
                to[0].add(weights[step.indices()])
            case Op.ROWS:
                to[0].add(weights.row_products(transpose(step.vector(), step.argument), step.numbers // step.argument))
            case Op.JOIN:
                start = 0
                for operand, part in zip(step.operands, to, strict=True):
                    part.add(weights[start : (start := start + self._steps[operand].size)])

    def _sum_for(self, number: int) -> Accumulator:
        if number not in self._sums:
            self._sums[number] = Accumulator(self._steps[number].size)
        return self._sums[number]

    def _chi(self, number: int, length: int) -> Vector:
        stream = hashlib.shake_256(digest("transcript-chi", self._seed, number))
        return Vector.reduce(stream.digest(length * WIDE_BYTES), WIDE_BYTES)
