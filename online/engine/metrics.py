"""The engine's Prometheus metrics. They report how many computations ran and at what cost, never which ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from prometheus_client import Histogram
from prometheus_client.core import GaugeMetricFamily, Metric

from triplemint.common.errors import Cancelled, CheckFailed, ErrorInfo, TriplemintError
from triplemint.common.runtime.metrics import MetricRegistry
from triplemint.common.stock import ProtocolName
from triplemint.online.engine.result_store import Computation

_SECONDS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800)


class EngineCounters(MetricRegistry):
    def __init__(self, peers: Iterable[int]) -> None:
        super().__init__()
        self._ended = self.counter("computations_ended", "Computations that have ended.", "protocol", "state")
        self._sessions = self.counter("sessions_ended", "Live sessions that have ended.", "protocol", "state")
        self._sent = self.counter("computation_sent_bytes", "Sent by computations that succeeded.", "protocol")
        self._used = self.counter("computation_used_items", "Used by computations that succeeded.", "protocol", "kind")
        self._caught = self.counter("cheaters_caught", "Times that this peer cheated and the run went on.", "peer")
        self._seconds = Histogram(
            "triplemint_computation_duration_seconds",
            "From the parties' agreement to the result.",
            ["protocol"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        # Prometheus sees no increase in a series that begins at 1.
        for peer in peers:
            self._caught.labels(peer)
        for protocol in get_args(ProtocolName):
            self._sent.labels(protocol)
            for state in ("succeeded", "failed", "cancelled"):
                self._ended.labels(protocol, state)
                self._sessions.labels(protocol, state)

    def ended(self, computation: Computation) -> None:
        protocol = computation.protocol
        self._ended.labels(protocol, computation.state).inc()
        self.count_cheating(computation.error, computation.cheaters)
        if stats := computation.stats:
            self._seconds.labels(protocol).observe(stats.seconds)
            self._sent.labels(protocol).inc(stats.bytes_sent)
            for kind, count in stats.used.items():
                self._used.labels(protocol, kind).inc(count)

    def session_ended(self, protocol: ProtocolName, error: TriplemintError | None) -> None:
        state = "succeeded" if error is None else "cancelled" if error.code == Cancelled.code else "failed"
        self._sessions.labels(protocol, state).inc()
        self.count_cheating(error)

    def count_cheating(self, error: ErrorInfo | TriplemintError | None, cheaters: Sequence[int] = ()) -> None:
        """Count a failed check, and the `cheaters` in spite of which a robust protocol finished."""
        if cheaters or (error is not None and error.code == CheckFailed.code):
            self.failed_checks.inc()
        for peer in cheaters:
            self._caught.labels(peer).inc()


def computation_gauges(active: list[Computation]) -> Iterator[Metric]:
    family = GaugeMetricFamily("triplemint_computations", "Computations that have not ended.", labels=["state"])
    for state in ("waiting", "running"):
        family.add_metric([state], sum(computation.state == state for computation in active))
    yield family
