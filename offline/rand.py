"""Fresh sharings: of random values, and of values that are already shared."""

from collections.abc import Sequence

import numpy as np

from triplemint.common.commitments import Committed, Shares
from triplemint.common.field import derived_vector, random_vector
from triplemint.common.opening import Opener
from triplemint.common.session import Session
from triplemint.common.sharing import Shared
from triplemint.offline.phases import begin
from triplemint.offline.publishing import publish


async def rand(session: Session, count: int) -> Committed:
    """Rand: each party draws its shares, and publishes its commitments to them."""
    return (await publish(session, "rand", [Shares.blind(random_vector(count))])).sharings[0]


async def verified_rand(opener: Opener, count: int) -> Committed:
    """Rand, with proof that every party can open what it committed to: one masked random combination is opened."""
    session = opener.session
    drawn = await rand(session, count + 1)
    kept, mask = drawn[:count], drawn[count:]

    weights = derived_vector(session.digest("rand-weights"), session.transcript, count)
    combination = (Shared.of(session.party, kept) * weights).fold(np.zeros(count, np.int64), 1)
    await opener.open_masked(combination + Shared.of(session.party, mask))
    await opener.check()

    return kept


async def recommit(opener: Opener, sharings: Sequence[Shared]) -> list[Committed]:
    """The same shares under fresh commitments, which is far cheaper than deriving theirs. Checks all openings too."""
    begin("finish")
    session = opener.session
    fresh = (await publish(session, "outputs", [Shares.blind(sharing.values) for sharing in sharings])).sharings

    differences = [Shared.of(session.party, new) - old for new, old in zip(fresh, sharings, strict=True)]
    await opener.expect_zero(Shared.concatenate(differences), "outputs", "a fresh commitment is to another value")

    return fresh
