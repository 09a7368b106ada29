"""A category column, which is a one-hot matrix that can also be compared with its labels."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.frontend.functions import stack
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.frames import Column, Lazy, NamedColumn, filled_with
from triplemint.online.io.dtypes import Category


class CategoryColumn(NamedColumn):
    __slots__ = ()

    def isin(self, labels: Iterable[Any]) -> Secret:
        """Return a bit for each row: whether it has one of these labels. A single label costs nothing."""
        return self._has(labels).fillna(0) if self.column.present else self._has(labels)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, CategoryColumn):
            theirs = set(map(str, other.column.labels or ()))
            shared = [label for label in self.column.labels or () if str(label) in theirs]
            both = (self._has([label]) * other._has([label]) for label in shared)
            return reduce(operator.add, both, self[:, 0] * other[:, 0] * 0) == 1
        # The matrix itself can be compared with numbers, so only a text, or a number that is no bit, is a label.
        is_label = isinstance(other, str) or (isinstance(other, int | np.integer) and other not in (0, 1))
        if not is_label and isinstance(other, int | np.integer) and other in (self.column.labels or ()):
            raise InvalidInput(
                f"{other} is both a label of {quoted(self.name)} and a value of its one-hot matrix.",
                hint=f"for the rows with that label, write .isin([{other}]).",
            )
        return self._has([other]) if is_label else super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def apply(self, op: str, *operands: Any, **fields: Any) -> Any:
        if op == "lt" and any(x is not self and self._may_be_label(x) for x in operands):
            hint = "list the labels that you mean, with .isin([…]); or declare a column of numbers."
            raise InvalidInput(f"the labels of {quoted(self.name)} cannot be compared with < or >.", hint=hint)
        return super().apply(op, *operands, **fields)

    def notna(self) -> Secret:
        return self[:, 0].notna()

    def fillna(self, value: Any) -> Secret:
        return CategoryColumn(
            replace(self.frame, columns={self.name: with_label(self.name, self.column, value)}), self.name
        )

    def _may_be_label(self, value: object) -> bool:
        has_numbers = any(isinstance(label, int) for label in self.column.labels or ())
        return isinstance(value, str | CategoryColumn) or (has_numbers and np.isscalar(value))

    def _has(self, labels: Iterable[Any]) -> Secret:
        positions = [position_of(self.name, self.column, label) for label in labels]
        if not positions:
            raise InvalidInput("there is no label to look for.", hint='write table.is_in("grade", "G1").')
        return reduce(operator.or_, (self[:, k] for k in positions))


def position_of(name: str, column: Column, label: object) -> int:
    known = [str(each) for each in column.labels or ()]
    if str(label) not in known:
        raise InvalidInput(f"{quoted(name)} has no label {quoted(str(label))}.", hint=suggestion(label, known))
    return known.index(str(label))


def with_label(name: str, column: Column, label: Any) -> Column:
    """Return a category whose missing cells have this label, which may be a new one."""
    if (present := column.present) is None:
        return column
    column = relabelled(column, united([column.labels or (), [label]]))
    row = np.arange(len(column.labels or ())) == position_of(name, column, label)
    values = column.values.map(lambda one_hot: one_hot.apply("where", present()[:, None], one_hot, row))
    return Column(values, None, column.dtype, column.origins)


def united(lists: Iterable[Sequence[str | int]]) -> Category:
    """Return the category of all these labels, in the order in which they first appear."""
    labels: dict[str, str | int] = {}
    for label in (label for found in lists for label in found):
        labels.setdefault(str(label), label)
    return Category(labels.values())


def relabelled(column: Column, other: Category) -> Column:
    """Return the same cells as a category of other labels. A row whose label is not among them is all 0."""
    if column.dtype == other:
        return column
    positions = {str(label): k for k, label in enumerate(column.labels or ())}

    def rearranged() -> Secret:
        one_hot = column.values()
        absent = filled_with(one_hot, 0, one_hot.dimensions[:1])
        found = (positions.get(str(label)) for label in other.labels)
        return Secret.of(stack([absent if k is None else one_hot[:, k] for k in found], 1))

    return replace(column, values=Lazy(rearranged), dtype=other, positions=None)
