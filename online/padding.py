"""Keeping a table's padding out of every result.

A column remembers which of its rows are real, and so does whatever is computed from it. A reduction first replaces the
padding with a neutral value, and an output with 0. All of this is recorded as ordinary operations.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Indices
from triplemint.online.compiler.arrays import (
    Shape,
    broadcast_strides,
    companion_positions,
    padded_shape,
    positions,
    strides_of,
)
from triplemint.online.trace import Mask, RowKind, Rows, Trace, Traced

# Where one of these operands is 0, so is the result. For the other operations below, all operands must be.
_ZERO_IF_ONE_IS = {"mul": (0, 1), "and": (0, 1), "div": (0,), "floordiv": (0,), "mod": (0,)}
_ZERO_IF_ALL_ARE = frozenset({"add", "sub", "neg", "abs", "sqrt", "astype", "maximum", "minimum", "or", "xor"})


def column(valid: Traced, number: int, *, gaps: bool) -> Traced:
    """A column of the table that has these `valid` bits."""
    shape = valid.dimensions + (1,) * (len(valid.trace.shape(number)) - 1)
    return Traced(valid.trace, number, (replace(_rows(valid, shape, zeroed=True), gaps=gaps),))


def valid_bits(trace: Trace, number: int) -> Traced:
    return Traced(trace, number, (), Mask(trace.identity(number), True))


def apply(op: str, operands: Sequence[Traced], fields: dict[str, Any]) -> Traced:
    """Record one operation of the program format, and follow the padding through it."""
    trace = operands[0].trace
    if trace.lengths.seen and op in ("mul", "div", "floordiv"):
        for value in (trace.value(x.number) for x in operands if not x.dimensions):
            if value.is_constant:
                trace.lengths.require_no_count(value.exact.bounds[0])
    if not any(x.rows or x.mask for x in operands):
        return _record(op, *operands, **fields)
    if op in _SPECIAL:
        return _SPECIAL[op](op, *operands, **fields)
    result, first = _record(op, *operands, **fields), operands[0]
    if op == "not" and first.mask:
        return Traced(trace, result.number, (), Mask(first.mask.bits, not first.mask.real))

    def zeroed(rows: Rows) -> bool:
        if op in _ZERO_IF_ONE_IS:
            return any(_is_zeroed(operands[k], rows) for k in _ZERO_IF_ONE_IS[op])
        return op in _ZERO_IF_ALL_ARE and all(_is_zeroed(x, rows) for x in operands)

    return _with_rows(result, [replace(rows, zeroed=zeroed(rows)) for x in operands for rows in x.rows])


def filled(x: Traced, filler: int = 0, axes: Sequence[int] | None = None) -> Traced:
    """x with `filler` in its padding, which is then no longer padding. With `axes`, only the padding along them."""
    touching = [rows for rows in x.rows if axes is None or _touches(rows, x, axes)]
    if not touching:
        return x
    if filler or x.trace.value(x.number).undefined is not None:
        unfilled = touching
    else:
        unfilled = [rows for rows in touching if not rows.zeroed]
    result = _record("where", _all_of(x.trace, unfilled), x, _integer(x.trace, filler)) if unfilled else x
    others = [replace(rows, zeroed=rows.zeroed and not filler) for rows in x.rows if rows not in touching]
    return _with_rows(result, others)


def count(x: Traced, axes: Sequence[int]) -> Traced | None:
    """How many real elements lie along `axes`, which are kept with the length 1. None if there is no padding."""
    if not (touching := [rows for rows in x.rows if _touches(rows, x, axes)]):
        return None
    valid = _all_of(x.trace, touching)
    lengths = padded_shape(valid.dimensions, len(x.dimensions))
    total = _record("sum", _reshaped(valid, lengths), axes=list(axes))
    if (copies := math.prod(x.dimensions[axis] for axis in axes if lengths[axis] == 1)) != 1:
        total = _record("mul", total, _integer(x.trace, copies))
    return _reshaped(total, tuple(1 if axis in axes else n for axis, n in enumerate(lengths)))


def reduced(x: Traced, axes: Sequence[int], result: Traced) -> Traced:
    """Give the result of reducing x along `axes`, which it no longer has, the padding that is left."""
    rank, left = len(x.dimensions), []
    for rows in x.rows:
        numbers = rows.numbers.reshape(padded_shape(rows.shape, rank))
        first = numbers[tuple(0 if axis in axes else slice(None) for axis in range(rank))]
        if np.size(first) == 1 < numbers.size or _is_one_row(first, result.dimensions):
            continue
        if first.size == numbers.size:
            left.append(replace(rows, numbers=_trimmed(first), zeroed=False))
        else:
            total = _record("sum", _reshaped(Traced(x.trace, rows.bits), numbers.shape), axes=list(axes))
            left.append(_rows(_record("lt", _integer(x.trace, 0), total), first.shape, first))
    return _with_rows(result, left)


def like(x: Traced, result: Traced) -> Traced:
    """Give a result of x's shape the padding of x."""
    return _with_rows(result, [replace(rows, zeroed=False) for rows in x.rows])


