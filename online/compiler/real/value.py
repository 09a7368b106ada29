"""The compiler's representation of an operation's result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.exact import quotients, rounding
from triplemint.online.compiler.exact.arrays import Array, Cacheable
from triplemint.online.compiler.exact.quotients import HEADROOM, Quotient
from triplemint.online.compiler.real.errors import Error
from triplemint.online.compiler.real.undefined import NullCount
from triplemint.online.io.dtypes import Bit, DType, Field, FieldType, Fixed, Int
from triplemint.online.io.limits import MAX_BITS
from triplemint.online.io.shapes import Shape

# The fraction bits of a quotient of integers.
DEFAULT_FRAC_BITS = 20


@dataclass(slots=True, eq=False)
class Value(Cacheable):
    """An array of real numbers. They are within `error` of `exact`, except where they are `undefined`.

    If `root` is set, the numbers are √|exact| with the sign of `exact`, and `error` applies to `exact`. So roots can be
    compared, ordered and inverted exactly before any is computed.
    """

    exact: Quotient
    # The fraction bits of its type. Integers and constants have None.
    frac_bits: int | None = None
    error: Error | None = None
    undefined: NullCount = None
    root: bool = False
    # Whether the true values are known not to be negative, whatever the error.
    nonnegative: bool = False
    # The fraction bits to keep if it has to be rounded. None stands for a default.
    target_bits: int | None = None
    # For the result of dividing by a root: the same numbers as a plain product, which is cheaper to round.
    estimate: "Value | None" = None
    # The tightest limit on any quotient that it depends on. Later quotients inherit it.
    limit: int | None = None
    # The values that were concatenated to make this one, if it is cheaper to round each separately.
    parts: Sequence["Value"] = ()
    # The most clips on any path to it, whether it is one, and "maximum" or "minimum" if such an operation made it.
    clips: int = 0
    is_clip: bool = False
    bounded_by: str = ""

    @property
    def numerator(self) -> Array:
        return self.exact.numerator

    @property
    def denominator(self) -> Array | None:
        return self.exact.denominator

    @property
    def computable(self) -> "Value":
        """The form of this value whose digits are cheapest to compute."""
        return self.estimate or self

    @property
    def shape(self) -> Shape:
        return self.numerator.shape

    @property
    def size(self) -> int:
        return self.numerator.size

    @property
    def circuit(self) -> Circuit:
        return self.numerator.wire.circuit

    @property
    def modular(self) -> bool:
        return self.numerator.modular

    @property
    def frac_bits_or_default(self) -> int:
        """Its fraction bits or, for an integer, those that its quotient or root gets."""
        return DEFAULT_FRAC_BITS if self.frac_bits is None else self.frac_bits

    @property
    def is_integer(self) -> bool:
        return self.frac_bits is None and self.numerator.scale == 1

    @property
    def is_bit(self) -> bool:
        return self.frac_bits is None and self.numerator.is_bit

    @property
    def is_constant(self) -> bool:
        return self.exact.is_constant and not self.root and self.error is None and self.undefined is None

    @property
    def never_negative(self) -> bool:
        return self.nonnegative or (self.error is None and self.exact.bounds[0] >= 0)

    @property
    def magnitude(self) -> Fraction:
        size = self.exact.magnitude
        return Fraction(math.isqrt(math.ceil(size * 4**64)) + 1, 2**64) if self.root else size

    def replace(self, **changes: Any) -> "Value":
        """Return a copy with some fields changed, and without `parts` or an `estimate`."""
        return replace(self, **{"parts": (), "estimate": None, **changes})


def typed(array: Array, dtype: DType) -> Value:
    """Return the value of an input or a stored secret, given its unscaled integers."""
    if isinstance(dtype, FieldType):
        return Value(Quotient(Array(array.wire, array.shape, modular=True)))
    frac_bits = dtype.fraction_bits if isinstance(dtype, Fixed) else None
    scaled = Array(array.wire, array.shape, dtype.low, dtype.high, 1 << (frac_bits or 0))
    return Value(quotients.from_array(scaled), frac_bits)


def from_integers(array: Array, undefined: NullCount = None) -> Value:
    return Value(Quotient(array), undefined=undefined)


def result_frac_bits(*values: Value) -> int | None:
    """Return the fraction bits of a result, which are the most that any operand has."""
    fractions = [value.frac_bits for value in values if value.frac_bits is not None]
    return max(fractions) if fractions else None if all(value.is_integer for value in values) else DEFAULT_FRAC_BITS


def bounds_at(value: Value, bits: int) -> tuple[int, int]:
    """Return the bounds of a value's unscaled integers once it is rounded to `bits`. May raise `Overflow`."""
    low, high = (rounding.root_bounds if value.root else rounding.rounded_bounds)(value.exact, bits)
    value.circuit.require(max(-low, high).bit_length() + HEADROOM)
    return low, high


def dtype_of(value: Value) -> DType:
    """Return the narrowest type that holds the value's whole range."""
    if value.modular or value.is_bit:
        return Field if value.modular else Bit
    frac_bits = result_frac_bits(value)
    low, high = (rounding.root_bounds if value.root else rounding.rounded_bounds)(value.exact, frac_bits or 0)
    bits = min(max(~low, high).bit_length() + 1, MAX_BITS)
    return Int(bits) if frac_bits is None else Fixed(max(bits, frac_bits), frac_bits)


def require_numbers(*values: Value) -> None:
    if any(value.modular for value in values):
        raise InvalidInput(
            "a tm.Field has only +, -, * and @: it wraps around, and has no order or size.",
            hint="give the inputs a number type, such as dtype=tm.Int(32) or dtype=tm.Fixed(31, 16).",
        )


def require_bits(*values: Value) -> None:
    if not all(value.is_bit for value in values):
        raise InvalidInput(
            "&, |, ^, ~ and the condition of tm.where take bits, and this may be another number.",
            hint="compare first, with brackets: (x > 0) & (y != 0); or give the input dtype=tm.Bit.",
        )


def combined_frac_bits(*values: Value) -> int | None:
    """Return `result_frac_bits` for an operation that also takes a `tm.Field`. That combines only with integers."""
    frac_bits = result_frac_bits(*values)
    if frac_bits is not None and any(value.modular for value in values):
        raise InvalidInput(
            "a tm.Field cannot be combined with fractions.",
            hint="use whole numbers, or give the inputs dtype=tm.Fixed(31, 16).",
        )
    return frac_bits
