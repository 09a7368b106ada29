"""Turns at ordering what is missing, so that stock which all parties ask for at once is made once.

Party 1 gives one party the turn at a time. It is advice only: without a turn, the worst outcome is spare stock.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from triplemint.api.context import Context, new_id
from triplemint.api.view import LEADER, View

_PATIENCE = 10.0


class Turns:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._local = asyncio.Lock()
        self._wanted: str | None = None
        self._granted: str | None = None

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._local:
            self._wanted = new_id()
            self._context.changes.notify()
            try:
                await self._context.changes.until(self._may_go, _PATIENCE)
                yield
            finally:
                self._wanted = None
                self._context.changes.notify()

    def step(self) -> None:
        if self._context.leads:
            tickets = [self._wanted, *(view.wants_turn for view in self._context.views.values())]
            waiting = [ticket for ticket in tickets if ticket]
            if self._granted not in waiting and (waiting or self._granted):
                self._granted = waiting[0] if waiting else None
                self._context.changes.notify()

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        return {"wants_turn": self._wanted, "turn": self._granted}

    def _may_go(self) -> bool:
        if self._context.leads:
            return self._granted == self._wanted
        leader = self._context.views.get(LEADER)
        return leader is None or leader.turn == self._wanted
