"""Detects R's row names. `write.table` starts each row with its name, but writes no header for that column.

The header is then one cell short. A separator at the end of each row, or inside a number, looks the same. If the file
does not show which of these it is, it is refused.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from triplemint.common.errors import InvalidInput
from triplemint.files.grid import Cell, Grid, Record, Row, is_number
from triplemint.files.selection import Requirement, Selection, counts_from, select

_VALUE = r"(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|NA)"
# A space before an empty cell has been stripped, and a comma has not.
_NAME_AND_VALUE = {" ": re.compile(rf"([0-9]+)(?: {_VALUE})?"), ",": re.compile(rf"([0-9]+),{_VALUE}?")}
# Numbers count as the row names of a filtered data frame if it kept at least one row in this many.
_MAX_FILTER_RATIO = 10


@dataclass(frozen=True)
class Sample:
    """The top rows of a file, split at one separator. `quoted` has the numbers of the rows that start with a quote."""

    grid: Grid
    separator: str
    # Whether spaces after a separator are skipped.
    padded: bool
    quoted: frozenset[int]
    # Whether a number after a row's first cell is in quotes. R quotes none but the row's name.
    quotes_numbers: bool

    @property
    def is_laid_out_by_r(self) -> bool:
        """Whether its first row is a header, and the other rows all have the width that R would give them."""
        if len(self.grid.rows) < 2:
            return False
        header, *rows = self.grid.rows
        widths, quoted = {len(row.cells) for row in rows}, header.number in self.quoted
        if any(cell == "" or is_number(cell) for cell in header.cells):
            return False
        named = counts_from(1, [row.cell(0) for row in rows]) or self.quoted >= {row.number for row in self.grid.rows}
        return (named and _is_one_short(header, rows)) or (quoted and widths == {len(header.cells)})

    @property
    def has_pandas_index(self) -> bool:
        """Whether its first column is an empty corner above 0, 1, 2, …, and every row has as many cells."""
        rows = self.grid.rows
        labels = [row.cell(0) for row in rows]
        return labels[:1] == [""] and counts_from(0, labels[1:]) and len({len(row.cells) for row in rows}) == 1


def _is_one_short(header: Row, rows: Sequence[Row]) -> bool:
    return {len(row.cells) for row in rows} == {len(header.cells) + 1}


def _are_row_numbers(names: Sequence[Cell]) -> bool:
    """Return whether the names are 1 to n in any order, as in a sorted data frame, or count up from 0."""
    return set(names) == {str(k + 1) for k in range(len(names))} or counts_from(0, names)


def header_above_row_names(sample: Sample, wanted: Requirement, chosen_by_user: bool = False) -> int | None:
    """Return the header's row number if the rows below it start with row names. Raise if that is ambiguous."""
    grid = sample.grid
    last_width = len(grid.rows[-1].cells) if grid.rows else 0
    start = next((k for k in reversed(range(len(grid.rows))) if len(grid.rows[k].cells) != last_width), None)
    if start is None or not _is_one_short(header := grid.rows[start], rows := grid.rows[start + 1 :]):
        return None
    names = [row.cell(0) for row in rows]
    quoted = sample.quoted >= {row.number for row in (header, *rows)}
    try:
        selection = select(grid, wanted)
    except InvalidInput:
        return None
    is_header = selection.header == header or (quoted and not selection.by_name)
    if not is_header or len(set(names)) < len(names) or "" in names or header.cell(0) == "":
        return None

    numbered = _are_row_numbers(names) and (len(names) > 1 or sample.separator == " ")
    # R quotes a row's name even if it is a number.
    decimal = all(str(name).isdecimal() for name in names)
    certain = quoted and decimal
    if all(row.cells[-1] == "" for row in rows):
        needs_last = not selection.by_name or len(header.cells) - 1 in selection.columns
        filtered = decimal and all(
            len(str(name)) < 10 and int(str(name)) <= _MAX_FILTER_RATIO * len(names) for name in names
        )
        if needs_last or not (quoted or filtered):
            return None
        certain &= not sample.quotes_numbers
        other = "end with a separator"
    else:
        certain |= (quoted or numbered) and sample.separator != ","
        other = "have a separator within a cell"
    # In a file of one column, the user's choice of separator decides.
    if certain or (chosen_by_user and len(header.cells) == 1 and decimal):
        return header.number
    raise InvalidInput(
        f"{grid.source}, row {rows[0].number}: the row has more cells than the header, as have those below it. "
        f"They may start with row names, as R writes them, or {other}.",
        hint="if they start with row names, add a name for that column at the start of the header, or write the file "
        "with row.names=FALSE. Otherwise remove the extra separators, or put quotes around the cells that hold one.",
    )


def named_rows(records: Iterable[Record], header: int) -> Iterator[Record]:
    """Yield the same rows, with an empty header cell added above the row names."""
    for number, cells in records:
        yield number, ["", *cells] if number == header else cells


def check_runs_of_spaces(padded: Sample, exact: Sample, wanted: Requirement) -> None:
    """Refuse a file in which two spaces may line up columns, or may enclose an empty cell after a row's name."""
    if not exact.grid.rows:
        return
    header, *rows = exact.grid.rows
    if not _is_one_short(header, rows) or not all(str(row.cell(0)).isdecimal() for row in rows):
        return
    named = replace(exact.grid, rows=[Row(*row) for row in named_rows(exact.grid.rows, header.number)])
    try:
        readings = [select(grid, wanted) for grid in (padded.grid, named)]
    except InvalidInput:
        return
    plain, by_r = ([row.cell(column) for row in s.rows for column in s.columns] for s in readings)
    if plain != by_r and "" not in by_r:
        raise InvalidInput(
            f"{exact.grid.source}, row {rows[0].number}: the rows may start with row names and hold an empty cell, "
            "as R writes them, or two spaces may only line up the columns.",
            hint="save the file with commas or tabs between the columns, and from R with row.names=FALSE.",
        )


def check_single_column(selection: Selection, wanted: Requirement, separators: str) -> None:
    """Refuse a column such as `1 150`, `2 275`, where each cell may as well be a row's name and a number."""
    cells = [str(row.cell(0)) for row in selection.rows]
    if not selection.header or wanted.textual:
        return
    for separator in separators:
        names = [match[1] for match in map(_NAME_AND_VALUE[separator].fullmatch, cells) if match]
        divided = sum(separator in cell for cell in cells)
        if not divided or len(set(names)) < len(cells):
            continue
        # Decimal commas are far more common than row names with gaps. Plain spaces between thousands are not.
        has_point = any("." in cell for cell in cells)
        with_gaps = (separator == " " or has_point) and divided == len(cells) and wanted.size != 1
        if with_gaps or (len(names) > 1 and _are_row_numbers(names)):
            word, option = ("space", "--separator tab") if separator == " " else ("comma", "--decimal comma")
            option = "--decimal point" if separator == "," and has_point else option
            raise InvalidInput(
                f"{selection.grid.source}, row {selection.rows[0].number}: the rows may start with row names, "
                f"as R writes them, or each {word} may stand within a number.",
                hint=f"for row names pass --separator {word}, and for one number in each row pass {option}.",
            )
