"""The record of one run of a user's function: its operations, and the line that each came from."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.common.stock import DEFAULT_SECURITY
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.compiler.outputs import OUTPUT_OPERATIONS
from triplemint.online.compiler.passes import Passes
from triplemint.online.compiler.real.value import Value
from triplemint.online.frontend.misuse.noise import NoiseUses
from triplemint.online.frontend.misuse.padded_lengths import PaddedLengths
from triplemint.online.io.shapes import Shape
from triplemint.online.program import Source

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = (f"{_PACKAGE}/online/", f"{_PACKAGE}/common/", f"{Path(np.__file__).parent}/")
RowKind = Literal["table", "sorted", "top", "indices", "groups", "missing"]
# Each of these creates a new value or has an effect, so identical ones are not merged.
_UNIQUE = frozenset({"input", "table", *OUTPUT_OPERATIONS, "load", "store", "random", "random_bits"})


def is_user_frame(frame: FrameType) -> bool:
    # The methods that `dataclass` generates have no file of their own, but have their module's globals.
    return not (frame.f_globals.get("__file__") or frame.f_code.co_filename).startswith(_LIBRARIES)


class Trace:
    def __init__(self, parties: int) -> None:
        self.passes = Passes(parties, DEFAULT_SECURITY)
        self.sources: list[Source] = []
        self.lengths = PaddedLengths()
        self.noise = NoiseUses()
        # For each column that the program has taken from a table, by its identity: where its rows came from.
        self.origins: dict[Hashable, Any] = {}
        self._known: dict[str, int] = {}

    @property
    def lowering(self) -> Lowering:
        return self.passes.draft

    def record(self, op: str, **fields: Any) -> int:
        """Record an operation and return its number. A repeated operation gets the earlier number, and is free."""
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
        """Return a key that is equal only for results of the same operation. A session's numbers are not unique."""
        return number


@dataclass(frozen=True, eq=False)
class ValidityMask:
    """A validity mask: which elements of an array are a table's real rows, and which are padding.

    `row_numbers` broadcasts to the array, and says which row each element comes from. Operation `bits` gives the
    matching validity bits. If `zeroed`, the padding is known to be 0. If `gaps`, it may lie between the real rows and
    not only after them. `kind` says whether the rows are a "table", "groups", a "sorted" list, or the "top" values
    or their "indices", or whether the mask marks the cells that are not "missing". If `hidden`, the places of the real
    rows are secret, as after a filter. Rows that a sort or a join has rearranged have an `order` of their own.
    """

    bits: int
    identity: Hashable
    row_numbers: Indices
    zeroed: bool = False
    gaps: bool = False
    kind: RowKind = "table"
    hidden: bool = False
    order: Hashable = None

    @property
    def is_top(self) -> bool:
        """Whether the user chose the length, as the k of `top_k` or as groups, so that it is no table's `max_rows`."""
        return self.kind in ("top", "indices", "groups")

    @property
    def is_missing(self) -> bool:
        return self.kind == "missing"

    @property
    def shape(self) -> Shape:
        return self.row_numbers.shape

    @property
    def key(self) -> Hashable:
        return self.identity, self.shape, self.is_missing


class ValidBits(NamedTuple):
    """Marks an array as being the `valid` bits with this identity or, if not `real`, their negation."""

    bits: Hashable
    real: bool


class Traced:
    """The result of one operation of a trace. An element is padding unless all of `masks` say that it is real."""

    __slots__ = ("dimensions", "masks", "number", "trace", "validity")

    def __init__(
        self, trace: Trace, number: int, masks: tuple[ValidityMask, ...] = (), validity: ValidBits | None = None
    ) -> None:
        self.trace = trace
        self.number = number
        self.dimensions = trace.shape(number)
        self.masks = masks
        self.validity = validity

    @classmethod
    def of(cls, other: "Traced") -> Self:
        return cls(other.trace, other.number, other.masks, other.validity)


def caller() -> Source:
    """Return the innermost line of the user's code on the call stack."""
    frame: FrameType = sys._getframe(2)
    while frame.f_back is not None and not is_user_frame(frame):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)
