"""Rounding exact fractions. Every result is the one true floor or nearest value, whatever the masks were."""

import math
import operator
from fractions import Fraction

import numpy as np

from triplemint.online.compiler import arithmetic, division, logic, quotients
from triplemint.online.compiler.arrays import Array, broadcast, constant
from triplemint.online.compiler.bits import shift_right
from triplemint.online.compiler.circuit import Overflow, Wire
from triplemint.online.compiler.quotients import HEADROOM, Quotient
from triplemint.online.compiler.roots import ROOT_ROOM, square_root


def nearest(numerator: int, denominator: int) -> int:
    """The nearest integer to a quotient, halves upwards. All rounding is done so: of inputs, constants and results."""
    return (2 * numerator + denominator) // (2 * denominator)


def rounded_bounds(q: Quotient, bits: int, *, down: bool = False) -> tuple[int, int]:
    """The bounds of the integers behind `rounded`."""
    top, to_whole = q.top, operator.floordiv if down else nearest
    ends = (
        map(Fraction.as_integer_ratio, q.known)
        if q.known
        else ((top.low, top.denominator), (top.high, top.denominator))
    )
    low, high = (to_whole(numerator << bits, denominator) for numerator, denominator in ends)
    return (low, high) if q.dividing is None else (min(low, 0), max(high, 0))


def rounded(q: Quotient, bits: int, *, down: bool = False) -> Array:
    """The nearest multiples of 2^−bits, or with `down` the floors. However often it is asked for, it is made once."""

    def make() -> Array:
        top, circuit = q.top, q.circuit
        if q.bottom is None and top.denominator == 1 << bits:
            return quotients.plain(top).top
        if (fractions := _public_fractions(q)) is not None:
            to_whole = operator.floordiv if down else nearest
            values = [to_whole(numerator << bits, denominator) for numerator, denominator in fractions]
            return quotients.plain(constant(circuit, values, top.shape, 1 << bits)).top
        low, high = rounded_bounds(q, bits, down=down)
        circuit.require(max(-low, high).bit_length() + HEADROOM)
        settled = low == high or not top.size
        wire = circuit.zeros(top.size) + low if settled else _divided(q, bits, max(-low, high) + 1, down)
        return Array(wire, top.shape, low, high, 1 << bits)

    return q.derived(("rounded", bits, down), make)


def _public_fractions(q: Quotient) -> list[tuple[int, int]] | None:
    """The numerators and positive denominators of constants, which may be far wider than the field."""
    top, bottom = q.top, q.bottom
    if top.values is None or (bottom is not None and (bottom.values is None or bottom.low < 1)):
        return None
    divisors = np.broadcast_to(np.array(bottom.values, object).reshape(bottom.shape) if bottom else 1, top.shape)
    return [
        (value, top.denominator * divisor) for value, divisor in zip(top.values, divisors.ravel().tolist(), strict=True)
    ]


