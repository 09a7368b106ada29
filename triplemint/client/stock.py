"""Compare the stock that one run needs with what a node has, and with what its jobs will make."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from triplemint.client import JsonObject
from triplemint.common.stock import Kind, StockSpec


def shortfall(needs: Mapping[Kind, int], spec: StockSpec, pools: list[JsonObject]) -> dict[Kind, int]:
    """Return how many items `pools` lack, for each kind of which they have too few."""
    lacking = {kind: needs[kind] - sum(pool["available"] for pool in _serving(pools, spec, kind)) for kind in needs}
    return {kind: count for kind, count in lacking.items() if count > 0}


def jobs_making(missing: Mapping[Kind, int], spec: StockSpec, jobs: list[JsonObject]) -> list[JsonObject]:
    """Return the jobs under way that will make `missing`, or none if they will not make all of it."""
    now, found = datetime.now(UTC), []
    due = [job for job in jobs if not job["start_at"] or datetime.fromisoformat(job["start_at"]) <= now]
    for kind, count in missing.items():
        active = [job for job in _serving(due, spec, kind) if not job["ended_at"]]
        if sum(_planned(job) - job["produced"] for job in active) < count:
            return []
        found += active
    return found


def _serving(records: Iterable[JsonObject], spec: StockSpec, kind: Kind) -> list[JsonObject]:
    """Select the pools or the jobs whose items a run at the level `spec` may use."""
    return [
        record
        for record in records
        if (record["protocol"], record["kind"], record["insecure"]) == (spec.protocol, kind, spec.insecure)
        and record["security"] >= spec.security
    ]


def _planned(job: JsonObject) -> int:
    return sum(batch["repeat"] * batch["outputs"] for batch in job["plan"]["batches"])
