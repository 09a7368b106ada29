"""Evaluate a smooth function by a table of Taylor polynomials.

An interval is cut into segments of 2^s steps of x, which are centred on the multiples of 2^s. The high bits of x choose
a segment's polynomial, and its low bits are the polynomial's argument v, scaled to [−1, 1). The inner steps of Horner's
rule are small, and need only the leading bits of v. So the products stay short, and few have to be truncated. Every
truncation is exact, so the result does not depend on any mask.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial

from triplemint.common.algebra.field import Vector, vector
from triplemint.online.compiler.circuit import PYTHON_WORK, Circuit, Wire
from triplemint.online.compiler.exact import lookup
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import compose, decompose, rows, truncate
from triplemint.online.compiler.exact.series import Series

_MOST_SEGMENTS = 512
# The bits of the field that a result leaves free if it can, so that it can be multiplied before it is rounded.
_FREE_BITS = 72
# The bits that the coefficients may need beyond the result's, and the headroom of a product.
_GUARD_BITS = 12


def most_bits(circuit: Circuit) -> int:
    """Return how many integer and fraction bits a result can have together."""
    return circuit.capacity // 2 - _GUARD_BITS


@dataclass(frozen=True)
class _Table:
    """The polynomials of the segments `first` to `last`, for an x with `frac_bits` and segments of 2^`shift` steps.

    The coefficients are in units of 2^−`places`. `sizes[k]` bounds those of degree k and above together.
    """

    series: Series
    frac_bits: int
    shift: int
    first: int
    last: int
    places: int
    sizes: tuple[int, ...]

    @property
    def count(self) -> int:
        return self.last - self.first + 1

    @property
    def argument_bits(self) -> list[int]:
        """For each degree from 1 on, the fraction bits of v that keep the error of its product below one unit."""
        return [min(size.bit_length(), self.shift - 1) for size in self.sizes[1:]]

    @property
    def price(self) -> int:
        """Estimate the stock. Each bit that a product adds is truncated sooner or later, for a bit and a triple."""
        return lookup.block_bits(self.count, len(self.sizes))[0] + 2 * sum(self.argument_bits)


def _segment(x: int, shift: int) -> int:
    return (x + (1 << shift >> 1)) >> shift


def _radius(shift: int, frac_bits: int) -> Fraction:
    return Fraction(1 << shift >> 1, 1 << frac_bits)


@lru_cache(maxsize=256)
def _cheapest_table(series: Series, frac_bits: int, low: int, high: int, bits: int) -> _Table:
    """Half of the error is allowed for the terms that are left out, and half for the roundings."""

    def table(shift: int) -> _Table:
        first, last = _segment(low, shift), _segment(high, shift)
        top, radius = Fraction(last << shift, 1 << frac_bits), _radius(shift, frac_bits)
        # As the radius is at most 1/2, the terms that are left out add up to at most twice the first of them.
        later = (series.bound(top, k) * radius**k for k in itertools.count(1))
        terms = [series.bound(top, 0), *itertools.takewhile(lambda term: term * (4 << bits) > 1, later)]
        # Each step rounds a coefficient, shortens v, and may truncate a product. Each adds at most one unit.
        places = bits + 1 + (3 * len(terms) - 2).bit_length()
        sizes = itertools.accumulate(math.ceil(term * (1 << places)) + 2 for term in reversed(terms))
        return _Table(series, frac_bits, shift, first, last, places, tuple(sizes)[::-1])

    finest = min(((high - low) // _MOST_SEGMENTS).bit_length(), frac_bits)
    return min(map(table, range(finest, min(finest + 8, frac_bits) + 1)), key=lambda table: table.price)


@lru_cache(maxsize=32)
def _coefficients(table: _Table) -> tuple[int, ...]:
    degree, radius = len(table.sizes) - 1, _radius(table.shift, table.frac_bits)
    scales = [radius**k * (1 << table.places) for k in range(degree + 1)]
    centres = (Fraction(segment << table.shift, 1 << table.frac_bits) for segment in range(table.first, table.last + 1))
    polynomials = (table.series.coefficients(centre, degree) for centre in centres)
    return tuple(round(a * scale) for polynomial in polynomials for a, scale in zip(polynomial, scales, strict=True))


def _as_vector(table: _Table) -> Vector:
    return vector(_coefficients(table))


def evaluate(series: Series, x: Array, low: int, high: int, bits: int) -> tuple[Array, Wire]:
    """Return the function of x to within 2^−bits, and the bits that are 1 where x is above the table.

    The table covers at least x's unscaled integers from `low` to `high`, and the result is 0 outside it. At a whole x,
    a value that `bits` can represent is exact. x must not be empty, and its scale must be a power of two.
    """
    circuit, n = x.circuit, x.size
    if x.high < low or x.low > high:
        return Array(circuit.zeros(n), x.shape, scale=4 << bits), circuit.zeros(n) + int(x.low > high)
    table = _cheapest_table(series, x.scale.bit_length() - 1, max(low, x.low), min(high, x.high), bits)
    shift, columns = table.shift, len(table.sizes)

    origin = (table.first << shift) - (1 << shift >> 1)
    width = max(origin - x.low, x.high - origin, (table.count << shift) - 1, 1).bit_length()
    if x.low < origin:
        digits = decompose(x.wire + ((1 << width) - origin), width + 1)
        reached = rows(digits, n, range(width, width + 1))
    else:
        digits, reached = decompose(x.wire - origin, width), circuit.zeros(n) + 1
    index, above = rows(digits, n, range(shift, width)), circuit.zeros(n)
    if _segment(x.high, shift) > table.last:
        above = reached * lookup.exceeds(index, n, [table.count - 1])

    circuit.charge(8 * PYTHON_WORK * table.count * columns)
    entries = circuit.public(table.count * columns, partial(_as_vector, table))
    wire, grown = _horner(table, lookup.look_up(entries, columns, index, reached - above), digits)
    size = table.sizes[0] << grown
    return Array(wire, x.shape, -size, size, 1 << table.places + grown), above


def _horner(table: _Table, coefficients: list[Wire], digits: Wire) -> tuple[Wire, int]:
    """Return the polynomials' values, and how many more fraction bits they have than the coefficients."""
    total, grown, lengths = coefficients[-1], 0, table.argument_bits
    n, room = total.size, total.circuit.capacity - _FREE_BITS
    for k in reversed(range(len(lengths))):
        size, length = table.sizes[k + 1] << grown, lengths[k]
        if (table.sizes[k] << grown + length).bit_length() > room:
            excess = (table.sizes[0] << grown + sum(lengths[: k + 1])).bit_length() - room
            dropped = min(grown, excess)
            total, grown = truncate(total, -size, size, dropped), grown - dropped
        v = compose(rows(digits, n, range(table.shift - 1 - length, table.shift)), n) - (1 << length)
        grown += length
        total = total * v + coefficients[k] * (1 << grown)
    total.circuit.require((table.sizes[0] << grown).bit_length())
    return total, grown
