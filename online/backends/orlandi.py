"""The online phase of Orlandi's protocol: malicious security with abort against a dishonest majority.

Every share is sent through the `Opener`, which checks earlier openings before it opens anything that lacks a fresh
uniform mask.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from triplemint.common.algebra.field import Vector
from triplemint.common.mpc.collectives import confirm_stored
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, offload, offload_field
from triplemint.common.pedersen.commitments import Committed, Shares, pack_items, unpack_items
from triplemint.common.pedersen.opening import Opener, proof_blocks
from triplemint.common.pedersen.shared import PedersenShared, Triples
from triplemint.common.stock import CHUNK_ITEMS, ITEM_BYTES, SHARING_BYTES, Kind
from triplemint.online.backends import reblinding
from triplemint.online.backends.interface import Backend, CostEstimate, PartyContext, split
from triplemint.online.backends.reblinding import pack_sharing
from triplemint.online.backends.unauthenticated import traffic
from triplemint.online.backends.wide_masks import make_checked, random_counts
from triplemint.online.compiler.mask_groups import CHECK_ROWS, MaskGroup
from triplemint.online.compiler.schedule import Schedule, total_size

# The commitments to this many elements fit in the room that a run's backlog has beside the program's own traffic.
_REBLIND_CHUNK = 1024
# Fewer items than this are unpacked in about a millisecond.
_UNPACKED_INLINE = 8192


class Orlandi(Backend[PedersenShared]):
    """One `Opener` serves all schedules, so a live session's unchecked openings carry over from step to step."""

    keeps_history = True

    def __init__(self, context: PartyContext, opener: Opener | None = None) -> None:
        super().__init__()
        self._session = context.session
        self._party = context.session.party
        self._parties = context.session.parties
        self._stock = context.stock
        self._live = context.live
        self._opener = opener or Opener(context.session)
        self._empty = self.constant(Vector.zeros(0))

    @property
    def rounds(self) -> int:  # type: ignore[override]
        return self._opener.rounds

    @property
    def check_rounds(self) -> int:  # type: ignore[override]
        return self._opener.check_rounds

    def begin(self, schedule: Schedule, history: int = OFFLOAD_THRESHOLD) -> None:
        super().begin(schedule)
        self._opener.history = history
        self._output_masks: dict[str, PedersenShared] = {}
        self._known_output_masks: dict[str, Vector] = {}

    def constant(self, values: Vector) -> PedersenShared:
        return PedersenShared.constant(self._party, values)

    def concatenate(self, parts: Sequence[PedersenShared]) -> PedersenShared:
        return PedersenShared.concatenate(parts) if parts else self._empty

    async def check(self) -> None:
        await self._opener.check()

    def materialise(self, secrets: Sequence[PedersenShared]) -> None:
        for secret in secrets:
            secret.expr.materialise()

    async def pack(self, secret: PedersenShared) -> bytes:
        # Without the check, a false opening or an input that differs between parties would be stored as correct.
        await self.check()
        return await offload(OFFLOAD_THRESHOLD, partial(pack_sharing, secret))

    def unpack(self, data: bytes) -> PedersenShared:
        # An altered share does not fit its commitment, and fails the check of the first opening that depends on it.
        return PedersenShared.of(self._party, *unpack_items("random", data))

    async def acknowledge(self) -> bool:
        self._opener.check_rounds += 1
        return await confirm_stored(self._session)

    async def prepare_loads(self, loads: Mapping[str, bytes]) -> list[bytes]:
        exposed = self._loads_to_reblind(loads)
        return [await self._reblind_in_chunks(data) if name in exposed else data for name, data in loads.items()]

    async def reblind(self, packed: bytes) -> bytes:
        return await reblinding.reblind(self._session, packed)

    async def import_committed(self, additive: Committed) -> bytes:
        return await offload(len(additive), lambda: pack_items([additive]))

    def _loads_to_reblind(self, loads: Mapping[str, bytes]) -> set[str]:
        """Name the loads that need fresh commitments. Stores inherit them, and may enter a later transcript."""
        return reblinding.unblinded_collections(loads) if self._schedule.stores else set()

    async def _reblind_in_chunks(self, packed: bytes) -> bytes:
        size = _REBLIND_CHUNK * SHARING_BYTES
        return b"".join([await self.reblind(packed[k : k + size]) for k in range(0, len(packed), size)])

    async def input(self, own: Mapping[str, Vector]) -> list[PedersenShared]:
        if not self._schedule.inputs and not any(out.to for out in self._schedule.outputs):
            return []
        entered = await self._share(own)
        await self._prove(entered)
        return entered

    async def _prove(self, entered: Sequence[PedersenShared]) -> None:
        """Abort unless every input is in range. No party is blamed, because any party can make this check fail."""
        if not (counts := [entry.range_proof.count for entry in self._schedule.inputs if entry.range_proof]):
            return
        x, y = await offload(sum(counts), partial(self._range_factors, entered))
        await self._opener.expect_zero_products(
            x, y, self._triples, "range", "an input is not of the type that the program gives it"
        )

    async def _share(self, own: Mapping[str, Vector]) -> list[PedersenShared]:
        """Open a random [r] to each owner, who broadcasts x − r. Private outputs get their masks in the same round."""
        inputs = self._schedule.inputs
        private = [out for out in self._schedule.outputs if out.to]
        masks, known = await self._open_masks(
            [((entry.party,), entry.wire.size) for entry in inputs] + [(e.to or (), e.wire.size) for e in private]
        )
        for position, out in enumerate(private, len(inputs)):
            self._output_masks[out.name] = masks[position]
            if position in known:
                self._known_output_masks[out.name] = known[position]

        sizes: dict[int, list[int]] = {party: [] for party in self._parties}
        for entry in inputs:
            sizes[entry.party].append(entry.wire.size)
        if not any(map(sum, sizes.values())):
            return masks[: len(inputs)]
        mine = [own[entry.name] - known[k] for k, entry in enumerate(inputs) if entry.party == self._party]
        announced = await self._opener.announce(Vector.concatenate(mine), {j: sum(sizes[j]) for j in sizes})
        differences = {party: iter(split(announced[party], sizes[party])) for party in sizes}
        return [mask + next(differences[entry.party]) for entry, mask in zip(inputs, masks, strict=False)]

    async def random(self, kind: Literal["random", "bit"], count: int) -> PedersenShared:
        (items,) = await self._take(kind, count)
        return PedersenShared.of(self._party, items)

    async def wide_masks(self, groups: Sequence[MaskGroup]) -> list[PedersenShared]:
        (randoms,) = await self._take("random", sum(random_counts(groups)))
        return await make_checked(self._opener, groups, randoms)

    async def multiply_and_open(
        self, x: PedersenShared, y: PedersenShared, masked: PedersenShared
    ) -> tuple[PedersenShared, Vector]:
        return await self._opener.mul_and_open(x, y, await self._triples(len(x)), masked)

    async def _triples(self, count: int) -> Triples:
        return Triples(*[PedersenShared.of(self._party, part) for part in await self._take("triple", count)])

    async def output(self, secrets: Sequence[PedersenShared]) -> list[Vector | None]:
        """Open y, or for a private output y − r, where only the recipients know r."""
        if not (outputs := self._schedule.outputs):
            return []
        if self._live and list(map(len, secrets)) == [1] and not outputs[0].to:
            return [await self._opener.open_one(secrets[0])]
        hidden = [y - self._output_masks[e.name] if e.to else y for e, y in zip(outputs, secrets, strict=True)]
        opened = split(await self._opener.open(self.concatenate(hidden)), map(len, hidden))
        known = self._known_output_masks
        return [
            y + known[e.name] if e.name in known else None if e.to else y for e, y in zip(outputs, opened, strict=True)
        ]

    async def _open_masks(
        self, wanted: Sequence[tuple[Sequence[int], int]]
    ) -> tuple[list[PedersenShared], dict[int, Vector]]:
        """Open random masks, one for each (recipients, size), to their recipients.

        Return the sharings of all the masks, and by position the values of those that this party learns.
        """
        (randoms,) = await self._take("random", sum(size for _, size in wanted))
        parts: list[Committed] = await offload_field(len(randoms), lambda: split(randoms, (size for _, size in wanted)))
        positions = defaultdict(list)
        for position, (recipients, _) in enumerate(wanted):
            for party in recipients:
                positions[party].append(position)
        opened = Vector.zeros(0)
        if len(randoms):
            opened = await self._opener.open_to(
                {j: _concatenate_committed([parts[k] for k in positions[j]]) for j in positions}
            )
        mine = positions[self._party]
        known = dict(zip(mine, split(opened, (len(parts[k]) for k in mine)), strict=True))
        return [PedersenShared.of(self._party, part) for part in parts], known

    async def _take(self, kind: Kind, count: int) -> list[Committed]:
        if 0 < count < _UNPACKED_INLINE:
            return unpack_items(kind, await self._stock.take(kind, count))
        chunks = []
        for start in range(0, count, CHUNK_ITEMS):
            items = min(CHUNK_ITEMS, count - start)
            chunks.append(await offload(items, partial(unpack_items, kind, await self._stock.take(kind, items))))
        parts = range(ITEM_BYTES[kind] // SHARING_BYTES)
        return await offload(count, lambda: [_concatenate_committed([chunk[k] for chunk in chunks]) for k in parts])


def _concatenate_committed(parts: Sequence[Committed]) -> Committed:
    if len(parts) == 1:
        return parts[0]
    shares = [part.shares for part in parts]
    columns = ([s.values for s in shares], [s.rho1 for s in shares], [s.rho2 for s in shares])
    return Committed(Shares(*map(Vector.concatenate, columns)), b"".join(part.commitments for part in parts))


def price(schedule: Schedule, parties: int) -> CostEstimate:
    """Return the stock, rounds and traffic of `Orlandi` on a schedule. This mirrors the class step by step."""
    masks = [(entry.wire.origin, entry.wire.size) for entry in schedule.inputs]
    announced = sum(count for _, count in masks)
    masks += [(out.origin, out.wire.size) for out in schedule.outputs if out.to]
    opened_masks = sum(count for _, count in masks)

    rounds, checks, elements = bool(opened_masks) + bool(announced), 0, 3 * opened_masks + announced
    unchecked = bool(announced)
    proofs = [(entry.wire.origin, entry.range_proof.count) for entry in schedule.inputs if entry.range_proof]
    if proofs:
        rounds += len(proof_blocks(sum(count for _, count in proofs)))
        checks, unchecked = checks + 2, False
        elements += 2 * sum(count for _, count in proofs)
    for layer in schedule.layers[:-1]:
        if layer.masks:
            rounds, checks, unchecked = rounds + 2, checks + 2, False
            elements += sum(random_counts(layer.masks)) + CHECK_ROWS * len(layer.masks)
        checks += unchecked and bool(layer.openings)
        rounds, unchecked = rounds + 1, True
        elements += 2 * total_size(layer.products) + total_size(layer.openings)
    rounds += bool(schedule.outputs)
    checks += unchecked + bool(schedule.outputs) + bool(schedule.stores)
    elements += total_size([out.wire for out in schedule.outputs]) + 2 * checks

    spending: list[tuple[int, Kind, int]] = [(origin, "random", count) for origin, count in masks]
    spending += [(origin, "triple", count) for origin, count in proofs]
    groups = schedule.mask_groups
    spending += [(wire.origin, "random", wire.size) for group in groups for wire in group.wires]
    spending += [(group.wires[0].origin, "random", CHECK_ROWS) for group in groups]
    spending += schedule.spending()
    return CostEstimate(spending, rounds, checks, traffic(elements, rounds + checks), len(groups))
