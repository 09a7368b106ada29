"""Opening sharings of degree 2t to all, n − 2t at a time, for O(n²) field elements (section 4.1)."""

from triplemint.common.field import Vector, extrapolate
from triplemint.common.session import Session, compute
from triplemint.offline.dgkn.polynomials import reconstruct, require_degree, threshold
from triplemint.offline.plain import announce, collect, cut, send_each
from triplemint.offline.turns import pass_turn


async def open_products(session: Session, shares: Vector) -> Vector:
    """The true values, or `CheckFailed`. Whole polynomials are shown, so each must carry a fresh mask of degree 2t."""
    n, t = len(session.parties), threshold(len(session.parties))
    width = n - 2 * t

    # Take n − 2t values as a polynomial's at 1 to n − 2t, and extend it to n points, share by share.
    values = cut(shares, width)
    points = values + await compute(len(shares), lambda: extrapolate(values, n - width))

    # Open point i to party i. The n − t ≥ 2t + 1 honest shares fix it.
    send_each(session, "point-shares", dict(enumerate(points, 1)))
    await pass_turn()
    received = await collect(session, "point-shares", points[session.party - 1])
    mine = await compute(len(shares), lambda: reconstruct(received, 2 * t, "the shares of an opening", "opening"))

    # Each announces its point. The n − t honest points fix the polynomial, so no echo is needed.
    announced = await announce(session, "point", mine)
    await compute(len(shares), lambda: require_degree(announced, width - 1, "the announced values", "announcement"))
    return Vector.concatenate(announced[:width])[: len(shares)]
