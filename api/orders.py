"""Placing orders: a job as given, or jobs for whatever is missing."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from triplemint.api.jobs import AT_ONCE, JobRecord
from triplemint.api.stock_store import Pool
from triplemint.api.view import Scheduling
from triplemint.common.protocols import require_fit
from triplemint.common.stock import Amount, Grade, Kind
from triplemint.offline.plan import JobSpec, Plan, require_stock
from triplemint.offline.recipes import plan_job

if TYPE_CHECKING:
    from triplemint.api.node import Node

_ANNOUNCE_SECONDS = 2.0


class JobOrder(Scheduling, JobSpec):
    """An order for stock, and when to make it."""

    @property
    def spec(self) -> JobSpec:
        return JobSpec(**self.model_dump(include=set(JobSpec.model_fields)))


class TopUp(Scheduling, Grade):
    """Stock that should be available. Label, priority and start time are those of any new job."""

    needs: dict[Kind, Amount]


def scheduling_of(request: Scheduling) -> Scheduling:
    return Scheduling(label=request.label, priority=request.priority, start_at=request.start_at)


async def plan(node: Node, spec: JobSpec) -> Plan:
    return await asyncio.to_thread(plan_job, spec, len(node.context.folder.cluster))


async def order(node: Node, spec: JobSpec, idempotency_key: str | None, scheduling: Scheduling = AT_ONCE) -> JobRecord:
    job = node.jobs.create(spec, await plan(node, spec), idempotency_key, scheduling)
    await announce(node, [job])
    return node.jobs.get(job.id)


async def top_up(node: Node, request: TopUp) -> list[JobRecord]:
    grade = Grade(protocol=request.protocol, security=request.security, insecure=request.insecure)
    return await order_missing(node, grade, request.needs, scheduling_of(request))


async def order_missing(node: Node, grade: Grade, needs: dict[Kind, int], scheduling: Scheduling) -> list[JobRecord]:
    """The jobs after which the stock will be there: as many of those under way as it takes, and new ones."""
    require_fit(grade.protocol, len(node.context.folder.cluster))
    if not any(needs.values()):
        return []
    require_stock(grade)
    wanted_at = scheduling.start_at.timestamp() if scheduling.start_at else 0.0
    awaited = []
    async with node.turns.turn():
        for kind, count in needs.items():
            missing = count - node.stock.available(grade, kind)
            for job in node.jobs.active.values():
                pool = Pool(job.spec.protocol, job.spec.kind, job.spec.security, job.spec.insecure)
                # A job for tonight is of no use to one who needs the stock now.
                if missing > 0 and pool.serves(grade, kind) and (job.due or job.due_at <= wanted_at):
                    missing -= job.plan.outputs - job.produced
                    awaited.append(job)
            if missing > 0:
                spec = JobSpec(**grade.model_dump(), kind=kind, count=missing)
                awaited.append(node.jobs.create(spec, await plan(node, spec), scheduling=scheduling))
        await announce(node, awaited)
    return [node.jobs.get(job.id) for job in awaited]


async def announce(node: Node, jobs: Sequence[JobRecord]) -> None:
    """Wait a moment for the connected peers to hear of these jobs as they stand, so that asking them next works."""

    def heard(job: JobRecord) -> bool:
        now = node.jobs.get(job.id)
        if job.active and (now.accepted or not now.active):
            return True
        return all((job.id in view.jobs) == job.active for view in node.context.views.values())

    await node.context.changes.until(lambda: all(map(heard, jobs)), _ANNOUNCE_SECONDS)
