"""The grid for JSON, npy and Parquet. Programs write these, so there are no titles, blank rows or local formats."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from triplemint.files.grid import DATE, NESTED, NOT_FINITE, Cell, Grid, Record, Row, Unusable, number_cell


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
            return float(value) if math.isfinite(value) else NOT_FINITE
        case None:
            return ""
        case str():
            return str(value).strip()
        case bytes():
            return value.decode(errors="replace").strip()
        case np.timedelta64() | np.datetime64():
            return DATE
        case np.bool_() | np.integer():
            whole: int = value.item()
            return whole
        case np.floating() if value.itemsize > 8:
            return number_cell(str(value))
        case np.floating():
            return value if math.isfinite(value) else NOT_FINITE
        case np.complexfloating():
            return Unusable("is not a real number", "convert the array to integers or floats.")
    return NESTED
