"""Stored secrets, and an engine that is not triplemint's, on real processes."""

import ast
import os
import signal
import subprocess
import sys

import pytest

import triplemint as tm
from tests.examples.conftest import EXAMPLES
from tests.online.engine.secret_stores import add, put, show
from tests.system import dying_engine
from tests.system.clusters import Command, agreed_inventory, at_every_party, http, running
from triplemint.local_cluster import free_ports

RUNNING_TOTAL = EXAMPLES / "running_total.py"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    stock = {"triple": 1000, "random": 400, "bit": 400}
    with running(tmp_path_factory.mktemp("secrets"), 3, workers=0, stock=stock) as cluster:
        yield cluster


def everywhere(cluster, program, name, parties=None, **options):
    def run(client):
        client.submit(program, name=name, **options)
        return client.follow(name)

    return at_every_party(cluster, run, parties)


def total(cluster, name, **options):
    first, *others = at_every_party(cluster, lambda client: client.run(show, name=name, **options))
    assert all(other == first for other in others)
    return first["total"]


def start_dying(cluster, party, point):
    cluster.stop([(party, "engine")])
    command = [sys.executable, "-P", dying_engine.__file__, point, "engine", "--dir", cluster.folders[party].path]
    with cluster.log(party, "engine").open("ab") as log:
        cluster.processes[party, "engine"] = subprocess.Popen(command, stdout=log, stderr=log)
    cluster.wait_until_ready()


def add_and_die(cluster, name, victims, point, **options):
    """Each party's record of the computation, once the victims have been started again."""
    for party in victims:
        start_dying(cluster, party, point)
    # A victim that submitted last could die before it has answered.
    for party in sorted(cluster.folders, key=lambda party: party not in victims):
        cluster.client(party).submit(add, name=name, **options)
    for party in victims:
        assert cluster.processes.pop((party, "engine")).wait(120) == -signal.SIGKILL
    cluster.start_all(0)
    return at_every_party(cluster, lambda client: client.follow(name))


@pytest.mark.soak
def test_a_running_total_outlives_every_process(cluster):
    def quarter(number):
        run = ("run", RUNNING_TOTAL, "--name", f"q{number}", "--param", f"quarter={number}", "--cluster", cluster.file)
        commands = [Command(*run, "--party", k, "--input", f"sales{k}={k * 10**number}") for k in (1, 2, 3)]
        return [command.finish().out for command in commands]

    assert all('Stored version 1 of "total"' in out and "total =" not in out for out in quarter(1))
    quarter(2)
    cluster.stop(cluster.processes, signal.SIGKILL)
    cluster.start_all(0)
    assert all('Loaded version 2 of "total"' in out and "total = 6660" in out for out in quarter(3))

    who = ("--cluster", cluster.file, "--party", 1)
    assert Command("secrets", "list", *who).finish().out.split("\n")[2].split()[:6] == [
        *("total", "2", "()", "tm.Int(48)", "orlandi", "q2")
    ]
    Command("secrets", "delete", "total", *who).finish()
    assert cluster.client(1).secrets() == []


def test_secrets_are_listed_by_name_and_shape_and_deleted_at_one_party(cluster):
    program = tm.program(lambda p: [p.store(name, p.random((2, 3))) for name in ("b", "a")])
    everywhere(cluster, program, "pair", protocol="bgw")
    with http(cluster, 2, "engine") as engine:
        (first,) = engine.get("/v1/secrets?limit=1").json()["secrets"]
        assert (first["name"], first["shape"], first["dtype"]) == ("a", [2, 3], {"type": "field"})
        assert engine.get("/v1/secrets?after=a").json()["secrets"][0]["name"] == "b"
        assert [engine.delete(f"/v1/secrets/{a}").status_code for a in ("a?version=2", "a", "a")] == [404, 200, 404]
        assert engine.delete("/v1/secrets/b", headers={"Authorization": ""}).status_code == 401
    assert cluster.client(1).secret("a")["version"] == 1


