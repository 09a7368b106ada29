"""Several strands of a protocol on one channel, so that one computes while the others' messages travel.

One strand runs at a time, in a rotation that is the same at every party. A channel's messages carry no strand's number.
They match because every strand keeps this rule: what is sent in one turn is received in the strand's next, and all
parties call `pass_turn` at the same steps, whether or not they have anything to send or receive there.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

# An asyncio lock serves its waiters in the order in which they came.
_baton: ContextVar[asyncio.Lock | None] = ContextVar("baton", default=None)


async def take_turns(strand: Callable[[], Awaitable[None]], count: int) -> None:
    """Run `count` calls of `strand`. One that fails keeps the baton, so that nothing more is sent."""
    baton = asyncio.Lock()

    async def run() -> None:
        _baton.set(baton)
        await baton.acquire()
        await strand()
        baton.release()

    tasks = [asyncio.create_task(run()) for _ in range(count)]
    try:
        # All are in line before the first starts, which could otherwise pass its turn to itself.
        async with baton:
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def pass_turn() -> None:
    """Let each other strand have a turn. Outside `take_turns` there is none."""
    if baton := _baton.get():
        baton.release()
        await baton.acquire()
