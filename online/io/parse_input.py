"""Parse one input, given as lists, arrays or columns, and write it back as JSON. No error message quotes a value."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.io import containers
from triplemint.online.io.cells.dates import date_of, read_date
from triplemint.online.io.cells.invalid import FILL_IN_COLUMN, InvalidCell, MissingCell
from triplemint.online.io.cells.keys import damaged_key, read_key
from triplemint.online.io.cells.labels import label_reader
from triplemint.online.io.cells.numbers import number_reader, read_in_bulk
from triplemint.online.io.decimals import decimal_text
from triplemint.online.io.dtypes import Category, ColumnType, DateType, DType, Fixed, Int, KeyType, Nullable, cell_type
from triplemint.online.io.json_fields import integer_to_json
from triplemint.online.io.shapes import Shape
from triplemint.online.io.specs import Input, TableInput
from triplemint.online.io.spellings import folded, marks_total

_LISTED_ROWS = 10


class InvalidElement(InvalidInput):
    """One element is not of its input's type.

    `index` counts from 0, and in a table is the row. `problem` is a predicate, such as "is not a number".
    """

    code = "invalid_element"

    @property
    def input(self) -> str:
        return str(self.facts["input"])

    @property
    def index(self) -> tuple[int, ...]:
        return tuple(self.facts["index"])

    @property
    def column(self) -> str | None:
        return self.facts.get("column")

    @property
    def problem(self) -> str:
        return str(self.facts["problem"])


class DuplicateRows(InvalidInput):
    """Rows of a table have the same key. Its facts are `input`, `columns`, and `rows`, which count from 0."""

    code = "duplicate_rows"

    def in_file(self, source: str, row_numbers: Sequence[int]) -> InvalidInput:
        """Return this error with the numbers that the rows have in a file."""
        rows = _listed([row_numbers[row] for row in self.facts["rows"]])
        return InvalidInput(f"{source}, rows {rows}: the rows {_same_key(self.facts['columns'])}.", hint=self.hint)


def duplicate_rows(spec: TableInput, columns: Sequence[str], rows: Sequence[int]) -> InvalidInput:
    """Return the error for two or more rows that agree in `columns`. `rows` are positions in `read_table`'s lists."""
    positions = sorted(map(int, rows))
    ignores_case = any(cell_type(spec.columns[name]) == KeyType() for name in columns)
    return DuplicateRows(
        f"the rows of table {quoted(spec.name)} at the indexes {_listed(positions)} {_same_key(columns)}.",
        hint="keep one of them, or combine them into one row."
        + " Surrounding spaces and letter case do not count in a tm.Key." * ignores_case,
        input=spec.name,
        columns=list(columns),
        rows=positions,
    )


def _same_key(columns: Sequence[str]) -> str:
    return f"have the same key in {' and '.join(map(quoted, columns))}, and a merge needs each key only once"


def _listed(numbers: Sequence[int]) -> str:
    shown = list(map(str, numbers[:_LISTED_ROWS]))
    *most, last = [*shown, f"{len(numbers) - len(shown):,} more"] if numbers[_LISTED_ROWS:] else shown
    return f"{', '.join(most)} and {last}" if most else last


def read_array(spec: Input, value: object) -> list[int]:
    """Return an array's unscaled integers in row-major order."""
    if containers.ends_in_total(value, ()):
        raise _total_error(spec.name)
    cells = containers.flattened(value, spec.shape)
    if cells is None:
        wanted = f"have the shape {spec.shape}" if spec.shape else "be one number, of the shape ()"
        found = containers.shape_of(value)
        raise InvalidInput(
            f"input {quoted(spec.name)} must {wanted}, and "
            + ("its rows differ in length." if found == spec.shape else f"has the shape {found}."),
            hint="give that many values, or change shape= in the program; p.table takes any number of rows.",
            input=spec.name,
        )
    return _read_cells(cells, spec.dtype, spec.name, spec.shape, None)


