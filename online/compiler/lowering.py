"""Checking a program's operations one by one, and lowering each to gates.

The tracer and the engine both go through `Lowering.add`. So the engine derives every shape and bound for itself, and a
document has no way to state one.
"""

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from types import MappingProxyType

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import NAME_PATTERN
from triplemint.online.compiler import arrays, logic
from triplemint.online.compiler.arrays import Array, Shape, constant, size_of
from triplemint.online.compiler.circuit import Circuit, Precision
from triplemint.online.compiler.collected import COLUMN, secret_names
from triplemint.online.compiler.inputs import Input, TableInput, enter_input, enter_table
from triplemint.online.compiler.quotients import Quotient
from triplemint.online.compiler.real import arithmetic, choices, division, structure, undefined
from triplemint.online.compiler.real.approximation import approximate, is_short, revealed, settled, shown
from triplemint.online.compiler.real.value import Value, bounds_at, dtype_of, integers, of_type
from triplemint.online.compiler.schedule import Entry, Exit, Port, Schedule, schedule
from triplemint.online.compiler.stored import UNDEFINED_STORE, Layout
from triplemint.online.document import Fields, quoted, suggestion
from triplemint.online.dtypes import Bit, Category, DType, column_type_from_json, dtype_from_json
from triplemint.online.limits import (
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


@dataclass(frozen=True)
class Plan:
    """How to round the results of operations, which are given by their numbers.

    `wanted` has the fraction bits to keep if a result has to be rounded. The quotients in `early` are rounded at once,
    and so are the `rounded_clips`, to the bits given there.
    """

    wanted: Mapping[int, int] = field(default_factory=dict)
    early: Collection[int] = ()
    rounded_clips: Mapping[int, int] = field(default_factory=dict)


class Lowering:
    def __init__(self, parties: int, security: int, precision: Precision | None = None, plan: Plan | None = None):
        self.parties = parties
        self.circuit = Circuit(security, precision)
        self.plan = plan or Plan()
        self.results: list[Value | None] = []
        self.inputs: dict[str, Input | TableInput] = {}
        self.outputs: dict[str, Output] = {}
        self.loads: dict[str, Layout] = {}
        self.stores: dict[str, Layout] = {}
        self.replaces: set[str] = set()
        # The clips at which a value was rounded and then taken as exact, with the fraction bits that it kept.
        self.rounded_clips: dict[int, int] = {}
        self.highest_party = 0
        # The numbers of the latest operation's operands, once they have been checked.
        self.latest_operands: Sequence[int] = ()
        self._entries: list[Entry] = []
        self._exits: list[Exit] = []
        self._empty_lists = 0
        self._loaded: dict[str, Value] = {}
        self._stored: list[Port] = []
        self._undefined_stores: undefined.Marks = None
        self._columns: dict[Value, dict[str, Value]] = {}
        # For a table's column, and what is computed from it row by row: the table's `valid` bits.
        self._rows: dict[Value, Value] = {}

    def add(self, operation: object) -> Value | None:
        within(len(self.results) + 1, MAX_OPERATIONS, "operations")
        number = self.circuit.origin = len(self.results)
        wanted = self.circuit.precision.wanted = self.plan.wanted.get(number)
        fields, self.latest_operands = Fields(operation, "an operation"), ()
        name = fields.name("op")
        if name in _ON_ARRAYS:
            arity, function = _ON_ARRAYS[name]
            operands = self._operands(fields, arity)
            result: Value | None = self._computed(name, _applied(function, operands), operands)
        elif name in _OTHERS:
            result = _OTHERS[name](self, fields)
        else:
            raise InvalidInput(f"{quoted(name)} is not an operation.", hint=suggestion(name, [*_ON_ARRAYS, *_OTHERS]))
        fields.finish()
        if result is not None and result.fraction is not None:
            bounds_at(result, result.fraction)
        if result is not None and wanted is not None:
            for value in filter(None, (result, result.estimate)):
                value.wanted = max(wanted, value.wanted or 0)
        self.results.append(result)
        return result

    def finish(self) -> Schedule:
        if not self._exits and not self._stored:
            hint = 'end it with p.output("name", value) or p.store("name", value).'
            raise InvalidInput("the program has no output.", hint=hint)
        loads, exits = [Port(name, value.exact.top.wire) for name, value in self._loaded.items()], self._exits
        if self._undefined_stores is not None:
            wire = 1 - undefined.defined(self._undefined_stores).wire
            exits = [*exits, Exit(UNDEFINED_STORE, None, wire.as_secret(), self.circuit.origin)]
        return schedule(self.circuit, self._entries, exits, loads, self._stored)

    def load(self, name: str, layout: Layout) -> Value:
        """A stored secret. The name may be one of the engine's own, which no "load" or "store" can spell."""
        if name in self.stores:
            detail = f"the secret {quoted(name)} is loaded after it was stored."
            raise InvalidInput(detail, hint="use the value that you stored, or load the old one first.")
        if self.loads.setdefault(name, layout) != layout:
            raise InvalidInput(f"the secret {quoted(name)} is loaded in two ways.", hint="load it once.")
        if name not in self._loaded:
            _within_secret_limits(self.loads, "loaded")
            wire = self.circuit.source("input", size_of(layout.shape))
            self._loaded[name] = of_type(Array(wire, layout.shape), layout.dtype)
        return self._loaded[name]

    def clip_bits(self, clip: Value) -> int | None:
        """The fraction bits to round the current operation's result to, which is a clip; None to leave it."""
        return self.plan.rounded_clips.get(self.circuit.origin)

    def _computed(self, name: str, result: Value, operands: Sequence[Value]) -> Value:
        if self._rows and name in _ROW_BY_ROW:
            result = self._row_by_row(name, result, operands)
        if self.circuit.origin in self.plan.early:
            result = approximate(result, self.circuit.precision.wanted)
        if name in ("maximum", "minimum") and result.fraction is not None:
            return self._bounded(name, result, operands)
        return result

    def _row_by_row(self, name: str, result: Value, operands: Sequence[Value]) -> Value:
        """A table's padding is 0, and is never undefined: a quotient or root of it is 0 too."""
        for rows in dict.fromkeys(self._rows[value] for value in operands if value in self._rows):
            if rows.shape == result.shape:
                if name in ("div", "floordiv", "mod", "sqrt") and result.undefined is not None:
                    result = _applied(arithmetic.multiply, [result, rows])
                self._rows[result] = rows
        return result

    def _bounded(self, name: str, result: Value, operands: Sequence[Value]) -> Value:
        """A clip is a maximum and a minimum in a row, or one of them that at least halves the range."""
        second = any(value.bounded_by not in ("", name) for value in operands)
        is_clip = second or 2 * result.magnitude <= max(value.magnitude for value in operands)
        result.clips = max(value.clips + (is_clip and not value.is_clip) for value in operands)
        bits = self.clip_bits(result) if is_clip else None
        if bits is not None and (result.error is not None or not is_short(result, bits)):
            assert result.fraction is not None
            self.rounded_clips[self.circuit.origin] = bits
            result = settled(result, bits, result.fraction).but(clips=result.clips)
        result.is_clip, result.bounded_by = is_clip, name
        return result

    def _operands(self, fields: Fields, *counts: int) -> list[Value]:
        references = fields.items("args")
        if not references or (counts and len(references) not in counts):
            raise InvalidInput(f'"args" must have a length of {" or ".join(map(str, counts)) or "at least 1"}.')
        operands = []
        for reference in references:
            known = type(reference) is int and 0 <= reference < len(self.results)
            if not known or (operand := self.results[reference]) is None:
                raise InvalidInput('"args" must hold the numbers of earlier operations that give an array.')
            operands.append(operand)
        self.latest_operands = references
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

    def _input(self, fields: Fields) -> Value:
        name, party = self._new_input(fields)
        spec = Input(name, party, fields.shape(), dtype_from_json(fields.get("dtype")), fields.flag("trusted_range"))
        entry, array = enter_input(self.circuit, spec)
        value = of_type(array, spec.dtype)
        self.inputs[name] = spec
        self._entries.append(entry)
        return value

    def _table(self, fields: Fields) -> Value:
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
        entry, bits, entered = enter_table(self.circuit, spec)
        types = {label: Bit if isinstance(dtype, Category) else dtype for label, dtype in columns.items()}
        self._columns[valid := integers(bits)] = {label: of_type(entered[label], types[label]) for label in columns}
        self.inputs[name] = spec
        self._entries.append(entry)
        return valid

    def _column(self, fields: Fields) -> Value:
        (valid,), name = self._operands(fields, 1), fields.name()
        if name not in (columns := self._columns.get(valid, {})):
            raise InvalidInput(f"the table has no column {quoted(name)}.", hint=suggestion(name, columns))
        self._rows[columns[name]] = valid
        return columns[name]

    def _output(self, fields: Fields) -> None:
        name, (value,) = fields.name(), self._operands(fields, 1)
        if name in self.outputs or name == UNDEFINED_STORE:
            raise InvalidInput(f"there are two outputs named {quoted(name)}.", hint="give each its own name.")
        to = tuple(sorted(set(map(self._party, fields.items("to"))))) if "to" in fields else None
        if to == ():
            raise InvalidInput(f"output {quoted(name)} is for nobody.", hint='name a party, or leave "to" out.')
        if 0 in value.shape:
            # An array of the shape (n, 0) has no elements for another limit to count, and is n lists.
            self._empty_lists += sum(accumulate(value.shape, operator.mul, initial=1))
            within(self._empty_lists, MAX_EMPTY_LISTS, "lists in its outputs that have no elements")
        wire = value.derived("revealed", lambda: revealed(value))
        self.outputs[name] = Output(name, to, value.shape, dtype_of(value))
        self._exits.append(Exit(name, to, wire.as_secret(), self.circuit.origin))

    def _load(self, fields: Fields) -> Value:
        return self.load(_secret_name(fields), Layout(fields.shape(), dtype_from_json(fields.get("dtype"))))

    def _collection(self, fields: Fields) -> Value:
        """Gives the `valid` bits, as a table does."""
        values, valid = secret_names(_secret_name(fields))
        shape = (fields.integer("max_rows", 1, MAX_ELEMENTS),)
        column = self.load(values, Layout(shape, dtype_from_json(fields.get("dtype"))))
        self._columns[bits := self.load(valid, Layout(shape, Bit))] = {COLUMN: column}
        return bits

    def _store(self, fields: Fields) -> None:
        name, (value,) = _secret_name(fields), self._operands(fields, 1)
        if name in self.stores:
            raise InvalidInput(f"the secret {quoted(name)} is stored twice.", hint="store only its last value.")
        if fields.flag("replace"):
            self.replaces.add(name)
        value = shown(value)
        self.stores[name] = Layout(value.shape, dtype_of(value))
        _within_secret_limits(self.stores, "stored")
        self._stored.append(Port(name, value.exact.top.wire.as_secret()))
        if (marks := value.undefined) is not None:
            self._undefined_stores = undefined.either(
                self._undefined_stores, arrays.sum_over(marks, range(len(marks.shape)))
            )

    def _constant(self, fields: Fields) -> Value:
        shape, values = fields.shape(), fields.wide_integers("values")
        if len(values) != size_of(shape):
            raise InvalidInput(f'"values" must have {size_of(shape):,} items.')
        denominator = fields.wide_integer("denominator") if "denominator" in fields else 1
        if denominator < 1:
            raise InvalidInput('"denominator" must be positive.')
        return integers(constant(self.circuit, values, shape, denominator))

    def _random(self, fields: Fields) -> Value:
        shape = fields.shape()
        return integers(Array(self.circuit.source("random", size_of(shape)), shape, modular=True))

    def _random_bits(self, fields: Fields) -> Value:
        shape = fields.shape()
        return integers(Array(self.circuit.source("bit", size_of(shape)), shape, 0, 1))

    def _view(self, fields: Fields) -> Value:
        operands, shape = self._operands(fields, 1), fields.shape()
        strides = fields.integers("strides", -MAX_ELEMENTS, MAX_ELEMENTS)
        if len(strides) != len(shape):
            raise InvalidInput('"strides" must be as long as "shape".')
        offset = fields.integer("offset", 0, MAX_ELEMENTS)
        return _applied(lambda value: structure.view(value, offset, shape, tuple(strides)), operands)

    def _take(self, fields: Fields) -> Value:
        operands, shape = self._operands(fields, 1), fields.shape()
        indices = fields.integers("indices", 0, operands[0].size - 1)
        if len(indices) != size_of(shape):
            raise InvalidInput(f'"indices" must have {size_of(shape):,} items.')
        return _applied(lambda value: structure.take(value, np.array(indices, dtype=np.int64), shape), operands)

    def _sum(self, fields: Fields) -> Value:
        operands = self._operands(fields, 1)
        axes = fields.integers("axes", 0, len(operands[0].shape) - 1)
        if len(set(axes)) != len(axes):
            raise InvalidInput("an axis is named twice.", hint="name each axis once.")
        return _applied(partial(arithmetic.sum_over, axes), operands)

    def _concatenate(self, fields: Fields) -> Value:
        return _applied(structure.concatenate, self._operands(fields))

    def _astype(self, fields: Fields) -> Value:
        dtype, operands = dtype_from_json(fields.get("dtype")), self._operands(fields, 1)
        result = choices.convert(dtype, *operands)
        return self._row_by_row("astype", result, operands)

    def _sort(self, fields: Fields) -> Value:
        return _applied(structure.sort, self._operands(fields, 1, 2))

    def _top_k(self, fields: Fields) -> Value:
        find = structure.top_k_indices if fields.flag("indices") else structure.top_k
        return _applied(partial(find, fields.integer("k", 0, MAX_ELEMENTS)), self._operands(fields, 1, 2))


def _applied(function: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """The result of an operation, with what it takes over from its operands."""
    result = function(*operands)
    if result.fraction is None:
        return result
    if not result.size:
        return Value(Quotient(result.exact.top), result.fraction)
    if result.root and not result.estimate and any(value.estimate for value in operands):
        estimate = function(*(value.estimate or value for value in operands))
        result.estimate = None if estimate.root else estimate
    result.clips = max(value.clips for value in operands)
    result.limit = min(filter(None, (value.limit for value in (result, *operands))), default=None)
    if result.estimate:
        result.estimate.limit = result.limit
    return result


def _secret_name(fields: Fields) -> str:
    if not re.fullmatch(NAME_PATTERN, name := fields.name()):
        hint = "use up to 128 letters, digits and . _ -, starting with a letter or digit."
        raise InvalidInput(f"{quoted(name)} cannot be the name of a stored secret.", hint=hint)
    return name


def _within_secret_limits(secrets: dict[str, Layout], verb: str) -> None:
    within(len(secrets), MAX_SECRETS_USED, f"{verb} secrets")
    within(sum(size_of(layout.shape) for layout in secrets.values()), MAX_SECRET_ELEMENTS, f"{verb} elements")


_ON_ARRAYS: dict[str, tuple[int, Callable[..., Value]]] = {
    "neg": (1, arithmetic.negate),
    "add": (2, arithmetic.add),
    "sub": (2, arithmetic.subtract),
    "mul": (2, arithmetic.multiply),
    "matmul": (2, arithmetic.matmul),
    "div": (2, division.divide),
    "floordiv": (2, division.floor_divide),
    "mod": (2, division.remainder),
    "abs": (1, arithmetic.absolute),
    "sqrt": (1, arithmetic.sqrt),
    "lt": (2, choices.less),
    "eq": (2, choices.equal),
    "not": (1, choices.invert),
    "and": (2, choices.both),
    "or": (2, partial(choices.on_bits, logic.either)),
    "xor": (2, partial(choices.on_bits, logic.differing)),
    "maximum": (2, partial(choices.extreme, max)),
    "minimum": (2, partial(choices.extreme, min)),
    "where": (3, choices.where),
    "defined_if": (2, choices.defined_if),
}
_ROW_BY_ROW = frozenset(_ON_ARRAYS.keys() - {"matmul", "where"})
_OTHERS: dict[str, Callable[[Lowering, Fields], Value | None]] = {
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
    "sort": Lowering._sort,
    "top_k": Lowering._top_k,
}
