"""The engine's end of a client's connection. It queues incoming steps and sends their answers in order."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from triplemint.online.live.limits import MAX_BYTES_AHEAD, MAX_STEPS_AHEAD
from triplemint.online.live.steps import OK, Answer

_OK = json.dumps(OK)


class ClientConnection:
    """`unanswered` counts the steps that have arrived and have no answer yet. `activity` is set on each arrival."""

    def __init__(self, send: Callable[[str], Awaitable[None]]) -> None:
        # The `start` step has been read and is not answered yet.
        self.unanswered = 1
        self.activity = asyncio.Event()
        self._send = send
        self._waiting: deque[str] = deque()
        self._bytes = 0
        self._room = asyncio.Event()

    async def put(self, text: str) -> None:
        """Queue a step, and wait until there is room for another."""
        self._waiting.append(text)
        self._bytes += len(text)
        self.unanswered += 1
        self.activity.set()
        while len(self._waiting) >= MAX_STEPS_AHEAD or self._bytes >= MAX_BYTES_AHEAD:
            self._room.clear()
            await self._room.wait()

    def take(self) -> str | None:
        """Return the next step, or None if none is waiting."""
        if not self._waiting:
            self.activity.clear()
            return None
        self._bytes -= len(self._waiting[0])
        self._room.set()
        return self._waiting.popleft()

    async def answer(self, answers: Iterable[Answer]) -> None:
        for answer in answers:
            await self._send(_OK if answer is OK else json.dumps(answer))
            self.unanswered -= 1
