"""A node is killed, or its disk fills, at each step of making a batch and of reserving and taking from it."""

import itertools
from collections import Counter

import pytest

from tests.faults.stage import PLAN

PARTIES = (1, 2, 3)


async def store_and_spend(stage, name):
    job = stage.place_order(2)
    await stage.rest()
    stage.ask(name, 2)
    await stage.rest()
    stage.take(name)
    await stage.rest()
    return job


async def assert_recovers(stage, name, job):
    """The job succeeds, and all that the inventories show can be taken."""
    assert await stage.rest()
    for node in stage:
        if node.reservations.undecided() or node.reservations.reserved():
            node.reservations.close(name)
    assert await stage.rest()
    assert job is None or [node.jobs.get(job).state for node in stage] == ["succeeded"] * 3
    ((available, reserved, consumed),) = set(stage.counts().values())
    assert (reserved, available + consumed) == (0, sum(each.produced for each in stage[3].jobs.page(1000, None)))

    before = {party: len(stage.handed[party]) + available for party in PARTIES}
    stage.ask(f"{name}-rest", available)
    await stage.rest()
    stage.take(f"{name}-rest")

    assert {party: len(stage.handed[party]) for party in PARTIES} == before
    stage.assert_sound(PARTIES)
    for node in stage:
        assert not node.jobs.active and not node.jobs.halt and not node.stock.pending()
        assert node.context.get_meta("epoch", 0) == 0


async def sweep(stage, victim, fault, at, stride):
    """Returns the kinds of step at which `fault` struck."""
    struck = Counter()
    await stage.rest()
    for number in itertools.count(stride // 2, stride):
        seen = []

        def on_step(party, what, seen=seen, number=number):
            if party == victim and at in what:
                seen.append(what)
                if len(seen) == number + 1:
                    fault(victim)

        stage.on_step = on_step
        job = await store_and_spend(stage, f"step{number}")
        stage.on_step = lambda party, what: None
        stage.full.clear()
        await assert_recovers(stage, f"step{number}", job)
        if len(seen) <= number:
            break
        struck[seen[number]] += 1
    assert struck and len(stage.handed[victim]) > PLAN.outputs
    print(f"party {victim}: {struck.total()} steps, {dict(struck)}")
    return struck


@pytest.mark.parametrize("stride", [13, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("victim", [1, 2])
@pytest.mark.timeout(1800)
async def test_a_node_that_is_killed_at_any_step_hands_nothing_out_twice_and_catches_up(stage, victim, stride):
    struck = await sweep(stage, victim, stage.kill, "", stride)

    assert stride > 1 or len(struck) == 6


@pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("victim", [1, 2])
@pytest.mark.timeout(1800)
async def test_a_node_whose_disk_fills_at_any_commit_catches_up_when_there_is_room(stage, victim, stride, caplog):
    await sweep(stage, victim, stage.full.add, "before commit", stride)

    assert f"party {victim} cannot write to node.db" in caplog.text
    assert not any(node.incidents.latest(1) for node in stage)
