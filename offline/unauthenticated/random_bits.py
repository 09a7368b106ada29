"""Random bits from a random [a] and the public a². a/√(a²) is 1 or −1 with equal chance, and a² hides which."""

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, P, Vector, scalar
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.offline.unauthenticated.pipeline import send_to_all
from triplemint.offline.unauthenticated.slices import cut

HALF = scalar((P + 1) // 2)


async def half_signs(session: ProtocolSession, a: Vector, squares: Vector) -> Vector:
    """Return shares of ±1/2. The caller adds the public 1/2, in the way that its kind of sharing requires.

    A root costs 300 products and its check two, so each party takes 1/n of the roots, and checks all the others.
    """
    piece = cut(squares, len(session.parties))[session.party - 1]
    mine = await offload(len(piece) * 256, lambda: _inverse_roots(piece))
    roots = Vector.concatenate(await send_to_all(session, "roots", mine))[: len(a)]

    if roots * roots * squares != Vector.zeros(len(a)) + scalar(1):
        raise CheckFailed("an announced value is no inverse root of its square.", check="root")
    # Given the choice, a party could send each peer another root, and their shares would fit no bit.
    if (np.frombuffer(roots.to_bytes(), np.uint8)[::ELEMENT_BYTES] & 1).any():
        raise CheckFailed("an announced root is not the even one of the two.", check="root-sign")

    return a * roots * HALF


def _inverse_roots(squares: Vector) -> Vector:
    try:
        return squares.inverse().vartime_sqrt()
    except ValueError:
        raise CheckFailed("a value that was opened as a square is not a square.", check="square") from None
