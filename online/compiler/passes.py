"""Lowering a whole program, with the precision that its outputs need.

A first pass finds every range, and is the last if nothing had to be rounded on the way. Otherwise a backward pass works
out how far an error in each result can move an output, and a second pass rounds accordingly. The backward pass only
chooses: each forward pass bounds the errors for itself, and adds a run-time check where a bound is too large.
"""

import contextlib
from dataclasses import replace
from typing import Any

from triplemint.online.compiler.circuit import Overflow, Precision
from triplemint.online.compiler.lowering import Lowering, Plan
from triplemint.online.compiler.planning import Planner

# A bound that is worked out at run time is coarser than the worst case, by up to this many bits.
_CHECK_BITS = 18
# No plan can bring a worst-case error of this size down to the last place.
_HOPELESS = 2.0**400
# The limits that are tried on quotients by computed divisors, and the one for such an error.
_LIMITS, _ITERATED_LIMIT = (96, 64, 48, 32, 24), 32
# Each new limit takes a pass. After this many, the limit is put on all such quotients.
_MOST_RETRIES = 8


class Passes:
    """Takes a program's operations one by one. `draft` knows each result's range, and `finish` gives the gates."""

    def __init__(self, parties: int, security: int) -> None:
        self.operations: list[Any] = []
        # The operation that a later pass is at, which is the one to name if that pass fails.
        self.current = 0
        self._retries = 0
        self.draft = Lowering(parties, security, Precision(draft=True))

    def add(self, operation: object) -> None:
        try:
            self.draft.add(operation)
        except Overflow as overflow:
            self._add_with_narrower_quotients(operation, overflow)
        self.operations.append(operation)

    def _add_with_narrower_quotients(self, operation: object, overflow: Overflow) -> None:
        ends = {len(self.operations), *self.draft.latest_operands}
        for bits in _LIMITS:
            with contextlib.suppress(Overflow):
                if narrower := self._limiting(ends, bits):
                    narrower.add(operation)
                    self.draft, self._retries = narrower, self._retries + 1
                    return
        raise overflow

    def _limiting(self, ends: set[int], bits: int) -> Lowering | None:
        """A draft in which the quotients that lead to these operations have a limit; None if none is wider."""
        precision, behind = self.draft.circuit.precision, set(ends)
        for number in reversed(range(len(self.operations))):
            if number in behind:
                behind.update(self.operations[number].get("args", ()))
        wide = [number for number, width in precision.widths.items() if number in behind and width > bits + 1]
        if not wide:
            return None
        limit = bits if self._retries >= _MOST_RETRIES else None
        limits = {**precision.limits, **dict.fromkeys(wide, bits)}
        return self._lower(Plan(), Precision(draft=True, limits=limits, limit=limit or precision.limit))

    def finish(self) -> Lowering:
        draft = self.draft
        early = Planner(self.operations, draft).reused_quotients()
        if not (early or draft.circuit.precision.roundings or draft.circuit.precision.checks):
            return draft
        # Where quotients are fed back into divisors, the room is better spent on their digits than on their ranges.
        errors = {number: value.error for number in draft.circuit.precision.widths if (value := draft.results[number])}
        hopeless = {number for number, error in errors.items() if error and error.worst > _HOPELESS}
        for bits in _LIMITS:
            cramped, iterated = self.draft.circuit.precision.cramped, hopeless if bits >= _ITERATED_LIMIT else set()
            with contextlib.suppress(Overflow):
                narrower = self._limiting(cramped | iterated, bits)
                if narrower and (iterated or len(narrower.circuit.precision.cramped) < len(cramped)):
                    self.draft = narrower
        # Other fraction bits give slightly other ranges, which on rare occasions no longer fit.
        with contextlib.suppress(Overflow):
            return self._planned(early)
        return self._lower(Plan(), self._precision(draft=False))

    def _planned(self, early: set[int]) -> Lowering:
        planner = Planner(self.operations, self.draft)
        trial = self._lower(planner.plan(early), self._precision(draft=True))
        if early and trial.circuit.precision.shortfalls:
            trial = self._lower(planner.plan(), self._precision(draft=True))
        if clips := planner.clips_before(trial.circuit.precision.shortfalls):
            trial = self._lower(planner.plan_rounding_at(clips), self._precision(draft=True))
        plan, precision = trial.plan, trial.circuit.precision
        if precision.shortfalls:
            plan = replace(plan, wanted={number: bits + _CHECK_BITS for number, bits in plan.wanted.items()})
        return self._lower(plan, self._precision(draft=False)) if precision.checks else trial

    def _precision(self, *, draft: bool) -> Precision:
        first = self.draft.circuit.precision
        return Precision(draft, first.limits, first.limit)

    def _lower(self, plan: Plan, precision: Precision) -> Lowering:
        lowering = Lowering(self.draft.parties, self.draft.circuit.security, precision, plan)
        for number, operation in enumerate(self.operations):
            self.current = number
            lowering.add(operation)
        return lowering
