"""The headline figures, of a triple and of a product. Each is from the party where it is highest."""

import statistics

from triplemint.bench.jobs import job_costs, warm_up
from triplemint.bench.layers import layer_shape as layer_shape
from triplemint.bench.layers import wide_layer
from triplemint.bench.machine import processor as processor
from triplemint.bench.machine import yardstick_samples as yardstick_samples
from triplemint.bench.tables import rounded
from triplemint.cli.output import messages
from triplemint.client import Document
from triplemint.local import LocalCluster

ONLINE_RUNS = 3


def triples(cluster: LocalCluster, count: int, protocol: str) -> Document:
    """One job, from the order until every party has stored it."""
    warm_up(cluster, protocol)
    costs = job_costs(cluster, count, protocol=protocol)
    costs["sent_bytes"] = round(costs["sent_bytes"])
    return {key: rounded(costs[key]) for key in ("cpu_ms", "per_second", "sent_bytes", "worker_peak_mb")}


def online(cluster: LocalCluster, products: int, protocol: str) -> Document:
    """The medians of a few computations of one wide layer. The rate is from the parties' agreement to the result."""
    layer = wide_layer(len(cluster.folders), products)
    layer.stock(cluster, ONLINE_RUNS, protocol=protocol)
    messages.print(f"{protocol}: {ONLINE_RUNS} layers of {layer.products:,} products")
    runs = [layer.costs(cluster, protocol=protocol) for _ in range(ONLINE_RUNS)]
    cpu, rate, sent = (statistics.median(run[key] for run in runs) for key in ("cpu_ms", "per_second", "sent_bytes"))
    return {"cpu_ms": rounded(cpu), "per_second": round(rate), "sent_bytes": round(sent)}


def in_yardsticks(figures: Document, yardstick: float) -> Document:
    return {**figures, "cpu_yardsticks": rounded(figures["cpu_ms"] / 1000 / yardstick)}
