"""Checking that Shamir shares lie on one polynomial of a given degree. Party i's share is the value at i."""

from collections.abc import Sequence

from triplemint.common.algebra.field import Vector, extrapolate
from triplemint.common.errors import CheckFailed
from triplemint.common.protocols import PROTOCOL_INFO

threshold = PROTOCOL_INFO["dgkn"].threshold


def require_degree(values: Sequence[Vector], degree: int, what: str, check: str) -> None:
    """Abort unless `values` lie on one polynomial. More than `degree` honest values expose any false one."""
    if extrapolate(values[: degree + 1], len(values) - degree - 1) != list(values[degree + 1 :]):
        raise CheckFailed(f"{what} do not lie on one polynomial of degree {degree}.", check=check)


def reconstruct(shares: Sequence[Vector], degree: int, what: str, check: str) -> Vector:
    """Reconstruct secrets from the shares of parties 1 to n. Abort unless all the shares are consistent."""
    require_degree(shares, degree, what, check)
    return extrapolate(shares[degree::-1], 1)[0]
