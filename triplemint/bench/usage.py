"""The time, CPU and memory that processes use, and the yardstick against which CPU is reported."""

import os
import platform
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import gmpy2
import psutil

from triplemint.local_cluster import LocalCluster

T = TypeVar("T")
# The result of one measurement, by the name of each figure.
Costs = dict[str, float]

# The first is longer than a commit waits for the disk.
_IDLE_SECONDS, _IDLE_POLLS = 0.05, 100


@dataclass(frozen=True)
class Usage:
    """The seconds that passed, and the CPU seconds of each process by party and role."""

    seconds: float
    cpu: dict[tuple[int, str], float]

    def by_party(self, role: str = "") -> dict[int, float]:
        """Return each party's CPU seconds: over all its processes, or over "serve", "engine" or "worker"."""
        totals = {party: 0.0 for party, _ in self.cpu}
        for (party, name), seconds in self.cpu.items():
            totals[party] += seconds if name.startswith(role) else 0
        return totals

    def highest(self, role: str = "") -> float:
        return max(self.by_party(role).values())


def metered(cluster: LocalCluster, work: Callable[[], T]) -> tuple[T, Usage]:
    """Call `work`, and return its result and what the cluster's processes used meanwhile."""
    before = {name: _cpu_seconds(process.pid) for name, process in cluster.processes.items()}
    began = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - began
    return result, Usage(seconds, {name: _cpu_seconds(cluster.processes[name].pid) - before[name] for name in before})


def wait_until_idle(cluster: LocalCluster, role: str) -> None:
    """Wait until the processes of a role use next to no CPU, but for no more than a few seconds."""
    pids = [process.pid for (_, name), process in cluster.processes.items() if name.startswith(role)]
    used = list(map(_cpu_seconds, pids))
    for _ in range(_IDLE_POLLS):
        time.sleep(_IDLE_SECONDS)
        before, used = used, list(map(_cpu_seconds, pids))
        if all(now - then < _IDLE_SECONDS / 50 for then, now in zip(before, used, strict=True)):
            return


def per_operation(count: int, seconds: float, cpu: float) -> Costs:
    """Return the figures that every measurement has, given the elapsed and the CPU seconds of `count` operations."""
    times = {"wall_ms": 1000 * seconds / count, "cpu_ms": 1000 * cpu / count}
    return {"count": count, "seconds": seconds, "per_second": count / seconds, **times}


def cpu_costs(work: Callable[[], object], count: int = 1) -> Costs:
    """Time `count` operations in this process, by its CPU clock alone."""
    began = time.process_time()
    work()
    seconds = time.process_time() - began
    return per_operation(count, seconds, seconds)


def yardstick_sample() -> float:
    """Return the CPU seconds of one textbook Paillier encryption at 2048 bits."""
    n = gmpy2.mpz(secrets.randbits(2048) | 1 << 2047 | 1)
    r, began = gmpy2.mpz(secrets.randbelow(int(n))), time.thread_time()
    gmpy2.powmod(r, n, n * n)
    return time.thread_time() - began


def peak_mb(cluster: LocalCluster, role: str) -> int:
    """Return the most memory that any process of a role has had. Outside Linux, return the present size."""

    def peak(pid: int) -> int:
        kept = _proc_field(Path(f"/proc/{pid}/status"), "VmHWM")
        return int(kept.split()[0]) * 1024 if kept else int(psutil.Process(pid).memory_info().rss)

    return round(max(peak(p.pid) for (_, name), p in cluster.processes.items() if name.startswith(role)) / 1e6)


def others_cpu_seconds() -> float:
    """Return the CPU that this machine has spent on anything but this process and its ended children."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - sum(os.times()[:4])


def processor() -> str:
    return _proc_field(Path("/proc/cpuinfo"), "model name") or platform.processor() or platform.machine()


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    # This is the id of Linux's CPU clock for a process, which is finer than the ticks of /proc.
    own = time.clock_gettime(~pid << 3 | 2) if platform.system() == "Linux" else times.user + times.system
    return float(own + times.children_user + times.children_system)


def _proc_field(path: Path, name: str) -> str | None:
    match = re.search(rf"^{name}\s*:\s*(.+)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1] if match else None
