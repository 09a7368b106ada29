"""Authentication and rate limiting for every request to a node or an engine. Both happen before the body is read.

A request with a valid token counts against that token, and any other request against its address. Anonymous clients
therefore cannot use up the allowance of an authenticated one.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triplemint.common.errors import Busy, TriplemintError, Unauthorized, Unavailable
from triplemint.common.party.identity import Service
from triplemint.common.rest.body_limit import BodyReader, TooSlow
from triplemint.common.rest.connection_limit import Connection
from triplemint.common.rest.rate_limit import RateLimiter, address_key
from triplemint.common.rest.scopes import GUARDED_PATHS, Principal, needed_scopes
from triplemint.common.rest.tokens import Tokens

# The sustained rate in requests per second, and the burst size.
TOKEN_RATE, TOKEN_BURST = 1000, 10_000
ANONYMOUS_RATE, ANONYMOUS_BURST = 100, 1000


class AuthMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        tokens: Tokens,
        max_body: int,
        render_error: Callable[[TriplemintError], Response],
    ) -> None:
        self._app = app
        self._service = service
        self._tokens = tokens
        self._bodies = BodyReader(max_body)
        self._render_error = render_error
        self._per_token = RateLimiter(TOKEN_RATE, TOKEN_BURST)
        self._per_address = RateLimiter(ANONYMOUS_RATE, ANONYMOUS_BURST)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection | None = scope.get("state", {}).get("connection")
        if connection:
            connection.head_received()
        if scope["type"] == "lifespan" or not scope["path"].startswith(GUARDED_PATHS):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        # An HTTP client can send any word as its method, and must not get a websocket's rule by that.
        method = "WEBSOCKET" if scope["type"] == "websocket" else scope["method"].replace("WEBSOCKET", "OTHER")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        needs = needed_scopes(self._service, method, scope["path"])
        caller = Principal(self._tokens, token if scheme.lower() == "bearer" else "", needs, connection)
        scope["triplemint.caller"] = caller
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._admit(caller, scope)
                if scope["type"] == "http":
                    length = int(headers.get("content-length", 0))
                    body = await stack.enter_async_context(self._bodies.read(length, receive))
                    # The token may have expired or been revoked while the body arrived.
                    caller.check()
            except ClientDisconnect:
                return None
            except TriplemintError as error:
                response = self._render_error(error)
                if isinstance(error, TooSlow):
                    response.headers["Connection"] = "close"
                return await response(scope, receive, send)
            if scope["type"] == "websocket":
                socket = _TokenCheckedSocket(caller, receive, send)
                return await self._app(scope, socket.receive, socket.send)
            send = self._rechecking_token(caller, scope, receive, send) if method == "GET" else send
            if method in ("GET", "PUT") and scope["query_string"]:
                return await self._long_poll(scope, body, receive, send)
            return await self._app(scope, _replaying(body, receive), send)

    async def _long_poll(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Serve a request that may long-poll. If the server stops meanwhile, answer 503 instead of a bare 500."""
        response_started = False

        async def tracking_send(message: Message) -> None:
            nonlocal response_started
            response_started = True
            await send(message)

        try:
            await _unless_disconnected(self._app(scope, _replaying(body, receive), tracking_send), receive)
        except asyncio.CancelledError:
            if response_started:
                raise
            stopping = Unavailable(f"this party's {self._service} is stopping.", hint="ask again once it is back.")
            await self._render_error(stopping)(scope, receive, send)

    def _admit(self, caller: Principal, scope: Scope) -> None:
        try:
            caller.authenticate()
        except Unauthorized:
            _charge(self._per_address, address_key((scope.get("client") or [""])[0]), "without a valid token")
        else:
            # The engine draws stock with the folder's token, and a refusal would fail a computation.
            if not self._tokens.is_own(caller.token):
                _charge(self._per_token, caller.token_digest, "with this token")
        caller.check()

    def _rechecking_token(self, caller: Principal, scope: Scope, receive: Receive, send: Send) -> Send:
        """Wrap `send` to check the token again, because it may expire or be revoked during a long poll."""
        refused = False

        async def checked_send(message: Message) -> None:
            nonlocal refused
            if message["type"] == "http.response.start" and message["status"] < HTTPStatus.BAD_REQUEST:
                try:
                    caller.check()
                except TriplemintError as error:
                    refused = True
                    await self._render_error(error)(scope, receive, send)
            if not refused:
                await send(message)

        return checked_send


def _charge(limiter: RateLimiter, key: str, whose: str) -> None:
    if not limiter.has_room(key):
        raise Busy(f"too many requests have come {whose}.", hint="wait a second, and try again.")
    limiter.spend(key)


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that first yields the body that was already read."""
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _unless_disconnected(answering: Awaitable[None], receive: Receive) -> None:
    """Stop waiting if the client disconnects. An abandoned long poll would hold memory outside every limit."""
    answer, disconnect = asyncio.ensure_future(answering), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([answer, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if answer.done():
            answer.result()
    finally:
        answer.cancel()
        disconnect.cancel()


class _TokenCheckedSocket:
    """Checks the token at each message. Once it is invalid, the route sees the client disconnect."""

    def __init__(self, caller: Principal, receive: Receive, send: Send) -> None:
        self._caller = caller
        self._receive = receive
        self._send = send
        self._closed = False

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] == "websocket.receive" and not await self._still_authorized():
            return {"type": "websocket.disconnect", "code": WS_1008_POLICY_VIOLATION}
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "websocket.send" and not await self._still_authorized():
            raise ConnectionAbortedError
        if not self._closed:
            await self._send(message)

    async def _still_authorized(self) -> bool:
        if not self._closed:
            try:
                self._caller.check()
            except TriplemintError:
                self._closed = True
                reason = "the token has expired or was revoked"
                await self._send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION, "reason": reason})
        return not self._closed
