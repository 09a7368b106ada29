"""Detect noise that is added in a way that gives no privacy."""

import math
from collections.abc import Hashable

from triplemint.common.errors import InvalidInput
from triplemint.online.io.shapes import Shape


class NoiseUses:
    def __init__(self) -> None:
        # The results that are noise, or that were computed from noise and constants alone.
        self.draws: set[Hashable] = set()

    @staticmethod
    def require_private(noise: Shape, result: Shape, *, missing: bool, padded: bool) -> None:
        """Check the result of combining noise with a secret."""
        if math.prod(noise) < math.prod(result):
            raise InvalidInput(
                "this adds the same noise to several numbers, so their differences would be exact.",
                hint=f"draw for each of them, with p.laplace({result}, scale).",
            )
        if missing:
            raise InvalidInput(
                "this adds noise to cells that may be missing, as an empty group's are. The output would show which.",
                hint="give them a value first, with .fillna(0).",
            )
        if padded:
            raise InvalidInput(
                "this adds noise to a table's rows but not to its padding, so the output would show their number.",
                hint="add the noise to an aggregate, or to tm.where(table.valid, x, 0).",
            )
