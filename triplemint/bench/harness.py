"""What every suite is built on: a run's options, its yardstick, its repeats, its clusters and its tables."""

import contextlib
import inspect
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from triplemint.bench.link import Links
from triplemint.bench.tables import Figure, Figures, Row, cell_to_json
from triplemint.bench.usage import Costs, yardstick_sample
from triplemint.common.errors import TriplemintError
from triplemint.common.protocols import min_parties
from triplemint.common.stock import ProtocolName
from triplemint.local_cluster import LocalCluster
from triplemint.offline.modexp import available_kernels
from triplemint.offline.plan import Generator

T = TypeVar("T")
Measure = Callable[[], Costs]
# What a table's function yields. A string is a note under the table.
Rows = Iterator[Row | str]

_PROCESS_TIMEOUT = 900


@dataclass(frozen=True, eq=False)
class Run:
    """One invocation of `triplemint bench`. Where an option is None, each table has its own default."""

    kernel: str
    progress: Callable[[str], None]
    repeats: int = 3
    quick: bool = False
    only_kernel: bool = False
    protocol: ProtocolName | None = None
    generator: Generator | None = None
    parties: int | None = None
    count: int | None = None
    workers: int | None = None
    mpyc_python: Path | None = None
    _yardsticks: list[float] = field(default_factory=list)

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def scaled_count(self, full: int) -> int:
        """Return `--count` if it was given, and otherwise `full`, or a hundredth of it with `--quick`."""
        return self.count or self.size(full, max(full // 100, 1))

    def parties_for(self, protocol: ProtocolName, default: int = 3) -> int:
        return max(self.parties or default, min_parties(protocol))

    def kernels(self) -> list[str]:
        """Return the kernel that was asked for, or else all with which this processor can make stock."""
        return [self.kernel] if self.only_kernel else [name for name in available_kernels() if name != "emulated"]

    @property
    def yardstick(self) -> float:
        """The median, in seconds, of the samples taken between the measurements so far."""
        return statistics.median(self._yardsticks)

    def sample_yardstick(self, samples: int = 25) -> None:
        self._yardsticks.extend(yardstick_sample() for _ in range(samples))

    def repeat(self, label: str, measure: Measure) -> Figures:
        return self.compare(label, {label: measure})[label]

    def compare(self, label: str, subjects: Mapping[T, Measure], baseline: T | None = None) -> dict[T, Figures]:
        """Measure the subjects in turn within each repeat, so that a change in the machine's load affects them all.

        If `baseline` is one of them, each also gets `speedup` and `slowdown`, per operation and against that subject.
        """
        samples: list[dict[T, Costs]] = []
        for k in range(self.repeats):
            self.progress(label if self.repeats == 1 else f"{label} ({k + 1} of {self.repeats})")
            samples.append(results := {name: measure() for name, measure in subjects.items()})
            if baseline is not None and baseline in results:
                for costs in results.values():
                    costs["speedup"] = costs["per_second"] / results[baseline]["per_second"]
                    costs["slowdown"] = 1 / costs["speedup"]
        self.sample_yardstick(3)
        return {
            name: {key: Figure.of([s[name][key] for s in samples]) for key in samples[0][name]} for name in subjects
        }

    @contextlib.contextmanager
    def folders(self, parties: int, **settings: Any) -> Iterator[LocalCluster]:
        """Yield a cluster in temporary folders, with no process started."""
        with (
            tempfile.TemporaryDirectory(prefix="triplemint-") as path,
            LocalCluster.prepare(Path(path), parties, **{"kernel": self.kernel, **settings}) as cluster,
        ):
            yield cluster

    @contextlib.contextmanager
    def cluster(
        self, parties: int, workers: int, links: Links | None = None, *, engines: bool = True, **settings: Any
    ) -> Iterator[LocalCluster]:
        """Yield a running cluster, whose parties talk over loopback or through `links`."""
        self.progress(f"starting {parties} parties")
        with self.folders(parties, **settings) as cluster:
            if links:
                links.connect(cluster)
            cluster.start_all(workers, engines=engines)
            yield cluster


@dataclass(frozen=True)
class Table:
    """`columns` maps row keys to headings. The docstring of `measure` gives the title, and then the first note."""

    columns: Mapping[str, str]
    measure: Callable[[Run], Rows]

    def to_json(self, measured: list[Row | str], yardstick: float) -> dict[str, Any]:
        title, *notes = (inspect.getdoc(self.measure) or "").split("\n\n")
        notes = [note.replace("\n", " ") for note in notes]
        notes += dict.fromkeys(note for note in measured if isinstance(note, str))
        rows = [
            {k: cell_to_json(row, k, yardstick) for k in self.columns} for row in measured if not isinstance(row, str)
        ]
        return {"title": title.removesuffix("."), "columns": dict(self.columns), "rows": rows, "notes": notes}


def table(**columns: str) -> Callable[[Callable[[Run], Rows]], Table]:
    """Declare a function as a table of its suite."""
    return partial(Table, columns)


def run_processes(commands: Iterable[list[str]], hint: str = "run the benchmark again.") -> list[Any]:
    """Run commands at the same time, and return the JSON that each prints. If one fails, the others are killed."""

    def output(process: subprocess.Popen[str]) -> Any:
        out, errors = process.communicate()
        if process.returncode:
            last_line = "".join(errors.splitlines()[-1:])
            raise TriplemintError(f"a process of the benchmark failed: {last_line}", hint=hint)
        return json.loads(out)

    environment, processes = {"OPENBLAS_NUM_THREADS": "1", **os.environ}, []
    with ThreadPoolExecutor(64) as pool, contextlib.ExitStack() as stack:
        for command in commands:
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
            )
            stack.callback(process.kill)
            processes.append(process)
        try:
            return [
                task.result() for task in as_completed([pool.submit(output, p) for p in processes], _PROCESS_TIMEOUT)
            ]
        except TimeoutError:
            raise TriplemintError("a process of the benchmark did not finish.", hint=hint) from None


def expect(correct: bool, fault: str = "the benchmark's result is wrong.") -> None:
    if not correct:
        raise TriplemintError(fault, hint="please report this as a bug.")
