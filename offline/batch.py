"""What a worker hands to a preprocessor: one batch to make, and the callbacks that report on it."""

from collections.abc import Callable
from dataclasses import dataclass

from triplemint.offline.paillier.scheme import Scheme
from triplemint.offline.plan import BatchPlan, JobSpec


@dataclass(frozen=True)
class Batch:
    """One batch of a job. `kernel` is the party's setting for big-number arithmetic."""

    spec: JobSpec
    plan: BatchPlan
    kernel: str = "auto"
    on_progress: Callable[[float], None] = lambda fraction: None
    # Called just before this party reveals its part of the coin. A peer that aborts later may have seen the coin.
    on_reveal: Callable[[], None] = lambda: None

    @property
    def scheme(self) -> Scheme:
        """The Paillier parameters of the job, for the preprocessors that use Paillier encryption."""
        return Scheme(self.spec.paillier, self.spec.key_bits, self.kernel)
