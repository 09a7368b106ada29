"""The record of one run of a user's function: its operations, and the line that each came from."""

import sys
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from triplemint.common.stock import DEFAULT_SECURITY
from triplemint.online.compiler.arrays import Array
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.program import Source

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (__file__, np.__file__))
# Each of these is a new value or event, however like an earlier one it looks.
_UNIQUE = frozenset({"input", "table", "output", "load", "store", "random", "random_bits"})


def is_users(frame: FrameType) -> bool:
    # The methods that `dataclass` generates have no file of their own, but have their module's globals.
    return not (frame.f_globals.get("__file__") or frame.f_code.co_filename).startswith(_LIBRARIES)


class Trace:
    def __init__(self, parties: int) -> None:
        self.lowering = Lowering(parties, DEFAULT_SECURITY)
        self.operations: list[dict[str, Any]] = []
        self.sources: list[Source] = []
        self._known: dict[str, int] = {}

    def record(self, op: str, **fields: Any) -> int:
        """The number of the operation. One that was recorded before is not paid for again."""
        operation = {"op": op, **fields}
        key = "" if op in _UNIQUE else repr(operation)
        if key in self._known:
            return self._known[key]
        self.lowering.add(operation)
        self.operations.append(operation)
        self.sources.append(_caller())
        if key:
            self._known[key] = len(self.operations) - 1
        return len(self.operations) - 1

    def array(self, number: int) -> Array:
        result = self.lowering.results[number]
        assert result is not None
        return result


class Traced:
    """The result of one operation of a trace."""

    __slots__ = ("number", "shape", "trace")

    def __init__(self, trace: Trace, number: int) -> None:
        self.trace = trace
        self.number = number
        self.shape = trace.array(number).shape


def _caller() -> Source:
    frame: FrameType = sys._getframe(2)
    while frame.f_back is not None and not is_users(frame):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)
