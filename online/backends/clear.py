"""A back end with no parties and no secrecy. It runs the same gates as a protocol does, on the values themselves."""

from collections.abc import Mapping, Sequence
from typing import Literal

from triplemint.common.field import Vector, random_vector
from triplemint.online.backends.plain import Plain, PlainBackend, random_bits


class Clear(PlainBackend):
    """It is given every party's entries, which need no proof as they were encoded here, and it sees every exit."""

    async def enter(self, own: Mapping[str, Vector]) -> list[Plain]:
        return [Plain(own[entry.name]) for entry in self._schedule.entries]

    async def draw(self, kind: Literal["random", "bit"], count: int) -> Plain:
        return Plain(random_vector(count) if kind == "random" else random_bits(count))

    async def round(self, x: Plain, y: Plain, masked: Plain) -> tuple[Plain, Vector]:
        return x * y.values, masked.values

    async def pack(self, secret: Plain) -> bytes:
        return secret.values.to_bytes()

    async def acknowledge(self) -> bool:
        return True

    async def leave(self, secrets: Sequence[Plain]) -> list[Vector | None]:
        return [secret.values for secret in secrets]
