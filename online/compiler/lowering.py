"""Checking a program's operations one by one, and lowering each to gates.

The tracer and the engine both go through `Lowering.add`. So the engine derives every shape and bound for itself, and a
document has no way to state one.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from types import MappingProxyType

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import NAME_PATTERN
from triplemint.online.compiler import arithmetic, arrays, logic, ordering
from triplemint.online.compiler.arrays import Array, Shape, size_of
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.collected import COLUMN, secret_names
from triplemint.online.compiler.inputs import Input, TableInput, enter_input, enter_table
from triplemint.online.compiler.rounding import charge_constant, constant, fraction_of, rounding_if_needed, shown
from triplemint.online.compiler.schedule import Entry, Exit, Port, Schedule, schedule
from triplemint.online.compiler.stored import Layout, loaded_array
from triplemint.online.document import Fields, quoted, suggestion
from triplemint.online.dtypes import Bit, DType, Field, Fixed, Int, column_type_from_json, dtype_from_json
from triplemint.online.limits import (
    MAX_BITS,
    MAX_COLUMNS,
    MAX_ELEMENTS,
    MAX_EMPTY_LISTS,
    MAX_OPERATIONS,
    MAX_SECRET_ELEMENTS,
    MAX_SECRETS_USED,
    within,
)


@dataclass(frozen=True)
class Output:
    name: str
    to: tuple[int, ...] | None
    shape: Shape
    dtype: DType


def dtype_of(array: Array) -> DType:
    """The narrowest type that holds every value that an array can have."""
    if array.modular or array.is_bit:
        return Field if array.modular else Bit
    fraction = fraction_of(array)
    low, high = (
        (array.low << (fraction or 0)) // array.denominator,
        -((-array.high << (fraction or 0)) // array.denominator),
    )
    bits = min(max(~low, high).bit_length() + 1, MAX_BITS)
    return Int(bits) if fraction is None else Fixed(max(bits, fraction), fraction)


class Lowering:
    def __init__(self, parties: int, security: int) -> None:
        self.parties = parties
        self.circuit = Circuit(security)
        self.results: list[Array | None] = []
        self.inputs: dict[str, Input | TableInput] = {}
        self.outputs: dict[str, Output] = {}
        self.loads: dict[str, Layout] = {}
        self.stores: dict[str, Layout] = {}
        self.replaces: set[str] = set()
        self.highest_party = 0
        self._entries: list[Entry] = []
        self._exits: list[Exit] = []
        self._empty_lists = 0
        self._loaded: dict[str, Array] = {}
        self._stored: list[Port] = []
        self._columns: dict[Array, dict[str, Array]] = {}

    def add(self, operation: object) -> Array | None:
        within(len(self.results) + 1, MAX_OPERATIONS, "operations")
        self.circuit.origin = len(self.results)
        fields = Fields(operation, "an operation")
        name = fields.name("op")
        if name in _ON_ARRAYS:
            arity, function = _ON_ARRAYS[name]
            result: Array | None = rounding_if_needed(function, self._operands(fields, arity))
        elif name in _OTHERS:
            result = _OTHERS[name](self, fields)
        else:
            raise InvalidInput(f"{quoted(name)} is not an operation.", hint=suggestion(name, [*_ON_ARRAYS, *_OTHERS]))
        fields.finish()
        self.results.append(result)
        return result

    def finish(self) -> Schedule:
        if not self._exits and not self._stored:
            hint = 'end it with p.output("name", value) or p.store("name", value).'
            raise InvalidInput("the program has no output.", hint=hint)
        loads = [Port(name, array.wire) for name, array in self._loaded.items()]
        return schedule(self.circuit, self._entries, self._exits, loads, self._stored)

    def load(self, name: str, layout: Layout) -> Array:
        """A stored secret. The name may be one of the engine's own, which no "load" or "store" can spell."""
        if name in self.stores:
            detail = f"the secret {quoted(name)} is loaded after it was stored."
            raise InvalidInput(detail, hint="use the value that you stored, or load the old one first.")
        if self.loads.setdefault(name, layout) != layout:
            raise InvalidInput(f"the secret {quoted(name)} is loaded in two ways.", hint="load it once.")
        if name not in self._loaded:
            _within_secret_limits(self.loads, "loaded")
            self._loaded[name] = loaded_array(self.circuit.source("input", size_of(layout.shape)), layout)
        return self._loaded[name]

    def _operands(self, fields: Fields, count: int | None) -> list[Array]:
        references = fields.items("args")
        if not references or count not in (None, len(references)):
            raise InvalidInput(f'"args" must have a length of {count or "at least 1"}.')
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

    def _new_input(self, fields: Fields) -> tuple[str, int]:
        name = fields.name()
        if name in self.inputs:
            raise InvalidInput(f"there are two inputs named {quoted(name)}.", hint="give each its own name.")
        return name, self._party(fields.get("party"))

    def _input(self, fields: Fields) -> Array:
        name, party = self._new_input(fields)
        spec = Input(name, party, fields.shape(), dtype_from_json(fields.get("dtype")), fields.flag("trusted_range"))
        entry, array = enter_input(self.circuit, spec)
        self.inputs[name] = spec
        self._entries.append(entry)
        return array

    def _table(self, fields: Fields) -> Array:
        """Gives the `valid` bits, through which "column" finds the table."""
        name, party = self._new_input(fields)
        columns, documents = {}, fields.items("columns")
        within(len(documents), MAX_COLUMNS, "columns in one table")
        for document in documents:
            column = Fields(document, "a column")
            label = column.name()
            columns[label] = column_type_from_json(column.get("dtype"))
            column.finish()
        if not columns or len(columns) != len(documents):
            raise InvalidInput("a table needs at least one column, each with its own name.")
        max_rows = fields.integer("max_rows", 1, MAX_ELEMENTS)
        spec = TableInput(name, party, MappingProxyType(columns), max_rows, fields.flag("trusted_range"))
        entry, valid, self._columns[valid] = enter_table(self.circuit, spec)
        self.inputs[name] = spec
        self._entries.append(entry)
        return valid

    def _column(self, fields: Fields) -> Array:
        columns, name = self._columns.get(self._operands(fields, 1)[0], {}), fields.name()
        if name not in columns:
            raise InvalidInput(f"the table has no column {quoted(name)}.", hint=suggestion(name, columns))
        return columns[name]

    def _output(self, fields: Fields) -> None:
        name, (array,) = fields.name(), self._operands(fields, 1)
        if name in self.outputs:
            raise InvalidInput(f"there are two outputs named {quoted(name)}.", hint="give each its own name.")
        to = tuple(sorted(set(map(self._party, fields.items("to"))))) if "to" in fields else None
        if to == ():
            raise InvalidInput(f"output {quoted(name)} is for nobody.", hint='name a party, or leave "to" out.')
        if 0 in array.shape:
            # An array of the shape (n, 0) has no elements for another limit to count, and is n lists.
            self._empty_lists += sum(accumulate(array.shape, operator.mul, initial=1))
            within(self._empty_lists, MAX_EMPTY_LISTS, "lists in its outputs that have no elements")
        array = shown(array)
        self.outputs[name] = Output(name, to, array.shape, dtype_of(array))
        self._exits.append(Exit(name, to, array.wire.as_secret(), self.circuit.origin))

    def _load(self, fields: Fields) -> Array:
        return self.load(_secret_name(fields), Layout(fields.shape(), dtype_from_json(fields.get("dtype"))))

    def _collection(self, fields: Fields) -> Array:
        """Gives the `valid` bits, as a table does."""
        values, valid = secret_names(_secret_name(fields))
        shape = (fields.integer("max_rows", 1, MAX_ELEMENTS),)
        column = self.load(values, Layout(shape, dtype_from_json(fields.get("dtype"))))
        self._columns[bits := self.load(valid, Layout(shape, Bit))] = {COLUMN: column}
        return bits

    def _store(self, fields: Fields) -> None:
        name, (array,) = _secret_name(fields), self._operands(fields, 1)
        if name in self.stores:
            raise InvalidInput(f"the secret {quoted(name)} is stored twice.", hint="store only its last value.")
        if fields.flag("replace"):
            self.replaces.add(name)
        array = shown(array)
        self.stores[name] = Layout(array.shape, dtype_of(array))
        _within_secret_limits(self.stores, "stored")
        self._stored.append(Port(name, array.wire.as_secret()))

    def _constant(self, fields: Fields) -> Array:
        shape, values = fields.shape(), fields.wide_integers("values")
        if len(values) != size_of(shape):
            raise InvalidInput(f'"values" must have {size_of(shape):,} items.')
        denominator = fields.wide_integer("denominator") if "denominator" in fields else 1
        if denominator < 1:
            raise InvalidInput('"denominator" must be positive.')
        return constant(self.circuit, values, shape, denominator)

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
        offset = fields.integer("offset", 0, MAX_ELEMENTS)
        result = arrays.view(array, offset, shape, tuple(strides))
        if array.values is None or not result.size:
            return result
        # It stays a constant, which can be cut short in a product and inverted for free in a quotient.
        charge_constant(self.circuit, result.size)
        values = [array.values[k] for k in arrays.positions(offset, shape, tuple(strides)).tolist()]
        return constant(self.circuit, values, shape, array.denominator)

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
        return rounding_if_needed(lambda operand: arrays.sum_over(operand, axes), [array])

    def _concatenate(self, fields: Fields) -> Array:
        return rounding_if_needed(logic.concatenate, self._operands(fields, None))

    def _astype(self, fields: Fields) -> Array:
        dtype = dtype_from_json(fields.get("dtype"))
        return rounding_if_needed(partial(arithmetic.convert, dtype), self._operands(fields, 1))

    def _top_k(self, fields: Fields) -> Array:
        k, part = fields.integer("k", 0, MAX_ELEMENTS), int(fields.flag("indices"))

        def find(array: Array) -> Array:
            return array.derived(("top", k), lambda: ordering.top_k(k, array))[part]

        return rounding_if_needed(find, self._operands(fields, 1))


