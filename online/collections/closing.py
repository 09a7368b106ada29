"""Closing a collection: the parties fix the rows, and screen them. It needs every party, under either protocol."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from triplemint.common.channel import malformed
from triplemint.common.commitments import pack_items, unpack_items
from triplemint.common.errors import CheckFailed
from triplemint.common.field import ELEMENT_BYTES, Vector, derived_vector, integers, scalar, vector
from triplemint.common.labels import digest
from triplemint.common.opening import Opener
from triplemint.common.protocols import TRAITS
from triplemint.common.session import THREAD_WORTHY, Session, compute
from triplemint.common.sharing import Shared, Triples
from triplemint.common.stock import ProtocolName
from triplemint.online.backends.interface import Stock
from triplemint.online.backends.orlandi import committed
from triplemint.online.backends.plain import Plain, traffic, unpack_triples
from triplemint.online.backends.post import gather, same, scatter
from triplemint.online.backends.robust import RobustOpener
from triplemint.online.collections.blinding import reblind
from triplemint.online.collections.messages import Row
from triplemint.online.collections.terms import ATTEMPTS, Charter
from triplemint.online.dtypes import FieldType


async def fix_rows(session: Session, charter: Charter, held: Mapping[int, Row]) -> list[Row]:
    """For each row number, the row of the latest attempt that any party can show with all n endorsements.

    A party that gave a receipt holds that row, and endorsed no later one. So the row is taken, or this fails.
    """
    numbers = range(charter.terms.max_rows)
    claims = await session.broadcast("held", bytes(held[k].attempt if k in held else 0 for k in numbers))
    for party, attempts in claims.items():
        if max(attempts) > ATTEMPTS:
            raise malformed(party, "an attempt that does not exist")
    latest = [max(attempts[k] for attempts in claims.values()) for k in numbers]

    # Where all claim the same attempt, nobody shows the row. `compare_rows` confirms that it is the same.
    owed: dict[int, list[int]] = {party: [] for party in session.parties}
    for k in numbers:
        holders = [party for party in session.parties if claims[party][k] == latest[k]]
        if len(holders) < len(claims):
            owed[holders[0]].append(k)
    size = Row.size(charter)
    payload = b"".join(held[k].to_bytes(charter) for k in owed[session.party])
    shown = await session.broadcast("rows", payload, {party: size * len(owed[party]) for party in owed})

    def gathered() -> list[Row]:
        rows = dict(held)
        for party in session.peers:
            for place, k in enumerate(owed[party]):
                rows[k] = Row.from_bytes(charter, k, latest[k], shown[party][place * size : (place + 1) * size])
                if not rows[k].is_endorsed(charter):
                    detail = f"party {party} showed a row {k} that not all parties had endorsed."
                    raise CheckFailed(detail, party=party, check="rows")
        return [rows[k] for k in sorted(rows)]

    return await compute(THREAD_WORTHY, gathered)


async def compare_rows(session: Session, charter: Charter, rows: Sequence[Row]) -> None:
    """Fail unless all parties have fixed the same rows.

    Nobody is named. Parties that all went back to a snapshot can endorse two rows for one attempt, so honest parties
    may differ here, and the later checks would have them accuse each other.
    """
    own = await compute(THREAD_WORTHY, lambda: digest("collection-rows", *(row.statement(charter) for row in rows)))
    if set((await session.exchange("rows-digest", own)).values()) != {own}:
        raise CheckFailed(
            "the parties hold different rows for one attempt: some party cheated, or all went back to earlier data.",
            hint="if a party was restored, restore data from the same time as the others'; or open a new collection.",
            check="rows",
        )


class Screened(NamedTuple):
    """This party's packed sharings of `max_rows` numbers, and of as many bits. Both are zero for a spoiled row."""

    values: bytes
    valid: bytes
    spoiled: list[int]
    cheaters: list[int]


