"""One pass over a program, which validates each operation and lowers it to gates.

The tracer and the engine both go through `Lowering.add`. So the engine derives every shape and bound itself, and an
untrusted program has no way to claim one.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.common.stock import NAME_PATTERN
from triplemint.online.compiler.circuit import Circuit, Precision
from triplemint.online.compiler.collection_inputs import COLUMN, secret_names
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.inputs import lower_input
from triplemint.online.compiler.operations import PARAMETERISED, ROW_WISE, SIMPLE, apply
from triplemint.online.compiler.outputs import OUTPUT_OPERATIONS, OutputLowering
from triplemint.online.compiler.real import arithmetic, undefined
from triplemint.online.compiler.real.approximation import (
    approximate,
    is_rounded,
    round_and_check,
    round_to_type,
)
from triplemint.online.compiler.real.value import Value, bounds_at, dtype_of, from_integers, typed
from triplemint.online.compiler.schedule import InputWire, OutputWire, Schedule, StoredWire, schedule
from triplemint.online.compiler.stored_types import UNDEFINED_STORE, Layout
from triplemint.online.compiler.tables.encoding import EnteredTable
from triplemint.online.compiler.tables.operations import ON_ROWS, Tables
from triplemint.online.io.dtypes import Bit, dtype_from_json
from triplemint.online.io.json_fields import ObjectReader
from triplemint.online.io.limits import (
    MAX_ELEMENTS,
    MAX_OPERATIONS,
    MAX_SECRET_ELEMENTS,
    MAX_SECRETS_USED,
    check_limit,
)
from triplemint.online.io.shapes import size_of
from triplemint.online.io.specs import Input, TableInput


@dataclass(frozen=True)
class Plan:
    """How to round the results of operations, which are identified by their numbers.

    `target_bits` has the fraction bits to keep if a result has to be rounded. The quotients in `early` are rounded at
    once. So are the clips in `rounded_clips`, to the bits given there.
    """

    target_bits: Mapping[int, int] = field(default_factory=dict)
    early: Collection[int] = ()
    rounded_clips: Mapping[int, int] = field(default_factory=dict)


class _EnteredArray(NamedTuple):
    spec: Input
    input_wire: InputWire


class Lowering:
    """The state of one pass. Call `add` for each operation in order, and then `finish`."""

    # Whether a table's owner can still be asked to enter an order of its rows.
    owners_sort = True

    def __init__(
        self,
        parties: int,
        security: int,
        precision: Precision | None = None,
        plan: Plan | None = None,
        key_bits: int = 0,
    ) -> None:
        self.parties = parties
        self.circuit = Circuit(security, precision)
        self.plan = plan or Plan()
        self.results: list[Value | None] = []
        self.tables = Tables(self.circuit, key_bits)
        self._outputs = OutputLowering(self.circuit)
        self.outputs, self.output_wires = self._outputs.specs, self._outputs.wires
        self.loads: dict[str, Layout] = {}
        self.stores: dict[str, Layout] = {}
        self.replaces: set[str] = set()
        # The clips at which a value was rounded and then taken as exact, with the fraction bits that it kept.
        self.rounded_clips: dict[int, int] = {}
        self.highest_party = 0
        # The numbers of the latest operation's operands, once they have been checked.
        self.latest_operands: Sequence[int] = ()
        self._operation = ""
        self._entries: dict[str, _EnteredArray | EnteredTable] = {}
        self._loaded: dict[str, Value] = {}
        self._stored: list[StoredWire] = []
        self._undefined_stores: undefined.NullCount = None
        # The `valid` bits of the table that each column, or row-wise result of one, belongs to.
        self._valid_bits: dict[Value, Value] = {}

    @property
    def inputs(self) -> dict[str, Input | TableInput]:
        return {name: entry.spec for name, entry in self._entries.items()}

    @property
    def input_wires(self) -> list[InputWire]:
        return [entry.input_wire for entry in self._entries.values()]

    def add(self, operation: object) -> Value | None:
        """Validate and lower one operation, given as untrusted JSON. Outputs and stores have no result."""
        check_limit(len(self.results) + 1, MAX_OPERATIONS, "operations")
        number = self.circuit.origin = len(self.results)
        target_bits = self.circuit.precision.target_bits = self.plan.target_bits.get(number)
        fields, self.latest_operands = ObjectReader(operation, "an operation"), ()
        name = self._operation = fields.name("op")
        if name in SIMPLE:
            arity, function = SIMPLE[name]
            operands = self._operands(fields, arity)
            result: Value | None = self._postprocess(name, apply(function, operands), operands)
        elif name in PARAMETERISED:
            arities, function = PARAMETERISED[name]
            operands = self._operands(fields, *arities)
            sorts_values = name == "sort" and "indices" not in fields
            by_owners = self.tables.owners_sort(*operands) if sorts_values and self.owners_sort else None
            result = self._postprocess(name, by_owners or function(fields, *operands), operands)
        elif name in ON_ROWS:
            arities, function = ON_ROWS[name]
            operands = self._operands(fields, *arities)
            result = self._postprocess(name, function(self.tables, fields, *operands), operands)
        elif name in _SOURCES_AND_SINKS:
            result = _SOURCES_AND_SINKS[name](self, fields)
        else:
            raise InvalidInput(f"{quoted(name)} is not an operation.", hint=suggestion(name, OPERATIONS))
        fields.finish()
        if result is not None and result.frac_bits is not None:
            bounds_at(result, result.frac_bits)
        if result is not None and target_bits is not None:
            for value in filter(None, (result, result.estimate)):
                value.target_bits = max(target_bits, value.target_bits or 0)
        self.results.append(result)
        return result

    def finish(self) -> Schedule:
        if not self.output_wires and not self._stored:
            hint = 'end it with p.output("name", value) or p.store("name", value).'
            raise InvalidInput("the program has no output.", hint=hint)
        loads = [StoredWire(name, value.numerator.wire) for name, value in self._loaded.items()]
        outputs = self.output_wires
        if self._undefined_stores is not None:
            wire = 1 - undefined.defined(self._undefined_stores).wire
            outputs = [*outputs, OutputWire(UNDEFINED_STORE, None, wire.as_secret(), self.circuit.origin)]
        return schedule(self.circuit, self.input_wires, outputs, loads, self._stored)

    def load(self, name: str, layout: Layout) -> Value:
        """Return a stored secret. The name may be an internal one, which "load" and "store" do not accept."""
        if name in self.stores:
            detail = f"the secret {quoted(name)} is loaded after it was stored."
            raise InvalidInput(detail, hint="use the value that you stored, or load the old one first.")
        if self.loads.setdefault(name, layout) != layout:
            raise InvalidInput(f"the secret {quoted(name)} is loaded in two ways.", hint="load it once.")
        if name not in self._loaded:
            _check_secret_limits(self.loads, "loaded")
            wire = self.circuit.source("input", size_of(layout.shape))
            self._loaded[name] = typed(Array(wire, layout.shape), layout.dtype)
        return self._loaded[name]

    def clip_bits(self, clip: Value) -> int | None:
        """Return the fraction bits to round the current operation's result to, if the plan rounds at this clip."""
        return self.plan.rounded_clips.get(self.circuit.origin)

    def _postprocess(self, name: str, result: Value, operands: Sequence[Value]) -> Value:
        """Apply the rules for padding and the plan's rounding to an operation's result."""
        if self._valid_bits and name in ROW_WISE:
            result = self._track_padding(name, result, operands)
        if self.circuit.origin in self.plan.early:
            result = approximate(result, self.circuit.precision.target_bits)
        if name in ("maximum", "minimum") and result.frac_bits is not None:
            return self._track_clip(name, result, operands)
        self.tables.track(name, operands, result)
        return result

    def _track_padding(self, name: str, result: Value, operands: Sequence[Value]) -> Value:
        """Keep a table's padding defined. A quotient or root that would be undefined there becomes 0."""
        for valid in dict.fromkeys(self._valid_bits[value] for value in operands if value in self._valid_bits):
            if valid.shape == result.shape:
                if name in ("div", "floordiv", "mod", "sqrt") and result.undefined is not None:
                    result = apply(arithmetic.multiply, [result, valid])
                self._valid_bits[result] = valid
        return result

    def _track_clip(self, name: str, result: Value, operands: Sequence[Value]) -> Value:
        """Detect a clip, and round it if the plan says so.

        A clip is a maximum and a minimum in succession, or either one alone if it at least halves the range.
        """
        completes_pair = any(value.bounded_by not in ("", name) for value in operands)
        is_clip = completes_pair or 2 * result.magnitude <= max(value.magnitude for value in operands)
        result.clips = max(value.clips + (is_clip and not value.is_clip) for value in operands)
        bits = self.clip_bits(result) if is_clip else None
        if bits is not None and (result.error is not None or not is_rounded(result, bits)):
            assert result.frac_bits is not None
            self.rounded_clips[self.circuit.origin] = bits
            result = round_and_check(result, bits, result.frac_bits).replace(clips=result.clips)
        result.is_clip, result.bounded_by = is_clip, name
        return result

    def _operands(self, fields: ObjectReader, *counts: int) -> list[Value]:
        references = fields.items("args")
        if not references or (counts and len(references) not in counts):
            raise InvalidInput(f'"args" must have a length of {" or ".join(map(str, counts)) or "at least 1"}.')
        operands = []
        for reference in references:
            known = type(reference) is int and 0 <= reference < len(self.results)
            if not known or (operand := self.results[reference]) is None:
                raise InvalidInput('"args" must hold the numbers of earlier operations that give an array.')
            operands.append(operand)
        self.tables.check_keys(self._operation, operands)
        self.latest_operands = references
        return operands

    def _party(self, party: object) -> int:
        if type(party) is not int or not 1 <= party <= self.parties:
            named = f"there is no party {party}" if type(party) is int and abs(party) < 10**9 else "a party is a number"
            raise InvalidInput(f"{named}.", hint=f"parties are numbered from 1 to {self.parties}.")
        self.highest_party = max(self.highest_party, party)
        return party

    def _input_header(self, fields: ObjectReader) -> tuple[str, int]:
        name = fields.name()
        if name in self._entries:
            raise InvalidInput(f"there are two inputs named {quoted(name)}.", hint="give each its own name.")
        return name, self._party(fields.get("party"))

    def _input(self, fields: ObjectReader) -> Value:
        name, party = self._input_header(fields)
        spec = Input(name, party, fields.shape(), dtype_from_json(fields.get("dtype")), fields.flag("trusted_range"))
        input_wire, array = lower_input(self.circuit, spec)
        value = typed(array, spec.dtype)
        self._entries[name] = _EnteredArray(spec, input_wire)
        return value

    def _table(self, fields: ObjectReader) -> Value:
        """Return the table's `valid` bits, which "column" takes as its operand to identify the table."""
        name, party = self._input_header(fields)
        valid = self.tables.enter(name, party, fields)
        self._entries[name] = self.tables.entered[valid]
        return valid

    def _column(self, fields: ObjectReader) -> Value:
        (valid,) = self._operands(fields, 1)
        self._valid_bits[column := self.tables.column(valid, fields)] = valid
        return column

    def _output(self, fields: ObjectReader, op: str) -> None:
        operands = self._operands(fields, 1) if op == "output" else self._operands(fields)
        to = tuple(sorted(set(map(self._party, fields.items("to"))))) if "to" in fields else None
        self._outputs.add(op, fields, operands, to)

    def _load(self, fields: ObjectReader) -> Value:
        return self.load(_secret_name(fields), Layout(fields.shape(), dtype_from_json(fields.get("dtype"))))

    def _collection(self, fields: ObjectReader) -> Value:
        """Return the collection's `valid` bits, as for a table."""
        values, valid = secret_names(_secret_name(fields))
        shape = (fields.integer("max_rows", 1, MAX_ELEMENTS),)
        column = self.load(values, Layout(shape, dtype_from_json(fields.get("dtype"))))
        self.tables.add_stored(bits := self.load(valid, Layout(shape, Bit)), COLUMN, column)
        return bits

    def _store(self, fields: ObjectReader) -> None:
        name, (value,) = _secret_name(fields), self._operands(fields, 1)
        if name in self.stores:
            raise InvalidInput(f"the secret {quoted(name)} is stored twice.", hint="store only its last value.")
        if fields.flag("replace"):
            self.replaces.add(name)
        value = round_to_type(value)
        self.stores[name] = Layout(value.shape, dtype_of(value))
        _check_secret_limits(self.stores, "stored")
        self._stored.append(StoredWire(name, value.numerator.wire.as_secret()))
        self._undefined_stores = undefined.union(self._undefined_stores, undefined.any_null(value.undefined))

    def _constant(self, fields: ObjectReader) -> Value:
        shape, values = fields.shape(), fields.wide_integers("values")
        if len(values) != size_of(shape):
            raise InvalidInput(f'"values" must have {size_of(shape):,} items.')
        denominator = fields.wide_integer("denominator") if "denominator" in fields else 1
        if denominator < 1:
            raise InvalidInput('"denominator" must be positive.')
        return from_integers(constant(self.circuit, values, shape, denominator))

    def _random(self, fields: ObjectReader) -> Value:
        shape = fields.shape()
        return from_integers(Array(self.circuit.source("random", size_of(shape)), shape, modular=True))

    def _random_bits(self, fields: ObjectReader) -> Value:
        shape = fields.shape()
        return from_integers(Array(self.circuit.source("bit", size_of(shape)), shape, 0, 1))


