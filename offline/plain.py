"""What the protocols share whose stock is bare field elements: slices, messages, bits and the stored layout."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import numpy as np

from triplemint.common.errors import CheckFailed
from triplemint.common.field import ELEMENT_BYTES, P, Vector, scalar
from triplemint.common.session import Session, compute, decode
from triplemint.offline.batch import Batch

HALF = scalar((P + 1) // 2)


async def in_slices(
    session: Session, batch: Batch, size: int, make: Callable[[int], Awaitable[Sequence[Vector]]]
) -> bytes:
    """A batch's packed items, made `size` at a time so that only they grow with the batch.

    Returns only once every party has reported that all its checks passed.
    """
    outputs, slices = batch.plan.outputs, []
    for start in range(0, outputs, size):
        slices.append(pack_shares(await make(min(size, outputs - start))))
        batch.on_progress(min(start + size, outputs) / outputs)
    await session.exchange("success", b"")
    return b"".join(slices)


def pack_shares(parts: Sequence[Vector]) -> bytes:
    """Stock as bytes, item by item: a ‖ b ‖ c for a triple."""
    return np.stack([np.frombuffer(part.to_bytes(), f"V{ELEMENT_BYTES}") for part in parts], axis=1).tobytes()


def send_each(session: Session, kind: str, vectors: Mapping[int, Vector]) -> None:
    """Send each peer in `vectors` its own."""
    for party, values in vectors.items():
        if party != session.party:
            session.channel.send(party, kind, values.to_bytes())


async def collect(session: Session, kind: str, own: Vector) -> list[Vector]:
    """A vector as long as `own` from every party, in party order."""
    size = len(own) * ELEMENT_BYTES
    return [
        own
        if party == session.party
        else decode(Vector.from_bytes, party, await session.channel.receive(party, kind, size))
        for party in session.parties
    ]


async def announce(session: Session, kind: str, own: Vector) -> list[Vector]:
    """Everyone sends a vector to all. It is no broadcast: a corrupt party may tell each peer something else."""
    payload = own.to_bytes()
    for peer in session.peers:
        session.channel.send(peer, kind, payload)
    return await collect(session, kind, own)


async def half_signs(a: Vector, squares: Vector) -> Vector:
    """Shares of a/(2√(a²)), which is ±1/2. Adding 1/2 makes a uniform bit, of which the public a² shows nothing."""

    def divide() -> Vector:
        try:
            roots = squares.vartime_sqrt()
        except ValueError:
            raise CheckFailed("a value that was opened as a square is none.", check="bit") from None
        inverses = roots.inverse()
        if roots * inverses != Vector.zeros(len(a)) + scalar(1):
            raise CheckFailed("a random value is zero, which chance cannot explain.", check="bit")
        return a * inverses * HALF

    return await compute(len(a) * 256, divide)
