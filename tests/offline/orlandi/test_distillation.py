"""What distillation hides. Its openings and outputs are linear in uniform secrets, so privacy is a matter of rank.

Bucket k is given the k-th unit vector as its secrets. What comes out of the buckets is then the matrix of the map.
"""

import itertools

import numpy as np
import pytest

from tests.offline.orlandi.batches import tiny
from tests.parties import deal, run_honestly
from triplemint.common.algebra.field import P, integers, total, vector
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.offline.orlandi import distillation
from triplemint.offline.orlandi.interpolation import lagrange_matrix, vandermonde_matrix


def rank(rows):
    rows, found = [list(row) for row in rows], 0
    while rows:
        pivot = rows.pop()
        column = next((k for k, entry in enumerate(pivot) if entry), None)
        if column is not None:
            found += 1
            rows = [[(x * pivot[column] - y * r[column]) % P for x, y in zip(r, pivot, strict=True)] for r in rows]
    return found


def matrix(values, buckets):
    """A row for each of a bucket's values, with a column for each bucket."""
    return np.array(integers(values), object).reshape(buckets, -1).T.tolist()


def hides(outputs, opened, triples, leaks):
    """Whether the outputs are uniform to one who sees the openings and any `leaks` of the triples."""
    views = ([*opened, *leaked] for leaked in itertools.combinations(triples, leaks))
    return all(rank(view + outputs) == rank(view) + len(outputs) for view in views)


async def distil(secrets, protocol):
    """Run on triples with a = b = `secrets`. Returns the two halves of Mul's opening, and the protocol's results."""
    flat, opened = secrets.ravel().tolist(), []
    dealt = [deal(2, values) for values in (flat, flat, [x * x for x in flat])]

    class Watched(Opener):
        async def open_masked(self, masked):
            opened.append(await super().open_masked(masked))
            return opened[-1]

    def run(session):
        return protocol(
            Watched(session), Triples(*(PedersenShared.of(session.party, part[session.party]) for part in dealt))
        )

    results = await run_honestly(2, run)
    half = len(opened[0]) // 2
    return (opened[0][:half], opened[0][half:]), results.values()


@pytest.mark.parametrize("factor", [0, 1], ids=["a", "b"])
async def test_packed_outputs_are_hidden_from_t_leaks_with_one_degree_of_freedom_to_spare(factor):
    size, t = 9, 2
    secrets, plan = np.eye(size, dtype=int), tiny(buckets=size, size=size, tolerated=t).plan
    opened, results = await distil(secrets, lambda *inputs: distillation.distil_packed(*inputs, plan, bytes(32)))

    outputs = matrix(total(result[factor].values for result in results), size)
    assert len(outputs) == size // 2 - t
    hidden = [hides(outputs, matrix(opened[factor], size), secrets.T.tolist(), leaks) for leaks in (t, t + 1, t + 2)]
    assert hidden == [True, True, False]


@pytest.mark.parametrize("factor", [0, 1], ids=["a", "b"])
async def test_the_factors_of_ltmul_are_hidden_from_d_leaks_and_no_more(factor, monkeypatch):
    d, buckets = 2, 8
    constants, coefficients, secrets = np.split(np.eye(buckets, dtype=int), [1, 1 + d], axis=1)
    factors, drawn = deal(2, constants.ravel().tolist()), deal(2, coefficients.ravel().tolist() * 2)

    async def rand(session, count):
        return drawn[session.party]

    def protocol(opener, triples):
        x = PedersenShared.of(opener.session.party, factors[opener.session.party])
        return distillation.lt_mul(opener, x, x, triples, d)

    monkeypatch.setattr(distillation, "rand", rand)
    opened, _ = await distil(secrets, protocol)
    view = constants.T.tolist(), matrix(opened[factor], buckets), secrets.T.tolist()
    assert [hides(*view, leaks) for leaks in (d, d + 1)] == [True, False]


@pytest.mark.guards("Output points differ from the interpolation nodes")
def test_output_points_are_distinct_and_never_a_node(monkeypatch):
    monkeypatch.setattr(distillation, "derived_vector", lambda _, __, count: vector([0, 9, 6, 9, 7, 3, 8, 10][:count]))
    assert integers(distillation._output_points(b"", b"", 3, 6)) == [9, 7, 8]


@pytest.mark.parametrize("degree", [0, 1, 5, 70])
def test_the_public_matrices_evaluate_polynomials(degree):
    coefficients, points = [pow(3, 500 + k, P) for k in range(degree + 1)], [degree + 1, -1, 2**200]

    def values(at):
        return vector([sum(c * pow(z, k, P) for k, c in enumerate(coefficients)) for z in at])

    evaluate, extend = vandermonde_matrix(degree, vector(points)), lagrange_matrix(degree, vector(points))
    assert vector(coefficients).row_products(evaluate, degree + 1) == values(points)
    assert values(range(degree + 1)).row_products(extend, degree + 1) == values(points)
