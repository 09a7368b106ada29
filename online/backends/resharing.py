"""Verifiable conversion of a committed additive sharing to a Shamir sharing, which dgkn uses for collection masks."""

from triplemint.common.algebra.field import Vector, derived_vector, random_vector, scalar, total
from triplemint.common.algebra.group import Bases, Points
from triplemint.common.algebra.shamir import interpolate, share
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.collectives import deal, same
from triplemint.common.mpc.session import ProtocolSession, decode, offload
from triplemint.common.pedersen.commitments import Committed, Shares, publish


async def to_shamir(session: ProtocolSession, masks: Committed, t: int) -> Vector:
    """Return this party's Shamir shares, of degree t, of the committed `masks`.

    Each party deals its additive part, and one random combination of the sums is checked against the commitments. The
    weights are drawn after the dealing. One extra dealt element, which is uniform, hides the combination.
    """
    n = len(session.parties)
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
    expected = await offload(len(masks), lambda: Bases.from_bytes(points).vartime_dot(weights))
    if Points.commit(interpolate(polynomial), rhos[:1], rhos[1:]) != expected:
        raise CheckFailed("some party cheated: it shared another part of a mask than it committed to.", check="mask")
    return shares[: len(masks)]
