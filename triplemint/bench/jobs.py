"""Jobs as benchmarks order them: each counts from the order until every party has stored its stock."""

from typing import Any

from triplemint.bench.machine import metered, peak_mb
from triplemint.client import Document, Order
from triplemint.local import LocalCluster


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


def job_costs(cluster: LocalCluster, count: int, **options: Any) -> dict[str, float]:
    """What one item of a job costs. Each figure is from the party where it is highest."""
    jobs, spent = metered(cluster, lambda: make(cluster, count, **options))
    produced, batches = jobs[0]["produced"], jobs[0]["plan"]["batches"]
    candidates = sum(b["repeat"] * (b["buckets"] * b["bucket_size"] + b["tested"] or b["outputs"]) for b in batches)
    return {
        "produced": produced,
        "batches": sum(batch["repeat"] for batch in batches),
        "candidates": candidates / produced,
        "seconds": spent.seconds,
        "per_second": produced / spent.seconds,
        "wall_ms": 1000 * spent.seconds / produced,
        "cpu_ms": 1000 * spent.party_cpu() / produced,
        "node_ms": 1000 * spent.party_cpu("serve") / produced,
        "sent_bytes": max(job["bytes_sent"] for job in jobs) / (len(jobs) - 1) / produced,
        "worker_peak_mb": peak_mb(cluster, "worker"),
    }
