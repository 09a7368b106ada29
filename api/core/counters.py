"""The node's Prometheus counters. `api/rest/metrics.py` adds the gauges, which are read from the node's state."""

import time
from collections.abc import Iterable

from prometheus_client import Histogram

from triplemint.common.runtime.metrics import MetricRegistry
from triplemint.offline.plan import JobSpec

_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)


class NodeCounters(MetricRegistry):
    def __init__(self, peers: Iterable[int]) -> None:
        super().__init__()
        self.jobs_ended = self.counter("jobs_ended", "Jobs that have ended.", "state")
        self.sent = self.counter("peer_sent_bytes", "The workers' traffic to this peer.", "peer")
        self.received = self.counter("peer_received_bytes", "The workers' traffic from this peer.", "peer")
        self._batches = self.counter("batches", "Attempts at a batch that have ended.", "outcome")
        self._seconds = Histogram(
            "triplemint_batch_duration_seconds",
            "From the start of a batch until this node stored it.",
            ["protocol", "kind"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        # Prometheus sees no increase in a series that begins at 1.
        for state in ("succeeded", "failed", "cancelled"):
            self.jobs_ended.labels(state)
        for outcome in ("stored", "lost"):
            self._batches.labels(outcome)
        for peer in peers:
            self.sent.labels(peer)
            self.received.labels(peer)

    def attempt_ended(self, spec: JobSpec, began_at: float, *, stored: bool) -> None:
        self._batches.labels("stored" if stored else "lost").inc()
        if stored:
            self._seconds.labels(spec.protocol, spec.kind).observe(max(time.time() - began_at, 0))
