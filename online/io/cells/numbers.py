"""Read numbers and bits as unscaled integers."""

import math
from collections.abc import Callable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from itertools import repeat
from typing import Any

import numpy as np

from triplemint.common.algebra.field import P
from triplemint.online.io.cells.dates import TIMES
from triplemint.online.io.cells.invalid import InvalidCell, refuse_missing
from triplemint.online.io.decimals import decimal_text, exact, nearest
from triplemint.online.io.dtypes import Bit, DType, FieldType, Fixed, fraction_bits
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.spellings import BIT_WORDS, CURRENCY, folded, marks_infinity, marks_time, readings

# Rounding down to 200 digits never changes the integer part of a number that fits the field.
_ROUNDING_DOWN = Context(prec=200, rounding=ROUND_FLOOR, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
_TRUE_OR_FALSE = "is true or false, not a number", "write 0 or 1, or declare its type as tm.Bit."


def read_in_bulk(cells: Sequence[Any], dtype: DType) -> list[int] | None:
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


def _bounds(dtype: DType) -> tuple[int, int]:
    return (1 - P, P - 1) if isinstance(dtype, FieldType) else (dtype.low, dtype.high)


def number_reader(dtype: DType) -> Callable[[object], int]:
    low, high = _bounds(dtype)
    frac_bits = dtype.fraction_bits if isinstance(dtype, Fixed) else None
    currencies: set[str] = set()

    def read(cell: object) -> int:
        number = cell if type(cell) is int else _number(cell, dtype)
        if isinstance(cell, str) and (sign := CURRENCY.search(cell)):
            currencies.add(sign[0])
            if len(currencies) > 1:
                raise InvalidCell("is in another currency than an earlier value", "convert them all to one currency.")
        if frac_bits is not None:
            number = nearest(number.numerator << frac_bits, number.denominator)
        if not isinstance(number, int):
            raise InvalidCell(
                f"has a fractional part, and {dtype} holds integers only",
                "round it, or declare the input with dtype=tm.Fixed(31, 16).",
            )
        if not low <= number <= high:
            raise _out_of_range(dtype)
        return number

    return read


def _number(cell: object, dtype: DType) -> int | Fraction:
    if isinstance(cell, bool | np.bool_) and dtype != Bit:
        raise InvalidCell(*_TRUE_OR_FALSE)
    # NumPy counts a timedelta64 among its integers.
    if isinstance(cell, TIMES):
        refuse_missing(cell)
        hint = 'convert it to the unit that you mean, as in durations / np.timedelta64(1, "D").'
        raise InvalidCell("is a date or a time, not a number", hint)
    number = exact(cell)
    if number is None and isinstance(cell, str):
        number = _parse_text(cell.strip(), dtype)
    if number is None:
        refuse_missing(cell)
        if cause := why_no_number(cell):
            raise InvalidCell(*cause)
        example = "-12.5" if isinstance(dtype, Fixed) else "1" if dtype == Bit else "-125"
        raise InvalidCell("is not a number", f"write a plain number, such as {example}.")
    if isinstance(cell, float | np.floating) and not isinstance(dtype, Fixed) and abs(int(number)) > SAFE_INTEGER:
        raise InvalidCell("is a float too large to be an exact integer", "give it as an int or as decimal text.")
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
        raise InvalidCell("is ambiguous: its comma may mark decimals or thousands", hint)
    return exact(found.get("."))


def _out_of_range(dtype: DType) -> InvalidCell:
    if isinstance(dtype, FieldType):
        return InvalidCell("is outside tm.Field", "reduce it mod p, which is about 2^252.")
    if dtype == Bit:
        return InvalidCell("is not a bit", "write 0 or 1, or declare the input with dtype=tm.Int(32).")
    frac_bits = fraction_bits(dtype)
    low, high = decimal_text(dtype.low, frac_bits), decimal_text(dtype.high + bool(frac_bits), frac_bits)
    return InvalidCell(
        f"is outside the range of {dtype}, {low} to {'just below ' * bool(frac_bits)}{high}",
        "correct it, or give the type more bits in the program.",
    )
