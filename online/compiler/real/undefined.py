"""Track which elements are undefined, such as quotients by zero.

A null count is a secret array that broadcasts to its value's shape, and is 0 where the value is defined. Counts are
combined by adding them, which is free, and are turned into bits only when needed. A value that cannot be undefined has
None, and costs nothing.
"""

import math

from triplemint.common.algebra.field import P
from triplemint.common.mpc.hashing import digest
from triplemint.online.compiler.exact import arithmetic, arrays, logic
from triplemint.online.compiler.exact.arrays import Array

NullCount = Array | None

# What is opened in the place of an undefined element. It is above 2^250, so no number type holds it.
NULL = (1 << 250) + int.from_bytes(digest("null")[:31])

# Counts are turned into bits before they grow past this, which keeps their zero test short.
_LARGEST_COUNT = 2**30
# Up to here, a polynomial is cheaper than a zero test.
_SMALL_COUNT = 4


def union(*counts: NullCount) -> NullCount:
    """Return a count that is nonzero wherever any of these is."""
    total = None
    for count in dict.fromkeys(counts):
        if count is not None and count.high and count.size:
            total = count if total is None else arithmetic.add(total, count)
    return total if total is None or total.high <= _LARGEST_COUNT else logic.not_(defined(total))


def any_null(nulls: NullCount) -> NullCount:
    """Return a scalar count that is nonzero if any of these is."""
    return nulls and union(arrays.sum_over(nulls, range(len(nulls.shape))))


def only_where(bits: Array, nulls: NullCount) -> NullCount:
    return nulls and union(arithmetic.multiply(nulls, bits))


def defined(count: Array) -> Array:
    """Return the bits that are 1 where a count is 0."""

    def make() -> Array:
        if count.high > _SMALL_COUNT:
            return logic.is_zero(count)
        wire = 1 - count.wire
        for root in range(2, count.high + 1):
            wire *= root - count.wire
        return Array(wire * pow(math.factorial(count.high), -1, P), count.shape, 0, 1)

    return count.cached("defined", make)
