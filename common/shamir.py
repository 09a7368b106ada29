"""Shamir sharing of vectors. Party i holds f(i), for a polynomial of a known degree whose f(0) is the secret."""

import math
from collections.abc import Mapping
from functools import lru_cache

from triplemint.common.field import P, Vector, extrapolate, random_vector, scalar


def share(values: Vector, degree: int, parties: int) -> dict[int, Vector]:
    """Each party's shares, under fresh uniform polynomials."""
    if degree < 1:
        raise ValueError("a share of degree 0 is the secret")
    # Uniform values at 1 to `degree` make the polynomial uniform, given the secret.
    free = [random_vector(len(values)) for _ in range(degree)]
    return dict(enumerate(free[:parties] + extrapolate([values, *free], max(parties - degree, 0)), 1))


def interpolate(shares: Mapping[int, Vector], at: int = 0) -> Vector:
    """The value at `at` of the polynomials of the least degree through all of `shares`. Checks nothing."""
    nodes = tuple(sorted(shares))
    return Vector.sum_of_products(list(zip((shares[node] for node in nodes), _weights(nodes, at), strict=True)))


@lru_cache(maxsize=4096)
def lagrange_weights(nodes: tuple[int, ...], at: int) -> tuple[int, ...]:
    """The weights by which a polynomial's values at `nodes` give its value at `at`."""
    return tuple(
        math.prod(at - other for other in nodes if other != node)
        * pow(math.prod(node - other for other in nodes if other != node), -1, P)
        % P
        for node in nodes
    )


@lru_cache(maxsize=4096)
def _weights(nodes: tuple[int, ...], at: int) -> tuple[Vector, ...]:
    return tuple(map(scalar, lagrange_weights(nodes, at)))
