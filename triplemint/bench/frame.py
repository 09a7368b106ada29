"""One run of a benchmark: its options, its yardstick, its repeats and its clusters.

A suite is a module of this package with `PARTS`, which maps the name of each table to the function that measures it.
"""

import contextlib
import statistics
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from triplemint.bench.machine import yardstick_samples
from triplemint.bench.tables import Figure, Table
from triplemint.common.errors import TriplemintError
from triplemint.common.stock import ProtocolName
from triplemint.local import LocalCluster
from triplemint.offline.modexp import available_kernels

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
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def kernels(self) -> list[str]:
        """The one that was asked for, or else all that this processor can make stock with."""
        return [self.kernel] if self.only_kernel else [name for name in available_kernels() if name != "emulated"]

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

    def once(self, measure: Callable[..., T], *arguments: Hashable) -> T:
        """`measure(run, *arguments)`, which several tables may ask for and share."""
        if (measure, arguments) not in self._kept:
            self._kept[measure, arguments] = measure(self, *arguments)
        result: T = self._kept[measure, arguments]
        return result

    @contextlib.contextmanager
    def folders(self, parties: int, **settings: Any) -> Iterator[LocalCluster]:
        """A cluster of which nothing runs yet. What is started in it is stopped, and its folders are removed."""
        with (
            tempfile.TemporaryDirectory(prefix="triplemint-") as path,
            LocalCluster.prepare(Path(path), parties, **{"kernel": self.kernel, **settings}) as cluster,
        ):
            yield cluster

    @contextlib.contextmanager
    def cluster(
        self, parties: int, workers: int = 1, *, engines: bool = True, **settings: Any
    ) -> Iterator[LocalCluster]:
        """A running cluster: a node, an engine and so many workers for each party."""
        self.say(f"starting {parties} parties")
        with self.folders(parties, **settings) as cluster:
            cluster.start_all(workers, engines=engines)
            yield cluster


Part = Callable[[Run], Table]


def expect(correct: bool) -> None:
    if not correct:
        raise TriplemintError("the benchmark's result is wrong.", hint="please report this as a bug.")
