"""Fetches the engine's stock through the node's public reservation routes, as a third-party engine would."""

import asyncio
import time
from typing import Any

import httpx

from triplemint.common.errors import Busy, Conflict, NotFound, StoreDamaged, Unavailable, from_info
from triplemint.common.protocols import item_bytes
from triplemint.common.rest.client import raise_for_problem, translate_transport_errors
from triplemint.common.stock import KINDS, Kind, ProtocolName, Reservation, ReservationRequest
from triplemint.online.backends.interface import ByteQueue

_POLL_SECONDS = 30
_RELEASE_SECONDS = 600


class ReservationClient:
    """One reservation, fetched chunk by chunk as the program needs it."""

    def __init__(self, node: httpx.AsyncClient, name: str, protocol: ProtocolName) -> None:
        self._node = node
        self._path = f"/v1/reservations/{name}"
        self._protocol = protocol
        self._chunks = dict.fromkeys(KINDS, 0)
        self._buffers = {kind: ByteQueue() for kind in KINDS}

    async def reserve(self, request: ReservationRequest) -> bytes:
        """Wait until the nodes have assigned the stock, and return the digest of the assignment."""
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
                buffer.append(await self._call("POST", "/take", json={"kind": kind, "chunk": self._chunks[kind]}))
            except Conflict as refusal:
                detail = f"this party's node no longer holds the computation's stock: {refusal.detail}"
                raise Unavailable(detail, hint="it may have been restarted; submit again.") from None
            self._chunks[kind] += 1
        return buffer.pop(size)

    async def release(self) -> None:
        """Give up whatever is left, which counts as spent. A node that stays down does this itself when it restarts."""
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
        with translate_transport_errors("node", self._node.base_url):
            return raise_for_problem(await self._node.request(method, self._path + suffix, **options)).content
