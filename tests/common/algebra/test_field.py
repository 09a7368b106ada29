"""Z_p against Python's integers."""

import hashlib
import operator

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from hypothesis import given
from hypothesis import strategies as st

from triplemint.common.algebra.field import (
    Accumulator,
    P,
    Vector,
    derived_vector,
    expand,
    integers,
    random_vector,
    scalar,
    scatter_add,
    signed,
    total,
    transpose,
    vector,
)

CARRIES = [2**bits + step for bits in (63, 64, 128, 192, 248, 252) for step in (-1, 0, 1)]
# Elements are held times 2^256, so the second half has its carries in the limbs that are really added.
EDGES = [0, 1, 2, P // 2, P // 2 + 1, P - 2, P - 1, *CARRIES]
EXTREMES = EDGES + [value * pow(2, -256, P) % P for value in EDGES]
OPERATIONS = [operator.add, operator.sub, operator.mul]

elements = st.sampled_from(EXTREMES) | st.integers(0, P - 1)
lists = st.lists(elements, max_size=12)
pairs = st.lists(st.tuples(elements, elements), max_size=12)


def places(*values):
    return np.array(values, np.int64)


def columns(rows):
    return vector([x for x, _ in rows]), vector([y for _, y in rows])


@pytest.mark.parametrize("operation", OPERATIONS)
def test_arithmetic_is_right_for_every_pair_of_extremes(operation):
    rows = [(x, y) for x in EXTREMES for y in EXTREMES]
    assert integers(operation(*columns(rows))) == [operation(x, y) % P for x, y in rows]


@given(pairs, st.sampled_from(OPERATIONS))
def test_arithmetic_agrees_with_integers(rows, operation):
    assert integers(operation(*columns(rows))) == [operation(x, y) % P for x, y in rows]


@given(lists, elements, st.sampled_from(OPERATIONS))
def test_one_element_stands_for_any_length_on_either_side(xs, y, operation):
    assert integers(operation(vector(xs), scalar(y))) == [operation(x, y) % P for x in xs]
    assert integers(operation(scalar(y), vector(xs))) == [operation(y, x) % P for x in xs]


@pytest.mark.parametrize("operation", [*OPERATIONS, Vector.dot])
def test_unequal_lengths_are_refused(operation):
    with pytest.raises(ValueError, match="lengths 2 and 3 differ"):
        operation(Vector.zeros(2), Vector.zeros(3))


@given(lists)
def test_negation_and_inversion_agree_with_integers_and_leave_zero_alone(xs):
    xs = [0, *xs, 0, *EXTREMES]
    assert integers(-vector(xs)) == [-x % P for x in xs]
    assert integers(vector(xs).inverse()) == [pow(x, P - 2, P) for x in xs]


@given(lists)
def test_the_square_root_is_the_even_one(xs):
    assert integers(vector([x * x for x in xs]).vartime_sqrt()) == [P - x if x % 2 else x for x in xs]


@given(elements.filter(bool))
def test_a_non_square_has_no_root(x):
    with pytest.raises(ValueError, match="not a square"):
        vector([4, 2 * x * x]).vartime_sqrt()


@given(pairs)
def test_the_dot_product_agrees_with_integers(rows):
    assert integers(Vector.dot(*columns(rows))) == [sum(x * y for x, y in rows) % P]


@given(st.data(), st.integers(1, 4))
def test_row_products_multiply_a_matrix_by_the_transpose_of_another(data, width):
    matrices = st.lists(st.lists(elements, min_size=width, max_size=width), max_size=3)
    left, right = data.draw(matrices), data.draw(matrices)
    flat = [vector([x for row in matrix for x in row]) for matrix in (left, right)]
    expected = [sum(map(operator.mul, row, other)) % P for row in left for other in right]
    assert integers(flat[0].row_products(flat[1], width)) == expected


@pytest.mark.parametrize("width", [0, 4])
def test_row_products_need_whole_rows(width):
    with pytest.raises(ValueError, match="not a multiple"):
        Vector.zeros(6).row_products(Vector.zeros(4), width)


@given(lists)
def test_elements_are_encoded_as_32_little_endian_bytes(xs):
    data = b"".join(x.to_bytes(32, "little") for x in xs)
    assert vector(xs).to_bytes() == data
    assert Vector.from_bytes(data) == vector(xs)


@pytest.mark.parametrize("value", [P, P + 1, P + 2**64 - 1, 2**252 + 2**128, 2**253, 2**255, 2**256 - 1])
def test_an_encoding_of_p_or_more_is_refused(value):
    with pytest.raises(ValueError, match="not below p"):
        Vector.from_bytes(bytes(32) + value.to_bytes(32, "little"))


def test_a_part_of_an_element_is_refused():
    with pytest.raises(ValueError, match="not a multiple of 32"):
        Vector.from_bytes(bytes(33))


@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_machine_integers_keep_their_sign(xs):
    xs = [*xs, -(2**63), -1, 2**63 - 1]
    assert signed(Vector.from_int64(np.array(xs, np.int64))) == xs


@given(st.lists(st.integers(-(2**300), 2**300) | st.sampled_from([2**63, 2**64 - 1, -(2**63) - 1]), max_size=4))
def test_integers_of_any_size_are_taken_mod_p(xs):
    assert integers(vector(xs)) == [x % P for x in xs]


def test_the_sign_changes_at_half_of_p():
    assert signed(vector([P // 2, P // 2 + 1])) == [P // 2, -(P // 2)]


@pytest.mark.parametrize("width", [1, 30, 31, 32, 33, 48, 62, 63, 96, 256])
def test_numbers_of_any_width_are_reduced(width):
    top = 256**width
    numbers = [0, top - 1, top // 2, top // P * P % top, (top // P * P - 1) % top, pow(3, 9999, top)]
    data = b"".join(number.to_bytes(width, "little") for number in numbers)
    assert integers(Vector.reduce(data, width)) == [number % P for number in numbers]


@given(lists, st.slices(12))
def test_slices_select_as_they_do_in_a_list(xs, key):
    assert integers(vector(xs)[key]) == xs[key]


def test_indices_may_repeat_but_not_leave_the_vector():
    values = vector([5, 6, 7])
    assert integers(values[places(2, 0, 2)]) == [7, 5, 7]
    for index in (-1, 3):
        with pytest.raises(IndexError):
            values[places(index)]


def test_vectors_are_equal_only_in_length_and_every_element():
    assert vector([1, 2]) == vector([1, P + 2])
    assert all(vector([1, 2]) != vector(other) for other in ([1], [1, 3], [0, 2], [1, 2, 0]))


def test_vectors_are_joined_summed_scattered_and_transposed():
    joined = Vector.concatenate([vector([1, 2]), Vector.zeros(0), Vector.zeros(1), vector([-1, 5, 6])])
    assert (len(joined), signed(joined)) == (6, [1, 2, 0, -1, 5, 6])
    assert signed(total([joined, joined, joined])) == [3, 6, 0, -3, 15, 18]
    assert signed(scatter_add(joined, places(0, 2, 2, 0, 2, 2), 3)) == [0, 0, 13]
    assert signed(transpose(joined, 3)) == [1, -1, 2, 5, 0, 6]


def test_a_vector_does_not_print_its_values():
    assert repr(vector([123456, 654321])) == "<Vector of 2>"


@given(st.lists(elements, max_size=5), st.integers(0, 3), st.lists(st.tuples(elements, st.integers(0, 7))))
def test_an_accumulator_adds_runs_and_scattered_terms(run, start, scattered):
    sums, expected = Accumulator(8), [0] * 8
    sums.add(vector(run))
    sums.add(vector(run), start)
    sums.add_at(vector([x for x, _ in scattered]), places(*(place for _, place in scattered)))
    for place, x in [*enumerate(run), *enumerate(run, start), *map(reversed, scattered)]:
        expected[place] = (expected[place] + x) % P
    assert integers(sums.finish()) == expected


def test_an_accumulator_refuses_terms_that_do_not_fit_and_stays_as_it_was():
    sums, terms = Accumulator(3), vector([1, 1])
    with pytest.raises(IndexError):
        sums.add(terms, 2)
    with pytest.raises(IndexError):
        sums.add_at(terms, places(0, 3))
    with pytest.raises(ValueError, match="differ"):
        sums.add_at(terms, places(0))
    assert sums.finish() == Vector.zeros(3)


@pytest.mark.parametrize("width", [0, 1, 63, 64, 65, 1000])
def test_each_seed_expands_to_chacha20_under_its_hash_with_the_context(width):
    context, seeds = bytes(range(32)), [bytes([k]) * 32 for k in range(3)]
    keys = [hashlib.sha256(context + seed).digest() for seed in seeds]
    streams = [Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(width)) for key in keys]
    assert expand(context, b"".join(seeds), width) == b"".join(streams)


@pytest.mark.parametrize(("context", "seeds"), [(bytes(31), bytes(32)), (bytes(32), bytes(33))])
def test_expansion_needs_a_whole_context_and_whole_seeds(context, seeds):
    with pytest.raises(ValueError, match="32"):
        expand(context, seeds, 8)


def test_a_derived_element_is_reduced_from_384_bits():
    stream = expand(bytes(32), b"s" * 32, 96)
    expected = [int.from_bytes(part, "little") % P for part in (stream[:48], stream[48:])]
    assert integers(derived_vector(bytes(32), b"s" * 32, 2)) == expected


def test_random_elements_never_repeat():
    assert len({*integers(random_vector(50)), *integers(random_vector(50))}) == 100