def test_a_load_that_cannot_work_is_refused_at_once(cluster):
    everywhere(cluster, tm.program(lambda p: p.store("wide", 1000)), "wide", protocol="bgw")
    for arguments, protocol, code in [
        (("missing",), "bgw", "unknown_secret"),
        (("wide", (), tm.Int(8)), "bgw", "secret_unfit"),
        (("wide",), "orlandi", "secret_unfit"),
    ]:
        program = tm.program(lambda p, arguments=arguments: p.output("y", p.load(*arguments)))
        with pytest.raises(tm.InvalidInput) as refusal:
            cluster.client(1).submit(program, name="refused", protocol=protocol)
        assert refusal.value.code == code


def test_updates_submitted_in_different_orders_all_count(cluster):
    everywhere(cluster, put, "start")
    names = [f"add{k}" for k in range(8)]

    def submit_all(client):
        for name in names[:: (-1) ** client.id]:
            client.submit(add, name=name)
        return [client.follow(name)["secrets"]["stored"]["total"] for name in names]

    first, *others = at_every_party(cluster, submit_all)
    assert others == [first] * 2 and len(set(first)) == 8
    assert total(cluster, "added") == 5 + 8


def test_an_engine_that_imports_nothing_of_triplemint_multiplies_with_its_triples(cluster):
    script = EXAMPLES / "own_engine.py"
    imports = [ast.unparse(n) for n in ast.walk(ast.parse(script.read_text())) if isinstance(n, ast.Import)]
    assert {line.split()[1].split(".")[0] for line in imports} <= sys.stdlib_module_names
    assert len(script.read_text().splitlines()) < 100

    before, ports, processes = agreed_inventory(cluster)["triple"], list(map(str, free_ports(3))), []
    for party, value in ((1, 123_456_789), (2, -1001), (3, 0)):
        folder = cluster.folders[party]
        access = {"TRIPLEMINT_URL": folder.settings.url("node"), "TRIPLEMINT_TOKEN": folder.token}
        # -S leaves the installed packages out, triplemint among them.
        command = [sys.executable, "-IS", script, "--name", "own", "--ports", *ports, "--value", str(value)]
        processes.append(subprocess.Popen(command, env=os.environ | access, stdout=subprocess.PIPE, text=True))
    assert [process.communicate(timeout=200)[0] for process in processes] == [f"{123_456_789 * -1001}\n"] * 3
    assert agreed_inventory(cluster)["triple"]["consumed"] == before["consumed"] + 1


@pytest.mark.soak
@pytest.mark.parametrize("point", dying_engine.POINTS)
def test_an_engine_killed_during_a_store_leads_to_no_wrong_or_silently_older_value(cluster, point):
    name = point.replace(" ", "-")
    everywhere(cluster, put, f"{name}-put")
    records = add_and_die(cluster, name, [2], point)

    happened = any(record["state"] == "succeeded" for record in records)
    assert happened == ("confirming" in point)
    assert (records[1]["state"] == "succeeded") == (point == "after confirming")
    if point in ("after writing", "while confirming"):
        assert records[1]["error"]["in_doubt"] == ["total"]
    for record in everywhere(cluster, show, f"{name}-show"):
        assert (record["outputs"], bool(record["secrets"]["discarded"])) == ({"total": 5 + happened}, not happened)


@pytest.mark.soak
def test_a_dgkn_party_that_missed_the_end_of_a_computation_recovers_its_share(tmp_path):
    with running(tmp_path, 4) as cluster:
        at_every_party(cluster, lambda client: client.prepare(show, times=3, protocol="dgkn").wait())
        everywhere(cluster, put, "put", protocol="dgkn")
        records = add_and_die(cluster, "add", [1], "while writing", protocol="dgkn")
        assert [record["state"] for record in records] == ["failed", "succeeded", "succeeded", "succeeded"]

        records = everywhere(cluster, show, "show", protocol="dgkn")
        assert [record["outputs"] for record in records] == [{"total": 6}] * 4
        assert [record["secrets"]["recovered"] for record in records] == [["total"], [], [], []]
        assert cluster.client(1).secret("total")["version"] == 2
