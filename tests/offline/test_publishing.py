"""The kernels' ristretto255 against curve25519-dalek's."""

import random
from functools import partial

import pytest

from tests.offline.test_modexp import KERNELS, every_kernel
from tests.parties import run_honestly
from triplemint.common.commitments import Shares
from triplemint.common.errors import TriplemintError
from triplemint.common.field import P, Points, vector
from triplemint.offline import _modexp, publishing
from triplemint.offline.publishing import VECTOR_KERNELS, LaneCommitter, committer, committing_on, publish

vector_kernels = pytest.mark.parametrize("kernel", [name for name in KERNELS if name in VECTOR_KERNELS])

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


@every_kernel
def test_every_count_of_commitments_has_the_librarys_bytes(kernel):
    with committing_on(kernel):
        for count in [*range(18), 300]:
            assert committer().commit(shares_of(count, count)) == shares_of(count, count).commit().to_bytes()


@vector_kernels
def test_every_digit_in_every_place_and_every_run_of_borrows_is_right(kernel):
    repeated = [sum(digit << 5 * place for place in range(50)) for digit in range(32)]
    scalars = [*repeated, *(x + 1 for x in repeated), *(k << 250 for k in range(5)), 2**252 - 1, P - 1]
    x, zeros = vector(scalars), vector([0] * len(scalars))
    with committing_on(kernel):
        for shares in (Shares(x, zeros, zeros), Shares(zeros, x, zeros), Shares(zeros, zeros, x), Shares(x, x, x)):
            assert committer().commit(shares) == shares.commit().to_bytes()


@vector_kernels
def test_sums_are_right_for_equal_opposite_and_neutral_points(kernel):
    a, b = (Points.from_uniform_bytes(random.Random(seed).randbytes(64 * 101)) for seed in range(2))
    for terms in ([a], [a, b], [a, a], [a, -a], [a + -a, b], [a, b, -a, b] * 6):
        expected = sum(terms[1:], terms[0]).to_bytes()
        assert publishing._committer(kernel).generators.sum([term.to_bytes() for term in terms]) == expected


@vector_kernels
def test_just_the_encodings_that_the_library_accepts_are_accepted(kernel):
    rng = random.Random(0)
    edges = [base + step for base in (0, FIELD, 2**255, 2**256, 2**52, 2**243) for step in range(-24, 24)]
    values = [*edges, pow(2, (FIELD - 1) // 4, FIELD), *(rng.getrandbits(255) for _ in range(300))]
    values += [*(FIELD - value for value in values), *(value + 2**255 for value in values[-60:])]
    rows = [value.to_bytes(32, "little") for value in values if 0 <= value < 2**256]
    assert 100 < sum(map(is_point, rows)) < len(rows) / 2

    for index, row in enumerate(rows):
        data = bytes(32 * (index % 9)) + row + bytes(32 * (index % 2))
        assert publishing._committer(kernel).generators.sum([bytes(len(data)), data]) == (
            data if is_point(row) else None
        )


async def test_parties_on_different_kernels_publish_the_same_sums():
    async def protocol(session):
        with committing_on(KERNELS[session.party - 1]):
            return await publish(session, "rand", [shares_of(11, 2 * session.party + k) for k in range(2)])

    results = await run_honestly(len(KERNELS), protocol)
    points = {party: [shares_of(11, 2 * party + k).commit() for k in range(2)] for party in results}
    for found in results.values():
        assert found.by_party == {party: list(map(Points.to_bytes, parts)) for party, parts in points.items()}
        sums = [sum(rest, first).to_bytes() for first, *rest in zip(*points.values(), strict=True)]
        assert [sharing.commitments for sharing in found.sharings] == sums


def test_a_kernel_whose_commitments_are_wrong_is_refused_before_it_is_used(monkeypatch):
    real = _modexp.Generators
    monkeypatch.setattr(_modexp, "Generators", lambda kernel, multiples: real(kernel, multiples[::-1]))
    with pytest.raises(TriplemintError, match="disagrees with curve25519-dalek"):
        LaneCommitter("emulated")


def test_the_extension_checks_the_lengths_of_points_and_scalars():
    generators, new = publishing._committer("emulated").generators, partial(_modexp.Generators, "emulated")
    for call, arguments, complaint in [
        (generators.combine, [bytes(32)] * 2, "needs its scalars"),
        (generators.combine, [bytes(64), bytes(64), bytes(32)], "wrong number of rows"),
        (generators.sum, [bytes(33)], "wrong number of rows"),
        (generators.sum, [bytes(32), b""], "wrong number of rows"),
        (new, [bytes(32)], "wrong number of rows"),
        (new, [b"\xff" * 32 * 17 * 51], "not in ristretto255"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            call(arguments)
