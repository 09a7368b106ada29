"""One party's side of a live session: read the waiting steps, agree on a batch of them, run it, and answer."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from triplemint.common.errors import CheckFailed, InsufficientStock, PeerUnreachable, Timeout, TriplemintError
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.mpc.hashing import DIGEST_BYTES
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.common.stock import KINDS, Kind
from triplemint.online.backends.interface import PartyContext, SyncSigner
from triplemint.online.cost import schedule_cost
from triplemint.online.history_estimate import MATERIALISED_ELEMENT
from triplemint.online.live.client_connection import ClientConnection
from triplemint.online.live.executor import CompiledStep, Executor
from triplemint.online.live.limits import MAX_BATCH_STEPS, MAX_BATCH_WORK
from triplemint.online.live.messages import Start
from triplemint.online.live.step_agreement import agree_on_steps
from triplemint.online.live.steps import OK, Answer, Step, StepReader
from triplemint.online.live.stock import AwaitAssignment, LiveSessionStock, TooManyReservations
from triplemint.online.memory_estimate import FIXED_MEMORY

# Room in a peer's backlog for the agreement on steps, which comes before and after a batch's own traffic.
AGREEMENT_BYTES = 65_536 + MAX_BATCH_STEPS * DIGEST_BYTES
# A batch of fewer elements takes a few megabytes, and runs faster than the free memory can be measured.
_SMALL_BATCH = 16_384

# Holds the given number of bytes of the engine's memory during a block, or raises.
Claim = Callable[[int], contextlib.AbstractContextManager[object]]


async def agree_on_start(channel: FrameChannel, cluster_id: bytes, name: str, start: Start) -> ProtocolSession:
    """Start the protocol session, or raise `ProgramMismatch` if the parties' `start` steps differ."""
    terms: dict[str, bytes | str] = {
        "session name": name,
        "protocol": start.protocol,
        "security level": f"{start.security}, insecure: {start.insecure}",
        "reservation": str([start.reserve.get(kind, 0) for kind in KINDS]),
    }
    return await ProtocolSession.start(channel, cluster_id, terms)


