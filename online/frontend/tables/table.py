"""`tm.Table` and its groups, with the methods of pandas that make sense for secret rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.frontend import functions, padding
from triplemint.online.frontend.indexing import public_int
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables import groups, joins, rows
from triplemint.online.frontend.tables.categories import CategoryColumn
from triplemint.online.frontend.tables.computed import column_of
from triplemint.online.frontend.tables.frames import Column, Frame, names_in
from triplemint.online.frontend.trace import Trace, Traced
from triplemint.online.io.dtypes import Category, KeyType


class Table:
    """A padded table. `valid` has a bit for each of `max_rows` rows. A column is `table["name"]` or `table.name`.

    A column knows which of its rows are padding, and every sum, mean or ordering of it leaves them out.
    """

    __slots__ = ("_frame",)

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __repr__(self) -> str:
        return f"<table of {', '.join(self)}>"

    @property
    def valid(self) -> Secret:
        return Secret.of(padding.valid_bits(self._frame.valid.trace, self._frame.valid.number))

    @property
    def columns(self) -> list[str]:
        return list(self._frame.columns)

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the columns."""
        return iter(self.columns)

    def __len__(self) -> int:
        raise InvalidInput("the number of a table's rows is secret.", hint="write table.valid.sum().")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InvalidInput("a table is not an array.", hint='use one of its columns, as in table["name"].')

    def __getitem__(self, key: Any) -> Any:
        """Return a column by its name, a table of a list of columns, or a table of the rows whose bit is 1."""
        if isinstance(key, str):
            match self._frame.column(key).dtype:
                case Category():
                    return CategoryColumn(self._frame, key)
                case KeyType():
                    return joins.KeyColumn(self._frame, key)
            return self._frame.secret(key)
        if isinstance(key, Traced):
            return self.filter(key)
        return self._with({name: self._frame.column(name) for name in names_in(key, "indexing a table")})

    def __setitem__(self, name: str, value: Any) -> None:
        self._frame = self.assign(**{names_in([name], "assigning to a table")[0]: value})._frame

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_frame":
            raise InvalidInput("a column is not set as an attribute.", hint=f"write table[{quoted(name)}] = ….")
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._frame.columns:
            hint = f"{suggestion(name, [*self.columns, 'valid'])} docs/guide/tables.md lists the methods"
            raise AttributeError(f"the table has no column or method {quoted(name)}; {hint}")
        return self[name]

    def is_in(self, name: str, *labels: Any) -> Secret:
        """Return a bit for each row: whether the category has one of these labels. A single label costs nothing."""
        if not isinstance(column := self[name], CategoryColumn):
            raise InvalidInput("is_in takes a category and its labels.", hint='write table.is_in("grade", "G1").')
        return column.isin(labels[0] if len(labels) == 1 and isinstance(labels[0], list | tuple) else labels)

    def assign(self, /, **columns: Any) -> "Table":
        """Add or replace columns. A function is called with the table so far."""
        table = self
        for name, value in columns.items():
            column = column_of(table._frame, value(table) if callable(value) else value)
            table = table._with({**table._frame.columns, name: column})
        return table

    def rename(self, *, columns: Mapping[str, str]) -> "Table":
        self[list(columns)]
        names = names_in([columns.get(name, name) for name in self], "rename")
        return self._with(dict(zip(names, self._frame.columns.values(), strict=True)))

    def drop(self, *, columns: str | Sequence[str]) -> "Table":
        dropped = self[names_in(columns, "drop")].columns
        return self._with({name: column for name, column in self._frame.columns.items() if name not in dropped})

    def fillna(self, value: Any) -> "Table":
        """Replace the missing cells by one value, or by a value for each column."""
        nullable = {name: value for name, column in self._frame.columns.items() if column.present}
        fillers = value if isinstance(value, Mapping) else nullable
        return self.assign(**{name: self[name].fillna(filler) for name, filler in fillers.items()})

    def filter(self, bits: Any) -> "Table":
        """Keep the rows whose bit is 1. A function is called with the table."""
        return Table(rows.filtered(self._frame, bits(self) if callable(bits) else bits))

    def dropna(self, *, subset: str | Sequence[str] | None = None) -> "Table":
        """Keep the rows that have no missing cell, in all columns or in those of `subset`."""
        frame = self._frame
        for name in self.columns if subset is None else names_in(subset, "subset"):
            if frame.column(name).present:
                frame = rows.with_rows(frame, frame.columns[name].where_present(frame.valid))
        return Table(frame)

    def sort_values(
        self,
        by: str | Sequence[str],
        ascending: bool | Sequence[bool] = True,
        *,
        na_position: str = "last",
        ignore_index: bool = False,
    ) -> "Table":
        """Sort the rows. Equal rows keep their order, and a category is in the order of its labels."""
        names = names_in(by, "sort_values")
        directions = list(ascending) if isinstance(ascending, Sequence) else [ascending] * len(names)
        if len(directions) != len(names) or not set(directions) <= {True, False}:
            raise InvalidInput("ascending must be True or False, or a list of those.", hint="give one for each column.")
        _require_one_of("na_position", na_position, ("last", "first"), "leave it out to put missing cells last.")
        table = Table(rows.sorted_by(self._frame, names, directions, missing_last=na_position == "last"))
        return table.reset_index() if ignore_index else table

    def head(self, n: int = 5) -> "Table":
        return Table(rows.head(self._frame, public_int(n, "the number of rows")))

    def nlargest(self, n: int, columns: str | Sequence[str]) -> "Table":
        return self.sort_values(columns, ascending=False).head(n)

    def reset_index(self, *, drop: bool = True) -> "Table":
        """Bring the real rows to the front, so that they can be used by their places. No index column is added."""
        return Table(replace(rows.compacted(self._frame), order=None))

    def merge(
        self,
        other: "Table",
        on: str | Sequence[str] | None = None,
        how: str = "inner",
        *,
        left_on: str | Sequence[str] | None = None,
        right_on: str | Sequence[str] | None = None,
        suffixes: Sequence[str] = ("_x", "_y"),
    ) -> "Table":
        """Give each row the columns of the row of `other` that has the same keys. Those of `other` must be unique."""
        right = frame_of(other, self._frame.valid.trace)
        _require_one_of(
            "how", how, ("inner", "left"), 'to keep all rows of the other table, put that one first, with how="left".'
        )
        shared = on or [name for name in self if name in right.columns]
        ours, theirs = names_in(left_on or shared, "on"), names_in(right_on or shared, "on")
        if len(ours) != len(theirs) or (on and (left_on or right_on)):
            raise InvalidInput(
                "the keys of a join must pair up.", hint="pass `on`, or left_on and right_on of one length."
            )
        keys = list(zip(ours, theirs, strict=True))
        return Table(joins.merged(self._frame, right, keys, keep_unmatched=how == "left", suffixes=suffixes))

    def groupby(self, by: str | Sequence[str], min_size: int = 1, *, as_index: bool = False) -> "GroupBy":
        """Group the rows by labels. Every aggregate of fewer than `min_size` cells is null."""
        return GroupBy(self._frame, self[names_in(by, "groupby")].columns, _min_size(min_size))

    def agg(self, spec: Any = None, /, min_size: int = 1, **named: Any) -> "Table":
        """Aggregate all rows into one, as in `agg(total=("pay", "sum"))`."""
        return GroupBy(self._frame, [], _min_size(min_size)).agg(spec, **named)

    def _with(self, columns: Mapping[str, Column]) -> "Table":
        return Table(replace(self._frame, columns=columns))


