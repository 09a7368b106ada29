"""An operator's request to give up stock. Party 1 answers it with a decision, which every node applies."""

import asyncio
import contextlib
from typing import Any

from pydantic import Field

from triplemint.api.context import Context, new_id
from triplemint.api.view import LEADER, Discard, View
from triplemint.common.database import DiskFull
from triplemint.common.errors import PeerUnreachable, Refused, Timeout, TriplemintError, name_parties
from triplemint.common.stock import Grade, Kind

DECISION_SECONDS = 30.0
_ANNOUNCE_SECONDS = 2.0
_MOST = 10**12
# Unanswered requests are kept on disk, since a decision can arrive after a timeout or a restart.
_REMEMBERED = 100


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

    @property
    def saved_request(self) -> Discard | None:
        """The current request, once it is on disk. Party 1 must not see it earlier."""
        return self.wanted if self.wanted and self.wanted.ticket in self._unanswered() else None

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

    def asker(self, discard: Discard, tickets: dict[int, str]) -> int:
        """The party that asked, according to party 1's decision. Raises `Refused` if this node knows better."""
        party = self._context.party
        asker = next((each for each in (party, *self._context.peers) if tickets == {each: discard.ticket}), 0)
        if not asker:
            raise Refused("it does not name one party that asked")
        asked = self._unanswered().get(discard.ticket)
        if asked is None and asker == party:
            raise Refused("it answers a request that this party did not make, or that was answered before")
        if asked is not None and (asker, discard) != (party, Discard(**asked)):
            raise Refused("it alters this party's request")
        return asker

    def record_answer(self, discard: Discard) -> None:
        """Call in the transaction that records the decision, so that no request is carried out twice."""
        unanswered = self._unanswered()
        if unanswered.pop(discard.ticket, None):
            self._context.set_fact("discards asked", unanswered)

    def decided(self, discard: Discard, outcome: int | TriplemintError) -> None:
        if self.wanted and self.wanted.ticket == discard.ticket:
            self.wanted, self._outcome = None, outcome

    def step(self) -> None:
        if self.wanted and not self.saved_request:
            requests = [*self._unanswered().items(), (self.wanted.ticket, self.wanted.model_dump())]
            self._context.set_fact("discards asked", dict(requests[-_REMEMBERED:]))
            self._context.changes.notify()

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        # Another peer could copy the ticket into a request of its own, and make an honest party 1 look like a cheater.
        return {"discard": self.saved_request if peer == LEADER else None}

    def _unanswered(self) -> dict[str, dict[str, Any]]:
        """This party's requests that await a decision, by ticket, oldest first."""
        return dict(self._context.fact("discards asked", {}))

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
        try:
            # On a full disk, a later step saves the request.
            with contextlib.suppress(DiskFull):
                self.step()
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
