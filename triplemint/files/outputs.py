"""Writes a computation's outputs to a JSON, CSV or TSV file."""

import csv
import io
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.io.decimals import decimal_text, exact
from triplemint.online.io.display import column_names, number_text
from triplemint.online.io.results import Outputs, Records
from triplemint.online.io.specs import Structure

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@")


def check_output_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `write_outputs` would refuse, before a run spends its stock. This writes nothing."""
    target = Path(path)
    if target.suffix.lower() not in (".json", *_SEPARATORS):
        raise InvalidInput(f"the format of {target} is not known.", hint="end its name with .json, .csv or .tsv.")
    hint = "choose a file in a folder that exists and that you may write to."
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InvalidInput(f"cannot write {target}: it is not a file that may be replaced.", hint=hint)
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except OSError as problem:
        raise InvalidInput(f"cannot write {target}: {problem.strerror}.", hint=hint) from None


def write_outputs(path: str | os.PathLike[str], outputs: Mapping[str, Any]) -> None:
    """Write the outputs atomically, to a file that only its owner can read. The suffix selects the format.

    JSON has the exact values. CSV has the shortest decimals, if `outputs` is the dict that a run returned.
    """
    check_output_path(path)
    separator = _SEPARATORS.get(Path(path).suffix.lower())
    text = _delimited(outputs, separator) if separator else json.dumps(outputs, default=_to_json) + "\n"
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".triplemint-") as folder:
        partial = Path(folder, "outputs")
        partial.touch(0o600)
        # Excel takes a CSV file for UTF-8 only if it opens with a byte-order mark.
        partial.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))
        partial.replace(target)


def _delimited(outputs: Mapping[str, Any], separator: str) -> str:
    """Format each array as a column, with its first axis as the rows. A matrix becomes several columns."""
    columns: list[list[str]] = []
    for name, value, fraction_bits in _arrays(outputs if isinstance(outputs, Outputs) else Outputs(outputs, {})):
        array = np.atleast_1d(np.array(value, dtype=object))
        for index in np.ndindex(array.shape[1:]):
            cells = (_cell(cell, fraction_bits) for cell in array[:, *index])
            columns.append([_as_text(name) + "".join(f"[{k}]" for k in index), *cells])
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(zip_longest(*columns, fillvalue=""))
    return text.getvalue()


def _arrays(outputs: Outputs) -> Iterator[tuple[str, Any, int | None]]:
    """Yield the header, value and fraction bits of each array, column of records, and field of an object.

    The last two are headed `output.name`, unless there is only one such output and no other output has their names.
    """
    structures = outputs.structures | {name: v.structure for name, v in outputs.items() if isinstance(v, Records)}
    split = {name: found for name, value in outputs.items() if (found := _members(value, structures.get(name)))}
    for name, value in outputs.items():
        if name not in split:
            yield name, value, outputs.fraction_bits.get(name)
            continue
        bits = structure.fraction_bits if (structure := structures.get(name)) else {}
        prefix = f"{name}." if len(split) > 1 or split[name].keys() & (outputs.keys() - {name}) else ""
        yield from ((f"{prefix}{key}", array, bits.get(key)) for key, array in split[name].items())


def _members(value: Any, structure: Structure | None) -> Mapping[str, Any]:
    """Return the columns of records or the fields of an object. An array has none."""
    if isinstance(value, Mapping):
        return value
    # Records that are null as a whole become one row of empty cells, which tells them from an empty table.
    records = [{}] if value is None else value
    if isinstance(records, list) and all(isinstance(record, Mapping) for record in records):
        return {name: [record.get(name) for record in records] for name in column_names(records, structure)}
    return {}


def _cell(value: Any, fraction_bits: int | None) -> str:
    text = "" if value is None else number_text(value, fraction_bits)
    return _as_text(text) if isinstance(value, str) and exact(text) is None else text


def _as_text(text: str) -> str:
    """A spreadsheet would run a name or label such as "=A1" as a formula. After an apostrophe it stays text."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _to_json(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Fraction) and value.denominator.bit_count() == 1:
        return decimal_text(value.numerator, value.denominator.bit_length() - 1)
    raise TypeError(f"{type(value).__name__} is not an output")
