"""One agreed run of a schedule: meet, agree on the terms and versions, reserve, compute, store."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import httpx

from triplemint.common.channel import FrameChannel
from triplemint.common.errors import PeerUnreachable, TriplemintError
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
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.compiler.stored import Layout
from triplemint.online.cost import Cost
from triplemint.online.engine.agreement import Wish, agree_on_program, agree_on_stock, transcript_askers
from triplemint.online.engine.results import Stats
from triplemint.online.engine.secrets import Secrets
from triplemint.online.engine.supply import Supply
from triplemint.online.engine.versions import HOLDING_BYTES, SecretReport, SecretUse
from triplemint.online.interpreter import Outcome, run_schedule
from triplemint.online.program import Program

# Room in a peer's backlog for the agreement, which comes before the program's own traffic.
_AGREEMENT_BYTES = 65_536
_OWN_VERDICT_SECONDS = 10.0


@dataclass(frozen=True, repr=False)
class Task:
    """The parties compare `name`, `digest` and `grade`, so `digest` must cover all else that is public.

    Each of the schedule's loads is a stored secret in `loads`, or a sharing of the caller's own in `given`. Each of its
    stores is in `stores`. `finish` makes the outputs from their values, and may block. There can be a transcript only
    if the schedule is that of a `program`.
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


class Observer:
    """Override what is of interest."""

    def agreed(self, report: SecretReport) -> None:
        """The versions are settled. The report goes on changing until the run ends."""

    def reserving(self, reservation: str) -> None: ...

    def running(self) -> None: ...

    def transcribed(self, transcript: Transcript, asked_by: list[int]) -> None:
        """Called just before `succeeded`, in the same transaction."""

    def succeeded(self, outcome: Outcome, stats: Stats) -> None:
        """Called inside the transaction of the engine's store that confirms the stored secrets."""


class Runner:
    def __init__(self, folder: PartyFolder, mesh: Mesh, node: httpx.AsyncClient, secrets: Secrets) -> None:
        self._folder = folder
        self._mesh = mesh
        self._node = node
        self._secrets = secrets

    async def run(self, gathering: Gathering, task: Task, observer: Observer | None = None) -> Outcome:
        """`gathering` is a fresh one, on a topic of this task's own. Whatever stock is left over is spent."""
        observer = observer or Observer()
        backlog = task.cost.backlog + _AGREEMENT_BYTES + HOLDING_BYTES * (len(task.loads) + len(task.stores))
        with gathering, SecretUse(self._secrets, task.name, task.grade, task.loads, task.stores, task.given) as use:
            await gathering.complete(task.timeout)
            async with gathering.channel(timeout=task.timeout, backlog=backlog) as channel:
                cluster_id = self._folder.cluster.id
                session = await agree_on_program(channel, cluster_id, task.name, task.digest, task.grade, task.wish)
                asking = transcript_askers(session, possible=task.grade.protocol == PROTOCOL and bool(task.program))
                recording = await self._recording(task) if asking else None
                outcome, stats, transcript = await self._compute(
                    gathering, channel, session, task, use, observer, recording
                )
            with self._secrets.db.transaction():
                use.confirm(everywhere=outcome.stored_everywhere)
                if transcript:
                    observer.transcribed(transcript, asking)
                observer.succeeded(outcome, stats)
        return outcome

    async def _recording(self, task: Task) -> Recording:
        """A party that asked has checked the size at submission. The others do not take its word for that."""
        assert task.program
        if task.wish != Wish.ASK:
            await asyncio.to_thread(require_recordable, task.program, task.grade.security, task.cost)
        signers = [Signer(name=card.name, signing_key=card.signing_key) for card in self._folder.cluster.cards]
        return Recording(task.name, task.program, task.grade, signers)

    async def _compute(
        self,
        gathering: Gathering,
        channel: FrameChannel,
        session: Session,
        task: Task,
        use: SecretUse,
        observer: Observer,
        recording: Recording | None,
    ) -> tuple[Outcome, Stats, Transcript | None]:
        folder, grade = self._folder, task.grade

        def on_synchronised() -> None:
            # Slower parties still need this one's shares after it has finished.
            gathering.linger = folder.settings.linger_timeout
            observer.running()

        try:
            await use.agree(session, task.timeout)
        finally:
            if task.loads or task.stores:
                observer.agreed(use.report)
        began = time.perf_counter()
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
            sign, verify = folder.signing_key.sign, folder.cluster.verify
            notary = Notary(sign, verify, task.timeout, folder.settings.relay_delay, on_synchronised)
            start = recording.start if recording else None
            outcome = await run_schedule(
                task.schedule, grade, session, supply, task.inputs, notary, use, task.finish, start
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
