"""The sizes of the lattice generator's batches and blocks, and its security level."""

from typing import NamedTuple

from triplemint.common.algebra.group import POINT_BYTES
from triplemint.common.errors import InvalidInput
from triplemint.offline.batch import Batch
from triplemint.offline.orlandi.lattice.triplegen import ENCODING_BYTES, MAX_LENGTH
from triplemint.offline.plan import Generator, JobSpec

# An attempt's statistical error is about 2^−119, whatever the job asked for.
SECURITY_BITS = 110
# Of the m points of A and B, TripleTest uses up one, and one stays hidden to absorb what a cheater learns by aborts.
SPENT_POINTS = 2
BLOCK_ITEMS = MAX_LENGTH - SPENT_POINTS

_MOST_BLOCKS = 4
# A worker holds every peer's commitments for all blocks at once, so more parties mean fewer blocks in a batch.
_MOST_PEER_BLOCKS = 16


class Shape(NamedTuple):
    """A batch of `blocks` blocks, in each of which A and B have `m` coefficients."""

    blocks: int
    m: int

    @classmethod
    def holding(cls, outputs: int) -> "Shape":
        """Return the smallest shape that yields at least `outputs` triples."""
        blocks = -(-outputs // BLOCK_ITEMS)
        return cls(blocks, -(-outputs // blocks) + SPENT_POINTS)


def choose_generator(spec: JobSpec, lattice_allowed: bool) -> Generator:
    """Return the generator of an `orlandi` job. Raise `InvalidInput` if it names `lattice` and needs a higher level."""
    if spec.generator == "lattice" and spec.security > SECURITY_BITS:
        raise InvalidInput(
            f"the generator lattice gives {SECURITY_BITS} bits of statistical security, not {spec.security}.",
            hint=f"ask for at most {SECURITY_BITS} bits, or use the generator paillier.",
        )
    return spec.generator or ("lattice" if lattice_allowed and spec.security <= SECURITY_BITS else "paillier")


def largest_batch(spec: JobSpec, parties: int) -> int:
    return BLOCK_ITEMS * min(_MOST_BLOCKS, max(1, _MOST_PEER_BLOCKS // (parties - 1)))


def backlog(batch: Batch, parties: int) -> int:
    """Bound the bytes that an honest peer sends ahead of this party, which is at most two rounds."""
    blocks, m = Shape.holding(batch.plan.outputs)
    return 2**16 + 2 * max(ENCODING_BYTES, 4 * m * blocks * POINT_BYTES)
