"""Track which values are linear in their owners' columns, so that each owner can sort its own rows by them."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from triplemint.online.compiler.real.value import Value
from triplemint.online.compiler.tables.columns import Combination, Term
from triplemint.online.compiler.tables.encoding import EnteredTable

# Longer sums and longer lists of tables are not tracked. The parties then do the sorting.
_MOST_TERMS = 256
_MOST_BITS = 512


class Part(NamedTuple):
    """The rows of a value that come from one table.

    In the real rows they are `combination` plus a constant, if that is known. If `conditions` is not None, they are the
    product of those bits and the table's `valid` bits.
    """

    table: EnteredTable
    combination: Combination | None
    conditions: tuple[Term, ...] | None = None


class Ownership:
    def __init__(self) -> None:
        self._parts: dict[Value, Sequence[Part]] = {}

    def add(self, value: Value, part: Part) -> None:
        self._parts[value] = [part]

    def parts(self, value: Value) -> Sequence[Part]:
        return self._parts.get(value, ())

    def keys(self, values: Sequence[Value]) -> list[tuple[EnteredTable, list[Combination]]]:
        """Return each table that these columns come from, with their combinations, or nothing if any is unknown."""
        found = []
        for parts in self._aligned(values):
            if None in (combinations := [part.combination for part in parts]):
                return []
            found.append((parts[0].table, list(filter(None, combinations))))
        return found

    def _aligned(self, values: Sequence[Value]) -> list[tuple[Part, ...]]:
        """Return the values' parts table by table, or nothing unless they come from the same tables."""
        lists = [self.parts(value) for value in values]
        same = all([p.table for p in parts] == [p.table for p in lists[0]] for parts in lists)
        return list(zip(*lists, strict=True)) if same else []

    def track(self, op: str, operands: Sequence[Value], result: Value) -> None:
        """Note the result of an operation."""
        if not any(value in self._parts for value in operands) or result in self._parts:
            return
        if result.error or result.root or result.denominator or result.modular:
            return
        parts = self._derive(op, operands, result)
        if 0 < len(parts) <= _MOST_TERMS and all(map(_is_short, parts)):
            self._parts[result] = parts

    def _derive(self, op: str, operands: Sequence[Value], result: Value) -> Sequence[Part]:
        a, b = operands[0], operands[-1]
        if op == "concatenate":
            return [part for value in operands for part in self.parts(value)] if all(map(self.parts, operands)) else ()
        # A category's combination stands for the positions of its labels, and not for its one-hot matrix.
        if len(result.shape) != 1 or any(len(value.shape) > 1 for value in operands):
            return ()
        if any(value in self._parts and value.shape != result.shape for value in operands):
            return ()
        match op:
            case "defined_if":
                return self._scaled(a, 1)
            case "neg" | "not":
                return self._scaled(a, -1)
            case "add" | "sub" if not b.shape:
                return self._scaled(a, 1)
            case "add" | "sub" if not a.shape:
                return self._scaled(b, 1 if op == "add" else -1)
            case "add" | "sub":
                return self._combined(operands, operator.add if op == "add" else lambda x, y: x + y * -1)
            case "mul" | "div" if _is_number(b):
                return self._scaled(a, b.exact.bounds[0] if op == "mul" else 1 / b.exact.bounds[0])
            case "mul" if _is_number(a):
                return self._scaled(b, a.exact.bounds[0])
            case "and":
                return [Part(x.table, None, _both(x.conditions, y.conditions)) for x, y in self._aligned(operands)]
        return ()

    def _scaled(self, value: Value, factor: Fraction | int) -> list[Part]:
        return [Part(part.table, part.combination and part.combination * factor) for part in self.parts(value)]

    def _combined(self, values: Sequence[Value], how: Callable[[Combination, Combination], Combination]) -> list[Part]:
        return [Part(table, how(*combinations)) for table, combinations in self.keys(values)]


def _is_number(value: Value) -> bool:
    return value.is_constant and not value.shape and value.exact.bounds[0] != 0


def _both(a: tuple[Term, ...] | None, b: tuple[Term, ...] | None) -> tuple[Term, ...] | None:
    return None if a is None or b is None else tuple(dict.fromkeys(a + b))


def _is_short(part: Part) -> bool:
    weights = part.combination.weights if part.combination else ()
    return len(weights) <= _MOST_TERMS and all(
        (weight.numerator * weight.denominator).bit_length() <= _MOST_BITS for _, weight in weights
    )
