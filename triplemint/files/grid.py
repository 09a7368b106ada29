"""What every format is read into: numbered rows of cells, within stated limits.

A cell may be a secret, so no message in this package quotes one. Messages give its place instead.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from triplemint.common.errors import TooLarge

MAX_FILE_BYTES = 32 << 20
MAX_UNPACKED_BYTES = 32 << 20
MAX_CELLS = 2_000_000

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


def check_size(source: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise TooLarge(
            f"{source} has more than {MAX_CELLS:,} cells.", hint="save only the rows and columns that are needed."
        )


def filled_rows(source: str, records: Iterable[list[Cell]]) -> Iterable[Row]:
    """Number the records and leave out the empty ones, stopping as soon as there are too many cells."""
    cells = 0
    for number, record in enumerate(records, 1):
        cells += len(record) or 1
        check_size(source, cells)
        if record.count("") < len(record):
            yield Row(number, record)


def folded(name: object) -> str:
    """A name as people compare them: whatever its case, its spaces and the way its accents are stored."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(re.sub("[\u200b\ufeff]", "", text).replace("_", " ").split())


def number_cell(text: str) -> Cell:
    """A number that a program wrote."""
    try:
        number = Decimal(text)
    except ArithmeticError:
        return Unusable("is out of range", "correct it.")
    return number if number.is_finite() else Unusable("is NaN or infinite", "put a number there, or remove the row.")
