"""The values of `--input NAME=VALUE`: a number, JSON, or @FILE[:COLUMN,…]; and the options that go with files."""

import csv
import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli.options import assignments
from triplemint.common.errors import InvalidInput
from triplemint.files import check_output_path, read_input
from triplemint.online.document import quoted
from triplemint.online.program import Program

_FILES = "Files (write INPUT=VALUE to set an option for one input only)"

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
        "--decimal", metavar="point|comma", help="The decimal mark, if it is in doubt.", rich_help_panel=_FILES
    ),
]
Separator = Annotated[
    list[str] | None,
    typer.Option("--separator", metavar="CHARACTER|tab", help="What separates the cells.", rich_help_panel=_FILES),
]
Sheet = Annotated[
    list[str] | None, typer.Option("--sheet", metavar="NAME", help="The workbook's sheet.", rich_help_panel=_FILES)
]


@dataclass(frozen=True)
class InputOptions:
    inputs: list[str] | None
    decimal: list[str] | None
    separator: list[str] | None
    sheet: list[str] | None

    def check_output(self, output: Path | None) -> None:
        if output is None:
            return
        check_output_path(output)
        for name, text in assignments("--input", self.inputs).items():
            path = _file_and_columns(text[1:])[0] if text.startswith("@") else None
            if path and output.exists() and os.path.realpath(path) == os.path.realpath(output):
                raise InvalidInput(f"--output would replace the file of input {quoted(name)}.", hint="name another.")

    def read(self, program: Program) -> dict[str, object]:
        texts = assignments("--input", self.inputs)
        options = {key: _by_input(key, getattr(self, key), texts) for key in ("decimal", "separator", "sheet")}
        values: dict[str, object] = {}
        for name, text in texts.items():
            if text.startswith("@"):
                chosen = {key: settings.get(name, settings.get(None)) for key, settings in options.items()}
                path, columns = _file_and_columns(text[1:])
                values[name] = read_input(program, name, path, columns, **chosen)
            else:
                values[name] = _literal(name, text)
        return values


def _by_input(option: str, texts: list[str] | None, inputs: Collection[str]) -> dict[str | None, str]:
    """The option's value for each input that has its own, and under None for the rest."""
    settings: dict[str | None, str] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        key, value = (name, value) if equals and name in inputs else (None, text)
        if settings.setdefault(key, value) != value:
            raise InvalidInput(f"--{option} was given twice.", hint=f"give it once, or write --{option} INPUT=VALUE.")
    return settings


def _file_and_columns(text: str) -> tuple[Path, list[str]]:
    """Both a path and a header may hold a colon, so the file is the longest start of `text` that exists."""
    # The shell leaves a ~ alone when it follows an @.
    text = os.path.expanduser(text)  # noqa: PTH111
    ends = [len(text), *(index for index in reversed(range(len(text))) if text[index] == ":")]
    end = next((end for end in ends if os.path.lexists(text[:end])), ends[-1])
    columns = next(csv.reader([" ".join(text[end + 1 :].splitlines())], skipinitialspace=True))
    return Path(text[:end]), columns


def _literal(name: str, text: str) -> object:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        hint = "give a number such as 1234.5, a JSON array such as [1,2,3], or @FILE."
        if os.path.lexists(_file_and_columns(text)[0]) and text:
            hint = f"to read a file, put @ before its name: --input {name}=@FILE."
        raise InvalidInput(f"the value of input {quoted(name)} cannot be read.", hint=hint) from None
