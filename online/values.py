"""A party's inputs and outputs, between JSON or Python and the field. No message here quotes a value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Vector, signed, vector
from triplemint.online.compiler.arrays import Shape
from triplemint.online.document import integer_to_json, quoted, suggestion
from triplemint.online.program import Program


@dataclass(frozen=True)
class Inputs:
    """One party's inputs, as the vectors that it enters."""

    entered: Mapping[str, Vector] = field(repr=False)


def read_inputs(program: Program, party: int, given: Mapping[str, object]) -> Inputs:
    return Inputs({name: vector(values) for name, values in _read(program, party, given).items()})


def inputs_to_json(program: Program, party: int, given: Mapping[str, object]) -> dict[str, Any]:
    return {
        name: _nested(list(map(integer_to_json, values)), program.inputs[name].shape)
        for name, values in _read(program, party, given).items()
    }


def outputs_to_json(program: Program, values: Mapping[str, Vector]) -> dict[str, Any]:
    return {
        name: _nested(list(map(integer_to_json, signed(value))), program.outputs[name].shape)
        for name, value in values.items()
    }


def outputs_from_json(program: Program, outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _nested(list(map(int, np.array(value, dtype=object).ravel())), program.outputs[name].shape)
        for name, value in outputs.items()
    }


def _nested(values: list[Any], shape: Shape) -> Any:
    return np.array(values, dtype=object).reshape(shape).tolist()


def _read(program: Program, party: int, given: Mapping[str, object]) -> dict[str, list[int]]:
    own = [name for name, spec in program.inputs.items() if spec.party == party]
    for name in given:
        if name not in program.inputs:
            raise InvalidInput(f"the program has no input {quoted(name)}.", hint=suggestion(name, own))
        if name not in own:
            raise InvalidInput(f"input {quoted(name)} is party {program.inputs[name].party}'s.", hint="leave it out.")
    result = {}
    for name in own:
        if name not in given:
            raise InvalidInput(f"input {quoted(name)} is missing.", hint=f"pass --input {name}=VALUE.")
        array = np.array(given[name], dtype=object)
        if array.shape != program.inputs[name].shape:
            raise InvalidInput(f"input {quoted(name)} must have the shape {program.inputs[name].shape}.")
        values = array.ravel().tolist()
        for value in values:
            if not isinstance(value, int | np.integer) and not (
                isinstance(value, str) and re.fullmatch("-?[0-9]{1,100}", value)
            ):
                raise InvalidInput(f"input {quoted(name)} must hold whole numbers.")
        result[name] = list(map(int, values))
    return result
