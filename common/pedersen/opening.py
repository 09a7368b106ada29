"""Open, Mul and the linear check. This is the only code that sends a share of a value.

An opening sends value shares alone, and leaves a claim: that the sharing equals what was opened. Claims are checked
together, later. One rule limits how much later: an opening may precede the check of earlier openings only if it is
under a fresh uniform mask that nobody knows. Otherwise a false earlier opening could make it reveal a secret.
"""

from collections.abc import Mapping

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector, derived_vector, random_vector, scalar, total
from triplemint.common.algebra.group import Points
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, ProtocolSession, decode, offload, offload_field
from triplemint.common.pedersen.commitment_state import Decoded, weighted_sum
from triplemint.common.pedersen.commitments import Committed, Shares
from triplemint.common.pedersen.shared import LinearExpr, PedersenShared, Triples, pull_back


class Opener:
    """Opens values within one session. `rounds` counts rounds that carry values, and `check_rounds` the others."""

    def __init__(self, session: ProtocolSession) -> None:
        self.session = session
        self.rounds = 0
        self.check_rounds = 0
        # A bound on the elements that a check has to traverse. A caller that knows a bound may lower it.
        self.history = OFFLOAD_THRESHOLD
        self._unchecked: list[LinearExpr] = []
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
        self._unchecked.append(masked.expr.shifted(-opened))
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
        count = len(x)

        def mask() -> PedersenShared:
            masked = triples.mask(x, y)
            return PedersenShared.concatenate([masked, statistical]) if len(statistical) else masked

        opened = await self.open_masked(await offload_field(count, mask))
        product = await offload_field(count, lambda: triples.product(opened[:count], opened[count : 2 * count]))
        return product, opened[2 * count :]

    async def check(self) -> None:
        """Check everything that was opened or announced so far."""
        if self._unchecked:
            await self._linear_check(self._unchecked, "opening", "an opened value is not the committed one")
        elif self._unconfirmed:
            self.check_rounds += 1
            await self.session.confirm()
        self._unchecked, self._unconfirmed = [], False

    async def expect_zero(self, secret: PedersenShared, check: str, failure: str) -> None:
        """Show that values are zero. Its ρ's would expose a non-zero value, so this counts as an opening."""
        await self.check()
        await self._linear_check([secret.expr], check, failure)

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

    async def _linear_check(self, zeros: list[LinearExpr], check: str, failure: str) -> None:
        """Show that all of `zeros` are zero, by opening the two ρ's of one random combination of them.

        The weights χ come from the transcript hash, which fixes every commitment and opened value. A non-zero value
        passes with probability 1/p for each transcript tried, or by opening a commitment in two ways.
        """
        self.check_rounds += 1
        session = self.session
        context = session.digest("chi", check)

        def combine() -> tuple[Points, Vector, Vector]:
            chi = derived_vector(context, session.transcript_hash, sum(expr.length for expr in zeros))
            weighted, start = [], 0
            for expr in zeros:
                weighted.append((expr, chi[start : start + expr.length]))
                start += expr.length
            return self._combination(weighted)

        # The work grows with all that the values came from, however few they are.
        commitment, constant, own_rhos = await offload(self.history, combine)
        rhos = await self._sum_of_shares("check", own_rhos)
        if Points.commit(-constant, rhos[:1], rhos[1:]) != commitment:
            raise CheckFailed(f"some party cheated: {failure}.", check=check)

    async def _sum_of_shares(self, kind: str, shares: Vector, commit_first: bool = False) -> Vector:
        if commit_first:
            received = await self.session.commit_then_reveal(kind, shares.to_bytes())
        else:
            received = await self.session.exchange(kind, shares.to_bytes())
        return total([shares, *(decode(Vector.from_bytes, peer, received[peer]) for peer in self.session.peers)])

    def _combination(self, weighted: list[tuple[LinearExpr, Vector]]) -> tuple[Points, Vector, Vector]:
        """For Σ weights·expr, return its commitment less a public constant, that constant, and this party's ρ's."""
        sources, constant = pull_back(weighted)
        commitment, rhos = weighted_sum(sources, self._decoded)
        return commitment, constant, rhos


def _joined(shares: Shares) -> Vector:
    return Vector.concatenate([shares.values, shares.rho1, shares.rho2])
