"""What the node's and the engine's REST services share: the token, limits, problem documents and the server."""

import logging
import resource
import signal
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, FastAPI, Path, Query, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from triplemint.common.access import caller
from triplemint.common.errors import ErrorInfo, InvalidInput, NotFound, TriplemintError, explain
from triplemint.common.folder import PartyFolder
from triplemint.common.gate import Gate
from triplemint.common.identity import Service
from triplemint.common.settings import is_loopback
from triplemint.common.sockets import listen
from triplemint.common.stock import NAME_PATTERN
from triplemint.common.tokens import Tokens

MAX_SOCKET_MESSAGE = 1 << 20

Name = Annotated[str, Path(pattern=NAME_PATTERN, description="Up to 128 letters, digits and . _ -")]
Wait = Annotated[
    float, Query(ge=0, le=3600, description="Hold the answer for up to so many seconds, until it is final.")
]
Limit = Annotated[int, Query(ge=1, le=1000)]

log = logging.getLogger(__name__)


class Problem(ErrorInfo):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int


def problem(error: TriplemintError, status: int | None = None) -> JSONResponse:
    status = status or error.status
    document = Problem(title=HTTPStatus(status).phrase, status=status, **error.info().model_dump())
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
    return JSONResponse(document.model_dump(exclude_none=True), status, headers, "application/problem+json")


def v1_router() -> APIRouter:
    """For routes under /v1. It only describes the token and the errors: the `Gate` enforces the token."""
    schema = {
        "description": "A problem",
        "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
    }
    return APIRouter(
        prefix="/v1", dependencies=[Security(HTTPBearer(auto_error=False))], responses={"4XX": schema, "5XX": schema}
    )


def create_app(folder: PartyFolder, service: Service, *, max_body: int) -> FastAPI:
    # /docs shares its origin with the dashboard and is given tokens, so it loads no script from elsewhere.
    app = FastAPIOffline(title=f"triplemint {service}", version=version("triplemint"), redoc_url=None)
    app.add_middleware(Gate, service=service, tokens=Tokens(folder), max_body=max_body, refusal=problem)

    @app.get("/healthz", summary="The process is alive")
    @app.get("/readyz", summary="The service can serve")
    async def status() -> dict[str, str]:
        # The port opens only after the store and the peer port have.
        return {"status": "ok"}

    @app.get("/v1/party", summary="Who this party is", dependencies=[Security(HTTPBearer(auto_error=False))])
    async def party(request: Request) -> dict[str, int | str | list[str]]:
        """`scopes` is all that the caller's token allows."""
        return {
            "party": folder.party,
            "name": folder.card.name,
            "parties": len(folder.cluster),
            "cluster": folder.cluster.id.hex(),
            "scopes": list(caller(request).scopes),
        }

    @app.exception_handler(TriplemintError)
    async def expected(request: Request, error: TriplemintError) -> JSONResponse:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        hint = "/docs describes this request."
        if isinstance(error.body, bytes):
            hint = "send JSON, with the header Content-Type: application/json."
        return problem(InvalidInput(explain(error.errors()), hint=hint))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        kind = NotFound if error.status_code == HTTPStatus.NOT_FOUND else InvalidInput
        response = problem(kind(f"{error.detail}.", hint=f"/docs lists the {service}'s routes."), error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> JSONResponse:
        return problem(TriplemintError(f"the {service} failed.", hint="its log has the cause.").with_code("internal"))

    return app


async def serve_app(app: FastAPI, folder: PartyFolder, service: Service) -> None:
    """Serve until SIGINT or SIGTERM."""
    settings = folder.settings
    tls: dict[str, Any] = {}
    if settings.tls_certificate:
        tls = {"ssl_certfile": folder.path / settings.tls_certificate, "ssl_keyfile": folder.path / settings.tls_key}
    elif not is_loopback(settings.api_host):
        raise InvalidInput(
            f"api_host is {settings.api_host}, and shares would cross the network in the clear.",
            hint="set tls_certificate and tls_key in triplemint.toml, or serve on 127.0.0.1.",
        )
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=MAX_SOCKET_MESSAGE,
        ws_ping_interval=None,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
        timeout_keep_alive=60,
        **tls,
    )
    try:
        config.load()
    except OSError as error:
        hint = "set tls_certificate and tls_key to a matching pair of PEM files."
        raise InvalidInput(f"the REST certificate cannot be loaded: {error.strerror}.", hint=hint) from None

    # Every waiting computation or running batch holds a connection to every peer.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 65_536)), hard))
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has stopped, which would end the process before the stores are closed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    listener = listen(settings.api_host, settings.api_port(service))
    log.info("party %d's %s serves at %s", folder.party, service, settings.url(service))
    await server.serve([listener])
