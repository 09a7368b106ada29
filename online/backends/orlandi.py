"""The online phase of Orlandi's protocol: secure against all other parties together, with abort.

Every share leaves through the `Opener`, which keeps the one rule of opening.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from triplemint.common.commitments import Committed, Shares, pack_items, unpack_items
from triplemint.common.field import Points, Vector
from triplemint.common.opening import Opener
from triplemint.common.session import THREAD_WORTHY, compute
from triplemint.common.sharing import Shared, Triples
from triplemint.common.stock import CHUNK_ITEMS, ITEM_BYTES, SHARING_BYTES, Kind
from triplemint.common.trail import Trail
from triplemint.online.backends.interface import Packed, Price, Seat, split
from triplemint.online.backends.plain import traffic
from triplemint.online.backends.post import roll_call
from triplemint.online.compiler.schedule import Schedule, total_size


class Orlandi:
    # A check that fails ends the run.
    cheaters: tuple[int, ...] = ()
    zeroed_inputs: tuple[str, ...] = ()

    def __init__(self, schedule: Schedule, seat: Seat, opener: Opener | None = None) -> None:
        session = seat.session
        self._schedule = schedule
        self._party = session.party
        self._parties = session.parties
        self._stock = seat.stock
        self._opener = opener or Opener(session)
        self._nothing = self.constant(Vector.zeros(0))
        self._output_masks: dict[str, Shared] = {}
        self._known_output_masks: dict[str, Vector] = {}

    @property
    def rounds(self) -> int:
        return self._opener.rounds

    @property
    def check_rounds(self) -> int:
        return self._opener.check_rounds

    def close(self) -> None:
        pass

    def constant(self, values: Vector) -> Shared:
        return Shared.constant(self._party, values)

    def concatenate(self, parts: Sequence[Shared]) -> Shared:
        return Shared.concatenate(parts) if parts else self._nothing

    def unpack(self, data: bytes) -> Shared:
        return Shared.of(self._party, unpack_items("random", data)[0])

    async def pack(self, secret: Shared) -> bytes:
        """Without the check, a false opening or a masked input that differs between parties would be stored as true."""
        await self._opener.check()
        return await compute(THREAD_WORTHY, lambda: pack_items([committed(secret)]))

    async def recover(self, given: Sequence[Packed]) -> list[bytes]:
        """A false share does not fit the commitments, and fails the check of the first opening that depends on it."""
        return [packed.data for packed in given]

    async def acknowledge(self) -> bool:
        self._opener.check_rounds += 1
        return await roll_call(self._opener.session)

    async def enter(self, own: Mapping[str, Vector]) -> list[Shared]:
        entered = await self._share(own)
        await self._prove(entered)
        return entered

    async def _prove(self, entered: Sequence[Shared]) -> None:
        """Abort unless every entry meets its conditions. Nobody is named: any party can make this check fail."""
        claims = [(e.conditions, x) for e, x in zip(self._schedule.entries, entered, strict=True) if e.conditions]
        if not claims:
            return

        def factors() -> list[Shared]:
            pairs = [conditions.factors(x, self.concatenate) for conditions, x in claims]
            return [self.concatenate(side) for side in zip(*pairs, strict=True)]

        x, y = await compute(sum(conditions.count for conditions, _ in claims), factors)
        products, _ = await self.round(x, y, x[:0])
        await self._opener.expect_zero(products, "range", "an input is not of the type that the program gives it")

    async def _share(self, own: Mapping[str, Vector]) -> list[Shared]:
        """Open a random [r] to each owner, who announces x − r. Private outputs get their masks in the same round."""
        entries = self._schedule.entries
        private = [exit_ for exit_ in self._schedule.exits if exit_.to]
        masks, known = await self._open_masks(
            [((entry.party,), entry.wire.size) for entry in entries] + [(e.to or (), e.wire.size) for e in private]
        )
        for position, exit_ in enumerate(private, len(entries)):
            self._output_masks[exit_.name] = masks[position]
            if position in known:
                self._known_output_masks[exit_.name] = known[position]

        sizes: dict[int, list[int]] = {party: [] for party in self._parties}
        for entry in entries:
            sizes[entry.party].append(entry.wire.size)
        if not any(map(sum, sizes.values())):
            return masks[: len(entries)]
        mine = [own[entry.name] - known[k] for k, entry in enumerate(entries) if entry.party == self._party]
        announced = await self._opener.announce(Vector.concatenate(mine), {j: sum(sizes[j]) for j in sizes})
        differences = {party: iter(split(announced[party], sizes[party])) for party in sizes}
        return [mask + next(differences[entry.party]) for entry, mask in zip(entries, masks, strict=False)]

    async def draw(self, kind: Literal["random", "bit"], count: int) -> Shared:
        (items,) = await self._take(kind, count)
        return Shared.of(self._party, items)

    async def round(self, x: Shared, y: Shared, masked: Shared) -> tuple[Shared, Vector]:
        triples = Triples(*[Shared.of(self._party, part) for part in await self._take("triple", len(x))])
        return await self._opener.mul_and_open(x, y, triples, masked)

    async def leave(self, secrets: Sequence[Shared]) -> list[Vector | None]:
        """Open y, or y − r where only the recipients know r."""
        if not (exits := self._schedule.exits):
            return []
        hidden = [y - self._output_masks[e.name] if e.to else y for e, y in zip(exits, secrets, strict=True)]
        opened = split(await self._opener.open(self.concatenate(hidden)), map(len, hidden))
        known = self._known_output_masks
        return [
            y + known[e.name] if e.name in known else None if e.to else y for e, y in zip(exits, opened, strict=True)
        ]

    async def _open_masks(self, wanted: Sequence[tuple[Sequence[int], int]]) -> tuple[list[Shared], dict[int, Vector]]:
        """For each (recipients, size), randoms that the recipients learn; and those that we do, by position."""
        (randoms,) = await self._take("random", sum(size for _, size in wanted))
        parts: list[Committed] = await compute(len(randoms), lambda: split(randoms, (size for _, size in wanted)))
        positions = defaultdict(list)
        for position, (recipients, _) in enumerate(wanted):
            for party in recipients:
                positions[party].append(position)
        opened = Vector.zeros(0)
        if len(randoms):
            opened = await self._opener.open_to({j: _joined([parts[k] for k in positions[j]]) for j in positions})
        mine = positions[self._party]
        known = dict(zip(mine, split(opened, (len(parts[k]) for k in mine)), strict=True))
        return [Shared.of(self._party, part) for part in parts], known

    async def _take(self, kind: Kind, count: int) -> list[Committed]:
        if 0 < count < THREAD_WORTHY:
            return unpack_items(kind, await self._stock.take(kind, count))
        chunks = []
        for start in range(0, count, CHUNK_ITEMS):
            items = min(CHUNK_ITEMS, count - start)
            chunks.append(await compute(items, partial(unpack_items, kind, await self._stock.take(kind, items))))
        parts = range(ITEM_BYTES[kind] // SHARING_BYTES)
        return await compute(count, lambda: [_joined([chunk[k] for chunk in chunks]) for k in parts])


def committed(secret: Shared) -> Committed:
    """A sharing that stands alone. Its commitments and ρ's follow from the stock's, so nobody publishes anything."""
    secret.form.settle()
    trail, zeros = secret.form.source, Vector.zeros(len(secret))
    assert isinstance(trail, Trail)
    points = trail.points if trail.offset == zeros else trail.points + Points.commit(trail.offset, zeros, zeros)
    return Committed(Shares(secret.values, trail.rho1, trail.rho2), points.to_bytes())


def _joined(parts: Sequence[Committed]) -> Committed:
    if len(parts) == 1:
        return parts[0]
    shares = [part.shares for part in parts]
    columns = ([s.values for s in shares], [s.rho1 for s in shares], [s.rho2 for s in shares])
    return Committed(Shares(*map(Vector.concatenate, columns)), b"".join(part.commitments for part in parts))


def price(schedule: Schedule, parties: int) -> Price:
    """What `Orlandi` spends and sends, step for step."""
    masks = [(entry.wire.origin, entry.wire.size) for entry in schedule.entries]
    announced = sum(count for _, count in masks)
    masks += [(exit_.origin, exit_.wire.size) for exit_ in schedule.exits if exit_.to]
    opened_masks = sum(count for _, count in masks)

    rounds, checks, elements = bool(opened_masks) + bool(announced), 0, 3 * opened_masks + announced
    unchecked = bool(announced)
    proofs = [(entry.wire.origin, entry.conditions.count) for entry in schedule.entries if entry.conditions]
    if proofs:
        rounds, checks, unchecked = rounds + 1, checks + 2, False
        elements += 2 * sum(count for _, count in proofs)
    for layer in schedule.layers[:-1]:
        checks += unchecked and bool(layer.openings)
        rounds, unchecked = rounds + 1, True
        elements += 2 * total_size(layer.products) + total_size(layer.openings)
    rounds += bool(schedule.exits)
    checks += unchecked + bool(schedule.exits) + bool(schedule.stores)
    elements += total_size([exit_.wire for exit_ in schedule.exits]) + 2 * checks

    spending: list[tuple[int, Kind, int]] = [(origin, "random", count) for origin, count in masks]
    spending += [(origin, "triple", count) for origin, count in proofs]
    return Price([*spending, *schedule.spending()], rounds, checks, traffic(elements, rounds + checks))
