"""Round the computed arguments of a statistic, such as quotients, once and for all.

A computed argument may be far smaller than the last place of its type, so it keeps as many bits as there is room for.
Each statistic then compares that rounding with the spread of the data, and is null unless it is negligible.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from triplemint.online.compiler.real.approximation import is_rounded, possible_bits
from triplemint.online.compiler.real.errors import ceil_log2
from triplemint.online.frontend.secret import Secret
from triplemint.online.io.dtypes import fraction_bits
from triplemint.online.stats.rounding import rounded, whole_bits

# The bits of a column's type and of the number of rows together, which leave the field room for sums of squares.
WIDEST = 92
# A rounding is negligible beside a spread that is this many times as large.
NEGLIGIBLE = 2**22
# A computed argument keeps up to _MOST_BITS fraction bits, and at least _EXTRA_BITS more than its type has.
_MOST_BITS, _EXTRA_BITS = 64, 16
# The final pass of the compiler may find an error that is this many bits larger than the first pass did.
_MARGIN_BITS = 2


class Digits(NamedTuple):
    """An array without hidden digits, and the last place that it was rounded to here, which is 0 if it is exact.

    `input_place` is the step between its values if it is, or may be, a multiple of a fixed-point input, and else 0.
    """

    array: Secret
    rounding: Fraction
    input_place: Fraction


def with_digits(arrays: list[Secret], beside: Secret | None) -> list[Digits]:
    """Round those of the arrays that need it. They will be added to and multiplied by each other and `beside`."""
    every = arrays if beside is None else [*arrays, beside]
    room = WIDEST - max(whole_bits(array) + len(array).bit_length() for array in every)
    return [_with_digits(array, min(room, _MOST_BITS)) for array in arrays]


def _with_digits(array: Secret, room: int) -> Digits:
    value, own = array.trace.value(array.number), fraction_bits(array.dtype)
    scale, zero = value.numerator.scale, Fraction(0)
    is_exact = value.error is None and is_rounded(value, scale.bit_length())
    input_place = Fraction(1, scale) if is_exact and own and scale % (1 << own) == 0 else zero
    if is_exact and scale <= 1 << own:
        return Digits(array, zero, input_place)
    if value.error is not None:
        # Asking for more bits than can be computed would make every element null.
        room = min(room, -ceil_log2(value.error.worst) - _MARGIN_BITS if math.isfinite(value.error.worst) else 0)
    bits = max(possible_bits(value, room), own + _EXTRA_BITS)
    if is_exact and (1 << bits) % scale == 0:
        return Digits(rounded(array, scale.bit_length() - 1), zero, input_place)
    return Digits(rounded(array, bits), Fraction(1, 1 << bits), input_place)
