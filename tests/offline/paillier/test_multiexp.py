import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triplemint.offline.modexp import to_ints, to_numbers
from triplemint.offline.paillier.multiexp.encryption import METHODS, figure_3_bases
from triplemint.offline.paillier.multiexp.fractional import FractionalWindow
from triplemint.offline.paillier.multiexp.lim_lee import LimLee
from triplemint.offline.paillier.multiexp.windows import KAry, KAryMatrix, SlidingWindow
from triplemint.offline.paillier.scheme import PrivateKey, Scheme

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=lambda method: method.__name__)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
PRIME = 2**127 - 1


def by_pow(bases, exponents, modulus):
    return math.prod(pow(g, e, modulus) for g, e in zip(bases, exponents, strict=True)) % modulus


@st.composite
def problems(draw):
    bits, count = draw(st.integers(1, 200)), draw(st.integers(1, 3))
    bases = draw(st.lists(st.integers(-(2**300), 2**300), min_size=count, max_size=count))
    exponents = draw(st.lists(st.integers(0, 2**bits - 1), min_size=count, max_size=count))
    return bases, draw(st.integers(2, 2**256)), bits, exponents


@every_method
@seeded
@given(problem=problems(), k=st.integers(1, 4))
def test_a_method_agrees_with_pow(method, problem, k):
    bases, modulus, bits, exponents = problem
    assert method(bases, modulus, bits, k).vartime_power(*exponents) == by_pow(bases, exponents, modulus)


@seeded
@given(problem=problems(), k=st.integers(1, 6), data=st.data())
def test_every_size_of_fractional_table_and_every_number_of_blocks_agrees_with_pow(problem, k, data):
    bases, modulus, bits, exponents = problem
    extra, blocks = data.draw(st.integers(0, 2 ** (k - 1) - 1)), data.draw(st.integers(1, 9))
    for method in (FractionalWindow(bases, modulus, bits, k, extra), LimLee(bases, modulus, bits, k, blocks)):
        assert method.vartime_power(*exponents) == by_pow(bases, exponents, modulus)


@every_method
@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_every_pair_of_short_exponents_agrees_with_pow(method, k):
    table = method([3, 5], PRIME, 6, k)
    assert all(table.vartime_power(e, f) == by_pow([3, 5], [e, f], PRIME) for e in range(64) for f in range(64))


@every_method
@pytest.mark.parametrize("modulus", [2, 3, 2**64, PRIME**2])
def test_bases_and_exponents_at_their_edges_agree_with_pow(method, modulus):
    exponents = [0, 1, 2, 2**64, 2**64 + 1, 2**65 - 1, 2**65 // 3, 2**64 - 1]
    for bases in ([0, 0], [0, 1], [1, modulus - 1], [modulus, 7], [modulus + 2, -1], [7, 7]):
        table = method(bases, modulus, 65, 3)
        for pair in ((e, f) for e in exponents for f in exponents):
            assert table.vartime_power(*pair) == by_pow(bases, pair, modulus)


@pytest.mark.parametrize(
    ("method", "entries", "squarings", "products"),
    [
        (KAry, 30, 1, 2 / 4 * 15 / 16),
        (KAryMatrix, 255, 1, 1 / 4 * 255 / 256),
        (SlidingWindow, 192, 1, 1 / (4 + 1 / 3)),
        (FractionalWindow, 24, 1, 2 / 5.5),
        (LimLee, 60, 1 / 8, 2 / 4 * 15 / 16),
    ],
)
def test_a_method_takes_as_many_operations_for_a_bit_as_its_theory_says(method, entries, squarings, products):
    bits, draw = 16_384, random.Random(1).getrandbits
    table = method([3, 5], PRIME, bits, 4)
    assert table.entries == entries
    assert table.vartime_cost(draw(bits), draw(bits)) == pytest.approx((squarings * bits, products * bits), rel=0.015)
    assert table.vartime_cost(0, 0) == (0, 0)


@every_method
def test_figure_3s_ciphertext_is_g_to_the_m_plus_r_n_and_the_keys_owner_decrypts_it(method):
    key, draw = PrivateKey.generate(Scheme("subgroup", 1024)), random.Random(2).getrandbits
    n, bases = key.public.n, figure_3_bases(key.public)
    m, r = draw(256), draw(256)

    c = method(bases, n * n, 256, 3).vartime_power(m, r)

    assert c == pow(bases[0], m + r * n, n * n)
    assert to_ints(key.decrypt(key.public.ciphertexts(to_numbers([c], 256).tobytes()))) == [m]


@every_method
def test_what_a_method_cannot_compute_is_refused(method):
    for arguments, complaint in [
        (([3], 1, 8, 2), "modulus"),
        (([], 7, 8, 2), "number of bases"),
        (([3], 7, 0, 2), "bits of an exponent"),
        (([3], 7, 8, 0), "window k"),
        (([3], 7, 8, 13), "window k"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            method(*arguments)
    for exponents, complaint in [((1,), "as many exponents"), ((1, -1), "from 0 to"), ((256, 1), "from 0 to")]:
        with pytest.raises(ValueError, match=complaint):
            method([3, 5], 7, 8, 2).vartime_power(*exponents)


def test_tables_and_keys_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="smaller k"):
        KAryMatrix([2, 3, 5], 7, 8, 12)
    with pytest.raises(ValueError, match="extra powers"):
        FractionalWindow([3], 7, 8, 3, extra=4)
    with pytest.raises(ValueError, match="one block"):
        LimLee([3], 7, 8, 3, blocks=0)
    with pytest.raises(ValueError, match="subgroup variant"):
        figure_3_bases(PrivateKey.generate(Scheme("main", 1024)).public)
