"""Runs a proposal that all have approved, as a computation of the same name, and tries again after an outage.

A party erases its consent, on disk, before it sends any share of an output. Every attempt needs every party to join,
and no party joins without its consent. So once outputs may have been opened, there is no further attempt.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime

from triplemint.common.errors import (
    Busy,
    Cancelled,
    InsufficientStock,
    PeerUnreachable,
    Refused,
    Timeout,
    TriplemintError,
    Unavailable,
    name_parties,
)
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.policy import require_allowed
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.online.engine.admission import reserve_capacity
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.memory import InsufficientMemory
from triplemint.online.engine.progress import Progress
from triplemint.online.engine.record_updater import RecordUpdater
from triplemint.online.engine.result_store import Computation, ComputationRecord
from triplemint.online.engine.submission import Submission
from triplemint.online.io.display import fraction_bits_of
from triplemint.online.io.results import structures_of
from triplemint.online.proposals.ledger import Ledger
from triplemint.online.proposals.ordering import await_stock, require_nodes
from triplemint.online.proposals.review import Review
from triplemint.online.proposals.store import Entry

# Each attempt can spend or order the whole stock of a run, and any peer can make one fail.
MAX_PROPOSAL_ATTEMPTS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0
# How long the program and the inputs stay in memory while another party is not ready.
_HOLD_SECONDS = 10.0
# The failures that may pass. A failed check is not among them, because each attempt is a chance for a cheater.
_TRANSIENT = {
    *(error.code for error in (PeerUnreachable, Timeout, Unavailable, Busy, InsufficientStock, InsufficientMemory)),
    *("peer_aborted", "not_synchronised", "interrupted", "stock_voided"),
}
_AGAIN = "to try again, make a new proposal."

log = logging.getLogger(__name__)


class Execution(RecordUpdater):
    """`linked` holds the peers whose engines are up. `load` compiles the program with this party's sealed inputs."""

    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        entry: Entry,
        linked: Collection[int],
        load: Callable[[Entry], Awaitable[Submission]],
    ) -> None:
        terms, review = entry.terms, Review.model_validate_json(ledger.store.read(entry, "review"))
        computation = Computation(
            **terms.spec.model_dump(),
            name=terms.name,
            passive=PROTOCOL_INFO[terms.spec.protocol].passive,
            program=review.account.program,
            program_digest=review.program_digest,
            created_at=datetime.now(UTC),
        )
        super().__init__(ComputationRecord(computation=computation), engine.results)
        # Why it does not run at the moment.
        self.waiting: str | None = "it is about to start"
        self._engine = engine
        self._ledger = ledger
        self._entry = entry
        self._linked = linked
        self._load = load
        self._needs = review.account.needs
        self._rendezvous: Rendezvous | None = None
        self._counted = False

    @property
    def waiting_for(self) -> list[int]:
        if self._rendezvous:
            return self._rendezvous.waiting_for
        return [peer for peer in self._engine.folder.peers if peer not in self._linked]

    async def run(self) -> None:
        """Make attempts until one succeeds. Raise once the proposal has ended, or after a failure that is final."""
        entry, pause = self._entry, _FIRST_PAUSE
        while True:
            self._require_open()
            try:
                return await self._unless_ended(self._attempt())
            except TriplemintError as error:
                spent = "consent" not in entry.parts or entry.attempts >= MAX_PROPOSAL_ATTEMPTS
                if error.code not in _TRANSIENT or (spent and entry.is_open) or self._opened:
                    raise
                if isinstance(error, InsufficientStock) and self._counted:
                    self._ledger.store.count_attempt(entry, -1)
                self._report(f"{error.detail} It will be tried again")
                log.info('proposal "%s" will be tried again after %s', entry.terms.name, error.code)
            self.progress, self._rendezvous, self._counted = None, None, False
            self.record.change(state="waiting")
            await self._ledger.changes.until(lambda: not entry.is_open, pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def reserving(self, reservation: str) -> None:
        self._count_attempt()
        super().reserving(reservation)

    def starting(self, progress: Progress) -> None:
        self._require_open()
        self._count_attempt()
        self.waiting = None
        super().starting(progress)

    def opening(self) -> None:
        self._ledger.store.erase(self._entry, "consent")

    async def _attempt(self) -> None:
        engine, ledger, entry = self._engine, self._ledger, self._entry
        terms, party = entry.terms, engine.folder.party
        require_allowed(engine.folder, terms.spec)
        if entry.attempts >= MAX_PROPOSAL_ATTEMPTS:
            raise TriplemintError(f"it was interrupted {entry.attempts} times.", hint=_AGAIN)
        # Only the proposer orders, so the stock is made once and counts towards the proposer's quota.
        while party != terms.proposer and terms.proposer not in entry.record.deciders("ready"):
            self._report(self._absence() or "the proposer's engine is getting its stock")
            await ledger.changes.since(ledger.changes.count, _LONGEST_PAUSE)
        if any(self._needs.values()):
            await require_nodes(engine.node)
            if party == terms.proposer:
                await self._order()
        while absence := self._absence():
            self._report(absence)
            await ledger.changes.since(ledger.changes.count, _LONGEST_PAUSE)

        self._report("the engines are joining")
        while not await self._join():
            await ledger.changes.until(self._all_ready, None)

    async def _order(self) -> None:
        terms = self._entry.terms
        # The digest tells its jobs from those of an earlier proposal or run of this name.
        label = f"for {terms.name} ({self._entry.id.hex()[:8]})"
        if error := await await_stock(self._engine.node, label, terms.spec, self._needs, self._report):
            self._ledger.store.count_attempt(self._entry)
            raise error

    async def _join(self) -> bool:
        """Load the inputs and run. If a party is slow to get ready, let go of them again and return False."""
        engine, ledger, entry, name = self._engine, self._ledger, self._entry, self._entry.terms.name
        self._require_open()
        submission = await self._load(entry)
        self.stores, outputs = (), submission.program.outputs
        engine.require_runnable(name, submission)
        self.stores = submission.program.stores
        self.record.change(fraction_bits=fraction_bits_of(outputs), structures=structures_of(outputs))
        self._require_open()
        reserve_capacity(engine, name, submission)
        try:
            ledger.decide(entry, "ready")
            self._rendezvous = Rendezvous(engine.mesh, f"proposal/{entry.id.hex()}")
            if ready := await ledger.changes.until(self._all_ready, _HOLD_SECONDS):
                await engine.runner.run(self._rendezvous, submission.run_spec(name), self)
            return ready
        finally:
            del engine.held[name]

    def _all_ready(self) -> bool:
        return len(self._entry.record.deciders("ready")) == len(self._engine.folder.cluster)

    async def _unless_ended(self, attempt: Awaitable[None]) -> None:
        """Await an attempt, and abandon it if the proposal ends before the inputs are in use.

        A peer's decision must not stop it later, because dgkn promises the result whatever that peer does.
        """

        def is_moot() -> bool:
            return not self._entry.is_open and not self.started

        running, moot = asyncio.ensure_future(attempt), asyncio.create_task(self._ledger.changes.until(is_moot, None))
        try:
            await asyncio.wait([running, moot], return_when=asyncio.FIRST_COMPLETED)
            if not running.done():
                self._require_open()
            running.result()
        finally:
            running.cancel()
            moot.cancel()
            await asyncio.gather(running, moot, return_exceptions=True)
            # The task's error refers to this frame. That cycle would keep the inputs in memory between attempts.
            del running, attempt

    def _require_open(self) -> None:
        self._ledger.end_if_expired(self._entry)
        if (ending := self._entry.record.ending) is None:
            return
        who = self._engine.folder.cluster.card(ending.party).name
        if ending.code == "expired" or ending.kind == "expire":
            raise TriplemintError("the proposal expired before it could run.", hint=_AGAIN).with_code("expired")
        if ending.kind in ("reject", "withdraw") or ending.code == Cancelled.code:
            raise Cancelled(f"{who} {'rejected' if ending.kind == 'reject' else 'withdrew'} it.", party=ending.party)
        if ending.kind == "finish":
            detail = f"it succeeded at {who}, but this party's side was interrupted. It is not run twice."
        else:
            detail = f"it ended at {who}, which says: {' '.join(ending.reason.split())}"
        code = Refused.code if ending.code == Refused.code else "peer_aborted"
        raise TriplemintError(detail, hint=_AGAIN, reported_by=ending.party).with_code(code)

    def _absence(self) -> str | None:
        return f"the engine of {name_parties(away)} cannot be reached" if (away := self.waiting_for) else None

    def _count_attempt(self) -> None:
        if not self._counted:
            self._ledger.store.count_attempt(self._entry)
            self._counted = True

    def _report(self, waiting: str) -> None:
        self.waiting = waiting
