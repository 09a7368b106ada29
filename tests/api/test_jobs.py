import time

import pytest

from tests.parties import deal_items
from triplemint.api.core.context import new_id
from triplemint.api.core.peer_state import Proposal
from triplemint.common.errors import CheckFailed, Refused


def states(nodes, job):
    return [node.jobs.get(job.id).state for node in nodes]


def available(nodes):
    return [counts[0] for _, counts in sorted(nodes.counts().items())]


def test_a_batch_is_available_only_with_every_partys_signature(nodes):
    job = nodes.order(2, count=4, kind="random")
    attempt, items = nodes.store(job, at=(1, 2))
    nodes[3].batch_commit._is_running = lambda _: True

    nodes.settle()
    assert available(nodes) == [0, 0, 0]

    nodes[3].batch_commit.store(attempt, items[3], 0)
    nodes.settle()
    assert available(nodes) == [4, 4, 4]
    assert states(nodes, job) == ["succeeded"] * 3


def test_signatures_are_passed_along_to_a_node_that_crashed_without_them(nodes):
    job = nodes.order(count=4, kind="random")
    nodes.store(job)
    nodes.tell(2, 1)
    nodes.tell(3, 1)
    nodes.crash(2)

    nodes.restart(3)
    nodes.settle()

    assert available(nodes) == [4, 4]


def test_a_batch_that_one_party_never_stored_is_dropped_and_is_an_incident(nodes):
    job = nodes.order(count=1)
    nodes.store(job, at=(1, 2))

    nodes.settle()

    assert [node.stock.positions(job.id) for node in nodes] == [set()] * 3
    assert [(incident.party, incident.name) for incident in nodes[1].incidents.latest(9)] == [(3, "party3")]
    assert nodes[1].jobs.get(job.id).active


def test_a_signature_on_other_commitments_fails_the_job_and_stores_nothing(nodes):
    job = nodes.order(count=4, kind="random")
    nodes.store(job, items={**deal_items(3, "random", 4), 3: deal_items(3, "random", 4)[3]})

    nodes.settle()

    assert available(nodes) == [0, 0, 0]
    assert [node.jobs.get(job.id).error.code for node in nodes] == ["check_failed"] * 3


def test_a_party_cannot_sign_in_anothers_name(nodes):
    job = nodes.order(count=4, kind="random")
    attempt, _ = nodes.store(job, at=(1, 2))
    forged = dict.fromkeys((2, 3), nodes[2].stock.get(attempt.id).signatures[2])
    nodes.lies[2] = lambda _, state: state.model_copy(update={"signatures": {attempt.id: forged}})

    nodes.tell(2, 1)

    assert available(nodes)[0] == 0
    assert nodes[1].jobs.get(job.id).error.check == "signature"


def test_a_plan_weaker_than_the_job_asks_for_is_refused_by_name(nodes):
    def weaken(_, state):
        offers = [
            offer.model_copy(update={"spec": offer.spec.model_copy(update={"security": 60})}) for offer in state.offers
        ]
        return state.model_copy(update={"offers": offers})

    nodes.lies[1] = weaken
    job = nodes.order(count=10)

    assert states(nodes, job) == ["failed"] * 3
    error = nodes[2].jobs.get(job.id).error
    assert (error.code, error.party) == ("refused", 2)


def test_a_failed_check_halts_every_node_until_its_own_operator_resumes(nodes):
    job = nodes.order(count=1)
    nodes[2].jobs.end(job.id, CheckFailed("party 3 cheated.", party=3, check="seed").info())
    nodes.settle()
    nodes.restart(2)

    for party in (1, 2):
        with pytest.raises(Refused, match="party 3 cheated"):
            nodes.order(party, count=1)
    nodes[1].jobs.resume()
    nodes[3].jobs.resume()
    error = nodes[1].jobs.get(nodes.order(count=1).id).error
    assert (error.code, error.party) == ("refused", 2)

    nodes[2].jobs.resume()
    assert states(nodes, nodes.order(count=1)) == ["queued"] * 3


