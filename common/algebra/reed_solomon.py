"""Error correction for Shamir shares, which are a Reed–Solomon codeword.

A whole vector of shares is first reduced to one fingerprint: its product with weights that only this party knows. The
map is linear, so honest parties' fingerprints lie on one polynomial, and a vector with any wrong share has a wrong
fingerprint except with probability 2/p. Decoding n numbers thus finds the cheaters, however long the vectors are.
"""

from collections.abc import Mapping
from itertools import zip_longest

from triplemint.common.algebra.field import P, Vector, random_vector
from triplemint.common.algebra.shamir import lagrange_weights

_ROW = 1024

# The coefficients from the constant term up, without leading zeros.
_Polynomial = list[int]


class Fingerprints:
    """One party's secret weights. Peers learn only whether they were caught, so the weights can be used again.

    Drawing a weight costs more than using it, so a long vector is cut into rows: a share's weight is its column's times
    its row's.
    """

    def __init__(self) -> None:
        self._columns = random_vector(_ROW)

    def for_length(self, length: int) -> "Fingerprinter":
        return Fingerprinter(self._columns, random_vector(-(-length // _ROW)) if length > _ROW else Vector.zeros(0))


class Fingerprinter:
    """The map from vectors of one length to their fingerprints."""

    def __init__(self, columns: Vector, rows: Vector) -> None:
        self._columns = columns
        self._rows = rows

    def __call__(self, shares: Vector) -> int:
        value = shares.row_dots(self._columns)
        if len(value) > 1:
            value = value.dot(self._rows)
        return int.from_bytes(value.to_bytes(), "little")


def vartime_decode(points: Mapping[int, int], degree: int, needed: int) -> dict[int, int] | None:
    """Return the points that lie on one polynomial of `degree`, or None unless at least `needed` do.

    They are found whenever at most (len(points) − degree − 1)/2 points are wrong.
    """
    if len(points) < needed:
        return None
    basis = dict(sorted(points.items())[: degree + 1])
    agreeing = {x: y for x, y in points.items() if x in basis or vartime_extend(basis, x) == y}
    if len(agreeing) < needed < len(points):
        polynomial = _gao(points, degree)
        agreeing = {x: y for x, y in points.items() if polynomial is not None and _evaluate(polynomial, x) == y}
    return agreeing if len(agreeing) >= needed else None


def vartime_extend(basis: Mapping[int, int], at: int) -> int:
    """Evaluate at `at` the polynomial of the least degree through `basis`."""
    return sum(w * y for w, y in zip(lagrange_weights(tuple(basis), at), basis.values(), strict=True)) % P


def _gao(points: Mapping[int, int], degree: int) -> _Polynomial | None:
    """Decode by Gao's method: Euclid on Π(X − x) and the interpolant, stopped halfway, leaves f·(error locator)."""
    vanishing = [1]
    interpolant: _Polynomial = []
    for x, y in points.items():
        correction = (y - _evaluate(interpolant, x)) * pow(_evaluate(vanishing, x), -1, P)
        interpolant = _minus(interpolant, _times(vanishing, [-correction]))
        vanishing = _times(vanishing, [-x, 1])

    previous, remainder = vanishing, interpolant
    previous_locator: _Polynomial = []
    locator = [1]
    while 2 * (len(remainder) - 1) >= len(points) + degree + 1:
        quotient, rest = _divide(previous, remainder)
        previous, remainder = remainder, rest
        previous_locator, locator = locator, _minus(previous_locator, _times(quotient, locator))
    polynomial, rest = _divide(remainder, locator)
    return None if rest or len(polynomial) > degree + 1 else polynomial


def _evaluate(polynomial: _Polynomial, x: int) -> int:
    value = 0
    for coefficient in reversed(polynomial):
        value = (value * x + coefficient) % P
    return value


def _minus(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    difference = [(x - y) % P for x, y in zip_longest(a, b, fillvalue=0)]
    while difference and not difference[-1]:
        difference.pop()
    return difference


def _times(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    product = [0] * (len(a) + len(b))
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            product[i + j] += x * y
    return _minus(product, [])


def _divide(a: _Polynomial, b: _Polynomial) -> tuple[_Polynomial, _Polynomial]:
    quotient, inverse = [0] * max(len(a) - len(b) + 1, 0), pow(b[-1], -1, P)
    while (shift := len(a) - len(b)) >= 0:
        quotient[shift] = a[-1] * inverse % P
        a = _minus(a, [0] * shift + [quotient[shift] * y for y in b])
    return quotient, a
