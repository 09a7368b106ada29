"""One batch of `dgkn` stock. A party whose check fails raises `CheckFailed`, which aborts the batch everywhere."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.errors import InvalidInput
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.stock import Kind
from triplemint.offline.batch import Batch
from triplemint.offline.dgkn.degree_check import threshold
from triplemint.offline.dgkn.opening import open_products
from triplemint.offline.dgkn.prss import streams_per_triple
from triplemint.offline.plan import MAX_PLAIN_BATCH_ITEMS, Generator, JobSpec
from triplemint.offline.unauthenticated.random_bits import HALF, half_signs
from triplemint.offline.unauthenticated.slices import CONCURRENT_SLICES, in_slices

# A party holds C(n − 1, t) set keys: 3 of four parties, 15 of seven, 3,003 of sixteen.
MAX_PRSS_PARTIES = 16
PRSS_IS_FASTER_UP_TO = 7

SLICE_ITEMS = 16_384
# Pseudorandom elements in one `prss` batch: some ten seconds' work, so that a batch can be stopped and repeated.
_MAX_STREAM_ELEMENTS = 2**27


class Sharings(Protocol):
    """A generator of random sharings. They may be trusted only after all parties have reported success."""

    async def random(self, count: int) -> Vector:
        """Return [r]_t, for uniform values that nobody knows."""

    async def double(self, count: int) -> tuple[Vector, Vector]:
        """Return [r]_t and [r]_2t, on independent polynomials."""


def choose_generator(spec: JobSpec, parties: int) -> Generator:
    if spec.generator == "prss" and parties > MAX_PRSS_PARTIES:
        raise InvalidInput(
            f"the generator prss serves at most {MAX_PRSS_PARTIES} parties, and there are {parties}.",
            hint="use the generator hyper.",
        )
    return spec.generator or ("prss" if parties <= PRSS_IS_FASTER_UP_TO else "hyper")


def largest_batch(spec: JobSpec, parties: int) -> int:
    return MAX_PLAIN_BATCH_ITEMS


def largest_prss_batch(spec: JobSpec, parties: int) -> int:
    return min(MAX_PLAIN_BATCH_ITEMS, _MAX_STREAM_ELEMENTS // streams_per_triple(parties))


def backlog(batch: Batch, parties: int) -> int:
    """Bound the bytes that an honest peer sends ahead: the set keys, and ten elements for each n − 2t triples."""
    runs = min(SLICE_ITEMS, batch.plan.outputs) // (parties - 2 * threshold(parties)) + 1
    return 2**18 + CONCURRENT_SLICES * 10 * runs * ELEMENT_BYTES


async def make_batch(
    start: Callable[[ProtocolSession], Awaitable[Sharings]], session: ProtocolSession, batch: Batch
) -> bytes:
    """Make a batch from the random sharings of the generator that `start` sets up."""
    sharings = await start(session)
    return await in_slices(
        session, batch, SLICE_ITEMS, lambda count: _MAKERS[batch.spec.kind](session, sharings, count)
    )


async def _make_triples(session: ProtocolSession, sharings: Sharings, count: int) -> list[Vector]:
    both = await sharings.random(2 * count)
    a, b = both[:count], both[count:]
    r, r_2t = await sharings.double(count)

    return [a, b, await open_products(session, a * b - r_2t) + r]


async def _make_bits(session: ProtocolSession, sharings: Sharings, count: int) -> list[Vector]:
    a = await sharings.random(count)
    r, r_2t = await sharings.double(count)

    # Unmasked, the square would reveal a's polynomial up to its sign, and any one share would then reveal the bit.
    squares = await open_products(session, a * a + r_2t - r)

    return [await half_signs(session, a, squares) + HALF]


async def _make_randoms(session: ProtocolSession, sharings: Sharings, count: int) -> list[Vector]:
    return [await sharings.random(count)]


_MAKERS: dict[Kind, Callable[[ProtocolSession, Sharings, int], Awaitable[list[Vector]]]] = {
    "triple": _make_triples,
    "bit": _make_bits,
    "random": _make_randoms,
}
