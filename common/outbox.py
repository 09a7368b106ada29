"""Sending that never makes the sender wait."""

import asyncio
from collections.abc import Awaitable, Callable

from websockets.exceptions import ConnectionClosed

from triplemint.common.tasks import spawn


class Outbox:
    """Frames for one socket, sent in order by a task of their own. It holds no more than the protocol sends.

    A frame that has none before it is first given to `send_now`, which says whether it could take it.
    """

    def __init__(
        self, send: Callable[[bytes], Awaitable[None]], send_now: Callable[[bytes], bool] = lambda frame: False
    ) -> None:
        self._send_now = send_now
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.waiting_bytes = 0
        self._task = spawn(self._pump(send))

    def put(self, frame: bytes) -> None:
        if not self.waiting_bytes and self._send_now(frame):
            return
        self.waiting_bytes += len(frame)
        self._frames.put_nowait(frame)

    async def close(self, patience: float) -> None:
        """Send what is left, for at most `patience` seconds."""
        self._frames.put_nowait(None)
        try:
            await asyncio.wait([self._task], timeout=patience)
        finally:
            self._task.cancel()

    async def _pump(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        try:
            while (frame := await self._frames.get()) is not None:
                await send(frame)
                self.waiting_bytes -= len(frame)
        except ConnectionClosed:
            # Whoever reads from the socket reports its loss.
            return
