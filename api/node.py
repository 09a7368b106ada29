"""A node, put together."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from triplemint.api import orders
from triplemint.api.allocation import Allocation
from triplemint.api.certification import Certification
from triplemint.api.context import Concern, Context
from triplemint.api.crew import Crew
from triplemint.api.discards import Discards
from triplemint.api.disk import Disk
from triplemint.api.duplicates import Duplicates
from triplemint.api.echoes import Echoes
from triplemint.api.gossip import keep_in_touch
from triplemint.api.history import History
from triplemint.api.incidents import Incidents
from triplemint.api.jobs import Jobs
from triplemint.api.quotas import Quotas
from triplemint.api.refills import Refills
from triplemint.api.reservations import Reservations
from triplemint.api.retention import forget_old
from triplemint.api.rollback import Rollback
from triplemint.api.scheduler import Scheduler
from triplemint.api.schema import MIGRATIONS
from triplemint.api.stock_store import StockStore
from triplemint.api.turns import Turns
from triplemint.api.view import View
from triplemint.common.database import Database, DiskFull
from triplemint.common.errors import StoreDamaged, TriplemintError
from triplemint.common.folder import PartyFolder
from triplemint.common.mesh import Mesh
from triplemint.common.tasks import keep_running, spawn

_TICK_SECONDS = 0.5
_MAX_QUEUED_TASKS = 32
_TIDY_SECONDS = 60.0

log = logging.getLogger(__name__)


class Node:
    """`top_up_tasks(k)` sees to it that the broker holds k tasks. It may block, and is called in a thread."""

    def __init__(self, folder: PartyFolder, top_up_tasks: Callable[[int], None]) -> None:
        self.mesh = Mesh(folder, "node")
        self.context = context = Context(folder, self.mesh, Database(folder, "node", MIGRATIONS, bulky=("chunks",)))
        self.disk: Disk = Disk(context, lambda: self.jobs.active.values(), lambda: len(self.scheduler.attempts))
        self.stock = StockStore(context.db)
        try:
            # Before anything else writes to the store.
            self._rollback = Rollback(context, self._void)
            self.jobs: Jobs = Jobs(context, Quotas(context, self.stock), self.disk)
            self.reservations = Reservations(context, self.stock)
        except (TriplemintError, OSError):
            context.db.close()
            raise
        self.reservations.erasure.on_discarded = self.disk.reclaim
        self.incidents = Incidents(context, self.jobs)
        self.certification: Certification = Certification(
            context, self.stock, self.jobs, self.incidents, lambda attempt: attempt in self.scheduler.attempts
        )
        self.scheduler: Scheduler = Scheduler(
            context, self.disk, self.stock, self.jobs, self.incidents, self.certification.store
        )
        echoes = Echoes(context, self.reservations)
        self.discards = Discards(context)
        self.allocation = Allocation(context, self.stock, self.reservations, echoes, self.discards)
        self.duplicates = Duplicates(context)
        self.turns = Turns(context)
        self.crew = Crew(context, self.scheduler)
        self.refills = Refills(context, self.stock, self.jobs, functools.partial(orders.order_missing, self))
        self.history = History(context, self.stock)
        self.broker_trouble: str | None = None
        self._top_up_tasks = top_up_tasks
        self._reported_damage = False
        # Batches become available before jobs end or reservations are decided.
        self._concerns: list[Concern] = [
            self.duplicates,
            self._rollback,
            self.certification,
            self.jobs,
            self.allocation,
            echoes,
            self.reservations,
            self.discards,
            self.disk,
            self.scheduler,
            self.turns,
            self.crew,
        ]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `Conflict`, at the start or the end, if this has turned out to be the party's second node."""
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
                        start(f"the link to party {peer}", keep_in_touch, context, peer, self.describe, self.hear)
                    start("coordinating", self._coordinate)
                    start("calling workers", self._call_workers)
                    start("refilling", self.refills.keep_stocked)
                    start("tidying", self._keep_tidy)
                    start("recording the history", self.history.keep)
                    yield
                    self.duplicates.require_alone()
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)
                    await self.scheduler.stop()

    def describe(self, peer: int) -> View:
        fields: dict[str, Any] = {}
        with contextlib.suppress(StoreDamaged):
            self.context.db.require_sound()
            for concern in self._concerns:
                fields |= concern.describe(peer, self.context.views.get(peer, View()))
            return View(**fields)
        # Nothing that a damaged store says is passed on. Peers take a node that shows no ledger to be absent.
        return View(halted=True)

    def hear(self, peer: int, view: View) -> None:
        if view != self.context.views.get(peer):
            admitted = False
            with self._carrying_on("weighing a view"):
                self.context.db.require_sound()
                admitted = self._rollback.admits(peer, view)
            if not admitted:
                self.context.forget(peer)
                return
            self.context.views[peer] = view
            self.context.changes.notify()
            # At once, since the next view may no longer say what this one does.
            self.step()

    def step(self) -> None:
        db = self.context.db
        for concern in self._concerns:
            with self._carrying_on(f"a step of {type(concern).__name__}"):
                db.require_sound()
                concern.step()
        if db.damage:
            self.reservations.close_all(db.damage)
            if not self._reported_damage:
                self._reported_damage = True
                log.error("%s", db.damage)

    def trouble(self) -> TriplemintError | None:
        """Why the node cannot serve, if it cannot."""
        return self.context.db.damage or self.disk.trouble()

    @contextlib.contextmanager
    def _carrying_on(self, doing: str) -> Iterator[None]:
        """A transaction that failed was undone, and the next step tries again."""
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
            self.step()
            # A write that fails would otherwise be tried again without a pause.
            await asyncio.sleep(_TICK_SECONDS if self.disk.state == "full" else 0)
            await changes.since(seen, _TICK_SECONDS)

    async def _call_workers(self) -> None:
        """The store says what is left to do, so this also makes up for lost tasks and an emptied broker."""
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
        self.context.db.require_sound()
        forget_old(self.context, self.stock, time.time())
        self.context.db.empty_log()

    async def _keep_tidy(self) -> None:
        changes, seen = self.context.changes, -1
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            if seen != changes.count:
                with self._carrying_on("tidying the store"):
                    self.tidy()
                    seen = changes.count

    def _void(self, party: int | None, reason: str, reported_by: int | None) -> None:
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
        self.reservations.erasure.batches |= self.stock.with_spent_chunks()
        for job in list(self.jobs.active):
            self.jobs.end(job, error.info())
