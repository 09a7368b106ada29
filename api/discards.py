"""An operator's request to give up stock. Party 1 answers it with a decision, which every node applies."""

import asyncio
from typing import Any

from pydantic import Field

from triplemint.api.context import Context, new_id
from triplemint.api.view import Discard, View
from triplemint.common.errors import PeerUnreachable, Timeout, TriplemintError, name_parties
from triplemint.common.stock import Grade, Kind

DECISION_SECONDS = 30.0
_ANNOUNCE_SECONDS = 2.0
_MOST = 10**12


class DiscardRequest(Grade):
    """Names exactly one pool: stronger pools are left alone."""

    kind: Kind
    count: int = Field(_MOST, strict=True, ge=1, le=_MOST, description="At most so many items. By default, all.")


class Discards:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = asyncio.Lock()
        self.wanted: Discard | None = None
        self._outcome: int | TriplemintError = 0

    async def discard(self, request: DiscardRequest, available: int) -> int:
        """Give up the pool's oldest items, but no more than `available`. Returns how many."""
        context, discarded = self._context, 0
        async with self._lock:
            # One decision covers a limited number of batches.
            while (left := min(request.count, available) - discarded) and (count := await self._ask(request, left)):
                discarded += count
        applied = context.fact("applied", 0)
        await context.changes.until(
            lambda: all(view.applied >= applied for view in context.views.values()), _ANNOUNCE_SECONDS
        )
        return discarded

    def decided(self, discard: Discard, outcome: int | TriplemintError) -> None:
        if self.wanted and self.wanted.ticket == discard.ticket:
            self.wanted, self._outcome = None, outcome

    def step(self) -> None:
        pass

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        return {"discard": self.wanted}

    async def _ask(self, request: DiscardRequest, count: int) -> int:
        context = self._context
        context.db.require_sound()
        if absent := context.absent:
            raise context.mesh.incompatibility(*absent) or PeerUnreachable(
                f"stock is discarded at all parties together, and the node of {name_parties(absent)} is not connected.",
                hint="try again when it is.",
                party=absent[0],
            )
        self.wanted = Discard(**request.model_dump(exclude={"count"}), ticket=new_id(), count=count)
        context.changes.notify()
        try:
            if not await context.changes.until(lambda: self.wanted is None, DECISION_SECONDS):
                raise context.db.full or Timeout(
                    f"party 1 did not decide on discarding within {DECISION_SECONDS:g} s.",
                    hint="see what is left with `triplemint inventory`, and try again.",
                    party=1,
                )
        finally:
            self.wanted = None
            context.changes.notify()
        if isinstance(self._outcome, TriplemintError):
            raise self._outcome
        return self._outcome
