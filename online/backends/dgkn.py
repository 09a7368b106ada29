"""The online phase of Damgård, Geisler, Krøigaard and Nielsen's protocol, for t < n/3 active cheaters.

Up to the synchronisation point every party is needed, and any can make the computation fail. After it there are no
deadlines, and every honest party gets its outputs whatever t others do. A false share never gets into a value, so no
opening has to wait for a check.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from triplemint.common.field import ELEMENT_BYTES, Vector, derived_vector
from triplemint.common.protocols import TRAITS, item_bytes
from triplemint.common.session import compute, decode
from triplemint.common.stock import CHUNK_ITEMS, KINDS, Kind
from triplemint.online.backends.interface import Packed, Price, Seat, split
from triplemint.online.backends.plain import Plain, PlainBackend, traffic, unpack_triples
from triplemint.online.backends.post import gather, same, scatter
from triplemint.online.backends.robust import RobustOpener
from triplemint.online.backends.synchronisation import PROPOSAL_BYTES, Synchronisation, Timing
from triplemint.online.compiler.schedule import Schedule, total_size

# Seconds to wait for the last t acknowledgements of a store. Without them the old version is kept for longer.
_GRACE = 0.5
# The most products in one round. Their shares are 4 MB to each peer.
_BLOCK = 65_536


class Dgkn(PlainBackend):
    def __init__(self, schedule: Schedule, seat: Seat) -> None:
        super().__init__(schedule)
        assert seat.notary is not None
        self._notary = seat.notary
        self._supply = seat.stock
        self._session = seat.session
        self._t = TRAITS["dgkn"].threshold(len(seat.session.parties))
        self._opener = RobustOpener(seat.session, self._t, self.cheaters)
        self._stock: dict[Kind, bytearray] = {}

    def close(self) -> None:
        self._opener.close()

    async def recover(self, given: Sequence[Packed]) -> list[bytes]:
        """Open x + r for a random [r]. The opened polynomial at i, less party i's share of r, is its share of x.

        This is done for every load, whoever lacks it, so the cost is known beforehand and a wrong share is put right.
        """
        if not given:
            return []
        session, sizes = self._session, [load.wire.size for load in self._schedule.loads]
        await self._fetch_stock()
        self.rounds += 1
        masks = split((await self.draw("random", sum(sizes))).values, sizes)

        def blind(data: bytes, mask: Vector) -> Vector:
            return Vector.from_bytes(data) + mask

        own = {}
        for k, packed in enumerate(given):
            if session.party not in packed.lacking:
                own[k] = await compute(sizes[k], partial(blind, packed.data, masks[k]))
                await scatter(session, "recover", dict.fromkeys(session.peers, own[k]))
        recovered = []
        for k, packed in enumerate(given):
            shares = await gather(session, "recover", same(sorted({*session.peers} - packed.lacking), sizes[k]))
            blinded = await self._opener.correct(shares | ({session.party: own[k]} if k in own else {}), session.party)
            recovered.append(await self.pack(Plain(blinded - masks[k])))
        return recovered

    async def acknowledge(self) -> bool:
        self.check_rounds += 1
        return await self._opener.roll_call("stored", _GRACE)

    async def enter(self, own: Mapping[str, Vector]) -> list[Plain]:
        """Open a random [r] to each owner, who sends x + r to all. Agree on those, and take [x] = (x + r) − [r]."""
        session, notary = self._session, self._notary
        await self._fetch_stock()

        sizes = self._input_sizes(session.parties)
        randoms = await self.draw("random", sum(sizes.values()))
        masks = dict(zip(sizes, split(randoms.values, sizes.values()), strict=True))
        self.rounds += any(sizes.values())
        await scatter(session, "mask", masks)
        shares = await gather(session, "mask", same(session.peers, sizes[session.party]))
        mask = await self._opener.correct({session.party: masks[session.party], **shares})

        self.rounds += 1
        payload = Timing.propose(notary) + (self._own_inputs(own, session.party) + mask).to_bytes()
        said = await session.exchange("input", payload, {j: PROPOSAL_BYTES + sizes[j] * ELEMENT_BYTES for j in sizes})
        timing = Timing.of({j: data[:PROPOSAL_BYTES] for j, data in said.items()})
        inputs = await compute(
            len(randoms), lambda: {j: decode(Vector.from_bytes, j, said[j][PROPOSAL_BYTES:]) - masks[j] for j in said}
        )

        self.check_rounds += 1
        await self._synchronise(timing)
        return await self._screen(self._by_entry(inputs))

    async def draw(self, kind: Literal["random", "bit"], count: int) -> Plain:
        return Plain(await compute(count, partial(Vector.from_bytes, self._take(kind, count))))

    async def round(self, x: Plain, y: Plain, masked: Plain) -> tuple[Plain, Vector]:
        """A wide layer goes a block at a time, which bounds the memory. `masked` goes with the last."""
        if len(x) <= _BLOCK:
            product, opened = await self._multiply(x.values, y.values, masked.values)
            return Plain(product), opened
        products = []
        for start in range(0, len(x), _BLOCK):
            block = slice(start, start + _BLOCK)
            last = masked.values if block.stop >= len(x) else Vector.zeros(0)
            product, opened = await self._multiply(x.values[block], y.values[block], last)
            products.append(product)
        return Plain(await compute(len(x), partial(Vector.concatenate, products))), opened

    async def _multiply(self, x: Vector, y: Vector, masked: Vector) -> tuple[Vector, Vector]:
        self.rounds += 1
        count = len(x)

        def blind() -> tuple[Vector, ...]:
            a, b, c = unpack_triples(self._take("triple", count))
            return a, c, Vector.concatenate([x - a, y - b, masked])

        def product() -> Vector:
            """With d = x − a and e = y − b, xy = c + d·y + e·a."""
            return c + Vector.sum_of_products([(opened[:count], y), (opened[count : 2 * count], a)])

        a, c, shares = await compute(count, blind)
        opened = await self._opener.open("open", dict.fromkeys(self._session.parties, shares))
        return await compute(count, product), opened[2 * count :]

    async def leave(self, secrets: Sequence[Plain]) -> list[Vector | None]:
        self.rounds += bool(secrets)
        shares = {party: self._outputs_for(party, secrets) for party in self._session.parties}
        return self._by_exit(self._session.party, await self._opener.open("output", shares))

    async def _synchronise(self, timing: Timing) -> None:
        synchronisation = Synchronisation(self._session, self._notary, timing, self._t)
        synchronisation.sign()
        self._opener.listen(synchronisation.hear)
        await synchronisation.outcome()
        self._notary.on_synchronised()

    async def _screen(self, entered: list[Plain]) -> list[Plain]:
        """Put zeros in the place of each entry that fails its conditions, and name its owner.

        One random combination of an entry's products is opened. It is zero for an honest owner, and so tells nothing.
        Its weights are a hash of the masked inputs, which fix the products.
        """
        entries, session = self._schedule.entries, self._session
        claims = {k: entry.conditions for k, entry in enumerate(entries) if entry.conditions}
        if not claims:
            return entered
        counts = [conditions.count for conditions in claims.values()]

        def factors() -> list[Plain]:
            pairs = [conditions.factors(entered[k], self.concatenate) for k, conditions in claims.items()]
            return [self.concatenate(side) for side in zip(*pairs, strict=True)]

        def combinations() -> Vector:
            weights = derived_vector(session.digest("range"), session.transcript, sum(counts))
            return Vector.concatenate(list(map(Vector.dot, split(products.values, counts), split(weights, counts))))

        x, y = await compute(sum(counts), factors)
        products, _ = await self.round(x, y, x[:0])
        self.check_rounds += 1
        shares = await compute(sum(counts), combinations)
        verdicts = await self._opener.open("range", dict.fromkeys(session.parties, shares))

        for position, k in enumerate(claims):
            if verdicts[position : position + 1] != Vector.zeros(1):
                entered[k] = Plain(Vector.zeros(len(entered[k])))
                self.zeroed_inputs.append(entries[k].name)
        return entered

    async def _fetch_stock(self) -> None:
        """All of it now, so that no node is needed after the synchronisation point, not even this party's own."""
        if self._stock:
            return
        spending = price(self._schedule, len(self._session.parties)).spending
        for kind in KINDS:
            needed = sum(count for _, spent, count in spending if spent == kind)
            stock = self._stock[kind] = bytearray()
            for start in range(0, needed, CHUNK_ITEMS):
                stock += await self._supply.take(kind, min(CHUNK_ITEMS, needed - start))

    def _take(self, kind: Kind, count: int) -> bytes:
        size, stock = count * item_bytes("dgkn", kind), self._stock[kind]
        items = bytes(memoryview(stock)[:size])
        del stock[:size]
        return items


