"""Comparing clocks before a dgkn run, with parties that send false readings."""

import time

import pytest

from tests.dealers import signer
from tests.parties import run_parties, tampering
from triplemint.online.backends.synchronisation import compare_clocks


def reading(milliseconds, to=None):
    return tampering("clock", lambda said: said[:-8] + milliseconds.to_bytes(8), to)


def off_by(seconds, to=None):
    return reading(round(1000 * (time.time() + seconds)), to)


async def compare(parties, cheats):
    began = time.time()

    async def side(session):
        await compare_clocks(session, signer(session.party), began)
        await session.exchange("next", b"")

    return await run_parties(parties, side, cheats)


async def test_of_two_parties_whose_clocks_differ_neither_is_blamed():
    for error in (await compare(2, {1: off_by(-360), 2: off_by(360)})).values():
        assert (error.code, error.party) == ("clock_skew", None)
        assert "both parties" in error.hint


@pytest.mark.guards("Clocks are compared before `dgkn` reserves stock", "compare_clocks", "false sorted")
async def test_a_party_that_sends_its_peers_different_readings_is_named_by_each_of_them():
    def cheat(session):
        off_by(360, to=1)(session)
        off_by(-360, to=2)(session)

    results = await compare(4, {4: cheat})
    assert [(results[party].code, results[party].party) for party in (1, 2)] == [("clock_skew", 4)] * 2
    assert "ahead of" in results[1].detail and "behind" in results[2].detail
    assert results[3].code == "peer_aborted"


async def test_the_largest_reading_names_its_sender():
    results = await compare(4, {4: reading(2**64 - 1)})
    assert [(results[party].code, results[party].party) for party in (1, 2, 3)] == [("clock_skew", 4)] * 3


async def test_a_party_does_not_blame_itself_for_clocks_that_are_off_in_opposite_directions():
    results = await compare(4, {3: off_by(360), 4: off_by(-360)})
    assert {results[1].party, results[2].party} <= {3, 4}
