"""The life of a computation at one engine: wait for all, agree, reserve, run, remember."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx

from triplemint.common.calls import client_options
from triplemint.common.changes import Changes
from triplemint.common.errors import Busy, Cancelled, Conflict, NotFound, StoreDamaged, TriplemintError, from_info
from triplemint.common.folder import PartyFolder
from triplemint.common.gathering import Gathering
from triplemint.common.logs import log_about
from triplemint.common.mesh import Mesh
from triplemint.common.policy import require_allowed
from triplemint.common.protocols import TRAITS
from triplemint.common.tasks import spawn
from triplemint.online.display import fraction_bits_of
from triplemint.online.document import quoted
from triplemint.online.engine.metrics import EngineMeters
from triplemint.online.engine.recorder import Recorder
from triplemint.online.engine.results import Computation, Damaged, Record, Results
from triplemint.online.engine.runs import Runner
from triplemint.online.engine.secrets import Secrets
from triplemint.online.engine.submission import Submission
from triplemint.online.engine.supply import Supply
from triplemint.online.engine.versions import require_creatable, require_loadable

MAX_ACTIVE = 256

log = logging.getLogger(__name__)


@dataclass
class _Active:
    recorder: Recorder
    gathering: Gathering
    task: asyncio.Task[None]

    @property
    def record(self) -> Record:
        return self.recorder.record


class Engine:
    def __init__(self, folder: PartyFolder) -> None:
        self.folder = folder
        self.changes = Changes()
        self.meters = EngineMeters(folder.peers)
        self._results = Results(folder)
        self.mesh = Mesh(folder, "engine")
        self.node = httpx.AsyncClient(**client_options(folder.settings.url("node"), folder.token, folder.api_trust()))
        self.db = self._results.db
        self.secrets = Secrets(self.db)
        self.runner = Runner(folder, self.mesh, self.node, self.secrets)
        # Each may refuse a submission, by raising.
        self.checks: list[Callable[[Submission], None]] = []
        self._active: dict[str, _Active] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        stopped = TriplemintError("the engine was stopped meanwhile.", hint="submit again.").with_code("interrupted")
        with contextlib.closing(self._results):
            async with self.node, self.mesh.listening():
                for record in self._results.active():
                    self._fail(Recorder(record, self._results), stopped)
                    self._release(record)
                try:
                    yield
                finally:
                    await asyncio.gather(*(self._stop(active, stopped) for active in self._active.values()))

    def is_retry(self, name: str, submission: Submission, idempotency_key: str | None) -> bool:
        """Whether the engine has taken this submission before. Raises if the name is taken. Never reads the inputs."""
        if (earlier := self._find(name)) is None:
            return False
        if idempotency_key is not None and idempotency_key == earlier.idempotency_key:
            if earlier.terms != submission.terms:
                detail = f'this Idempotency-Key was used to submit "{name}" with another program or other options.'
                raise Conflict(detail, hint="use a new key for each new submission.")
            return True
        if self.is_taken(name):
            raise _taken(earlier.computation)
        return False

    def submit(self, name: str, submission: Submission, idempotency_key: str | None = None) -> None:
        require_allowed(self.folder, submission.grade)
        if self.is_retry(name, submission, idempotency_key):
            return
        if len(self._active) >= MAX_ACTIVE:
            raise Busy(f"{MAX_ACTIVE} computations are waiting or running, which is the limit.", hint="withdraw some.")
        for check in self.checks:
            check(submission)
        self._check_secrets(name, submission)
        self.runner.memory.require_capacity(name, submission.cost.memory)
        program = submission.program
        computation = Computation(
            **submission.grade.model_dump(),
            name=name,
            passive=TRAITS[submission.grade.protocol].passive,
            program=program.name,
            program_digest=program.digest.hex(),
            fraction_bits=fraction_bits_of(program.outputs),
            created_at=datetime.now(UTC),
        )
        record = Record(computation=computation, idempotency_key=idempotency_key, terms=submission.terms)
        self._results.add(record)
        recorder = Recorder(record, self._results, program.stores)
        gathering = Gathering(self.mesh, f"computation/{name}")
        self._active[name] = _Active(recorder, gathering, spawn(self._live(recorder, gathering, submission)))

    def under_way(self) -> list[Computation]:
        return [active.record.computation for active in self._active.values()]

    def is_active(self, name: str) -> bool:
        return name in self._active

    def get(self, name: str) -> Computation:
        record = self._find(name)
        if record is None:
            raise NotFound(
                f'there is no computation called "{name}".', hint="`triplemint computations list` shows all."
            )
        return self._describe(record).model_copy(update={"outputs": self._results.outputs(name)})

    def transcript(self, name: str) -> bytes:
        if (file := self._results.transcript(name)) is not None:
            return file
        computation = self.get(name)
        if computation.active:
            raise Conflict(f'"{name}" has not ended.', hint="a transcript is signed at the end; wait for that.")
        reason = "no party asked for one" if computation.state == "succeeded" else "it did not succeed"
        hint = "one cannot be made afterwards: run the program again with --transcript."
        raise NotFound(f'"{name}" has no transcript: {reason}.', hint=hint)

    def page(self, limit: int, before: str | None) -> list[Computation]:
        records = self._results.page(limit, before)
        return [self._describe(record).model_copy(update={"fraction_bits": {}}) for record in records]

    async def delete(self, name: str) -> Computation | Damaged:
        """Withdraw a computation that has not ended; forget one that has."""
        if active := self._active.get(name):
            return await self._cancel(active)
        computation: Computation | Damaged
        try:
            computation = self.get(name)
        except StoreDamaged:
            computation = Damaged(name=name)
        self._results.forget(name)
        return computation

    async def withdraw(self, name: str, idempotency_key: str | None) -> Computation | None:
        """Withdraw one submission, unless its inputs are already in use. None if the engine has not taken it."""
        record = self._find(name)
        if record is None or idempotency_key not in (None, record.idempotency_key):
            return None
        if (active := self._active.get(name)) and not active.recorder.started:
            return await self._cancel(active)
        return self.get(name)

    def is_taken(self, name: str) -> bool:
        """A name is free again after a failure or a withdrawal, unless a new run would replace opened outputs."""
        if (record := self._find(name)) is None:
            return False
        return record.computation.state not in ("failed", "cancelled") or self._results.outputs(name) is not None

    def _find(self, name: str) -> Record | None:
        return self._active[name].record if name in self._active else self._results.find(name)

    def _describe(self, record: Record) -> Computation:
        if active := self._active.get(record.computation.name):
            return active.record.computation.model_copy(update={"waiting_for": active.gathering.waiting_for})
        return record.computation.model_copy(update={"unsaved": self._results.is_unsaved(record.computation.name)})

    async def _cancel(self, active: _Active) -> Computation:
        await self._stop(active, Cancelled("this party withdrew the computation.", party=self.folder.party))
        return active.record.computation

    async def _stop(self, active: _Active, reason: TriplemintError) -> None:
        active.task.cancel()
        await asyncio.wait([active.task])
        if active.record.computation.active:
            self._fail(active.recorder, reason)

    async def _live(self, recorder: Recorder, gathering: Gathering, submission: Submission) -> None:
        name = recorder.record.computation.name
        log_about(computation=name)
        try:
            await self.runner.run(gathering, submission.task(name), recorder)
            self._end(recorder.record)
        except TriplemintError as error:
            self._fail(recorder, error)
        except Exception:
            log.exception('computation "%s" broke down', name)
            failure = TriplemintError("the engine failed.", hint="its log has the cause.").with_code("internal")
            self._fail(recorder, failure)

    def _check_secrets(self, computation: str, submission: Submission) -> None:
        program = submission.program
        self.secrets.require_room(program.stores)
        for name, layout in program.loads.items():
            if not any(name in active.recorder.stores for active in self._active.values()):
                require_loadable(self.secrets, name, layout, submission.grade)
        for name in sorted(submission.creates):
            require_creatable(self.secrets, name, computation)

    def _fail(self, recorder: Recorder, error: TriplemintError) -> None:
        if names := self.secrets.in_doubt(recorder.record.computation.name):
            error = from_info(error.info())
            error.facts["in_doubt"] = names
            error.hint = (
                f"ask the other parties. If it succeeded at any of them, {', '.join(map(quoted, names))} was stored; "
                "if at none, submit again. If it has outputs, save them and delete it first."
            )
        try:
            recorder.failed(error)
        finally:
            self._end(recorder.record)

    def _end(self, record: Record) -> None:
        computation = record.computation
        self._active.pop(computation.name, None)
        self.changes.notify()
        self.meters.ended(computation)
        code, about = getattr(computation.error, "code", ""), {"computation": computation.name}
        log.info('computation "%s" %s %s', computation.name, computation.state, code, extra=about)

    def _release(self, record: Record) -> None:
        if record.reservation:
            self.mesh.in_background(Supply(self.node, record.reservation, record.computation.protocol).release())


def _taken(earlier: Computation) -> Conflict:
    name, when = earlier.name, f"{earlier.ended_at or earlier.created_at:%Y-%m-%d at %H:%M:%S} UTC"
    if earlier.active:
        return Conflict(
            f'"{name}" was already submitted on {when}, and is {earlier.state}. This submission was not taken.',
            hint=f"follow the earlier one with `triplemint computations show {name} --wait`, "
            f"or withdraw it with `triplemint computations withdraw {name}`.",
        )
    if earlier.state != "succeeded":
        return Conflict(
            f'"{name}" ended early on {when}, after its outputs were opened. A new run under this name would replace '
            "them, so nothing was run now.",
            hint=f"save them with `triplemint computations show {name} --output {name}.json`, free the name with "
            f"`triplemint computations delete {name}`, and submit again.",
        )
    return Conflict(
        f'"{name}" already ran on {when}. Nothing was run now.',
        hint=f"see that result with `triplemint computations show {name}`. For a new run, choose a new name.",
    )
