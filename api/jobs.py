"""Jobs: every node keeps every job, accepts or refuses it for itself, and passes on why one has ended."""

import logging
import time
from typing import Any, Literal

from triplemint.api.context import Context, new_id
from triplemint.api.disk import Disk
from triplemint.api.halt_flag import HaltFlag
from triplemint.api.quotas import Quotas
from triplemint.api.view import MAX_ACTIVE_JOBS, PAGE, Ending, Offer, Scheduling, View
from triplemint.common.database import DiskFull
from triplemint.common.errors import (
    Cancelled,
    CheckFailed,
    Conflict,
    ErrorInfo,
    InvalidInput,
    NotFound,
    PeerUnreachable,
    Refused,
    TriplemintError,
    name_parties,
)
from triplemint.common.policy import require_allowed
from triplemint.common.stock import Document
from triplemint.offline.plan import JobSpec, Plan
from triplemint.offline.recipes import settle, verify_plan

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]

TOO_MANY_INCIDENTS = "too_many_incidents"
# Each further try would be another chance for a cheater, so after these the operator decides.
HALTING_CODES = (CheckFailed.code, TOO_MANY_INCIDENTS)

MAX_DAYS_AHEAD = 366
AT_ONCE = Scheduling()

log = logging.getLogger(__name__)


class JobRecord(Document):
    id: str
    origin: int
    spec: JobSpec
    plan: Plan
    created_at: float
    scheduling: Scheduling = AT_ONCE
    state: JobState = "queued"
    accepted: bool = False
    produced: int = 0
    # Items of all the attempts that were started, whatever came of them.
    attempted: int = 0
    bytes_sent: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    ended_by: int | None = None
    error: ErrorInfo | None = None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def due_at(self) -> float:
        return self.scheduling.start_at.timestamp() if self.scheduling.start_at else 0.0

    @property
    def due(self) -> bool:
        return self.due_at <= time.time()


