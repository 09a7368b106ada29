"""The ring R_q and its samplers in Python's integers, written from their description, to test the Rust against."""

import hashlib
import itertools
import math

import gmpy2
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

N = 32_768
PRIMES = list(itertools.islice(filter(gmpy2.is_prime, range(2**50 - 4 * N + 1, 0, -4 * N)), 12))
Q = math.prod(PRIMES)


def keystream(context, seed, size):
    key = hashlib.sha256(context + seed).digest()
    return Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(size))


def ternary(context, seed):
    data = keystream(context, seed, 24 * N)
    return [(3 * int.from_bytes(data[k : k + 24], "little") >> 192) - 1 for k in range(0, len(data), 24)]


def noise(context, seed):
    words = np.frombuffer(keystream(context, seed, 8 * N), "<u8").tolist()
    return [(word % 2**21).bit_count() - ((word >> 21) % 2**21).bit_count() for word in words]


def centred(value, modulus):
    value %= modulus
    return value - modulus if 2 * value > modulus else value


def polynomial_product(x, y, modulus):
    """Multiply by Kronecker substitution."""
    bits = 2 * modulus.bit_length() + 20
    product = math.prod(gmpy2.pack([value % modulus for value in factor], bits) for factor in (x, y))
    terms = [int(term % modulus) for term in gmpy2.unpack(product, bits)]
    return terms + [0] * (len(x) + len(y) - len(terms))


def ring_product(x, y):
    terms = polynomial_product(x, y, Q)
    return [(low - high) % Q for low, high in zip(terms[:N], terms[N:], strict=True)]


def residue(data, row, place):
    """Read one residue of an encoded ring element."""
    start = 50 * (row * N + place)
    return int.from_bytes(data[start // 8 : start // 8 + 8], "little") >> start % 8 & (2**50 - 1)


def with_residue(data, row, place, value):
    start = 50 * (row * N + place)
    window = slice(start // 8, (start + 57) // 8)
    changed = int.from_bytes(data[window], "little") ^ (residue(data, row, place) ^ value) << start % 8
    return data[: window.start] + changed.to_bytes(len(data[window]), "little") + data[window.stop :]


def encoded_constant(value):
    """Encode a constant polynomial, whose transform is that constant in every place."""
    groups = (sum(value % prime << 50 * k for k in range(4)).to_bytes(25, "little") for prime in PRIMES)
    return b"".join(group * (N // 4) for group in groups)