def _aggregate(how: str) -> Callable[..., Table]:
    def method(self: "GroupBy", *arguments: object, **options: object) -> Table:
        if arguments or options:
            hint = f'choose the columns first, as in groups[["a", "b"]].{how}().'
            raise InvalidInput(f"{how} of groups takes no options, and works as pandas' does without any.", hint=hint)
        return self.agg(how)

    return method


class GroupBy:
    """A table's groups. Aggregating them gives a table with a row for each combination of labels."""

    def __init__(self, frame: Frame, by: Sequence[str], min_size: int, chosen: Sequence[str] | None = None) -> None:
        self._frame, self._by, self._min_size = frame, by, min_size
        self._chosen = [name for name in frame.columns if name not in by] if chosen is None else chosen

    def __getitem__(self, names: str | Sequence[str]) -> "GroupBy":
        return GroupBy(self._frame, self._by, self._min_size, Table(self._frame)[names_in(names, "a group")].columns)

    def __getattr__(self, name: str) -> "GroupBy":
        if name.startswith("_") or name not in self._frame.columns:
            raise AttributeError(f'groups have no column or method {quoted(name)}; write .agg(name=("column", "mean"))')
        return self[name]

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InvalidInput("groups must be aggregated first.", hint='write .agg(name=("column", "mean")).')

    def __iter__(self) -> NoReturn:
        self.__array__()

    def agg(self, spec: Any = None, /, **named: Any) -> Table:
        """Aggregate, as in `agg(total=("pay", "sum"))`, `agg({"pay": ["min", "max"]})` or `["pay"].agg("mean")`."""
        wanted = {} if spec is None else self._unnamed(spec)
        for name, given in named.items():
            pair = (self._chosen[0], given) if len(self._chosen) == 1 and not isinstance(given, tuple) else given
            if not isinstance(pair, tuple) or len(pair) != 2:
                hint = f'write {name}=("column", "mean").'
                raise InvalidInput(f"the aggregate {quoted(name)} needs a column and a method.", hint=hint)
            wanted[name] = pair
        if not wanted:
            raise InvalidInput("there is nothing to aggregate.", hint='write .agg(name=("column", "mean")).')
        return Table(groups.aggregated(self._frame, self._by, wanted, self._min_size))

    def _unnamed(self, spec: Any) -> dict[str, tuple[str, Any]]:
        hows = spec if isinstance(spec, Mapping) else dict.fromkeys(self._chosen, spec)
        wanted: dict[str, tuple[str, Any]] = {}
        for column, how in hows.items():
            if isinstance(how, list):
                prefix = "" if len(hows) == 1 and hows is not spec else f"{column}_"
                wanted |= {f"{prefix}{each}": (column, each) for each in how}
            else:
                wanted[column] = (column, how)
        return wanted

    count, sum, mean, var, std = map(_aggregate, ("count", "sum", "mean", "var", "std"))
    min, max, median = map(_aggregate, ("min", "max", "median"))

    def quantile(self, q: Any = 0.5) -> Table:
        return self.agg(q)

    def size(self) -> Table:
        return self.agg(size=(self._by[0], "size"))


