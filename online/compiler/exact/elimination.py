"""Solve M·x = c in fixed point, and prove in secret how close the solution is.

Gaussian elimination with partial pivoting gives an approximate inverse R, and iterative refinement an approximate x.
Neither is trusted. If ‖I − R·M‖ ≤ 1/4 in the maximum norm, then M is invertible, and the error of x is at most
4/3·‖R·(c − M·x)‖. Both residuals are computed exactly.

A number that outgrows its format wraps around. So the bounds that masks rely on hold for a singular matrix too, and
only the proof fails. Every scale here is a power of two.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from triplemint.online.compiler.exact import arithmetic, arrays, division, logic, quotients, rounding
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.bits import truncate
from triplemint.online.compiler.exact.quotients import HEADROOM, Quotient

# Each step of refinement is expected to gain this many bits, and R has at least as many.
_STEP_BITS = 32


class Inverse(NamedTuple):
    """M is a matrix with each row multiplied by its factor, so that ‖M‖ ≤ 1. `failed` is 0 only if ‖I − R·M‖ ≤ 1/4."""

    factors: Array
    m: Array
    r: Array
    failed: Array


class Solution(NamedTuple):
    """`failed` has a count for each column of x. Where it is 0, the column's error is below two last places."""

    x: Array
    residual: Array
    failed: Array


