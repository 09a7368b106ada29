"""Converts cells to exact numbers, labels, keys and dates.

An ambiguous cell is refused unless the file shows what it means.
"""

import datetime
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from itertools import filterfalse, takewhile
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, quoted
from triplemint.files.block import Block
from triplemint.files.cells.keys import key_in_file
from triplemint.files.grid import DATE, EMPTY, Cell, Moment, Unusable, is_empty
from triplemint.online.io.cells.dates import date_of, read_date
from triplemint.online.io.cells.invalid import FILL_IN_COLUMN, InvalidCell
from triplemint.online.io.cells.labels import label_finder
from triplemint.online.io.cells.numbers import why_no_number
from triplemint.online.io.decimals import nearest
from triplemint.online.io.dtypes import (
    BitType,
    Category,
    CellType,
    ColumnType,
    DateType,
    DType,
    Fixed,
    KeyType,
    Nullable,
    cell_type,
)
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.spellings import BIT_WORDS, CURRENCY, MARKS, Mark, folded, marks_missing, readings

Value = int | Decimal | str | datetime.date | None

_MAX_DIGITS = 100
_MARK_NAMES = {".": "point", ",": "comma"}
# How a spreadsheet saves an integer of twelve digits or more as CSV.
_SHORTENED = re.compile(r"-?\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")
# Numbers as programs write them. A column of only such cells takes a fast path.
_PLAIN_INTEGERS = re.compile(r"(?:-?+[0-9]{1,80}+ )*+")
_PLAIN_NUMBER = {
    mark: re.compile(rf"-?[0-9]{{1,80}}+(?:[{mark}][0-9]{{1,80}}+)?(?:[eE][-+]?[0-9]{{1,3}})?") for mark in MARKS
}
# These cells do not show which decimal mark a file uses.
_SHOWS_NO_MARK = re.compile(r"[^.,]*+|-?[1-9][0-9]{0,2}[.,][0-9]{3}")


