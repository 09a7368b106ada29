"""The types that a program gives its inputs."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.io.json_fields import ObjectReader, is_name
from triplemint.online.io.limits import MAX_BITS, MAX_LABELS, MAX_NAME


def _bit_count(value: Any, low: int, high: int, what: str, example: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= operator.index(value) <= high:
        raise InvalidInput(f"{what} must be a whole number from {low} to {high}.", hint=f"write, say, {example}.")
    return operator.index(value)


@dataclass(frozen=True)
class FieldType:
    """Integers mod p, displayed as signed numbers. They wrap around, and have no order."""

    def __repr__(self) -> str:
        return "tm.Field"


@dataclass(frozen=True)
class BitType:
    """0 or 1."""

    bits = 1
    low = 0
    high = 1

    def __repr__(self) -> str:
        return "tm.Bit"


@dataclass(frozen=True)
class _Signed:
    bits: int

    @property
    def low(self) -> int:
        return -(1 << (self.bits - 1))

    @property
    def high(self) -> int:
        return (1 << (self.bits - 1)) - 1


@dataclass(frozen=True)
class Int(_Signed):
    """Integers from −2^(bits − 1) to 2^(bits − 1) − 1."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", _bit_count(self.bits, 1, MAX_BITS, "the bits of tm.Int", "tm.Int(32)"))

    def __repr__(self) -> str:
        return f"tm.Int({self.bits})"


@dataclass(frozen=True)
class Fixed(_Signed):
    """An `Int(bits)` divided by 2^fraction_bits. `low` and `high` are the bounds of that integer."""

    fraction_bits: int

    def __post_init__(self) -> None:
        example = "tm.Fixed(31, 16), where 31 counts the sign and the 16 fraction bits too"
        object.__setattr__(self, "bits", _bit_count(self.bits, 1, MAX_BITS, "the bits of tm.Fixed", example))
        frac_bits = _bit_count(self.fraction_bits, 0, self.bits, "the fraction bits of this tm.Fixed", example)
        object.__setattr__(self, "fraction_bits", frac_bits)

    def __repr__(self) -> str:
        return f"tm.Fixed({self.bits}, {self.fraction_bits})"


@dataclass(frozen=True, init=False)
class Category:
    """A table's column of labels, which are texts or integers. A program sees it as a one-hot matrix."""

    labels: tuple[str | int, ...]

    def __init__(self, labels: Iterable[Any]) -> None:
        hint = 'write, say, tm.Category(["G1", "G2"]).'
        given = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str | set) else []
        if not 1 <= len(given) <= MAX_LABELS:
            raise InvalidInput(f"a category takes a list of 1 to {MAX_LABELS:,} labels.", hint=hint)
        given = [operator.index(label) if hasattr(label, "__index__") else label for label in given]
        if not all(is_name(label) or (isinstance(label, int) and abs(label) < 2**53) for label in given):
            raise InvalidInput(f"a label is an integer or a text of 1 to {MAX_NAME} characters.", hint=hint)
        if len(set(map(str, given))) != len(given):
            raise InvalidInput("a category has the same label twice.", hint="list each label once.")
        object.__setattr__(self, "labels", tuple(label if isinstance(label, int) else str(label) for label in given))

    def __repr__(self) -> str:
        return f"tm.Category({list(self.labels)})"


@dataclass(frozen=True)
class DateType(_Signed):
    """A table's column of dates. A program sees the days since 1 January 1970, for the years 1 to 9999."""

    bits: int = 23

    def __repr__(self) -> str:
        return "tm.Date"


@dataclass(frozen=True)
class KeyType:
    """A table's column of texts or whole numbers, which can only be compared for equality and joined.

    Surrounding spaces and letter case do not count, unless it is `tm.Key(exact=True)`.
    """

    exact: bool = False

    def __call__(self, *, exact: bool = False) -> "KeyType":
        return KeyType(bool(exact))

    def __repr__(self) -> str:
        return "tm.Key(exact=True)" if self.exact else "tm.Key"


Field = FieldType()
Bit = BitType()
Date = DateType()
Key = KeyType()
DType = FieldType | BitType | Int | Fixed
CellType = DType | Category | DateType | KeyType


@dataclass(frozen=True)
class Nullable:
    """A table's column whose cells may be missing."""

    dtype: CellType

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, CellType):
            raise InvalidInput("tm.Nullable takes the type of a column.", hint="write, say, tm.Nullable(tm.Int(32)).")

    def __repr__(self) -> str:
        return f"tm.Nullable({self.dtype!r})"


ColumnType = CellType | Nullable


def cell_type(dtype: ColumnType) -> CellType:
    """Return the type of the cells that are not missing."""
    return dtype.dtype if isinstance(dtype, Nullable) else dtype


def fraction_bits(dtype: DType) -> int:
    return dtype.fraction_bits if isinstance(dtype, Fixed) else 0


def dtype_to_json(dtype: object) -> dict[str, Any]:
    match dtype:
        case FieldType():
            return {"type": "field"}
        case BitType():
            return {"type": "bit"}
        case Int(bits):
            return {"type": "int", "bits": bits}
        case Fixed(bits, frac_bits):
            return {"type": "fixed", "bits": bits, "fraction_bits": frac_bits}
        case Category(labels):
            return {"type": "category", "labels": list(labels)}
        case DateType():
            return {"type": "date"}
        case KeyType(exact):
            return {"type": "key"} | ({"exact": True} if exact else {})
        case Nullable(cells):
            return dtype_to_json(cells) | {"nullable": True}
    raise InvalidInput(
        f"{getattr(dtype, '__name__', None) or repr(dtype)} is not a type of secret.",
        hint="write tm.Int(32), tm.Fixed(31, 16), tm.Bit or tm.Field.",
    )


def column_type_from_json(document: object) -> ColumnType:
    fields = ObjectReader(document, '"dtype"')
    dtype: CellType
    match name := fields.name("type"):
        case "field":
            dtype = Field
        case "bit":
            dtype = Bit
        case "int":
            dtype = Int(fields.get("bits"))
        case "fixed":
            dtype = Fixed(fields.get("bits"), fields.get("fraction_bits"))
        case "category":
            dtype = Category(fields.items("labels"))
        case "date":
            dtype = Date
        case "key":
            dtype = Key(exact=fields.flag("exact"))
        case _:
            known = ["field", "bit", "int", "fixed", "category", "date", "key"]
            raise InvalidInput(f"{quoted(name)} is not a type.", hint=suggestion(name, known))
    nullable = fields.flag("nullable")
    fields.finish()
    return Nullable(dtype) if nullable else dtype


def dtype_from_json(document: object) -> DType:
    dtype = column_type_from_json(document)
    if not isinstance(dtype, DType):
        what = "a category" if isinstance(dtype, Category) else repr(dtype)
        raise InvalidInput(f"{what} is a column of a table.", hint="use p.table(name, party, columns, max_rows).")
    return dtype
