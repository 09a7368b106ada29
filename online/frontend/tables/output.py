"""Output a table as records. Its rows are compacted first, so that nobody sees where they were.

The rows of a join are also shuffled. Otherwise the left table's owner could tell whose they are, although the keys are
left out. The recipient then sorts them, so that every run gives the same records.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.frontend.outputs import record_records
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.frames import Column, Frame
from triplemint.online.frontend.tables.rows import compacted, shuffled
from triplemint.online.io.dtypes import KeyType


def record_table(name: str, to_fields: Mapping[str, Any], frame: Frame) -> None:
    for label, column in frame.columns.items():
        if isinstance(column.dtype, KeyType):
            hint = f"leave it out, with table.drop(columns={quoted(label)})."
            raise InvalidInput(f"the tm.Key {quoted(label)} cannot be output.", hint=hint)
    unordered = frame.joined
    frame = shuffled(frame) if unordered else compacted(frame)
    columns = {label: (_cells(frame, column).number, column.labels) for label, column in frame.columns.items()}
    count = None if frame.full else frame.valid.sum().number
    record_records(frame.valid.trace, name, {**to_fields, **({"unordered": True} if unordered else {})}, columns, count)


def _cells(frame: Frame, column: Column) -> Secret:
    """Return numbers, or the positions of labels, with null in the missing cells and 0 in the padding."""
    if column.positions is not None:
        x = frame.valid.lift(column.positions)
    else:
        x = column.values() @ np.arange(len(column.labels)) if column.labels else column.values()
    if column.present is not None:
        x = x.apply("defined_if", x, column.present())
    return x if frame.full else x.apply("where", frame.valid, x, 0)