class CellReader:
    """Converts the cells of a block, which it addresses by position. `decimal` is the user's decimal mark, if any."""

    def __init__(self, block: Block, decimal: Mark | None, *, is_table: bool = False) -> None:
        self._block = block
        self._fill_in = FILL_IN_COLUMN if is_table else EMPTY.hint
        self._decimal = decimal or (None if block.selection.grid.free_form else ".")

    def column(self, column: int, dtype: ColumnType) -> list[Value]:
        """Convert a table's column. A missing cell becomes None if the column is `Nullable`."""
        block, kind, nullable = self._block, cell_type(dtype), isinstance(dtype, Nullable)
        positions: Sequence[int] = block.column(column)
        if nullable:
            is_missing = _missing_test(kind)
            positions = [position for position in positions if not is_missing(block.cells[position])]
        values: list[Value]
        match kind:
            case Category():
                values = self._labels(positions, kind)
            case KeyType():
                values = [self._key(position, kind, nullable) for position in positions]
            case DateType():
                values = [self._date(position) for position in positions]
            case _:
                values = self._numbers(positions, kind)
        return list(map(dict(zip(positions, values, strict=True)).get, block.column(column))) if nullable else values

    def all(self, dtype: DType) -> list[Value]:
        """Convert every cell, in row-major order. A single row is read as if it were a column."""
        block = self._block
        if len(block.row_numbers) == 1 or block.width == 1:
            return self._numbers(range(len(block.cells)), dtype)
        if (integers := _plain_integers(block.cells)) is not None:
            return integers
        values: list[Value] = [0] * len(block.cells)
        for column in range(block.width):
            values[column :: block.width] = self.column(column, dtype)
        return values

    def _numbers(self, positions: Sequence[int], dtype: DType) -> list[Value]:
        cells = list(map(self._block.cells.__getitem__, positions))
        if (plain := self._plain_numbers(cells, positions, dtype)) is not None:
            return plain
        read, unread = cache(readings), dict[Mark, Decimal]()
        parsed = [read(cell) if isinstance(cell, str) else unread for cell in cells]
        mark = self._decimal or self._column_mark(positions, parsed)
        self._check_currency(position for position, found in zip(positions, parsed, strict=True) if found)
        return [self._number(position, dtype, found, mark) for position, found in zip(positions, parsed, strict=True)]

    def _plain_numbers(self, cells: list[Any], positions: Sequence[int], dtype: DType) -> list[Value] | None:
        """Return what `_number` would give for each cell if all are plain numbers, and None otherwise."""
        if (integers := _plain_integers(cells)) is not None or not isinstance(dtype, Fixed):
            return integers
        kinds = set(map(type, cells))
        if kinds != {str}:
            return cells if kinds <= {int, Decimal} else None
        # Equal cells share one Decimal, which takes a hundred bytes. Long columns have many repeats.
        distinct = set(cells)
        mark = next((mark for mark in MARKS if all(map(_PLAIN_NUMBER[mark].fullmatch, distinct))), None)
        if mark is None or self._decimal not in (None, mark):
            return None
        if self._decimal is None and all(map(_SHOWS_NO_MARK.fullmatch, distinct)):
            first = next((k for k, cell in enumerate(cells) if mark in cell), None)
            if first is not None and self._infer_mark(positions[first], cells[first], whole=False) != mark:
                return None
        numbers = {cell: Decimal(cell.replace(",", ".")) for cell in distinct}
        return list(map(numbers.__getitem__, cells))

    def _not_a_value(self, position: int, problem: str, hint: str) -> InvalidInput:
        """Return the error for a cell that is not a value. If the cell looks like a missing value, it says so."""
        cell = self._block.cells[position]
        if isinstance(cell, Unusable):
            problem, hint = cell.problem, cell.hint
        elif cell == "":
            problem, hint = EMPTY.problem, EMPTY.hint
        elif marks_missing(cell):
            problem, hint = "is text that marks a missing value", EMPTY.hint
        return self._block.error(position, problem, self._fill_in if is_empty(cell) or marks_missing(cell) else hint)

    def _key(self, position: int, dtype: KeyType, nullable: bool) -> str:
        cell = self._block.cells[position]
        if cell == "" or (isinstance(cell, Unusable) and not isinstance(cell, Moment)):
            raise self._not_a_value(position, EMPTY.problem, EMPTY.hint)
        try:
            return key_in_file(cell, dtype, nullable, self._block.selection.grid)
        except InvalidCell as invalid:
            raise self._block.error(position, invalid.problem, invalid.hint) from None

    def _date(self, position: int) -> datetime.date:
        cell = self._block.cells[position]
        try:
            return date_of(read_date(cell.value if isinstance(cell, Moment) else cell))
        except InvalidCell as invalid:
            if isinstance(cell, Unusable) and cell.problem == DATE.problem:
                raise self._block.error(position, invalid.problem, invalid.hint) from None
            raise self._not_a_value(position, invalid.problem, invalid.hint) from None

    def _labels(self, positions: Sequence[int], dtype: Category) -> list[Value]:
        find, labels = label_finder(dtype), list[Value]()
        for position in positions:
            if (found := find(self._block.cells[position])) is None:
                names = ", ".join(quoted(str(label)) for label in dtype.labels[:20]) + ", …" * bool(dtype.labels[20:])
                raise self._not_a_value(position, "is not one of the column's labels", f"write one of {names}.")
            labels.append(dtype.labels[found])
        return labels

    def _number(self, position: int, dtype: DType, found: dict[Mark, Decimal], mark: Mark | None) -> Value:
        cell, whole = self._block.cells[position], not isinstance(dtype, Fixed)
        if isinstance(cell, Decimal | int) and not isinstance(cell, bool):
            number = Decimal(cell)
        elif isinstance(cell, float | np.floating):
            if whole and abs(float(cell)) > SAFE_INTEGER:
                raise self._block.error(
                    position, "is a float too large to be an exact integer", "save it as an integer."
                )
            number = _stored_number(cell, dtype)
        elif not isinstance(cell, str) or not found:
            if isinstance(dtype, BitType) and folded(cell) in BIT_WORDS:
                return BIT_WORDS[folded(cell)]
            hint = "write a number alone, with no unit or %. Remove a row of units, notes or totals."
            raise self._not_a_value(position, *(why_no_number(cell) or ("is text, not a number", hint)))
        elif whole and _SHORTENED.fullmatch(cell):
            hint = "give the column a number format that shows all digits, and save it again."
            raise self._block.error(position, "was shortened by a spreadsheet, and has lost digits", hint)
        elif mark is None and len(set(found.values())) == 1:
            number = next(iter(found.values()))
        elif (mark := mark or self._infer_mark(position, cell, whole)) in found:
            number = found[mark]
        else:
            other = _MARK_NAMES[next(iter(found))]
            hint = f"correct it, or pass --decimal {other}."
            raise self._block.error(position, f"is not a number with a decimal {_MARK_NAMES[mark]}", hint)

        # A fraction or a huge integer stays a Decimal. The check of the input's type refuses it later.
        is_integer = whole and number.adjusted() < _MAX_DIGITS and number == number.to_integral_value()
        return int(number) if is_integer else number

    def _column_mark(self, positions: Sequence[int], parsed: Sequence[dict[Mark, Decimal]]) -> Mark | None:
        """Return the decimal mark that the column's unambiguous cells use. They must all use the same one."""
        first: dict[Mark, int] = {}
        for position, found in zip(positions, parsed, strict=True):
            if len(found) == 1:
                first.setdefault(next(iter(found)), position)
        if len(first) > 1:
            (mark, earlier), (other, position) = first.items()
            row = self._block.row_number(earlier)
            problem = f"has a decimal {_MARK_NAMES[other]}, and row {row} a decimal {_MARK_NAMES[mark]}"
            raise self._block.error(position, problem, "write the whole column in one style.")
        return next(iter(first), None)

    def _check_currency(self, positions: Iterable[int]) -> None:
        first: dict[str, int] = {}
        for position in positions:
            if sign := CURRENCY.search(str(self._block.cells[position])):
                first.setdefault(sign[0], position)
            if len(first) > 1:
                problem = f"is in another currency than row {self._block.row_number(min(first.values()))}"
                raise self._block.error(position, problem, "convert the whole column to one currency.")

    def _infer_mark(self, position: int, text: str, whole: bool) -> Mark:
        """Infer the decimal mark of a cell such as 1.234, in a column where every cell is ambiguous.

        The input's other columns decide. If they show no mark, the rest of the file and the convention of its format
        are consulted. At least one of the two must suggest a mark, and they must not disagree.
        """
        separator = self._block.selection.grid.separator
        customary = (whole and separator == ",") if "," in text else (not whole and separator not in (";", None))
        votes: set[Mark] = self._marks_in_selection or self._marks_in_file | ({"."} if customary else set())
        if len(votes) == 1:
            return next(iter(votes))
        name = "comma" if "," in text else "point"
        raise self._block.error(
            position,
            f"is ambiguous: its {name} may mark decimals or thousands",
            "say which mark the file uses for decimals, with --decimal point or --decimal comma.",
        )

    @cached_property
    def _marks_in_selection(self) -> set[Mark]:
        return _marks(self._block.cells)

    @cached_property
    def _marks_in_file(self) -> set[Mark]:
        selection, numbers = self._block.selection, self._block.row_numbers
        if all(len(row.cells) <= self._block.width for row in (selection.header, *selection.rows) if row):
            return self._marks_in_selection
        rows = takewhile(lambda row: row[0] <= numbers[-1], selection.grid.records())
        return _marks(cell for number, cells in rows if number >= numbers[0] for cell in cells)


