"""Derives a row's mask. It is the sum of one part from each party, and each part depends on the contributor's keys.

So two sets of keys never get the same mask, even if a party has lost state. A party derives a seed from its own secret
key and the id of the contributor's keys. The seed expands to the part, and to the randomness of Pedersen commitments to
it. The row holds a digest of each party's commitments, which binds that party to the part that the contributor used.
"""

from collections.abc import Sequence
from typing import Any

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector, derived_vector
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.hashing import DIGEST_BYTES, digest
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, ProtocolSession, offload
from triplemint.common.pedersen.commitments import Committed, Shares, add_commitments
from triplemint.online.backends.interface import Backend
from triplemint.online.collections.messages import Row
from triplemint.online.collections.terms import Manifest

SEED_BYTES = DIGEST_BYTES


def derive_seed(mask_key: bytes, keys_id: bytes, attempt: int) -> bytes:
    """Derive a party's seed. `keys_id` covers the contributor's keys, the collection and the row."""
    return digest("collection-seed", mask_key, keys_id, attempt)


def expand_part(manifest: Manifest, seed: bytes) -> Shares:
    """Expand a seed to one party's part of a mask, with the randomness of its commitments."""
    width = manifest.terms.width
    elements = derived_vector(digest("collection-part", manifest.id), seed, 3 * width)
    return Shares(elements[:width], elements[width : 2 * width], elements[2 * width :])


def part_digest(keys_id: bytes, party: int, commitments: bytes) -> bytes:
    """Hash a part's commitments with the keys and the party, so that nobody can copy a digest and later its opening."""
    return digest("collection-part-digest", keys_id, party, commitments)


async def share_masks(
    session: ProtocolSession, manifest: Manifest, rows: Sequence[Row], mask_key: bytes, backend: Backend[Any]
) -> bytes:
    """Return this party's packed shares of the rows' masks, concatenated. Abort if a party uses another part."""
    if not rows:
        return b""

    def own_parts() -> Shares:
        parts = [expand_part(manifest, derive_seed(mask_key, row.caller, row.attempt)) for row in rows]
        return Shares(*map(Vector.concatenate, zip(*((p.values, p.rho1, p.rho2) for p in parts), strict=True)))

    own = await offload(OFFLOAD_THRESHOLD, own_parts)
    published = await session.exchange("parts", await offload(len(own), lambda: own.commit().to_bytes()))

    def checked() -> Committed:
        size = manifest.terms.width * ELEMENT_BYTES
        for party, data in published.items():
            for k, row in enumerate(rows):
                if part_digest(row.caller, party, data[k * size : (k + 1) * size]) != row.parts[party - 1]:
                    detail = f"party {party}'s part of the mask of row {row.row} is not the one that it endorsed."
                    raise CheckFailed(detail, party=party, check="mask")
        return Committed(own, add_commitments(published))

    return await backend.import_committed(await offload(OFFLOAD_THRESHOLD, checked))
