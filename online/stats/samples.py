"""Turn a statistic's arguments into plain columns, which are 0 in every row that does not count.

A row counts if it is real in all the arguments. So padding, rows that a filter or a join left out, and rows with a
missing cell add nothing to a sum of products, and the statistics need not think of them again.
"""

import operator
from collections.abc import Hashable
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.frontend import padding
from triplemint.online.frontend.functions import secrets, stack, where
from triplemint.online.frontend.operands import find_secret
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.categories import CategoryColumn
from triplemint.online.frontend.tables.table import Table
from triplemint.online.io.dtypes import Bit, Field
from triplemint.online.stats.digits import with_digits
from triplemint.online.stats.rounding import null_unless


class Sample(NamedTuple):
    """The arguments, a bit for each row that says whether it counts, the number that do, and each one's `Digits`."""

    arrays: list[Secret]
    counted: Secret
    count: Any
    roundings: tuple[Fraction, ...]
    input_places: tuple[Fraction, ...]


def sample(beside: Secret | None = None, /, **arguments: Any) -> Sample:
    """Align arrays that have a row for each observation. `count` is an `int` if every row counts.

    `beside` is another sample, which computed arrays must leave room for.
    """
    arrays = as_secrets(arguments)
    rows = len(arrays[0])
    for name, array in zip(arguments, arrays, strict=True):
        if len(array) != rows:
            raise InvalidInput(
                f"{name} has {len(array):,} rows, and {next(iter(arguments))} has {rows:,}.",
                hint="give each a row for every observation; join parties' rows with tm.concatenate, or use merge.",
            )
    counted = arrays[0].lift(np.ones(rows, dtype=np.int64))
    if not any(array.masks for array in arrays):
        return _rounded_sample(arrays, counted, rows, beside)
    # A row of this sum is padding, or missing, if it is in any column.
    total = reduce(operator.add, (column for array in arrays for column in _split(array)))
    counted = Secret.of(padding.filled(padding.like(total, counted)))
    plain = (Secret.of(padding.forget(array)) for array in arrays)
    zeroed = [where(counted if array.ndim == 1 else counted[:, None], array, 0) for array in plain]
    return _rounded_sample(zeroed, counted, counted.sum(), beside)


def _rounded_sample(arrays: list[Secret], counted: Secret, count: Any, beside: Secret | None) -> Sample:
    columns, roundings, input_places = zip(*with_digits(arrays, beside), strict=True)
    return Sample(list(columns), counted, count, roundings, input_places)


def features(x: Any, y: Any) -> dict[str, Any]:
    """Return the columns of a matrix, a table, or a list of columns and matrices, under names for error messages."""
    if isinstance(x, Table):
        blocks = _columns_besides(x, y)
    else:
        blocks = list(x) if isinstance(x, list | tuple) and find_secret(x) is not None else [x]
    # A category's first label is the baseline, which the intercept stands for.
    blocks = [block[:, 1:] if isinstance(block, CategoryColumn) else block for block in blocks]
    named = {f"x[{k}]" if len(blocks) > 1 else "x": block for k, block in enumerate(blocks)}
    *arrays, _ = as_secrets(named | {"y": y})
    return {f"feature {k}": column for k, column in enumerate((c for array in arrays for c in _split(array)), 1)}


def _columns_besides(table: Table, y: Any) -> list[Secret]:
    """Return the columns other than y. One that y is computed from may or may not be meant, so it is refused."""
    columns = {name: table[name] for name in table}
    if not isinstance(y, Secret):
        return list(columns.values())
    identity = y.trace.identity
    others = {name: column for name, column in columns.items() if identity(column.number) != identity(y.number)}
    sources = _source_columns(y)
    for name, column in others.items():
        if identity(column.number) in sources:
            raise InvalidInput(
                f"y is computed from the column {quoted(name)}, which is also among the features.",
                hint="leave that column out of x. To keep it as a feature, give x as a list of columns.",
            )
    return list(others.values())


def _source_columns(y: Secret) -> set[Hashable]:
    """Return the identities of the tables' columns that y was computed from."""
    trace, seen, waiting = y.trace, set[Hashable](), [y.number]
    while waiting:
        if (identity := trace.identity(number := waiting.pop())) in seen:
            continue
        seen.add(identity)
        if identity in trace.origins:
            continue
        if not hasattr(trace, "passes"):
            raise InvalidInput(
                "a live session cannot tell whether y is computed from one of the features in this table.",
                hint="give x as a list of columns.",
            )
        waiting += trace.passes.operations[number].get("args", ())
    return seen & trace.origins.keys()


def vector(name: str, array: Secret) -> Secret:
    if array.ndim != 1:
        raise InvalidInput(
            f"{name} must have one number for each row, but has the shape {array.shape}.",
            hint='for a category write table.is_in("column", "label"), and for a matrix with one column x[:, 0].',
        )
    return array


def as_bits(array: Secret) -> Secret:
    """Return numbers that should be 0 or 1 as bits. Any other number is null."""
    if array.dtype == Bit:
        return array
    ones = array == 1
    return null_unless(ones | (array == 0), ones)


def one_hot(name: str, array: Secret, counted: Secret) -> tuple[Secret, Secret]:
    """Return a category as a matrix with a column for each label, and 1 if each row that counts has exactly one label.

    A vector of 0s and 1s has two labels.
    """
    if array.ndim == 1 and array.dtype != Bit:
        raise InvalidInput(
            f"{name} must be a category or bits, but its type is {array.dtype}.",
            hint=f"declare it a tm.Category or a tm.Bit, or list its codes: {name}[:, None] == [1, 2, 3].",
        )
    if array.ndim == 1:
        return stack([counted ^ array, array], 1), array.lift(1)
    matrix = as_bits(array)
    surplus = matrix.sum(1) - counted
    return matrix, surplus @ surplus == 0


def _split(array: Secret) -> list[Secret]:
    return [array] if array.ndim == 1 else [array[:, k] for k in range(array.shape[1])]


def as_secrets(arguments: dict[str, Any]) -> list[Secret]:
    for name, value in arguments.items():
        if isinstance(value, Table):
            raise InvalidInput(f"{name} must be a column, not a table.", hint='write table["name"].')
    if not (arrays := [Secret.of(array) for array in secrets(*arguments.values())]):
        raise InvalidInput("tm.stats computes on secrets, and these arguments are all public.", hint="use SciPy.")
    for name, array in zip(arguments, arrays, strict=True):
        if array.ndim not in (1, 2) or not len(array):
            hint = "give it a row for each observation; collect scalars with tm.stack."
            raise InvalidInput(f"{name} has the shape {array.shape}.", hint=hint)
        if array.dtype == Field:
            hint = "give the input a number type, such as dtype=tm.Int(32) or dtype=tm.Fixed(31, 16)."
            raise InvalidInput(f"{name} is a tm.Field, which has no order or size.", hint=hint)
    return arrays
