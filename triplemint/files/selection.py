"""Finds the header, and the columns that an input needs, in the top rows of a grid."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from triplemint.common.errors import InvalidInput, TooLarge, quoted, suggestion
from triplemint.files.grid import DAYS, EMPTY, MAX_CELLS, MAX_WIDTH, NESTED, Cell, Grid, Row, is_number
from triplemint.online.io.cells.numbers import why_no_number
from triplemint.online.io.dtypes import Category, ColumnType, DateType, Key, KeyType, Nullable, cell_type
from triplemint.online.io.limits import MAX_NAME
from triplemint.online.io.spellings import folded, label_columns, marks_missing

# The header must be among this many non-empty rows.
HEADER_ROWS = 100
# This many rows are read beyond what the input takes, so that an error can say what is wrong.
SPARE_ROWS = 2000
_MAX_SUGGESTION_CANDIDATES = 1000
_YEAR = re.compile(r"(19[0-9]{2}|20[0-9]{2}|2100)(\.0)?")


@dataclass(frozen=True)
class Requirement:
    """What input `name` needs from a file: the columns under `headers`, or all columns if `headers` is empty.

    A table has `max_rows` and no `shape`. `dtypes` holds the types of its columns.
    """

    name: str
    headers: tuple[str, ...]
    shape: tuple[int, ...] | None
    dtypes: tuple[ColumnType, ...] = ()
    max_rows: int = MAX_CELLS

    @property
    def width(self) -> int:
        if self.shape is None:
            return len(self.headers)
        return self.shape[-1] if len(self.shape) > 1 else 1

    @property
    def size(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    @property
    def rows_to_read(self) -> int:
        return SPARE_ROWS + (self.max_rows if self.size is None else self.size // (self.width or 1))

    @property
    def all_nullable(self) -> bool:
        """Whether a row of empty cells is data."""
        return bool(self.dtypes) and all(isinstance(dtype, Nullable) for dtype in self.dtypes)

    @property
    def keeps_spaces(self) -> bool:
        return Key(exact=True) in map(cell_type, self.dtypes)

    @property
    def textual(self) -> list[int]:
        """The positions of the columns whose cells need not be numbers."""
        return self.columns_of(Category, KeyType, DateType)

    def columns_of(self, *kinds: type) -> list[int]:
        """Return the positions of the table's columns that are of these kinds, or that are `Nullable` of them."""
        return [
            k for k, dtype in enumerate(self.dtypes) if isinstance(dtype, kinds) or isinstance(cell_type(dtype), kinds)
        ]

    def check_width(self, source: str, cells: int) -> None:
        if cells > MAX_WIDTH and cells > (self.size or 0) + 1:
            hint = "save only the columns that are needed, with a line for each row."
            raise TooLarge(f"{source} has a row of more than {MAX_WIDTH:,} cells.", hint=hint)

    def fits(self, height: int, width: int) -> bool:
        """Return whether a block of this size has the input's shape.

        A vector may be a column or a row. An array's last axis is the columns, and its other axes are the rows.
        """
        across = height == 1 and self.shape == (width,)
        return height * width == self.size and (width == self.width or across or not self.size)

    def columns_to_read(self, names: Sequence[str]) -> list[int]:
        """Return the indices of the columns to read: the wanted ones, and any that may label a row as a total."""
        asked, present = set(map(folded, self.headers)), list(map(folded, names))
        if not asked or not asked.issubset(present):
            return list(range(len(names)))
        used = [column for column, name in enumerate(present) if name in asked]
        return sorted(used + label_columns(names, used))


