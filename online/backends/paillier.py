"""Beaver's multiplication on plain additive shares. Private against all other parties together, if none cheats.

Nothing is checked, and inputs are not proved to be in range. Only the triples and bits come from Paillier.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from triplemint.common.field import Vector, random_vector, total
from triplemint.common.session import compute
from triplemint.online.backends.interface import Price, Seat
from triplemint.online.backends.plain import Plain, PlainBackend, Unshifted, traffic, unpack_triples
from triplemint.online.backends.post import deal, gather, roll_call, same, scatter
from triplemint.online.compiler.schedule import Schedule, total_size


class Paillier(PlainBackend):
    def __init__(self, schedule: Schedule, seat: Seat) -> None:
        super().__init__(schedule, Plain if seat.session.party == 1 else Unshifted)
        self._session = seat.session
        self._stock = seat.stock

    async def enter(self, own: Mapping[str, Vector]) -> list[Plain]:
        session = self._session

        def share(values: Vector) -> dict[int, Vector]:
            shares = {peer: random_vector(len(values)) for peer in session.peers}
            return shares | {session.party: values - total(shares.values())}

        sizes = self._input_sizes(session.parties)
        self.rounds += any(sizes.values())
        return self._by_entry(await deal(session, "input", self._own_inputs(own, session.party), sizes, share))

    async def draw(self, kind: Literal["random", "bit"], count: int) -> Plain:
        if kind == "random":
            return self._sharing(random_vector(count))
        return self._sharing(Vector.from_bytes(await self._stock.take(kind, count)))

    async def round(self, x: Plain, y: Plain, masked: Plain) -> tuple[Plain, Vector]:
        count, items = len(x), await self._stock.take("triple", len(x))
        a, b, c = map(self._sharing, await compute(count, lambda: unpack_triples(items)))
        shares = await compute(count, lambda: self.concatenate([x - a, y - b, masked]).values)

        opened = await self._open("open", dict.fromkeys(self._session.parties, shares))
        d, e = opened[:count], opened[count : 2 * count]
        return await compute(count, lambda: c + (b + e) * d + a * e), opened[2 * count :]

    async def leave(self, secrets: Sequence[Plain]) -> list[Vector | None]:
        if not secrets:
            return []
        shares = {party: self._outputs_for(party, secrets) for party in self._session.parties}
        return self._by_exit(self._session.party, await self._open("output", shares))

    async def acknowledge(self) -> bool:
        self.check_rounds += 1
        return await roll_call(self._session)

    async def _open(self, kind: str, shares: Mapping[int, Vector]) -> Vector:
        self.rounds += 1
        session, own = self._session, shares[self._session.party]
        await scatter(session, kind, shares)
        received = await gather(session, kind, same(session.peers, len(own)))
        return await compute(len(own), lambda: total([own, *received.values()]))


def price(schedule: Schedule, parties: int) -> Price:
    entered = total_size([entry.wire for entry in schedule.entries])
    rounds = bool(entered) + len(schedule.layers) - (not schedule.exits)
    elements = entered + total_size([exit_.wire for exit_ in schedule.exits])
    elements += sum(2 * total_size(layer.products) + total_size(layer.openings) for layer in schedule.layers)
    spending = [item for item in schedule.spending() if item[1] != "random"]
    return Price(spending, rounds, int(bool(schedule.stores)), traffic(elements, rounds))
