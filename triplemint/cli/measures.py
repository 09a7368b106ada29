"""What the benchmarks measure, on a cluster of real processes. Each figure is from the party where it is highest."""

import platform
import re
import secrets
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triplemint as tm
from triplemint.cli.output import messages, wait_for_jobs
from triplemint.client import Document, Order, succeeded
from triplemint.common.errors import TriplemintError
from triplemint.local import LocalCluster

ONLINE_RUNS = 3


@tm.program
def _wide_layer(p: tm.Tracer, rows: int, columns: int) -> None:
    """rows × columns products in one round, from few inputs, so that the products are what is measured."""
    x = p.input("x", party=1, shape=(rows, 1))
    y = p.input("y", party=2, shape=columns)
    p.output("sum", (x * y).sum())


def layer_shape(products: int) -> tuple[int, int]:
    rows = int(products**0.5)
    return rows, products // rows


def triples(cluster: LocalCluster, count: int, protocol: str) -> Document:
    """One job, from the order until every party has stored it."""
    # A worker is still starting when the nodes already serve. A tiny job sees it through that.
    _order(cluster, 1, kind="random", protocol=protocol)
    jobs, cpu, seconds = _measure(cluster, lambda: _order(cluster, count, protocol=protocol))
    produced = jobs[0]["produced"]
    return {
        "cpu_ms": _rounded(1000 * cpu / produced),
        "per_second": _rounded(produced / seconds),
        "sent_bytes": round(max(job["bytes_sent"] for job in jobs) / (len(jobs) - 1) / produced),
        "worker_peak_mb": round(max(_peak_memory(cluster.processes[name].pid) for name in cluster.workers()) / 1e6),
    }


def online(cluster: LocalCluster, products: int, protocol: str) -> Document:
    """A few computations of one wide layer. The rate is the median's, from the parties' agreement to the result."""
    rows, columns = layer_shape(products)
    program = _wide_layer.compile(len(cluster.folders), {"rows": rows, "columns": columns})
    inputs: dict[int, Document] = {1: {"x": [[k] for k in range(rows)]}, 2: {"y": list(range(columns))}}
    clients = [cluster.client(party) for party in cluster.folders]
    for job in clients[0].prepare(program, times=ONLINE_RUNS, protocol=protocol).wait():
        _everywhere(cluster, job)
    messages.print(f"{protocol}: {ONLINE_RUNS} layers of {rows * columns:,} products")

    def run_all() -> list[Document]:
        computations = []
        for _ in range(ONLINE_RUNS):
            name = f"layer-{secrets.token_hex(4)}"
            for client in clients:
                client.submit(program, name=name, inputs=inputs.get(client.id), protocol=protocol)
            ended = [succeeded(client.follow(name)) for client in clients]
            if any(int(c["outputs"]["sum"]) != sum(range(rows)) * sum(range(columns)) for c in ended):
                raise TriplemintError("the benchmark's result is wrong.", hint="please report this as a bug.")
            computations += ended
        return computations

    computations, cpu, _ = _measure(cluster, run_all)
    stats, n = [computation["stats"] for computation in computations], len(clients)
    seconds = statistics.median(max(s["seconds"] for s in stats[k : k + n]) for k in range(0, len(stats), n))
    return {
        "cpu_ms": _rounded(1000 * cpu / (ONLINE_RUNS * rows * columns)),
        "per_second": round(rows * columns / seconds),
        "sent_bytes": round(max(s["bytes_sent"] for s in stats) / (n - 1) / (rows * columns)),
    }


def in_yardsticks(figures: Document, yardstick: float) -> Document:
    return {**figures, "cpu_yardsticks": _rounded(figures["cpu_ms"] / 1000 / yardstick)}


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _order(cluster: LocalCluster, count: int, **options: Any) -> list[Document]:
    with cluster.client(1) as client:
        order = client.order(count, **options)
        wait_for_jobs(order)
    return _everywhere(cluster, order.jobs[0])


def _everywhere(cluster: LocalCluster, job: Document) -> list[Document]:
    """The job as each party has it, once it has succeeded there."""
    jobs = []
    for party in cluster.folders:
        with cluster.client(party) as client:
            jobs += Order(client, [client.job(job["id"])]).wait()
    return jobs


def _measure(cluster: LocalCluster, work: Callable[[], list[Document]]) -> tuple[list[Document], float, float]:
    """The result, the CPU seconds of the party that spent the most, and the seconds that passed."""
    import psutil

    def cpu() -> dict[int, float]:
        spent = dict.fromkeys(cluster.folders, 0.0)
        for (party, _), process in cluster.processes.items():
            spent[party] += sum(psutil.Process(process.pid).cpu_times()[:4])
        return spent

    before, began = cpu(), time.perf_counter()
    result = work()
    return result, max(after - before[party] for party, after in cpu().items()), time.perf_counter() - began


def yardstick_samples() -> list[float]:
    import gmpy2

    n = gmpy2.mpz(secrets.randbits(2048) | 1 << 2047 | 1)
    samples = []
    for _ in range(25):
        r, began = gmpy2.mpz(secrets.randbelow(int(n))), time.process_time()
        gmpy2.powmod(r, n, n * n)
        samples.append(time.process_time() - began)
    return samples


def _peak_memory(pid: int) -> int:
    """Linux keeps the peak. Elsewhere this is the present size."""
    import psutil

    peak = _proc_field(Path(f"/proc/{pid}/status"), "VmHWM")
    return int(peak.split()[0]) * 1024 if peak else int(psutil.Process(pid).memory_info().rss)


def processor() -> str:
    return _proc_field(Path("/proc/cpuinfo"), "model name") or platform.processor() or platform.machine()


def _proc_field(path: Path, name: str) -> str | None:
    match = re.search(rf"^{name}\s*:\s*(.+)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1] if match else None
