"""The machine under a benchmark: its processor, its yardstick, and what a cluster's processes spend."""

import os
import platform
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from triplemint.local import LocalCluster

T = TypeVar("T")


@dataclass(frozen=True)
class Spent:
    """`cpu` has the seconds of each process, by party and role. `seconds` is the time that passed."""

    cpu: dict[tuple[int, str], float]
    seconds: float

    def party_cpu(self, role: str = "") -> float:
        """At the party where it is highest: of all its processes, or of "serve", "engine" or "worker"."""
        parties = {party for party, _ in self.cpu}
        return max(sum(s for (p, r), s in self.cpu.items() if p == party and r.startswith(role)) for party in parties)


def metered(cluster: LocalCluster, work: Callable[[], T]) -> tuple[T, Spent]:
    def cpu() -> dict[tuple[int, str], float]:
        return {name: cpu_seconds(process.pid) for name, process in cluster.processes.items()}

    before, began = cpu(), time.perf_counter()
    result = work()
    seconds = time.perf_counter() - began
    return result, Spent({name: after - before.get(name, 0) for name, after in cpu().items()}, seconds)


def cpu_of(work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the CPU seconds that this process spent on it."""
    began = time.process_time()
    return work(), time.process_time() - began


def cpu_seconds(pid: int) -> float:
    """With its ended children's. Linux has a clock for each process, which is finer than the ticks of /proc."""
    import psutil

    times = psutil.Process(pid).cpu_times()
    own = time.clock_gettime(~pid << 3 | 2) if platform.system() == "Linux" else times.user + times.system
    return float(own + times.children_user + times.children_system)


def peak_mb(cluster: LocalCluster, role: str) -> int:
    """The most memory that any "serve", "engine" or "worker" process has had since it started."""
    pids = [process.pid for (_, name), process in cluster.processes.items() if name.startswith(role)]
    return round(max(map(_peak_memory, pids)) / 1e6)


def yardstick_samples(count: int = 25) -> list[float]:
    """The CPU seconds of textbook Paillier encryptions at 2048 bits."""
    import gmpy2

    n = gmpy2.mpz(secrets.randbits(2048) | 1 << 2047 | 1)
    samples = []
    for _ in range(count):
        r, began = gmpy2.mpz(secrets.randbelow(int(n))), time.thread_time()
        gmpy2.powmod(r, n, n * n)
        samples.append(time.thread_time() - began)
    return samples


def others_cpu_seconds() -> float:
    """A clock of the CPU that this machine has spent on anything but this process and its ended children."""
    import psutil

    times = psutil.cpu_times()
    return times.user + times.nice + times.system - sum(os.times()[:4])


def processor() -> str:
    return _proc_field(Path("/proc/cpuinfo"), "model name") or platform.processor() or platform.machine()


def _peak_memory(pid: int) -> int:
    """Linux keeps the peak. Elsewhere this is the present size."""
    import psutil

    peak = _proc_field(Path(f"/proc/{pid}/status"), "VmHWM")
    return int(peak.split()[0]) * 1024 if peak else int(psutil.Process(pid).memory_info().rss)


def _proc_field(path: Path, name: str) -> str | None:
    match = re.search(rf"^{name}\s*:\s*(.+)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1] if match else None
