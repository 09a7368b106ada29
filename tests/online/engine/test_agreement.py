"""Before any share is sent, engines agree on the program and on the stock."""

import pytest

from tests.parties import CLUSTER_ID, assert_caught, run_parties, tampering
from tests.wiretap import flip
from triplemint.common.errors import ProgramMismatch
from triplemint.common.stock import StockSpec
from triplemint.online.engine.agreement import agree_on_program, agree_on_stock
from triplemint.online.engine.parameters import as_texts

TERMS = {"name": "q3", "program": b"digest", "spec": StockSpec()}


@pytest.mark.guards("All parties submitted the same name, program and security level")
@pytest.mark.parametrize(
    ("other", "term"),
    [
        ({"name": "q4"}, "name"),
        ({"program": b"another"}, "program"),
        ({"spec": StockSpec(security=39)}, "security level"),
        ({"spec": StockSpec(insecure=True)}, "security level"),
    ],
)
async def test_engines_that_differ_in_any_term_start_no_session(other, term):
    def protocol(session):
        return agree_on_program(session.channel, CLUSTER_ID, **TERMS | (other if session.party == 3 else {}))

    results = await run_parties(3, protocol)
    assert [(type(results[party]), results[party].party) for party in (1, 2)] == [(ProgramMismatch, 3)] * 2
    assert f"another {term} than" in str(results[1])


@pytest.mark.parametrize(
    ("mine", "theirs", "words"),
    [
        (
            {"k": 2, "q": [1, 2]},
            {"k": "3", "q": "[1,2]"},
            'differ: this party gave --param "k=2", and party 2 gave another value.',
        ),
        ({"k": 2}, {}, 'this party gave --param "k=2", and party 2 left it out.'),
        ({}, {"k\x1b[2J": 2}, "party 2 gave --param k??2J, and this party left it out."),
        ({"k": 2}, {"k": "2"}, "compare your program files and triplemint versions."),
        ({"k": 2}, dict.fromkeys("abcdefghijklmnopq"), "another program than party 1 did."),
    ],
)
async def test_a_mismatch_names_the_parameters_that_differ(mine, theirs, words):
    def protocol(session):
        params = as_texts(mine if session.party == 1 else theirs)
        return agree_on_program(session.channel, CLUSTER_ID, "q3", bytes([session.party]), StockSpec(), params=params)

    assert (await run_parties(2, protocol))[1].detail.endswith(words)


async def test_parameters_that_give_the_same_program_may_differ():
    def protocol(session):
        return agree_on_program(session.channel, CLUSTER_ID, **TERMS, params={"k": str(session.party)})

    assert len({session.id for session in (await run_parties(2, protocol)).values()}) == 1


@pytest.mark.guards("All parties were assigned the same stock", "agree_on_stock", "raise assignment")
async def test_honest_parties_that_were_assigned_different_stock_stop():
    results = await run_parties(3, lambda session: agree_on_stock(session, b"these" if session.party < 3 else b"those"))
    assert_caught(results, "assignment", 1)


@pytest.mark.guards(
    "The digest of the assigned stock is broadcast with an echo", "agree_on_stock", "swap broadcast exchange"
)
async def test_a_party_that_confirms_the_stock_to_only_one_peer_stops_both():
    cheat = tampering("assignment", flip, to=2)
    results = await run_parties(3, lambda session: agree_on_stock(session, b"these"), {1: cheat})
    assert_caught(results, "broadcast", 1)