@dataclass(frozen=True)
class Selection:
    """The chosen header and columns. `rows` are the data among the top rows, and `index` the unnamed label columns."""

    grid: Grid
    header: Row | None
    rows: list[Row] = field(repr=False)
    columns: list[int] = field(repr=False)
    index: tuple[int, ...] = ()
    by_name: bool = False

    def title(self, column: int) -> str:
        name = self.header.name(column) if self.header else ""
        return quoted(name) if name else str(column + 1)

    def place(self, row: int, column: int) -> str:
        return f"{self.grid.source}, row {row}, column {self.title(column)}"

    def overflows(self, row: Row) -> bool:
        """Return whether a row has more cells than the header, as when a cell contains an unquoted separator."""
        if not (self.header and self.grid.separator):
            return False
        return any(cell != "" for cell in row.cells[len(self.header.cells) :])

    @property
    def possible_header(self) -> str | None:
        """The kind of header that the first data row could be, as a phrase for a message, or None."""
        if self.header or not self.grid.free_form or not self.rows:
            return None
        first, *below = self.rows
        names = [first.name(column) for column in self.columns]
        if counts_from(0, names):
            return "the header that pandas writes for columns without names"
        if below and self.grid.formats_as_header(first, below[0]):
            return "a header, since the workbook formats it as one"
        if len(set(names)) == len(names) and all(map(_YEAR.fullmatch, names)):
            # Years below it show that the first row is data like the others.
            is_data = below and all(_YEAR.fullmatch(row.name(column)) for row in below for column in self.columns)
            return None if is_data else "a header of years"
        return None


def select(grid: Grid, wanted: Requirement) -> Selection:
    if not grid.rows and not grid.header and grid.free_form and wanted.size != 0:
        raise InvalidInput(f"{grid.source} is empty.", hint="save or export it again.")
    wanted.check_width(grid.source, max((len(row.cells) for row in grid.rows), default=0))
    if not wanted.headers:
        return _select_all(grid, wanted)
    if selection := _select_by_header(grid, wanted):
        return selection
    if wanted.shape is None and not grid.header and all(map(_is_all_values, grid.rows[:1])):
        # A file of numbers without a header gives the table's columns in their order.
        selection = _select_all(grid, wanted)
        if not selection.rows:
            return Selection(grid, None, [], list(range(wanted.width)))
        header = selection.header
        unnamed = not header or counts_from(0, [header.cell(column) for column in selection.columns])
        if unnamed and len(selection.columns) == wanted.width:
            return selection
        grid = replace(grid, header=header)
    raise _missing_column_error(grid, wanted)


def _select_by_header(grid: Grid, wanted: Requirement) -> Selection | None:
    names, found = set(map(folded, wanted.headers)), None
    for start, row in [(0, grid.header)] if grid.header else enumerate(grid.rows[:HEADER_ROWS], 1):
        # A title may repeat the one name that is wanted. The header is then the wider row below it.
        if names <= set(map(folded, row.cells)) and (not found or len(row.filled()) > len(found[1].filled())):
            found = start, row
        elif found and (len(found[1].filled()) > 1 or _is_all_values(row)):
            break
    if not found:
        return None
    start, header = found
    same_name: dict[str, list[int]] = {}
    for column, cell in enumerate(header.cells):
        same_name.setdefault(folded(cell), []).append(column)
    columns = [_find_column(grid, header, name, same_name[folded(name)]) for name in wanted.headers]
    return Selection(grid, header, grid.rows[start:], columns, by_name=True)


def _find_column(grid: Grid, header: Row, name: str, same_name: list[int]) -> int:
    matches = [column for column in same_name if header.cells[column] == name] or same_name
    if len(matches) > 1:
        raise InvalidInput(
            f"{grid.source}, row {header.number}: columns {matches[0] + 1} and {matches[1] + 1} "
            f"are both called {quoted(name)}.",
            hint="rename one of them.",
        )
    return matches[0]


def _missing_column_error(grid: Grid, wanted: Requirement) -> InvalidInput:
    headers, names = wanted.headers, set(map(folded, wanted.headers))

    def similarity(row: Row) -> tuple[int, int]:
        return len(names & set(map(folded, row.cells))), len(row.filled())

    text_rows = [row for row in grid.rows[:HEADER_ROWS] if not _has_values(row)]
    header = grid.header or max(text_rows, key=similarity, default=None)
    if not header:
        hint = f"add a first row that names the columns: {', '.join(headers)}."
        return InvalidInput(f"{grid.source} has no header, so no column {quoted(headers[0])}.", hint=hint)
    present = [name for name in map(header.name, header.filled()) if name]
    absent = names.difference(map(folded, present))
    missing = next(name for name in headers if folded(name) in absent)
    if not grid.header and absent == names and wanted.columns_of(KeyType, DateType):
        # A row of keys looks like a header, so its cells are not quoted.
        hint = f"name the columns in a first row: {', '.join(headers)}. For other names, write @FILE:COLUMN,COLUMN."
        return InvalidInput(f"{grid.source} has no column {quoted(missing)}.", hint=hint)
    others = [name[:MAX_NAME] for name in present[:_MAX_SUGGESTION_CANDIDATES] if folded(name) not in names]
    hint = f"{suggestion(missing, others)} To choose columns, write @FILE:COLUMN,COLUMN." if others else "add it."
    return InvalidInput(f"{grid.source} has no column {quoted(missing)}.", hint=hint)


