"""The names and bytes of MP-SPDZ's preprocessing files, for its version 0.4.2 and later.

MP-SPDZ numbers its players from 0. The functions here take our party numbers, which start at 1.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, P, Vector, integers, scalar

Item = Literal["triples", "bits", "inputs", "inverses"]

# The sharings in one item. Each is a share of the value followed by a share of its MAC.
SHARINGS: dict[Item, int] = {"triples": 3, "bits": 1, "inputs": 1, "inverses": 2}
# MP-SPDZ reads 101 sharings at a time and stops on a short read, so a file must go on for 100 after the last one used.
SPARES: dict[Item, int] = {item: -(-100 // sharings) for item, sharings in SHARINGS.items()}

_PARAMETERS = "Params-Data"
_MONTGOMERY = scalar(2**256)
# The type of the sharings, the sign and length of p, p itself, and the flag for Montgomery form.
_FIELD = b"SPDZ gfp\0" + ELEMENT_BYTES.to_bytes(4, "little") + P.to_bytes(ELEMENT_BYTES) + (1).to_bytes(4, "little")
_HEADER_START = (len(_FIELD) + ELEMENT_BYTES).to_bytes(8, "little") + _FIELD
_TEXT_BYTES = 128


def directory_name(parties: int) -> str:
    return f"{parties}-p-{P.bit_length()}"


def key_file(party: int) -> str:
    return f"Player-MAC-Keys-p-P{party - 1}"


def item_file(item: Item, party: int, owner: int | None = None) -> str:
    """Name one of a party's files. Input masks have a file for each `owner`."""
    return f"{item.capitalize()}-p-P{party - 1}" + ("" if owner is None else f"-{owner - 1}")


def is_public(file: str) -> bool:
    """Return whether a file is the same for every party and every export."""
    return file == _PARAMETERS


def file_sizes(counts: Mapping[Item, int], party: int, parties: int) -> dict[str, int]:
    """Return the sizes of all a party's files, with the key's last. Those of the two text files are upper bounds."""
    sizes = {_PARAMETERS: _TEXT_BYTES}
    for item, count in counts.items():
        for owner in range(1, parties + 1) if item == "inputs" else [None]:
            numbers = count * (2 * SHARINGS[item] + (owner == party))
            sizes[item_file(item, party, owner)] = len(_HEADER_START) + ELEMENT_BYTES * (1 + numbers)
    return sizes | {key_file(party): _TEXT_BYTES}


def file_starts(counts: Mapping[Item, int], party: int, parties: int, key_share: Vector) -> dict[str, bytes]:
    """Return the text files, and the header of each other file. A header is secret, as it holds the key's share."""
    starts = dict.fromkeys(file_sizes(counts, party, parties), _HEADER_START + encode([key_share]))
    texts = {_PARAMETERS: f"{P}\n1\n", key_file(party): f"{parties}\n{integers(key_share)[0]}\n"}
    return starts | {file: text.encode() for file, text in texts.items()}


def encode(columns: Sequence[Vector]) -> bytes:
    """Write the first number of each column, then the second of each, and so on, all in Montgomery form."""
    words = [np.frombuffer((column * _MONTGOMERY).to_bytes(), f"V{ELEMENT_BYTES}") for column in columns]
    return np.stack(words, axis=1).tobytes()
