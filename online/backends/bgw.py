"""Ben-Or, Goldwasser and Wigderson's protocol on Shamir shares: semi-honest security with an honest majority.

It uses no stock, nothing is checked, and inputs have no range proofs.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from triplemint.common.algebra.field import P, Vector, random_vector, scalar, total
from triplemint.common.algebra.shamir import interpolate, lagrange_weights, share
from triplemint.common.mpc.collectives import confirm_stored, deal, gather, same, scatter
from triplemint.common.mpc.session import offload_field
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.online.backends.interface import CostEstimate, PartyContext, split
from triplemint.online.backends.unauthenticated import RawShares, UnauthenticatedBackend, random_bits, traffic
from triplemint.online.backends.wide_masks import draw_parts
from triplemint.online.compiler.mask_groups import MaskGroup
from triplemint.online.compiler.schedule import Schedule, total_size

# Random bits are generated in blocks. One block takes this many signs from all dealers together.
_SIGNS = 1 << 20
# One message holds at most this many products, so that the working vectors fit in the processor's cache.
_PIECE = 32_768


class Bgw(UnauthenticatedBackend):
    def __init__(self, context: PartyContext) -> None:
        super().__init__()
        self._session = context.session
        self._t = PROTOCOL_INFO["bgw"].threshold(len(context.session.parties))
        self._drawn: dict[str, Vector] = {}

    async def input(self, own: Mapping[str, Vector]) -> list[RawShares]:
        """Share the inputs, and generate the randoms now, so that no layer spends a round on them."""
        session = self._session
        sizes = self._input_sizes(session.parties)
        self.rounds += any(sizes.values())
        entered = await deal(session, "input", self._own_inputs(own, session.party), sizes, self._share)

        randoms, bits = _random_counts(self._schedule)
        self._handed_out = {"random": 0, "bit": 0}
        if randoms:
            self._drawn["random"] = total(await self._contributions(random_vector(randoms)))
        self._drawn["bit"], self._bit_blocks = Vector.zeros(0), iter(_blocks(bits, self._t))
        return self._split_inputs(entered)

    async def random(self, kind: Literal["random", "bit"], count: int) -> RawShares:
        if kind == "bit" and self._handed_out[kind] + count > len(self._drawn[kind]):
            await self._draw_bits(count)
        self._handed_out[kind] += count
        return RawShares(self._drawn[kind][self._handed_out[kind] - count : self._handed_out[kind]])

    async def wide_masks(self, groups: Sequence[MaskGroup]) -> list[RawShares]:
        sizes = [wire.size for group in groups for wire in group.wires]
        parts = await offload_field(sum(sizes), lambda: Vector.concatenate(draw_parts(groups)))
        return list(map(RawShares, split(total(await self._contributions(parts)), sizes)))

    async def multiply_and_open(self, x: RawShares, y: RawShares, masked: RawShares) -> tuple[RawShares, Vector]:
        await self._send_shares("open", dict.fromkeys(self._session.parties, masked.values))
        own = await self._reshare(x.values, y.values)
        opened = await self._reconstruct("open", masked.values)
        return RawShares(await self._recombine(own, len(x))), opened

    async def output(self, secrets: Sequence[RawShares]) -> list[Vector | None]:
        self.rounds += bool(secrets)
        party = self._session.party
        shares = {receiver: self._outputs_for(receiver, secrets) for receiver in self._session.parties}
        await self._send_shares("output", shares)
        return self._split_outputs(party, await self._reconstruct("output", shares[party]))

    async def acknowledge(self) -> bool:
        self.check_rounds += 1
        return await confirm_stored(self._session)

    async def _reshare(self, x: Vector, y: Vector) -> list[Vector]:
        """Start the degree reduction: 2t + 1 parties each share their local product, times its Lagrange weight."""
        self.rounds += 1
        dealers, party = tuple(self._session.parties[: 2 * self._t + 1]), self._session.party
        if party not in dealers:
            return []
        weight = scalar(lagrange_weights(dealers, 0)[party - 1])

        def shared(piece: slice) -> dict[int, Vector]:
            return self._share(x[piece] * y[piece] * weight)

        own = []
        for piece in _pieces(len(x)):
            shares = await offload_field((piece.stop - piece.start) * len(dealers), partial(shared, piece))
            await scatter(self._session, "product", shares)
            own.append(shares[party])
        return own

    async def _recombine(self, own: list[Vector], count: int) -> Vector:
        """Finish the degree reduction by adding up the dealers' shares."""
        dealers, sums = self._session.parties[: 2 * self._t + 1], []
        for k, piece in enumerate(_pieces(count)):
            size = piece.stop - piece.start
            received = await gather(self._session, "product", same(dealers, size))
            sums.append(await offload_field(size, partial(total, [*own[k : k + 1], *received.values()])))
        return sums[0] if len(sums) == 1 else await offload_field(count, partial(Vector.concatenate, sums))

    async def _send_shares(self, kind: str, shares: Mapping[int, Vector]) -> None:
        """Send shares to the t preceding parties. Each party then has t + 1, which is enough to interpolate."""
        await scatter(self._session, kind, {peer: shares[peer] for peer in self._neighbours(-1)})

    async def _reconstruct(self, kind: str, own: Vector) -> Vector:
        received = await gather(self._session, kind, same(self._neighbours(1), len(own)))
        return (
            await offload_field(len(own), lambda: interpolate({self._session.party: own, **received})) if own else own
        )

    async def _contributions(self, values: Vector) -> list[Vector]:
        """Have t + 1 parties share their `values`, so that no t parties know them all. Return the shares by dealer."""
        self.rounds += 1
        sizes = same(self._session.parties[: self._t + 1], len(values))
        dealt = values if self._session.party in sizes else Vector.zeros(0)
        shares = await deal(self._session, "draw", dealt, sizes, self._share)
        return [shares[dealer] for dealer in sizes]

    async def _draw_bits(self, count: int) -> None:
        """Drop the bits that were handed out, and generate whole blocks until there are `count`."""
        parts = [self._drawn["bit"][self._handed_out["bit"] :]]
        while sum(map(len, parts)) < count:
            parts.append(await self._bits(next(self._bit_blocks)))
        self._drawn["bit"], self._handed_out["bit"] = Vector.concatenate(parts), 0

    async def _bits(self, count: int) -> Vector:
        """Return shares of random bits. The product of t + 1 parties' random signs is a sign that no t parties know."""
        signs = await self._contributions(random_bits(count) * scalar(2) - scalar(1))
        while pairs := len(signs) // 2:
            own = await self._reshare(Vector.concatenate(signs[:pairs]), Vector.concatenate(signs[pairs : 2 * pairs]))
            signs = [*split(await self._recombine(own, pairs * count), [count] * pairs), *signs[2 * pairs :]]
        return (signs[0] + scalar(1)) * scalar((P + 1) // 2)

    def _share(self, values: Vector) -> dict[int, Vector]:
        return share(values, self._t, len(self._session.parties))

    def _neighbours(self, direction: int) -> list[int]:
        party, parties = self._session.party, len(self._session.parties)
        return [(party - 1 + direction * step) % parties + 1 for step in range(1, self._t + 1)]


def _random_counts(schedule: Schedule) -> tuple[int, int]:
    layers = schedule.layers
    return sum(total_size(layer.randoms) for layer in layers), sum(total_size(layer.bits) for layer in layers)


def _pieces(count: int) -> list[slice]:
    return [slice(start, min(start + _PIECE, count)) for start in range(0, count, _PIECE)]


def _blocks(bits: int, t: int) -> list[int]:
    block = _SIGNS // (t + 1)
    return [min(block, bits - start) for start in range(0, bits, block)]


def price(schedule: Schedule, parties: int) -> CostEstimate:
    t = PROTOCOL_INFO["bgw"].threshold(parties)
    randoms, bits = _random_counts(schedule)
    entered = total_size([entry.wire for entry in schedule.inputs])
    rounds = bool(entered) + bool(randoms) + len(_blocks(bits, t)) * (1 + t.bit_length()) + len(schedule.layers)
    rounds -= not schedule.outputs
    rounds += sum(bool(layer.masks) for layer in schedule.layers)
    randoms += sum(group.size for group in schedule.mask_groups)
    elements = entered + randoms + bits * (t + 1) + total_size([out.wire for out in schedule.outputs])
    elements += sum(total_size(layer.products) + total_size(layer.openings) for layer in schedule.layers)
    return CostEstimate([], rounds, int(bool(schedule.stores)), traffic(elements, 2 * rounds + elements // _PIECE))
