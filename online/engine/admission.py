"""Admits submissions. A short program can be slow to compile and large to hold, so both are limited."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel

from triplemint.common.errors import Busy, Cancelled
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.result_store import Computation, Damaged
from triplemint.online.engine.submission import Submission, read_submission

# Further submissions wait. Compilation has its own threads, apart from those of running computations.
MAX_COMPILING = 2
# Totals over all waiting and running computations. The largest allowed program fits three times.
MAX_HELD_GATES = 5_000_000
MAX_HELD_INPUTS = 2**26
# A withdrawal can overtake its submission, so the latest ones are remembered.
MAX_EARLY_WITHDRAWALS = 1024


class _Footprint(NamedTuple):
    gates: int
    inputs: int


@dataclass(eq=False)
class _Compiling:
    name: str
    withdrawn: bool = False


class Withdrawn(BaseModel):
    """A submission of which the engine has no record: it was not yet compiled, or its record was deleted."""

    name: str
    state: Literal["cancelled"] = "cancelled"


async def _never() -> bool:
    return False


class Admission:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(MAX_COMPILING, "compile")
        self._compiling: set[_Compiling] = set()
        self._withdrawals: deque[tuple[str, str]] = deque(maxlen=MAX_EARLY_WITHDRAWALS)

    async def submit(
        self,
        name: str,
        body: bytes,
        idempotency_key: str | None = None,
        client_has_left: Callable[[], Awaitable[bool]] = _never,
    ) -> None:
        """Compile a submission and hand it to the engine.

        It is dropped if the client has disconnected, because that client cannot know that it has consented.
        """
        engine, folder, loop = self._engine, self._engine.folder, asyncio.get_running_loop()
        self._compiling.add(compiling := _Compiling(name))
        try:
            submission = await loop.run_in_executor(
                self._threads, read_submission, body, folder.party, len(folder.cluster), folder.cluster.names
            )
            abandoned = await client_has_left()
        finally:
            self._compiling.remove(compiling)
        if abandoned or compiling.withdrawn or (name, idempotency_key) in self._withdrawals:
            raise Cancelled(f'this submission of "{name}" was withdrawn.', hint="submit it anew, with a new key.")
        if not engine.is_retry(name, submission, idempotency_key):
            reserve_capacity(engine, name, submission)
            engine.submit(name, submission, idempotency_key)

    async def withdraw(self, name: str, idempotency_key: str | None) -> Computation | Withdrawn:
        """Withdraw a computation that has not started, or with a key only that submission. Never deletes a result."""
        if idempotency_key is None and self._stop_compiling(name):
            return Withdrawn(name=name)
        if computation := await self._engine.withdraw(name, idempotency_key):
            return computation
        if idempotency_key is None:
            return self._engine.get(name)
        self._withdrawals.append((name, idempotency_key))
        return Withdrawn(name=name)

    async def delete(self, name: str) -> Computation | Withdrawn | Damaged:
        """Withdraw whatever is submitted under a name, or delete its result."""
        return Withdrawn(name=name) if self._stop_compiling(name) else await self._engine.delete(name)

    def _stop_compiling(self, name: str) -> bool:
        """Withdraw submissions that are still compiling. Return whether there were some and the name is now free."""
        unfinished = [compiling for compiling in self._compiling if compiling.name == name and not compiling.withdrawn]
        for compiling in unfinished:
            compiling.withdrawn = True
        return bool(unfinished) and not self._engine.is_taken(name)


def reserve_capacity(engine: Engine, name: str, submission: Submission) -> None:
    """Count a submission towards the limits until its computation ends, or raise `Busy`."""
    schedule = submission.program.schedule(submission.spec.security)
    held = {other: load for other, load in engine.held.items() if engine.is_active(other)}
    held[name] = _Footprint(len(schedule.uses), sum(map(len, submission.inputs.encoded.values())))
    total = _Footprint(*map(sum, zip(*held.values(), strict=True)))
    if total.gates > MAX_HELD_GATES or total.inputs > MAX_HELD_INPUTS:
        raise Busy(
            f"with this one, the computations that wait or run would hold more than {MAX_HELD_GATES:,} gates "
            f"or {MAX_HELD_INPUTS:,} elements of input.",
            hint="wait until some have ended, or withdraw some.",
        )
    engine.held = held