def _secret_name(fields: Fields) -> str:
    if not re.fullmatch(NAME_PATTERN, name := fields.name()):
        hint = "use up to 128 letters, digits and . _ -, starting with a letter or digit."
        raise InvalidInput(f"{quoted(name)} cannot be the name of a stored secret.", hint=hint)
    return name


def _within_secret_limits(secrets: dict[str, Layout], verb: str) -> None:
    within(len(secrets), MAX_SECRETS_USED, f"{verb} secrets")
    within(sum(size_of(layout.shape) for layout in secrets.values()), MAX_SECRET_ELEMENTS, f"{verb} elements")


_ON_ARRAYS: dict[str, tuple[int, Callable[..., Array]]] = {
    "neg": (1, arithmetic.negate),
    "add": (2, arithmetic.add),
    "sub": (2, arithmetic.subtract),
    "mul": (2, arithmetic.multiply),
    "matmul": (2, arithmetic.matmul),
    "div": (2, arithmetic.divide),
    "floordiv": (2, arithmetic.floor_divide),
    "mod": (2, arithmetic.remainder),
    "abs": (1, arithmetic.absolute),
    "sqrt": (1, arithmetic.sqrt),
    "lt": (2, logic.less),
    "eq": (2, logic.equal),
    "not": (1, logic.invert),
    "and": (2, logic.both),
    "or": (2, logic.either),
    "xor": (2, logic.differing),
    "maximum": (2, logic.maximum),
    "minimum": (2, logic.minimum),
    "where": (3, logic.where),
    "sort": (1, ordering.sort),
}
_OTHERS: dict[str, Callable[[Lowering, Fields], Array | None]] = {
    "input": Lowering._input,
    "table": Lowering._table,
    "column": Lowering._column,
    "output": Lowering._output,
    "load": Lowering._load,
    "store": Lowering._store,
    "collection": Lowering._collection,
    "constant": Lowering._constant,
    "random": Lowering._random,
    "random_bits": Lowering._random_bits,
    "view": Lowering._view,
    "take": Lowering._take,
    "sum": Lowering._sum,
    "concatenate": Lowering._concatenate,
    "astype": Lowering._astype,
    "top_k": Lowering._top_k,
}
