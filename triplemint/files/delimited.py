"""Reads CSV and TSV. It tries each separator on the top rows, and picks the one that best fits the input."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from triplemint.common.errors import InvalidInput
from triplemint.files.grid import (
    EMPTY,
    TOP_ROWS,
    TOP_WEIGHT,
    Cell,
    Grid,
    Record,
    Row,
    Spaced,
    check_size,
    filled_rows,
    is_empty,
    is_number,
    text_cell,
)
from triplemint.files.row_names import (
    Sample,
    check_runs_of_spaces,
    check_single_column,
    header_above_row_names,
    named_rows,
)
from triplemint.files.selection import Requirement, Selection, select
from triplemint.files.text import decode, is_unicode
from triplemint.online.io.dtypes import Nullable
from triplemint.online.io.spellings import Mark, marks_missing, marks_time

_SAMPLE_CELLS = 20_000
_CHUNK_LENGTH = 1 << 20
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_QUOTED_NUMBER = re.compile(r'"-?[0-9][0-9.,]*+"')
_LINE_OF_SPACES = re.compile(r" (?<![^\r\n] ) *+(?![^\r\n])")


def read_delimited(source: str, data: bytes, wanted: Requirement, separator: str | None, decimal: Mark | None) -> Grid:
    text = decode(source, data)
    if separator is None:
        # Ties go to the first.
        candidates = "\t;|, " if decimal == "," else ",\t;| "
        samples = {candidate: _sample(source, text, candidate) for candidate in candidates}
        if (below := samples[","].grid.rows[1:]) and all(marks_time(row.cell(0)) for row in below):
            # The space in a cell such as "3 days" separates nothing.
            del samples[" "]
        sample = _best_sample(samples, wanted, decimal)
    else:
        sample = _sample(source, text, separator)
    if sample.separator == " " and sample.padded:
        check_runs_of_spaces(sample, _read_top(source, text, " ", padded=False), wanted)
    short_header = header_above_row_names(sample, wanted, chosen_by_user=separator is not None)

    padded = sample.padded and not (wanted.keeps_spaces and _is_tight(source, text, sample.separator, wanted))

    def records() -> Iterable[Record]:
        strip = text_cell if wanted.keeps_spaces else str.strip
        found = _records(source, _lines(source, text, sample.separator), sample.separator, padded, strip)
        rows = filled_rows(source, map(_kept_if_empty, found) if wanted.all_nullable else found)
        return named_rows(rows, short_header) if short_header else rows

    return Grid.of(source, records, separator=sample.separator, guessed_encoding=not is_unicode(data, text))


def _is_tight(source: str, text: str, separator: str, wanted: Requirement) -> bool:
    """Return whether spaces after a separator belong to the cell. Before a quote or in the header, they are padding."""
    if separator == " " or re.search(rf'{re.escape(separator)} ++"(?![{re.escape(separator)}\r\n]|\Z)', text):
        return False
    selection = _try_select(_read_top(source, text, separator, padded=False), wanted)
    names = selection.header.cells[1:] if selection and selection.header else []
    return not (names and all(isinstance(name, Spaced) and name.original[0] == " " for name in names))


def _kept_if_empty(record: list[Cell]) -> list[Cell]:
    """Mark a row of only separators, so that it is not skipped as a blank line is."""
    return [EMPTY, *record[1:]] if record and record.count("") == len(record) else record


def _lines(source: str, text: str, separator: str) -> Iterator[str]:
    def chunks() -> Iterator[str]:
        start = 0
        while start < len(text):
            end = next(_LINE_END.finditer(text, start + _CHUNK_LENGTH)).end()
            # Check the width here, because the CSV reader builds a whole row before its cells can be counted.
            last_line = max(start, *(text.rfind(char, start, start + _CHUNK_LENGTH) for char in "\r\n"))
            check_size(source, text.count(separator, last_line, end))
            # Blank out lines of spaces. The CSV reader would confuse them with `""`, which is a missing value.
            yield _LINE_OF_SPACES.sub("", text[start:end])
            start = end

    return chain.from_iterable(map(partial(io.StringIO, newline=""), chunks()))


def _records(
    source: str, lines: Iterable[str], separator: str, padded: bool, strip: Callable[[str], str]
) -> Iterator[list[Cell]]:
    count, missing = 0, [""]
    # Be strict, because an unclosed quote would swallow the rows after it.
    records = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    try:
        for record in records:
            count += 1
            yield [EMPTY] if record == missing else [*map(strip, record)]
    except csv.Error:
        raise InvalidInput(
            f"{source}, row {count + 1}: a quote is not closed at the end of its cell, "
            f"or a cell is longer than {csv.field_size_limit():,} characters.",
            hint='close the quote just before the separator, and write a quote within a cell as "".',
        ) from None


def _sample(source: str, text: str, separator: str) -> Sample:
    """Sample the file. Spaces after a separator are padding, unless R or pandas used them to separate empty cells."""
    if separator == " ":
        exact = _read_top(source, text, separator, padded=False)
        if exact.is_laid_out_by_r or exact.has_pandas_index:
            return exact
    return _read_top(source, text, separator, padded=True)


def _read_top(source: str, text: str, separator: str, padded: bool) -> Sample:
    """Parse the top rows, up to the first error. A very wide file gives fewer rows, and only their first cells."""
    lines = list(islice(_lines(source, text[:_CHUNK_LENGTH], separator), _SAMPLE_CELLS))
    if len(text) > _CHUNK_LENGTH and len(lines) > 2:
        lines.pop()
    rows, quoted, cells = list[Row](), set[int](), 0
    taken: list[str] = []

    def recorded_lines() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    with contextlib.suppress(InvalidInput):
        for number, record in enumerate(_records(source, recorded_lines(), separator, padded, text_cell), 1):
            if taken[0].startswith('"'):
                quoted.add(number)
            taken.clear()
            if record.count("") < len(record):
                rows.append(Row(number, record[:_SAMPLE_CELLS]))
                if (cells := cells + rows[-1].weight) > TOP_WEIGHT or len(rows) == TOP_ROWS:
                    break
    grid = Grid(source, rows, lambda: rows, separator=separator)
    quotes_numbers = any(_QUOTED_NUMBER.search(line, 1) for line in lines[1:TOP_ROWS])
    return Sample(grid, separator, padded, frozenset(quoted), quotes_numbers)


def _best_sample(samples: dict[str, Sample], wanted: Requirement, decimal: Mark | None) -> Sample:
    selections = {separator: _try_select(sample, wanted) for separator, sample in samples.items()}
    doubtful = {c for c in (" ," if decimal == "," else " ") if c in samples and not samples[c].has_pandas_index}
    scores = {c: _score(samples[c].grid, selections[c], wanted, c in doubtful) for c in samples}
    best = max(scores, key=scores.__getitem__)
    if scores[best][1] <= 0:
        # No row is valid. Raise the error about row names if they may be the cause, which needs a number after them.
        for sample in samples.values():
            if any(is_number(cell) for row in sample.grid.rows for cell in row.cells[1:]):
                header_above_row_names(sample, wanted)
    if (selection := selections[best]) and all(len(row.cells) == 1 for row in selection.rows):
        # The file reads as one column, but the commas or spaces in its numbers may really separate two.
        start = selection.header or next(iter(selection.rows), None)
        cut = [row for row in samples[","].grid.rows if start and row.number >= start.number]
        by_commas = len({len(row.cells) for row in cut}) == 1 and len(cut[0].cells) > 1
        if by_commas and not selection.by_name and decimal != ",":
            if selections[","]:
                return samples[","]
            raise InvalidInput(
                f"{selection.grid.source}, row {cut[0].number}: "
                "the commas may separate columns, or stand within numbers.",
                hint="for columns, add a header and write @FILE:COLUMN. For one number in each row, pass "
                "--decimal comma, or --separator tab --decimal point.",
            )
        check_single_column(selection, wanted, " " if decimal else " ,")
    return samples[best]


def _try_select(sample: Sample, wanted: Requirement) -> Selection | None:
    grid = sample.grid
    with contextlib.suppress(InvalidInput):
        if short_header := header_above_row_names(sample, wanted):
            grid = replace(grid, rows=[Row(*row) for row in named_rows(grid.rows, short_header)])
    try:
        selection = select(grid, wanted)
    except InvalidInput:
        return None
    # A space also stands within names, so it separates named columns only if every row has as many cells.
    if sample.separator == " " and selection.by_name and selection.header:
        widths = {len(row.cells) for row in selection.rows}
        if len(widths) > 1 or not widths <= {len(selection.header.cells), len(selection.header.cells) + 1}:
            return None
    return selection


def _score(sample: Grid, selection: Selection | None, wanted: Requirement, doubtful: bool) -> tuple[bool, float, int]:
    """Rank a separator by whether several columns line up, then the share of valid rows, then the header's width."""
    if selection is None:
        # The file will be refused. The separator that splits the most rows gives the clearest error.
        return False, -1, 0 if doubtful else sum(len(row.cells) > 1 for row in sample.rows)
    textual, nullable = set(wanted.textual), set(wanted.columns_of(Nullable))
    numeric = [(column, k in nullable) for k, column in enumerate(selection.columns) if k not in textual]

    def is_valid(cell: Cell, may_be_missing: bool) -> bool:
        return is_number(cell) or (may_be_missing and (is_empty(cell) or marks_missing(cell)))

    valid = sum(
        not selection.overflows(row) and all(is_valid(row.cell(column), optional) for column, optional in numeric)
        for row in selection.rows
    )
    named = len(selection.header.filled()) + len(selection.index) if selection.header else 0
    # A header such as "\tgrade" names its column under any separator. Only the right one shows the index before it.
    header = selection.header
    widths = {len(row.cells) for row in selection.rows}
    has_index = header is not None and header.cell(0) == "" and widths == {len(header.cells)}
    lines_up = named > 1 or has_index or len(selection.columns) == wanted.width > 1
    return (
        bool(valid) and lines_up and not doubtful,
        valid / (len(selection.rows) or 1),
        0 if valid else named + has_index,
    )
