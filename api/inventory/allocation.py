"""Decide which items a reservation gets, and which items are discarded.

Party 1 issues numbered decisions, and every node checks them and applies them in order. A node that missed some
decisions gets them when it returns, and spends their items too, so the inventories stay equal.
"""

import logging
import time
from collections import deque
from typing import Any

from triplemint.api.core.context import Context
from triplemint.api.core.generator_choices import GeneratorChoices
from triplemint.api.core.peer_state import LEADER, PAGE, Decision, Discard, PeerState, Range
from triplemint.api.inventory.assignment_check import AssignmentCrossCheck
from triplemint.api.inventory.discards import Discards
from triplemint.api.inventory.reservations import Grant, Holding, ReservationRecord, Reservations
from triplemint.api.inventory.store import StockStore, StoredBatch
from triplemint.common.errors import InsufficientStock, Refused, TriplemintError, name_parties
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.policy import generator_refusal
from triplemint.common.stock import KINDS, Kind
from triplemint.common.storage.database import DiskFull

_REFUSAL_HINT = "party 1 is faulty or cheating; ask its operator."
# Every decision costs every node a write, so a peer gets at most one empty discard in this time.
_EMPTY_DISCARD_SECONDS = 1.0

log = logging.getLogger(__name__)


class Allocation:
    def __init__(
        self,
        context: Context,
        stock: StockStore,
        reservations: Reservations,
        cross_check: AssignmentCrossCheck,
        discards: Discards,
        choices: GeneratorChoices,
    ) -> None:
        self._context = context
        self._db = context.db
        self._stock = stock
        self._reservations = reservations
        self._cross_check = cross_check
        self._discards = discards
        self._choices = choices
        self._next_empty_discard: dict[int, float] = {}

    @property
    def _applied(self) -> int:
        number: int = self._context.get_meta("applied", 0)
        return number

    def reconcile(self) -> None:
        # Any one peer may know that this store was rolled back, so assign nothing until all peers are connected.
        if not self._context.absent:
            if self._context.leads:
                self._decide_discards()
                self._decide()
            else:
                self._follow()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        rows = self._db.execute(
            "SELECT document FROM decisions WHERE number > ? ORDER BY number LIMIT ?", theirs.applied, PAGE
        )
        decisions = [Decision.model_validate_json(document) for (document,) in rows]
        return {"applied": self._applied, "decisions": decisions}

    def reset(self) -> None:
        self._db.execute("DELETE FROM decisions")
        self._context.set_meta("applied", 0)
        self._context.set_meta("discards answered", {})
        self._cross_check.reset()

    def _decide(self) -> None:
        peer_states = self._context.peer_states
        for pending in self._reservations.undecided():
            tickets = {LEADER: pending.ticket, **self._reservations.matches(pending)}
            record = self._reservations.by_ticket(pending.ticket) if len(tickets) > len(peer_states) else None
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
        for peer, state in self._context.peer_states.items():
            # A peer goes on showing its request until the decision on it has arrived.
            answered = self._context.get_meta("discards answered", {}).get(str(peer))
            if state.discard and state.discard.ticket != answered and state.applied <= self._applied:
                if ranges := self._stock.choose_to_discard(state.discard):
                    self._answer_discard(peer, state.discard, ranges)
                elif time.monotonic() >= self._next_empty_discard.get(peer, 0.0):
                    self._next_empty_discard[peer] = time.monotonic() + _EMPTY_DISCARD_SECONDS
                    self._answer_discard(peer, state.discard, [])

    def _answer_discard(self, requester: int, discard: Discard, ranges: list[Range]) -> None:
        tickets = {requester: discard.ticket}
        self._apply(Decision(number=self._applied + 1, tickets=tickets, ranges={discard.kind: ranges}, discard=discard))

    def _answered(self, tickets: dict[int, str]) -> bool:
        """Return whether a peer still lists its reservation only because an earlier decision has not reached it."""
        return any(
            decision.tickets.get(peer) == tickets[peer]
            for peer, state in self._context.peer_states.items()
            for decision in self.state_for(peer, state)["decisions"]
        )

    def _follow(self) -> None:
        """Apply party 1's new decisions, in order."""
        for decision in self._context.peer_states[LEADER].decisions:
            if decision.number == self._applied + 1:
                named = {items.batch for ranges in decision.ranges.values() for items in ranges}
                if any(batch.id in named for batch in self._stock.pending()):
                    # Party 1 has that batch's signatures, and is about to pass them on.
                    return
                self._apply(decision)

    def _apply(self, decision: Decision) -> None:
        """Apply a decision. All kinds share one transaction, so a refused decision changes no stock."""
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
            self._reservations.announce(*self._commit_decision(record, decision))
            self._context.changes.notify()
        except DiskFull as disk_full:
            # The engine learns the cause at once. The decision is applied when there is room.
            if record.state == "waiting":
                self._reservations.close(record.name, disk_full)
            raise

    def _discard(self, decision: Decision, discard: Discard) -> None:
        """Apply a decision to discard. The items are spent like any others, but nobody receives them."""
        ranges = decision.ranges.get(discard.kind, [])
        try:
            with self._db.transaction():
                requester = self._discards.requester(discard, decision.tickets)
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
                if requester == self._context.party:
                    log.info("discarded %s, as this party asked", what)
                elif LEADER in (self._context.party, requester):
                    log.warning("discarded %s, as party %d asked", what, requester)
                else:
                    log.warning("discarded %s: party 1 says that party %d asked", what, requester)
            self._reservations.deleter.discarded({items.batch for items in ranges})
            self._discards.decided(discard, count)
        self._context.changes.notify()

    def _commit_decision(self, record: ReservationRecord, decision: Decision) -> tuple[ReservationRecord, Grant | None]:
        holding: Holding = {}
        try:
            with self._db.transaction():
                outcome = (
                    self._shortage(record, decision) if decision.shortage else self._assign(record, decision, holding)
                )
                grant = (
                    Grant(decision.number, outcome, holding, self._cross_check.others)
                    if isinstance(outcome, str)
                    else None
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
        """Spend the decision's items and add them to `holding`. Return the digest that the nodes compare."""
        # The digest covers the request. Otherwise one decision could answer different requests at different nodes.
        fields: list[bytes | str | int] = [self._context.folder.cluster.id, record.name, record.pending.terms]
        fields.append(decision.model_dump_json())
        for kind, count in record.needs.items():
            ranges = decision.ranges.get(kind, [])
            holding[kind] = deque()
            for items in ranges:
                batch = self._stock.assign(record.request, kind, items)
                self._require_consent(record, batch)
                holding[kind].append((batch.pool, items))
                fields.append(batch.statement)
            if sum(map(len, ranges)) != count:
                raise Refused("it has another number of items than was asked for")
        return digest("assignment", *fields).hex()

    def _require_consent(self, record: ReservationRecord, batch: StoredBatch) -> None:
        """Refuse to hand this party's engine stock of a generator that the party has not chosen.

        An honest party 1 may have decided just before this node restarted with another setting. That restart ended the
        reservation, so its items are erased unused. Refusing them would leave the inventories unequal.
        """
        if record.state == "waiting" and generator_refusal(self._context.folder, batch.generator):
            raise Refused(
                "it names stock of the generator lattice, which this party's setting generator does not choose"
            )

    def _shortage(self, record: ReservationRecord, decision: Decision) -> TriplemintError:
        pools = self._stock.withheld().items()
        withheld = {kind: sum(count for pool, count in pools if pool.serves(record.request, kind)) for kind in KINDS}
        return _shortage_error(record, decision, withheld, self._choices.without_lattice())

    def _record(self, decision: Decision, assignment: str | None = None) -> None:
        """Mark the decision as applied. Party 1 also stores it until every peer has applied it."""
        with self._db.transaction():
            self._cross_check.record(decision.number, assignment)
            self._context.set_meta("applied", decision.number)
            self._context.advance_clock()
            if decision.discard:
                self._discards.record_answer(decision.discard)
            if self._context.leads:
                if decision.discard:
                    earlier = self._context.get_meta("discards answered", {})
                    answered = {str(requester): ticket for requester, ticket in decision.tickets.items()}
                    self._context.set_meta("discards answered", earlier | answered)
                applied_by_all = min(state.applied for state in self._context.peer_states.values())
                self._db.execute("DELETE FROM decisions WHERE number <= ?", applied_by_all)
                self._db.execute("INSERT INTO decisions VALUES (?, ?)", decision.number, decision.model_dump_json())


def _shortage_error(
    record: ReservationRecord, decision: Decision, withheld: dict[Kind, int], without_lattice: list[int]
) -> TriplemintError:
    request, needs = record.request, record.needs
    available = {kind: decision.shortage.get(kind, 0) for kind in KINDS}
    short = [kind for kind in KINDS if available[kind] < needs[kind]] or [kind for kind in KINDS if needs[kind]]
    protocol = f"{'insecure ' if request.insecure else ''}{request.protocol}"
    lacks = "; ".join(
        f"it needs {needs[kind]:,} {protocol} {kind}s at security {request.security}, "
        f"and {available[kind]:,} are available"
        for kind in short
    )
    detail = f'not enough stock for "{record.name}": {lacks}.'
    if more := " and ".join(f"{withheld[kind]:,} {kind}s" for kind in short if withheld[kind]):
        detail += (
            f" Another {more} are withheld until the setting generator is lattice at {name_parties(without_lattice)}."
        )
    return InsufficientStock(
        detail,
        hint="triplemint jobs create --for PROGRAM.py --wait",
        needed=needs,
        available=available,
        withheld=withheld,
    )
