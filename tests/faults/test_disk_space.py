"""Stock never fills a party's disk, and an operator can always get room back. Party 2's folder is a small tmpfs."""

import asyncio
import contextlib
import os
import shutil
import sqlite3

import httpx
import pytest

from tests.api.nodes import Nodes
from tests.faults.disks import Disk
from tests.faults.stage import Stage, no_room
from triplemint.api.inventory.discards import DiscardRequest
from triplemint.api.rest.routes import create_node_app
from triplemint.api.rest.schemas import describe_job, describe_status
from triplemint.common.storage.database import DiskFull
from triplemint.local_cluster import WEAK_POLICY, LocalCluster

PAILLIER = {"protocol": "paillier", "kind": "triple"}
BATCH = 65_536


@pytest.fixture
def disk(tmp_path):
    with contextlib.closing(Disk(tmp_path / "party2")) as disk:
        if not disk.mounted:
            pytest.skip("mounting a tmpfs needs root")
        yield disk


@pytest.fixture
def nodes(disk, tmp_path):
    with contextlib.closing(Nodes(LocalCluster.prepare(tmp_path, 2).folders.values())) as nodes:
        nodes.settle()
        yield nodes


@pytest.fixture
async def stage(disk, tmp_path, monkeypatch):
    stage = Stage(LocalCluster.prepare(tmp_path, 3, **WEAK_POLICY).folders.values(), monkeypatch)
    yield stage
    await stage.stop()


def free(nodes):
    return shutil.disk_usage(nodes.folders[2].path).free


def leave_free(nodes, size):
    (nodes.folders[2].path / "ballast").write_bytes(bytes(free(nodes) - size))


def make_batch(nodes):
    nodes.store(nodes.order(count=BATCH, **PAILLIER), items=dict.fromkeys(nodes.folders, os.urandom(96 * BATCH)))
    nodes.settle()


async def discard_all(nodes):
    discarding = asyncio.create_task(nodes[1].discards.discard(DiscardRequest(**PAILLIER), 10**9))
    while not discarding.done():
        await asyncio.sleep(0)
        nodes.settle(rounds=500)
    return discarding.result()


def test_a_job_that_will_not_fit_beside_the_others_and_the_headroom_is_refused(nodes):
    accepted = nodes.order(1, count=500_000, **PAILLIER)
    refused = nodes.order(1, count=400_000, **PAILLIER)

    assert nodes[2].jobs.get(accepted.id).accepted
    for node in nodes:
        error = node.jobs.get(refused.id).error
        assert (error.code, error.party) == ("refused", 2)
        assert "party 2's disk has no room for this job: it takes 40.3 MB" in error.detail
    with pytest.raises(DiskFull, match="inventory discard"):
        nodes.order(2, count=400_000, **PAILLIER)
    nodes[2].jobs.cancel(accepted.id)
    nodes.settle()
    assert nodes[2].jobs.get(nodes.order(1, count=400_000, **PAILLIER).id).accepted


async def test_a_job_pauses_while_the_disk_is_nearly_full_and_goes_on_by_itself(stage, disk, caplog):
    job = stage.place_order(1)
    for party in (2, 3):
        stage.tell(1, party)
    leave_free(stage, 5_000_000)

    assert await stage.rest()
    stage.let_pass(86_400)
    assert await stage.rest()

    for node in stage:
        described = describe_job(node, node.jobs.get(job))
        assert (described.state, described.waiting) == ("queued", "waiting for disk space at party 2")
    assert describe_status(stage[2]).disk.state == "low"
    assert [peer.disk_low for peer in describe_status(stage[1]).peers] == [True, False]
    assert caplog.text.count("nearly full") == 1

    disk.free([])
    assert await stage.rest()
    assert [node.jobs.get(job).state for node in stage] == ["succeeded"] * 3


async def test_on_a_full_disk_the_node_is_not_ready_and_a_job_can_still_be_cancelled(nodes, disk):
    job = nodes.order(1, count=10, **PAILLIER)
    nodes[2].tidy()
    leave_free(nodes, 0)
    nodes[2].reconcile()
    transport, token = httpx.ASGITransport(create_node_app(nodes[2])), nodes.folders[2].token

    async with httpx.AsyncClient(transport=transport, base_url="http://node") as node:
        answers = [await node.get(path) for path in ("/healthz", "/readyz")]
        status = await node.get("/v1/status", headers={"Authorization": f"Bearer {token}"})
        assert ([answer.status_code for answer in answers], status.json()["disk"]["state"]) == ([200, 503], "full")
        assert nodes[2].jobs.cancel(job.id).state == "cancelled"
        disk.free([])
        nodes.settle()
        assert (await node.get("/readyz")).is_success


def test_a_write_that_keeps_failing_is_logged_once_and_what_it_would_have_done_is_not(nodes, caplog):
    job = nodes.order(1, count=10, **PAILLIER)
    nodes[1].jobs.cancel(job.id)
    caplog.clear()

    with no_room():
        for _ in range(20):
            nodes.tell(1, 2)
            nodes[2].reconcile()

    assert ["cannot write to node.db" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("left", [0, 3_000_000])
async def test_discarding_gives_the_space_back_even_on_a_full_disk(nodes, left):
    for _ in range(3):
        make_batch(nodes)
    nodes[2].tidy()
    leave_free(nodes, left)

    assert await discard_all(nodes) == 3 * BATCH

    assert free(nodes) > 3 * 96 * BATCH * 0.9
    assert describe_status(nodes[2]).disk.state == "ok"
    nodes.restart(2)
    assert set(nodes.counts().values()) == {(0, 0, 3 * BATCH)}


async def test_a_store_from_before_incremental_vacuum_shrinks_too(nodes):
    make_batch(nodes)
    path = nodes[2].context.db.path
    nodes.crash(2)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    nodes.restart(2)
    nodes.settle()

    await discard_all(nodes)

    assert path.stat().st_size < 1_000_000
    make_batch(nodes)
    nodes.restart(2)
    assert set(nodes.counts().values()) == {(BATCH, 0, BATCH)}
