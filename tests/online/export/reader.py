"""Reads and recombines MP-SPDZ's preprocessing files. It imports nothing from triplemint."""

import struct
from dataclasses import dataclass

PRIME = 2**252 + 27742317777372353535851937790883648493
_FROM_MONTGOMERY = pow(2, -256, PRIME)


class BadMac(AssertionError):
    """MP-SPDZ would abort on this sharing."""


@dataclass
class Preprocessing:
    key: int
    triples: list
    bits: list
    inverses: list
    # By owner, from player 0.
    masks: list

    def values(self):
        wide = [x for item in (*self.triples, *self.inverses, *self.masks) for x in item]
        return [self.key, *wide]


def load(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def numbers(data):
    assert len(data) % 32 == 0
    stored = [int.from_bytes(data[k : k + 32], "little") for k in range(0, len(data), 32)]
    assert all(number < PRIME for number in stored)
    return [number * _FROM_MONTGOMERY % PRIME for number in stored]


def body(data, key_share):
    fields = struct.unpack_from("<Q8sBI32sI", data)
    assert fields == (81, b"SPDZ gfp", 0, 32, PRIME.to_bytes(32, "big"), 1)
    in_header, *rest = numbers(data[57:])
    assert in_header == key_share
    return rest


def recombine(players):
    """Given each player's files by name, return the values. Every MAC and every relation is checked."""
    count, key_shares = len(players), []
    for i, files in enumerate(players):
        assert files["Params-Data"].decode() == f"{PRIME}\n1\n"
        stated, share = files[f"Player-MAC-Keys-p-P{i}"].decode().splitlines()
        assert stated == str(count) and share == str(int(share) % PRIME)
        key_shares.append(int(share))
    key = sum(key_shares) % PRIME

    def bodies(pattern):
        if pattern.format(0) not in players[0]:
            return [[]] * count
        return [body(files[pattern.format(i)], key_shares[i]) for i, files in enumerate(players)]

    def opened(shares):
        sums = [sum(column) % PRIME for column in zip(*shares, strict=True)]
        if any(x * key % PRIME != mac for x, mac in zip(sums[::2], sums[1::2], strict=True)):
            raise BadMac("wrong output: a MAC is wrong")
        return sums[::2]

    def items(kind, width):
        values = opened(bodies(kind + "-p-P{}"))
        return list(zip(*(values[k::width] for k in range(width)), strict=True))

    found = Preprocessing(key, items("Triples", 3), [bit for (bit,) in items("Bits", 1)], items("Inverses", 2), [])
    for owner in range(count):
        shares = bodies(f"Inputs-p-P{{}}-{owner}")
        known = shares[owner][2::3]
        shares[owner] = [number for k, number in enumerate(shares[owner]) if k % 3 != 2]
        found.masks.append(opened(shares))
        assert found.masks[owner] == known, "wrong output: an owner has another mask"
    assert all(a * b % PRIME == c for a, b, c in found.triples), "wrong output: a triple is wrong"
    assert set(found.bits) <= {0, 1}, "wrong output: a bit is wrong"
    assert all(a * b % PRIME == 1 for a, b in found.inverses), "wrong output: an inverse is wrong"
    return found
