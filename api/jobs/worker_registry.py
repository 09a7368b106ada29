"""The worker processes of this party. Each keeps a socket open, on which the node announces waiting batches."""

import asyncio
import contextlib
import logging
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import MAX_WORKERS, PeerState
from triplemint.api.jobs.scheduler import Scheduler
from triplemint.common.runtime.tasks import spawn
from triplemint.offline.worker_messages import HEARTBEAT_SECONDS, SILENCE_SECONDS, WorkAvailable

log = logging.getLogger(__name__)


class WorkerRegistry:
    def __init__(self, context: Context, scheduler: Scheduler) -> None:
        self._context = context
        self._scheduler = scheduler
        self._slots: dict[WebSocket, int] = {}

    @property
    def size(self) -> int:
        """How many batches this party's workers can run at a time."""
        return min(sum(self._slots.values()), MAX_WORKERS)

    def reconcile(self) -> None:
        pass

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        return {"worker_slots": self.size}

    async def serve_worker(self, socket: WebSocket, worker: str, slots: int) -> None:
        """Count a worker's `slots` for as long as it sends heartbeats on `socket`."""
        self._slots[socket] = slots
        self._context.changes.notify()
        announcing = spawn(self._announce_work(socket))
        try:
            while (await asyncio.wait_for(socket.receive(), SILENCE_SECONDS))["type"] == "websocket.receive":
                pass
        except TimeoutError:
            # A host that has lost power or its network closes no socket, and its batches would wait out a round.
            log.warning("a worker has been silent for %g s, and is given up", SILENCE_SECONDS)
            self._scheduler.abandon(worker)
        finally:
            announcing.cancel()
            del self._slots[socket]
            self._context.changes.notify()
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await socket.close()

    async def _announce_work(self, socket: WebSocket) -> None:
        folder, scheduler = self._context.folder, self._scheduler
        with contextlib.suppress(WebSocketDisconnect, RuntimeError, ConnectionAbortedError):
            while True:
                wanted = scheduler.wanted > 0
                message = WorkAvailable(cluster=folder.cluster.id.hex(), party=folder.party, wanted=wanted)
                await socket.send_text(message.model_dump_json())
                await self._until_it_changes(wanted)

    async def _until_it_changes(self, wanted: bool) -> None:
        await self._context.changes.until(lambda: (self._scheduler.wanted > 0) != wanted, HEARTBEAT_SECONDS)
