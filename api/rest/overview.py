"""A summary of a node's state in one document, which the dashboard and `inventory --watch` both show."""

import time
from collections import Counter

from pydantic import BaseModel, Field

from triplemint.api.inventory.history import SPAN_SECONDS, Point, Span
from triplemint.api.inventory.store import Pool
from triplemint.api.node import Node
from triplemint.api.refills import Refill
from triplemint.api.rest.schemas import Job, PoolStock, Status, describe_inventory, describe_job, describe_status
from triplemint.common.errors import name_parties
from triplemint.common.protocols import min_parties
from triplemint.common.stock import ProtocolName
from triplemint.offline.plan import GENERATORS, OPTIONS, Generator, JobSpec

ACTIVE_JOBS = 50
ENDED_JOBS = 8


class Identity(BaseModel):
    party: int
    name: str


class PoolOverview(PoolStock):
    coming: int = Field(description="Items that active jobs have yet to make.")
    use_rate: float = Field(description="Items spent in a second, on average over the span.")
    seconds_left: float | None = Field(description="How long `available` lasts at that rate, if none is made.")
    refill: Refill | None
    history: list[Point]


class Overview(BaseModel):
    at: float = Field(description="The node's time, in seconds since 1970.")
    span: Span
    span_seconds: int
    party: Identity
    protocols: list[ProtocolName] = Field(description="Those whose stock this party can order.")
    generators: dict[ProtocolName, tuple[Generator, ...]] = Field(description="For each protocol that has several.")
    pools: list[PoolOverview] = Field(description="Also those that are only on order, or only have a refill.")
    active_jobs: int
    jobs: list[Job] = Field(description=f"Up to {ACTIVE_JOBS} active ones, then the latest {ENDED_JOBS} others.")
    trouble: str | None = Field(description="Why jobs or refills cannot go on, if they cannot.")
    status: Status


def describe_overview(node: Node, span: Span) -> Overview:
    now, folder, status = time.time(), node.context.folder, describe_status(node)
    active = sorted(node.jobs.active.values(), key=lambda job: (not job.due, job.state != "running"))
    recent = node.jobs.page(min(len(active), ACTIVE_JOBS) + ENDED_JOBS, None)
    ended = [job for job in recent if not job.active][:ENDED_JOBS]
    jobs = [describe_job(node, job) for job in (*active[:ACTIVE_JOBS], *ended)]
    refills = node.refills.all()
    # A job also waits briefly for a worker between two batches. Only a party with no workers at all blocks it.
    slots = {folder.party: status.workers, **{peer.party: peer.workers for peer in status.peers}}
    blocked = {party for party, workers in slots.items() if not workers}.union(
        node.jobs.halted_parties(), node.disk.paused_parties()
    )
    if node.broker_trouble:
        blocked.add(folder.party)
    troubles = [job.waiting for job in jobs if blocked.intersection(job.waiting_for)]
    if halted := [party for party in node.jobs.halted_parties() if party != folder.party]:
        troubles.append(f"jobs are halted at {name_parties(halted)}")
    troubles += [f"a refill is {refill.waiting}" for refill in refills if refill.waiting]
    return Overview(
        at=now,
        span=span,
        span_seconds=SPAN_SECONDS[span],
        party=Identity(party=folder.party, name=folder.card.name),
        protocols=[
            protocol
            for protocol in OPTIONS
            if protocol in folder.settings.allowed_protocols and min_parties(protocol) <= len(folder.cluster)
        ],
        generators=GENERATORS,
        pools=_pools(node, refills, span, now),
        active_jobs=len(active),
        jobs=jobs,
        trouble=next(iter(troubles), None),
        status=status,
    )


def _pools(node: Node, refills: list[Refill], span: Span, now: float) -> list[PoolOverview]:
    stocks = {_pool_of(stock): stock for stock in describe_inventory(node).pools}
    rules = {_pool_of(refill): refill for refill in refills}
    coming: Counter[Pool] = Counter()
    for job in node.jobs.active.values():
        coming[_pool_of(job.spec)] += job.plan.outputs - job.produced

    def describe(pool: Pool) -> PoolOverview:
        stock = stocks.get(pool) or PoolStock(**pool._asdict(), available=0, withheld=0, reserved=0, consumed=0)
        points, use_rate = node.history.trend(pool, span, now)
        return PoolOverview(
            **stock.model_dump(),
            coming=coming[pool],
            use_rate=use_rate,
            seconds_left=round(stock.available / use_rate, 1) if use_rate else None,
            refill=rules.get(pool),
            history=points,
        )

    pools = sorted({*stocks, *rules, *coming}, key=lambda p: (p.insecure, p.protocol, p.kind != "triple", p))
    return [describe(pool) for pool in pools]


def _pool_of(thing: PoolStock | Refill | JobSpec) -> Pool:
    return Pool(thing.protocol, thing.kind, thing.security, thing.insecure)
