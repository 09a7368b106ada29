"""Lowering a whole program, with the precision that its outputs need.

A first pass finds every range, and is the last if nothing had to be rounded on the way. Otherwise a backward pass works
out how far an error in each result can move an output, and a second pass rounds accordingly. The backward pass only
chooses: each forward pass bounds the errors for itself, and adds a run-time check where a bound is too large.
"""

import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from triplemint.online.compiler.circuit import Overflow, Precision
from triplemint.online.compiler.lowering import Lowering, Plan
from triplemint.online.compiler.real.errors import as_float, ceil_log2
from triplemint.online.compiler.real.value import DEFAULT_FRACTION, Value, fraction_of

# An output is aimed at a quarter of its last place, so that a result which its type can hold comes out exactly.
_OUTPUT_BITS = 2
# The operands of a comparison or floor that cannot be kept exact get this many bits beyond their last place.
_DECISION_BITS = 32
# A bound that is worked out at run time is coarser than the worst case, by up to this many bits.
_CHECK_BITS = 18
# From this many clips on one path, a program is an iteration, and may be rounded at its clips.
ITERATION_CLIPS = 4
# The most bits beyond its last place that such a clip keeps.
CLIP_BITS = 32
_MOST_WEIGHT = 2.0**200
# No plan can bring a worst-case error of this size down to the last place.
_HOPELESS = 2.0**400


class Passes:
    """Takes a program's operations one by one. `draft` knows each result's shape and range, and `finish` gives gates."""

    def __init__(self, parties: int, security: int) -> None:
        self.operations: list[Any] = []
        # The operation that a later pass is at, which is the one to name if that pass fails.
        self.current = 0
        self.draft = Lowering(parties, security, Precision(draft=True))

    def add(self, operation: object) -> None:
        try:
            self.draft.add(operation)
        except Overflow:
            # A quotient's range allows for the smallest divisor that there can be. Trusting fewer of them narrows it.
            if not self._has_fine_divisors():
                raise
            coarse = self._lower(Plan(), draft=True, coarse=True)
            coarse.add(operation)
            self.draft = coarse
        self.operations.append(operation)

    def finish(self) -> Lowering:
        draft = self.draft
        if not draft.circuit.precision.roundings and not draft.circuit.precision.checks:
            return draft
        if self._has_fine_divisors() and any(v and v.error and v.error.worst > _HOPELESS for v in draft.results):
            # Quotients are fed back into divisors. The room is better spent on their digits than on their ranges.
            with contextlib.suppress(Overflow):
                self.draft = self._lower(Plan(), draft=True, coarse=True)
        # Other fraction bits give slightly other ranges, which on rare occasions no longer fit.
        with contextlib.suppress(Overflow):
            return self._planned()
        return self._lower(Plan(), draft=False)

    def _has_fine_divisors(self) -> bool:
        precision = self.draft.circuit.precision
        return precision.has_computed_divisors and not precision.coarse_divisors

    def _planned(self) -> Lowering:
        weights = _Weights(self.operations, self.draft)
        trial = self._lower(weights.plan(), draft=True)
        if clips := self._clips_before(trial.circuit.precision.shortfalls):
            trial = self._lower(weights.plan_rounding_at(clips), draft=True)
        plan, precision = trial.plan, trial.circuit.precision
        if precision.shortfalls:
            plan = replace(plan, wanted={number: bits + _CHECK_BITS for number, bits in plan.wanted.items()})
        return self._lower(plan, draft=False) if precision.checks else trial

    def _clips_before(self, shortfalls: Collection[int]) -> set[int]:
        """The clips of the iterations that lead to these operations."""
        results, clips = self.draft.results, set()
        # For each operation that leads to a shortfall, the most clips that are on the way there.
        ahead = dict.fromkeys(shortfalls, 0)
        for number in reversed(range(len(results))):
            if number in ahead:
                value = results[number]
                if value and value.is_clip and value.clips + ahead[number] >= ITERATION_CLIPS:
                    clips.add(number)
                for operand in self.operations[number].get("args", ()):
                    if (earlier := results[operand]) and earlier.fraction is not None:
                        passed = value.clips - earlier.clips if value and value.is_clip else 0
                        ahead[operand] = max(ahead.get(operand, 0), ahead[number] + min(passed, 1))
        return clips

    def _lower(self, plan: Plan, *, draft: bool, coarse: bool = False) -> Lowering:
        first = self.draft
        precision = Precision(draft, coarse or first.circuit.precision.coarse_divisors)
        lowering = Lowering(first.parties, first.circuit.security, precision, plan)
        for number, operation in enumerate(self.operations):
            self.current = number
            lowering.add(operation)
        return lowering


class _Weights:
    """A result's weight is how many times over an error in it can use up what its consumers allow."""

    def __init__(self, operations: Sequence[Any], draft: Lowering) -> None:
        self._operations, self._results = operations, draft.results
        # The roundings share what is allowed.
        self._shares = draft.circuit.precision.roundings + 1

    def plan(self) -> Plan:
        return Plan(self._wanted(self._weights({})))

    def plan_rounding_at(self, clips: Collection[int]) -> Plan:
        """Each clip keeps the bits that the step after it needs, and the step before it is computed to those."""
        shown = {number: self._value(number).fraction or 0 for number in clips}
        weights = self._weights({number: bits + _OUTPUT_BITS for number, bits in shown.items()})
        kept = {n: min(max(ceil_log2(max(weights[n], 1)), bits), bits + CLIP_BITS) for n, bits in shown.items()}
        weights = self._weights(kept)
        for number, bits in kept.items():
            weights[number] = 2.0**bits
        return Plan(self._wanted(weights), kept)

    def _wanted(self, weights: Sequence[float]) -> dict[int, int]:
        return {number: ceil_log2(max(weight * self._shares, 1)) for number, weight in enumerate(weights) if weight}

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
                least = math.sqrt(min(max(a.exact.bounds[0], 0), 2**1000))
                return [2 * weight / least if least * weight > 1 else 4 * weight * weight * self._shares]
        return [weight] * len(operands)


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
        return as_float(top.denominator / Fraction(min(map(abs, top.values))))
    least = as_float(divisor.exact.least)
    if divisor.root:
        return 1 / math.sqrt(least)
    last_place = 2.0 ** -(DEFAULT_FRACTION if divisor.fraction is None else divisor.fraction)
    return 1 / (least if divisor.error is None else max(least, last_place))
