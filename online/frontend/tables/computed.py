"""Turn an array that a program has computed into a column of a table."""

from collections.abc import Sequence
from typing import Any

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import masks, row_order
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.categories import CategoryColumn
from triplemint.online.frontend.tables.frames import Column, Frame, Lazy, NamedColumn, filled_with
from triplemint.online.frontend.tables.origins import Origin
from triplemint.online.io.dtypes import Category


def column_of(frame: Frame, value: Any) -> Column:
    """Return a column of one number or text, of a vector, or of a category."""
    if isinstance(value, str):
        ones = Lazy(lambda: filled_with(frame.valid, 1, (frame.length, 1)))
        return Column(ones, None, Category([value]), [frame.rows])
    is_category = isinstance(value, CategoryColumn)
    values, present = along_rows(frame, value[:, 0] if is_category else value)
    if is_category:
        values = Secret(value.trace, value.number)
    bits = None if present is None else Lazy(lambda: present)
    return Column(
        Lazy(lambda: values),
        bits,
        value.column.dtype if isinstance(value, NamedColumn) else None,
        _origins(frame, values),
    )


def along_rows(frame: Frame, value: Any) -> tuple[Secret, Secret | None]:
    """Return a number for each row, without masks, and the bits that are 0 where it is missing.

    It is also missing in the rows that are padding in another table that it comes from.
    """
    x, shape = frame.valid.lift(value), (frame.length,)
    if x.dimensions not in ((), shape):
        raise InvalidInput(
            f"an array of shape {x.dimensions} is not a column of this table, whose length is {frame.length:,}.",
            hint='compute it from this table\'s columns. For a category, write table.grade == "G1".',
        )
    own = frame.mask()
    row_order.require_aligned("and", [x, masks.with_masks(frame.valid, [own])])
    others = [mask for mask in x.masks if mask.key != own.key]
    present = Secret.of(masks.broadcast(masks.all_of(x.trace, others), shape)) if others else None
    return Secret.of(masks.broadcast(Secret(x.trace, x.number), shape)), present


def _origins(frame: Frame, values: Secret) -> Sequence[Origin]:
    """Return the origins of the columns that the values were computed from, as far as a join has repeated them."""
    known = values.trace.origins
    if not any(origin.repeats for origins in known.values() for origin in origins):
        return [frame.rows]
    trace, found, seen, waiting = values.trace, dict[Origin, None](), set[int](), [values.number]
    while waiting:
        if (number := waiting.pop()) in seen:
            continue
        seen.add(number)
        if number not in known:
            waiting += trace.passes.operations[number].get("args", ())
        elif trace.shape(number)[0] == frame.length:
            found |= dict.fromkeys(origin if origin.repeats else frame.rows for origin in known[number])
    return list(found) or [frame.rows]
