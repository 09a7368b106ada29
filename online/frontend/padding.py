"""Keep a table's padding out of every result.

A column carries a validity mask that says which of its rows are real, and so does everything computed from it. A
reduction first replaces the padding with a neutral value, and an output with 0. This is recorded as ordinary
operations.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import missing, row_order
from triplemint.online.frontend.masks import (
    all_of,
    broadcast,
    integer,
    is_identity,
    is_one_row,
    is_valid_bits,
    is_zeroed,
    new_mask,
    record,
    taken,
    trimmed,
    varies,
    with_masks,
)
from triplemint.online.frontend.trace import RowKind, Trace, Traced, ValidBits, ValidityMask
from triplemint.online.io.shapes import (
    Shape,
    companion_positions,
    padded_shape,
    positions,
    strides_of,
)

# The result is 0 wherever any of the listed operands is. For the second set, it is 0 where all operands are.
_ZERO_IF_ONE_IS = {"mul": (0, 1), "and": (0, 1), "div": (0,), "floordiv": (0,), "mod": (0,)}
_ZERO_IF_ALL_ARE = frozenset({"add", "sub", "neg", "abs", "sqrt", "astype", "maximum", "minimum", "or", "xor"})


def valid_bits(trace: Trace, number: int) -> Traced:
    return Traced(trace, number, (), ValidBits(trace.identity(number), True))


def apply(op: str, operands: Sequence[Traced], fields: dict[str, Any]) -> Traced:
    """Record one operation of the program format, and propagate the validity masks through it."""
    trace = operands[0].trace
    if trace.lengths.seen and op in ("mul", "div", "floordiv"):
        for value in (trace.value(x.number) for x in operands if not x.dimensions):
            if value.is_constant:
                trace.lengths.require_no_count(value.exact.bounds[0])
    if not any(x.masks or x.validity for x in operands):
        return record(op, *operands, **fields)
    row_order.require_aligned(op, operands)
    if op in missing.RULES and any(map(missing.masks_of, operands)):
        return missing.RULES[op](lambda *complete: apply(op, complete, fields), op, *operands)
    if op in _RULES:
        return _RULES[op](op, *operands, **fields)
    result, first = record(op, *operands, **fields), operands[0]
    if op == "not" and first.validity:
        return Traced(trace, result.number, (), ValidBits(first.validity.bits, not first.validity.real))

    def zeroed(mask: ValidityMask) -> bool:
        if op in _ZERO_IF_ONE_IS:
            return any(is_zeroed(operands[k], mask) for k in _ZERO_IF_ONE_IS[op])
        return op in _ZERO_IF_ALL_ARE and all(is_zeroed(x, mask) for x in operands)

    return with_masks(result, [replace(mask, zeroed=zeroed(mask)) for x in operands for mask in x.masks])


def reshape(x: Traced, shape: Shape) -> Traced:
    if shape == x.dimensions:
        return x
    return apply("view", [x], {"offset": 0, "shape": list(shape), "strides": list(strides_of(shape))})


def forget(x: Traced) -> Traced:
    """Return x without its validity masks, so that its padding counts as data."""
    return Traced(x.trace, x.number)


def filled(x: Traced, filler: int = 0, axes: Sequence[int] | None = None) -> Traced:
    """Replace x's padding by `filler`, which then counts as data. With `axes`, replace only the padding along them."""
    varying = [mask for mask in x.masks if axes is None or varies(mask, x, axes)]
    if not varying:
        return x
    if filler or x.trace.value(x.number).undefined is not None:
        unfilled = varying
    else:
        unfilled = [mask for mask in varying if not mask.zeroed]
    result = record("where", all_of(x.trace, unfilled), x, integer(x.trace, filler)) if unfilled else x
    others = [replace(mask, zeroed=mask.zeroed and not filler) for mask in x.masks if mask not in varying]
    return with_masks(result, others)


def revealed(x: Traced) -> Traced:
    """Return x as it is output: null in its missing cells, with its real rows first and 0 after them."""
    return filled(row_order.without_gaps(missing.as_null(x)))


def count(x: Traced, axes: Sequence[int]) -> Traced | None:
    """Count the real elements along `axes`, which are kept with length 1. Return None if there is no padding."""
    if not (varying := [mask for mask in x.masks if varies(mask, x, axes)]):
        return None
    valid = all_of(x.trace, varying)
    lengths = padded_shape(valid.dimensions, len(x.dimensions))
    total = record("sum", reshape(valid, lengths), axes=list(axes))
    if (copies := math.prod(x.dimensions[axis] for axis in axes if lengths[axis] == 1)) != 1:
        total = record("mul", total, integer(x.trace, copies))
    return reshape(total, tuple(1 if axis in axes else n for axis, n in enumerate(lengths)))


