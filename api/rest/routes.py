"""The node's REST service."""

from collections.abc import Callable
from typing import Annotated

from fastapi import FastAPI, Header, Query, Response, WebSocket

from triplemint.api.core.peer_state import MAX_WORKERS
from triplemint.api.dashboard.routes import add_dashboard
from triplemint.api.inventory.discards import DiscardRequest
from triplemint.api.inventory.history import Span
from triplemint.api.inventory.store import Pool
from triplemint.api.jobs.relay import Lease
from triplemint.api.node import Node
from triplemint.api.orders import JobOrder, TopUp, scheduling_of
from triplemint.api.refills import Refill, RefillMarks, RefillRule
from triplemint.api.rest.metrics import read_node
from triplemint.api.rest.overview import Overview, describe_overview
from triplemint.api.rest.schemas import (
    Discarded,
    Inventory,
    Job,
    JobList,
    RefillList,
    Status,
    describe_inventory,
    describe_job,
    describe_status,
)
from triplemint.api.rest.token_routes import token_routes
from triplemint.common.party.folder import PartyFolder
from triplemint.common.rest.app import MAX_DOCUMENT, Limit, Name, Wait, create_app, serve_app, v1_router
from triplemint.common.rest.tokens import Tokens
from triplemint.common.runtime.metrics import add_metrics_route
from triplemint.common.stock import STOCK_MEDIA_TYPE, Kind, ProtocolName, Reservation, ReservationRequest, TakeRequest
from triplemint.offline.plan import Plan
from triplemint.offline.worker_messages import LEASE_PATH, PRESENCE_PATH

MAX_BODY = MAX_DOCUMENT


async def serve_node(folder: PartyFolder, top_up_tasks: Callable[[int], None]) -> None:
    node = Node(folder, top_up_tasks)
    async with node.running():
        await serve_app(create_node_app(node), folder, "node", node.duplicates.found)


