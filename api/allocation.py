"""Which items a reservation gets, or are discarded.

Party 1 decides, in numbered decisions, and every node checks and applies them in order.
A node that missed some decisions gets them when it returns, and spends their items too, so inventories stay equal.
"""

import logging
import time
from collections import deque
from typing import Any

from triplemint.api.context import Context
from triplemint.api.discards import Discards
from triplemint.api.echoes import Echoes
from triplemint.api.reservations import Grant, Holding, ReservationRecord, Reservations
from triplemint.api.stock_store import StockStore
from triplemint.api.view import LEADER, PAGE, Decision, Discard, Range, View
from triplemint.common.database import DiskFull
from triplemint.common.errors import InsufficientStock, Refused, TriplemintError
from triplemint.common.labels import digest
from triplemint.common.stock import KINDS

_REFUSAL_HINT = "party 1 is faulty or cheating; ask its operator."
# Every decision costs every node a write, so a peer gets at most one empty discard in this time.
_EMPTY_DISCARD_SECONDS = 1.0

log = logging.getLogger(__name__)


class Allocation:
    def __init__(
        self, context: Context, stock: StockStore, reservations: Reservations, echoes: Echoes, discards: Discards
    ) -> None:
        self._context = context
        self._db = context.db
        self._stock = stock
        self._reservations = reservations
        self._echoes = echoes
        self._discards = discards
        self._next_empty_discard: dict[int, float] = {}

    @property
    def _applied(self) -> int:
        number: int = self._context.fact("applied", 0)
        return number

    def step(self) -> None:
        # Any one peer may know that this store has gone back in time, so hand nothing out before hearing from all.
        if not self._context.absent:
            if self._context.leads:
                self._decide_discards()
                self._decide()
            else:
                self._follow()

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        rows = self._db.execute(
            "SELECT document FROM decisions WHERE number > ? ORDER BY number LIMIT ?", theirs.applied, PAGE
        )
        decisions = [Decision.model_validate_json(document) for (document,) in rows]
        return {"applied": self._applied, "decisions": decisions}

    def reset(self) -> None:
        self._db.execute("DELETE FROM decisions")
        self._context.set_fact("applied", 0)
        self._context.set_fact("discards answered", {})
        self._echoes.reset()

    def _decide(self) -> None:
        views = self._context.views
        for wish in self._reservations.wishes():
            tickets = {LEADER: wish.ticket, **self._reservations.matches(wish)}
            record = self._reservations.by_ticket(wish.ticket) if len(tickets) > len(views) else None
            if record is None or self._answered(tickets):
                continue
            ranges = {kind: self._stock.choose(record.request, kind, count) for kind, count in record.needs.items()}
            found = {kind: sum(map(len, ranges[kind])) for kind in KINDS}
            if found == record.needs:
                self._apply(Decision(number=self._applied + 1, tickets=tickets, ranges=ranges))
            else:
                available = {kind: self._stock.available(record.request, kind) for kind in KINDS}
                self._apply(Decision(number=self._applied + 1, tickets=tickets, shortage=available))

    def _decide_discards(self) -> None:
        if own := self._discards.saved_request:
            self._answer_discard(LEADER, own, self._stock.choose_to_discard(own))
        for peer, view in self._context.views.items():
            # A peer goes on showing its request until the decision on it has arrived.
            answered = self._context.fact("discards answered", {}).get(str(peer))
            if view.discard and view.discard.ticket != answered and view.applied <= self._applied:
                if ranges := self._stock.choose_to_discard(view.discard):
                    self._answer_discard(peer, view.discard, ranges)
                elif time.monotonic() >= self._next_empty_discard.get(peer, 0.0):
                    self._next_empty_discard[peer] = time.monotonic() + _EMPTY_DISCARD_SECONDS
                    self._answer_discard(peer, view.discard, [])

    def _answer_discard(self, asker: int, discard: Discard, ranges: list[Range]) -> None:
        tickets = {asker: discard.ticket}
        self._apply(Decision(number=self._applied + 1, tickets=tickets, ranges={discard.kind: ranges}, discard=discard))

    def _answered(self, tickets: dict[int, str]) -> bool:
        """Whether a peer still shows a wish only because an earlier decision on it has not reached it."""
        return any(
            decision.tickets.get(peer) == tickets[peer]
            for peer, view in self._context.views.items()
            for decision in self.describe(peer, view)["decisions"]
        )

    def _follow(self) -> None:
        for decision in self._context.views[LEADER].decisions:
            if decision.number == self._applied + 1:
                named = {items.batch for ranges in decision.ranges.values() for items in ranges}
                if any(batch.id in named for batch in self._stock.pending()):
                    # Party 1 has that batch's signatures, and is about to pass them on.
                    return
                self._apply(decision)

    def _apply(self, decision: Decision) -> None:
        """All kinds in one transaction: a decision that is refused moves nothing."""
        if decision.discard:
            self._discard(decision, decision.discard)
            return
        record = self._reservations.by_ticket(decision.tickets.get(self._context.party, ""))
        if record is None or record.decided:
            log.warning("party 1 sent a decision on no request of this node")
            self._record(decision)
            self._context.changes.notify()
            return
        try:
            self._reservations.announce(*self._write(record, decision))
            self._context.changes.notify()
        except DiskFull as trouble:
            # The engine learns the cause at once. The decision is applied when there is room.
            if record.state == "waiting":
                self._reservations.close(record.name, trouble)
            raise

    def _discard(self, decision: Decision, discard: Discard) -> None:
        """The items are spent like any others, but nobody is given them."""
        ranges = decision.ranges.get(discard.kind, [])
        try:
            with self._db.transaction():
                asker = self._discards.asker(discard, decision.tickets)
                self._stock.discard(discard, ranges)
                self._record(decision)
        except Refused as reason:
            detail = f"party {self._context.party} refused party 1's choice of stock to discard: {reason.detail}."
            self._record(decision)
            log.warning(detail)
            self._discards.decided(discard, Refused(detail, hint=_REFUSAL_HINT, party=LEADER))
        else:
            if count := sum(map(len, ranges)):
                what = f"{count} {discard.protocol} {discard.kind}s"
                if asker == self._context.party:
                    log.info("discarded %s, as this party asked", what)
                elif LEADER in (self._context.party, asker):
                    log.warning("discarded %s, as party %d asked", what, asker)
                else:
                    log.warning("discarded %s: party 1 says that party %d asked", what, asker)
            self._reservations.erasure.discarded({items.batch for items in ranges})
            self._discards.decided(discard, count)
        self._context.changes.notify()

    def _write(self, record: ReservationRecord, decision: Decision) -> tuple[ReservationRecord, Grant | None]:
        holding: Holding = {}
        try:
            with self._db.transaction():
                outcome = _shortage(record, decision) if decision.shortage else self._assign(record, decision, holding)
                grant = (
                    Grant(decision.number, outcome, holding, self._echoes.others) if isinstance(outcome, str) else None
                )
                self._record(decision, grant.assignment if grant else None)
                return self._reservations.write_decision(record, outcome), grant
        except Refused as reason:
            detail = f"party {self._context.party} refused party 1's assignment of stock: {reason.detail}."
            log.warning(detail)
            with self._db.transaction():
                self._record(decision)
                return self._reservations.write_decision(
                    record, Refused(detail, hint=_REFUSAL_HINT, party=LEADER)
                ), None

    def _assign(self, record: ReservationRecord, decision: Decision, holding: Holding) -> str:
        # With the request, or party 1 could have one decision answer different requests at different nodes.
        fields: list[bytes | str | int] = [self._context.folder.cluster.id, record.name, record.wish.terms]
        fields.append(decision.model_dump_json())
        for kind, count in record.needs.items():
            ranges = decision.ranges.get(kind, [])
            holding[kind] = deque()
            for items in ranges:
                batch = self._stock.assign(record.request, kind, items)
                holding[kind].append((batch.pool, items))
                fields.append(batch.statement)
            if sum(map(len, ranges)) != count:
                raise Refused("it has another number of items than was asked for")
        return digest("assignment", *fields).hex()

    def _record(self, decision: Decision, assignment: str | None = None) -> None:
        with self._db.transaction():
            self._echoes.record(decision.number, assignment)
            self._context.set_fact("applied", decision.number)
            self._context.advance_clock()
            if decision.discard:
                self._discards.record_answer(decision.discard)
            if self._context.leads:
                if decision.discard:
                    answered = {str(asker): ticket for asker, ticket in decision.tickets.items()}
                    self._context.set_fact("discards answered", self._context.fact("discards answered", {}) | answered)
                everywhere = min(view.applied for view in self._context.views.values())
                self._db.execute("DELETE FROM decisions WHERE number <= ?", everywhere)
                self._db.execute("INSERT INTO decisions VALUES (?, ?)", decision.number, decision.model_dump_json())


def _shortage(record: ReservationRecord, decision: Decision) -> TriplemintError:
    request, needs = record.request, record.needs
    available = {kind: decision.shortage.get(kind, 0) for kind in KINDS}
    short = [kind for kind in KINDS if available[kind] < needs[kind]] or [kind for kind in KINDS if needs[kind]]
    grade = f"{'insecure ' if request.insecure else ''}{request.protocol}"
    lacks = "; ".join(
        f"it needs {needs[kind]:,} {grade} {kind}s at security {request.security}, "
        f"and {available[kind]:,} are available"
        for kind in short
    )
    return InsufficientStock(
        f'not enough stock for "{record.name}": {lacks}.',
        hint="triplemint jobs create --for PROGRAM.py --wait",
        needed=needs,
        available=available,
    )