class Jobs:
    def __init__(self, context: Context, quotas: Quotas, disk: Disk) -> None:
        self._quotas = quotas
        self._disk = disk
        self._halt_flag = HaltFlag(context.db.path)
        self._context = context
        self._db = context.db
        self.active: dict[str, JobRecord] = {}
        # Since when a connected peer has no longer listed a job that all had accepted.
        self._unlisted: dict[tuple[str, int], float] = {}
        self.reload()
        self._db.on_rollback.append(self.reload)

    def reload(self) -> None:
        """Forget what a transaction that was undone had changed in memory."""
        self.active = {job.id: job for job in self._select("active ORDER BY seq")}

    @property
    def halt(self) -> str | None:
        """Why this node accepts no jobs, if it does not."""
        if damage := self._db.damage:
            return str(damage)
        reason: str | None = self._context.fact("halt", None)
        if reason is None and self._halt_flag.is_set:
            return "a check failed while the store could not be written. The node's log has the details."
        return reason

    def halted_parties(self) -> list[int]:
        halted = [peer for peer, view in self._context.views.items() if view.halted]
        return sorted(halted + [self._context.party] * (self.halt is not None))

    def halt_for(self, reason: str) -> None:
        if self._context.fact("halt", None) is None:
            self._context.set_fact("halt", reason)
            self._context.changes.notify()

    def flag_failed_check(self, job_id: str, error: ErrorInfo) -> None:
        """Halt at once, in a way that survives a restart even if the store cannot be written."""
        if not self._halt_flag.is_set:
            self._halt_flag.set()
            log.error("a check failed in job %s: %s", job_id, _without_hint(error), extra={"job": job_id})

    def resume(self) -> None:
        self._db.require_sound()
        with self._db.transaction():
            if self.halt is not None:
                self._context.set_fact("resumed", time.time())
            self._context.set_fact("halt", None)
        self._halt_flag.clear()
        self._context.changes.notify()

    def find(self, job_id: str) -> JobRecord | None:
        return self.active.get(job_id) or next(iter(self._select("id = ?", job_id)), None)

    def get(self, job_id: str) -> JobRecord:
        if job := self.find(job_id):
            return job
        raise NotFound("there is no job with this id.", hint="`triplemint jobs list` shows the ids.")

    def page(self, limit: int, before: str | None) -> list[JobRecord]:
        if before is None:
            return self._select("TRUE ORDER BY seq DESC LIMIT ?", limit)
        older = "seq < (SELECT seq FROM jobs WHERE id = ?) ORDER BY seq DESC LIMIT ?"
        return self._select(older, self.get(before).id, limit)

    def create(
        self, spec: JobSpec, plan: Plan, idempotency_key: str | None = None, scheduling: Scheduling = AT_ONCE
    ) -> JobRecord:
        spec = settle(spec, len(self._context.folder.cluster))
        for earlier in self._select("idempotency_key = ?", idempotency_key):
            if (earlier.spec, earlier.scheduling) != (spec, scheduling):
                raise Conflict(
                    f"this Idempotency-Key was used for another job, {earlier.id}.", hint="use a new key for a new job."
                )
            return earlier
        job = JobRecord(
            id=new_id(), origin=self._context.party, spec=spec, plan=plan, scheduling=scheduling, created_at=time.time()
        )
        if _too_far_ahead(job):
            raise InvalidInput(f"start_at is over {MAX_DAYS_AHEAD} days away.", hint="give an earlier time.")
        self._check_policy(job)
        return self._save(job, idempotency_key)

    def update(self, job_id: str, **changes: Any) -> JobRecord:
        return self._save(self.get(job_id).model_copy(update=changes))

    def credit(self, job_id: str, items: int) -> None:
        """Count a batch that has become available. It may do so even after the job was cancelled."""
        job = self.update(job_id, produced=self.get(job_id).produced + items)
        if job.active and job.produced >= job.plan.outputs:
            self.update(job_id, state="succeeded", ended_at=time.time())
            self._log(logging.INFO, job.id, f"succeeded: {job.produced} of kind {job.spec.kind}")

    def cancel(self, job_id: str) -> JobRecord:
        if self.get(job_id).active:
            party = self._context.party
            error = Cancelled(f"party {party} cancelled the job.", party=party).info()
            try:
                self.end(job_id, error)
            except DiskFull:
                self._disk.release_reserve()
                self.end(job_id, error)
        return self.get(job_id)

    def end(self, job_id: str, error: ErrorInfo, by: int | None = None) -> None:
        """Fail or cancel a job. A failed check halts this node even if the job has already ended."""
        if error.code == CheckFailed.code:
            self.flag_failed_check(job_id, error)
        with self._db.transaction():
            if error.code == CheckFailed.code:
                self._db.after_commit(self._context.meters.failed_checks.inc)
            if error.code in HALTING_CODES:
                self.halt_for(f"in job {job_id}, {_without_hint(error)}")
                hint = "find out what happened; each party's operator then runs `triplemint resume`."
                error = error.model_copy(update={"detail": f"{_without_hint(error)} Hint: {hint}", "hint": hint})
            if job_id in self.active:
                state = "cancelled" if error.code == Cancelled.code else "failed"
                self.update(job_id, state=state, error=error, ended_at=time.time(), ended_by=by or self._context.party)
                self._log(logging.WARNING, job_id, f"{state}: {error.detail}")

    def waiting_for(self, job: JobRecord) -> list[int]:
        """Peers that are down, or have not accepted the job."""
        views = self._context.views
        return [p for p in self._context.peers if p not in views or not (job.accepted or job.id in views[p].jobs)]

    def step(self) -> None:
        for peer, view in self._context.views.items():
            for offer in view.offers:
                if self.find(offer.id) is None:
                    self._consider(peer, offer)
            for ending in view.endings:
                if ending.id in self.active:
                    self.end(ending.id, _reported(peer, ending), by=peer)
        for job in list(self.active.values()):
            if missing := self.waiting_for(job):
                self._enforce_deadline(job, missing)
            elif not job.accepted:
                self.update(job.id, accepted=True)
        self._end_deserted()

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        known = set(theirs.jobs)
        mine = [job for job in self.active.values() if job.origin == self._context.party]
        unknown = [job for job in mine if not job.accepted and job.id not in known]
        offers = [Offer(id=j.id, spec=j.spec, plan=j.plan, scheduling=j.scheduling) for j in unknown]
        ended = (self.find(job_id) for job_id in theirs.jobs if job_id not in self.active)
        endings = [_ending(job, job.error) for job in ended if job and job.error]
        return {
            "halted": self.halt is not None,
            "jobs": [*self.active],
            "offers": offers[:PAGE],
            "endings": endings[:PAGE],
        }

    def _consider(self, origin: int, offer: Offer) -> None:
        job = JobRecord(**dict(offer), origin=origin, created_at=time.time())
        party = self._context.party
        try:
            if _too_far_ahead(job):
                raise Refused(f"it starts in over {MAX_DAYS_AHEAD} days.", hint="give an earlier time.")
            self._check_policy(job)
            verify_plan(offer.spec, offer.plan, len(self._context.folder.cluster))
        except (Refused, DiskFull) as refusal:
            detail = refusal.detail if refusal.party else f"party {party} refused the job: {refusal.detail}"
            error = Refused(detail, hint=refusal.hint, party=party, **refusal.facts).info()
            job = job.model_copy(update={"state": "failed", "error": error, "ended_at": time.time(), "ended_by": party})
        self._save(job)

    def _check_policy(self, job: JobRecord) -> None:
        party = self._context.party
        if self.halt is not None:
            hint = f"party {party}'s operator runs `triplemint resume` once the cause is known."
            raise Refused(f"party {party} has halted all jobs: {self.halt}", hint=hint, party=party)
        if len(self.active) >= MAX_ACTIVE_JOBS:
            hint = "wait for some to end, or order more in one job."
            raise Refused(f"party {party} has {MAX_ACTIVE_JOBS:,} active jobs, its limit.", hint=hint, party=party)
        require_allowed(self._context.folder, job.spec)
        self._quotas.require_room(job.origin, job.spec.count, self.active.values())
        self._disk.require_room(job)

    def _enforce_deadline(self, job: JobRecord, missing: list[int]) -> None:
        settings = self._context.folder.settings
        patience = settings.outage_timeout if job.accepted else settings.accept_timeout
        since = self._context.absent_since
        # Once all have accepted a job, nobody is needed until it is due.
        needed_at = max(job.created_at, job.due_at if job.accepted else 0.0)
        if late := [peer for peer in missing if time.time() - max(needed_at, since[peer]) > patience]:
            detail = f"{name_parties(late)} could not be reached within {patience:g} s."
            hint = "ask whether its node is running and its peer port is open, then order the rest again."
            error = self._context.mesh.incompatibility(*late) or PeerUnreachable(detail, hint=hint, party=late[0])
            self.end(job.id, error.info())

    def _end_deserted(self) -> None:
        """A peer that drops a job without a reason, or has long forgotten it, would leave it here for ever."""
        now, listed = time.time(), {peer: set(view.jobs) for peer, view in self._context.views.items()}
        accepted = [job.id for job in self.active.values() if job.accepted]
        gone = [(job, peer) for peer in listed for job in accepted if job not in listed[peer]]
        self._unlisted = {key: self._unlisted.get(key, now) for key in gone}
        for (job, peer), since in self._unlisted.items():
            if now - since > self._context.folder.settings.outage_timeout:
                detail = f"party {peer} no longer takes part in the job, and has not said why."
                self.end(job, TriplemintError(detail, hint="order the rest again.", party=peer).info())

    def _save(self, job: JobRecord, idempotency_key: str | None = None) -> JobRecord:
        ends = not job.active and (job.id in self.active or self.find(job.id) is None)
        self._db.execute(
            "INSERT INTO jobs (id, idempotency_key, active, record) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET active = excluded.active, record = excluded.record",
            *(job.id, idempotency_key, job.active, job.model_dump_json()),
        )
        if ends:
            self._db.after_commit(self._context.meters.jobs_ended.labels(job.state).inc)
        if job.active:
            self.active[job.id] = job
        else:
            self.active.pop(job.id, None)
        self._db.after_commit(self._context.changes.notify)
        return job

    def _log(self, level: int, job_id: str, news: str) -> None:
        self._db.after_commit(lambda: log.log(level, "job %s %s", job_id, news, extra={"job": job_id}))

    def _select(self, condition: str, *parameters: Any) -> list[JobRecord]:
        rows = self._db.execute(f"SELECT record FROM jobs WHERE {condition}", *parameters)
        return [JobRecord.model_validate_json(record) for (record,) in rows]


def _too_far_ahead(job: JobRecord) -> bool:
    return job.due_at > job.created_at + MAX_DAYS_AHEAD * 86_400


def _without_hint(error: ErrorInfo) -> str:
    return error.detail.removesuffix(f" Hint: {error.hint}")


def _ending(job: JobRecord, error: ErrorInfo) -> Ending:
    detail = "".join(character if character.isprintable() else " " for character in error.detail[:1000])
    return Ending(id=job.id, code=error.code, detail=detail, party=error.party, rule=getattr(error, "rule", None))


def _reported(peer: int, ending: Ending) -> ErrorInfo:
    detail = ending.detail if ending.detail.startswith(f"party {peer} ") else f"party {peer} reports: {ending.detail}"
    detail, _, hint = detail.partition(" Hint: ")
    facts = {"rule": ending.rule} if ending.rule else {}
    return (
        TriplemintError(detail, hint=hint or None, party=ending.party, reported_by=peer, **facts)
        .with_code(ending.code)
        .info()
    )
