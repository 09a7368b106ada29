"""Values that live through many checks."""

import numpy as np
import pytest

from tests.parties import assert_caught, deal, lying, plus_one, run_honestly, run_parties
from triplemint.common.algebra.field import scalar, signed, vector
from triplemint.common.pedersen import opening
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, pull_back

STEPS = 12


def long_lived(start):
    """A protocol that takes a value through every linear operation, and opens it after each step."""
    dealt = deal(3, start)

    async def protocol(session):
        opener, first = Opener(session), PedersenShared.of(session.party, dealt[session.party])
        x = first
        for step in range(STEPS):
            x = advance(x, first, step)
            opened = await opener.open(x)
        assert first.expr.materialised
        return signed(opened)

    return protocol


def advance(x, first, step):
    joined = PedersenShared.concatenate(
        [x[1:] * vector([2, -3, 1]), PedersenShared.constant(x.party, vector([step])), -first]
    )
    mixed = joined.scatter_add(np.array([0, 1, 2, 3, 0, 0, 2, 3]), 4).row_products(vector([1, 2, 0, -1]), 2)
    return mixed[np.array([3, 0, 0, 2])] * scalar(5) - first + x + scalar(7)


def advance_in_the_clear(x, first, step):
    folded = np.array([2 * x[1] - first[0] - first[1], -3 * x[2], x[3] - first[2], step - first[3]], dtype=object)
    return (folded.reshape(2, 2) @ np.array([[1, 0], [2, -1]])).ravel()[[3, 0, 0, 2]] * 5 - first + x + 7


@pytest.mark.parametrize("block", [2, 1000], ids=["encoded", "decoded"])
async def test_every_linear_operation_still_passes_its_check_once_it_is_settled(monkeypatch, block):
    monkeypatch.setattr("triplemint.common.pedersen.commitment_state._BLOCK", block)
    x = first = np.array([3, -4, 5, 2**100], dtype=object)
    for step in range(STEPS):
        x = advance_in_the_clear(x, first, step)
    assert await run_honestly(3, long_lived(first.tolist())) == dict.fromkeys([1, 2, 3], x.tolist())


@pytest.mark.parametrize("step", [4, STEPS - 1])
async def test_a_false_opening_is_caught_after_settling(step):
    results = await run_parties(3, long_lived([3, -4, 5, 6]), {2: lying("open", plus_one, step)})
    assert_caught(results, "opening", cheater=2)


@pytest.mark.parametrize("length", [200, 800])
async def test_checking_a_long_loop_takes_a_fixed_amount_of_work_a_step(monkeypatch, length):
    """The loop adds up a long vector element by element, and opens the sum at each step."""
    dealt, points = deal(2, list(range(length))), []

    def counting(weighted, postponed):
        sources, constant = pull_back(weighted, postponed)
        points.append(sum(len(weights) for _, weights in sources))
        return sources, constant

    async def protocol(session):
        opener, x = Opener(session), PedersenShared.of(session.party, dealt[session.party])
        totals = [x[:1]]
        for k in range(1, length):
            totals.append(totals[-1] + x[k : k + 1])
            opened = await opener.open(totals[-1])
        assert signed(opened) == [sum(range(length))]
        return sum(total.expr.visits for total in totals)

    monkeypatch.setattr(opening, "pull_back", counting)
    visits = await run_honestly(2, protocol)
    assert visits[1] <= 8 * length
    assert sum(points) / 2 <= 12 * length
