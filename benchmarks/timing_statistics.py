"""Test whether two classes of timings differ, by Welch's t, as in Reparaz, Balasch and Verbauwhede's dudect.

Interrupts give timings a long upper tail, which hides a small shift. So the test is repeated with the slowest samples
cropped, at several quantiles of both classes together, and the largest |t| counts.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Timings = NDArray[np.float64]

# Equal classes exceed this about once in 150,000 tests.
THRESHOLD = 4.5
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
# With fewer timings in a class, t is too far from normally distributed.
FEWEST = 30


@dataclass(frozen=True)
class Comparison:
    t: float
    # About the least time that is flagged both when added to one class and when taken from it.
    resolution: float

    @property
    def differs(self) -> bool:
        return abs(self.t) > THRESHOLD


def levelled(timings: Timings, size: int) -> Timings:
    """Scale each run of `size` timings to one median. This removes slow drift, without looking at the classes."""
    rounds = timings.reshape(-1, size)
    return (rounds * np.median(timings) / np.median(rounds, axis=1, keepdims=True)).ravel()


def welch(first: Timings, second: Timings) -> float:
    shift = float(first.mean() - second.mean())
    error = math.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return shift / error if error else math.copysign(math.inf, shift) if shift else 0.0


def compare(first: Timings, second: Timings) -> Comparison:
    if min(len(first), len(second)) < 2 * FEWEST:
        raise ValueError(f"each class needs at least {2 * FEWEST} timings")
    limits = np.quantile(np.concatenate([first, second]), QUANTILES)

    def largest_t(shift: float) -> float:
        moved = first + shift
        crops = [(moved[moved <= limit], second[second <= limit]) for limit in limits]
        return max((welch(*crop) for crop in crops if min(map(len, crop)) >= FEWEST), key=abs, default=math.inf)

    # Cropping absorbs a part of any shift, so try shifts out rather than derive one from the standard error.
    shift = max(float(limits[0]), 1.0) * 1e-6
    while min(abs(largest_t(shift)), abs(largest_t(-shift))) <= THRESHOLD:
        shift *= 1.2
    return Comparison(largest_t(0.0), shift)
