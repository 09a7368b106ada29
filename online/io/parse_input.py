"""Parse one input, given as lists, arrays or columns, into unscaled integers. No error message quotes a value."""

import datetime
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from itertools import repeat
from typing import Any

import numpy as np

from triplemint.common.algebra.field import P
from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.io import containers
from triplemint.online.io.decimals import decimal_text, exact, nearest
from triplemint.online.io.dtypes import Bit, Category, ColumnType, DType, FieldType, Fixed, fraction_bits
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.shapes import Shape
from triplemint.online.io.specs import Input, TableInput
from triplemint.online.io.spellings import (
    BIT_WORDS,
    CURRENCY,
    folded,
    marks_infinity,
    marks_missing,
    marks_time,
    readings,
)

# Rounding down to 200 digits never changes the integer part of a number that fits the field.
_ROUNDING_DOWN = Context(prec=200, rounding=ROUND_FLOOR, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)
_FILL_IN = "fill it in, or remove the row."
_TRUE_OR_FALSE = "is true or false, not a number", "write 0 or 1, or declare its type as tm.Bit."


class InvalidElement(InvalidInput):
    """One element is not of its input's type.

    `index` counts from 0, and in a table is the row. `problem` is a predicate, such as "is not a number".
    """

    code = "invalid_element"

    @property
    def input(self) -> str:
        return str(self.facts["input"])

    @property
    def index(self) -> tuple[int, ...]:
        return tuple(self.facts["index"])

    @property
    def column(self) -> str | None:
        return self.facts.get("column")

    @property
    def problem(self) -> str:
        return str(self.facts["problem"])


@dataclass
class _InvalidCell(Exception):
    problem: str
    hint: str


def read_array(spec: Input, value: object) -> list[int]:
    """Return an array's unscaled integers in row-major order."""
    _refuse_total(spec.name, value, ())
    cells = containers.flattened(value, spec.shape)
    if cells is None:
        wanted = f"have the shape {spec.shape}" if spec.shape else "be one number, of the shape ()"
        found = containers.shape_of(value)
        raise InvalidInput(
            f"input {quoted(spec.name)} must {wanted}, and "
            + ("its rows differ in length." if found == spec.shape else f"has the shape {found}."),
            hint="give that many values, or change shape= in the program; p.table takes any number of rows.",
            input=spec.name,
        )
    return _read_cells(cells, spec.dtype, spec.name, spec.shape, None)


def read_table(spec: TableInput, value: object) -> dict[str, list[int]]:
    """Return a table's unscaled integers by column, with labels as positions. Undeclared columns are ignored."""

    def refusal(problem: str, hint: str, **facts: Any) -> InvalidInput:
        return InvalidInput(f"table {quoted(spec.name)} {problem}.", hint=hint, input=spec.name, **facts)

    given = containers.columns_of(value, list(spec.columns))
    if given is None:
        example = f"{{{quoted(next(iter(spec.columns)))}: […], …}}"
        hint = f"give a DataFrame, or {example}, or a list of one object a row."
        raise refusal("must be given as columns or as rows", hint)
    columns = {}
    for name, matches in given.items():
        if not matches:
            needed = ", ".join(map(quoted, list(spec.columns)[:20]))
            raise refusal(f"has no column {quoted(name)}", f"give it the columns {needed}.", column=name)
        if len(matches) > 1:
            raise refusal(f"has two columns called {quoted(name)}", "rename one of them.", column=name)
        if (cells := containers.items(matches[0])) is None:
            raise refusal(f"has no list in its column {quoted(name)}", "give a list of one cell a row.", column=name)
        if len(cells) > spec.max_rows:
            raise refusal(f"has more than {spec.max_rows:,} rows", "raise max_rows= in the program, at every party.")
        columns[name] = cells
    if len(set(map(len, columns.values()))) > 1:
        raise refusal("has columns of different lengths", "give every column one cell a row.")
    if containers.indexes_differ([matches[0] for matches in given.values()]):
        problem = "has Series with different indexes, so its rows could be paired by index or by position"
        raise refusal(problem, "give pd.DataFrame(columns) to pair by index, or each .to_numpy() to pair by position.")
    _refuse_total(spec.name, value, list(spec.columns))
    return {
        name: _read_cells(cells, spec.columns[name], spec.name, (len(cells),), name) for name, cells in columns.items()
    }


