"""One batch of `orlandi` stock by the paper's method. Any failed check discards the whole batch."""

from collections.abc import Awaitable, Callable

import numpy as np

from triplemint.common.algebra.field import Indices, P, Vector, derived_vector, expand, scalar
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.common.pedersen.commitments import Committed, pack_items
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.common.stock import Kind
from triplemint.offline.batch import Batch
from triplemint.offline.orlandi.distillation import DISTILLATIONS
from triplemint.offline.orlandi.rand import recommit, verified_rand
from triplemint.offline.orlandi.seeds import SeededRandomness, ciphertexts_per_candidate
from triplemint.offline.orlandi.triplegen import Parts, triple_gen
from triplemint.offline.orlandi.verification import cut_and_choose, triple_test
from triplemint.offline.profiling import begin

# TripleGen's share of a batch's time, for progress reports.
_TRIPLEGEN_SHARE = 0.88


def backlog(batch: Batch, parties: int) -> int:
    """Bound the bytes that an honest peer sends ahead of this party, which is at most two rounds."""
    ciphertexts = ciphertexts_per_candidate(batch.scheme) * batch.scheme.ciphertext_bytes
    return 2**16 + batch.plan.candidates * (ciphertexts + 256) + batch.plan.outputs * 128


async def make_batch(session: ProtocolSession, batch: Batch) -> bytes:
    """Return this party's packed items, once every check has passed and all parties have seen the same broadcasts."""
    parts = await _MAKERS[batch.spec.kind](Opener(session), batch)
    await session.confirm()
    return pack_items(parts)


async def random_triples(opener: Opener, batch: Batch) -> Triples:
    """RandomTriple: generate, test and distil. The caller must check the distillation's openings."""
    session, plan = opener.session, batch.plan

    randomness = SeededRandomness.fresh(session, batch.scheme, batch.spec.security, plan.candidates)
    candidates = await triple_gen(session, randomness, lambda fraction: batch.on_progress(fraction * _TRIPLEGEN_SHARE))

    begin("cut-and-choose")
    coin = await session.flip_coin(batch.on_reveal)
    order = _shuffled(session.digest("shuffle"), coin, plan.candidates)
    tested, kept = order[: plan.tested], order[plan.tested :]
    r = derived_vector(session.digest("challenge"), coin, 1)

    await cut_and_choose(session, candidates, tested)
    begin("test")
    triples = await triple_test(
        opener, Parts(*(PedersenShared.of(session.party, s[kept]) for s in candidates.sharings)), r
    )

    del candidates

    begin("distil")
    return await DISTILLATIONS[batch.spec.distillation](opener, triples, plan, coin)


async def bits_from_triples(opener: Opener, triples: Triples) -> PedersenShared:
    """Spend each triple on a uniform bit. The bit is the sign of a, which the opened a² does not reveal."""
    a, b, c = triples

    difference = await opener.open_masked(a - b)
    squares = await opener.open(c + a * difference)
    inverse_roots = await offload(len(a) * 256, lambda: _inverse_roots(squares))

    return (a * inverse_roots + scalar(1)) * scalar((P + 1) // 2)


def _inverse_roots(squares: Vector) -> Vector:
    inverses = squares.vartime_sqrt().inverse()
    if squares * inverses * inverses != Vector.zeros(len(squares)) + scalar(1):
        raise CheckFailed("a random value is zero, which chance cannot explain.", check="bit")
    return inverses


def _shuffled(context: bytes, coin: bytes, count: int) -> Indices:
    """Derive a uniform permutation from the coin, by sorting 256-bit pseudorandom keys."""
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
