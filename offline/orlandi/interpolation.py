"""Public matrices that evaluate polynomials over Z_p. Each has a row for every point."""

import math

import numpy as np

from triplemint.common.algebra.field import Vector, scalar, scatter_add, transpose, vector


def lagrange_matrix(degree: int, points: Vector) -> Vector:
    """Map a polynomial's values at 0 … degree to its values at `points`, which must lie outside that range.

    In the barycentric form, with w_k = (−1)^k·C(degree, k), the weight of node k at z is w_k/(z − k), over their sum.
    """
    nodes = range(degree + 1)
    row, column = np.divmod(np.arange(len(points) * len(nodes), dtype=np.int64), len(nodes))
    weights = vector([(-1) ** k * math.comb(degree, k) for k in nodes])
    terms = weights[column] * (points[row] - vector(nodes)[column]).inverse()
    return terms * scatter_add(terms, row, len(points)).inverse()[row]


def vandermonde_matrix(degree: int, points: Vector) -> Vector:
    """Map a polynomial's coefficients, the constant first, to its values at `points`."""
    powers = [Vector.zeros(len(points)) + scalar(1)]
    for _ in range(degree):
        powers.append(powers[-1] * points)
    return transpose(Vector.concatenate(powers), len(points))
