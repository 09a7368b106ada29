"""Read request bodies within limits on their size, their duration and the number of large ones at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from triplemint.common.errors import InvalidInput, TooLarge

# A body may take BODY_SECONDS, plus one second for every SLOWEST_BYTES_A_SECOND bytes received.
BODY_SECONDS = 30.0
SLOWEST_BYTES_A_SECOND = 16_384
# Further large bodies wait, unread, until one of these requests has been answered.
MAX_LARGE_BODIES = 4
LARGE_BODY = 1 << 20


class TooSlow(InvalidInput):
    code = "too_slow"
    status = 408


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body is over the limit of {limit:,} bytes.", hint="send less in one request.")


class BodyReader:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._large = asyncio.Semaphore(MAX_LARGE_BODIES)

    @contextlib.asynccontextmanager
    async def read(self, content_length: int, receive: Receive) -> AsyncIterator[bytes]:
        """Yield the complete body. Raises `ClientDisconnect` if the client leaves, so a partial body is never used."""
        require_size(content_length, self._limit)
        body = bytearray()
        more = await self._read(receive, body, LARGE_BODY)
        async with self._large if len(body) > LARGE_BODY else contextlib.nullcontext():
            if more:
                await self._read(receive, body, self._limit)
            data = bytes(body)
            del body
            yield data

    async def _read(self, receive: Receive, body: bytearray, enough: int) -> bool:
        """Append to `body` until it is complete or longer than `enough`. Return whether more is to come."""
        deadline, more = asyncio.get_running_loop().time() + BODY_SECONDS, True
        try:
            while more and len(body) <= enough:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
                if message["type"] != "http.request":
                    raise ClientDisconnect
                part, more = message.get("body", b""), message.get("more_body", False)
                require_size(len(body) + len(part), self._limit)
                body += part
                deadline += len(part) / SLOWEST_BYTES_A_SECOND
        except TimeoutError:
            hint = f"send it without pauses, at {SLOWEST_BYTES_A_SECOND:,} bytes a second or more."
            raise TooSlow("the body did not arrive in time.", hint=hint) from None
        return more
