"""The engine's stock. It comes through the node's public reservation routes, as any other engine's could."""

import asyncio
import time
from typing import Any

import httpx

from triplemint.common.calls import checked, reaching
from triplemint.common.errors import Busy, Conflict, NotFound, StoreDamaged, Unavailable, from_info
from triplemint.common.protocols import item_bytes
from triplemint.common.stock import KINDS, Kind, ProtocolName, Reservation, ReservationRequest

_POLL_SECONDS = 30
_RELEASE_SECONDS = 600


class Supply:
    """One reservation, fetched chunk by chunk as the program needs it."""

    def __init__(self, node: httpx.AsyncClient, name: str, protocol: ProtocolName) -> None:
        self._node = node
        self._path = f"/v1/reservations/{name}"
        self._protocol = protocol
        self._chunks = dict.fromkeys(KINDS, 0)
        self._buffers = {kind: bytearray() for kind in KINDS}

    async def reserve(self, request: ReservationRequest) -> bytes:
        """Wait until the nodes have assigned the stock. Returns the digest of the assignment."""
        wait = {"wait": _POLL_SECONDS}
        answer = await self._call("PUT", json=request.model_dump(), params=wait)
        while (reservation := Reservation.model_validate_json(answer)).state == "waiting":
            answer = await self._call("GET", params=wait)
        if reservation.error is not None:
            raise from_info(reservation.error)
        return bytes.fromhex(reservation.assignment or "")

    async def take(self, kind: Kind, count: int) -> bytes:
        size, buffer = count * item_bytes(self._protocol, kind), self._buffers[kind]
        while len(buffer) < size:
            try:
                buffer += await self._call("POST", "/take", json={"kind": kind, "chunk": self._chunks[kind]})
            except Conflict as refusal:
                detail = f"this party's node no longer holds the computation's stock: {refusal.detail}"
                raise Unavailable(detail, hint="it may have been restarted; submit again.") from None
            self._chunks[kind] += 1
        items = bytes(memoryview(buffer)[:size])
        del buffer[:size]
        return items

    async def release(self) -> None:
        """Spend whatever is left. A node that stays down does the same for itself when it starts."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while time.monotonic() < deadline:
            try:
                await self._call("DELETE")
            except (Unavailable, Busy):
                await asyncio.sleep(1)
                continue
            except (NotFound, StoreDamaged):
                pass
            return

    async def _call(self, method: str, suffix: str = "", **options: Any) -> bytes:
        with reaching("node", self._node.base_url):
            return checked(await self._node.request(method, self._path + suffix, **options)).content
