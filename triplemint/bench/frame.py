"""One run of a benchmark: its options, its yardstick, its repeats and its clusters.

A suite is a module of this package with `PARTS`, which maps the name of each table to the function that measures it.
"""

import contextlib
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from triplemint.bench.machine import yardstick_samples
from triplemint.bench.tables import Figure, Table
from triplemint.common.stock import ProtocolName
from triplemint.local import LocalCluster

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """An option that is None was not given, and each table has a default of its own. `say` shows progress."""

    kernel: str
    say: Callable[[str], None]
    repeats: int = 3
    quick: bool = False
    only_kernel: bool = False
    protocol: ProtocolName | None = None
    parties: int | None = None
    count: int | None = None
    workers: int | None = None
    mpyc_python: Path | None = None
    _samples: list[float] = field(default_factory=list)

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @property
    def yardstick(self) -> float:
        """In seconds: the median of the samples that were taken around the measurements so far."""
        if not self._samples:
            self.take_yardstick()
        return statistics.median(self._samples)

    def take_yardstick(self, samples: int = 25) -> None:
        self._samples.extend(yardstick_samples(samples))

    def repeat(self, label: str, measure: Callable[[], Mapping[str, float]], times: int = 0) -> dict[str, Figure]:
        """Call `measure` `repeats` times, or so many `times`. Take a ratio inside it, so that it gets a spread."""
        results, times = [], times or self.repeats
        for k in range(times):
            self.say(label if times == 1 else f"{label} ({k + 1} of {times})")
            results.append(measure())
        self.take_yardstick(3)
        return {key: Figure.of(result[key] for result in results) for key in results[0]}

    @contextlib.contextmanager
    def folders(self, parties: int, **settings: Any) -> Iterator[LocalCluster]:
        """A cluster of which nothing runs yet. What is started in it is stopped, and its folders are removed."""
        with (
            tempfile.TemporaryDirectory(prefix="triplemint-") as path,
            LocalCluster.prepare(Path(path), parties, **{"kernel": self.kernel, **settings}) as cluster,
        ):
            yield cluster

    @contextlib.contextmanager
    def cluster(self, parties: int, workers: int = 1, **settings: Any) -> Iterator[LocalCluster]:
        """A running cluster: a node, an engine and so many workers for each party."""
        self.say(f"starting {parties} parties")
        with self.folders(parties, **settings) as cluster:
            cluster.start_all(workers)
            yield cluster


Part = Callable[[Run], Table]
