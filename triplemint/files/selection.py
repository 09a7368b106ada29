"""Finding, in a grid, the header and the columns that an input needs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import chain

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.files.grid import MAX_CELLS, MAX_WIDTH, Cell, Grid, Row, folded, top_of
from triplemint.files.numbers import is_number
from triplemint.online.document import quoted, suggestion
from triplemint.online.limits import MAX_NAME

# A header is looked for among this many rows that are not empty.
HEADER_ROWS = 100
# So many rows more than an input takes are read, for the titles and so that a refusal can say what is amiss.
SPARE_ROWS = 2000
_SPARE_CELLS = 20_000
_SUGGESTED_FROM = 1000
_TOTAL = re.compile(r"((grand |sub)?totals?|totale|totaal|sum|summe|somme|gesamt|i alt|average|mean) ?:?")


@dataclass(frozen=True)
class Wanted:
    """What input `name` needs: the columns under `headers` or, if there are none, all that is there.

    A table has `max_rows` and no `shape`. `labelled` are the positions of its columns that hold labels.
    """

    name: str
    headers: tuple[str, ...]
    shape: tuple[int, ...] | None
    labelled: frozenset[int] = frozenset()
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
    def most_rows(self) -> int:
        return SPARE_ROWS + (self.max_rows if self.size is None else self.size // (self.width or 1))

    def check_width(self, source: str, cells: int) -> None:
        if cells > MAX_WIDTH and cells > (self.size or 0) + 1:
            hint = "save only the columns that are needed, with a line for each row."
            raise TooLarge(f"{source} has a row of more than {MAX_WIDTH:,} cells.", hint=hint)

    def filling(self, grid: Grid, rows: Iterator[Row]) -> Grid:
        """The grid with as many of the rows as can matter, so that a wrong file takes no longer than a right one."""
        taken = top_of(rows, 2 * HEADER_ROWS)
        self.check_width(grid.source, max((len(row.cells) for row in taken), default=0))
        if (following := next(rows, None)) is None:
            return replace(grid, rows=taken)
        try:
            select(replace(grid, rows=taken), self)
        except InvalidInput:
            return replace(grid, rows=taken, cut=True)
        # With no column named, all is data but an index beside it.
        room = MAX_CELLS if self.headers else 2 * (self.size or 0) + _SPARE_CELLS
        most_rows = self.most_rows
        for row in chain([following], rows):
            self.check_width(grid.source, len(row.cells))
            taken.append(row)
            room -= len(row.cells) - row.cells.count("")
            if room < 0 or len(taken) > most_rows:
                return replace(grid, rows=taken, cut=True)
        return replace(grid, rows=taken)

    def fits(self, selection: "Selection") -> bool:
        """A vector may run down or across. All axes of an array but the last run down."""
        height, width = len(selection.rows), len(selection.columns)
        across = height == 1 and self.shape == (width,)
        shaped = height * width == self.size and (width == self.width or across or not self.size)
        return shaped and not selection.grid.cut


@dataclass(frozen=True)
class Selection:
    grid: Grid
    header: Row | None
    rows: list[Row] = field(repr=False)
    columns: list[int]

    @property
    def height(self) -> str:
        """For a message: "3 rows"."""
        count = len(self.rows) - self.grid.cut
        return f"{'more than ' * self.grid.cut}{count:,} row{'s' * (count != 1)}"

    def title(self, column: int) -> str:
        name = self.header.cell(column) if self.header else ""
        return quoted(str(name)) if name != "" else str(column + 1)

    def place(self, row: Row, column: int) -> str:
        return f"{self.grid.source}, row {row.number}, column {self.title(column)}"

    def overflows(self, row: Row) -> bool:
        """More cells than headers: a separator inside a cell has pushed the rest of the row along."""
        if not (self.header and self.grid.separator):
            return False
        return any(cell != "" for cell in row.cells[len(self.header.cells) :])

    def check_rows(self) -> None:
        for row in self.rows:
            if self.overflows(row):
                raise InvalidInput(
                    f"{self.grid.source}, row {row.number}: the row has more cells than the header.",
                    hint="put quotes around a cell that holds the separator, or name the separator with --separator.",
                )
        for row in self.rows[-1:] if self.grid.typed_by_hand and not self.grid.cut else []:
            for column in sorted(set(row.filled()) - set(self.columns))[:1]:
                if _TOTAL.fullmatch(folded(row.cell(column))):
                    raise InvalidInput(
                        f"{self.place(row, column)}: the last row looks like a total, which would count as data.",
                        hint="remove that row or, if it is data, move it up.",
                    )


def select(grid: Grid, wanted: Wanted) -> Selection:
    if not grid.rows and not grid.header and grid.typed_by_hand and wanted.size != 0:
        raise InvalidInput(f"{grid.source} is empty.", hint="save or export it again.")
    if not wanted.headers:
        return _everything(grid, wanted)
    if selection := _by_header(grid, wanted):
        return selection
    if wanted.shape is None and not grid.header and all(map(_is_all_numbers, grid.rows[:1])):
        # Bare numbers give a table's columns in their order.
        selection = _everything(grid, wanted)
        if not selection.rows:
            return Selection(grid, None, [], list(range(wanted.width)))
        if not selection.header and len(selection.columns) == wanted.width:
            return selection
    raise _missing_column(grid, wanted.headers)


def _by_header(grid: Grid, wanted: Wanted) -> Selection | None:
    names, found = set(map(folded, wanted.headers)), None
    for start, row in [(0, grid.header)] if grid.header else enumerate(grid.top(HEADER_ROWS), 1):
        # A title may repeat the one name that is wanted. The header is then the wider row below it.
        if names <= set(map(folded, row.cells)) and (not found or len(row.filled()) > len(found[1].filled())):
            found = start, row
        elif found and (len(found[1].filled()) > 1 or _is_all_numbers(row)):
            break
    if not found:
        return None
    start, header = found
    alike: dict[str, list[int]] = {}
    for column, cell in enumerate(header.cells):
        alike.setdefault(folded(cell), []).append(column)
    columns = [_column(grid, header, name, alike[folded(name)]) for name in wanted.headers]
    return Selection(grid, header, grid.rows[start:], columns)


def _column(grid: Grid, header: Row, name: str, alike: list[int]) -> int:
    matches = [column for column in alike if header.cells[column] == name] or alike
    if len(matches) > 1:
        raise InvalidInput(
            f"{grid.source}, row {header.number}: columns {matches[0] + 1} and {matches[1] + 1} "
            f"are both called {quoted(name)}.",
            hint="rename one of them.",
        )
    return matches[0]


def _missing_column(grid: Grid, headers: tuple[str, ...]) -> InvalidInput:
    names = set(map(folded, headers))

    def likeness(row: Row) -> tuple[int, int]:
        return len(names & set(map(folded, row.cells))), len(row.filled())

    words = [row for row in grid.top(HEADER_ROWS) if not any(map(is_number, row.cells))]
    header = grid.header or max(words, key=likeness, default=None)
    if not header:
        hint = f"add a first row that names the columns: {', '.join(headers)}."
        return InvalidInput(f"{grid.source} has no header, so no column {quoted(headers[0])}.", hint=hint)
    present = [str(header.cell(column)) for column in header.filled()]
    absent = names.difference(map(folded, present))
    missing = next(name for name in headers if folded(name) in absent)
    others = [name[:MAX_NAME] for name in present[:_SUGGESTED_FROM] if folded(name) not in names]
    near = f"{suggestion(missing, others)} To choose columns, write @FILE:COLUMN,COLUMN." if others else "add it."
    return InvalidInput(f"{grid.source} has no column {quoted(missing)}.", hint=near)


def _everything(grid: Grid, wanted: Wanted) -> Selection:
    header, rows = _split_header(grid, wanted) if grid.typed_by_hand else (grid.header, grid.rows)
    if not grid.typed_by_hand:
        width = max((len(row.cells) for row in (header, *rows) if row), default=0)
        return Selection(grid, header, rows, list(range(width)))
    columns = sorted({column for row in (header, *rows) if row for column in row.filled()})
    if header and len(columns) > 1 and header.cell(0) == "" and _counts_rows([row.cell(0) for row in rows]):
        columns.remove(0)
    return Selection(grid, header, rows, columns)


def _split_header(grid: Grid, wanted: Wanted) -> tuple[Row | None, list[Row]]:
    """The header is the last row of words above the first full row of numbers. What stands above it is a title."""
    top = grid.top(2 * HEADER_ROWS)
    numeric = [index for index, row in enumerate(top) if any(map(is_number, row.cells))]
    if not numeric:
        if wanted.size != 0:
            raise InvalidInput(f"{grid.source} holds no numbers.", hint="check that it is the right file.")
        return None, []
    widths = Counter(len(top[index].filled()) for index in reversed(numeric))
    width = widths.most_common(1)[0][0]
    full = [index for index in numeric if len(top[index].filled()) >= width]
    first = next((index for index in full if _is_all_numbers(top[index])), full[0])
    start = max((index + 1 for index in range(first) if index not in numeric), default=0)
    header, rows = top[start - 1] if start else None, grid.rows[start:]
    is_wide = wanted.width > 1 or (len(rows) == 1 and width == wanted.size and width > 1)
    return None if header and is_wide and len(header.filled()) == 1 else header, rows


def _is_all_numbers(row: Row) -> bool:
    return all(is_number(row.cells[column]) for column in row.filled())


def _counts_rows(cells: list[Cell]) -> bool:
    """The unnamed index that pandas and R write before the data."""
    texts = [str(cell) if isinstance(cell, str | Decimal) else "" for cell in cells]
    return any(texts == [str(first + k) for k in range(len(texts))] for first in (0, 1)) and bool(texts)