def create_node_app(node: Node) -> FastAPI:
    app = create_app(node.context.folder, "node", max_body=MAX_BODY, trouble=node.trouble)
    v1, changes = v1_router(), node.context.changes

    @v1.post("/jobs", status_code=202)
    async def create_job(
        order: JobOrder,
        response: Response,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> Job:
        """Order stock from all parties. The same `Idempotency-Key` again gives the same job."""
        job = await node.orders.order(order.spec, idempotency_key, scheduling_of(order))
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return describe_job(node, job)

    @v1.get("/jobs")
    async def list_jobs(
        limit: Limit = 100, before: Annotated[str | None, Query(description="The last id of the page before.")] = None
    ) -> JobList:
        """Newest first."""
        return JobList(jobs=[describe_job(node, job) for job in node.jobs.page(limit, before)])

    @v1.get("/jobs/{id}")
    async def show_job(id: str, wait: Wait = 0) -> Job:
        await changes.until(lambda: id not in node.jobs.active, wait)
        return describe_job(node, node.jobs.get(id))

    @v1.delete("/jobs/{id}")
    async def cancel_job(id: str) -> Job:
        """Cancel a job at all parties. What it has produced stays in stock. A job that has ended is left as it is."""
        job = node.jobs.cancel(id)
        await node.orders.announce([job])
        return describe_job(node, node.jobs.get(id))

    @v1.post("/plans")
    async def plan_job(order: JobOrder) -> Plan:
        """How a job would be cut into batches. Starts nothing."""
        return await node.orders.plan(order.spec)

    @v1.post("/top-ups", status_code=202)
    async def top_up(request: TopUp) -> JobList:
        """Order whatever is missing, counting jobs under way. Answers with the jobs to wait for."""
        return JobList(jobs=[describe_job(node, job) for job in await node.orders.top_up(request)])

    @v1.get("/inventory")
    async def show_inventory() -> Inventory:
        return describe_inventory(node)

    @v1.post("/inventory/discard")
    async def discard_stock(request: DiscardRequest) -> Discarded:
        """Give up stock of one pool for good, at all parties, withheld items first. It then counts as consumed."""
        pool = Pool(request.protocol, request.kind, request.security, request.insecure)
        available, _ = node.stock.totals().get(pool, (0, 0))
        discarded = await node.discards.discard(request, available + node.stock.withheld()[pool])
        return Discarded(discarded=discarded, pools=describe_inventory(node).pools)

    @v1.put("/refills/{protocol}/{kind}")
    async def set_refill(protocol: ProtocolName, kind: Kind, marks: RefillMarks) -> Refill:
        """Whenever the pool is below `low`, fill it to at least `target`."""
        return node.refills.put(RefillRule(protocol=protocol, kind=kind, **marks.model_dump()))

    @v1.get("/refills")
    async def list_refills() -> RefillList:
        """This party's rules."""
        return RefillList(refills=node.refills.all())

    @v1.get("/refills/{protocol}/{kind}")
    async def show_refill(protocol: ProtocolName, kind: Kind) -> Refill:
        return node.refills.get(protocol, kind)

    @v1.delete("/refills/{protocol}/{kind}")
    async def remove_refill(protocol: ProtocolName, kind: Kind) -> Refill:
        """Jobs that the rule has ordered go on."""
        return node.refills.remove(protocol, kind)

    @v1.put("/reservations/{name}", status_code=202)
    async def reserve(name: Name, request: ReservationRequest, wait: Wait = 0) -> Reservation:
        """Ask for stock. It is assigned once every party has asked its own node for the same."""
        node.reservations.request(name, request)
        return await show_reservation(name, wait)

    @v1.get("/reservations/{name}")
    async def show_reservation(name: Name, wait: Wait = 0) -> Reservation:
        await changes.until(lambda: not node.reservations.is_waiting(name), wait)
        return node.reservations.get(name)

    @v1.delete("/reservations/{name}")
    async def end_reservation(name: Name) -> Reservation:
        """Withdraw a request that waits. What was assigned and not taken is spent."""
        node.reservations.close(name)
        return node.reservations.get(name)

    @v1.post("/reservations/{name}/take", response_class=Response, responses={200: {"content": {STOCK_MEDIA_TYPE: {}}}})
    async def take_chunk(name: Name, request: TakeRequest) -> Response:
        """This party's shares of one chunk. It is handed over once, whether or not it arrives."""
        items = node.reservations.take(name, request.kind, request.chunk)
        return Response(items, media_type=STOCK_MEDIA_TYPE, headers={"Cache-Control": "no-store"})

    @v1.get("/status")
    async def show_status() -> Status:
        return describe_status(node)

    @v1.post("/resume")
    async def resume() -> Status:
        """Accept jobs again after a failed check."""
        node.jobs.resume()
        return describe_status(node)

    @v1.get("/overview")
    async def show_overview(
        response: Response, span: Annotated[Span, Query(description="How far history and rates of use go back.")] = "1h"
    ) -> Overview:
        """All that the dashboard shows: pools with their history and refills, jobs, peers and incidents."""
        response.headers["Cache-Control"] = "no-store"
        return describe_overview(node, span)

    @app.websocket(LEASE_PATH)
    async def enlist_worker(socket: WebSocket, worker: str) -> None:
        await socket.accept()
        await node.scheduler.enlist(Lease(socket, worker))

    @app.websocket(PRESENCE_PATH)
    async def count_worker(socket: WebSocket, worker: str, slots: Annotated[int, Query(ge=1, le=MAX_WORKERS)]) -> None:
        await socket.accept()
        await node.workers.serve_worker(socket, worker, slots)

    add_dashboard(app)
    add_metrics_route(app, node.context.counters, lambda: read_node(node))
    app.include_router(v1)
    app.include_router(token_routes(Tokens(node.context.folder)))
    return app
