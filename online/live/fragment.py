"""A piece of a program, which can use what earlier pieces have left.

Of an earlier value a fragment knows the shape and the bounds that the compiler derived for it. They are kept beside its
sharing, so a client has no more a way to state a bound than a program's document has.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Array, Shape
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.lowering import Lowering
from triplemint.online.compiler.rounding import constant
from triplemint.online.compiler.schedule import Entry, Exit
from triplemint.online.document import Fields, quoted, suggestion
from triplemint.online.program import Program

# The operations of the program format that make one array of others.
ON_ARRAYS = (
    *("add", "sub", "mul", "neg", "matmul", "div", "floordiv", "mod", "abs", "sqrt", "lt", "eq", "not", "and", "or"),
    *("xor", "maximum", "minimum", "where", "sort", "view", "take", "sum", "concatenate", "astype", "top_k"),
)
_OPERATIONS = frozenset({*ON_ARRAYS, "input", "table", "column", "output", "constant", "random", "random_bits"})


@dataclass(slots=True, weakref_slot=True, eq=False)
class Held:
    """An `Array` without its wire. A constant has `values`; any other gets its `share` once its step has run."""

    shape: Shape
    low: int
    high: int
    denominator: int
    fraction: int | None
    modular: bool
    values: Sequence[int] | None
    share: Any = field(default=None, repr=False)

    @classmethod
    def of(cls, array: Array) -> "Held":
        return cls(array.shape, array.low, array.high, array.denominator, array.fraction, array.modular, array.values)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def array(self, circuit: Circuit) -> Array:
        if self.values is not None:
            return constant(circuit, self.values, self.shape, self.denominator)
        wire = circuit.source("input", self.size)
        return Array(wire, self.shape, self.low, self.high, self.denominator, self.fraction, self.modular)


class Fragment(Lowering):
    """Takes one operation more than a program does: `{"op": "value", "name": …}` gives what `find(name)` holds."""

    def __init__(self, parties: int, security: int, find: Callable[[str], Held]) -> None:
        super().__init__(parties, security)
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

    def add(self, operation: object) -> Array | None:
        fields = Fields(operation, "an operation")
        op = fields.name("op")
        if op == "value":
            held = self._find(fields.name())
            fields.finish()
            array = held.array(self.circuit)
            if held.values is None:
                self.imports.append((array.wire, held))
            self.results.append(array)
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
