"""What every request to a node or an engine passes first: its token and its rate are checked before its body is read.

A token's requests count against that token alone, and all others against their address. So nothing that strangers do
uses up the allowance of one who has a token.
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

from triplemint.common.access import GUARDED_PATHS, Caller, needed_scopes
from triplemint.common.bodies import Bodies, TooSlow
from triplemint.common.connections import Connection
from triplemint.common.errors import Busy, TriplemintError, Unauthorized, Unavailable
from triplemint.common.identity import Service
from triplemint.common.rates import Allowances, subscriber
from triplemint.common.tokens import Tokens

# Requests a second, and at once.
TOKEN_RATE, TOKEN_BURST = 1000, 10_000
STRANGER_RATE, STRANGER_BURST = 100, 1000


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        tokens: Tokens,
        max_body: int,
        refusal: Callable[[TriplemintError], Response],
    ) -> None:
        self._app = app
        self._service = service
        self._tokens = tokens
        self._bodies = Bodies(max_body)
        self._refusal = refusal
        self._holders = Allowances(TOKEN_RATE, TOKEN_BURST)
        self._strangers = Allowances(STRANGER_RATE, STRANGER_BURST)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection | None = scope.get("state", {}).get("connection")
        if connection:
            connection.heard()
        if scope["type"] == "lifespan" or not scope["path"].startswith(GUARDED_PATHS):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        # An HTTP client can send any word as its method, and must not get a websocket's rule by that.
        method = "WEBSOCKET" if scope["type"] == "websocket" else scope["method"].replace("WEBSOCKET", "OTHER")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        needs = needed_scopes(self._service, method, scope["path"])
        caller = Caller(self._tokens, token if scheme.lower() == "bearer" else "", needs, connection)
        scope["triplemint.caller"] = caller
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._admit(caller, scope)
                if scope["type"] == "http":
                    length = int(headers.get("content-length", 0))
                    body = await stack.enter_async_context(self._bodies.whole(length, receive))
                    # The token may have ended while the body came.
                    caller.check()
            except ClientDisconnect:
                return None
            except TriplemintError as error:
                response = self._refusal(error)
                if isinstance(error, TooSlow):
                    response.headers["Connection"] = "close"
                return await response(scope, receive, send)
            if scope["type"] == "websocket":
                socket = _WatchedSocket(caller, receive, send)
                return await self._app(scope, socket.receive, socket.send)
            send = self._watched(caller, scope, receive, send) if method == "GET" else send
            if method in ("GET", "PUT") and scope["query_string"]:
                return await self._hold(scope, body, receive, send)
            return await self._app(scope, _replaying(body, receive), send)

    async def _hold(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """For a request that may wait. A server that stops cancels it, and would answer with a bare 500."""
        begun = False

        async def noted(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await _while_wanted(self._app(scope, _replaying(body, receive), noted), receive)
        except asyncio.CancelledError:
            if begun:
                raise
            stopping = Unavailable(f"this party's {self._service} is stopping.", hint="ask again once it is back.")
            await self._refusal(stopping)(scope, receive, send)

    def _admit(self, caller: Caller, scope: Scope) -> None:
        try:
            caller.introduce()
        except Unauthorized:
            _count(self._strangers, subscriber((scope.get("client") or [""])[0]), "without a valid token")
        else:
            # The engine draws stock with the folder's token, and a refusal would fail a computation.
            if not self._tokens.is_own(caller.token):
                _count(self._holders, caller.holder, "with this token")
        caller.check()

    def _watched(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> Send:
        """An answer can be held for an hour, and must not go to a token that has ended meanwhile."""
        refused = False

        async def watched(message: Message) -> None:
            nonlocal refused
            if message["type"] == "http.response.start" and message["status"] < HTTPStatus.BAD_REQUEST:
                try:
                    caller.check()
                except TriplemintError as error:
                    refused = True
                    await self._refusal(error)(scope, receive, send)
            if not refused:
                await send(message)

        return watched


def _count(allowances: Allowances, key: str, whose: str) -> None:
    if not allowances.has_room(key):
        raise Busy(f"too many requests have come {whose}.", hint="wait a second, and try again.")
    allowances.spend(key)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _while_wanted(answering: Awaitable[None], receive: Receive) -> None:
    """An answer that is held for a client who has left would take up room for an hour, and count against no limit."""
    answer, departure = asyncio.ensure_future(answering), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([answer, departure], return_when=asyncio.FIRST_COMPLETED)
        if answer.done():
            answer.result()
    finally:
        answer.cancel()
        departure.cancel()


class _WatchedSocket:
    """Once its token has ended, no message passes either way. To its route, the client seems to have left."""

    def __init__(self, caller: Caller, receive: Receive, send: Send) -> None:
        self._caller = caller
        self._receive = receive
        self._send = send
        self._cut = False

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] == "websocket.receive" and not await self._admitted():
            return {"type": "websocket.disconnect", "code": WS_1008_POLICY_VIOLATION}
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "websocket.send" and not await self._admitted():
            raise ConnectionAbortedError
        if not self._cut:
            await self._send(message)

    async def _admitted(self) -> bool:
        if not self._cut:
            try:
                self._caller.check()
            except TriplemintError:
                self._cut = True
                reason = "the token has expired or was revoked"
                await self._send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION, "reason": reason})
        return not self._cut
