"""Waiting for a service's state to reach some condition."""

import asyncio
import contextlib
from collections.abc import Callable


class ChangeNotifier:
    """A condition variable. Whoever changes the state must call `notify`, which also increments `count`."""

    def __init__(self) -> None:
        self.count = 0
        self._event = asyncio.Event()

    def notify(self) -> None:
        self.count += 1
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        """Wait until `condition()` holds or `timeout` seconds have passed. Return whether it holds."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._event.wait()
        return condition()

    async def since(self, count: int, timeout: float) -> None:
        """Wait until there has been a change since `count` was read, or `timeout` seconds have passed."""
        await self.until(lambda: self.count != count, timeout)
