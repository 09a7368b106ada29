"""The grid for JSON, npy and Parquet. Programs write these, so there are no titles, blank rows or local formats."""

import datetime
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from triplemint.files.grid import DATE, NAN, NESTED, Cell, Grid, Moment, Record, Row, Unusable, number_cell, text_cell


def typed_grid(source: str, rows: Callable[[], Iterable[Iterable[Any]]], names: Sequence[str] | None) -> Grid:
    """Build a grid from Python or NumPy values. A column named "" holds row labels."""

    def records() -> Iterator[Record]:
        return enumerate(([*map(_cell, row)] for row in rows()), 1)

    return Grid.of(source, records, free_form=False, header=None if names is None else Row(0, list(names)))


def _cell(value: Any) -> Cell:
    match value:
        case int() | Decimal() | Unusable():
            return value
        case float():
            return float(value) if math.isfinite(value) else number_cell(str(value))
        case None:
            return ""
        case str() | UUID():
            return text_cell(str(value))
        case bytes():
            return text_cell(value.decode(errors="replace"))
        case np.datetime64() if np.isnat(value):
            return NAN
        case np.datetime64() | datetime.date():
            return Moment(DATE.problem, DATE.hint, value)
        case np.timedelta64():
            return DATE
        case np.bool_() | np.integer():
            whole: int = value.item()
            return whole
        case np.floating() if value.itemsize > 8:
            return number_cell(str(value))
        case np.floating():
            return value if math.isfinite(value) else number_cell(str(value))
        case np.complexfloating():
            return Unusable("is not a real number", "convert the array to integers or floats.")
    return NESTED
