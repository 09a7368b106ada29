"""Runs one schedule with the other engines: connect, agree on the terms and versions, reserve stock, compute, store."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from triplemint.common.algebra.field import Vector
from triplemint.common.errors import InvalidInput, PeerUnreachable, TriplemintError
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.folder import PartyFolder
from triplemint.common.stock import ReservationRequest, StockSpec
from triplemint.online.audit.recording import ROUNDS, TranscriptRecorder, require_disk_room
from triplemint.online.audit.replay import require_recordable
from triplemint.online.audit.transcript import PROTOCOL, Signer, Transcript
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Backend, PackedShares, PartyContext, SyncSigner
from triplemint.online.backends.synchronisation import compare_clocks
from triplemint.online.compiler.schedule import Schedule
from triplemint.online.compiler.stored_types import Layout
from triplemint.online.compiler.tables.encoding import OwnInputs
from triplemint.online.cost import Cost
from triplemint.online.engine.agreement import (
    TranscriptPreference,
    agree_on_program,
    agree_on_stock,
    transcript_requesters,
)
from triplemint.online.engine.memory import MemoryBudget
from triplemint.online.engine.progress import Progress
from triplemint.online.engine.result_store import Stats
from triplemint.online.engine.secret_store import SecretStore
from triplemint.online.engine.secret_versions import HOLDING_BYTES, SecretReport, SecretUse, level_text, secret_title
from triplemint.online.engine.stock_client import ReservationClient, require_disk_space
from triplemint.online.interpreter import Outcome, run_schedule
from triplemint.online.memory_estimate import transcript_memory
from triplemint.online.program import Program

# Room in a peer's backlog for the agreement, which comes before the program's own traffic.
AGREEMENT_BYTES = 65_536
_OWN_NODE_GRACE_SECONDS = 10.0
# A party sends nothing while it works on a layer. The others allow it a second more for this many elements in memory.
_ELEMENTS_PER_SECOND = 20_000


@dataclass(frozen=True, repr=False)
class RunSpec:
    """Everything that one party needs for a run.

    The parties compare `name`, `digest` and `spec`, so `digest` must cover everything else that is public. Each of the
    schedule's loads is either a stored secret in `loads` or a sharing in `given`. Each of its stores is in `stores`,
    and also in `creates` if it must not overwrite a secret. `finish` converts the opened values to outputs, and may
    block. A transcript is possible only if the schedule was compiled from `program`.
    """

    name: str
    digest: bytes
    spec: StockSpec
    schedule: Schedule
    cost: Cost
    timeout: float
    inputs: OwnInputs = field(default_factory=dict)
    loads: Mapping[str, Layout] = field(default_factory=dict)
    stores: Mapping[str, Layout] = field(default_factory=dict)
    given: Mapping[str, PackedShares] = field(default_factory=dict)
    finish: Callable[[dict[str, Vector]], dict[str, object]] = dict
    program: Program | None = None
    preference: TranscriptPreference = TranscriptPreference.NONE
    creates: Collection[str] = ()
    params: Mapping[str, str] | None = None


class Observer:
    """Receives the events of a run. Each method does nothing unless it is overridden."""

    def agreed(self, report: SecretReport, level: StockSpec) -> None:
        """The versions of the secrets are agreed. `report` changes until the run ends. `level` is the result's."""

    def reserving(self, reservation: str) -> None: ...

    def running(self) -> None: ...

    def starting(self, progress: Progress) -> None:
        """This party is about to use its inputs. From now on, cancelling the run may not keep them out of a result."""

    def opening(self) -> None:
        """This party is about to send its shares of the outputs. If this raises, it sends none."""

    def opened(self, outcome: Callable[[], Outcome]) -> None:
        """The outputs are opened and checked, though the stores and the transcript can still fail."""

    async def transcribed(self, transcript: Transcript, asked_by: list[int]) -> None:
        """Called just before `succeeded`."""

    def succeeded(self, outcome: Outcome, stats: Stats) -> None:
        """The run has succeeded. If it stores secrets, this is called inside the transaction that confirms them."""


