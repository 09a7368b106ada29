import random

import pytest

from triplemint.common.field import P
from triplemint.common.reed_solomon import vartime_decode


def codeword(rng, degree, parties):
    coefficients = [rng.randrange(P) for _ in range(degree + 1)]
    return {x: sum(c * x**k for k, c in enumerate(coefficients)) % P for x in range(1, parties + 1)}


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


def test_liars_that_put_all_points_on_a_polynomial_of_higher_degree_are_not_believed():
    true = codeword(random.Random(0), 2, 6)
    points = {x: (y + (x - 1) * (x - 2) * (x - 3) * (x - 4)) % P for x, y in true.items()}

    assert vartime_decode(points, 2, 5) is None
