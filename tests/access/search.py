"""Search for secrets in any likely encoding. Either end of a secret counts, since logs truncate long values."""

import base64
import re

from triplemint.common.algebra.field import P

FRAGMENT = 16
_BASE64 = re.compile(rb"[\w+/-]{24,}")


def spellings(secret):
    """Of some bytes, which may be a number either way round."""
    for raw in (secret, secret[::-1]):
        number = int.from_bytes(raw, "little")
        texts = (raw.hex(), raw.hex().upper(), str(number), str(abs(P - number)), f"{number:x}")
        yield from (raw, *(text.encode() for text in texts))


class Search:
    def __init__(self, secrets):
        """`secrets` gives a list of bytes for each kind."""
        self._fragments = {
            fragment: kind
            for kind, values in secrets.items()
            for secret in values
            for spelling in spellings(secret)
            for fragment in (spelling[:FRAGMENT], spelling[-FRAGMENT:])
        }

    def __call__(self, data):
        """The kinds of secret that are in `data`."""
        found = set()
        for layer in _layers(data):
            windows = (layer[k : k + FRAGMENT] for k in range(len(layer)))
            found.update(self._fragments[fragment] for fragment in self._fragments.keys() & windows)
        return found


def _layers(data):
    data = re.sub(rb"\0{64,}", bytes(64), data)
    yield data
    yield b"\n".join(run.replace(b" ", b"") for run in re.findall(rb"(?:\b[0-9a-fA-F]{2} ){8,}", data))
    # As Python and Redis show bytes.
    yield b"\n".join(re.sub(rb"\\(x[0-9a-f]{2}|.)", _unescaped, line) for line in data.split(b"\n") if b"\\x" in line)
    for run in set(_BASE64.findall(data)):
        yield from (_decoded(run[shift:]) for shift in range(4))


def _decoded(run):
    return base64.b64decode(run.translate(bytes.maketrans(b"-_", b"+/")) + b"A" * (-len(run) % 4))


def _unescaped(match):
    if len(match[1]) == 3:
        return bytes.fromhex(match[1][1:].decode())
    return match[1].translate(bytes.maketrans(b"nrtab", b"\n\r\t\a\b"))
