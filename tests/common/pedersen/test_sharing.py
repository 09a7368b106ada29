"""Linear operations on sharings, the forms that follow them, and sharings as stock."""

import numpy as np
import pytest

from tests.parties import deal, deal_items, recombine, run_honestly
from triplemint.common.algebra.field import Vector, random_vector, scalar, signed, total, vector
from triplemint.common.pedersen.commitments import Shares, pack_items, public_part, publish, unpack_items
from triplemint.common.pedersen.shared import PedersenShared, pull_back
from triplemint.common.stock import ITEM_BYTES, KINDS

X, Y = [1, 2, 3, 4], [10, -20, 30, 50]


def doubled(x, times):
    for _ in range(times):
        x = x + x
    return x


OPERATIONS = {
    "sum": (lambda x, y: x + y, [11, -18, 33, 54]),
    "difference": (lambda x, y: x - y, [-9, 22, -27, -46]),
    "negation": (lambda x, y: -x, [-1, -2, -3, -4]),
    "offset": (lambda x, y: x + vector(Y) - scalar(1), [10, -19, 32, 53]),
    "factors": (lambda x, y: x * vector(Y) * scalar(2), [20, -80, 180, 400]),
    "constant": (lambda x, y: PedersenShared.constant(x.party, vector(X)) - y, [-9, 22, -27, -46]),
    "slices": (lambda x, y: x[1:3] + y[:][2:], [32, 53]),
    "empty": (lambda x, y: x[3:1], []),
    "indices": (lambda x, y: y[np.array([3, 0, 3])], [50, 10, 50]),
    "concatenation": (lambda x, y: PedersenShared.concatenate([y[:1], x[:0], x, y[:1]]), [10, 1, 2, 3, 4, 10]),
    "scatter_add": (lambda x, y: y.scatter_add(np.array([2, 0, 2, 2]), 3), [-20, 0, 90]),
    "matrix": (lambda x, y: x.row_products(vector([1, 0, 1, 1, 5, 7]), 2), [1, 3, 19, 3, 7, 43]),
    "reuse": (lambda x, y: (z := x + scalar(1)) * scalar(3) - (z + y), [-6, 26, -22, -40]),
    "doubling": (lambda x, y: doubled(x, 200), [value << 200 for value in X]),
}


@pytest.mark.parametrize(("operation", "expected"), OPERATIONS.values(), ids=OPERATIONS)
def test_an_operation_gives_shares_of_its_result_and_a_form_that_leads_back_to_the_sources(operation, expected):
    x, y = deal(3, X), deal(3, Y)
    results = {party: operation(PedersenShared.of(party, x[party]), PedersenShared.of(party, y[party])) for party in x}
    assert signed(total(result.values for result in results.values())) == expected

    weights = random_vector(len(expected))
    for party, result in results.items():
        sources, constant = pull_back([(result.expr, weights)])
        secrets = {x[party]: vector(X), y[party]: vector(Y)}
        assert total([constant, *(secrets[s].dot(on) for s, on in sources)]) == vector(expected).dot(weights)


def test_a_long_chain_is_pulled_back_without_recursion_and_meets_its_source_once():
    source = deal(2, [1])[1]
    x = running = PedersenShared.of(1, source)
    for _ in range(3000):
        running = running + x
    assert pull_back([(running.expr, scalar(1)), (x.expr, scalar(5))]) == ([(source, scalar(3006))], scalar(0))


@pytest.mark.parametrize(
    "misuse",
    [lambda x: x + x[:1], lambda x: x[:1] * Vector.zeros(4), lambda x: x[:1] + Vector.zeros(4), lambda x: x[::2]],
)
def test_a_sharing_is_never_stretched_or_stepped_through(misuse):
    with pytest.raises(ValueError, match=r"differ|no step"):
        misuse(PedersenShared.of(1, deal(2, X)[1]))


def test_no_share_is_printed():
    shares = Shares(*[scalar(123456789)] * 3)
    assert "123456789" not in repr([shares, PedersenShared.constant(1, shares.values)])


async def test_published_commitments_are_to_the_sums_of_all_shares():
    async def protocol(session):
        shares = [Shares.blind(vector(values) * scalar(session.party)) for values in (X, Y, X[::-1])]
        return pack_items((await publish(session, "rand", shares)).sharings)

    values = recombine("triple", (await run_honestly(3, protocol)).values())
    assert [signed(vector(part)) for part in values] == [[6 * value for value in part] for part in (X, Y, X[::-1])]


def test_equal_shares_get_different_commitments_under_both_blindings():
    first, second = Shares.blind(scalar(0)), Shares.blind(scalar(0))
    assert len({rho.to_bytes() for rho in (first.rho1, first.rho2, second.rho1, second.rho2)}) == 4


@pytest.mark.parametrize("kind", KINDS)
def test_packed_items_can_be_cut_between_any_two_and_have_one_public_part(kind):
    items = deal_items(2, kind, 3)
    parts = unpack_items(kind, items[1])
    assert pack_items(parts) == items[1]
    assert pack_items([part[1:] for part in parts]) == items[1][ITEM_BYTES[kind] :]
    assert public_part(items[1]) == public_part(items[2])
    assert public_part(items[1])[:32] == parts[0].commitments[:32]
