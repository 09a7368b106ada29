"""Secret vectors that are nothing but their shares, and what all back ends over them do alike."""

import os
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from triplemint.common.channel import FRAME_BYTES, FRAME_OVERHEAD
from triplemint.common.field import ELEMENT_BYTES, Indices, Vector, fold
from triplemint.common.session import compute
from triplemint.online.backends.interface import Packed, split
from triplemint.online.compiler.schedule import Schedule


class Plain:
    """Shamir shares, party 1's additive shares, or values in the clear: a public number is added to each."""

    __slots__ = ("values",)

    def __init__(self, values: Vector) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: Self | Vector) -> Self:
        return type(self)(self.values + other.values) if isinstance(other, Plain) else self._shifted(other)

    def __sub__(self, other: Self | Vector) -> Self:
        return type(self)(self.values - other.values) if isinstance(other, Plain) else self._shifted(-other)

    def __neg__(self) -> Self:
        return type(self)(-self.values)

    def __mul__(self, factors: Vector) -> Self:
        return type(self)(self.values * factors)

    def __getitem__(self, key: slice | Indices) -> Self:
        return type(self)(self.values[key])

    def fold(self, places: Indices, length: int) -> Self:
        return type(self)(fold(self.values, places, length))

    def row_products(self, matrix: Vector, width: int) -> Self:
        return type(self)(self.values.row_products(matrix, width))

    def _shifted(self, public: Vector) -> Self:
        return type(self)(self.values + public)


class Unshifted(Plain):
    """The additive shares of any party but the first, which a public number leaves as they are."""

    __slots__ = ()

    def _shifted(self, public: Vector) -> Self:
        return self


class PlainBackend:
    """The part of `Backend` that needs no messages."""

    def __init__(self, schedule: Schedule, sharing: type[Plain] = Plain) -> None:
        self.rounds = 0
        self.check_rounds = 0
        self.cheaters: set[int] = set()
        self.zeroed_inputs: list[str] = []
        self._schedule = schedule
        self._sharing = sharing

    def close(self) -> None:
        pass

    def constant(self, values: Vector) -> Plain:
        return self._sharing(Vector.zeros(len(values))) + values

    def concatenate(self, parts: Sequence[Plain]) -> Plain:
        return parts[0] if len(parts) == 1 else self._sharing(Vector.concatenate([part.values for part in parts]))

    def unpack(self, data: bytes) -> Plain:
        return self._sharing(Vector.from_bytes(data))

    async def pack(self, secret: Plain) -> bytes:
        return await compute(len(secret), secret.values.to_bytes)

    async def recover(self, given: Sequence[Packed]) -> list[bytes]:
        return [packed.data for packed in given]

    def _own_inputs(self, own: Mapping[str, Vector], party: int) -> Vector:
        return Vector.concatenate([own[entry.name] for entry in self._schedule.entries if entry.party == party])

    def _input_sizes(self, parties: range) -> dict[int, int]:
        return {j: sum(entry.wire.size for entry in self._schedule.entries if entry.party == j) for j in parties}

    def _by_entry(self, by_owner: Mapping[int, Vector]) -> list[Plain]:
        """Each owner's joined inputs, cut into the entries."""
        entries = self._schedule.entries
        parts = {j: iter(split(by_owner[j], (e.wire.size for e in entries if e.party == j))) for j in by_owner}
        return [self._sharing(next(parts[entry.party])) for entry in entries]

    def _outputs_for(self, party: int, secrets: Sequence[Plain]) -> Vector:
        """This party's shares of the exits that `party` may see. No other share of an exit is ever sent."""
        exits = self._schedule.exits
        return Vector.concatenate([y.values for e, y in zip(exits, secrets, strict=True) if party in (e.to or [party])])

    def _by_exit(self, party: int, opened: Vector) -> list[Vector | None]:
        """The inverse of `_outputs_for`."""
        seen = [party in (exit_.to or [party]) for exit_ in self._schedule.exits]
        parts = split(opened, (e.wire.size * mine for e, mine in zip(self._schedule.exits, seen, strict=True)))
        return [part if mine else None for part, mine in zip(parts, seen, strict=True)]


def unpack_triples(items: bytes) -> list[Vector]:
    """The shares of a, b and c."""
    return Vector.columns(items, 3, (0, 1, 2))


def random_bits(count: int) -> Vector:
    return Vector.from_int64(np.frombuffer(os.urandom(count), np.uint8).astype(np.int64) & 1)


def traffic(elements: int, messages: int) -> int:
    """A bound on bytes. Beside its payload a frame has a header and at most one echo; a few more frame the session."""
    return elements * ELEMENT_BYTES + (messages + elements * ELEMENT_BYTES // FRAME_BYTES + 32) * 2 * FRAME_OVERHEAD
