"""Choosing where to round a program's results, and to how many bits, by going backwards from its outputs.

A result's weight is how many times over an error of 1 in it would use up what its consumers allow. Nothing here has to
be right for the outputs to be right: a poor plan costs stock, or gives nulls.
"""

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any

from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.lowering import Lowering, Plan
from triplemint.online.compiler.real.errors import as_float, ceil_log2, distance_from_zero
from triplemint.online.compiler.real.value import Value, fraction_of

# An output is aimed at a quarter of its last place, so that a result which its type can hold comes out exactly.
_OUTPUT_BITS = 2
# The operands of a comparison or floor that cannot be kept exact get this many bits beyond their last place.
_DECISION_BITS = 32
# From this many clips on one path, a program is an iteration, and may be rounded at its clips.
ITERATION_CLIPS = 4
# The most bits beyond its last place that such a clip keeps.
CLIP_BITS = 32
_MOST_WEIGHT = 2.0**200


class Planner:
    """`draft` is a first lowering of the operations, from which the ranges are taken."""

    def __init__(self, operations: Sequence[Any], draft: Lowering) -> None:
        self._operations, self._results = operations, draft.results
        # The roundings share what is allowed.
        self._shares = draft.circuit.precision.roundings + 1

    def reused_quotients(self) -> set[int]:
        """The quotients that are cheaper to divide once than in every output, and that nothing needs exactly."""
        found: set[int] = set()
        if not any(value and _divisor(value) for value in self._results):
            return found
        # For each result: whether it must stay exact, and how many elements the outputs would divide by its divisor.
        exact, divisions = set[int](), [0] * len(self._results)
        for number in reversed(range(len(self._results))):
            operation, result = self._operations[number], self._results[number]
            if result and operation["op"] == "div" and number not in exact and divisions[number] >= 2 * result.size > 0:
                found.add(number)
            for place, reference in enumerate(operation.get("args", ())):
                operand = self._value(reference)
                if operand.fraction is None:
                    continue
                if number in exact or (result and _needs_exactness(operation["op"], place, result)):
                    exact.add(reference)
                elif result is None or (result.parts and divisions[number]):
                    divisions[reference] += operand.size if _divisor(operand) else 0
                elif _divisor(operand) and _divisor(operand) is _divisor(result):
                    divisions[reference] += divisions[number]
        return found

    def clips_before(self, shortfalls: Collection[int]) -> set[int]:
        """The clips of the iterations that lead to these operations."""
        clips = set()
        # For each operation that leads to a shortfall, the most clips that are on the way there.
        ahead = dict.fromkeys(shortfalls, 0)
        for number in reversed(range(max(shortfalls, default=-1) + 1)):
            if number in ahead:
                value = self._results[number]
                if value and value.is_clip and value.clips + ahead[number] >= ITERATION_CLIPS:
                    clips.add(number)
                for reference in self._operations[number].get("args", ()):
                    if (operand := self._value(reference)).fraction is not None:
                        passed = value is not None and value.is_clip and not operand.is_clip
                        ahead[reference] = max(ahead.get(reference, 0), ahead[number] + passed)
        return clips

    def plan(self, early: Collection[int] = ()) -> Plan:
        return Plan(self._wanted(self._weights({}), self._shares + len(early)), early)

    def plan_rounding_at(self, clips: Collection[int]) -> Plan:
        """Each clip keeps the bits that the step after it needs, and the step before it is computed to those."""
        shown = {number: self._value(number).fraction or 0 for number in clips}
        weights = self._weights({number: bits + _OUTPUT_BITS for number, bits in shown.items()})
        kept = {n: min(max(ceil_log2(max(weights[n], 1)), bits), bits + CLIP_BITS) for n, bits in shown.items()}
        weights = self._weights(kept)
        for number, bits in kept.items():
            weights[number] = 2.0**bits
        return Plan(self._wanted(weights, self._shares), rounded_clips=kept)

    def _wanted(self, weights: Sequence[float], shares: int) -> dict[int, int]:
        return {number: ceil_log2(max(weight * shares, 1)) for number, weight in enumerate(weights) if weight}

    def _value(self, number: int) -> Value:
        value = self._results[number]
        assert value is not None
        return value

    def _weights(self, clips: dict[int, int]) -> list[float]:
        weights = [0.0] * len(self._operations)
        for number in reversed(range(len(weights))):
            operation = self._operations[number]
            operands = [self._value(reference) for reference in operation.get("args", ())]
            if not operands:
                continue
            weight = 2.0 ** clips[number] if number in clips else weights[number]
            weight = _own_weight(operation, operands, self._results[number], weight)
            if number not in clips:
                weights[number] = weight
            if weight:
                for reference, passed in zip(operation["args"], self._passed(operation, operands, weight), strict=True):
                    weights[reference] = min(weights[reference] + passed, _MOST_WEIGHT)
        return weights

    def _passed(self, operation: Any, operands: Sequence[Value], weight: float) -> list[float]:
        """The weight that an operation gives each of its operands."""
        a, b = operands[0], operands[-1]
        match operation["op"]:
            case "mul" | "matmul":
                terms = a.shape[1] if operation["op"] == "matmul" else 1
                return [weight * terms * as_float(other.magnitude) for other in (b, a)]
            case "sum":
                return [weight * math.prod(a.shape[axis] for axis in operation["axes"])]
            case "div" | "floordiv" | "mod":
                inverse = _largest_inverse(b)
                return [weight * inverse, weight * as_float(a.magnitude) * inverse * inverse]
            case "sqrt":
                least = math.sqrt(distance_from_zero(a.exact))
                return [2 * weight / least if least * weight > 1 else 4 * weight * weight * self._shares]
        return [weight] * len(operands)


def _divisor(value: Value) -> Wire | None:
    """The secret that a value must still be divided by."""
    bottom = value.exact.bottom
    return bottom.wire if bottom and bottom.wire.secret and not value.root else None


def _needs_exactness(name: str, place: int, result: Value) -> bool:
    """Whether an error in the operand at this place, however small, can change the result by much."""
    return result.fraction is None or name in ("astype", "mod", "sqrt") or (name == "div" and place == 1)


def _own_weight(operation: Any, operands: Sequence[Value], result: Value | None, weight: float) -> float:
    """The weight of what an operation computes before it rounds that or decides by it. `weight` is its result's."""
    name, fraction = operation["op"], fraction_of(*operands)
    if name in ("output", "store"):
        return 0 if fraction is None else 2.0 ** (fraction + _OUTPUT_BITS)
    if name == "astype" and result and result.fraction is not None:
        return 2.0 ** (result.fraction + _OUTPUT_BITS)
    if fraction is None:
        return 0
    decision = 2.0 ** (fraction + _DECISION_BITS)
    if name == "mod":
        return min(decision + weight * as_float(operands[1].magnitude), _MOST_WEIGHT)
    return decision if result and result.whole else weight


def _largest_inverse(divisor: Value) -> float:
    """What to plan for. A divisor that is computed can be smaller still, which a run-time check then covers."""
    top = divisor.exact.top
    if divisor.is_constant and top.values:
        return as_float(top.denominator / Fraction(min(map(abs, top.values)) or 1))
    least = as_float(divisor.exact.least)
    if divisor.root:
        return 1 / math.sqrt(least)
    last_place = 2.0**-divisor.fraction_or_default
    return 1 / (least if divisor.error is None else max(least, last_place))
