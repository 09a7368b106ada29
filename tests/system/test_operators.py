"""Tokens, refills, priorities and workers without a folder, on real processes."""

import datetime
import ipaddress
import json
import signal

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.sync.client import connect

import triplemint as tm
from tests.system.clusters import Command, assert_dot_is_right, eventually, http, run_dot, running
from triplemint.local_cluster import LocalCluster

# Nearly free to make, in batches of 262,144.
CHEAP = {"protocol": "paillier", "kind": "random"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("operators"), 2, min_security=40) as cluster:
        yield cluster


def join(cluster, name, scope="worker", *options):
    """A worker of party 1 that is given no folder."""
    folder, file = cluster.folders[1], cluster.path / f"{name}.token"
    file.write_text(Command("tokens", "create", name, "--scope", scope, "--dir", folder.path).finish().out)
    worker = Command("worker", "--url", folder.settings.url("node"), "--token-file", file, *options)
    cluster.processes[1, f"worker-{name}"] = worker.process
    return worker


def test_the_policy_refuses_a_session_and_a_collection_too(cluster):
    folder = cluster.folders[1]
    with connect(folder.settings.url("engine").replace("http", "ws") + "/v1/sessions/weak", proxy=None) as socket:
        socket.send(json.dumps({"op": "start", "token": folder.token, "security": 39}))
        session = json.loads(socket.recv(60))["error"]
    terms = {"dtype": {"type": "int", "bits": 16}, "max_rows": 1, "security": 39}
    collection = http(cluster, 1, "engine").put("/v1/collections/weak", json=terms).json()

    assert [(error["party"], error["rule"]) for error in (session, collection)] == [(1, "min_security")] * 2


def test_a_refill_rule_fills_an_empty_pool_and_again_after_a_computation_drains_it(cluster):
    marks = ("--low", 15, "--target", 20, "--protocol", "paillier")
    assert Command("refills", "set", *marks, "--dir", cluster.folders[2].path, "--json").finish().json["target"] == 20
    clients = [cluster.client(party) for party in (1, 2)]
    clients[0].set_refill(15, 20, protocol="paillier")

    def full():
        return all([(r["available"], r["state"]) for r in client.refills()] == [(20, "stocked")] for client in clients)

    eventually(full)
    assert_dot_is_right(run_dot(cluster, "drain", 12, protocol="paillier"), 12)
    eventually(full)

    assert [(job["count"], job["label"]) for job in clients[0].jobs()] == [(12, "refill"), (20, "refill")]
    newest, oldest = clients[0].jobs()
    page = Command("jobs", "list", "--before", newest["id"], "--dir", cluster.folders[1].path, "--json").finish()
    assert [job["id"] for job in page.json["jobs"]] == [oldest["id"]]


@pytest.mark.soak
def test_an_urgent_job_passes_a_large_one_that_outlives_its_workers_of_which_one_has_only_a_token(cluster):
    first, second = cluster.client(1), cluster.client(2)
    eventually(lambda: (first.status()["workers"], first.status()["peers"][0]["workers"]) == (1, 1))
    (large,) = first.order(100_000_000, protocol="orlandi", kind="random").jobs
    eventually(lambda: first.job(large["id"])["running_batches"])

    cluster.stop([(1, "worker1")], signal.SIGKILL)
    eventually(lambda: second.status()["peers"][0]["workers"] == 0)
    made = first.job(large["id"])["produced"]
    urgent = second.order(5, priority=1, **CHEAP)
    worker = join(cluster, "far")
    urgent.wait(timeout=120)
    eventually(lambda: first.job(large["id"])["produced"] > made)
    assert second.status()["peers"][0]["workers"] == 1

    Command("tokens", "revoke", "far", "--cluster", cluster.file, "--party", 1).finish()
    assert "revoked" in worker.finish(2).err
    assert first.cancel(large["id"])["state"] == "cancelled"


@pytest.mark.soak
def test_a_worker_joins_over_tls_only_with_a_worker_token_and_a_certificate_that_it_trusts(tmp_path):
    with LocalCluster.prepare(tmp_path, 2) as cluster:
        certificate = write_certificate(cluster.folders[1].path)
        cluster.folders[1] = cluster.folders[1].reconfigure(tls_certificate="rest.crt", tls_key="rest.key")
        for name in ((1, "serve"), (2, "serve"), (2, "worker1")):
            cluster.start(*name)

        assert "not trusted" in join(cluster, "unpinned").finish(2).err
        assert 'scope "worker"' in join(cluster, "clerk", "jobs", "--ca-file", certificate).finish(2).err
        worker = join(cluster, "far", "worker", "--ca-file", certificate)
        client = tm.connect(cluster.folders[1].path)
        eventually(lambda: client.status()["peers"][0]["workers"])
        client.order(5, **CHEAP).wait(timeout=120)

        cluster.stop([(1, "serve")])
        cluster.start(1, "serve")
        eventually(lambda: cluster.log(1, "serve").read_text().count("serves at") == 2)
        client.order(5, **CHEAP).wait(timeout=120)
        worker.process.terminate()
        worker.finish(0)


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "node")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "rest.key").write_bytes(key.private_bytes(pem, layout, serialization.NoEncryption()))
    (folder / "rest.crt").write_bytes(builder.add_extension(hosts, False).sign(key, hashes.SHA256()).public_bytes(pem))
    return folder / "rest.crt"
