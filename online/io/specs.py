"""The inputs and outputs that a program declares."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictInt, model_validator

from triplemint.common.stock import StrictModel
from triplemint.online.io.dtypes import ColumnType, DType
from triplemint.online.io.json_fields import is_name
from triplemint.online.io.limits import MAX_AXES, MAX_BITS, MAX_COLUMNS, MAX_ELEMENTS, MAX_LABELS
from triplemint.online.io.pvalues import PValueRule
from triplemint.online.io.shapes import Shape


def _require_name(text: str) -> str:
    if not is_name(text):
        raise ValueError("a name is empty, too long or not printable")
    return text


_Name = Annotated[str, AfterValidator(_require_name)]


@dataclass(frozen=True)
class Input:
    name: str
    party: int
    shape: Shape
    dtype: DType
    trusted_range: bool = False


@dataclass(frozen=True)
class TableInput:
    name: str
    party: int
    columns: Mapping[str, ColumnType]
    max_rows: int
    trusted_range: bool = False


class Member(StrictModel):
    """A column of records, or a field of an object. With `labels`, its elements are positions in that list."""

    name: _Name
    shape: tuple[Annotated[StrictInt, Field(ge=0, le=MAX_ELEMENTS)], ...] = Field(max_length=MAX_AXES)
    fraction_bits: StrictInt | None = Field(None, ge=0, le=MAX_BITS)
    labels: tuple[_Name | StrictInt, ...] | None = Field(None, min_length=1, max_length=MAX_LABELS)


class Structure(StrictModel):
    """How an output is read as records or as an object.

    The opened vector holds each member in turn. If `counted`, a last element says how many leading rows are real.
    If `unordered`, the order of the rows means nothing, and they are shown sorted.
    """

    kind: Literal["records", "object"]
    members: tuple[Member, ...] = Field(min_length=1, max_length=MAX_COLUMNS)
    counted: StrictBool = False
    unordered: StrictBool = False
    pvalue: PValueRule | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if len({member.name for member in self.members}) < len(self.members):
            raise ValueError("a name is given twice")
        if self.kind == "records" and any(member.shape != (self.rows,) for member in self.members):
            raise ValueError("the columns are not vectors of one length")
        if self.kind == "object" and (self.counted or any(member.labels for member in self.members)):
            raise ValueError("an object has no count and no labels")
        if self.pvalue and not self.pvalue.fits({member.name: member.shape for member in self.members}):
            raise ValueError("the p-value does not follow from the fields")
        return self

    @property
    def rows(self) -> int:
        """The most rows that the records can have."""
        return prod(self.members[0].shape)

    @property
    def size(self) -> int:
        return sum(prod(member.shape) for member in self.members) + self.counted

    @property
    def fraction_bits(self) -> dict[str, int]:
        return {member.name: member.fraction_bits for member in self.members if member.fraction_bits is not None}

    @property
    def text_bytes(self) -> int:
        """The most JSON that the names and labels can take, which records repeat in every row."""
        longest = (max(len(json.dumps(label)) for label in member.labels) for member in self.members if member.labels)
        row = sum(len(json.dumps(member.name)) for member in self.members) + sum(longest)
        return row * (self.rows if self.kind == "records" else 1)


@dataclass(frozen=True)
class Output:
    """An output. One with a `structure` is opened as a single vector, and `shape` and `dtype` are that vector's."""

    name: str
    to: tuple[int, ...] | None
    shape: Shape
    dtype: DType
    structure: Structure | None = None


def shown_elements(shape: Shape, structure: Structure | None) -> int:
    """Count an output's elements. An empty axis counts as 1, because JSON still has the lists around it."""
    shapes = [member.shape for member in structure.members] if structure else [shape]
    return sum(prod(length or 1 for length in lengths) for lengths in shapes)
