"""Taking in submissions. A short program can be slow to compile and large to hold, so both are rationed."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel

from triplemint.common.errors import Busy, Cancelled
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.results import Computation, Damaged
from triplemint.online.engine.submission import Submission, read_submission

# Further submissions wait. These threads are not the ones on which running computations work.
MAX_COMPILING = 2
# Over all computations that wait or run. The largest that one program can be fits three times.
MAX_HELD_GATES = 5_000_000
MAX_HELD_INPUTS = 2**26
# A withdrawal can overtake its submission, so the latest ones are remembered.
MAX_EARLY_WITHDRAWALS = 1024


class _Load(NamedTuple):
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


class Intake:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(MAX_COMPILING, "intake")
        self._held: dict[str, _Load] = {}
        self._compiling: set[_Compiling] = set()
        self._withdrawals: deque[tuple[str, str]] = deque(maxlen=MAX_EARLY_WITHDRAWALS)

    async def submit(
        self,
        name: str,
        body: bytes,
        idempotency_key: str | None = None,
        client_has_left: Callable[[], Awaitable[bool]] = _never,
    ) -> None:
        """A client that left before the answer cannot know that it has consented, so its submission is dropped."""
        engine, folder, loop = self._engine, self._engine.folder, asyncio.get_running_loop()
        self._compiling.add(compiling := _Compiling(name))
        try:
            submission = await loop.run_in_executor(
                self._threads, read_submission, body, folder.party, len(folder.cluster)
            )
            abandoned = await client_has_left()
        finally:
            self._compiling.remove(compiling)
        if abandoned or compiling.withdrawn or (name, idempotency_key) in self._withdrawals:
            raise Cancelled(f'this submission of "{name}" was withdrawn.', hint="submit it anew, with a new key.")
        if not engine.is_retry(name, submission, idempotency_key):
            self._make_room(name, submission)
            engine.submit(name, submission, idempotency_key)

    async def withdraw(self, name: str, idempotency_key: str | None) -> Computation | Withdrawn:
        """Withdraw what has not started: with a key, only that one submission. No result is ever deleted."""
        if idempotency_key is None and self._stop_compiling(name):
            return Withdrawn(name=name)
        if computation := await self._engine.withdraw(name, idempotency_key):
            return computation
        if idempotency_key is None:
            return self._engine.get(name)
        self._withdrawals.append((name, idempotency_key))
        return Withdrawn(name=name)

    async def delete(self, name: str) -> Computation | Withdrawn | Damaged:
        """Withdraw whatever is submitted under a name, or forget its result."""
        return Withdrawn(name=name) if self._stop_compiling(name) else await self._engine.delete(name)

    def _stop_compiling(self, name: str) -> bool:
        """Withdraw the submissions that are still being compiled. True if there were some, and nothing else is left."""
        unfinished = [compiling for compiling in self._compiling if compiling.name == name and not compiling.withdrawn]
        for compiling in unfinished:
            compiling.withdrawn = True
        return bool(unfinished) and not self._engine.is_taken(name)

    def _make_room(self, name: str, submission: Submission) -> None:
        schedule = submission.program.schedule(submission.grade.security)
        held = {other: load for other, load in self._held.items() if self._engine.is_active(other)}
        held[name] = _Load(len(schedule.uses), sum(map(len, submission.inputs.entered.values())))
        total = _Load(*map(sum, zip(*held.values(), strict=True)))
        if total.gates > MAX_HELD_GATES or total.inputs > MAX_HELD_INPUTS:
            raise Busy(
                f"with this one, the computations that wait or run would hold more than {MAX_HELD_GATES:,} gates "
                f"or {MAX_HELD_INPUTS:,} elements of input.",
                hint="wait until some have ended, or withdraw some.",
            )
        self._held = held
