"""Where values are rounded: before an operation that the field has no room for, and where they leave the program."""

import bisect
import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeVar

from triplemint.online.compiler import arithmetic, arrays, logic, quotients, rounding
from triplemint.online.compiler.arrays import Array
from triplemint.online.compiler.bits import shift_right
from triplemint.online.compiler.circuit import Circuit, Overflow, Wire
from triplemint.online.compiler.quotients import HEADROOM, Quotient
from triplemint.online.compiler.real import errors, undefined
from triplemint.online.compiler.real.value import Value, bounds_at, fraction_of
from triplemint.online.compiler.roots import ROOT_ROOM

T = TypeVar("T")

# The fraction bits that are kept beyond those shown, where no plan says how many are needed.
SPARE_BITS = 48
_FEW_BITS = 32


def wanted_bits(value: Value) -> int:
    if value.wanted is not None:
        return value.wanted
    return value.fraction_or_default + SPARE_BITS


def _possible_bits(value: Value, bits: int) -> int:
    """As near to `bits` as the field has room for, and no fewer than the value is shown with."""
    room = value.circuit.capacity - math.ceil(value.exact.magnitude).bit_length() - 1
    return max(min(bits, (room - ROOT_ROOM) // 2 if value.root else room - HEADROOM), value.fraction or 1)


def is_short(value: Value, bits: int) -> bool:
    """Whether rounding to `bits` would make the value no narrower."""
    return not value.root and value.exact.bottom is None and value.exact.top.denominator <= 1 << bits


def approximate(value: Value, bits: int | None = None) -> Value:
    """The value as multiples of 2^−bits, with the error that this adds. By default it keeps the wanted bits."""
    q, kept = value.exact, _possible_bits(value, wanted_bits(value) if bits is None else bits)

    def make() -> Value:
        value.circuit.precision.roundings += 1
        if kept < min(wanted_bits(value), (value.fraction or 0) + _FEW_BITS):
            value.circuit.precision.cramped.add(value.circuit.origin)
        if value.root:
            top, error = rounding.root(q, kept), errors.of_root(q, value.error)
            added = errors.after_rounding(error, kept, lambda: rounding.is_exact_root(q, kept))
        else:
            top, error = rounding.rounded(q, kept), value.error
            added = errors.after_rounding(error, kept + 1, lambda: rounding.is_on_grid(q, top))
        error = added if value.size else None
        return value.but(exact=Quotient(top), error=error, root=False, natural=value.never_negative)

    return value.derived(("approximate", kept), make)


def without_root(value: Value) -> Value:
    return value.estimate or (approximate(value) if value.root else value)


def with_public_reciprocals(value: Value, axes: Sequence[int]) -> Value:
    """A value that is about to be added up along `axes`.

    Quotients by many public numbers have no common denominator that fits the field. Multiplying by rounded reciprocals
    then takes no stock, where rounding each quotient would.
    """
    q, bottom = value.exact, value.exact.bottom
    if value.root or bottom is None or bottom.wire.secret or not arrays.varies_along(bottom.shape, q.shape, axes):
        return value
    with contextlib.suppress(Overflow):
        return value.but(exact=quotients.shared_along(q, axes))
    if q.top.values is not None:
        return approximate(value)
    top = Quotient(q.top)
    bits = wanted_bits(value) + math.ceil(top.magnitude).bit_length()
    reach = (1 << bits) // max(bottom.low, -bottom.high, 1) + 1
    wire = bottom.wire.each(lambda d: rounding.nearest(1 << bits, d))
    inverse = Quotient(Array(wire, bottom.shape, -reach * (bottom.low < 0), reach, 1 << bits))
    with contextlib.suppress(Overflow):
        product = quotients.multiply(top, inverse)
        added = errors.of_product(top, None, inverse, errors.at_most(q.circuit, 2.0**-bits))
        q.circuit.precision.roundings += 1
        return value.but(exact=product, error=errors.of_sum(value.error, added), natural=value.never_negative)
    return value


def fitted(operation: Callable[..., T], *operands: Value) -> tuple[T, Sequence[Value]]:
    """Apply an operation on exact fractions, and return also the operands that it was applied to.

    These are the given ones, unless some are roots or the field is too small for the result.
    """
    if any(value.estimate for value in operands):
        operands = tuple(value.estimate or value for value in operands)
    if not any(value.root for value in operands):
        try:
            return operation(*[value.exact for value in operands]), operands
        except Overflow:
            pass
    shorter = shortened(operation, operands)
    return operation(*[value.exact for value in shorter]), shorter


def shortened(operation: Callable[..., object], operands: Sequence[Value], last: Value | None = None) -> list[Value]:
    """Operands that the operation has room for, rounded as little as will do. `last` is rounded only if it must be."""
    operands, last = [value.estimate or value for value in operands], last and (last.estimate or last)
    most = max(map(wanted_bits, operands))

    def choice(limit: int, *, odd_too: bool = False) -> list[int | None]:
        """For each operand, the bits to round it to, or None to leave it. An odd denominator widens every sum."""
        chosen: list[int | None] = []
        for value in operands:
            bits, odd = (
                _possible_bits(value, min(wanted_bits(value), limit)),
                value.exact.top.denominator.bit_count() > 1,
            )
            chosen.append(None if is_short(value, bits) and not (odd and odd_too) else bits)
        return chosen

    def only(keep: Callable[[Value], bool]) -> list[int | None]:
        return [bits if value.root or keep(value) else None for value, bits in zip(operands, choice(most), strict=True)]

    def fits(chosen: Sequence[int | None]) -> bool:
        try:
            operation(*_sketches(operands, chosen))
        except Overflow:
            return False
        return True

    def best() -> list[int | None]:
        gentle = [only(lambda _: False), *([only(lambda value: value is not last)] if last else [])]
        for chosen in (*gentle, choice(most), choice(most, odd_too=True)):
            if fits(chosen):
                return chosen
        odd_too = not fits(choice(0))
        limit = bisect.bisect_left(range(most), True, key=lambda limit: not fits(choice(limit, odd_too=odd_too)))
        # If nothing fits, the operation itself raises the error that says how wide it is.
        return choice(max(limit - 1, 0), odd_too=odd_too)

    return [value if bits is None else approximate(value, bits) for value, bits in zip(operands, best(), strict=True)]


def _sketches(operands: Sequence[Value], chosen: Sequence[int | None]) -> list[Quotient]:
    """Stand-ins with the bounds that the operands would have once rounded, in a circuit that is thrown away."""
    circuit, known = Circuit(operands[0].circuit.security), dict[Any, Any]()

    def wire(like: Wire) -> Wire:
        return circuit.source("input", like.size) if like.secret else circuit.zeros(like.size)

    def copy(a: Array) -> Array:
        result: Array = known.setdefault(
            a, Array(wire(a.wire), a.shape, a.low, a.high, a.denominator, a.modular, a.values)
        )
        return result

    for value, bits in zip(operands, chosen, strict=True):
        q = value.exact
        if bits is None:
            sketch = Quotient(copy(q.top), q.bottom and copy(q.bottom), q.known)
        else:
            sketch = Quotient(Array(wire(q.top.wire), q.shape, *bounds_at(value, bits), 1 << bits))
        known.setdefault(value, sketch)
    return [known[value] for value in operands]


def settled(value: Value, bits: int, tolerance: int, *, roots_down: bool = False) -> Value:
    """The value rounded to `bits`, which from here on counts as exact.

    It is undefined where its error before this rounding may be over 2^−tolerance.
    """
    value = value.estimate or value
    q, circuit = value.exact, value.circuit
    if value.parts:
        parts = [settled(part, bits, tolerance, roots_down=roots_down) for part in value.parts]
        marks = joined_marks(parts)
        return Value(Quotient(logic.concatenate(*(part.exact.top for part in parts))), value.fraction, undefined=marks)
    if not value.root:
        top = rounding.rounded(q, bits)
    elif roots_down:
        top = rounding.root(q, bits)
    else:
        x = arithmetic.plus(rounding.root(q, bits + 1), 1)
        top = Array(shift_right(x.wire, x.low, x.high, 1), x.shape, x.low >> 1, x.high >> 1, 1 << bits)
    error = errors.of_root(q, value.error) if value.root else value.error
    doubtful = value.derived(("beyond", tolerance), lambda: errors.beyond(circuit, error, tolerance))
    return Value(Quotient(top), value.fraction, undefined=undefined.either(value.undefined, doubtful))


def joined_marks(parts: Sequence[Value]) -> undefined.Marks:
    """The marks of values that are joined along the first axis."""
    marks = [part.undefined for part in parts]
    if all(mark is marks[0] for mark in marks) and (marks[0] is None or marks[0].size == 1):
        return marks[0]
    none = Array(parts[0].circuit.zeros(1), ())
    return logic.concatenate(*(arrays.broadcast(part.undefined or none, part.shape) for part in parts))


def shown(value: Value) -> Value:
    """A value with exactly the fraction bits of its type. More would tell more than the type says."""
    if (fraction := fraction_of(value)) is None:
        return value.but(exact=quotients.plain(value.exact.top))
    return value.derived("shown", lambda: settled(value, fraction, fraction, roots_down=True).but(fraction=fraction))


def revealed(value: Value) -> Wire:
    """What an output opens: `shown`, with `NULL` and nothing else in the place of each undefined element."""
    value = value.estimate or value
    marks, q = value.undefined, value.exact
    if marks is not None and q.bottom is not None and value.error is None and not value.parts:
        # Clearing the dividend takes no round of its own, as the division begins with the divisor.
        low, high = q.bounds
        top = arithmetic.multiply(q.top, undefined.defined(marks))
        cleared = q.with_top(top, lambda: (min(low, Fraction(0)), max(high, Fraction(0))))
        wire = value.derived("cleared", lambda: shown(value.but(exact=cleared))).exact.top.wire
    else:
        result = shown(value)
        if (marks := result.undefined) is None:
            return result.exact.top.wire
        wire = arithmetic.multiply(result.exact.top, undefined.defined(marks)).wire
    return wire + (1 - arrays.broadcast(undefined.defined(marks), value.shape).wire) * undefined.NULL
