"""A party's table, as a program sees it."""

from collections.abc import Iterator, Mapping
from typing import Any

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.frontend import padding
from triplemint.online.frontend.secret import Secret
from triplemint.online.io.dtypes import Category, ColumnType


class Table:
    """A padded table. `valid` has a bit for each of `max_rows` rows. A column is `table["name"]` or `table.name`.

    A column knows which of its rows are padding, and every sum, mean or ordering of it leaves them out.
    """

    def __init__(self, valid: Secret, columns: Mapping[str, ColumnType], *, gaps: bool = False) -> None:
        self.valid = valid
        self._gaps = gaps
        self._columns = dict(columns)

    def __repr__(self) -> str:
        return f"<table of {', '.join(self._columns)}>"

    def __getitem__(self, name: str) -> Secret:
        if not isinstance(name, str):
            hint = 'write table["name"] for each column; for the mean of some rows, np.average(x, weights=bits).'
            raise InvalidInput("a table is indexed by the name of one column.", hint=hint)
        if name not in self._columns:
            raise InvalidInput(f"the table has no column {quoted(name)}.", hint=suggestion(name, self._columns))
        number = self.valid.trace.record("column", args=[self.valid.number], name=name)
        return Secret.of(padding.column(self.valid, number, gaps=self._gaps))

    def __getattr__(self, name: str) -> Secret:
        if name.startswith("_") or name not in self._columns:
            known = [*vars(self).get("_columns", ()), "valid"]
            raise AttributeError(f"the table has no column {quoted(name)}; {suggestion(name, known)}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the columns."""
        return iter(self._columns)

    def __len__(self) -> int:
        raise InvalidInput("the number of a table's rows is secret.", hint="write table.valid.sum().")

    def is_in(self, name: str, *labels: Any) -> Secret:
        """Return a bit for each row: whether the category has one of these labels. A single label costs nothing."""
        if len(labels) == 1 and isinstance(labels[0], list | tuple):
            labels = tuple(labels[0])
        one_hot, dtype = self[name], self._columns[name]
        if not isinstance(dtype, Category) or not labels:
            raise InvalidInput("is_in takes a category and its labels.", hint='write table.is_in("grade", "G1").')
        known = [str(label) for label in dtype.labels]
        for label in labels:
            if str(label) not in known:
                raise InvalidInput(f"{quoted(name)} has no label {quoted(str(label))}.", hint=suggestion(label, known))
        first, *others = (one_hot[:, known.index(str(label))] for label in labels)
        for other in others:
            first |= other
        return first
