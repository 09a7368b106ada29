"""The side of a sharing that only checks need: its commitments and this party's ρ shares."""

from collections.abc import Iterable
from dataclasses import dataclass

from triplemint.common.commitments import Committed
from triplemint.common.field import ELEMENT_BYTES, Indices, Points, Vector, fold

# Commitments are decoded and summed about this many at a time, which bounds a check's memory.
_BLOCK = 16_384
# 10 MB.
_KEPT_POINTS = 65_536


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


# Decoded blocks of commitments, by their source and their start in it.
Decoded = dict[tuple[Committed, int], Points]


def weighted_sum(
    sources: Iterable[tuple[Committed | Trail, Vector]], decoded: Decoded | None = None
) -> tuple[Points, Vector]:
    """Σ weights·commitments, and this party's shares of its two ρ's. Short sources share one multi-scalar product.

    Decoding is most of the work, and a triple's a and b come up in two checks in a row: that of d and e, and that of
    the product. So `decoded` carries some blocks from one call to the next.
    """
    decoded = {} if decoded is None else decoded
    earlier, room = decoded.copy(), _KEPT_POINTS
    decoded.clear()
    commitment, rho1, rho2 = Points.from_bytes(bytes(ELEMENT_BYTES)), Vector.zeros(1), Vector.zeros(1)
    points: list[Points] = []
    factors: list[Vector] = []
    waiting = 0
    for source, weights in sources:
        rhos = source if isinstance(source, Trail) else source.shares
        rho1, rho2 = rho1 + rhos.rho1.dot(weights), rho2 + rhos.rho2.dot(weights)
        for start in range(0, len(weights), _BLOCK):
            stop = start + _BLOCK
            if isinstance(source, Trail):
                points.append(source.points[start:stop])
            else:
                encoded = source.commitments[start * ELEMENT_BYTES : stop * ELEMENT_BYTES]
                points.append(earlier[source, start] if (source, start) in earlier else Points.from_bytes(encoded))
                if (room := room - len(points[-1])) >= 0:
                    decoded[source, start] = points[-1]
            factors.append(weights[start:stop])
            waiting += len(factors[-1])
            if waiting >= _BLOCK:
                commitment += Points.concatenate(points).vartime_dot(Vector.concatenate(factors))
                points, factors, waiting = [], [], 0
    commitment += Points.concatenate(points).vartime_dot(Vector.concatenate(factors))
    return commitment, Vector.concatenate([rho1, rho2])
