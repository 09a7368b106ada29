"""Measuring preprocessing. A job is timed from the order until every party has stored its stock."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

from triplemint.bench.harness import Run
from triplemint.bench.link import Links
from triplemint.bench.tables import Figures, Row
from triplemint.bench.usage import Costs, metered, peak_mb, per_operation
from triplemint.client import JsonObject
from triplemint.client.node import Order
from triplemint.client.party import Party
from triplemint.common.errors import Timeout
from triplemint.common.stock import Kind, ProtocolName
from triplemint.local_cluster import LocalCluster
from triplemint.offline.plan import GENERATORS, Generator
from triplemint.offline.profiling import seconds_by_phase

# Large enough that the fixed cost of a job or a computation is negligible.
COUNTS: dict[ProtocolName, int] = {"orlandi": 12_000, "dgkn": 600_000, "bgw": 600_000, "paillier": 30_000}
LATTICE_COUNT = 500_000
PHASE = "phase "
_START_SECONDS = 30


@dataclass(frozen=True)
class Setup:
    """A cluster, and the jobs for `count` triples that it runs at the same time."""

    protocol: ProtocolName
    parties: int
    count: int
    kernel: str
    workers: int = 1
    generator: Generator | None = None
    jobs: int = 1
    kind: Kind = "triple"

    @classmethod
    def of(cls, run: Run, protocol: ProtocolName = "orlandi", **changes: Any) -> "Setup":
        """Return the setup that the run's options ask for, with `changes`."""
        generator = changes.get("generator", run.generator if run.generator in GENERATORS.get(protocol, ()) else None)
        count = run.scaled_count(LATTICE_COUNT if generator == "lattice" else COUNTS[protocol])
        chosen = {"parties": run.parties_for(protocol), "count": count, "generator": generator}
        return cls(protocol, **{**chosen, "kernel": run.kernel, "workers": run.workers or 1, **changes})

    def __str__(self) -> str:
        return f"{self.count:,} {self.generator or self.protocol} {self.kind}s among {self.parties} parties"

    @contextlib.contextmanager
    def cluster(self, run: Run, links: Links | None = None) -> Iterator[LocalCluster]:
        """Yield a cluster without engines. Its workers have run a tiny job, so their start-up is not measured."""
        settings = {"kernel": self.kernel} | ({"generator": "lattice"} if self.generator == "lattice" else {})
        with (
            run.cluster(self.parties, self.workers, links, engines=False, **settings) as cluster,
            clients_of(cluster) as clients,
        ):
            deadline = time.monotonic() + _START_SECONDS * len(cluster.processes)
            while any(client.status()["workers"] < self.workers for client in clients):
                if time.monotonic() > deadline:
                    raise Timeout("the benchmark's workers did not start.", hint="try fewer parties or workers.")
                time.sleep(0.1)
            warm_up = [clients[0].order(1, kind="random", protocol=self.protocol) for _ in range(self.workers)]
            wait_at_all(clients, warm_up)
            yield cluster

    def costs(self, cluster: LocalCluster) -> Costs:
        """Run the jobs once, and return the costs of one triple at the party where each is highest.

        `node_ms` leaves out planning, which a node does once for a job of any size. If the workers log their phases,
        keys that start with `PHASE` split up the busiest party's CPU.
        """
        log_sizes = {name: cluster.log(*name).stat().st_size for name in cluster.workers()}
        with clients_of(cluster) as clients:
            order = partial(
                clients[0].order, self.count, kind=self.kind, protocol=self.protocol, generator=self.generator
            )

            def work() -> tuple[list[list[JsonObject]], dict[int, float]]:
                orders, ordering = metered(cluster, lambda: [order() for _ in range(self.jobs)])
                return wait_at_all(clients, orders), ordering.by_party("serve")

            (by_party, planning), usage = metered(cluster, work)
        produced = sum(job["produced"] for job in by_party[0])
        batches = [batch for job in by_party[0] for batch in job["plan"]["batches"]]
        candidates = sum(b["repeat"] * (b["buckets"] * b["bucket_size"] + b["tested"] or b["outputs"]) for b in batches)
        sent = max(sum(job["bytes_sent"] for job in jobs) for jobs in by_party)
        relaying = {party: seconds - planning[party] for party, seconds in usage.by_party("serve").items()}
        node, worker = max(relaying.values()), usage.highest("worker")

        busiest = max(cluster.folders, key=usage.by_party().__getitem__)
        logs = b"".join(cluster.log(*name).read_bytes()[at:] for name, at in log_sizes.items() if name[0] == busiest)
        if phases := seconds_by_phase(logs.decode(errors="replace").splitlines()):
            phases |= {"plan": planning[busiest], "node": relaying[busiest], "other": 0}
            phases["other"] = usage.highest() - sum(phases.values())
        cpu = {"node_ms": node, "worker_ms": worker} | {PHASE + name: seconds for name, seconds in phases.items()}
        return {
            **per_operation(produced, usage.seconds, usage.highest()),
            **{key: 1000 * seconds / produced for key, seconds in cpu.items()},
            "produced": produced,
            "candidates": candidates / produced,
            "sent_bytes": sent / (self.parties - 1) / produced,
            "worker_peak_mb": peak_mb(cluster, "worker"),
            "worker_mbit": sent / worker / 125_000,
            "workers_fed": worker / node,
        }


@cache
def measure_jobs(run: Run, setup: Setup) -> Figures:
    """Measure a setup on a new cluster. Tables that ask for the same setup share the measurement."""
    with setup.cluster(run) as cluster:
        return run.repeat(f"{setup}, on {setup.kernel}", partial(setup.costs, cluster))


def job_row(run: Run, protocol: ProtocolName = "orlandi", **changes: Any) -> Row:
    """Return a row that has the fields of a setup and its costs."""
    setup = Setup.of(run, protocol, **changes)
    return {**measure_jobs(run, setup), **asdict(setup)}


@contextlib.contextmanager
def clients_of(cluster: LocalCluster) -> Iterator[list[Party]]:
    """Yield a client for each party. Call this outside what is timed: making many takes as long as a short job."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(cluster.client(party)) for party in cluster.folders]


def wait_at_all(clients: list[Party], orders: list[Order]) -> list[list[JsonObject]]:
    """Wait until the orders have succeeded at every party, and return each party's jobs."""
    jobs = [job for order in orders for job in order.wait()]
    return [Order(client, [client.job(job["id"]) for job in jobs]).wait() for client in clients]
