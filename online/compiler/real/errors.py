"""Bounds on the difference between a computed value and the true one.

Each error has two bounds. `worst` is static: it holds for all inputs, and costs nothing at run time. But it assumes the
largest operands and the smallest divisors that the types allow, so it can be uselessly large, and it cannot tell a tie
from a near tie. The run-time bound, `factor`·2^`exponent`, has a secret exponent for each element, which follows the
actual values. Its gates are built only if a comparison or an output needs them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.exact import arithmetic, arrays, logic, sorting
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.bits import carry_out, decompose, scale_rows, truncate
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.io.shapes import Shape, padded_shape

# The exponent of a value or an error that is 0. It stands for −∞.
_ZERO = -(2**24)
# An exponent below this came from `_ZERO`: between two roundings, any other falls by a few thousand at most.
_NEGLIGIBLE = -(2**20)
# A floating-point bound is multiplied by this, which covers the rounding of the few operations that computed it.
_ROUND_UP = 1 + 2**-40
_SMALLEST, _HUGE = 2.0**-1000, Fraction(2**1000)
_LARGEST_FACTOR = 2.0**16
# A divisor is accepted only if it is at least this many times its error.
DIVISOR_MARGIN = 64


class Deferred:
    """An array of integers whose gates are built on first use."""

    __slots__ = ("_dependencies", "_make", "_result")

    def __init__(self, make: Callable[..., Array], *dependencies: "Deferred") -> None:
        self._make, self._dependencies = make, dependencies
        self._result: Array | None = None

    def get(self) -> Array:
        # A chain can be as long as the program, which is too deep for recursion.
        stack = [self]
        while stack:
            current = stack[-1]
            if missing := [other for other in current._dependencies if other._result is None]:
                stack += missing
            elif stack.pop()._result is None:
                current._result = _clamped(current._make(*(other._result for other in current._dependencies)))
        assert self._result is not None
        return self._result


@dataclass(frozen=True, slots=True)
class Error:
    """The static and run-time bounds on an error. An exact value has None instead."""

    worst: float
    factor: float
    exponent: Deferred

    def rearranged(self, move: Callable[[Array], Array]) -> "Error":
        """Return the error of the same numbers after `move` has rearranged them."""
        return Error(self.worst, self.factor, Deferred(move, self.exponent))

    def scaled(self, times: float) -> "Error":
        return _error(self.worst * times, self.factor * times, self.exponent)

    def power(self) -> Deferred:
        """Return an exponent n such that the error is at most 2^n."""
        return _shifted(self.exponent, ceil_log2(self.factor))


def ceil_log2(number: float) -> int:
    mantissa, exponent = math.frexp(number)
    return exponent - (mantissa == 0.5)


def as_float(size: Fraction) -> float:
    """Approximate a magnitude by a nonzero float.

    Callers apply only + − × ÷ and √, which every machine rounds alike, so all parties compile the same circuit.
    """
    return math.inf if size > _HUGE else max(float(size), _SMALLEST)


def _error(worst: float, factor: float, exponent: Deferred) -> Error:
    if not 1 / 2 <= factor <= _LARGEST_FACTOR:
        places = ceil_log2(factor)
        factor, exponent = math.ldexp(factor, -places), _shifted(exponent, places)
    return Error(max(worst * _ROUND_UP, _SMALLEST), factor * _ROUND_UP, exponent)


def at_most(circuit: Circuit, worst: float) -> Error:
    """Return an error of which only the static bound is known."""
    return Error(worst, 1, Deferred(lambda: constant(circuit, [ceil_log2(worst)])))


def after_rounding(error: Error | None, bits: int, lossless: Callable[[], Array]) -> Error | None:
    """Return the error after a rounding of at most 2^−bits, which is exact where `lossless` gives 1.

    Only an element that was exact before stays exact. Otherwise a tiny error could shrink until it is mistaken for 0.
    """

    def exponent(before: Array | None = None) -> Array:
        exact = lossless()
        if before is not None:
            exact = logic.and_(exact, logic.not_(_is_inexact(before)))
        return Array(exact.wire * (_ZERO + bits) - bits, exact.shape, _ZERO, -bits)

    return of_sum(error, Error(2.0**-bits, 1, Deferred(exponent, *([error.exponent] if error else []))))


def _is_inexact(exponents: Array) -> Array:
    return logic.less(constant(exponents.circuit, [_NEGLIGIBLE]), exponents)


def of_sum(*errors: Error | None) -> Error | None:
    return _combined(sum, errors)


def of_any(*errors: Error | None) -> Error | None:
    """Return the error of a value that is one of several, or lies between them."""
    return _combined(max, errors)


def _combined(combine: Callable[..., Any], errors: Sequence[Error | None]) -> Error | None:
    known = [error for error in errors if error is not None]
    if len(known) < 2:
        return known[0] if known else None
    exponent = Deferred(lambda *all_: reduce(logic.maximum, all_), *dict.fromkeys(error.exponent for error in known))
    return _error(combine(error.worst for error in known), combine(error.factor for error in known), exponent)


def of_choice(circuit: Circuit, choose: Callable[..., Array], *errors: Error | None) -> Error | None:
    """Return the error of a value that is selected from several. `choose` applies that selection to the exponents."""
    if (largest := of_any(*errors)) is None:
        return None
    exact = Deferred(lambda: constant(circuit, [_ZERO]))
    return Error(largest.worst, largest.factor, Deferred(choose, *(e.exponent if e else exact for e in errors)))


def of_product(
    a: Quotient,
    a_error: Error | None,
    b: Quotient,
    b_error: Error | None,
    a_move: Callable[[Array], Array] = lambda exponents: exponents,
    b_move: Callable[[Array], Array] = lambda exponents: exponents,
) -> Error | None:
    """Return |a|·b_error + |b|·a_error + a_error·b_error. The moves bring exponents into the product's shape."""
    a_error, b_error = a_error and a_error.rearranged(a_move), b_error and b_error.rearranged(b_move)
    return of_sum(
        b_error and _times_magnitude(b_error, a, a_move),
        a_error and _times_magnitude(a_error, b, b_move),
        a_error and b_error and _times(a_error, b_error.worst, b_error.power()),
    )


