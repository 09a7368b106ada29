import random

import pytest

from triplemint.common.algebra.field import P, Vector, vector
from triplemint.common.algebra.reed_solomon import Fingerprints, vartime_decode


def codeword(rng, degree, parties):
    coefficients = [rng.randrange(P) for _ in range(degree + 1)]
    return {x: sum(c * x**k for k, c in enumerate(coefficients)) % P for x in range(1, parties + 1)}


@pytest.mark.guards("A value is opened only when enough shares lie on one polynomial")
@pytest.mark.parametrize("parties", range(4, 26))
def test_the_true_points_are_found_as_soon_as_n_minus_t_have_come_and_not_before(parties):
    rng, t = random.Random(parties), (parties - 1) // 3
    for liars in {0, 1, t // 2, t}:
        # Liars that agree with each other, and a secret of zero under the zero polynomial, are the hard cases.
        true = codeword(rng, t, parties) if liars != 1 else dict.fromkeys(range(1, parties + 1), 0)
        false = codeword(rng, t, parties)
        arrivals = rng.sample(list(true), parties)
        lying = set(rng.sample(arrivals[: parties - t], liars))
        for count in range(parties - t - 1, parties + 1):
            points = {x: (false if x in lying else true)[x] for x in arrivals[:count]}
            honest = {x: y for x, y in points.items() if x not in lying}
            assert vartime_decode(points, t, parties - t) == (honest if len(honest) >= parties - t else None)


def test_points_at_random_decode_to_nothing():
    rng = random.Random(0)
    assert vartime_decode({x: rng.randrange(P) for x in range(1, 11)}, 3, 7) is None


@pytest.mark.guards("Error correction accepts only a polynomial of degree at most t")
def test_points_on_a_polynomial_of_too_high_a_degree_are_refused():
    true = codeword(random.Random(0), 2, 6)
    points = {x: (y + (x - 1) * (x - 2) * (x - 3) * (x - 4)) % P for x, y in true.items()}

    assert vartime_decode(points, 2, 5) is None


@pytest.mark.parametrize("length", [1, 1023, 1024, 1025, 3072, 3500])
def test_every_place_of_a_vector_has_a_weight_of_its_own(length):
    fingerprint = Fingerprints().for_length(length)
    places = {0, length - 1, *(k for k in (1, 1023, 1024, 1025, 2048, 3072) if k < length)}

    weights = {fingerprint(vector([k == place for k in range(length)])) for place in places}

    assert len(weights - {fingerprint(Vector.zeros(length))}) == len(places)
