"""Schedule batches. Party 1 proposes an attempt once every node has an idle worker, and each node checks it.

Workers cannot pick batches themselves: the only workers of two parties could pick different ones, and deadlock.
"""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from triplemint.api.core.context import Context, new_id
from triplemint.api.core.job_record import JobRecord
from triplemint.api.core.peer_state import LEADER, MAX_WORKERS, PeerState, Proposal
from triplemint.api.inventory.disk_space import DiskSpace
from triplemint.api.inventory.store import StockStore
from triplemint.api.jobs.incidents import Incidents
from triplemint.api.jobs.relay import Attempt, Lease
from triplemint.api.jobs.service import Jobs
from triplemint.common.errors import CheckFailed, ProgramMismatch, StoreDamaged, TriplemintError
from triplemint.common.party.policy import generator_refusal
from triplemint.common.runtime.logs import log_about
from triplemint.common.storage.database import DiskFull
from triplemint.offline.worker_messages import Assignment

MAX_FAILURES_IN_A_ROW = 20
_LONGEST_PAUSE = 30.0
_DISK_PAUSE = 1.0
# How far party 1's clock may be ahead when it starts a job that has a start time.
_SKEW_SECONDS = 300.0

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(
        self,
        context: Context,
        disk: DiskSpace,
        stock: StockStore,
        jobs: Jobs,
        incidents: Incidents,
        store: Callable[[Proposal, bytes, int], None],
    ) -> None:
        self._context = context
        self._disk = disk
        self._stock = stock
        self._jobs = jobs
        self._incidents = incidents
        self._store = store
        self.idle: list[Lease] = []
        # How many more workers should connect, as of the last reconciliation.
        self.wanted = 0
        self.attempts: dict[str, Attempt] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._closed: set[str] = set()
        # Attempts whose outcome is not on disk yet. None starts meanwhile: a full disk must not hide a failed check.
        self._unrecorded: deque[tuple[Attempt, asyncio.Task[None]]] = deque()
        # Attempts whose coins were revealed before this process started, and whose ends were never recorded.
        self._interrupted: set[str] = set(self._revealed())
        # For each job: the consecutive failures, counting concurrent attempts once, and the time of the latest.
        self._failures: dict[str, tuple[int, float]] = {}

    async def enlist(self, lease: Lease) -> None:
        """Keep a worker in the idle list until it has been used, is not needed, or leaves."""
        if len(self.idle) + len(self.attempts) >= MAX_WORKERS:
            lease.release()
        else:
            self.idle.append(lease)
        self._context.changes.notify()
        try:
            await lease.hold()
        finally:
            if lease in self.idle:
                self.idle.remove(lease)
            self._context.changes.notify()

    def abandon(self, worker: str) -> None:
        """End every lease of a worker process that has stopped answering."""
        for lease in (*self.idle, *(attempt.lease for attempt in self.attempts.values())):
            if lease.worker == worker:
                lease.abandon()

    def unstarted(self) -> int:
        """Return the number of batches that are due and have not started."""
        if self._jobs.halt is not None:
            return 0
        return sum(job.plan.batch_count - len(self._started(job)) for job in self._jobs.active.values() if job.due)

    def free_workers(self, party: int) -> int:
        if party == self._context.party:
            return len(self.idle)
        # The peer's count may be older than the latest proposals.
        state = self._context.peer_states[party]
        answered = {attempt.id for attempt in state.attempts}.union(state.closed)
        return state.idle_workers - len(self.attempts.keys() - answered)

    def reconcile(self) -> None:
        for attempt in self.attempts.values():
            if self._should_cancel(attempt):
                self._tasks[attempt.proposal.id].cancel()
        self._record_outcomes()
        if self._context.leads:
            while proposal := self._propose():
                self._start(proposal)
        elif leader := self._context.peer_states.get(LEADER):
            self._closed &= {proposal.id for proposal in leader.attempts}
            for proposal in leader.attempts:
                if proposal.id not in self.attempts and proposal.id not in self._closed:
                    self._start_or_refuse(proposal)
        wanted = self.unstarted() - len(self.idle)
        for _ in range(-wanted):
            self.idle.pop().release()
        if wanted != self.wanted:
            self.wanted = max(wanted, 0)
            self._context.changes.notify()
        self._failures = {job: failures for job, failures in self._failures.items() if job in self._jobs.active}

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        attempts = [attempt.proposal for attempt in self.attempts.values()]
        return {"idle_workers": len(self.idle), "attempts": attempts, "closed": sorted(self._closed)[:MAX_WORKERS]}

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _started(self, job: JobRecord) -> set[int]:
        running = {a.proposal.position for a in self.attempts.values() if a.proposal.job == job.id}
        return running | self._stock.positions(job.id) if job.state == "running" else running

    def _ready(self) -> bool:
        can_run = bool(self.idle) and not self._context.absent
        return can_run and self._jobs.halt is None and self._disk.has_room_for_a_batch()

    def _consents_to(self, job: JobRecord) -> bool:
        """Return whether this party may make the job's stock. A job without consent stays active if ending it fails."""
        return generator_refusal(self._context.folder, job.spec.generator) is None

    def _propose(self) -> Proposal | None:
        peers = self._context.peers
        if not self._ready() or self._disk.paused_parties() or any(self.free_workers(peer) < 1 for peer in peers):
            return None
        for job in sorted(self._jobs.active.values(), key=lambda job: -job.scheduling.priority):
            failures, last = self._failures.get(job.id, (0, 0.0))
            rested = time.time() >= last + min(0.1 * 2**failures, _LONGEST_PAUSE)
            if job.accepted and job.due and rested and self._consents_to(job):
                started = self._started(job)
                position = next(position for position in range(len(started) + 1) if position not in started)
                if position < job.plan.batch_count:
                    return Proposal(id=new_id(), job=job.id, position=position)
        return None

    def _start_or_refuse(self, proposal: Proposal) -> None:
        """Start an attempt that party 1 proposed, or refuse it if it is not valid here."""
        job = self._jobs.active.get(proposal.job)
        if (
            self._ready()
            and job is not None
            and self._consents_to(job)
            and job.due_at <= time.time() + _SKEW_SECONDS
            and proposal.position < job.plan.batch_count
            and proposal.position not in self._started(job)
            and self._stock.get(proposal.id) is None
        ):
            self._start(proposal)
        else:
            self._closed.add(proposal.id)
            self._context.changes.notify()

    def _should_cancel(self, attempt: Attempt) -> bool:
        if attempt.proposal.job not in self._jobs.active or self._jobs.halt is not None:
            return True
        if attempt.connected:
            return False
        peer_states = self._context.peer_states
        if self._context.absent or any(attempt.proposal.id in state.closed for state in peer_states.values()):
            return True
        return not self._context.leads and attempt.proposal not in peer_states[LEADER].attempts

    def _start(self, proposal: Proposal) -> None:
        folder, job = self._context.folder, self._jobs.active[proposal.job]
        self._jobs.update(
            job.id,
            state="running",
            accepted=True,
            started_at=job.started_at or time.time(),
            attempted=job.attempted + job.plan.batch(proposal.position).outputs,
        )
        assignment = Assignment(
            cluster=folder.cluster.id.hex(),
            party=folder.party,
            parties=len(folder.cluster),
            job=job.id,
            position=proposal.position,
            attempt=proposal.id,
            spec=job.spec,
            plan=job.plan.batch(proposal.position),
            round_timeout=folder.settings.round_timeout,
        )
        self.attempts[proposal.id] = attempt = Attempt(proposal, assignment, self.idle.pop(0), self._before_reveal)
        self._tasks[proposal.id] = task = asyncio.create_task(self._run(attempt))
        task.add_done_callback(lambda _: self._finish(attempt, task))
        self._context.changes.notify()

    async def _run(self, attempt: Attempt) -> None:
        log_about(job=attempt.proposal.job, batch=attempt.proposal.position)
        items, bytes_sent = await attempt.run(self._context.mesh, self._context.counters)
        await self._write_with_retries(lambda: self._store(attempt.proposal, items, bytes_sent))

    async def _before_reveal(self, proposal: Proposal) -> None:
        """Record the reveal before it happens, so that no crash or full disk can give a cheater an uncounted retry."""
        await self._write_with_retries(
            lambda: self._context.set_meta("revealed", {**self._revealed(), proposal.id: proposal.job})
        )

    async def _write_with_retries(self, write: Callable[[], None]) -> None:
        """Retry `write` while the disk is full, since aborting the batch would be an incident at every party."""
        deadline = time.monotonic() + self._context.folder.settings.round_timeout
        while time.monotonic() < deadline:
            with contextlib.suppress(DiskFull):
                return write()
            await asyncio.sleep(_DISK_PAUSE)
        return write()

    def _revealed(self) -> dict[str, str]:
        """Return the job of each attempt whose coin was revealed, and whose outcome is not recorded yet."""
        return dict(self._context.get_meta("revealed", {}))

    def _forget_reveal(self, attempt: str) -> None:
        revealed = self._revealed()
        if revealed.pop(attempt, None):
            self._context.set_meta("revealed", revealed)

    def _finish(self, attempt: Attempt, task: asyncio.Task[None]) -> None:
        proposal = attempt.proposal
        del self.attempts[proposal.id], self._tasks[proposal.id]
        if not self._context.leads:
            self._closed.add(proposal.id)
        if attempt.connected or attempt.lease.gone:
            attempt.lease.release()
        else:
            self.idle.append(attempt.lease)
        self._context.changes.notify()

        stored = not task.cancelled() and task.exception() is None
        self._context.counters.attempt_ended(attempt.assignment.spec, attempt.began_at, stored=stored)
        if not task.cancelled() and isinstance(failure := task.exception(), CheckFailed):
            # Earlier attempts may be waiting for room on the disk, and this one must not wait behind them.
            self._jobs.flag_failed_check(proposal.job, failure.info())
        self._unrecorded.append((attempt, task))
        with contextlib.suppress(DiskFull, StoreDamaged):
            self._record_outcomes()

    def _record_outcomes(self) -> None:
        db = self._context.db
        for attempt_id in list(self._interrupted):
            with db.transaction():
                if self._stock.get(attempt_id) is None:
                    detail = f"party {self._context.party}'s node stopped while a batch was being tested."
                    self._incidents.lost_batch(self._revealed()[attempt_id], self._context.party, detail, 0.0)
                self._forget_reveal(attempt_id)
            self._interrupted.remove(attempt_id)
        while self._unrecorded:
            db.require_undamaged()
            attempt, task = ended = self._unrecorded.popleft()
            try:
                with db.transaction():
                    self._record_outcome(attempt, task)
                    self._forget_reveal(attempt.proposal.id)
            except DiskFull:
                self._unrecorded.appendleft(ended)
                raise

    def _record_outcome(self, attempt: Attempt, task: asyncio.Task[None]) -> None:
        proposal, job = attempt.proposal, self._jobs.get(attempt.proposal.job)
        subject = {"job": job.id, "batch": proposal.position}
        if task.cancelled():
            if attempt.revealed and job.ended_by not in (None, self._context.party) and self._jobs.halt is None:
                detail = f"party {job.ended_by} ended the job while a batch was being tested."
                self._incidents.lost_batch(job.id, job.ended_by, detail, attempt.began_at)
            self._count_failure(attempt, TriplemintError("the parties could not start a batch together."))
        elif (error := task.exception()) is None:
            self._failures.pop(job.id, None)
        elif isinstance(error, CheckFailed | ProgramMismatch):
            self._jobs.end(job.id, error.info())
        elif isinstance(error, TriplemintError):
            if attempt.revealed:
                self._incidents.lost_batch(
                    job.id, error.party, error.detail, attempt.began_at, error.facts.get("reported_by")
                )
            message = f"job {job.id}, batch {proposal.position}, will be tried again: {error.detail}"
            self._context.db.after_commit(lambda: log.warning("%s", message, extra=subject))
            self._count_failure(attempt, error)
        else:
            self._context.db.after_commit(
                lambda: log.error("job %s, batch %d, failed", job.id, proposal.position, exc_info=error, extra=subject)
            )
            detail = f"party {self._context.party} could not store a batch."
            failure = TriplemintError(detail, hint="its node's log has the cause.", party=self._context.party)
            self._jobs.end(job.id, failure.info())

    def _count_failure(self, attempt: Attempt, error: TriplemintError) -> None:
        job = attempt.proposal.job
        failures, last = self._failures.get(job, (0, 0.0))
        if attempt.began_at > last:
            self._context.db.after_commit(lambda: self._failures.update({job: (failures + 1, time.time())}))
            if failures + 1 >= MAX_FAILURES_IN_A_ROW:
                info = error.info()
                detail = f"{failures + 1} attempts in a row have failed. The last time, {info.detail}"
                self._jobs.end(job, info.model_copy(update={"detail": detail}))
