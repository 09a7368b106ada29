"""Reading the selected columns down the whole file. The other columns are not kept, and count against no limit."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from operator import itemgetter

from triplemint.common.errors import InvalidInput
from triplemint.files.grid import EMPTY, MAX_CELLS, Cell, Row, check_size
from triplemint.files.selection import Selection, Wanted
from triplemint.online.spellings import total_column

_SPARE_CELLS = 20_000


@dataclass(frozen=True)
class Block:
    """The selected cells in row-major order, and the number of each row in the file."""

    selection: Selection
    numbers: Sequence[int] = field(repr=False)
    cells: list[Cell] = field(repr=False)
    # The file has more rows than the input can take, and the rest were not read.
    cut: bool = False
    # Why the rows cannot be used. It is raised only once this block is chosen, as a workbook has one for each sheet.
    refusal: InvalidInput | None = None

    @property
    def width(self) -> int:
        return len(self.selection.columns)

    @property
    def height(self) -> str:
        """For a message: "3 rows"."""
        count = len(self.numbers) - self.cut
        return f"{'more than ' * self.cut}{count:,} row{'s' * (count != 1)}"

    def fits(self, wanted: Wanted) -> bool:
        return wanted.fits(len(self.numbers), self.width) and not self.cut

    def row_number(self, position: int) -> int:
        return self.numbers[position // self.width]

    def place(self, position: int) -> str:
        return self.selection.place(self.row_number(position), self.selection.columns[position % self.width])


def read_block(selection: Selection, wanted: Wanted) -> Block:
    """Reading stops soon after the input is full, so that a wrong file takes no longer than a right one."""
    grid, header, columns = selection.grid, selection.header, selection.columns
    numbers, cells = array("q"), list[Cell]()
    if not columns:
        return Block(selection, [row.number for row in selection.rows], cells)
    first = header.number + 1 if header else selection.rows[0].number if selection.rows else 0
    width = max(max(columns) + 1, len(header.cells) if header and selection.by_name else 0)
    gaps = [] if selection.by_name else sorted(set(range(width)).difference(columns, selection.index))
    is_one_column = len(header.filled() if header else columns) == 1 and not selection.index
    is_run = columns == list(range(columns[0], columns[0] + len(columns)))
    pick = itemgetter(slice(columns[0], columns[-1] + 1)) if is_run else itemgetter(*columns)
    most_cells = MAX_CELLS if wanted.size is None else 2 * wanted.size + _SPARE_CELLS
    room = min(wanted.most_rows * len(columns), most_cells, MAX_CELLS)

    last = list[Cell]()
    for number, record in dropwhile(lambda row: row[0] < first, grid.records()):
        if len(record) != width or gaps:
            if record == [EMPTY] and not is_one_column:
                continue
            wanted.check_width(grid.source, len(record))
            record = record + [""] * (width - len(record))
            if refusal := _stray_cell(selection, Row(number, record), [*gaps, *range(width, len(record))]):
                return Block(selection, numbers, cells, refusal=refusal)
        cells += pick(record)
        numbers.append(number)
        last = record
        if len(cells) > room:
            check_size(grid.source, len(cells))
            return Block(selection, numbers, cells, cut=True)
    refusal = _total(selection, Row(numbers[-1], last)) if numbers else None
    if is_one_column and wanted.shape is None and grid.typed_by_hand and not grid.separator:
        refusal = refusal or _gap(selection, first, numbers)
    return Block(selection, numbers, cells, refusal=refusal)


def _stray_cell(selection: Selection, row: Row, outside: list[int]) -> InvalidInput | None:
    if selection.overflows(row):
        return InvalidInput(
            f"{selection.grid.source}, row {row.number}: the row has more cells than the header.",
            hint="put quotes around a cell that holds the separator, or name the separator with --separator.",
        )
    column = next((column for column in outside if row.cells[column] != ""), None)
    if column is None or selection.by_name:
        return None
    return InvalidInput(
        f"{selection.place(row.number, column)}: the cell is outside the columns of the rows above it.",
        hint="remove it, or choose the columns by writing @FILE:COLUMN,COLUMN.",
    )


def _gap(selection: Selection, first: int, numbers: Sequence[int]) -> InvalidInput | None:
    """In a sheet of one column, an empty row is all that shows a missing value. A table has no shape to tell by."""
    gap = next((expected for expected, number in enumerate(numbers, first) if number != expected), None)
    if gap is None:
        return None
    return InvalidInput(f"{selection.place(gap, selection.columns[0])}: the cell {EMPTY.problem}.", hint=EMPTY.hint)


def _total(selection: Selection, last: Row) -> InvalidInput | None:
    in_use = set(selection.columns)
    columns = sorted(in_use.union(last.filled()))
    names = [selection.header.name(column) if selection.header else "" for column in columns]
    found = total_column(names, list(map(last.cell, columns)), [k for k, c in enumerate(columns) if c in in_use])
    if found is None:
        return None
    return InvalidInput(
        f"{selection.place(last.number, columns[found])}: the last row looks like a total, which would count as data.",
        hint="remove that row or, if it is data, move it up.",
    )
