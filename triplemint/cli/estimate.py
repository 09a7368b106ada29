"""About how long stock takes to make: the planner's counts, at the speed of small batches made here and now."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from triplemint.common.channel import FrameChannel
from triplemint.common.session import Session
from triplemint.common.stock import Grade, Kind, ProtocolName
from triplemint.offline.batch import Batch
from triplemint.offline.plan import BatchPlan, JobSpec
from triplemint.offline.recipes import RECIPES, make_batch, plan_job, settle


def _untested(outputs: int) -> BatchPlan:
    return BatchPlan(repeat=1, buckets=0, bucket_size=0, tolerated=0, tested=0, outputs=outputs)


@dataclass(frozen=True)
class _Probe:
    """A `tiny` batch shows what any batch costs, and a `small` one what each candidate adds.

    If there is a `growth`, they are made between two parties, and it gives a party's work among n relative to that.
    """

    tiny: BatchPlan
    small: BatchPlan
    growth: Callable[[int], float] | None = None


# These batches are far too small to be secure. What they make is thrown away.
_PROBES: dict[ProtocolName, _Probe] = {
    "orlandi": _Probe(
        BatchPlan(repeat=1, buckets=1, bucket_size=7, tolerated=1, tested=1, outputs=2),
        BatchPlan(repeat=1, buckets=1, bucket_size=257, tolerated=22, tested=31, outputs=106),
        lambda n: n / 2,
    ),
    "paillier": _Probe(_untested(8), _untested(512), lambda n: n / 2),
    "dgkn": _Probe(_untested(8), _untested(4096)),
}
_RANDOMS = _untested(2000)


@dataclass(frozen=True)
class Estimate:
    """`seconds` is one party's processor time, and so about the wait if each has one worker with a core of its own.

    Without cut-and-choose, a candidate is simply a triple or a bit.
    """

    seconds: float
    parties: int
    batches: int
    candidates: int
    seconds_per_batch: float
    seconds_per_candidate: float
    seconds_per_random: float


def estimate(needs: Mapping[Kind, int], grade: Grade, parties: int) -> Estimate:
    """A bit is timed as the triple that it is made from."""
    specs = [JobSpec(count=count, kind=kind, **grade.model_dump()) for kind, count in needs.items() if count]
    plans = [batch for spec in specs if spec.kind != "random" for batch in plan_job(spec, parties).batches]
    batches = sum(plan.repeat for plan in plans)
    candidates = sum(plan.repeat * _candidates(plan) for plan in plans)

    per_batch = per_candidate = per_random = 0.0
    if batches:
        probe = _PROBES[grade.protocol]
        tiny, small = (_seconds(grade, "triple", plan, parties) for plan in (probe.tiny, probe.small))
        # Finding a key takes a random time. That may not hide more than half of the larger batch.
        per_batch = min(tiny, small / 2)
        per_candidate = (small - per_batch) / (_candidates(probe.small) - _candidates(probe.tiny))
    if needs["random"]:
        per_random = _seconds(grade, "random", _RANDOMS, parties) / _RANDOMS.outputs

    seconds = batches * per_batch + candidates * per_candidate + needs["random"] * per_random
    speeds = (float(f"{speed:.3g}") for speed in (per_batch, per_candidate, per_random))
    return Estimate(round(seconds, 1), parties, batches, candidates, *speeds)


def _candidates(plan: BatchPlan) -> int:
    return plan.candidates or plan.outputs


def _seconds(grade: Grade, kind: Kind, plan: BatchPlan, parties: int) -> float:
    """One party's processor time for a batch, from a run of all its parties in this process."""
    growth = _PROBES[grade.protocol].growth
    count = 2 if growth else parties
    batch = Batch(settle(JobSpec(count=plan.outputs, kind=kind, **grade.model_dump()), count), plan)
    backlog = RECIPES[grade.protocol].backlog(batch, count)

    def channel_of(party: int) -> FrameChannel:
        def transmit(to: int, frame: bytes) -> None:
            channels[to].deliver(party, frame)

        return FrameChannel(party, count, transmit, timeout=600, backlog=backlog)

    async def take_part(channel: FrameChannel) -> None:
        await make_batch(await Session.start(channel, bytes(32), {}), batch)

    async def everyone() -> None:
        await asyncio.gather(*map(take_part, channels.values()))

    channels = {party: channel_of(party) for party in range(1, count + 1)}
    began = time.process_time()
    asyncio.run(everyone())
    return (time.process_time() - began) / count * (growth(parties) if growth else 1)
