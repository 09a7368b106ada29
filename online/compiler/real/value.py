"""What the compiler knows of an operation's result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler import quotients, rounding
from triplemint.online.compiler.arrays import Array, Cached, Shape
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.quotients import HEADROOM, Quotient
from triplemint.online.compiler.real.errors import Error
from triplemint.online.compiler.real.undefined import Marks
from triplemint.online.dtypes import Bit, DType, Field, FieldType, Fixed, Int
from triplemint.online.limits import MAX_BITS

# The fraction bits of a quotient of integers.
DEFAULT_FRACTION = 20


@dataclass(slots=True, eq=False)
class Value(Cached):
    """An array of real numbers. They are `exact`, give or take `error`, except where they are `undefined`.

    A `root` is the square root of the size of `exact`, with the sign of `exact`; `error` is then that of `exact`. So
    roots can be compared, ordered and inverted exactly before any is computed.
    """

    exact: Quotient
    # The fraction bits with which it is shown. Whole numbers and constants have None.
    fraction: int | None = None
    error: Error | None = None
    undefined: Marks = None
    root: bool = False
    # Whether the true values are known not to be negative, whatever the error.
    natural: bool = False
    # The fraction bits to keep if it has to be rounded. None stands for a default.
    wanted: int | None = None
    # For a root that is a fraction over a root: the same numbers from that quotient, which is a cheaper way to digits.
    estimate: "Value | None" = None
    # The tightest limit on a quotient behind it, which later quotients take over.
    limit: int | None = None
    # The values that were joined to make this one, if it is cheaper to round each by itself.
    parts: Sequence["Value"] = ()
    # How many clips lie behind it on one path, and the operation that made it if that is a "maximum" or a "minimum".
    clips: int = 0
    is_clip: bool = False
    bounded_by: str = ""

    @property
    def shape(self) -> Shape:
        return self.exact.top.shape

    @property
    def size(self) -> int:
        return self.exact.top.size

    @property
    def circuit(self) -> Circuit:
        return self.exact.top.wire.circuit

    @property
    def modular(self) -> bool:
        return self.exact.top.modular

    @property
    def fraction_or_default(self) -> int:
        """Its fraction bits; for a whole number, those that its quotient or root gets."""
        return DEFAULT_FRACTION if self.fraction is None else self.fraction

    @property
    def whole(self) -> bool:
        return self.fraction is None and self.exact.top.denominator == 1

    @property
    def is_bit(self) -> bool:
        return self.fraction is None and self.exact.top.is_bit

    @property
    def is_constant(self) -> bool:
        return self.exact.is_constant and not self.root and self.error is None and self.undefined is None

    @property
    def never_negative(self) -> bool:
        return self.natural or (self.error is None and self.exact.bounds[0] >= 0)

    @property
    def magnitude(self) -> Fraction:
        size = self.exact.magnitude
        return Fraction(math.isqrt(math.ceil(size * 4**64)) + 1, 2**64) if self.root else size

    def but(self, **changes: Any) -> "Value":
        """The same value with some of its fields changed. It no longer has `parts` or an `estimate`."""
        return replace(self, **{"parts": (), "estimate": None, **changes})


def of_type(array: Array, dtype: DType) -> Value:
    """An input or a stored secret. The array holds the integers behind its elements."""
    if isinstance(dtype, FieldType):
        return Value(Quotient(Array(array.wire, array.shape, modular=True)))
    fraction = dtype.fraction_bits if isinstance(dtype, Fixed) else None
    return Value(quotients.plain(Array(array.wire, array.shape, dtype.low, dtype.high, 1 << (fraction or 0))), fraction)


def integers(array: Array, undefined: Marks = None) -> Value:
    return Value(Quotient(array), undefined=undefined)


def fraction_of(*values: Value) -> int | None:
    """The fraction bits of a result: the most that an operand has."""
    fractions = [value.fraction for value in values if value.fraction is not None]
    return max(fractions) if fractions else None if all(value.whole for value in values) else DEFAULT_FRACTION


def bounds_at(value: Value, bits: int) -> tuple[int, int]:
    """The bounds of the integers behind a value that is rounded to `bits`. Raises `Overflow` if they are too wide."""
    low, high = (rounding.root_bounds if value.root else rounding.rounded_bounds)(value.exact, bits)
    value.circuit.require(max(-low, high).bit_length() + HEADROOM)
    return low, high


def dtype_of(value: Value) -> DType:
    """The narrowest type that holds every value that this can have."""
    if value.modular or value.is_bit:
        return Field if value.modular else Bit
    fraction = fraction_of(value)
    low, high = (rounding.root_bounds if value.root else rounding.rounded_bounds)(value.exact, fraction or 0)
    bits = min(max(~low, high).bit_length() + 1, MAX_BITS)
    return Int(bits) if fraction is None else Fixed(max(bits, fraction), fraction)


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


def combined_fraction(*values: Value) -> int | None:
    """As `fraction_of`, for an operation that also takes a `tm.Field`, which whole numbers turn into."""
    fraction = fraction_of(*values)
    if fraction is not None and any(value.modular for value in values):
        raise InvalidInput(
            "a tm.Field cannot be combined with fractions.",
            hint="use whole numbers, or give the inputs dtype=tm.Fixed(31, 16).",
        )
    return fraction
