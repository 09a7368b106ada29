"""No input, share or key shows in a log, an error, a metric, the broker or a file."""

import base64
import contextlib
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from websockets.sync.client import connect

import triplemint as tm
from tests.access.search import Search
from tests.system.clusters import QUICK, at_every_party, ended_everywhere, http, make, take_all
from tests.system.test_workers import broker  # noqa: F401
from triplemint import local_cluster
from triplemint.client.contributor import read_invitation
from triplemint.common.algebra.field import P
from triplemint.common.stock import SHARING_BYTES
from triplemint.local_cluster import WEAK_POLICY, LocalCluster

LENGTH = 40
RNG = random.Random(0)
X, Y, IN_SESSION, CONTRIBUTED, REFUSED = ([RNG.randrange(2**240, P // 2) for _ in range(LENGTH)] for _ in range(5))
INSECURE = {"insecure": True}
SECRET = RNG.randbytes(31) + b"\x07"
NUMBER = int.from_bytes(SECRET, "little")
PLANTS = {
    "little-endian": SECRET,
    "big-endian": SECRET[::-1],
    "decimal": b"%d" % NUMBER,
    "negative": b"%d" % (NUMBER - P),
    "hexadecimal": SECRET.hex().upper().encode(),
    "a hexadecimal number": hex(NUMBER).encode(),
    "spaced, and cut short": SECRET[:12].hex(" ").encode() + b" ...",
    "repr": repr(SECRET).encode(),
    **{f"base64 after {k} bytes": base64.b64encode(bytes(k) + SECRET + b"more") for k in range(3)},
    "base64 of JSON": base64.urlsafe_b64encode(json.dumps({"x": NUMBER}).encode()),
}


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_the_search_finds_a_planted_secret(plant):
    search, noise = Search({"plant": [SECRET]}), random.Random(1).randbytes(5000)
    assert search(noise + b" " + plant + b" " + noise) == {"plant"}
    assert search(noise) == set()


@tm.program
def keep_products(p):
    products = p.input("x", 1, LENGTH) * p.input("y", 2, LENGTH)
    p.store("products", products, replace=True)
    p.output("sum", products.sum())


@tm.program
def use_all(p):
    p.output("sum", p.load("products", LENGTH, tm.Field).sum() + p.collection("bids", 2, tm.Field).values.sum())


@tm.program
def narrow(p):
    p.output("sum", p.input("x", 1, 2, tm.Int(8)).sum() + p.table("t", 1, {"kind": tm.Category(["a"])}, 2).valid.sum())


def own_inputs(client):
    return {"x": X} if client.id == 1 else {"y": Y}


def compute_honestly(cluster):
    total = sum(x * y for x, y in zip(X, Y, strict=True))
    first, _ = at_every_party(cluster, lambda c: c.run(keep_products, name="kept", inputs=own_inputs(c), **INSECURE))
    assert (first["sum"] - total) % P == 0

    def converse(client):
        with client.session("talk", **INSECURE) as session:
            x = session.input("x", 1, 2, value=IN_SESSION[:2])
            return session.open(x[0] * x[1])

    assert (at_every_party(cluster, converse)[1] - IN_SESSION[0] * IN_SESSION[1]) % P == 0

    at_every_party(cluster, lambda client: client.collections.open("bids", 2, tm.Field, **INSECURE))
    with cluster.client(1) as client:
        invitations = [entry["invitation"] for entry in client.collections.invite("bids", 2)]
    for invitation, value in zip(invitations, CONTRIBUTED, strict=False):
        tm.submit(invitation, value, fingerprint=cluster.folders[1].cluster.id.hex())
    at_every_party(cluster, lambda client: client.collections.close("bids"))
    second, _ = at_every_party(cluster, lambda client: client.run(use_all, name="used", **INSECURE))
    assert (second["sum"] - total - sum(CONTRIBUTED[:2])) % P == 0
    return invitations, [first["sum"] % P, second["sum"] % P]


def refusals(cluster):
    """Of secrets that are sent in the wrong form, or to the wrong place."""
    a, b, program, token = *REFUSED[:2], narrow.compile().to_json(), cluster.folders[2].token
    wrong = [[a, b], [str(a), 1], [f"{a}x", 1], [a], [[a], 1], {"x": a}, a, f"{a}.5"]
    bodies = [
        *({"program": program, "inputs": {"x": x, "t": []}} for x in wrong),
        *({"program": program, "inputs": {"x": [1, 2], "t": t}} for t in ({"kind": [str(a)]}, {"kind": a}, [a])),
        *({"program": program, field: value} for field in ("inputs", "timeout", "input") for value in ([a], a)),
    ]
    with http(cluster, 1, "engine") as engine:
        answers = [engine.put("/v1/computations/bad", json=body) for body in bodies]
        answers.append(engine.put("/v1/computations/bad", content=json.dumps(bodies[0])[:-3]))
        answers.append(engine.post("/contribute/v1/row", json={"payload": str(a), "caller": a}))
        answers.append(engine.get("/v1/party", headers={"Authorization": f"Bearer {token}"}))
    assert all(answer.is_client_error for answer in answers)
    yield from (answer.content for answer in answers)

    def converse(client):
        folder, byte = cluster.folders[client.id], {"type": "int", "bits": 8}
        steps = [
            {"op": "input", "out": "x", "party": j, "size": 2, "dtype": byte, "values": x}
            for x in wrong
            for j in (1, 2)
        ]
        with connect(folder.settings.url("engine").replace("http", "ws") + "/v1/sessions/bad", proxy=None) as socket:
            for step in ({"op": "start", "token": folder.token, **INSECURE}, *steps, {"op": "end"}):
                socket.send(json.dumps(step))
            return [socket.recv(100) for _ in range(len(steps) + 2)][1:-1]

    for answers in at_every_party(cluster, converse):
        assert all("error" in json.loads(answer) for answer in answers)
        yield from map(str.encode, answers)


def failed_checks(cluster, notes):
    def run(client):
        client.submit(keep_products, name="cheated", inputs=own_inputs(client), **INSECURE)
        return client.follow("cheated")

    (notes / "cheat2").touch()
    with cluster.client(1) as client:
        ended = [at_every_party(cluster, run), ended_everywhere(cluster, client.order(5, **QUICK).jobs[0])]
    assert [honest["error"]["code"] for honest, _ in ended] == ["check_failed"] * 2
    return json.dumps(ended).encode()


def public_answers(cluster):
    paths = {
        "node": ("metrics", "v1/jobs", "v1/status", "v1/overview", "v1/inventory", "v1/tokens"),
        "engine": ("metrics", "v1/computations", "v1/secrets", "v1/collections", "v1/collections/bids"),
    }
    for party in cluster.folders:
        for service in paths:
            with http(cluster, party, service) as client:
                yield from (client.get(path).raise_for_status().content for path in paths[service])


def on_disk(root, cluster):
    """Every file but the keys' own, and what the processes hold open and have deleted."""
    descriptors = (Path(f"/proc/{process.pid}/fd").glob("*") for process in cluster.processes.values())
    deleted = [path for paths in descriptors for path in paths if "(deleted)" in str(path.resolve())]
    for path in (*root.rglob("*"), *deleted):
        if path.parent.name != "keys" and path != cluster.file:
            with contextlib.suppress(OSError):
                if path.is_file():
                    yield str(path), path.read_bytes()


def pieces(data, size):
    return [data[k : k + size] for k in range(0, len(data), size)]


def shares_in(items):
    """Each sharing ends with its commitment, which is public."""
    return [share for sharing in pieces(items, SHARING_BYTES) for share in pieces(sharing, 32)[:3]]


def keys_of(folder):
    yield from (folder.token.encode(), folder.store_key, folder.signing_key.private_bytes_raw())
    yield base64.b64decode(folder.tls_identity.read_text().splitlines()[1])[-32:]


@pytest.mark.soak
def test_nothing_secret_shows_anywhere(tmp_path, tmp_path_factory, broker, monkeypatch):  # noqa: F811
    def overheard(*arguments, **streams):
        script = str(Path(__file__).with_name("overheard.py"))
        return subprocess.Popen([sys.executable, "-P", script, notes, *arguments], **streams)

    notes, (url, _) = tmp_path_factory.mktemp("notes"), broker
    monkeypatch.setattr(local_cluster, "spawn", overheard)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        record = stack.enter_context((tmp_path / "broker.log").open("wb"))
        monitor = stack.enter_context(subprocess.Popen(["redis-cli", "-u", url, "monitor"], stdout=record))
        stack.callback(monitor.kill)
        cluster = stack.enter_context(LocalCluster.prepare(tmp_path / "cluster", 2, broker=url, **WEAK_POLICY))
        cluster.start_all(workers=1)

        make(cluster, 2 * LENGTH + 50, **QUICK)
        make(cluster, 6 * LENGTH, kind="random", **QUICK)
        seen = set(on_disk(tmp_path, cluster))
        taken = b"".join(take_all(cluster, "drawn", "triple", 5, **INSECURE))
        invitations, outputs = compute_honestly(cluster)
        seen.update(on_disk(tmp_path, cluster))
        seen.update(("a refusal", answer) for answer in refusals(cluster))
        seen.add(("a failed check", failed_checks(cluster, notes)))
        seen.update(("a public answer", answer) for answer in public_answers(cluster))
        seen.update(on_disk(tmp_path, cluster))
    seen.update(on_disk(tmp_path, cluster))

    def noted(kind):
        return b"".join(path.read_bytes() for path in notes.glob(f"*.{kind}"))

    secrets = {
        "input": [value.to_bytes(32, "little") for value in (*X, *Y, *IN_SESSION, *CONTRIBUTED, *REFUSED)],
        "output": [value.to_bytes(32, "little") for value in outputs],
        "share of stock": shares_in(taken + noted("stock")),
        "share of a stored secret": shares_in(noted("stored")),
        "Paillier prime": pieces(noted("primes"), 64),
        "key": [key for folder in cluster.folders.values() for key in keys_of(folder)],
        "invitation": [read_invitation(text).secret for text in invitations],
    }
    # A public constant that is added to a sharing leaves some shares zero.
    secrets = {kind: [value for value in values if len(set(value)) > 8] for kind, values in secrets.items()}
    search, places = Search(secrets), {}
    for place, data in seen:
        places.setdefault(place, set()).update(data.splitlines() if place.endswith(".log") else [data])

    assert all(secrets.values())
    assert {"node.db-wal", "engine.db-wal", "collections.db", "worker1.log"} <= {Path(place).name for place in places}
    assert b"LPUSH" in (tmp_path / "broker.log").read_bytes() and " DEBUG " in cluster.log(1, "engine").read_text()
    assert {place: found for place, parts in places.items() if (found := search(b"\n".join(parts)))} == {}
    assert search(cluster.file.read_bytes()) == {"key"}
    print(f"\n{sum(map(len, secrets.values())):,} secrets, {sum(len(data) for _, data in seen):,} bytes")