def _secret_name(fields: ObjectReader) -> str:
    if not re.fullmatch(NAME_PATTERN, name := fields.name()):
        hint = "use up to 128 letters, digits and . _ -, starting with a letter or digit."
        raise InvalidInput(f"{quoted(name)} cannot be the name of a stored secret.", hint=hint)
    return name


def _check_secret_limits(secrets: dict[str, Layout], verb: str) -> None:
    check_limit(len(secrets), MAX_SECRETS_USED, f"{verb} secrets")
    check_limit(sum(size_of(layout.shape) for layout in secrets.values()), MAX_SECRET_ELEMENTS, f"{verb} elements")


_SOURCES_AND_SINKS: dict[str, Callable[[Lowering, ObjectReader], Value | None]] = {
    "input": Lowering._input,
    "table": Lowering._table,
    "column": Lowering._column,
    **{op: partial(Lowering._output, op=op) for op in OUTPUT_OPERATIONS},
    "load": Lowering._load,
    "store": Lowering._store,
    "collection": Lowering._collection,
    "constant": Lowering._constant,
    "random": Lowering._random,
    "random_bits": Lowering._random_bits,
}
OPERATIONS = (*SIMPLE, *_SOURCES_AND_SINKS, *PARAMETERISED, *ON_ROWS)
