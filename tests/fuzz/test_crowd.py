"""Fifty clients at once, with one token a party, get right answers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import triplemint as tm
from tests.api.test_tokens import issue
from tests.system.clusters import agreed_inventory, dot, running

PAIRS, ORDERS, READERS = 15, 10, 10


@pytest.mark.soak
def test_fifty_clients_at_once(tmp_path):
    with running(tmp_path, 2, stock={"triple": 3 * PAIRS, "random": 6 * PAIRS}) as cluster:
        tokens = {party: issue(folder, "admin") for party, folder in cluster.folders.items()}

        def compute(client, k):
            inputs = {"x": [k, 2, 3]} if client.id == 1 else {"y": [1000, k, -1]}
            assert client.run(dot, name=f"c{k}", inputs=inputs, params={"length": 3}) == {"dot": 1002 * k - 3}

        def order(client, k):
            (job,) = client.order(k + 1, kind="random", label=f"j{k}").wait()
            assert (job["state"], job["label"], job["count"]) == ("succeeded", f"j{k}", k + 1)
            return job["produced"]

        def read(client, k):
            for _ in range(20):
                (triples,) = (pool for pool in client.inventory() if pool["kind"] == "triple")
                assert triples["available"] + triples["reserved"] + triples["consumed"] == 3 * PAIRS
                assert {entry["state"] for entry in client.computations()} <= {"waiting", "running", "succeeded"}

        clients = [
            *((compute, party, k) for k in range(PAIRS) for party in (1, 2)),
            *((act, 1 + k % 2, k) for act, count in ((order, ORDERS), (read, READERS)) for k in range(count)),
        ]
        start = threading.Barrier(50)

        def be(act, party, k):
            settings = cluster.folders[party].settings
            with tm.connect(url=settings.url("node"), engine_url=settings.url("engine"), token=tokens[party]) as client:
                start.wait(200)
                return act(client, k)

        with ThreadPoolExecutor(50) as pool:
            produced = sum(filter(None, pool.map(lambda client: be(*client), clients)))
        pools = agreed_inventory(cluster)

    assert (pools["triple"]["consumed"], pools["triple"]["available"]) == (3 * PAIRS, 0)
    assert pools["random"]["available"] == produced
