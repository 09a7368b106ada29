"""The FastAPI app that the node and the engine both build on: authentication, health checks and error responses."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from triplemint.common.errors import ErrorInfo, InvalidInput, NotFound, TriplemintError, Unavailable, explain
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.identity import Service
from triplemint.common.rest.body_limit import require_size
from triplemint.common.rest.middleware import AuthMiddleware
from triplemint.common.rest.scopes import caller
from triplemint.common.rest.server import serve
from triplemint.common.rest.strict_json import read_json
from triplemint.common.rest.tokens import Tokens
from triplemint.common.stock import NAME_PATTERN

# The limit on the body of every route except the one that takes a program.
MAX_DOCUMENT = 65_536
MAX_WAIT = 3600
MAX_PAGE = 1000

Name = Annotated[str, Path(pattern=NAME_PATTERN, description="Up to 128 letters, digits and . _ -")]
Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT, description="Hold the answer for up to so many seconds, until it is final.")
]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]

_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}


class Problem(ErrorInfo):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int


def problem(error: TriplemintError, status: int | None = None) -> Response:
    """Return `error` as an HTTP response with a problem document."""
    status = status or error.status
    document = Problem(title=HTTPStatus(status).phrase, status=status, **error.info().model_dump())
    # The JSON is ASCII, so that a name that the error quotes can always be encoded.
    text = json.dumps(document.model_dump(exclude_none=True), separators=(",", ":"))
    return Response(text, status, _HEADERS.get(status), "application/problem+json")


class _StrictJsonRoute(APIRoute):
    """Checks a JSON body first, because FastAPI parses on the event loop and accepts all that `json` does."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            body = await request.body()
            require_size(len(body), MAX_DOCUMENT)
            if body and "json" in request.headers.get("content-type", "").lower():
                read_json(body, "the body", "/docs describes this request.")
            return await handle(request)

        return checked if self.body_field else handle


def problem_responses() -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI description of a router's error responses."""
    content = {"application/problem+json": {"schema": Problem.model_json_schema()}}
    return {status: {"description": "A problem", "content": content} for status in ("4XX", "5XX")}


def v1_router() -> APIRouter:
    """Return a router for /v1. It only documents the token and the errors: `AuthMiddleware` enforces the token."""
    return APIRouter(
        prefix="/v1",
        dependencies=[Security(HTTPBearer(auto_error=False))],
        responses=problem_responses(),
        route_class=_StrictJsonRoute,
    )


def create_app(
    folder: PartyFolder,
    service: Service,
    *,
    max_body: int,
    trouble: Callable[[], TriplemintError | None] = lambda: None,
) -> FastAPI:
    """Return an app with the shared routes. `trouble()` returns why the service cannot serve, or None."""
    # /docs shares its origin with the dashboard and is given tokens, so it loads no script from elsewhere.
    app = FastAPIOffline(title=f"triplemint {service}", version=version("triplemint"), redoc_url=None)
    app.add_middleware(AuthMiddleware, service=service, tokens=Tokens(folder), max_body=max_body, render_error=problem)

    @app.get("/healthz", summary="The process is alive")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", summary="The service can serve", responses=problem_responses())
    async def ready() -> dict[str, str]:
        # The port opens only after the store and the peer port have. This route needs no token, so it tells little.
        if error := trouble():
            raise Unavailable(f"the {service} cannot serve: {error.code}.", hint="its log has the details.")
        return {"status": "ok"}

    @app.get("/v1/party", summary="Who this party is", dependencies=[Security(HTTPBearer(auto_error=False))])
    async def party(request: Request) -> dict[str, int | str | list[str]]:
        """`scopes` is all that the caller's token allows."""
        return {
            "party": folder.party,
            "name": folder.card.name,
            "parties": len(folder.cluster),
            "names": folder.cluster.names,
            "cluster": folder.cluster.id.hex(),
            "scopes": list(caller(request).scopes),
        }

    @app.exception_handler(TriplemintError)
    async def expected(request: Request, error: TriplemintError) -> Response:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        hint = "/docs describes this request."
        if isinstance(error.body, bytes):
            hint = "send JSON, with the header Content-Type: application/json."
        return problem(InvalidInput(explain(error.errors()), hint=hint))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        kind = NotFound if error.status_code == HTTPStatus.NOT_FOUND else InvalidInput
        response = problem(kind(f"{error.detail}.", hint=f"/docs lists the {service}'s routes."), error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return problem(TriplemintError(f"the {service} failed.", hint="its log has the cause.").with_code("internal"))

    return app


async def serve_app(app: FastAPI, folder: PartyFolder, service: Service, stop: asyncio.Event | None = None) -> None:
    """Serve until SIGINT, SIGTERM or `stop`."""
    await serve(app, folder, service, problem, stop)
