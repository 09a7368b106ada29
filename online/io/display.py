"""Format outputs for the screen and for CSV. JSON and Python keep the exact values."""

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, Protocol, TypeVar

from triplemint.online.io.dtypes import DType, Fixed
from triplemint.online.io.specs import Structure

T = TypeVar("T")

# A table of more rows than this is shown by its ends, with a row of `GAP` between them.
_LONG_TABLE = 100
_END_ROWS = 20
GAP = "..."


class Typed(Protocol):
    @property
    def dtype(self) -> DType: ...


def fraction_bits_of(specs: Mapping[str, Typed]) -> dict[str, int]:
    return {name: spec.dtype.fraction_bits for name, spec in specs.items() if isinstance(spec.dtype, Fixed)}


def shortest_decimal(units: int, fraction_bits: int) -> str:
    """Return the shortest decimal, with at least one place, that rounds to units / 2^fraction_bits."""
    scale = 1 << fraction_bits
    # With this many places, decimals are at least one unit apart. So at most one of them rounds to the value, and any
    # shorter decimal that does is the same one. With one more place, the nearest always does.
    places = len(str(scale)) - 1
    while True:
        digits = (2 * abs(units) * 10**places + scale) // (2 * scale)
        if 2 * abs(digits * scale - abs(units) * 10**places) < 10**places:
            break
        places += 1
    whole, remainder = divmod(digits, 10**places)
    return f"{'-' * (units < 0)}{whole}.{f'{remainder:0{places}}'.rstrip('0') or '0'}"


def number_text(value: Any, fraction_bits: int | None) -> str:
    """Format one element, given as in JSON or in Python. A value that its type cannot hold is not rounded."""
    if fraction_bits is not None and isinstance(value, float | str | Fraction):
        # A Python caller may have put NaN, infinity or a label in the place of an output.
        with contextlib.suppress(ValueError, OverflowError):
            numerator, denominator = (Fraction(value) if isinstance(value, str) else value).as_integer_ratio()
            units, remainder = divmod(numerator << fraction_bits, denominator)
            if not remainder:
                return shortest_decimal(units, fraction_bits)
    return str(value)


def output_text(value: Any, fraction_bits: int | None) -> str:
    """Format one array for the screen."""
    if fraction_bits is None or value is None:
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return f"[{', '.join(output_text(item, fraction_bits) for item in value)}]"
    return number_text(value, fraction_bits)


def output_lines(name: str, value: Any, fraction_bits: int | None, structure: Structure | None) -> list[str]:
    """Format an array as one line, or an object as a line for each field."""
    if structure is None or not isinstance(value, Mapping):
        return [f"{name} = {output_text(value, fraction_bits)}"]
    bits = structure.fraction_bits
    return [f"{name}.{field} = {output_text(array, bits.get(field))}" for field, array in value.items()]


def column_names(records: Iterable[Mapping[str, Any] | None], structure: Structure | None) -> list[str]:
    """Return the keys of the records, which a Python caller may have changed. Without any, use the structure's."""
    names = list(dict.fromkeys(key for record in records for key in record or ()))
    return names or [member.name for member in (structure.members if structure else ())]


def shortened(rows: Sequence[T]) -> Sequence[T | None]:
    """Return all rows of a short table, or the first and last of a long one with None between them."""
    return rows if len(rows) <= _LONG_TABLE else [*rows[:_END_ROWS], None, *rows[-_END_ROWS:]]


def table_cells(records: Sequence[Mapping[str, Any] | None], structure: Structure) -> dict[str, list[str]]:
    """Format records for the screen, column by column. None stands for rows that are left out."""
    bits = structure.fraction_bits

    def text(value: Any, name: str) -> str:
        return "null" if value is None else number_text(value, bits.get(name))

    return {
        str(name): [GAP if record is None else text(record.get(name), name) for record in records]
        for name in column_names(records, structure)
    }


def rows_text(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