def _missing_test(dtype: CellType) -> Callable[[Cell], bool]:
    """Return the test for a missing cell. A word such as NA is missing, unless it is a label or could be a key."""
    if isinstance(dtype, KeyType):
        return is_empty
    find = label_finder(dtype) if isinstance(dtype, Category) else lambda cell: None
    return lambda cell: is_empty(cell) or (marks_missing(cell) and find(cell) is None)


def _plain_integers(cells: list[Any]) -> list[Value] | None:
    kinds = set(map(type, cells))
    if kinds == {str}:
        text = " ".join(cells) + " "
        return list(map(int, cells)) if _PLAIN_INTEGERS.fullmatch(text) and text.count(" ") == len(cells) else None
    return list(cells) if kinds == {int} else None


def _marks(cells: Iterable[Cell]) -> set[Mark]:
    marked = filterfalse(_SHOWS_NO_MARK.fullmatch, (cell for cell in cells if isinstance(cell, str)))
    return {next(iter(found)) for found in map(lru_cache(1 << 16)(readings), marked) if len(found) == 1}


def _stored_number(cell: float | np.floating[Any], dtype: DType) -> Decimal:
    """Return the number that this float would give as a Python input: exact if it is whole, or else its `repr`."""
    double = float(cell)
    number = Decimal(double) if double.is_integer() else Decimal(repr(double))
    if isinstance(cell, float) or not isinstance(dtype, Fixed):
        return number

    def rounded(decimal: Decimal) -> int:
        numerator, denominator = decimal.as_integer_ratio()
        return nearest(numerator << dtype.fraction_bits, denominator)

    # A float32 prints with fewer digits, such as 0.1. These are kept only where they give the input the same value.
    short = Decimal(str(cell))
    return short if rounded(short) == rounded(number) else number
