"""Reads the selected columns from the whole file. Other columns are not kept, and count against no limit."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from operator import itemgetter

from triplemint.common.errors import InvalidInput
from triplemint.files.grid import EMPTY, MAX_CELLS, Cell, Record, Row, check_size
from triplemint.files.selection import Requirement, Selection
from triplemint.online.io.cells.invalid import FILL_IN_COLUMN
from triplemint.online.io.spellings import total_column

_SPARE_CELLS = 20_000


@dataclass(frozen=True)
class Block:
    """The selected cells in row-major order, and the number of each row in the file."""

    selection: Selection
    row_numbers: Sequence[int] = field(repr=False)
    cells: list[Cell] = field(repr=False)
    # The file has more rows than the input can take, and the rest were not read.
    truncated: bool = False
    # Why the rows cannot be used. It is raised only if this block is chosen, since a workbook has a block per sheet.
    refusal: InvalidInput | None = None

    @property
    def width(self) -> int:
        return len(self.selection.columns)

    @property
    def height_text(self) -> str:
        """The number of rows as a phrase for a message, such as "3 rows"."""
        count = len(self.row_numbers) - self.truncated
        return f"{'more than ' * self.truncated}{count:,} row{'s' * (count != 1)}"

    def fits(self, wanted: Requirement) -> bool:
        return wanted.fits(len(self.row_numbers), self.width) and not self.truncated

    def row_number(self, position: int) -> int:
        return self.row_numbers[position // self.width]

    def column(self, column: int) -> range:
        """Return the positions of a column's cells."""
        return range(column, len(self.cells), self.width)

    def error(self, position: int, problem: str, hint: str) -> InvalidInput:
        return InvalidInput(f"{self.place(position)}: the cell {problem}.", hint=hint)

    def place(self, position: int) -> str:
        return self.selection.place(self.row_number(position), self.selection.columns[position % self.width])


def read_block(selection: Selection, wanted: Requirement) -> Block:
    """Read the selected cells. Stop soon after the input is full, so that a wrong file is as quick as a right one."""
    grid, header, columns = selection.grid, selection.header, selection.columns
    numbers, cells = array("q"), list[Cell]()
    if not columns:
        return Block(selection, [row.number for row in selection.rows], cells)
    first = header.number + 1 if header else selection.rows[0].number if selection.rows else 0
    width = max(max(columns) + 1, len(header.cells) if header and selection.by_name else 0)
    gaps = [] if selection.by_name else sorted(set(range(width)).difference(columns, selection.index))
    is_one_column = len(header.filled() if header else columns) == 1 and not selection.index
    is_contiguous = columns == list(range(columns[0], columns[0] + len(columns)))
    pick = itemgetter(slice(columns[0], columns[-1] + 1)) if is_contiguous else itemgetter(*columns)
    max_cells = MAX_CELLS if wanted.size is None else 2 * wanted.size + _SPARE_CELLS
    capacity = min(wanted.rows_to_read * len(columns), max_cells, MAX_CELLS)

    keeps_blank_rows = wanted.all_nullable and (grid.is_sheet or (grid.free_form and is_one_column))
    records = dropwhile(lambda row: row[0] < first, grid.records())

    last, blank_rows = list[Cell](), 0
    for number, record in _with_blank_rows(records, first) if keeps_blank_rows else records:
        if len(record) != width or gaps:
            blank_rows += not record
            if record == [EMPTY] and not is_one_column:
                continue
            wanted.check_width(grid.source, len(record))
            record = record + [""] * (width - len(record))
            if refusal := _stray_cell_error(selection, Row(number, record), [*gaps, *range(width, len(record))]):
                return Block(selection, numbers, cells, refusal=refusal)
        cells += pick(record)
        numbers.append(number)
        last = record
        if len(cells) > capacity:
            check_size(grid.source, len(cells))
            return Block(selection, numbers, cells, truncated=True)
    refusal = _total_row_error(selection, Row(numbers[-1], last)) if numbers else None
    if grid.separator and blank_rows > 1 and blank_rows in (len(numbers) // 2, (len(numbers) + 1) // 2):
        refusal = refusal or _double_spacing_error(selection, cells)
    elif is_one_column and wanted.shape is None and grid.is_sheet:
        refusal = refusal or _empty_row_error(selection, first, numbers)
    return Block(selection, numbers, cells, refusal=refusal)


def _with_blank_rows(records: Iterable[Record], first: int) -> Iterator[Record]:
    """Put back the blank rows from `first` on. Those after the last filled row are not data."""
    for number, record in records:
        yield from ((blank, []) for blank in range(first, number))
        yield number, record
        first = number + 1


def _double_spacing_error(selection: Selection, cells: list[Cell]) -> InvalidInput | None:
    if any(cell != "" for cell in cells[-2::-2]):
        return None
    return InvalidInput(
        f"{selection.grid.source}: every second line is blank, which could be either spacing or missing values.",
        hint='remove the blank lines, and write "" on the line of a missing value.',
    )


def _stray_cell_error(selection: Selection, row: Row, outside: list[int]) -> InvalidInput | None:
    if selection.overflows(row):
        return InvalidInput(
            f"{selection.grid.source}, row {row.number}: the row has more cells than the header.",
            hint="put quotes around a cell that holds the separator, or name the separator with --separator.",
        )
    column = next((column for column in outside if row.cells[column] not in ("", EMPTY)), None)
    if column is None or selection.by_name:
        return None
    return InvalidInput(
        f"{selection.place(row.number, column)}: the cell is outside the columns of the rows above it.",
        hint="remove it, or choose the columns by writing @FILE:COLUMN,COLUMN.",
    )


def _empty_row_error(selection: Selection, first: int, numbers: Sequence[int]) -> InvalidInput | None:
    """Refuse an empty row in a one-column sheet. It may be a missing value, and a table has no shape to reveal that."""
    gap = next((expected for expected, number in enumerate(numbers, first) if number != expected), None)
    if gap is None:
        return None
    return InvalidInput(f"{selection.place(gap, selection.columns[0])}: the cell {EMPTY.problem}.", hint=FILL_IN_COLUMN)


def _total_row_error(selection: Selection, last: Row) -> InvalidInput | None:
    in_use = set(selection.columns)
    columns = sorted(in_use.union(last.filled()))
    names = [selection.header.name(column) if selection.header else "" for column in columns]
    found = total_column(names, list(map(last.cell, columns)), [k for k, c in enumerate(columns) if c in in_use])
    return None if found is None else total_error(selection.place(last.number, columns[found]))


def total_error(place: str) -> InvalidInput:
    return InvalidInput(
        f"{place}: the last row looks like a total, which would count as data.",
        hint="remove that row or, if it is data, move it up.",
    )