def along(x: Traced, axis: int) -> list[Rows]:
    """The tables' rows that run along an axis."""
    return [rows for rows in x.rows if not rows.is_top and rows.numbers.size > 1 and _touches(rows, x, [axis])]


def require_forwards(x: Traced, axis: int, what: str) -> None:
    """Refuse what would start from the end of a table's rows, where the padding is."""
    if along(x, axis):
        raise InvalidInput(
            f"{what} would take the padding of a table for data.",
            hint="work on the whole column, as in x.sum(), x.max() or tm.top_k(x, 3). -tm.sort(-x) sorts downwards.",
        )


def _where(op: str, condition: Traced, a: Traced, b: Traced) -> Traced:
    """`tm.where(table.valid, x, 0)` says what the padding stands for, so that it is padding no longer."""
    kept = [rows for x, real in ((a, True), (b, False)) for rows in x.rows if not _is_mask(condition, rows, real=real)]
    return _with_rows(_record(op, condition, a, b), [replace(rows, zeroed=False) for rows in (*condition.rows, *kept)])


def _move(op: str, x: Traced, **fields: Any) -> Traced:
    trace, shape = x.trace, tuple(fields["shape"])
    result = _record(op, x, **fields)
    if not math.prod(shape):
        return result
    if op == "view":
        chosen = positions(fields["offset"], shape, tuple(fields["strides"]))
    else:
        chosen = np.array(fields["indices"], dtype=np.int64)
    if x.mask and _is_everything(chosen, math.prod(x.dimensions)):
        return Traced(trace, result.number, (), x.mask)

    kept, picked = list[Rows](), list[Rows]()
    for rows in x.rows:
        found = companion_positions(rows.shape, x.dimensions, chosen, shape)
        bits = Traced(trace, rows.bits)
        bits = bits if _is_everything(found.ravel(), rows.numbers.size) else _taken(bits, found)
        taken = _rows(bits, found.shape, rows.numbers.ravel()[found])
        moved = replace(taken, zeroed=rows.zeroed, gaps=rows.gaps, kind=rows.kind)
        (picked if _is_one_row(moved.numbers, shape) else kept).append(moved)
    if any(rows.kind in ("sorted", "indices") for rows in picked):
        # There is no smallest of no rows, and no third smallest of two.
        result = _record("defined_if", result, _all_of(trace, picked))
    elif picked:
        result = filled(_with_rows(result, picked))
    return _with_rows(result, kept)


