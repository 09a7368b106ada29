"""Several tasks of one protocol on one channel, so that one task computes while the messages of the others travel.

One task runs at a time, in a rotation that is the same at every party. Messages carry no task number. They still reach
the right task, because whatever is sent in one turn is received in that task's next turn, and all parties yield at the
same steps, whether or not they have anything to send or receive there.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar

from triplemint.common.algebra.field import Vector
from triplemint.common.mpc.collectives import gather, same, scatter
from triplemint.common.mpc.session import ProtocolSession

# An asyncio lock serves its waiters in the order in which they came.
_turn_lock: ContextVar[asyncio.Lock | None] = ContextVar("turn_lock", default=None)


async def take_turns(work: Callable[[], Awaitable[None]], count: int) -> None:
    """Run `count` calls of `work` in rotation. A call that fails keeps the lock, so that nothing more is sent."""
    lock = asyncio.Lock()

    async def run() -> None:
        _turn_lock.set(lock)
        await lock.acquire()
        await work()
        lock.release()

    tasks = [asyncio.create_task(run()) for _ in range(count)]
    try:
        # All tasks must be queued before the first starts, or it could pass its turn to itself.
        async with lock:
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def pass_turn() -> None:
    """Let every other task have a turn. Does nothing outside `take_turns`."""
    if lock := _turn_lock.get():
        lock.release()
        await lock.acquire()


async def send_to_each(session: ProtocolSession, kind: str, vectors: Mapping[int, Vector]) -> list[Vector]:
    """Send every party in `vectors` its vector, and pass the turn. All parties must name the same receivers.

    Returns what all parties sent to this one, in party order, or nothing if this party is not a receiver.
    """
    await scatter(session, kind, vectors)
    await pass_turn()
    if (own := vectors.get(session.party)) is None:
        return []
    received = await gather(session, kind, same(session.peers, len(own))) | {session.party: own}
    return [received[party] for party in session.parties]


async def send_to_all(session: ProtocolSession, kind: str, own: Vector) -> list[Vector]:
    """Send one vector to all parties. This is not a broadcast: a corrupt party may send each peer a different one."""
    return await send_to_each(session, kind, dict.fromkeys(session.parties, own))
