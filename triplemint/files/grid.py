"""What every format is read into: numbered rows of cells, within stated limits.

A cell may be a secret, so no message in this package quotes one. Messages give its place instead.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Literal, NamedTuple

from triplemint.common.errors import TooLarge

MAX_FILE_BYTES = 32 << 20
MAX_UNPACKED_BYTES = 32 << 20
MAX_CELLS = 2_000_000
# Cells in a row, unless the input itself has more.
MAX_WIDTH = 100_000
# The header is looked for in no more rows than weigh so much.
TOP_WEIGHT = 100_000
_LEAST_TOP = 5
_LONGEST_NAME = 1000

Mark = Literal[".", ","]


class Unusable(NamedTuple):
    """A cell that can be neither a number nor a label. It is refused only if an input needs it."""

    problem: str
    hint: str


# Text is stripped, and an empty cell is "".
Cell = str | Decimal | bool | Unusable


class Row(NamedTuple):
    """`number` is the one that a spreadsheet shows."""

    number: int
    cells: list[Cell]

    @property
    def weight(self) -> int:
        """What looking at it takes: its cells, of which long ones count as several."""
        return len(self.cells) + sum(len(cell) for cell in self.cells if isinstance(cell, str)) // 32

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell != ""]


@dataclass(frozen=True)
class Grid:
    """`source` opens every message. Only a `typed_by_hand` grid may have titles, or numbers in a local style."""

    source: str
    rows: list[Row] = field(repr=False)
    typed_by_hand: bool = True
    separator: str | None = None
    header: Row | None = None
    # The file has more rows than the input can take, and the rest were not read.
    cut: bool = False

    def top(self, count: int) -> list[Row]:
        """The first `count` rows. Of a very wide file fewer, but five at least."""
        return top_of(iter(self.rows), count)


def top_of(rows: Iterator[Row], count: int) -> list[Row]:
    taken: list[Row] = []
    weight = 0
    for row in islice(rows, count):
        taken.append(row)
        if (weight := weight + row.weight) > TOP_WEIGHT and len(taken) >= _LEAST_TOP:
            break
    return taken


def check_size(source: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise TooLarge(
            f"{source} has more than {MAX_CELLS:,} cells.", hint="save only the rows and columns that are needed."
        )


def filled_rows(source: str, records: Iterable[list[Cell]]) -> Iterator[Row]:
    """Number the records and leave out the empty ones, stopping as soon as there are too many cells."""
    cells = 0
    for number, record in enumerate(records, 1):
        cells += len(record) or 1
        check_size(source, cells)
        if record.count("") < len(record):
            yield Row(number, record)


def folded(name: object) -> str:
    """A name as people compare them: whatever its case, its spaces and the way its accents are stored."""
    if len(text := str(name)) > _LONGEST_NAME:
        return text
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(text.replace("\u200b", "").replace("\ufeff", "").replace("_", " ").split())


def number_cell(text: str) -> Cell:
    """A number that a program wrote."""
    try:
        number = Decimal(text)
    except ArithmeticError:
        return Unusable("is out of range", "correct it.")
    return number if number.is_finite() else Unusable("is NaN or infinite", "put a number there, or remove the row.")
