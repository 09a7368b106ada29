"""Prometheus support for the node and the engine. A label must hold a fixed word or a number, never a user's text."""

from collections.abc import Callable, Iterable
from importlib.metadata import version

from fastapi import FastAPI, Response, Security
from fastapi.security import HTTPBearer
from prometheus_client import CollectorRegistry, Counter, Info, ProcessCollector, disable_created_metrics
from prometheus_client.core import Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class MetricRegistry:
    """Counts of events since the process started. Each service has a registry of its own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.failed_checks = self.counter("failed_checks", "Checks that failed, here or by a peer's report.")

    def counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"triplemint_{name}", description, labels, registry=self.registry)


class _StateCollector(Collector):
    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        return self._read()


def add_metrics_route(app: FastAPI, counters: MetricRegistry, read: Callable[[], Iterable[Metric]]) -> None:
    """Serve /metrics. `read` returns the gauges. It runs only for a scrape, so an idle service pays nothing."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    state = CollectorRegistry()
    state.register(_StateCollector(read))
    ProcessCollector(registry=state)
    Info("triplemint_build", "The version that runs.", registry=state).info({"version": version("triplemint")})

    @app.get("/metrics", response_class=Response, dependencies=[Security(HTTPBearer(auto_error=False))])
    async def show_metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(state) + generate_latest(counters.registry), media_type=MEDIA_TYPE)
