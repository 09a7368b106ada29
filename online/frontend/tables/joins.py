"""Join two tables. The result has the left table's rows, in their places, with the columns of their matches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.frontend import missing
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables import rows
from triplemint.online.frontend.tables.categories import relabelled
from triplemint.online.frontend.tables.frames import Column, Frame, Lazy, NamedColumn
from triplemint.online.io.dtypes import Category


def merged(
    left: Frame, right: Frame, keys: Sequence[tuple[str, str]], *, keep_unmatched: bool, suffixes: Sequence[str]
) -> Frame:
    """Join on pairs of a left and a right column. A missing key matches nothing."""
    pairs = [_comparable(a, left.column(a), right.column(b)) for a, b in keys]
    candidates = right.valid
    for _, key in pairs:
        candidates = key.where_present(candidates)
    choice = left.valid.apply("lookup", candidates, *(a.values() for a, _ in pairs), *(b.values() for _, b in pairs))
    matched = choice
    for key, _ in pairs:
        matched = key.where_present(matched)

    def used(marks: Secret) -> Secret:
        return choice.apply("uses", choice, marks & matched[:, None]) > 0

    fetched, _ = rows.moved(right, partial(choice.apply, "gather", choice), used, repeats=True)
    fetched = {name: column for name, column in fetched.items() if (name, name) not in keys}
    if keep_unmatched:
        fetched = {
            name: replace(column, present=Lazy(partial(column.where_present, matched)))
            for name, column in fetched.items()
        }
    columns = {
        name + suffix * (name in left.columns and name in fetched): column
        for side, suffix in zip((left.columns, fetched), suffixes, strict=True)
        for name, column in side.items()
    }
    if len(columns) < len(left.columns) + len(fetched):
        raise InvalidInput("the joined table would have two columns of one name.", hint="rename one, or pass suffixes.")
    frame = left if keep_unmatched else rows.with_rows(left, left.valid & matched)
    return replace(frame, columns=columns, order=choice.number if frame.gaps else left.order, joined=not left.full)


def _comparable(name: str, a: Column, b: Column) -> tuple[Column, Column]:
    if a.labels and b.labels:
        if a.dtype == b.dtype:
            return a, b
        # The right key stays as it was entered, so that its owner can check it. A label that it lacks matches nothing.
        left = relabelled(a, Category(b.labels))
        return replace(left, present=left.values.map(lambda one_hot: a.where_present(one_hot.sum(1) > 0))), b
    if a.labels or b.labels:
        hint = "declare it with the same type in both."
        raise InvalidInput(f"the key {quoted(name)} is a category in only one of the tables.", hint=hint)
    return a, b


class KeyColumn(NamedColumn):
    """A `tm.Key` column, for which `isin` is a lookup and not a comparison of all pairs."""

    __slots__ = ()

    def notna(self) -> Secret:
        return Secret.of(missing.present(self))

    def isin(self, values: Any, /) -> Secret:
        if not isinstance(values, KeyColumn):
            hint = "enter the keys as a column of a table, or declare a tm.Category."
            raise InvalidInput("a tm.Key can only be looked for in another tm.Key column.", hint=hint)
        theirs = values.column
        candidates = theirs.where_present(values.frame.valid)
        found = self.apply("lookup", candidates, self.column.values(), theirs.values(), repeats=True)
        return self.frame.masked(self.column.where_present(found))
