import contextlib
import json
import os
import shutil
import time

import httpx
import pytest

from tests.api.nodes import Nodes
from tests.system.clusters import eventually, http, running
from triplemint.api.core.peer_state import Scheduling
from triplemint.common.errors import CheckFailed
from triplemint.local_cluster import LocalCluster

HTML = '<img src=x onerror="document.title=1"><b id=mine>[red]x</b>'


def require(program):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def start_node(cluster, party=1):
    def answers():
        with contextlib.suppress(httpx.TransportError):
            return node.get("/readyz").is_success

    cluster.start(party, "serve")
    with http(cluster, party) as node:
        eventually(answers)


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Two healthy parties, with some stock. Tests leave no job or refill behind."""
    stock = {"triple": 60, "random": 120}
    with running(tmp_path_factory.mktemp("healthy"), 2, stock=stock, log_format="json") as cluster:
        yield cluster
    # To the last line, which comes as a process stops.
    for role in ("serve", "engine", "worker1"):
        assert all(json.loads(line)["party"] == 1 for line in cluster.log(1, role).read_text().splitlines())


@contextlib.contextmanager
def troubled_node(path):
    """One node, with no stock and its peer down. It has halted, and HTML is in a label, an error and an incident."""
    with LocalCluster.prepare(path, 2) as cluster:
        with contextlib.closing(Nodes(cluster.folders.values())) as nodes:
            job = nodes[1].jobs.update(nodes.order(count=10, kind="random").id, scheduling=Scheduling(label=HTML))
            nodes[1].incidents.note(job.id, 2, f"dropped {HTML}")
            nodes[1].jobs.end(job.id, CheckFailed(f"cheated {HTML}\x1b[2J", party=2).info())
        start_node(cluster)
        yield cluster


@pytest.fixture(scope="package")
def troubled(tmp_path_factory):
    with troubled_node(tmp_path_factory.mktemp("troubled")) as cluster:
        yield cluster


@pytest.fixture
def node(cluster):
    with http(cluster, 1) as node:
        yield node
        for rule in node.get("/v1/refills").json()["refills"]:
            node.delete(f"/v1/refills/{rule['protocol']}/{rule['kind']}")
        for job in node.get("/v1/jobs").json()["jobs"]:
            node.delete(f"/v1/jobs/{job['id']}")


def tomorrow():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86_400))
