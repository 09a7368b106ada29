"""`read_input`: reads one input of a program from a file, and checks it as the engine will."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.files.block import Block, total_error
from triplemint.files.cells.values import CellReader, Value
from triplemint.files.formats import read_file
from triplemint.files.grid import Cell
from triplemint.files.selection import Requirement, counts_from
from triplemint.online.compiler.tables.columns import OrderedTable
from triplemint.online.frontend.program_function import ProgramFunction
from triplemint.online.io.parse_input import DuplicateRows, InvalidElement, read_array, read_table, total_among_keys
from triplemint.online.io.specs import Input, TableInput
from triplemint.online.io.spellings import Mark, folded
from triplemint.online.program import Program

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
    """Return the value of the program's input `name`, for `Party.run` or `tm.simulate`. Raises `InvalidInput`.

    An array is returned as nested lists and a table as a dict of columns, with `int` and `Decimal` for numbers,
    normalised text for keys, `datetime.date` for dates and None for missing cells. `columns` selects by header, and
    defaults to a table's own column names. If the program needs parameters, compile it first.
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
    wanted = _table_wanted(spec, headers) if isinstance(spec, TableInput) else Requirement(name, headers, spec.shape)
    block = read_file(Path(path), wanted, separator=separator, decimal=mark, sheet=sheet)
    if block.refusal:
        raise block.refusal
    if isinstance(spec, TableInput):
        return _table(spec, block, mark)
    return _array(spec, wanted, block, mark)


def _table_wanted(spec: TableInput, headers: tuple[str, ...]) -> Requirement:
    """Describe what a table needs. Headers that differ from its column names are matched to them by position."""
    own = tuple(spec.columns)
    if not headers or sorted(map(folded, headers)) == sorted(map(folded, own)):
        headers = own
    elif len(headers) != len(own):
        raise InvalidInput(
            f"table {quoted(spec.name)} has {_count(len(own), 'column')}, not {len(headers)}.",
            hint=f"name the file's column for each of {', '.join(map(quoted, own))}, in that order.",
        )
    return Requirement(spec.name, headers, None, tuple(spec.columns.values()), spec.max_rows)


def _table(spec: TableInput, block: Block, mark: Mark | None) -> dict[str, list[Value]]:
    if block.selection.possible_header:
        raise _ambiguous_header_error(block)
    if len(block.row_numbers) > spec.max_rows or block.truncated:
        raise InvalidInput(
            f"{block.selection.grid.source} has {block.height_text} of data, "
            f"and table {quoted(spec.name)} takes at most {spec.max_rows:,}.",
            hint="raise max_rows in the program, at every party.",
        )
    cells = CellReader(block, mark, is_table=True)
    table = {name: cells.column(k, dtype) for k, (name, dtype) in enumerate(spec.columns.items())}
    # The texts take as much memory as the numbers, and only their places are needed from here on.
    block.cells.clear()
    try:
        parsed = read_table(spec, table)
        if isinstance(spec, OrderedTable):
            spec.require_unique(parsed)
    except InvalidElement as error:
        position = error.index[0] * block.width + list(spec.columns).index(error.column or "")
        raise block.error(position, error.problem, error.hint or "") from None
    except DuplicateRows as error:
        raise error.in_file(block.selection.grid.source, block.row_numbers) from None
    if (label := total_among_keys(spec, parsed)) is not None:
        column = block.selection.columns[list(spec.columns).index(label)]
        raise total_error(block.selection.place(block.row_numbers[-1], column))
    return table


def _array(spec: Input, wanted: Requirement, block: Block, mark: Mark | None) -> Any:
    if not block.fits(wanted):
        if wanted.fits(len(block.row_numbers) - 1, block.width) and block.selection.possible_header:
            raise _ambiguous_header_error(block)
        if block.width == wanted.width and len(block.cells) <= (wanted.size or 0) + _STRAY_CELLS:
            # If a row of text or an empty row caused the wrong count, an error about that cell is more useful.
            CellReader(_with_skipped_rows(wanted, block), mark).all(spec.dtype)
        raise _shape_error(spec, wanted, block)
    value = CellReader(block, mark).all(spec.dtype)
    block.cells.clear()
    if len(spec.shape) != 1:
        value = np.array(value, dtype=object).reshape(spec.shape).tolist()
    try:
        read_array(spec, value)
    except InvalidElement as error:
        place = block.place(int(np.ravel_multi_index(error.index, spec.shape)) if spec.shape else 0)
        raise InvalidInput(f"{place}: the cell {error.problem}.", hint=error.hint) from None
    return value


def _ambiguous_header_error(block: Block) -> InvalidInput:
    if counts_from(0, block.cells[: block.width]):
        names = ",".join(map(str, range(min(block.width, 20)))) + ",…" * (block.width > 20)
    else:
        # The row may be data, so its cells are not quoted.
        names = f"COLUMN{',COLUMN' * (block.width > 1)}{',…' * (block.width > 2)} with the names in that row"
    return InvalidInput(
        f"{block.selection.grid.source}, row {block.row_numbers[0]}: the first row could be either data, "
        f"or {block.selection.possible_header}.",
        hint=f"if it is the header, write @FILE:{names}. If it is data, add a header above it.",
    )


def _with_skipped_rows(wanted: Requirement, block: Block) -> Block:
    """Count empty rows, or a text row that was taken for the header, as data, if that gives the input's shape."""
    selection, width = block.selection, block.width
    grid, header = selection.grid, selection.header
    if not grid.free_form or not block.row_numbers:
        return block
    numbers = range(header.number + 1 if header else block.row_numbers[0], block.row_numbers[-1] + 1)
    if wanted.fits(len(numbers), width):
        filled = {number: block.cells[k * width : (k + 1) * width] for k, number in enumerate(block.row_numbers)}
        gap: list[Cell] = [""] * width
        return Block(selection, numbers, [cell for number in numbers for cell in filled.get(number, gap)])
    if header and not wanted.headers and wanted.fits(len(block.row_numbers) + 1, width):
        above = [row for row in grid.rows if row.number < header.number]
        if above:
            cells = [*map(header.cell, selection.columns), *block.cells]
            return Block(replace(selection, header=above[-1]), [header.number, *block.row_numbers], cells)
    return block


def _shape_error(spec: Input, wanted: Requirement, block: Block) -> InvalidInput:
    selection, width = block.selection, block.width
    grid = selection.grid
    found = f"{block.height_text} of {_count(width, 'column')}" if block.row_numbers else "no rows"
    if selection.header and grid.free_form:
        found += f" below the header in row {selection.header.number}"
    needed = f"has the shape {spec.shape}" if spec.shape else "is one number"

    hint = "give that many values, or change the shape in the program; p.table takes any number of rows."
    if wanted.headers and width != wanted.width:
        hint = f"name {_count(wanted.width, 'column')} after the colon."
    elif width > wanted.width and selection.header:
        titles = ", ".join(map(selection.title, selection.columns[:20]))
        hint = f"pick {_count(wanted.width, 'column')} of {titles} by writing @FILE:COLUMN,…"
    elif width < wanted.width and selection.index:
        hint = "its first column has no header, so it was taken for the labels of the rows. If it is data, name it."
    elif width == 2 * wanted.width and grid.separator == ",":
        hint = (
            "if its commas stand within numbers, pass --decimal comma, or --separator tab --decimal point. "
            "If they separate columns, add a header and write @FILE:COLUMN."
        )
    return InvalidInput(f"{grid.source} has {found}, and input {quoted(spec.name)} {needed}.", hint=hint)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
