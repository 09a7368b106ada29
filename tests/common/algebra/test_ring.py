"""The ring R_q, its samplers and the middle product, against Python's integers."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from tests.common.algebra import rings
from tests.common.algebra.rings import PRIMES, N, Q, centred
from triplemint.common.algebra.field import P, Vector, integers, signed, vector
from triplemint.common.algebra.ring import MiddleProduct, RingElement, SmallPolynomial

CONTEXT, SEED, OTHER_SEED = (bytes([k]) * 32 for k in range(3))
EDGES = [0, 1, P - 1, P // 2, P // 2 + 1, 2**252, 2**252 - 1, 2**208, 2**156 - 1, 2**104, 2**52 - 1]


def coefficients(small):
    return signed(RingElement.of(small).centred_mod_p(N))


def elements(count, seed):
    rng = random.Random(seed)
    return [*EDGES, *(rng.randrange(P) for _ in range(count))][:count]


def lifted(values, multiples):
    return [centred(value, P) + P * k for value, k in zip(values + [0] * (N - len(values)), multiples, strict=True)]


def test_q_has_600_bits_and_an_element_takes_no_more():
    assert (Q.bit_length(), RingElement.DEGREE, RingElement.BYTES) == (600, N, N * 600 // 8)


@pytest.mark.parametrize("sampler", ["ternary", "noise"])
def test_a_sampler_fills_all_coefficients_from_its_seed_as_described(sampler):
    assert coefficients(getattr(SmallPolynomial, sampler)(CONTEXT, SEED)) == getattr(rings, sampler)(CONTEXT, SEED)


@pytest.mark.parametrize(
    ("sampler", "chances"),
    [
        (SmallPolynomial.ternary, dict.fromkeys((-1, 0, 1), 1 / 3)),
        (SmallPolynomial.noise, {k: math.comb(42, 21 + k) / 2**42 for k in range(-21, 22)}),
    ],
)
def test_a_sampler_has_its_distribution_and_independent_coefficients(sampler, chances):
    drawn = [coefficients(sampler(CONTEXT, bytes([k]) * 32)) for k in range(4)]
    counts = Counter(value for row in drawn for value in row)
    assert counts.keys() <= chances.keys()
    assert all(abs(counts[k] - 4 * N * p) < 1 + 4.5 * math.sqrt(4 * N * p) for k, p in chances.items())
    correlations = np.corrcoef([*drawn, np.roll(drawn[0], 1)]) - np.eye(5)
    assert abs(correlations).max() < 4.5 / math.sqrt(N)


def test_the_public_element_is_the_stream_with_numbers_above_each_prime_rejected():
    words = np.frombuffer(rings.keystream(CONTEXT, SEED, 8 * 13 * N), "<u8") % 2**50
    data = RingElement.vartime_uniform(CONTEXT, SEED).to_bytes()
    for row, prime in enumerate(PRIMES):
        kept = np.flatnonzero(words < prime)[:N]
        assert all(rings.residue(data, row, place) == words[kept[place]] for place in [*range(0, N, 97), N - 1])
        words = words[kept[-1] + 1 :]


def test_sums_and_products_that_wrap_around_q_are_centred_and_reduced_as_integers_are():
    a, b = elements(N // 2, 1), elements(N, 2)
    x, y = lifted(a, rings.noise(CONTEXT, SEED)), lifted(b, rings.ternary(CONTEXT, OTHER_SEED))
    cube = rings.ring_product(rings.ring_product(x, y), x)
    expected = [centred(u + v - w, Q) % P for u, v, w in zip(cube, x, y, strict=True)]

    left = RingElement.lift(vector(a), SmallPolynomial.noise(CONTEXT, SEED))
    right = RingElement.lift(vector(b), SmallPolynomial.ternary(CONTEXT, OTHER_SEED))
    found = RingElement.from_bytes((left * right * left + left - right).to_bytes())
    assert integers(found.centred_mod_p(N)) == expected
    assert integers(found.centred_mod_p(3)) == expected[:3]


@pytest.mark.parametrize("value", [0, 1, -1, P, Q // 2, Q // 2 - 1, -(Q // 2) + (Q >> 112), Q // 3, -Q // 3])
def test_centring_is_exact_to_within_two_to_the_minus_112_of_the_edge(value):
    assert integers(RingElement.from_bytes(rings.encoded_constant(value)).centred_mod_p(2)) == [value % P, 0]


@pytest.mark.parametrize(("row", "place"), [(0, 0), (0, 1), (5, 2), (7, 12_347), (11, N - 1)])
def test_the_wire_holds_the_lifted_polynomials_values_at_the_stated_roots(row, place):
    prime, values = PRIMES[row], elements(100, 3)
    roots = (pow(base, (prime - 1) // (4 * N), prime) for base in range(2, 100))
    psi = next(root for root in roots if pow(root, 2 * N, prime) == prime - 1)
    point, expected = pow(psi, 2 * (2 * int(f"{place:015b}"[::-1], 2) + 1), prime), 0
    for coefficient in reversed(lifted(values, rings.noise(CONTEXT, SEED))):
        expected = (expected * point + coefficient) % prime
    data = RingElement.lift(vector(values), SmallPolynomial.noise(CONTEXT, SEED)).to_bytes()
    assert rings.residue(data, row, place) == expected


@pytest.mark.parametrize(("row", "place"), [(0, 0), (3, 1), (6, 6), (11, N - 1)])
def test_a_residue_is_accepted_only_below_its_prime(row, place):
    zero = bytes(RingElement.BYTES)
    largest = rings.with_residue(zero, row, place, PRIMES[row] - 1)
    assert RingElement.from_bytes(largest).to_bytes() == largest
    with pytest.raises(ValueError, match="not below its prime"):
        RingElement.from_bytes(rings.with_residue(zero, row, place, PRIMES[row]))


@pytest.mark.parametrize(("length", "width"), [(1, 1), (2, 1), (5, 3), (16, 16), (17, 9), (2 * N, N), (2 * N, 1)])
def test_the_middle_product_is_the_inner_product_with_each_window(length, width):
    for fixed, values in ((elements(length, 4), elements(width, 5)), ([P // 2] * length, [P // 2 + 1] * width)):
        expected = rings.polynomial_product(values[::-1], fixed, P)[width - 1 : length]
        assert integers(MiddleProduct(vector(fixed)).apply(vector(values))) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: RingElement.from_bytes(bytes(RingElement.BYTES - 1)),
        lambda: RingElement.lift(Vector.zeros(N + 1), SmallPolynomial.noise(CONTEXT, SEED)),
        lambda: RingElement.vartime_uniform(CONTEXT, SEED).centred_mod_p(N + 1),
        lambda: SmallPolynomial.ternary(CONTEXT, SEED[1:]),
        lambda: MiddleProduct(Vector.zeros(2 * N + 1)),
        lambda: MiddleProduct(Vector.zeros(3)).apply(Vector.zeros(4)),
        lambda: MiddleProduct(Vector.zeros(3)).apply(Vector.zeros(0)),
    ],
)
def test_a_wrong_size_is_refused(call):
    with pytest.raises(ValueError):
        call()
