"""How far a computed value can be from the exact one.

An error is bounded twice. `worst` holds for all inputs, and costs nothing at run time. But it assumes the largest
operands and the smallest divisors that the types allow, so it can be useless, and it cannot tell a tie from a near tie.
The second bound, `factor`·2^`exponent`, has a secret exponent for each element, which follows the actual values. Its
gates are made only if a comparison or an output needs them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

from triplemint.online.compiler import arithmetic, arrays, logic, ordering
from triplemint.online.compiler.arrays import Array, Shape, constant
from triplemint.online.compiler.bits import decompose, first_from_top, scaled, shift_right
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.quotients import Quotient

# The exponent that stands for the size 0, of a value or of an error.
_ZERO = -(2**24)
# An exponent below this came from `_ZERO`: between two roundings, any other falls by a few thousand at most.
_NEGLIGIBLE = -(2**20)
# A bound in floating point is raised by this much, which covers the rounding of the few operations behind it.
_UPWARDS = 1 + 2**-40
_SMALLEST, _HUGE = 2.0**-1000, Fraction(2**1000)
_LARGEST_FACTOR = 2.0**16
# A divisor is trusted only if it is this many times its error.
DIVISOR_MARGIN = 64


class Deferred:
    """An array of integers whose gates are made when it is first asked for."""

    __slots__ = ("_make", "_needs", "_result")

    def __init__(self, make: Callable[..., Array], *needs: "Deferred") -> None:
        self._make, self._needs = make, needs
        self._result: Array | None = None

    def get(self) -> Array:
        # A chain can be as long as the program, which is too deep for recursion.
        stack = [self]
        while stack:
            current = stack[-1]
            if missing := [need for need in current._needs if need._result is None]:
                stack += missing
            elif stack.pop()._result is None:
                current._result = _clamped(current._make(*(need._result for need in current._needs)))
        assert self._result is not None
        return self._result


@dataclass(frozen=True, slots=True)
class Error:
    """An exact value has None in the place of one."""

    worst: float
    factor: float
    exponent: Deferred

    def follow(self, move: Callable[[Array], Array]) -> "Error":
        """The error of the same numbers in other places."""
        return Error(self.worst, self.factor, Deferred(move, self.exponent))

    def scaled(self, times: float) -> "Error":
        return _error(self.worst * times, self.factor * times, self.exponent)

    def power(self) -> Deferred:
        """An exponent n such that the error is at most 2^n."""
        return _shifted(self.exponent, ceil_log2(self.factor))


def ceil_log2(number: float) -> int:
    mantissa, exponent = math.frexp(number)
    return exponent - (mantissa == 0.5)


def as_float(size: Fraction) -> float:
    """About as large, and never 0. Only the four basic operations and roots follow, which every machine does alike."""
    return math.inf if size > _HUGE else max(float(size), _SMALLEST)


def _error(worst: float, factor: float, exponent: Deferred) -> Error:
    if not 1 / 2 <= factor <= _LARGEST_FACTOR:
        places = ceil_log2(factor)
        factor, exponent = math.ldexp(factor, -places), _shifted(exponent, places)
    return Error(max(worst * _UPWARDS, _SMALLEST), factor * _UPWARDS, exponent)


def at_most(circuit: Circuit, worst: float) -> Error:
    """An error of which only the worst case is known."""
    return Error(worst, 1, Deferred(lambda: constant(circuit, [ceil_log2(worst)])))


def after_rounding(error: Error | None, bits: int, lossless: Callable[[], Array]) -> Error | None:
    """The error of a value that was rounded by at most 2^−bits, and by 0 where `lossless` gives a 1.

    Only an element that was exact before stays exact. That keeps a tiny error from shrinking until it passes for none.
    """

    def exponent(before: Array | None = None) -> Array:
        exact = lossless()
        if before is not None:
            exact = logic.both(exact, logic.invert(_is_inexact(before)))
        return Array(exact.wire * (_ZERO + bits) - bits, exact.shape, _ZERO, -bits)

    return of_sum(error, Error(2.0**-bits, 1, Deferred(exponent, *([error.exponent] if error else []))))


def _is_inexact(exponents: Array) -> Array:
    return logic.less(constant(exponents.circuit, [_NEGLIGIBLE]), exponents)


def of_sum(*errors: Error | None) -> Error | None:
    return _combined(sum, errors)


def of_any(*errors: Error | None) -> Error | None:
    """The error of a value that is one of several, or lies between them."""
    return _combined(max, errors)


def _combined(combine: Callable[..., Any], errors: Sequence[Error | None]) -> Error | None:
    known = [error for error in errors if error is not None]
    if len(known) < 2:
        return known[0] if known else None
    exponent = Deferred(lambda *all_: reduce(logic.maximum, all_), *dict.fromkeys(error.exponent for error in known))
    return _error(combine(error.worst for error in known), combine(error.factor for error in known), exponent)


def of_choice(circuit: Circuit, choose: Callable[..., Array], *errors: Error | None) -> Error | None:
    """The error of a value that `choose` takes from several. It is given their exponents, and does the same to them."""
    if (either := of_any(*errors)) is None:
        return None
    exact = Deferred(lambda: constant(circuit, [_ZERO]))
    return Error(either.worst, either.factor, Deferred(choose, *(e.exponent if e else exact for e in errors)))


def of_product(
    a: Quotient,
    a_error: Error | None,
    b: Quotient,
    b_error: Error | None,
    a_move: Callable[[Array], Array] = lambda exponents: exponents,
    b_move: Callable[[Array], Array] = lambda exponents: exponents,
) -> Error | None:
    """|a|·b_error + |b|·a_error + a_error·b_error. The moves bring each side's exponents into the product's shape."""
    a_error, b_error = a_error and a_error.follow(a_move), b_error and b_error.follow(b_move)
    return of_sum(
        b_error and _times_size(b_error, a, a_move),
        a_error and _times_size(a_error, b, b_move),
        a_error and b_error and _times(a_error, b_error.worst, b_error.power()),
    )


def of_quotient(
    a: Quotient, a_error: Error | None, b: Quotient, b_error: Error | None, least: Fraction
) -> Error | None:
    """(a_error + |a / b|·b_error) / (|b| − b_error).

    The caller must ensure that |b| is at least `least`, and mark as undefined where it is not `DIVISOR_MARGIN` errors.
    """
    if a_error is None and b_error is None:
        return None
    size = as_float(1 / least)
    inverse = Deferred(arithmetic.negate, _lower_exponent(b))
    carried = b_error and _times(_times_size(b_error, a), size, inverse)
    total = of_sum(a_error, carried)
    return total and _times(total, size, inverse).scaled(DIVISOR_MARGIN / (DIVISOR_MARGIN - 1) if b_error else 1)


def of_root(square: Quotient, error: Error | None) -> Error | None:
    """√2·min(√error, error / √|square|), which also covers a change of sign."""
    if error is None:
        return None

    def exponent(power: Array, lower: Array) -> Array:
        larger = logic.maximum(power, lower)
        wire = shift_right(larger.wire, larger.low, larger.high, 1)
        return arithmetic.subtract(power, Array(wire, larger.shape, larger.low >> 1, larger.high >> 1))

    worst, distance = math.sqrt(error.worst), distance_from_zero(square)
    if distance > _SMALLEST:
        worst = min(worst, error.worst / math.sqrt(distance))
    return _error(1.5 * worst, 1.5, Deferred(exponent, error.power(), _lower_exponent(square)))


def undecided(q: Quotient, error: Error | None, least: Fraction = Fraction(0), times: int = 1) -> Array | None:
    """The bits that say where q is so near 0 that `times` its error could make it 0, or change its sign.

    The caller may know that every element of q is at least `least` in size.
    """
    if error is None or error.worst * times * _UPWARDS < max(distance_from_zero(q), float(min(least, _HUGE))):
        return None

    def check() -> Array:
        power = error.scaled(times).power().get()
        return logic.both(_is_inexact(power), logic.invert(logic.less(power, _lower_exponent(q).get())))

    return _run_time_check(q.circuit, check, short=error.worst > 2**-20)


def beyond(circuit: Circuit, error: Error | None, bits: int) -> Array | None:
    """The bits that say where the error may be over 2^−bits."""
    if error is None or error.worst <= 2.0**-bits:
        return None
    return _run_time_check(circuit, lambda: logic.less(constant(circuit, [-bits]), error.power().get()), short=True)


def _run_time_check(circuit: Circuit, check: Callable[[], Array], *, short: bool) -> Array:
    precision = circuit.precision
    precision.checks += 1
    if short:
        precision.shortfalls.add(circuit.origin)
    return Array(circuit.zeros(1), (), 0, 1) if precision.draft else check()


def largest_along(exponents: Array, shape: Shape, axes: Sequence[int]) -> Array:
    """The largest of some exponents that broadcast to `shape`, along axes that are kept with the length 1."""
    result = arrays.reshape(exponents, arrays.padded_shape(exponents.shape, len(shape)))
    for axis in axes:
        if result.shape[axis] > 1:
            rows = Quotient(arrays.swap_with_first(result, axis))
            result = arrays.swap_with_first(ordering.top_k(1, rows)[0].top, axis)
    return result


def distance_from_zero(q: Quotient) -> float:
    low, high = q.bounds
    return float(min(max(low, -high, Fraction(0)), _HUGE))


def _times(error: Error, most: float, exponent: Deferred) -> Error:
    """The error times a number that is at most `most`, and at most 2^exponent."""
    return _error(error.worst * most, error.factor, Deferred(arithmetic.add, error.exponent, exponent))


def _times_size(error: Error, q: Quotient, move: Callable[[Array], Array] = lambda exponents: exponents) -> Error:
    """The error times |q|. An exponent overstates a size up to twofold, which a public factor does not."""
    low, high = q.bounds
    if low == high and 2**-500 < abs(low) < 2**500:
        return error.scaled(as_float(abs(low)))
    return _times(error, as_float(q.magnitude), Deferred(move, _exponent(q)))


def _shifted(exponent: Deferred, places: int) -> Deferred:
    return Deferred(lambda known: arithmetic.plus(known, places), exponent) if places else exponent


def _exponent(q: Quotient) -> Deferred:
    """An n such that |q| ≤ 2^n."""

    def make() -> Array:
        result = arithmetic.plus(_bit_lengths(q.top), 1 - q.top.denominator.bit_length())
        if q.bottom is None:
            return result
        lengths = _bit_lengths(q.bottom)
        return arithmetic.subtract(result, Array(lengths.wire - 1, lengths.shape, 0, max(lengths.high - 1, 0)))

    return q.derived("exponent", lambda: Deferred(make))


def _lower_exponent(q: Quotient) -> Deferred:
    """An n such that |q| ≥ 2^n, unless q is 0."""
    return _shifted(_exponent(q), -1 - (q.top.denominator.bit_count() > 1) - (q.bottom is not None))


def _bit_lengths(array: Array) -> Array:
    """The bit length of each integer's size, and `_ZERO` for 0."""

    def make() -> Array:
        if array.values is not None:
            return constant(array.circuit, [value.bit_length() or _ZERO for value in array.values], array.shape)
        if not array.size:
            return Array(array.wire, array.shape)
        n, k = array.size, max(array.magnitude.bit_length(), 1)
        bits = decompose(logic.absolute(array).wire, k)
        highest, _ = first_from_top(scaled(bits, n, [i + 1 - _ZERO for i in range(k)]), 1 - bits, n)
        return Array(highest + _ZERO, array.shape, _ZERO, k)

    return array.derived("bit lengths", make)


def _clamped(exponents: Array) -> Array:
    """Exponents whose bounds stay narrow, however long the program. No error that matters is near either end."""
    if exponents.magnitude < -_ZERO << 8:
        return exponents
    floor = constant(exponents.circuit, [4 * _ZERO])
    return arithmetic.negate(logic.maximum(arithmetic.negate(logic.maximum(exponents, floor)), floor))