def _concatenate(op: str, *parts: Traced) -> Traced:
    result, trace = _record(op, *parts), parts[0].trace
    padded = [part for part in parts if part.rows]
    if not padded:
        all_valid = all(part.mask and part.mask.real for part in parts)
        return valid_bits(trace, result.number) if all_valid else result
    first = padded[0]
    across = all(
        1 in result.dimensions[1:] if rows.numbers.size == 1 else not _touches(rows, first, [0]) for rows in first.rows
    )
    keys = {rows.key for rows in first.rows}
    if across and all(
        {rows.key for rows in part.rows} == keys or trace.value(part.number).is_constant for part in parts
    ):
        # One table's columns side by side. A public one, such as a column of ones, shares their padding.
        return _with_rows(result, [replace(r, zeroed=all(_is_zeroed(part, r) for part in parts)) for r in first.rows])

    rank = len(first.dimensions)
    rest = np.broadcast_shapes(*(padded_shape(rows.shape, rank)[1:] for part in padded for rows in part.rows))
    bits, numbers, start = [], [], 0
    for part in parts:
        shape = (part.dimensions[0], *rest)
        bits.append(_broadcast(_all_of(trace, part.rows) if part.rows else _integer(trace, 1), shape))
        own = np.broadcast_to(part.rows[0].numbers if part.rows else 0, shape)
        # Columns that are stacked keep their rows' numbers. Rows that are joined end to end are counted on.
        stacked = shape[0] == 1 and math.prod(rest) > 1
        numbers.append(own if stacked else own + start)
        start += 0 if stacked else shape[0]
    zeroed = all(rows.zeroed for part in padded for rows in part.rows)
    joined = _record(op, *bits)
    gaps = any(rows.gaps for part in padded for rows in part.rows) or any(along(part, 0) for part in parts[:-1])
    return _with_rows(
        result, [replace(_rows(joined, joined.dimensions, np.concatenate(numbers), zeroed=zeroed), gaps=gaps)]
    )


def _sum(op: str, x: Traced, axes: Sequence[int]) -> Traced:
    return reduced(x, axes, _record(op, filled(x, 0, axes), axes=axes))


def _matmul(op: str, a: Traced, b: Traced) -> Traced:
    result = _record(op, filled(a, 0, [1]), filled(b, 0, [0]))
    n, m = result.dimensions
    left = reduced(a, [1], _broadcast(_integer(a.trace, 0), (n,))).rows if a.rows else ()
    right = reduced(b, [0], _broadcast(_integer(a.trace, 0), (m,))).rows if b.rows else ()
    return _with_rows(result, [*(replace(r, numbers=_trimmed(r.numbers[..., None])) for r in left), *right])


def _order(op: str, x: Traced, **fields: Any) -> Traced:
    """The real rows come first. The places that they do not fill are padding."""
    touching = [rows for rows in x.rows if _touches(rows, x, [0])]
    others = [replace(rows, zeroed=False) for rows in x.rows if rows not in touching]
    if not touching:
        return _with_rows(_record(op, x, **fields), others)
    result, real = _record(op, x, _broadcast(_all_of(x.trace, touching), x.dimensions), **fields), count(x, [0])
    assert real is not None
    if not (length := result.dimensions[0]):
        return result
    shape = (length,) + (1,) * (len(x.dimensions) - 1)
    places = Traced(x.trace, x.trace.record("constant", shape=list(shape), values=list(range(length))))
    present = _record("lt", places, real)
    kind: RowKind = "sorted" if op == "sort" else "indices" if fields.get("indices") else "top"
    numbers = np.broadcast_to(np.arange(length).reshape(shape), present.dimensions)
    return _with_rows(result, [replace(_rows(present, present.dimensions, numbers), kind=kind), *others])


def largest(x: Traced, **fields: Any) -> Traced:
    """The largest along the first axis, or with `indices` its place. It is undefined if there is no real row."""
    touching, shape = [rows for rows in x.rows if _touches(rows, x, [0])], x.dimensions[1:]
    valid = [_broadcast(_all_of(x.trace, touching), x.dimensions)] if touching else []
    result = _record("top_k", x, *valid, k=1, **fields)
    if (real := count(x, [0])) is not None:
        result = _record("defined_if", result, _record("lt", _integer(x.trace, 0), real))
    return reduced(x, [0], _reshaped(result, shape))