def _refuse_total(name: str, value: object, used: Sequence[str]) -> None:
    if containers.ends_in_total(value, used):
        raise InvalidInput(
            f"the last row of input {quoted(name)} looks like a total, which would count as data.",
            hint="remove that row with .iloc[:-1] or, if it is data, move it up.",
            input=name,
        )


def _read_cells(cells: Sequence[Any], dtype: ColumnType, name: str, shape: Shape, column: str | None) -> list[int]:
    if not isinstance(dtype, Category) and (bulk := _read_in_bulk(cells, dtype)) is not None:
        return bulk
    read = _label_reader(dtype) if isinstance(dtype, Category) else _number_reader(dtype)
    values = []
    try:
        for cell in cells:
            values.append(read(cell))
    except _InvalidCell as invalid:
        index = [int(k) for k in np.unravel_index(len(values), shape)] if shape else []
        location = f"input {quoted(name)}" + (f" at index {index}" if index else "")
        facts: dict[str, Any] = {"input": name, "index": index, "problem": invalid.problem}
        if column is not None:
            location, facts["column"] = f"column {quoted(column)} of table {quoted(name)} at index {index}", column
        raise InvalidElement(f"{location} {invalid.problem}.", hint=invalid.hint, **facts) from None
    return values


def _read_in_bulk(cells: Sequence[Any], dtype: DType) -> list[int] | None:
    """Read a whole list of valid numbers at once, or return None if the cells must be read one by one."""
    kinds, frac_bits = set(map(type, cells)), fraction_bits(dtype)
    low, high = _bounds(dtype)
    if kinds == {int}:
        values = [cell << frac_bits for cell in cells] if frac_bits else list(cells)
        return values if low <= min(values) and max(values) <= high else None
    if not isinstance(dtype, Fixed):
        return None
    if kinds == {float} and all(map(float(SAFE_INTEGER).__gt__, map(abs, cells))):
        numbers: Any = map(Decimal, map(repr, cells))
    elif (
        kinds
        and kinds <= {int, Decimal}
        and all(map(_ROUNDING_DOWN.is_finite, cells))
        and min(cells) > -P
        and max(cells) < P
    ):
        numbers = cells
    else:
        return None
    halves_up = map(_ROUNDING_DOWN.fma, numbers, repeat(Decimal(1 << frac_bits)), repeat(Decimal("0.5")))
    values = list(map(math.floor, halves_up))
    return values if low <= min(values) and max(values) <= high else None


def label_finder(dtype: Category) -> Callable[[object], int | None]:
    """Return a function from a cell to its label's position. Case and spaces matter only to tell labels apart."""
    alike: dict[str, list[int]] = {}
    for position, label in enumerate(dtype.labels):
        alike.setdefault(folded(label), []).append(position)
    positions = {key: group[0] for key, group in alike.items() if len(group) == 1}
    positions |= {str(label): position for position, label in enumerate(dtype.labels)}

    def find(cell: object) -> int | None:
        if not isinstance(cell, str | int) and containers.is_interval(cell):
            cell = str(cell)
        if isinstance(cell, str):
            if cell in positions:
                return positions[cell]
            found = set(readings(cell.strip()).values())
            keys, number = [cell.strip(), folded(cell)], exact(found.pop()) if len(found) == 1 else None
        elif isinstance(cell, _TIMES) or (number := exact(cell)) is None or not -SAFE_INTEGER <= number <= SAFE_INTEGER:
            return None
        else:
            keys = [] if isinstance(cell, Fraction) else [str(cell), folded(cell)]
        if isinstance(number, int) and abs(number) <= SAFE_INTEGER:
            keys.append(str(number))
        return next((positions[key] for key in keys if key in positions), None)

    return find


def _label_reader(dtype: Category) -> Callable[[object], int]:
    find = label_finder(dtype)

    def read(cell: object) -> int:
        if (position := find(cell)) is None:
            _refuse_missing(cell)
            raise _InvalidCell("is not one of the column's labels", suggestion(None, list(map(str, dtype.labels))))
        return position

    return read


def _bounds(dtype: DType) -> tuple[int, int]:
    return (1 - P, P - 1) if isinstance(dtype, FieldType) else (dtype.low, dtype.high)


