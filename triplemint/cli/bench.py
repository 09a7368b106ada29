"""`triplemint bench`: costs on real processes and sockets, as ratios to a yardstick taken in the same run."""

import platform
import re
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import triplemint as tm
from triplemint.cli.options import AsJson
from triplemint.cli.output import messages, print_json, print_table, results, wait_for_jobs
from triplemint.cli.services import exit_on_signals
from triplemint.client import Document, Order, succeeded
from triplemint.common.errors import TriplemintError
from triplemint.local import LocalCluster

_ONLINE_RUNS = 3


class Suite(StrEnum):
    all = "all"
    triples = "triples"
    online = "online"


@tm.program
def _wide_layer(p: tm.Tracer, rows: int, columns: int) -> None:
    """rows × columns products in one round, from few inputs, so that the products are what is measured."""
    x = p.input("x", party=1, shape=(rows, 1))
    y = p.input("y", party=2, shape=columns)
    p.output("sum", (x * y).sum())


def bench(
    suite: Annotated[
        Suite, typer.Argument(help="`online` makes its triples too, but reports only their use.")
    ] = Suite.all,
    parties: Annotated[int, typer.Option(min=2, max=25)] = 3,
    count: Annotated[int, typer.Option(min=30, max=1_000_000, help="Triples in the job.")] = 12_000,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Worker processes for each party.")] = 1,
    kernel: Annotated[str, typer.Option(envvar="TRIPLEMINT_KERNEL", help="auto, ifma, avx2 or gmpy2.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure a verified triple and an online product, on a cluster started for the purpose."""
    from triplemint.offline.modexp import select_kernel

    exit_on_signals(1)
    kernel = select_kernel(kernel)
    samples = _yardstick_samples()
    with (
        tempfile.TemporaryDirectory(prefix="triplemint-") as path,
        LocalCluster.prepare(Path(path), parties, kernel=kernel) as cluster,
    ):
        cluster.start_all(workers)
        figures = {"triples": _triples(cluster, count)}
        if suite != Suite.triples:
            figures["online"] = _online(cluster, count)
    yardstick = statistics.median(samples + _yardstick_samples())
    for measured in figures.values():
        measured["cpu_yardsticks"] = round(measured["cpu_ms"] / 1000 / yardstick, 4)
    if suite == Suite.online:
        del figures["triples"]

    setting = {"processor": _processor(), "kernel": kernel, "parties": parties, "count": count, "workers": workers}
    if as_json:
        print_json({**setting, "yardstick_ms": round(yardstick * 1000, 2), **figures})
        return
    results.print(", ".join(f"{name}: {value}" for name, value in setting.items()))
    results.print(f"yardstick (one textbook Paillier encryption at 2048 bits): {yardstick * 1000:.1f} ms of CPU")
    rows = [
        (name, _LABELS[key], value) for name, measured in figures.items() for key, value in sorted(measured.items())
    ]
    print_table(["suite", "figure, at the party where it is highest", "value"], rows)


_LABELS = {
    "cpu_ms": "CPU for one, over all the party's processes (ms)",
    "cpu_yardsticks": "the same in yardsticks",
    "per_second": "a second, with all parties on this machine",
    "sent_bytes": "sent for one to each peer (bytes)",
    "worker_peak_mb": "a worker's peak memory (MB)",
}


def _triples(cluster: LocalCluster, count: int) -> Document:
    # A worker is still starting when the nodes already serve. A tiny job sees it through that.
    _order(cluster, 1, kind="random")
    jobs, cpu, seconds = _measure(cluster, lambda: _order(cluster, count))
    produced = jobs[0]["produced"]
    return {
        "cpu_ms": round(1000 * cpu / produced, 3),
        "per_second": round(produced / seconds, 1),
        "sent_bytes": round(max(job["bytes_sent"] for job in jobs) / (len(jobs) - 1) / produced),
        "worker_peak_mb": round(max(_peak_memory(cluster.processes[name].pid) for name in cluster.workers()) / 1e6),
    }


def _online(cluster: LocalCluster, count: int) -> Document:
    rows = int((count // _ONLINE_RUNS) ** 0.5)
    columns = count // _ONLINE_RUNS // rows
    _order(cluster, _ONLINE_RUNS * (rows + columns), kind="random")
    cluster.stop(cluster.workers())
    messages.print(f"{_ONLINE_RUNS} layers of {rows * columns:,} products")
    program = _wide_layer.compile(len(cluster.folders), {"rows": rows, "columns": columns})
    inputs: dict[int, Document] = {1: {"x": [[k] for k in range(rows)]}, 2: {"y": list(range(columns))}}
    clients = [cluster.client(party) for party in cluster.folders]

    def run_all() -> list[Document]:
        computations = []
        for run in range(_ONLINE_RUNS):
            for client in clients:
                client.submit(program, name=f"layer{run}", inputs=inputs.get(client.id))
            computations += [succeeded(client.follow(f"layer{run}")) for client in clients]
        return computations

    computations, cpu, seconds = _measure(cluster, run_all)
    if any(c["outputs"]["sum"] != sum(range(rows)) * sum(range(columns)) for c in computations):
        raise TriplemintError("the benchmark's result is wrong.", hint="please report this as a bug.")
    products = _ONLINE_RUNS * rows * columns
    sent = max(computation["stats"]["bytes_sent"] for computation in computations)
    return {
        "cpu_ms": round(1000 * cpu / products, 4),
        "per_second": round(products / seconds),
        "sent_bytes": round(sent / (len(clients) - 1) / (rows * columns)),
    }


def _order(cluster: LocalCluster, count: int, **options: Any) -> list[Document]:
    """The job as each party has it, once it has succeeded everywhere."""
    with cluster.client(1) as client:
        order = client.order(count, **options)
        wait_for_jobs(order)
    jobs = []
    for party in cluster.folders:
        with cluster.client(party) as client:
            jobs += Order(client, [client.job(order.jobs[0]["id"])]).wait()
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


def _yardstick_samples() -> list[float]:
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


def _processor() -> str:
    return _proc_field(Path("/proc/cpuinfo"), "model name") or platform.processor() or platform.machine()


def _proc_field(path: Path, name: str) -> str | None:
    match = re.search(rf"^{name}\s*:\s*(.+)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1] if match else None
