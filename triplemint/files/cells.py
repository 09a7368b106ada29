"""From selected cells to exact numbers and labels. Where a cell has two readings, nothing is guessed silently."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property

from triplemint.common.errors import InvalidInput
from triplemint.files.grid import Cell, Mark, Row, Unusable, folded
from triplemint.files.numbers import CURRENCY, readings
from triplemint.files.selection import Selection
from triplemint.online.document import quoted
from triplemint.online.dtypes import BitType, Category, ColumnType, Fixed

Value = int | Decimal | str

_MAX_DIGITS = 100
_MARK_NAMES = {".": "point", ",": "comma"}
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}
# How a spreadsheet saves an integer of twelve digits or more as CSV.
_SHORTENED = re.compile(r"-?\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")


class CellReader:
    """`decimal` is the decimal mark, if the user has named it."""

    def __init__(self, selection: Selection, decimal: Mark | None) -> None:
        self._selection = selection
        self._decimal = decimal or (None if selection.grid.typed_by_hand else ".")

    def column(self, column: int, dtype: ColumnType) -> list[Value]:
        rows = self._selection.rows
        if isinstance(dtype, Category):
            labels = _label_index(dtype.labels)
            return [self._label(row, column, dtype, labels) for row in rows]
        parsed = [readings(cell) if isinstance(cell := row.cell(column), str) else {} for row in rows]
        mark = self._decimal or self._column_mark(column, parsed)
        self._check_currency(column, (row for row, found in zip(rows, parsed, strict=True) if found))
        return [self._number(row, column, dtype, found, mark) for row, found in zip(rows, parsed, strict=True)]

    def _refusal(self, row: Row, column: int, problem: str, hint: str) -> InvalidInput:
        return InvalidInput(f"{self._selection.place(row, column)}: the cell {problem}.", hint=hint)

    def _usable(self, row: Row, column: int) -> str | Decimal | bool:
        cell = row.cell(column)
        if isinstance(cell, Unusable):
            raise self._refusal(row, column, *cell)
        if cell == "":
            raise self._refusal(row, column, "is empty", "fill it in, or remove the row.")
        return cell

    def _label(self, row: Row, column: int, dtype: Category, labels: dict[object, str | int]) -> Value:
        cell = self._usable(row, column)
        numbers = set(readings(cell).values()) if isinstance(cell, str) else {cell}
        for key in (str(cell), folded(cell), *(numbers if len(numbers) == 1 else ())):
            if key in labels:
                return labels[key]
        names = ", ".join(quoted(str(label)) for label in dtype.labels[:20]) + (", …" if dtype.labels[20:] else "")
        raise self._refusal(row, column, "is not one of the column's labels", f"write one of {names}.")

    def _number(self, row: Row, column: int, dtype: ColumnType, found: dict[Mark, Decimal], mark: Mark | None) -> Value:
        cell, whole = self._usable(row, column), not isinstance(dtype, Fixed)
        if isinstance(cell, Decimal):
            number = cell
        elif isinstance(cell, bool) or not found:
            if isinstance(dtype, BitType) and folded(cell) in _TRUTH:
                return _TRUTH[folded(cell)]
            hint = "write a number alone, with no unit or %. Remove a row of units, notes or totals."
            raise self._refusal(row, column, "is text, not a number", hint)
        elif whole and _SHORTENED.fullmatch(cell):
            hint = "give the column a number format that shows all digits, and save it again."
            raise self._refusal(row, column, "was shortened by a spreadsheet, and has lost digits", hint)
        elif mark is None and len(set(found.values())) == 1:
            number = next(iter(found.values()))
        elif (mark := mark or self._settle(row, column, cell, whole)) in found:
            number = found[mark]
        else:
            other = _MARK_NAMES[next(iter(found))]
            hint = f"correct it, or pass --decimal {other}."
            raise self._refusal(row, column, f"is not a number with a decimal {_MARK_NAMES[mark]}", hint)

        # What is no integer, or far too long a one, stays as it is, for the check of the input's type to refuse.
        is_integer = whole and number.adjusted() < _MAX_DIGITS and number == number.to_integral_value()
        return int(number) if is_integer else number

    def _column_mark(self, column: int, parsed: Sequence[dict[Mark, Decimal]]) -> Mark | None:
        """The mark shown by the cells that have one reading only. They must agree."""
        first: dict[Mark, Row] = {}
        for row, found in zip(self._selection.rows, parsed, strict=True):
            if len(found) == 1:
                first.setdefault(next(iter(found)), row)
        if len(first) > 1:
            (mark, earlier), (other, row) = first.items()
            problem = f"has a decimal {_MARK_NAMES[other]}, and row {earlier.number} a decimal {_MARK_NAMES[mark]}"
            raise self._refusal(row, column, problem, "write the whole column in one style.")
        return next(iter(first), None)

    def _check_currency(self, column: int, rows: Iterable[Row]) -> None:
        first: dict[str, Row] = {}
        for row in rows:
            if sign := CURRENCY.search(str(row.cell(column))):
                first.setdefault(sign[0], row)
            if len(first) > 1:
                problem = f"is in another currency than row {next(iter(first.values())).number}"
                raise self._refusal(row, column, problem, "convert the whole column to one currency.")

    def _settle(self, row: Row, column: int, text: str, whole: bool) -> Mark:
        """The mark for a cell such as 1.234, in a column that has only such cells.

        The input's other columns decide. Failing those, the rest of the file and the custom of its format each have a
        say: one must speak, and neither dissent.
        """
        separator = self._selection.grid.separator
        customary = (whole and separator == ",") if "," in text else (not whole and separator not in (";", None))
        votes: set[Mark] = self._marks_in_selection or self._marks_in_file | ({"."} if customary else set())
        if len(votes) == 1:
            return next(iter(votes))
        name = "comma" if "," in text else "point"
        raise self._refusal(
            row,
            column,
            f"is ambiguous: its {name} may mark decimals or thousands",
            "say which mark the file uses for decimals, with --decimal point or --decimal comma.",
        )

    @cached_property
    def _marks_in_selection(self) -> set[Mark]:
        return _marks(row.cell(column) for row in self._selection.rows for column in self._selection.columns)

    @cached_property
    def _marks_in_file(self) -> set[Mark]:
        return _marks(cell for row in self._selection.rows for cell in row.cells)


def _marks(cells: Iterable[Cell]) -> set[Mark]:
    marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    return {next(iter(found)) for found in map(readings, marked) if len(found) == 1}


def _label_index(labels: Sequence[str | int]) -> dict[object, str | int]:
    """Each label under its text, its value if it is a number, and its folded text if no other label shares that."""
    alike: dict[str, list[str | int]] = {}
    for label in labels:
        alike.setdefault(folded(label), []).append(label)
    index: dict[object, str | int] = {key: group[0] for key, group in alike.items() if len(group) == 1}
    return index | {label: label for label in labels} | {str(label): label for label in labels}
