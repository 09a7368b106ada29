"""Compiles a piece of a program, which can use the values that earlier pieces produced.

A fragment knows an earlier value's shape and the bounds that the compiler derived for it. The engine keeps these beside
the sharing, so a client cannot assert a bound of its own, just as a program cannot.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.compiler.circuit import Circuit, Precision, Wire
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.quotients import Bounds, Quotient
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.compiler.operations import PARAMETERISED, SIMPLE
from triplemint.online.compiler.precision_planner import CLIP_BITS, ITERATION_CLIPS
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.value import Value
from triplemint.online.compiler.tables.operations import ON_ROWS, NarrowKeys
from triplemint.online.io.json_fields import ObjectReader
from triplemint.online.io.shapes import Shape
from triplemint.online.program import Program

# The operations of the program format that compute one array from others.
ON_ARRAYS = (*SIMPLE, *PARAMETERISED)
_OPERATIONS = frozenset({*ON_ARRAYS, "input", "table", "column", "output", "constant", "random", "random_bits"})
# A live session cannot go back and narrow a quotient by a computed divisor, so it always limits its width.
_QUOTIENT_BITS = 64
_PROGRAM_HINT = "write this part as a program, and keep its results with p.store."
# The fields of a `Value` that hold no wire.
_FACTS = ("frac_bits", "root", "nonnegative", "clips", "is_clip", "bounded_by")


class _Part(NamedTuple):
    """An `Array` without its wire."""

    shape: Shape
    low: int
    high: int
    scale: int
    modular: bool
    values: Sequence[int] | None


@dataclass(slots=True, weakref_slot=True, eq=False)
class Held:
    """A `Value` without its wires, as a live session holds it between steps.

    Its `parts` are the numerators, the denominators, the flags for undefined elements and the exponents of the error.
    Those that are not constants are concatenated in `share`, which is set once the value's step has run.
    """

    parts: Sequence[_Part | None]
    known: Bounds | None
    error: tuple[float, float] | None
    facts: dict[str, Any]
    share: Any = field(default=None, repr=False)

    @classmethod
    def of(cls, value: Value) -> "Held":
        value = value.computable
        parts = [_Part(a.shape, a.low, a.high, a.scale, a.modular, a.values) if a else None for a in _arrays(value)]
        error = (value.error.worst, value.error.factor) if value.error else None
        return cls(parts, value.exact.known, error, {name: getattr(value, name) for name in _FACTS})

    @property
    def shape(self) -> Shape:
        return cast(_Part, self.parts[0]).shape

    @property
    def size(self) -> int:
        return sum(math.prod(part.shape) for part in self.parts if part)

    @property
    def constants(self) -> int:
        """How many of its elements are public constants."""
        return sum(len(part.values) for part in self.parts if part and part.values)

    def value(self, circuit: Circuit) -> tuple[Value, Wire | None]:
        """Rebuild the value in another circuit. Return it with the wire to which the caller must write `share`."""
        shared = any(part and part.values is None for part in self.parts)
        wire, start = circuit.source("input", self.size - self.constants) if shared else None, 0
        arrays: list[Any] = []
        for part in self.parts:
            if part is None or part.values is not None:
                arrays.append(part and constant(circuit, part.values or (), part.shape, part.scale))
            else:
                stop = start + math.prod(part.shape)
                arrays.append(Array(cast(Wire, wire).part(start, stop), *part))
                start = stop
        top, bottom, marks, exponents = arrays
        error = self.error and errors.Error(*self.error, errors.Deferred(lambda: exponents))
        return Value(Quotient(top, bottom, self.known), error=error, undefined=marks, **self.facts), wire


def shared_wire(value: Value) -> Wire | None:
    """Return the wire whose sharing a live session keeps for a value, or None for a constant."""
    wires = [array.wire for array in _arrays(value.computable) if array and array.values is None]
    return (wires[0] if len(wires) == 1 else value.circuit.join(wires)).as_secret() if wires else None


def _arrays(value: Value) -> tuple[Array | None, ...]:
    return value.numerator, value.denominator, value.undefined, value.error.exponent.get() if value.error else None


class Fragment(Lowering):
    """A lowering with one extra operation: `{"op": "value", "name": …}` imports the value `find(name)`."""

    owners_sort = False

    def __init__(self, parties: int, security: int, find: Callable[[str], Held]) -> None:
        super().__init__(parties, security, Precision(limit=_QUOTIENT_BITS))
        self.operations: list[object] = []
        self.imports: list[tuple[Wire, Held]] = []
        self._find = find

    @property
    def as_program(self) -> Program:
        """This fragment as a `Program`, only for code that uses nothing but `inputs` and `outputs`."""
        return cast(Program, self)

    def clip_bits(self, clip: Value) -> int | None:
        """Round an iteration as soon as its worst-case error nears the last place, since later steps are unknown."""
        bits = clip.frac_bits or 0
        short = clip.clips >= ITERATION_CLIPS and clip.error is not None and clip.error.worst > 2.0 ** -(bits + 2)
        return bits + CLIP_BITS if short else None

    def add(self, operation: object) -> Value | None:
        fields = ObjectReader(operation, "an operation")
        op = fields.name("op")
        if op == "value":
            held = self._find(fields.name())
            fields.finish()
            value, wire = held.value(self.circuit)
            if wire is not None:
                self.imports.append((wire, held))
            self.results.append(value)
        elif op in _OPERATIONS:
            try:
                super().add(operation)
            except NarrowKeys:
                raise InvalidInput("a live session has no tm.Key columns.", hint=_PROGRAM_HINT) from None
        elif op in ON_ROWS:
            raise InvalidInput("a live session cannot join, sort or rank the rows of tables.", hint=_PROGRAM_HINT)
        else:
            raise InvalidInput(f"{quoted(op)} is not an operation of sessions.", hint=suggestion(op, _OPERATIONS))
        self.operations.append(operation)
        return self.results[-1]

    def record(self, op: str, **fields: object) -> int:
        """Add an operation, and return its number."""
        self.add({"op": op, **fields})
        return len(self.results) - 1
