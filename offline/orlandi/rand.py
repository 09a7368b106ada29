"""Fresh sharings: of random values, and of values that are already shared."""

from collections.abc import Sequence

import numpy as np

from triplemint.common.algebra.field import derived_vector, random_vector
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import Committed, Shares, publish
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared
from triplemint.offline.profiling import begin


async def rand(session: ProtocolSession, count: int) -> Committed:
    """Rand: each party draws its shares, and publishes its commitments to them."""
    return (await publish(session, "rand", [Shares.blind(random_vector(count))])).sharings[0]


async def verified_rand(opener: Opener, count: int) -> Committed:
    """Rand, with proof that every party can open what it committed to: one masked random combination is opened."""
    session = opener.session
    drawn = await rand(session, count + 1)
    kept, mask = drawn[:count], drawn[count:]

    weights = derived_vector(session.digest("rand-weights"), session.transcript_hash, count)
    combination = (PedersenShared.of(session.party, kept) * weights).scatter_add(np.zeros(count, np.int64), 1)
    await opener.open_masked(combination + PedersenShared.of(session.party, mask))
    await opener.check()

    return kept


async def recommit(opener: Opener, sharings: Sequence[PedersenShared]) -> list[Committed]:
    """Commit afresh to the same shares, which is far cheaper than deriving their commitments. Checks all openings."""
    begin("finish")
    session = opener.session
    fresh = (await publish(session, "outputs", [Shares.blind(sharing.values) for sharing in sharings])).sharings

    differences = [PedersenShared.of(session.party, new) - old for new, old in zip(fresh, sharings, strict=True)]
    await opener.expect_zero(
        PedersenShared.concatenate(differences), "outputs", "a fresh commitment is to another value"
    )

    return fresh
