"""The options for a program's inputs and outputs. An `--input` value is a number, JSON, or @FILE[:COLUMN,…]."""

import csv
import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli.options import parse_assignments
from triplemint.cli.output import printable, results
from triplemint.cli.records_table import print_records
from triplemint.client import JsonObject
from triplemint.common.errors import InvalidInput, quoted
from triplemint.files import check_output_path, read_input
from triplemint.online.io.display import output_lines
from triplemint.online.io.results import Outputs
from triplemint.online.io.specs import Structure
from triplemint.online.program import Program

_PANEL = "Files (write INPUT=VALUE to set an option for one input only)"

Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="NAME=VALUE",
        help="A number, a JSON array, or @FILE[:COLUMN,…] (CSV, TSV, xlsx, JSON, JSON Lines, Parquet, npy).",
    ),
]
OutputFile = Annotated[
    Path | None, typer.Option("--output", metavar="FILE", help="Write the outputs to a .json, .csv or .tsv file.")
]
DecimalMark = Annotated[
    list[str] | None,
    typer.Option(
        "--decimal", metavar="point|comma", help="The decimal mark, if the file is ambiguous.", rich_help_panel=_PANEL
    ),
]
Separator = Annotated[
    list[str] | None,
    typer.Option("--separator", metavar="CHARACTER|tab", help="The separator between cells.", rich_help_panel=_PANEL),
]
Sheet = Annotated[
    list[str] | None,
    typer.Option("--sheet", metavar="NAME", help="The sheet to read from a workbook.", rich_help_panel=_PANEL),
]


@dataclass(frozen=True)
class InputOptions:
    inputs: list[str] | None
    decimal: list[str] | None
    separator: list[str] | None
    sheet: list[str] | None

    def check_output(self, output: Path | None) -> None:
        """Refuse an --output file that cannot be written, or that would overwrite an input file."""
        if output is None:
            return
        check_output_path(output)
        for name, text in parse_assignments("--input", self.inputs).items():
            path = _split_file_and_columns(text[1:])[0] if text.startswith("@") else None
            if path and output.exists() and os.path.realpath(path) == os.path.realpath(output):
                raise InvalidInput(f"--output would replace the file of input {quoted(name)}.", hint="rename one.")

    def read(self, program: Program) -> dict[str, object]:
        texts = parse_assignments("--input", self.inputs)
        options = {key: _option_by_input(key, getattr(self, key), texts) for key in ("decimal", "separator", "sheet")}
        values: dict[str, object] = {}
        for name, text in texts.items():
            if text.startswith("@"):
                chosen = {key: settings.get(name, settings.get(None)) for key, settings in options.items()}
                path, columns = _split_file_and_columns(text[1:])
                values[name] = read_input(program, name, path, columns, **chosen)
            else:
                values[name] = _parse_literal(name, text)
        return values


def _option_by_input(option: str, texts: list[str] | None, inputs: Collection[str]) -> dict[str | None, str]:
    """Return the option's value for each input that has its own. The value for all other inputs is under None."""
    settings: dict[str | None, str] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        key, value = (name, value) if equals and name in inputs else (None, text)
        if settings.setdefault(key, value) != value:
            raise InvalidInput(f"--{option} was given twice.", hint=f"give it once, or write --{option} INPUT=VALUE.")
    return settings


def _split_file_and_columns(text: str) -> tuple[Path, list[str]]:
    """Split FILE:COLUMN,…. Both parts may contain colons, so the file is the longest prefix that exists."""
    # The shell leaves a ~ alone when it follows an @.
    text = os.path.expanduser(text)  # noqa: PTH111
    ends = [len(text), *(index for index in reversed(range(len(text))) if text[index] == ":")]
    end = next((end for end in ends if os.path.lexists(text[:end])), ends[-1])
    columns = next(csv.reader([" ".join(text[end + 1 :].splitlines())], skipinitialspace=True))
    return Path(text[:end]), columns


def _parse_literal(name: str, text: str) -> object:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        hint = "give a number such as 1234.5, a JSON array such as [1,2,3], or @FILE."
        if os.path.lexists(_split_file_and_columns(text)[0]) and text:
            hint = f"to read a file, put @ before its name: --input {name}=@FILE."
        raise InvalidInput(f"the value of input {quoted(name)} cannot be read.", hint=hint) from None


def outputs_of(computation: JsonObject) -> Outputs:
    """Return a computation's outputs with what its record says about them, so that no program is needed."""
    structures = {name: Structure(**fields) for name, fields in computation.get("structures", {}).items()}
    return Outputs(computation["outputs"] or {}, computation["fraction_bits"], structures)


def print_outputs(outputs: Outputs) -> None:
    """Print records as a table between empty lines, an object as a line for each field, and an array as one line."""
    after_table = False
    for position, (name, value) in enumerate(outputs.items()):
        structure = outputs.structures.get(name)
        is_table = structure is not None and isinstance(value, list)
        if position and (is_table or after_table):
            results.print()
        if structure and is_table:
            print_records(results, name, value, structure)
        else:
            results.print(printable("\n".join(output_lines(name, value, outputs.fraction_bits.get(name), structure))))
        after_table = is_table
