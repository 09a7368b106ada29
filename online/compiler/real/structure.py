"""Rearranging, concatenating and ordering the elements of values."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.exact import arrays, logic, quotients, sorting
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import choices, errors
from triplemint.online.compiler.real.approximation import apply_fitting, concatenate_nulls, without_root
from triplemint.online.compiler.real.arithmetic import nulls_along, subtract
from triplemint.online.compiler.real.undefined import NullCount, union
from triplemint.online.compiler.real.value import (
    Value,
    combined_frac_bits,
    from_integers,
    require_bits,
    require_numbers,
)
from triplemint.online.io.shapes import Shape, companion_positions, positions, size_of, strides_of

# Up to this many concatenated values are rounded separately. More would take too many gates.
_MAX_PARTS = 64
# The cost of finding the denominator or the null count of one moved element, counted in field operations.
_MOVE_WORK = 4


def view(value: Value, offset: int, shape: Shape, strides: Shape) -> Value:
    value = _before_moving(value, shape)
    num = arrays.view(value.numerator, offset, shape, strides)

    def chosen() -> Indices:
        return positions(offset, shape, strides)

    if value.numerator.values is not None and num.size:
        num = arrays.take(value.numerator, chosen(), shape)
    return _moved(value, num, chosen)


def take(value: Value, indices: Indices, shape: Shape) -> Value:
    value = _before_moving(value, shape)
    return _moved(value, arrays.take(value.numerator, indices, shape), lambda: indices)


def _before_moving(value: Value, shape: Shape) -> Value:
    """Compute a root before it is duplicated, so that each copy does not need its own."""
    return without_root(value) if size_of(shape) > value.size and not value.estimate else value


def _moved(value: Value, num: Array, chosen: Callable[[], Indices]) -> Value:
    """Return the value with rearranged numerators, and with its denominators, errors and null counts moved to match."""
    q, source = value.exact, value.shape
    if not num.size:
        return Value(Quotient(num), value.frac_bits)

    def move(companion: Array) -> Array:
        if companion.size == 1:
            return companion.cached("scalar", lambda: arrays.reshape(companion, ()))
        num.circuit.charge_compiler(_MOVE_WORK * num.size)
        found = companion_positions(companion.shape, source, chosen(), num.shape)
        if np.array_equal(found.ravel(), np.arange(companion.size)):
            return companion.cached(found.shape, lambda: arrays.reshape(companion, found.shape))
        return arrays.take(companion, found.ravel(), found.shape)

    moved = Quotient(num, q.denominator and move(q.denominator), q.known)
    error, nulls = value.error and value.error.rearranged(move), value.undefined and move(value.undefined)
    return Value(moved, value.frac_bits, error, nulls, value.root, value.nonnegative)


def concatenate(*values: Value) -> Value:
    """Concatenate along the first axis."""
    frac_bits, shape = combined_frac_bits(*values), logic.joined_shape([value.shape for value in values])
    if squares := choices.as_squares(values, math.prod(shape)):
        with contextlib.suppress(Overflow):
            return choices.as_root(concatenate(*squares), frac_bits)
    q, parts = apply_fitting(quotients.concatenate, *values)

    def join(*exponents: Array) -> Array:
        return logic.concatenate(*(arrays.broadcast(e, part.shape) for e, part in zip(exponents, parts, strict=True)))

    error = errors.of_choice(q.circuit, join, *(part.error for part in parts))
    nonnegative = error is not None and all(value.never_negative for value in values)
    result = Value(q, frac_bits, error, union(concatenate_nulls(values)), nonnegative=nonnegative)
    pieces = [piece for value in values for piece in value.parts or [value] if piece.size]
    if len(pieces) <= _MAX_PARTS and any(piece.root or piece.denominator for piece in pieces):
        result.parts = pieces
        # An output rounds the pieces separately, so it does not suffer if concatenating them lost precision.
        q.circuit.precision.low_precision.discard(q.circuit.origin)
    return result


def sort(value: Value, valid: Value | None = None) -> Value:
    """Sort ascending along the first axis. Elements that are not `valid` come last, with unspecified values."""
    q, x = _orderable(value, valid, last=True)
    return _ordered(value, x, sorting.sort(q))


def top_k(k: int, value: Value, valid: Value | None = None) -> Value:
    """Return the k largest along the first axis. Positions beyond the `valid` elements have unspecified values."""
    q, x = _orderable(value, valid, last=False)
    best = q.cached(("top", k), lambda: sorting.top_k(k, q))[0]
    if valid is not None and best.numerator.size and _is_exact_array(value) and _is_exact_array(x):
        # The filler for invalid elements is one step below the range, and must not widen the result's type.
        ranks = constant(q.circuit, range(1, k + 1), (k,) + (1,) * (len(q.shape) - 1))
        absent = logic.less(arrays.sum_over(valid.numerator, [0]), ranks)
        wire = best.numerator.wire + arrays.broadcast(absent, best.shape).wire
        best = Quotient(value.numerator.with_wire(wire, best.shape))
    return _ordered(value, x, best)


def top_k_indices(k: int, value: Value, valid: Value | None = None) -> Value:
    """Return the indices of `top_k`. One is undefined if errors may have swapped its value with a neighbour."""
    q, x = _orderable(value, valid, last=False)
    count = q.shape[0]
    if x.error is None or not k * q.numerator.size or count < 2 or k > count:
        indices = q.cached(("top", k), lambda: sorting.top_k(k, q))[1]
        return from_integers(indices, _column_nulls(x) if indices.size else None)
    found = min(k + 1, count)
    best, indices = q.cached(("top", found), lambda: sorting.top_k(found, q))
    ranked, strides = _ordered(x, x, best), strides_of(best.shape)

    def rows(start: int, length: int) -> tuple[int, Shape, Shape]:
        return start * strides[0], (length, *best.shape[1:]), strides

    gaps = subtract(view(ranked, *rows(0, found - 1)), view(ranked, *rows(1, found - 1)))
    nulls = _column_nulls(x)
    if (uncertain := errors.sign_uncertain(gaps.exact, gaps.error)) is not None:
        no_nulls = Array(q.circuit.zeros(strides[0]), rows(0, 1)[1])
        around = logic.concatenate(no_nulls, arrays.broadcast(uncertain, gaps.shape), no_nulls)
        nulls = union(nulls, arrays.view(around, *rows(0, k)), arrays.view(around, *rows(1, k)))
    return from_integers(arrays.view(indices, *rows(0, k)), nulls)


def _is_exact_array(value: Value) -> bool:
    return value.denominator is None and value.error is None


def _orderable(value: Value, valid: Value | None, *, last: bool) -> tuple[Quotient, Value]:
    """Return the sort keys, and the value that they came from. Roots are ordered by their squares."""

    def make() -> tuple[Quotient, Value]:
        x = value.replace(root=False, target_bits=value.target_bits and 2 * value.target_bits) if value.root else value
        if valid is not None:
            require_bits(valid)
            if valid.shape != value.shape:
                raise InvalidInput("the operands must have the same shape.")
            x = choices.where(valid, x, _filler(x, last=last)).replace(target_bits=x.target_bits)
        q, (x,) = apply_fitting(sorting.orderable, x)
        return q, x

    require_numbers(value)
    return value.cached(("orderable", valid, last and valid is not None), make)


def _filler(value: Value, *, last: bool) -> Value:
    """Return a constant that sorts after every element if `last`, and strictly before every element otherwise."""
    (low, high), scale = value.exact.bounds, value.numerator.scale if _is_exact_array(value) else 1
    number = math.ceil(high * scale) if last else math.floor(low * scale) - 1
    return Value(Quotient(constant(value.circuit, [number], (), scale)), value.frac_bits)


def _ordered(original: Value, x: Value, q: Quotient) -> Value:
    """Wrap sorted keys as a value. The error of an order statistic is at most the largest error of any element."""
    if not q.numerator.size:
        return Value(q, original.frac_bits)
    error = x.error and x.error.rearranged(lambda exponents: errors.largest_along(exponents, x.shape, [0]))
    return Value(q, original.frac_bits, error, _column_nulls(x), original.root, original.never_negative)


def _column_nulls(x: Value) -> NullCount:
    return x.undefined and union(nulls_along(x.undefined, len(x.shape), [0]))
