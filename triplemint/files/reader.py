"""One input of a program, from a file, checked as the engine will check it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.files.cells import CellReader, Value
from triplemint.files.formats import select_from_file
from triplemint.files.grid import Mark, Row, folded
from triplemint.files.selection import Selection, Wanted
from triplemint.online.compiler.inputs import Input, TableInput
from triplemint.online.document import quoted, suggestion
from triplemint.online.dtypes import Category
from triplemint.online.elements import InvalidElement, read_array, read_table
from triplemint.online.program import Program
from triplemint.online.tracing import ProgramFunction

_MARKS: dict[str, Mark] = {"point": ".", ".": ".", "comma": ",", ",": ","}
_STRAY_CELLS = 1000
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def read_input(
    program: Program | ProgramFunction,
    name: str,
    path: str | os.PathLike[str],
    columns: str | Sequence[str] = (),
    *,
    decimal: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Any:
    """The value of the program's input `name`, for `Party.run` or `tm.simulate`. A refusal is an `InvalidInput`.

    An array comes as nested lists and a table as a dict of columns, with `int` and `Decimal` for numbers. `columns`
    picks by header; a table takes its own by default. Compile a program first if it needs parameters.
    """
    compiled = program.compile() if isinstance(program, ProgramFunction) else program
    inputs = {**compiled.loads_as_inputs, **compiled.collections, **compiled.inputs}
    if name not in inputs:
        raise InvalidInput(f"the program has no input {quoted(name)}.", hint=suggestion(name, inputs))
    if decimal is not None and decimal not in _MARKS:
        raise InvalidInput(f"{quoted(decimal)} is not a decimal mark.", hint='write "point" or "comma".')
    if separator is not None and (len(separator := _SEPARATORS.get(separator, separator)) != 1 or separator in '"\r\n'):
        raise InvalidInput(f"{quoted(separator)} cannot be a separator.", hint='write one character, or "tab".')

    spec, mark = inputs[name], _MARKS.get(decimal or "")
    headers = (columns,) if isinstance(columns, str) else tuple(columns)
    if not all(map(folded, headers)):
        raise InvalidInput(f"a column of {path} was asked for with no name.", hint="write @FILE:COLUMN,COLUMN.")
    wanted = _table_wanted(spec, headers) if isinstance(spec, TableInput) else Wanted(name, headers, spec.shape)
    selection = select_from_file(Path(path), wanted, separator=separator, decimal=mark, sheet=sheet)
    selection.check_rows()
    if isinstance(spec, TableInput):
        return _table(spec, selection, CellReader(selection, mark))
    return _array(spec, wanted, selection, mark)


def _table_wanted(spec: TableInput, headers: tuple[str, ...]) -> Wanted:
    """Other headers than the table's own stand for its columns in their order."""
    own = tuple(spec.columns)
    if not headers or sorted(map(folded, headers)) == sorted(map(folded, own)):
        headers = own
    elif len(headers) != len(own):
        raise InvalidInput(
            f"table {quoted(spec.name)} has {_count(len(own), 'column')}, not {len(headers)}.",
            hint=f"name the file's column for each of {', '.join(map(quoted, own))}, in that order.",
        )
    labelled = frozenset(k for k, dtype in enumerate(spec.columns.values()) if isinstance(dtype, Category))
    return Wanted(spec.name, headers, None, labelled, spec.max_rows)


def _table(spec: TableInput, selection: Selection, cells: CellReader) -> dict[str, list[Value]]:
    if len(selection.rows) > spec.max_rows or selection.grid.cut:
        raise InvalidInput(
            f"{selection.grid.source} has {selection.height} of data, "
            f"and table {quoted(spec.name)} takes at most {spec.max_rows:,}.",
            hint="raise max_rows in the program, at every party.",
        )
    columns = dict(zip(spec.columns, selection.columns, strict=True))
    table = {name: cells.column(column, spec.columns[name]) for name, column in columns.items()}
    try:
        read_table(spec, table)
    except InvalidElement as error:
        place = selection.place(selection.rows[error.index[0]], columns[error.column or ""])
        raise InvalidInput(f"{place}: the cell {error.problem}.", hint=error.hint) from None
    return table


def _array(spec: Input, wanted: Wanted, selection: Selection, mark: Mark | None) -> Any:
    height, width = len(selection.rows), len(selection.columns)
    if not wanted.fits(selection):
        if width == wanted.width and height * width <= (wanted.size or 0) + _STRAY_CELLS:
            # A stray row of text, or a gap, says more than the count that it spoils.
            suspect = _with_skipped_rows(wanted, selection)
            cells = CellReader(suspect, mark)
            for column in suspect.columns:
                cells.column(column, spec.dtype)
        raise _misfit(spec, wanted, selection)
    matrix, cells = np.empty((height, width), dtype=object), CellReader(selection, mark)
    for k, column in enumerate(selection.columns):
        matrix[:, k] = cells.column(column, spec.dtype)
    value = matrix.reshape(spec.shape).tolist()
    try:
        read_array(spec, value)
    except InvalidElement as error:
        row, k = divmod(int(np.ravel_multi_index(error.index, spec.shape)) if spec.shape else 0, width)
        place = selection.place(selection.rows[row], selection.columns[k])
        raise InvalidInput(f"{place}: the cell {error.problem}.", hint=error.hint) from None
    return value


def _with_skipped_rows(wanted: Wanted, selection: Selection) -> Selection:
    """If that gives the shape, count as data the empty rows, or a row of text that was taken for the header."""
    grid, header, rows = selection.grid, selection.header, selection.rows
    if not grid.typed_by_hand or not rows:
        return selection
    filled = {row.number: row for row in rows}
    numbers = range(header.number + 1 if header else rows[0].number, rows[-1].number + 1)
    gapped = [filled.get(number, Row(number, [])) for number in numbers[: wanted.most_rows]]
    candidates = [replace(selection, rows=gapped)]
    if header and not wanted.headers and (position := grid.rows.index(header)):
        candidates.append(replace(selection, header=grid.rows[position - 1], rows=[header, *rows]))
    return next(filter(wanted.fits, candidates), selection)


def _misfit(spec: Input, wanted: Wanted, selection: Selection) -> InvalidInput:
    grid, rows, width = selection.grid, selection.rows, len(selection.columns)
    found = f"{selection.height} of {_count(width, 'column')}" if rows else "no rows"
    if selection.header and grid.typed_by_hand:
        found += f" below the header in row {selection.header.number}"
    needed = f"has the shape {spec.shape}" if spec.shape else "is one number"

    hint = "give that many values, or change the shape in the program; p.table takes any number of rows."
    if wanted.headers and width != wanted.width:
        hint = f"name {_count(wanted.width, 'column')} after the colon."
    elif width > wanted.width and selection.header:
        titles = ", ".join(map(selection.title, selection.columns[:20]))
        hint = f"pick {_count(wanted.width, 'column')} of {titles} by writing @FILE:COLUMN,…"
    elif width == 2 * wanted.width and grid.separator == ",":
        hint = "if its commas stand within numbers, pass --decimal comma, or --separator tab --decimal point."
    return InvalidInput(f"{grid.source} has {found}, and input {quoted(spec.name)} {needed}.", hint=hint)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
