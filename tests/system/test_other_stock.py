"""dgkn and paillier stock on four parties' real processes."""

import pytest

import triplemint as tm
from tests.parties import plus_one, tampering
from tests.plain_stock import assert_stock
from tests.system.clusters import QUICK, Command, at_every_party, ended_everywhere, http, make, running, take_all
from tests.system.test_cheaters import cheating_worker
from triplemint.common.stock import KINDS
from triplemint.offline.registry import make_batch
from triplemint.workers import attempt


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("other-stock"), 4) as cluster:
        yield cluster


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("protocol", "options", "generator"),
    [("dgkn", {}, "prss"), ("dgkn", {"generator": "hyper"}, "hyper"), ("paillier", QUICK, None)],
)
def test_stock_is_made_stored_and_handed_over(cluster, protocol, options, generator, kind):
    count = 3001 if protocol == "dgkn" else 50
    jobs = make(cluster, count, party=2, protocol=protocol, kind=kind, **options)
    assert [(job["produced"], job["generator"]) for job in jobs] == [(count, generator)] * 4

    level = {"protocol": protocol, "insecure": "insecure" in options}
    assert_stock(protocol, kind, count, take_all(cluster, f"{protocol}-{generator}-{kind}", kind, count, **level))


def test_a_top_up_makes_what_is_missing_once(cluster):
    request = {"protocol": "dgkn", "security": 80, "needs": {"triple": 20, "bit": 0}}
    (job,) = http(cluster, 1).post("/v1/top-ups", json=request).json()["jobs"]

    assert [(job["state"], job["count"]) for job in ended_everywhere(cluster, job)] == [("succeeded", 20)] * 4
    assert http(cluster, 3).post("/v1/top-ups", json=request).json() == {"jobs": []}


def test_bgw_tops_up_and_reserves_nothing(cluster):
    request = {"protocol": "bgw", "needs": dict.fromkeys(KINDS, 0)}
    nodes = [http(cluster, party) for party in cluster.folders]

    assert nodes[0].post("/v1/top-ups", json=request).json() == {"jobs": []}
    assert [node.put("/v1/reservations/none", json=request).status_code for node in nodes] == [202] * 4
    assert [node.get("/v1/reservations/none?wait=60").json()["state"] for node in nodes] == ["reserved"] * 4


@pytest.mark.parametrize(
    ("route", "body", "remedy"),
    [
        ("POST jobs", {"count": 1, "protocol": "bgw"}, "run the program without"),
        ("POST plans", {"count": 1, "protocol": "bgw"}, "run the program without"),
        ("POST top-ups", {"needs": {"bit": 1}, "protocol": "bgw"}, "run the program without"),
        ("PUT reservations/r", {"needs": {"bit": 1}, "protocol": "bgw"}, "run the program without"),
        ("POST jobs", {"count": 1, "protocol": "dgkn", "key_bits": 2048}, "leave the field out"),
        ("POST jobs", {"count": 1, "protocol": "paillier", "generator": "prss"}, "leave the field out"),
        ("POST top-ups", {"needs": {"bit": 1}, "protocol": "dgkn", "insecure": True}, "leave insecure out"),
    ],
)
def test_a_request_that_makes_no_sense_for_its_protocol_is_refused_with_the_remedy(cluster, route, body, remedy):
    method, path = route.split()
    response = http(cluster, 1).request(method, f"/v1/{path}", json=body)

    assert (response.status_code, response.json()["code"]) == (422, "invalid_input")
    assert remedy in response.json()["detail"]


def test_the_command_line_chooses_a_generator_and_shows_it(cluster):
    where = ("--dir", cluster.folders[1].path)
    options = ("--count", 5, "--protocol", "dgkn", "--generator", "hyper", "--security", 1, "--wait", "--json")
    job = Command("jobs", "create", *options, *where).finish().json
    ended_everywhere(cluster, job)

    shown = Command("jobs", "show", job["id"], *where).finish().out

    assert "5 of 5 dgkn triples" in shown
    assert "generator: hyper" in shown
    assert "key_bits" not in shown
    assert "buckets" not in shown


@pytest.mark.parametrize(
    ("generator", "kind", "message", "check"),
    [("hyper", "random", "single-deal", "degree"), ("prss", "triple", "point", "announcement")],
)
def test_a_lie_to_one_party_fails_the_job_everywhere_with_nothing_stored(
    cluster, monkeypatch, generator, kind, message, check
):
    cheat = tampering(message, plus_one, to=1)
    monkeypatch.setattr(attempt, "make_batch", lambda session, batch: cheat(session) or make_batch(session, batch))
    before = at_every_party(cluster, tm.Party.inventory)
    cluster.stop(worker for worker in cluster.workers() if worker[0] == 3)

    with cheating_worker(cluster), cluster.client(1) as client:
        jobs = ended_everywhere(cluster, client.order(9, protocol="dgkn", kind=kind, generator=generator).jobs[0])

    assert [(job["error"]["code"], job["produced"]) for job in jobs] == [("check_failed", 0)] * 4
    assert check in {job["error"].get("check") for job in jobs}
    assert at_every_party(cluster, tm.Party.inventory) == before
