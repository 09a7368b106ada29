"""The inputs and outputs that a program declares."""

from collections.abc import Mapping
from dataclasses import dataclass

from triplemint.online.io.dtypes import ColumnType, DType
from triplemint.online.io.shapes import Shape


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


@dataclass(frozen=True)
class Output:
    name: str
    to: tuple[int, ...] | None
    shape: Shape
    dtype: DType
