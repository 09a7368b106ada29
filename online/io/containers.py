"""Extract the cells of lists, NumPy arrays and data frames, without changing any cell's value or type."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from triplemint.online.io.limits import MAX_AXES
from triplemint.online.io.shapes import Shape
from triplemint.online.io.spellings import folded, marks_total, total_column


def _is_pandas(value: object, *classes: str) -> bool:
    """Test for a pandas class. pandas is optional, and no value can be one of its objects unless it is imported."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, name) for name in classes))


def is_missing(cell: object) -> bool:
    pandas = sys.modules.get("pandas")
    if isinstance(cell, np.datetime64):
        return bool(np.isnat(cell))
    return cell is None or cell is np.ma.masked or (pandas is not None and (cell is pandas.NA or cell is pandas.NaT))


def is_interval(cell: object) -> bool:
    return _is_pandas(cell, "Interval")


def is_frame(value: object) -> bool:
    return _is_pandas(value, "DataFrame", "Series")


def items(value: Any) -> Sequence[Any] | None:
    """Return the items along the first axis, or None for a scalar. A masked element becomes None."""
    if isinstance(value, list | tuple | range):
        return value
    if not hasattr(value, "__array__"):
        return None
    if _is_pandas(value, "DataFrame", "Series", "Index"):
        # Otherwise integers turn into floats when they stand beside a float or a missing value.
        value = value.astype(object)
    elif hasattr(value, "null_count") and (to_list := getattr(value, "to_pylist", getattr(value, "to_list", None))):
        # The same happens when Arrow or Polars converts a column to NumPy, which also drops its time zone.
        with contextlib.suppress(OverflowError, ValueError):
            return list(to_list())
    array = np.asarray(value)
    if not array.ndim:
        return None
    masked = isinstance(value, np.ma.MaskedArray) and not array.dtype.names
    if array.ndim > 1:
        return list(np.ma.array(array, mask=value.mask) if masked else array)
    # `tolist` would turn dates and durations into counts of nanoseconds.
    cells: list[Any] = list(array) if array.dtype.kind in "mM" else array.tolist()
    for index in np.flatnonzero(value.mask) if masked else ():
        cells[index] = None
    return cells


def with_float_width(column: Any, cells: Sequence[Any]) -> Sequence[Any]:
    """Return a column's `items`, with floats of 16 or 32 bits in their own type, which shows how exact they are."""
    name = str(getattr(column, "dtype", None) or getattr(column, "type", "")).lower().removesuffix("[pyarrow]")
    narrow = {"float32": np.float32, "float": np.float32, "float16": np.float16, "halffloat": np.float16}.get(name)
    return [narrow(cell) if isinstance(cell, float) else cell for cell in cells] if narrow else cells


def flattened(value: Any, shape: Shape) -> list[Any] | None:
    """Return the cells in row-major order, or None if the shape differs. A one-column frame counts as a vector."""
    if len(shape) == 1 and _is_pandas(value, "DataFrame") and value.shape[1] == 1:
        value = value.iloc[:, 0]
    cells = [value[()] if isinstance(value, np.ndarray) else value]
    for length in shape:
        if set(map(type, cells)) == {list} and set(map(len, cells)) == {length}:
            cells = list(chain.from_iterable(cells))
            continue
        rows, cells = cells, []
        for row in rows:
            if (inner := items(row)) is None or len(inner) != length:
                return None
            cells += inner
    return None if cells and items(cells[0]) is not None else cells


def shape_of(value: object) -> Shape:
    """Return the shape, judging by the first item along each axis."""
    shape: list[int] = []
    while len(shape) <= MAX_AXES and (inner := items(value)) is not None:
        shape.append(len(inner))
        value = inner[0] if inner else None
    return tuple(shape)


def columns_of(value: Any, names: Sequence[str]) -> dict[str, list[Any]] | None:
    """Return the columns that match each name, normally one each, or None if the value is not a table."""
    if _is_pandas(value, "Series") and value.name is not None and folded(value.name) in map(folded, names):
        value = value.to_frame()
    if _is_pandas(value, "DataFrame"):
        columns = _matching(names, list(value.columns))
        levels = _matching(names, value.index.names)
        return {
            name: [value.iloc[:, k] for k in columns[name]] or [value.index.get_level_values(k) for k in levels[name]]
            for name in names
        }
    if (keys := _column_names(value)) is not None:
        return {name: [value[keys[k]] for k in found] for name, found in _matching(names, keys).items()}
    if (rows := items(value)) is None or not all(isinstance(row, Mapping) for row in rows):
        return None
    keys = list({key: None for row in rows for key in row} if rows else names)
    return {
        name: [[row.get(keys[k]) for row in rows] for k in found[:2]] for name, found in _matching(names, keys).items()
    }


def _column_names(value: Any) -> list[Any] | None:
    """Return the column names of a record array, a mapping, an Arrow table or a Polars frame."""
    if isinstance(value, np.ndarray):
        return list(value.dtype.names) if value.dtype.names else None
    if hasattr(value, "keys"):
        return list(value.keys())
    names = value.column_names if hasattr(value, "column_names") else getattr(value, "columns", None)
    return None if names is None else list(names)


def _matching(names: Sequence[str], keys: Sequence[Any]) -> dict[str, list[int]]:
    """Return the positions of the keys that equal each name or, failing that, differ only in case and spaces."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    wanted = set(names)
    for position, key in enumerate(keys):
        if isinstance(key, str) and key in wanted:
            exact.setdefault(key, []).append(position)
        elif key is not None:
            alike.setdefault(folded(key), []).append(position)
    return {name: exact.get(name) or alike.get(folded(name), []) for name in names}


def indexes_differ(columns: Sequence[Any]) -> bool:
    indexes = [column.index for column in columns if _is_pandas(column, "Series")]
    return not all(index.equals(indexes[0]) for index in indexes[1:])


def ends_in_total(value: Any, used: Sequence[str]) -> bool:
    """Return whether a pandas object's last row is labelled as a total, in its index or in an unused column."""
    if not is_frame(value) or not len(value):
        return False
    labels = [(name, value.index.get_level_values(k)[-1]) for k, name in enumerate(value.index.names)]
    in_use = set(map(folded, used))
    if used and _is_pandas(value, "DataFrame"):
        names = list(value.columns)
        columns = [k for k, name in enumerate(names) if folded(name) in in_use]
        if total_column(names, value.iloc[-1].tolist(), columns) is not None:
            return True
    return any(marks_total(label) for name, label in labels if folded(name) not in in_use)
