"""Additive sharings under Pedersen commitments, as they are made and stored.

A sharing of x gives party i the share (x_i, ρ1_i, ρ2_i). All parties know C = x·g + ρ1·h1 + ρ2·h2 over the sums.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Indices, Vector, random_vector
from triplemint.common.algebra.group import Bases, Points, add_encoded, commit_encoded
from triplemint.common.mpc.session import ProtocolSession, decode, offload
from triplemint.common.stock import ITEM_BYTES, Kind

_WORD = np.dtype(f"V{ELEMENT_BYTES}")


@dataclass(frozen=True, slots=True)
class Shares:
    """One party's shares of a vector."""

    values: Vector
    rho1: Vector
    rho2: Vector

    @classmethod
    def blind(cls, values: Vector) -> "Shares":
        """Give each value fresh commitment randomness."""
        return cls(values, random_vector(len(values)), random_vector(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: slice | Indices) -> "Shares":
        return Shares(self.values[key], self.rho1[key], self.rho2[key])

    def commit(self) -> Points:
        return Points.commit(self.values, self.rho1, self.rho2)

    def commit_encoded(self) -> bytes:
        """Return `commit().to_bytes()`, many times faster."""
        return commit_encoded(self.values, self.rho1, self.rho2)


@dataclass(frozen=True, eq=False, slots=True)
class Committed:
    """This party's shares of a vector, and the commitments to it. They stay encoded, at a fifth of the size."""

    shares: Shares
    commitments: bytes

    def __len__(self) -> int:
        return len(self.shares.values)

    def __getitem__(self, key: slice | Indices) -> "Committed":
        return Committed(self.shares[key], select_encoded(self.commitments, key))

    @classmethod
    def concatenate(cls, parts: Sequence["Committed"]) -> "Committed":
        columns = zip(*((part.shares.values, part.shares.rho1, part.shares.rho2) for part in parts), strict=True)
        return cls(Shares(*map(Vector.concatenate, columns)), b"".join(part.commitments for part in parts))


def select_encoded(encoded: bytes, key: slice | Indices) -> bytes:
    """Select from a string of 32-byte items."""
    return np.frombuffer(encoded, np.uint8).reshape(-1, ELEMENT_BYTES)[key].tobytes()


@dataclass(frozen=True)
class Publication:
    """Fresh sharings, and each party's own commitments, which add up to the sharings' commitments."""

    sharings: list[Committed]
    by_party: dict[int, list[bytes]]


def add_commitments(by_party: Mapping[int, bytes]) -> bytes:
    """Add up the parties' encoded commitments. If a party sent anything but points, the error names it."""
    try:
        return add_encoded(list(by_party.values()))
    except ValueError:
        for party, data in by_party.items():
            decode(Bases.from_bytes, party, data)
        raise


async def publish(session: ProtocolSession, kind: str, shares: Sequence[Shares]) -> Publication:
    """Exchange commitments to fresh shares.

    The exchange is commit-then-reveal, since otherwise the last party could cancel the others' commitments.
    """
    own = [await offload(len(part), part.commit_encoded) for part in shares]
    revealed = await session.commit_then_reveal(kind, b"".join(own))
    bounds = list(itertools.pairwise(itertools.accumulate(map(len, own), initial=0)))
    by_party = {party: [data[start:stop] for start, stop in bounds] for party, data in revealed.items()}

    def sharings() -> list[Committed]:
        sums = (add_commitments({party: parts[k] for party, parts in by_party.items()}) for k in range(len(shares)))
        return list(map(Committed, shares, sums))

    return Publication(await offload(sum(map(len, shares)) * len(session.peers), sharings), by_party)


def pack_items(parts: Sequence[Committed]) -> bytes:
    """Serialise stock item by item. Each part of an item (a, b and c of a triple) is x_i ‖ ρ1_i ‖ ρ2_i ‖ C."""
    columns = [
        column
        for part in parts
        for column in (
            *map(Vector.to_bytes, (part.shares.values, part.shares.rho1, part.shares.rho2)),
            part.commitments,
        )
    ]
    return np.hstack([np.frombuffer(column, np.uint8).reshape(-1, ELEMENT_BYTES) for column in columns]).tobytes()


def unpack_items(kind: Kind, data: bytes) -> list[Committed]:
    """Parse what `pack_items` wrote."""
    width = ITEM_BYTES[kind] // ELEMENT_BYTES
    shares = Vector.columns(data, width, [column for column in range(width) if column % 4 < 3])
    words = np.frombuffer(data, _WORD)
    return [
        Committed(Shares(*shares[3 * k : 3 * k + 3]), words[4 * k + 3 :: width].tobytes()) for k in range(width // 4)
    ]


def public_part(items: bytes) -> bytes:
    """Return the commitments of packed items, which are the same at every party."""
    return np.frombuffer(items, np.uint8).reshape(-1, 4, ELEMENT_BYTES)[:, 3].tobytes()
