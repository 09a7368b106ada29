"""The errors for a cell that is invalid or missing. None of them quotes the cell."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from triplemint.online.io import containers
from triplemint.online.io.spellings import marks_missing

FILL_IN = "fill it in, or remove the row."
FILL_IN_COLUMN = "fill it in, remove the row, or declare the column as tm.Nullable(…) in the program."


@dataclass
class InvalidCell(Exception):
    """`problem` is a predicate, such as "is not a number"."""

    problem: str
    hint: str


@dataclass
class MissingCell(InvalidCell):
    hint: str = FILL_IN


def refuse_missing(cell: object) -> None:
    if containers.is_missing(cell) or (isinstance(cell, str) and not cell.strip()):
        raise MissingCell("is empty or masked, so its value is missing")
    if marks_missing(cell):
        raise MissingCell("is text that marks a missing value")
    if isinstance(cell, float | np.floating | Decimal) and Decimal(str(cell)).is_nan():
        # pandas stores None as NaN in most kinds of column.
        raise MissingCell("is None or NaN, so its value is missing")
