"""Polynomials over Z_p at the points x_k = z·g^k: evaluating them there, and interpolating from there."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from triplemint.common.algebra.field import P, Vector, scalar, vector
from triplemint.common.algebra.ring import MiddleProduct

# It generates Z_p*, so its powers are distinct and no Gaussian binomial in it is zero.
G = 2


@dataclass(frozen=True)
class GeometricPoints:
    """The first `count` points x_k, which fix a polynomial of `count` coefficients. The caller must ensure z ≠ 0."""

    z: Vector
    count: int

    def evaluate(self, coefficients: Vector) -> Vector:
        """Evaluate a polynomial of `count` coefficients at all the points, by Bluestein's method.

        As jk = C(j + k, 2) − C(j, 2) − C(k, 2), the sums Σ_j f_j·z^j·g^(jk) are one convolution with g^C(i, 2).
        """
        tables = _tables(self.count)
        scaled = coefficients * powers(self.z, self.count) * tables.inverse_chirp
        return tables.chirp.apply(scaled) * tables.inverse_chirp

    def __contains__(self, point: Vector) -> bool:
        differences = self._differences(point)
        return differences * differences.inverse() != Vector.zeros(self.count) + scalar(1)

    def lagrange_weights(self, point: Vector) -> Vector:
        """Return the weights that take a polynomial's values here to its value at `point`, which must lie elsewhere."""
        terms = _tables(self.count).barycentric * self._differences(point).inverse()
        return terms * terms.dot(Vector.zeros(self.count) + scalar(1)).inverse()

    def _differences(self, point: Vector) -> Vector:
        return point - self.z * powers(scalar(G), self.count)


def powers(base: Vector, count: int) -> Vector:
    """Return base^0 … base^(count − 1)."""
    found = scalar(1)
    while len(found) < count:
        found, base = Vector.concatenate([found, found[: count - len(found)] * base]), base * base
    return found


@dataclass(frozen=True)
class _Tables:
    """The public constants for one number of points, which do not depend on z."""

    # g^C(i, 2) for i < 2·count − 1, and its inverse for i < count.
    chirp: MiddleProduct
    inverse_chirp: Vector
    # 1/Π_(j ≠ k) (g^k − g^j), up to a factor that is the same for all k.
    barycentric: Vector


# The batches of a job have one or two lengths m, and each length needs the tables for m and 2m − 1.
@lru_cache(maxsize=4)
def _tables(count: int) -> _Tables:
    g_powers = _running_products([G] * (2 * count - 2))
    chirp = _running_products(g_powers[:-1])
    inverse_chirp = vector(chirp[:count]).inverse()

    # Π_(j ≠ k) (g^k − g^j) = g^C(k, 2) · (−g^k)^r · F_k · F_r, for r = count − 1 − k and F_k = Π_(1 ≤ i ≤ k) (g^i − 1).
    # As kr = C(count − 1, 2) − C(k, 2) − C(r, 2), that is a constant times (−1)^r · F_k · F_r / g^C(r, 2).
    factorials = vector(_running_products([power - 1 for power in g_powers[1:count]]))
    by_r = factorials * inverse_chirp * powers(scalar(-1), count)
    return _Tables(MiddleProduct(vector(chirp)), inverse_chirp, (factorials * by_r[::-1]).inverse())


def _running_products(factors: list[int]) -> list[int]:
    return list(accumulate(factors, lambda product, factor: product * factor % P, initial=1))
