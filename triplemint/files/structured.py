"""JSON and npy, which programs write: there are no titles, no empty rows and no local number styles."""

import io
import json
import math
from collections.abc import Iterable, Sequence
from itertools import islice, starmap, zip_longest
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.json_text import check_structure
from triplemint.files.delimited import decode
from triplemint.files.grid import Cell, Grid, Row, Unusable, check_size, folded, number_cell
from triplemint.files.selection import Wanted
from triplemint.online.document import quoted

_NESTED = Unusable("is a list or an object", "give one number or label there.")


class _Numeral(str):
    """A JSON number, as it was written."""

    __slots__ = ()


def read_json(source: str, data: bytes, wanted: Wanted) -> Grid:
    """A number, nested lists, a list of records or an object of columns.

    An object may also hold several inputs, each under its name.
    """
    document, name, shape = _parse(source, data), wanted.name, None if wanted.headers else wanted.shape
    if isinstance(document, dict) and name in document:
        inner = document[name]
        first = inner[0] if isinstance(inner, list) and inner else inner
        if shape is not None or isinstance(first, dict):
            document = inner
    if isinstance(document, dict):
        wanted.check_width(source, len(document))
        columns = [value if isinstance(value, list) else [value] for value in document.values()]
        check_size(source, len(columns) * max(map(len, columns), default=0))
        # Columns that are not wanted may be longer than those that are.
        asked = set(map(folded, wanted.headers))
        lengths = [len(column) for key, column in zip(document, columns, strict=True) if folded(key) in asked]
        return _grid(source, wanted, islice(zip_longest(*columns), max(lengths, default=None)), list(document))
    items = document if isinstance(document, list) else [document]
    if items and all(isinstance(item, dict) for item in items):
        names = list({key: None for item in items for key in item})
        check_size(source, len(names) * len(items))
        return _grid(source, wanted, ([item.get(key) for key in names] for item in items), names)
    if shape is not None and len(shape) > 2:
        items = [document]
        for length in shape[:-1]:
            if not all(isinstance(item, list) and len(item) == length for item in items):
                raise InvalidInput(f"{source} does not have the shape {shape}.", hint="nest its lists in that shape.")
            items = [inner for item in items for inner in item]
    return _grid(source, wanted, (item if isinstance(item, list) else [item] for item in items), None)


def read_npy(source: str, data: bytes, wanted: Wanted) -> Grid:
    """An array of numbers, or a record array, whose fields are columns. Nothing is unpickled."""
    try:
        stream = io.BytesIO(data)
        first = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        stated, _, dtype = read_header(stream)
        check_size(source, math.prod(length or 1 for length in stated))
        if math.prod(stated) * dtype.itemsize > len(data):
            raise EOFError
        array = np.load(io.BytesIO(data), allow_pickle=False)
        _check_text(array)
    except InvalidInput:
        raise
    except Exception:
        # NumPy passes on whatever its parser of the header raises.
        raise InvalidInput(
            f"{source} is damaged, or holds Python objects.", hint="write it with numpy.save, from an array of numbers."
        ) from None
    if names := array.dtype.names:
        check_size(source, array.size * len(names))
        return _grid(source, wanted, ([record[name] for name in names] for record in array.ravel()), list(names))
    shape = wanted.shape
    if max(array.ndim, len(shape or ())) > 2 and array.shape != shape:
        needed = "columns are needed" if shape is None else f"the input has the shape {shape}"
        raise InvalidInput(f"{source} has the shape {array.shape}, and {needed}.", hint="save it in the input's shape.")
    rows = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]) if array.ndim > 1 else array.reshape(-1, 1)
    return _grid(source, wanted, rows, None)


def _check_text(array: np.ndarray[Any, Any]) -> None:
    """NumPy takes any four bytes for a character, and makes strings of them that break the interpreter."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U":
        array.tobytes().decode("utf-32-be" if array.dtype.str.startswith(">") else "utf-32-le")


def _parse(source: str, data: bytes) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries:
                raise InvalidInput(f"{source} has the key {quoted(key)} twice in one object.", hint="keep one.")
            entries[key] = value
        return entries

    text = decode(source, data)
    check_size(source, text.count(","))
    check_structure(text, source)
    exact: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), _Numeral)
    try:
        return json.loads(text, object_pairs_hook=without_repeats, **exact)
    except json.JSONDecodeError as problem:
        raise InvalidInput(
            f"{source}, line {problem.lineno}, column {problem.colno}: this is not JSON ({problem.msg}).",
            hint="correct it there. JSON has no comments, and no comma after a last item.",
        ) from None


def _grid(source: str, wanted: Wanted, records: Iterable[Sequence[Any]], names: list[str] | None) -> Grid:
    def row(number: int, record: Sequence[Any]) -> Row:
        wanted.check_width(source, len(record))
        return Row(number, list(map(_cell, record)))

    grid = Grid(source, [], typed_by_hand=False, header=None if names is None else Row(0, list(names)))
    return wanted.filling(grid, starmap(row, enumerate(records, 1)))


def _cell(value: Any) -> Cell:
    match value:
        case None:
            return ""
        case _Numeral():
            return number_cell(value)
        case str():
            return str(value).strip()
        case bytes():
            return value.decode(errors="replace").strip()
        case np.bool_():
            return bool(value)
        case np.timedelta64() | np.datetime64() | np.complexfloating():
            return Unusable("is not a real number", "convert the array to integers or floats.")
        case np.integer() | np.floating():
            # The shortest decimal that gives this float, which for a float32 is shorter than for its double.
            return number_cell(str(value))
        case list() | dict() | np.void() | np.ndarray():
            return _NESTED
    cell: Cell = value
    return cell