def price(schedule: Schedule, parties: int) -> Price:
    spending: list[tuple[int, Kind, int]] = [(e.wire.origin, "random", e.wire.size) for e in schedule.entries]
    entered = sum(count for _, _, count in spending)
    proofs = [(entry.wire.origin, entry.conditions.count) for entry in schedule.entries if entry.conditions]
    spending += [(origin, "triple", count) for origin, count in proofs]

    rounds, checks = bool(entered) + 1 + bool(proofs) + len(schedule.layers), 1 + bool(proofs)
    widths = [sum(count for _, count in proofs), *(total_size(layer.products) for layer in schedule.layers)]
    rounds += sum((width - 1) // _BLOCK for width in widths if width)
    elements = 2 * entered + sum(2 * count + 1 for _, count in proofs) + total_size([e.wire for e in schedule.exits])
    elements += sum(2 * total_size(layer.products) + total_size(layer.openings) for layer in schedule.layers)

    spending += [(load.wire.origin, "random", load.wire.size) for load in schedule.loads]
    rounds += bool(schedule.loads) - (not schedule.exits)
    checks += bool(schedule.stores)
    elements += total_size([load.wire for load in schedule.loads]) + bool(schedule.stores)
    # A certificate is as long as four elements for each party.
    bound = traffic(elements + 4 * parties, rounds + checks + len(schedule.loads))
    return Price([*spending, *schedule.spending()], rounds, checks, bound)
