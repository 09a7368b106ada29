"""Claims that are folded before their check, so that their stock can be freed."""

import pytest

from tests.parties import assert_caught, deal, lying, run_honestly, run_parties
from triplemint.common.algebra.field import Vector, scalar, signed
from triplemint.common.pedersen import opening
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples

A, B = [11, 12], [21, 22]
TRIPLES = [deal(3, values) for values in (A, B, [a * b for a, b in zip(A, B, strict=True)])]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(opening, "FOLDED_ELEMENTS", 1)
    monkeypatch.setattr(opening, "PROOF_BLOCK", 2)


def triples(party, count):
    return Triples(*(PedersenShared.of(party, dealt[party][:count]) for dealt in TRIPLES))


def with_errors(*errors):
    """Add each error to the last share of one opening."""

    def cheat(session):
        for occurrence, error in enumerate(errors):

            def alter(payload, error=error):
                return payload[:-32] + (Vector.from_bytes(payload[-32:]) + scalar(error)).to_bytes()

            lying("open", alter, occurrence)(session)

    return cheat


def squarings():
    dealt = deal(3, [2, -3])

    async def protocol(session):
        opener, x = Opener(session), PedersenShared.of(session.party, dealt[session.party])
        for _ in range(3):
            x = await opener.mul(x, x, triples(session.party, 2))
            assert len(opener._unchecked.zeros) == 1
        return signed(await opener.open(x)), opener.check_rounds

    return protocol


def bit_proof(values):
    dealt = deal(3, values)

    async def protocol(session):
        async def take(count):
            return triples(session.party, count)

        opener, x = Opener(session), PedersenShared.of(session.party, dealt[session.party])
        await opener.expect_zero_products(x, x - scalar(1), take, "range", "not a bit")
        return opener.rounds, opener.check_rounds

    return protocol


async def test_folding_keeps_one_claim_and_takes_no_round():
    assert (await run_honestly(3, squarings()))[1] == ([2**8, 3**8], 2)
    assert (await run_honestly(3, bit_proof([0, 1, 1, 0, 1])))[1] == (3, 2)


@pytest.mark.guards("A false opening is caught after its claim was folded", "Opener._fold", "false folded")
@pytest.mark.parametrize("errors", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, -1, 0)])
@pytest.mark.parametrize("protocol", [squarings(), bit_proof([0, 1, 1, 0, 1])], ids=["chain", "proof"])
async def test_a_false_opening_is_caught_wherever_it_was_folded(protocol, errors):
    assert_caught(await run_parties(3, protocol, {3: with_errors(*errors)}), "opening", 3)


@pytest.mark.guards("Every block of a range proof is checked", "Opener.expect_zero_products", "call _linear_check")
@pytest.mark.parametrize("place", range(5))
async def test_a_product_that_is_not_zero_is_caught_in_any_block(place):
    assert_caught(await run_parties(3, bit_proof([2 * (k == place) for k in range(5)])), "range", None)
