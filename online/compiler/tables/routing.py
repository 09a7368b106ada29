"""Set the switches of a Beneš network in the clear, by the looping algorithm."""

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.online.compiler.tables.networks import benes_passes


def route(targets: Indices) -> list[Indices]:
    """Return the bits, for each of `benes_passes`, that take row i to the place `targets[i]`."""
    passes, places = benes_passes(len(targets)), np.arange(len(targets))
    inward, outward = list[Indices](), list[Indices]()
    for pairs in passes[: len(passes) // 2 + 1]:
        d, sources = pairs.distance, np.argsort(targets)
        if len(inward) == len(passes) // 2:
            inward.append((targets != places)[pairs.lower()].astype(np.int64))
            break
        sides = np.array(_sides(targets.tolist(), sources.tolist(), d))
        inward.append(sides[pairs.lower()])
        outward.append(sides[sources[pairs.lower()]])
        inner = np.empty_like(targets)
        inner[places & ~d | sides * d] = targets & ~d | sides * d
        targets = inner
    return inward + outward[::-1]


def _sides(targets: list[int], sources: list[int], d: int) -> list[int]:
    """Send each row through half 0 or 1 of the inner network, so that rows that share an outer switch are apart."""
    n = len(targets)
    sides = [-1] * n
    # A row that has no switch must go through half 0, so its chain is followed first.
    for row in sorted(range(n), key=lambda row: row ^ d < n):
        while sides[row] < 0:
            sides[row] = 0
            if (neighbour := targets[row] ^ d) < n:
                sides[sources[neighbour]] = 1
                row = sources[neighbour] ^ d
    return sides
