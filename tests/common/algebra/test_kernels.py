"""Each kernel's commitments and sums of encoded points, against curve25519-dalek's."""

import random

import pytest

from tests.parties import run_honestly
from triplemint.common import _algebra
from triplemint.common.algebra.field import P, Vector, vector
from triplemint.common.algebra.group import Bases, Points, add_encoded, commit_encoded, use_kernel
from triplemint.common.errors import CheckFailed, TriplemintError
from triplemint.common.pedersen.commitments import Shares, add_commitments, publish

pytestmark = pytest.mark.usefixtures("kernel")

FIELD = 2**255 - 19


def shares_of(count, seed=0):
    rng = random.Random(seed)
    return Shares(*(vector([rng.randrange(P) for _ in range(count)]) for _ in range(3)))


def is_point(data):
    try:
        Points.from_bytes(data)
    except ValueError:
        return False
    return True


# A block has 16 vectors, of 1, 4 or 8 lanes.
COUNTS = [*range(18), 63, 64, 65, 127, 128, 129, 300]


def test_any_number_of_commitments_and_of_sums_has_daleks_bytes():
    for count in COUNTS:
        shares = shares_of(count, count)
        points, encoded = shares.commit(), shares.commit_encoded()
        assert encoded == points.to_bytes()
        assert add_encoded([encoded, encoded]) == (points + points).to_bytes()


@pytest.mark.exhaustive
def test_many_random_commitments_have_daleks_bytes():
    shares = shares_of(200_000)
    assert shares.commit_encoded() == shares.commit().to_bytes()


def test_every_digit_in_every_place_is_right():
    repeated = [sum(digit << bit for bit in range(0, 252, w)) % 2**252 for w in (5, 6) for digit in range(2**w)]
    scalars = [*repeated, *(x + 1 for x in repeated), *(k << 250 for k in range(5)), 2**252 - 1, P - 1]
    x, zeros = vector(scalars), Vector.zeros(len(scalars))
    for shares in (Shares(x, zeros, zeros), Shares(zeros, x, zeros), Shares(zeros, zeros, x), Shares(x, x, x)):
        assert shares.commit_encoded() == shares.commit().to_bytes()


def test_a_commitment_that_is_the_identity_does_not_spoil_those_that_share_its_inversion():
    shares, keep = shares_of(140), vector([int(k % 3 > 0) for k in range(140)])
    shares = Shares(shares.values * keep, shares.rho1 * keep, shares.rho2 * keep)
    assert shares.commit_encoded() == shares.commit().to_bytes()


def test_sums_are_right_for_equal_opposite_and_neutral_points():
    a, b = (Points.from_uniform_bytes(random.Random(seed).randbytes(64 * 101)) for seed in range(2))
    for terms in ([a], [a, b], [a, a], [a, -a], [a + -a, b], [a, b, -a, b] * 6):
        assert add_encoded([term.to_bytes() for term in terms]) == sum(terms[1:], terms[0]).to_bytes()


def test_a_sum_accepts_exactly_the_encodings_that_dalek_accepts():
    rng = random.Random(0)
    edges = [base + step for base in (0, FIELD, 2**255, 2**256, 2**52, 2**243) for step in range(-24, 24)]
    values = [*edges, pow(2, (FIELD - 1) // 4, FIELD), *(rng.getrandbits(255) for _ in range(300))]
    values += [*(FIELD - value for value in values), *(value + 2**255 for value in values[-60:])]
    rows = [value.to_bytes(32, "little") for value in values if 0 <= value < 2**256]
    assert 100 < sum(map(is_point, rows)) < len(rows) / 2

    for index, row in enumerate(rows):
        data = bytes(32 * (index % 9)) + row + bytes(32 * (index % 2))
        if is_point(row):
            assert add_encoded([bytes(len(data)), data]) == data
        else:
            with pytest.raises(ValueError, match="not in ristretto255"):
                add_encoded([bytes(len(data)), data])


def test_a_party_that_sends_no_point_is_named():
    with pytest.raises(CheckFailed, match="party 2"):
        add_commitments({1: bytes(64), 2: bytes(32) + b"\xff" * 32, 3: bytes(64)})


def test_points_that_one_kernel_decoded_can_be_multiplied_on_another(kernel):
    shares = shares_of(40)
    points = shares.commit()
    for first, second in ((kernel, "auto"), ("auto", kernel), (kernel, "gmpy2")):
        use_kernel(first)
        bases = Bases.from_bytes(points.to_bytes())
        use_kernel(second)
        assert bases.vartime_dot(shares.values) == points.vartime_dot(shares.values)


async def test_every_party_publishes_daleks_commitments_and_sums():
    async def protocol(session):
        return await publish(session, "rand", [shares_of(11, 2 * session.party + k) for k in range(2)])

    results = await run_honestly(3, protocol)
    points = {party: [shares_of(11, 2 * party + k).commit() for k in range(2)] for party in results}
    for found in results.values():
        assert found.by_party == {party: list(map(Points.to_bytes, parts)) for party, parts in points.items()}
        sums = [sum(rest, first).to_bytes() for first, *rest in zip(*points.values(), strict=True)]
        assert [sharing.commitments for sharing in found.sharings] == sums


@pytest.mark.parametrize("operation", ["commit_encoded", "add_encoded"])
def test_a_kernel_with_a_wrong_answer_in_its_last_row_is_refused_before_it_is_used(monkeypatch, operation):
    real = getattr(_algebra, operation)
    monkeypatch.setattr(_algebra, operation, lambda *arguments: real(*arguments)[:-32] + bytes(32))
    with pytest.raises(TriplemintError, match="disagrees with curve25519-dalek"):
        shares_of(1).commit_encoded()


def test_wrong_lengths_and_unknown_kernels_are_refused():
    one, two = Vector.zeros(1), Vector.zeros(2)
    for misuse, complaint in [
        (lambda: commit_encoded(two, one, two), "length"),
        (lambda: commit_encoded(two, two, one), "length"),
        (lambda: add_encoded([bytes(33)]), "length"),
        (lambda: add_encoded([bytes(32), b""]), "length"),
        (lambda: use_kernel("neon"), "no neon kernel"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            misuse()
