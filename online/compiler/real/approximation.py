"""Rounding of values: before an operation that the field has no room for, and when they are output or stored."""

import bisect
import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeVar

from triplemint.online.compiler.circuit import Circuit, Overflow, Wire
from triplemint.online.compiler.exact import arithmetic, arrays, logic, quotients, rounding
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import truncate
from triplemint.online.compiler.exact.quotients import HEADROOM, Quotient
from triplemint.online.compiler.exact.roots import ROOT_ROOM
from triplemint.online.compiler.real import errors, undefined
from triplemint.online.compiler.real.value import Value, bounds_at, result_frac_bits
from triplemint.online.io.decimals import nearest
from triplemint.online.io.shapes import varies_along

T = TypeVar("T")

# The fraction bits to keep beyond those of the type, if no plan says how many are needed.
SPARE_BITS = 48
# Rounding to fewer spare bits than this counts as low precision.
_FEW_BITS = 32
# It is cheaper to keep this many needless fraction bits than to round them away.
NEEDLESS_BITS = 16
_FAR_LARGER = 32


def target_bits_of(value: Value) -> int:
    return value.frac_bits_or_default + SPARE_BITS if value.target_bits is None else value.target_bits


def possible_bits(value: Value, bits: int) -> int:
    """Return as many of `bits` as the field has room for, but no fewer than the value's type has."""
    room = value.circuit.capacity - math.ceil(value.exact.magnitude).bit_length() - 1
    return max(min(bits, (room - ROOT_ROOM) // 2 if value.root else room - HEADROOM), value.frac_bits or 1)


def is_rounded(value: Value, bits: int) -> bool:
    """Return whether rounding to `bits` would make the value no narrower."""
    return not value.root and value.denominator is None and value.numerator.scale <= 1 << bits


def approximate(value: Value, bits: int | None = None) -> Value:
    """Round to multiples of 2^−bits, by default the target bits, and add the rounding to the value's error."""
    q, kept = value.exact, possible_bits(value, target_bits_of(value) if bits is None else bits)

    def make() -> Value:
        value.circuit.precision.roundings += 1
        if kept < min(target_bits_of(value), (value.frac_bits or 0) + _FEW_BITS):
            value.circuit.precision.low_precision.add(value.circuit.origin)
        if value.root:
            num, error = rounding.root(q, kept), errors.of_root(q, value.error)
            added = errors.after_rounding(error, kept, lambda: rounding.is_exact_root(q, kept))
        else:
            num, error = rounding.rounded(q, kept), value.error
            added = errors.after_rounding(error, kept + 1, lambda: rounding.is_lossless(q, num))
        error = added if value.size else None
        return value.replace(exact=Quotient(num), error=error, root=False, nonnegative=value.never_negative)

    return value.cached(("approximate", kept), make)


def without_root(value: Value) -> Value:
    return value.estimate or (approximate(value) if value.root else value)


def with_public_reciprocals(value: Value, axes: Sequence[int]) -> Value:
    """Prepare a value for being summed along `axes`.

    Quotients by many public numbers have no common denominator that fits the field. Multiplying by rounded reciprocals
    then uses no stock, whereas rounding each quotient would.
    """
    q, den = value.exact, value.denominator
    if value.root or den is None or den.wire.secret or not varies_along(den.shape, q.shape, axes):
        return value
    with contextlib.suppress(Overflow):
        return value.replace(exact=quotients.common_denominator_along(q, axes))
    if q.numerator.values is not None:
        return approximate(value)
    numerators = Quotient(q.numerator)
    bits = target_bits_of(value) + math.ceil(numerators.magnitude).bit_length()
    extent = (1 << bits) // max(den.low, -den.high, 1) + 1
    wire = den.wire.map_public(lambda d: nearest(1 << bits, d))
    inverse = Quotient(Array(wire, den.shape, -extent * (den.low < 0), extent, 1 << bits))
    with contextlib.suppress(Overflow):
        product = quotients.multiply(numerators, inverse)
        added = errors.of_product(numerators, None, inverse, errors.at_most(q.circuit, 2.0**-bits))
        q.circuit.precision.roundings += 1
        return value.replace(exact=product, error=errors.of_sum(value.error, added), nonnegative=value.never_negative)
    return value


def apply_fitting(operation: Callable[..., T], *operands: Value) -> tuple[T, Sequence[Value]]:
    """Apply an operation on exact fractions. Return its result, and the operands that it was applied to.

    The operands are rounded first if any is a root, or if the result would not fit the field.
    """
    largest = max(value.size for value in operands)
    operands = tuple(_before_repeating(value.computable, largest) for value in operands)
    if not any(value.root for value in operands):
        try:
            return operation(*[value.exact for value in operands]), operands
        except Overflow:
            pass
    shorter = round_to_fit(operation, operands)
    return operation(*[value.exact for value in shorter]), shorter


def _before_repeating(value: Value, size: int) -> Value:
    """Shorten an inexact value that would widen a far larger array, which might then be rounded element by element."""
    if value.error is None or value.root or value.denominator is not None or size < _FAR_LARGER * value.size:
        return value
    return value if is_rounded(value, target_bits_of(value) + NEEDLESS_BITS) else approximate(value)


def round_to_fit(operation: Callable[..., object], operands: Sequence[Value], last: Value | None = None) -> list[Value]:
    """Round the operands as little as possible for the operation to fit. `last` is rounded only as a last resort."""
    operands, last = [value.computable for value in operands], last and last.computable
    most = max(map(target_bits_of, operands))

    def choice(limit: int, *, round_odd: bool = False) -> list[int | None]:
        """Return the bits to round each operand to, or None to leave it. An odd factor in a scale widens every sum."""
        chosen: list[int | None] = []
        for value in operands:
            bits = possible_bits(value, min(target_bits_of(value), limit))
            odd = value.numerator.scale.bit_count() > 1
            chosen.append(None if is_rounded(value, bits) and not (odd and round_odd) else bits)
        return chosen

    def only(keep: Callable[[Value], bool]) -> list[int | None]:
        return [bits if value.root or keep(value) else None for value, bits in zip(operands, choice(most), strict=True)]

    def fits(chosen: Sequence[int | None]) -> bool:
        try:
            operation(*_placeholders(operands, chosen))
        except Overflow:
            return False
        return True

    def best() -> list[int | None]:
        minimal = [only(lambda _: False), *([only(lambda value: value is not last)] if last else [])]
        for chosen in (*minimal, choice(most), choice(most, round_odd=True)):
            if fits(chosen):
                return chosen
        round_odd = not fits(choice(0))
        limit = bisect.bisect_left(range(most), True, key=lambda limit: not fits(choice(limit, round_odd=round_odd)))
        # If nothing fits, the operation itself raises the error that says how wide it is.
        return choice(max(limit - 1, 0), round_odd=round_odd)

    return [value if bits is None else approximate(value, bits) for value, bits in zip(operands, best(), strict=True)]


def _placeholders(operands: Sequence[Value], chosen: Sequence[int | None]) -> list[Quotient]:
    """Return placeholders, in a throwaway circuit, with the bounds that the operands would have once rounded."""
    circuit, copies = Circuit(operands[0].circuit.security), dict[Any, Any]()

    def wire(like: Wire) -> Wire:
        return circuit.source("input", like.size) if like.secret else circuit.zeros(like.size)

    def copy(a: Array) -> Array:
        result: Array = copies.setdefault(a, Array(wire(a.wire), a.shape, a.low, a.high, a.scale, a.modular, a.values))
        return result

    for value, bits in zip(operands, chosen, strict=True):
        q = value.exact
        if bits is None:
            placeholder = Quotient(copy(q.numerator), q.denominator and copy(q.denominator), q.known)
        else:
            placeholder = Quotient(Array(wire(q.numerator.wire), q.shape, *bounds_at(value, bits), 1 << bits))
        copies.setdefault(value, placeholder)
    return [copies[value] for value in operands]


def round_and_check(value: Value, bits: int, tolerance: int, *, roots_down: bool = False) -> Value:
    """Round a value to `bits`, and treat the result as exact.

    It is undefined wherever its error before this rounding may exceed 2^−tolerance.
    """
    value = value.computable
    q, circuit = value.exact, value.circuit
    if value.parts:
        parts = [round_and_check(part, bits, tolerance, roots_down=roots_down) for part in value.parts]
        nulls = concatenate_nulls(parts)
        return Value(Quotient(logic.concatenate(*(part.numerator for part in parts))), value.frac_bits, undefined=nulls)
    if not value.root:
        num = rounding.rounded(q, bits)
    elif roots_down:
        num = rounding.root(q, bits)
    else:
        x = arithmetic.plus(rounding.root(q, bits + 1), 1)
        num = Array(truncate(x.wire, x.low, x.high, 1), x.shape, x.low >> 1, x.high >> 1, 1 << bits)
    error = errors.of_root(q, value.error) if value.root else value.error
    imprecise = value.cached(("imprecise", tolerance), lambda: errors.may_exceed(circuit, error, tolerance))
    return Value(Quotient(num), value.frac_bits, undefined=undefined.union(value.undefined, imprecise))


def concatenate_nulls(parts: Sequence[Value]) -> undefined.NullCount:
    """Return the null counts of values that are concatenated along the first axis."""
    nulls = [part.undefined for part in parts]
    if all(count is nulls[0] for count in nulls) and (nulls[0] is None or nulls[0].size == 1):
        return nulls[0]
    no_nulls = Array(parts[0].circuit.zeros(1), ())
    return logic.concatenate(*(arrays.broadcast(part.undefined or no_nulls, part.shape) for part in parts))


def round_to_type(value: Value) -> Value:
    """Round a value to exactly the fraction bits of its type. More bits would reveal more than the type says."""
    if (bits := result_frac_bits(value)) is None:
        return value.replace(exact=quotients.from_array(value.numerator))
    return value.cached("to type", lambda: round_and_check(value, bits, bits, roots_down=True).replace(frac_bits=bits))


def output_wire(value: Value) -> Wire:
    """Return the wire that an output opens: the rounded value, with exactly `NULL` for each undefined element."""
    value = value.computable
    nulls, q = value.undefined, value.exact
    if nulls is not None and q.denominator is not None and value.error is None and not value.parts:
        # Zeroing the undefined numerators adds no round, because the division works on the divisor first.
        low, high = q.bounds
        num = arithmetic.multiply(q.numerator, undefined.defined(nulls))
        cleared = q.with_numerator(num, lambda: (min(low, Fraction(0)), max(high, Fraction(0))))
        wire = value.cached("cleared", lambda: round_to_type(value.replace(exact=cleared))).numerator.wire
    else:
        result = round_to_type(value)
        if (nulls := result.undefined) is None:
            return result.numerator.wire
        wire = arithmetic.multiply(result.numerator, undefined.defined(nulls)).wire
    return wire + (1 - arrays.broadcast(undefined.defined(nulls), value.shape).wire) * undefined.NULL
