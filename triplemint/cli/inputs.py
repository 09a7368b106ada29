"""The values of `--input NAME=VALUE`: a number, a JSON array, or @FILE."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np

from triplemint.cli.options import assignments
from triplemint.common.errors import InvalidInput


def read_input_options(texts: list[str] | None) -> dict[str, object]:
    return {name: _value(name, text) for name, text in assignments("--input", texts).items()}


def _value(name: str, text: str) -> object:
    path = Path(text[1:])
    try:
        if not text.startswith("@"):
            return json.loads(text, parse_float=Decimal)
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        return json.loads(path.read_bytes(), parse_float=Decimal)
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint="check the path.") from None
    except (ValueError, EOFError, RecursionError):
        hint = "give a number, a JSON array such as [1,2,3], or @FILE with a .json or .npy file."
        raise InvalidInput(f'the value of input "{name}" cannot be read.', hint=hint) from None
