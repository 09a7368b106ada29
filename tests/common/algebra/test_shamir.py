import itertools

import pytest

from triplemint.common.algebra.field import random_vector
from triplemint.common.algebra.shamir import interpolate, share


@pytest.mark.parametrize("degree", [1, 2, 3, 6])
def test_any_enough_shares_give_the_secret_and_every_other_share(degree):
    values = random_vector(33)
    points = {0: values, **share(values, degree, 7)}
    for nodes, at in itertools.product(itertools.combinations(range(1, 8), degree + 1), points):
        assert interpolate({node: points[node] for node in nodes}, at) == points[at]
