"""`Grid`, the common form of every file format: numbered rows of cells, within fixed limits.

A cell may be secret, so no message in this package quotes one. Messages give its position instead.
"""

import datetime
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice, starmap
from typing import Any, NamedTuple

import numpy as np

from triplemint.common.errors import TooLarge
from triplemint.online.io.spellings import readings

MAX_FILE_BYTES = 32 << 20
MAX_UNPACKED_BYTES = 32 << 20
# The limit on cells in the columns that an input uses.
MAX_CELLS = 2_000_000
# The limit on cells in one row, unless the input itself has more.
MAX_WIDTH = 100_000
# A file's layout is inferred from its first TOP_ROWS rows, or from fewer if their total weight exceeds TOP_WEIGHT.
TOP_ROWS = 200
TOP_WEIGHT = 100_000
_MIN_TOP_ROWS = 5


@dataclass(frozen=True)
class Unusable:
    """A cell that is neither text nor a number. It is refused only if an input needs it."""

    problem: str
    hint: str


@dataclass(frozen=True)
class Moment(Unusable):
    """A date, perhaps with a time. Only a `tm.Date` column can use it."""

    value: datetime.date | np.datetime64 = field(repr=False)


class Spaced(str):
    """Text that was stripped. `original` has its spaces, which only an exact key needs."""

    original: str


class ZeroPadded(Decimal):
    """A workbook's number whose format shows leading zeros, as 007 for 7."""


EMPTY = Unusable("is empty, so its value is missing", "fill it in, or remove the row.")
NAN = Unusable("is NaN, so its value is missing", EMPTY.hint)
INFINITE = Unusable("is infinite", "put a finite number there, or remove the row.")
DATE = Unusable("is a date or a time", "convert it to a number in the unit that you mean.")
DAYS = Unusable(
    "could be either a duration, which pandas writes as days, or a number whose format hides its fraction",
    "convert a duration to a number in the unit that you mean. For a number, choose a format that shows its decimals.",
)
NESTED = Unusable(
    "is a list or an object", "give one number or label there. Convert a column from pd.truncated with .astype(str)."
)

# Text is stripped, and an empty cell is "". A row of just one EMPTY cell is a missing value, and is not skipped.
Cell = str | int | float | np.floating[Any] | Decimal | bool | Unusable
# A row's number and its cells, like `Row` but cheaper to create.
Record = tuple[int, list[Cell]]


class Row(NamedTuple):
    """A row of cells. `number` is the row number that a spreadsheet would show."""

    number: int
    cells: list[Cell]

    @property
    def weight(self) -> int:
        """The cost of examining this row: its number of cells, with a long cell counting as several."""
        return len(self.cells) + sum(len(cell) for cell in self.cells if isinstance(cell, str)) // 32

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""

    def name(self, column: int) -> str:
        """Return a cell as a column name, or "" if it is neither text nor a number."""
        return "" if isinstance(cell := self.cell(column), Unusable) else str(cell)

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell != ""]


@dataclass(frozen=True)
class Grid:
    """A file's cells. `rows` holds only the top rows, and each call of `records` reads all rows from the start.

    `source` names the file in messages. Only a `free_form` grid, which a person may have typed, can have titles or
    numbers in a local style.
    """

    source: str
    rows: list[Row] = field(repr=False)
    records: Callable[[], Iterable[Record]] = field(repr=False)
    free_form: bool = True
    separator: str | None = None
    header: Row | None = None
    guessed_encoding: bool = False
    # Whether the file formats the first of these rows as a header above the second.
    formats_as_header: Callable[[Row, Row], bool] = field(default=lambda first, second: False, repr=False)

    @property
    def is_sheet(self) -> bool:
        return self.free_form and not self.separator

    @classmethod
    def of(cls, source: str, records: Callable[[], Iterable[Record]], **properties: Any) -> "Grid":
        rows = starmap(Row, records())
        top = _top_rows(rows)
        return cls(source, top, records if next(rows, None) else lambda: top, **properties)


def _top_rows(rows: Iterator[Row]) -> list[Row]:
    taken: list[Row] = []
    weight = 0
    for row in islice(rows, TOP_ROWS):
        taken.append(row)
        if (weight := weight + row.weight) > TOP_WEIGHT and len(taken) >= _MIN_TOP_ROWS:
            break
    return taken


def check_size(source: str, cells: int) -> None:
    """Refuse a file with more than `MAX_CELLS` cells."""
    if cells > MAX_CELLS:
        raise TooLarge(
            f"{source} has more than {MAX_CELLS:,} cells.", hint="save only the rows and columns that are needed."
        )


def filled_rows(source: str, records: Iterable[list[Cell]]) -> Iterator[Record]:
    """Number the records and skip the empty ones. Each empty record counts as one cell against the limit."""
    empty = 0
    for number, record in enumerate(records, 1):
        if record.count("") < len(record):
            yield number, record
        else:
            check_size(source, empty := empty + 1)


def text_cell(text: str) -> str:
    """Strip text, and keep the original if it differs."""
    stripped = text.strip()
    if not stripped or len(stripped) == len(text):
        return stripped
    cell = Spaced(stripped)
    cell.original = text
    return cell


def is_empty(cell: Cell) -> bool:
    """Return whether a cell holds no value. A word such as NA does not count, since it may be a label or a key."""
    return cell is EMPTY or cell is NAN or cell == ""


def number_cell(text: str) -> Cell:
    """Parse a number that a program wrote, which has no local style."""
    try:
        number = Decimal(text)
    except ArithmeticError:
        return Unusable("is out of range", "correct it.")
    return number if number.is_finite() else NAN if number.is_nan() else INFINITE


def is_number(cell: Cell) -> bool:
    return bool(cell.isdecimal() or readings(cell)) if isinstance(cell, str) else not isinstance(cell, Unusable)
