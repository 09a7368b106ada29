"""One batch of stock, from nothing to verified items. Any failure discards all of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from triplemint.common.commitments import Committed, pack_items
from triplemint.common.errors import CheckFailed
from triplemint.common.field import Indices, P, Vector, derived_vector, expand, scalar
from triplemint.common.opening import Opener
from triplemint.common.session import Session, compute
from triplemint.common.sharing import Shared, Triples
from triplemint.common.stock import Kind
from triplemint.offline.distillation import DISTILLATIONS
from triplemint.offline.draws import Draws, ciphertexts_per_candidate
from triplemint.offline.paillier import Scheme
from triplemint.offline.phases import begin
from triplemint.offline.plan import BatchPlan, JobSpec
from triplemint.offline.publishing import committing_on
from triplemint.offline.rand import recommit, verified_rand
from triplemint.offline.triplegen import Parts, triple_gen
from triplemint.offline.verification import cut_and_choose, triple_test

# TripleGen's part of a batch's time.
_GENERATION = 0.88


@dataclass(frozen=True)
class Batch:
    """What to make, and whom to tell on the way."""

    spec: JobSpec
    plan: BatchPlan
    kernel: str = "auto"
    on_progress: Callable[[float], None] = lambda fraction: None
    # Called just before this party reveals its part of the coin: a peer that leaves from then on may have seen it.
    on_reveal: Callable[[], None] = lambda: None

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.spec.paillier, self.spec.key_bits, self.kernel)

    @property
    def backlog(self) -> int:
        """More than an honest peer can send ahead of this party, which is at most two rounds."""
        ciphertexts = ciphertexts_per_candidate(self.scheme) * self.scheme.ciphertext_bytes
        return 2**16 + self.plan.candidates * (ciphertexts + 256) + self.plan.outputs * 128


async def make_batch(session: Session, batch: Batch) -> bytes:
    """This party's items, packed. Returns only if every check has passed here, and all saw the same broadcasts."""
    with committing_on(batch.kernel):
        parts = await _MAKERS[batch.spec.kind](Opener(session), batch)
    await session.confirm()
    return pack_items(parts)


async def random_triples(opener: Opener, batch: Batch) -> Triples:
    """RandomTriple: generate, test, distil. The distillation's openings are still to be checked."""
    session, plan = opener.session, batch.plan

    draws = Draws.fresh(session, batch.scheme, batch.spec.security, plan.candidates)
    candidates = await triple_gen(session, draws, lambda fraction: batch.on_progress(fraction * _GENERATION))

    begin("cut-and-choose")
    coin = await session.flip_coin(batch.on_reveal)
    order = _shuffled(session.digest("shuffle"), coin, plan.candidates)
    tested, kept = order[: plan.tested], order[plan.tested :]
    r = derived_vector(session.digest("challenge"), coin, 1)

    await cut_and_choose(session, candidates, tested)
    begin("test")
    triples = await triple_test(opener, Parts(*(Shared.of(session.party, s[kept]) for s in candidates.sharings)), r)

    del candidates

    begin("distil")
    return await DISTILLATIONS[batch.spec.distillation](opener, triples, plan, coin)


async def bits_from_triples(opener: Opener, triples: Triples) -> Shared:
    """A uniform bit from each triple, which is spent: the sign of a, which a² does not show."""
    a, b, c = triples

    difference = await opener.open_masked(a - b)
    squares = await opener.open(c + a * difference)
    inverse_roots = await compute(len(a) * 256, lambda: _inverse_roots(squares))

    return (a * inverse_roots + scalar(1)) * scalar((P + 1) // 2)


def _inverse_roots(squares: Vector) -> Vector:
    inverses = squares.vartime_sqrt().inverse()
    if squares * inverses * inverses != Vector.zeros(len(squares)) + scalar(1):
        raise CheckFailed("a random value is zero, which chance cannot explain.", check="bit")
    return inverses


def _shuffled(context: bytes, coin: bytes, count: int) -> Indices:
    """A uniform permutation: the order of 256-bit pseudorandom keys."""
    return np.argsort(np.frombuffer(expand(context, coin, 32 * count), "S32"), kind="stable").astype(np.int64)


async def _make_triples(opener: Opener, batch: Batch) -> list[Committed]:
    return await recommit(opener, await random_triples(opener, batch))


async def _make_bits(opener: Opener, batch: Batch) -> list[Committed]:
    triples = await random_triples(opener, batch)
    await opener.check()
    return await recommit(opener, [await bits_from_triples(opener, triples)])


async def _make_randoms(opener: Opener, batch: Batch) -> list[Committed]:
    return [await verified_rand(opener, batch.plan.outputs)]


_MAKERS: dict[Kind, Callable[[Opener, Batch], Awaitable[list[Committed]]]] = {
    "triple": _make_triples,
    "bit": _make_bits,
    "random": _make_randoms,
}