def test_batches_lost_together_are_one_incident_and_the_fourth_halts_jobs(nodes):
    job = nodes.order(count=1)
    for _ in range(4):
        assert nodes[2].jobs.get(job.id).active
        began = time.time()
        for _ in range(5):
            nodes[2].incidents.lost_batch(job.id, 3, "the connection to party 3 was lost.", began)
    nodes.settle()

    assert len(nodes[2].incidents.latest(99)) == 4
    assert [node.jobs.get(job.id).error.code for node in nodes] == ["too_many_incidents"] * 3
    assert all(node.jobs.halt for node in nodes)


def test_a_job_cancelled_while_a_party_was_down_is_cancelled_there_when_it_returns(nodes):
    job = nodes.order(count=1)
    nodes.crash(3)
    nodes[2].jobs.cancel(job.id)

    nodes.restart(3)
    nodes.settle()

    assert states(nodes, job) == ["cancelled"] * 3


def test_a_new_job_fails_naming_a_party_that_stays_down_while_an_accepted_one_waits_longer(nodes, monkeypatch):
    accepted = nodes.order(count=1)
    nodes.crash(3)
    new = nodes.order(count=1)
    now = time.time()

    monkeypatch.setattr(time, "time", lambda: now + 31)
    nodes.settle()
    error = nodes[2].jobs.get(new.id).error
    assert (error.code, error.party) == ("peer_unreachable", 3)
    assert states(nodes, accepted) == ["queued"] * 2

    monkeypatch.setattr(time, "time", lambda: now + 3601)
    nodes.settle()
    assert states(nodes, accepted) == ["failed"] * 2


@pytest.mark.parametrize("fault", [None, "no such job", "no such batch", "batch made", "id used", "halted"])
def test_a_node_starts_only_attempts_that_its_own_records_allow(nodes, fault):
    used, _ = nodes.stock("random", 1)
    job = nodes.order(count=70_000, kind="random")
    node, started = nodes[2], []
    node.jobs.update(job.id, state="running")
    node.batch_commit.store(Proposal(id=new_id(), job=job.id, position=0), bytes(128), 0)
    node.scheduler.idle.append(object())
    node.scheduler._start = started.append
    if fault == "halted":
        node.context.set_meta("halt", "a check failed.")
    proposal = Proposal(
        id=used if fault == "id used" else new_id(),
        job=new_id() if fault == "no such job" else job.id,
        position={"no such batch": 2, "batch made": 0}.get(fault, 1),
    )
    node.scheduler.unstarted = lambda: 1
    nodes.lies[1] = lambda _, state: state.model_copy(update={"attempts": [proposal]})

    nodes.tell(1, 2)

    assert (started, node.state_for(1).closed) == (([], [proposal.id]) if fault else ([proposal], []))


def test_a_cheater_that_spreads_its_incidents_over_new_jobs_halts_the_node_too(nodes):
    def lose_a_batch_of_a_new_job():
        job = nodes.order(party=3, count=1, kind="random")
        nodes[2].incidents.lost_batch(job.id, 1, "party 3 no longer hears from party 1.", time.time(), reported_by=3)
        nodes[3].jobs.cancel(job.id)

    for _ in range(21):
        assert nodes[2].jobs.halt is None
        # Resuming a node that has not halted forgives nothing.
        nodes[2].jobs.resume()
        lose_a_batch_of_a_new_job()

    assert "21 incidents" in nodes[2].jobs.halt
    assert nodes[2].incidents.latest(1)[0].reported_by == 3
    assert nodes[3].jobs.get(nodes.order(party=3, count=1).id).error.code == "refused"
    nodes[2].jobs.resume()
    lose_a_batch_of_a_new_job()
    assert nodes[2].jobs.halt is None
