"""The stock of a live session: a sequence of reservations, used in order."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from triplemint.common.errors import Busy, InsufficientStock
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.protocols import item_bytes
from triplemint.common.stock import CHUNK_ITEMS, KINDS, Kind, ReservationRequest, StockSpec
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import ByteQueue
from triplemint.online.engine.agreement import agree_on_stock
from triplemint.online.live.limits import MAX_RESERVATIONS


class Source(Protocol):
    """One reservation. `ReservationClient` implements this."""

    async def reserve(self, request: ReservationRequest) -> bytes: ...
    async def take(self, kind: Kind, count: int) -> bytes: ...
    async def release(self) -> None: ...


# Waits for a source's assignment, and stops waiting if a peer disconnects.
AwaitAssignment = Callable[[Source, ReservationRequest], Awaitable[bytes]]


class TooManyReservations(Busy):
    """Unlike other `Busy` errors, this one occurs at all parties alike."""


class LiveSessionStock:
    """Buffers up to one chunk of each kind, so that few steps have to wait for the node."""

    def __init__(self, spec: StockSpec, timeout: float, source: Callable[[str], Source]) -> None:
        self.used = dict.fromkeys(KINDS, 0)
        self._spec = spec
        self._timeout = timeout
        self._source = source
        self._buffers = {kind: ByteQueue() for kind in KINDS}
        self._at_node: dict[Source, dict[Kind, int]] = {}

    async def reserve(
        self, session: ProtocolSession, wanted: Mapping[Kind, int], await_assignment: AwaitAssignment
    ) -> dict[Kind, int]:
        """Reserve more stock and return the amounts added. Kinds that the protocol does not use are left out.

        After `InsufficientStock` or `TooManyReservations`, all parties know that nothing was spent, and can continue.
        """
        needs = {kind: wanted[kind] for kind in PROTOCOLS[self._spec.protocol].stock_kinds if wanted.get(kind)}
        if not needs:
            return needs
        if len(self._at_node) >= MAX_RESERVATIONS:
            raise TooManyReservations(
                f"{MAX_RESERVATIONS} reservations are unspent, which is the limit.", hint="spend some."
            )
        name = session.digest("reservation", session.transcript_hash).hex()
        source = self._source(name)
        self._at_node[source] = dict(needs)
        request = ReservationRequest(**self._spec.model_dump(), needs=needs, timeout=self._timeout)
        try:
            assignment = await await_assignment(source, request)
        except InsufficientStock as error:
            del self._at_node[source]
            await agree_on_stock(session, b"")
            error.detail = error.detail.replace(f'"{name}"', "the session")
            error.hint = f"order it, with `triplemint jobs create --protocol {request.protocol} --kind K --count N`."
            raise
        await agree_on_stock(session, assignment)
        for kind in needs:
            await self._fetch(kind, CHUNK_ITEMS)
        return needs

    async def take(self, kind: Kind, count: int) -> bytes:
        size, buffer = count * item_bytes(self._spec.protocol, kind), self._buffers[kind]
        if len(buffer) < size:
            await self._fetch(kind, count)
        assert len(buffer) >= size, "steps are accepted only within the balance"
        self.used[kind] += count
        return buffer.pop(size)

    async def release(self) -> None:
        """Give up all remaining stock, which counts as spent."""
        self._buffers.clear()
        await asyncio.gather(*(source.release() for source in self._at_node))

    async def _fetch(self, kind: Kind, count: int) -> None:
        size, buffer = count * item_bytes(self._spec.protocol, kind), self._buffers[kind]
        for source, left in list(self._at_node.items()):
            while len(buffer) < size and (items := min(CHUNK_ITEMS, left.get(kind, 0))):
                buffer.append(await source.take(kind, items))
                left[kind] -= items
            # The node closes a reservation when it hands over the last of it.
            if not any(left.values()):
                del self._at_node[source]
