"""Beaver multiplication on additive shares: semi-honest security against a dishonest majority.

Nothing is checked, and inputs have no range proofs. Paillier encryption is used only to preprocess triples and bits.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from triplemint.common.algebra.field import Vector, random_vector, total
from triplemint.common.mpc.collectives import confirm_stored, deal, gather, same, scatter
from triplemint.common.mpc.session import offload_field
from triplemint.online.backends.interface import CostEstimate, PartyContext
from triplemint.online.backends.unauthenticated import (
    NonLeaderShares,
    RawShares,
    UnauthenticatedBackend,
    traffic,
    unpack_triples,
)
from triplemint.online.backends.wide_masks import draw_parts
from triplemint.online.compiler.mask_groups import MaskGroup
from triplemint.online.compiler.schedule import Schedule, total_size


class Paillier(UnauthenticatedBackend):
    def __init__(self, context: PartyContext) -> None:
        super().__init__(RawShares if context.session.party == 1 else NonLeaderShares)
        self._session = context.session
        self._stock = context.stock

    async def input(self, own: Mapping[str, Vector]) -> list[RawShares]:
        session = self._session

        def share(values: Vector) -> dict[int, Vector]:
            shares = {peer: random_vector(len(values)) for peer in session.peers}
            return shares | {session.party: values - total(shares.values())}

        sizes = self._input_sizes(session.parties)
        self.rounds += any(sizes.values())
        return self._split_inputs(await deal(session, "input", self._own_inputs(own, session.party), sizes, share))

    async def random(self, kind: Literal["random", "bit"], count: int) -> RawShares:
        if kind == "random":
            return self._sharing(random_vector(count))
        return self._sharing(Vector.from_bytes(await self._stock.take(kind, count)))

    async def wide_masks(self, groups: Sequence[MaskGroup]) -> list[RawShares]:
        """Each party's part of a mask is its share, so this takes no stock and no message."""
        parts = await offload_field(sum(group.size for group in groups), lambda: draw_parts(groups))
        return list(map(self._sharing, parts))

    async def multiply_and_open(self, x: RawShares, y: RawShares, masked: RawShares) -> tuple[RawShares, Vector]:
        count, items = len(x), await self._stock.take("triple", len(x))
        a, b, c = map(self._sharing, await offload_field(count, lambda: unpack_triples(items)))
        shares = await offload_field(count, lambda: self.concatenate([x - a, y - b, masked]).values)

        opened = await self._open("open", dict.fromkeys(self._session.parties, shares))
        d, e = opened[:count], opened[count : 2 * count]
        return await offload_field(count, lambda: c + (b + e) * d + a * e), opened[2 * count :]

    async def output(self, secrets: Sequence[RawShares]) -> list[Vector | None]:
        if not secrets:
            return []
        shares = {party: self._outputs_for(party, secrets) for party in self._session.parties}
        return self._split_outputs(self._session.party, await self._open("output", shares))

    async def acknowledge(self) -> bool:
        self.check_rounds += 1
        return await confirm_stored(self._session)

    async def _open(self, kind: str, shares: Mapping[int, Vector]) -> Vector:
        self.rounds += 1
        session, own = self._session, shares[self._session.party]
        await scatter(session, kind, shares)
        received = await gather(session, kind, same(session.peers, len(own)))
        return await offload_field(len(own), lambda: total([own, *received.values()]))


def price(schedule: Schedule, parties: int) -> CostEstimate:
    entered = total_size([entry.wire for entry in schedule.inputs])
    rounds = bool(entered) + len(schedule.layers) - (not schedule.outputs)
    elements = entered + total_size([out.wire for out in schedule.outputs])
    elements += sum(2 * total_size(layer.products) + total_size(layer.openings) for layer in schedule.layers)
    spending = [item for item in schedule.spending() if item[1] != "random"]
    return CostEstimate(spending, rounds, int(bool(schedule.stores)), traffic(elements, rounds))
