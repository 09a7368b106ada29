"""The jobs of a node. Every node stores every job, accepts or refuses it by itself, and tells peers why it ended."""

import logging
import time
from typing import Any

from triplemint.api.core.context import Context, new_id
from triplemint.api.core.halt_flag import HaltFlag
from triplemint.api.core.job_record import AT_ONCE, JobRecord
from triplemint.api.core.peer_state import MAX_ACTIVE_JOBS, PAGE, JobFailure, Offer, PeerState, Scheduling
from triplemint.api.inventory.disk_space import DiskSpace
from triplemint.api.jobs.quotas import Quotas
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
from triplemint.common.party.policy import generator_refusal, require_allowed
from triplemint.common.storage.database import DiskFull
from triplemint.offline.plan import JobSpec, Plan
from triplemint.offline.registry import resolve_defaults, verify_plan

TOO_MANY_INCIDENTS = "too_many_incidents"
# Each retry would be another chance for a cheater, so after these errors only the operator can resume.
HALTING_CODES = (CheckFailed.code, TOO_MANY_INCIDENTS)

MAX_DAYS_AHEAD = 366

log = logging.getLogger(__name__)


class Jobs:
    def __init__(self, context: Context, quotas: Quotas, disk: DiskSpace) -> None:
        self._quotas = quotas
        self._disk = disk
        self._halt_flag = HaltFlag(context.db.path)
        self._context = context
        self._db = context.db
        self.active: dict[str, JobRecord] = {}
        # By job and peer: since when that connected peer has stopped listing a job that all had accepted.
        self._unlisted: dict[tuple[str, int], float] = {}
        self.reload()
        self._db.on_rollback.append(self.reload)

    def reload(self) -> None:
        """Reload the active jobs from the store, which discards the changes of a rolled-back transaction."""
        self.active = {job.id: job for job in self._select("active ORDER BY seq")}

    @property
    def halt(self) -> str | None:
        """The reason why this node accepts no jobs, or None."""
        if damage := self._db.damage:
            return str(damage)
        reason: str | None = self._context.get_meta("halt", None)
        if reason is None and self._halt_flag.is_set:
            return "a check failed while the store could not be written. The node's log has the details."
        return reason

    def halted_parties(self) -> list[int]:
        halted = [peer for peer, state in self._context.peer_states.items() if state.halted]
        return sorted(halted + [self._context.party] * (self.halt is not None))

    def halt_for(self, reason: str) -> None:
        if self._context.get_meta("halt", None) is None:
            self._context.set_meta("halt", reason)
            self._context.changes.notify()

    def flag_failed_check(self, job_id: str, error: ErrorInfo) -> None:
        """Halt at once, in a way that survives a restart even if the store cannot be written."""
        if not self._halt_flag.is_set:
            self._halt_flag.set()
            log.error("a check failed in job %s: %s", job_id, _without_hint(error), extra={"job": job_id})

    def resume(self) -> None:
        self._db.require_undamaged()
        with self._db.transaction():
            if self.halt is not None:
                self._context.set_meta("resumed", time.time())
            self._context.set_meta("halt", None)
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

    def find_repeated(self, spec: JobSpec, idempotency_key: str | None, scheduling: Scheduling) -> JobRecord | None:
        """Return the job that this order has already placed, if any. `spec` must be as the client gave it."""
        for earlier in self._select("idempotency_key = ?", idempotency_key):
            # The default generator may have changed since, and the order is still the same.
            was_lattice = earlier.spec.generator == "lattice"
            resolved = resolve_defaults(spec, len(self._context.folder.cluster), lattice_allowed=was_lattice)
            if (earlier.spec, earlier.scheduling) != (resolved, scheduling):
                raise Conflict(
                    f"this Idempotency-Key was used for another job, {earlier.id}.", hint="use a new key for a new job."
                )
            return earlier
        return None

    def create(
        self, spec: JobSpec, plan: Plan, idempotency_key: str | None = None, scheduling: Scheduling = AT_ONCE
    ) -> JobRecord:
        """Store a new job of this party. The caller must ensure that no job has its `idempotency_key`."""
        spec = resolve_defaults(spec, len(self._context.folder.cluster))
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
                self._db.after_commit(self._context.counters.failed_checks.inc)
            if error.code in HALTING_CODES:
                self.halt_for(f"in job {job_id}, {_without_hint(error)}")
                hint = "find out what happened; each party's operator then runs `triplemint resume`."
                error = error.model_copy(update={"detail": f"{_without_hint(error)} Hint: {hint}", "hint": hint})
            if job_id in self.active:
                state = "cancelled" if error.code == Cancelled.code else "failed"
                self.update(job_id, state=state, error=error, ended_at=time.time(), ended_by=by or self._context.party)
                self._log(logging.WARNING, job_id, f"{state}: {error.detail}")

    def waiting_for(self, job: JobRecord) -> list[int]:
        """Return the peers that are down, or have not accepted the job."""
        states = self._context.peer_states
        return [p for p in self._context.peers if p not in states or not (job.accepted or job.id in states[p].jobs)]

    def reconcile(self) -> None:
        self._end_without_consent()
        for peer, state in self._context.peer_states.items():
            for offer in state.offers:
                if self.find(offer.id) is None:
                    self._accept_or_refuse(peer, offer)
            for failure in state.failures:
                if failure.id in self.active:
                    self.end(failure.id, _reported_error(peer, failure), by=peer)
        for job in list(self.active.values()):
            if missing := self.waiting_for(job):
                self._enforce_deadline(job, missing)
            elif not job.accepted:
                self.update(job.id, accepted=True)
        self._end_abandoned()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        known = set(theirs.jobs)
        mine = [job for job in self.active.values() if job.origin == self._context.party]
        unknown = [job for job in mine if not job.accepted and job.id not in known]
        offers = [Offer(id=j.id, spec=j.spec, plan=j.plan, scheduling=j.scheduling) for j in unknown]
        ended = (self.find(job_id) for job_id in theirs.jobs if job_id not in self.active)
        failures = [_failure_of(job, job.error) for job in ended if job and job.error]
        return {
            "halted": self.halt is not None,
            "jobs": [*self.active],
            "offers": offers[:PAGE],
            "failures": failures[:PAGE],
        }

    def _accept_or_refuse(self, origin: int, offer: Offer) -> None:
        """Store a peer's new job, as failed if this party's policy or its check of the plan refuses it."""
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
        if refusal := generator_refusal(self._context.folder, job.spec.generator):
            raise refusal
        self._quotas.require_room(job.origin, job.spec.count, self.active.values())
        self._disk.require_room(job)

    def _end_without_consent(self) -> None:
        """Fail the jobs that this party accepted before it withdrew its choice of their generator."""
        for job in list(self.active.values()):
            if refusal := generator_refusal(self._context.folder, job.spec.generator):
                self.end(job.id, refusal.info())

    def _enforce_deadline(self, job: JobRecord, missing: list[int]) -> None:
        settings = self._context.folder.settings
        timeout = settings.outage_timeout if job.accepted else settings.accept_timeout
        since = self._context.absent_since
        # Once all have accepted a job, nobody is needed until it is due.
        needed_at = max(job.created_at, job.due_at if job.accepted else 0.0)
        if late := [peer for peer in missing if time.time() - max(needed_at, since[peer]) > timeout]:
            detail = f"{name_parties(late)} could not be reached within {timeout:g} s."
            hint = "ask whether its node is running and its peer port is open, then order the rest again."
            error = self._context.mesh.incompatibility(*late) or PeerUnreachable(detail, hint=hint, party=late[0])
            self.end(job.id, error.info())

    def _end_abandoned(self) -> None:
        """Fail the jobs that a peer has dropped without giving a reason. They would otherwise stay active for ever."""
        now, listed = time.time(), {peer: set(state.jobs) for peer, state in self._context.peer_states.items()}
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
            self._db.after_commit(self._context.counters.jobs_ended.labels(job.state).inc)
        if job.active:
            self.active[job.id] = job
        else:
            self.active.pop(job.id, None)
        self._db.after_commit(self._context.changes.notify)
        return job

    def _log(self, level: int, job_id: str, message: str) -> None:
        self._db.after_commit(lambda: log.log(level, "job %s %s", job_id, message, extra={"job": job_id}))

    def _select(self, condition: str, *parameters: Any) -> list[JobRecord]:
        rows = self._db.execute(f"SELECT record FROM jobs WHERE {condition}", *parameters)
        return [JobRecord.model_validate_json(record) for (record,) in rows]


def _too_far_ahead(job: JobRecord) -> bool:
    return job.due_at > job.created_at + MAX_DAYS_AHEAD * 86_400


def _without_hint(error: ErrorInfo) -> str:
    return error.detail.removesuffix(f" Hint: {error.hint}")


def _failure_of(job: JobRecord, error: ErrorInfo) -> JobFailure:
    detail = "".join(character if character.isprintable() else " " for character in error.detail[:1000])
    return JobFailure(id=job.id, code=error.code, detail=detail, party=error.party, rule=getattr(error, "rule", None))


def _reported_error(peer: int, failure: JobFailure) -> ErrorInfo:
    source = "" if failure.detail.startswith(f"party {peer} ") else f"party {peer} reports: "
    detail, _, hint = (source + failure.detail).partition(" Hint: ")
    facts = {"rule": failure.rule} if failure.rule else {}
    return (
        TriplemintError(detail, hint=hint or None, party=failure.party, reported_by=peer, **facts)
        .with_code(failure.code)
        .info()
    )
