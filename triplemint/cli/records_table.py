"""Print an output of records as a table. No cell is ever cut or wrapped.

On a terminal, a long table shows only its ends, and a wide one is split into blocks of columns.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from rich.cells import cell_len
from rich.console import Console

from triplemint.cli.output import printable
from triplemint.online.io.display import GAP, rows_text, shortened, table_cells
from triplemint.online.io.specs import Structure

_SPACE = "  "
# A column's header, rule and cells, padded to one width.
_Column = list[str]


def print_records(console: Console, name: str, records: Sequence[Mapping[str, Any]], structure: Structure) -> None:
    shown = shortened(records) if console.is_terminal else records
    labelled = {member.name for member in structure.members if member.labels}
    rule = "-" if console.options.ascii_only else "─"
    cells = table_cells(shown, structure)
    columns = [_padded(header, texts, rule, numeric=header not in labelled) for header, texts in cells.items()]
    blocks = [columns]
    if console.is_terminal and _width(columns) > console.width:
        # Every block repeats the groups' labels or, failing that, the rows' numbers.
        keys = columns[: len(list(takewhile(labelled.__contains__, cells)))]
        if not keys or 2 * _width(keys) > console.width:
            numbers = [GAP if row is None else str(row) for row in shortened(range(1, len(records) + 1))]
            blocks = list(_blocks([_padded("", numbers, rule, numeric=True)], columns, console.width))
        else:
            blocks = list(_blocks(keys, columns[len(keys) :], console.width))
    title = f"{name}: {rows_text(len(records))}"
    if len(shown) < len(records):
        title += ". For all of them, use --json or --output FILE."
    texts = ("\n".join(_SPACE.join(("", *row)).rstrip() for row in zip(*block, strict=True)) for block in blocks)
    print(printable(title + "\n" + "\n\n".join(texts)), file=console.file, flush=True)


def _padded(header: str, cells: Sequence[str], rule: str, *, numeric: bool) -> _Column:
    """Align labels to the left, and numbers to the right with their decimal points in line."""
    if numeric:
        places = {cell: len(cell.partition(".")[2]) for cell in cells if "." in cell and cell != GAP}
        most = max(places.values(), default=0)
        cells = [cell + " " * (most - places.get(cell, most)) for cell in cells]
    width = max(map(cell_len, (header, *cells)))
    texts = ((text, " " * (width - cell_len(text))) for text in (header, rule * width, *cells))
    return [spaces + text if numeric else text + spaces for text, spaces in texts]


def _width(columns: Sequence[_Column]) -> int:
    return sum(len(_SPACE) + cell_len(column[0]) for column in columns)


def _blocks(keys: list[_Column], columns: Sequence[_Column], width: int) -> Iterator[list[_Column]]:
    block = list(keys)
    for column in columns:
        if len(block) > len(keys) and _width([*block, column]) > width:
            yield block
            block = list(keys)
        block.append(column)
    yield block
