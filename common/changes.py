"""Waiting for a service's state to reach some condition."""

import asyncio
import contextlib
from collections.abc import Callable


class Changes:
    """Whoever changes the state calls `notify`. `count` tells a waiter whether it has missed anything."""

    def __init__(self) -> None:
        self.count = 0
        self._event = asyncio.Event()

    def notify(self) -> None:
        self.count += 1
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._event.wait()
        return condition()

    async def since(self, count: int, timeout: float) -> None:
        await self.until(lambda: self.count != count, timeout)
