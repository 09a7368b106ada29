"""The single linear check that covers every claim in a transcript's steps.

Each claim says that some secret vector is zero: x − a − d and y − b − e for a product, and x minus its opened value for
an opening. With coefficients χ that are a hash of the whole body, Σχ·claims is pushed backwards through the steps, to
Σ weights·sources + constant over the committed sources. That is zero if

    Σ weights·commitments + constant·g = ρ1·h1 + ρ2·h2,

for two ρ's that the parties open. A false claim passes with probability 1/p for each body tried, or by opening a
commitment in two ways.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from triplemint.common.algebra.field import ELEMENT_BYTES, WIDE_BYTES, Accumulator, Vector, transpose
from triplemint.common.algebra.group import Bases, Points
from triplemint.common.mpc.hashing import digest
from triplemint.online.audit.steps import CLAIMS, COMMITTED, Op, Step, opened_by
from triplemint.online.audit.transcript import Body, refusal
from triplemint.online.backends.wide_masks import CheckMatrix

# Commitments are decoded and summed about this many at a time, which bounds the memory.
_BLOCK = 16_384

# Receives the weights of consecutive commitments, and the index of the first of them.
Visitor = Callable[[int, Vector], None]


@dataclass(frozen=True, repr=False)
class Equation:
    """The combined claim: Σ weights·sources + constant = 0. `commitment` is Σ weights·commitments."""

    commitment: Points
    constant: Vector

    @classmethod
    def of(cls, body: Body, steps: Sequence[Step], visit: Visitor = lambda place, weights: None) -> "Equation":
        """Compute the equation in one pass over the body. `visit` sees each commitment's weight once."""
        if len(body.commitments) != ELEMENT_BYTES * sum(step.commitments for step in steps):
            raise refusal("format", "its steps take another number of commitments than it holds")
        total = _WeightedSum()

        def weigh(place: int, weights: Vector) -> None:
            for start in range(0, len(weights), _BLOCK):
                first, part = place + start, weights[start : start + _BLOCK]
                total.add(bytes(body.commitments[first * ELEMENT_BYTES : (first + len(part)) * ELEMENT_BYTES]), part)
                visit(first, part)

        walk = _Walk(body, steps, weigh)
        try:
            for number in reversed(range(len(steps))):
                walk.undo(number)
            return cls(total.result(), walk.constant)
        except ValueError as problem:
            raise refusal("format", str(problem)) from None

    def verify(self, proof: bytes) -> None:
        try:
            rhos = Vector.from_bytes(proof)
        except ValueError as problem:
            raise refusal("format", str(problem)) from None
        if self.commitment != Points.commit(-self.constant, rhos[:1], rhos[1:]):
            raise refusal("openings", "its opened values and outputs do not follow from its commitments")


class _WeightedSum:
    """Adds up weights·points. Short parts wait for others, as a longer multi-scalar product costs less per point."""

    def __init__(self) -> None:
        self._total = Points.from_bytes(bytes(ELEMENT_BYTES))
        self._points = bytearray()
        self._weights: list[Vector] = []

    def add(self, points: bytes, weights: Vector) -> None:
        self._points += points
        self._weights.append(weights)
        if len(self._points) >= _BLOCK * ELEMENT_BYTES:
            self.result()

    def result(self) -> Points:
        self._total += Bases.from_bytes(bytes(self._points)).vartime_dot(Vector.concatenate(self._weights))
        self._points, self._weights = bytearray(), []
        return self._total


def commitment_places(steps: Sequence[Step]) -> dict[int, int]:
    """Return the index of the first commitment of each step that has any, by step number."""
    places, place = {}, 0
    for _, number in sorted((COMMITTED[step.op], k) for k, step in enumerate(steps) if step.op in COMMITTED):
        places[number] = place
        place += steps[number].commitments
    return places


class _Walk:
    """Pushes weights from the last step to the first. A step's weights are complete once all later steps are undone."""

    def __init__(self, body: Body, steps: Sequence[Step], weigh: Visitor) -> None:
        self.constant = Vector.zeros(1)
        self._body = body
        self._steps = steps
        self._weigh = weigh
        self._opened = opened_by(steps, body.opened)
        self._places = commitment_places(steps)
        self._sums: dict[int, Accumulator] = {}

    def undo(self, number: int) -> None:
        step, opened = self._steps[number], Vector.from_bytes(bytes(self._opened[number]))
        if step.op in CLAIMS:
            weights = self._chi(number, step.size)
        else:
            weights = self._sums.pop(number).finish() if number in self._sums else Vector.zeros(step.size)
        to = [self._sum_for(operand) for operand in step.operands]

        match step.op:
            case Op.LOAD | Op.RANDOM | Op.BIT:
                self._weigh(self._places[number], weights)
            case Op.INPUT | Op.MASK:
                self._weigh(self._places[number], weights)
                self.constant += weights.dot(opened)
            case Op.MUL:
                self._undo_product(number, weights, to, opened[: step.size], opened[step.size :])
            case Op.OPEN | Op.OUTPUT:
                to[0].add(weights)
                self.constant -= weights.dot(opened)
            case Op.BOUND:
                to[0].add(self._check_matrix(step.operands[0]).transposed(weights))
                self.constant -= weights.dot(opened)
            case Op.ZERO:
                to[0].add(weights)
            case Op.STORE:
                to[0].add(weights)
                self._weigh(self._places[number], -weights)
            case _:
                self._undo_linear(step, weights, to)

    def _undo_product(self, number: int, weights: Vector, to: Sequence[Accumulator], d: Vector, e: Vector) -> None:
        """z = c + d·b + e·a + de, with the claims x − a − d and y − b − e."""
        size = len(weights)
        chi = self._chi(number, 2 * size)
        on_x, on_y = chi[:size], chi[size:]
        to[0].add(on_x)
        to[1].add(on_y)
        for start in range(0, size, _BLOCK):
            k = slice(start, start + _BLOCK)
            on_abc = Vector.concatenate([weights[k] * e[k] - on_x[k], weights[k] * d[k] - on_y[k], weights[k]])
            self._weigh(self._places[number] + 3 * start, transpose(on_abc, len(on_abc) // 3))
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

    @cached_property
    def _session(self) -> bytes:
        return bytes.fromhex(self._body.read_header().session)

    def _check_matrix(self, masks: int) -> CheckMatrix:
        start, size = self._places[masks], self._steps[masks].size
        commitments = bytes(self._body.commitments[start * ELEMENT_BYTES : (start + size) * ELEMENT_BYTES])
        return CheckMatrix(self._session, commitments, Vector.from_bytes(bytes(self._opened[masks])))

    def _sum_for(self, number: int) -> Accumulator:
        if number not in self._sums:
            self._sums[number] = Accumulator(self._steps[number].size)
        return self._sums[number]

    def _chi(self, number: int, length: int) -> Vector:
        stream = hashlib.shake_256(digest("transcript-chi", self._body.digest, number))
        return Vector.reduce(stream.digest(length * WIDE_BYTES), WIDE_BYTES)
