"""Random sharings through a hyperinvertible matrix M (section 4.1): n are dealt, 2t checked, and n − 2t kept.

Any n of M's n inputs and n outputs fix all the others linearly. The n − t honest dealers' inputs and the t or more
outputs that honest parties check are n sound sharings, so all are sound. Corrupt parties know t inputs and at most t
checked outputs, which leaves the n − 2t that are kept uniform.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from triplemint.common.algebra.field import Vector, extrapolate, random_vector
from triplemint.common.algebra.shamir import share
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.offline.dgkn.degree_check import reconstruct, threshold
from triplemint.offline.unauthenticated.pipeline import send_to_each
from triplemint.offline.unauthenticated.slices import cut


def apply_matrix(inputs: Sequence[Vector]) -> list[Vector]:
    """Apply M, which takes the values at 1 to n of a polynomial of degree below n to its values at n + 1 to 2n."""
    return extrapolate(inputs, len(inputs))


@dataclass(frozen=True)
class HyperinvertibleSharings:
    session: ProtocolSession

    @classmethod
    async def start(cls, session: ProtocolSession) -> "HyperinvertibleSharings":
        return cls(session)

    async def random(self, count: int) -> Vector:
        (r,) = await self._sharings("single", count, [threshold(len(self.session.parties))])
        return r

    async def double(self, count: int) -> tuple[Vector, Vector]:
        t = threshold(len(self.session.parties))
        low, high = await self._sharings("double", count, [t, 2 * t])
        return low, high

    async def _sharings(self, name: str, count: int, degrees: list[int]) -> list[Vector]:
        """Share `count` random values once at each of `degrees`. A message holds its sharings one after another."""
        session, n = self.session, len(self.session.parties)
        kept = n - 2 * threshold(n)
        runs = -(-count // kept)

        # Step 1: everyone shares a random s_i at each degree.
        s = random_vector(runs)
        dealt = await offload(runs * n, lambda: [share(s, degree, n).values() for degree in degrees])
        shares = dict(enumerate(map(Vector.concatenate, zip(*dealt, strict=True)), 1))
        inputs = await send_to_each(session, f"{name}-deal", shares)

        # Step 2: ([r_1], …, [r_n]) = M([s_1], …, [s_n]).
        r = await offload(runs * n, lambda: apply_matrix(inputs))

        # Step 3: party i > n − 2t checks [r_i].
        if opened := await send_to_each(session, f"{name}-check", {i: r[i - 1] for i in session.parties[kept:]}):
            await offload(runs * n, lambda: _verify(opened, degrees))

        # Step 4: the others are the output.
        return [Vector.concatenate(outputs)[:count] for outputs in _by_degree(r[:kept], degrees)]


def _verify(opened: list[Vector], degrees: list[int]) -> None:
    first, *others = (
        reconstruct(shares, degree, "the shares of a random value", "degree")
        for shares, degree in zip(_by_degree(opened, degrees), degrees, strict=True)
    )
    if any(other != first for other in others):
        raise CheckFailed("the two halves of a double sharing hold different values.", check="double-sharing")


def _by_degree(messages: list[Vector], degrees: list[int]) -> list[tuple[Vector, ...]]:
    return list(zip(*(cut(message, len(degrees)) for message in messages), strict=True))
