"""One agreed run of a schedule: meet, agree on the terms and versions, reserve, compute, store."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import httpx

from triplemint.common.channel import FrameChannel
from triplemint.common.errors import InvalidInput, PeerUnreachable, TriplemintError
from triplemint.common.field import Vector
from triplemint.common.folder import PartyFolder
from triplemint.common.gathering import Gathering
from triplemint.common.mesh import Mesh
from triplemint.common.session import Session
from triplemint.common.stock import Grade, ReservationRequest
from triplemint.online.audit.recording import ROUNDS, Recording
from triplemint.online.audit.tracing import require_recordable
from triplemint.online.audit.transcript import PROTOCOL, Signer, Transcript
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Notary, Packed
from triplemint.online.backends.synchronisation import compare_clocks
from triplemint.online.collections.blinding import backend_for
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.compiler.stored import Layout
from triplemint.online.cost import Cost
from triplemint.online.engine.agreement import Wish, agree_on_program, agree_on_stock, transcript_askers
from triplemint.online.engine.memory import MemoryBudget
from triplemint.online.engine.results import Stats
from triplemint.online.engine.secrets import Secrets
from triplemint.online.engine.supply import Supply
from triplemint.online.engine.versions import HOLDING_BYTES, SecretReport, SecretUse, level_text, titled
from triplemint.online.footprint import transcript_memory
from triplemint.online.interpreter import Outcome, run_schedule
from triplemint.online.program import Program

# Room in a peer's backlog for the agreement, which comes before the program's own traffic.
_AGREEMENT_BYTES = 65_536
_OWN_VERDICT_SECONDS = 10.0


@dataclass(frozen=True, repr=False)
class Task:
    """The parties compare `name`, `digest` and `grade`, so `digest` must cover all else that is public.

    Each of the schedule's loads is a stored secret in `loads`, or a sharing of the caller's own in `given`. Each of its
    stores is in `stores`, and in `creates` if it must not overwrite a secret. `finish` makes the outputs from their
    values, and may block. There can be a transcript only if the schedule is that of a `program`.
    """

    name: str
    digest: bytes
    grade: Grade
    schedule: Schedule
    cost: Cost
    timeout: float
    inputs: Mapping[str, Vector] = field(default_factory=dict)
    loads: Mapping[str, Layout] = field(default_factory=dict)
    stores: Mapping[str, Layout] = field(default_factory=dict)
    given: Mapping[str, Packed] = field(default_factory=dict)
    finish: Callable[[dict[str, Vector]], dict[str, object]] = dict
    program: Program | None = None
    wish: Wish = Wish.NONE
    creates: Collection[str] = ()
    params: Mapping[str, str] | None = None


class Observer:
    """Override what is of interest."""

    def agreed(self, report: SecretReport, level: Grade) -> None:
        """The versions are settled. The report goes on changing until the run ends. `level` is that of the result."""

    def reserving(self, reservation: str) -> None: ...

    def running(self) -> None: ...

    def starting(self) -> None:
        """This party is about to use its inputs. From now on, cancelling the run may not keep them out of a result."""

    def opened(self, outcome: Callable[[], Outcome]) -> None:
        """The outputs are opened and checked, though the stores and the transcript can still fail."""

    def transcribed(self, transcript: Transcript, asked_by: list[int]) -> None:
        """Called just before `succeeded`."""

    def succeeded(self, outcome: Outcome, stats: Stats) -> None:
        """If the task stores secrets, this is called inside the transaction that confirms them."""


class Runner:
    def __init__(self, folder: PartyFolder, mesh: Mesh, node: httpx.AsyncClient, secrets: Secrets) -> None:
        self._folder = folder
        self._mesh = mesh
        self._node = node
        self._secrets = secrets
        self.memory = MemoryBudget(folder)

    async def run(self, gathering: Gathering, task: Task, observer: Observer | None = None) -> Outcome:
        """`gathering` is a fresh one, on a topic of this task's own. Whatever stock is left over is spent."""
        observer = observer or Observer()
        backlog = task.cost.backlog + _AGREEMENT_BYTES + HOLDING_BYTES * (len(task.loads) + len(task.stores))
        use = SecretUse(self._secrets, task.name, task.grade, task.loads, task.stores, task.given, task.creates)
        with gathering, use:
            await gathering.complete(task.timeout)
            async with gathering.channel(timeout=task.timeout, backlog=backlog) as channel:
                notary, began = self._notary(gathering, task, observer), time.time()
                terms = (task.name, task.digest, task.grade, task.wish, task.params)
                session = await agree_on_program(channel, self._folder.cluster.id, *terms)
                asking = transcript_askers(session, possible=task.grade.protocol == PROTOCOL and bool(task.program))
                if PROTOCOLS[task.grade.protocol].robust:
                    await compare_clocks(session, notary, began)
                recording = await self._recording(task) if asking else None
                try:
                    await use.agree(session, task.timeout)
                finally:
                    if task.loads or task.stores:
                        observer.agreed(use.report, use.level)
                if recording:
                    _require_full_strength(task, use)
                memory = task.cost.memory + (transcript_memory(task.cost.needs) if recording else 0)
                with self.memory.claim(task.name, memory):
                    outcome, stats, transcript = await self._compute(
                        channel, session, notary, task, use, observer, recording
                    )
            with self._secrets.db.transaction() if task.stores else contextlib.nullcontext():
                use.confirm(everywhere=outcome.stored_everywhere)
                if transcript:
                    observer.transcribed(transcript, asking)
                observer.succeeded(outcome, stats)
        return outcome

    def _notary(self, gathering: Gathering, task: Task, observer: Observer) -> Notary:
        folder = self._folder

        def on_synchronised() -> None:
            # Slower parties still need this one's shares after it has finished.
            gathering.linger = folder.settings.linger_timeout
            observer.running()

        sign, verify = folder.signing_key.sign, folder.cluster.verify
        return Notary(sign, verify, task.timeout, folder.settings.relay_delay, on_synchronised)

    async def _recording(self, task: Task) -> Recording:
        """A party that asked has checked the size at submission. The others do not take its word for that."""
        assert task.program
        if task.wish != Wish.ASK:
            await asyncio.to_thread(require_recordable, task.program, task.grade.security, task.cost)
        signers = [Signer(name=card.name, signing_key=card.signing_key) for card in self._folder.cluster.cards]
        return Recording(task.name, task.program, task.grade, signers)

    async def _compute(
        self,
        channel: FrameChannel,
        session: Session,
        notary: Notary,
        task: Task,
        use: SecretUse,
        observer: Observer,
        recording: Recording | None,
    ) -> tuple[Outcome, Stats, Transcript | None]:
        grade, began = task.grade, time.perf_counter()
        if not PROTOCOLS[grade.protocol].robust:
            observer.running()

        supply, needed = Supply(self._node, session.id.hex(), grade.protocol), any(task.cost.needs.values())
        try:
            if needed:
                observer.reserving(session.id.hex())
                request = ReservationRequest(**grade.model_dump(), needs=task.cost.needs, timeout=task.timeout)
                try:
                    assignment = await reserve(supply, request, channel)
                except TriplemintError as error:
                    error.detail = error.detail.replace(session.id.hex(), task.name)
                    raise
                await agree_on_stock(session, assignment)
            start = recording.start if recording else backend_for(grade.protocol)
            observer.starting()
            outcome = await run_schedule(
                task.schedule, grade, session, supply, task.inputs, notary, use, task.finish, start, observer.opened
            )
        finally:
            if needed:
                self._mesh.in_background(supply.release())
        transcript = await recording.conclude(session, notary) if recording else None
        stats = Stats(
            seconds=round(time.perf_counter() - began, 6),
            rounds=outcome.rounds,
            check_rounds=outcome.check_rounds + (ROUNDS if transcript else 0),
            bytes_sent=channel.bytes_sent,
            used=outcome.used,
        )
        return outcome, stats, transcript


def _require_full_strength(task: Task, use: SecretUse) -> None:
    if use.report.weaker:
        raise InvalidInput(
            f"a transcript would state {level_text(task.grade)}, but the result has only {level_text(use.level)}, "
            f"because it depends on {titled(use.report.weaker[0])}.",
            hint="run the program at that lower level, or without a transcript. No stock was spent.",
        )


async def reserve(supply: Supply, request: ReservationRequest, channel: FrameChannel) -> bytes:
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
