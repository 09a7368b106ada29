"""A session's stock: one reservation after another, drawn on in order."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from triplemint.common.errors import Busy, InsufficientStock
from triplemint.common.protocols import item_bytes
from triplemint.common.session import Session
from triplemint.common.stock import CHUNK_ITEMS, KINDS, Grade, Kind, ReservationRequest
from triplemint.online.engine.agreement import agree_on_stock
from triplemint.online.live.backends import STOCKED
from triplemint.online.live.limits import MAX_RESERVATIONS


class Source(Protocol):
    """One reservation, as the engine's `Supply` is."""

    async def reserve(self, request: ReservationRequest) -> bytes: ...
    async def take(self, kind: Kind, count: int) -> bytes: ...
    async def release(self) -> None: ...


# Waits for a source's assignment, but not for a peer that has left.
Reserving = Callable[[Source, ReservationRequest], Awaitable[bytes]]


class Overreserved(Busy):
    """Unlike a busy node, this meets all parties alike."""


class Reserves:
    """Up to a chunk of each kind is kept at hand, so that few steps wait for the node."""

    def __init__(self, grade: Grade, timeout: float, source: Callable[[str], Source]) -> None:
        self.used = dict.fromkeys(KINDS, 0)
        self._grade = grade
        self._timeout = timeout
        self._source = source
        self._at_hand = {kind: bytearray() for kind in KINDS}
        self._at_node: dict[Source, dict[Kind, int]] = {}

    async def reserve(self, session: Session, wanted: Mapping[Kind, int], reserving: Reserving) -> dict[Kind, int]:
        """Returns what was added: kinds that the protocol does not spend are left out.

        After `InsufficientStock` or `Overreserved` nothing is spent, all parties know so, and the session can go on.
        """
        needs = {kind: wanted[kind] for kind in STOCKED[self._grade.protocol] if wanted.get(kind)}
        if not needs:
            return needs
        if len(self._at_node) >= MAX_RESERVATIONS:
            raise Overreserved(f"{MAX_RESERVATIONS} reservations are unspent, which is the limit.", hint="spend some.")
        name = session.digest("reservation", session.transcript).hex()
        source = self._source(name)
        self._at_node[source] = dict(needs)
        request = ReservationRequest(**self._grade.model_dump(), needs=needs, timeout=self._timeout)
        try:
            assignment = await reserving(source, request)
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
        size, at_hand = count * item_bytes(self._grade.protocol, kind), self._at_hand[kind]
        if len(at_hand) < size:
            await self._fetch(kind, count)
        assert len(at_hand) >= size, "steps are accepted only within the balance"
        self.used[kind] += count
        items = bytes(memoryview(at_hand)[:size])
        del at_hand[:size]
        return items

    async def release(self) -> None:
        """Spend all that is left."""
        self._at_hand.clear()
        await asyncio.gather(*(source.release() for source in self._at_node))

    async def _fetch(self, kind: Kind, count: int) -> None:
        size, at_hand = count * item_bytes(self._grade.protocol, kind), self._at_hand[kind]
        for source, left in list(self._at_node.items()):
            while len(at_hand) < size and (items := min(CHUNK_ITEMS, left.get(kind, 0))):
                at_hand += await source.take(kind, items)
                left[kind] -= items
            # The node closes a reservation when it hands over the last of it.
            if not any(left.values()):
                del self._at_node[source]
