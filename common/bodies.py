"""Reading a request's body: within a size and a time, and only a few large ones at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from triplemint.common.errors import InvalidInput, TooLarge

# A body has so many seconds, and one more for each so many bytes that have come.
BODY_SECONDS = 30.0
SLOWEST_BYTES_A_SECOND = 16_384
# Further ones wait, unread, until one of these has been answered.
MAX_LARGE_BODIES = 4
LARGE_BODY = 1 << 20


class TooSlow(InvalidInput):
    code = "too_slow"
    status = 408


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body is over the limit of {limit:,} bytes.", hint="send less in one request.")


class Bodies:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._large = asyncio.Semaphore(MAX_LARGE_BODIES)

    @contextlib.asynccontextmanager
    async def whole(self, announced: int, receive: Receive) -> AsyncIterator[bytes]:
        """Raises `ClientDisconnect` if the client leaves first: the part that came must not pass for a request."""
        require_size(announced, self._limit)
        body = bytearray()
        more = await self._read(receive, body, LARGE_BODY)
        async with self._large if len(body) > LARGE_BODY else contextlib.nullcontext():
            if more:
                await self._read(receive, body, self._limit)
            data = bytes(body)
            del body
            yield data

    async def _read(self, receive: Receive, body: bytearray, enough: int) -> bool:
        """Until the body ends or is longer than `enough`. Returns whether there is more."""
        due, more = asyncio.get_running_loop().time() + BODY_SECONDS, True
        try:
            while more and len(body) <= enough:
                async with asyncio.timeout_at(due):
                    message = await receive()
                if message["type"] != "http.request":
                    raise ClientDisconnect
                part, more = message.get("body", b""), message.get("more_body", False)
                require_size(len(body) + len(part), self._limit)
                body += part
                due += len(part) / SLOWEST_BYTES_A_SECOND
        except TimeoutError:
            hint = f"send it without pauses, at {SLOWEST_BYTES_A_SECOND:,} bytes a second or more."
            raise TooSlow("the body did not arrive in time.", hint=hint) from None
        return more