def of_quotient(
    a: Quotient, a_error: Error | None, b: Quotient, b_error: Error | None, least: Fraction
) -> Error | None:
    """Return (a_error + |a / b|·b_error) / (|b| − b_error).

    The caller must ensure that |b| ≥ `least`, and make the result undefined where |b| < `DIVISOR_MARGIN`·b_error.
    """
    if a_error is None and b_error is None:
        return None
    size = as_float(1 / least)
    inverse = Deferred(arithmetic.negate, _lower_exponent(b))
    carried = b_error and _times(_times_magnitude(b_error, a), size, inverse)
    total = of_sum(a_error, carried)
    return total and _times(total, size, inverse).scaled(DIVISOR_MARGIN / (DIVISOR_MARGIN - 1) if b_error else 1)


def of_root(square: Quotient, error: Error | None) -> Error | None:
    """Return √2·min(√error, error / √|square|), which also covers a change of sign."""
    if error is None:
        return None

    def exponent(power: Array, lower: Array) -> Array:
        larger = logic.maximum(power, lower)
        wire = truncate(larger.wire, larger.low, larger.high, 1)
        return arithmetic.subtract(power, Array(wire, larger.shape, larger.low >> 1, larger.high >> 1))

    worst, distance = math.sqrt(error.worst), distance_from_zero(square)
    if distance > _SMALLEST:
        worst = min(worst, error.worst / math.sqrt(distance))
    return _error(1.5 * worst, 1.5, Deferred(exponent, error.power(), _lower_exponent(square)))


def of_exponential(result: Quotient, bits: int, error: Error | None) -> Error | None:
    """Return 1.5·error·e^x, given a `result` within 2^−bits of e^x.

    The caller must make the result undefined where the error exceeds 1/2.
    """
    total = error and of_sum(_times_magnitude(error, result), error.scaled(2.0**-bits))
    return total and total.scaled(1.5)


def of_logarithm(q: Quotient, error: Error | None) -> Error | None:
    """Return error / (q − error). The caller must make the result undefined where q < `DIVISOR_MARGIN`·error."""
    if error is None:
        return None
    inverse = Deferred(arithmetic.negate, _lower_exponent(q))
    return _times(error, as_float(1 / q.least), inverse).scaled(DIVISOR_MARGIN / (DIVISOR_MARGIN - 1))


