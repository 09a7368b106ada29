"""Distillation: from buckets of correct triples, a few of which may have leaked, to triples that have not.

Both methods take the triples bucket after bucket. The caller must check their openings.
"""

import itertools
from collections.abc import Awaitable, Callable

import numpy as np

from triplemint.common.algebra.field import Vector, derived_vector, integers, scalar, vector
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.offline.orlandi.interpolation import lagrange_matrix, vandermonde_matrix
from triplemint.offline.orlandi.rand import rand
from triplemint.offline.plan import BatchPlan, Distillation


async def lt_mul(opener: Opener, a: PedersenShared, b: PedersenShared, triples: Triples, d: int) -> PedersenShared:
    """Leak-tolerant multiplication: a·b from 2d + 1 triples an element, private even if d of those have leaked.

    F and G are random polynomials of degree d with F(0) = a and G(0) = b. A leaky triple exposes one point of each.
    """
    session, count = opener.session, len(a)
    polynomials = PedersenShared.concatenate(
        [a, b, PedersenShared.of(session.party, await rand(session, 2 * count * d))]
    )
    constants = np.arange(2 * count).reshape(-1, 1)
    higher = 2 * count + np.arange(2 * count * d).reshape(2 * count, d)
    coefficients = polynomials[np.hstack([constants, higher]).ravel()]

    values = coefficients.row_products(vandermonde_matrix(d, vector(range(1, 2 * d + 2))), d + 1)
    half = count * (2 * d + 1)
    products = await opener.mul(values[:half], values[half:], triples)

    # The nodes are 1 … 2d + 1 and the target is 0: one less than the first node.
    return products.row_products(lagrange_matrix(2 * d, scalar(-1)), 2 * d + 1)


async def distil_paper(opener: Opener, triples: Triples, plan: BatchPlan, coin: bytes) -> Triples:
    """The paper's method: make one triple from each bucket, by LTMul on fresh random factors."""
    session, count = opener.session, plan.buckets
    drawn = PedersenShared.of(session.party, await rand(session, 3 * count))
    a, b, r = drawn[:count], drawn[count : 2 * count], drawn[2 * count :]

    c = await lt_mul(opener, a, b, triples, plan.tolerated)
    await opener.open_masked(c + r)

    return Triples(a, b, c)


async def distil_packed(opener: Opener, triples: Triples, plan: BatchPlan, coin: bytes) -> Triples:
    """LTMul with many outputs: m − t triples from a bucket of 2m + 1, of which t may have leaked.

    The first m + 1 triples are points of A and B, of degree m, and of C = A·B. The other m multiply further points,
    which fixes C. The outputs are points of all three. Of the m + 1 − t degrees of freedom that a cheater lacks, one is
    left unused and the points are random, which absorbs the few bits that it learns from whether the batch aborts.
    """
    m, count = plan.bucket_size // 2, plan.buckets
    places = np.arange(count * plan.bucket_size).reshape(count, -1)
    a, b, c = (part[places[:, : m + 1].ravel()] for part in triples)
    spare = Triples(*(part[places[:, m + 1 :].ravel()] for part in triples))

    extend = lagrange_matrix(m, vector(range(m + 1, 2 * m + 1)))
    further = await opener.mul(a.row_products(extend, m + 1), b.row_products(extend, m + 1), spare)
    by_bucket = np.hstack([np.arange(len(c)).reshape(count, -1), len(c) + np.arange(len(further)).reshape(count, -1)])
    c = PedersenShared.concatenate([c, further])[by_bucket.ravel()]

    points = _output_points(opener.session.digest("output-points"), coin, m - plan.tolerated, 2 * m)
    low, high = lagrange_matrix(m, points), lagrange_matrix(2 * m, points)
    return Triples(a.row_products(low, m + 1), b.row_products(low, m + 1), c.row_products(high, 2 * m + 1))


def _output_points(context: bytes, coin: bytes, count: int, last_node: int) -> Vector:
    """Derive points that are uniform, distinct, and outside 0 … last_node."""
    for spare in itertools.count():
        points = dict.fromkeys(z for z in integers(derived_vector(context, coin, count + spare)) if z > last_node)
        if len(points) == count:
            break
    return vector(list(points))


DISTILLATIONS: dict[Distillation, Callable[[Opener, Triples, BatchPlan, bytes], Awaitable[Triples]]] = {
    "paper": distil_paper,
    "packed": distil_packed,
}
