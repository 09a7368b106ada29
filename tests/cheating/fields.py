"""Cutting a payload into fields by its looks, so that a new kind of message needs no description.

A field is a function from a way of altering it to the whole payload, altered so. `other` and `zero` are meant to pass
the decoder, and `garbage` is not.
"""

import contextlib
import json
import re
from functools import cache, partial, reduce
from operator import getitem
from typing import get_args

from triplemint.common.algebra.field import ELEMENT_BYTES, P, Vector, scalar
from triplemint.common.algebra.group import Points
from triplemint.common.stock import ProtocolName

WAYS = ("other", "zero", "garbage")


def fields(payload):
    """JSON has its leaves, and padded text is one field. Anything else is odd bytes, and then words of 32."""
    with contextlib.suppress(ValueError):
        if payload.startswith(b"{"):
            return _leaves(payload)
    if re.fullmatch(rb"[!-~]{8,} +", payload):
        end = len(payload.rstrip())
        return {"text": partial(_spliced, payload, end - 1, 1, lambda last: b"1" if last == b"0" else b"0")}
    odd = len(payload) % ELEMENT_BYTES
    found = {f"byte {k}": partial(_spliced, payload, k, 1, lambda old: bytes([(old[0] + 1) % 256])) for k in range(odd)}
    words = [payload[start : start + ELEMENT_BYTES] for start in range(odd, len(payload), ELEMENT_BYTES)]
    other = _next_point if all(map(_is_point, words)) else _next_word
    return found | numbers(payload, "word", ELEMENT_BYTES, other, odd)


def numbers(payload, name, width, other, start=0, stop=None):
    """Fields of one width. `other(old)` is a well-formed one that differs."""
    places = range(start, len(payload) if stop is None else stop, width)
    return {f"{name} {k}": partial(_spliced, payload, place, width, other) for k, place in enumerate(places)}


def _spliced(payload, start, width, other, way):
    new = other(payload[start : start + width]) if way == "other" else (b"\0" if way == "zero" else b"\xff") * width
    return payload[:start] + new + payload[start + width :]


def _is_point(word):
    try:
        return bool(Points.from_bytes(word))
    except ValueError:
        return False


@cache
def _generator():
    return Points.commit(scalar(1), Vector.zeros(1), Vector.zeros(1))


def _next_point(word):
    """A commitment to one more."""
    return (Points.from_bytes(word) + _generator()).to_bytes()


def _next_word(word):
    number = int.from_bytes(word, "little")
    if number < P:
        return scalar(number + 1).to_bytes()
    return _next_point(word) if _is_point(word) else (number ^ 1).to_bytes(ELEMENT_BYTES, "little")


def _leaves(payload):
    """Several documents may follow one another, each padded to its length."""
    found, text, start = {}, payload.decode("ascii"), 0
    while start < len(text):
        document, end = json.JSONDecoder().raw_decode(text, start)
        stop = len(text) - len(text[end:].lstrip())
        for path, part, alter in _walk(document, ()):
            name = " ".join(filter(None, [f"at {start}" * bool(start), ".".join(map(str, path)), part]))
            found[name] = partial(_rewritten, text, start, stop, path, alter)
        start = stop
    return found


def _rewritten(text, start, stop, path, alter, way):
    document = json.loads(text[start:stop])
    reduce(getitem, path[:-1], document)[path[-1]] = alter(way)
    new = json.dumps(document, separators=(",", ":"))
    return (text[:start] + new.ljust((stop - start) * text[start:stop].endswith(" ")) + text[stop:]).encode()


def _walk(value, path, sibling=None):
    if isinstance(value, str) and re.fullmatch(r"([0-9a-f]{2})+", value):
        for part, alter in fields(bytes.fromhex(value)).items():
            yield path, part, lambda way, alter=alter: alter(way).hex()
        return
    if path:
        yield path, "", {"other": _other(value, sibling), "zero": type(value)(), "garbage": [-1.5, {"": None}]}.get
    children = value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}
    for key, child in children.items():
        yield from _walk(child, (*path, key), next(filter(None, children.values()), None))


def _other(value, sibling):
    """Of the same type. An absent part takes its sibling's value, and one that is there goes."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, str):
        names = get_args(ProtocolName)
        return next(name for name in names if name != value) if value in names else value + "00"
    if isinstance(value, list):
        return value[:-1] or [1]
    return sibling if value is None else None
