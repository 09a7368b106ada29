import random
import signal

import numpy as np
import pytest

import triplemint as tm
from tests.online.io import test_records as records
from tests.system.clusters import (
    Command,
    agreed_inventory,
    assert_dot_is_right,
    at_every_party,
    dot,
    dot_inputs,
    eventually,
    http,
    run_dot,
    running,
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    stock = {"triple": 20_000, "random": 1000, "bit": 10}
    with running(tmp_path_factory.mktemp("computations"), 3, workers=0, stock=stock) as cluster:
        yield cluster


def errors(computations):
    return [(computation["error"]["code"], computation["error"]["party"]) for computation in computations]


def test_twelve_computations_race_for_stock_that_serves_seven(tmp_path):
    @tm.program
    def racer(p):
        r = p.random(10)
        p.output("r", r)
        p.output("squares", r * r)

    names = [f"race{k}" for k in range(12)]

    def race(client):
        for name in random.Random(client.id).sample(names, 12):
            client.submit(racer, name=name)
        return [client.follow(name) for name in names]

    with running(tmp_path, 3, workers=0, stock={"triple": 75, "random": 200}) as cluster:
        by_party = at_every_party(cluster, race)
        pools = agreed_inventory(cluster)

    outcomes = [[(c["outputs"], c["error"] and c["error"]["code"]) for c in computations] for computations in by_party]
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert [code for _, code in outcomes[0] if code] == ["insufficient_stock"] * 5
    assert (pools["triple"]["consumed"], pools["random"]["consumed"]) == (70, 70)
    assert len({value for outputs, _ in outcomes[0] if outputs for value in outputs["r"]}) == 70
    refusal = next(c for c in by_party[2] if c["error"])
    assert f'"{refusal["name"]}": it needs 10 orlandi triples at security 40, and 5 are' in refusal["error"]["detail"]


def test_python_gets_exact_integers_over_several_chunks_and_a_private_output_reaches_only_its_party(cluster):
    @tm.program
    def table(p):
        products = p.input("x", party=1, shape=(130, 1)) * p.input("y", party=3, shape=130)
        p.output("rows", products.sum(1), to=2)
        p.output("corner", products[-1, -1])

    inputs = {1: {"x": np.arange(130).reshape(-1, 1)}, 3: {"y": [-(10**30)] * 130}}
    results = at_every_party(cluster, lambda client: client.run(table, name="table", inputs=inputs.get(client.id)))

    public = {"corner": -129 * 10**30}
    assert results == [public, {**public, "rows": [-k * 130 * 10**30 for k in range(130)]}, public]
    assert cluster.client(1).computation("table")["outputs"] == {"corner": str(-129 * 10**30)}


@pytest.mark.parametrize(("length", "security", "term"), [(3, 40, "program"), (2, 39, "security level")])
def test_parties_that_submit_different_terms_all_get_program_mismatch_and_no_stock_moves(
    cluster, length, security, term
):
    before = agreed_inventory(cluster)
    cluster.client(3).submit(dot, name="odd", params={"length": length}, security=security)

    computations = [*run_dot(cluster, "odd", 2, (1, 2)), cluster.client(3).follow("odd")]

    assert errors(computations) == [("program_mismatch", 3), ("program_mismatch", 3), ("program_mismatch", 1)]
    assert f"another {term}" in computations[0]["error"]["detail"]
    assert ('--param "length=2", and party 3 gave another value' in computations[0]["error"]["detail"]) == (length == 3)
    assert agreed_inventory(cluster) == before


def test_a_party_that_does_not_submit_is_waited_for_and_then_named_and_the_name_can_be_used_again(cluster):
    first = cluster.client(1)
    first.submit(dot, name="late", inputs=dot_inputs(1, 2), params={"length": 2})
    assert errors(run_dot(cluster, "late", 2, (2,), timeout=3)) == [("timeout", 3)]
    eventually(lambda: first.computation("late")["waiting_for"] == [2, 3])

    assert first.delete("late")["state"] == "cancelled"
    assert_dot_is_right(run_dot(cluster, "late", 2), 2)


@pytest.mark.parametrize("role", ["engine", "serve"])
def test_a_party_that_is_down_is_named_and_nothing_is_spent(cluster, role):
    before = agreed_inventory(cluster)
    cluster.stop([(3, role)], signal.SIGKILL)
    if role == "serve":
        http(cluster, 3, "engine").put(
            "/v1/computations/down", json={"program": dot.compile(3, {"length": 2}).to_json()}
        )

    assert errors(run_dot(cluster, "down", 2, (1, 2), timeout=4)) == [("peer_unreachable", 3)] * 2

    cluster.start_all(workers=0)
    assert agreed_inventory(cluster) == before


def test_a_restarted_engine_keeps_its_results_encrypted_and_fails_what_it_was_doing(cluster):
    @tm.program
    def echo(p):
        p.output("echo", p.input("secret", party=1), to=1)

    secret = 31415926535897
    at_every_party(cluster, lambda client: client.run(echo, name="kept", inputs={1: {"secret": secret}}.get(client.id)))
    cluster.client(1).submit(echo, name="cut", inputs={"secret": secret})

    cluster.stop([(1, "engine")], signal.SIGKILL)
    on_disk = b"".join(path.read_bytes() for path in cluster.path.rglob("*") if path.is_file())
    cluster.start_all(workers=0)

    assert str(secret).encode() not in on_disk
    assert cluster.client(1).computation("kept")["outputs"] == {"echo": secret}
    assert cluster.client(1).computation("cut")["error"]["code"] == "interrupted"


def test_a_finished_name_is_a_conflict_until_its_result_is_deleted(cluster):
    assert_dot_is_right(run_dot(cluster, "once", 2), 2)
    before = agreed_inventory(cluster)

    with pytest.raises(tm.InvalidInput) as refusal:
        cluster.client(1).run(dot, name="once", inputs=dot_inputs(1, 2), params={"length": 2})

    assert refusal.value.code == "conflict"
    assert agreed_inventory(cluster) == before
    cluster.client(1).delete("once")
    assert "once" not in [computation["name"] for computation in cluster.client(1).computations()]


def test_records_are_shown_and_written_after_a_restart_without_the_program(cluster, tmp_path):
    def run(client):
        own = {name: value for name, value in records.INPUTS.items() if {"x": 1, "n": 2}[name] == client.id}
        return client.run(records.pay, name="labelled", inputs=own, protocol="bgw")

    assert at_every_party(cluster, run)[1] == records.OUTPUTS
    cluster.stop([(1, "engine")], signal.SIGKILL)
    cluster.start_all(workers=0)

    words = "computations", "show", "labelled", "--output", tmp_path / "pay.csv", "--cluster", cluster.file
    shown = [line.split() for line in Command(*words, "--party", 1).finish().out.splitlines()]
    assert ["rank", "n", "mean"] in shown and ["教授", "4", "0.75"] in shown and ["fit.r2", "=", "2"] in shown
    assert ["first:", "2", "rows"] not in shown
    lines = (tmp_path / "pay.csv").read_text("utf-8-sig").splitlines()
    assert lines[:3] == ["pay.rank,pay.n,pay.mean,fit.coef[0],fit.r2", "007,2,0.5,0.25,2", "-5,0,,-0.5,"]
