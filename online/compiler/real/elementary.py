"""Exponentials, logarithms and the logistic function of values, with their errors and their undefined elements.

None of them can be kept exact. Each is computed to the bits that the plan asks for, and counts as one rounding.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Overflow, Wire
from triplemint.online.compiler.exact import arithmetic, logic, piecewise, quotients, series
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.bits import carry_out, decompose, scale_rows, truncate
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import NEEDLESS_BITS, SPARE_BITS, approximate, is_rounded
from triplemint.online.compiler.real.arithmetic import multiply
from triplemint.online.compiler.real.choices import extreme
from triplemint.online.compiler.real.undefined import union
from triplemint.online.compiler.real.value import Value, from_integers, require_numbers
from triplemint.online.io.shapes import common_shape

# The fewest and the most integer bits that an exponential may have before it is undefined.
_NARROWEST, _WIDEST = 14, 48
# A function is computed to at least this many bits beyond its last place.
_EXTRA_BITS = 2
# The bits that the product of an exponent and a logarithm needs beyond theirs, for its rounding.
_RATE_ROOM = 16
# The cost of one public logarithm, counted in field operations.
_LOGARITHM_WORK = 2**15


def sigmoid(a: Value) -> Value:
    """Return 1 / (1 + e^−a). Its slope is at most 1/4, and it is within e^−|a| of 0 or 1."""
    require_numbers(a)
    if not a.size:
        return _empty(a)
    bits = _result_bits(a, 1)
    x = _in_binary(a, bits + 1)
    edge = math.ceil(bits * series.LN2 * x.numerator.scale)
    inside, above = piecewise.evaluate(series.SIGMOID, x.numerator, -edge, edge, bits)

    def exact(end: Fraction) -> Fraction:
        return Fraction(end > 0) if abs(end) > bits else 1 / (1 + series.exp(-end))

    low, high = map(exact, x.exact.bounds)
    q = _within(inside.with_wire(inside.wire + above * inside.scale, a.shape), low, high, bits)
    error = _own_error(x, x.error and x.error.scaled(1 / 4), bits, lambda: logic.is_zero(x.numerator))
    return Value(q, a.frac_bits_or_default, error, a.undefined, nonnegative=True)


def exp(a: Value) -> Value:
    require_numbers(a)
    return _exponential(a, a, *_limit(_bounds(a)[1], a)) if a.size else _empty(a)


def power(base: Value, a: Value) -> Value:
    """Return base^a for positive constants. It is an exact integer if it is sure to be one, and to fit the field."""
    require_numbers(base, a)
    values, scale = base.numerator.values, base.numerator.scale
    if not base.is_constant or values is None or min(values, default=1) <= 0:
        raise InvalidInput(
            "the base of a secret exponent must be public and positive.",
            hint="for a secret base, write tm.exp(y * tm.log(x)).",
        )
    if not math.prod(shape := common_shape(base.shape, a.shape)):
        return Value(Quotient(Array(a.circuit.zeros(0), shape)), a.frac_bits_or_default)
    if base.is_integer and a.is_integer and (exact := _whole_power(base.numerator, a.numerator)):
        return Value(Quotient(exact), undefined=a.undefined)
    a.circuit.charge(_LOGARITHM_WORK * len(set(values)))
    rates = [series.ln(Fraction(value, scale)) for value in values]
    whole, limit = _limit(max(rate * end for rate in (min(rates), max(rates)) for end in _bounds(a)), a)
    bits, x = _result_bits(a, whole), a
    places = bits + whole + _EXTRA_BITS + math.ceil(a.magnitude).bit_length()
    if places + a.numerator.magnitude.bit_length() + _RATE_ROOM > a.circuit.capacity and any(rates):
        # Beyond this reach every power is negligible or too large, so the rate's digits need not cover such exponents.
        reach = math.ceil((max(bits, whole) + _EXTRA_BITS) * series.LN2 / min(abs(rate) for rate in rates if rate))
        low, high = (from_integers(constant(a.circuit, [end])) for end in (-reach, reach))
        x = extreme(min, extreme(max, a, low), high)
        # If the field still has no room for these bits, the product rounds the rate again.
        places = bits + whole + _EXTRA_BITS + math.ceil(x.magnitude).bit_length()
    rate = Quotient(constant(a.circuit, [round(rate * (1 << places)) for rate in rates], base.shape, 1 << places))
    inexact = Value(rate, a.frac_bits_or_default, errors.at_most(a.circuit, 2.0**-places), target_bits=places)
    return _exponential(multiply(x, inexact).replace(undefined=a.undefined), a, whole, limit)


def _whole_power(base: Array, exponent: Array) -> Array | None:
    """Multiply the base's repeated squares, as the exponent's bits choose. Return None if that may not be possible."""
    assert base.values is not None
    circuit, n, width = base.circuit, exponent.size, max(exponent.high.bit_length(), 1)
    if exponent.low < 0 or exponent.high > circuit.capacity:
        return None
    if (largest := base.high**exponent.high).bit_length() + quotients.HEADROOM > circuit.capacity:
        return None
    digits, product = decompose(exponent.wire, width), constant(circuit, [1])
    for place in range(width):
        square = constant(circuit, [value ** (1 << place) for value in base.values], base.shape)
        chosen = Array(digits.part(place * n, (place + 1) * n), exponent.shape, 0, 1)
        product = arithmetic.multiply(product, logic.where(chosen, square, constant(circuit, [1])))
    return product.with_bounds(product.wire, base.low**exponent.low, largest)


def _limit(highest: Fraction, operand: Value) -> tuple[int, Fraction]:
    """Return the integer bits of an exponential whose exponent is at most `highest`, and its largest defined value.

    Unless that range keeps it small, it is undefined beyond the type of the user's `operand`. The type of an integer,
    or of a rounded value such as a mean of logarithms, says nothing about the result, so those get the widest limit.
    """
    frac_bits = operand.frac_bits_or_default
    widest = max(min(_WIDEST, piecewise.most_bits(operand.circuit) - frac_bits - 2 * _EXTRA_BITS), _NARROWEST)
    if highest < widest * series.LN2:
        whole = max(math.floor(highest / series.LN2), 0) + 1
        return whole, Fraction(2 << whole)
    untyped = operand.frac_bits is None or operand.error is not None
    own = widest if untyped else (math.ceil(operand.magnitude) - 1).bit_length()
    whole = min(max(own, _NARROWEST), widest)
    return whole, (1 << whole) - Fraction(1, 1 << frac_bits)


def _exponential(a: Value, operand: Value, whole: int, limit: Fraction) -> Value:
    circuit, frac_bits = a.circuit, operand.frac_bits_or_default
    bits = _result_bits(operand, whole)
    x = _in_binary(a, bits + whole + _EXTRA_BITS)

    num, too_large = x.numerator, None
    top = math.floor(series.ln(limit) * num.scale)
    if num.high > top:
        edge = constant(circuit, [top], (), num.scale)
        too_large = logic.less(edge, num)
        num = num.with_bounds(logic.where(too_large, edge, num).wire, min(num.low, top), top)
    result, _ = piecewise.evaluate(series.EXP, num, -math.ceil(bits * series.LN2 * num.scale), top, bits)
    ends = (Fraction(end, num.scale) for end in (num.low, num.high))
    low, high = (series.exp(end) if end > -bits else Fraction(0) for end in ends)
    q = _within(result, low, high, bits)
    error = _own_error(x, errors.of_exponential(q, bits, x.error), bits, lambda: logic.is_zero(num))
    nulls = union(a.undefined, too_large, errors.may_exceed(circuit, x.error, 1))
    return Value(q, frac_bits, error, nulls, nonnegative=True)


def log(a: Value) -> Value:
    """Return the natural logarithm. A fraction or a root is not rounded first, so a tiny one loses no digits."""
    require_numbers(a)
    if not a.size:
        return _empty(a)
    circuit, bits, q = a.circuit, _result_bits(a, 1), quotients.normalise_sign(a.exact)
    num, den, one = q.numerator.with_scale(1), q.denominator, constant(circuit, [1])
    invalid = None
    if num.low < 1:
        invalid = logic.less(num, one)
        num = Array(logic.where(invalid, one, num).wire, a.shape, 1, max(num.high, 1))
    # Each of the two logarithms takes a quarter of the error.
    total = _log_of_integers(num, q.numerator.scale, bits + 2)
    if den is not None:
        total = arithmetic.subtract(
            total, _log_of_integers(den.with_bounds(den.wire, max(den.low, 1), den.high), 1, bits + 2)
        )
    result = quotients.from_array(total.with_scale(total.scale << a.root))

    def lossless() -> Array:
        if den is not None or q.numerator.scale.bit_count() > 1:
            return constant(circuit, [0])
        return logic.equal(q.numerator, one)

    error = _own_error(a, errors.of_logarithm(q, a.error), bits, lossless)
    uncertain = errors.sign_uncertain(q, a.error, times=errors.DIVISOR_MARGIN)
    return Value(result, a.frac_bits_or_default, error, union(a.undefined, invalid, uncertain))


def _log_of_integers(x: Array, divisor: int, bits: int) -> Array:
    """Return ln(x / divisor) to within 2^−bits, for positive integers. x is written as m·2^e, with m in [1, 2)."""
    n, width = x.size, x.high.bit_length()
    digits = decompose(x.wire, width)

    def at_highest_bit(weights: list[int]) -> Wire:
        return carry_out(scale_rows(digits, n, weights), 1 - digits, n)[0]

    shifted = x.wire * at_highest_bit([1 << width - 1 - i for i in range(width)])
    kept = min(width - 1, bits + 2)
    wire = truncate(shifted, 1 << width - 1, (1 << width) - 1, width - 1 - kept)
    mantissa = Array(wire, x.shape, 1 << kept, (2 << kept) - 1, 1 << kept)
    part, _ = piecewise.evaluate(series.LOG, mantissa, mantissa.low, mantissa.high, bits + 1)
    twos = divisor.bit_length() - 1
    rest = series.ln(Fraction(divisor, 1 << twos))
    offsets = [round(((i - twos) * series.LN2 - rest) * part.scale) for i in range(width)]
    low, high = (series.ln(Fraction(end, divisor)) for end in (x.low, x.high))
    return _within(part.with_wire(part.wire + at_highest_bit(offsets), x.shape), low, high, bits).numerator


def _bounds(a: Value) -> tuple[Fraction, Fraction]:
    low, high = a.exact.bounds
    return (-a.magnitude * (low < 0), a.magnitude * (high > 0)) if a.root else (low, high)


def _empty(a: Value) -> Value:
    return Value(Quotient(Array(a.circuit.zeros(0), a.shape)), a.frac_bits_or_default)


def _result_bits(a: Value, whole: int) -> int:
    """Return the fraction bits to compute a function of a to, given the integer bits of its result."""
    room = piecewise.most_bits(a.circuit) - whole - _EXTRA_BITS
    planned, frac_bits = a.circuit.precision.target_bits, a.frac_bits_or_default
    if room < frac_bits + _EXTRA_BITS:
        raise Overflow(
            f"at security {a.circuit.security}, this function takes at most {room - _EXTRA_BITS} fraction bits.",
            hint="round its operand first, as in x.astype(tm.Fixed(48, 24)).",
        )
    return min(max(frac_bits + SPARE_BITS if planned is None else planned, frac_bits + _EXTRA_BITS), room)


def _in_binary(a: Value, bits: int) -> Value:
    """Return a over a power of two. It is rounded to `bits` if need be."""
    a = a.computable
    if is_rounded(a, bits + NEEDLESS_BITS) and a.numerator.scale.bit_count() == 1:
        return a
    return approximate(a.replace(target_bits=bits))


def _within(result: Array, low: Fraction, high: Fraction, bits: int) -> Quotient:
    """Bound a result that is within 2^−bits of a number from `low` to `high`. Those may be as far off themselves."""
    margin, scale = result.scale >> bits << 1, result.scale
    return quotients.from_array(
        result.with_bounds(result.wire, math.floor(low * scale) - margin, math.ceil(high * scale) + margin)
    )


def _own_error(x: Value, carried: errors.Error | None, bits: int, lossless: Callable[[], Array]) -> errors.Error | None:
    x.circuit.precision.roundings += 1
    return errors.after_rounding(carried, bits, lossless)
