"""The online phase of Damgård, Geisler, Krøigaard and Nielsen's protocol, against t < n/3 malicious parties.

Up to the synchronisation point every party is needed, and any party can make the computation fail. After it there are
no deadlines, and every honest party gets its outputs whatever t others do. False shares are corrected as each value is
opened, so no check is deferred. The caller must ensure that the stock can be read by then without its node.

A live session has no synchronisation point. It needs every party throughout, and aborts on any cheating.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector, derived_vector
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.collectives import gather, same, scatter
from triplemint.common.mpc.session import decode, offload_field
from triplemint.common.pedersen.commitments import Committed
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.common.stock import Kind
from triplemint.online.backends.interface import CostEstimate, PackedShares, PartyContext, SyncSigner, split
from triplemint.online.backends.resharing import to_shamir
from triplemint.online.backends.robust_opening import RobustOpener
from triplemint.online.backends.synchronisation import PROPOSAL_BYTES, Synchronisation, Timing
from triplemint.online.backends.unauthenticated import RawShares, UnauthenticatedBackend, traffic, unpack_triples
from triplemint.online.compiler.schedule import Schedule, total_size

# Seconds to wait for the last t acknowledgements of a store. If they do not come, the old version is kept for longer.
_GRACE = 0.5
# The most products in one round. Their shares are 4 MB to each peer.
BLOCK = 65_536


class Dgkn(UnauthenticatedBackend):
    def __init__(self, context: PartyContext) -> None:
        super().__init__()
        self._session = context.session
        self._stock = context.stock
        self._signer = context.signer
        self._live = context.live
        self._t = PROTOCOL_INFO["dgkn"].threshold(len(context.session.parties))
        self._opener = RobustOpener(context.session, self._t, self.cheaters, abort_on_cheating=context.live)

    def close(self) -> None:
        self._opener.close()

    async def recover(self, given: Sequence[PackedShares]) -> list[bytes]:
        """Open x + r for a random [r]. Party i's share of x is the opened polynomial at i, minus its share of r.

        This is done for every load, even if no party lacks it. So the cost is known in advance, and a wrong share is
        repaired too.
        """
        if not given:
            return []
        session, sizes = self._session, [load.wire.size for load in self._schedule.loads]
        self.rounds += 1
        masks = split((await self.random("random", sum(sizes))).values, sizes)

        def blind(data: bytes, mask: Vector) -> Vector:
            return Vector.from_bytes(data) + mask

        own = {}
        for k, packed in enumerate(given):
            if session.party not in packed.lacking:
                own[k] = await offload_field(sizes[k], partial(blind, packed.data, masks[k]))
                await scatter(session, "recover", dict.fromkeys(session.peers, own[k]))
        recovered = []
        for k, packed in enumerate(given):
            shares = await gather(session, "recover", same(sorted({*session.peers} - packed.lacking), sizes[k]))
            blinded = await self._opener.correct(shares | ({session.party: own[k]} if k in own else {}), session.party)
            recovered.append(await self.pack(RawShares(blinded - masks[k])))
        return recovered

    async def acknowledge(self) -> bool:
        self.check_rounds += 1
        return await self._opener.await_quorum("stored", _GRACE)

    async def import_committed(self, additive: Committed) -> bytes:
        return (await to_shamir(self._session, additive, self._t)).to_bytes()

    async def input(self, own: Mapping[str, Vector]) -> list[RawShares]:
        """Open a random [r] to each owner, who broadcasts x + r. Agree on these, and set [x] = (x + r) − [r]."""
        if self._live and not self._schedule.inputs:
            return []
        session, signer = self._session, self._signer
        assert signer is not None

        sizes = self._input_sizes(session.parties)
        randoms = await self.random("random", sum(sizes.values()))
        masks = dict(zip(sizes, split(randoms.values, sizes.values()), strict=True))
        self.rounds += any(sizes.values())
        await scatter(session, "mask", masks)
        shares = await gather(session, "mask", same(session.peers, sizes[session.party]))
        mask = await self._opener.correct({session.party: masks[session.party], **shares})

        self.rounds += 1
        payload = Timing.propose(signer) + (self._own_inputs(own, session.party) + mask).to_bytes()
        received = await session.exchange(
            "input", payload, {j: PROPOSAL_BYTES + sizes[j] * ELEMENT_BYTES for j in sizes}
        )
        timing = Timing.of({j: data[:PROPOSAL_BYTES] for j, data in received.items()})
        inputs = await offload_field(
            len(randoms),
            lambda: {j: decode(Vector.from_bytes, j, received[j][PROPOSAL_BYTES:]) - masks[j] for j in received},
        )

        self.check_rounds += 1
        if self._live:
            await self._exchange_signatures(signer)
        else:
            await self._synchronise(signer, timing)
        return await self._check_ranges(self._split_inputs(inputs))

    async def random(self, kind: Literal["random", "bit"], count: int) -> RawShares:
        return RawShares(await offload_field(count, partial(Vector.from_bytes, await self._stock.take(kind, count))))

    async def multiply_and_open(self, x: RawShares, y: RawShares, masked: RawShares) -> tuple[RawShares, Vector]:
        """Multiply a wide layer in blocks, which bounds the memory. `masked` is opened with the last block."""
        if len(x) <= BLOCK:
            product, opened = await self._multiply(x.values, y.values, masked.values)
            return RawShares(product), opened
        products = []
        for start in range(0, len(x), BLOCK):
            block = slice(start, start + BLOCK)
            last = masked.values if block.stop >= len(x) else Vector.zeros(0)
            product, opened = await self._multiply(x.values[block], y.values[block], last)
            products.append(product)
        return RawShares(await offload_field(len(x), partial(Vector.concatenate, products))), opened

    async def _multiply(self, x: Vector, y: Vector, masked: Vector) -> tuple[Vector, Vector]:
        self.rounds += 1
        count, items = len(x), await self._stock.take("triple", len(x))

        def blind() -> tuple[Vector, ...]:
            a, b, c = unpack_triples(items)
            return a, c, Vector.concatenate([x - a, y - b, masked])

        def product() -> Vector:
            """With d = x − a and e = y − b, xy = c + d·y + e·a."""
            return c + Vector.sum_of_products([(opened[:count], y), (opened[count : 2 * count], a)])

        a, c, shares = await offload_field(count, blind)
        opened = await self._opener.open("open", dict.fromkeys(self._session.parties, shares))
        return await offload_field(count, product), opened[2 * count :]

    async def output(self, secrets: Sequence[RawShares]) -> list[Vector | None]:
        self.rounds += bool(secrets)
        shares = {party: self._outputs_for(party, secrets) for party in self._session.parties}
        return self._split_outputs(self._session.party, await self._opener.open("output", shares))

    async def _synchronise(self, signer: SyncSigner, timing: Timing) -> None:
        synchronisation = Synchronisation(self._session, signer, timing, self._t)
        synchronisation.sign()
        self._opener.listen(synchronisation.hear)
        await synchronisation.outcome()
        signer.on_synchronised()

    async def _exchange_signatures(self, signer: SyncSigner) -> None:
        """Abort unless all parties sign the masked inputs. With abort, it does not matter who else got that far."""
        session = self._session
        statements = {party: session.digest("live-inputs", session.transcript_hash, party) for party in session.parties}
        for party, signature in (await session.exchange("signature", signer.sign(statements[session.party]))).items():
            try:
                signer.verify(party, statements[party], signature)
            except CheckFailed:
                raise CheckFailed(f"party {party} did not sign the inputs.", party=party, check="signature") from None

    async def _check_ranges(self, entered: list[RawShares]) -> list[RawShares]:
        """Replace each input that fails its range proof with zeros, or abort in a live session.

        One random combination of an input's products is opened. It is zero for an honest owner, and so reveals nothing.
        Its weights are a hash of the masked inputs, which determine the products.
        """
        inputs, session = self._schedule.inputs, self._session
        claims = {k: entry.range_proof for k, entry in enumerate(inputs) if entry.range_proof}
        if not claims:
            return entered
        counts = [conditions.count for conditions in claims.values()]

        def combinations() -> Vector:
            weights = derived_vector(session.digest("range"), session.transcript_hash, sum(counts))
            return Vector.concatenate(list(map(Vector.dot, split(products.values, counts), split(weights, counts))))

        x, y = await offload_field(sum(counts), partial(self._range_factors, entered))
        products, _ = await self.multiply_and_open(x, y, x[:0])
        self.check_rounds += 1
        shares = await offload_field(sum(counts), combinations)
        verdicts = await self._opener.open("range", dict.fromkeys(session.parties, shares))

        for position, k in enumerate(claims):
            if verdicts[position : position + 1] != Vector.zeros(1):
                if self._live:
                    detail = f"party {inputs[k].party} gave an input that is not of its type."
                    raise CheckFailed(detail, party=inputs[k].party, check="range")
                entered[k] = RawShares(Vector.zeros(len(entered[k])))
                self.zeroed_inputs.append(inputs[k].name)
        return entered


def price(schedule: Schedule, parties: int) -> CostEstimate:
    """Return the stock, rounds and traffic of `Dgkn` on a schedule."""
    spending: list[tuple[int, Kind, int]] = [(e.wire.origin, "random", e.wire.size) for e in schedule.inputs]
    entered = sum(count for _, _, count in spending)
    proofs = [(entry.wire.origin, entry.range_proof.count) for entry in schedule.inputs if entry.range_proof]
    spending += [(origin, "triple", count) for origin, count in proofs]

    rounds, checks = bool(entered) + 1 + bool(proofs) + len(schedule.layers), 1 + bool(proofs)
    widths = [sum(count for _, count in proofs), *(total_size(layer.products) for layer in schedule.layers)]
    rounds += sum((width - 1) // BLOCK for width in widths if width)
    elements = 2 * entered + sum(2 * count + 1 for _, count in proofs) + total_size([e.wire for e in schedule.outputs])
    elements += sum(2 * total_size(layer.products) + total_size(layer.openings) for layer in schedule.layers)

    spending += [(load.wire.origin, "random", load.wire.size) for load in schedule.loads]
    rounds += bool(schedule.loads) - (not schedule.outputs)
    checks += bool(schedule.stores)
    elements += total_size([load.wire for load in schedule.loads]) + bool(schedule.stores)
    # A certificate is as long as four elements for each party.
    bound = traffic(elements + 4 * parties, rounds + checks + len(schedule.loads))
    return CostEstimate([*spending, *schedule.spending()], rounds, checks, bound)
