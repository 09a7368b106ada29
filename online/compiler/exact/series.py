"""The Taylor series of the elementary functions, and bounds on their coefficients.

All parties must derive the same constants, so no float is involved. The `decimal` module rounds exp and ln correctly,
which leaves it no freedom, and all the rest is arithmetic on integers.
"""

import decimal
import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

# A number of the field has at most 76 digits. The others absorb the roundings below.
_DIGITS = 120
_ONE = 1 << 400


def _evaluate(function: Callable[[decimal.Context, decimal.Decimal], decimal.Decimal], x: Fraction) -> Fraction:
    context = decimal.Context(_DIGITS, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])
    return Fraction(function(context, context.divide(x.numerator, x.denominator)))


@lru_cache(maxsize=4096)
def exp(x: Fraction) -> Fraction:
    """Return e^x to over 100 digits. The caller must ensure that |x| is at most a few thousand."""
    return _evaluate(decimal.Context.exp, x)


@lru_cache(maxsize=4096)
def ln(x: Fraction) -> Fraction:
    """Return the logarithm of a positive x to over 100 decimal places."""
    return _evaluate(decimal.Context.ln, x)


LN2 = ln(Fraction(2))


class Series(NamedTuple):
    """The Taylor coefficients of a function.

    `coefficients(c, d)` are those around c, up to degree d. `bound(c, k)` bounds the k-th around any point up to c.
    From k = 1 on, the bounds must not grow.
    """

    coefficients: Callable[[Fraction, int], list[Fraction]]
    bound: Callable[[Fraction, int], Fraction]


def _exp_coefficients(centre: Fraction, degree: int) -> list[Fraction]:
    return [exp(centre) / math.factorial(k) for k in range(degree + 1)]


def _log_coefficients(centre: Fraction, degree: int) -> list[Fraction]:
    return [ln(centre), *(-((-1 / centre) ** k) / k for k in range(1, degree + 1))]


def _sigmoid_coefficients(centre: Fraction, degree: int) -> list[Fraction]:
    """Compare the coefficients on both sides of s′ = s − s²."""
    found = [round(_ONE / (1 + exp(-centre)))]
    for k in range(degree):
        square = sum(a * b for a, b in zip(found, reversed(found), strict=True)) // _ONE
        found.append((found[k] - square) // (k + 1))
    return [Fraction(a, _ONE) for a in found]


EXP = Series(_exp_coefficients, lambda centre, k: exp(centre) / math.factorial(k))
# Only for centres from 1 to 2.
LOG = Series(_log_coefficients, lambda _, k: Fraction(1, max(k, 1)))
# The poles are at the odd multiples of πi, with residue 1. So coefficient k ≥ 1 is at most 2·Σ (πm)^−(k + 1) over the
# positive odd m, which is at most π^(1 − k) / 4.
SIGMOID = Series(_sigmoid_coefficients, lambda _, k: Fraction(3, 4 * 3**k) if k else Fraction(1))
