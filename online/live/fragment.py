"""A piece of a program, which can use what earlier pieces have left.

Of an earlier value a fragment knows the shape and the bounds that the compiler derived for it. They are kept beside its
sharing, so a client has no more a way to state a bound than a program's document has.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Array, Shape, constant
from triplemint.online.compiler.circuit import Circuit, Precision, Wire
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.compiler.planning import CLIP_BITS, ITERATION_CLIPS
from triplemint.online.compiler.quotients import Bounds, Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.value import Value
from triplemint.online.compiler.schedule import Entry, Exit
from triplemint.online.document import Fields, quoted, suggestion
from triplemint.online.program import Program

# The operations of the program format that make one array of others.
ON_ARRAYS = (
    *("add", "sub", "mul", "neg", "matmul", "div", "floordiv", "mod", "abs", "sqrt", "lt", "eq", "not", "and", "or"),
    *("xor", "maximum", "minimum", "where", "defined_if", "sort", "view", "take", "sum", "concatenate", "astype"),
    "top_k",
)
_OPERATIONS = frozenset({*ON_ARRAYS, "input", "table", "column", "output", "constant", "random", "random_bits"})
# A session cannot go back and narrow a quotient by a computed divisor, so it always limits one.
_QUOTIENT_BITS = 64
# The fields of a `Value` that hold no wire.
_FACTS = ("fraction", "root", "natural", "clips", "is_clip", "bounded_by")


class _Part(NamedTuple):
    """An `Array` without its wire."""

    shape: Shape
    low: int
    high: int
    denominator: int
    modular: bool
    values: Sequence[int] | None


@dataclass(slots=True, weakref_slot=True, eq=False)
class Held:
    """A `Value` without its wires.

    Its `parts` are the numerators, the denominators, the marks of what is undefined and the exponents of the error.
    Those that are not constants lie end to end in `share`, which it gets once its step has run.
    """

    parts: Sequence[_Part | None]
    known: Bounds | None
    error: tuple[float, float] | None
    facts: dict[str, Any]
    share: Any = field(default=None, repr=False)

    @classmethod
    def of(cls, value: Value) -> "Held":
        value = value.estimate or value
        parts = [
            _Part(a.shape, a.low, a.high, a.denominator, a.modular, a.values) if a else None for a in _arrays(value)
        ]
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
        """The value in another circuit, and the wire that must be given `share`."""
        shared = any(part and part.values is None for part in self.parts)
        wire, start = circuit.source("input", self.size - self.constants) if shared else None, 0
        arrays: list[Any] = []
        for part in self.parts:
            if part is None or part.values is not None:
                arrays.append(part and constant(circuit, part.values or (), part.shape, part.denominator))
            else:
                stop = start + math.prod(part.shape)
                arrays.append(Array(cast(Wire, wire).part(start, stop), *part))
                start = stop
        top, bottom, marks, exponents = arrays
        error = self.error and errors.Error(*self.error, errors.Deferred(lambda: exponents))
        return Value(Quotient(top, bottom, self.known), error=error, undefined=marks, **self.facts), wire


def shared_wire(value: Value) -> Wire | None:
    """The wire whose sharing a session keeps for a value; None for a constant."""
    wires = [array.wire for array in _arrays(value.estimate or value) if array and array.values is None]
    return (wires[0] if len(wires) == 1 else value.circuit.join(wires)).as_secret() if wires else None


def _arrays(value: Value) -> tuple[Array | None, ...]:
    return value.exact.top, value.exact.bottom, value.undefined, value.error.exponent.get() if value.error else None


class Fragment(Lowering):
    """Takes one operation more than a program does: `{"op": "value", "name": …}` gives what `find(name)` holds."""

    def __init__(self, parties: int, security: int, find: Callable[[str], Held]) -> None:
        super().__init__(parties, security, Precision(limit=_QUOTIENT_BITS))
        self.operations: list[object] = []
        self.imports: list[tuple[Wire, Held]] = []
        self._find = find

    @property
    def entries(self) -> Sequence[Entry]:
        return self._entries

    @property
    def exits(self) -> Sequence[Exit]:
        return self._exits

    @property
    def as_program(self) -> Program:
        """For reading and writing values, which takes only `inputs` and `outputs`."""
        return cast(Program, self)

    def clip_bits(self, clip: Value) -> int | None:
        """Later steps are not known. So an iteration is rounded as soon as its worst case nears the last place."""
        bits = clip.fraction or 0
        short = clip.clips >= ITERATION_CLIPS and clip.error is not None and clip.error.worst > 2.0 ** -(bits + 2)
        return bits + CLIP_BITS if short else None

    def add(self, operation: object) -> Value | None:
        fields = Fields(operation, "an operation")
        op = fields.name("op")
        if op == "value":
            held = self._find(fields.name())
            fields.finish()
            value, wire = held.value(self.circuit)
            if wire is not None:
                self.imports.append((wire, held))
            self.results.append(value)
        elif op in _OPERATIONS:
            super().add(operation)
        else:
            raise InvalidInput(f"{quoted(op)} is not an operation of sessions.", hint=suggestion(op, _OPERATIONS))
        self.operations.append(operation)
        return self.results[-1]

    def record(self, op: str, **fields: object) -> int:
        """Add an operation, and return its number."""
        self.add({"op": op, **fields})
        return len(self.results) - 1
