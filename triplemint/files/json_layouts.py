"""Reads JSON and JSON Lines, in the layouts that people, pandas and R write."""

import json
import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any

from triplemint.common.errors import InvalidInput, quoted
from triplemint.common.rest.strict_json import check_structure
from triplemint.files.grid import Cell, Grid, check_size, number_cell
from triplemint.files.selection import Requirement
from triplemint.files.structured import typed_grid
from triplemint.files.text import decode
from triplemint.online.io.dtypes import Nullable
from triplemint.online.io.limits import MAX_DIGITS
from triplemint.online.io.spellings import folded

_UNNAMED_INDEX = re.compile(r"index|level_\d+")
_INTEGER = re.compile(r"-?[0-9]+")
_SPACE = re.compile(r"[ \t\r\n]*")


def read_json(source: str, data: bytes, wanted: Requirement, *, lines: bool) -> Grid:
    """Read a number, nested lists, a list of records, an object of columns, or any `orient` of pandas' `to_json`.

    An object may also hold several inputs, each under its name. With `lines`, each line is one item of a list.
    """
    documents = _parse(source, data, wanted)
    if not documents and not lines:
        raise InvalidInput(f"{source} is empty.", hint="save or export it again.")
    if documents == ([] if lines else [{}]):
        # This is how pandas writes an empty frame as JSON Lines, and with orient="index".
        return _from_list(source, [], wanted)
    is_list_of_records = isinstance(first := documents[0], list) and any(isinstance(item, dict) for item in first[:1])
    document = first if len(documents) == 1 and (is_list_of_records or not lines) else documents
    if isinstance(document, dict) and _holds_input(source, document, wanted):
        document = document[wanted.name]
    if not isinstance(document, dict):
        return _from_list(source, document if isinstance(document, list) else [document], wanted)
    if _is_split(document):
        return _from_split(source, document, wanted)
    if _has_schema(document):
        return _from_table(source, document["schema"], document["data"], wanted)
    if document and all(isinstance(value, dict) for value in document.values()):
        return _from_nested_objects(source, document, wanted)
    if _is_series(source, document, wanted):
        return typed_grid(source, document.items, ["", *wanted.headers])
    wanted.check_width(source, len(document))
    return _from_columns(source, document, wanted)


def _holds_input(source: str, document: dict[str, Any], wanted: Requirement) -> bool:
    """Return whether the key with the input's name holds the whole input, and not just one column of it."""
    if wanted.name not in document or _is_split(document) or _has_schema(document):
        return False
    inner = document[wanted.name]
    if wanted.headers and len(document) > 1 and all(_is_row(value, wanted) for value in document.values()):
        raise InvalidInput(
            f"{source}: the key {quoted(wanted.name)} could name either the whole input or one of its rows.",
            hint='write the input as a list of rows, as to_json(orient="records") does.',
        )
    first = inner[0] if isinstance(inner, list) and inner else inner
    is_column = isinstance(inner, dict) and _has_columns(document, wanted) and not _has_columns(inner, wanted)
    return not wanted.headers or (isinstance(first, dict) and not is_column)


def _is_row(value: Any, wanted: Requirement) -> bool:
    is_record = isinstance(value, dict) and _has_columns(value, wanted)
    return is_record and not any(isinstance(cell, list | dict) for cell in value.values())


def _has_columns(keys: Collection[str], wanted: Requirement) -> bool:
    return set(map(folded, wanted.headers)) <= set(map(folded, keys))


def _is_split(document: dict[str, Any]) -> bool:
    """Return whether this is pandas' orient="split", for a frame or a Series."""
    if not all(isinstance(value, list) for key, value in document.items() if key != "name"):
        return False
    if document.keys() - {"index"} == {"name", "data"}:
        return not isinstance(document["name"], list)
    return document.keys() - {"index"} == {"columns", "data"} and all(
        isinstance(row, list) and len(row) == len(document["columns"]) for row in document["data"]
    )


def _has_schema(document: dict[str, Any]) -> bool:
    """Return whether this is pandas' orient="table"."""
    if document.keys() != {"schema", "data"} or not isinstance(document["schema"], dict):
        return False
    return isinstance(document["data"], list) and all(isinstance(row, dict) for row in document["data"])


def _is_series(source: str, document: dict[str, Any], wanted: Requirement) -> bool:
    """Return whether the object is {row: value} for the one wanted column. `Series.to_json` omits the column's name."""
    if len(wanted.headers) != 1 or _INTEGER.fullmatch(wanted.headers[0]) or _has_columns(document, wanted):
        return False
    if any(isinstance(value, list | dict) for value in document.values()):
        return False
    if all(map(_INTEGER.fullmatch, document)):
        return True
    raise InvalidInput(
        f"{source} has no column {quoted(wanted.headers[0])}. "
        "Its keys could be either the columns of one row, or the index of a pandas Series.",
        hint='to choose a column, write @FILE:COLUMN. Write a Series with to_json(orient="records").',
    )


def _from_table(source: str, schema: dict[str, Any], records: list[dict[str, Any]], wanted: Requirement) -> Grid:
    # An index that had no name is not data.
    keys, fields = schema.get("primaryKey"), schema.get("fields")
    unnamed = [key for key in keys if _UNNAMED_INDEX.fullmatch(str(key))] if isinstance(keys, list) else []
    if not records and isinstance(fields, list):
        names = [str(field.get("name")) for field in fields if isinstance(field, dict)]
        return typed_grid(source, tuple, [name for name in names if name not in unnamed or name in wanted.headers])
    return _from_records(source, records, wanted, index=unnamed)


