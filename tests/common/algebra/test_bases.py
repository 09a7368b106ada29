"""Each kernel's decoding and multi-scalar product, against curve25519-dalek's, and the sums that checks make."""

import itertools
import random

import numpy as np
import pytest

from tests.common.algebra.test_group import INVALID_ENCODINGS, MULTIPLES_OF_THE_GENERATOR
from triplemint.common.algebra.field import P, Vector, derived_vector, scalar, total, vector
from triplemint.common.algebra.group import Bases, Points
from triplemint.common.pedersen import commitment_state
from triplemint.common.pedersen.commitment_state import CommitmentState, weighted_sum
from triplemint.common.pedersen.commitments import Committed, Shares

pytestmark = pytest.mark.usefixtures("kernel")

Q = 2**255 - 19
POINTS = Points.from_uniform_bytes(random.Random(0).randbytes(64 * 499))
ENCODED = POINTS.to_bytes()


def uniform(seed, length):
    return derived_vector(bytes(32), seed.to_bytes(32), length)


def decodes(kind, data):
    try:
        return kind.from_bytes(data)
    except ValueError as refusal:
        assert "not in ristretto255" in str(refusal)
        return None


def assert_decoded_alike(numbers):
    """Decode each number among valid points, in each lane in turn. Count the valid ones."""
    accepted = []
    for k, number in enumerate(numbers):
        encoding, lane = number.to_bytes(32, "little"), k % 8
        bases = decodes(Bases, ENCODED[: 32 * lane] + encoding + ENCODED[32 * lane : 224])
        assert (bases is None) == (decodes(Points, encoding) is None), encoding.hex()
        if bases is not None:
            accepted.append((encoding, bases[lane : lane + 1]))
    weights = uniform(1, len(accepted))
    expected = Points.from_bytes(b"".join(encoding for encoding, _ in accepted)).vartime_dot(weights)
    assert Bases.concatenate([base for _, base in accepted]).vartime_dot(weights) == expected
    return len(accepted)


@pytest.mark.parametrize("encoding", INVALID_ENCODINGS)
def test_the_invalid_encodings_of_the_rfc_are_refused_in_every_place(encoding):
    for place in [*range(10), 127, 128]:
        assert (
            decodes(Bases, ENCODED[: 32 * place] + bytes.fromhex(encoding) + ENCODED[32 * place : 32 * place + 96])
            is None
        )


def test_the_multiples_of_the_generator_come_out_as_the_rfc_has_them():
    generator = Bases.from_bytes(bytes.fromhex(MULTIPLES_OF_THE_GENERATOR[1]))
    assert [generator.vartime_dot(scalar(k)).to_bytes().hex() for k in range(16)] == MULTIPLES_OF_THE_GENERATOR


def test_encodings_at_the_edges_of_the_field_and_of_every_limb_decode_alike():
    near = [edge + step for edge in (0, Q, 2**255, 2**256) for step in range(-40, 41)]
    runs = [2**high - 2**low for low in (1, 26, 51, 128, 230) for high in range(low + 1, 256)]
    valid = [int.from_bytes(ENCODED[32 * k : 32 * k + 32], "little") for k in range(40)]
    aliases = [alias for s in valid for alias in (Q - s, s + Q, s + 2**255)]
    assert assert_decoded_alike([number for number in (*near, *runs, *aliases) if 0 <= number < 2**256]) > 200


@pytest.mark.parametrize("count", [4000, pytest.param(1_000_000, marks=pytest.mark.exhaustive)])
def test_random_encodings_decode_alike(count):
    draw = random.Random(count)
    assert assert_decoded_alike(2 * draw.getrandbits(254) for _ in range(count)) > count // 5


# These lengths take windows of every width.
@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 5, 9, 20, 50, 130, 300, 700, 2000, 5000, 14_000, 70_000])
def test_a_multi_scalar_product_is_daleks(length):
    places, weights = np.arange(length) % len(POINTS), uniform(length, length)
    folded = Vector.concatenate([weights, Vector.zeros(-length % len(POINTS))])
    rows = [folded[start : start + len(POINTS)] for start in range(0, length, len(POINTS))]
    expected = POINTS.vartime_dot(total([Vector.zeros(len(POINTS)), *rows]))
    assert Bases.from_bytes(ENCODED)[places].vartime_dot(weights) == expected


