"""The life of a computation at one engine: wait for all, agree, reserve, run, remember."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import httpx

from triplemint.common.calls import client_options
from triplemint.common.changes import Changes
from triplemint.common.channel import FrameChannel
from triplemint.common.errors import Busy, Cancelled, Conflict, NotFound, PeerUnreachable, TriplemintError
from triplemint.common.folder import PartyFolder
from triplemint.common.gathering import Gathering
from triplemint.common.mesh import Mesh
from triplemint.common.protocols import TRAITS
from triplemint.common.stock import ReservationRequest
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Notary
from triplemint.online.engine.agreement import agree_on_program, agree_on_stock
from triplemint.online.engine.results import Computation, Record, Results, Stats
from triplemint.online.engine.submission import Submission
from triplemint.online.engine.supply import Supply
from triplemint.online.interpreter import Outcome, execute

MAX_ACTIVE = 256
# Room in a peer's backlog for the agreement, which comes before the program's own traffic.
_AGREEMENT_BYTES = 65_536
_OWN_VERDICT_SECONDS = 10.0

log = logging.getLogger(__name__)


@dataclass
class _Active:
    record: Record
    gathering: Gathering
    task: asyncio.Task[None]


class Engine:
    def __init__(self, folder: PartyFolder) -> None:
        self.folder = folder
        self.changes = Changes()
        self._results = Results(folder)
        self._mesh = Mesh(folder, "engine")
        self._node = httpx.AsyncClient(**client_options(folder.settings.url("node"), folder.token, folder.api_trust()))
        self._active: dict[str, _Active] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        stopped = TriplemintError("the engine was stopped meanwhile.", hint="submit again.").with_code("interrupted")
        with contextlib.closing(self._results):
            async with self._node, self._mesh.listening():
                for record in self._results.active():
                    self._fail(record, stopped)
                    self._release(record)
                try:
                    yield
                finally:
                    await asyncio.gather(*(self._stop(active, stopped) for active in self._active.values()))

    def submit(self, name: str, submission: Submission) -> None:
        earlier = self._find(name)
        if earlier and earlier.computation.state not in ("failed", "cancelled"):
            if earlier.fingerprint == submission.fingerprint:
                return
            raise Conflict(
                f'"{name}" was already submitted, with another program or other inputs.',
                hint=f"choose a new name, or free this one with `triplemint computations delete {name}`.",
            )
        if len(self._active) >= MAX_ACTIVE:
            raise Busy(f"{MAX_ACTIVE} computations are waiting or running, which is the limit.", hint="withdraw some.")
        program = submission.program
        computation = Computation(
            **submission.grade.model_dump(),
            name=name,
            passive=TRAITS[submission.grade.protocol].passive,
            program=program.name,
            program_digest=program.digest.hex(),
            created_at=datetime.now(UTC),
        )
        record = Record(computation=computation, fingerprint=submission.fingerprint)
        self._results.add(record)
        gathering = Gathering(self._mesh, f"computation/{name}")
        self._active[name] = _Active(record, gathering, asyncio.create_task(self._live(record, gathering, submission)))

    def is_active(self, name: str) -> bool:
        return name in self._active

    def get(self, name: str) -> Computation:
        record = self._find(name)
        if record is None:
            raise NotFound(
                f'there is no computation called "{name}".', hint="`triplemint computations list` shows all."
            )
        return self._describe(record).model_copy(update={"outputs": self._results.outputs(name)})

    def page(self, limit: int, before: str | None) -> list[Computation]:
        return [self._describe(record) for record in self._results.page(limit, before)]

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
        try:
            with gathering:
                await gathering.complete(submission.timeout)
                backlog = submission.cost.backlog + _AGREEMENT_BYTES
                async with gathering.channel(timeout=submission.timeout, backlog=backlog) as channel:
                    outcome, stats = await self._compute(record, gathering, channel, submission)
            findings = {"cheaters": outcome.cheaters, "zeroed_inputs": outcome.zeroed_inputs}
            self._end(record, outcome.outputs, state="succeeded", stats=stats, **findings)
        except TriplemintError as error:
            self._fail(record, error)
        except Exception:
            log.exception('computation "%s" broke down', record.computation.name)
            self._fail(
                record, TriplemintError("the engine failed.", hint="its log has the cause.").with_code("internal")
            )
        finally:
            self._release(record)

    async def _compute(
        self, record: Record, gathering: Gathering, channel: FrameChannel, submission: Submission
    ) -> tuple[Outcome, Stats]:
        name, program, grade = record.computation.name, submission.program, submission.grade
        folder = self.folder

        def on_synchronised() -> None:
            # Slower parties still need this one's shares after it has finished.
            gathering.linger = folder.settings.linger_timeout
            record.change(state="running")

        session = await agree_on_program(channel, self.folder.cluster.id, name, program.digest, grade)
        began = time.perf_counter()
        if not PROTOCOLS[grade.protocol].robust:
            record.change(state="running")

        supply = Supply(self._node, session.id.hex(), grade.protocol)
        if any(submission.cost.needs.values()):
            record.reservation = session.id.hex()
            self._results.update(record)
            request = ReservationRequest(**grade.model_dump(), needs=submission.cost.needs, timeout=submission.timeout)
            try:
                assignment = await _reserve(supply, request, channel)
            except TriplemintError as error:
                error.detail = error.detail.replace(record.reservation, name)
                raise
            await agree_on_stock(session, assignment)

        notary = Notary(
            folder.signing_key.sign,
            folder.cluster.verify,
            submission.timeout,
            folder.settings.relay_delay,
            on_synchronised,
        )
        outcome = await execute(program, grade, session, supply, submission.inputs, notary)
        return outcome, Stats(
            seconds=round(time.perf_counter() - began, 6),
            rounds=outcome.rounds,
            check_rounds=outcome.check_rounds,
            bytes_sent=channel.bytes_sent,
            used=outcome.used,
        )

    def _fail(self, record: Record, error: TriplemintError) -> None:
        self._end(record, None, state="cancelled" if isinstance(error, Cancelled) else "failed", error=error.info())

    def _end(self, record: Record, outputs: dict[str, Any] | None, **changes: Any) -> None:
        record.change(**changes)
        computation = record.computation
        self._active.pop(computation.name, None)
        self.changes.notify()
        self._results.update(record, outputs)
        log.info('computation "%s" %s %s', computation.name, computation.state, getattr(computation.error, "code", ""))

    def _release(self, record: Record) -> None:
        if record.reservation:
            self._mesh.in_background(Supply(self._node, record.reservation, record.computation.protocol).release())


async def _reserve(supply: Supply, request: ReservationRequest, channel: FrameChannel) -> bytes:
    """Do not outwait a peer that has left. If it left over the nodes' decision, let this party's node say so itself."""
    reserving, failure = asyncio.create_task(supply.reserve(request)), asyncio.create_task(channel.failure())
    try:
        await asyncio.wait([reserving, failure], return_when=asyncio.FIRST_COMPLETED)
        if not reserving.done() and not isinstance(failure.result(), PeerUnreachable):
            await asyncio.wait([reserving], timeout=_OWN_VERDICT_SECONDS)
        if reserving.done():
            return reserving.result()
        raise failure.result()
    finally:
        reserving.cancel()
        failure.cancel()
