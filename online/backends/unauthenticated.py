"""Sharings without commitments, and the code that the back ends over them have in common."""

import os
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Indices, Vector, scatter_add
from triplemint.common.mpc.channel import FRAME_BYTES, FRAME_OVERHEAD
from triplemint.common.mpc.session import offload_field
from triplemint.online.backends.interface import Backend, split


class RawShares:
    """Shamir shares, party 1's additive shares, or cleartext values. A public number is added to each share."""

    __slots__ = ("values",)

    def __init__(self, values: Vector) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: Self | Vector) -> Self:
        return type(self)(self.values + other.values) if isinstance(other, RawShares) else self._shifted(other)

    def __sub__(self, other: Self | Vector) -> Self:
        return type(self)(self.values - other.values) if isinstance(other, RawShares) else self._shifted(-other)

    def __neg__(self) -> Self:
        return type(self)(-self.values)

    def __mul__(self, factors: Vector) -> Self:
        return type(self)(self.values * factors)

    def __getitem__(self, key: slice | Indices) -> Self:
        return type(self)(self.values[key])

    def scatter_add(self, places: Indices, length: int) -> Self:
        return type(self)(scatter_add(self.values, places, length))

    def row_products(self, matrix: Vector, width: int) -> Self:
        return type(self)(self.values.row_products(matrix, width))

    def _shifted(self, public: Vector) -> Self:
        return type(self)(self.values + public)


class NonLeaderShares(RawShares):
    """The additive shares of any party except party 1. Adding a public number leaves them unchanged."""

    __slots__ = ()

    def _shifted(self, public: Vector) -> Self:
        return self


class UnauthenticatedBackend(Backend[RawShares]):
    """Implements the methods of `Backend` that need no messages."""

    def __init__(self, sharing: type[RawShares] = RawShares) -> None:
        super().__init__()
        self._sharing = sharing

    def constant(self, values: Vector) -> RawShares:
        return self._sharing(Vector.zeros(len(values))) + values

    def concatenate(self, parts: Sequence[RawShares]) -> RawShares:
        return parts[0] if len(parts) == 1 else self._sharing(Vector.concatenate([part.values for part in parts]))

    def unpack(self, data: bytes) -> RawShares:
        return self._sharing(Vector.from_bytes(data))

    async def pack(self, secret: RawShares) -> bytes:
        return await offload_field(len(secret), secret.values.to_bytes)

    def _own_inputs(self, own: Mapping[str, Vector], party: int) -> Vector:
        return Vector.concatenate([own[entry.name] for entry in self._schedule.inputs if entry.party == party])

    def _input_sizes(self, parties: range) -> dict[int, int]:
        return {j: sum(entry.wire.size for entry in self._schedule.inputs if entry.party == j) for j in parties}

    def _split_inputs(self, by_owner: Mapping[int, Vector]) -> list[RawShares]:
        """Cut each owner's concatenated values into the schedule's inputs."""
        inputs = self._schedule.inputs
        parts = {j: iter(split(by_owner[j], (e.wire.size for e in inputs if e.party == j))) for j in by_owner}
        return [self._sharing(next(parts[entry.party])) for entry in inputs]

    def _outputs_for(self, party: int, secrets: Sequence[RawShares]) -> Vector:
        """Return this party's shares of the outputs that `party` may see. No other share of one is ever sent."""
        outputs = self._schedule.outputs
        return Vector.concatenate(
            [y.values for e, y in zip(outputs, secrets, strict=True) if party in (e.to or [party])]
        )

    def _split_outputs(self, party: int, opened: Vector) -> list[Vector | None]:
        """Cut the values opened from `_outputs_for` into the outputs, with None for those that `party` may not see."""
        seen = [party in (out.to or [party]) for out in self._schedule.outputs]
        parts = split(opened, (e.wire.size * mine for e, mine in zip(self._schedule.outputs, seen, strict=True)))
        return [part if mine else None for part, mine in zip(parts, seen, strict=True)]


def unpack_triples(items: bytes) -> list[Vector]:
    """Return the shares of a, b and c."""
    return Vector.columns(items, 3, (0, 1, 2))


def random_bits(count: int) -> Vector:
    return Vector.from_int64(np.frombuffer(os.urandom(count), np.uint8).astype(np.int64) & 1)


def traffic(elements: int, messages: int) -> int:
    """Return a bound on the bytes sent to one peer.

    Each frame adds a header and at most one echo to its payload. A few more frames start and end the protocol session.
    """
    return elements * ELEMENT_BYTES + (messages + elements * ELEMENT_BYTES // FRAME_BYTES + 32) * 2 * FRAME_OVERHEAD
