"""Reads Excel workbooks with openpyxl, which parses XML with defusedxml."""

import contextlib
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from triplemint.common.errors import InvalidInput, TooLarge, quoted, suggestion
from triplemint.files.grid import (
    DAYS,
    MAX_UNPACKED_BYTES,
    Cell,
    Grid,
    Moment,
    Record,
    Row,
    Unusable,
    ZeroPadded,
    check_size,
    filled_rows,
    number_cell,
    text_cell,
)
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.spellings import folded

MAX_PARTS = 10_000
# This many blank cells or rows, over all sheets, count as one cell against the limit. A single formatted cell in a
# sheet's last row produces a million blank rows.
_BLANKS_PER_CELL = 10
_BATCH_ROWS = 64
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[\s/>]")
# The built-in number format "0".
_WHOLE_NUMBER_STYLE = re.compile(rb'<(?:\w+:)?xf [^<>]{0,200}numFmtId="1"')
# A format such as 00000 or 000-0000, of which only some digits are stored.
_ZERO_PADDED_STYLE = re.compile(rb'formatCode="00')
_RECALCULATE = "open the workbook in a spreadsheet, recalculate it with automatic calculation on, and save it again."
_NO_RESULT = Unusable("is a formula with no saved result", _RECALCULATE)
_TIME = Unusable("is a date or a time", "format the cell as a number, and check its value.")


def read_workbook(source: str, data: bytes, sheet: str | None) -> dict[str, Grid]:
    """Return a grid for the named sheet, or else for each visible sheet."""
    with _translate_errors(source):
        book = _Workbook(source, data)
    names = list(book.visible)
    if sheet is None:
        chosen = [name for name in names if book.visible[name]]
    else:
        chosen = [sheet] if sheet in names else [name for name in names if folded(name) == folded(sheet)]
    if not chosen:
        raise InvalidInput(f"{source} has no sheet {quoted(sheet or '')}.", hint=suggestion(sheet, names))
    return {
        name: Grid.of(
            f"{source}, sheet {quoted(name)}" if len(names) > 1 else source,
            partial(book.records, name),
            formats_as_header=partial(book.formats_as_header, name),
        )
        for name in chosen
    }


@contextlib.contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InvalidInput:
        raise
    except Exception:
        # A damaged workbook surfaces as nearly any exception of zipfile, the XML parser or openpyxl.
        raise InvalidInput(
            f"{source} is damaged, or is not an xlsx workbook.", hint="open it and save it again as xlsx or CSV."
        ) from None


