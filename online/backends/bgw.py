"""Ben-Or, Goldwasser and Wigderson's protocol: Shamir shares, private against t < n/2 parties, if none cheats.

It spends no stock, checks nothing, and does not prove inputs to be in range.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from triplemint.common.field import P, Vector, random_vector, scalar, total
from triplemint.common.protocols import TRAITS
from triplemint.common.session import compute
from triplemint.common.shamir import interpolate, lagrange_weights, share
from triplemint.online.backends.interface import Price, Seat, split
from triplemint.online.backends.plain import Plain, PlainBackend, random_bits, traffic
from triplemint.online.backends.post import deal, gather, roll_call, same, scatter
from triplemint.online.compiler.schedule import Schedule, total_size

# Random bits are made in blocks, of this many signs from all dealers together.
_SIGNS = 1 << 20
# Products go in messages of this many, so that the vectors in hand fit the processor's cache.
_PIECE = 32_768


class Bgw(PlainBackend):
    def __init__(self, schedule: Schedule, seat: Seat) -> None:
        super().__init__(schedule)
        self._session = seat.session
        self._t = TRAITS["bgw"].threshold(len(seat.session.parties))
        self._drawn: dict[str, Vector] = {}
        self._handed_out = {"random": 0, "bit": 0}

    async def enter(self, own: Mapping[str, Vector]) -> list[Plain]:
        """Share the inputs, and make all the program's randoms and bits, so that they cost no layer a round."""
        session = self._session
        sizes = self._input_sizes(session.parties)
        self.rounds += any(sizes.values())
        entered = await deal(session, "input", self._own_inputs(own, session.party), sizes, self._share)

        randoms, bits = _draws(self._schedule)
        if randoms:
            self._drawn["random"] = total(await self._contributions(random_vector(randoms)))
        self._drawn["bit"] = Vector.concatenate([await self._bits(count) for count in _blocks(bits, self._t)])
        return self._by_entry(entered)

    async def draw(self, kind: Literal["random", "bit"], count: int) -> Plain:
        self._handed_out[kind] += count
        return Plain(self._drawn[kind][self._handed_out[kind] - count : self._handed_out[kind]])

    async def round(self, x: Plain, y: Plain, masked: Plain) -> tuple[Plain, Vector]:
        await self._offer("open", dict.fromkeys(self._session.parties, masked.values))
        own = await self._reshare(x.values, y.values)
        opened = await self._collect("open", masked.values)
        return Plain(await self._recombine(own, len(x))), opened

    async def leave(self, secrets: Sequence[Plain]) -> list[Vector | None]:
        self.rounds += bool(secrets)
        party = self._session.party
        shares = {receiver: self._outputs_for(receiver, secrets) for receiver in self._session.parties}
        await self._offer("output", shares)
        return self._by_exit(party, await self._collect("output", shares[party]))

    async def acknowledge(self) -> bool:
        self.check_rounds += 1
        return await roll_call(self._session)

    async def _reshare(self, x: Vector, y: Vector) -> list[Vector]:
        """The products of the shares have degree 2t. So 2t + 1 parties share theirs, times its Lagrange weight."""
        self.rounds += 1
        dealers, party = tuple(self._session.parties[: 2 * self._t + 1]), self._session.party
        if party not in dealers:
            return []
        weight = scalar(lagrange_weights(dealers, 0)[party - 1])

        def shared(piece: slice) -> dict[int, Vector]:
            return self._share(x[piece] * y[piece] * weight)

        own = []
        for piece in _pieces(len(x)):
            shares = await compute((piece.stop - piece.start) * len(dealers), partial(shared, piece))
            await scatter(self._session, "product", shares)
            own.append(shares[party])
        return own

    async def _recombine(self, own: list[Vector], count: int) -> Vector:
        dealers, sums = self._session.parties[: 2 * self._t + 1], []
        for k, piece in enumerate(_pieces(count)):
            size = piece.stop - piece.start
            received = await gather(self._session, "product", same(dealers, size))
            sums.append(await compute(size, partial(total, [*own[k : k + 1], *received.values()])))
        return sums[0] if len(sums) == 1 else await compute(count, partial(Vector.concatenate, sums))

    async def _offer(self, kind: str, shares: Mapping[int, Vector]) -> None:
        """A party needs t shares beside its own, and gets them from the t that follow it."""
        await scatter(self._session, kind, {peer: shares[peer] for peer in self._neighbours(-1)})

    async def _collect(self, kind: str, own: Vector) -> Vector:
        received = await gather(self._session, kind, same(self._neighbours(1), len(own)))
        return await compute(len(own), lambda: interpolate({self._session.party: own, **received})) if own else own

    async def _contributions(self, values: Vector) -> list[Vector]:
        """Shares of the `values` of t + 1 parties, of which no t parties know all."""
        self.rounds += 1
        sizes = same(self._session.parties[: self._t + 1], len(values))
        dealt = values if self._session.party in sizes else Vector.zeros(0)
        shares = await deal(self._session, "draw", dealt, sizes, self._share)
        return [shares[dealer] for dealer in sizes]

    async def _bits(self, count: int) -> Vector:
        """A product of t + 1 parties' random signs is a sign that no t of them know."""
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


def _draws(schedule: Schedule) -> tuple[int, int]:
    layers = schedule.layers
    return sum(total_size(layer.randoms) for layer in layers), sum(total_size(layer.bits) for layer in layers)


def _pieces(count: int) -> list[slice]:
    return [slice(start, min(start + _PIECE, count)) for start in range(0, count, _PIECE)]


def _blocks(bits: int, t: int) -> list[int]:
    block = _SIGNS // (t + 1)
    return [min(block, bits - start) for start in range(0, bits, block)]


def price(schedule: Schedule, parties: int) -> Price:
    t = TRAITS["bgw"].threshold(parties)
    randoms, bits = _draws(schedule)
    entered = total_size([entry.wire for entry in schedule.entries])
    rounds = bool(entered) + bool(randoms) + len(_blocks(bits, t)) * (1 + t.bit_length()) + len(schedule.layers)
    rounds -= not schedule.exits
    elements = entered + randoms + bits * (t + 1) + total_size([exit_.wire for exit_ in schedule.exits])
    elements += sum(total_size(layer.products) + total_size(layer.openings) for layer in schedule.layers)
    return Price([], rounds, int(bool(schedule.stores)), traffic(elements, 2 * rounds + elements // _PIECE))
