"""Orders the stock that an approved proposal lacks, through the node's public routes."""

from collections.abc import Callable, Mapping
from typing import Any

import httpx

from triplemint.common.errors import ErrorInfo, PeerUnreachable, TriplemintError, from_info, name_parties
from triplemint.common.rest.client import raise_for_problem, translate_transport_errors
from triplemint.common.stock import Kind, StockSpec

_POLL_SECONDS = 2


async def require_nodes(node: httpx.AsyncClient) -> None:
    """Raise unless this party's node is up and connected to all the others, as ordering and reserving need."""
    peers = (await _call(node, "GET", "status"))["peers"]
    if down := [peer["party"] for peer in peers if not peer["connected"]]:
        raise PeerUnreachable(f"this party's node cannot reach that of {name_parties(down)}.", party=down[0])


async def await_stock(
    node: httpx.AsyncClient, label: str, spec: StockSpec, needs: Mapping[Kind, int], report: Callable[[str], None]
) -> TriplemintError | None:
    """Return None once `needs` is in stock, or the error of a job with this `label`. Raise if the node takes no order.

    Other jobs under way count as ordered. If one of those ends early, what it leaves missing is ordered.
    """
    order = {**spec.model_dump(), "needs": needs, "label": label}
    own: set[str] = set()
    while jobs := (await _call(node, "POST", "top-ups", json=order))["jobs"]:
        own |= {job["id"] for job in jobs if job["label"] == label}
        while True:
            if unfinished := [job for job in jobs if not job["ended_at"]]:
                first = unfinished[0]
                report(f"its stock is being made: {first['waiting'] or format(first['progress'], '.0%')}")
                await _call(node, "GET", f"jobs/{first['id']}", params={"wait": _POLL_SECONDS})
            # The node lists only the jobs under way, so an earlier one of this order may have failed unseen.
            latest = [await _call(node, "GET", f"jobs/{id}") for id in sorted(own)]
            if errors := [job["error"] for job in latest if job["error"]]:
                return from_info(ErrorInfo(**errors[0]))
            own = {job["id"] for job in latest if not job["ended_at"]}
            # Another job may have ended early, or be far larger than this run needs, so the node is asked again.
            if not own or any(job["label"] != label for job in jobs):
                break
            jobs = latest
    return None


async def _call(node: httpx.AsyncClient, method: str, path: str, **options: Any) -> Any:
    with translate_transport_errors("node", node.base_url):
        return raise_for_problem(await node.request(method, f"/v1/{path}", **options)).json()
