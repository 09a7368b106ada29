import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triplemint.common.errors import InvalidInput
from triplemint.offline import _modexp, modexp
from triplemint.offline.modexp import (
    FixedBase,
    Modulus,
    available_kernels,
    select_kernel,
    to_ints,
    to_numbers,
    vartime_all_below,
)

# Not `available_kernels`: a kernel that gives wrong answers must fail these tests, not drop out of them.
KERNELS = [name for name in modexp.KERNELS if name == "gmpy2" or _modexp.supports(name)]

every_kernel = pytest.mark.parametrize("kernel", KERNELS)
both_rings = pytest.mark.parametrize("squared", [False, True], ids=["mod m", "mod m²"])


def rows(values, width=0):
    return to_numbers(values, max([width, *((value.bit_length() + 7) // 8 for value in values)]))


def power(base, exponent, m):
    return int(gmpy2.powmod(base, exponent, m))


def assert_agrees_with_integers(kernel, root, squared, xs, ys, exponents):
    m = root**2 if squared else root
    modulus = Modulus(root, kernel, squared=squared)
    x, y, e = rows(xs), rows(ys), rows(exponents)
    cases = list(zip(xs, ys, exponents, strict=True))

    assert to_ints(modulus.reduce(x)) == [x % m for x in xs]
    assert to_ints(modulus.dot((x, y), (x, x), (m - 1, y))) == [(x * y + x * x - y) % m for x, y, _ in cases]
    assert to_ints(modulus.power_product((x, e), factor=y)) == [power(x, e, m) * y % m for x, y, e in cases]
    assert modulus.product(y) == math.prod(ys) % m


def assert_agrees_at_the_extremes(kernel, root, squared):
    m = root**2 if squared else root
    ones = (1 << m.bit_length()) - 1
    xs = [0, 1, m - 1, m, m + 1, root - 1, root, ones, (ones << 700) | ((1 << 700) - 1)]
    ys = [m - 1, m - 2, m - 1, 1, ones, root + 1, root, ones, ones]
    assert_agrees_with_integers(kernel, root, squared, xs, ys, [0, 255, 255, 0, 16, 15, 2, 255, 129])


@pytest.fixture
def unchecked_kernels():
    modexp._works.cache_clear()
    yield
    modexp._works.cache_clear()


@every_kernel
@both_rings
@given(data=st.data())
def test_any_odd_modulus_gives_the_answers_of_integers(kernel, squared, data):
    def numbers(most_bytes):
        return st.binary(max_size=most_bytes).map(int.from_bytes) | st.integers(0, 8 * most_bytes).map(
            lambda bits: 2**bits - 1
        )

    root = max(3, data.draw(numbers(90)) | 1)
    cases = data.draw(st.lists(st.tuples(numbers(250), numbers(250), numbers(9)), max_size=19))
    assert_agrees_with_integers(kernel, root, squared, *([case[i] for case in cases] for i in range(3)))


@every_kernel
@both_rings
@pytest.mark.parametrize("boundary", [27, 52, 64, 108, 208, 216, 416, 432, 1404])
def test_moduli_on_either_side_of_a_limb_or_tile_boundary_carry_correctly(kernel, squared, boundary):
    for bits in (boundary - 8, boundary - 4, boundary - 3, boundary, boundary + 1):
        for root in (2**bits - 1, 2 ** (bits - 1) + 1):
            assert_agrees_at_the_extremes(kernel, root, squared)


@every_kernel
@both_rings
def test_the_smallest_moduli_work(kernel, squared):
    for root in (3, 5, 7, 9, 255, 257):
        assert_agrees_at_the_extremes(kernel, root, squared)


@every_kernel
@pytest.mark.parametrize(("bits", "squared"), [(8192, False), (4096, True), (2048, False), (2048, True)])
def test_columns_of_all_ones_do_not_overflow_at_the_largest_moduli_or_with_the_fewest_spare_bits(kernel, bits, squared):
    for root in (2**bits - 1, 2 ** (bits - 1) + 1, 2**bits - 1 - 2 * random.Random(bits).getrandbits(bits - 40)):
        assert_agrees_at_the_extremes(kernel, root, squared)


@every_kernel
@both_rings
@pytest.mark.parametrize(("bits", "width"), [(61, 0), (61, 1), (61, 700), (520, 28), (520, 97), (2048, 13)])
def test_a_fixed_base_joins_other_powers_whatever_the_widths_of_their_exponents(kernel, squared, bits, width):
    rng = random.Random(width)
    root = rng.getrandbits(bits) | 1
    m = root**2 if squared else root
    g, shared = rng.randrange(m), rng.getrandbits(21)
    fixed = [0, 256**width - 1, 256**width // 2, *(rng.getrandbits(8 * width) for _ in range(6))]
    xs, es = [rng.randrange(m) for _ in fixed], [rng.getrandbits(40) for _ in fixed]
    base = FixedBase(Modulus(root, kernel, squared=squared), g)

    assert to_ints(base.power_product(rows(fixed))) == [power(g, f, m) for f in fixed]
    assert to_ints(base.power_product(rows(fixed), (rows(xs), rows(es)), (rows(es), shared), factor=7)) == [
        7 * power(g, f, m) * power(x, e, m) * power(e, shared, m) % m for f, x, e in zip(fixed, xs, es, strict=True)
    ]


@every_kernel
@both_rings
@pytest.mark.parametrize("root", [3, 15, 17, 2**104 - 1, 2**200 - 1, 2**204 - 1, 2**207 + 1, 2**1024 - 1])
def test_a_shift_of_any_width_joins_a_fixed_base_whether_or_not_that_has_an_inverse(kernel, squared, root):
    m, rng = root**2 if squared else root, random.Random(root)
    shifts = [0, 1, root - 1, root, 2**2496 - 1, *(rng.getrandbits(2496) for _ in range(4))]
    exponents = [2**1400 - 1, 0, *(rng.getrandbits(1400) for _ in range(7))]
    modulus = Modulus(root, kernel, squared=squared)

    assert to_ints(modulus.power_product(factor=m - 1, shift=rows(shifts))) == [-(1 + s * root) % m for s in shifts]
    for g in (m - 2, 3):
        found = FixedBase(modulus, g).power_product(rows(exponents), shift=rows(shifts))
        assert to_ints(found) == [(1 + s * root) * power(g, e, m) % m for s, e in zip(shifts, exponents, strict=True)]


@pytest.mark.parametrize("kernel", [name for name in KERNELS if name != "gmpy2"])
def test_the_meter_counts_fewer_multiplications_for_a_base_with_an_inverse(kernel):
    def multiplications(g):
        base, exponents = FixedBase(Modulus(2**1024 - 1, kernel, squared=True), g), rows([1], 96)
        base.power_product(exponents)
        before = _modexp.multiplications()
        base.power_product(exponents)
        return _modexp.multiplications() - before

    assert 0.8 < multiplications(2) / multiplications(3) < 0.9


@every_kernel
def test_long_exponents_use_every_bit(kernel):
    m = 2**127 - 1
    exponents = [2**bit for bit in range(500, 536)] + [2**536 - 1, 0]
    assert to_ints(Modulus(m, kernel).power_product((3, rows(exponents)))) == [pow(3, e, m) for e in exponents]


@every_kernel
def test_a_fixed_base_keeps_few_tables_however_many_widths_it_meets(kernel):
    base = FixedBase(Modulus(1009, kernel), 11)
    for width in [*range(1, 8), 1]:
        assert to_ints(base.power_product(rows([5], width))) == [11**5 % 1009]
    assert len(base._combs) == FixedBase._MAX_TABLES


@every_kernel
def test_every_count_of_rows_comes_back_in_order(kernel):
    modulus = Modulus(1009, kernel, squared=True)
    for count in range(18):
        found = modulus.power_product((rows(range(count), 2), 3))
        assert (found.shape, found.dtype, found.flags.c_contiguous) == ((count, 3), np.uint8, True)
        assert to_ints(found) == [x**3 for x in range(count)]
        assert modulus.product(rows(range(2, count + 2), 2)) == math.factorial(count + 1) % 1009**2


@every_kernel
def test_strided_and_read_only_arrays_are_accepted(kernel):
    whole = np.frombuffer(random.Random(0).randbytes(600), np.uint8).reshape(20, 30)
    modulus = Modulus(2**89 - 1, kernel)
    for view in (whole, whole[::-3], whole[:, 5:20:2], whole.T, np.broadcast_to(whole[0], (5, 30))):
        assert to_ints(modulus.multiply(view, view)) == [x * x % (2**89 - 1) for x in to_ints(view)]


@every_kernel
def test_threads_may_share_a_base_whose_table_is_not_built_yet(kernel):
    root = 2**521 - 1
    base = FixedBase(Modulus(root, kernel, squared=True), 3)
    batches = [[random.Random(10 * i + j).getrandbits(64) for j in range(10)] for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: to_ints(base.power_product(rows(batch, 8))), batches))
    assert found == [[pow(3, e, root**2) for e in batch] for batch in batches]


@every_kernel
def test_other_threads_run_during_one_long_power(kernel):
    modulus = Modulus(2**2047 + 1, kernel)
    worker = threading.Thread(target=modulus.power_product, args=[(3, 2**40_000 - 1)])
    turns = 0
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 8


@every_kernel
@pytest.mark.parametrize(
    ("root", "squared"),
    [(-3, False), (1, False), (10, False), (2**8192 + 1, False), (2**4096 + 1, True)],
    ids=["negative", "one", "even", "too long", "too long a square"],
)
def test_a_modulus_out_of_range_is_refused(kernel, root, squared):
    with pytest.raises(ValueError, match="must be odd"):
        Modulus(root, kernel, squared=squared)


@every_kernel
def test_batches_of_unequal_length_or_the_wrong_type_are_refused(kernel):
    modulus = Modulus(1009, kernel)
    with pytest.raises(ValueError, match="different lengths"):
        modulus.multiply(rows([1, 2]), rows([3]))
    with pytest.raises(TypeError, match="uint8"):
        modulus.reduce(np.ones((2, 2), np.int64))


def test_the_extension_checks_its_own_arguments():
    for modulus in (b"", b"\x01", b"\x04", b"\x01\x00", b"\xff" * 1025):
        with pytest.raises(ValueError, match="out of range"):
            _modexp.Ring("emulated", modulus, False, 8)
    with pytest.raises(ValueError, match="no neon kernel"):
        _modexp.Ring("neon", b"\x07", False, 1)

    ring = _modexp.Ring("emulated", b"\x07", False, 1)
    with pytest.raises(ValueError, match="wrong number of rows"):
        ring.dot(3, [((b"ab", 1), (b"a", 1))])
    with pytest.raises(ValueError, match="wider than the comb"):
        ring.comb(b"\x02", 1).power_product(1, (b"\x01", 1), [], (b"ab", 2))


@given(st.lists(st.integers(0, 2**24 - 1), max_size=4), st.integers(0, 2**24 - 1))
def test_a_batch_is_below_a_limit_only_if_every_row_is(values, limit):
    assert vartime_all_below(to_numbers(values, 3), limit) == all(value < limit for value in values)
    assert not vartime_all_below(to_numbers([*values, limit], 3), limit)


def test_every_kernel_of_this_processor_is_offered_and_the_best_is_chosen():
    assert available_kernels() == KERNELS
    assert select_kernel() == KERNELS[0] != "emulated"
    assert [select_kernel(name) for name in KERNELS] == KERNELS


def test_an_unknown_kernel_is_refused_with_the_choices():
    with pytest.raises(InvalidInput, match='no kernel called "neon"') as caught:
        select_kernel("neon")
    assert "auto" in caught.value.hint
    assert "gmpy2" in caught.value.hint


def test_a_processor_without_vector_instructions_takes_portable_and_refuses_the_others(monkeypatch, unchecked_kernels):
    monkeypatch.setattr(_modexp, "supports", lambda kernel: kernel in ("portable", "emulated"))

    assert select_kernel() == "portable"
    with pytest.raises(InvalidInput, match='"ifma" does not work on this processor') as caught:
        select_kernel("ifma")
    assert "ifma" not in caught.value.hint


@pytest.mark.parametrize("faulty", KERNELS)
def test_a_kernel_with_one_wrong_bit_in_its_last_lane_is_not_offered(faulty, monkeypatch, unchecked_kernels):
    class Faulty(Modulus):
        def __init__(self, root, kernel, *, squared):
            super().__init__(root, kernel, squared=squared)
            self.fault = kernel == faulty

        def _numbers(self, data):
            data[7 * self.width] ^= self.fault
            return super()._numbers(data)

    monkeypatch.setattr(modexp, "Modulus", Faulty)

    assert available_kernels() == [name for name in KERNELS if name != faulty]
    with pytest.raises(InvalidInput, match="does not work"):
        select_kernel(faulty)


def test_the_emulated_kernel_is_not_chosen_even_when_nothing_else_works(monkeypatch, unchecked_kernels):
    monkeypatch.setattr(modexp, "_gives_known_answers", lambda kernel, squared: kernel == "emulated")
    with pytest.raises(InvalidInput, match="does not work"):
        select_kernel()
