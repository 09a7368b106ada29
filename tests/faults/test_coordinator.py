"""Proposals by a malicious party 1 or other party. tests/api has the simpler false assignments and attempts."""

import itertools
import time

import pytest

from tests.faults.stage import put_back, store_files
from triplemint.api.core.context import new_id
from triplemint.api.core.peer_state import Range
from triplemint.common.errors import Conflict
from triplemint.common.stock import ReservationRequest


def lie(nodes, liar, alter, to=(1, 2, 3)):
    """`alter(state)` returns the fields to replace."""
    nodes.lies[liar] = lambda receiver, state: state.model_copy(update=alter(state)) if receiver in to else state


def assign(nodes, batch, start, stop):
    ranges = {"random": [Range(batch=batch, start=start, stop=stop)]}
    lie(nodes, 1, lambda state: {"decisions": [each.model_copy(update={"ranges": ranges}) for each in state.decisions]})


def assert_refused(nodes, name, reason):
    for party in (2, 3):
        error = nodes[party].reservations.get(name).error
        assert error and (error.code, error.party) == ("refused", 1) and reason in error.detail
        with pytest.raises(Conflict):
            nodes[party].reservations.take(name, "random", 0)


def test_items_that_were_handed_over_are_refused_even_after_a_restart(nodes):
    batch, _ = nodes.stock("random", 4)
    nodes.reserve("first", needs={"random": 2})
    for party in (2, 3):
        nodes[party].reservations.take("first", "random", 0)
        nodes.restart(party)
    assign(nodes, batch, 0, 2)

    nodes.reserve("again", needs={"random": 2})

    assert_refused(nodes, "again", "assigned before")


@pytest.mark.guards("Assigned items were never assigned before", "StockStore.assign", "raise Refused 4")
def test_of_two_overlapping_reservations_in_one_message_the_second_is_refused(nodes):
    batch, _ = nodes.stock("random", 4)
    for node in nodes:
        for name in ("first", "second"):
            node.reservations.request(name, ReservationRequest(needs={"random": 2}))
    nodes.tell(2, 1)
    nodes.tell(3, 1)
    first, second = nodes[1].state_for(2).decisions
    overlap = second.model_copy(update={"ranges": {"random": [Range(batch=batch, start=1, stop=3)]}})
    lie(nodes, 1, lambda state: {"decisions": [first, overlap]})

    nodes.settle()

    assert nodes[2].reservations.get("first").state == "reserved"
    assert_refused(nodes, "second", "assigned before")


@pytest.mark.guards("A decision answers the same request at every node", "Allocation._assign", "swap name state")
def test_one_decision_cannot_answer_different_requests_at_different_nodes(nodes):
    nodes.stock("random", 4)
    for node in nodes:
        for name in "xy":
            node.reservations.request(name, ReservationRequest(needs={"random": 2}))
    nodes.tell(2, 1)
    nodes.tell(3, 1)
    x, y = nodes[1].state_for(2).decisions
    swapped = [a.model_copy(update={"tickets": a.tickets | {3: b.tickets[3]}}) for a, b in ((x, y), (y, x))]
    lie(nodes, 1, lambda state: {"decisions": swapped})

    nodes.settle()

    for party, name in itertools.product((2, 3), "xy"):
        assert nodes[party].reservations.get(name).error.code == "refused"
        with pytest.raises(Conflict):
            nodes[party].reservations.take(name, "random", 0)


@pytest.mark.guards(
    "Assigned stock has the requested protocol, kind and security", "StockStore.assign", "raise Refused 2"
)
def test_stock_of_another_protocol_is_refused(nodes):
    nodes.stock("random", 2)
    job = nodes.order(count=2, kind="random", protocol="paillier")
    attempt, _ = nodes.store(job, items=dict.fromkeys((1, 2, 3), bytes(64)))
    nodes.settle()
    assign(nodes, attempt.id, 0, 2)

    nodes.reserve("q3", needs={"random": 2})

    assert_refused(nodes, "q3", "another kind or a lower grade")


@pytest.mark.guards("Assigned stock is from a batch that all parties signed", "StockStore.assign", "raise Refused 1")
def test_a_batch_that_nobody_made_is_refused(nodes):
    nodes.stock("random", 2)
    assign(nodes, new_id(), 0, 2)

    nodes.reserve("q3", needs={"random": 2})

    assert_refused(nodes, "q3", "does not hold")


