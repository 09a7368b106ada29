"""One party's side of a session: read the steps at hand, agree on a batch of them, run it, answer."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from triplemint.common.channel import FrameChannel
from triplemint.common.errors import CheckFailed, InsufficientStock, PeerUnreachable, Timeout, TriplemintError
from triplemint.common.labels import DIGEST_BYTES
from triplemint.common.session import Session, compute
from triplemint.common.stock import KINDS, Grade, Kind
from triplemint.online.backends.interface import Notary, Seat
from triplemint.online.cost import schedule_cost
from triplemint.online.footprint import FIXED_MEMORY, SETTLED_ELEMENT
from triplemint.online.live.batches import Machine, Work
from triplemint.online.live.consent import agree_on_steps
from triplemint.online.live.limits import MAX_BATCH_STEPS, MAX_BATCH_WORK
from triplemint.online.live.line import Line
from triplemint.online.live.messages import Start
from triplemint.online.live.reserves import Overreserved, Reserves, Reserving
from triplemint.online.live.steps import OK, Answer, Reader, Step

# Room in a peer's backlog for agreeing, which comes before and after a batch's own traffic.
AGREEMENT_BYTES = 65_536 + MAX_BATCH_STEPS * DIGEST_BYTES
# A batch of fewer elements takes a few megabytes, and less time than a look at the free memory would.
_SMALL_BATCH = 16_384

# Holds so many bytes of the engine's memory for a block, or raises.
Claim = Callable[[int], contextlib.AbstractContextManager[object]]


def grade_of(start: Start) -> Grade:
    return Grade(protocol=start.protocol, security=start.security, insecure=start.insecure)


async def agree_on_start(channel: FrameChannel, cluster_id: bytes, name: str, start: Start) -> Session:
    terms: dict[str, bytes | str] = {
        "session name": name,
        "protocol": start.protocol,
        "security level": f"{start.security}, insecure: {start.insecure}",
        "reservation": str([start.reserve.get(kind, 0) for kind in KINDS]),
    }
    return await Session.start(channel, cluster_id, terms)


class Conversation:
    def __init__(
        self,
        session: Session,
        channel: FrameChannel,
        start: Start,
        line: Line,
        reserves: Reserves,
        reserving: Reserving,
        notary: Notary,
        claim: Claim = contextlib.nullcontext,
    ) -> None:
        self._session = session
        self._channel = channel
        self._start = start
        self._line = line
        self._reserves = reserves
        self._reserving = reserving
        self._claim = claim
        self._reader = Reader(session.party, len(session.parties), grade_of(start))
        self._machine = Machine(start.protocol, Seat(session, reserves, notary))
        # Steps that were accepted, and the answers to those between them that were not.
        self._ready: deque[Step | Answer] = deque()
        self._steps = self._batches = 0

    async def run(self) -> None:
        """Returns once `end` is answered."""
        failure = asyncio.create_task(self._channel.failure())
        failure.add_done_callback(lambda _: self._line.news.set())
        try:
            await self._reserve(self._start.reserve)
            await self._answer([OK])
            while True:
                await self._read()
                if not self._ready:
                    await self._wait(failure)
                elif not isinstance(self._ready[0], Step):
                    await self._answer_in_order({})
                elif await self._advance() == "end":
                    return
        finally:
            failure.cancel()

    async def _read(self) -> None:
        """What follows a `reserve` waits for it, as its outcome decides whether they can be paid for."""
        steps = [step for step in self._ready if isinstance(step, Step)]
        work = sum(step.work.weight for step in steps if step.work)
        while len(self._ready) < MAX_BATCH_STEPS and work < MAX_BATCH_WORK and not (steps and steps[-1].goes_alone):
            if (text := self._line.take()) is None:
                return
            self._ready.append(step := await compute(self._reader.weight(text), partial(self._reader.read, text)))
            if isinstance(step, Step):
                steps.append(step)
                work += step.work.weight if step.work else 0

    async def _wait(self, failure: asyncio.Task[TriplemintError]) -> None:
        if failure.done():
            raise failure.result()
        try:
            async with asyncio.timeout(self._start.timeout):
                await self._line.news.wait()
        except TimeoutError:
            raise self._idle("sent no step") from None

    async def _advance(self) -> str:
        """Run the next batch. Returns the op of its first step."""
        steps = [step for step in self._ready if isinstance(step, Step)]
        first = steps[0]
        steps = list(itertools.takewhile(lambda step: not step.goes_alone, steps)) or [first]
        self._channel.backlog = AGREEMENT_BYTES + sum(step.traffic for step in steps)
        steps = steps[: await agree_on_steps(self._session, steps)]
        self._steps += len(steps)
        self._batches += 1

        if first.goes_alone:
            answers = [await (self._end() if first.reserve is None else self._reserve_more(first.reserve))]
        else:
            with await self._memory_for([step.work for step in steps if step.work]):
                opened = await self._machine.run([step.work for step in steps])
                elements = sum(len(value) for values in opened for value in values.values())
                answers = await compute(elements, lambda: list(map(Step.answer, steps, opened)))
        await self._answer_in_order({step.number: answer for step, answer in zip(steps, answers, strict=True)})
        return first.op

    async def _memory_for(self, works: Sequence[Work]) -> contextlib.AbstractContextManager[object]:
        if (weight := sum(work.weight for work in works)) < _SMALL_BATCH:
            return contextlib.nullcontext()
        grade, parties = grade_of(self._start), len(self._session.parties)

        def estimate() -> int:
            sizes = (schedule_cost(work.schedule, grade, parties).memory for work in works)
            # Under orlandi, a session works out the commitments of all its values from time to time.
            settled = sum(work.schedule.most_live for work in works) * (grade.protocol == "orlandi")
            return FIXED_MEMORY + sum(size - FIXED_MEMORY for size in sizes) + SETTLED_ELEMENT * settled

        return self._claim(await compute(weight // 16, estimate))

    async def _reserve(self, wanted: Mapping[Kind, int]) -> None:
        for kind, count in (await self._reserves.reserve(self._session, wanted, self._reserving)).items():
            self._reader.balance[kind] += count

    async def _reserve_more(self, wanted: Mapping[Kind, int]) -> Answer:
        try:
            await self._reserve(wanted)
        except (InsufficientStock, Overreserved) as error:
            return {"error": error.info().model_dump(exclude_none=True)}
        return OK

    async def _end(self) -> Answer:
        backend = self._machine.backend
        await backend.check()
        stats = {
            "steps": self._steps,
            "batches": self._batches,
            "rounds": backend.rounds,
            "check_rounds": backend.check_rounds,
            "bytes_sent": self._channel.bytes_sent,
            "values": len(self._reader.names),
            "used": self._reserves.used,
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
                await self._line.answer(answers)
        except TimeoutError:
            raise self._idle("read no answer") from None

    def _idle(self, what: str) -> Timeout:
        return Timeout(
            f"this party's client {what} for {self._start.timeout:g} s, so the session has ended.",
            hint='start a new one, with a longer "timeout".',
        )


@contextlib.contextmanager
def explaining_peers() -> Iterator[None]:
    """Say of a peer that stopped because of its client that it did, and blame none that may have been misled."""
    try:
        yield
    except TriplemintError as error:
        hint, party, reason = "start a new session.", error.party, error.facts.get("reason")
        if "due" in error.facts:
            # A party acts on a round of offers before its echo, so honest parties can be sent different ways.
            detail = f"party {party} is out of step: it broke the protocol, or another party made two different offers."
            raise CheckFailed(detail, hint=hint, check="broadcast") from None
        if reason == "cancelled":
            raise PeerUnreachable(
                f"the client of party {party} has left the session.", hint=hint, party=party
            ) from None
        if reason == "timeout":
            raise Timeout(f"the client of party {party} was idle for too long.", hint=hint, party=party) from None
        raise