def concatenate(arrays: Iterable[Any], axis: Any = 0) -> Any:
    """Join arrays along an axis, or put tables that have the same columns end to end."""
    given = list(arrays)
    tables = [item for item in given if isinstance(item, Table)]
    if not tables:
        return functions.concatenate(given, axis)
    if axis != 0:
        raise InvalidInput("tables are concatenated end to end.", hint="to add columns, use merge or assign.")
    return Table(rows.concatenated([frame_of(item, tables[0].valid.trace) for item in given]))


def frame_of(table: object, trace: Trace | None = None) -> Frame:
    """Return the contents of a table, which must belong to `trace` if that is given."""
    if not isinstance(table, Table) or trace not in (None, table.valid.trace):
        raise InvalidInput("this takes a table of the same program.", hint="declare it with p.table.")
    return table._frame


def _min_size(given: Any) -> int:
    if (size := public_int(given, "min_size")) < 1:
        raise InvalidInput(
            "min_size must be at least 1.", hint="for 0 in an empty group, write .fillna(0) on the result."
        )
    return size


def _require_one_of(name: str, given: object, allowed: Sequence[str], hint: str) -> None:
    if not isinstance(given, str) or given not in allowed:
        raise InvalidInput(f"{name} must be {' or '.join(map(quoted, allowed))}.", hint=hint)