_SPECIAL: dict[str, Callable[..., Traced]] = {
    "where": _where,
    "view": _move,
    "take": _move,
    "concatenate": _concatenate,
    "sum": _sum,
    "matmul": _matmul,
    "sort": _order,
    "top_k": _order,
}


def _rows(bits: Traced, shape: Shape, numbers: Indices | None = None, *, zeroed: bool = False) -> Rows:
    numbers = np.arange(math.prod(shape)).reshape(shape) if numbers is None else numbers
    return Rows(bits.number, bits.trace.identity(bits.number), _trimmed(numbers), zeroed)


def _trimmed(numbers: Indices) -> Indices:
    """Without the leading axes of length 1, which broadcasting adds anyway."""
    shape = np.shape(numbers)
    return np.reshape(numbers, shape[next((k for k, n in enumerate(shape) if n != 1), len(shape)) :])


def _with_rows(x: Traced, rows: Sequence[Rows]) -> Traced:
    return Traced(x.trace, x.number, tuple({each.key: each for each in rows}.values()))


def _touches(rows: Rows, x: Traced, axes: Sequence[int]) -> bool:
    """Whether the real elements of x differ along any of these axes. Of a single row, the axis is not known."""
    lengths = padded_shape(rows.shape, len(x.dimensions))
    return rows.numbers.size == 1 or any(lengths[axis] > 1 for axis in axes)


def _is_one_row(numbers: Indices, shape: Shape) -> bool:
    """Whether an array of this shape is no longer a list of rows, not even of one."""
    return bool(np.min(numbers) == np.max(numbers)) and (np.size(numbers) > 1 or 1 not in shape)


def _is_everything(chosen: Indices, size: int) -> bool:
    return np.array_equal(chosen, np.arange(size))


def _is_mask(x: Traced, rows: Rows, *, real: bool) -> bool:
    """Whether x is the bits of these rows, or with `real` false their opposite."""
    own = x.mask or Mask(x.trace.identity(x.number), True)
    return own == Mask(rows.identity, real) and padded_shape(rows.shape, len(x.dimensions)) == x.dimensions


def _is_zeroed(x: Traced, rows: Rows) -> bool:
    return any(own.zeroed and own.key == rows.key for own in x.rows) or _is_mask(x, rows, real=True)


def _all_of(trace: Trace, rows: Sequence[Rows]) -> Traced:
    return reduce(lambda a, b: _record("and", a, b), (_reshaped(Traced(trace, r.bits), r.shape) for r in rows))


def _record(op: str, *operands: Traced, **fields: Any) -> Traced:
    trace = operands[0].trace
    return Traced(trace, trace.record(op, args=[x.number for x in operands], **fields))


def _integer(trace: Trace, value: int) -> Traced:
    return Traced(trace, trace.record("constant", shape=[], values=[value]))


def _reshaped(x: Traced, shape: Shape) -> Traced:
    if shape == x.dimensions:
        return x
    return _record("view", x, offset=0, shape=list(shape), strides=list(strides_of(shape)))


def _broadcast(x: Traced, shape: Shape) -> Traced:
    if shape == x.dimensions:
        return x
    return _record("view", x, offset=0, shape=list(shape), strides=list(broadcast_strides(x.dimensions, shape)))


def _taken(x: Traced, places: Indices) -> Traced:
    """The elements at some places. A view says the same in far fewer words, if the places are evenly spaced."""
    flat, shape = places.ravel(), places.shape
    strides = tuple(int(flat[step] - flat[0]) if n > 1 else 0 for n, step in zip(shape, strides_of(shape), strict=True))
    if np.array_equal(flat, positions(int(flat[0]), shape, strides)):
        return _record("view", x, offset=int(flat[0]), shape=list(shape), strides=list(strides))
    return _record("take", x, shape=list(shape), indices=flat.tolist())
