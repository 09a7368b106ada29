import asyncio
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from triplemint.api.core.context import new_id
from triplemint.api.core.peer_state import Proposal, Scheduling
from triplemint.api.jobs import worker_registry
from triplemint.api.jobs.relay import Lease
from triplemint.api.orders import TopUp
from triplemint.api.refills import RefillRule
from triplemint.api.rest.schemas import describe_job
from triplemint.common.errors import InvalidInput, Refused
from triplemint.offline.plan import JobSpec
from triplemint.offline.registry import plan_job

RULE = RefillRule(protocol="orlandi", kind="random", low=4, target=10)


def schedule(nodes, count=1, **scheduling):
    spec = JobSpec(count=count, kind="random")
    job = nodes[2].jobs.create(spec, plan_job(spec, 3), scheduling=Scheduling(**scheduling))
    nodes.settle()
    return job


def next_job(nodes):
    """The job whose batch party 1 would start if every party had a free worker."""
    scheduler = nodes[1].scheduler
    scheduler.idle, scheduler.free_workers = [SimpleNamespace()], lambda party: 1
    proposal, scheduler.idle = scheduler._propose(), []
    return proposal and proposal.job


def in_hours(hours):
    return datetime.now(UTC) + timedelta(hours=hours)


def let_pass(monkeypatch, seconds):
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)


async def while_connected(nodes, *work):
    done = asyncio.gather(*work)
    while not done.done():
        nodes.settle()
        await asyncio.sleep(0.001)
    nodes.settle()
    return done.result()


async def check_refills(nodes):
    """Let every node's rules act at the same time. Returns the counts of the jobs that are then active."""
    await while_connected(nodes, *(node.refills.check_rules() for node in nodes))
    return [job.spec.count for job in nodes[1].jobs.active.values()]


def test_the_next_batch_goes_to_the_highest_priority_and_among_equals_to_the_oldest(nodes):
    background = schedule(nodes, priority=-1)
    large, later = schedule(nodes, 200_000), schedule(nodes)
    nodes[1].jobs.update(large.id, state="running")
    urgent = schedule(nodes, priority=5, label="<b>now</b>")

    assert describe_job(nodes[3], nodes[3].jobs.get(urgent.id)).label == "<b>now</b>"
    for job in (urgent, large, later, background):
        assert next_job(nodes) == job.id
        nodes[1].jobs.cancel(job.id)


def test_a_job_with_a_start_time_calls_no_worker_and_outlasts_an_outage_until_then(nodes, monkeypatch):
    job = schedule(nodes, start_at=in_hours(8))
    assert (next_job(nodes), [node.scheduler.wanted for node in nodes]) == (None, [0, 0, 0])
    assert describe_job(nodes[3], nodes[3].jobs.get(job.id)).waiting.startswith("waiting until")

    nodes.crash(3)
    let_pass(monkeypatch, 7 * 3600)
    nodes.settle()
    nodes.restart(3)
    let_pass(monkeypatch, 3601)
    nodes.settle()

    assert (next_job(nodes), [node.scheduler.wanted for node in nodes]) == (job.id, [1, 1, 1])


def test_party_1_cannot_start_a_job_before_its_time(nodes):
    early = Proposal(id=new_id(), job=schedule(nodes, start_at=in_hours(8)).id, position=0)
    schedule(nodes)
    nodes[2].scheduler.idle.append(object())
    nodes.lies[1] = lambda _, state: state.model_copy(update={"attempts": [early]})

    nodes.tell(1, 2)

    assert nodes[2].state_for(1).closed == [early.id]


@pytest.mark.parametrize(
    "fields",
    [
        {"label": "x" * 201},
        {"label": "two\nlines"},
        {"label": "\x1b[2J"},
        {"label": "\ud800"},
        {"priority": 101},
        {"start_at": "2031-01-01T22:00"},
        {"start_at": "0001-01-01T00:00+05:00"},
    ],
)
def test_a_wrong_label_priority_or_start_time_is_refused(fields):
    with pytest.raises(ValidationError):
        Scheduling(**fields)


