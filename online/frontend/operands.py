"""Convert operands to traced arrays. An operand is a secret, a public number or array, or a list of these."""

import datetime
import math
from fractions import Fraction
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import padding
from triplemint.online.frontend.trace import Trace, Traced
from triplemint.online.io.cells.dates import read_date
from triplemint.online.io.cells.invalid import InvalidCell
from triplemint.online.io.decimals import exact
from triplemint.online.io.json_fields import SAFE_INTEGER, integer_to_json
from triplemint.online.io.limits import MAX_DIGITS
from triplemint.online.io.parse_input import InvalidElement
from triplemint.online.io.shapes import size_of
from triplemint.online.io.spellings import marks_time

# An array of constants whose common denominator has more bits than this is recorded as a quotient of two arrays.
_DENOMINATOR_BITS = 2100
_SMALL_DENOMINATOR = 1000
_LARGEST = 10**MAX_DIGITS


def find_secret(*values: Any) -> Any:
    """Return the first secret among the values or nested in their lists, or None."""
    for value in values:
        if isinstance(value, Traced):
            return value
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = list(value.flat)
        if isinstance(value, list | tuple) and (secret := find_secret(*value)) is not None:
            return secret
    return None


def traced(trace: Trace, value: Any) -> Traced:
    """Return a value as an array of the trace, recording a constant if it is public."""
    if isinstance(value, Traced):
        if value.trace is not trace:
            raise InvalidInput(
                "this secret belongs to another program.", hint="keep no secret in a global, a cache or a default."
            )
        return value
    if np.ma.is_masked(value):
        index = [int(k) for k in np.argwhere(np.ma.getmaskarray(value))[0]]
        raise InvalidElement(
            f"a constant is masked at index {index}.",
            hint="say what the masked elements stand for, with .filled(0), or leave them out.",
            input="",
            index=index,
            problem="is masked",
        )
    if find_secret(value) is None:
        return Traced(trace, _constant(trace, value))
    if isinstance(value, np.ndarray) and not value.ndim:
        return traced(trace, value[()])
    return _stacked([traced(trace, item) for item in value])


def _stacked(arrays: list[Traced]) -> Traced:
    """Stack arrays of one shape along a new first axis."""
    shapes = list(dict.fromkeys(array.dimensions for array in arrays))
    if len(shapes) > 1:
        raise InvalidInput(
            f"arrays of the shapes {shapes[0]} and {shapes[1]} cannot be stacked.",
            hint="give them one shape, or join them end to end with tm.concatenate.",
        )
    return padding.apply("concatenate", [padding.reshape(array, (1, *shapes[0])) for array in arrays], {})


def constant_value(item: object) -> int | Fraction | None:
    """Return the exact number that a constant stands for, or None if it is not a number.

    A float stands for its shortest decimal, unless a fraction with a small denominator, such as 2 / 3, gives that
    float. A date stands for its days since 1970, as in a `tm.Date` column.
    """
    if isinstance(item, datetime.date | np.datetime64):
        try:
            return read_date(item)
        except InvalidCell as invalid:
            hint = "write a whole day, such as datetime.date(2024, 1, 31)."
            raise InvalidInput(f"a constant date {invalid.problem}.", hint=hint) from None
    if isinstance(item, str | np.timedelta64) or (number := exact(item)) is None:
        return None
    if isinstance(item, float | np.floating):
        if number.denominator > _SMALL_DENOMINATOR:
            simple = Fraction(float(item)).limit_denominator(_SMALL_DENOMINATOR)
            return simple if float(simple) == float(item) else number
        # 1e23 means the decimal as written, although the float is a different integer. 2.0**80 means the float's value.
        if abs(number.numerator) > SAFE_INTEGER and float(written := f"{item:.14e}") == item:
            return exact(written)
    return number


def exact_constants(value: Any) -> Any:
    """Return a public number or array as an array of exact numbers."""
    if isinstance(value, np.ndarray | range):
        size_of(value.shape if isinstance(value, np.ndarray) else (len(value),))
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "m" or isinstance(value, datetime.timedelta):
        hint = (
            'turn them into numbers first. A tm.Date counts days, so write 30, or durations / np.timedelta64(1, "D").'
        )
        raise InvalidInput("a program cannot compute with durations, as their unit is ambiguous.", hint=hint)
    if kind == "M" and isinstance(value, np.ndarray | np.datetime64):
        # A conversion to objects would turn some dates into counts of nanoseconds.
        value = np.fromiter(np.ravel(value), object).reshape(np.shape(value))
    array = np.array(value, dtype=object)
    for index, item in enumerate(array.flat):
        if (number := constant_value(item)) is None:
            raise _not_a_number(item)
        array.flat[index] = number
    return array


def _constant(trace: Trace, value: Any) -> int:
    if type(value) is int and abs(value) < _LARGEST:
        return trace.record("constant", shape=[], values=[integer_to_json(value)])
    array = exact_constants(value)
    numbers = array.ravel().tolist()
    trace.lengths.match(array.shape)

    def record(values: list[int], denominator: int = 1) -> int:
        if denominator >= _LARGEST or any(abs(number) >= _LARGEST for number in values):
            raise InvalidInput(f"a constant has more than {MAX_DIGITS} digits.", hint="use a shorter one.")
        fields = {"denominator": integer_to_json(denominator)} if denominator > 1 else {}
        return trace.record("constant", shape=list(array.shape), values=list(map(integer_to_json, values)), **fields)

    denominator = 1
    for other in {number.denominator for number in numbers}:
        if (denominator := math.lcm(denominator, other)) >> _DENOMINATOR_BITS and len(numbers) > 1:
            numerators, denominators = zip(*(number.as_integer_ratio() for number in numbers), strict=True)
            return trace.record("div", args=[record(list(numerators)), record(list(denominators))])
    return record([number.numerator * (denominator // number.denominator) for number in numbers], denominator)


def _not_a_number(item: object) -> InvalidInput:
    if isinstance(item, list | tuple | np.ndarray):
        return InvalidInput("the rows of this list differ in length.", hint="give every row the same length.")
    if isinstance(item, float | np.floating):
        return InvalidInput(f"a program cannot compute with {item}.", hint="write a finite number.")
    hint = "use secrets, numbers, or lists and NumPy arrays of them."
    if marks_time(item):
        hint = "write a date as datetime.date(2024, 1, 31), not as text."
    elif isinstance(item, str):
        hint = f'only a tm.Category has texts: write table.is_in("column", "{item[:20]}"), or else use a number.'
    return InvalidInput(f"a program cannot compute with a value of type {type(item).__name__}.", hint=hint)
