"""The table of preprocessors, by protocol and generator. Nodes and workers reach a preprocessor only through it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from triplemint.common.errors import InvalidInput
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import public_part
from triplemint.common.protocols import require_fit
from triplemint.common.stock import ProtocolName
from triplemint.offline.batch import Batch
from triplemint.offline.dgkn import batch as dgkn
from triplemint.offline.dgkn.hyperinvertible import HyperinvertibleSharings
from triplemint.offline.dgkn.prss import Prss
from triplemint.offline.orlandi import batch as orlandi
from triplemint.offline.orlandi.lattice import batch as lattice
from triplemint.offline.orlandi.lattice import planner as lattice_planner
from triplemint.offline.orlandi.planner import CutAndChoosePlanner
from triplemint.offline.passive import batch as passive
from triplemint.offline.plan import Generator, JobSpec, Plan
from triplemint.offline.planner import EvenPlanner, Planner, refusal
from triplemint.offline.profiling import logging_phases


@dataclass(frozen=True)
class Preprocessor:
    """One way to make one protocol's stock."""

    planner: Planner
    # Runs one batch, and returns this party's items, packed.
    make: Callable[[ProtocolSession, Batch], Awaitable[bytes]]
    # An upper bound on the bytes that an honest peer sends before this party reads them, given the number of parties.
    backlog: Callable[[Batch, int], int]
    # The part of a batch's items that is the same at every party. The nodes sign it.
    public_part: Callable[[bytes], bytes] = lambda items: b""
    # Whether a cheater improves its odds by having a batch made again, as it does under cut-and-choose.
    retry_helps_cheater: Callable[[JobSpec], bool] = lambda spec: False


PREPROCESSORS: dict[tuple[ProtocolName, Generator | None], Preprocessor] = {
    ("orlandi", "paillier"): Preprocessor(
        CutAndChoosePlanner(),
        orlandi.make_batch,
        orlandi.backlog,
        public_part,
        retry_helps_cheater=lambda spec: spec.kind != "random",
    ),
    ("orlandi", "lattice"): Preprocessor(
        EvenPlanner(lattice_planner.largest_batch, lambda spec: lattice_planner.SECURITY_BITS, costly_batches=True),
        lattice.make_batch,
        lattice_planner.backlog,
        public_part,
    ),
    ("dgkn", "hyper"): Preprocessor(
        EvenPlanner(dgkn.largest_batch), partial(dgkn.make_batch, HyperinvertibleSharings.start), dgkn.backlog
    ),
    ("dgkn", "prss"): Preprocessor(
        EvenPlanner(dgkn.largest_prss_batch), partial(dgkn.make_batch, Prss.start), dgkn.backlog
    ),
    ("paillier", None): Preprocessor(
        EvenPlanner(passive.largest_batch, passive.security_bits), passive.make_batch, passive.backlog
    ),
}


def preprocessor(spec: JobSpec) -> Preprocessor:
    """Return the preprocessor of a job. The caller must have applied `resolve_defaults`."""
    return PREPROCESSORS[spec.protocol, spec.generator]


def resolve_defaults(spec: JobSpec, parties: int, *, lattice_allowed: bool = False) -> JobSpec:
    """Return `spec` with its generator chosen. Raise `InvalidInput` if the job does not suit this many parties.

    `lattice_allowed` makes `lattice` the default. The caller must ensure that every party has chosen it.
    """
    require_fit(spec.protocol, parties)
    if spec.protocol == "dgkn":
        return spec.model_copy(update={"generator": dgkn.choose_generator(spec, parties)})
    if spec.protocol == "orlandi":
        return spec.model_copy(update={"generator": lattice_planner.choose_generator(spec, lattice_allowed)})
    return spec


def plan_job(spec: JobSpec, parties: int) -> Plan:
    """Cut a job into batches."""
    spec = resolve_defaults(spec, parties)
    return preprocessor(spec).planner.plan(spec, parties)


def verify_plan(spec: JobSpec, plan: Plan, parties: int) -> None:
    """Raise `Refused` unless a peer's `spec` suits this cluster, and `plan` is a sound way to carry it out."""
    try:
        resolved = resolve_defaults(spec, parties)
    except InvalidInput as problem:
        raise refusal(problem.detail.removesuffix(".")) from None
    if resolved != spec:
        raise refusal("its job names no generator")
    preprocessor(spec).planner.verify(spec, plan, parties)


async def make_batch(session: ProtocolSession, batch: Batch) -> bytes:
    """Run one batch, and return this party's items, packed."""
    with logging_phases():
        return await preprocessor(resolve_defaults(batch.spec, len(session.parties))).make(session, batch)
