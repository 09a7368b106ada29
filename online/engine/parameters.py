"""Explains a program mismatch by naming the parameter that differs.

Parties agree on the compiled program alone. They also exchange a summary of the parameters that they compiled it with:
each name, and a short digest of its value. A peer's summary is untrusted input, and is only ever used in an error.
"""

import contextlib
import json
import re
import struct
from collections.abc import Mapping

from triplemint.common.errors import quoted
from triplemint.common.mpc.hashing import digest

MAX_PARAMS_COMPARED = 16
MAX_PARAM_TEXT = 128
_NAME_BYTES, _VALUE_BYTES = 28, 4
_ENTRY = struct.Struct(f"{_NAME_BYTES}s{_VALUE_BYTES}s")
_UNKNOWN = b"\xff" * (MAX_PARAMS_COMPARED * _ENTRY.size)


def as_texts(params: Mapping[str, object]) -> dict[str, str] | None:
    """Return the parameters as text, which is the same whether a value came from the command line or from Python."""

    def text(value: object) -> str:
        if isinstance(value, str):
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(value)
        whole = ascii(value.tolist() if hasattr(value, "tolist") else value)
        return whole if len(whole) <= 64 else f"{whole[:48]}...{digest('parameter-text', whole).hex()[:8]}"

    if len(params) > MAX_PARAMS_COMPARED:
        return None
    return {name[:MAX_PARAM_TEXT]: text(value) for name, value in params.items()}


def summary(params: Mapping[str, str] | None) -> bytes:
    """Return a summary of fixed length. `params` is None for a program that was submitted without them."""
    if params is None:
        return _UNKNOWN
    entries = (_ENTRY.pack(name.encode(), digest("parameter", name, value)) for name, value in params.items())
    return b"".join(entries).ljust(len(_UNKNOWN), b"\0")


def difference(params: Mapping[str, str] | None, peer: int, theirs: bytes) -> str:
    """Return a sentence on how a peer's parameters differ from this party's, or "" if that is not known."""
    if params is None or _UNKNOWN in (mine := summary(params), theirs):
        return ""
    own, other = ({entry for entry in _ENTRY.iter_unpack(data) if any(entry[0])} for data in (mine, theirs))
    if own == other:
        return f"Party {peer} gave the same parameters, so compare your program files and triplemint versions."
    own_names, other_names = {name for name, _ in own}, {name for name, _ in other}
    clauses = [
        f"this party gave --param {quoted(f'{name}={value}')}, and party {peer} "
        + ("gave another value" if entry[0] in other_names else "left it out")
        for (name, value), entry in zip(params.items(), _ENTRY.iter_unpack(mine), strict=False)
        if entry not in other
    ]
    for padded in sorted(other_names - own_names):
        name = re.sub(r"\W", "?", padded.rstrip(b"\0").decode(errors="replace"))
        clauses.append(f"party {peer} gave --param {name}, and this party left it out")
    return f"The parameters differ: {'; '.join(clauses)}."
