"""Evaluation and interpolation at the points z·g^k, against Horner's rule."""

import math
import random

import gmpy2
import pytest

from triplemint.common.algebra.field import P, integers, scalar, vector
from triplemint.offline.orlandi.lattice.evaluation import G, GeometricPoints

FACTORS_OF_P_MINUS_1 = [2, 2, 3, 11, 198211423230930754013084525763697, 276602624281642239937218680557139826668747]


def horner(coefficients, x):
    value = 0
    for coefficient in reversed(coefficients):
        value = (value * x + coefficient) % P
    return value


def test_g_generates_the_multiplicative_group():
    assert math.prod(FACTORS_OF_P_MINUS_1) == P - 1 and all(map(gmpy2.is_prime, FACTORS_OF_P_MINUS_1))
    assert all(pow(G, (P - 1) // factor, P) != 1 for factor in FACTORS_OF_P_MINUS_1)


@pytest.mark.parametrize("count", [3, 4, 5, 16, 33, 16_384, 32_767])
def test_values_at_the_points_and_at_any_other_are_the_polynomials(count):
    rng = random.Random(count)
    z, zeta, *coefficients = (rng.randrange(1, P) for _ in range(count + 2))
    points = GeometricPoints(scalar(z), count)

    values = points.evaluate(vector(coefficients))

    assert len(values) == count
    for k in {0, 1, count // 2, count - 2, count - 1}:
        assert values[k : k + 1] == scalar(horner(coefficients, z * pow(G, k, P) % P))
    assert integers(values.dot(points.lagrange_weights(scalar(zeta)))) == [horner(coefficients, zeta)]


def test_exactly_the_first_count_powers_are_among_the_points():
    points = GeometricPoints(scalar(7), 5)
    assert [x for x in range(300) if scalar(x) in points] == [7, 14, 28, 56, 112]
