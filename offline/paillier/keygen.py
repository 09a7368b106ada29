"""Paillier key generation, from the operating system's randomness. The search for primes is not constant-time."""

import secrets
from dataclasses import dataclass
from functools import cache
from typing import Any

import gmpy2


@dataclass(frozen=True, repr=False)
class Factor:
    """A prime P of the modulus. Modulo P², whatever blinds a ciphertext has an order that divides `order`.

    In the main variant `order` is P − 1. In the subgroup variant it is the prime u, and `h` has exactly that order.
    """

    prime: int
    order: int
    h: int | None = None


def vartime_main_factors(bits: int) -> tuple[Factor, Factor]:
    """Draw primes P and Q whose product has exactly `bits` bits. Their equal length makes it prime to φ(PQ)."""
    while True:
        p, q = _vartime_prime(bits // 2), _vartime_prime(bits // 2)
        if p != q:
            return Factor(p, p - 1), Factor(q, q - 1)


def vartime_subgroup_factors(bits: int, subgroup_bits: int) -> tuple[Factor, Factor]:
    """Draw such primes, each with a subgroup of prime order that the other lacks, of half of `subgroup_bits`."""
    while True:
        p, q = (_vartime_subgroup_factor(bits // 2, subgroup_bits // 2) for _ in range(2))
        if (p.prime - 1) % q.order and (q.prime - 1) % p.order:
            return p, q


def _vartime_subgroup_factor(bits: int, order_bits: int) -> Factor:
    u = _vartime_prime(order_bits)
    p = _vartime_prime(bits, step=2 * u)
    while True:
        h = int(gmpy2.powmod_sec(2 + secrets.randbelow(p - 2), p * (p - 1) // u, p * p))
        if h != 1:
            return Factor(p, u, h)


def _vartime_prime(bits: int, step: int = 2) -> int:
    """Draw a uniform prime that is 1 modulo `step`. Its two top bits are set, so that a product has full length."""
    least, most = (3 << (bits - 2)) // step + 1, ((1 << bits) - 2) // step
    with gmpy2.context(allow_release_gil=True):
        while True:
            candidate = gmpy2.mpz(least + secrets.randbelow(most - least + 1)) * step + 1
            # Cheapest test first. `is_prime` is Baillie–PSW and then Miller–Rabin.
            if (
                all(gmpy2.gcd(candidate, primes) == 1 for primes in _small_primes())
                and gmpy2.powmod_sec(2, candidate - 1, candidate) == 1
                and gmpy2.is_prime(candidate, 28)
            ):
                return int(candidate)


@cache
def _small_primes() -> tuple[Any, Any]:
    """Return the product of the first primes, which fits one word, and the product of all primes below 2^14."""
    return gmpy2.primorial(47), gmpy2.primorial(1 << 14)
