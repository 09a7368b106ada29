"""Discrete Laplace noise, made from uniform secret bits.

Let G be geometric, with P(G = g) proportional to e^(−g/b). That is a product over the binary digits of g, so they are
independent, and digit i is 1 with probability 1 / (1 + e^(2^i/b)) (Dwork, Kenthapadi, McSherry, Mironov and Naor,
2006). The difference of two such variables is k with a probability proportional to e^(−|k|/b).

Each digit compares a uniform number with a public threshold. Rounding the thresholds changes the distribution by at
most half of 2^−`DISTANCE_BITS`, in statistical distance, and so does leaving out the highest digits.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.exact import lookup, series
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import compose, rows

DISTANCE_BITS = 64
MAX_SCALE = 10**18
_LEAST_SCALE = Fraction(1, 1000)


class Coins(NamedTuple):
    """A geometric variable has this many `digits`, and each is decided by `width` uniform bits."""

    digits: int
    width: int

    @property
    def bits(self) -> int:
        """The uniform bits that one element of noise takes."""
        return 2 * self.digits * self.width


def coins(scale: Fraction) -> Coins:
    if not _LEAST_SCALE <= scale <= MAX_SCALE:
        raise InvalidInput(
            "the scale of the noise must be from 0.001 to 10^18.",
            hint="pass the most that one person can change the result, divided by epsilon.",
        )
    # Each of the two variables reaches 2^digits with probability e^(−2^digits / b).
    digits = math.ceil((DISTANCE_BITS + 2) * series.LN2 * scale).bit_length()
    # Each of the 2·digits probabilities is off by little more than 2^−(width + 1).
    return Coins(digits, DISTANCE_BITS + 1 + digits.bit_length())


def laplace(scale: Fraction, bits: Array) -> Array:
    """Return noise in the shape of `bits` without its first axis, which must have the length `coins(scale).bits`."""
    (digits, width), needed = coins(scale), coins(scale).bits
    if bits.shape[:1] != (needed,):
        raise InvalidInput(f"the operand's first axis must have a length of {needed:,}.")
    n, most = bits.size // needed, (1 << digits) - 1
    if not n:
        return Array(bits.wire, bits.shape[1:])
    winning = [round((1 << width) / (1 + series.exp((1 << i) / scale))) for i in range(digits)]
    heads = lookup.exceeds(bits.wire, 2 * digits * n, [(1 << width) - 1 - count for count in winning])
    pair = compose(heads, 2 * n)
    return Array(rows(pair, n, range(1)) - rows(pair, n, range(1, 2)), bits.shape[1:], -most, most)
