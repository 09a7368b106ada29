"""Membership of a set, and histograms."""

import math
import operator
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import functions, missing
from triplemint.online.frontend.indexing import public_int
from triplemint.online.frontend.operands import exact_constants, find_secret
from triplemint.online.frontend.secret_base import SecretBase

MAX_BINS = 10_000


class Histogram(NamedTuple):
    counts: SecretBase
    edges: Any


def isin(x: SecretBase, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> SecretBase:
    """A missing cell is in no set, as in pandas."""
    if isinstance(test_elements, set | frozenset):
        test_elements = list(test_elements)
    if find_secret(test_elements) is None:
        # The parties must record the same constant, whatever order their sets have.
        test_elements = sorted(set(exact_constants(test_elements).flat))
    found = (x[..., None] == x.lift(test_elements).ravel()).any(-1)
    if missing.masks_of(found):
        found = x.apply("where", missing.present(found), missing.ignored(found), 0)
    return ~found if invert else found


def histogram(
    x: SecretBase, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> Histogram:
    """Return the secret counts and the public edges. A bin includes its left edge, and the last its right edge too."""
    edges = _edges(bins, range)
    if weights is not None and x.lift(weights).shape != x.shape:
        raise InvalidInput("the weights must have the shape of the values.", hint="give each value one weight.")
    values, beyond = x.ravel()[:, None], functions.beyond(x)
    *starts, end = (edge if abs(edge) != math.inf else beyond if edge > 0 else -beyond for edge in edges)
    below = functions.concatenate([values < starts, values <= end], 1)
    totals = (below if weights is None else below * x.lift(weights).ravel()[:, None]).sum(0)
    counts = totals[1:] - totals[:-1]
    if density:
        counts = counts / (totals[-1] - totals[0]) / [b - a for a, b in pairwise(edges)]
    return Histogram(counts, np.array(edges, int if all(isinstance(edge, int) for edge in edges) else float))


def _edges(bins: Any, span: Any) -> list[Any]:
    """Return exact numbers, or infinite floats."""
    if isinstance(bins, str) or find_secret(bins, span) is not None or (span is None and not np.ndim(bins)):
        raise InvalidInput(
            "the edges of a histogram must be public, so they cannot come from the data.",
            hint="write np.histogram(x, bins=[0, 18, 65, 120]), or np.histogram(x, bins=10, range=(0, 100)).",
        )
    if np.ndim(bins) == 1:
        edges = [edge if edge in (-math.inf, math.inf) else exact_constants(edge)[()] for edge in bins]
    elif np.ndim(bins) or np.shape(span) != (2,):
        edges = []
    else:
        count, (low, high) = max(public_int(bins, "the number of bins"), 0), exact_constants(span)
        if count > MAX_BINS:
            raise InvalidInput(f"a range is cut into at most {MAX_BINS:,} bins.", hint="use wider bins.")
        edges = [low + Fraction(k, count) * (high - low) for k in range(count + 1)] if count else []
    if len(edges) < 2 or not all(map(operator.lt, edges, edges[1:])):
        raise InvalidInput("a histogram needs two or more edges, in increasing order.", hint="write bins=[0, 18, 65].")
    return edges
