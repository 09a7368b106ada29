"""A back end for simulations. It runs the same gates as a protocol does, on the values themselves."""

from collections.abc import Mapping, Sequence
from typing import Literal

from triplemint.common.algebra.field import Vector, random_vector
from triplemint.online.backends.unauthenticated import RawShares, UnauthenticatedBackend, random_bits
from triplemint.online.backends.wide_masks import draw_parts
from triplemint.online.compiler.mask_groups import MaskGroup


class Cleartext(UnauthenticatedBackend):
    """Takes every party's inputs and returns every output. It needs no range proofs, as the simulation encodes them."""

    async def input(self, own: Mapping[str, Vector]) -> list[RawShares]:
        return [RawShares(own[entry.name]) for entry in self._schedule.inputs]

    async def random(self, kind: Literal["random", "bit"], count: int) -> RawShares:
        return RawShares(random_vector(count) if kind == "random" else random_bits(count))

    async def wide_masks(self, groups: Sequence[MaskGroup]) -> list[RawShares]:
        return list(map(RawShares, draw_parts(groups)))

    async def multiply_and_open(self, x: RawShares, y: RawShares, masked: RawShares) -> tuple[RawShares, Vector]:
        return x * y.values, masked.values

    async def pack(self, secret: RawShares) -> bytes:
        return secret.values.to_bytes()

    async def acknowledge(self) -> bool:
        return True

    async def output(self, secrets: Sequence[RawShares]) -> list[Vector | None]:
        return [secret.values for secret in secrets]
