"""Jobs as benchmarks order them: each counts from the order until every party has stored its stock."""

import time
from typing import Any

from triplemint.bench.machine import Spent, metered, peak_mb
from triplemint.client import Document, Order
from triplemint.common.errors import Timeout
from triplemint.local import LocalCluster
from triplemint.offline.phases import seconds_by_phase

PHASE = "phase "
_START_SECONDS = 30


def make(cluster: LocalCluster, count: int, **options: Any) -> list[Document]:
    """Order a job at party 1. `options` are the other fields of `POST /v1/jobs`."""
    with cluster.client(1) as client:
        return everywhere(cluster, client.order(count, **options).jobs[0])


def everywhere(cluster: LocalCluster, job: Document) -> list[Document]:
    """The job as each party has it, once it has succeeded there."""
    jobs: list[Document] = []
    for party in cluster.folders:
        with cluster.client(party) as client:
            jobs += Order(client, [client.job(job["id"])]).wait()
    return jobs


def warm_up(cluster: LocalCluster, protocol: str = "orlandi") -> None:
    """A worker is still starting when the nodes already serve. A tiny job sees it through that."""
    make(cluster, 1, kind="random", protocol=protocol)


def wait_for_workers(cluster: LocalCluster, count: int) -> None:
    deadline = time.monotonic() + _START_SECONDS * len(cluster.processes)
    for party in cluster.folders:
        with cluster.client(party) as client:
            while client.status()["workers"] < count:
                if time.monotonic() > deadline:
                    raise Timeout(f"party {party}'s workers did not come up.", hint="try with fewer parties.")
                time.sleep(0.1)


def job_costs(cluster: LocalCluster, count: int, *, jobs: int = 1, **options: Any) -> dict[str, float]:
    """What one item costs, of so many `jobs` at once. Each figure is from the party where it is highest.

    `node_ms` leaves out taking the order, which is mostly planning, and once for a job of any size. Keys that start
    with `PHASE` split the busiest party's CPU, for the protocols whose workers log their phases.
    """
    logged = {name: cluster.log(*name).stat().st_size for name in cluster.workers()}
    # Clients are made beforehand: with many parties, making them would take as long as a short job.
    clients = [cluster.client(party) for party in cluster.folders]

    def order() -> list[Document]:
        return [clients[0].order(count, **options).jobs[0] for _ in range(jobs)]

    def work() -> tuple[list[list[Document]], Spent]:
        ordered, ordering = metered(cluster, order)
        Order(clients[0], ordered).wait()
        return [Order(client, [client.job(job["id"]) for job in ordered]).wait() for client in clients], ordering

    try:
        (by_party, ordering), spent = metered(cluster, work)
    finally:
        for client in clients:
            client.close()
    produced = sum(job["produced"] for job in by_party[0])
    batches = [batch for job in by_party[0] for batch in job["plan"]["batches"]]
    candidates = sum(b["repeat"] * (b["buckets"] * b["bucket_size"] + b["tested"] or b["outputs"]) for b in batches)
    relaying = {party: spent.cpu[party, "serve"] - ordering.cpu[party, "serve"] for party in cluster.folders}
    phases = _phases(cluster, logged, spent, relaying)
    return {
        "produced": produced,
        "batches": sum(batch["repeat"] for batch in batches),
        "candidates": candidates / produced,
        "seconds": spent.seconds,
        "per_second": produced / spent.seconds,
        "wall_ms": 1000 * spent.seconds / produced,
        "cpu_ms": 1000 * spent.party_cpu() / produced,
        "node_ms": 1000 * max(relaying.values()) / produced,
        "worker_ms": 1000 * spent.party_cpu("worker") / produced,
        "sent_bytes": max(sum(job["bytes_sent"] for job in own) for own in by_party) / (len(clients) - 1) / produced,
        "worker_peak_mb": peak_mb(cluster, "worker"),
        **{PHASE + phase: 1000 * seconds / produced for phase, seconds in phases.items()},
    }


def _phases(
    cluster: LocalCluster, logged: dict[tuple[int, str], int], spent: Spent, relaying: dict[int, float]
) -> dict[str, float]:
    totals = {party: sum(s for name, s in spent.cpu.items() if name[0] == party) for party in cluster.folders}
    party = max(totals, key=lambda party: totals[party])
    logs = [cluster.log(*name).read_bytes()[start:] for name, start in logged.items() if name[0] == party]
    if not (phases := seconds_by_phase(b"".join(logs).decode(errors="replace").splitlines())):
        return {}
    phases.pop("other", None)
    phases |= {"plan": spent.cpu[party, "serve"] - relaying[party], "node": relaying[party]}
    return {**phases, "other": totals[party] - sum(phases.values())}
