"""The life of a computation at one engine: wait for all, agree, reserve, run, remember."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx

from triplemint.common.calls import client_options
from triplemint.common.changes import Changes
from triplemint.common.errors import Busy, Cancelled, Conflict, NotFound, TriplemintError, from_info
from triplemint.common.folder import PartyFolder
from triplemint.common.gathering import Gathering
from triplemint.common.logs import log_about
from triplemint.common.mesh import Mesh
from triplemint.common.policy import require_allowed
from triplemint.common.protocols import TRAITS
from triplemint.online.audit.transcript import Transcript
from triplemint.online.display import fraction_bits_of
from triplemint.online.document import quoted
from triplemint.online.engine.agreement import Wish
from triplemint.online.engine.metrics import EngineMeters
from triplemint.online.engine.results import Computation, Record, Results, Stats, TranscriptInfo
from triplemint.online.engine.runs import Observer, Runner
from triplemint.online.engine.secrets import Secrets
from triplemint.online.engine.submission import Submission
from triplemint.online.engine.supply import Supply
from triplemint.online.engine.versions import SecretReport, require_loadable
from triplemint.online.interpreter import Outcome

MAX_ACTIVE = 256

log = logging.getLogger(__name__)


@dataclass
class _Active:
    record: Record
    gathering: Gathering
    task: asyncio.Task[None]
    stores: Collection[str]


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
                    self._fail(record, stopped)
                    self._release(record)
                try:
                    yield
                finally:
                    await asyncio.gather(*(self._stop(active, stopped) for active in self._active.values()))

    def submit(self, name: str, submission: Submission) -> None:
        require_allowed(self.folder, submission.grade)
        earlier = self._find(name)
        if earlier and earlier.computation.state not in ("failed", "cancelled"):
            if earlier.fingerprint == submission.fingerprint:
                _require_same_wish(earlier, submission.wish)
                return
            raise Conflict(
                f'"{name}" was already submitted, with another program or other inputs.',
                hint=f"choose a new name, or free this one with `triplemint computations delete {name}`.",
            )
        if len(self._active) >= MAX_ACTIVE:
            raise Busy(f"{MAX_ACTIVE} computations are waiting or running, which is the limit.", hint="withdraw some.")
        for check in (*self.checks, self._check_secrets):
            check(submission)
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
        record = Record(computation=computation, fingerprint=submission.fingerprint, wish=submission.wish)
        self._results.add(record)
        gathering = Gathering(self.mesh, f"computation/{name}")
        task = asyncio.create_task(self._live(record, gathering, submission))
        self._active[name] = _Active(record, gathering, task, program.stores)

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

    async def delete(self, name: str) -> Computation:
        """Withdraw a computation that has not ended; forget one that has."""
        if active := self._active.get(name):
            await self._stop(active, Cancelled("this party withdrew the computation.", party=self.folder.party))
            return active.record.computation
        computation = self.get(name)
        self._results.forget(name)
        return computation

    def _find(self, name: str) -> Record | None:
        return self._active[name].record if name in self._active else self._results.find(name)

    def _describe(self, record: Record) -> Computation:
        if active := self._active.get(record.computation.name):
            return active.record.computation.model_copy(update={"waiting_for": active.gathering.waiting_for})
        return record.computation

    async def _stop(self, active: _Active, reason: TriplemintError) -> None:
        active.task.cancel()
        await asyncio.wait([active.task])
        if active.record.computation.active:
            self._fail(active.record, reason)

    async def _live(self, record: Record, gathering: Gathering, submission: Submission) -> None:
        log_about(computation=record.computation.name)
        try:
            task = submission.task(record.computation.name)
            await self.runner.run(gathering, task, _Recorder(record, self._results))
            self._end(record)
        except TriplemintError as error:
            self._fail(record, error)
        except Exception:
            log.exception('computation "%s" broke down', record.computation.name)
            self._fail(
                record, TriplemintError("the engine failed.", hint="its log has the cause.").with_code("internal")
            )

    def _check_secrets(self, submission: Submission) -> None:
        program = submission.program
        self.secrets.require_room(program.stores)
        for name, layout in program.loads.items():
            if not any(name in active.stores for active in self._active.values()):
                require_loadable(self.secrets, name, layout, submission.grade.protocol)

    def _fail(self, record: Record, error: TriplemintError) -> None:
        if names := self.secrets.in_doubt(record.computation.name):
            error = from_info(error.info())
            error.facts["in_doubt"] = names
            error.hint = (
                f"ask the other parties. If it succeeded at any of them, {', '.join(map(quoted, names))} was stored; "
                "if at none, submit again."
            )
        record.change(state="cancelled" if isinstance(error, Cancelled) else "failed", error=error.info())
        self._end(record)
        self._results.note_failure(record)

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


def _require_same_wish(earlier: Record, wish: Wish) -> None:
    """The same submission again is harmless, unless it has a new wish that has not come true anyway."""
    computation, name = earlier.computation, earlier.computation.name
    if wish in (Wish.NONE, earlier.wish):
        return
    if computation.active:
        hint = f"withdraw it with `triplemint computations delete {name}`, and submit again."
        raise Conflict(f'"{name}" was already submitted, with another word on a transcript.', hint=hint)
    if wish == Wish.ASK and not computation.transcript:
        hint = "one cannot be made afterwards: have all parties run it again under a new name."
        raise Conflict(f'"{name}" has already run, without a transcript.', hint=hint)
    if wish == Wish.REFUSE and computation.transcript:
        raise Conflict(f'"{name}" has already run, and its transcript is signed.', hint="choose a new name.")


@dataclass
class _Recorder(Observer):
    record: Record
    results: Results

    def agreed(self, report: SecretReport) -> None:
        self.record.change(secrets=report)
        self.results.update(self.record)

    def reserving(self, reservation: str) -> None:
        self.record.reservation = reservation
        self.results.update(self.record)

    def running(self) -> None:
        self.record.change(state="running")

    def transcribed(self, transcript: Transcript, asked_by: list[int]) -> None:
        file = transcript.to_bytes()
        self.results.keep_transcript(self.record.computation.name, file)
        self.record.change(
            transcript=TranscriptInfo(digest=transcript.digest.hex(), bytes=len(file), asked_by=asked_by)
        )

    def succeeded(self, outcome: Outcome, stats: Stats) -> None:
        self.record.change(
            state="succeeded", stats=stats, cheaters=outcome.cheaters, zeroed_inputs=outcome.zeroed_inputs
        )
        self.results.update(self.record, outcome.outputs)
