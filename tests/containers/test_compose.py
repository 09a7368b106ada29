"""Tests of compose.yaml, which is brought up once for all of them."""

import contextlib
import json
import ssl

import pytest

import triplemint as tm
from tests import ROOT
from tests.containers.docker import Project, at_once, docker, shell, wait_for
from triplemint.local_cluster import free_ports

pytestmark = [pytest.mark.compose, pytest.mark.timeout(3600)]

PARTIES = (1, 2, 3)
PORTS = dict(zip([f"{s}{party}_PORT" for party in PARTIES for s in ("NODE", "ENGINE")], free_ports(6), strict=True))
DOT = ("/opt/triplemint/examples/dot.py", "--param", "length=3")


@pytest.fixture(scope="module")
def demo():
    with Project(ROOT / "compose.yaml", **{name: str(port) for name, port in PORTS.items()}) as project:
        project.compose("up", "--detach")
        project.wait_until_healthy()
        yield project


def triplemint(demo, party, *arguments):
    return json.loads(docker("exec", demo.id(f"node{party}"), "triplemint", *arguments, "--dir", "/party", "--json"))


def from_the_host(demo, party):
    token, certificate = (
        docker("exec", demo.id(f"node{party}"), "cat", f"/party/{f}") for f in ("keys/token", "rest.pem")
    )
    urls = [f"https://127.0.0.1:{PORTS[f'{service}{party}_PORT']}" for service in ("NODE", "ENGINE")]
    return tm.Party(*urls, token, ssl.create_default_context(cadata=certificate))


def test_parties_share_only_their_cards_and_links_and_nothing_runs_as_root(demo):
    users = {}
    for container in demo.containers():
        service = container["Config"]["Labels"]["com.docker.compose.service"]
        for name in (*(mount.get("Name") for mount in container["Mounts"]), *container["NetworkSettings"]["Networks"]):
            users.setdefault((name or "none").removeprefix(f"{demo.name}_"), set()).add(service)
        assert container["Config"]["User"] in ("10001:10001", "redis")
        bindings = (container["HostConfig"]["PortBindings"] or {}).values()
        assert {binding["HostIp"] for ports in bindings for binding in ports} <= {"127.0.0.1"}
    del users["none"]

    assert {name for name, services in users.items() if len({s[-1] for s in services}) > 1} == {"cards", "links"}
    assert users["links"] == {f"{service}{party}" for service in ("node", "engine") for party in PARTIES}
    assert docker("exec", demo.id("worker1"), "find", "/party", "/worker", "-type", "f", "-printf", "%f ") in (
        "token rest.pem",
        "rest.pem token",
    )
    cards = shell("docker", "cp", f"{demo.id('setup1')}:/cards", "-", text=False).stdout
    assert (cards.count(b'"signing_key"'), cards.count(b"PRIVATE KEY")) == (3, 0)


def test_another_party_reaches_the_peer_port_and_not_rest(demo):
    knock = "import socket; print([socket.socket().connect_ex(('node1', port)) == 0 for port in (8102, 8100)])"

    assert docker("exec", demo.id("node2"), "python", "-c", knock) == "[True, False]"


def test_a_job_survives_a_restart_and_the_removal_of_a_worker_and_its_triples_compute(demo):
    with from_the_host(demo, 3) as client:

        def job_when(condition):
            return wait_for(lambda: (job := client.job(ordered["id"])) and (condition(job) or job["ended_at"]) and job)

        ordered = triplemint(demo, 3, "jobs", "create", "--count", "300")
        assert job_when(lambda job: job["running_batches"])["state"] == "running"
        docker("restart", demo.id("node1"), demo.id("redis1"))
        assert job_when(lambda job: job["running_batches"])["state"] == "running"
        docker("rm", "--force", demo.id("worker2"))
        assert job_when(lambda job: job["waiting"] == "waiting for a worker at party 2")["state"] == "running"

        demo.compose("up", "--detach", "--no-deps", "--scale", "worker2=2", "worker2")
        job = job_when(lambda job: False)
        assert (job["state"], job["produced"] >= 300) == ("succeeded", True)
        wait_for(lambda: [peer["workers"] for peer in client.status()["peers"]] == [1, 2])

    triplemint(demo, 1, "jobs", "create", "--for", *DOT, "--wait")
    inputs = {1: ["--input", "x=[1,2,3]"], 2: ["--input", "y=[4,5,6]"], 3: []}
    runs = at_once(lambda party: triplemint(demo, party, "run", *DOT, "--name", "first", *inputs[party]), PARTIES)
    assert [run["outputs"] for run in runs] == [{"dot": 32}] * 3
    assert {check["state"] for check in triplemint(demo, 2, "doctor")["checks"]} == {"ok"}


def test_a_worker_that_has_lost_its_node_is_unhealthy_and_all_comes_back_with_its_stock(demo):
    with from_the_host(demo, 1) as client:
        client.order(10, kind="random").wait()
        stock = client.inventory()
        assert docker("stop", demo.id("node1"))
        assert demo.containers("node1")[0]["State"]["ExitCode"] == 0
        assert shell("docker", "exec", demo.id("worker1"), "triplemint-health", check=False).returncode == 1

        demo.compose("up", "--detach", "node1")

        def inventory():
            with contextlib.suppress(tm.TriplemintError):
                return client.inventory()

        assert wait_for(inventory) == stock
