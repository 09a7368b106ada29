"""Format outputs for the screen and for CSV. JSON and Python keep the exact values."""

import contextlib
import json
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, Protocol

from triplemint.online.io.dtypes import DType, Fixed
from triplemint.online.io.specs import Output, Structure


class Typed(Protocol):
    @property
    def dtype(self) -> DType: ...


class Outputs(dict[str, Any]):
    """Exact values by name. `fraction_bits` gives the precision of those that are fixed point."""

    def __init__(
        self,
        values: Mapping[str, Any],
        fraction_bits: Mapping[str, int],
        structures: Mapping[str, Structure] | None = None,
    ) -> None:
        super().__init__(values)
        self.fraction_bits = dict(fraction_bits)
        self.structures = dict(structures or {})


def structures_of(specs: Mapping[str, Typed]) -> dict[str, Structure]:
    return {name: spec.structure for name, spec in specs.items() if isinstance(spec, Output) and spec.structure}


def fraction_bits_of(specs: Mapping[str, Typed]) -> dict[str, int]:
    return {name: spec.dtype.fraction_bits for name, spec in specs.items() if isinstance(spec.dtype, Fixed)}


def shortest_decimal(units: int, fraction_bits: int) -> str:
    """Return the shortest decimal, with at least one place, that rounds to units / 2^fraction_bits."""
    scale = 1 << fraction_bits
    # With this many places, decimals are at least one unit apart. So at most one of them rounds to the value, and any
    # shorter decimal that does is the same one. With one more place, the nearest always does.
    places = len(str(scale)) - 1
    while True:
        digits = (2 * abs(units) * 10**places + scale) // (2 * scale)
        if 2 * abs(digits * scale - abs(units) * 10**places) < 10**places:
            break
        places += 1
    whole, remainder = divmod(digits, 10**places)
    return f"{'-' * (units < 0)}{whole}.{f'{remainder:0{places}}'.rstrip('0') or '0'}"


def number_text(value: Any, fraction_bits: int | None) -> str:
    """Format one element, given as in JSON or in Python. A value that its type cannot hold is not rounded."""
    if fraction_bits is not None and isinstance(value, float | str | Fraction):
        # A Python caller may have put NaN, infinity or a label in the place of an output.
        with contextlib.suppress(ValueError, OverflowError):
            numerator, denominator = (Fraction(value) if isinstance(value, str) else value).as_integer_ratio()
            units, remainder = divmod(numerator << fraction_bits, denominator)
            if not remainder:
                return shortest_decimal(units, fraction_bits)
    return str(value)


def output_text(value: Any, fraction_bits: int | None) -> str:
    """Format one output of a JSON document for the screen."""
    if fraction_bits is None or value is None:
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return f"[{', '.join(output_text(item, fraction_bits) for item in value)}]"
    return number_text(value, fraction_bits)
