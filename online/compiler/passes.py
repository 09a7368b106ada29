"""Lower a whole program, with the precision that its outputs need.

A first pass finds every range, and is final if nothing had to be rounded. Otherwise a backward pass estimates how far
an error in each result can move an output, and a second forward pass rounds accordingly. Correctness does not depend on
the backward pass: each forward pass bounds its own errors, and adds a run-time check where a bound is too large.
"""

import contextlib
from dataclasses import replace
from typing import Any

from triplemint.online.compiler.circuit import Overflow, Precision
from triplemint.online.compiler.lowering import Lowering, Plan
from triplemint.online.compiler.precision_planner import PrecisionPlanner
from triplemint.online.compiler.tables.operations import NarrowKeys

# An error bound that is computed at run time is looser than the static one, by up to this many bits.
_CHECK_BITS = 18
# No plan can bring a worst-case error of this size down to the last place.
_DIVERGENT_ERROR = 2.0**400
# The limits to try on quotients by computed divisors, in bits, and the limit for those with such an error.
_LIMITS, _ITERATED_LIMIT = (96, 64, 48, 32, 24), 32
# Each new limit costs a pass. After this many, the limit is applied to all quotients by computed divisors.
_MAX_RETRIES = 8


class Passes:
    """Compiles a program. After each `add`, `draft` knows the range of every result; `finish` gives the final pass."""

    def __init__(self, parties: int, security: int) -> None:
        self.operations: list[Any] = []
        # The operation that a later pass has reached, which is named in the error if that pass fails.
        self.current = 0
        self._retries = self._key_bits = 0
        self.draft = Lowering(parties, security, Precision(draft=True))

    def add(self, operation: object) -> None:
        try:
            self.draft.add(operation)
        except NarrowKeys as narrow:
            self._key_bits = narrow.bits
            self.draft = self._lower(Plan(), self._precision(draft=True))
            self.draft.add(operation)
        except Overflow as overflow:
            self._add_with_narrower_quotients(operation, overflow)
        self.operations.append(operation)

    def _add_with_narrower_quotients(self, operation: object, overflow: Overflow) -> None:
        operations = {len(self.operations), *self.draft.latest_operands}
        for bits in _LIMITS:
            with contextlib.suppress(Overflow):
                if narrower := self._limited_draft(operations, bits):
                    narrower.add(operation)
                    self.draft, self._retries = narrower, self._retries + 1
                    return
        raise overflow

    def _limited_draft(self, operations: set[int], bits: int) -> Lowering | None:
        """Return a draft that limits the quotients on which these operations depend, or None if all are narrower."""
        precision, ancestors = self.draft.circuit.precision, set(operations)
        for number in reversed(range(len(self.operations))):
            if number in ancestors:
                ancestors.update(self.operations[number].get("args", ()))
        wide = [number for number, width in precision.widths.items() if number in ancestors and width > bits + 1]
        if not wide:
            return None
        limit = bits if self._retries >= _MAX_RETRIES else None
        limits = {**precision.limits, **dict.fromkeys(wide, bits)}
        return self._lower(Plan(), Precision(draft=True, limits=limits, limit=limit or precision.limit))

    def finish(self) -> Lowering:
        draft = self.draft
        early = PrecisionPlanner(self.operations, draft).reused_quotients()
        if not (early or draft.circuit.precision.roundings or draft.circuit.precision.checks):
            return draft
        # Where quotients are fed back into divisors, the room is better spent on their digits than on their ranges.
        errors = {number: value.error for number in draft.circuit.precision.widths if (value := draft.results[number])}
        divergent = {number for number, error in errors.items() if error and error.worst > _DIVERGENT_ERROR}
        for bits in _LIMITS:
            low_precision, iterated = (
                self.draft.circuit.precision.low_precision,
                divergent if bits >= _ITERATED_LIMIT else set(),
            )
            with contextlib.suppress(Overflow):
                narrower = self._limited_draft(low_precision | iterated, bits)
                if narrower and (iterated or len(narrower.circuit.precision.low_precision) < len(low_precision)):
                    self.draft = narrower
        # Different fraction bits give slightly different ranges, which occasionally no longer fit.
        with contextlib.suppress(Overflow):
            return self._planned(early)
        return self._lower(Plan(), self._precision(draft=False))

    def _planned(self, early: set[int]) -> Lowering:
        planner = PrecisionPlanner(self.operations, self.draft)
        trial = self._lower(planner.plan(early), self._precision(draft=True))
        if early and trial.circuit.precision.shortfalls:
            trial = self._lower(planner.plan(), self._precision(draft=True))
        if clips := planner.clips_before(trial.circuit.precision.shortfalls):
            trial = self._lower(planner.plan_rounding_at(clips), self._precision(draft=True))
        plan, precision = trial.plan, trial.circuit.precision
        if precision.shortfalls:
            plan = replace(plan, target_bits={number: bits + _CHECK_BITS for number, bits in plan.target_bits.items()})
        return self._lower(plan, self._precision(draft=False)) if precision.checks else trial

    def _precision(self, *, draft: bool) -> Precision:
        first = self.draft.circuit.precision
        return Precision(draft, first.limits, first.limit)

    def _lower(self, plan: Plan, precision: Precision) -> Lowering:
        lowering = Lowering(self.draft.parties, self.draft.circuit.security, precision, plan, self._key_bits)
        for number, operation in enumerate(self.operations):
            self.current = number
            lowering.add(operation)
        return lowering