async def test_a_start_years_ahead_is_refused_and_stock_for_tonight_does_not_count_for_now(nodes):
    with pytest.raises(InvalidInput, match="366 days"):
        schedule(nodes, start_at=in_hours(24 * 367))
    tonight = schedule(nodes, 10, start_at=in_hours(8))

    for when, counts in ((in_hours(9), True), (None, False)):
        request = TopUp(needs={"random": 10}, start_at=when)
        ((job,),) = await while_connected(nodes, nodes[1].orders.top_up(request))
        assert (job.id == tonight.id) == counts


async def test_a_worker_whose_host_goes_silent_is_counted_no_longer_and_loses_its_lease(nodes, monkeypatch):
    class Silent:
        async def receive(self):
            await asyncio.Event().wait()

        async def send_text(self, text):
            nodes.tell(2, 1)
            counted.append(nodes[1].context.peer_states[2].worker_slots)

        async def close(self):
            pass

    monkeypatch.setattr(worker_registry, "SILENCE_SECONDS", 0.01)
    schedule(nodes, 200_000)
    counted, its, anothers = [], Lease(Silent(), "silent"), Lease(Silent(), "other")
    nodes[2].scheduler.idle += [its, anothers]

    await nodes[2].workers.serve_worker(Silent(), "silent", 3)

    assert (counted, nodes[2].workers.size, its.gone, anothers.gone) == ([3], 0, True, False)
    assert await its.receive() is None


async def test_rules_at_every_party_fill_a_pool_once_and_again_only_when_it_is_below_low(nodes):
    for node in nodes:
        node.refills.put(RULE)
    assert await check_refills(nodes) == await check_refills(nodes) == [10]
    nodes.restart(2)
    assert await check_refills(nodes) == [10]
    assert [refill.state for node in nodes for refill in node.refills.all()] == ["filling"] * 3

    nodes.store(*nodes[1].jobs.active.values())
    nodes.reserve("some", needs={"random": 6})
    assert await check_refills(nodes) == []
    assert nodes[2].refills.all()[0].state == "stocked"

    nodes.reserve("more", needs={"random": 1})
    assert await check_refills(nodes) == [7]


async def test_a_removed_rule_orders_nothing_even_after_a_restart(nodes):
    nodes[2].refills.put(RULE)
    nodes[2].refills.remove("orlandi", "random")
    assert await check_refills(nodes) == []
    nodes.restart(2)
    assert (await check_refills(nodes), nodes[2].refills.all()) == ([], [])


async def test_a_refused_rule_says_why_and_tries_again_ever_more_rarely(nodes, monkeypatch):
    nodes.folders[3] = nodes.folders[3].reconfigure(stock_cap=5)
    nodes.restart(3)
    nodes.settle()
    with pytest.raises(Refused, match="stock_cap"):
        nodes[3].refills.put(RULE)
    nodes[2].refills.put(RULE)

    for seconds, tries in ((0, 1), (0, 1), (31, 2), (31, 2), (31, 3)):
        let_pass(monkeypatch, seconds)
        await check_refills(nodes)
        await check_refills(nodes)
        assert len(nodes[1].jobs.page(100, None)) == tries
    (refill,) = nodes[2].refills.all()
    assert (refill.state, refill.error.party, refill.error.rule) == ("paused", 3, "stock_cap")


async def test_a_rule_orders_nothing_while_a_party_is_halted_or_down(nodes):
    nodes[2].refills.put(RULE)
    nodes[3].jobs.halt_for("a check failed.")
    nodes.settle()
    await check_refills(nodes)
    assert "resume` at party 3" in nodes[2].refills.all()[0].waiting

    nodes[3].jobs.resume()
    nodes.crash(3)
    await check_refills(nodes)
    assert nodes[2].jobs.page(100, None) == []

    nodes.restart(3)
    nodes.settle()
    assert await check_refills(nodes) == [10]
