"""Making a batch of items without commitments in slices, and packing it for storage."""

from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.mpc.session import ProtocolSession
from triplemint.offline.batch import Batch
from triplemint.offline.unauthenticated.pipeline import take_turns

# How many slices are in progress at once.
CONCURRENT_SLICES = 3


async def in_slices(
    session: ProtocolSession, batch: Batch, size: int, make: Callable[[int], Awaitable[Sequence[Vector]]]
) -> bytes:
    """Make a batch `size` items at a time, so that memory holds only the finished items and a few slices.

    Slices take turns, so `make` must call `pass_turn` between sending and receiving. Returns only once every party has
    reported that all its checks passed.
    """
    outputs, slices = batch.plan.outputs, []
    starts = iter(range(0, outputs, size))

    async def make_slices() -> None:
        for start in starts:
            slices.append(pack_shares(await make(min(size, outputs - start))))
            batch.on_progress(min(len(slices) * size, outputs) / outputs)

    await take_turns(make_slices, CONCURRENT_SLICES)
    await session.exchange("success", b"")
    return b"".join(slices)


def pack_shares(parts: Sequence[Vector]) -> bytes:
    """Pack stock item by item: a ‖ b ‖ c for a triple."""
    return np.stack([np.frombuffer(part.to_bytes(), f"V{ELEMENT_BYTES}") for part in parts], axis=1).tobytes()


def cut(values: Vector, pieces: int) -> list[Vector]:
    """Cut a vector into pieces of one length, padding the end with zeros."""
    length = -(-len(values) // pieces)
    if padding := length * pieces - len(values):
        values = Vector.concatenate([values, Vector.zeros(padding)])
    return [values[k * length : (k + 1) * length] for k in range(pieces)]