def invert(a: Array) -> Inverse:
    """Scale the rows of a square matrix, and invert it approximately."""
    n, circuit = a.shape[0], a.circuit
    sums = arrays.sum_over(logic.absolute(a), [1])
    spare = HEADROOM + n.bit_length()
    circuit.require(sums.high.bit_length() + _STEP_BITS + spare)
    v, _, k = division.normalised(sums.wire, 0, sums.high)
    powers = Array(v, (n, 1), 0, 1 << k)
    m = Array(arithmetic.multiply(a, powers).wire, a.shape, -(1 << k), 1 << k, 1 << k)
    factor, scale = Fraction(a.scale, 1 << k).as_integer_ratio()

    # The field must hold the product of two elements of R, and R·M. Three eighths of R's bits are before the point.
    width = min((circuit.capacity - spare) // 2, circuit.capacity - spare - k)
    whole = width * 3 // 8
    r = _eliminate(m, whole, width - whole)
    _, failed = _checked(arithmetic.subtract(_identity(m), arithmetic.matmul(r, m)), -2 - (n - 1).bit_length())
    return Inverse(arithmetic.times(powers, factor).with_scale(scale), m, r, arrays.sum_over(failed, [0, 1]))


def most_bits(inverse: Inverse, whole: int) -> int:
    """Return the most fraction bits that the field has room for, in a solution below 2^`whole`."""
    m = inverse.m
    return m.circuit.capacity - HEADROOM - m.shape[0].bit_length() - m.scale.bit_length() - whole


def solve(inverse: Inverse, b: Array, whole: int, bits: int) -> Solution:
    """Solve for each column of b, to `bits` fraction bits. A column fails unless its solution is below 2^`whole`."""
    m, r, n = inverse.m, inverse.r, b.shape[0]
    c, too_large = _checked(arithmetic.multiply(b, inverse.factors), whole)
    room = m.circuit.capacity - HEADROOM - n.bit_length() - r.magnitude.bit_length()
    # R magnifies the rounding of a residual, which therefore needs this many fraction bits.
    needed = bits + (n * r.magnitude // r.scale).bit_length() + 1

    x, residual = constant(m.circuit, [0]), c
    for expected in range(whole + 1, -bits, -min(_STEP_BITS, room // 3)):
        top = max(expected, room - needed)
        kept = max(min(needed, room - top, residual.scale.bit_length() - 1), 0)
        leading = _wrapped(_rounded(residual, kept), top)
        x = _wrapped(arithmetic.add(x, _rounded(arithmetic.matmul(r, leading), bits)), whole)
        residual = arithmetic.subtract(c, arithmetic.matmul(m, x))

    residual, unsolved = _checked(residual, -bits)
    _, imprecise = _checked(arithmetic.matmul(r, residual), -bits)
    failed = arithmetic.add(too_large, arithmetic.add(unsolved, imprecise))
    return Solution(x, residual, arrays.sum_over(failed, [0]))


def _eliminate(m: Array, whole: int, bits: int) -> Array:
    """Return roughly the inverse of m, wrapped to below 2^`whole`.

    The rows that remain are kept with twice the fraction bits. Only a pivot's row and column are rounded, so the
    roundings grow with n² and only the products with n³.
    """
    n, one = m.shape[0], Quotient(constant(m.circuit, [1]))
    stacked = logic.concatenate(arrays.transpose(_rounded(m, bits), (1, 0)), _identity(m))
    rest, pivots = arrays.transpose(stacked, (1, 0)), []
    for _ in range(n):
        column, rest = _largest_first(_rounded(_columns(rest, 0, 1), bits), _columns(rest, 1))
        reciprocal, _ = quotients.limit_magnitude(quotients.divide(one, Quotient(_rows(column, 0, 1))), whole)
        inverse, row = rounding.rounded(reciprocal, bits), _rounded(_rows(rest, 0, 1), bits)
        pivots.append((inverse, row))
        # No element is larger than the pivot, so a multiplier exceeds 1 only by the rounding of the reciprocal.
        ratios = arithmetic.multiply(_rows(column, 1), inverse)
        most = ratios.scale + column.magnitude
        multipliers = _rounded(ratios.with_bounds(ratios.wire, -most, most), bits)
        rest = arithmetic.subtract(_rows(rest, 1), arithmetic.multiply(multipliers, row))

    solved = Array(m.circuit.zeros(0), (0, n))
    for known, (inverse, row) in enumerate(reversed(pivots)):
        remainder = arithmetic.subtract(_columns(row, known), arithmetic.matmul(_columns(row, 0, known), solved))
        quotient = arithmetic.multiply(_wrapped(_rounded(remainder, bits), whole), inverse)
        solved = logic.concatenate(_wrapped(_rounded(quotient, bits), whole), solved)
    return solved


def _largest_first(column: Array, rest: Array) -> tuple[Array, Array]:
    """Reorder the rows of both arrays by a tournament of swaps, so that the column's largest magnitude comes first."""
    sizes, count = logic.absolute(column), column.shape[0]
    while count > 1:
        half = count // 2
        swap = logic.less(_rows(sizes, 0, half), _rows(sizes, count - half, count))
        sizes, column, rest = (_swapped(a, swap, count - half) for a in (sizes, column, rest))
        count -= half
    return column, rest


def _swapped(a: Array, swap: Array, distance: int) -> Array:
    """Exchange rows i and i + `distance` wherever bit i of `swap` is 1."""
    half = swap.shape[0]
    upper, lower = _rows(a, 0, half), _rows(a, distance, distance + half)
    first = logic.where(swap, lower, upper)
    second = a.with_wire(upper.wire + lower.wire - first.wire, first.shape)
    return logic.concatenate(first, _rows(a, half, distance), second, _rows(a, distance + half))


def _rounded(a: Array, bits: int) -> Array:
    return rounding.rounded(Quotient(a), bits)


def _wrapped(a: Array, whole: int) -> Array:
    return _split(a, whole)[0]


def _checked(a: Array, whole: int) -> tuple[Array, Array]:
    """Return a wrapped, and the bits that mark the elements which that changed."""
    wrapped, turns = _split(a, whole)
    return wrapped, logic.not_(logic.is_zero(turns))


def _split(a: Array, whole: int) -> tuple[Array, Array]:
    """Wrap a into [−2^whole, 2^whole], which must be a whole number of its last places. Also return the turns."""
    places = whole + a.scale.bit_length() - 1
    half = 1 << places
    if a.magnitude <= half:
        return a, Array(a.circuit.zeros(a.size), a.shape)
    a.circuit.require(a.magnitude.bit_length() + 2)
    low, high = a.low + half, a.high + half
    turns = Array(truncate(a.wire + half, low, high, places + 1), a.shape, low >> places + 1, high >> places + 1)
    return a.with_bounds(a.wire - turns.wire * (2 * half), -half, half), turns


def _identity(like: Array) -> Array:
    return constant(like.circuit, np.eye(like.shape[0], dtype=int).ravel().tolist(), like.shape)


def _rows(a: Array, start: int, stop: int | None = None) -> Array:
    height, width = a.shape
    return arrays.view(a, start * width, ((height if stop is None else stop) - start, width), (width, 1))


def _columns(a: Array, start: int, stop: int | None = None) -> Array:
    height, width = a.shape
    return arrays.view(a, start, (height, (width if stop is None else stop) - start), (width, 1))
