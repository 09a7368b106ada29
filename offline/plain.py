"""What the protocols share whose stock is bare field elements: slices, messages and the stored layout."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import numpy as np

from triplemint.common.field import ELEMENT_BYTES, Vector
from triplemint.common.session import Session, decode
from triplemint.offline.batch import Batch
from triplemint.offline.turns import pass_turn, take_turns

# Slices under way at once.
STRANDS = 3


async def in_slices(
    session: Session, batch: Batch, size: int, make: Callable[[int], Awaitable[Sequence[Vector]]]
) -> bytes:
    """A batch's packed items, made `size` at a time so that only they grow with the batch.

    Slices take turns, so `make` must call `pass_turn` between sending and receiving. Returns only once every party has
    reported that all its checks passed.
    """
    outputs, slices = batch.plan.outputs, []
    starts = iter(range(0, outputs, size))

    async def strand() -> None:
        for start in starts:
            slices.append(pack_shares(await make(min(size, outputs - start))))
            batch.on_progress(min(len(slices) * size, outputs) / outputs)

    await take_turns(strand, STRANDS)
    await session.exchange("success", b"")
    return b"".join(slices)


def pack_shares(parts: Sequence[Vector]) -> bytes:
    """Stock as bytes, item by item: a ‖ b ‖ c for a triple."""
    return np.stack([np.frombuffer(part.to_bytes(), f"V{ELEMENT_BYTES}") for part in parts], axis=1).tobytes()


def cut(values: Vector, pieces: int) -> list[Vector]:
    """Pieces of one length, the last ones filled up with zeros."""
    length = -(-len(values) // pieces)
    if padding := length * pieces - len(values):
        values = Vector.concatenate([values, Vector.zeros(padding)])
    return [values[k * length : (k + 1) * length] for k in range(pieces)]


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
    await pass_turn()
    return await collect(session, kind, own)
