"""Convert a program's inputs and outputs between JSON or Python and the field. No error message quotes a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from triplemint.common.algebra.field import Vector, signed
from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.compiler.inputs import encode_input
from triplemint.online.compiler.real.undefined import NULL
from triplemint.online.compiler.stored_types import Layout
from triplemint.online.compiler.tables.columns import Cells, OrderedTable
from triplemint.online.compiler.tables.encoding import OwnInputs, PlainTable, TableLayout
from triplemint.online.io.decimals import number_to_json
from triplemint.online.io.display import fraction_bits_of
from triplemint.online.io.parse_input import cells_to_json, read_array, read_table
from triplemint.online.io.results import Outputs, Records, structures_of
from triplemint.online.io.shapes import Shape
from triplemint.online.io.specs import Input, Output, Structure, TableInput
from triplemint.online.program import Program


@dataclass(frozen=True)
class Inputs:
    """Inputs by name, encoded as the vectors that their owners secret-share, unless that depends on the run."""

    encoded: OwnInputs = field(repr=False)


def read_inputs(program: Program, party: int | None, given: Mapping[str, object]) -> Inputs:
    """Validate and encode one party's inputs, or every party's if `party` is None."""
    encoded: dict[str, Vector | PlainTable] = {}
    for spec in _expected(program, party, given):
        if isinstance(spec, TableInput):
            cells = _cells(spec, given[spec.name])
            encoded[spec.name] = (
                PlainTable(cells) if isinstance(spec, OrderedTable) else TableLayout(spec).encode(cells)
            )
        else:
            encoded[spec.name] = encode_input(spec, read_array(spec, given[spec.name]))
    return Inputs(encoded)


def inputs_to_json(program: Program, party: int, given: Mapping[str, object]) -> dict[str, Any]:
    """Validate inputs, and return JSON from which the engine reads exactly what `read_inputs` would read here."""
    documents = {}
    for spec in _expected(program, party, given):
        if isinstance(spec, TableInput):
            columns = _cells(spec, given[spec.name])
            documents[spec.name] = {name: cells_to_json(cells, spec.columns[name]) for name, cells in columns.items()}
        else:
            documents[spec.name] = _nested(cells_to_json(read_array(spec, given[spec.name]), spec.dtype), spec.shape)
    return documents


def _cells(spec: TableInput, given: object) -> Cells:
    cells = read_table(spec, given)
    if isinstance(spec, OrderedTable):
        spec.require_unique(cells)
    return cells


def outputs_to_json(program: Program, values: Mapping[str, Vector]) -> dict[str, Any]:
    return arrays_to_json(program.outputs, values)


def outputs_from_json(program: Program, outputs: Mapping[str, Any]) -> dict[str, Any]:
    return arrays_from_json(program.outputs, outputs)


def arrays_to_json(specs: Mapping[str, Output | Layout], values: Mapping[str, Vector]) -> dict[str, Any]:
    """Decode opened vectors as JSON: nested lists, a list of records, or an object."""
    fraction_bits, structures = fraction_bits_of(specs), structures_of(specs)
    documents = {}
    for name, value in values.items():
        if name not in structures:
            documents[name] = _array_to_json(signed(value), specs[name].shape, fraction_bits.get(name))
        elif structures[name].kind == "records":
            documents[name] = _records_to_json(structures[name], signed(value))
        else:
            documents[name] = _object_to_json(structures[name], signed(value))
    return documents


def arrays_from_json(specs: Mapping[str, Output | Layout], documents: Mapping[str, Any]) -> dict[str, Any]:
    """Decode integers as `int`, null as None, and fixed point as `float`, or `Fraction` if a float loses bits."""
    fraction_bits, structures = fraction_bits_of(specs), structures_of(specs)
    values = {}
    for name, document in documents.items():
        if name not in structures or document is None:
            values[name] = _array_from_json(document, fraction_bits.get(name))
        elif structures[name].kind == "records":
            values[name] = Records((_members_from_json(structures[name], row) for row in document), structures[name])
        else:
            values[name] = _members_from_json(structures[name], document)
    return Outputs(values, fraction_bits, structures)


def _array_to_json(numbers: Sequence[int], shape: Shape, fraction_bits: int | None) -> Any:
    return _nested([None if number == NULL else number_to_json(number, fraction_bits) for number in numbers], shape)


def _records_to_json(structure: Structure, numbers: Sequence[int]) -> list[dict[str, Any]] | None:
    """Return the real rows. A count or a label's position that is out of range, as `NULL` is, gives None."""
    count = numbers[-1] if structure.counted else structure.rows
    if not 0 <= count <= structure.rows:
        return None
    rows = [list(numbers[row : structure.rows * len(structure.members) : structure.rows]) for row in range(count)]
    if structure.unordered:
        rows.sort()
    columns = {}
    for position, member in enumerate(structure.members):
        cells = [row[position] for row in rows]
        if member.labels:
            columns[member.name] = list(map(dict(enumerate(member.labels)).get, cells))
        else:
            columns[member.name] = _array_to_json(cells, (count,), member.fraction_bits)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _object_to_json(structure: Structure, numbers: Sequence[int]) -> dict[str, Any]:
    fields, rest = {}, iter(numbers)
    for member in structure.members:
        fields[member.name] = _array_to_json(list(islice(rest, prod(member.shape))), member.shape, member.fraction_bits)
    # Python, the screen and files show a field that is not a member as it stands.
    return fields | ({"pvalue": structure.pvalue.apply(fields)} if structure.pvalue else {})


def _array_from_json(value: Any, fraction_bits: int | None) -> Any:
    if isinstance(value, list):
        return [_array_from_json(item, fraction_bits) for item in value]
    if value is None:
        return None
    if fraction_bits is None:
        return int(value)
    return Fraction(value) if isinstance(value, str) else float(value)


def _members_from_json(structure: Structure, document: Mapping[str, Any]) -> dict[str, Any]:
    """Decode one record or object. Labels, and fields that are not members, stay as they are."""
    numeric = (member for member in structure.members if not member.labels)
    return {**document, **{m.name: _array_from_json(document[m.name], m.fraction_bits) for m in numeric}}


def _nested(values: list[Any], shape: Shape) -> Any:
    return np.array(values, dtype=object).reshape(shape).tolist()


def _expected(program: Program, party: int | None, given: Mapping[str, object]) -> list[Input | TableInput]:
    """Return the party's inputs, after checking that `given` names exactly those."""
    if not isinstance(given, Mapping):
        raise InvalidInput("the inputs must be given by name.", hint='write inputs={"x": …}.')
    own = {name: spec for name, spec in program.inputs.items() if party in (None, spec.party)}
    for name in given:
        if name not in program.inputs:
            raise InvalidInput(f"the program has no input {quoted(name)}.", hint=suggestion(name, own))
        if name not in own:
            raise InvalidInput(f"input {quoted(name)} is party {program.inputs[name].party}'s.", hint="leave it out.")
    for name, spec in own.items():
        if name not in given:
            raise InvalidInput(
                f"party {spec.party}'s input {quoted(name)} is missing.",
                hint=f"pass --input {name}=VALUE, or from Python inputs={{{quoted(name)}: …}}.",
            )
    return list(own.values())