def test_party_1_cannot_make_a_batch_available_that_a_party_has_not_signed(nodes):
    attempt, _ = nodes.store(nodes.order(count=2, kind="random"), at=(1, 2))
    own = nodes[1].stock.get(attempt.id).signatures[1]
    lie(nodes, 1, lambda state: {"signatures": {attempt.id: dict.fromkeys((1, 2, 3), own)}})

    nodes.tell(1, 2)

    assert nodes.counts()[2] == (0, 0, 0)


@pytest.mark.guards("A peer's plan meets the job's security level", "Jobs._accept_or_refuse", "call verify_plan")
@pytest.mark.parametrize("weaker", [{"tested": 1}, {"tolerated": 0}])
def test_a_weaker_plan_is_refused(nodes, weaker):
    def weaken(offer):
        batches = [batch.model_copy(update=weaker) for batch in offer.plan.batches]
        return offer.model_copy(update={"plan": offer.plan.model_copy(update={"batches": batches})})

    lie(nodes, 1, lambda state: {"offers": list(map(weaken, state.offers))})

    job = nodes.order(count=10)

    assert [(node.jobs.get(job.id).state, node.jobs.get(job.id).error.code) for node in nodes] == [
        ("failed", "refused")
    ] * 3


@pytest.mark.guards("A peer's logical clock never goes back", "RollbackDetector.admits", "false clock 2")
@pytest.mark.parametrize("disguised", [False, True])
def test_a_party_1_whose_store_was_rolled_back_and_that_goes_on_regardless_is_not_followed(nodes, disguised, caplog):
    nodes.stock("random", 4)
    snapshot = store_files(nodes.folders[1])
    nodes.reserve("first", needs={"random": 2})
    latest = nodes[1].state_for(2)
    nodes.crash(1)
    put_back(nodes.folders[1], snapshot)
    nodes.restart(1)
    nodes[1]._rollback.admits = lambda peer, state: True
    if disguised:
        nodes[1].context.set_meta("applied", latest.applied)
        nodes[1].context.set_meta("clock", latest.clock)
    nodes.tell(1, 2)
    assert nodes[2].context.absent == ([] if disguised else [1])

    found = nodes.reserve("again", needs={"random": 2})

    assert nodes.counts()[2] == nodes.counts()[3] == (2, 2, 0)
    if disguised:
        assert_refused(nodes, "again", "assigned before")
    else:
        assert found[2].state == found[3].state == "waiting"
        assert "party 1 shows an older ledger" in caplog.text


@pytest.mark.parametrize(("deceived", "available"), [(1, 0), (2, 2)])
def test_a_party_that_signs_to_one_node_and_denies_the_batch_to_another_leaves_the_inventories_equal(
    nodes, deceived, available
):
    attempt, _ = nodes.store(nodes.order(count=2, kind="random"))
    nodes.tell(deceived, 3 - deceived)
    lie(nodes, 3, lambda state: {"signatures": {}, "missing": [attempt.id]}, to=[deceived])

    for receiver in (deceived, 3 - deceived):
        nodes.tell(3, receiver)
    nodes.settle()

    assert nodes.counts()[1] == nodes.counts()[2] == (available, 0, 0)
    assert not nodes[1].stock.pending() and not nodes[2].stock.pending()


@pytest.mark.parametrize("deceived", [1, 2])
def test_a_false_signature_to_one_node_alone_leaves_the_inventories_equal(nodes, deceived):
    job = nodes.order(count=2, kind="random")
    attempt, _ = nodes.store(job)
    nodes.tell(deceived, 3 - deceived)
    lie(nodes, 3, lambda state: {"signatures": {attempt.id: {3: "0" * 128}}}, to=[deceived])

    for receiver in (deceived, 3 - deceived):
        nodes.tell(3, receiver)
    nodes.settle()

    assert nodes.counts()[1] == nodes.counts()[2]
    assert "party 3 sent a signature on another batch" in nodes[deceived].jobs.halt


def test_a_job_that_a_party_silently_leaves_ends_and_its_unsigned_batch_is_dropped(nodes, monkeypatch):
    job = nodes.order(count=2, kind="random")
    nodes.store(job)
    lie(nodes, 3, lambda state: {"signatures": {}, "jobs": []})
    nodes.settle()
    assert nodes[1].jobs.active

    for hours in (1.1, 2.2):
        monkeypatch.setattr(time, "time", lambda later=job.created_at + hours * 3600: later)
        nodes.settle()

    assert [(nodes[p].jobs.get(job.id).error.party, nodes[p].stock.pending()) for p in (1, 2)] == [(3, [])] * 2