def _select_all(grid: Grid, wanted: Requirement) -> Selection:
    if not grid.free_form:
        header, width = grid.header, max((len(row.cells) for row in (grid.header, *grid.rows) if row), default=0)
        return _without_index(Selection(grid, header, grid.rows, list(range(width))))
    header, rows = _split_header(grid, wanted)
    data = Selection(grid, None, rows, sorted({column for row in rows for column in row.filled()}))
    if header:
        named = _without_index(replace(data, header=header, columns=sorted({*data.columns, *header.filled()})))
        is_wide = wanted.width > 1 or (len(rows) == 1 and len(data.columns) == wanted.size != 1)
        # One cell above several columns is a title.
        if named.index or not (is_wide and len(header.filled()) == 1):
            return named
    return _with_header_of_numbers(data)


def _without_index(selection: Selection) -> Selection:
    """Treat the leading columns as row labels if only they have no header, which is how pandas and R write an index."""
    header, columns = selection.header, selection.columns
    unnamed = [column for column in columns if header and header.cell(column) == ""]
    if unnamed == columns or unnamed != columns[: len(unnamed)]:
        return selection
    return replace(selection, columns=columns[len(unnamed) :], index=tuple(unnamed))


def _with_header_of_numbers(data: Selection) -> Selection:
    """Treat a first row of numbers as the header if it has an empty cell above an index, as from `Series.to_csv`."""
    if len(data.rows) < 2 or data.rows[0].cell(data.columns[0]) != "":
        return data
    header, *rows = data.rows
    named = _without_index(replace(data, header=header, rows=rows))
    labels = [row.cell(data.columns[0]) for row in rows]
    is_index = counts_from(0, labels) or counts_from(1, labels) or not any(map(is_number, labels))
    is_header = is_index or counts_from(0, [header.cell(column) for column in named.columns])
    return named if named.index and is_header and "" not in labels else data


def _split_header(grid: Grid, wanted: Requirement) -> tuple[Row | None, list[Row]]:
    """Return the header and the data rows.

    The header is the last row of text above the first full row of numbers. Anything above it is a title.
    """
    top = grid.rows
    numeric = [index for index, row in enumerate(top) if _has_values(row)]
    # In a file without numbers, cells such as "True" or "3 days" are the data, to be read as bits or refused by name.
    numeric = numeric or [index for index, row in enumerate(top) if any(map(why_no_number, row.cells))]
    if not numeric:
        if wanted.size != 0:
            raise InvalidInput(f"{grid.source} holds no numbers.", hint="check that it is the right file.")
        return None, []
    widths = {index: len(top[index].cells) - top[index].cells.count("") for index in reversed(numeric)}
    width = Counter(widths.values()).most_common(1)[0][0]
    full = [index for index in numeric if widths[index] >= width]
    first = next((index for index in full if len(full) == 1 or _is_all_values(top[index])), full[0])
    start = max((index + 1 for index in range(first) if index not in numeric), default=0)
    # A row such as `""` is a missing value only in a file of one column.
    return top[start - 1] if start else None, [row for row in top[start:] if width == 1 or row.cells != [EMPTY]]


def _is_value(cell: Cell) -> bool:
    """Return whether a cell is a number, or a marker for a missing or unusable one."""
    return is_number(cell) or cell in (EMPTY, DAYS, NESTED) or marks_missing(cell)


def _is_all_values(row: Row) -> bool:
    return all(cell == "" or _is_value(cell) for cell in row.cells)


def _has_values(row: Row) -> bool:
    if DAYS in row.cells or any(map(is_number, row.cells)):
        return True
    return all(cell in ("", EMPTY) or marks_missing(cell) for cell in row.cells)


def counts_from(first: int, cells: Sequence[Cell]) -> bool:
    """Return whether the cells are `first`, `first` + 1, and so on."""
    return bool(cells) and all(str(cell) == str(first + k) for k, cell in enumerate(cells))