async def screen(session: Session, charter: Charter, rows: Sequence[Row], masks: bytes, stock: Stock) -> Screened:
    """Take [b] = (b − r) + [r] for each bit, and open one random combination of each row's b(b − 1).

    That is zero for an honest contributor, and so tells nothing. The weights are drawn after the rows are fixed.
    """
    terms, arithmetic = charter.terms, _ARITHMETIC[charter.terms.protocol](session)
    width, count = terms.width, len(rows) * terms.width
    bits = await compute(count, lambda: arithmetic.unpack(masks) + Vector.from_bytes(b"".join(r.masked for r in rows)))

    verdicts = [0] * len(rows)
    if terms.closing_needs(len(rows))["triple"]:
        weights = derived_vector(session.digest("screen"), await session.flip_coin(), count)
        products = await arithmetic.mul(bits, bits - scalar(1), await stock.take("triple", count))
        sums = await compute(count, lambda: (products * weights).fold(np.arange(count) // width, len(rows)))
        verdicts = integers(await arithmetic.open(sums))

    dtype = terms.type
    powers = [1] if isinstance(dtype, FieldType) else [*(1 << i for i in range(width - 1)), dtype.low or 1]
    numbers = np.array([row.row for row in rows], dtype=np.int64)
    good = np.array([verdict == 0 for verdict in verdicts], dtype=bool)

    def packed() -> tuple[bytes, bytes]:
        kept, valid = np.flatnonzero(np.repeat(good, width)), np.zeros(terms.max_rows, dtype=np.int64)
        values = (bits[kept] * vector(powers)[kept % width]).fold(numbers[kept // width], terms.max_rows)
        valid[numbers[good]] = 1
        return arithmetic.pack(values), arithmetic.pack(arithmetic.constant(Vector.from_int64(valid)))

    values, valid = await compute(THREAD_WORTHY, packed)
    if terms.protocol == "orlandi":
        both = await reblind(session, values + valid)
        values, valid = both[: len(values)], both[len(values) :]
    return Screened(values, valid, sorted(numbers[~good].tolist()), sorted(arithmetic.cheaters))


def closing_traffic(charter: Charter) -> int:
    """A bound on the bytes that one honest party sends to another."""
    terms = charter.terms
    return traffic(terms.max_rows * (Row.size(charter) // ELEMENT_BYTES + 4 * terms.width + 4), 48)


class _Arithmetic(Protocol):
    @property
    def cheaters(self) -> Collection[int]: ...
    def constant(self, values: Vector) -> Any: ...
    def unpack(self, randoms: bytes) -> Any: ...
    def pack(self, secret: Any) -> bytes: ...
    async def mul(self, x: Any, y: Any, triples: bytes) -> Any: ...
    async def open(self, secret: Any) -> Vector: ...


class _Committed:
    cheaters: tuple[int, ...] = ()

    def __init__(self, session: Session) -> None:
        self._party = session.party
        self._opener = Opener(session)

    def constant(self, values: Vector) -> Shared:
        return Shared.constant(self._party, values)

    def unpack(self, randoms: bytes) -> Shared:
        return Shared.of(self._party, *unpack_items("random", randoms))

    def pack(self, secret: Shared) -> bytes:
        return pack_items([committed(secret)])

    async def mul(self, x: Shared, y: Shared, triples: bytes) -> Shared:
        parts = await compute(len(x), lambda: unpack_items("triple", triples))
        return await self._opener.mul(x, y, Triples(*(Shared.of(self._party, part) for part in parts)))

    async def open(self, secret: Shared) -> Vector:
        return await self._opener.open(secret)


class _Corrected:
    def __init__(self, session: Session) -> None:
        self.cheaters: set[int] = set()
        self._session = session
        self._opener = RobustOpener(session, TRAITS["dgkn"].threshold(len(session.parties)), self.cheaters)

    def constant(self, values: Vector) -> Plain:
        return Plain(values)

    def unpack(self, randoms: bytes) -> Plain:
        return Plain(Vector.from_bytes(randoms))

    def pack(self, secret: Plain) -> bytes:
        return secret.values.to_bytes()

    async def mul(self, x: Plain, y: Plain, triples: bytes) -> Plain:
        a, b, c = await compute(len(x), lambda: unpack_triples(triples))
        opened = await self.open(Plain(Vector.concatenate([x.values - a, y.values - b])))
        return Plain(c + opened[: len(x)] * y.values + opened[len(x) :] * a)

    async def open(self, secret: Plain) -> Vector:
        session = self._session
        await scatter(session, "open", dict.fromkeys(session.peers, secret.values))
        shares = await gather(session, "open", same(session.peers, len(secret)))
        return await self._opener.correct({session.party: secret.values, **shares})


_ARITHMETIC: dict[ProtocolName, Callable[[Session], _Arithmetic]] = {"orlandi": _Committed, "dgkn": _Corrected}
