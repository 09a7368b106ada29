"""Estimate how long stock takes to make, by timing one party's steps here and counting them as the planner does."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from triplemint.common.algebra.field import Vector, random_vector
from triplemint.common.algebra.group import Bases
from triplemint.common.algebra.ring import RingElement
from triplemint.common.pedersen.commitments import Shares, add_commitments
from triplemint.common.stock import MAX_COUNT, Kind, ProtocolName, StockSpec
from triplemint.offline.modexp import Numbers
from triplemint.offline.orlandi.lattice.evaluation import GeometricPoints
from triplemint.offline.orlandi.lattice.planner import Shape
from triplemint.offline.orlandi.lattice.triplegen import MAX_LENGTH, Multiplier, Secrets
from triplemint.offline.paillier.scheme import PrivateKey, Scheme
from triplemint.offline.plan import Generator, JobSpec
from triplemint.offline.registry import plan_job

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


def estimate(needs: Mapping[Kind, int], stock: StockSpec, parties: int, generator: Generator | None = None) -> Estimate:
    """Estimate the time to make `needs`. Except under `lattice`, a bit is timed as the triple that it is made from."""
    level = stock.model_dump()
    specs = [JobSpec(count=count, kind=kind, generator=generator, **level) for kind, count in _orders(needs)]
    if not specs:
        return Estimate(0, parties, 0, 0, 0, 0, 0)
    plans = [batch for spec in specs if spec.kind != "random" for batch in plan_job(spec, parties).batches]
    batches = sum(plan.repeat for plan in plans)
    candidates = sum(plan.repeat * (plan.candidates or plan.outputs) for plan in plans)

    speeds = _lattice(specs, parties) if generator == "lattice" else _SPEEDS[stock.protocol](specs[0], parties)
    per_candidate = speeds.candidate + speeds.test * sum(plan.repeat * plan.tested for plan in plans) / (
        candidates or 1
    )
    seconds = batches * speeds.batch + candidates * per_candidate + needs["random"] * speeds.random
    rounded = (float(f"{speed:.3g}") for speed in (speeds.batch, per_candidate, speeds.random))
    return Estimate(round(seconds, 1), parties, batches, candidates, *rounded)


def _orders(needs: Mapping[Kind, int]) -> list[tuple[Kind, int]]:
    """Cut `needs` into the fewest jobs. A program that is too large to run can need more than one of a kind."""
    return [(kind, min(left, MAX_COUNT)) for kind, count in needs.items() for left in range(count, 0, -MAX_COUNT)]


def _paillier(spec: JobSpec, parties: int) -> _Speeds:
    """Time a key, and a candidate's encryption, γ's and decryption. Testing a candidate repeats the peers' α's."""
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
    """Time Paillier, and six commitments for each candidate: its own five, and its part of the outputs."""
    commit, adding, checking = _commitment(parties)
    sharing = commit + adding + checking
    passive = _paillier(spec, parties)
    return _Speeds(passive.batch, passive.candidate + 6 * sharing, passive.test + 5 * (parties - 1) * commit, sharing)


def _lattice(specs: list[JobSpec], parties: int) -> _Speeds:
    """Time a block's ring arithmetic, and the evaluation, commitment and check of a value. The speeds are averages."""
    sharing = sum(_commitment(parties))
    specs = [spec for spec in specs if spec.kind != "random"]
    if not specs:
        return _Speeds(0, 0, 0, sharing)
    plans = [plan for spec in specs for plan in plan_job(spec, parties).batches]
    blocks = sum(plan.repeat * Shape.holding(plan.outputs).blocks for plan in plans)
    batch = _BATCH_SECONDS + _lattice_block(parties) * blocks / sum(plan.repeat for plan in plans)

    # A triple has four values: A and B at one point, and C at two. A bit adds a root, a commitment and more checks.
    values = random_vector(_ROWS)
    squares, points = values * values, GeometricPoints(values[:1], _ROWS)
    triple = 4 * (sharing + _each(lambda: points.evaluate(values)))
    seconds = {"triple": triple, "bit": triple + 2 * sharing + _each(squares.vartime_sqrt)}
    items = sum(spec.count * seconds[spec.kind] for spec in specs)
    return _Speeds(batch, items / sum(spec.count for spec in specs), 0, sharing)


def _lattice_block(parties: int) -> float:
    """Return the seconds to encode a block and multiply it with each peer's, however few items it yields."""
    public, secrets = RingElement.vartime_uniform(bytes(32), bytes(32)), Secrets.draw(MAX_LENGTH)
    multiplier = Multiplier(public, secrets)
    encoding, per_peer = (
        _each(lambda: Multiplier(public, secrets)),
        _each(lambda: multiplier.cross_product(public, public)),
    )
    return _ROWS * (encoding + (parties - 1) * per_peer)


def _commitment(parties: int) -> tuple[float, float, float]:
    """Return the seconds to commit to a share, to add up all parties' commitments, and to check their sum."""
    shares = Shares.blind(random_vector(_ROWS))
    encoded = shares.commit_encoded()
    adding = _each(lambda: add_commitments(dict.fromkeys(range(1, parties + 1), encoded)))
    return _each(shares.commit_encoded), adding, _each(lambda: Bases.from_bytes(encoded).vartime_dot(shares.values))


def _dgkn(spec: JobSpec, parties: int) -> _Speeds:
    """A triple takes four sharings and an opening. The work on each grows about as the number of parties."""
    sharing = (parties + 2) * _element()
    return _Speeds(_BATCH_SECONDS, 5 * sharing, 0, sharing)


def _element() -> float:
    """Time drawing, multiplying, encoding and decoding one field element."""
    factors = random_vector(_ROWS)
    return _each(lambda: Vector.from_bytes((random_vector(_ROWS) * factors).to_bytes()))


def _each(work: Callable[[], object]) -> float:
    """Return the seconds that `work` takes, divided by `_ROWS`. A first call builds its tables."""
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
