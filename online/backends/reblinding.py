"""Packs orlandi sharings for storage, and gives them fresh commitments.

The commitment to a public constant hides nothing. The parties know which rows of a collection are filled, so its
sharings of `valid` and of empty rows start as constants. They must be reblinded, because a transcript holds the
commitments of everything that its run loads, and is shown to outsiders.
"""

from collections.abc import Mapping

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.algebra.group import Points, commit_encoded
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.common.pedersen.commitment_state import CommitmentState
from triplemint.common.pedersen.commitments import Committed, Shares, pack_items, publish, unpack_items
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared
from triplemint.common.stock import SHARING_BYTES
from triplemint.online.compiler.collection_inputs import secret_names


def pack_sharing(secret: PedersenShared) -> bytes:
    """Serialise a sharing. Its commitments and ρ's are derived from those of the stock, so no messages are needed."""
    secret.expr.materialise()
    state, zeros = secret.expr.source, Vector.zeros(len(secret))
    assert isinstance(state, CommitmentState)
    points = (
        state.points
        if state.offset == zeros
        else state.points + Points.from_bytes(commit_encoded(state.offset, zeros, zeros))
    )
    return pack_items([Committed(Shares(secret.values, state.rho1, state.rho2), points.to_bytes())])


async def reblind(session: ProtocolSession, packed: bytes) -> bytes:
    """Add a fresh sharing of zero to a packed sharing. The new commitments are uniform if any party is honest."""
    count = len(packed) // SHARING_BYTES
    (fresh,) = (await publish(session, "blinding", [Shares.blind(Vector.zeros(count))])).sharings
    zeros = PedersenShared.of(session.party, fresh)
    await Opener(session).expect_zero(zeros, "blinding", "a new commitment to a value changes that value")
    old = await offload(count, lambda: PedersenShared.of(session.party, *unpack_items("random", packed)))
    return await offload(count, lambda: pack_sharing(old + zeros))


def has_constants(packed: bytes) -> bool:
    """Return whether any commitment of a packed sharing lacks randomness. All honest parties get the same answer."""
    rho1 = np.frombuffer(packed, np.uint8).reshape(-1, 4, ELEMENT_BYTES)[:, 1]
    return not rho1.any(axis=1).all()


def unblinded_collections(loads: Mapping[str, bytes]) -> set[str]:
    """Return both secret names of each loaded collection that was closed in store format 1, which did not reblind."""
    found = [name.split("/")[1] for name, packed in loads.items() if "/" in name and has_constants(packed)]
    return {secret for collection in found for secret in secret_names(collection)}
