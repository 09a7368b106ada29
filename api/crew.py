"""The worker processes of this party. Each keeps a socket open, by which the node counts it and can call it."""

import asyncio
import contextlib
import logging
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from triplemint.api.context import Context
from triplemint.api.scheduler import Scheduler
from triplemint.api.view import MAX_WORKERS, View
from triplemint.common.tasks import spawn
from triplemint.offline.lease import HEARTBEAT_SECONDS, SILENCE_SECONDS, Call

log = logging.getLogger(__name__)


class Crew:
    def __init__(self, context: Context, scheduler: Scheduler) -> None:
        self._context = context
        self._scheduler = scheduler
        self._slots: dict[WebSocket, int] = {}

    @property
    def size(self) -> int:
        """How many batches this party's workers can run at a time."""
        return min(sum(self._slots.values()), MAX_WORKERS)

    def step(self) -> None:
        pass

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        return {"crew": self.size}

    async def attend(self, socket: WebSocket, worker: str, slots: int) -> None:
        self._slots[socket] = slots
        self._context.changes.notify()
        calling = spawn(self._call(socket))
        try:
            while (await asyncio.wait_for(socket.receive(), SILENCE_SECONDS))["type"] == "websocket.receive":
                pass
        except TimeoutError:
            # A host that has lost power or its network closes no socket, and its batches would wait out a round.
            log.warning("a worker has been silent for %g s, and is given up", SILENCE_SECONDS)
            self._scheduler.abandon(worker)
        finally:
            calling.cancel()
            del self._slots[socket]
            self._context.changes.notify()
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await socket.close()

    async def _call(self, socket: WebSocket) -> None:
        folder, scheduler = self._context.folder, self._scheduler
        with contextlib.suppress(WebSocketDisconnect, RuntimeError, ConnectionAbortedError):
            while True:
                wanted = scheduler.wanted > 0
                call = Call(cluster=folder.cluster.id.hex(), party=folder.party, wanted=wanted)
                await socket.send_text(call.model_dump_json())
                await self._until_it_changes(wanted)

    async def _until_it_changes(self, wanted: bool) -> None:
        await self._context.changes.until(lambda: (self._scheduler.wanted > 0) != wanted, HEARTBEAT_SECONDS)
