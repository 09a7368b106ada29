"""Numbers as people write them, read exactly, and numbers as JSON and Python show them."""

import math
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np

from triplemint.online.document import integer_to_json
from triplemint.online.limits import MAX_DIGITS

_NUMERAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?")
_FLOAT_BITS = 53
# Beyond these powers of ten a number is too large for every type, or too small to differ from 0 in any.
_LARGEST_EXPONENT = 320


def exact(value: object) -> int | Fraction | None:
    """A finite number or its decimal text; None for anything else. The float 0.1 stands for one tenth."""
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating):
        if float(value).is_integer():
            return int(value)
        value = Decimal(repr(float(value)))
    elif isinstance(value, str):
        value = Decimal(value) if len(value) <= MAX_DIGITS and _NUMERAL.fullmatch(value) else None
    if isinstance(value, Decimal) and value.is_finite() and len(value.as_tuple().digits) <= MAX_DIGITS:
        if value and abs(value.adjusted()) > _LARGEST_EXPONENT:
            value = (
                Decimal(1).scaleb(_LARGEST_EXPONENT if value.adjusted() > 0 else -_LARGEST_EXPONENT).copy_sign(value)
            )
        value = Fraction(value)
    if isinstance(value, Fraction):
        return value.numerator if value.denominator == 1 else value
    return None


def decimal_text(value: int, fraction_bits: int) -> str:
    """Every digit of value / 2^fraction_bits."""
    whole, rest = divmod(abs(value) * 5**fraction_bits, 10**fraction_bits)
    return f"{'-' * (value < 0)}{whole}.{rest:0{fraction_bits}}".rstrip("0").rstrip(".")


def number_to_json(value: int, fraction_bits: int | None) -> int | float | str:
    """A JSON number where a reader's 64-bit float holds it exactly, and decimal text otherwise."""
    if fraction_bits is None:
        return integer_to_json(value)
    if abs(value) < 1 << (_FLOAT_BITS + fraction_bits) and int(float(value)) == value:
        return math.ldexp(value, -fraction_bits)
    return decimal_text(value, fraction_bits)
