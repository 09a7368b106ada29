"""The part of a sharing that only checks need: its commitments and this party's ρ shares."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from triplemint.common.algebra.field import Indices, Vector, scatter_add
from triplemint.common.algebra.group import POINT_BYTES, Bases, Points
from triplemint.common.pedersen.commitments import Committed, Shares, select_encoded

# Commitments are decoded and summed about this many at a time, which bounds a check's memory.
_BLOCK = 65_536
# 63 MB between checks, and up to twice that during one.
_KEPT_POINTS = 1 << 19
# `Bases` have a fixed cost of about so many points.
_WORTH_LANES = 24
# A piece of so many points fills the lanes by itself. Decoding it alone saves copying it out of the others.
_DECODED_ALONE = 512


@dataclass(frozen=True, eq=False, slots=True)
class CommitmentState:
    """For a shared x, `commitments` commit to x − `offset`. The offset is public, and so is every factor.

    More than a block of stored commitments stay encoded, at a fifth of the size, until they are computed with.
    """

    commitments: Points | bytes
    rho1: Vector
    rho2: Vector
    offset: Vector

    @classmethod
    def of(cls, source: Committed) -> "CommitmentState":
        shares = source.shares
        return cls(_decoded_if_few(source.commitments), shares.rho1, shares.rho2, Vector.zeros(len(source)))

    @classmethod
    def zeros(cls, length: int) -> "CommitmentState":
        zeros = Vector.zeros(length)
        return cls(Points.from_bytes(bytes(length * POINT_BYTES)), zeros, zeros, zeros)

    @classmethod
    def joined(cls, *parts: "CommitmentState") -> "CommitmentState":
        vectors = map(Vector.concatenate, zip(*(part._vectors() for part in parts), strict=True))
        return cls(Points.concatenate([part.points for part in parts]), *vectors)

    @property
    def points(self) -> Points:
        return Points.from_bytes(self.commitments) if isinstance(self.commitments, bytes) else self.commitments

    def shifted(self, offset: Vector) -> "CommitmentState":
        return CommitmentState(self.commitments, self.rho1, self.rho2, self.offset + offset)

    def __add__(self, other: "CommitmentState") -> "CommitmentState":
        sums = (a + b for a, b in zip(self._vectors(), other._vectors(), strict=True))
        return CommitmentState(self.points + other.points, *sums)

    def __neg__(self) -> "CommitmentState":
        return CommitmentState(-self.points, *(-part for part in self._vectors()))

    def __sub__(self, other: "CommitmentState") -> "CommitmentState":
        return self + -other

    def __mul__(self, factors: Vector) -> "CommitmentState":
        return CommitmentState(self.points.vartime_scale(factors), *(part * factors for part in self._vectors()))

    def __getitem__(self, key: slice | Indices) -> "CommitmentState":
        held = self.commitments
        chosen = _decoded_if_few(select_encoded(held, key)) if isinstance(held, bytes) else held[key]
        return CommitmentState(chosen, *(part[key] for part in self._vectors()))

    def scatter_add(self, places: Indices, length: int) -> "CommitmentState":
        return CommitmentState(
            self.points.scatter_add(places, length), *(scatter_add(part, places, length) for part in self._vectors())
        )

    def row_products(self, matrix: Vector, width: int) -> "CommitmentState":
        vectors = (part.row_products(matrix, width) for part in self._vectors())
        return CommitmentState(self.points.vartime_row_products(matrix, width), *vectors)

    def _vectors(self) -> tuple[Vector, Vector, Vector]:
        return self.rho1, self.rho2, self.offset


def _decoded_if_few(encoded: bytes) -> Points | bytes:
    return Points.from_bytes(encoded) if len(encoded) <= _BLOCK * POINT_BYTES else encoded


_Source = Committed | CommitmentState
# Decoded pieces of commitments, by their source and their start in it.
Decoded = dict[tuple[_Source, int], Bases]


def weighted_sum(
    sources: Iterable[tuple[Committed | CommitmentState, Vector]], decoded: Decoded | None = None
) -> tuple[Points, Vector]:
    """Return Σ weights·commitments, and this party's shares of its two ρ's.

    A triple's a and b come up in two checks in a row: that of d and e, and that of the product. So `decoded` carries
    the pieces that one call has read to the next.
    """
    stored: list[tuple[_Source, Vector]] = []
    materialised: list[tuple[CommitmentState, Vector]] = []
    for source, weights in sources:
        if isinstance(source, CommitmentState) and isinstance(source.commitments, Points):
            materialised.append((source, weights))
        else:
            stored.append((source, weights))
    parts: list[Shares | CommitmentState] = [
        *(source.shares if isinstance(source, Committed) else source for source, _ in stored),
        *(state for state, _ in materialised),
    ]
    factors = Vector.concatenate([weights for _, weights in (*stored, *materialised)])
    rho1 = Vector.concatenate([part.rho1 for part in parts]).dot(factors)
    rho2 = Vector.concatenate([part.rho2 for part in parts]).dot(factors)

    rhos, points = Vector.concatenate([rho1, rho2]), Points.concatenate([state.points for state, _ in materialised])
    count = len(factors) - len(points)
    if count < _WORTH_LANES:
        few = Points.from_bytes(b"".join(_encoded(source) for source, _ in stored))
        return Points.concatenate([few, points]).vartime_dot(factors), rhos
    commitment, done = points.vartime_dot(factors[count:]), 0
    for block in _blocks([source for source, _ in stored], {} if decoded is None else decoded):
        commitment += block.vartime_dot(factors[done : done + len(block)])
        done += len(block)
    return commitment, rhos


def _encoded(source: _Source) -> bytes:
    assert isinstance(source.commitments, bytes)
    return source.commitments


def _blocks(sources: Iterable[_Source], decoded: Decoded) -> Iterator[Bases]:
    """Yield all the commitments in order, in blocks."""
    earlier, room = decoded.copy(), _KEPT_POINTS
    decoded.clear()
    for pieces in _pieces(sources):
        earlier |= _decode(piece for piece in pieces if piece not in earlier)
        parts = [earlier[piece] for piece in pieces]
        for piece in pieces:
            earlier.pop(piece, None)
        block = Bases.concatenate(parts)
        if (room := room - len(block)) >= 0:
            decoded.update(zip(pieces, parts, strict=True))
        yield block


def _decode(pieces: Iterable[tuple[_Source, int]]) -> Decoded:
    """Decode the pieces. Short ones are decoded together, so that they fill the SIMD lanes."""
    decoded, short = {}, {}
    for source, start in pieces:
        data = _encoded(source)[start * POINT_BYTES : (start + _BLOCK) * POINT_BYTES]
        if len(data) < _DECODED_ALONE * POINT_BYTES:
            short[source, start] = data
        else:
            decoded[source, start] = Bases.from_bytes(data)
    joined, stop = Bases.from_bytes(b"".join(short.values())), 0
    for piece, data in short.items():
        start, stop = stop, stop + len(data) // POINT_BYTES
        decoded[piece] = joined[start:stop]
    return decoded


def _pieces(sources: Iterable[_Source]) -> Iterator[list[tuple[_Source, int]]]:
    """Yield each block as a list of its pieces, which are given by their source and their start in it."""
    pieces, size = [], 0
    for source in sources:
        length = len(_encoded(source)) // POINT_BYTES
        for start in range(0, length, _BLOCK):
            pieces.append((source, start))
            size += min(_BLOCK, length - start)
            if size >= _BLOCK:
                yield pieces
                pieces, size = [], 0
    if pieces:
        yield pieces
