"""Handles the collections that a program reads when there is no cluster: their cost, and their rows in a simulation."""

from collections.abc import Mapping

from pydantic import ValidationError

from triplemint.common.errors import InvalidInput, explain, quoted
from triplemint.common.stock import Kind, StockSpec
from triplemint.online.collections.terms import Terms
from triplemint.online.compiler.collection_inputs import COLUMN, secret_names
from triplemint.online.io import containers
from triplemint.online.io.dtypes import dtype_to_json
from triplemint.online.io.parse_input import read_array
from triplemint.online.io.specs import Input, TableInput
from triplemint.online.program import Program


def collection_needs(program: Program, stock_spec: StockSpec) -> dict[str, dict[Kind, int]]:
    """Return the stock that closing each collection takes if it is full. Opening one takes none."""
    needs = {}
    no_randoms: dict[Kind, int] = {"random": 0}
    for name, spec in program.collections.items():
        try:
            terms = Terms(**stock_spec.model_dump(), max_rows=spec.max_rows, dtype=dtype_to_json(spec.columns[COLUMN]))
        except ValidationError as problems:
            detail = f"the collection {quoted(name)} is invalid: {explain(problems.errors())}"
            raise InvalidInput(detail, hint="see docs/guide/collections.md.") from None
        needs[name] = no_randoms | terms.closing_needs(terms.max_rows)
    return needs


def simulated_secrets(program: Program, spec: TableInput, inputs: Mapping[str, object]) -> dict[str, object]:
    """Return the two secrets of a collection, from a list with None for each empty row or from a file's table."""
    given = inputs.get(spec.name)
    rows = containers.items(given.get(COLUMN) if isinstance(given, Mapping) else given)
    if rows is None or len(rows) > spec.max_rows:
        raise InvalidInput(
            f"a simulation needs the rows of the collection {quoted(spec.name)}, as a list of up to {spec.max_rows:,}.",
            hint=f"pass --input '{spec.name}=[…]' with null for an empty row, or --input {spec.name}=@FILE:COLUMN.",
        )
    padded = [*rows, *[None] * (spec.max_rows - len(rows))]
    values, (values_name, valid_name) = [0 if row is None else row for row in padded], secret_names(spec.name)
    read_array(Input(spec.name, 0, (spec.max_rows,), program.loads[values_name].dtype), values)
    return {values_name: values, valid_name: [int(row is not None) for row in padded]}