def reduced(x: Traced, axes: Sequence[int], result: Traced) -> Traced:
    """Give `result`, which is x reduced along `axes` without keeping them, the validity masks that remain."""
    rank, left = len(x.dimensions), []
    for mask in x.masks:
        numbers = mask.row_numbers.reshape(padded_shape(mask.shape, rank))
        first = numbers[tuple(0 if axis in axes else slice(None) for axis in range(rank))]
        if np.size(first) == 1 < numbers.size or is_one_row(first, result.dimensions):
            continue
        if first.size == numbers.size:
            left.append(replace(mask, row_numbers=trimmed(first), zeroed=False))
        else:
            total = record("sum", reshape(Traced(x.trace, mask.bits), numbers.shape), axes=list(axes))
            some = new_mask(record("lt", integer(x.trace, 0), total), first.shape, first)
            left.append(replace(some, kind="missing" if mask.is_missing else "table", hidden=mask.hidden))
    return with_masks(result, left)


def like(x: Traced, result: Traced) -> Traced:
    """Give a result of x's shape the validity masks of x. It keeps its own missing cells, if it has any."""
    padding = [replace(mask, zeroed=False) for mask in missing.ignored(x).masks]
    return with_masks(result, [*padding, *(missing.masks_of(result) or missing.masks_of(x))])


def along(x: Traced, axis: int) -> list[ValidityMask]:
    """Return the validity masks of the tables whose rows run along an axis."""
    masks = missing.ignored(x).masks
    return [mask for mask in masks if not mask.is_top and mask.row_numbers.size > 1 and varies(mask, x, [axis])]


def require_forwards(x: Traced, axis: int, what: str) -> None:
    """Refuse an operation that would start from the end of a table's rows, where the padding is."""
    if along(x, axis):
        raise InvalidInput(
            f"{what} would take the padding of a table for data.",
            hint="work on the whole column, as in x.sum(), x.max() or tm.top_k(x, 3). -tm.sort(-x) sorts downwards.",
        )


def _where(op: str, condition: Traced, a: Traced, b: Traced) -> Traced:
    """`tm.where(table.valid, x, 0)` gives the padding a value, so the result has no padding from that table."""
    kept = [m for x, real in ((a, True), (b, False)) for m in x.masks if not is_valid_bits(condition, m, real=real)]
    return with_masks(record(op, condition, a, b), [replace(m, zeroed=False) for m in (*condition.masks, *kept)])


def _move(op: str, x: Traced, **fields: Any) -> Traced:
    """Apply the same view or selection to the validity masks as to the data."""
    trace, shape = x.trace, tuple(fields["shape"])
    result = record(op, x, **fields)
    if not math.prod(shape):
        return result
    if op == "view":
        chosen = positions(fields["offset"], shape, tuple(fields["strides"]))
    else:
        chosen = np.array(fields["indices"], dtype=np.int64)
    if x.validity and is_identity(chosen, math.prod(x.dimensions)):
        return Traced(trace, result.number, (), x.validity)

    kept, picked = list[ValidityMask](), list[ValidityMask]()
    for mask in x.masks:
        found = companion_positions(mask.shape, x.dimensions, chosen, shape)
        bits = Traced(trace, mask.bits)
        bits = bits if is_identity(found.ravel(), mask.row_numbers.size) else taken(bits, found)
        chosen_mask = new_mask(bits, found.shape, mask.row_numbers.ravel()[found])
        moved = replace(mask, bits=chosen_mask.bits, identity=chosen_mask.identity, row_numbers=chosen_mask.row_numbers)
        row_order.require_all_rows(mask, moved)
        if not is_one_row(moved.row_numbers, shape):
            kept.append(moved)
        elif mask.is_missing:
            result = record("defined_if", result, all_of(trace, [moved]))
        else:
            picked.append(moved)
    if any(mask.kind in ("sorted", "indices") for mask in picked):
        # There is no smallest of no rows, and no third smallest of two.
        result = record("defined_if", result, all_of(trace, picked))
    elif picked:
        result = filled(with_masks(result, picked))
    return with_masks(result, kept)