class LiveSessionLoop:
    def __init__(
        self,
        session: ProtocolSession,
        channel: FrameChannel,
        start: Start,
        client: ClientConnection,
        stock: LiveSessionStock,
        await_assignment: AwaitAssignment,
        signer: SyncSigner,
        claim: Claim = contextlib.nullcontext,
    ) -> None:
        self._session = session
        self._channel = channel
        self._start = start
        self._client = client
        self._stock = stock
        self._await_assignment = await_assignment
        self._claim = claim
        self._reader = StepReader(session.party, len(session.parties), start.spec)
        self._executor = Executor(start.protocol, PartyContext(session, stock, signer, live=True))
        # Accepted steps and the error answers of refused ones, in the order in which they arrived.
        self._ready: deque[Step | Answer] = deque()
        self._steps = self._batches = 0

    async def run(self) -> None:
        """Serve steps until `end` has been answered."""
        failure = asyncio.create_task(self._channel.failure())
        failure.add_done_callback(lambda _: self._client.activity.set())
        try:
            await self._reserve(self._start.reserve)
            await self._answer([OK])
            while True:
                await self._read()
                if not self._ready:
                    await self._wait(failure)
                elif not isinstance(self._ready[0], Step):
                    await self._answer_in_order({})
                elif await self._run_batch() == "end":
                    return
        finally:
            failure.cancel()

    async def _read(self) -> None:
        """Compile waiting steps, up to a full batch. Stop at a `reserve`, as later steps depend on its outcome."""
        steps = [step for step in self._ready if isinstance(step, Step)]
        work = sum(step.work.weight for step in steps if step.work)
        while len(self._ready) < MAX_BATCH_STEPS and work < MAX_BATCH_WORK and not (steps and steps[-1].runs_alone):
            if (text := self._client.take()) is None:
                return
            self._ready.append(step := await offload(self._reader.weight(text), partial(self._reader.read, text)))
            if isinstance(step, Step):
                steps.append(step)
                work += step.work.weight if step.work else 0

    async def _wait(self, failure: asyncio.Task[TriplemintError]) -> None:
        if failure.done():
            raise failure.result()
        try:
            async with asyncio.timeout(self._start.timeout):
                await self._client.activity.wait()
        except TimeoutError:
            raise self._idle_error("sent no step") from None

    async def _run_batch(self) -> str:
        """Agree on the next batch, run it and answer it. Return the op of its first step."""
        steps = [step for step in self._ready if isinstance(step, Step)]
        first = steps[0]
        steps = list(itertools.takewhile(lambda step: not step.runs_alone, steps)) or [first]
        self._channel.backlog = AGREEMENT_BYTES + sum(step.traffic for step in steps)
        steps = steps[: await agree_on_steps(self._session, steps)]
        self._steps += len(steps)
        self._batches += 1

        if first.runs_alone:
            answers = [await (self._end() if first.reserve is None else self._reserve_more(first.reserve))]
        else:
            with await self._memory_for([step.work for step in steps if step.work]):
                opened = await self._executor.run([step.work for step in steps])
                elements = sum(len(value) for values in opened for value in values.values())
                answers = await offload(elements, lambda: list(map(Step.answer, steps, opened)))
        await self._answer_in_order({step.number: answer for step, answer in zip(steps, answers, strict=True)})
        return first.op

    async def _memory_for(self, works: Sequence[CompiledStep]) -> contextlib.AbstractContextManager[object]:
        if (weight := sum(work.weight for work in works)) < _SMALL_BATCH:
            return contextlib.nullcontext()
        spec, parties = self._start.spec, len(self._session.parties)

        def estimate() -> int:
            sizes = (schedule_cost(work.schedule, spec, parties).memory for work in works)
            # Materialising computes the commitments of every value that the live session holds.
            materialised = sum(work.schedule.peak_elements for work in works) * self._executor.backend.keeps_history
            return FIXED_MEMORY + sum(size - FIXED_MEMORY for size in sizes) + MATERIALISED_ELEMENT * materialised

        return self._claim(await offload(weight // 16, estimate))

    async def _reserve(self, wanted: Mapping[Kind, int]) -> None:
        for kind, count in (await self._stock.reserve(self._session, wanted, self._await_assignment)).items():
            self._reader.balance[kind] += count

    async def _reserve_more(self, wanted: Mapping[Kind, int]) -> Answer:
        try:
            await self._reserve(wanted)
        except (InsufficientStock, TooManyReservations) as error:
            return {"error": error.info().model_dump(exclude_none=True)}
        return OK

    async def _end(self) -> Answer:
        backend = self._executor.backend
        await backend.check()
        stats = {
            "steps": self._steps,
            "batches": self._batches,
            "rounds": backend.rounds,
            "check_rounds": backend.check_rounds,
            "bytes_sent": self._channel.bytes_sent,
            "values": len(self._reader.names),
            "used": self._stock.used,
        }
        return OK | {"stats": stats}

    async def _answer_in_order(self, answers: Mapping[int, Answer]) -> None:
        due = []
        while self._ready and not (isinstance(first := self._ready[0], Step) and first.number not in answers):
            due.append(answers[first.number] if isinstance(first, Step) else first)
            self._ready.popleft()
        await self._answer(due)

    async def _answer(self, answers: list[Answer]) -> None:
        try:
            async with asyncio.timeout(self._start.timeout):
                await self._client.answer(answers)
        except TimeoutError:
            raise self._idle_error("read no answer") from None

    def _idle_error(self, what: str) -> Timeout:
        return Timeout(
            f"this party's client {what} for {self._start.timeout:g} s, so the session has ended.",
            hint='start a new one, with a longer "timeout".',
        )


@contextlib.contextmanager
def explain_peer_errors() -> Iterator[None]:
    """Reword errors that a peer's client caused, and blame no peer that a cheater may have misled."""
    try:
        yield
    except TriplemintError as error:
        hint, party, reason = "start a new session.", error.party, error.facts.get("reason")
        if "due" in error.facts:
            # A party acts on a round of offers before it is echoed, so a cheater can make honest parties diverge.
            detail = f"party {party} is out of step: it broke the protocol, or another party made two different offers."
            raise CheckFailed(detail, hint=hint, check="broadcast") from None
        if reason == "cancelled":
            raise PeerUnreachable(
                f"the client of party {party} has left the session.", hint=hint, party=party
            ) from None
        if reason == "timeout":
            raise Timeout(f"the client of party {party} was idle for too long.", hint=hint, party=party) from None
        raise
