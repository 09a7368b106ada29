"""The trace behind a Python session. It cuts the user's operations into `run` steps, and follows which results live.

Where a cut falls depends on the operations alone, so it is the same at every party. What is still referred to may
differ, as each has its own variables and garbage collector: that goes into "keep" and "free", which need not agree.
"""

import json
import weakref
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, cast

from triplemint.online.compiler.arrays import Shape
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.real.value import Value
from triplemint.online.live.fragment import Fragment, Held
from triplemint.online.live.limits import MAX_STEP_BYTES
from triplemint.online.padded_lengths import PaddedLengths
from triplemint.online.trace import Trace

_UNIQUE = frozenset({"input", "table", "output", "random", "random_bits"})
# A table's columns belong to its fragment, and the values that are opened together to one.
_NO_CUT_BEFORE = frozenset({"column", "output"})
_FRAGMENT_BYTES = MAX_STEP_BYTES // 4
# At most, for naming an earlier value, and for keeping or freeing a result.
_BYTES_EACH = 64


class _Result:
    """One operation's result, for as long as the user's code or a step that is not yet sent refers to it."""

    __slots__ = ("__weakref__", "held", "name")

    def __init__(self, name: str, held: Held) -> None:
        self.name = name
        self.held = held


class _Number(int):
    """What a `Secret` takes for its operation's number."""

    result: _Result


@dataclass
class Piece:
    """A fragment on its way to the engine. `values` are this party's inputs."""

    out: str
    operations: list[object]
    values: dict[str, Any] = field(default_factory=dict, repr=False)
    results: weakref.WeakValueDictionary[int, _Result] = field(default_factory=weakref.WeakValueDictionary)
    operands: dict[str, tuple[int, _Result]] = field(default_factory=dict)


class Recorder(Trace):
    def __init__(self, parties: int, security: int) -> None:
        self.pending: deque[Piece] = deque()
        # Names that the engine holds and nobody needs. Finalisers append to it, from any thread.
        self.unneeded: deque[str] = deque()
        self.lengths = PaddedLengths()
        self._parties = parties
        self._security = security
        self._pieces = 0
        self._begin()

    def record(self, op: str, **fields: Any) -> int:
        args = [cast(_Number, number).result for number in fields.pop("args", ())]
        text = json.dumps([op, fields], default=repr)
        key = "" if op in _UNIQUE else text + "".join(arg.name + " " for arg in args)
        if key in self._numbers:
            return self._numbers[key]
        if op not in _NO_CUT_BEFORE:
            self.make_room(len(text) + _BYTES_EACH * (1 + len(args)))
        if args:
            fields["args"] = list(map(self._operand, args))
        position = self.fragment.record(op, **fields)
        number = _Number(position)
        if (value := self.fragment.results[position]) is not None:
            number.result = self.piece.results[position] = _Result(f"{self.piece.out}.{position}", Held.of(value))
        if key:
            self._numbers[key] = number
        return number

    def value(self, number: int) -> Value:
        """Only looking at a secret records nothing: one party may do so, and another not."""
        return cast(_Number, number).result.held.value(Circuit(self._security))[0]

    def shape(self, number: int) -> Shape:
        return cast(_Number, number).result.held.shape

    def identity(self, number: int) -> Hashable:
        return cast(_Number, number).result.name

    def make_room(self, size: int) -> None:
        if self._size + size > _FRAGMENT_BYTES:
            self.cut()
        self._size += size

    def cut(self) -> None:
        if self.piece.operations:
            self.pending.append(self.piece)
            self._begin()

    def step(self) -> tuple[dict[str, Any], list[_Result]]:
        """The step for the first pending piece, and the results that it keeps. Call `accepted` once it is."""
        piece = self.pending[0]
        kept = dict(piece.results)
        freed = [self.unneeded[k] for k in range(min(len(self.unneeded), _FRAGMENT_BYTES // _BYTES_EACH))]
        fields = {"operations": piece.operations, "values": piece.values, "keep": list(kept), "free": freed}
        return {"op": "run", "out": piece.out, **fields}, list(kept.values())

    def accepted(self, step: dict[str, Any], kept: list[_Result]) -> None:
        for _ in step["free"]:
            self.unneeded.popleft()
        for result in kept:
            weakref.finalize(result, self.unneeded.append, result.name).atexit = False
        self.pending.popleft()

    def _begin(self) -> None:
        self._pieces += 1
        self.fragment = Fragment(self._parties, self._security, lambda name: self.piece.operands[name][1].held)
        self.piece = Piece(f"r{self._pieces}", self.fragment.operations)
        self._numbers: dict[str, _Number] = {}
        self._size = 0

    def _operand(self, result: _Result) -> int:
        out, _, position = result.name.partition(".")
        if out == self.piece.out:
            return int(position)
        if result.name not in self.piece.operands:
            self.piece.operands[result.name] = len(self.fragment.results), result
            self.fragment.record("value", name=result.name)
        return self.piece.operands[result.name][0]