def _from_split(source: str, document: dict[str, Any], wanted: Requirement) -> Grid:
    is_series = "name" in document
    names = [str(name) for name in ([document["name"]] if is_series else document["columns"])]
    if is_series and document["name"] is None and len(wanted.headers) == 1:
        names = list(wanted.headers)
    rows = [[value] for value in document["data"]] if is_series else document["data"]
    # A label of a MultiIndex is a list here, and a tuple in text in the other layouts.
    labels = [str(tuple(label)) if isinstance(label, list) else label for label in document.get("index", [])]
    kept = wanted.columns_to_read(names)
    return typed_grid(
        source,
        lambda: ([label, *(row[k] for k in kept)] for label, row in zip_longest(labels[: len(rows)], rows)),
        ["", *(names[k] for k in kept)],
    )


def _from_nested_objects(source: str, outer: dict[str, dict[str, Any]], wanted: Requirement) -> Grid:
    """Read {column: {row: value}}, which is pandas' default, or {row: {column: value}}."""
    inner = list({key: None for values in outer.values() for key in values})
    if wanted.headers:
        by_column, by_row = _has_columns(outer, wanted), _has_columns(inner, wanted)
    else:
        # Row labels are usually numbers, and column names are not. Failing that, the input's shape may decide.
        by_column, by_row = (all(map(str.isdecimal, keys)) for keys in (inner, outer))
        if by_column == by_row:
            by_column, by_row = wanted.fits(len(inner), len(outer)), wanted.fits(len(outer), len(inner))
            by_row &= min(len(inner), len(outer)) > 1 or not by_column
    if by_column and by_row:
        raise InvalidInput(
            f"{source} is an object of objects, whose outer keys could be either the columns or the rows.",
            hint='write it as a list of rows, as to_json(orient="records") does.',
        )
    if by_row or (not by_column and all(map(str.isdecimal, outer)) and not all(map(str.isdecimal, inner))):
        kept = [inner[k] for k in wanted.columns_to_read(inner)]
        return typed_grid(source, lambda: ([label, *map(row.get, kept)] for label, row in outer.items()), ["", *kept])
    names = list(outer)
    kept = [names[k] for k in wanted.columns_to_read(names)]
    return typed_grid(source, lambda: ([key, *(outer[name].get(key) for name in kept)] for key in inner), ["", *kept])


def _from_columns(source: str, document: dict[str, Any], wanted: Requirement) -> Grid:
    names = list(document)
    kept = [names[k] for k in wanted.columns_to_read(names)]
    columns = [value if isinstance(value := document[name], list) else [value] for name in kept]
    # Columns that are not wanted may be longer than those that are.
    asked = set(map(folded, wanted.headers))
    lengths = [len(column) for name, column in zip(kept, columns, strict=True) if folded(name) in asked]
    if len(set(lengths)) > 1 and wanted.columns_of(Nullable):
        raise InvalidInput(f"{source} has columns of different lengths.", hint="write null for each missing cell.")
    return typed_grid(source, lambda: islice(zip_longest(*columns), max(lengths, default=None)), kept)


def _from_records(source: str, records: list[dict[str, Any]], wanted: Requirement, index: list[str]) -> Grid:
    """Read a list of objects. The keys in `index` are row labels, unless the input asks for them."""
    names = list({key: None for record in records for key in record})
    wanted.check_width(source, len(names))
    labels = [name for name in index if name in names and name not in wanted.headers]
    names = [name for name in names if name not in labels]
    kept = [names[k] for k in wanted.columns_to_read(names)]
    keys = labels + kept
    return typed_grid(source, lambda: (map(record.get, keys) for record in records), [""] * len(labels) + kept)


def _from_list(source: str, items: list[Any], wanted: Requirement) -> Grid:
    if items and all(isinstance(item, dict) for item in items):
        # R's jsonlite writes row names under this key.
        return _from_records(source, items, wanted, index=["_row"])
    shape = wanted.shape
    if shape is not None and len(shape) > 2 and not wanted.headers:
        items = [items]
        for length in shape[:-1]:
            if not all(isinstance(item, list) and len(item) == length for item in items):
                raise InvalidInput(f"{source} does not have the shape {shape}.", hint="nest its lists in that shape.")
            items = [inner for item in items for inner in item]
    return typed_grid(source, lambda: (item if isinstance(item, list) else [item] for item in items), None)


def _parse(source: str, data: bytes, wanted: Requirement) -> list[Any]:
    """Parse the file's JSON documents. Each must start on a new line."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries:
                raise InvalidInput(f"{source} has the key {quoted(key)} twice in one object.", hint="keep one.")
            entries[key] = value
        return entries

    def integer(digits: str) -> Cell:
        return int(digits) if len(digits) <= MAX_DIGITS else number_cell(digits)

    def after_spaces(position: int) -> int:
        return next(_SPACE.finditer(text, position)).end()

    text = decode(source, data)
    if "{" not in text and not wanted.headers:
        check_size(source, text.count(","))
    check_structure(text, source)
    # Equal numbers share one Decimal, which takes a hundred bytes. Long lists have many repeats.
    fraction = lru_cache(1 << 17)(number_cell)
    decoder = json.JSONDecoder(
        object_pairs_hook=without_repeats, parse_int=integer, parse_float=fraction, parse_constant=fraction
    )
    documents, start = [], after_spaces(0)
    try:
        while start < len(text):
            document, end = decoder.raw_decode(text, start)
            documents.append(document)
            check_size(source, len(documents))
            start = after_spaces(end)
            if start < len(text) and not text[end:start].strip(" \t"):
                raise json.JSONDecodeError("Extra data", text, start)
    except json.JSONDecodeError as problem:
        raise InvalidInput(
            f"{source}, line {problem.lineno}, column {problem.colno}: this is not JSON ({problem.msg}).",
            hint="correct it there. JSON has no comments, and no comma after a last item.",
        ) from None
    return documents
