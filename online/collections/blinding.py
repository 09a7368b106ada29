"""Fresh commitments for a closed collection, under orlandi.

Which rows are filled is known to the parties, so the sharings of `valid` and of empty rows start as public constants,
whose commitments hide nothing. A transcript holds the commitments of what it loads, and is shown to outsiders.
"""

from triplemint.common.commitments import Shares, pack_items, publish, unpack_items
from triplemint.common.field import Vector, integers
from triplemint.common.opening import Opener
from triplemint.common.session import Session, compute
from triplemint.common.sharing import Shared
from triplemint.common.stock import SHARING_BYTES
from triplemint.online.backends.orlandi import committed


async def reblind(session: Session, packed: bytes) -> bytes:
    """The same values under commitments that are uniform if any party is honest. It adds a fresh sharing of zero."""
    count = len(packed) // SHARING_BYTES
    (fresh,) = (await publish(session, "blinding", [Shares.blind(Vector.zeros(count))])).sharings
    zeros = Shared.of(session.party, fresh)
    await Opener(session).expect_zero(zeros, "blinding", "a new commitment to a collection's row changes its value")
    return await compute(
        count, lambda: pack_items([committed(Shared.of(session.party, *unpack_items("random", packed)) + zeros)])
    )


def has_constants(packed: bytes) -> bool:
    """Whether some element of a packed sharing has a commitment without randomness. Honest parties find the same."""
    return 0 in integers(unpack_items("random", packed)[0].shares.rho1)
