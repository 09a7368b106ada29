"""Lower the operations that reveal something: an array, records, or an object. Each opens one wire."""

import operator
from collections.abc import Sequence
from itertools import accumulate

from pydantic import ValidationError

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.real.approximation import output_wire
from triplemint.online.compiler.real.value import Value, dtype_of, result_frac_bits
from triplemint.online.compiler.schedule import OutputWire
from triplemint.online.compiler.stored_types import UNDEFINED_STORE
from triplemint.online.io.dtypes import Category, Field
from triplemint.online.io.json_fields import ObjectReader, is_name
from triplemint.online.io.limits import MAX_COLUMNS, MAX_EMPTY_LISTS, MAX_LABEL_BYTES, MAX_NAME, check_limit
from triplemint.online.io.shapes import size_of
from triplemint.online.io.specs import Member, Output, Structure

OUTPUT_OPERATIONS = ("output", "output_records", "output_object")


class OutputLowering:
    """The outputs of one pass over a program."""

    def __init__(self, circuit: Circuit) -> None:
        self.specs: dict[str, Output] = {}
        self.wires: list[OutputWire] = []
        self._circuit = circuit
        self._empty_lists = 0
        self._text_bytes = 0

    def add(self, op: str, fields: ObjectReader, operands: Sequence[Value], to: tuple[int, ...] | None) -> None:
        """Lower one of `OUTPUT_OPERATIONS`. The caller must have read and checked its "args" and "to"."""
        name = fields.name()
        if name in self.specs or name == UNDEFINED_STORE:
            raise InvalidInput(f"there are two outputs named {quoted(name)}.", hint="give each its own name.")
        if to == ():
            raise InvalidInput(f"output {quoted(name)} is for nobody.", hint='name a party, or leave "to" out.')
        if op == "output":
            wire = self._wire(operands[0])
            spec = Output(name, to, operands[0].shape, dtype_of(operands[0]))
        else:
            structure = (_records if op == "output_records" else _object)(fields, operands)
            self._text_bytes += structure.text_bytes
            check_limit(self._text_bytes, MAX_LABEL_BYTES, "bytes for the names and labels in the rows of its outputs")
            spec = Output(name, to, (size_of((structure.size,)),), Field, structure)
            wire = self._circuit.join([self._wire(value) for value in operands])
        self.specs[name] = spec
        self.wires.append(OutputWire(name, to, wire.as_secret(), self._circuit.origin))

    def _wire(self, value: Value) -> Wire:
        if 0 in value.shape:
            # An array of shape (n, 0) has no elements for the other limits to count, but its JSON has n lists.
            self._empty_lists += sum(accumulate(value.shape, operator.mul, initial=1))
            check_limit(self._empty_lists, MAX_EMPTY_LISTS, "lists in its outputs that have no elements")
        return value.cached("output", lambda: output_wire(value))


def _records(fields: ObjectReader, operands: Sequence[Value]) -> Structure:
    counted, documents = fields.flag("counted"), fields.items("columns")
    check_limit(len(documents), MAX_COLUMNS, "columns in one output")
    if not documents or len(operands) != len(documents) + counted:
        raise InvalidInput('"args" must have an array for each of one or more "columns", and then any count.')
    if counted and (operands[-1].shape or not _is_whole(operands[-1])):
        raise InvalidInput("the count of rows must be one whole number.")
    members = [_column(document, value) for document, value in zip(documents, operands, strict=False)]
    for member in members:
        if len(member.shape) != 1 or member.shape != members[0].shape:
            raise InvalidInput(
                f"the column {quoted(member.name)} has the shape {member.shape}.",
                hint="make every column a vector, all of one length.",
            )
    return Structure(
        kind="records", members=_distinct(members, "columns"), counted=counted, unordered=fields.flag("unordered")
    )


def _column(document: object, value: Value) -> Member:
    column = ObjectReader(document, "a column")
    name = column.name()
    labels = Category(column.items("labels")).labels if "labels" in column else None
    column.finish()
    if labels and not _is_whole(value):
        raise InvalidInput(f"the column {quoted(name)} has labels, so it must hold whole numbers.")
    return Member(name=name, shape=value.shape, fraction_bits=result_frac_bits(value), labels=labels)


def _object(fields: ObjectReader, operands: Sequence[Value]) -> Structure:
    names = fields.items("fields")
    check_limit(len(names), MAX_COLUMNS, "fields in one output")
    if len(names) != len(operands):
        raise InvalidInput('"args" must have an array for each of the "fields".')
    if not all(map(is_name, names)):
        raise InvalidInput(f"the name of a field must be a text of 1 to {MAX_NAME} printable characters.")
    members = [
        Member(name=name, shape=value.shape, fraction_bits=result_frac_bits(value))
        for name, value in zip(names, operands, strict=True)
    ]
    distinct, rule = _distinct(members, "fields"), fields.get("pvalue") if "pvalue" in fields else None
    try:
        return Structure(kind="object", members=distinct, pvalue=rule)
    except ValidationError:
        raise InvalidInput('"pvalue" must name a distribution, and "fields" must have what it needs.') from None


def _is_whole(value: Value) -> bool:
    return value.is_integer and not value.modular


def _distinct(members: Sequence[Member], what: str) -> tuple[Member, ...]:
    seen = set()
    for member in members:
        if member.name in seen:
            raise InvalidInput(f"there are two {what} named {quoted(member.name)}.", hint="give each its own name.")
        seen.add(member.name)
    return tuple(members)
