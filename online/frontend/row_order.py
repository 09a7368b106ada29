"""Guard the uses of a row's place, which a filter, a sort or a join makes secret or changes."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend.masks import all_of, integer, record, reshaped, swapped_with_first, varies
from triplemint.online.frontend.trace import Traced, ValidityMask
from triplemint.online.io.shapes import padded_shape


def require_aligned(op: str, operands: Sequence[Traced]) -> None:
    """Refuse to pair rows by their places where pandas would pair them otherwise."""
    if all(mask.order is None for x in operands for mask in x.masks):
        return
    if op == "concatenate" and any(varies(mask, x, [0]) for x in operands for mask in x.masks):
        return
    if op == "matmul":
        groups = [[m for x, axis in zip(operands, (1, 0), strict=True) for m in x.masks if varies(m, x, [axis])]]
    else:
        masks = [mask for x in operands for mask in x.masks]
        groups = [[other for other in masks if other.shape == mask.shape] for mask in masks]
    if any(len({mask.order for mask in group if mask.kind in ("table", "groups")}) > 1 for group in groups):
        raise InvalidInput(
            "these columns are from tables whose rows are in different orders, after a sort or a join.",
            hint="take both from the same table; to pair rows by their places, call .reset_index(drop=True) first.",
        )


def concatenated(orders: Iterable[Hashable]) -> Hashable:
    """Return the order of rows that are put end to end, given the orders of the parts."""
    parts = tuple(orders)
    return None if set(parts) <= {None} else parts


def require_all_rows(before: ValidityMask, after: ValidityMask) -> None:
    """Refuse to select rows by their places if the real rows lie in secret places."""
    if before.hidden and np.unique(after.row_numbers).size < np.unique(before.row_numbers).size:
        raise _has_gaps()


def require_no_gaps(masks: Sequence[ValidityMask]) -> None:
    """Refuse to find a row's place if it would count, and so reveal, rows that are left out."""
    if any(mask.hidden for mask in masks):
        raise _has_gaps()


def _has_gaps() -> InvalidInput:
    return InvalidInput(
        "this uses the places of rows, but the table has gaps, after a filter, a join or tm.concatenate.",
        hint="close the gaps first, with table.reset_index(drop=True) or table.head(n).",
    )


def compacted(x: Traced, filled: Traced) -> Traced:
    """Return `filled`, which is x with 0 in its padding, without the gaps that would show where the real rows are."""
    rank, trace = len(x.dimensions), x.trace

    def axes(mask: ValidityMask) -> list[int]:
        return [axis for axis, length in enumerate(padded_shape(mask.shape, rank)) if length > 1]

    hidden = [axes(mask) for mask in x.masks if mask.hidden]
    if any(len(found) > 1 for found in hidden):
        raise InvalidInput(
            "this output would show where a table's rows are, as they no longer run along one axis.",
            hint="output the table itself, or each column by itself.",
        )
    for axis in sorted({axis for found in hidden for axis in found}):
        n = x.dimensions[axis]
        valid = record("compact", reshaped(all_of(trace, [mask for mask in x.masks if axes(mask) == [axis]]), (n,)))
        rows = record("gather", valid, swapped_with_first(filled, axis))
        cleared = record("where", reshaped(valid, (n,) + (1,) * (rank - 1)), rows, integer(trace, 0))
        filled = swapped_with_first(cleared, axis)
    return filled
