"""Orders the stock that an approved proposal lacks, through the node's public routes."""

from collections.abc import Callable, Mapping
from typing import Any

import httpx

from triplemint.common.errors import ErrorInfo, PeerUnreachable, from_info, name_parties
from triplemint.common.rest.client import raise_for_problem, translate_transport_errors
from triplemint.common.stock import Kind, StockSpec

_POLL_SECONDS = 2


async def require_nodes(node: httpx.AsyncClient) -> None:
    """Raise unless this party's node is up and connected to all the others, as ordering and reserving need."""
    peers = (await _call(node, "GET", "status"))["peers"]
    if down := [peer["party"] for peer in peers if not peer["connected"]]:
        raise PeerUnreachable(f"this party's node cannot reach that of {name_parties(down)}.", party=down[0])


async def await_stock(
    node: httpx.AsyncClient, name: str, spec: StockSpec, needs: Mapping[Kind, int], report: Callable[[str], None]
) -> None:
    """Return once `needs` is in stock, or raise the error of a job. Jobs under way count as ordered."""
    order = {**spec.model_dump(), "needs": needs, "label": f"for {name}"}
    while jobs := (await _call(node, "POST", "top-ups", json=order))["jobs"]:
        while True:
            for job in jobs:
                if job["error"]:
                    raise from_info(ErrorInfo(**job["error"]))
            if not (unfinished := [job for job in jobs if not job["ended_at"]]):
                break
            report(f"its stock is being made: {unfinished[0]['waiting'] or format(unfinished[0]['progress'], '.0%')}")
            await _call(node, "GET", f"jobs/{unfinished[0]['id']}", params={"wait": _POLL_SECONDS})
            jobs = [await _call(node, "GET", f"jobs/{job['id']}") for job in jobs]
            # A job that was under way already may be far larger than this run needs.
            if not any(job["error"] for job in jobs) and any(job["label"] != order["label"] for job in jobs):
                break


async def _call(node: httpx.AsyncClient, method: str, path: str, **options: Any) -> Any:
    with translate_transport_errors("node", node.base_url):
        return raise_for_problem(await node.request(method, f"/v1/{path}", **options)).json()
