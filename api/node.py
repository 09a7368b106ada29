"""The node: it assembles all the parts, and runs their background loops."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from triplemint.api.cluster.duplicate_detection import DuplicateDetector
from triplemint.api.cluster.order_lock import AdvisoryOrderLock
from triplemint.api.cluster.rollback_detection import RollbackDetector
from triplemint.api.cluster.state_sync import sync_with_peer
from triplemint.api.core.context import Context, Reconciler
from triplemint.api.core.generator_choices import GeneratorChoices
from triplemint.api.core.migrations import MIGRATIONS
from triplemint.api.core.peer_state import PeerState
from triplemint.api.inventory.allocation import Allocation
from triplemint.api.inventory.assignment_check import AssignmentCrossCheck
from triplemint.api.inventory.discards import Discards
from triplemint.api.inventory.disk_space import DiskSpace
from triplemint.api.inventory.history import History
from triplemint.api.inventory.reservations import Reservations
from triplemint.api.inventory.store import StockStore
from triplemint.api.jobs.batch_commit import BatchCommit
from triplemint.api.jobs.incidents import Incidents
from triplemint.api.jobs.quotas import Quotas
from triplemint.api.jobs.scheduler import Scheduler
from triplemint.api.jobs.service import Jobs
from triplemint.api.jobs.worker_registry import WorkerRegistry
from triplemint.api.orders import Orders
from triplemint.api.refills import Refills
from triplemint.api.retention import forget_old
from triplemint.common.errors import StoreDamaged, TriplemintError
from triplemint.common.net.mesh import Mesh
from triplemint.common.party.folder import PartyFolder
from triplemint.common.runtime.tasks import keep_running, spawn
from triplemint.common.storage.database import Database, DiskFull

_TICK_SECONDS = 0.5
_MAX_QUEUED_TASKS = 32
_TIDY_SECONDS = 60.0

log = logging.getLogger(__name__)


class Node:
    """One party's node. `top_up_tasks(k)` must fill the broker up to k tasks. It may block, and runs in a thread."""

    def __init__(self, folder: PartyFolder, top_up_tasks: Callable[[int], None]) -> None:
        self.mesh = Mesh(folder, "node")
        self.context = context = Context(
            folder, self.mesh, Database(folder, "node", MIGRATIONS, large_tables=("chunks",))
        )
        self.disk: DiskSpace = DiskSpace(
            context, lambda: self.jobs.active.values(), lambda: len(self.scheduler.attempts)
        )
        try:
            self.choices = GeneratorChoices(context)
            self.stock = StockStore(context.db, self.choices.lattice_allowed)
            # This must come before anything else writes to the store.
            self._rollback = RollbackDetector(context, self._void_stock)
            self.jobs: Jobs = Jobs(context, Quotas(context, self.stock), self.disk)
            self.reservations = Reservations(context, self.stock)
        except (TriplemintError, OSError):
            context.db.close()
            raise
        self.reservations.deleter.on_discarded = self.disk.reclaim
        self.incidents = Incidents(context, self.jobs)
        self.batch_commit: BatchCommit = BatchCommit(
            context, self.stock, self.jobs, self.incidents, lambda attempt: attempt in self.scheduler.attempts
        )
        self.scheduler: Scheduler = Scheduler(
            context, self.disk, self.stock, self.jobs, self.incidents, self.batch_commit.store
        )
        cross_check = AssignmentCrossCheck(context, self.reservations)
        self.discards = Discards(context)
        self.allocation = Allocation(context, self.stock, self.reservations, cross_check, self.discards, self.choices)
        self.duplicates = DuplicateDetector(context)
        self.order_lock = AdvisoryOrderLock(context)
        self.workers = WorkerRegistry(context, self.scheduler)
        self.orders = Orders(context, self.stock, self.jobs, self.order_lock, self.choices)
        self.refills = Refills(context, self.stock, self.jobs, self.orders.order_missing)
        self.history = History(context, self.stock)
        self.broker_trouble: str | None = None
        self._top_up_tasks = top_up_tasks
        self._reported_damage = False
        # The order matters: batches must become available before jobs end or reservations are decided.
        self._reconcilers: list[Reconciler] = [
            self.duplicates,
            self._rollback,
            self.choices,
            self.batch_commit,
            self.jobs,
            self.allocation,
            cross_check,
            self.reservations,
            self.discards,
            self.disk,
            self.scheduler,
            self.order_lock,
            self.workers,
        ]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the node for the block. Raises `Conflict`, on entry or exit, if this is the party's second node."""
        context, tasks = self.context, []

        def start(what: str, loop: Callable[..., Awaitable[None]], *arguments: object) -> None:
            tasks.append(spawn(keep_running(what, functools.partial(loop, *arguments))))

        with contextlib.closing(context.db):
            async with self.mesh.listening():
                try:
                    for peer in context.peers:
                        start(f"asking party {peer} about a second node", self.duplicates.keep_asking, peer)
                        start(f"answering party {peer} about a second node", self.duplicates.keep_answering, peer)
                    await self.duplicates.check_at_start()
                    for peer in context.peers:
                        start(
                            f"the link to party {peer}",
                            sync_with_peer,
                            context,
                            peer,
                            self.state_for,
                            self.receive_state,
                        )
                    start("coordinating", self._coordinate)
                    start("calling workers", self._queue_tasks)
                    start("refilling", self.refills.keep_stocked)
                    start("tidying", self._keep_tidy)
                    start("recording the history", self.history.keep_recording)
                    yield
                    self.duplicates.require_alone()
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)
                    await self.scheduler.stop()

    def state_for(self, peer: int) -> PeerState:
        """Return the state to send to `peer`."""
        fields: dict[str, Any] = {}
        with contextlib.suppress(StoreDamaged):
            self.context.db.require_undamaged()
            for reconciler in self._reconcilers:
                fields |= reconciler.state_for(peer, self.context.peer_states.get(peer, PeerState()))
            return PeerState(**fields)
        # Send nothing from a damaged store. Peers treat a node that reports no epoch or clock as absent.
        return PeerState(halted=True, generator=self.choices.own)

    def receive_state(self, peer: int, state: PeerState) -> None:
        """Take in a peer's latest state, and act on it."""
        if state != self.context.peer_states.get(peer):
            admitted = False
            with self._logging_failures("checking a peer's state"):
                self.context.db.require_undamaged()
                admitted = self._rollback.admits(peer, state)
            if not admitted:
                self.context.forget(peer)
                return
            self.context.peer_states[peer] = state
            self.choices.hear(peer, state)
            self.context.changes.notify()
            # Act at once, because the peer's next state may no longer contain what this one does.
            self.reconcile()

    def reconcile(self) -> None:
        """Run every reconciler once."""
        db = self.context.db
        for reconciler in self._reconcilers:
            with self._logging_failures(f"reconciling {type(reconciler).__name__}"):
                db.require_undamaged()
                reconciler.reconcile()
        if db.damage:
            self.reservations.close_all(db.damage)
            if not self._reported_damage:
                self._reported_damage = True
                log.error("%s", db.damage)

    def trouble(self) -> TriplemintError | None:
        """Return why the node cannot serve, or None."""
        return self.context.db.damage or self.disk.trouble()

    @contextlib.contextmanager
    def _logging_failures(self, doing: str) -> Iterator[None]:
        """Log a failure and continue. The failed transaction was rolled back, and the next pass retries it."""
        try:
            yield
        except (DiskFull, StoreDamaged):
            pass
        except Exception:
            log.exception("%s failed", doing)

    async def _coordinate(self) -> None:
        changes = self.context.changes
        while True:
            seen = changes.count
            self.reconcile()
            # A write that fails would otherwise be tried again without a pause.
            await asyncio.sleep(_TICK_SECONDS if self.disk.state == "full" else 0)
            await changes.since(seen, _TICK_SECONDS)

    async def _queue_tasks(self) -> None:
        """Keep enough tasks in the broker. The count comes from the store, so this also replaces lost tasks."""
        changes = self.context.changes
        while True:
            seen = changes.count
            wanted = min(self.scheduler.wanted, _MAX_QUEUED_TASKS)
            if wanted > 0:
                try:
                    await asyncio.to_thread(self._top_up_tasks, wanted)
                    self.broker_trouble = None
                except Exception as problem:
                    if self.broker_trouble is None:
                        log.warning("cannot reach the broker: %s", problem)
                    self.broker_trouble = type(problem).__name__
                await asyncio.sleep(0.2)
            await changes.since(seen, 2.0)

    def tidy(self) -> None:
        """Delete old records, and empty the write-ahead log."""
        self.context.db.require_undamaged()
        forget_old(self.context, self.stock, time.time())
        self.context.db.empty_log()

    async def _keep_tidy(self) -> None:
        changes, seen = self.context.changes, -1
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            if seen != changes.count:
                with self._logging_failures("tidying the store"):
                    self.tidy()
                    seen = changes.count

    def _void_stock(self, party: int | None, reason: str, reported_by: int | None) -> None:
        facts: dict[str, Any] = {"reported_by": reported_by} if reported_by else {}
        error = TriplemintError(
            f"all stock was voided: {reason}",
            hint="never restore or copy a node's store; order new stock.",
            party=party,
            **facts,
        ).with_code("stock_voided")
        self.incidents.note(None, party, error.detail, reported_by)
        self.stock.void()
        self.allocation.reset()
        self.reservations.close_all(error)
        self.reservations.deleter.batches |= self.stock.with_spent_chunks()
        for job in list(self.jobs.active):
            self.jobs.end(job, error.info())
