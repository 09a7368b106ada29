"""Real clusters for tests: every node, worker and engine is a process of its own."""

import contextlib
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

import triplemint as tm
from tests import ROOT
from tests.api.nodes import deal_into
from triplemint.local_cluster import WEAK_POLICY, LocalCluster, spawn

DOT_FILE = ROOT / "examples/dot.py"
# Short keys, for tests that are not about the cryptography.
QUICK = {"key_bits": 1024, "insecure": True}


@tm.program
def dot(p, length=100):
    p.output("dot", (p.input("x", party=1, shape=length) * p.input("y", party=2, shape=length)).sum())


@contextlib.contextmanager
def running(path, parties, workers=1, stock=None, tracebacks=False, **settings):
    """Start a cluster. `stock` is dealt directly into its stores, which saves the time of making it."""
    with LocalCluster.prepare(path, parties, **WEAK_POLICY | settings) as cluster:
        deal_into(list(cluster.folders.values()), stock or {})
        cluster.start_all(workers)
        yield cluster
        logs = "".join(log.read_text() for log in path.glob("*/logs/*.log"))
    assert tracebacks or "Traceback" not in logs, logs


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def at_every_party(cluster, action, parties=None):
    def act(party):
        with cluster.client(party) as client:
            return action(client)

    pool = ThreadPoolExecutor(25)
    try:
        return list(pool.map(act, parties or cluster.folders))
    finally:
        # A test that has timed out must get to stop its cluster, which ends these threads.
        pool.shutdown(wait=False)


def ended_everywhere(cluster, job, parties=None):
    """Wait until the job has ended at every party, and return each party's record of it."""
    return at_every_party(cluster, lambda client: client.job(job["id"], wait=200), parties)


def make(cluster, count, party=1, **options):
    with cluster.client(party) as client:
        jobs = ended_everywhere(cluster, client.order(count, **options).jobs[0])
    assert [job["state"] for job in jobs] == ["succeeded"] * len(jobs), jobs
    return jobs


def agreed_inventory(cluster):
    """Wait until all parties show the same pools with nothing reserved. Return {kind: pool}, one pool per kind."""

    def settled():
        first, *others = at_every_party(cluster, tm.Party.inventory)
        return all(pools == first for pools in others) and not any(pool["reserved"] for pool in first) and [first]

    return {pool["kind"]: pool for pool in eventually(settled)[0]}


def dot_inputs(party, length):
    return {1: {"x": list(range(length))}, 2: {"y": [-3] * length}}.get(party, {})


def run_dot(cluster, name, length, parties=None, **options):
    """Run the dot product, and return each party's final record of the computation."""

    def run(client):
        client.submit(dot, name=name, inputs=dot_inputs(client.id, length), params={"length": length}, **options)
        return client.follow(name)

    return at_every_party(cluster, run, parties)


def assert_dot_is_right(computations, length):
    expected = {"dot": -3 * sum(range(length))}
    assert [computation["outputs"] for computation in computations] == [expected] * len(computations), computations


def http(cluster, party, service="node"):
    folder = cluster.folders[party]
    headers = {"Authorization": f"Bearer {folder.token}"}
    return httpx.Client(base_url=folder.settings.url(service), headers=headers, trust_env=False, timeout=60)


def take_all(cluster, name, kind, count, **level):
    """Take stock through the reservation routes, and return each party's packed items."""
    nodes = [http(cluster, party) for party in cluster.folders]
    for node in nodes:
        assert node.put(f"/v1/reservations/{name}", json={"needs": {kind: count}, **level}).status_code == 202
    assert len({node.get(f"/v1/reservations/{name}?wait=60").json()["assignment"] for node in nodes} - {None}) == 1
    return [node.post(f"/v1/reservations/{name}/take", json={"kind": kind, "chunk": 0}).content for node in nodes]


class Command:
    """`triplemint …`, as a user runs it."""

    def __init__(self, *arguments):
        self.process = spawn(*map(str, arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(self, code=0):
        self.out, self.err = self.process.communicate(timeout=200)
        assert self.process.returncode == code, self.out + self.err
        assert "Traceback" not in self.err
        return self

    @property
    def json(self):
        return json.loads(self.out)
