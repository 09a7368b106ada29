"""A cluster-wide lock on ordering missing stock, so that stock which all parties ask for at once is made only once.

Party 1 grants the lock to one party at a time. It is only advisory: without it, the worst outcome is spare stock.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from triplemint.api.core.context import Context, new_id
from triplemint.api.core.peer_state import LEADER, PeerState

_ACQUIRE_SECONDS = 10.0


class AdvisoryOrderLock:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._local = asyncio.Lock()
        self._request_id: str | None = None
        self._granted_id: str | None = None

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Hold the lock for the block. Proceed without it if party 1 is absent, or does not grant it in time."""
        async with self._local:
            self._request_id = new_id()
            self._context.changes.notify()
            try:
                await self._context.changes.until(self._may_proceed, _ACQUIRE_SECONDS)
                yield
            finally:
                self._request_id = None
                self._context.changes.notify()

    def reconcile(self) -> None:
        if self._context.leads:
            requests = [self._request_id, *(state.wants_turn for state in self._context.peer_states.values())]
            waiting = [request for request in requests if request]
            if self._granted_id not in waiting and (waiting or self._granted_id):
                self._granted_id = waiting[0] if waiting else None
                self._context.changes.notify()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        return {"wants_turn": self._request_id, "turn": self._granted_id}

    def _may_proceed(self) -> bool:
        if self._context.leads:
            return self._granted_id == self._request_id
        leader = self._context.peer_states.get(LEADER)
        return leader is None or leader.turn == self._request_id
