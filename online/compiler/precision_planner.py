"""Choose where to round a program's results, and to how many bits, by working backwards from its outputs.

A result's weight is its sensitivity: an error of ε in it uses up weight·ε of the error that its consumers tolerate.
Correctness does not depend on this module. A poor plan only costs more stock, or gives more nulls.
"""

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any

from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.lowering import Lowering, Plan
from triplemint.online.compiler.outputs import OUTPUT_OPERATIONS
from triplemint.online.compiler.real.errors import as_float, ceil_log2, distance_from_zero
from triplemint.online.compiler.real.value import Value, result_frac_bits

# Outputs aim for an error of a quarter of their last place, so that a representable result comes out exactly.
_OUTPUT_BITS = 2
# The operands of a comparison or floor that cannot be kept exact get this many bits beyond their last place.
_DECISION_BITS = 32
# A program with this many clips on one path counts as an iteration, and may be rounded at its clips.
ITERATION_CLIPS = 4
# The most bits beyond its last place that such a clip keeps.
CLIP_BITS = 32
_MAX_WEIGHT = 2.0**200
# The operations whose cost grows steeply with their precision, and the bits that a clip keeps in a program with one.
_FUNCTIONS = frozenset({"exp", "log", "sigmoid", "power"})
_FUNCTION_CLIP_BITS = 8


class PrecisionPlanner:
    """Makes `Plan`s from the ranges that `draft`, a first pass over the operations, has found."""

    def __init__(self, operations: Sequence[Any], draft: Lowering) -> None:
        self._operations, self._results = operations, draft.results
        # The tolerated error is split evenly among the roundings.
        self._roundings = draft.circuit.precision.roundings + 1

    def reused_quotients(self) -> set[int]:
        """Return the quotients that need not stay exact, and are cheaper to divide once than in each output."""
        found: set[int] = set()
        if not any(value and _divisor(value) for value in self._results):
            return found
        # For each result: whether it must stay exact, and how many elements the outputs would divide by its divisor.
        exact, divisions = set[int](), [0] * len(self._results)
        for number in reversed(range(len(self._results))):
            operation, result = self._operations[number], self._results[number]
            if result and operation["op"] == "div" and number not in exact and divisions[number] >= 2 * result.size > 0:
                found.add(number)
            for position, reference in enumerate(operation.get("args", ())):
                operand = self._value(reference)
                if operand.frac_bits is None:
                    continue
                if number in exact or (result and _needs_exactness(operation["op"], position, result)):
                    exact.add(reference)
                elif result is None or (result.parts and divisions[number]):
                    divisions[reference] += operand.size if _divisor(operand) else 0
                elif _divisor(operand) and _divisor(operand) is _divisor(result):
                    divisions[reference] += divisions[number]
        return found

    def clips_before(self, shortfalls: Collection[int]) -> set[int]:
        """Return the clips of the iterations on which these operations depend."""
        clips = set()
        # For each operation that leads to a shortfall, the most clips on a path from it to there.
        ahead = dict.fromkeys(shortfalls, 0)
        for number in reversed(range(max(shortfalls, default=-1) + 1)):
            if number in ahead:
                value = self._results[number]
                if value and value.is_clip and value.clips + ahead[number] >= ITERATION_CLIPS:
                    clips.add(number)
                for reference in self._operations[number].get("args", ()):
                    if (operand := self._value(reference)).frac_bits is not None:
                        passed = value is not None and value.is_clip and not operand.is_clip
                        ahead[reference] = max(ahead.get(reference, 0), ahead[number] + passed)
        return clips

    def plan(self, early: Collection[int] = ()) -> Plan:
        return Plan(self._target_bits(self._weights({}), self._roundings + len(early)), early)

    def plan_rounding_at(self, clips: Collection[int]) -> Plan:
        """Plan to round each clip to the bits that the next step needs, and to compute the previous step to those."""
        type_bits = {number: self._value(number).frac_bits or 0 for number in clips}
        weights = self._weights({number: bits + _OUTPUT_BITS for number, bits in type_bits.items()})
        if any(self._operations[number]["op"] in _FUNCTIONS and weights[number] for number in range(max(clips))):
            return self._plan_cheap_steps(type_bits, weights)
        kept = {n: min(max(ceil_log2(max(weights[n], 1)), bits), bits + CLIP_BITS) for n, bits in type_bits.items()}
        weights = self._weights(kept)
        for number, bits in kept.items():
            weights[number] = 2.0**bits
        return Plan(self._target_bits(weights, self._roundings), rounded_clips=kept)

    def _plan_cheap_steps(self, type_bits: dict[int, int], weights: list[float]) -> Plan:
        """Plan to compute each step only as precisely as an output. Its errors end at its clip, so they share less."""
        for number, bits in type_bits.items():
            weights[number] = 2.0 ** (bits + _OUTPUT_BITS)
        steps = max(self._value(number).clips for number in type_bits)
        target_bits, last = self._target_bits(weights, self._roundings), max(type_bits)
        within = self._target_bits(weights[: last + 1], math.ceil(self._roundings / steps))
        kept = {number: bits + _FUNCTION_CLIP_BITS for number, bits in type_bits.items()}
        return Plan(target_bits | within, rounded_clips=kept)

    def _target_bits(self, weights: Sequence[float], roundings: int) -> dict[int, int]:
        return {
            number: ceil_log2(max(weight * roundings, 1))
            for number, weight in enumerate(weights)
            if weight or self._operations[number]["op"] in _FUNCTIONS
        }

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
                passed = self._operand_weights(operation, operands, self._results[number], weight)
                for reference, extra in zip(operation["args"], passed, strict=True):
                    weights[reference] = min(weights[reference] + extra, _MAX_WEIGHT)
        return weights

    def _operand_weights(
        self, operation: Any, operands: Sequence[Value], result: Value | None, weight: float
    ) -> list[float]:
        """Return the weight that an operation passes back to each of its operands."""
        a, b = operands[0], operands[-1]
        match operation["op"]:
            case "output_records" | "output_object":
                return [_own_weight(operation, [member], None, weight) for member in operands]
            case "mul" | "matmul":
                terms = a.shape[1] if operation["op"] == "matmul" else 1
                return [weight * terms * as_float(other.magnitude) for other in (b, a)]
            case "sum":
                return [weight * math.prod(a.shape[axis] for axis in operation["axes"])]
            case "div" | "floordiv" | "mod":
                inverse = _largest_inverse(b)
                return [weight * inverse, weight * as_float(a.magnitude) * inverse * inverse]
            case "solve":
                # This allows for an inverse and a solution of up to 2^16 each. A run-time check covers larger ones.
                return [weight * 2.0**32, weight * 2.0**16]
            case "sqrt":
                least = math.sqrt(distance_from_zero(a.exact))
                return [2 * weight / least if least * weight > 1 else 4 * weight * weight * self._roundings]
            case "sigmoid":
                return [weight / 4]
            case "exp" | "power" if result:
                # A base's logarithm is below the bit length of its numerator or its denominator.
                rate = max(a.numerator.high, a.numerator.scale).bit_length() if len(operands) == 2 else 1
                return [2 * weight * rate * as_float(result.magnitude)] * len(operands)
            case "log":
                return [weight * _largest_inverse(a)]
        return [weight] * len(operands)


