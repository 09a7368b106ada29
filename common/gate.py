"""What every request to a node or an engine passes first: its token is checked before its body is read."""

from collections.abc import Callable
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triplemint.common.access import GUARDED_PATHS, Caller, needed_scopes
from triplemint.common.errors import TooLarge, TriplemintError
from triplemint.common.identity import Service
from triplemint.common.tokens import Tokens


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
        self._max_body = max_body
        self._refusal = refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not scope["path"].startswith(GUARDED_PATHS):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        # An HTTP client can send any word as its method, and must not get a websocket's rule by that.
        method = "WEBSOCKET" if scope["type"] == "websocket" else scope["method"].replace("WEBSOCKET", "OTHER")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        needs = needed_scopes(self._service, method, scope["path"])
        scope["triplemint.caller"] = caller = Caller(self._tokens, token if scheme.lower() == "bearer" else "", needs)
        try:
            caller.check()
            if scope["type"] == "http":
                receive = await self._buffered(int(headers.get("content-length", 0)), receive)
                # The sender of a body can take as long as it likes.
                caller.check()
        except TriplemintError as error:
            return await self._refusal(error)(scope, receive, send)
        if scope["type"] == "websocket":
            socket = _WatchedSocket(caller, receive, send)
            return await self._app(scope, socket.receive, socket.send)
        return await self._app(scope, receive, self._watched(caller, scope, receive, send) if method == "GET" else send)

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

    async def _buffered(self, announced: int, receive: Receive) -> Receive:
        messages: list[Message] = []
        size = 0
        while max(announced, size) <= self._max_body:
            if messages and not messages[-1].get("more_body"):
                messages.reverse()

                async def replay() -> Message:
                    return messages.pop() if messages else await receive()

                return replay
            messages.append(await receive())
            size += len(messages[-1].get("body", b""))
        raise TooLarge(f"the body is over the limit of {self._max_body:,} bytes.", hint="send less in one request.")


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
