"""Draws wide masks, and makes and range-checks them under `orlandi`. See docs/design/orlandi.md.

For a stored [r], party i broadcasts t_i − r_i. Adding all of these to [r] gives [T], with T = Σ t_i. A group of M masks
gets 128 blinders R_j in the same way. The parties hash the group to a 128 × M matrix χ of bits, open

    y_j = R_j + Σ_k χ_jk·T_k,

and require 0 ≤ y_j < n·2^(W + 1). If some |T_k| is that large, at most one of the two values of χ_jk puts y_j in range.
The last party to broadcast can try many matrices, so there are 128 rows whatever the statistical security level.
"""

import hashlib
import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Indices, Vector, integers, total
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.collectives import same
from triplemint.common.mpc.hashing import digest
from triplemint.common.mpc.session import offload
from triplemint.common.pedersen.commitments import Committed
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared
from triplemint.online.backends.interface import split
from triplemint.online.compiler.mask_groups import CHECK_ROWS, MaskGroup

# Row i holds bit i of each of the 256 bytes.
_BITS_OF_BYTES = Vector.from_int64((np.arange(256) >> np.arange(8)[:, None] & 1).ravel())


def random_below(bits: int, count: int) -> Vector:
    """Draw uniform integers below 2^bits."""
    keep = np.frombuffer(((1 << bits) - 1).to_bytes(ELEMENT_BYTES, "little"), np.uint8)
    drawn = np.frombuffer(os.urandom(count * ELEMENT_BYTES), np.uint8).reshape(count, ELEMENT_BYTES)
    return Vector.from_bytes((drawn & keep).tobytes())


def draw_parts(groups: Sequence[MaskGroup]) -> list[Vector]:
    """Draw one party's t_i, for each wire of each group."""
    return [random_below(wire.bits, wire.size) for group in groups for wire in group.wires]


class CheckMatrix:
    """The matrix χ of a group. It is a hash of the randoms' commitments and public offsets, which fix every T and R.

    Each column is 16 bytes. For each byte, the masks are first added up in 256 buckets, by the value of that byte. So a
    mask costs 16 additions, and the matrix is never held as field elements.
    """

    def __init__(self, session_id: bytes, commitments: bytes, offsets: Vector) -> None:
        stream = hashlib.shake_256(digest("mask-matrix", session_id, commitments, offsets.to_bytes()))
        self._masks = len(offsets) - CHECK_ROWS
        self._columns = np.frombuffer(stream.digest(self._masks * CHECK_ROWS // 8), np.uint8).reshape(self._masks, -1)

    def rows(self, group: PedersenShared) -> PedersenShared:
        """Return y, given a group's masks followed by its blinders."""
        masks = group[: self._masks]
        buckets = PedersenShared.concatenate([masks.scatter_add(places, 256) for places in self._buckets()])
        return buckets.row_products(_BITS_OF_BYTES, 256) + group[self._masks :]

    def transposed(self, weights: Vector) -> Vector:
        """Return the weights on the masks and blinders that these weights on y amount to."""
        by_byte = _BITS_OF_BYTES[np.arange(8 * 256).reshape(8, 256).T.ravel()]
        tables = split(weights.row_products(by_byte, 8), [256] * (CHECK_ROWS // 8))
        on_masks = total(table[places] for table, places in zip(tables, self._buckets(), strict=True))
        return Vector.concatenate([on_masks, weights])

    def _buckets(self) -> list[Indices]:
        return [column.astype(np.int64) for column in self._columns.T]


def are_in_range(rows: Vector, blinder_bits: int, parties: int) -> bool:
    return max(integers(rows)) < parties << (blinder_bits + 1)


def random_counts(groups: Sequence[MaskGroup]) -> list[int]:
    """Return the stored randoms that each group takes."""
    return [group.size + CHECK_ROWS for group in groups]


async def make_checked(opener: Opener, groups: Sequence[MaskGroup], randoms: Committed) -> list[PedersenShared]:
    """Turn stored randoms into wide masks, or abort. No party is blamed, as only the sum of their parts is checked."""
    session, counts = opener.session, random_counts(groups)

    def own_offsets() -> Vector:
        parts = [[*draw_parts([group]), random_below(group.blinder_bits, CHECK_ROWS)] for group in groups]
        return Vector.concatenate([part for drawn in parts for part in drawn]) - randoms.shares.values

    announced = await opener.announce(await offload(len(randoms), own_offsets), same(session.parties, len(randoms)))
    offsets = split(total(announced.values()), counts)
    masks, rows = [], []
    for group, stored, offset in zip(groups, split(randoms, counts), offsets, strict=True):
        parts, y = await offload(len(stored), partial(_combine, session.party, session.id, group, stored, offset))
        masks += parts
        rows.append(y)

    opened = await opener.open(PedersenShared.concatenate(rows))
    for group, values in zip(groups, split(opened, [CHECK_ROWS] * len(groups)), strict=True):
        if not are_in_range(values, group.blinder_bits, len(session.parties)):
            raise CheckFailed("some party cheated: its part of a mask is out of range.", check="mask-range")
    return masks


def _combine(
    party: int, session_id: bytes, group: MaskGroup, randoms: Committed, offsets: Vector
) -> tuple[list[PedersenShared], PedersenShared]:
    """Return the masks of each wire, and y. Each wire is a source of its own, so a later check reads no other's."""
    sizes = [*(wire.size for wire in group.wires), CHECK_ROWS]
    pieces = zip(split(randoms, sizes), split(offsets, sizes), strict=True)
    masks = [PedersenShared.of(party, stored) + offset for stored, offset in pieces][:-1]
    return masks, CheckMatrix(session_id, randoms.commitments, offsets).rows(
        PedersenShared.of(party, randoms) + offsets
    )