def read_table(spec: TableInput, value: object) -> dict[str, list[Any]]:
    """Return a table's cells by column. Undeclared columns are ignored.

    A number becomes its unscaled integer, a label its position, a date its days since 1970, a key its normalised text,
    and a missing cell None.
    """

    def refusal(problem: str, hint: str, **facts: Any) -> InvalidInput:
        return InvalidInput(f"table {quoted(spec.name)} {problem}.", hint=hint, input=spec.name, **facts)

    given = containers.columns_of(value, list(spec.columns))
    if given is None:
        example = f"{{{quoted(next(iter(spec.columns)))}: […], …}}"
        hint = f"give a DataFrame, or {example}, or a list of one object a row."
        raise refusal("must be given as columns or as rows", hint)
    columns = {}
    for name, matches in given.items():
        if not matches:
            needed = ", ".join(map(quoted, list(spec.columns)[:20]))
            raise refusal(f"has no column {quoted(name)}", f"give it the columns {needed}.", column=name)
        if len(matches) > 1:
            raise refusal(f"has two columns called {quoted(name)}", "rename one of them.", column=name)
        if (cells := containers.items(matches[0])) is None:
            raise refusal(f"has no list in its column {quoted(name)}", "give a list of one cell a row.", column=name)
        if len(cells) > spec.max_rows:
            raise refusal(f"has more than {spec.max_rows:,} rows", "raise max_rows= in the program, at every party.")
        is_key = isinstance(cell_type(spec.columns[name]), KeyType)
        columns[name] = containers.with_float_width(matches[0], cells) if is_key else cells
    if len(set(map(len, columns.values()))) > 1:
        raise refusal("has columns of different lengths", "give every column one cell a row.")
    if containers.indexes_differ([matches[0] for matches in given.values()]):
        problem = "has Series with different indexes, so its rows could be paired by index or by position"
        raise refusal(problem, "give pd.DataFrame(columns) to pair by index, or each .to_numpy() to pair by position.")
    if containers.ends_in_total(value, list(spec.columns)):
        raise _total_error(spec.name)
    table = {
        name: _read_cells(cells, spec.columns[name], spec.name, (len(cells),), name) for name, cells in columns.items()
    }
    if containers.is_frame(value) and total_among_keys(spec, table) is not None:
        raise _total_error(spec.name)
    return table


def cells_to_json(cells: Sequence[Any], dtype: ColumnType) -> list[Any]:
    """Return JSON for cells from `read_table` or `read_array`. Reading that JSON gives the same cells again."""

    def written(cell: Any) -> Any:
        match kind:
            case Category(labels):
                return labels[cell]
            case Fixed():
                return decimal_text(cell, kind.fraction_bits)
            case DateType():
                return date_of(cell).isoformat()
            case KeyType():
                return cell
        return integer_to_json(cell)

    kind = cell_type(dtype)
    return [None if cell is None else written(cell) for cell in cells]


def total_among_keys(spec: TableInput, table: Mapping[str, Sequence[Any]]) -> str | None:
    """Return the key column that labels the last row as a total, if any.

    "Total" is also the name of a company. It counts as data if the row has other cells, and none is its column's sum.
    """
    kinds = {name: cell_type(dtype) for name, dtype in spec.columns.items()}
    last = {name: cells[-1] for name, cells in table.items() if len(cells) > 1 and cells[-1] is not None}
    label = next((name for name, cell in last.items() if marks_total(cell)), None)
    others = [name for name in last if not isinstance(kinds[name], KeyType)]
    if label is None or folded(last[label]) != "total" or not others:
        return label
    sums = {name: sum(filter(None, table[name][:-1])) for name in others if isinstance(kinds[name], Int | Fixed)}
    # The cells above a sum may have been rounded.
    return label if any(abs(last[name] - total) * 100 < abs(total) for name, total in sums.items()) else None


def _total_error(name: str) -> InvalidInput:
    return InvalidInput(
        f"the last row of input {quoted(name)} looks like a total, which would count as data.",
        hint="remove that row with .iloc[:-1] or, if it is data, move it up.",
        input=name,
    )


def _read_cells(cells: Sequence[Any], dtype: ColumnType, name: str, shape: Shape, column: str | None) -> list[Any]:
    def error(position: int, invalid: InvalidCell) -> InvalidElement:
        index = [int(k) for k in np.unravel_index(position, shape)] if shape else []
        location = f"input {quoted(name)}" + (f" at index {index}" if index else "")
        facts: dict[str, Any] = {"input": name, "index": index, "problem": invalid.problem}
        if column is not None:
            location, facts["column"] = f"column {quoted(column)} of table {quoted(name)} at index {index}", column
        hint = FILL_IN_COLUMN if column is not None and isinstance(invalid, MissingCell) else invalid.hint
        return InvalidElement(f"{location} {invalid.problem}.", hint=hint, **facts)

    kind = cell_type(dtype)
    if isinstance(kind, DType) and (bulk := read_in_bulk(cells, kind)) is not None:
        return bulk
    read, values = _reader(dtype), list[Any]()
    for cell in cells:
        try:
            values.append(read(cell))
        except InvalidCell as invalid:
            if not (isinstance(invalid, MissingCell) and isinstance(dtype, Nullable)):
                raise error(len(values), invalid) from None
            values.append(None)
    if isinstance(kind, KeyType) and (damaged := damaged_key(values, kind)):
        raise error(*damaged)
    return values


def _reader(dtype: ColumnType) -> Callable[[object], int | str]:
    match kind := cell_type(dtype):
        case Category():
            return label_reader(kind)
        case DateType():
            return read_date
        case KeyType():
            return partial(read_key, dtype=kind)
    return number_reader(kind)
