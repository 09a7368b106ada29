"""Place orders: either a job as given, or jobs for whatever stock is missing."""

import asyncio
from collections.abc import Sequence

from triplemint.api.cluster.order_lock import AdvisoryOrderLock
from triplemint.api.core.context import Context
from triplemint.api.core.generator_choices import GeneratorChoices
from triplemint.api.core.job_record import AT_ONCE, JobRecord
from triplemint.api.core.peer_state import Scheduling
from triplemint.api.inventory.store import Pool, StockStore
from triplemint.api.jobs.service import Jobs
from triplemint.common.protocols import require_fit
from triplemint.common.stock import Amount, Kind, StockSpec
from triplemint.offline.plan import JobSpec, Plan, require_stock
from triplemint.offline.registry import plan_job, resolve_defaults

_ANNOUNCE_SECONDS = 2.0


class JobOrder(Scheduling, JobSpec):
    """An order for stock, and when to make it."""

    @property
    def spec(self) -> JobSpec:
        return JobSpec(**self.model_dump(include=set(JobSpec.model_fields)))


class TopUp(Scheduling, StockSpec):
    """Stock that should be available. Label, priority and start time are those of any new job."""

    needs: dict[Kind, Amount]


def scheduling_of(request: Scheduling) -> Scheduling:
    return Scheduling(label=request.label, priority=request.priority, start_at=request.start_at)


class Orders:
    def __init__(
        self, context: Context, stock: StockStore, jobs: Jobs, lock: AdvisoryOrderLock, choices: GeneratorChoices
    ) -> None:
        self._context = context
        self._stock = stock
        self._jobs = jobs
        self._lock = lock
        self._choices = choices

    async def plan(self, spec: JobSpec) -> Plan:
        """Return the plan that `spec` would get if it were ordered now."""
        await self._await_choices(spec)
        _, plan = await self._resolve_and_plan(spec)
        return plan

    async def order(self, spec: JobSpec, idempotency_key: str | None, scheduling: Scheduling = AT_ONCE) -> JobRecord:
        await self._await_choices(spec)
        resolved, plan = await self._resolve_and_plan(spec)
        earlier = self._jobs.find_repeated(spec, idempotency_key, scheduling)
        job = earlier or self._jobs.create(resolved, plan, idempotency_key, scheduling)
        await self.announce([job])
        return self._jobs.get(job.id)

    async def top_up(self, request: TopUp) -> list[JobRecord]:
        stock_spec = StockSpec(protocol=request.protocol, security=request.security, insecure=request.insecure)
        return await self.order_missing(stock_spec, request.needs, scheduling_of(request))

    async def order_missing(
        self, stock_spec: StockSpec, needs: dict[Kind, int], scheduling: Scheduling
    ) -> list[JobRecord]:
        """Return the jobs to wait for until `needs` is in stock. Active jobs count, and new ones cover the rest."""
        require_fit(stock_spec.protocol, len(self._context.folder.cluster))
        if not any(needs.values()):
            return []
        require_stock(stock_spec)
        wanted_at = scheduling.start_at.timestamp() if scheduling.start_at else 0.0
        awaited = []
        await self._await_choices(stock_spec)
        async with self._lock.hold():
            for kind, count in needs.items():
                missing = count - self._stock.available(stock_spec, kind)
                for job in self._jobs.active.values():
                    pool = Pool(job.spec.protocol, job.spec.kind, job.spec.security, job.spec.insecure)
                    usable = job.spec.generator != "lattice" or self._choices.lattice_allowed()
                    # A job that is scheduled for later does not help a caller who needs the stock sooner.
                    if (
                        missing > 0
                        and usable
                        and pool.serves(stock_spec, kind)
                        and (job.due or job.due_at <= wanted_at)
                    ):
                        missing -= job.plan.outputs - job.produced
                        awaited.append(job)
                if missing > 0:
                    spec = JobSpec(**stock_spec.model_dump(), kind=kind, count=missing)
                    resolved, plan = await self._resolve_and_plan(spec)
                    awaited.append(self._jobs.create(resolved, plan, scheduling=scheduling))
            await self.announce(awaited)
        return [self._jobs.get(job.id) for job in awaited]

    async def announce(self, jobs: Sequence[JobRecord]) -> None:
        """Wait briefly until the connected peers know the state of `jobs`, so that a client can ask any node."""

        def known_to_peers(job: JobRecord) -> bool:
            now = self._jobs.get(job.id)
            if job.active and (now.accepted or not now.active):
                return True
            return all((job.id in state.jobs) == job.active for state in self._context.peer_states.values())

        await self._context.changes.until(lambda: all(map(known_to_peers, jobs)), _ANNOUNCE_SECONDS)

    async def _await_choices(self, spec: StockSpec) -> None:
        if spec.protocol == "orlandi":
            await self._choices.await_peers()

    async def _resolve_and_plan(self, spec: JobSpec) -> tuple[JobSpec, Plan]:
        """Choose the generator once, and plan for it. A peer's choice may change while the plan is computed."""
        parties = len(self._context.folder.cluster)
        resolved = resolve_defaults(spec, parties, lattice_allowed=self._choices.lattice_allowed())
        return resolved, await asyncio.to_thread(plan_job, resolved, parties)
