"""How each protocol's stock is planned and made. Nodes and workers reach the protocols only through this table."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from triplemint.common.commitments import public_part
from triplemint.common.errors import InvalidInput
from triplemint.common.protocols import require_fit
from triplemint.common.session import Session
from triplemint.common.stock import MAX_SECURITY, ProtocolName
from triplemint.offline import batch as orlandi
from triplemint.offline import passive, planner
from triplemint.offline.batch import Batch
from triplemint.offline.dgkn import batch as dgkn
from triplemint.offline.phases import logging_phases
from triplemint.offline.plan import Generator, JobSpec, Plan


@dataclass(frozen=True)
class Recipe:
    """The integers are the number of parties."""

    plan: Callable[[JobSpec, int], Plan]
    verify: Callable[[JobSpec, Plan, int], None]
    make: Callable[[Session, Batch], Awaitable[bytes]]
    # The bytes that one peer may have waiting at a worker.
    backlog: Callable[[Batch, int], int]
    generator: Callable[[JobSpec, int], Generator | None] = lambda spec, parties: None
    # What of a batch's items is the same at every party, for the nodes to sign.
    public_part: Callable[[bytes], bytes] = lambda items: b""
    # Whether a batch is tested by a coin, so that a cheater gains by having it made again.
    flips_coin: Callable[[JobSpec], bool] = lambda spec: False


@dataclass(frozen=True)
class _EvenCut:
    """Plans with no cut-and-choose: the fewest batches, as equal as can be."""

    largest: Callable[[JobSpec, int], int]
    security_bits: Callable[[JobSpec], int]

    def plan(self, spec: JobSpec, parties: int) -> Plan:
        batches = planner.cut_evenly(spec.count, self.largest(spec, parties))
        return Plan(batches=batches, security_bits=self.security_bits(spec))

    def verify(self, spec: JobSpec, plan: Plan, parties: int) -> None:
        if plan.outputs != spec.count:
            raise planner.refusal(f"it yields {plan.outputs:,} items, not the {spec.count:,} ordered")
        planner.verify_untested(plan, self.largest(spec, parties), f"{spec.protocol} batches")
        if plan.security_bits > (bits := self.security_bits(spec)):
            raise planner.refusal(f"it claims {plan.security_bits} bits of security, and has {bits}")


# The checks of dgkn never miss. The level of paillier is that of the blinding in its γ's.
_DGKN = _EvenCut(dgkn.largest_batch, lambda spec: MAX_SECURITY)
_PAILLIER = _EvenCut(passive.largest_batch, lambda spec: MAX_SECURITY if spec.kind == "random" else spec.security)

RECIPES: dict[ProtocolName, Recipe] = {
    "orlandi": Recipe(
        planner.plan_job,
        planner.verify_plan,
        orlandi.make_batch,
        lambda batch, parties: batch.backlog,
        public_part=public_part,
        flips_coin=lambda spec: spec.kind != "random",
    ),
    "dgkn": Recipe(_DGKN.plan, _DGKN.verify, dgkn.make_batch, dgkn.backlog, generator=dgkn.choose_generator),
    "paillier": Recipe(_PAILLIER.plan, _PAILLIER.verify, passive.make_batch, passive.backlog),
}


def settle(spec: JobSpec, parties: int) -> JobSpec:
    """`spec` with nothing left to choose. Raises `InvalidInput` if so many parties cannot do it."""
    require_fit(spec.protocol, parties)
    return spec.model_copy(update={"generator": RECIPES[spec.protocol].generator(spec, parties)})


def plan_job(spec: JobSpec, parties: int) -> Plan:
    return RECIPES[spec.protocol].plan(settle(spec, parties), parties)


def verify_plan(spec: JobSpec, plan: Plan, parties: int) -> None:
    """Raise `Refused` unless a peer's `spec` suits this cluster, and `plan` is a sound way to do it."""
    try:
        settled = settle(spec, parties)
    except InvalidInput as problem:
        raise planner.refusal(problem.detail.removesuffix(".")) from None
    if settled != spec:
        raise planner.refusal("its job names no generator")
    RECIPES[spec.protocol].verify(spec, plan, parties)


async def make_batch(session: Session, batch: Batch) -> bytes:
    """This party's items, packed."""
    with logging_phases():
        return await RECIPES[batch.spec.protocol].make(session, batch)
