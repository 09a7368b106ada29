"""A false claim of a rollback voids the stock, but can always be traced to the party that made it."""

import pytest


def blame(nodes, party):
    (incident,) = nodes[party].incidents.latest(9)
    return incident.party, incident.reported_by


@pytest.mark.guards("A rollback claim is passed on with its sources", "RollbackDetector._begin_epoch", "call sources")
@pytest.mark.parametrize(
    "lie",
    [
        {"epoch": 1, "rolled_back": 2},
        {"epoch": 1, "rolled_back": 2, "rollback_sources": [2]},
        {"epoch": 1, "rolled_back": 2, "rollback_sources": [3, 1, 9]},
        {"witnessed": 99},
    ],
    ids=str,
)
def test_a_party_that_passes_on_a_false_claim_about_its_store_is_not_taken_to_admit_it(nodes, lie):
    job = nodes.order(kind="random", count=4)

    nodes[2].receive_state(3, nodes[3].state_for(2).model_copy(update=lie))
    nodes.restart(2)
    nodes.tell(2, 1)

    for party in (1, 2):
        error = nodes[party].jobs.get(job.id).error
        assert blame(nodes, party) == (2, 3)
        assert (error.code, error.party, error.reported_by) == ("stock_voided", 2, 3)
        assert "party 3" in error.detail and "its own" not in error.detail


def test_a_party_that_finds_out_by_itself_is_named_on_no_other_partys_word(nodes):
    job = nodes.order(kind="random", count=4)
    nodes[3].context.set_meta("restored", True)
    nodes.restart(3)

    nodes.tell(1, 3)
    nodes.tell(3, 1)

    assert blame(nodes, 1) == blame(nodes, 3) == (3, None)
    error = nodes[1].jobs.get(job.id).error
    assert "party 3 reports that its own store" in error.detail and "reported_by" not in error.model_dump()
