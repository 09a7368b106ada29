"""The store at two sizes, and what an idle party costs. `python -m benchmarks.store [store|idle]` prints JSON.

The items are random bytes, which two nodes in this process store and certify as they would a worker's. They are the
narrowest that there are, in batches as small as orlandi's: the worst case for both the disk and the number of rows.
"""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from tests.api.nodes import Nodes
from triplemint.api.documents import describe_inventory
from triplemint.cli import measures
from triplemint.client import Document
from triplemint.common.protocols import item_bytes
from triplemint.local import LocalCluster

SMALL, LARGE = 10_000, 10_000_000
BATCH = 4000
WIDTH = item_bytes("paillier", "random")
SAMPLES, RESERVED = 50, 100
IDLE_SECONDS = 30


@contextlib.contextmanager
def two_nodes() -> Iterator[Nodes]:
    with (
        tempfile.TemporaryDirectory() as path,
        contextlib.closing(Nodes(LocalCluster.prepare(Path(path), 2).folders.values())) as nodes,
    ):
        yield nodes


def fill(nodes: Nodes, count: int) -> None:
    for start in range(0, count, BATCH):
        size = min(BATCH, count - start)
        job = nodes.order(count=size, protocol="paillier", kind="random")
        nodes.store(job, items={party: os.urandom(WIDTH * size) for party in nodes.folders})
        nodes.settle()


def reserve(nodes: Nodes, count: int = RESERVED) -> None:
    """Agree on items at both nodes, take the first chunk, and end the reservation."""
    name = os.urandom(8).hex()
    nodes.reserve(name, protocol="paillier", needs={"random": count})
    for node in nodes:
        node.reservations.take(name, "random", 0)
        node.reservations.close(name)


def disk_ratio(nodes: Nodes) -> float:
    """With SQLite's log, as it is while the node runs."""
    size = sum(path.stat().st_size for path in nodes.folders[1].path.glob("node.db*"))
    return round(size / (WIDTH * nodes.counts()[1][0]), 3)


def compare(work: Callable[[Nodes], object], small: Nodes, large: Nodes) -> Document:
    """Medians, taken in turns so that a change in the machine's load falls on both."""

    def seconds(nodes: Nodes) -> float:
        began = time.perf_counter()
        work(nodes)
        return time.perf_counter() - began

    samples = [(seconds(small), seconds(large)) for _ in range(SAMPLES)]
    few, many = (statistics.median(column) for column in zip(*samples, strict=True))
    return {"small_ms": round(1000 * few, 3), "large_ms": round(1000 * many, 3), "ratio": round(many / few, 2)}


def store() -> Document:
    with two_nodes() as small, two_nodes() as large:
        fill(small, SMALL)
        fill(large, LARGE)
        figures = {
            "items": [small.counts()[1][0], large.counts()[1][0]],
            "disk_ratio": disk_ratio(large),
            "inventory": compare(lambda nodes: describe_inventory(nodes[1]), small, large),
            "reservation": compare(reserve, small, large),
        }
        reserve(large, LARGE // 2)
        for node in large:
            while node.reservations.erasure.batches:
                node.step()
        fill(large, LARGE // 2)
        return figures | {"disk_ratio_after_replacing_half": disk_ratio(large)}


def idle() -> Document:
    """Party 1 of two, on the folder's broker, after it has made stock and computed with it."""
    with tempfile.TemporaryDirectory() as path, LocalCluster.prepare(Path(path), 2) as cluster:
        cluster.start_all(workers=1)
        cluster.client(1).order(1_000_000, protocol="paillier", kind="random").wait()
        measures.online(cluster, 1300, "orlandi")
        time.sleep(IDLE_SECONDS)
        processes = {role: psutil.Process(p.pid) for (party, role), p in cluster.processes.items() if party == 1}
        before = {role: sum(process.cpu_times()[:2]) for role, process in processes.items()}
        time.sleep(IDLE_SECONDS)
        figures = {
            role: {
                "resident_mb": round(process.memory_info().rss / 1e6),
                # The resident sizes count the shared libraries in each process again.
                "private_mb": round(process.memory_full_info().uss / 1e6),
                "percent_of_a_core": round(100 * (sum(process.cpu_times()[:2]) - before[role]) / IDLE_SECONDS, 2),
            }
            for role, process in processes.items()
        }
    return figures | {"all": {key: round(sum(role[key] for role in figures.values()), 2) for key in figures["serve"]}}


if __name__ == "__main__":
    suites = {"store": store, "idle": idle}
    results = {name: suites[name]() for name in sys.argv[1:] or suites}
    print(json.dumps({"processor": measures.processor(), **results}, indent=2))
