"""One batch of `orlandi` stock from the lattice generator. Any failed check discards the whole batch."""

import asyncio
import itertools
from collections.abc import Callable

from triplemint.common.algebra.field import Vector, derived_vector, scalar
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import Committed, Shares, pack_items, publish
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.offline.batch import Batch
from triplemint.offline.orlandi.batch import bits_from_triples
from triplemint.offline.orlandi.lattice.evaluation import GeometricPoints
from triplemint.offline.orlandi.lattice.planner import SPENT_POINTS, Shape
from triplemint.offline.orlandi.lattice.triplegen import Polynomials, triple_gen
from triplemint.offline.orlandi.lattice.zero_sharing import ZeroSharing
from triplemint.offline.orlandi.rand import recommit, verified_rand
from triplemint.offline.profiling import begin

# The shares of a batch's time that have passed after TripleGen and after the commitments, for progress reports.
_GENERATED, _COMMITTED = 0.2, 0.8


async def make_batch(session: ProtocolSession, batch: Batch) -> bytes:
    """Return this party's packed items, once every check has passed and all parties have seen the same broadcasts."""
    opener = Opener(session)
    if batch.spec.kind == "random":
        parts = [await verified_rand(opener, batch.plan.outputs)]
    else:
        parts = await lattice_triples(session, batch)
    if batch.spec.kind == "bit":
        begin("bits")
        triples = Triples(*(PedersenShared.of(session.party, part) for part in parts))
        parts = await recommit(opener, [await bits_from_triples(opener, triples)])
    await session.confirm()
    return pack_items(parts)


async def lattice_triples(session: ProtocolSession, batch: Batch) -> list[Committed]:
    """Return the sharings a, b and c of the batch's triples, checked. The caller must run the last echo."""
    blocks, m = Shape.holding(batch.plan.outputs)

    # Step 0: exchange the seeds of the sharings of zero.
    zeros = await ZeroSharing.start(session)

    # Steps 1 and 2: TripleGen.
    polynomials = []
    for block in range(blocks):
        polynomials.append(await triple_gen(session, block, m))
        batch.on_progress(_GENERATED * (block + 1) / blocks)

    # Step 3: evaluate at random points. The coin is revealed only once all the encodings are fixed and confirmed.
    begin("evaluate")
    z = _draw_element(session, "lattice-points", await session.flip_coin(), lambda z: z != scalar(0))
    points = Polynomials(GeometricPoints(z, m), GeometricPoints(z, m), GeometricPoints(z, 2 * m - 1))

    # Step 4: add a sharing of zero to the values of C, and commit to all values.
    def shares_of(block: int) -> list[Shares]:
        a, b, c = (at.evaluate(share) for at, share in zip(points, polynomials.pop(0), strict=True))
        return [Shares.blind(values) for values in (a, b, c + zeros.share(block, len(c)))]

    shares = [part for block in range(blocks) for part in await asyncio.to_thread(shares_of, block)]
    begin("commit")
    sharings = (await publish(session, "evaluations", shares)).sharings
    committed = [Polynomials(*sharings[3 * block : 3 * block + 3]) for block in range(blocks)]
    batch.on_progress(_COMMITTED)

    # Step 5: TripleTest.
    begin("test")
    await triple_test(session, committed, points)

    # Step 6: distil, by keeping the first m − 2 points of each block. All other values are erased.
    begin("finish")
    kept = ([sharing[: m - SPENT_POINTS] for sharing in part] for part in zip(*committed, strict=True))
    return [Committed.concatenate(part)[: batch.plan.outputs] for part in kept]


async def triple_test(
    session: ProtocolSession, blocks: list[Polynomials[Committed]], points: Polynomials[GeometricPoints]
) -> None:
    """Abort unless A(ζ)·B(ζ) = C(ζ) in every block, at a random ζ. If C ≠ A·B, that holds for under 2m values of ζ."""
    # An opener caches what it has checked. This one ends with the test, so that it keeps no erased value alive.
    opener = Opener(session)
    zeta = _draw_element(session, "lattice-test", await session.flip_coin(), lambda zeta: zeta not in points.c)

    def at_zeta() -> PedersenShared:
        low, high = points.a.lagrange_weights(zeta), points.c.lagrange_weights(zeta)
        return PedersenShared.concatenate(
            [
                PedersenShared.of(session.party, sharing).row_products(weights, len(weights))
                for part, weights in zip(zip(*blocks, strict=True), (low, low, high), strict=True)
                for sharing in part
            ]
        )

    # The security argument reads a cheater's shares from its hash, so they must be fixed before it sees any others.
    opened = await opener.open_masked(await asyncio.to_thread(at_zeta), commit_first=True)
    await opener.check()

    count = len(blocks)
    if opened[:count] * opened[count : 2 * count] != opened[2 * count :]:
        raise CheckFailed("some party cheated: the polynomial C is not A·B.", check="triple-test")


def _draw_element(session: ProtocolSession, label: str, coin: bytes, is_allowed: Callable[[Vector], bool]) -> Vector:
    """Derive from the coin an element that is uniform among those allowed."""
    candidates = (derived_vector(session.digest(label, attempt), coin, 1) for attempt in itertools.count())
    return next(filter(is_allowed, candidates))
