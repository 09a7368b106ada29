"""Excel workbooks, through openpyxl, which parses XML with defusedxml."""

import contextlib
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.files.grid import MAX_UNPACKED_BYTES, Cell, Grid, Unusable, check_size, filled_rows, folded, number_cell
from triplemint.files.selection import Wanted
from triplemint.online.document import SAFE_INTEGER, quoted, suggestion

MAX_PARTS = 10_000
# Over all sheets. One formatted cell in a sheet's last row stands for a million empty rows.
_EMPTY_ROWS_A_CELL = 10
_CELL_TAG = re.compile(rb"<(?:\w+:)?c[\s/>]")
_SHEET_DATA = re.compile(rb"<(\w+:|)sheetData>")
_UNCALCULATED = re.compile(rb"</(?:\w+:)?f>\s*(?:<(?:\w+:)?v\s*/>|<v></v>|</)")
_NO_RESULT = Unusable("is a formula with no saved result", "open the workbook in a spreadsheet and save it again.")


def read_workbook(source: str, data: bytes, sheet: str | None, wanted: Wanted) -> dict[str, Grid]:
    """The sheet that is named, or else all the visible ones."""
    try:
        archive, uncalculated = _unpacked(source, data)
        with warnings.catch_warnings(action="ignore"):
            return _sheets(source, archive, sheet, uncalculated, wanted)
    except InvalidInput:
        raise
    except Exception:
        # A damaged workbook surfaces as nearly any exception of zipfile, the XML parser or openpyxl.
        raise InvalidInput(
            f"{source} is damaged, or is not an xlsx workbook.", hint="open it and save it again as xlsx or CSV."
        ) from None


def _unpacked(source: str, data: bytes) -> tuple[bytes, bool]:
    """The archive without compression, no part longer than it claims; and whether some formula has no result."""
    copy, cells, uncalculated = io.BytesIO(), 0, False
    with zipfile.ZipFile(io.BytesIO(data)) as packed, zipfile.ZipFile(copy, "w") as plain:
        parts = packed.infolist()
        if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise TooLarge(
                f"{source} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_PARTS:,} parts.",
                hint="save only the sheet and the columns that are needed, as CSV.",
            )
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            with packed.open(part) as stream:
                content = stream.read(part.file_size)
            if "worksheets/" in part.filename:
                cells += len(_CELL_TAG.findall(content))
                check_size(source, cells)
                uncalculated |= bool(_UNCALCULATED.search(content))
                # openpyxl parses a whole sheet in search of its size, unless that is stated.
                content = _SHEET_DATA.sub(rb'<\1dimension ref="A1"/>\g<0>', content, count=1)
            plain.writestr(part.filename, content)
    return copy.getvalue(), uncalculated


def _sheets(source: str, archive: bytes, named: str | None, uncalculated: bool, wanted: Wanted) -> dict[str, Grid]:
    import openpyxl

    with contextlib.ExitStack() as stack:
        values, *formulas = (
            stack.enter_context(
                contextlib.closing(openpyxl.load_workbook(io.BytesIO(archive), read_only=True, data_only=data_only))
            )
            for data_only in ([True, False] if uncalculated else [True])
        )
        names = [sheet.title for sheet in values.worksheets]
        if named is None:
            chosen = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        else:
            chosen = [named] if named in names else [name for name in names if folded(name) == folded(named)]
        if not chosen:
            raise InvalidInput(f"{source} has no sheet {quoted(named or '')}.", hint=suggestion(named, names))
        grids, cells, empty_rows = {}, 0, 0

        def counted(records: Iterator[list[Cell]]) -> Iterator[list[Cell]]:
            """Over all sheets, with the empty cells and rows that a far-off one stands for."""
            nonlocal cells, empty_rows
            for record in records:
                cells, empty_rows = cells + len(record), empty_rows + (not record)
                check_size(source, cells + empty_rows // _EMPTY_ROWS_A_CELL)
                yield record

        for name in chosen:
            place = f"{source}, sheet {quoted(name)}" if len(names) > 1 else source
            records = counted(_records(values[name], formulas[0][name] if formulas else None))
            grids[name] = wanted.filling(Grid(place, []), filled_rows(source, records))
        return grids


def _records(sheet: Any, formulas: Any) -> Iterator[list[Cell]]:
    # The size that a sheet states is often wrong, and openpyxl would cut or pad every row to it.
    sheet.reset_dimensions()
    if formulas is None:
        yield from (list(map(_cell, row)) for row in sheet.iter_rows(values_only=True))
        return
    formulas.reset_dimensions()
    for row, written in zip(sheet.iter_rows(), formulas.iter_rows(values_only=True), strict=True):
        yield [
            # A formula whose result is the empty text keeps the type "str".
            _NO_RESULT if cell.value is None and formula and cell.data_type != "str" else _cell(cell.value)
            for cell, formula in zip(row, written, strict=True)
        ]


def _cell(value: object) -> Cell:
    match value:
        case None:
            return ""
        case bool():
            return value
        case float() if abs(value) > SAFE_INTEGER:
            return Unusable("has more digits than a spreadsheet keeps", "format the cell as text, and enter it again.")
        case int() | float():
            # A spreadsheet's numbers are doubles. The shortest decimal that gives the double is what was typed.
            return number_cell(repr(value))
        case datetime.date() | datetime.time() | datetime.timedelta():
            return Unusable("is a date or a time", "format the cell as a number, and check its value.")
    return str(value).strip()
