"""Linear combinations of one table's columns, which both the owner and the other parties can compute."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from triplemint.online.io.parse_input import duplicate_rows
from triplemint.online.io.specs import TableInput

# A table in the clear, as `read_table` returns it.
Cells = Mapping[str, Sequence[int | str | None]]


class Term(NamedTuple):
    """A column's numbers or, if `present`, the bits that say which of its cells are not missing."""

    column: str
    present: bool = False


# The table's `valid` bits. No column has an empty name.
VALID = Term("", present=True)


@dataclass(frozen=True)
class Combination:
    """A weighted sum of terms. It is 0 in the padding, and from `low` to `high` in the real rows."""

    weights: tuple[tuple[Term, Fraction], ...]
    low: Fraction
    high: Fraction

    @classmethod
    def of(cls, term: Term, low: int = 0, high: int = 1) -> "Combination":
        return cls(((term, Fraction(1)),), Fraction(low), Fraction(high))

    def __add__(self, other: "Combination") -> "Combination":
        weights = dict(self.weights)
        for term, weight in other.weights:
            weights[term] = weights.get(term, Fraction(0)) + weight
        return Combination(tuple(weights.items()), self.low + other.low, self.high + other.high)

    def __mul__(self, factor: Fraction | int) -> "Combination":
        low, high = sorted((self.low * factor, self.high * factor))
        return Combination(tuple((term, weight * factor) for term, weight in self.weights), low, high)

    def plus(self, constant: Fraction | int) -> "Combination":
        """Add a constant to the real rows."""
        return self + Combination.of(VALID, 1, 1) * constant

    def from_zero(self) -> "Combination":
        """Return whole numbers from 0 on that are in the same order."""
        shifted = self.plus(-self.low)
        return shifted * math.lcm(*(weight.denominator for _, weight in shifted.weights))


class UniqueKey(NamedTuple):
    """No two rows in which all the `conditions` are 1 may be equal in all the `columns`."""

    columns: tuple[str, ...]
    conditions: tuple[Term, ...]


@dataclass(frozen=True)
class OrderedTable(TableInput):
    """A table whose encoding depends on the run, because its owner hashes its keys or enters orders of its rows."""

    unique: tuple[UniqueKey, ...] = ()

    def require_unique(self, cells: Cells) -> None:
        for key in self.unique:
            first: dict[tuple[object, ...], int] = {}
            for row, values in enumerate(zip(*(cells[name] for name in key.columns), strict=True)):
                if all(cells[c][row] is not None if present else cells[c][row] for c, present in key.conditions):
                    # A missing number is encoded as 0.
                    earlier = first.setdefault(tuple(value or 0 for value in values), row)
                    if earlier != row:
                        raise duplicate_rows(self, key.columns, [earlier, row])
