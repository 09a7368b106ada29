"""Background tasks whose failures are logged.

asyncio reports the exception of a task that nobody awaits only when the task is garbage collected, which never happens
while something still refers to it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0

log = logging.getLogger(__name__)


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Start a task whose result nobody awaits. If it fails, log that at once. The caller must keep the task."""
    task = asyncio.create_task(work)
    task.add_done_callback(_log_failure)
    return task


async def keep_running(what: str, loop: Callable[[], Awaitable[None]]) -> None:
    """Run an endless loop of a service. If it fails, log the failure and start it again after a growing pause."""
    pause = FIRST_PAUSE
    while True:
        try:
            return await loop()
        except Exception:
            log.exception("%s failed, and restarts in %g s", what, pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (problem := task.exception()):
        log.error("the background task %s failed", task.get_coro(), exc_info=problem)
