"""The response bodies of the node's routes, and the functions that build them."""

import time
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from triplemint.api.core.job_record import JobRecord, JobState
from triplemint.api.core.peer_state import Scheduling
from triplemint.api.inventory.disk_space import DiskStatus
from triplemint.api.jobs.incidents import Incident
from triplemint.api.node import Node
from triplemint.api.refills import Refill
from triplemint.common.errors import ErrorInfo, name_parties
from triplemint.common.party.settings import OrlandiGenerator
from triplemint.common.stock import Kind, ProtocolName
from triplemint.offline.plan import JobSpec, Plan


class Job(Scheduling, JobSpec):
    id: str = Field(description="The same at every party.")
    state: JobState
    origin: int = Field(description="The party that ordered it.")
    produced: int = Field(description="Items that can be used at this party.")
    progress: float = Field(description="From 0 to 1, batches under way included.")
    rate: float | None = Field(description="Items a second.")
    seconds_left: float | None
    running_batches: int
    bytes_sent: int = Field(description="By this party to all peers, for the batches that it stored.")
    waiting_for: list[int]
    waiting: str | None = Field(description="Why no batch runs, if none does.")
    error: ErrorInfo | None
    plan: Plan
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class JobList(BaseModel):
    jobs: list[Job]


class RefillList(BaseModel):
    refills: list[Refill]


class PoolStock(BaseModel):
    protocol: ProtocolName
    kind: Kind
    security: int
    insecure: bool
    available: int
    withheld: int = Field(
        description="Items of the generator lattice, which are unusable until every party chooses it."
    )
    reserved: int
    consumed: int


class Inventory(BaseModel):
    pools: list[PoolStock]


class Discarded(Inventory):
    discarded: int


class Peer(BaseModel):
    party: int
    name: str
    connected: bool
    workers: int = Field(description="By its own word; 0 while it is not connected.")
    disk_low: bool = Field(description="It has no room for another batch, by its own word.")
    problem: str | None = Field(description="Why it is not connected although it is running, if that is known.")
    generator: OrlandiGenerator | None = Field(
        description="Its setting when it was last connected; null if it never was."
    )


class Status(BaseModel):
    halted: str | None = Field(description="Why the node accepts no jobs, if it does not.")
    workers: int = Field(description="Batches that this party's workers can run at a time, busy or not.")
    generator: OrlandiGenerator = Field(description="This party's setting.")
    without_lattice: list[int] = Field(
        description="The parties not known to have chosen the generator lattice. It is used only if there are none."
    )
    disk: DiskStatus
    peers: list[Peer]
    incidents: list[Incident] = Field(description="The latest hundred, newest first.")


def describe_job(node: Node, job: JobRecord) -> Job:
    attempts = [attempt for attempt in node.scheduler.attempts.values() if attempt.proposal.job == job.id]
    # An attempt outlasts the storing of its batch by a moment, and must not count twice.
    unstored = [attempt for attempt in attempts if node.stock.get(attempt.proposal.id) is None]
    done = job.produced + sum(attempt.fraction * attempt.assignment.plan.outputs for attempt in unstored)
    done += sum(batch.size for batch in node.stock.pending() if batch.job == job.id)
    elapsed = (job.ended_at or time.time()) - job.started_at if job.started_at else 0
    rate = done / elapsed if done and elapsed > 0 else None
    waiting_for, waiting = _obstacle(node, job) if job.active and not attempts else ([], None)
    return Job(
        **job.spec.model_dump(),
        **job.scheduling.model_dump(),
        **job.model_dump(include={"id", "state", "origin", "produced", "bytes_sent", "error", "plan"}),
        progress=round(done / job.plan.outputs, 4),
        rate=rate and round(rate, 1),
        seconds_left=round((job.plan.outputs - done) / rate, 1) if rate and job.active else None,
        running_batches=len(attempts),
        waiting_for=waiting_for,
        waiting=waiting,
        created_at=datetime.fromtimestamp(job.created_at, UTC),
        started_at=datetime.fromtimestamp(job.started_at, UTC) if job.started_at else None,
        ended_at=datetime.fromtimestamp(job.ended_at, UTC) if job.ended_at else None,
    )


def describe_inventory(node: Node) -> Inventory:
    reserved, withheld = node.reservations.reserved(), node.stock.withheld()
    return Inventory(
        pools=[
            PoolStock(
                **pool._asdict(),
                available=available,
                withheld=withheld[pool],
                reserved=reserved[pool],
                consumed=assigned - reserved[pool],
            )
            for pool, (available, assigned) in node.stock.totals().items()
        ]
    )


def describe_status(node: Node) -> Status:
    context = node.context

    def describe_peer(party: int) -> Peer:
        state = context.peer_states.get(party)
        problem = None if state else node.mesh.incompatibility(party)
        return Peer(
            party=party,
            name=context.folder.cluster.card(party).name,
            connected=state is not None,
            workers=state.worker_slots if state else 0,
            disk_low=state.disk_low if state else False,
            problem=str(problem) if problem else None,
            generator=node.choices.of(party),
        )

    return Status(
        halted=node.jobs.halt,
        workers=node.workers.size,
        generator=node.choices.own,
        without_lattice=node.choices.without_lattice(),
        disk=node.disk.status(),
        peers=[describe_peer(party) for party in context.peers],
        incidents=node.incidents.latest(100),
    )


def _obstacle(node: Node, job: JobRecord) -> tuple[list[int], str | None]:
    """Return the parties that a job is waiting for, and the reason in words."""
    me, peer_states = node.context.party, node.context.peer_states
    if job.accepted and not job.due:
        return [], f"waiting until {job.scheduling.start_at:%Y-%m-%d %H:%M:%S} UTC"
    if missing := node.jobs.waiting_for(job):
        problem = node.mesh.incompatibility(*missing)
        cause = f": {problem.detail.removesuffix('.')}" if problem else ""
        return missing, f"waiting for the node of {name_parties(missing)}{cause}"
    if halted := node.jobs.halted_parties():
        return halted, f"waiting for `triplemint resume` at {name_parties(halted)}"
    if paused := node.disk.paused_parties():
        return paused, f"waiting for disk space at {name_parties(paused)}"
    if node.scheduler.attempts:
        return [], "waiting for another job"
    if node.broker_trouble and not node.scheduler.idle:
        return [me], f"waiting for the broker of party {me}, which does not answer"
    if idle := [party for party in sorted((me, *peer_states)) if node.scheduler.free_workers(party) < 1]:
        return idle, f"waiting for a worker at {name_parties(idle)}"
    return [], None
