"""A back end with no parties and no secrecy. It runs the same gates as a protocol does, on the values themselves."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from triplemint.common.field import Indices, Vector, fold, random_vector
from triplemint.online.compiler.schedule import Schedule


class Plain:
    """A vector in the place of a sharing."""

    __slots__ = ("values",)

    def __init__(self, values: Vector) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: "Plain | Vector") -> "Plain":
        return Plain(self.values + (other.values if isinstance(other, Plain) else other))

    def __sub__(self, other: "Plain | Vector") -> "Plain":
        return Plain(self.values - (other.values if isinstance(other, Plain) else other))

    def __neg__(self) -> "Plain":
        return Plain(-self.values)

    def __mul__(self, factors: Vector) -> "Plain":
        return Plain(self.values * factors)

    def __getitem__(self, key: slice | Indices) -> "Plain":
        return Plain(self.values[key])

    def fold(self, places: Indices, length: int) -> "Plain":
        return Plain(fold(self.values, places, length))

    def row_products(self, matrix: Vector, width: int) -> "Plain":
        return Plain(self.values.row_products(matrix, width))


class Clear:
    """It is given every party's entries, which need no proof as they were encoded here, and it sees every exit."""

    rounds = 0
    check_rounds = 0

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def constant(self, values: Vector) -> Plain:
        return Plain(values)

    def concatenate(self, parts: Sequence[Plain]) -> Plain:
        return Plain(Vector.concatenate([part.values for part in parts]))

    async def enter(self, own: Mapping[str, Vector]) -> list[Plain]:
        return [Plain(own[entry.name]) for entry in self._schedule.entries]

    async def draw(self, kind: Literal["random", "bit"], count: int) -> Plain:
        if kind == "random":
            return Plain(random_vector(count))
        return Plain(Vector.from_int64(np.frombuffer(os.urandom(count), np.uint8).astype(np.int64) & 1))

    async def round(self, x: Plain, y: Plain, masked: Plain) -> tuple[Plain, Vector]:
        return x * y.values, masked.values

    async def leave(self, secrets: Sequence[Plain]) -> list[Vector | None]:
        return [secret.values for secret in secrets]
