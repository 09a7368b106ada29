"""The engine's REST routes for computations, transcripts, stored secrets and metrics."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import FastAPI, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from triplemint.common.rest.app import Limit, Name, Wait, v1_router
from triplemint.common.runtime.metrics import add_metrics_route
from triplemint.online.audit.sections import CHUNK_BYTES, chunks
from triplemint.online.audit.transcript import MEDIA_TYPE
from triplemint.online.engine.admission import Admission, Withdrawn
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.metrics import computation_gauges
from triplemint.online.engine.result_store import Computation, Damaged
from triplemint.online.engine.secret_store import SecretList, StoredSecret
from triplemint.online.engine.submission import SubmissionBody

MAX_BODY = 64 << 20


class ComputationList(BaseModel):
    computations: list[Computation]


def add_engine_routes(app: FastAPI, engine: Engine) -> None:
    v1, admission = v1_router(), Admission(engine)
    file = {"description": "The file", "content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
    body = {"required": True, "content": {"application/json": {"schema": SubmissionBody.model_json_schema()}}}

    @v1.put("/computations/{name}", status_code=202, openapi_extra={"requestBody": body})
    async def submit_computation(
        name: Name,
        request: Request,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> Computation:
        """Consent to a computation. It runs once every party has submitted the same program under this name.

        A name that is waiting, running, has succeeded or holds outputs gets 409. To retry safely, send a random
        `Idempotency-Key`: the same key again gives the first submission's computation, and the new request's inputs
        are not used.
        """
        await admission.submit(name, await request.body(), idempotency_key, request.is_disconnected)
        return engine.get(name)

    @v1.get("/computations/{name}")
    async def show_computation(name: Name, wait: Wait = 0) -> Computation:
        await engine.changes.until(lambda: not engine.is_active(name), wait)
        return engine.get(name)

    @v1.get("/computations")
    async def list_computations(
        limit: Limit = 100, before: Annotated[str | None, Query(description="The last name of the page before.")] = None
    ) -> ComputationList:
        """Newest first."""
        return ComputationList(computations=engine.page(limit, before))

    @v1.delete("/computations/{name}")
    async def delete_computation(
        name: Name,
        submission: Annotated[
            str | None, Query(min_length=1, max_length=255, description="A submission's `Idempotency-Key`.")
        ] = None,
        unstarted: Annotated[bool, Query(description="Withdraw only if it has not started.")] = False,
    ) -> Computation | Withdrawn | Damaged:
        """Withdraw a computation that has not ended, or forget one that has.

        With `unstarted`, withdraw it only if it has not started, and with `submission` only if it is also that one.
        If the answer is a computation, its `cancelled_before_start` says whether that was in time.
        """
        return await (admission.withdraw(name, submission) if submission or unstarted else admission.delete(name))

    @v1.get("/secrets")
    async def list_secrets(
        limit: Limit = 1000, after: Annotated[str, Query(description="The last name of the page before.")] = ""
    ) -> SecretList:
        """The stored secrets of which this party has shares, by name."""
        return SecretList(secrets=engine.secrets.page(limit, after))

    @v1.get("/secrets/{name}")
    async def show_secret(name: Name) -> StoredSecret:
        return engine.secrets.describe(name)

    @v1.delete("/secrets/{name}")
    async def delete_secret(
        name: Name, version: Annotated[int | None, Query(ge=1, le=2**53, description="Only this version.")] = None
    ) -> StoredSecret:
        """Erase this party's shares. The other parties keep theirs until they do the same."""
        return engine.secrets.delete(name, version)

    @v1.get("/computations/{name}/transcript", response_class=Response, responses={200: file})
    async def fetch_transcript(name: Name) -> Response:
        """For `triplemint audit`. A computation that succeeded has one if any party submitted it with `transcript`."""
        file = engine.transcript(name)
        # Damage can be reported as an error only before the response starts. Later, it cuts the response short.
        first, rest = bytes(file[:CHUNK_BYTES]), file[CHUNK_BYTES:]

        async def stream() -> AsyncIterator[bytes]:
            yield first
            for chunk in chunks(rest):
                yield chunk
                await asyncio.sleep(0)

        return StreamingResponse(stream(), media_type=MEDIA_TYPE, headers={"Content-Length": str(len(file))})

    add_metrics_route(app, engine.counters, lambda: computation_gauges(engine.active_computations()))
    app.include_router(v1)
