"""The group ristretto255, and Pedersen commitments x·g + ρ1·h1 + ρ2·h2 in it.

`Points` has every operation, on curve25519-dalek. `commit_encoded`, `add_encoded` and `Bases` are for the work that
comes by the thousand. They run on this process's kernel, which is the fastest one unless `use_kernel` names another.
"""

from collections.abc import Sequence
from functools import cache

from triplemint.common import _algebra
from triplemint.common._algebra import Bases, Points, Vector
from triplemint.common.algebra.field import derived_vector
from triplemint.common.errors import TriplemintError

__all__ = ["Bases", "Points"]

POINT_BYTES = 32


def use_kernel(kernel: str) -> None:
    """Choose the kernel for the whole process, by a value of the `kernel` setting. All kernels give the same bytes."""
    _algebra.use_kernel("portable" if kernel == "gmpy2" else kernel)
    _check_kernel.cache_clear()


def commit_encoded(x: Vector, rho1: Vector, rho2: Vector) -> bytes:
    """Return the encoded commitment to each element, in constant time."""
    _check_kernel()
    return _algebra.commit_encoded(x, rho1, rho2)


def add_encoded(terms: Sequence[bytes]) -> bytes:
    """Add strings of encoded points, point by point. Raise ValueError unless every encoding is canonical."""
    _check_kernel()
    return _algebra.add_encoded(terms)


@cache
def _check_kernel() -> None:
    """Compare the kernel with curve25519-dalek, on more points than it has lanes."""
    x, rho1, rho2 = (derived_vector(bytes(32), bytes([k]) * 32, 9) for k in range(3))
    points, found = Points.commit(x, rho1, rho2), _algebra.commit_encoded(x, rho1, rho2)
    if found != points.to_bytes() or _algebra.add_encoded([found, found]) != (points + points).to_bytes():
        raise TriplemintError("the kernel disagrees with curve25519-dalek.", hint="set the kernel to portable.")
