"""Make a set of fixtures with the installed triplemint. A set that is in the repository is never made again.

    python tests/released/make.py cluster tests/released/cluster-2
    python tests/released/make.py transcript tests/released/transcript-2
    python tests/released/make.py collections tests/released/collections-2

All stock is made by real jobs. Its security level is low, which keeps batches and masks small.
"""

import datetime
import json
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import triplemint as tm
from triplemint.common.party import identity
from triplemint.local_cluster import WEAK_POLICY, LocalCluster
from triplemint.online.collections.invitations import Invitation

PASSPHRASE = "a passphrase for tests only"
SECURITY = 8
PROTOCOLS = ["orlandi", "dgkn", "paillier", "bgw"]
YEAR_2200 = 7_258_118_400


@tm.program
def spend(p):
    """It takes every kind of stock."""
    x, y = p.input("x", party=1, shape=2), p.input("y", party=2, shape=2)
    bits = p.random_bits(2)
    p.output("dot", (x * y).sum())
    p.output("zeros", bits * bits - bits)


@tm.program
def put(p, name):
    p.store(name, p.input("x", party=1, shape=2, dtype=tm.Fixed(8, 2), trusted_range=True))


@tm.program
def audited(p):
    limits = p.load("limits", 2, tm.Fixed(9, 3))
    rows = p.table("rows", party=2, columns={"kind": tm.Category(["a", "b"]), "size": tm.Int(4)}, max_rows=2)
    sizes = rows["size"] @ rows["kind"]
    p.output("sizes", sizes)
    p.output("above", sizes[0] > limits[0])
    p.output("mixed", tm.concatenate([limits @ [[1, 2], [-3, 4]], [7]]))
    p.output("rest", limits - sizes, to=1)
    p.store("sizes", sizes)


def everywhere(cluster, action):
    def act(party):
        with cluster.client(party) as client:
            return action(client)

    with ThreadPoolExecutor(len(cluster.folders)) as pool:
        return list(pool.map(act, cluster.folders))


def run(cluster, program, name, inputs, **options):
    def act(client):
        return client.run(program, name=name, inputs=inputs.get(client.id), security=SECURITY, **options)

    return everywhere(cluster, act)


def make_stock(cluster, protocol, generator=None, **counts):
    with cluster.client(1) as client:
        orders = [
            client.order(count, protocol=protocol, kind=kind, security=SECURITY, generator=generator)
            for kind, count in counts.items()
        ]
        for order in orders:
            order.wait()
            everywhere(cluster, lambda other, job=order.jobs[0]: other.job(job["id"], wait=600))


def lasting_cluster(path, **settings):
    """With certificates that are valid from 2020 for a century."""
    then = SimpleNamespace(now=lambda zone: datetime.datetime(2020, 1, 1, tzinfo=zone))
    clock = SimpleNamespace(datetime=then, UTC=datetime.UTC, timedelta=datetime.timedelta)
    with mock.patch.object(identity, "datetime", clock):
        for folder in LocalCluster.prepare(path, 4).folders.values():
            folder.rotate(days=36_500)
    return LocalCluster.prepare(path, 4, **WEAK_POLICY, **settings)


