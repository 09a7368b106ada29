"""Reservations at one node, from the engine's request until its stock is taken.

Assigning items durably advances their batch's `assigned` count, so from then on they are spent whatever happens. Which
of them have yet to be handed over is known only in memory. A crash therefore cannot hand an item over twice: a node
that restarts counts everything that was reserved as consumed.
"""

import time
from collections import Counter, deque
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, Literal

from triplemint.api.core.context import Context, new_id
from triplemint.api.core.peer_state import MAX_OPEN_RESERVATIONS, PeerState, PendingReservation, Range
from triplemint.api.inventory.secure_delete import SecureDeleter
from triplemint.api.inventory.store import Pool, StockStore
from triplemint.common.errors import (
    Busy,
    Cancelled,
    Conflict,
    ErrorInfo,
    NotFound,
    PeerUnreachable,
    Timeout,
    TriplemintError,
    name_parties,
)
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.policy import require_allowed
from triplemint.common.protocols import require_fit
from triplemint.common.stock import CHUNK_ITEMS, KINDS, Kind, Reservation, ReservationRequest, StrictModel
from triplemint.common.storage.database import DiskFull
from triplemint.offline.plan import require_stock

# Stock that is not taken for this long is given up, in case its engine has gone.
HOLD_SECONDS = 86_400
# An ended reservation is kept until this many newer ones exist, since party 1's decision on it may still arrive.
REMEMBERED = 10_000

Holding = dict[Kind, deque[tuple[Pool, Range]]]


class ReservationRecord(StrictModel):
    ticket: str
    name: str
    request: ReservationRequest
    state: Literal["waiting", "reserved", "spent", "failed"] = "waiting"
    decided: bool = False
    assignment: str | None = None
    taken: dict[Kind, int] = {}
    error: ErrorInfo | None = None

    @property
    def needs(self) -> dict[Kind, int]:
        return {kind: self.request.needs.get(kind, 0) for kind in KINDS}

    @property
    def pending(self) -> PendingReservation:
        spec = (self.request.protocol, self.request.security, self.request.insecure)
        return PendingReservation(
            name=self.name, ticket=self.ticket, terms=digest("wish", *spec, *self.needs.values()).hex()
        )


@dataclass
class Grant:
    """The items that a decision assigned to a reservation. `awaited` are the peers whose echo is still missing."""

    number: int
    assignment: str
    holding: Holding
    awaited: Set[int]


@dataclass
class _OpenReservation:
    record: ReservationRecord
    pending: PendingReservation
    deadline: float
    holding: Holding = field(default_factory=dict)
    batches: set[str] = field(default_factory=set)
    grant: Grant | None = None


