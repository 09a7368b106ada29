"""One input, from nested lists, arrays or columns to the integers behind its elements. No message quotes a value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import P
from triplemint.online.compiler.arrays import Shape
from triplemint.online.compiler.inputs import Input, TableInput
from triplemint.online.compiler.rounding import nearest
from triplemint.online.document import SAFE_INTEGER, quoted, suggestion
from triplemint.online.dtypes import Bit, Category, ColumnType, DType, FieldType, Fixed
from triplemint.online.limits import MAX_AXES
from triplemint.online.numerals import decimal_text, exact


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
class _Unfit(Exception):
    problem: str
    hint: str


def read_array(spec: Input, value: object) -> list[int]:
    """In row-major order."""
    cells = _flattened(value, spec.shape)
    if cells is None:
        wanted = f"have the shape {spec.shape}" if spec.shape else "be one number, of the shape ()"
        found = _shape_of(value)
        raise InvalidInput(
            f"input {quoted(spec.name)} must {wanted}, and "
            + ("its rows differ in length." if found == spec.shape else f"has the shape {found}."),
            hint="give that many values, or change shape= in the program; p.table takes any number of rows.",
            input=spec.name,
        )
    return _read_cells(cells, spec.dtype, spec.name, spec.shape, None)


def read_table(spec: TableInput, value: object) -> dict[str, list[int]]:
    """By column, a label as its position. Columns that the program does not name are left out."""

    def refusal(problem: str, hint: str, **facts: Any) -> InvalidInput:
        return InvalidInput(f"table {quoted(spec.name)} {problem}.", hint=hint, input=spec.name, **facts)

    given = _columns_of(spec, value)
    if given is None:
        example = f"{{{quoted(next(iter(spec.columns)))}: […], …}}"
        raise refusal("must be given as columns or as rows", f"write {example}, or a list of one object a row.")
    columns = {}
    for name in spec.columns:
        if name not in given:
            needed = ", ".join(map(quoted, list(spec.columns)[:20]))
            raise refusal(f"has no column {quoted(name)}", f"give it the columns {needed}.", column=name)
        if (cells := _items(given[name])) is None:
            raise refusal(f"has no list in its column {quoted(name)}", "give a list of one cell a row.", column=name)
        if len(cells) > spec.max_rows:
            raise refusal(f"has more than {spec.max_rows:,} rows", "raise max_rows= in the program, at every party.")
        columns[name] = cells
    if len(set(map(len, columns.values()))) > 1:
        raise refusal("has columns of different lengths", "give every column one cell a row.")
    return {
        name: _read_cells(cells, spec.columns[name], spec.name, (len(cells),), name) for name, cells in columns.items()
    }


def _columns_of(spec: TableInput, value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if hasattr(value, "keys"):
        return {name: value[name] for name in spec.columns if name in value}
    if (rows := _items(value)) is None or not all(isinstance(row, Mapping) for row in rows):
        return None
    named = [name for name in spec.columns if not rows or any(name in row for row in rows)]
    return {name: [row.get(name) for row in rows] for name in named}


def _items(value: Any) -> Sequence[Any] | None:
    """The items along the first axis; None for what has no axis."""
    if isinstance(value, list | tuple | range):
        return value
    if hasattr(value, "__array__") and (array := np.asarray(value)).ndim:
        return array.tolist() if array.ndim == 1 else list(array)
    return None


def _flattened(value: object, shape: Shape) -> list[Any] | None:
    cells = [value[()] if isinstance(value, np.ndarray) else value]
    for length in shape:
        rows, cells = cells, []
        for row in rows:
            if (items := _items(row)) is None or len(items) != length:
                return None
            cells += items
    return None if cells and _items(cells[0]) is not None else cells


def _shape_of(value: object) -> Shape:
    """As far as the first items show it."""
    shape: list[int] = []
    while len(shape) <= MAX_AXES and (items := _items(value)) is not None:
        shape.append(len(items))
        value = items[0] if items else None
    return tuple(shape)


def _read_cells(cells: Sequence[Any], dtype: ColumnType, name: str, shape: Shape, column: str | None) -> list[int]:
    read = _label_reader(dtype) if isinstance(dtype, Category) else _number_reader(dtype)
    values = []
    try:
        for cell in cells:
            values.append(read(cell))
    except _Unfit as unfit:
        index = [int(k) for k in np.unravel_index(len(values), shape)] if shape else []
        place = f"input {quoted(name)}" + (f" at index {index}" if index else "")
        facts: dict[str, Any] = {"input": name, "index": index, "problem": unfit.problem}
        if column is not None:
            place, facts["column"] = f"column {quoted(column)} of table {quoted(name)} at index {index}", column
        raise InvalidElement(f"{place} {unfit.problem}.", hint=unfit.hint, **facts) from None
    return values


def _label_reader(dtype: Category) -> Callable[[object], int]:
    positions = {str(label): position for position, label in enumerate(dtype.labels)}

    def read(cell: object) -> int:
        label = cell if isinstance(cell, str) else exact(cell)
        possible = isinstance(label, str) or (isinstance(label, int) and abs(label) <= SAFE_INTEGER)
        if possible and str(label) in positions:
            return positions[str(label)]
        raise _Unfit("is not one of the column's labels", suggestion(None, positions))

    return read


def _number_reader(dtype: DType) -> Callable[[object], int]:
    low, high = (1 - P, P - 1) if isinstance(dtype, FieldType) else (dtype.low, dtype.high)
    fraction = dtype.fraction_bits if isinstance(dtype, Fixed) else None

    def read(cell: object) -> int:
        number = cell if type(cell) is int else _number(cell, dtype)
        if fraction is not None:
            number = nearest(number.numerator << fraction, number.denominator)
        if not isinstance(number, int):
            raise _Unfit(
                f"has a fractional part, and {dtype} holds integers only",
                "round it, or declare the input with dtype=tm.Fixed(31, 16).",
            )
        if not low <= number <= high:
            raise _out_of_range(dtype)
        return number

    return read


def _number(cell: object, dtype: DType) -> int | Fraction:
    if isinstance(cell, bool | np.bool_) and dtype != Bit:
        raise _Unfit("is true or false, not a number", "write 0 or 1, or declare the input with dtype=tm.Bit.")
    if (number := exact(cell)) is None:
        problem = "is not a finite number" if isinstance(cell, float | Decimal) else "is not a number"
        example = "-12.5" if isinstance(dtype, Fixed) else "1" if dtype == Bit else "-125"
        raise _Unfit("is empty" if cell is None else problem, f"write a plain number, such as {example}.")
    if isinstance(cell, float | np.floating) and not isinstance(dtype, Fixed) and abs(int(number)) > SAFE_INTEGER:
        raise _Unfit("is a float too large to be an exact integer", "give it as an int or as decimal text.")
    return number


def _out_of_range(dtype: DType) -> _Unfit:
    if isinstance(dtype, FieldType):
        return _Unfit("is outside tm.Field", "reduce it mod p, which is about 2^252.")
    if dtype == Bit:
        return _Unfit("is not a bit", "write 0 or 1, or declare the input with dtype=tm.Int(32).")
    fraction = dtype.fraction_bits if isinstance(dtype, Fixed) else 0
    low, high = decimal_text(dtype.low, fraction), decimal_text(dtype.high + bool(fraction), fraction)
    return _Unfit(
        f"is outside the range of {dtype}, {low} to {'just below ' * bool(fraction)}{high}",
        "correct it, or give the type more bits in the program.",
    )
