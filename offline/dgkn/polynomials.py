"""Vectors of polynomials, each given by its values at consecutive points: party i's share is the value at i."""

from collections.abc import Sequence

from triplemint.common.errors import CheckFailed
from triplemint.common.field import Vector, extrapolate
from triplemint.common.protocols import TRAITS

threshold = TRAITS["dgkn"].threshold


def require_degree(values: Sequence[Vector], degree: int, what: str, check: str) -> None:
    """With more than `degree` honest values among them, no others can be false and pass."""
    if extrapolate(values[: degree + 1], len(values) - degree - 1) != list(values[degree + 1 :]):
        raise CheckFailed(f"{what} do not lie on one polynomial of degree {degree}.", check=check)


def reconstruct(shares: Sequence[Vector], degree: int, what: str, check: str) -> Vector:
    """The secrets behind the shares of parties 1 to n, all of which must agree."""
    require_degree(shares, degree, what, check)
    return extrapolate(shares[degree::-1], 1)[0]
