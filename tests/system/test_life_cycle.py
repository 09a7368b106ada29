"""Stock made by the real protocol, from the order to its use."""

import signal

import pytest

import triplemint as tm
from tests.parties import recombine
from tests.system.clusters import (
    QUICK,
    agreed_inventory,
    assert_dot_is_right,
    at_every_party,
    dot,
    ended_everywhere,
    eventually,
    make,
    run_dot,
    running,
    take_all,
)
from triplemint.common.algebra.field import P


def assert_triples_are_right(cluster, count, **level):
    a, b, c = recombine("triple", take_all(cluster, "inspection", "triple", count, **level))
    assert len(set(a + b)) == 2 * count
    assert c == [x * y % P for x, y in zip(a, b, strict=True)]


def test_default_stock_survives_kill_9_and_a_dot_product_of_100_spends_100_triples_with_no_worker(tmp_path):
    with running(tmp_path, 3) as cluster:
        job = make(cluster, 110, party=3)[0]
        assert (job["key_bits"], job["insecure"]) == (2048, False)
        assert job["plan"]["security_bits"] >= 40
        make(cluster, 200, party=2, kind="random")
        before = agreed_inventory(cluster)
        assert before["triple"]["available"] == job["produced"] >= 110

        cluster.stop(cluster.processes, signal.SIGKILL)
        cluster.start_all(workers=0)
        assert agreed_inventory(cluster) == before

        computations = run_dot(cluster, "q3", 100)
        assert_dot_is_right(computations, 100)
        assert computations[0]["stats"]["used"] == {"triple": 100, "random": 200, "bit": 0}
        after = agreed_inventory(cluster)["triple"]
        assert (after["available"], after["consumed"]) == (job["produced"] - 100, 100)
        assert_triples_are_right(cluster, 10)


def test_two_parties_make_every_kind_in_every_way_and_what_both_ask_for_is_made_once(tmp_path):
    with running(tmp_path, 2) as cluster:
        at_every_party(cluster, lambda client: client.prepare(dot, params={"length": 5}, times=2).wait())
        assert [len(jobs) for jobs in at_every_party(cluster, tm.Party.jobs)] == [2, 2]
        assert cluster.client(2).prepare(dot, params={"length": 5}).jobs == []
        assert_dot_is_right(run_dot(cluster, "q3", 5), 5)

        make(cluster, 40, kind="bit", **QUICK)
        assert set(recombine("bit", take_all(cluster, "bits", "bit", 40, insecure=True))[0]) == {0, 1}
        make(cluster, 4, distillation="paper", paillier="main", **QUICK)
        assert_triples_are_right(cluster, 4, insecure=True)


@pytest.mark.soak
def test_nine_parties_make_triples_and_compute(tmp_path):
    with running(tmp_path, 9) as cluster:
        make(cluster, 4, party=9, **QUICK)
        make(cluster, 4, party=5, kind="random", insecure=True)
        assert_dot_is_right(run_dot(cluster, "q3", 2, insecure=True), 2)
        assert_triples_are_right(cluster, 2, insecure=True)


@pytest.mark.parametrize("victim", [(2, "worker1"), (1, "serve")])
def test_a_job_survives_a_process_that_is_killed_in_mid_batch(tmp_path, victim):
    with running(tmp_path, 2) as cluster:
        client = cluster.client(2)
        (job,) = client.order(300, **QUICK).jobs
        eventually(lambda: client.job(job["id"])["progress"] > 0)

        cluster.stop([victim], signal.SIGKILL)
        eventually(lambda: client.job(job["id"])["waiting_for"] == [victim[0]])
        cluster.start_all(workers=1)

        assert [job["state"] for job in ended_everywhere(cluster, job)] == ["succeeded"] * 2
        assert agreed_inventory(cluster)["triple"]["available"] == job["plan"]["batches"][0]["outputs"]
        assert_triples_are_right(cluster, 300, insecure=True)
