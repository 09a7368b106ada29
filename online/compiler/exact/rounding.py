"""Round exact fractions and take their roots. Every result is the exact floor or nearest value, whatever the masks."""

import math
import operator
from fractions import Fraction

import numpy as np

from triplemint.online.compiler.circuit import Overflow, Wire
from triplemint.online.compiler.exact import arithmetic, division, logic, quotients
from triplemint.online.compiler.exact.arrays import Array, broadcast, constant
from triplemint.online.compiler.exact.bits import truncate
from triplemint.online.compiler.exact.quotients import HEADROOM, Quotient
from triplemint.online.compiler.exact.roots import ROOT_ROOM, square_root
from triplemint.online.io.decimals import nearest


def rounded_bounds(q: Quotient, bits: int, *, down: bool = False) -> tuple[int, int]:
    """Return the bounds of the unscaled integers of `rounded`."""
    num, to_integer = q.numerator, operator.floordiv if down else nearest
    ends = map(Fraction.as_integer_ratio, q.known) if q.known else ((num.low, num.scale), (num.high, num.scale))
    low, high = (to_integer(n << bits, d) for n, d in ends)
    return (low, high) if q.raw_divisor is None else (min(low, 0), max(high, 0))


def rounded(q: Quotient, bits: int, *, down: bool = False) -> Array:
    """Round to the nearest multiples of 2^−bits, or downwards if `down`. Repeated calls share their gates."""

    def make() -> Array:
        num, circuit = q.numerator, q.circuit
        if q.denominator is None and num.scale == 1 << bits:
            return quotients.from_array(num).numerator
        if (fractions := _public_fractions(q)) is not None:
            to_integer = operator.floordiv if down else nearest
            values = [to_integer(n << bits, d) for n, d in fractions]
            return quotients.from_array(constant(circuit, values, num.shape, 1 << bits)).numerator
        low, high = rounded_bounds(q, bits, down=down)
        circuit.require(max(-low, high).bit_length() + HEADROOM)
        is_known = low == high or not num.size
        wire = circuit.zeros(num.size) + low if is_known else _divide(q, bits, max(-low, high) + 1, down)
        return Array(wire, num.shape, low, high, 1 << bits)

    return q.cached(("rounded", bits, down), make)


def _public_fractions(q: Quotient) -> list[tuple[int, int]] | None:
    """Return a constant's numerators and positive denominators, which may be wider than the field; or else None."""
    num, den = q.numerator, q.denominator
    if num.values is None or (den is not None and (den.values is None or den.low < 1)):
        return None
    divisors = np.broadcast_to(np.array(den.values, object).reshape(den.shape) if den else 1, num.shape)
    return [(value, num.scale * divisor) for value, divisor in zip(num.values, divisors.ravel().tolist(), strict=True)]


