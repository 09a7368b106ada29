"""Opening sharings of degree 2t to all, n − 2t at a time, for O(n²) field elements (section 4.1)."""

from triplemint.common.algebra.field import Vector, extrapolate
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.offline.dgkn.degree_check import reconstruct, require_degree, threshold
from triplemint.offline.unauthenticated.pipeline import send_to_all, send_to_each
from triplemint.offline.unauthenticated.slices import cut


async def open_products(session: ProtocolSession, shares: Vector) -> Vector:
    """Open sharings or abort. Whole polynomials are revealed, so the caller must add a fresh mask of degree 2t."""
    n, t = len(session.parties), threshold(len(session.parties))
    width = n - 2 * t

    # Take n − 2t values as a polynomial's at 1 to n − 2t, and extend it to n points, share by share.
    values = cut(shares, width)
    points = values + await offload(len(shares), lambda: extrapolate(values, n - width))

    # Open point i to party i. The n − t ≥ 2t + 1 honest shares fix it.
    received = await send_to_each(session, "point-shares", dict(enumerate(points, 1)))
    mine = await offload(len(shares), lambda: reconstruct(received, 2 * t, "the shares of an opening", "opening"))

    # Each announces its point. The n − t honest points fix the polynomial, so no echo is needed.
    announced = await send_to_all(session, "point", mine)
    await offload(len(shares), lambda: require_degree(announced, width - 1, "the announced values", "announcement"))
    return Vector.concatenate(announced[:width])[: len(shares)]
