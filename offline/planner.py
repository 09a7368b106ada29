"""What every planner does, and the planner of the preprocessors that need no cut-and-choose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from triplemint.common.errors import Refused
from triplemint.common.stock import MAX_SECURITY
from triplemint.offline.plan import BatchPlan, JobSpec, Plan


class Planner(Protocol):
    """The party that orders a job plans it. Every other party verifies that plan, which is untrusted input."""

    def plan(self, spec: JobSpec, parties: int) -> Plan:
        """Cut the job into batches."""

    def verify(self, spec: JobSpec, plan: Plan, parties: int) -> None:
        """Raise `Refused` unless `plan` is a sound way to carry out the job. It need not be the cheapest."""


@dataclass(frozen=True)
class EvenPlanner:
    """Plans the fewest batches that hold the job, as equal in size as possible."""

    # The most items in one batch, given the number of parties.
    largest: Callable[[JobSpec, int], int]
    security_bits: Callable[[JobSpec], int] = lambda spec: MAX_SECURITY
    # Whether a small batch costs nearly as much as a full one, so that a peer could waste work with many small ones.
    costly_batches: bool = False

    def plan(self, spec: JobSpec, parties: int) -> Plan:
        count = -(-spec.count // self.largest(spec, parties))
        each, larger = divmod(spec.count, count)
        shapes = ((larger, each + 1), (count - larger, each))
        batches = [BatchPlan(repeat=repeat, outputs=outputs) for repeat, outputs in shapes if repeat]
        return Plan(batches=batches, security_bits=self.security_bits(spec))

    def verify(self, spec: JobSpec, plan: Plan, parties: int) -> None:
        if plan.outputs != spec.count:
            raise refusal(f"it yields {plan.outputs:,} items, not the {spec.count:,} ordered")
        largest = self.largest(spec, parties)
        if self.costly_batches and plan.batch_count > (fewest := -(-spec.count // largest)):
            raise refusal(f"it has {plan.batch_count:,} batches, where {fewest:,} would do")
        for batch in plan.batches:
            if batch != BatchPlan(repeat=batch.repeat, outputs=batch.outputs):
                raise refusal("the job has no cut-and-choose, so buckets, bucket_size, tolerated and tested must be 0")
            if batch.outputs > largest:
                raise refusal(f"a batch has {batch.outputs:,} items, and a worker makes at most {largest:,} at once")
        if plan.security_bits > (bits := self.security_bits(spec)):
            raise refusal(f"it claims {plan.security_bits} bits of security, and has {bits}")


def refusal(reason: str) -> Refused:
    return Refused(f"The plan is refused: {reason}.", hint="Check that all parties run the same version of triplemint.")
