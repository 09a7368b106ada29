"""How the statistics round their working values and their results."""

from fractions import Fraction
from typing import Any

from triplemint.online.frontend.functions import where
from triplemint.online.frontend.secret import Secret
from triplemint.online.io.dtypes import Fixed, fraction_bits
from triplemint.online.io.limits import MAX_BITS

# A result keeps at least 32 significant bits, and at most the 52 that leave it a float after rounding up.
_FLOAT_BITS, _STEP = 52, 20


def rounded(x: Secret, bits: int, below: int | None = None) -> Secret:
    """Round to `bits` fraction bits. With `below`, wrap around at ±2^below, which keeps later operations narrow."""
    return x.astype(Fixed(MAX_BITS if below is None else below + 1 + bits, bits))


def whole_bits(x: Secret) -> int:
    """Return an n such that x's type lies within ±2^n."""
    dtype: Any = x.dtype
    return int(dtype.bits) - fraction_bits(dtype)


def as_float(x: Secret, bits: int) -> Secret:
    """Round to `bits` fraction bits, and a large element to fewer, so that its recipient gets a float and not text.

    An element is null from 2^52 on.
    """
    limit = 2**_FLOAT_BITS
    result = precise = rounded(x.clip(-limit, limit) if whole_bits(x) > _FLOAT_BITS else x, bits)
    while bits and whole_bits(precise) > _FLOAT_BITS - bits:
        fits = abs(precise) < Fraction(2) ** (_FLOAT_BITS - bits)
        bits = max(bits - _STEP, 0)
        result = where(fits, result, rounded(precise, bits))
    return null_unless(abs(precise) < limit, result)


def null_unless(condition: Secret, x: Secret) -> Secret:
    """Return x where the bit is 1, and null elsewhere. It equals `x / condition`, without the cost of dividing."""
    return x.apply("defined_if", x, condition)
