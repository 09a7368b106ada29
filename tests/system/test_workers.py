import os
import shutil
import subprocess

import pytest
import redis

from tests.system.clusters import (
    QUICK,
    agreed_inventory,
    assert_dot_is_right,
    ended_everywhere,
    eventually,
    make,
    run_dot,
    running,
)
from triplemint.local_cluster import free_ports


@pytest.fixture
def broker(tmp_path):
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("redis-server is not installed")
    (port,) = free_ports(1)
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(tmp_path)]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            yield f"redis://127.0.0.1:{port}/0", server
        finally:
            server.kill()


def test_a_job_runs_through_redis_even_after_it_was_emptied_and_garbled_and_the_engine_needs_neither(tmp_path, broker):
    url, server = broker
    store = redis.Redis.from_url(url)
    with running(tmp_path / "cluster", 2, workers=0, broker=url, tracebacks=True) as cluster:
        (job,) = cluster.client(1).order(3, **QUICK).jobs

        def queues():
            found = store.keys("triplemint-*")
            return found if len(found) == 2 else None

        assert [store.llen(queue) for queue in eventually(queues)] == [1, 1]
        store.flushall()
        for queue in eventually(queues):
            store.rpush(queue, "garbage", "{}")
        cluster.start_all(workers=1)
        assert [job["state"] for job in ended_everywhere(cluster, job)] == ["succeeded"] * 2
        make(cluster, 6, kind="random", insecure=True)
        assert not list(tmp_path.glob("cluster/*/broker"))

        cluster.stop(cluster.workers())
        server.kill()
        assert_dot_is_right(run_dot(cluster, "q3", 3, insecure=True), 3)
        client = cluster.client(1)
        (job,) = client.order(3, **QUICK).jobs
        eventually(lambda: "broker of party 1" in client.job(job["id"])["waiting"])


@pytest.mark.soak
def test_batches_run_side_by_side_only_when_every_party_has_the_workers_and_a_cancel_stops_them(tmp_path):
    with running(tmp_path, 2) as cluster:
        client = cluster.client(1)
        cluster.start(1, "worker2")
        (job,) = client.order(1_000_000).jobs
        eventually(lambda: "ready" in cluster.log(1, "worker2").read_text() and client.job(job["id"])["progress"])
        assert client.job(job["id"])["running_batches"] == 1

        cluster.start(2, "worker2")
        eventually(lambda: client.job(job["id"])["running_batches"] == 2)

        assert cluster.client(2).cancel(job["id"])["state"] == "cancelled"
        assert [job["error"]["party"] for job in ended_everywhere(cluster, job)] == [2, 2]
        make(cluster, 5, kind="random")
        assert agreed_inventory(cluster).keys() == {"random"}


def test_a_garbled_task_loses_nothing_and_sigterm_stops_every_process_cleanly_in_mid_batch(tmp_path):
    with running(tmp_path, 2, workers=0) as cluster:
        client = cluster.client(1)
        (job,) = client.order(4000).jobs
        (task,) = eventually(lambda: [p for p in tmp_path.glob("party1/broker/tasks/*") if p.stat().st_size])
        task.write_text("garbage")

        cluster.start_all(workers=1)
        eventually(lambda: client.job(job["id"])["progress"])

        processes = list(cluster.processes.values())
        cluster.stop(cluster.workers())
        cluster.stop(cluster.processes)
        assert [process.returncode for process in processes] == [0] * 6
