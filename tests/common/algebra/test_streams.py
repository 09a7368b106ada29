"""Keyed streams of field elements and extrapolation, against Python's integers."""

import random

import pytest

from triplemint.common.algebra.field import P, Vector, expand, extrapolate, integers, stream, stream_sum, total, vector

CONTEXT, KEYS = bytes(range(32)), [bytes([k]) * 32 for k in range(3)]


@pytest.mark.parametrize("length", [0, 1, 119, 120, 121, 2500])
def test_a_stream_keeps_the_numbers_below_15p_and_so_has_no_bias(length):
    data = expand(CONTEXT, KEYS[0], 32 * 3000)
    numbers = [int.from_bytes(data[k : k + 32], "little") for k in range(0, len(data), 32)]
    assert stream(CONTEXT, KEYS[0], length) == vector([x for x in numbers if x < 15 * P][:length])


def test_a_sum_of_streams_weighs_each_keys_stream():
    weights = [P - 1, 2**200, 7]
    expected = total(stream(CONTEXT, key, 300) * vector([weight]) for key, weight in zip(KEYS, weights, strict=True))
    assert stream_sum(CONTEXT, b"".join(KEYS), vector(weights), 300) == expected


@pytest.mark.parametrize(("degree", "length"), [(0, 1), (1, 0), (2, 31), (8, 33), (24, 64)])
def test_extrapolation_continues_each_polynomial(degree, length):
    draw = random.Random(degree)
    polynomials = [[draw.randrange(P) for _ in range(degree + 1)] for _ in range(length)]
    values = [[sum(c * x**k for k, c in enumerate(f)) % P for f in polynomials] for x in range(degree + 6)]
    known = [vector(row) for row in values[: degree + 1]]

    assert [integers(row) for row in extrapolate(known, 5)] == values[degree + 1 :]
    assert extrapolate(known, 0) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stream(bytes(31), KEYS[0], 1), "digest of 32 bytes"),
        (lambda: stream(CONTEXT, bytes(31), 1), "31 and 32 differ"),
        (lambda: stream_sum(CONTEXT, bytes(33), Vector.zeros(1), 1), "not a multiple of 32"),
        (lambda: stream_sum(CONTEXT, bytes(64), Vector.zeros(1), 1), "2 and 1 differ"),
        (lambda: extrapolate([], 1), "no values"),
        (lambda: extrapolate([Vector.zeros(2), Vector.zeros(1)], 1), "2 and 1 differ"),
    ],
)
def test_arguments_of_the_wrong_length_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
