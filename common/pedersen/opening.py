"""Open, Mul and the linear check. This is the only code that sends a share of a value.

An opening sends value shares alone, and leaves a claim: that the sharing equals what was opened. Claims are checked
together, later. One rule limits how much later: an opening may precede the check of earlier openings only if it is
under a fresh uniform mask that nobody knows. Otherwise a false earlier opening could make it reveal a secret.

A claim keeps alive all the stock that it came from. So claims that pile up are folded: their part of the next check is
computed early, which takes no message, and they are dropped.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from triplemint.common.algebra.field import (
    ELEMENT_BYTES,
    Accumulator,
    Vector,
    derived_vector,
    random_vector,
    scalar,
    total,
)
from triplemint.common.algebra.group import Points
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, ProtocolSession, decode, offload, offload_field
from triplemint.common.pedersen.commitment_state import Decoded, weighted_sum
from triplemint.common.pedersen.commitments import Committed, Shares
from triplemint.common.pedersen.shared import LinearExpr, PedersenShared, Triples, pull_back

# Claims are folded once they have this many elements. The record of an opening counts as so many more.
FOLDED_ELEMENTS, OPENING_ELEMENTS = 2**19, 32
# The most products in one round of `expect_zero_products`.
PROOF_BLOCK = 2**17


class _Combination(NamedTuple):
    """For Σ weights·expr: its commitment less a public constant, that constant, and this party's ρ's."""

    commitment: Points
    constant: Vector
    rhos: Vector

    def plus(self, other: "_Combination") -> "_Combination":
        return _Combination(self.commitment + other.commitment, self.constant + other.constant, self.rhos + other.rhos)


@dataclass(slots=True)
class _Claims:
    """The claims of zero that one check will verify.

    Each is either still in `zeros`, or has had its weights drawn and is part of the sum of `folded` and `weighted`.
    """

    check: str
    zeros: list[LinearExpr] = field(default_factory=list)
    elements: int = 0
    folded: _Combination | None = None
    weighted: list[tuple[LinearExpr, Vector]] = field(default_factory=list)

    def add(self, zero: LinearExpr) -> None:
        self.zeros.append(zero)
        self.elements += zero.length + OPENING_ELEMENTS


def proof_blocks(count: int) -> list[slice]:
    return [slice(start, min(start + PROOF_BLOCK, count)) for start in range(0, count, PROOF_BLOCK)]


class Opener:
    """Opens values within one session. `rounds` counts rounds that carry values, and `check_rounds` the others."""

    def __init__(self, session: ProtocolSession) -> None:
        self.session = session
        self.rounds = 0
        self.check_rounds = 0
        # A bound on the elements that a check has to traverse. A caller that knows a bound may lower it.
        self.history = OFFLOAD_THRESHOLD
        self._unchecked = _Claims("opening")
        self._unconfirmed = False
        self._decoded: Decoded = {}

    async def announce(self, values: Vector, lengths: Mapping[int, int]) -> dict[int, Vector]:
        """Broadcast masked inputs. The next `check` confirms that all parties received the same."""
        self.rounds += 1
        self._unconfirmed = True
        sizes = {party: length * ELEMENT_BYTES for party, length in lengths.items()}
        received = await self.session.exchange("input", values.to_bytes(), sizes)
        return {party: decode(Vector.from_bytes, party, data) for party, data in received.items()}

    async def open_masked(self, masked: PedersenShared, *, commit_first: bool = False) -> Vector:
        """Open values that each hide behind a fresh uniform mask. The result is unchecked.

        With `commit_first`, the shares go by commit-then-reveal, so that no party's can depend on another's.
        """
        self.rounds += 1
        opened = await self._sum_of_shares("open", masked.values, commit_first)
        self._unchecked.add(masked.expr.shifted(-opened))
        return opened

    async def open(self, secret: PedersenShared) -> Vector:
        """Open any values, with a check before and a check after."""
        await self.check()
        opened = await self.open_masked(secret)
        await self.check()
        return opened

    async def open_one(self, secret: PedersenShared) -> Vector:
        """Open one element, in one round fewer. It needs no χ, so its ρ's travel with its shares, as in the paper."""
        assert len(secret) == 1
        await self.check()
        self.rounds += 1
        commitment, constant, own_rhos = await offload(
            self.history, lambda: self._combination([(secret.expr, scalar(1))])
        )
        opened = await self._sum_of_shares("open", Vector.concatenate([own_rhos, secret.values]))
        if Points.commit(opened[2:] - constant, opened[:1], opened[1:2]) != commitment:
            raise CheckFailed("some party cheated: an opened value is not the committed one.", check="opening")
        return opened[2:]

    async def mul(self, x: PedersenShared, y: PedersenShared, triples: Triples) -> PedersenShared:
        """Multiply, spending one triple for each element. A product's commitment depends only on its triple."""
        product, _ = await self.mul_and_open(x, y, triples, x[:0])
        return product

    async def mul_and_open(
        self, x: PedersenShared, y: PedersenShared, triples: Triples, statistical: PedersenShared
    ) -> tuple[PedersenShared, Vector]:
        """Multiply, and in the same round open values whose masks are only statistical. The result is unchecked.

        Such a mask hides nothing of a value that a false opening has pushed out of range, so a check comes first.
        """
        if len(statistical):
            await self.check()
        elif self._unchecked.elements >= FOLDED_ELEMENTS:
            await self._fold(self._unchecked)
        count = len(x)

        def mask() -> PedersenShared:
            masked = triples.mask(x, y)
            return PedersenShared.concatenate([masked, statistical]) if len(statistical) else masked

        opened = await self.open_masked(await offload_field(count, mask))
        product = await offload_field(count, lambda: triples.product(opened[:count], opened[count : 2 * count]))
        return product, opened[2 * count :]

    async def check(self) -> None:
        """Check everything that was opened or announced so far."""
        if self._unchecked.zeros or self._unchecked.folded:
            await self._linear_check(self._unchecked, "an opened value is not the committed one")
        elif self._unconfirmed:
            self.check_rounds += 1
            await self.session.confirm()
        self._unchecked, self._unconfirmed = _Claims("opening"), False

    async def expect_zero(self, secret: PedersenShared, check: str, failure: str) -> None:
        """Show that values are zero. Its ρ's would expose a non-zero value, so this counts as an opening."""
        await self.check()
        await self._linear_check(_Claims(check, [secret.expr]), failure)

    async def expect_zero_products(
        self, x: PedersenShared, y: PedersenShared, take: Callable[[int], Awaitable[Triples]], check: str, failure: str
    ) -> None:
        """Show that x·y is zero. It takes a round for each block, and holds the triples of one block at a time."""
        zeros, blocks = _Claims(check), proof_blocks(len(x))
        # Each fold would otherwise traverse all that x and y came from.
        postponed = {side.expr: Accumulator(len(side)) for side in (x, y) if len(blocks) > 1}
        for block in blocks:
            if zeros.zeros:
                await self._fold(self._unchecked, postponed)
                await self._fold(zeros)
            zeros.add((await self.mul(x[block], y[block], await take(block.stop - block.start))).expr)
        self._unchecked.weighted += [(expr, weights.finish()) for expr, weights in postponed.items()]
        await self.check()
        await self._linear_check(zeros, failure)

    async def open_to(self, masks: Mapping[int, Committed]) -> Vector:
        """Open stored randoms to single parties: `masks[i]` to party i. Returns this party's, checked."""
        await self.check()
        self.rounds += 1
        session = self.session
        for peer in session.peers:
            if peer in masks:
                session.channel.send(peer, "mask", _joined(masks[peer].shares).to_bytes())
        if session.party not in masks:
            return Vector.zeros(0)

        mine = masks[session.party]
        length = len(mine)
        sums = _joined(mine.shares)
        for peer in session.peers:
            received = await session.channel.receive(peer, "mask", len(sums) * ELEMENT_BYTES)
            sums += decode(Vector.from_bytes, peer, received)
        opened = Shares(sums[:length], sums[length : 2 * length], sums[2 * length :])

        # One random combination stands for all. The weights are drawn after the shares have arrived.
        weights = random_vector(length)
        expected, _ = await offload(length, lambda: weighted_sum([(mine, weights)]))
        if Points.commit(*(part.dot(weights) for part in (opened.values, opened.rho1, opened.rho2))) != expected:
            raise CheckFailed("some party sent a false share of an input's or output's mask.", check="mask")
        return opened.values

    async def _linear_check(self, claims: _Claims, failure: str) -> None:
        """Show that all the claims hold, by opening the two ρ's of one random combination of them."""
        self.check_rounds += 1
        commitment, constant, own_rhos = await self._fold(claims)
        rhos = await self._sum_of_shares("check", own_rhos)
        if Points.commit(-constant, rhos[:1], rhos[1:]) != commitment:
            raise CheckFailed(f"some party cheated: {failure}.", check=claims.check)

    async def _fold(self, claims: _Claims, postponed: Mapping[LinearExpr, Accumulator] | None = None) -> _Combination:
        """Add the claims so far to their check's combination, and return that.

        Their weights χ come from the transcript hash, which fixes their commitments and opened values. The last false
        claim thus gets a weight that was unknown when all the errors were chosen. It passes with probability 1/p for
        each transcript tried, or by opening a commitment in two ways.
        """
        session, zeros, weighted = self.session, claims.zeros, claims.weighted
        context = session.digest("chi", claims.check)
        claims.zeros, claims.elements, claims.weighted = [], 0, []

        def combine() -> _Combination:
            chi, start = derived_vector(context, session.transcript_hash, sum(expr.length for expr in zeros)), 0
            for expr in zeros:
                weighted.append((expr, chi[start : start + expr.length]))
                start += expr.length
            return self._combination(weighted, postponed)

        # The work grows with all that the values came from, however few they are.
        part = await offload(self.history, combine)
        claims.folded = claims.folded.plus(part) if claims.folded else part
        return claims.folded

    async def _sum_of_shares(self, kind: str, shares: Vector, commit_first: bool = False) -> Vector:
        if commit_first:
            received = await self.session.commit_then_reveal(kind, shares.to_bytes())
        else:
            received = await self.session.exchange(kind, shares.to_bytes())
        return total([shares, *(decode(Vector.from_bytes, peer, received[peer]) for peer in self.session.peers)])

    def _combination(
        self, weighted: list[tuple[LinearExpr, Vector]], postponed: Mapping[LinearExpr, Accumulator] | None = None
    ) -> _Combination:
        sources, constant = pull_back(weighted, postponed)
        commitment, rhos = weighted_sum(sources, self._decoded)
        return _Combination(commitment, constant, rhos)


def _joined(shares: Shares) -> Vector:
    return Vector.concatenate([shares.values, shares.rho1, shares.rho2])
