"""Shamir sharing of vectors. Party i holds f(i), for a polynomial of a known degree whose f(0) is the secret."""

import math
from collections.abc import Mapping
from functools import lru_cache

from triplemint.common.algebra.field import P, Vector, extrapolate, random_vector, scalar


def share(values: Vector, degree: int, parties: int) -> dict[int, Vector]:
    """Return each party's shares, under fresh uniform polynomials."""
    if degree < 1:
        raise ValueError("a share of degree 0 is the secret")
    # Uniform values at 1 to `degree` make the polynomial uniform, given the secret.
    free = [random_vector(len(values)) for _ in range(degree)]
    return dict(enumerate(free[:parties] + extrapolate([values, *free], max(parties - degree, 0)), 1))


def interpolate(shares: Mapping[int, Vector], at: int = 0) -> Vector:
    """Evaluate at `at` the polynomials of least degree through all of `shares`. Nothing is checked."""
    nodes = tuple(sorted(shares))
    if steps := _steps_down(nodes, at):
        return extrapolate([shares[node] for node in reversed(nodes)], steps)[-1]
    return Vector.sum_of_products(list(zip((shares[node] for node in nodes), _weights(nodes, at), strict=True)))


@lru_cache(maxsize=4096)
def lagrange_weights(nodes: tuple[int, ...], at: int) -> tuple[int, ...]:
    """Return the weights by which a polynomial's values at `nodes` give its value at `at`."""
    return tuple(
        math.prod(at - other for other in nodes if other != node)
        * pow(math.prod(node - other for other in nodes if other != node), -1, P)
        % P
        for node in nodes
    )


@lru_cache(maxsize=4096)
def _steps_down(nodes: tuple[int, ...], at: int) -> int:
    """Return how far `at` is below consecutive `nodes`, if finite differences reach it sooner than products. Else 0."""
    degree, steps = len(nodes) - 1, nodes[0] - at
    additions = degree * (degree + 1) // 2 + degree * steps
    # A product costs as much as three additions, and so does reducing the sum of the products.
    return steps if 0 < steps <= 3 and nodes[-1] - nodes[0] == degree and additions <= 3 * (degree + 2) else 0


@lru_cache(maxsize=4096)
def _weights(nodes: tuple[int, ...], at: int) -> tuple[Vector, ...]:
    return tuple(map(scalar, lagrange_weights(nodes, at)))