def _divided(q: Quotient, bits: int, bound: int, down: bool) -> Wire:
    top, bottom, circuit = q.top, q.bottom, q.circuit
    up, unit = Fraction(1 << bits, top.denominator).as_integer_ratio()
    odd = quotients.odd_part(unit)
    twos = (unit // odd).bit_length() - 1
    if bottom is None:
        x = arithmetic.plus(arithmetic.times(top, up), 0 if down else unit // 2)
        if unit == 1 or max(x.magnitude.bit_length() + 2, 2 * odd.bit_length() + 26) <= circuit.capacity:
            return division.divide_by_constant(x.wire, x.low, x.high, unit)
        bottom = constant(circuit, [1])

    def spread(wire: Wire) -> Wire:
        return broadcast(bottom.moved(wire, bottom.shape), top.shape).wire

    if not bottom.wire.secret:
        # The nearest value to x / d is the floor of (2x + d) / 2d.
        x, d = arithmetic.times(top, up).over(1), arithmetic.times(bottom, unit)
        x, d = (x, d) if down else (arithmetic.add(arithmetic.times(x, 2), d), arithmetic.times(d, 2))
        least = max(d.low, -d.high, 1)
        if division.fits_one_step(circuit, x.magnitude, least, d.magnitude):
            return division.divide_by_public(x.wire, x.low, x.high, d.wire, least, d.magnitude, spread)

    # Dividing by the divisor as it was, zeros and all, gives 0 for a zero and need not wait for them to be replaced.
    source = q.dividing or bottom
    if twos > 1 and (source.magnitude * unit).bit_length() + 3 * division.DIVISOR_ROOM > circuit.capacity:
        # For a positive d, dropping all but the highest of the dividend's fraction bits first changes neither result.
        positive = quotients.positive(q)
        top, source = positive.top, positive.bottom or bottom
        dropped, twos = min(twos - 1, top.magnitude.bit_length()), 1
        wire = shift_right(top.wire, top.low, top.high, dropped)
        top = Array(wire, top.shape, top.low >> dropped, top.high >> dropped)
    scaled = arithmetic.times(source, odd)
    divisor = source.derived(("divisor", odd), lambda: division.normalised(scaled.wire, scaled.low, scaled.high))
    shift = up.bit_length() - 1
    return division.divide(top.wire, top.magnitude, shift, divisor.shifted(twos), bound + 1, spread, nearest=not down)


def rest(q: Quotient, result: Array) -> Quotient:
    """q − `result`, where that is q rounded. Raises `Overflow` if q's denominator is wider than the field."""
    up, unit = Fraction(result.denominator, q.top.denominator).as_integer_ratio()
    divisor = arithmetic.times(q.bottom or constant(q.circuit, [1]), unit)
    top = arithmetic.subtract(arithmetic.times(q.top, up).over(1), arithmetic.multiply(result.over(1), divisor))
    if q.dividing is not None:
        top = arithmetic.multiply(top, logic.invert(logic.zero(q.dividing)))
    step, reach = Fraction(1, result.denominator), divisor.magnitude
    return quotients.made(
        Array(top.wire, top.shape, -reach, reach, q.top.denominator * up), q.bottom, lambda: (-step, step)
    )


def is_on_grid(q: Quotient, result: Array) -> Array:
    """The bits that say where `result`, which is q rounded, is known to equal q."""
    if (fractions := _public_fractions(q)) is not None:
        return constant(q.circuit, [int(n * result.denominator % d == 0) for n, d in fractions], q.shape)
    try:
        return logic.zero(rest(q, result).top)
    except Overflow:
        return logic.zero(q.top)


def root_bounds(square: Quotient, bits: int) -> tuple[int, int]:
    """The bounds of the integers behind `root`. Raises `Overflow` if the field has no room to compute it."""
    low, high = square.bounds
    square.circuit.require(math.floor(square.magnitude * 4**bits).bit_length() + ROOT_ROOM)

    def signed_root(bound: Fraction) -> int:
        return math.isqrt(math.floor(abs(bound) * 4**bits)) * (-1 if bound < 0 else 1)

    # A root of 0 takes the place of that of a quotient by 0.
    bounds = signed_root(low), signed_root(high), *([0] if square.dividing else [])
    return min(bounds), max(bounds)


def root(square: Quotient, bits: int) -> Array:
    """The square roots of the sizes of `square`, rounded down to multiples of 2^−bits, and then given its signs."""

    def make() -> Array:
        (low, high), radicand = root_bounds(square, bits), _radicand(square, bits)
        wire = square_root(radicand.wire, radicand.high) if radicand.size else radicand.wire
        if low < 0:
            wire = wire * (1 - quotients.negative(square).wire * 2) if high > 0 else -wire
        return Array(wire, square.shape, low, high, 1 << bits)

    return square.derived(("root", bits), make)


def is_exact_root(square: Quotient, bits: int) -> Array:
    """The bits that say where `root` lost nothing."""
    radicand, result = _radicand(square, bits), root(square, bits)
    left = Array(radicand.wire - result.wire * result.wire, square.shape, 0, 2 * math.isqrt(radicand.high))
    return logic.both(logic.zero(left), is_on_grid(_size(square), radicand))


def _size(square: Quotient) -> Quotient:
    return square.derived("size", lambda: quotients.absolute(square))


def _radicand(square: Quotient, bits: int) -> Array:
    return rounded(_size(square), 2 * bits, down=True)
