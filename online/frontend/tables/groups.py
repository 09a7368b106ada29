"""Group a table's rows, and aggregate its columns by group."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.compiler.tables.operations import KEY_HINT
from triplemint.online.frontend import masks
from triplemint.online.frontend.functions import sqrt, stack
from triplemint.online.frontend.operands import constant_value
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.frames import Column, Frame, Lazy, filled_with
from triplemint.online.frontend.tables.origins import Origin
from triplemint.online.io.dtypes import KeyType
from triplemint.online.io.limits import MAX_LABELS, check_limit

AGGREGATES = ("count", "size", "sum", "mean", "var", "std", "min", "max", "median")
_QUANTILES = {"min": Fraction(0), "median": Fraction(1, 2), "max": Fraction(1)}
# A whole number can be grouped by if it can take at most this many values.
_MOST_VALUES = 256
# A tournament for each extreme of each group costs less than a sort up to this many tournaments. Owners sort cheaply.
_TOURNAMENTS, _TOURNAMENTS_IF_OWNERS_SORT = 32, 4


def aggregated(frame: Frame, by: Sequence[str], wanted: Mapping[str, tuple[str, Any]], min_size: int) -> Frame:
    """Return a table with a row for each combination of labels. An aggregate of too few cells is missing."""
    for name in wanted.keys() & set(by):
        raise InvalidInput(f"{quoted(name)} is the name of a group's column.", hint="give the aggregate another name.")
    keys = [_group_key(frame, name) for name in by]
    counts = [len(values) for values, _ in keys]
    check_limit(count := math.prod(counts), MAX_LABELS, "groups")
    # A category as its owner entered it is already 0 in the padding.
    implied = frame.zeroed and any(frame.columns[name].entered and frame.columns[name].labels for name in by)
    members, *others = [*(one_hot for _, one_hot in keys), *([] if implied else [frame.valid[:, None]])]
    for one_hot in others:
        members = (members[:, :, None] & one_hot[:, None, :]).reshape(frame.length, -1)

    valid = filled_with(members, 1, (count,))
    origin, columns = Origin({object(): lambda marks: marks}), {}
    for name, (values, _), positions in zip(by, keys, np.indices(counts).reshape(len(by), count), strict=True):
        columns[name] = _label_column(valid, frame.columns[name], values, positions, origin)
    hows = {name: (source, _parsed(how)) for name, (source, how) in wanted.items()}
    for name, (source, how) in hows.items():
        column = frame.column(source)
        if how == "size":
            column = Column(
                column.values, None, None, [frame.rows, *(o for key in by for o in frame.columns[key].origins)]
            )
        elif how != "count":
            _require_numbers(source, column)
        ranks = [q for other, q in hows.values() if other == source and isinstance(q, Fraction)]
        cells = _Cells(column, column.where_present(members), ranks)
        present = cells.enough(min_size) & (cells.count > 1) if how in ("var", "std") else cells.enough(min_size)
        columns[name] = Column(_now(cells.aggregate(how)), _now(present), None, [origin])
    return Frame(valid, columns, origin, full=True)


def _label_column(valid: Secret, key: Column, values: Sequence[object], positions: Indices, origin: Origin) -> Column:
    """Return the public column that says which of a key's values each group has."""
    if not key.labels:
        return Column(Lazy(lambda: valid.lift(np.array(values, object)[positions])), None, key.dtype, [origin])
    one_hot = Lazy(lambda: valid.lift(positions[:, None] == np.arange(len(values))))
    return Column(one_hot, None, key.dtype, [origin], positions=positions.tolist())


def _precise(x: Secret) -> Secret:
    """Give a number at least the fraction bits of a quotient of integers, as 1 / 1 is."""
    return x * (x.lift(1) / 1)


def _now(value: Secret) -> Lazy:
    return Lazy(lambda: value)


