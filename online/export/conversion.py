"""Turns sharings under Pedersen commitments into SPDZ sharings, which are shares of x and of its MAC αx.

The key [α] is one random from the stock, and is never opened. Each [αx] is a product with a fresh triple, so all that
is opened of α is α − a, under a fresh uniform a. A party that shifted such an opening would get a valid MAC on a wrong
item, so a block leaves only after its openings have been checked against the commitments.

Every share then gets its part of a pseudorandom sharing of zero. Otherwise the exported shares would follow from the
stock and the messages, and an input's owner would know the others' shares of its mask.
"""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Protocol

import numpy as np

from triplemint.common.algebra.field import Vector, random_vector, stream_sum, vector
from triplemint.common.mpc.collectives import gather, same, scatter
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.common.pedersen.commitments import Committed, unpack_items
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared
from triplemint.online.backends.interface import PartyContext, Stock, split
from triplemint.online.backends.orlandi import Orlandi
from triplemint.online.backends.unauthenticated import traffic
from triplemint.online.cost import Cost
from triplemint.online.export.mp_spdz import Item, encode, file_starts, item_file
from triplemint.online.export.request import ExportRequest, triples_spent
from triplemint.online.memory_estimate import FIXED_MEMORY

# The stock triples that one block spends at most. Memory follows this, and not the size of the export.
BLOCK_TRIPLES = 32_768
# For each block: the rounds that carry values, and those of checks.
_ROUNDS: dict[Item, tuple[int, int]] = {"triples": (1, 1), "bits": (1, 1), "inputs": (2, 1), "inverses": (2, 2)}
# The memory for each triple of a block: once, and once more for each peer.
_TRIPLE_MEMORY, _TRIPLE_MEMORY_PER_PEER = 3072, 320


class Files(Protocol):
    """This party's files, which stay provisional until `Conversion.run` has returned."""

    async def append(self, file: str, data: bytes) -> None: ...

    async def sync(self) -> None:
        """Return once all that was appended is on disk."""


class ZeroShares:
    """A source of pseudorandom sharings of zero. Of each pair of parties, one adds a stream and one subtracts it."""

    def __init__(self, session: ProtocolSession, seeds: Mapping[int, Vector]) -> None:
        self._contexts = (session.digest("export-pad", number) for number in itertools.count())
        self._keys = b"".join(seed.to_bytes() for seed in seeds.values())
        self._signs = vector([1 if peer > session.party else -1 for peer in seeds])

    @classmethod
    async def agree(cls, session: ProtocolSession) -> "ZeroShares":
        """The lower party of each pair chooses its seed. Using another seed only corrupts the cheater's own shares."""
        chosen = {peer: random_vector(1) for peer in session.peers if peer > session.party}
        await scatter(session, "seed", chosen)
        return cls(session, chosen | await gather(session, "seed", same(range(1, session.party), 1)))

    def added_to(self, shares: Vector) -> Vector:
        """Re-randomise shares. All parties must make the same calls in the same order."""
        return shares + stream_sum(next(self._contexts), self._keys, self._signs, len(shares))


