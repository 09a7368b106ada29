"""`Frame`, the contents of a table, and the secrets that a program sees of its columns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.frontend import masks, missing
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.origins import Origin
from triplemint.online.frontend.trace import RowKind, Traced, ValidityMask
from triplemint.online.io.dtypes import Category, CellType, ColumnType, Nullable, cell_type


class Lazy:
    """A secret whose operations are recorded when it is first needed, so that unused columns cost nothing."""

    def __init__(self, make: Callable[[], Secret]) -> None:
        self._make = make
        self._made: Secret | None = None

    def __call__(self) -> Secret:
        if self._made is None:
            self._made = self._make()
        return self._made

    def map(self, function: Callable[[Secret], Secret]) -> "Lazy":
        return Lazy(lambda: function(self()))


@dataclass(frozen=True, eq=False)
class Column:
    """A column, as arrays without validity masks. `present` is 0 in its missing cells, and None if it can have none.

    If it is as its owners `entered` it, it is 0 in the padding and in the missing cells. Otherwise those may hold
    anything, even other rows' data. `dtype` is None for a computed number. A group's label has its public `positions`.
    """

    values: Lazy
    present: Lazy | None
    dtype: CellType | None
    origins: Sequence[Origin]
    entered: bool = False
    positions: Sequence[int] | None = None

    @property
    def labels(self) -> Sequence[str | int] | None:
        return self.dtype.labels if isinstance(self.dtype, Category) else None

    def where_present(self, bits: Secret) -> Secret:
        """Clear the bits, a row of them for each row, where a cell is missing."""
        return bits if self.present is None else bits & per_row(self.present(), bits)

    def moved(self, move: Callable[[Secret], Secret], origins: Sequence[Origin]) -> "Column":
        return Column(self.values.map(move), self.present and self.present.map(move), self.dtype, origins)


@dataclass(frozen=True, eq=False)
class Frame:
    """A table. `valid` marks its real rows, unless it is `full`, as a table of groups is. `rows` is their origin.

    If it is `joined`, its order is an accident of the left table's file, which an output must not show. Its other
    fields are those of its columns' `ValidityMask`.
    """

    valid: Secret
    columns: Mapping[str, Column]
    rows: Origin
    full: bool = False
    zeroed: bool = False
    gaps: bool = False
    hidden: bool = False
    order: Hashable = None
    joined: bool = False

    @property
    def length(self) -> int:
        return self.valid.dimensions[0]

    def column(self, name: object) -> Column:
        if not isinstance(name, str):
            raise InvalidInput("a column is given by its name.", hint="add a computed one first, with assign(name=…).")
        if name not in self.columns:
            raise InvalidInput(f"the table has no column {quoted(name)}.", hint=suggestion(name, self.columns))
        return self.columns[name]

    def mask(self, rank: int = 1, *, zeroed: bool = False) -> ValidityMask:
        mask = masks.new_mask(self.valid, (self.length,) + (1,) * (rank - 1), zeroed=zeroed)
        kind: RowKind = "groups" if self.full else "table"
        return replace(mask, gaps=self.gaps, kind=kind, hidden=self.hidden, order=self.order)

    def masked(self, array: Secret, present: Lazy | None = None, *, zeroed: bool = False) -> Secret:
        """Return an array of these rows that knows which of them are padding, and which cells are missing."""
        result = masks.with_masks(array, [self.mask(array.ndim, zeroed=zeroed or self.full)])
        return Secret.of(missing.marked(result, per_row(present(), array)) if present else result)

    def secret(self, name: str) -> Secret:
        column = self.column(name)
        values = column.values()
        values.trace.origins[values.trace.identity(values.number)] = column.origins
        return self.masked(values, column.present, zeroed=self.zeroed and column.entered)

    def load(self) -> None:
        """Record all columns now."""
        for column in self.columns.values():
            for array in filter(None, (column.values, column.present)):
                array()


class NamedColumn(Secret):
    """A column as a program takes it from a table, for the types that have methods of their own."""

    __slots__ = ("column", "frame", "name")

    def __init__(self, frame: Frame, name: str) -> None:
        array = frame.secret(name)
        super().__init__(array.trace, array.number, array.masks)
        self.frame, self.name, self.column = frame, name, frame.column(name)

    @classmethod
    def of(cls, other: Traced) -> Any:
        """What is computed from it is an ordinary secret."""
        return Secret.of(other)


def entered(valid: Secret, types: Mapping[str, ColumnType], *, gaps: bool) -> Frame:
    """Return the table of a "table" or a "collection" operation."""
    origin, columns = Origin.of_table(valid), {}
    for name, dtype in types.items():
        read = partial(valid.apply, "column", valid, name=name)
        present = Lazy(partial(read, present=True)) if isinstance(dtype, Nullable) else None
        columns[name] = Column(Lazy(read), present, cell_type(dtype), [origin], entered=True)
    return Frame(valid, columns, origin, zeroed=True, gaps=gaps)


def per_row(bits: Secret, like: Secret) -> Secret:
    """Shape a vector so that it broadcasts along the rows of another array."""
    return bits.reshape(bits.dimensions + (1,) * (like.ndim - 1))


def filled_with(example: Secret, value: int, shape: tuple[int, ...]) -> Secret:
    """Return a constant array in the program of `example`, without listing its elements."""
    return Secret.of(masks.broadcast(example.lift(value), shape))


def names_in(given: object, what: str) -> list[str]:
    names = [given] if isinstance(given, str) else list(given) if isinstance(given, list | tuple) else []
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        hint = "to use a computed column, add it first, with assign(name=…)."
        raise InvalidInput(f"{what} takes the name of a column, or a list of different names.", hint=hint)
    return names
