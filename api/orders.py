"""Placing orders: a job as given, or jobs for whatever is missing."""

import asyncio
from collections.abc import Sequence

from triplemint.api.jobs import JobRecord
from triplemint.api.node import Node
from triplemint.api.stock_store import Pool
from triplemint.common.protocols import require_fit
from triplemint.common.stock import Amount, Grade, Kind
from triplemint.offline.plan import JobSpec, Plan, require_stock
from triplemint.offline.recipes import plan_job

_ANNOUNCE_SECONDS = 2.0


class TopUp(Grade):
    """Stock that should be available."""

    needs: dict[Kind, Amount]


async def plan(node: Node, spec: JobSpec) -> Plan:
    return await asyncio.to_thread(plan_job, spec, len(node.context.folder.cluster))


async def order(node: Node, spec: JobSpec, idempotency_key: str | None) -> JobRecord:
    job = node.jobs.create(spec, await plan(node, spec), idempotency_key)
    await announce(node, [job])
    return node.jobs.get(job.id)


async def top_up(node: Node, request: TopUp) -> list[JobRecord]:
    """The jobs after which the stock will be there: as many of those under way as it takes, and new ones."""
    require_fit(request.protocol, len(node.context.folder.cluster))
    if not any(request.needs.values()):
        return []
    require_stock(request)
    awaited = []
    async with node.turns.turn():
        for kind, count in request.needs.items():
            missing = count - node.stock.available(request, kind)
            for job in node.jobs.active.values():
                pool = Pool(job.spec.protocol, job.spec.kind, job.spec.security, job.spec.insecure)
                if missing > 0 and pool.serves(request, kind):
                    missing -= job.plan.outputs - job.produced
                    awaited.append(job)
            if missing > 0:
                spec = JobSpec(**request.model_dump(exclude={"needs"}), kind=kind, count=missing)
                awaited.append(node.jobs.create(spec, await plan(node, spec)))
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