def _divisor(value: Value) -> Wire | None:
    """Return the secret that a value must still be divided by, if any."""
    den = value.denominator
    return den.wire if den and den.wire.secret and not value.root else None


def _needs_exactness(name: str, position: int, result: Value) -> bool:
    """Return whether even a tiny error in the operand at this position can change the result by much."""
    return result.frac_bits is None or name in ("astype", "mod", "sqrt", "log") or (name == "div" and position == 1)


def _own_weight(operation: Any, operands: Sequence[Value], result: Value | None, weight: float) -> float:
    """Return the weight of what an operation computes before rounding or comparing, given that of its result."""
    name, frac_bits = operation["op"], result_frac_bits(*operands)
    if name in (*OUTPUT_OPERATIONS, "store"):
        return 0 if frac_bits is None else 2.0 ** (frac_bits + _OUTPUT_BITS)
    if name == "astype" and result and result.frac_bits is not None:
        return 2.0 ** (result.frac_bits + _OUTPUT_BITS)
    if frac_bits is None:
        return weight if name in _FUNCTIONS else 0
    decision = 2.0 ** (frac_bits + _DECISION_BITS)
    if name == "mod":
        return min(decision + weight * as_float(operands[1].magnitude), _MAX_WEIGHT)
    return decision if result and result.is_integer else weight


def _largest_inverse(divisor: Value) -> float:
    """Return the largest 1 / |divisor| to plan for. A run-time check covers a computed divisor that is smaller."""
    num = divisor.numerator
    if divisor.is_constant and num.values:
        return as_float(num.scale / Fraction(min(map(abs, num.values)) or 1))
    least = as_float(divisor.exact.least)
    if divisor.root:
        return 1 / math.sqrt(least)
    last_place = 2.0**-divisor.frac_bits_or_default
    return 1 / (least if divisor.error is None else max(least, last_place))