def _concatenate(op: str, *parts: Traced) -> Traced:
    result, trace = record(op, *parts), parts[0].trace
    padded = [part for part in parts if part.masks]
    if not padded:
        all_valid = all(part.validity and part.validity.real for part in parts)
        return valid_bits(trace, result.number) if all_valid else result
    first = padded[0]
    across = all(
        1 in result.dimensions[1:] if m.row_numbers.size == 1 else not varies(m, first, [0]) for m in first.masks
    )
    keys = {m.key for m in first.masks}
    if across and all({m.key for m in part.masks} == keys or trace.value(part.number).is_constant for part in parts):
        # One table's columns side by side. A public one, such as a column of ones, shares their padding.
        return with_masks(result, [replace(m, zeroed=all(is_zeroed(part, m) for part in parts)) for m in first.masks])

    rank = len(first.dimensions)
    trailing = np.broadcast_shapes(*(padded_shape(m.shape, rank)[1:] for part in padded for m in part.masks))
    bits, numbers, start = [], [], 0
    for part in parts:
        shape = (part.dimensions[0], *trailing)
        bits.append(broadcast(all_of(trace, part.masks) if part.masks else integer(trace, 1), shape))
        own = np.broadcast_to(part.masks[0].row_numbers if part.masks else 0, shape)
        # Stacked columns keep their row numbers. Rows that are joined end to end are numbered consecutively.
        stacked = shape[0] == 1 and math.prod(trailing) > 1
        numbers.append(own if stacked else own + start)
        start += 0 if stacked else shape[0]
    zeroed = all(m.zeroed for part in padded for m in part.masks)
    joined = record(op, *bits)
    gaps = any(m.gaps for part in padded for m in part.masks) or any(along(part, 0) for part in parts[:-1])
    mask = new_mask(joined, joined.dimensions, np.concatenate(numbers), zeroed=zeroed)
    hidden = any(m.hidden for part in padded for m in part.masks)
    order = row_order.concatenated(part.masks[0].order for part in padded)
    return with_masks(result, [replace(mask, gaps=gaps, hidden=hidden, order=order)])


def _sum(op: str, x: Traced, axes: Sequence[int]) -> Traced:
    return reduced(x, axes, record(op, filled(x, 0, axes), axes=axes))


def _matmul(op: str, a: Traced, b: Traced) -> Traced:
    a, b = missing.as_factor(a), missing.as_factor(b)
    result = record(op, filled(a, 0, [1]), filled(b, 0, [0]))
    n, m = result.dimensions
    left = reduced(a, [1], broadcast(integer(a.trace, 0), (n,))).masks if a.masks else ()
    right = reduced(b, [0], broadcast(integer(a.trace, 0), (m,))).masks if b.masks else ()
    columns = [replace(mask, row_numbers=trimmed(mask.row_numbers[..., None])) for mask in left]
    return with_masks(result, [*columns, *right])


def _order(op: str, x: Traced, **fields: Any) -> Traced:
    """Sort or select the largest. The real rows come first, and the positions after them are padding."""
    x = row_order.without_gaps(x) if fields.get("indices") else x
    varying = [mask for mask in x.masks if varies(mask, x, [0])]
    others = [replace(mask, zeroed=False) for mask in x.masks if mask not in varying]
    if not varying:
        return with_masks(record(op, x, **fields), others)
    result, real = record(op, x, broadcast(all_of(x.trace, varying), x.dimensions), **fields), count(x, [0])
    assert real is not None
    if not (length := result.dimensions[0]):
        return result
    shape = (length,) + (1,) * (len(x.dimensions) - 1)
    ranks = Traced(x.trace, x.trace.record("constant", shape=list(shape), values=list(range(length))))
    present = record("lt", ranks, real)
    kind: RowKind = "sorted" if op == "sort" else "indices" if fields.get("indices") else "top"
    numbers = np.broadcast_to(np.arange(length).reshape(shape), present.dimensions)
    return with_masks(result, [replace(new_mask(present, present.dimensions, numbers), kind=kind), *others])


def largest(x: Traced, **fields: Any) -> Traced:
    """Return the maximum along the first axis, or with `indices` its index. It is undefined if no row is real."""
    x = row_order.without_gaps(x) if fields.get("indices") else x
    varying, shape = [mask for mask in x.masks if varies(mask, x, [0])], x.dimensions[1:]
    valid = [broadcast(all_of(x.trace, varying), x.dimensions)] if varying else []
    result = record("top_k", x, *valid, k=1, **fields)
    if (real := count(x, [0])) is not None:
        result = record("defined_if", result, record("lt", integer(x.trace, 0), real))
    return reduced(x, [0], reshape(result, shape))


_RULES: dict[str, Callable[..., Traced]] = {
    "where": _where,
    "view": _move,
    "take": _move,
    "concatenate": _concatenate,
    "sum": _sum,
    "matmul": _matmul,
    "sort": _order,
    "top_k": _order,
}