def _number_reader(dtype: DType) -> Callable[[object], int]:
    low, high = _bounds(dtype)
    frac_bits = dtype.fraction_bits if isinstance(dtype, Fixed) else None
    currencies: set[str] = set()

    def read(cell: object) -> int:
        number = cell if type(cell) is int else _number(cell, dtype)
        if isinstance(cell, str) and (sign := CURRENCY.search(cell)):
            currencies.add(sign[0])
            if len(currencies) > 1:
                raise _InvalidCell("is in another currency than an earlier value", "convert them all to one currency.")
        if frac_bits is not None:
            number = nearest(number.numerator << frac_bits, number.denominator)
        if not isinstance(number, int):
            raise _InvalidCell(
                f"has a fractional part, and {dtype} holds integers only",
                "round it, or declare the input with dtype=tm.Fixed(31, 16).",
            )
        if not low <= number <= high:
            raise _out_of_range(dtype)
        return number

    return read


def _number(cell: object, dtype: DType) -> int | Fraction:
    if isinstance(cell, bool | np.bool_) and dtype != Bit:
        raise _InvalidCell(*_TRUE_OR_FALSE)
    # NumPy counts a timedelta64 among its integers.
    if isinstance(cell, _TIMES):
        _refuse_missing(cell)
        hint = 'convert it to the unit that you mean, as in durations / np.timedelta64(1, "D").'
        raise _InvalidCell("is a date or a time, not a number", hint)
    number = exact(cell)
    if number is None and isinstance(cell, str):
        number = _parse_text(cell.strip(), dtype)
    if number is None:
        _refuse_missing(cell)
        if cause := why_no_number(cell):
            raise _InvalidCell(*cause)
        example = "-12.5" if isinstance(dtype, Fixed) else "1" if dtype == Bit else "-125"
        raise _InvalidCell("is not a number", f"write a plain number, such as {example}.")
    if isinstance(cell, float | np.floating) and not isinstance(dtype, Fixed) and abs(int(number)) > SAFE_INTEGER:
        raise _InvalidCell("is a float too large to be an exact integer", "give it as an int or as decimal text.")
    return number


def why_no_number(cell: object) -> tuple[str, str] | None:
    """Return the problem and the hint for a cell that is a Boolean, infinite, or a date or duration as text."""
    if isinstance(cell, bool) or (isinstance(cell, str) and folded(cell) in BIT_WORDS):
        return _TRUE_OR_FALSE
    if marks_infinity(str(cell) if isinstance(cell, float | np.floating | Decimal) else cell):
        return "is infinite", "put a finite number there, or remove the row."
    if marks_time(cell):
        return "is a date, a time or a duration", "convert it to a number in the unit that you mean."
    return None


def _parse_text(text: str, dtype: DType) -> int | Fraction | None:
    """Parse text such as "Yes" or "$1,234.50". As in a JSON file, the decimal mark is a point."""
    if dtype == Bit and folded(text) in BIT_WORDS:
        return BIT_WORDS[folded(text)]
    found = readings(text)
    if "," in text and len(set(found.values())) > 1:
        hint = "write it with a decimal point, and with no thousands mark."
        raise _InvalidCell("is ambiguous: its comma may mark decimals or thousands", hint)
    return exact(found.get("."))


def _refuse_missing(cell: object) -> None:
    if containers.is_missing(cell) or (isinstance(cell, str) and not cell.strip()):
        raise _InvalidCell("is empty or masked, so its value is missing", _FILL_IN)
    if marks_missing(cell):
        raise _InvalidCell("is text that marks a missing value", _FILL_IN)
    if isinstance(cell, float | np.floating | Decimal) and Decimal(str(cell)).is_nan():
        # pandas stores None as NaN in most kinds of column.
        raise _InvalidCell("is None or NaN, so its value is missing", _FILL_IN)


def _out_of_range(dtype: DType) -> _InvalidCell:
    if isinstance(dtype, FieldType):
        return _InvalidCell("is outside tm.Field", "reduce it mod p, which is about 2^252.")
    if dtype == Bit:
        return _InvalidCell("is not a bit", "write 0 or 1, or declare the input with dtype=tm.Int(32).")
    frac_bits = fraction_bits(dtype)
    low, high = decimal_text(dtype.low, frac_bits), decimal_text(dtype.high + bool(frac_bits), frac_bits)
    return _InvalidCell(
        f"is outside the range of {dtype}, {low} to {'just below ' * bool(frac_bits)}{high}",
        "correct it, or give the type more bits in the program.",
    )
