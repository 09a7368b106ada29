"""Moving, joining and ordering the elements of values."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Indices
from triplemint.online.compiler import arrays, logic, ordering, quotients
from triplemint.online.compiler.arrays import Array, Shape, constant
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.quotients import Quotient
from triplemint.online.compiler.real import choices, errors
from triplemint.online.compiler.real.approximation import fitted, joined_marks, without_root
from triplemint.online.compiler.real.arithmetic import marks_along, subtract
from triplemint.online.compiler.real.undefined import Marks, either
from triplemint.online.compiler.real.value import Value, combined_fraction, integers, require_bits, require_numbers

# Up to this many joined values are rounded each by itself. More would take too many gates.
_MOST_PARTS = 64
# What finding the denominator or the mark of one moved element counts as, in field operations.
_FOLLOW_WORK = 4


def view(value: Value, offset: int, shape: Shape, strides: Shape) -> Value:
    value = _before_moving(value, shape)
    top = arrays.view(value.exact.top, offset, shape, strides)

    def chosen() -> Indices:
        return arrays.positions(offset, shape, strides)

    if value.exact.top.values is not None and top.size:
        top = arrays.take(value.exact.top, chosen(), shape)
    return _moved(value, top, chosen)


def take(value: Value, indices: Indices, shape: Shape) -> Value:
    value = _before_moving(value, shape)
    return _moved(value, arrays.take(value.exact.top, indices, shape), lambda: indices)


def _before_moving(value: Value, shape: Shape) -> Value:
    """A root is computed before it is copied."""
    return without_root(value) if arrays.size_of(shape) > value.size and not value.estimate else value


def _moved(value: Value, top: Array, chosen: Callable[[], Indices]) -> Value:
    q, source = value.exact, value.shape
    if not top.size:
        return Value(Quotient(top), value.fraction)

    def follow(companion: Array) -> Array:
        if companion.size == 1:
            return companion.derived("scalar", lambda: arrays.reshape(companion, ()))
        top.circuit.charge(_FOLLOW_WORK * top.size)
        found = arrays.companion_positions(companion.shape, source, chosen(), top.shape)
        if np.array_equal(found.ravel(), np.arange(companion.size)):
            return companion.derived(found.shape, lambda: arrays.reshape(companion, found.shape))
        return arrays.take(companion, found.ravel(), found.shape)

    moved = Quotient(top, q.bottom and follow(q.bottom), q.known)
    error, marks = value.error and value.error.follow(follow), value.undefined and follow(value.undefined)
    return Value(moved, value.fraction, error, marks, value.root, value.natural)


def concatenate(*values: Value) -> Value:
    """Along the first axis."""
    fraction, shape = combined_fraction(*values), logic.joined_shape([value.shape for value in values])
    if squares := choices.as_squares(values, math.prod(shape)):
        with contextlib.suppress(Overflow):
            return choices.as_root(concatenate(*squares), fraction)
    q, parts = fitted(quotients.concatenate, *values)

    def join(*exponents: Array) -> Array:
        return logic.concatenate(*(arrays.broadcast(e, part.shape) for e, part in zip(exponents, parts, strict=True)))

    error = errors.of_choice(q.circuit, join, *(part.error for part in parts))
    natural = error is not None and all(value.never_negative for value in values)
    result = Value(q, fraction, error, either(joined_marks(values)), natural=natural)
    pieces = [piece for value in values for piece in value.parts or [value] if piece.size]
    if len(pieces) <= _MOST_PARTS and any(piece.root or piece.exact.bottom for piece in pieces):
        result.parts = pieces
        # An output takes the pieces as they are, however little room there was to join them.
        q.circuit.precision.cramped.discard(q.circuit.origin)
    return result


def sort(value: Value, valid: Value | None = None) -> Value:
    """Ascending, along the first axis. Elements that are not `valid` come last, and hold no number that matters."""
    q, x = _orderable(value, valid, last=True)
    return _ordered(value, x, ordering.sort(q))


def top_k(k: int, value: Value, valid: Value | None = None) -> Value:
    """The k largest along the first axis. Places beyond the `valid` elements hold no number that matters."""
    q, x = _orderable(value, valid, last=False)
    best = q.derived(("top", k), lambda: ordering.top_k(k, q))[0]
    if valid is not None and best.top.size and _is_plain(value) and _is_plain(x):
        # What stood in for the other elements is one step below the range, and must not widen the result's type.
        places = constant(q.circuit, range(1, k + 1), (k,) + (1,) * (len(q.shape) - 1))
        absent = logic.less(arrays.sum_over(valid.exact.top, [0]), places)
        best = Quotient(value.exact.top.moved(best.top.wire + arrays.broadcast(absent, best.shape).wire, best.shape))
    return _ordered(value, x, best)


def top_k_indices(k: int, value: Value, valid: Value | None = None) -> Value:
    """The places of `top_k`. A place is undefined if its value may be in the wrong order with a neighbour."""
    q, x = _orderable(value, valid, last=False)
    count = q.shape[0]
    if x.error is None or not k * q.top.size or count < 2 or k > count:
        indices = q.derived(("top", k), lambda: ordering.top_k(k, q))[1]
        return integers(indices, _marks(x) if indices.size else None)
    found = min(k + 1, count)
    best, indices = q.derived(("top", found), lambda: ordering.top_k(found, q))
    ranked, strides = _ordered(x, x, best), arrays.strides_of(best.shape)

    def rows(start: int, length: int) -> tuple[int, Shape, Shape]:
        return start * strides[0], (length, *best.shape[1:]), strides

    gaps = subtract(view(ranked, *rows(0, found - 1)), view(ranked, *rows(1, found - 1)))
    marks = _marks(x)
    if (doubt := errors.undecided(gaps.exact, gaps.error)) is not None:
        none = Array(q.circuit.zeros(strides[0]), rows(0, 1)[1])
        around = logic.concatenate(none, arrays.broadcast(doubt, gaps.shape), none)
        marks = either(marks, arrays.view(around, *rows(0, k)), arrays.view(around, *rows(1, k)))
    return integers(arrays.view(indices, *rows(0, k)), marks)


def _is_plain(value: Value) -> bool:
    return value.exact.bottom is None and value.error is None


def _orderable(value: Value, valid: Value | None, *, last: bool) -> tuple[Quotient, Value]:
    """What to order, and the value that it came from. Roots are ordered by their squares."""

    def make() -> tuple[Quotient, Value]:
        x = value.but(root=False, wanted=value.wanted and 2 * value.wanted) if value.root else value
        if valid is not None:
            require_bits(valid)
            if valid.shape != value.shape:
                raise InvalidInput("the operands must have the same shape.")
            x = choices.where(valid, x, _filler(x, last=last)).but(wanted=x.wanted)
        q, (x,) = fitted(ordering.orderable, x)
        return q, x

    require_numbers(value)
    return value.derived(("orderable", valid, last and valid is not None), make)


def _filler(value: Value, *, last: bool) -> Value:
    """A constant that no element is above, or one that every element is below."""
    (low, high), unit = value.exact.bounds, value.exact.top.denominator if _is_plain(value) else 1
    number = math.ceil(high * unit) if last else math.floor(low * unit) - 1
    return Value(Quotient(constant(value.circuit, [number], (), unit)), value.fraction)


def _ordered(original: Value, x: Value, q: Quotient) -> Value:
    """The k-th smallest of some numbers is no further off than the furthest of them."""
    if not q.top.size:
        return Value(q, original.fraction)
    error = x.error and x.error.follow(lambda exponents: errors.largest_along(exponents, x.shape, [0]))
    return Value(q, original.fraction, error, _marks(x), original.root, original.never_negative)


def _marks(x: Value) -> Marks:
    return x.undefined and either(marks_along(x.undefined, len(x.shape), [0]))
