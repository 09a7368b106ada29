"""dgkn, bgw and paillier on real processes, with stock that the workers made."""

import json
import signal

import pytest

import triplemint as tm
from tests.system.clusters import DOT_FILE, Command, at_every_party, dot, eventually, http, running
from triplemint.common.algebra.field import P

WIDTH, DEPTH = 64, 1500


@tm.program
def chain(p, depth=DEPTH):
    """Long enough to interfere with, and with more traffic than a frozen party's sockets can hold."""
    x, y = p.input("x", 1, WIDTH), p.input("y", 2, WIDTH)
    for _ in range(depth):
        x = x * y
    p.output("sum", x.sum())


def expected(depth):
    value = sum(k * pow(k + 1, depth, P) for k in range(WIDTH)) % P
    return {"sum": str(value - P if value > P // 2 else value)}


def start_chain(cluster, name, depth):
    """Returns once every party is past the synchronisation point."""
    program = chain.compile(len(cluster.folders), {"depth": depth})
    inputs = {1: {"x": list(range(WIDTH))}, 2: {"y": list(range(1, WIDTH + 1))}}
    at_every_party(cluster, lambda c: c.prepare(program, protocol="dgkn").wait())
    at_every_party(cluster, lambda c: c.submit(program, name=name, inputs=inputs.get(c.id), protocol="dgkn"))
    at_every_party(cluster, lambda c: eventually(lambda: c.computation(name)["state"] != "waiting"))


def assert_finish(cluster, name, depth, parties):
    for computation in at_every_party(cluster, lambda client: client.follow(name), parties):
        assert (computation["outputs"], computation["cheaters"]) == (expected(depth), []), computation


def assert_under_way(cluster, name, parties):
    assert {c["state"] for c in at_every_party(cluster, lambda client: client.computation(name), parties)} == {
        "running"
    }


def survive_frozen_and_killed_parties(cluster, victims, depth):
    others = [party for party in cluster.folders if party not in victims]
    names = [(party, role) for party in victims for role in ("engine", "serve")]

    start_chain(cluster, "frozen", depth)
    try:
        for name in names:
            cluster.processes[name].send_signal(signal.SIGSTOP)
        assert_under_way(cluster, "frozen", others)
        assert_finish(cluster, "frozen", depth, others)
    finally:
        for name in names:
            cluster.processes[name].send_signal(signal.SIGCONT)
    assert_finish(cluster, "frozen", depth, victims)

    start_chain(cluster, "killed", depth)
    cluster.stop([*names, (others[0], "serve")], signal.SIGKILL)
    assert_under_way(cluster, "killed", others)
    assert_finish(cluster, "killed", depth, others)


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    with running(tmp_path_factory.mktemp("four"), 4) as cluster:
        yield cluster


def run_dot_with(cluster, name, protocols):
    inputs = {1: ("--input", "x=[1,2]"), 2: ("--input", "y=[3,4]")}
    common = ("run", DOT_FILE, "--param", "length=2", "--name", name, "--cluster", cluster.file)
    return [
        Command(*common, "--party", party, "--protocol", protocol, *inputs.get(party, ()), *["--json"] * (party > 1))
        for party, protocol in enumerate(protocols, 1)
    ]


@pytest.mark.parametrize(("protocol", "passive"), [("dgkn", False), ("bgw", True), ("paillier", True)])
def test_only_the_protocol_option_changes_and_a_passive_result_says_so(four, protocol, passive):
    program = (DOT_FILE, "--param", "length=2", "--protocol", protocol, "--cluster", four.file, "--party", 3)
    order, cost = Command("jobs", "create", "--wait", "--for", *program), Command("cost", *program)
    order.finish()

    person, *machines = (command.finish() for command in run_dot_with(four, protocol, [protocol] * 4))

    assert "dot = 11" in person.out
    assert ("passive" in person.out) == passive
    cost = cost.finish().json
    for computation in (command.json for command in machines):
        assert (computation["outputs"], computation["passive"]) == ({"dot": 11}, passive)
        assert (computation["stats"]["used"], computation["stats"]["rounds"]) == (cost["needs"], cost["rounds"])


def test_a_passive_protocol_is_not_used_unless_every_party_names_it(four):
    def run(client):
        inputs = {1: {"x": [1]}, 2: {"y": [1]}}.get(client.id)
        level = {"protocol": "bgw"} if client.id != 2 else {}
        client.submit(dot, name="mixed", inputs=inputs, params={"length": 1}, **level)
        return client.follow("mixed")

    for computation in at_every_party(four, run):
        assert computation["error"]["code"] == "program_mismatch"
        assert "another protocol" in computation["error"]["detail"]


def test_three_of_four_finish_without_party_1_and_so_does_party_1_once_thawed(four):
    survive_frozen_and_killed_parties(four, [1], DEPTH)


@pytest.mark.soak
def test_five_of_seven_finish_without_two_and_so_do_those_once_thawed(tmp_path):
    with running(tmp_path, 7) as cluster:
        survive_frozen_and_killed_parties(cluster, [1, 5], DEPTH // 2)


def test_a_cluster_that_is_too_small_for_a_protocol_is_refused_at_once(tmp_path):
    with running(tmp_path, 2, workers=0) as cluster:
        for protocol, least in (("dgkn", 4), ("bgw", 3)):
            body = {"program": dot.compile(2, {"length": 1}).to_json(), "inputs": {"x": [1]}, "protocol": protocol}
            response = http(cluster, 1, "engine").put("/v1/computations/small", content=json.dumps(body))
            assert response.status_code == 422
            assert f"at least {least} parties" in response.json()["detail"]
            assert "use orlandi" in response.json()["hint"]
    assert "at least 4" in Command("cost", DOT_FILE, "--protocol", "dgkn", "--parties", 3).finish(2).err
    assert Command("cost", DOT_FILE, "--protocol", "dgkn").finish().json["needs"]["triple"] == 100
