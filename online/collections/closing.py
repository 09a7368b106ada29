"""Closes a collection: the parties agree on its rows and check their ranges. This needs every party."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector, derived_vector, integers, scalar, vector
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.channel import malformed
from triplemint.common.mpc.hashing import digest
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, ProtocolSession, offload
from triplemint.online.backends.interface import Backend
from triplemint.online.backends.unauthenticated import traffic
from triplemint.online.collections.messages import Row
from triplemint.online.collections.terms import ATTEMPTS, Manifest
from triplemint.online.io.dtypes import FieldType


async def agree_on_rows(session: ProtocolSession, manifest: Manifest, held: Mapping[int, Row]) -> list[Row]:
    """Return, for each row number, the latest attempt that any party can show with all n endorsements.

    A party that gave a receipt holds that row and has endorsed no later one. So the row is included, or this aborts.
    """
    numbers = range(manifest.terms.max_rows)
    claims = await session.broadcast("held", bytes(held[k].attempt if k in held else 0 for k in numbers))
    for party, attempts in claims.items():
        if max(attempts) > ATTEMPTS:
            raise malformed(party, "an attempt that does not exist")
    latest = [max(attempts[k] for attempts in claims.values()) for k in numbers]

    # If all claim the same attempt, nobody sends the row. `compare_rows` confirms that their rows are equal.
    to_show: dict[int, list[int]] = {party: [] for party in session.parties}
    for k in numbers:
        holders = [party for party in session.parties if claims[party][k] == latest[k]]
        if len(holders) < len(claims):
            to_show[holders[0]].append(k)
    size = Row.size(manifest)
    payload = b"".join(held[k].to_bytes(manifest) for k in to_show[session.party])
    shown = await session.broadcast("rows", payload, {party: size * len(to_show[party]) for party in to_show})

    def merged() -> list[Row]:
        rows = dict(held)
        for party in session.peers:
            for place, k in enumerate(to_show[party]):
                rows[k] = Row.from_bytes(manifest, k, latest[k], shown[party][place * size : (place + 1) * size])
                if not rows[k].is_endorsed(manifest):
                    detail = f"party {party} showed a row {k} that not all parties had endorsed."
                    raise CheckFailed(detail, party=party, check="rows")
        return [rows[k] for k in sorted(rows)]

    return await offload(OFFLOAD_THRESHOLD, merged)


async def compare_rows(session: ProtocolSession, manifest: Manifest, rows: Sequence[Row]) -> None:
    """Abort unless all parties have the same rows.

    No party is blamed. If all parties were rolled back to a snapshot, they can endorse two rows for one attempt. Honest
    parties may then differ here, and the later checks would make them accuse each other.
    """
    own = await offload(
        OFFLOAD_THRESHOLD, lambda: digest("collection-rows", *(row.statement(manifest) for row in rows))
    )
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


async def screen(
    session: ProtocolSession, manifest: Manifest, rows: Sequence[Row], masks: bytes, backend: Backend[Any]
) -> Screened:
    """Unmask the rows inside the sharing, and zero those that are not made of bits.

    Each bit is [b] = (b − r) + [r]. One random combination of each row's b(b − 1) is opened. It is zero for an honest
    contributor, and so reveals nothing. The weights are drawn after the rows are agreed.
    """
    terms = manifest.terms
    width, count = terms.width, len(rows) * terms.width
    bits = await offload(count, lambda: backend.unpack(masks) + Vector.from_bytes(b"".join(r.masked for r in rows)))

    verdicts = [0] * len(rows)
    if terms.closing_needs(len(rows))["triple"]:
        weights = derived_vector(session.digest("screen"), await session.flip_coin(), count)
        empty = backend.concatenate([])
        products, _ = await backend.multiply_and_open(bits, bits - scalar(1), empty)
        sums = await offload(count, lambda: (products * weights).scatter_add(np.arange(count) // width, len(rows)))
        _, opened = await backend.multiply_and_open(empty, empty, sums)
        await backend.check()
        verdicts = integers(opened)

    dtype = terms.type
    powers = [1] if isinstance(dtype, FieldType) else [*(1 << i for i in range(width - 1)), dtype.low or 1]
    numbers = np.array([row.row for row in rows], dtype=np.int64)
    good = np.array([verdict == 0 for verdict in verdicts], dtype=bool)

    def sharings() -> Any:
        kept, valid = np.flatnonzero(np.repeat(good, width)), np.zeros(terms.max_rows, dtype=np.int64)
        values = (bits[kept] * vector(powers)[kept % width]).scatter_add(numbers[kept // width], terms.max_rows)
        valid[numbers[good]] = 1
        return backend.concatenate([values, backend.constant(Vector.from_int64(valid))])

    packed = await backend.reblind(await backend.pack(await offload(OFFLOAD_THRESHOLD, sharings)))
    half = len(packed) // 2
    return Screened(packed[:half], packed[half:], sorted(numbers[~good].tolist()), sorted(backend.cheaters))


def closing_traffic(manifest: Manifest) -> int:
    """Return a bound on the bytes that one honest party sends to another."""
    terms = manifest.terms
    return traffic(terms.max_rows * (Row.size(manifest) // ELEMENT_BYTES + 4 * terms.width + 4), 48)
