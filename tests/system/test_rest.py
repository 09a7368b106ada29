import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.system.clusters import dot, http, running


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("rest"), 2, workers=0) as cluster:
        yield cluster


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    document = response.json()
    assert document["status"] == status
    assert document.keys() >= {"type", "title", "code", "detail"}
    return document


@pytest.mark.parametrize("service", ["node", "engine"])
def test_every_v1_route_requires_this_partys_token_and_health_and_docs_do_not(cluster, service):
    with httpx.Client(base_url=cluster.folders[1].settings.url(service), trust_env=False) as anonymous:
        assert [anonymous.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3
        paths = anonymous.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1")]
        assert len(routes) >= 5
        for method, path in routes:
            for authorization in ("", "Bearer", f"Bearer {cluster.folders[2].token}", cluster.folders[1].token):
                response = anonymous.request(method, path, headers={"Authorization": authorization})
                assert problem(response, 401)["code"] == "unauthorized"


def test_the_workers_socket_requires_the_token(cluster):
    url = cluster.folders[1].settings.url("node").replace("http", "ws")
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"{url}/v1/worker", proxy=None)


def test_a_job_is_the_same_at_every_party_at_once_and_an_idempotency_key_makes_it_once(cluster):
    first, second = http(cluster, 1), http(cluster, 2)
    key = {"Idempotency-Key": "order-17"}

    created = second.post("/v1/jobs", json={"count": 5000}, headers=key)
    job = created.json()
    assert (created.status_code, job["state"], job["produced"]) == (202, "queued", 0)
    assert first.get(created.headers["location"]).json()["plan"] == first.post("/v1/plans", json={"count": 5000}).json()
    assert second.post("/v1/jobs", json={"count": 5000}, headers=key).json()["id"] == job["id"]
    assert problem(second.post("/v1/jobs", json={"count": 1}, headers=key), 409)["code"] == "conflict"

    newer = first.post("/v1/jobs", json={"count": 1}).json()
    assert [job["id"] for job in second.get("/v1/jobs").json()["jobs"]] == [newer["id"], job["id"]]
    assert [job["id"] for job in second.get(f"/v1/jobs?before={newer['id']}").json()["jobs"]] == [job["id"]]
    assert first.get(f"/v1/jobs/{job['id']}").json()["waiting"] == "waiting for a worker at parties 1 and 2"

    assert first.delete(f"/v1/jobs/{job['id']}").json()["state"] == "cancelled"
    assert second.get(f"/v1/jobs/{job['id']}?wait=30").json()["state"] == "cancelled"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "count: field required"),
        ({"count": 0}, "count: input should be greater"),
        ({"count": 10**30}, "count: input should be less"),
        ({"count": True}, "count: input should be a valid integer"),
        ({"count": 1, "cuont": 1}, '"cuont" is not a known field'),
        ({"count": 1, "protocol": "spdz"}, "'orlandi'"),
        ({"count": 1, "key_bits": 1024}, "insecure"),
        ([], "valid dictionary"),
    ],
)
def test_a_wrong_job_is_refused_at_once_with_the_cause(cluster, body, complaint):
    for path in ("/v1/jobs", "/v1/plans"):
        assert complaint in problem(http(cluster, 1).post(path, json=body), 422)["detail"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"inputs": {}}, '"x"'),
        ({"inputs": {"x": [1, 2], "y": [1, 2]}}, "party 2"),
        ({"inputs": {"x": [987654321]}}, "shape"),
        ({"inputs": {"x": [1, 987654321.5]}}, "integer"),
        ({"inputs": [987654321]}, "inputs"),
        ({"extra": 987654321}, '"extra" is not a known field'),
        ({"program": {"version": 99}}, "version"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_a_wrong_computation_is_refused_at_once_without_quoting_an_input(cluster, change, complaint):
    engine = http(cluster, 1, "engine")
    body = {"program": dot.compile(2, {"length": 2}).to_json(), "inputs": {"x": [1, 2]}, **change}

    response = engine.put("/v1/computations/wrong", json=body)

    assert complaint in problem(response, 422)["detail"]
    assert "987654321" not in response.text
    problem(engine.get("/v1/computations/wrong"), 404)


def test_a_malformed_request_gets_a_problem_document_too(cluster):
    node, engine = http(cluster, 1), http(cluster, 1, "engine")
    as_json = {"Content-Type": "application/json"}

    problem(node.get("/v1/jobs/nothing"), 404)
    problem(node.get("/v1/nothing"), 404)
    problem(node.patch("/v1/jobs"), 405)
    problem(node.put("/v1/reservations/a b", json={"needs": {}}), 422)
    assert "Content-Type" in problem(node.post("/v1/jobs", data={"count": 1}), 422)["detail"]
    problem(node.post("/v1/jobs", content=b"{", headers=as_json), 422)
    problem(node.post("/v1/jobs", content=b'{"count": 1, "\\ud800": 1}', headers=as_json), 422)
    problem(node.post("/v1/jobs", content=b" " * 70_000), 413)
    problem(node.post("/v1/jobs", content=iter([b" " * 40_000] * 2)), 413)
    for body in (b"[" * 100_000, b"\xff", b"1" * 5000, b'{"program": {}, "timeout": 1e99999999999999999999}'):
        problem(engine.put("/v1/computations/x", content=body), 422)