def _group_key(frame: Frame, name: str) -> tuple[Sequence[str | int], Secret]:
    """Return the values of a column that is grouped by, and its one-hot matrix, which is 0 where a cell is missing."""
    column = frame.column(name)
    x = column.values()
    if column.labels:
        return column.labels, x if column.entered else column.where_present(x)
    if isinstance(column.dtype, KeyType):
        raise InvalidInput(f"the tm.Key {quoted(name)} cannot be grouped by.", hint=KEY_HINT)
    value = x.trace.value(x.number)
    low, high = value.numerator.low, value.numerator.high
    if value.modular or not value.is_integer or high - low >= _MOST_VALUES:
        raise InvalidInput(
            f"{quoted(name)} is not a category, a bit, or a whole number that can take at most {_MOST_VALUES} values.",
            hint="declare it as tm.Category([…]), or make bands, as in assign(band=(table.age // 10).clip(0, 9)).",
        )
    values = range(2) if value.is_bit else range(low, high + 1)
    return values, column.where_present(stack([~x, x], 1) if value.is_bit else x[:, None] == list(values))


def _parsed(how: Any) -> str | Fraction:
    """Return the name of an aggregate, or the quantile that it is."""
    if isinstance(how, str):
        if how not in AGGREGATES:
            raise InvalidInput(f"{quoted(how)} is not an aggregate.", hint=suggestion(how, AGGREGATES))
        return _QUANTILES.get(how, how)
    number = None if callable(how) or isinstance(how, bool) else constant_value(how)
    if number is None or not 0 <= number <= 1:
        hint = f"write one of {', '.join(map(quoted, AGGREGATES))}, or 0.25 for the first quartile."
        raise InvalidInput("an aggregate is a name, or a quantile from 0 to 1.", hint=hint)
    return Fraction(number)


def _require_numbers(name: str, column: Column) -> None:
    if column.labels or isinstance(column.dtype, KeyType):
        raise InvalidInput(
            f'{quoted(name)} holds no numbers, so its only aggregate is "count".',
            hint="group by it, or aggregate another column.",
        )


@dataclass(frozen=True)
class _Cells:
    """A column, the bits that say which of its cells are in each group, and all the quantiles that are wanted of it."""

    column: Column
    members: Secret
    quantiles: Sequence[Fraction]

    @property
    def count(self) -> Secret:
        return self.members.sum(0)

    def enough(self, min_size: int) -> Secret:
        """Return whether each group has cells from `min_size` different rows of each table that they came from."""
        bits = self.count >= min_size
        for origin in self.column.origins:
            if origin.repeats and min_size > 1:
                bits &= origin.count(self.members) >= min_size
        return bits

    def aggregate(self, how: str | Fraction) -> Secret:
        n = self.count
        if how == "size" or (how == "count" and self.column.dtype is not None):
            return n
        if how == "count":
            # A computed cell can be null without being missing, and then the count is unknown.
            return self.column.values().notna() @ self.members
        x = self.column.values()
        if isinstance(how, Fraction):
            return self._quantile(x, how)
        total = x @ self.members
        if how in ("sum", "mean"):
            return total if how == "sum" else _precise(total) / n
        variance = _precise((x * x) @ self.members * n - total * total) / (n * (n - 1))
        # The compiler cannot see that a variance is never negative, and would allow for an undefined root.
        return variance if how == "var" else Secret.of(sqrt(abs(variance)))

    def _quantile(self, x: Secret, q: Fraction) -> Secret:
        most = _TOURNAMENTS_IF_OWNERS_SORT if self.column.entered else _TOURNAMENTS
        if set(self.quantiles) <= {0, 1} and len(set(self.quantiles)) * self.members.dimensions[1] <= most:
            spread = masks.broadcast(x[:, None], self.members.dimensions)
            cells = Secret.of(masks.with_masks(spread, [masks.new_mask(self.members, self.members.dimensions)]))
            return cells.max(0) if q else cells.min(0)
        at = partial(x.apply, "order_statistic", x, self.members)
        place = (self.count - 1) * q.numerator
        if q.denominator == 1:
            return at(place)
        below = place // q.denominator
        remainder = place % q.denominator
        low, high = at(below), at(below + (remainder > 0))
        return low + _precise(high - low) * remainder / q.denominator
