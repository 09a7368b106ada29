"""The lifecycle of a computation at one engine: submit, run, record the result, withdraw or delete."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

import httpx

from triplemint.common.errors import (
    Busy,
    Cancelled,
    Conflict,
    NotFound,
    StoreDamaged,
    TriplemintError,
    from_info,
    quoted,
)
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.policy import require_allowed
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.common.rest.client import client_options
from triplemint.common.rest.transport import BulkTransport
from triplemint.common.runtime.logs import log_about
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.runtime.tasks import spawn
from triplemint.online.audit import chunk_store
from triplemint.online.audit.sections import Section
from triplemint.online.engine.metrics import EngineCounters
from triplemint.online.engine.record_updater import RecordUpdater
from triplemint.online.engine.result_store import Computation, ComputationRecord, Damaged, ResultStore
from triplemint.online.engine.runner import Runner
from triplemint.online.engine.secret_store import SecretStore
from triplemint.online.engine.secret_versions import require_creatable, require_loadable
from triplemint.online.engine.stock_client import ReservationClient
from triplemint.online.engine.submission import Submission
from triplemint.online.io.display import fraction_bits_of
from triplemint.online.io.results import structures_of

MAX_ACTIVE = 256

log = logging.getLogger(__name__)


class Joining(Protocol):
    """Knows which peers a computation still waits for, as a `Rendezvous` does."""

    @property
    def waiting_for(self) -> list[int]: ...


@dataclass
class _ActiveComputation:
    updater: RecordUpdater
    rendezvous: Joining
    task: asyncio.Task[None]

    @property
    def record(self) -> ComputationRecord:
        return self.updater.record


class Engine:
    """One party's engine. Use it inside `running`."""

    def __init__(self, folder: PartyFolder) -> None:
        self.folder = folder
        self.changes = ChangeNotifier()
        self.counters = EngineCounters(folder.peers)
        self._results = ResultStore(folder)
        self.mesh = Mesh(folder, "engine")
        options = client_options(folder.settings.url("node"), folder.token, folder.api_trust())
        self.node = httpx.AsyncClient(**options, transport=BulkTransport(options["verify"]))
        self.results, self.db = self._results, self._results.db
        self.secrets = SecretStore(self.db)
        self.runner = Runner(folder, self.mesh, self.node, self.secrets)
        # Other parts of the service add functions here, which refuse a submission by raising.
        self.submission_checks: list[Callable[[Submission], None]] = []
        self.name_checks: list[Callable[[str], None]] = []
        # The gates and input elements that each computation holds in memory, as `reserve_capacity` counts them.
        self.held: dict[str, tuple[int, int]] = {}
        self._active: dict[str, _ActiveComputation] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Listen for peers during the block. Computations that a crash or the block's end interrupts are failed."""
        stopped = interrupted("submit again.")
        with contextlib.closing(self._results):
            async with self.node, self.mesh.listening():
                for record in self._results.active():
                    self._fail(RecordUpdater(record, self._results), stopped)
                    self._release(record)
                try:
                    yield
                finally:
                    await asyncio.gather(*(self._stop(active, stopped) for active in self._active.values()))

    def is_retry(self, name: str, submission: Submission, idempotency_key: str | None) -> bool:
        """Return whether this submission was accepted before, or raise if its name is taken. Never reads the inputs."""
        if (earlier := self._find(name)) is None:
            return False
        if idempotency_key is not None and idempotency_key == earlier.idempotency_key:
            if earlier.terms != submission.terms:
                detail = f'this Idempotency-Key was used to submit "{name}" with another program or other options.'
                raise Conflict(detail, hint="use a new key for each new submission.")
            return True
        if self.is_taken(name):
            raise _name_taken(earlier.computation)
        return False

    def submit(self, name: str, submission: Submission, idempotency_key: str | None = None) -> None:
        """Record a submission and start it in the background, or raise if this party can tell that it cannot run."""
        require_allowed(self.folder, submission.spec)
        if self.is_retry(name, submission, idempotency_key):
            return
        self.require_free(name)
        self.require_runnable(name, submission)
        program = submission.program
        computation = Computation(
            **submission.spec.model_dump(),
            name=name,
            passive=PROTOCOL_INFO[submission.spec.protocol].passive,
            program=program.name,
            program_digest=program.digest.hex(),
            fraction_bits=fraction_bits_of(program.outputs),
            structures=structures_of(program.outputs),
            created_at=datetime.now(UTC),
        )
        record = ComputationRecord(computation=computation, idempotency_key=idempotency_key, terms=submission.terms)
        updater = RecordUpdater(record, self._results, program.stores)
        rendezvous = Rendezvous(self.mesh, f"computation/{name}")
        self.start(updater, rendezvous, lambda: self.runner.run(rendezvous, submission.run_spec(name), updater))

    def require_runnable(self, name: str, submission: Submission) -> None:
        """Raise if this party lacks the collections, the secrets or the memory that a submission needs."""
        for check in self.submission_checks:
            check(submission)
        self._check_secrets(name, submission)
        self.runner.memory.require_capacity(name, submission.cost.memory)

    def start(
        self, updater: RecordUpdater, joining: Joining, run: Callable[[], Awaitable[object]]
    ) -> asyncio.Task[None]:
        """Record a computation and call `run` in the background. The caller must ensure that its name is not taken."""
        self._results.add(updater.record)
        task = spawn(self._run(updater, run))
        self._active[updater.record.computation.name] = _ActiveComputation(updater, joining, task)
        return task

    def active_computations(self) -> list[Computation]:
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

    def transcript(self, name: str) -> Section:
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
        return [self._describe(record).model_copy(update={"fraction_bits": {}, "structures": {}}) for record in records]

    async def delete(self, name: str) -> Computation | Damaged:
        """Withdraw a computation that has not ended, or delete the record of one that has."""
        if name not in self._active:
            await chunk_store.delete(self._results.db, name)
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
        """Withdraw one submission, unless its inputs are already in use. Return None if it was never accepted."""
        record = self._find(name)
        if record is None or idempotency_key not in (None, record.idempotency_key):
            return None
        if (active := self._active.get(name)) and not active.updater.started:
            return await self._cancel(active)
        return self.get(name)

    def is_taken(self, name: str) -> bool:
        """Return whether a name is in use. A failure or a withdrawal frees it, unless outputs had been opened."""
        if (record := self._find(name)) is None:
            return False
        return record.computation.state not in ("failed", "cancelled") or self._results.outputs(name) is not None

    def require_free(self, name: str) -> None:
        """Raise unless a new computation may start under this name."""
        if (earlier := self._find(name)) and self.is_taken(name):
            raise _name_taken(earlier.computation)
        if len(self._active) >= MAX_ACTIVE:
            raise Busy(f"{MAX_ACTIVE} computations are waiting or running, which is the limit.", hint="withdraw some.")
        for check in self.name_checks:
            check(name)

    def _find(self, name: str) -> ComputationRecord | None:
        return self._active[name].record if name in self._active else self._results.find(name)

    def _describe(self, record: ComputationRecord) -> Computation:
        computation = record.computation
        now: dict[str, object]
        if active := self._active.get(computation.name):
            computation, now = active.record.computation, {"waiting_for": active.rendezvous.waiting_for}
            if progress := active.updater.progress:
                now |= {"progress": progress.fraction, "seconds_left": progress.seconds_left}
        else:
            now = {"unsaved": self._results.is_unsaved(computation.name)}
        if computation.state == "succeeded":
            now |= {"progress": 1.0, "seconds_left": None}
        return computation.model_copy(update=now)

    async def _cancel(self, active: _ActiveComputation) -> Computation:
        await self._stop(active, Cancelled("this party withdrew the computation.", party=self.folder.party))
        return active.record.computation

    async def _stop(self, active: _ActiveComputation, reason: TriplemintError) -> None:
        active.task.cancel()
        await asyncio.wait([active.task])
        if active.record.computation.active:
            self._fail(active.updater, reason)

    async def _run(self, updater: RecordUpdater, run: Callable[[], Awaitable[object]]) -> None:
        name = updater.record.computation.name
        log_about(computation=name)
        try:
            await run()
            self._end(updater.record)
        except TriplemintError as error:
            self._fail(updater, error)
        except Exception:
            self._fail(updater, internal_error("computation", name))

    def _check_secrets(self, computation: str, submission: Submission) -> None:
        program = submission.program
        self.secrets.require_room(program.stores)
        for name, layout in program.loads.items():
            if not any(name in active.updater.stores for active in self._active.values()):
                require_loadable(self.secrets, name, layout, submission.spec)
        for name in sorted(submission.creates):
            require_creatable(self.secrets, name, computation)

    def _fail(self, updater: RecordUpdater, error: TriplemintError) -> None:
        if names := self.secrets.in_doubt(updater.record.computation.name):
            error = from_info(error.info())
            error.facts["in_doubt"] = names
            error.hint = (
                f"ask the other parties. If it succeeded at any of them, {', '.join(map(quoted, names))} was stored; "
                "if at none, submit again. If it has outputs, save them and delete it first."
            )
        try:
            updater.failed(error)
        finally:
            self._end(updater.record)

    def _end(self, record: ComputationRecord) -> None:
        computation = record.computation
        self._active.pop(computation.name, None)
        self.changes.notify()
        self.counters.ended(computation)
        code, about = getattr(computation.error, "code", ""), {"computation": computation.name}
        log.info('computation "%s" %s %s', computation.name, computation.state, code, extra=about)

    def _release(self, record: ComputationRecord) -> None:
        if record.reservation:
            self.mesh.in_background(
                ReservationClient(self.node, record.reservation, record.computation.protocol).release()
            )


def interrupted(hint: str) -> TriplemintError:
    return TriplemintError("the engine was stopped before this ended.", hint=hint).with_code("interrupted")


def internal_error(kind: str, name: str) -> TriplemintError:
    """Log the exception that is being handled, and return an error that reveals nothing of it."""
    log.exception('%s "%s" failed unexpectedly', kind, name)
    return TriplemintError("the engine failed.", hint="its log has the cause.").with_code("internal")


def _name_taken(earlier: Computation) -> Conflict:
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
