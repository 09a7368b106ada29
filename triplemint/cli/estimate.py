"""About how long stock takes to make: one party's steps, as the planner counts them, each timed here and now."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from triplemint.common.commitments import Shares
from triplemint.common.field import Points, Vector, random_vector
from triplemint.common.stock import Grade, Kind, ProtocolName
from triplemint.offline.modexp import Numbers
from triplemint.offline.paillier import PrivateKey, Scheme
from triplemint.offline.plan import JobSpec
from triplemint.offline.publishing import committer
from triplemint.offline.recipes import plan_job

# What the node, the broker and new connections add to any batch.
_BATCH_SECONDS = 0.2
_ROWS = 256


class _Speeds(NamedTuple):
    """One party's seconds for a batch, a candidate, the test of a candidate, and a random."""

    batch: float
    candidate: float
    test: float
    random: float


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
    if not specs:
        return Estimate(0, parties, 0, 0, 0, 0, 0)
    plans = [batch for spec in specs if spec.kind != "random" for batch in plan_job(spec, parties).batches]
    batches = sum(plan.repeat for plan in plans)
    candidates = sum(plan.repeat * (plan.candidates or plan.outputs) for plan in plans)

    speeds = _SPEEDS[grade.protocol](specs[0], parties)
    per_candidate = speeds.candidate + speeds.test * sum(plan.repeat * plan.tested for plan in plans) / (
        candidates or 1
    )
    seconds = batches * speeds.batch + candidates * per_candidate + needs["random"] * speeds.random
    rounded = (float(f"{speed:.3g}") for speed in (speeds.batch, per_candidate, speeds.random))
    return Estimate(round(seconds, 1), parties, batches, candidates, *rounded)


def _paillier(spec: JobSpec, parties: int) -> _Speeds:
    """A key, then for each candidate an encryption, a γ for each peer, and a decryption. A test repeats the α's."""
    scheme = Scheme(spec.paillier, spec.key_bits, "auto")
    began = time.process_time()
    key = PrivateKey.generate(scheme)
    generation = time.process_time() - began

    shares, nonces, blindings = map(_numbers, (252, scheme.nonce_bits, scheme.blinding_bits(spec.security)))
    alpha = key.encrypt(shares, nonces)
    own = _each(lambda: key.decrypt(key.encrypt(shares, nonces)))
    answers = (parties - 1) * _each(lambda: key.public.affine(alpha, shares, shares, blindings))
    test = (parties - 1) * _each(lambda: key.public.encrypt(shares, nonces))
    test += _each(lambda: key.sum_of_affines(shares, nonces, [(shares, shares, blindings)] * (parties - 1)))
    return _Speeds(_BATCH_SECONDS + generation, own + answers, test, _element())


def _orlandi(spec: JobSpec, parties: int) -> _Speeds:
    """Paillier, and six published sharings a candidate: its own five, and its part of the outputs."""
    shares = Shares.blind(random_vector(_ROWS))
    encoded = committer().commit(shares)
    commit = _each(lambda: committer().commit(shares))
    adding = _each(lambda: committer().total(dict.fromkeys(range(1, parties + 1), encoded)))
    sharing = commit + adding + _each(lambda: Points.from_bytes(encoded))
    passive = _paillier(spec, parties)
    return _Speeds(passive.batch, passive.candidate + 6 * sharing, passive.test + 5 * (parties - 1) * commit, sharing)


def _dgkn(spec: JobSpec, parties: int) -> _Speeds:
    """A triple takes four sharings and an opening. The work on each grows about as the number of parties."""
    sharing = (parties + 2) * _element()
    return _Speeds(_BATCH_SECONDS, 5 * sharing, 0, sharing)


def _element() -> float:
    """Drawing, multiplying, encoding and decoding one field element."""
    factors = random_vector(_ROWS)
    return _each(lambda: Vector.from_bytes((random_vector(_ROWS) * factors).to_bytes()))


def _each(work: Callable[[], object]) -> float:
    """The seconds for one of `_ROWS` rows, once tables are built."""
    work()
    began = time.process_time()
    work()
    return (time.process_time() - began) / _ROWS


def _numbers(bits: int) -> Numbers:
    return np.frombuffer(os.urandom(_ROWS * (bits // 8)), np.uint8).reshape(_ROWS, -1)


_SPEEDS: dict[ProtocolName, Callable[[JobSpec, int], _Speeds]] = {
    "orlandi": _orlandi,
    "dgkn": _dgkn,
    "paillier": _paillier,
}
