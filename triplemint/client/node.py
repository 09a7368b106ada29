"""The calls that go to a party's node: jobs, stock, refills and tokens."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from triplemint.client import JsonObject
from triplemint.client.connection import Connection, idempotency_header, page_params, path_segment
from triplemint.client.records import POLL_SECONDS, UNFINISHED, succeeded
from triplemint.common.errors import (
    Timeout,
)
from triplemint.common.stock import DEFAULT_PROTOCOL, Kind, StockSpec


class NodeClient(Connection):
    def order(self, count: int, *, idempotency_key: str | None = None, **options: Any) -> "Order":
        """Start a job. `options` are the other fields of `POST /v1/jobs`, such as `kind` and `generator`."""
        headers = {} if idempotency_key is None else idempotency_header(idempotency_key)
        return Order(self, [self._call("node", "POST", "jobs", json={"count": count, **options}, headers=headers)])

    def plan(self, count: int, **options: Any) -> JsonObject:
        """Return the batches that `order` would run with these arguments, without ordering anything."""
        return self._call("node", "POST", "plans", json={"count": count, **options})

    def jobs(self, limit: int = 100, before: str | None = None) -> list[JsonObject]:
        return list(self._call("node", "GET", "jobs", params=page_params(limit, before))["jobs"])

    def job(self, id: str, wait: float = 0) -> JsonObject:
        """Return a job, after waiting up to `wait` seconds for it to end."""
        return self._call("node", "GET", f"jobs/{path_segment(id)}", params={"wait": wait})

    def cancel(self, id: str) -> JsonObject:
        return self._call("node", "DELETE", f"jobs/{path_segment(id)}")

    def inventory(self) -> list[JsonObject]:
        return list(self._call("node", "GET", "inventory")["pools"])

    def discard(self, kind: str, *, count: int | None = None, **level: Any) -> JsonObject:
        """Discard available stock from exactly one pool, at all parties. Return `discarded` and the `pools`."""
        body = {"kind": kind, **level} | ({} if count is None else {"count": count})
        return self._call("node", "POST", "inventory/discard", json=body)

    def set_refill(
        self, low: int, target: int, *, protocol: str = DEFAULT_PROTOCOL, kind: str = "triple", **options: Any
    ) -> JsonObject:
        """Refill a pool to `target` whenever it is below `low`. `options` are `security`, `insecure` and `priority`."""
        body = {"low": low, "target": target, **options}
        return self._call("node", "PUT", f"refills/{path_segment(protocol)}/{path_segment(kind)}", json=body)

    def refills(self) -> list[JsonObject]:
        return list(self._call("node", "GET", "refills")["refills"])

    def remove_refill(self, *, protocol: str = DEFAULT_PROTOCOL, kind: str = "triple") -> JsonObject:
        return self._call("node", "DELETE", f"refills/{path_segment(protocol)}/{path_segment(kind)}")

    def create_token(self, name: str, scopes: list[str], **options: Any) -> JsonObject:
        return self._call("node", "POST", "tokens", json={"name": name, "scopes": scopes, **options})

    def tokens(self) -> list[JsonObject]:
        return list(self._call("node", "GET", "tokens")["tokens"])

    def revoke_token(self, name: str) -> JsonObject:
        return self._call("node", "DELETE", f"tokens/{path_segment(name)}")

    def status(self) -> JsonObject:
        return self._call("node", "GET", "status")

    def overview(self, span: str = "1h") -> JsonObject:
        """Return everything that the dashboard shows, with the history of the last `span`: 15m, 1h, 24h or 7d."""
        return self._call("node", "GET", "overview", params={"span": span})

    def resume(self) -> JsonObject:
        """Accept jobs again after a failed check has halted them."""
        return self._call("node", "POST", "resume")

    def _top_up(self, spec: StockSpec, needs: Mapping[Kind, int], **scheduling: Any) -> list[JsonObject]:
        body = {**spec.model_dump(), "needs": needs, **scheduling}
        return list(self._call("node", "POST", "top-ups", json=body)["jobs"])


@dataclass
class Order:
    """Jobs that were ordered together. `jobs` is empty if no stock was missing."""

    party: NodeClient
    jobs: list[JsonObject]

    def wait(
        self, timeout: float | None = None, on_progress: Callable[[list[JsonObject]], None] = lambda jobs: None
    ) -> list[JsonObject]:
        """Wait until all the jobs have succeeded. Raise the error of the first that fails or is cancelled."""
        started = time.monotonic()
        while True:
            on_progress(self.jobs)
            unfinished = [job for job in self.jobs if job["state"] in UNFINISHED or not succeeded(job)]
            if not unfinished:
                return self.jobs
            if timeout is not None and time.monotonic() - started > timeout:
                raise Timeout(f"job {unfinished[0]['id']} has not ended within {timeout:g} s.", hint="it continues.")
            self.jobs = [self.party.job(job["id"], POLL_SECONDS if job is unfinished[0] else 0) for job in self.jobs]
