"""The lattice generator with real nodes, workers and engines. The tests share a cluster, and depend on their order."""

import pytest

import triplemint as tm
from tests.system.clusters import (
    agreed_inventory,
    assert_dot_is_right,
    at_every_party,
    ended_everywhere,
    eventually,
    make,
    run_dot,
    running,
)

pytestmark = pytest.mark.soak

# A low level keeps the Paillier generator's batch small.
LEVEL = {"security": 1}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("lattice"), 3, generator="lattice") as cluster:
        yield cluster


def choose(cluster, party, generator):
    """Change a party's setting and restart its node, as its operator would."""
    cluster.stop([(party, "serve")])
    cluster.folders[party] = cluster.folders[party].reconfigure(generator=generator)
    cluster.start_all(workers=1)
    expected = [[] if generator == "lattice" else [party]] * 3
    eventually(lambda: at_every_party(cluster, lambda client: client.status()["without_lattice"]) == expected)


def triples(cluster):
    pool = agreed_inventory(cluster)["triple"]
    return pool["available"], pool["withheld"]


def test_one_computation_spends_stock_from_both_generators(cluster):
    paillier = make(cluster, 4, generator="paillier", **LEVEL)
    lattice = make(cluster, 100, party=2, **LEVEL)
    make(cluster, 1000, party=3, kind="random", **LEVEL)
    assert [job["generator"] for job in paillier + lattice] == ["paillier"] * 3 + ["lattice"] * 3
    length = paillier[0]["produced"] + 20

    assert_dot_is_right(run_dot(cluster, "both", length, **LEVEL), length)

    assert triples(cluster) == (lattice[0]["produced"] - 20, 0)


def test_a_party_that_withdraws_its_choice_ends_its_jobs_and_the_stock_is_withheld(cluster):
    available, _ = triples(cluster)
    with cluster.client(1) as client:
        (running_job,) = client.order(1_000_000, kind="bit", **LEVEL).jobs

    choose(cluster, 3, "paillier")

    for job in ended_everywhere(cluster, running_job):
        assert (job["state"], job["error"]["party"], job["error"]["rule"]) == ("failed", 3, "generator")
    assert triples(cluster) == (0, available)
    for computation in run_dot(cluster, "withheld", 10, **LEVEL):
        assert computation["error"]["code"] == "insufficient_stock"
        assert "withheld until the setting generator is lattice at party 3" in computation["error"]["detail"]


def test_a_party_that_has_not_chosen_lattice_refuses_its_jobs_and_the_default_is_paillier(cluster):
    with cluster.client(3) as client, pytest.raises(tm.TriplemintError, match="rule generator"):
        client.order(10, generator="lattice", **LEVEL)
    with cluster.client(1) as client, pytest.raises(tm.TriplemintError, match=r"party 3 \(party3\).*rule generator"):
        client.order(10, generator="lattice", **LEVEL).wait()

    assert {job["generator"] for job in make(cluster, 5, kind="random", **LEVEL)} == {"paillier"}


def test_the_stock_returns_with_the_choice(cluster):
    _, withheld = triples(cluster)

    choose(cluster, 3, "lattice")

    assert triples(cluster) == (withheld, 0)
    assert_dot_is_right(run_dot(cluster, "restored", withheld, **LEVEL), withheld)


def test_withheld_stock_can_be_discarded(cluster):
    made = make(cluster, 30, **LEVEL)[0]["produced"]
    choose(cluster, 1, "paillier")

    with cluster.client(2) as client:
        assert client.discard("triple", **LEVEL)["discarded"] == made

    assert triples(cluster) == (0, 0)
