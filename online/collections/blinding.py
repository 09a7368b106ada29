"""Fresh commitments for a closed collection, under orlandi.

Which rows are filled is known to the parties, so the sharings of `valid` and of empty rows start as public constants,
whose commitments hide nothing. A transcript holds the commitments of what it loads, and is shown to outsiders.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from triplemint.common.commitments import Shares, pack_items, publish, unpack_items
from triplemint.common.field import ELEMENT_BYTES, Vector
from triplemint.common.opening import Opener
from triplemint.common.session import Session, compute
from triplemint.common.sharing import Shared
from triplemint.common.stock import SHARING_BYTES, ProtocolName
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Backend, Packed, Seat
from triplemint.online.backends.orlandi import Orlandi, committed
from triplemint.online.compiler.collected import secret_names
from triplemint.online.compiler.schedule import Schedule

# The commitments to this many elements fit the room that a run's backlog has beside the program's own traffic.
_REBLINDED_AT_ONCE = 1024


async def reblind(session: Session, packed: bytes) -> bytes:
    """The same values under commitments that are uniform if any party is honest. It adds a fresh sharing of zero."""
    count = len(packed) // SHARING_BYTES
    (fresh,) = (await publish(session, "blinding", [Shares.blind(Vector.zeros(count))])).sharings
    zeros = Shared.of(session.party, fresh)
    await Opener(session).expect_zero(zeros, "blinding", "a new commitment to a value changes that value")
    return await compute(
        count, lambda: pack_items([committed(Shared.of(session.party, *unpack_items("random", packed)) + zeros)])
    )


def has_constants(packed: bytes) -> bool:
    """Whether some element of a packed sharing has a commitment without randomness. Honest parties find the same."""
    rho1 = np.frombuffer(packed, np.uint8).reshape(-1, 4, ELEMENT_BYTES)[:, 1]
    return not rho1.any(axis=1).all()


def unblinded_collections(loads: Mapping[str, bytes]) -> set[str]:
    """The names of both secrets of each loaded collection that was closed in format 1, without fresh commitments."""
    found = [name.split("/")[1] for name, packed in loads.items() if "/" in name and has_constants(packed)]
    return {secret for collection in found for secret in secret_names(collection)}


def backend_for(protocol: ProtocolName) -> Callable[[Schedule, Seat], Backend[Any]]:
    """The back end of a run that has no transcript."""
    return ReblindingOrlandi if protocol == "orlandi" else PROTOCOLS[protocol].start


class ReblindingOrlandi(Orlandi):
    """Commits anew to some loads before the run uses them. The stored secrets themselves do not change."""

    _loaded: deque[bytes]

    async def recover(self, given: Sequence[Packed]) -> list[bytes]:
        recovered = await super().recover(given)
        loads = {load.name: data for load, data in zip(self._schedule.loads, recovered, strict=True)}
        self._loaded = deque(await self._prepare(loads))
        return recovered

    def unpack(self, data: bytes) -> Shared:
        """The interpreter calls this once for each load, in order."""
        return super().unpack(self._loaded.popleft())

    async def _prepare(self, loads: Mapping[str, bytes]) -> list[bytes]:
        """The loads as the run uses them."""
        exposed = self._exposed(loads)
        return [await self._reblind(packed) if name in exposed else packed for name, packed in loads.items()]

    def _exposed(self, loads: Mapping[str, bytes]) -> set[str]:
        """The loads to reblind. What a run stores inherits their commitments, and may enter a later transcript."""
        return unblinded_collections(loads) if self._schedule.stores else set()

    async def _reblind(self, packed: bytes) -> bytes:
        size, session = _REBLINDED_AT_ONCE * SHARING_BYTES, self._opener.session
        return b"".join([await reblind(session, packed[k : k + size]) for k in range(0, len(packed), size)])