class _Workbook:
    """openpyxl gives either a cell's formula or its saved result, so a workbook with formulas is opened twice."""

    def __init__(self, source: str, data: bytes) -> None:
        import openpyxl

        archive, has_formulas = _decompress(source, data)
        self._source = source
        self._values = openpyxl.load_workbook(io.BytesIO(archive), read_only=True, data_only=True)
        self._formulas = openpyxl.load_workbook(io.BytesIO(archive), read_only=True) if has_formulas else None
        has_whole_number_style = bool(_WHOLE_NUMBER_STYLE.search(archive))
        self._calculated = not (has_formulas or has_whole_number_style) or _is_calculated(archive)
        # pandas writes a duration as days in the format "0". A spreadsheet has formats of its own for durations.
        self._may_hold_days = has_whole_number_style and not self._calculated
        self._reads_formats = self._may_hold_days or bool(_ZERO_PADDED_STYLE.search(archive))
        self._blanks = 0
        self.visible = {sheet.title: sheet.sheet_state == "visible" for sheet in self._values.worksheets}

    def records(self, name: str) -> Iterator[Record]:
        records = filled_rows(self._source, map(self._count_blanks, self._rows(name)))
        while True:
            with _translate_errors(self._source):
                batch = list(islice(records, _BATCH_ROWS))
            if not batch:
                return
            yield from batch

    def formats_as_header(self, name: str, first: Row, second: Row) -> bool:
        """Return whether only the first row is stored as text, or only the first row is bold."""
        is_text = [all(isinstance(row.cell(column), str) for column in row.filled()) for row in (first, second)]
        with _translate_errors(self._source):
            return is_text == [True, False] or (self._is_bold(name, first) and not self._is_bold(name, second))

    def _is_bold(self, name: str, row: Row) -> bool:
        sheet: Any = self._values[name]
        cells = next(sheet.iter_rows(min_row=row.number, max_row=row.number))
        return all(cell.font.b for cell in cells if cell.value is not None)

    def _value(self, cell: Any) -> Cell:
        if (
            type(cell.value) is int
            and cell.number_format[:2] == "00"
            and cell.number_format.count("0") > len(str(cell.value))
        ):
            return ZeroPadded(cell.value)
        has_fraction = isinstance(cell.value, float) and not cell.value.is_integer()
        return DAYS if self._may_hold_days and has_fraction and cell.number_format == "0" else _cell(cell.value)

    def _count_blanks(self, row: list[Cell]) -> list[Cell]:
        """Count blank cells and rows against the limit, because one distant cell can produce very many of them."""
        self._blanks += row.count("") if row else 1
        check_size(self._source, self._blanks // _BLANKS_PER_CELL)
        return row

    def _rows(self, name: str) -> Iterator[list[Cell]]:
        from openpyxl.worksheet.cell_range import CellRange

        sheet: Any = self._values[name]
        # The size that a sheet states is often wrong, and openpyxl would cut or pad every row to it.
        sheet.reset_dimensions()
        if self._formulas is None:
            read = self._value if self._reads_formats else _cell
            yield from (list(map(read, row)) for row in sheet.iter_rows(values_only=not self._reads_formats))
            return
        formulas: Any = self._formulas[name]
        formulas.reset_dimensions()
        # An array formula is written in its first cell only. This maps a column to the last row that one fills.
        filled_to: dict[int, int] = {}
        for number, (row, written) in enumerate(zip(sheet.iter_rows(), formulas.iter_rows(), strict=True), 1):
            cells = []
            for column, (cell, formula) in enumerate(zip(row, written, strict=True), 1):
                if formula.data_type == "f" and (span := getattr(formula.value, "ref", None)):
                    area = CellRange(span)
                    filled_to.update(dict.fromkeys(range(area.min_col, area.max_col + 1), area.max_row))
                is_formula = formula.data_type == "f" or number <= filled_to.get(column, 0)
                # A formula whose result is the empty text keeps the type "str".
                has_result = cell.value or (self._calculated and (cell.value is not None or cell.data_type == "str"))
                cells.append(_NO_RESULT if is_formula and not has_result else self._value(cell))
            yield cells


def _is_calculated(archive: bytes) -> bool:
    """Return whether the saved results of formulas are real.

    A library that cannot calculate saves 0 or nothing for each formula, and asks for a recalculation on opening.
    """
    from defusedxml.ElementTree import fromstring

    # openpyxl's own `calculation` reports fullCalcOnLoad even where the file does not have it.
    with zipfile.ZipFile(io.BytesIO(archive)) as parts:
        books = [fromstring(parts.read(name)) for name in parts.namelist() if re.search(r"workbook\d*\.xml$", name)]
    return not any(
        settings.get("fullCalcOnLoad") in ("1", "true") or settings.get("calcOnSave") in ("0", "false")
        for book in books
        for settings in book.iterfind("{*}calcPr")
    )


def _decompress(source: str, data: bytes) -> tuple[bytes, bool]:
    """Return the archive uncompressed, with each part cut to its declared size, and whether it has formulas."""
    copy, has_formulas = io.BytesIO(), False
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
            has_formulas = has_formulas or bool(_FORMULA_TAG.search(content))
            plain.writestr(part.filename, content)
    return copy.getvalue(), has_formulas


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
        case datetime.date():
            # openpyxl has applied the workbook's epoch, which is 1900 or 1904.
            return Moment(_TIME.problem, _TIME.hint, value)
        case datetime.time() | datetime.timedelta():
            return _TIME
    return text_cell(str(value))
