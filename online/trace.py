"""The record of one run of a user's function: its operations, and the line that each came from."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from triplemint.common.field import Indices
from triplemint.common.stock import DEFAULT_SECURITY
from triplemint.online.compiler.arrays import Shape
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.compiler.passes import Passes
from triplemint.online.compiler.real.value import Value
from triplemint.online.padded_lengths import PaddedLengths
from triplemint.online.program import Source

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (__file__, np.__file__))
RowKind = Literal["table", "sorted", "top", "indices"]
# Each of these is a new value or event, however like an earlier one it looks.
_UNIQUE = frozenset({"input", "table", "output", "load", "store", "random", "random_bits"})


def is_users(frame: FrameType) -> bool:
    # The methods that `dataclass` generates have no file of their own, but have their module's globals.
    return not (frame.f_globals.get("__file__") or frame.f_code.co_filename).startswith(_LIBRARIES)


class Trace:
    def __init__(self, parties: int) -> None:
        self.passes = Passes(parties, DEFAULT_SECURITY)
        self.sources: list[Source] = []
        self.lengths = PaddedLengths()
        self._known: dict[str, int] = {}

    @property
    def lowering(self) -> Lowering:
        return self.passes.draft

    def record(self, op: str, **fields: Any) -> int:
        """The number of the operation. One that was recorded before is not paid for again."""
        operation = {"op": op, **fields}
        key = "" if op in _UNIQUE else repr(operation)
        if key in self._known:
            return self._known[key]
        self.passes.add(operation)
        self.sources.append(caller())
        if key:
            self._known[key] = len(self.sources) - 1
        return len(self.sources) - 1

    def value(self, number: int) -> Value:
        result = self.lowering.results[number]
        assert result is not None
        return result

    def shape(self, number: int) -> Shape:
        return self.value(number).shape

    def identity(self, number: int) -> Hashable:
        """What is equal for two numbers only if they are one operation's."""
        return number


@dataclass(frozen=True, eq=False)
class Rows:
    """Which elements of an array are a table's real rows, and not its padding.

    Operation `bits` has a bit for each of `numbers`, which broadcasts to the array and says which row lies there. With
    `zeroed`, the padding is known to be 0. With `gaps`, it may lie between the real rows and not only after them.
    The rows are those of a "table", places in a "sorted" list, or the "top" values or their "indices".
    """

    bits: int
    identity: Hashable
    numbers: Indices
    zeroed: bool = False
    gaps: bool = False
    kind: RowKind = "table"

    @property
    def is_top(self) -> bool:
        """Whether the user chose the length, which is then no table's `max_rows`."""
        return self.kind in ("top", "indices")

    @property
    def shape(self) -> Shape:
        return self.numbers.shape

    @property
    def key(self) -> Hashable:
        return self.identity, self.shape


class Mask(NamedTuple):
    """An array that is the `valid` bits with this identity, or if not `real` their opposite."""

    bits: Hashable
    real: bool


class Traced:
    """The result of one operation of a trace. An element is padding unless it is real in each of `rows`."""

    __slots__ = ("dimensions", "mask", "number", "rows", "trace")

    def __init__(self, trace: Trace, number: int, rows: tuple[Rows, ...] = (), mask: Mask | None = None) -> None:
        self.trace = trace
        self.number = number
        self.dimensions = trace.shape(number)
        self.rows = rows
        self.mask = mask

    @classmethod
    def of(cls, other: "Traced") -> Self:
        return cls(other.trace, other.number, other.rows, other.mask)


def caller() -> Source:
    """The innermost line of the user's code that is running."""
    frame: FrameType = sys._getframe(2)
    while frame.f_back is not None and not is_users(frame):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)
