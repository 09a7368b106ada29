"""Additive sharings under Pedersen commitments, as they are made and stored.

A sharing of x gives party i the share (x_i, ρ1_i, ρ2_i). All parties know C = x·g + ρ1·h1 + ρ2·h2 over the sums.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from triplemint.common.field import ELEMENT_BYTES, Indices, Points, Vector, random_vector
from triplemint.common.session import Session, compute, decode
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
        return cls(values, random_vector(len(values)), random_vector(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: slice | Indices) -> "Shares":
        return Shares(self.values[key], self.rho1[key], self.rho2[key])

    def commit(self) -> Points:
        return Points.commit(self.values, self.rho1, self.rho2)


@dataclass(frozen=True, eq=False, slots=True)
class Committed:
    """This party's shares of a vector, with the encoded commitments to the whole. Points are five times as large."""

    shares: Shares
    commitments: bytes

    def __len__(self) -> int:
        return len(self.shares.values)

    def __getitem__(self, key: slice | Indices) -> "Committed":
        return Committed(self.shares[key], select_encoded(self.commitments, key))


def select_encoded(encoded: bytes, key: slice | Indices) -> bytes:
    """Some of a string of 32-byte items."""
    return np.frombuffer(encoded, np.uint8).reshape(-1, ELEMENT_BYTES)[key].tobytes()


@dataclass(frozen=True)
class Publication:
    """Fresh sharings, and each party's own commitments, of which the sharings' are the sums."""

    sharings: list[Committed]
    by_party: dict[int, list[bytes]]


class Committer:
    """The arithmetic of `publish`, from bytes to bytes. Preprocessing has a faster kind for vector kernels."""

    def commit(self, shares: Shares) -> bytes:
        return shares.commit().to_bytes()

    def total(self, by_party: Mapping[int, bytes]) -> bytes:
        """The sums of the parties' points. A party that sent anything else is named."""
        return reduce(add, (decode(Points.from_bytes, party, data) for party, data in by_party.items())).to_bytes()


async def publish(
    session: Session, kind: str, shares: Sequence[Shares], committer: Committer | None = None
) -> Publication:
    """Commit to fresh shares. By commit-then-reveal, or the last party could cancel the others' commitments."""
    committer, length = committer or Committer(), len(shares[0])
    size = length * ELEMENT_BYTES
    own = [await compute(length, partial(committer.commit, part)) for part in shares]
    revealed = await session.commit_then_reveal(kind, b"".join(own))
    by_party = {
        party: [data[k * size : (k + 1) * size] for k in range(len(shares))] for party, data in revealed.items()
    }

    def sharings() -> list[Committed]:
        sums = (committer.total({party: parts[k] for party, parts in by_party.items()}) for k in range(len(shares)))
        return list(map(Committed, shares, sums))

    return Publication(await compute(length * len(session.peers), sharings), by_party)


def pack_items(parts: Sequence[Committed]) -> bytes:
    """Stock as bytes, item by item. An item is each of its parts (a, b and c of a triple) as x_i ‖ ρ1_i ‖ ρ2_i ‖ C."""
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
    """The inverse of `pack_items`."""
    width = ITEM_BYTES[kind] // ELEMENT_BYTES
    shares = Vector.columns(data, width, [column for column in range(width) if column % 4 < 3])
    words = np.frombuffer(data, _WORD)
    return [
        Committed(Shares(*shares[3 * k : 3 * k + 3]), words[4 * k + 3 :: width].tobytes()) for k in range(width // 4)
    ]


def public_part(items: bytes) -> bytes:
    """The commitments of packed items, which are the same at every party."""
    return np.frombuffer(items, np.uint8).reshape(-1, 4, ELEMENT_BYTES)[:, 3].tobytes()
