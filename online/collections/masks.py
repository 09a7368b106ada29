"""A row's mask. It is the sum of one part from each party, and each part is derived from the caller's keys.

So two callers never get the same mask, whatever a party has forgotten. A party derives a seed from a key of its own and
the caller's id. The seed expands to the part, and to the randomness of Pedersen commitments to it. The row names the
digest of each party's commitments, which binds that party to the part that the contributor used.
"""

from collections.abc import Sequence

from triplemint.common.commitments import Committed, Committer, Shares, pack_items, publish
from triplemint.common.errors import CheckFailed
from triplemint.common.field import ELEMENT_BYTES, Points, Vector, derived_vector, random_vector, scalar, total
from triplemint.common.labels import DIGEST_BYTES, digest
from triplemint.common.protocols import TRAITS
from triplemint.common.session import THREAD_WORTHY, Session, compute, decode
from triplemint.common.shamir import interpolate, share
from triplemint.online.backends.post import deal, same
from triplemint.online.collections.messages import Row
from triplemint.online.collections.terms import Charter

SEED_BYTES = DIGEST_BYTES


def derive_seed(mask_key: bytes, caller: bytes, attempt: int) -> bytes:
    """`caller` is the caller's id, which covers its keys, the collection and the row."""
    return digest("collection-seed", mask_key, caller, attempt)


def expand_part(charter: Charter, seed: bytes) -> Shares:
    width = charter.terms.width
    elements = derived_vector(digest("collection-part", charter.id), seed, 3 * width)
    return Shares(elements[:width], elements[width : 2 * width], elements[2 * width :])


def part_digest(caller: bytes, party: int, commitments: bytes) -> bytes:
    """It covers the caller and the party, so that nobody can copy a digest now and the commitments at closing."""
    return digest("collection-part-digest", caller, party, commitments)


async def share_masks(session: Session, charter: Charter, rows: Sequence[Row], mask_key: bytes) -> bytes:
    """This party's shares of the rows' masks, end to end, and laid out as stored randoms of the protocol are."""
    if not rows:
        return b""

    def own_parts() -> Shares:
        parts = [expand_part(charter, derive_seed(mask_key, row.caller, row.attempt)) for row in rows]
        return Shares(*map(Vector.concatenate, zip(*((p.values, p.rho1, p.rho2) for p in parts), strict=True)))

    own = await compute(THREAD_WORTHY, own_parts)
    published = await session.exchange("parts", await compute(len(own), lambda: own.commit().to_bytes()))

    def checked() -> Committed:
        size = charter.terms.width * ELEMENT_BYTES
        for party, data in published.items():
            for k, row in enumerate(rows):
                if part_digest(row.caller, party, data[k * size : (k + 1) * size]) != row.parts[party - 1]:
                    detail = f"party {party}'s part of the mask of row {row.row} is not the one that it endorsed."
                    raise CheckFailed(detail, party=party, check="mask")
        return Committed(own, Committer().total(published))

    masks = await compute(THREAD_WORTHY, checked)
    if charter.terms.protocol == "dgkn":
        return (await _to_shamir(session, masks)).to_bytes()
    return await compute(len(masks), lambda: pack_items([masks]))


async def _to_shamir(session: Session, masks: Committed) -> Vector:
    """Each party deals its part, and one random combination of the sums is checked against the commitments.

    The weights are drawn after the dealing. One more dealt element, which is uniform, hides the combination.
    """
    n = len(session.parties)
    t = TRAITS["dgkn"].threshold(n)
    (blinder,) = (await publish(session, "blinder", [Shares.blind(random_vector(1))])).sharings
    parts = Vector.concatenate([masks.shares.values, blinder.shares.values])
    dealt = await deal(session, "part", parts, same(session.parties, len(parts)), lambda values: share(values, t, n))
    shares = total(dealt.values())

    coin = await session.flip_coin()
    drawn = derived_vector(session.digest("parts"), coin, len(masks))
    weights = Vector.concatenate([drawn, scalar(1)])
    rho1 = Vector.concatenate([masks.shares.rho1, blinder.shares.rho1])
    rho2 = Vector.concatenate([masks.shares.rho2, blinder.shares.rho2])
    own = Vector.concatenate([column.dot(weights) for column in (shares, rho1, rho2)])
    received = await session.exchange("combination", own.to_bytes())
    opened = {party: decode(Vector.from_bytes, party, data) for party, data in received.items()}

    polynomial = {party: opened[party][:1] for party in session.parties[: t + 1]}
    if any(interpolate(polynomial, party) != opened[party][:1] for party in session.parties[t + 1 :]):
        raise CheckFailed("some party cheated: the shares of the masks do not fit together.", check="degree")
    rhos, points = total(opened.values())[1:], masks.commitments + blinder.commitments
    expected = await compute(len(masks), lambda: Points.from_bytes(points).vartime_dot(weights))
    if Points.commit(interpolate(polynomial), rhos[:1], rhos[1:]) != expected:
        raise CheckFailed("some party cheated: it shared another part of a mask than it committed to.", check="mask")
    return shares[: len(masks)]
