"""Parse untrusted JSON. Its size and depth are checked first, and text that parsers could disagree on is refused."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, TooLarge

MAX_NESTING = 64
MAX_VALUES = 10_000_000
MAX_CONTAINERS = 4_000_000

# The parser holds the GIL until it calls Python code. From this length on, it is made to call some for each number.
_LONG = 1 << 20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE_PAIR = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]")


class _RepeatedKey(Exception):
    pass


def read_json(data: bytes | str, what: str, hint: str, fraction: Callable[[str], Any] = float) -> Any:
    """Parse `data`, using `fraction` for numbers that are not integers. Errors name `what` and never quote the text."""
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        check_structure(text, what)
        if _SURROGATE.search(text) and _SURROGATE.search(_SURROGATE_PAIR.sub("", text.replace("\\\\", "__"))):
            raise InvalidInput(f"{what} has half of a surrogate pair, which is no character.", hint=hint)
        return _decoder(fraction, len(text) >= _LONG).decode(text)
    except _RepeatedKey:
        raise InvalidInput(f"{what} has the same key twice in one object.", hint="keep one.") from None
    except (ValueError, ArithmeticError):
        detail = f"{what} is not valid JSON in UTF-8 (UTF-16 is not read), or has a number that is far too long."
        raise InvalidInput(detail, hint=hint) from None


def check_structure(text: str, what: str) -> None:
    """Limit the nesting and the number of values before parsing, which can take 100 bytes of memory for each."""
    if len(text) <= MAX_VALUES and text.count("[") + text.count("{") <= MAX_NESTING:
        return
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    depth = containers = commas = 0
    quoted = False
    for start in range(0, len(marks), _LONG):
        part = marks[start : start + _LONG]
        inside = np.logical_xor.accumulate(part == ord('"')) ^ quoted
        part, quoted = part[~inside], inside[-1]
        steps = _DEPTH_CHANGE[part]
        if depth + steps.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
            hint = f"nest lists and objects at most {MAX_NESTING} deep."
            raise InvalidInput(f"{what} is nested too deeply.", hint=hint)
        depth += int(steps.sum())
        containers += int(np.count_nonzero(steps > 0))
        commas += int(np.count_nonzero(part == ord(",")))
        if commas >= MAX_VALUES or containers > MAX_CONTAINERS:
            raise TooLarge(
                f"{what} has more than {MAX_VALUES:,} values, or {MAX_CONTAINERS:,} lists and objects.",
                hint="split the data into smaller requests.",
            )


@cache
def _decoder(fraction: Callable[[str], Any], release_gil: bool) -> json.JSONDecoder:
    if release_gil:
        return json.JSONDecoder(
            object_pairs_hook=_unique, parse_float=lambda n: fraction(n), parse_int=lambda n: int(n)
        )
    return json.JSONDecoder(object_pairs_hook=_unique, parse_float=fraction)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise _RepeatedKey
    return entries
