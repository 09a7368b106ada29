"""An operator's request to give up stock. Party 1 answers it with a decision, which every node applies."""

import asyncio
import contextlib
from typing import Any

from pydantic import Field

from triplemint.api.core.context import Context, new_id
from triplemint.api.core.peer_state import LEADER, Discard, PeerState
from triplemint.common.errors import PeerUnreachable, Refused, Timeout, TriplemintError, name_parties
from triplemint.common.stock import Kind, StockSpec
from triplemint.common.storage.database import DiskFull

DECISION_SECONDS = 30.0
_ANNOUNCE_SECONDS = 2.0
_ALL = 10**12
# Unanswered requests are kept on disk, since a decision can arrive after a timeout or a restart.
_MAX_UNANSWERED = 100


class DiscardRequest(StockSpec):
    """Names exactly one pool: stronger pools are left alone."""

    kind: Kind
    count: int = Field(_ALL, strict=True, ge=1, le=_ALL, description="At most so many items. By default, all.")


class Discards:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = asyncio.Lock()
        self.wanted: Discard | None = None
        self._outcome: int | TriplemintError = 0

    @property
    def saved_request(self) -> Discard | None:
        """The current request, once it is on disk. Party 1 must not see it earlier."""
        return self.wanted if self.wanted and self.wanted.ticket in self._unanswered() else None

    async def discard(self, request: DiscardRequest, in_stock: int) -> int:
        """Give up items of the pool, but no more than `in_stock`. Returns how many."""
        context, discarded = self._context, 0
        async with self._lock:
            # One decision covers a limited number of batches.
            while (left := min(request.count, in_stock) - discarded) and (count := await self._ask(request, left)):
                discarded += count
        applied = context.get_meta("applied", 0)
        await context.changes.until(
            lambda: all(state.applied >= applied for state in context.peer_states.values()), _ANNOUNCE_SECONDS
        )
        return discarded

    def requester(self, discard: Discard, tickets: dict[int, str]) -> int:
        """Return the party that party 1's decision names as the requester. Raises `Refused` if that cannot be true."""
        party = self._context.party
        requester = next((each for each in (party, *self._context.peers) if tickets == {each: discard.ticket}), 0)
        if not requester:
            raise Refused("it does not name one party that asked")
        asked = self._unanswered().get(discard.ticket)
        if asked is None and requester == party:
            raise Refused("it answers a request that this party did not make, or that was answered before")
        if asked is not None and (requester, discard) != (party, Discard(**asked)):
            raise Refused("it alters this party's request")
        return requester

    def record_answer(self, discard: Discard) -> None:
        """Mark the request as answered. Call it in the decision's transaction, so that no request is applied twice."""
        unanswered = self._unanswered()
        if unanswered.pop(discard.ticket, None):
            self._context.set_meta("discards asked", unanswered)

    def decided(self, discard: Discard, outcome: int | TriplemintError) -> None:
        """Pass the number of discarded items, or an error, to the caller that is waiting for this request."""
        if self.wanted and self.wanted.ticket == discard.ticket:
            self.wanted, self._outcome = None, outcome

    def reconcile(self) -> None:
        if self.wanted and not self.saved_request:
            requests = [*self._unanswered().items(), (self.wanted.ticket, self.wanted.model_dump())]
            self._context.set_meta("discards asked", dict(requests[-_MAX_UNANSWERED:]))
            self._context.changes.notify()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        # Another peer could copy the ticket into a request of its own, and make an honest party 1 look like a cheater.
        return {"discard": self.saved_request if peer == LEADER else None}

    def _unanswered(self) -> dict[str, dict[str, Any]]:
        """Return this party's requests that await a decision, by ticket, oldest first."""
        return dict(self._context.get_meta("discards asked", {}))

    async def _ask(self, request: DiscardRequest, count: int) -> int:
        context = self._context
        context.db.require_undamaged()
        if absent := context.absent:
            raise context.mesh.incompatibility(*absent) or PeerUnreachable(
                f"stock is discarded at all parties together, and the node of {name_parties(absent)} is not connected.",
                hint="try again when it is.",
                party=absent[0],
            )
        self.wanted = Discard(**request.model_dump(exclude={"count"}), ticket=new_id(), count=count)
        try:
            # On a full disk, a later reconciliation saves the request.
            with contextlib.suppress(DiskFull):
                self.reconcile()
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