class Conversion:
    """One party's side of an export. The parties must have agreed on the counts and on the stock."""

    _key: PedersenShared
    _zeros: ZeroShares

    def __init__(self, session: ProtocolSession, stock: Stock, files: Files) -> None:
        self._session = session
        self._stock = stock
        self._files = files
        self._opener = Opener(session)
        self.backend = Orlandi(PartyContext(session, stock), self._opener)

    async def run(self, counts: Mapping[Item, int]) -> None:
        """Write the files, and return once every party has confirmed that its checks passed and its files are whole."""
        party, parties = self._session.party, len(self._session.parties)
        self._key = await self.backend.random("random", 1)
        self._zeros = await ZeroShares.agree(self._session)
        for file, start in file_starts(counts, party, parties, self._zeros.added_to(self._key.values)).items():
            await self._files.append(file, start)

        convert = {"triples": self._triples, "bits": self._bits, "inputs": self._masks, "inverses": self._inverses}
        for item, count in counts.items():
            for size in _blocks(item, count, parties):
                await convert[item](size)
        await self._files.sync()
        await self.backend.acknowledge()

    async def _triples(self, count: int) -> None:
        await self._authenticate("triples", list(map(self._shared, await self._take_triples(count))))

    async def _bits(self, count: int) -> None:
        await self._authenticate("bits", [await self.backend.random("bit", count)])

    async def _inverses(self, count: int) -> None:
        """1/a = b/c. Opening c = ab reveals nothing about a, and c is zero only with probability 2/p."""
        a, b, c = map(self._shared, await self._take_triples(count))
        product = await self._opener.open(c)
        await self._authenticate("inverses", [a, b * await offload(count, product.inverse)])

    async def _masks(self, count: int) -> None:
        """The mask is a triple's b. With d = α − a, its MAC is c + d·b."""
        party, owners = self._session.party, self._session.parties
        by_owner = partial(split, sizes=[count] * len(owners))
        parts = await self._take_triples(count * len(owners))
        a, b, c = map(self._shared, parts)
        macs = c + b * await self._opener.open_masked(self._keys(len(a)) - a)
        # This checks d before it sends any share of a mask.
        known = await self._opener.open_to(dict(zip(owners, by_owner(parts[1]), strict=True)))
        for owner, masks, their_macs in zip(owners, by_owner(b.values), by_owner(macs.values), strict=True):
            await self._write(item_file("inputs", party, owner), [masks, their_macs], [known] * (owner == party))

    async def _authenticate(self, item: Item, parts: list[PedersenShared]) -> None:
        """Compute the MACs of the parts of some items, check the openings, and write the items."""
        values = self.backend.concatenate(parts)
        macs, _ = await self.backend.multiply_and_open(self._keys(len(values)), values, values[:0])
        await self.backend.check()
        sharings = zip((part.values for part in parts), split(macs.values, map(len, parts)), strict=True)
        await self._write(item_file(item, self._session.party), list(itertools.chain(*sharings)), [])

    async def _write(self, file: str, shares: list[Vector], clear: list[Vector]) -> None:
        data = await offload(len(shares[0]), lambda: encode([*map(self._zeros.added_to, shares), *clear]))
        await self._files.append(file, data)

    async def _take_triples(self, count: int) -> list[Committed]:
        return await offload(count, partial(unpack_items, "triple", await self._stock.take("triple", count)))

    def _shared(self, part: Committed) -> PedersenShared:
        return PedersenShared.of(self._session.party, part)

    def _keys(self, count: int) -> PedersenShared:
        return self._key[np.zeros(count, np.int64)]


def _blocks(item: Item, count: int, parties: int) -> list[int]:
    size = BLOCK_TRIPLES // triples_spent(item, parties)
    return [min(size, count - start) for start in range(0, count, size)]


def export_cost(request: ExportRequest, parties: int) -> Cost:
    """Return the cost of `Conversion.run`. Its `backlog` is for two blocks, as no party gets further ahead."""
    needs = request.needs(parties)
    blocks = {item: len(_blocks(item, count, parties)) for item, count in request.counts.items()}
    rounds, checks = (sum(count * _ROUNDS[item][k] for item, count in blocks.items()) for k in (0, 1))
    largest = min(needs["triple"], BLOCK_TRIPLES)
    memory = FIXED_MEMORY + largest * (_TRIPLE_MEMORY + _TRIPLE_MEMORY_PER_PEER * (parties - 1))
    # A block sends a peer at most three elements for each triple, in at most four messages.
    backlog = traffic(2 * 3 * largest, 2 * 4)
    return Cost(needs, rounds, checks + 1, backlog, masked_openings=0, leakage=0, memory=memory)
