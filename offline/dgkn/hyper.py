"""Random sharings through a hyperinvertible matrix M (section 4.1): n are dealt, 2t checked, and n − 2t kept.

Any n of M's n inputs and n outputs fix all the others linearly. The n − t honest dealers' inputs and the t or more
outputs that honest parties check are n sound sharings, so all are sound. Corrupt parties know t inputs and at most t
checked outputs, which leaves the n − 2t that are kept uniform.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from triplemint.common.errors import CheckFailed
from triplemint.common.field import Vector, extrapolate, random_vector
from triplemint.common.session import Session, compute
from triplemint.common.shamir import share
from triplemint.offline.dgkn.polynomials import reconstruct, threshold
from triplemint.offline.plain import collect, cut, send_each
from triplemint.offline.turns import pass_turn


def apply_matrix(inputs: Sequence[Vector]) -> list[Vector]:
    """M takes the values at 1 to n of a polynomial of degree below n to its values at n + 1 to 2n."""
    return extrapolate(inputs, len(inputs))


@dataclass(frozen=True)
class Hyper:
    session: Session

    @classmethod
    async def start(cls, session: Session) -> "Hyper":
        return cls(session)

    async def random(self, count: int) -> Vector:
        (r,) = await self._sharings("single", count, [threshold(len(self.session.parties))])
        return r

    async def double(self, count: int) -> tuple[Vector, Vector]:
        t = threshold(len(self.session.parties))
        low, high = await self._sharings("double", count, [t, 2 * t])
        return low, high

    async def _sharings(self, name: str, count: int, degrees: list[int]) -> list[Vector]:
        """`count` random values, shared once at each of `degrees`. A message holds its sharings one after another."""
        session, n = self.session, len(self.session.parties)
        kept = n - 2 * threshold(n)
        runs = -(-count // kept)

        # Step 1: everyone shares a random s_i at each degree.
        s = random_vector(runs)
        dealt = await compute(runs * n, lambda: [share(s, degree, n).values() for degree in degrees])
        shares = dict(enumerate(map(Vector.concatenate, zip(*dealt, strict=True)), 1))
        send_each(session, f"{name}-deal", shares)
        await pass_turn()
        inputs = await collect(session, f"{name}-deal", shares[session.party])

        # Step 2: ([r_1], …, [r_n]) = M([s_1], …, [s_n]).
        r = await compute(runs * n, lambda: apply_matrix(inputs))

        # Step 3: party i > n − 2t checks [r_i].
        send_each(session, f"{name}-check", {i: r[i - 1] for i in session.parties[kept:]})
        await pass_turn()
        if session.party > kept:
            opened = await collect(session, f"{name}-check", r[session.party - 1])
            await compute(runs * n, lambda: _verify(opened, degrees))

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
