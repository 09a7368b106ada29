"""Taking in submissions. A short program can be slow to compile and large to hold, so both are rationed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from triplemint.common.errors import Busy
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.submission import Submission, read_submission

# Further submissions wait. These threads are not the ones on which running computations work.
MAX_COMPILING = 2
# Over all computations that wait or run. The largest that one program can be fits three times.
MAX_HELD_GATES = 5_000_000
MAX_HELD_INPUTS = 2**26


class _Load(NamedTuple):
    gates: int
    inputs: int


class Intake:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(MAX_COMPILING, "intake")
        self._held: dict[str, _Load] = {}

    async def submit(self, name: str, body: bytes) -> None:
        engine, folder = self._engine, self._engine.folder
        loop = asyncio.get_running_loop()
        submission = await loop.run_in_executor(self._threads, read_submission, body, folder.party, len(folder.cluster))
        if not engine.is_active(name):
            self._make_room(name, submission)
        engine.submit(name, submission)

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