class Runner:
    def __init__(self, folder: PartyFolder, mesh: Mesh, node: httpx.AsyncClient, secrets: SecretStore) -> None:
        self._folder = folder
        self._mesh = mesh
        self._node = node
        self._secrets = secrets
        self.memory = MemoryBudget(folder)

    async def run(self, rendezvous: Rendezvous, run: RunSpec, observer: Observer | None = None) -> Outcome:
        """Run a schedule. `rendezvous` must be new, on a topic of this run's own. Leftover stock counts as spent."""
        observer = observer or Observer()
        backlog = run.cost.backlog + AGREEMENT_BYTES + HOLDING_BYTES * (len(run.loads) + len(run.stores))
        use = SecretUse(self._secrets, run.name, run.spec, run.loads, run.stores, run.given, run.creates)
        robust = PROTOCOLS[run.spec.protocol].robust
        with rendezvous, use:
            await rendezvous.complete(run.timeout)
            async with rendezvous.channel(timeout=run.timeout, backlog=backlog, spill=robust) as channel:
                signer, began = self._sync_signer(rendezvous, run, observer), time.time()
                terms = (run.name, run.digest, run.spec, run.preference, run.params)
                session = await agree_on_program(channel, self._folder.cluster.id, *terms)
                auditable = run.spec.protocol == PROTOCOL and run.program is not None
                requesters = transcript_requesters(session, possible=auditable)
                if robust:
                    await compare_clocks(session, signer, began)
                recorder = await self._transcript_recorder(run) if requesters else None
                try:
                    await use.agree(session, run.timeout)
                finally:
                    if run.loads or run.stores:
                        observer.agreed(use.report, use.level)
                if recorder:
                    _require_no_weaker_secret(run, use)
                memory = run.cost.memory + (transcript_memory(run.schedule) if recorder else 0)
                with self.memory.claim(run.name, memory):
                    outcome, stats, transcript = await self._compute(
                        channel, session, signer, run, use, observer, recorder
                    )
            if transcript:
                await observer.transcribed(transcript, requesters)
            with self._secrets.db.transaction() if run.stores else contextlib.nullcontext():
                use.confirm(everywhere=outcome.stored_everywhere)
                observer.succeeded(outcome, stats)
        return outcome

    @contextlib.asynccontextmanager
    async def reserved(
        self,
        channel: FrameChannel,
        session: ProtocolSession,
        name: str,
        spec: StockSpec,
        cost: Cost,
        timeout: float,
        observer: Observer,
    ) -> AsyncIterator[Progress]:
        """Yield a run's stock, once all parties have been assigned the same. What the block leaves counts as spent."""
        reservation, needed = ReservationClient(self._node, session.id.hex(), spec.protocol), any(cost.needs.values())
        try:
            if needed:
                observer.reserving(session.id.hex())
                request = ReservationRequest(**spec.model_dump(), needs=cost.needs, timeout=timeout)
                try:
                    assignment = await reserve(reservation, request, channel)
                except TriplemintError as error:
                    error.detail = error.detail.replace(session.id.hex(), name)
                    raise
                await agree_on_stock(session, assignment)
                if PROTOCOLS[spec.protocol].robust:
                    await reservation.prefetch(cost.needs, self._folder.path, session)
            yield Progress(reservation, cost)
        finally:
            if needed:
                self._mesh.in_background(reservation.release())

    def _sync_signer(self, rendezvous: Rendezvous, run: RunSpec, observer: Observer) -> SyncSigner:
        folder = self._folder

        def on_synchronised() -> None:
            # Slower parties still need this one's shares after it has finished.
            rendezvous.linger = folder.settings.linger_timeout
            observer.running()

        sign, verify = folder.signing_key.sign, folder.cluster.verify
        return SyncSigner(sign, verify, run.timeout, folder.settings.relay_delay, on_synchronised)

    async def _transcript_recorder(self, run: RunSpec) -> TranscriptRecorder:
        """Check the transcript's size, unless this party asked for it and so checked at submission."""
        assert run.program
        if run.preference != TranscriptPreference.ASK:
            await asyncio.to_thread(require_recordable, run.program, run.spec.security)
        require_disk_room(run.cost.transcript_bytes or 0, self._folder)
        signers = [Signer(name=card.name, signing_key=card.signing_key) for card in self._folder.cluster.cards]
        return TranscriptRecorder(run.name, run.program, run.spec, signers, self._folder.path)

    async def _compute(
        self,
        channel: FrameChannel,
        session: ProtocolSession,
        signer: SyncSigner,
        run: RunSpec,
        use: SecretUse,
        observer: Observer,
        recorder: TranscriptRecorder | None,
    ) -> tuple[Outcome, Stats, Transcript | None]:
        spec, began = run.spec, time.perf_counter()
        protocol, folder = PROTOCOLS[spec.protocol], self._folder
        if protocol.robust:
            require_disk_space(run.cost.needs, spec.protocol, folder.path, folder.party)
        else:
            observer.running()

        async with self.reserved(channel, session, run.name, spec, run.cost, run.timeout, observer) as progress:

            def create(context: PartyContext) -> Backend[Any]:
                progress.backend = (recorder.backend if recorder else protocol.backend)(context)
                return progress.backend

            channel.timeout += _elements_in_memory(run.schedule) // _ELEMENTS_PER_SECOND
            observer.starting(progress)
            outcome = await run_schedule(
                *(run.schedule, spec, session, progress, run.inputs, signer, use, run.finish, create),
                *(observer.opened, observer.opening),
            )
        transcript = await recorder.conclude(session, signer) if recorder else None
        stats = Stats(
            seconds=round(time.perf_counter() - began, 6),
            rounds=outcome.rounds,
            check_rounds=outcome.check_rounds + (ROUNDS if transcript else 0),
            bytes_sent=channel.bytes_sent,
            used=outcome.used,
        )
        return outcome, stats, transcript


def _elements_in_memory(schedule: Schedule) -> int:
    return schedule.peak_elements + sum(entry.wire.size for entry in schedule.inputs)


def _require_no_weaker_secret(run: RunSpec, use: SecretUse) -> None:
    if use.report.weaker:
        raise InvalidInput(
            f"a transcript would state {level_text(run.spec)}, but the result has only {level_text(use.level)}, "
            f"because it depends on {secret_title(use.report.weaker[0])}.",
            hint="run the program at that lower level, or without a transcript. No stock was spent.",
        )


async def reserve(reservation: ReservationClient, request: ReservationRequest, channel: FrameChannel) -> bytes:
    """Reserve stock and return the digest of the assignment. Stop waiting if a peer disconnects.

    A peer may have aborted because the nodes refused. This party's own node then gets some time to report that itself.
    """
    reserving, failure = asyncio.create_task(reservation.reserve(request)), asyncio.create_task(channel.failure())
    try:
        await asyncio.wait([reserving, failure], return_when=asyncio.FIRST_COMPLETED)
        if not reserving.done() and not isinstance(failure.result(), PeerUnreachable):
            await asyncio.wait([reserving], timeout=_OWN_NODE_GRACE_SECONDS)
        if reserving.done():
            return reserving.result()
        raise failure.result()
    finally:
        reserving.cancel()
        failure.cancel()
