"""Guard the uses of a row's place, which a filter, a sort or a join makes secret or changes."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import missing
from triplemint.online.frontend.masks import all_of, new_mask, record, reshaped, swapped_with_first, varies, with_masks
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
        raise InvalidInput(
            "this selects rows by their places, but the table has gaps, after a filter, a join or tm.concatenate.",
            hint="close the gaps first, with table.reset_index(drop=True) or table.head(n).",
        )


def without_gaps(x: Traced) -> Traced:
    """Bring the real rows to the front, along each axis on which their places are secret."""
    hidden = [_axes(mask, x) for mask in x.masks if mask.hidden]
    if any(len(axes) > 1 for axes in hidden):
        raise InvalidInput(
            "this would show where a table's rows are, as they no longer run along one axis.",
            hint="use the table itself, or each column by itself.",
        )
    for axis in sorted({axis for axes in hidden for axis in axes}):
        x = _compacted(x, axis)
    return x


def _compacted(x: Traced, axis: int) -> Traced:
    masks, n = missing.ignored(x).masks, x.dimensions[axis]
    along = [mask for mask in masks if _axes(mask, x) == [axis]]
    valid = record("compact", reshaped(all_of(x.trace, along), (n,)))

    def moved(array: Traced) -> Traced:
        return swapped_with_first(record("gather", valid, swapped_with_first(array, axis)), axis)

    leading = new_mask(valid, (n,) + (1,) * (len(x.dimensions) - 1 - axis))
    result = with_masks(moved(x), [leading, *(replace(mask, zeroed=False) for mask in masks if mask not in along)])
    return missing.marked(result, moved(missing.present(x))) if missing.masks_of(x) else result


def _axes(mask: ValidityMask, x: Traced) -> list[int]:
    return [axis for axis, length in enumerate(padded_shape(mask.shape, len(x.dimensions))) if length > 1]