def sign_uncertain(q: Quotient, error: Error | None, least: Fraction = Fraction(0), times: int = 1) -> Array | None:
    """Return the bits that are 1 where `times` its error could make q zero or change its sign; None if it never can.

    `least` is a lower bound on |q|, if the caller knows one.
    """
    if error is None or error.worst * times * _ROUND_UP < max(distance_from_zero(q), float(min(least, _HUGE))):
        return None

    def check() -> Array:
        power = error.scaled(times).power().get()
        return logic.and_(_is_inexact(power), logic.not_(logic.less(power, _lower_exponent(q).get())))

    return _run_time_check(q.circuit, check, shortfall=error.worst > 2**-20)


def may_exceed(circuit: Circuit, error: Error | None, bits: int) -> Array | None:
    """Return the bits that are 1 where the error may exceed 2^−bits; None if it never can."""
    if error is None or error.worst <= 2.0**-bits:
        return None
    return _run_time_check(circuit, lambda: logic.less(constant(circuit, [-bits]), error.power().get()), shortfall=True)


def _run_time_check(circuit: Circuit, check: Callable[[], Array], *, shortfall: bool) -> Array:
    precision = circuit.precision
    precision.checks += 1
    if shortfall:
        precision.shortfalls.add(circuit.origin)
    return Array(circuit.zeros(1), (), 0, 1) if precision.draft else check()


def largest_along(exponents: Array, shape: Shape, axes: Sequence[int]) -> Array:
    """Return the maxima along `axes`, which are kept with length 1, of exponents that broadcast to `shape`."""
    result = arrays.reshape(exponents, padded_shape(exponents.shape, len(shape)))
    for axis in axes:
        if result.shape[axis] > 1:
            rows = Quotient(arrays.swap_with_first(result, axis))
            result = arrays.swap_with_first(sorting.top_k(1, rows)[0].numerator, axis)
    return result


def distance_from_zero(q: Quotient) -> float:
    low, high = q.bounds
    return float(min(max(low, -high, Fraction(0)), _HUGE))


def _times(error: Error, most: float, exponent: Deferred) -> Error:
    """Multiply the error by a number that is at most `most`, and at most 2^exponent."""
    return _error(error.worst * most, error.factor, Deferred(arithmetic.add, error.exponent, exponent))


def _times_magnitude(error: Error, q: Quotient, move: Callable[[Array], Array] = lambda exponents: exponents) -> Error:
    """Multiply the error by |q|. A known |q| is used as a factor, as an exponent can overstate it twofold."""
    low, high = q.bounds
    if low == high and 2**-500 < abs(low) < 2**500:
        return error.scaled(as_float(abs(low)))
    return _times(error, as_float(q.magnitude), Deferred(move, _exponent(q)))


def _shifted(exponent: Deferred, places: int) -> Deferred:
    return Deferred(lambda known: arithmetic.plus(known, places), exponent) if places else exponent


def _exponent(q: Quotient) -> Deferred:
    """Return an n such that |q| ≤ 2^n."""

    def make() -> Array:
        result = arithmetic.plus(_bit_lengths(q.numerator), 1 - q.numerator.scale.bit_length())
        if q.denominator is None:
            return result
        lengths = _bit_lengths(q.denominator)
        return arithmetic.subtract(result, Array(lengths.wire - 1, lengths.shape, 0, max(lengths.high - 1, 0)))

    return q.cached("exponent", lambda: Deferred(make))


def _lower_exponent(q: Quotient) -> Deferred:
    """Return an n such that |q| ≥ 2^n, unless q is 0."""
    return _shifted(_exponent(q), -1 - (q.numerator.scale.bit_count() > 1) - (q.denominator is not None))


def _bit_lengths(array: Array) -> Array:
    """Return the bit length of each integer's magnitude, and `_ZERO` for 0."""

    def make() -> Array:
        if array.values is not None:
            return constant(array.circuit, [value.bit_length() or _ZERO for value in array.values], array.shape)
        if not array.size:
            return Array(array.wire, array.shape)
        n, k = array.size, max(array.magnitude.bit_length(), 1)
        bits = decompose(logic.absolute(array).wire, k)
        highest, _ = carry_out(scale_rows(bits, n, [i + 1 - _ZERO for i in range(k)]), 1 - bits, n)
        return Array(highest + _ZERO, array.shape, _ZERO, k)

    return array.cached("bit lengths", make)


def _clamped(exponents: Array) -> Array:
    """Clamp exponents so that their bounds stay narrow in any program. No error that matters is near either end."""
    if exponents.magnitude < -_ZERO << 8:
        return exponents
    floor = constant(exponents.circuit, [4 * _ZERO])
    return arithmetic.negate(logic.maximum(arithmetic.negate(logic.maximum(exponents, floor)), floor))
