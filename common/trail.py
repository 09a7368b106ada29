"""The side of a sharing that only checks need: its commitments and this party's ρ shares."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from triplemint.common.commitments import Committed, Shares
from triplemint.common.field import ELEMENT_BYTES, Bases, Indices, Points, Vector, fold

# Commitments are decoded and summed about this many at a time, which bounds a check's memory.
_BLOCK = 65_536
# 63 MB between checks (84 MB without AVX2), and up to twice that during one.
_KEPT_POINTS = 1 << 19
# `Bases` have a fixed cost of about so many points.
_WORTH_LANES = 24


@dataclass(frozen=True, eq=False, slots=True)
class Trail:
    """For a shared x, `points` commit to x − `offset`. The offset is public, and so is every factor."""

    points: Points
    rho1: Vector
    rho2: Vector
    offset: Vector

    @classmethod
    def of(cls, source: Committed) -> "Trail":
        shares = source.shares
        return cls(Points.from_bytes(source.commitments), shares.rho1, shares.rho2, Vector.zeros(len(source)))

    @classmethod
    def zeros(cls, length: int) -> "Trail":
        zeros = Vector.zeros(length)
        return cls(Points.from_bytes(bytes(length * ELEMENT_BYTES)), zeros, zeros, zeros)

    @classmethod
    def joined(cls, *parts: "Trail") -> "Trail":
        vectors = map(Vector.concatenate, zip(*(part._vectors() for part in parts), strict=True))
        return cls(Points.concatenate([part.points for part in parts]), *vectors)

    def shifted(self, offset: Vector) -> "Trail":
        return Trail(self.points, self.rho1, self.rho2, self.offset + offset)

    def __add__(self, other: "Trail") -> "Trail":
        sums = (a + b for a, b in zip(self._vectors(), other._vectors(), strict=True))
        return Trail(self.points + other.points, *sums)

    def __neg__(self) -> "Trail":
        return Trail(-self.points, *(-part for part in self._vectors()))

    def __sub__(self, other: "Trail") -> "Trail":
        return self + -other

    def __mul__(self, factors: Vector) -> "Trail":
        return Trail(self.points.vartime_scale(factors), *(part * factors for part in self._vectors()))

    def __getitem__(self, key: slice | Indices) -> "Trail":
        return Trail(self.points[key], *(part[key] for part in self._vectors()))

    def fold(self, places: Indices, length: int) -> "Trail":
        return Trail(self.points.fold(places, length), *(fold(part, places, length) for part in self._vectors()))

    def row_products(self, matrix: Vector, width: int) -> "Trail":
        vectors = (part.row_products(matrix, width) for part in self._vectors())
        return Trail(self.points.vartime_row_products(matrix, width), *vectors)

    def _vectors(self) -> tuple[Vector, Vector, Vector]:
        return self.rho1, self.rho2, self.offset


# Decoded pieces of commitments, by their source and their start in it.
Decoded = dict[tuple[Committed, int], Bases]


def weighted_sum(
    sources: Iterable[tuple[Committed | Trail, Vector]], decoded: Decoded | None = None
) -> tuple[Points, Vector]:
    """Σ weights·commitments, and this party's shares of its two ρ's. Short sources share one multi-scalar product.

    A triple's a and b come up in two checks in a row: that of d and e, and that of the product. So `decoded` carries
    the pieces that one call has read to the next.
    """
    stored: list[tuple[Committed, Vector]] = []
    settled: list[tuple[Trail, Vector]] = []
    for source, weights in sources:
        if isinstance(source, Trail):
            settled.append((source, weights))
        else:
            stored.append((source, weights))
    sides: list[Shares | Trail] = [*(source.shares for source, _ in stored), *(trail for trail, _ in settled)]
    factors = Vector.concatenate([weights for _, weights in (*stored, *settled)])
    rho1 = Vector.concatenate([side.rho1 for side in sides]).dot(factors)
    rho2 = Vector.concatenate([side.rho2 for side in sides]).dot(factors)

    rhos, points = Vector.concatenate([rho1, rho2]), Points.concatenate([trail.points for trail, _ in settled])
    count = len(factors) - len(points)
    if count < _WORTH_LANES:
        few = Points.from_bytes(b"".join(source.commitments for source, _ in stored))
        return Points.concatenate([few, points]).vartime_dot(factors), rhos
    commitment, done = points.vartime_dot(factors[count:]), 0
    for block in _blocks([source for source, _ in stored], {} if decoded is None else decoded):
        commitment += block.vartime_dot(factors[done : done + len(block)])
        done += len(block)
    return commitment, rhos


def _blocks(sources: Iterable[Committed], decoded: Decoded) -> Iterator[Bases]:
    """All the commitments, in order. Short pieces are decoded together, since the lanes take four at a time."""
    earlier, room = decoded.copy(), _KEPT_POINTS
    decoded.clear()
    for pieces in _pieces(sources):
        missing = [(source, start) for source, start in pieces if (source, start) not in earlier]
        encoded = [s.commitments[start * ELEMENT_BYTES : (start + _BLOCK) * ELEMENT_BYTES] for s, start in missing]
        fresh, stop = Bases.from_bytes(b"".join(encoded)), 0
        for piece, data in zip(missing, encoded, strict=True):
            start, stop = stop, stop + len(data) // ELEMENT_BYTES
            earlier[piece] = fresh[start:stop]
        parts = [earlier[piece] for piece in pieces]
        for piece in pieces:
            earlier.pop(piece, None)
        block = Bases.concatenate(parts)
        if (room := room - len(block)) >= 0:
            decoded.update(zip(pieces, parts, strict=True))
        yield block


def _pieces(sources: Iterable[Committed]) -> Iterator[list[tuple[Committed, int]]]:
    """For each block, where its pieces start."""
    pieces, size = [], 0
    for source in sources:
        length = len(source.commitments) // ELEMENT_BYTES
        for start in range(0, length, _BLOCK):
            pieces.append((source, start))
            size += min(_BLOCK, length - start)
            if size >= _BLOCK:
                yield pieces
                pieces, size = [], 0
    if pieces:
        yield pieces
