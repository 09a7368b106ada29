"""Checking a program's operations one by one, and lowering each to gates.

The tracer and the engine both go through `Lowering.add`. So the engine derives every shape and bound for itself, and a
document has no way to state one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler import arithmetic, arrays
from triplemint.online.compiler.arrays import Array, Shape, size_of
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.schedule import Entry, Exit, Schedule, schedule
from triplemint.online.document import Fields, quoted, suggestion
from triplemint.online.dtypes import DType, Field, dtype_from_json
from triplemint.online.limits import MAX_ELEMENTS, MAX_OPERATIONS, within


@dataclass(frozen=True)
class Input:
    name: str
    party: int
    shape: Shape
    dtype: DType


@dataclass(frozen=True)
class Output:
    name: str
    to: tuple[int, ...] | None
    shape: Shape
    dtype: DType


class Lowering:
    def __init__(self, parties: int, security: int) -> None:
        self.parties = parties
        self.circuit = Circuit(security)
        self.results: list[Array | None] = []
        self.inputs: dict[str, Input] = {}
        self.outputs: dict[str, Output] = {}
        self.highest_party = 0
        self._entries: list[Entry] = []
        self._exits: list[Exit] = []

    def add(self, operation: object) -> Array | None:
        within(len(self.results) + 1, MAX_OPERATIONS, "operations")
        self.circuit.origin = len(self.results)
        fields = Fields(operation, "an operation")
        name = fields.name("op")
        if name in _ELEMENTWISE:
            arity, function = _ELEMENTWISE[name]
            result: Array | None = function(*self._operands(fields, arity))
        elif name in _OTHERS:
            result = _OTHERS[name](self, fields)
        else:
            raise InvalidInput(f"{quoted(name)} is not an operation.", hint=suggestion(name, [*_ELEMENTWISE, *_OTHERS]))
        fields.finish()
        self.results.append(result)
        return result

    def finish(self) -> Schedule:
        if not self._exits:
            raise InvalidInput("the program has no output.", hint='end it with p.output("name", value).')
        return schedule(self.circuit, self._entries, self._exits)

    def _operands(self, fields: Fields, count: int) -> list[Array]:
        references = fields.items("args")
        if len(references) != count:
            raise InvalidInput(f'"args" must have {count} items.')
        operands = []
        for reference in references:
            known = type(reference) is int and 0 <= reference < len(self.results)
            if not known or (operand := self.results[reference]) is None:
                raise InvalidInput('"args" must hold the numbers of earlier operations that give an array.')
            operands.append(operand)
        return operands

    def _party(self, party: object) -> int:
        if type(party) is not int or not 1 <= party <= self.parties:
            named = f"there is no party {party}" if type(party) is int and abs(party) < 10**9 else "a party is a number"
            raise InvalidInput(f"{named}.", hint=f"parties are numbered from 1 to {self.parties}.")
        self.highest_party = max(self.highest_party, party)
        return party

    def _input(self, fields: Fields) -> Array:
        name, party, shape = fields.name(), self._party(fields.get("party")), fields.shape()
        if name in self.inputs:
            raise InvalidInput(f"there are two inputs named {quoted(name)}.", hint="give each its own name.")
        self.inputs[name] = Input(name, party, shape, dtype_from_json(fields.get("dtype")))
        wire = self.circuit.source("input", size_of(shape))
        self._entries.append(Entry(name, party, wire))
        return Array(wire, shape, modular=True)

    def _output(self, fields: Fields) -> None:
        name, (array,) = fields.name(), self._operands(fields, 1)
        if name in self.outputs:
            raise InvalidInput(f"there are two outputs named {quoted(name)}.", hint="give each its own name.")
        to = tuple(sorted(set(map(self._party, fields.items("to"))))) if "to" in fields else None
        if to == ():
            raise InvalidInput(f"output {quoted(name)} is for nobody.", hint='name a party, or leave "to" out.')
        self.outputs[name] = Output(name, to, array.shape, Field)
        self._exits.append(Exit(name, to, array.wire.as_secret(), self.circuit.origin))

    def _constant(self, fields: Fields) -> Array:
        shape, values = fields.shape(), fields.wide_integers("values")
        if len(values) != size_of(shape):
            raise InvalidInput(f'"values" must have {size_of(shape):,} items.')
        wire = self.circuit.constant(values)
        return Array(wire, shape, min(values, default=0), max(values, default=0), values=values)

    def _random(self, fields: Fields) -> Array:
        shape = fields.shape()
        return Array(self.circuit.source("random", size_of(shape)), shape, modular=True)

    def _random_bits(self, fields: Fields) -> Array:
        shape = fields.shape()
        return Array(self.circuit.source("bit", size_of(shape)), shape, 0, 1)

    def _view(self, fields: Fields) -> Array:
        (array,), shape = self._operands(fields, 1), fields.shape()
        strides = fields.integers("strides", -MAX_ELEMENTS, MAX_ELEMENTS)
        if len(strides) != len(shape):
            raise InvalidInput('"strides" must be as long as "shape".')
        return arrays.view(array, fields.integer("offset", 0, MAX_ELEMENTS), shape, tuple(strides))

    def _take(self, fields: Fields) -> Array:
        (array,), shape = self._operands(fields, 1), fields.shape()
        indices = fields.integers("indices", 0, array.size - 1)
        if len(indices) != size_of(shape):
            raise InvalidInput(f'"indices" must have {size_of(shape):,} items.')
        return arrays.take(array, np.array(indices, dtype=np.int64), shape)

    def _sum(self, fields: Fields) -> Array:
        (array,) = self._operands(fields, 1)
        axes = fields.integers("axes", 0, len(array.shape) - 1)
        if len(set(axes)) != len(axes):
            raise InvalidInput("an axis is named twice.", hint="name each axis once.")
        return arithmetic.checked(arrays.sum_over(array, axes))


_ELEMENTWISE: dict[str, tuple[int, Callable[..., Array]]] = {
    "neg": (1, arithmetic.negate),
    "add": (2, arithmetic.add),
    "sub": (2, arithmetic.subtract),
    "mul": (2, arithmetic.multiply),
}
_OTHERS: dict[str, Callable[[Lowering, Fields], Array | None]] = {
    "input": Lowering._input,
    "output": Lowering._output,
    "constant": Lowering._constant,
    "random": Lowering._random,
    "random_bits": Lowering._random_bits,
    "view": Lowering._view,
    "take": Lowering._take,
    "sum": Lowering._sum,
}
