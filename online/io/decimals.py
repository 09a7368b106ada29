"""Exact conversions between decimal text, Python numbers and fixed point."""

import math
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np

from triplemint.online.io.json_fields import integer_to_json
from triplemint.online.io.limits import MAX_DIGITS

_NUMERAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?")
_FLOAT_BITS = 53
# Beyond these powers of ten a number is too large for every type, or too small to differ from 0 in any.
_LARGEST_EXPONENT = 320


def exact(value: object) -> int | Fraction | None:
    """Return the exact value of a finite number or its decimal text, or else None. The float 0.1 means one tenth."""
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


def nearest(numerator: int, denominator: int) -> int:
    """Round a quotient to the nearest integer, halves upwards. Inputs, constants and results all round this way."""
    return (2 * numerator + denominator) // (2 * denominator)


def decimal_text(value: int, fraction_bits: int) -> str:
    """Return value / 2^fraction_bits in decimal, with all its digits."""
    whole, fraction = divmod(abs(value) * 5**fraction_bits, 10**fraction_bits)
    return f"{'-' * (value < 0)}{whole}.{fraction:0{fraction_bits}}".rstrip("0").rstrip(".")


def number_to_json(value: int, fraction_bits: int | None) -> int | float | str:
    """Return a JSON number if a 64-bit float holds the value exactly, and decimal text otherwise."""
    if fraction_bits is None:
        return integer_to_json(value)
    if abs(value) < 1 << (_FLOAT_BITS + fraction_bits) and int(float(value)) == value:
        return math.ldexp(value, -fraction_bits)
    return decimal_text(value, fraction_bits)
