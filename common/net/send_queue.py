"""A queue in front of a socket, so that sending never blocks."""

import asyncio
from collections.abc import Awaitable, Callable

from websockets.exceptions import ConnectionClosed

from triplemint.common.runtime.tasks import spawn


class SendQueue:
    """Frames for one socket, sent in order by a background task. It is unbounded, so the protocol must bound it."""

    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._frames: asyncio.Queue[bytes] = asyncio.Queue()
        self._task = spawn(self._pump(send))

    def put(self, frame: bytes) -> None:
        self._frames.put_nowait(frame)

    def close(self) -> None:
        """Stop sending, and drop the frames that are still queued."""
        self._task.cancel()

    async def _pump(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        try:
            while True:
                await send(await self._frames.get())
        except ConnectionClosed:
            # Whoever reads from the socket reports its loss.
            return