def _divide(q: Quotient, bits: int, bound: int, down: bool) -> Wire:
    """Return the unscaled integers of `rounded`, by the cheapest division that fits. `bound` bounds their magnitude."""
    num, den, circuit = q.numerator, q.denominator, q.circuit
    factor, unit = Fraction(1 << bits, num.scale).as_integer_ratio()
    odd = quotients.odd_part(unit)
    twos = (unit // odd).bit_length() - 1
    if den is None:
        x = arithmetic.plus(arithmetic.times(num, factor), 0 if down else unit // 2)
        if unit == 1 or max(x.magnitude.bit_length() + 2, 2 * odd.bit_length() + 26) <= circuit.capacity:
            return division.divide_by_constant(x.wire, x.low, x.high, unit)
        den = constant(circuit, [1])

    def expand(wire: Wire) -> Wire:
        return broadcast(den.with_wire(wire, den.shape), num.shape).wire

    if not den.wire.secret:
        # The nearest value to x / d is the floor of (2x + d) / 2d.
        x, d = arithmetic.times(num, factor).with_scale(1), arithmetic.times(den, unit)
        x, d = (x, d) if down else (arithmetic.add(arithmetic.times(x, 2), d), arithmetic.times(d, 2))
        least = max(d.low, -d.high, 1)
        if division.fits_one_step(circuit, x.magnitude, least, d.magnitude):
            return division.divide_by_public(x.wire, x.low, x.high, d.wire, least, d.magnitude, expand)

    # The raw divisor gives 0 where it is zero, and using it saves the rounds that replace its zeros.
    source = q.raw_divisor or den
    if twos > 1 and (source.magnitude * unit).bit_length() + 3 * division.DIVISOR_ROOM > circuit.capacity:
        # For a positive divisor, only the dividend's highest fraction bit can affect the floor or the nearest value.
        normal = quotients.normalise_sign(q)
        num, source = normal.numerator, normal.denominator or den
        dropped, twos = min(twos - 1, num.magnitude.bit_length()), 1
        wire = truncate(num.wire, num.low, num.high, dropped)
        num = Array(wire, num.shape, num.low >> dropped, num.high >> dropped)
    b = arithmetic.times(source, odd)
    divisor = source.cached(("divisor", odd), lambda: division.normalised(b.wire, b.low, b.high))
    shift = factor.bit_length() - 1
    return division.divide(num.wire, num.magnitude, shift, divisor.shifted(twos), bound + 1, expand, nearest=not down)


def residual(q: Quotient, result: Array) -> Quotient:
    """Return q − `result`, where `result` is q rounded. Raise `Overflow` if q's denominator is wider than the field."""
    factor, unit = Fraction(result.scale, q.numerator.scale).as_integer_ratio()
    divisor = arithmetic.times(q.denominator or constant(q.circuit, [1]), unit)
    num = arithmetic.subtract(
        arithmetic.times(q.numerator, factor).with_scale(1), arithmetic.multiply(result.with_scale(1), divisor)
    )
    if q.raw_divisor is not None:
        num = arithmetic.multiply(num, logic.not_(logic.is_zero(q.raw_divisor)))
    step, extent = Fraction(1, result.scale), divisor.magnitude
    return quotients.build(
        Array(num.wire, num.shape, -extent, extent, q.numerator.scale * factor), q.denominator, lambda: (-step, step)
    )


def is_lossless(q: Quotient, result: Array) -> Array:
    """Return the bits that are 1 where `result`, which is q rounded, is known to equal q."""
    if (fractions := _public_fractions(q)) is not None:
        return constant(q.circuit, [int(n * result.scale % d == 0) for n, d in fractions], q.shape)
    try:
        return logic.is_zero(residual(q, result).numerator)
    except Overflow:
        return logic.is_zero(q.numerator)


def root_bounds(square: Quotient, bits: int) -> tuple[int, int]:
    """Return the bounds of the unscaled integers of `root`. Raise `Overflow` if the field has no room to compute it."""
    low, high = square.bounds
    square.circuit.require(math.floor(square.magnitude * 4**bits).bit_length() + ROOT_ROOM)

    def signed_root(bound: Fraction) -> int:
        return math.isqrt(math.floor(abs(bound) * 4**bits)) * (-1 if bound < 0 else 1)

    # Where the square is a quotient by 0, the root is 0.
    bounds = signed_root(low), signed_root(high), *([0] if square.raw_divisor else [])
    return min(bounds), max(bounds)


def root(square: Quotient, bits: int) -> Array:
    """Return √|square|, rounded down to multiples of 2^−bits, with the sign of `square`."""

    def make() -> Array:
        (low, high), radicand = root_bounds(square, bits), _radicand(square, bits)
        wire = square_root(radicand.wire, radicand.high) if radicand.size else radicand.wire
        if low < 0:
            wire = wire * (1 - quotients.is_negative(square).wire * 2) if high > 0 else -wire
        return Array(wire, square.shape, low, high, 1 << bits)

    return square.cached(("root", bits), make)


def is_exact_root(square: Quotient, bits: int) -> Array:
    """Return the bits that are 1 where `root` is exact."""
    radicand, result = _radicand(square, bits), root(square, bits)
    remainder = Array(radicand.wire - result.wire * result.wire, square.shape, 0, 2 * math.isqrt(radicand.high))
    return logic.and_(logic.is_zero(remainder), is_lossless(_absolute(square), radicand))


def _absolute(square: Quotient) -> Quotient:
    return square.cached("size", lambda: quotients.absolute(square))


def _radicand(square: Quotient, bits: int) -> Array:
    return rounded(_absolute(square), 2 * bits, down=True)
