"""CSV and TSV. The separator is the one under which the top of the file best gives what the input needs."""

import contextlib
import csv
import io
import json
from collections.abc import Iterator
from itertools import islice

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.files.grid import TOP_WEIGHT, Cell, Grid, Mark, Row, check_size, filled_rows
from triplemint.files.numbers import is_number
from triplemint.files.selection import HEADER_ROWS, Wanted, select

_SAMPLE_CELLS = 20_000


def decode(source: str, data: bytes) -> str:
    """Unicode if the bytes are that, and otherwise Windows-1252."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "windows-1252"]).unicode_markup
    if text is None or "\0" in text[:8]:
        raise InvalidInput(f"{source} is not text.", hint='save it as "CSV UTF-8" or as xlsx.')
    return text


def read_delimited(source: str, data: bytes, wanted: Wanted, separator: str | None, decimal: Mark | None) -> Grid:
    text = decode(source, data)
    if separator is None:
        # Ties go to the first. A space stands within names, so it separates only where no name is looked for.
        candidates = ("\t;|," if decimal == "," else ",\t;|") + ("" if wanted.headers else " ")
        doubtful = " ," if decimal == "," else " "
        separator = max(candidates, key=lambda c: _score(_sample(source, text, c), wanted, c in doubtful))
    rows = filled_rows(source, _records(source, text, separator))
    return wanted.filling(Grid(source, [], separator=separator), rows)


def _records(source: str, text: str, separator: str) -> Iterator[list[Cell]]:
    count = separators = 0

    def lines() -> Iterator[str]:
        """The reader builds a whole record before anyone can count its cells."""
        nonlocal separators
        for line in io.StringIO(text, newline=""):
            separators += line.count(separator)
            check_size(source, separators)
            yield line

    # Strictly, because a quote that is left open would swallow the rows after it.
    records = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for record in records:
            count, separators = count + 1, 0
            yield list(map(str.strip, record))
    except csv.Error:
        raise InvalidInput(
            f"{source}, row {count + 1}: a quote is not closed at the end of its cell, "
            f"or a cell is longer than {csv.field_size_limit():,} characters.",
            hint='close the quote just before the separator, and write a quote within a cell as "".',
        ) from None


def _sample(source: str, text: str, separator: str) -> Grid:
    """The top of the file, as far as it can be read. Of a very wide file, fewer rows and only their start."""
    rows: list[Row] = []
    cells = 0
    records = islice(_records(source, text, separator), _SAMPLE_CELLS)
    try:
        for row in islice(filled_rows(source, records), 2 * HEADER_ROWS):
            rows.append(Row(row.number, row.cells[:_SAMPLE_CELLS]))
            if (cells := cells + row.weight) > TOP_WEIGHT:
                break
    except TooLarge:
        raise
    except InvalidInput:
        pass
    return Grid(source, rows, separator=separator)


def _score(sample: Grid, wanted: Wanted, doubtful: bool) -> tuple[bool, float, int]:
    """Whether several columns line up with the header or the input, the share of sound rows, and the header's width."""
    with contextlib.suppress(InvalidInput):
        selection = select(sample, wanted)
        numeric = [column for k, column in enumerate(selection.columns) if k not in wanted.labelled]
        sound = sum(
            not selection.overflows(row) and all(is_number(row.cell(column)) for column in numeric)
            for row in selection.rows
        )
        named = len(selection.header.filled()) if selection.header else 0
        lines_up = named > 1 or len(selection.columns) == wanted.width > 1
        return bool(sound) and lines_up and not doubtful, sound / (len(selection.rows) or 1), 0 if sound else named
    # The file will be refused. The separator that cuts it most often gives the clearest reason.
    return False, -1, 0 if doubtful else sum(len(row.cells) > 1 for row in sample.rows)
