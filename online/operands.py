"""What may stand beside a secret: other secrets, public numbers and arrays, and lists of any of these."""

import math
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Shape, size_of, strides_of
from triplemint.online.compiler.rounding import nearest
from triplemint.online.document import integer_to_json
from triplemint.online.limits import MAX_DIGITS
from triplemint.online.numerals import exact
from triplemint.online.trace import Trace, Traced

# Constants with no common denominator of this many bits are rounded to that many, far below any type's last place.
_DENOMINATOR_BITS = 512
_LARGEST = 10**MAX_DIGITS


def trace_of(*values: Any) -> Trace | None:
    """The trace of the first secret among the values, or in their lists."""
    for value in values:
        if isinstance(value, Traced):
            return value.trace
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = list(value.flat)
        if isinstance(value, list | tuple) and (trace := trace_of(*value)):
            return trace
    return None


def reference(trace: Trace, value: Any) -> int:
    """The number of the operation that gives a value."""
    if isinstance(value, Traced):
        if value.trace is not trace:
            raise InvalidInput(
                "this secret belongs to another program.", hint="keep no secret in a global, a cache or a default."
            )
        return value.number
    if trace_of(value) is None:
        return _constant(trace, value)
    if isinstance(value, np.ndarray) and not value.ndim:
        return reference(trace, value[()])
    return stacked(trace, [reference(trace, item) for item in value])


def stacked(trace: Trace, numbers: list[int]) -> int:
    """Arrays of one shape, along a new first axis."""
    shapes = list(dict.fromkeys(trace.array(number).shape for number in numbers))
    if len(shapes) > 1:
        raise InvalidInput(
            f"arrays of the shapes {shapes[0]} and {shapes[1]} cannot be stacked.",
            hint="give them one shape, or join them end to end with tm.concatenate.",
        )
    return trace.record("concatenate", args=[with_shape(trace, number, (1, *shapes[0])) for number in numbers])


def with_shape(trace: Trace, number: int, shape: Shape) -> int:
    return trace.record("view", args=[number], offset=0, shape=list(shape), strides=list(strides_of(shape)))


def _constant(trace: Trace, value: Any) -> int:
    if type(value) is int and abs(value) < _LARGEST:
        return trace.record("constant", shape=[], values=[integer_to_json(value)])
    if isinstance(value, np.ndarray | range):
        size_of(value.shape if isinstance(value, np.ndarray) else (len(value),))
    array = np.array(value, dtype=object)
    numbers = []
    for item in array.flat:
        if isinstance(item, str) or (number := exact(item)) is None:
            raise _not_a_number(item)
        numbers.append(number)

    denominator = 1
    for other in {number.denominator for number in numbers}:
        denominator = min(math.lcm(denominator, other), 1 << _DENOMINATOR_BITS)
    values = [nearest(number.numerator * denominator, number.denominator) for number in numbers]
    if any(abs(number) >= _LARGEST for number in values):
        raise InvalidInput(f"a constant has more than {MAX_DIGITS} digits.", hint="use a smaller one.")
    fields = {"denominator": integer_to_json(denominator)} if denominator > 1 else {}
    return trace.record("constant", shape=list(array.shape), values=list(map(integer_to_json, values)), **fields)


def _not_a_number(item: object) -> InvalidInput:
    if isinstance(item, list | tuple | np.ndarray):
        return InvalidInput("the rows of this list differ in length.", hint="give every row the same length.")
    if isinstance(item, float | np.floating):
        return InvalidInput(f"a program cannot compute with {item}.", hint="write a finite number.")
    hint = "use secrets, numbers, or lists and NumPy arrays of them."
    if isinstance(item, str):
        hint = f'a category is a one-hot matrix: write table.is_in("column", "{item[:20]}") for its rows with a label.'
    return InvalidInput(f"a program cannot compute with a value of type {type(item).__name__}.", hint=hint)
