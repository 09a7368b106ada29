"""Fetches the engine's stock through the node's public reservation routes, as a third-party engine would."""

import asyncio
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx

from triplemint.common.errors import Busy, Conflict, NotFound, StoreDamaged, Unavailable, from_info
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.protocols import item_bytes
from triplemint.common.rest.client import raise_for_problem, translate_transport_errors
from triplemint.common.runtime.spill_queue import IN_MEMORY_BYTES, SpillQueue
from triplemint.common.stock import CHUNK_ITEMS, KINDS, Kind, ProtocolName, Reservation, ReservationRequest
from triplemint.common.storage.database import DiskFull
from triplemint.online.backends.interface import ByteQueue
from triplemint.online.memory_estimate import size_text

_POLL_SECONDS = 30
_RELEASE_SECONDS = 600
# Parties that prefetch wait for each other after this many chunks, so that a slow node does not look like a silent one.
_CHUNKS_IN_STEP = 64
_DISK_HINT = "free some space in its folder, where a dgkn run keeps its stock, and submit again."


class ReservationClient:
    """One reservation, fetched chunk by chunk as the program needs it."""

    def __init__(self, node: httpx.AsyncClient, name: str, protocol: ProtocolName) -> None:
        self._node = node
        self._path = f"/v1/reservations/{name}"
        self._protocol = protocol
        self._chunks = dict.fromkeys(KINDS, 0)
        self._buffers = {kind: ByteQueue() for kind in KINDS}
        self._prefetched: dict[Kind, SpillQueue] = {}

    async def reserve(self, request: ReservationRequest) -> bytes:
        """Wait until the nodes have assigned the stock, and return the digest of the assignment."""
        wait = {"wait": _POLL_SECONDS}
        answer = await self._call("PUT", json=request.model_dump(), params=wait)
        while (reservation := Reservation.model_validate_json(answer)).state == "waiting":
            answer = await self._call("GET", params=wait)
        if reservation.error is not None:
            raise from_info(reservation.error)
        return bytes.fromhex(reservation.assignment or "")

    async def prefetch(self, needs: Mapping[Kind, int], folder: Path, session: ProtocolSession) -> None:
        """Fetch all the stock, so that `take` no longer needs the node. A large amount waits on disk in `folder`."""
        for kind, count in needs.items():
            queue = self._prefetched[kind] = SpillQueue(folder)
            for number in range(1, -(-count // CHUNK_ITEMS) + 1):
                queue.append(await self._next_chunk(kind))
                if queue.disk_error:
                    detail = f"the engine of party {session.party} cannot write its stock: {queue.disk_error.strerror}."
                    raise DiskFull(detail, hint=_DISK_HINT, party=session.party)
                if number % _CHUNKS_IN_STEP == 0:
                    await session.confirm()

    async def take(self, kind: Kind, count: int) -> bytes:
        size, buffer = count * item_bytes(self._protocol, kind), self._buffers[kind]
        while len(buffer) < size:
            buffer.append(self._prefetched[kind].popleft() if self._prefetched else await self._next_chunk(kind))
        return buffer.pop(size)

    async def release(self) -> None:
        """Give up whatever is left, which counts as spent. A node that stays down does this itself when it restarts."""
        self._prefetched.clear()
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

    async def _next_chunk(self, kind: Kind) -> bytes:
        try:
            chunk = await self._call("POST", "/take", json={"kind": kind, "chunk": self._chunks[kind]})
        except Conflict as refusal:
            detail = f"this party's node no longer holds the computation's stock: {refusal.detail}"
            raise Unavailable(detail, hint="it may have been restarted; submit again.") from None
        self._chunks[kind] += 1
        return chunk

    async def _call(self, method: str, suffix: str = "", **options: Any) -> bytes:
        with translate_transport_errors("node", self._node.base_url):
            response = raise_for_problem(await self._node.request(method, self._path + suffix, **options))
        # A response and its stream refer to each other, which would keep the chunk until a garbage collection.
        response.stream = httpx.ByteStream(b"")
        return response.content


def require_disk_space(needs: Mapping[Kind, int], protocol: ProtocolName, folder: Path, party: int) -> None:
    """Refuse a run whose stock could not be prefetched, before any of it is spent."""
    needed = sum(max(count * item_bytes(protocol, kind) - IN_MEMORY_BYTES, 0) for kind, count in needs.items())
    if needed and needed > (free := shutil.disk_usage(folder).free):
        detail = f"the run needs {size_text(needed)} of disk space, and party {party} has {size_text(free)}."
        raise DiskFull(f"{detail} No stock was spent.", hint=_DISK_HINT, party=party)
