"""Mutations of bytes, and mutations of JSON that keep most of its structure."""

import copy
import json
import re

from triplemint.common.algebra.field import P


class Raw(str):
    """JSON text that `json.dumps` would not write."""


ODD_TEXTS = [
    *(
        "",
        " ",
        "x",
        "\0",
        "a\0b",
        "\ud800",
        "a\udfff",
        "\n",
        "a\n",
        "\x85",
        "\u202e",
        "é",
        "😀",
        "٣",
        "²",
        "../x",
        "%s",
    ),
    *("{0}", "'", '"', "\\", "-5", "1e999", "1e-999999999", "NaN", "9" * 700, "9" * 5000, "a" * 129, "a" * 5000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2030-01-01T00:00:00Z", "00" * 32, "ff" * 64),
]
ODD_NUMBERS = [
    *(0, 1, 2, 3, -1, 7, 255, 65_536, 2**24, 2**31, 2**53 + 1, 2**63, -(2**63) - 1, 2**64, P, -P, 10**400, 0.5, -0.0),
    *(1e308, 5e-324, 1.0, *map(Raw, ("NaN", "Infinity", "-Infinity", "1e999", "1e-999", "1e9999999999999999999"))),
    *map(Raw, ("9" * 5000, "0." + "9" * 5000, "1e999999999", "0e999999999", "-0")),
]
ODD_SHAPES = [
    *(None, True, False, [], {}, [[]], [0], [-1], [None], [{}], {"": 0}, {"\ud800": 0}, [0] * 300),
    *(Raw("[" * depth + "]" * depth) for depth in (60, 300, 950, 5000)),
    *(Raw('{"a":' * 950 + "0" + "}" * 950), Raw('{"a":1,"a":2}')),
]
ODD_VALUES = [*ODD_TEXTS, *ODD_NUMBERS, *ODD_SHAPES]
ODD_BYTES = [
    *(
        b"\0",
        b"\xff",
        b"\xff" * 32,
        bytes(32),
        b"\xed\xa0\x80",
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\r",
        b"\n",
        b'"',
        b"\\",
    ),
    *(b",", b";", b"\t", b"[", b"{", b"-", b".", b"e999999999", b"9" * 5000, b"[" * 2000, b"nan", b"inf", b"\\ud800"),
    *(number.to_bytes(32, "little") for number in (P - 1, P, 2**255 - 19, 2**255)),
]


def damaged_bytes(rng, original):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, odd = rng.randrange(len(data) + 1), rng.choice(ODD_BYTES)
        stop = at + rng.choice([1, 2, 8, 32, 200])
        match rng.randrange(8):
            case 0:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
            case 1:
                data[at:stop] = rng.randbytes(len(data[at:stop]))
            case 2:
                del data[at:stop]
            case 3:
                data[at:at] = data[at:stop]
            case 4:
                data[at:at] = odd
            case 5:
                data[at - at % 32 : at - at % 32 + len(odd)] = odd
            case 6:
                del data[at:]
            case _:
                if word := re.compile(rb"[\w.]+").search(data, at):
                    data[word.start() : word.end()] = to_text(rng.choice(ODD_NUMBERS)).encode()
    return bytes(data)


def damaged_json(rng, original):
    """JSON text with a few values replaced, left out, repeated or renamed."""
    root = [copy.deepcopy(original)]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        places = list(_places(root))
        node, key = rng.choice(places)
        alike = [other[name] for other, name in places if name == key or type(other[name]) is type(node[key])]
        match rng.randrange(10):
            case 0 if node is not root:
                del node[key]
            case 1 if isinstance(node, dict):
                node[rng.choice(ODD_TEXTS)] = node.pop(key)
            case 1 if node is not root:
                node.insert(key, copy.deepcopy(node[key]))
            case 2 | 3 | 4:
                node[key] = copy.deepcopy(rng.choice(alike))
            case 5 | 6 | 7:
                node[key] = rng.choice(ODD_TEXTS if isinstance(node[key], str) else ODD_NUMBERS)
            case _:
                node[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return to_text(root[0])


def damaged_document(rng, original):
    """Return a JSON document as bytes, usually damaged in its structure and sometimes in its text."""
    if rng.random() < 0.8:
        return damaged_json(rng, original).encode()
    return damaged_bytes(rng, to_text(original).encode())


def to_text(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{to_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(to_text, value))}]"
    return value if isinstance(value, Raw) else json.dumps(value)


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from _places(child)
