"""Before any share is sent, engines agree on the program and on the stock."""

import pytest

from tests.parties import CLUSTER_ID, assert_caught, run_parties, tampering
from tests.wiretap import flip
from triplemint.common.errors import ProgramMismatch
from triplemint.common.stock import Grade
from triplemint.online.engine.agreement import agree_on_program, agree_on_stock

TERMS = {"name": "q3", "program": b"digest", "grade": Grade()}


@pytest.mark.parametrize(
    ("other", "term"),
    [
        ({"name": "q4"}, "name"),
        ({"program": b"another"}, "program"),
        ({"grade": Grade(security=39)}, "security level"),
        ({"grade": Grade(insecure=True)}, "security level"),
    ],
)
async def test_engines_that_differ_in_any_term_start_no_session(other, term):
    def protocol(session):
        return agree_on_program(session.channel, CLUSTER_ID, **TERMS | (other if session.party == 3 else {}))

    results = await run_parties(3, protocol)
    assert [(type(results[party]), results[party].party) for party in (1, 2)] == [(ProgramMismatch, 3)] * 2
    assert f"another {term} than" in str(results[1])


async def test_honest_parties_that_were_assigned_different_stock_stop():
    results = await run_parties(3, lambda session: agree_on_stock(session, b"these" if session.party < 3 else b"those"))
    assert_caught(results, "assignment", 1)


async def test_a_party_that_confirms_the_stock_to_only_one_peer_stops_both():
    cheat = tampering("assignment", flip, to=2)
    results = await run_parties(3, lambda session: agree_on_stock(session, b"these"), {1: cheat})
    assert_caught(results, "broadcast", 1)