@pytest.mark.parametrize("copies", [1, 8])
def test_scalars_at_the_edges_of_words_and_windows_give_daleks_product(copies):
    words = [0, 1, 2**32 - 1, 2**63 + 2**31, 2**63 - 1, 2**63, 2**64 - 1]
    scalars = [sum(w << 64 * k for k, w in enumerate(four)) for four in itertools.product(words, repeat=4)]
    scalars += [sign * 2**bit + step for bit in range(253) for sign in (1, -1) for step in (-1, 0)]
    for start in range(0, len(scalars), 30 * copies**2):
        weights = vector(scalars[start : start + 30 * copies**2])
        places = np.arange(len(weights)) % len(POINTS)
        assert Bases.from_bytes(POINTS[places].to_bytes()).vartime_dot(weights) == POINTS[places].vartime_dot(weights)


@pytest.mark.parametrize("run", [1, 2, 47, 48, 49, 50, 51])
def test_equal_and_opposite_points_and_the_identity_may_share_a_weight(run):
    point, identity = POINTS[:1], Points.from_bytes(bytes(32))
    kinds = [[point], [point, -point], [identity], [point, identity, POINTS[1:2]], [point], [POINTS[2:3]]]
    points = Points.concatenate([kind[k % len(kind)] for kind in kinds for k in range(run)])
    weights = vector([weight for weight in (P - 1, 2**200 + 5, 7, 3**150, 0, 1) for _ in range(run)])
    assert Bases.from_bytes(points.to_bytes()).vartime_dot(weights) == points.vartime_dot(weights)


def test_slices_of_joined_pieces_hold_the_points_that_a_list_would():
    whole = Bases.from_bytes(ENCODED)
    joined = Bases.concatenate([whole[10:13], whole[:0], whole[5:6], Bases.from_bytes(ENCODED[:96])])
    points = POINTS[np.array([10, 11, 12, 5, 0, 1, 2])]
    bounds = [None, -9, -2, 0, 1, 3, 4, 7, 9]
    for key in itertools.starmap(slice, itertools.product(bounds, bounds, [1, -2])):
        weights = uniform(2, len(points[key]))
        assert len(joined[key]) == len(weights)
        assert joined[key].vartime_dot(weights) == points[key].vartime_dot(weights)


def test_lengths_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="length"):
        Bases.from_bytes(bytes(33))
    with pytest.raises(ValueError, match="length"):
        Bases.from_bytes(bytes(64)).vartime_dot(Vector.zeros(1))


def sources(*lengths):
    starts = itertools.accumulate(lengths, initial=0)
    return [
        Committed(
            Shares(*(uniform(3 * start + k, length) for k in range(3))), POINTS[start : start + length].to_bytes()
        )
        for start, length in zip(starts, lengths, strict=False)
    ]


@pytest.mark.parametrize("room", [0, 60, 1000])
def test_a_weighted_sum_is_the_same_however_its_sources_are_cut_and_kept(monkeypatch, room):
    for name, value in {"_BLOCK": 32, "_DECODED_ALONE": 8, "_KEPT_POINTS": room}.items():
        monkeypatch.setattr(commitment_state, name, value)
    stock, decoded = sources(1, 70, 0, 3, 32, 1, 45), {}
    for step, chosen in enumerate([stock, stock[::-1], stock[:1], [*stock[3:], stock[4]], stock]):
        weighted = [(source, uniform(step + k, len(source))) for k, source in enumerate(chosen)]
        points = total(Points.from_bytes(source.commitments).vartime_dot(weights) for source, weights in weighted)
        rhos = [total(getattr(s.shares, name).dot(weights) for s, weights in weighted) for name in ("rho1", "rho2")]
        mixed = [
            (CommitmentState.of(source) if k == 3 else source, weights) for k, (source, weights) in enumerate(weighted)
        ]

        assert weighted_sum(mixed, decoded) == (points, Vector.concatenate(rhos))
        assert sum(map(len, decoded.values())) <= room


def test_a_commitment_is_decoded_once_for_two_checks_in_a_row(monkeypatch):
    read = []

    class Counting:
        concatenate = Bases.concatenate

        def from_bytes(data):
            read.append(len(data) // 32)
            return Bases.from_bytes(data)

    monkeypatch.setattr(commitment_state, "Bases", Counting)
    (a, b, c), decoded = sources(40, 40, 40), {}
    for chosen in ([a, b], [a, b, c]):
        weighted_sum([(source, uniform(0, 40)) for source in chosen], decoded)
    assert sum(read) == 120
