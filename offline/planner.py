"""The cheapest batches that each fail with probability at most 2^−s, and the check of a plan that a peer proposes.

    distillation   bucket size   tolerated   outputs a bucket   also
    packed         2m + 1        t < m       m − t              m <= 256
    paper          2d + 1        d           1                  Equation 1

A batch costs its candidates, tested or not. The cost of an output falls as the batch grows, so a job is cut evenly
into the fewest batches that fit a worker's memory. For one batch the search is exhaustive: a quick bound puts a floor
under the cost of every shape, and shapes are priced exactly, lowest floor first, until no floor is below the best.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from triplemint.common.errors import InvalidInput, Refused
from triplemint.common.stock import MAX_PARTIES, MAX_SECURITY
from triplemint.offline.plan import INSECURE_KEY_BITS, MAX_BATCH_ITEMS, BatchPlan, Distillation, JobSpec, Plan
from triplemint.offline.soundness import TOLERANCE, Buckets, Integers, equation_1, security_ceiling

# Interpolation is quadratic in m, and from here on costs about as much as the candidates that it saves.
MAX_DEGREE = 256
# Twice as many would save under 4%, and leave half as many batches to share among the workers.
MAX_CANDIDATES = 15_000
MAX_CIPHERTEXT_BYTES = 46_000_000

# Shapes round their outputs up, and this many final batches share the saving, so none is a quarter short of the rest.
_TAIL_BATCHES = 4
# Equation 1 gains d·log2(M), so a few buckets can cost less than one.
_FEW_BUCKETS = 4
_DECIMALS = 2


def max_candidates(key_bits: int, parties: int) -> int:
    """The largest batch that a worker can hold. Even the lowest, 1,871, admits every security level."""
    if not 2 <= parties <= MAX_PARTIES:
        raise InvalidInput(f"A job needs 2 to {MAX_PARTIES} parties, not {parties}.")
    ciphertexts = 2 if key_bits == INSECURE_KEY_BITS else 1
    return min(MAX_CANDIDATES, MAX_CIPHERTEXT_BYTES // ((parties - 1) * ciphertexts * key_bits // 4))


def plan_job(spec: JobSpec, parties: int) -> Plan:
    """The plan for `spec`. A bit is made from one triple, so bits are planned as triples."""
    cap = max_candidates(spec.key_bits, parties)
    if spec.kind == "random":
        return Plan(batches=cut_evenly(spec.count, MAX_BATCH_ITEMS), security_bits=MAX_SECURITY)
    batches = _cut_triples(spec.count, _Search(spec.distillation, spec.security, cap))
    return Plan(batches=batches, security_bits=round(min(MAX_SECURITY, *map(_security_bits, batches)), _DECIMALS))


def verify_plan(spec: JobSpec, plan: Plan, parties: int) -> None:
    """Raise `Refused` unless `plan` is a sound way to do `spec`. It need not be the cheapest."""
    cap = max_candidates(spec.key_bits, parties)
    if plan.outputs < spec.count:
        raise refusal(f"it yields {plan.outputs:,} items, fewer than the {spec.count:,} ordered")
    if plan.outputs > spec.count + spec.count // 10 + MAX_DEGREE:
        raise refusal(f"it yields {plan.outputs:,} items, far more than the {spec.count:,} ordered")

    if spec.kind == "random":
        verify_untested(plan, MAX_BATCH_ITEMS, "randoms")
        return

    # Sizes come first: they bound the work of computing the level.
    for batch in plan.batches:
        if batch.candidates > cap:
            raise refusal(f"a batch has {batch.candidates:,} candidates, and a worker holds at most {cap:,}")
        if batch.buckets == 0 or batch.tested == 0:
            raise refusal("a batch needs at least one bucket and one tested candidate")
        if batch.bucket_size % 2 == 0:
            raise refusal(f"the bucket size must be odd, and is {batch.bucket_size}")
        _RULES[spec.distillation].verify(batch, spec.security)

    bits = min(map(_security_bits, plan.batches))
    if bits < spec.security - TOLERANCE:
        raise refusal(f"its weakest batch has {bits:.6f} bits of security, below the {spec.security} ordered")
    if plan.security_bits > round(bits + TOLERANCE, _DECIMALS):
        raise refusal(f"it claims {plan.security_bits} bits of security, and its weakest batch has {bits:.2f}")


def verify_untested(plan: Plan, largest: int, what: str) -> None:
    for batch in plan.batches:
        if batch.buckets or batch.bucket_size or batch.tolerated or batch.tested:
            raise refusal(f"{what} have no cut-and-choose, so buckets, bucket_size, tolerated and tested must be 0")
        if batch.outputs > largest:
            raise refusal(f"a batch has {batch.outputs:,} items, and a worker makes at most {largest:,} at once")


def refusal(reason: str) -> Refused:
    return Refused(f"The plan is refused: {reason}.", hint="Check that all parties run the same version of triplemint.")


def _security_bits(batch: BatchPlan) -> float:
    return Buckets(batch.buckets, batch.bucket_size, batch.tolerated).security_bits(batch.tested)


def _divide_up(total: int, parts: int) -> int:
    return -(-total // parts)


def _packed_shapes(outputs: int, _cap: int) -> Integers:
    """For each yield m − t of a bucket, the fewest buckets that suffice, with every m. Any more only add cost."""
    counts = np.unique(-(-outputs // np.arange(1, MAX_DEGREE + 1)))
    count, m = (axis.ravel() for axis in np.meshgrid(counts, np.arange(1, MAX_DEGREE + 1)))
    each = -(-outputs // count)
    return np.stack([count, 2 * m + 1, m - each, count * each])[:, each <= m]


def _paper_shapes(outputs: int, cap: int) -> Integers:
    counts = np.arange(outputs, max(outputs, _FEW_BUCKETS) + 1)
    count, d = (axis.ravel() for axis in np.meshgrid(counts, np.arange(min(cap // (2 * outputs), MAX_DEGREE) + 1)))
    return np.stack([count, 2 * d + 1, d, count])


def _verify_packed(batch: BatchPlan, _security: int) -> None:
    m = batch.bucket_size // 2
    if m > MAX_DEGREE:
        raise refusal(f"a packed bucket holds at most {2 * MAX_DEGREE + 1} candidates, not {batch.bucket_size:,}")
    if batch.tolerated >= m:
        raise refusal(f"a packed bucket of {batch.bucket_size} must tolerate fewer than {m}, not {batch.tolerated:,}")
    if batch.outputs != (outputs := batch.buckets * (m - batch.tolerated)):
        raise refusal(f"a packed batch of this shape has {outputs:,} outputs, not {batch.outputs:,}")


def _verify_paper(batch: BatchPlan, security: int) -> None:
    d = batch.bucket_size // 2
    if d > MAX_DEGREE:
        raise refusal(f"a paper bucket holds at most {2 * MAX_DEGREE + 1} candidates, not {batch.bucket_size:,}")
    if batch.tolerated != d:
        raise refusal(f"a paper bucket of {batch.bucket_size:,} tolerates exactly {d:,}, not {batch.tolerated:,}")
    if batch.outputs != batch.buckets:
        raise refusal(f"a paper batch has one output a bucket, so {batch.buckets:,}, not {batch.outputs:,}")
    if (bits := float(equation_1(batch.buckets, d, batch.tested))) <= security - TOLERANCE:
        raise refusal(f"Equation 1 gives a batch {bits:.6f} bits, and must give more than {security}")


@dataclass(frozen=True)
class _Rules:
    """What sets a distillation apart. `shapes` has the rows buckets, bucket size, tolerated and outputs."""

    shapes: Callable[[int, int], Integers]
    verify: Callable[[BatchPlan, int], None]
    needs_equation_1: bool


_RULES: dict[Distillation, _Rules] = {
    "packed": _Rules(_packed_shapes, _verify_packed, needs_equation_1=False),
    "paper": _Rules(_paper_shapes, _verify_paper, needs_equation_1=True),
}


@dataclass(frozen=True)
class _Search:
    """The batches of one distillation that reach `security` with at most `cap` candidates."""

    distillation: Distillation
    security: int
    cap: int

    def plausible(self, shapes: Integers, tested: Integers) -> NDArray[np.bool_]:
        """False only where `tested` is too few. For Equation 1 it is also the last word."""
        count, size, tolerated, _ = shapes
        passes = security_ceiling(count, size, tolerated, tested) >= self.security - TOLERANCE
        if _RULES[self.distillation].needs_equation_1:
            passes &= equation_1(count, tolerated, tested) > self.security + TOLERANCE
        return passes

    def floors(self, outputs: int) -> tuple[Integers, Integers]:
        """The shapes that may fit the cap, and for each a number of tested candidates below which it fails."""
        shapes = _RULES[self.distillation].shapes(outputs, self.cap)
        shapes = shapes[:, shapes[0] * shapes[1] < self.cap]
        shapes = shapes[:, self.plausible(shapes, self.cap - shapes[0] * shapes[1])]

        high = self.cap - shapes[0] * shapes[1]
        low = np.ones_like(high)
        while (low < high).any():
            middle = (low + high) // 2
            passes = self.plausible(shapes, middle)
            low, high = np.where(passes, low, middle + 1), np.where(passes, middle, high)
        return shapes, low


@lru_cache(maxsize=1024)
def _cheapest(outputs: int, search: _Search) -> BatchPlan | None:
    """The batch with the fewest candidates that yields at least `outputs`, if any fits."""
    shapes, floors = search.floors(outputs)
    best, budget = None, search.cap
    for index in np.argsort(shapes[0] * shapes[1] + floors, kind="stable"):
        count, size, tolerated, made = map(int, shapes[:, index])
        least, most = int(floors[index]), budget - count * size
        if least > most:
            break
        if (tested := Buckets(count, size, tolerated).fewest_tested(search.security, least, most)) is not None:
            best = BatchPlan(
                repeat=1, buckets=count, bucket_size=size, tolerated=tolerated, tested=tested, outputs=made
            )
            budget = best.candidates - 1
    return best


def _cut_triples(count: int, search: _Search) -> list[BatchPlan]:
    def share(items: int, batches: int) -> BatchPlan:
        batch = _cheapest(_divide_up(items, batches), search)
        assert batch is not None, "whatever is smaller than a batch that fits must fit too"
        return batch

    # Each output takes two candidates at the very least.
    sizes = range(1, search.cap // 2 + 1)
    if count in sizes and (only := _cheapest(count, search)):
        return [only]
    largest = bisect_left(sizes, True, key=lambda outputs: _cheapest(outputs, search) is None)

    body = share(count, _divide_up(count, largest))
    batches = _divide_up(count, body.outputs)
    trimmed = min(_TAIL_BATCHES, batches - 1)
    tail = share(count - (batches - trimmed) * body.outputs, trimmed)
    if tail == body:
        return [body.model_copy(update={"repeat": batches})]
    return [body.model_copy(update={"repeat": batches - trimmed}), tail.model_copy(update={"repeat": trimmed})]


def cut_evenly(count: int, largest: int) -> list[BatchPlan]:
    batches = _divide_up(count, largest)
    each, larger = divmod(count, batches)
    return [
        BatchPlan(repeat=repeat, buckets=0, bucket_size=0, tolerated=0, tested=0, outputs=outputs)
        for repeat, outputs in ((larger, each + 1), (batches - larger, each))
        if repeat
    ]