def make_cluster(scratch, target):
    with lasting_cluster(scratch, generator="lattice") as cluster, cluster.client(1) as first:
        cluster.start_all(workers=1)
        make_stock(cluster, "orlandi", "lattice", triple=12, random=24, bit=4)
        make_stock(cluster, "orlandi", "paillier", triple=12, random=24, bit=4)
        make_stock(cluster, "dgkn", triple=12, random=24, bit=8)
        first.prepare(spend, times=3, protocol="paillier", security=SECURITY).wait()
        cluster.stop(cluster.workers())
        cancelled = first.cancel(first.order(1000).jobs[0]["id"])
        everywhere(cluster, lambda client: client.job(cancelled["id"], wait=600))
        first.set_refill(1, 2, protocol="dgkn", kind="bit", security=SECURITY)

        run(cluster, spend, "earlier", {1: {"x": [2, 3]}, 2: {"y": [10, -100]}})
        for protocol in PROTOCOLS:
            name = f"kept-{protocol}"
            run(cluster, put, name, {1: {"x": [1.25, -7]}}, params={"name": name}, protocol=protocol)

        everywhere(cluster, lambda client: client.collections.open("bids", 2, tm.Int(3), security=SECURITY))
        used, unused = (Invitation.read(entry["invitation"]) for entry in first.collections.invite("bids", 2))
        fingerprint = cluster.folders[1].cluster.id.hex()
        tm.submit(used, -3, fingerprint=fingerprint, receipt=target / "receipt.json")
        lasting = Invitation.issue(unused.charter, unused.ticket.row, YEAR_2200, cluster.folders[1].signing_key)
        (target / "invitation.txt").write_text(lasting.text() + "\n")

        facts = {
            "fingerprint": fingerprint,
            "reader_token": first.create_token("reader", ["read"], expires_in=None)["token"],
            "program_digest": spend.compile(4).digest.hex(),
            "jobs": {job["id"]: job["state"] for job in first.jobs()},
            "lattice_jobs": [job["id"] for job in first.jobs() if job["generator"] == "lattice"],
            "inventory": settled_inventory(first),
        }
    (target / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    (target / "program.json").write_text(json.dumps(spend.compile(4).to_json()) + "\n")
    (scratch / "passphrase").write_text(PASSPHRASE)
    backup = [
        "backup",
        target / "party2.backup",
        "--dir",
        scratch / "party2",
        "--passphrase-file",
        scratch / "passphrase",
    ]
    subprocess.run([sys.executable, "-P", "-m", "triplemint", *backup], check=True)
    pack(scratch, target / "folders.tar.xz")


def settled_inventory(client):
    while any(pool["reserved"] for pool in client.inventory()):
        pass
    return client.inventory()


def pack(scratch, archive_path):
    """Without logs and the broker's queue, which name this machine's paths."""
    patterns = ["cluster.json", *(f"party*/{files}" for files in ("*.toml", "*.json", "*.db*", "keys/*", "peers/*"))]
    with tarfile.open(archive_path, "w:xz") as archive:
        for path in sorted(path for pattern in patterns for path in scratch.glob(pattern)):
            assert str(scratch).encode() not in path.read_bytes()
            entry = archive.gettarinfo(path, path.relative_to(scratch).as_posix())
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            with path.open("rb") as file:
                archive.addfile(entry, file)


def make_collections(scratch, target):
    """One that is closed and one that is open, each with a value in the first of two rows."""
    with lasting_cluster(scratch) as cluster, cluster.client(1) as first:
        cluster.start_all(workers=1)
        make_stock(cluster, "orlandi", triple=8, random=32)
        make_stock(cluster, "dgkn", triple=12, random=40)
        for name, protocol in {"closed": "orlandi", "open": "dgkn"}.items():
            terms = {"name": name, "max_rows": 2, "dtype": tm.Int(3), "protocol": protocol, "security": SECURITY}
            everywhere(cluster, lambda client, terms=terms: client.collections.open(**terms))
            (issued,) = first.collections.invite(name)
            tm.submit(issued["invitation"], -3, fingerprint=cluster.folders[1].cluster.id.hex())
        everywhere(cluster, lambda client: client.collections.close("closed"))
        settled_inventory(first)
    pack(scratch, target / "folders.tar.xz")


def make_transcript(scratch, target):
    with LocalCluster.prepare(scratch, 2, **WEAK_POLICY) as cluster:
        cluster.start_all(workers=1)
        make_stock(cluster, "orlandi", triple=60, random=30, bit=30)
        run(cluster, put, "limits", {1: {"x": [1.25, -7]}}, params={"name": "limits"})
        rows = {"kind": ["b", "a"], "size": [-8, 5]}
        outputs = run(cluster, audited, "audited", {2: {"rows": rows}}, transcript=target / "run.transcript")
        facts = {"fingerprint": cluster.folders[1].cluster.id.hex(), "outputs": outputs[1]}
    (target / "facts.json").write_text(json.dumps(facts) + "\n")
    (target / "program.json").write_text(json.dumps(audited.compile(2).to_json()) + "\n")


if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2]).absolute()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as directory:
        makers = {"cluster": make_cluster, "transcript": make_transcript, "collections": make_collections}
        makers[kind](Path(directory), folder)
