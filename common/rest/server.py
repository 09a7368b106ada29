"""The HTTP server of a node or an engine."""

import asyncio
import logging
import resource
import signal
import socket
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any

import h11
import uvicorn
from starlette.responses import Response
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from triplemint.common.errors import InvalidInput, TriplemintError
from triplemint.common.net.sockets import listen
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.identity import Service
from triplemint.common.party.settings import is_loopback
from triplemint.common.rest.connection_limit import Connection, ConnectionLimiter
from triplemint.common.runtime.tasks import keep_running, spawn

MAX_HEAD_BYTES = 65_536
MAX_SOCKET_MESSAGE = 1 << 20

# uvicorn's log messages about bad requests. They are filtered out, so that an anonymous client cannot fill the log.
_CLIENT_ERRORS = ("Invalid HTTP request", "Invalid UTF-8 sequence", "Unsupported upgrade request")

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    stop_accepting: Callable[[], object]
    stop: asyncio.Event

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self.stop.is_set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.stop_accepting()
        await super().shutdown(sockets)


class _Http(H11Protocol):
    def __init__(self, server: uvicorn.Server, malformed: Response, connection: Connection) -> None:
        super().__init__(server.config, server.server_state, {"connection": connection})
        self._malformed = malformed

    def send_400_response(self, msg: str) -> None:
        """Answer with a problem document, unless the request was answered before its body turned out malformed."""
        if self.cycle and not self.cycle.response_complete:
            self.cycle.disconnected = True
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            headers = [*self._malformed.raw_headers, (b"connection", b"close")]
            head = h11.Response(status_code=HTTPStatus.BAD_REQUEST, headers=headers, reason=b"Bad Request")
            self.transport.write(self.conn.send(head) + self._malformed.body)
        self.transport.close()


async def serve(
    app: ASGIApp,
    folder: PartyFolder,
    service: Service,
    render_error: Callable[[TriplemintError, int], Response],
    stop: asyncio.Event | None = None,
) -> None:
    """Serve until SIGINT, SIGTERM or `stop`."""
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
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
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
    server = _Server(config)
    server.stop = stop or asyncio.Event()
    # uvicorn raises the signal again when it has stopped, which would end the process before the stores are closed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_CLIENT_ERRORS))
    detail = f"this is not a valid HTTP/1.1 request, or its head is over {MAX_HEAD_BYTES:,} bytes."
    malformed = render_error(InvalidInput(detail, hint=f"the {service} is at {settings.url(service)}."), 400)
    connections = ConnectionLimiter(partial(_Http, server, malformed), config.ssl)
    with listen(settings.api_host, settings.api_port(service)) as listener:
        log.info("party %d's %s serves at %s", folder.party, service, settings.url(service))
        accepting = spawn(keep_running("accepting REST connections", partial(connections.accept_from, listener)))
        server.stop_accepting = accepting.cancel
        try:
            await server.serve([])
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
