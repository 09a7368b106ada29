"""Plans for cut-and-choose: the cheapest batches that each fail with probability at most 2^−s.

A batch makes K = buckets·bucket_size + tested candidates, reveals `tested` of them, and distils the rest in buckets,
each of which hides up to `tolerated` leaky candidates. A bit is made from one triple, so bits are planned as triples.

    distillation   bucket size   tolerated   outputs a bucket   also
    packed         2m + 1        t < m       m − t              m <= 256
    paper          2d + 1        d           1                  Equation 1

The cost of a batch is its number of candidates. The cost of an output falls as the batch grows, so a job is cut evenly
into the fewest batches that fit a worker's memory. The search for one batch is exhaustive. A quick lower bound orders
all shapes by cost, and they are priced exactly in that order, until no bound is below the best cost so far.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import MAX_PARTIES, MAX_SECURITY
from triplemint.offline.orlandi.soundness import TOLERANCE, Buckets, Integers, equation_1, security_ceiling
from triplemint.offline.plan import INSECURE_KEY_BITS, MAX_BATCH_ITEMS, BatchPlan, Distillation, JobSpec, Plan
from triplemint.offline.planner import EvenPlanner, refusal

# Interpolation is quadratic in m, and from here on costs about as much as the candidates that it saves.
MAX_DEGREE = 256
# Twice as many candidates would save under 4%, and leave half as many batches to share among the workers.
MAX_CANDIDATES = 15_000
MAX_CIPHERTEXT_BYTES = 46_000_000

# Batches round their outputs up. The last few are trimmed to make up for that, so that none of them is very small.
_TAIL_BATCHES = 4
# Equation 1 gains d·log2(M), so a few buckets can cost less than one.
_FEW_BUCKETS = 4
_DECIMALS = 2

_RANDOMS = EvenPlanner(lambda spec, parties: MAX_BATCH_ITEMS)


def max_candidates(key_bits: int, parties: int) -> int:
    """Return the most candidates that a worker can hold. Even the lowest figure, 1,871, allows every security level."""
    if not 2 <= parties <= MAX_PARTIES:
        raise InvalidInput(f"A job needs 2 to {MAX_PARTIES} parties, not {parties}.")
    ciphertexts = 2 if key_bits == INSECURE_KEY_BITS else 1
    return min(MAX_CANDIDATES, MAX_CIPHERTEXT_BYTES // ((parties - 1) * ciphertexts * key_bits // 4))


class CutAndChoosePlanner:
    def plan(self, spec: JobSpec, parties: int) -> Plan:
        cap = max_candidates(spec.key_bits, parties)
        if spec.kind == "random":
            return _RANDOMS.plan(spec, parties)
        batches = _cut_triples(spec.count, _Search(spec.distillation, spec.security, cap))
        return Plan(batches=batches, security_bits=round(min(MAX_SECURITY, *map(_security_bits, batches)), _DECIMALS))

    def verify(self, spec: JobSpec, plan: Plan, parties: int) -> None:
        if spec.kind == "random":
            _RANDOMS.verify(spec, plan, parties)
            return
        if plan.outputs < spec.count:
            raise refusal(f"it yields {plan.outputs:,} items, fewer than the {spec.count:,} ordered")
        if plan.outputs > spec.count + spec.count // 10 + MAX_DEGREE:
            raise refusal(f"it yields {plan.outputs:,} items, far more than the {spec.count:,} ordered")

        cap = max_candidates(spec.key_bits, parties)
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


def _security_bits(batch: BatchPlan) -> float:
    return Buckets(batch.buckets, batch.bucket_size, batch.tolerated).security_bits(batch.tested)


def _divide_up(total: int, parts: int) -> int:
    return -(-total // parts)


def _packed_shapes(outputs: int, _cap: int) -> Integers:
    """List every degree m with each yield m − t of a bucket, using the fewest buckets that give `outputs`."""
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
    """The rules of one distillation. `shapes` returns four rows: buckets, bucket size, tolerated and outputs."""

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
        """Rule out the shapes for which `tested` is certainly too low. This is exact for Equation 1."""
        count, size, tolerated, _ = shapes
        passes = security_ceiling(count, size, tolerated, tested) >= self.security - TOLERANCE
        if _RULES[self.distillation].needs_equation_1:
            passes &= equation_1(count, tolerated, tested) > self.security + TOLERANCE
        return passes

    def lower_bounds(self, outputs: int) -> tuple[Integers, Integers]:
        """Return the shapes that may fit the cap, each with a lower bound on the candidates that it must test."""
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
    """Return the batch with the fewest candidates that yields at least `outputs`, if any fits."""
    shapes, lower_bounds = search.lower_bounds(outputs)
    best, budget = None, search.cap
    for index in np.argsort(shapes[0] * shapes[1] + lower_bounds, kind="stable"):
        count, size, tolerated, made = map(int, shapes[:, index])
        least, most = int(lower_bounds[index]), budget - count * size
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
