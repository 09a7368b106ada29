"""Neither a malicious peer nor a long uptime makes a node stall, grow without limit, or work for nothing."""

import asyncio
import os
import time
from types import SimpleNamespace

import pytest

from tests.api.test_store_size import rows
from tests.faults.stage import PLAN
from triplemint.api import retention
from triplemint.api.core.counters import NodeCounters
from triplemint.api.inventory import secure_delete
from triplemint.api.jobs.relay import Attempt
from triplemint.common.errors import CheckFailed
from triplemint.offline.worker_messages import Revealing, note_frame


@pytest.mark.parametrize("how", ["withdrawn", "restart", "voided"])
def test_a_large_reservation_that_is_abandoned_is_erased_a_little_at_a_time(nodes, monkeypatch, how):
    monkeypatch.setattr(secure_delete, "CHUNKS_AT_A_TIME", 2)
    job = nodes.order(count=7 * 1024, kind="random", protocol="paillier")
    nodes.store(job, items={party: os.urandom(32 * job.spec.count) for party in nodes.folders})
    nodes.settle()
    nodes.reserve("large", protocol="paillier", needs={"random": job.spec.count})

    if how == "voided":
        nodes[2].receive_state(3, nodes[3].state_for(2).model_copy(update={"epoch": 1}))
        nodes[2].reconcile()
    else:
        nodes.restart(2) if how == "restart" else nodes[2].reservations.close("large")

    left = [rows(nodes, "chunks")]
    for _ in range(3):
        nodes[2].reconcile()
        left.append(rows(nodes, "chunks"))
    assert (left, nodes.counts()[2]) == ([5, 3, 1, 0], (0, 0, job.spec.count))


def test_a_partys_own_jobs_and_old_incidents_are_kept(nodes, monkeypatch):
    monkeypatch.setattr(retention, "IDLE_JOBS", 0)
    own = nodes.order(2, count=1, kind="random")
    nodes[2].jobs.cancel(own.id)
    for number in range(3):
        nodes[2].incidents.note(own.id, 3, f"incident {number}")
    monkeypatch.setattr(time, "time", lambda: own.created_at + 1000 * 86_400)

    nodes[2].tidy()

    assert (rows(nodes, "jobs"), rows(nodes, "incidents")) == (1, 3)


def test_a_flood_of_orders_that_never_start_and_of_incidents_is_pruned(nodes, monkeypatch):
    monkeypatch.setattr(retention, "IDLE_JOBS", 2)
    monkeypatch.setattr(retention, "INCIDENTS", 2)
    for _ in range(4):
        nodes[2].jobs.cancel(nodes.order(3, count=1, kind="random").id)
    for number in range(25):
        nodes[2].incidents.note(None, 3, f"incident {number}")

    nodes[2].tidy()

    assert (rows(nodes, "jobs"), rows(nodes, "incidents")) == (2, nodes.folders[2].settings.incident_limit + 1)


async def test_a_job_that_is_cancelled_after_its_work_began_uses_up_its_partys_quota(stage, monkeypatch):
    stage.folders[2] = stage.folders[2].reconfigure(peer_quota=PLAN.outputs)
    stage.restart(2)
    monkeypatch.setattr(Attempt, "run", lambda *_: asyncio.Event().wait())
    first = stage.place_order(3)
    await stage.rest()
    stage[3].jobs.cancel(first)
    await stage.rest()

    second = stage.place_order(3)
    await stage.rest()

    assert (stage[2].jobs.get(first).produced, stage[3].jobs.get(second).error.rule) == (0, "peer_quota")


@pytest.mark.parametrize("restart", [False, True])
async def test_a_check_that_fails_while_the_disk_is_full_still_halts_the_node(stage, monkeypatch, restart):
    async def run(attempt, *_):
        if attempt.assignment.party != 2:
            await asyncio.Event().wait()
        stage.full.add(2)
        raise CheckFailed("party 3 cheated.", party=3, check="seed")

    monkeypatch.setattr(Attempt, "run", run)
    stage.place_order(1)
    await stage.rest(8)
    assert (stage.full, stage[2].context.get_meta("halt", None)) == ({2}, None)

    if restart:
        stage.kill(2)
    stage.full.clear()
    monkeypatch.setattr(Attempt, "run", lambda *_: asyncio.Event().wait())
    if restart:
        await stage.revive()
    await stage.rest()

    assert ("a check failed" if restart else "party 3 cheated") in stage[2].jobs.halt
    stage[2].jobs.resume()
    await stage[2].scheduler.stop()
    stage.restart(2)
    assert stage[2].jobs.halt is None


def worker_that_reveals(attempt, meanwhile):
    """The real relay, for a worker that announces its coin, sends it to party 3, and is then lost."""
    frames, sent = [note_frame(Revealing()), b"\x03coin"], []

    async def receive():
        return frames.pop(0) if frames else meanwhile()

    attempt.lease.receive, attempt.connected = receive, True
    return sent, attempt._collect({3: SimpleNamespace(put=sent.append)}, NodeCounters([3]))


async def test_a_coin_that_was_revealed_counts_as_an_incident_after_a_full_disk_and_a_restart(stage, monkeypatch):
    def run(attempt, *_):
        if attempt.assignment.party != 2 or stage.full:
            return asyncio.Event().wait()
        return worker_that_reveals(attempt, lambda: stage.full.add(2))[1]

    monkeypatch.setattr(Attempt, "run", run)
    job = stage.place_order(1)
    await stage.rest(8)
    assert (stage.full, stage[2].incidents.latest(9)) == ({2}, [])

    monkeypatch.setattr(Attempt, "run", lambda *_: asyncio.Event().wait())
    for _ in range(2):
        stage.kill(2)
        stage.full.clear()
        await stage.revive()
        await stage.rest(8)

    assert [incident.job for incident in stage[2].incidents.latest(9)] == [job]


async def test_no_coin_is_revealed_until_that_is_on_record(stage, monkeypatch):
    outboxes = []

    def run(attempt, *_):
        if attempt.assignment.party != 2 or outboxes:
            return asyncio.Event().wait()
        stage.full.add(2)
        sent, relaying = worker_that_reveals(attempt, lambda: None)
        outboxes.append(sent)
        return relaying

    monkeypatch.setattr(Attempt, "run", run)
    stage.place_order(1)
    await stage.rest(8)
    assert outboxes == [[]]

    stage.full.clear()
    await stage.rest(8)
    assert outboxes == [[b"coin"]]
