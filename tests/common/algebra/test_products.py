"""Products mod p and their lazily reduced sums, at the values where a carry or a bound could fail."""

import itertools
import random

import pytest

from triplemint.common.algebra.field import P, Vector, integers, vector

DELTA = P - 2**252
WORDS = [0, 1, 2**63, 2**64 - 1]
EDGES = sorted(
    {sum(w << 64 * k for k, w in enumerate(four)) % 2**252 for four in itertools.product(WORDS, repeat=4)}
    | {(edge + step) % P for edge in (0, DELTA, 2**126, 2**251, 2**252, P // 2) for step in range(-2, 3)}
)


def test_every_pair_of_edges_multiplies_as_integers_do():
    for a in EDGES:
        assert integers(vector(EDGES) * vector([a])) == [a * b % P for b in EDGES]


@pytest.mark.parametrize("count", [20_000, pytest.param(5_000_000, marks=pytest.mark.exhaustive)])
def test_random_products_and_products_with_a_result_at_an_edge_are_right(count):
    draw = random.Random(count)
    a, b = ([draw.randrange(1, P) for _ in range(count)] for _ in range(2))
    b[: len(EDGES)] = [edge * pow(x, -1, P) % P for edge, x in zip(EDGES, a, strict=False)]
    assert integers(vector(a) * vector(b)) == [x * y % P for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("terms", [1, 7, 8, 9, 16, 17, 100])
def test_sums_of_the_largest_products_do_not_overflow(terms):
    large = [P - 1, P - 2, 2**252, 2**252 - 1]
    expected = [terms * x * x % P for x in large]
    assert integers(Vector.sum_of_products([(vector(large), vector(large))] * terms)) == expected
    assert [integers(vector([x] * terms).dot(vector([x] * terms)))[0] for x in large] == expected


def test_a_sum_of_products_takes_a_single_element_for_any_length():
    pairs = [(vector([1, 2, 3]), vector([10])), (vector([4, 5, 6]), vector([100, 200, -1]))]
    assert integers(Vector.sum_of_products(pairs)) == [410, 1020, 24]
    assert len(Vector.sum_of_products([(Vector.zeros(0), vector([5])), (Vector.zeros(0), Vector.zeros(0))])) == 0


def test_the_last_row_of_row_dots_may_be_short():
    assert integers(vector([1, 2, 3, 4, 5]).row_dots(vector([10, 1]))) == [12, 34, 50]


def test_columns_reads_only_those_that_are_chosen():
    data = b"".join(number.to_bytes(32, "little") for number in (1, P, 3, 4, 2**256 - 1, 6))
    assert Vector.columns(data, 3, [2, 0]) == [vector([3, 6]), vector([1, 4])]
    with pytest.raises(ValueError, match="not below p"):
        Vector.columns(data, 3, [1])


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda: Vector.columns(bytes(64), 3, [0]), ValueError),
        (lambda: Vector.columns(bytes(64), 0, []), ValueError),
        (lambda: Vector.columns(bytes(64), 2, [2]), IndexError),
        (lambda: Vector.zeros(2).row_dots(Vector.zeros(0)), ValueError),
        (lambda: Vector.sum_of_products([]), ValueError),
        (lambda: Vector.sum_of_products([(Vector.zeros(2), Vector.zeros(3))]), ValueError),
        (lambda: Vector.sum_of_products([(Vector.zeros(2), Vector.zeros(2)), (Vector.zeros(1),) * 2]), ValueError),
    ],
)
def test_shapes_that_do_not_fit_are_refused(misuse, error):
    with pytest.raises(error):
        misuse()
