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


class Passes:
    """Takes a program's operations one by one. `draft` knows each result's range, and `finish` gives the gates."""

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
        early = Planner(self.operations, draft).reused_quotients()
        if not (early or draft.circuit.precision.roundings or draft.circuit.precision.checks):
            return draft
        if self._has_fine_divisors() and any(v and v.error and v.error.worst > _HOPELESS for v in draft.results):
            # Quotients are fed back into divisors. The room is better spent on their digits than on their ranges.
            with contextlib.suppress(Overflow):
                self.draft = self._lower(Plan(), draft=True, coarse=True)
        # Other fraction bits give slightly other ranges, which on rare occasions no longer fit.
        with contextlib.suppress(Overflow):
            return self._planned(early)
        return self._lower(Plan(), draft=False)

    def _has_fine_divisors(self) -> bool:
        precision = self.draft.circuit.precision
        return precision.has_computed_divisors and not precision.coarse_divisors

    def _planned(self, early: set[int]) -> Lowering:
        planner = Planner(self.operations, self.draft)
        trial = self._lower(planner.plan(early), draft=True)
        if early and trial.circuit.precision.shortfalls:
            trial = self._lower(planner.plan(), draft=True)
        if clips := planner.clips_before(trial.circuit.precision.shortfalls):
            trial = self._lower(planner.plan_rounding_at(clips), draft=True)
        plan, precision = trial.plan, trial.circuit.precision
        if precision.shortfalls:
            plan = replace(plan, wanted={number: bits + _CHECK_BITS for number, bits in plan.wanted.items()})
        return self._lower(plan, draft=False) if precision.checks else trial

    def _lower(self, plan: Plan, *, draft: bool, coarse: bool = False) -> Lowering:
        first = self.draft
        precision = Precision(draft, coarse or first.circuit.precision.coarse_divisors)
        lowering = Lowering(first.parties, first.circuit.security, precision, plan)
        for number, operation in enumerate(self.operations):
            self.current = number
            lowering.add(operation)
        return lowering