class Reservations:
    def __init__(self, context: Context, stock: StockStore) -> None:
        self._context = context
        self._db = context.db
        self._stock = stock
        self._open: dict[str, _OpenReservation] = {}
        # Reservations that have ended but are not saved yet. Ending one must also work on a full disk.
        self._unsaved: dict[str, ReservationRecord] = {}
        self.deleter = SecureDeleter(context, stock)
        restarted = TriplemintError("the node was restarted.", hint="try again.").with_code("interrupted")
        for record in self._select("open"):
            self._unsaved[record.ticket] = _ended(record, restarted)
        self._flush()

    def reconcile(self) -> None:
        for name, entry in list(self._open.items()):
            if time.monotonic() > entry.deadline:
                self.close(name, self._timeout_error(entry))
        self._flush()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        return {"reservations": self.undecided()}

    def request(self, name: str, request: ReservationRequest) -> None:
        self._db.require_undamaged()
        require_fit(request.protocol, len(self._context.folder.cluster))
        if any(request.needs.values()):
            require_stock(request)
        require_allowed(self._context.folder, request)
        record = ReservationRecord(ticket=new_id(), name=name, request=request)
        if name in self._open:
            if self._open[name].pending.terms != record.pending.terms:
                raise Conflict(f'the reservation "{name}" asks for other stock.', hint="delete it, or use a new name.")
            return
        if len(self._open) >= MAX_OPEN_RESERVATIONS:
            raise Busy(f"{MAX_OPEN_RESERVATIONS:,} reservations are open, which is the limit.", hint="delete some.")
        with self._db.transaction():
            self._save(record)
            self._db.execute(
                "DELETE FROM reservations WHERE seq <= (SELECT MAX(seq) FROM reservations) - ? AND NOT open", REMEMBERED
            )
        self._open[name] = _OpenReservation(record, record.pending, time.monotonic() + request.timeout)
        self._context.changes.notify()

    def get(self, name: str) -> Reservation:
        record = self._record(name)
        return Reservation(
            **record.request.model_dump(exclude={"needs", "timeout"}),
            **record.model_dump(include={"name", "state", "assignment", "error"}),
            needs=record.needs,
            taken={kind: record.taken.get(kind, 0) for kind in KINDS},
            waiting_for=self._waiting_for(self._open[name]) if record.state == "waiting" else [],
        )

    def is_waiting(self, name: str) -> bool:
        return name in self._open and self._open[name].record.state == "waiting"

    def by_ticket(self, ticket: str) -> ReservationRecord | None:
        return self._unsaved.get(ticket) or next(iter(self._select("ticket = ?", ticket)), None)

    def undecided(self) -> list[PendingReservation]:
        return [entry.pending for entry in self._open.values() if not entry.record.decided]

    def matches(self, pending: PendingReservation) -> dict[int, str]:
        """Return the ticket of each peer that requests the same stock under the same name."""
        return {
            peer: theirs.ticket
            for peer, state in self._context.peer_states.items()
            for theirs in state.reservations
            if theirs.name == pending.name and theirs.terms == pending.terms
        }

    def reserved(self) -> Counter[Pool]:
        counts: Counter[Pool] = Counter()
        for pool, items in self._held():
            counts[pool] += len(items)
        return counts

    def write_decision(self, record: ReservationRecord, outcome: str | TriplemintError) -> ReservationRecord:
        """Record an assignment's digest or a failure, within the transaction that decides. Then call `announce`."""
        record = record.model_copy(update={"decided": True})
        if record.state == "waiting":
            granted = {"state": "reserved", "assignment": outcome}
            record = record.model_copy(update=granted) if isinstance(outcome, str) else _ended(record, outcome)
        self._save(record)
        return record

    def announce(self, record: ReservationRecord, grant: Grant | None) -> None:
        """Hold a decision's items, once it is on disk. If the reservation has already ended, they are erased."""
        self._unsaved.pop(record.ticket, None)
        entry = self._open.get(record.name)
        batches = {items.batch for parts in grant.holding.values() for _, items in parts} if grant else set()
        if record.state == "reserved" and entry and grant:
            entry.record = entry.record.model_copy(update={"decided": True})
            entry.grant, entry.holding, entry.batches = grant, grant.holding, batches
            self.confirm(record.name, set())
            return
        if entry and entry.record.ticket == record.ticket:
            del self._open[record.name]
        self.deleter.batches |= batches

    def unconfirmed(self) -> dict[str, Grant]:
        return {name: entry.grant for name, entry in self._open.items() if entry.grant}

    def confirm(self, name: str, peers: Set[int]) -> None:
        """Record that `peers` echoed the same assignment. Once all have, the items can be taken."""
        entry = self._open[name]
        if grant := entry.grant:
            grant.awaited -= peers
            if not grant.awaited:
                entry.record = entry.record.model_copy(update={"state": "reserved", "assignment": grant.assignment})
                entry.grant, entry.deadline = None, time.monotonic() + HOLD_SECONDS
                self._context.changes.notify()

    def take(self, name: str, kind: Kind, chunk: int) -> bytes:
        """Return the next chunk of a reservation. Each chunk is handed over only once."""
        self._db.require_undamaged()
        record = self._record(name)
        taken, start = record.taken.get(kind, 0), chunk * CHUNK_ITEMS
        if start < taken:
            detail = f"chunk {chunk} of kind {kind} was handed over before, and is never handed over again."
            raise Conflict(detail, hint="make a new reservation.").with_code("already_taken")
        if record.state != "reserved":
            raise Conflict(f'the reservation "{name}" is {record.state}.', hint="take stock only while it is reserved.")
        if start != taken or start >= record.needs[kind]:
            chunks = -(-record.needs[kind] // CHUNK_ITEMS)
            raise Conflict(
                f"chunk {chunk} is not the next of kind {kind}.", hint=f"take its {chunks} in order, from 0."
            )

        entry, count = self._open[name], min(CHUNK_ITEMS, record.needs[kind] - start)
        entry.record = record.model_copy(update={"taken": {**record.taken, kind: taken + count}})
        entry.deadline = time.monotonic() + HOLD_SECONDS
        pieces = _split_off(entry.holding[kind], count)
        data = b"".join(self._stock.read(record.request.protocol, kind, items) for items in pieces)
        self.deleter.postpone((items.batch for items in pieces), len(data))
        if not any(entry.holding.values()):
            # Every batch has been passed to the deleter by now, with the chunk that it was in.
            entry.batches = set()
            self._end(name, Cancelled("all of the reservation was taken."))
        self._flush()
        return data

    def close(self, name: str, reason: TriplemintError | None = None) -> None:
        """Withdraw a request that waits, or spend what is left of one that was granted."""
        self._record(name)
        self._end(name, reason or Cancelled("the reservation was withdrawn."))
        self.deleter.resume()
        self._flush()

    def close_all(self, reason: TriplemintError) -> None:
        """End every open reservation. This writes nothing, so it may be called within a transaction."""
        for name in list(self._open):
            self._end(name, reason)

    def _end(self, name: str, reason: TriplemintError) -> None:
        if entry := self._open.pop(name, None):
            self._unsaved[entry.record.ticket] = _ended(entry.record, reason)
            self.deleter.batches |= entry.batches
            self._context.changes.notify()

    def _flush(self) -> None:
        """Save ended reservations, and erase some spent items. On a full disk, leave both for a later call."""
        self.deleter.resume_if_due()
        if (self._unsaved or self.deleter.batches) and not self._db.damage:
            try:
                with self._db.transaction():
                    for record in self._unsaved.values():
                        self._save(record)
                    finished = self.deleter.erase_some(items for _, items in self._held())
            except DiskFull:
                self.deleter.slow_down()
            else:
                self._unsaved.clear()
                self.deleter.finished(finished)

    def _waiting_for(self, entry: _OpenReservation) -> list[int]:
        return sorted(
            entry.grant.awaited if entry.grant else set(self._context.peers) - self.matches(entry.pending).keys()
        )

    def _timeout_error(self, entry: _OpenReservation) -> TriplemintError:
        if down := self._context.absent:
            hint = "ask whether its node is running, then try again."
            detail = f"the node of {name_parties(down)} could not be reached."
            return self._context.mesh.incompatibility(*down) or PeerUnreachable(detail, hint=hint, party=down[0])
        late = self._waiting_for(entry) or [1]
        hint = "every party must ask its own node for the same stock under the same name."
        return Timeout(f"{name_parties(late)} did not agree to the reservation in time.", hint=hint, party=late[0])

    def _held(self) -> list[tuple[Pool, Range]]:
        return [part for entry in self._open.values() for parts in entry.holding.values() for part in parts]

    def _record(self, name: str) -> ReservationRecord:
        if name in self._open:
            return self._open[name].record
        for record in self._select("name = ? ORDER BY seq DESC LIMIT 1", name):
            return self._unsaved.get(record.ticket, record)
        raise NotFound(f'there is no reservation called "{name}".', hint="make it with PUT.")

    def _save(self, record: ReservationRecord) -> None:
        self._db.execute(
            "INSERT INTO reservations (ticket, name, open, record) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (ticket) DO UPDATE SET open = excluded.open, record = excluded.record",
            *(record.ticket, record.name, record.state in ("waiting", "reserved"), record.model_dump_json()),
        )

    def _select(self, condition: str, *parameters: str) -> list[ReservationRecord]:
        rows = self._db.execute(f"SELECT record FROM reservations WHERE {condition}", *parameters)
        return [ReservationRecord.model_validate_json(record) for (record,) in rows]


def _ended(record: ReservationRecord, reason: TriplemintError) -> ReservationRecord:
    if record.state == "reserved":
        return record.model_copy(update={"state": "spent"})
    return record.model_copy(update={"state": "failed", "error": reason.info()})


def _split_off(parts: deque[tuple[Pool, Range]], count: int) -> list[Range]:
    pieces = []
    while count:
        pool, items = parts.popleft()
        if len(items) > count:
            parts.appendleft((pool, items.model_copy(update={"start": items.start + count})))
            items = items.model_copy(update={"stop": items.start + count})
        pieces.append(items)
        count -= len(items)
    return pieces
