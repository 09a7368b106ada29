"""Commitments by the thousand. A vector kernel makes and adds them several at a time, from bytes to bytes.

The other kernels leave that to curve25519-dalek, which is faster for one point at a time, and gives the same bytes.
Every linear check ends in one of dalek's commitments, so one that a kernel got wrong would fail the batch.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import accumulate

from triplemint.common import commitments
from triplemint.common.commitments import Committer, Publication, Shares
from triplemint.common.errors import TriplemintError
from triplemint.common.field import Points, Vector, derived_vector, vector
from triplemint.common.session import Session
from triplemint.offline import _modexp
from triplemint.offline.modexp import select_kernel

VECTOR_KERNELS = ("ifma", "avx2", "emulated")

_kernel = ContextVar("kernel", default="auto")


@contextmanager
def committing_on(kernel: str) -> Iterator[None]:
    """Choose the kernel for this task, and for the threads to which it hands work."""
    token = _kernel.set(kernel)
    try:
        yield
    finally:
        _kernel.reset(token)


def committer() -> Committer:
    return _committer(select_kernel(_kernel.get()))


async def publish(session: Session, kind: str, shares: Sequence[Shares]) -> Publication:
    return await commitments.publish(session, kind, shares, committer())


class LaneCommitter(Committer):
    """The tables of g, h1 and h2, once they have given known answers in more rows than there are lanes."""

    def __init__(self, kernel: str) -> None:
        places = vector([1 << (k * _modexp.DIGIT_BITS) for k in range(_modexp.PLACES)])
        zeros = Vector.zeros(len(places))
        multiples = []
        for scalars in ((places, zeros, zeros), (zeros, places, zeros), (zeros, zeros, places)):
            steps = [Points.commit(*scalars)] * 2 ** (_modexp.DIGIT_BITS - 1)
            multiples.append(zeros.to_bytes() + b"".join(map(Points.to_bytes, accumulate(steps))))
        self.generators = _modexp.Generators(kernel, multiples)

        shares = Shares(*(derived_vector(bytes(32), bytes([k]) * 32, 9) for k in range(3)))
        points, found = shares.commit(), self.commit(shares)
        if found != points.to_bytes() or self.generators.sum([found, found]) != (points + points).to_bytes():
            raise TriplemintError("the kernel disagrees with curve25519-dalek.", hint="set the kernel to portable.")

    def commit(self, shares: Shares) -> bytes:
        return self.generators.combine([part.to_bytes() for part in (shares.values, shares.rho1, shares.rho2)])

    def total(self, by_party: Mapping[int, bytes]) -> bytes:
        # The kernel does not say whose bytes it refused.
        return self.generators.sum(list(by_party.values())) or super().total(by_party)


@cache
def _committer(kernel: str) -> Committer:
    return LaneCommitter(kernel) if kernel in VECTOR_KERNELS else Committer()
