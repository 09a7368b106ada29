"""Reads a key from a file's cell. Some formats damage keys in ways that a Python value would not show."""

from decimal import Decimal

from triplemint.files.grid import Cell, Grid, Moment, Spaced, ZeroPadded
from triplemint.files.text import looks_western
from triplemint.online.io.cells.invalid import InvalidCell
from triplemint.online.io.cells.keys import KEEP_AS_TEXT, MISSING_OR_KEY, SPREADSHEET_DIGITS, read_key
from triplemint.online.io.dtypes import KeyType
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.spellings import marks_missing


def key_in_file(cell: Cell, dtype: KeyType, nullable: bool, grid: Grid) -> str:
    """Return the normalised key of a cell that is not empty, or raise `InvalidCell`."""
    # Only CSV and workbooks have no null of their own.
    if grid.free_form and marks_missing(cell) and (nullable or not dtype.exact):
        problem, hint = MISSING_OR_KEY
        if nullable:
            hint = "if it is missing, leave it empty. If it is a key, save the file as JSON or Parquet."
        raise InvalidCell(problem, hint)
    match cell:
        case str() if grid.guessed_encoding and not looks_western(cell):
            hint = 'save the file in UTF-8, which a spreadsheet calls "CSV UTF-8".'
            raise InvalidCell("has letters that are uncertain, because the file is not in UTF-8", hint)
        case Spaced():
            return read_key(cell.original, dtype)
        case Moment():
            return read_key(cell.value, dtype)
        case ZeroPadded():
            hint = "store the column as text, with or without the zeros."
            raise InvalidCell("is ambiguous: it is shown with leading zeros that are not stored", hint)
        case Decimal() if grid.is_sheet and cell.adjusted() >= SPREADSHEET_DIGITS:
            raise InvalidCell("has more digits than a spreadsheet keeps", KEEP_AS_TEXT)
        case Decimal() if cell.as_tuple().exponent and cell.copy_abs() >= SAFE_INTEGER:
            # A number with a point or an exponent was written from a float.
            return read_key(float(cell), dtype)
    return read_key(cell, dtype)
