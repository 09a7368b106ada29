"""The client-side trace of a Python live session.

It cuts operations into `run` steps and tracks which results are used. Cuts depend on the operations alone, so they are
the same at every party. Which results are still referenced may differ, as each party has its own variables and garbage
collector. That goes into "keep" and "free", which need not agree.
"""

import json
import weakref
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, cast

from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.real.value import Value
from triplemint.online.frontend.misuse.noise import NoiseUses
from triplemint.online.frontend.misuse.padded_lengths import PaddedLengths
from triplemint.online.frontend.trace import Trace
from triplemint.online.io.shapes import Shape
from triplemint.online.live.fragment import Fragment, Held
from triplemint.online.live.limits import MAX_STEP_BYTES

_UNIQUE = frozenset({"input", "table", "output", "random", "random_bits"})
# A table and its columns must be in one fragment, and so must values that are opened together.
_NO_CUT_BEFORE = frozenset({"column", "output"})
_FRAGMENT_BYTES = MAX_STEP_BYTES // 4
# The most bytes that it takes to name an earlier value, or to keep or free a result.
_BYTES_PER_NAME = 64


class _Result:
    """One operation's result. It lives while the user's code or an unsent step refers to it."""

    __slots__ = ("__weakref__", "held", "name")

    def __init__(self, name: str, held: Held) -> None:
        self.name = name
        self.held = held


class _Number(int):
    """An operation's number, as a `Secret` holds it. It keeps the operation's result alive."""

    result: _Result


@dataclass
class Piece:
    """A fragment that has not been sent to the engine yet. `values` are this party's inputs."""

    out: str
    operations: list[object]
    values: dict[str, Any] = field(default_factory=dict, repr=False)
    results: weakref.WeakValueDictionary[int, _Result] = field(default_factory=weakref.WeakValueDictionary)
    operands: dict[str, tuple[int, _Result]] = field(default_factory=dict)


class LiveSessionTrace(Trace):
    def __init__(self, parties: int, security: int) -> None:
        self.pending: deque[Piece] = deque()
        # Names that the engine holds and nobody needs. Finalisers append to it, from any thread.
        self.unneeded: deque[str] = deque()
        self.lengths = PaddedLengths()
        self.noise = NoiseUses()
        self.origins = {}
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
            self.make_room(len(text) + _BYTES_PER_NAME * (1 + len(args)))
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
        """Return a result's type and bounds. This records nothing, since only some parties may inspect a secret."""
        return cast(_Number, number).result.held.value(Circuit(self._security))[0]

    def shape(self, number: int) -> Shape:
        return cast(_Number, number).result.held.shape

    def identity(self, number: int) -> Hashable:
        return cast(_Number, number).result.name

    def make_room(self, size: int) -> None:
        """Account for `size` more bytes, first cutting the current fragment if they do not fit."""
        if self._size + size > _FRAGMENT_BYTES:
            self.cut()
        self._size += size

    def cut(self) -> None:
        """End the current fragment and queue it for sending."""
        if self.piece.operations:
            self.pending.append(self.piece)
            self._begin()

    def step(self) -> tuple[dict[str, Any], list[_Result]]:
        """Return the step for the first pending piece, and the results that it keeps. Call `accepted` on success."""
        piece = self.pending[0]
        kept = dict(piece.results)
        freed = [self.unneeded[k] for k in range(min(len(self.unneeded), _FRAGMENT_BYTES // _BYTES_PER_NAME))]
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
