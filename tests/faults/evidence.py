"""The checker's input: everything that the parties report once they are idle, and every item that they still hold."""

import contextlib
import itertools
import sqlite3
import time
from dataclasses import dataclass

from tests.system.clusters import eventually, http
from triplemint.client.records import UNFINISHED


@dataclass
class Evidence:
    """The dicts are by party. `handovers` ends with the reservations called "rest-…", which took all that was left."""

    handovers: list
    inventories: dict
    jobs: dict
    computations: dict
    chunks_left: dict
    ordered: list
    expected: dict
    reports: list


def gather(rig, workload, patience=240):
    """Waits for the cluster to come to rest. If it does not, the evidence shows that."""
    deadline = time.monotonic() + patience
    while not _at_rest(rig) and time.monotonic() < deadline:
        time.sleep(0.1)
    clients = rig.clients
    inventories = {party: client.inventory() for party, client in clients.items()}
    jobs = {party: _all(client.jobs, "id") for party, client in clients.items()}
    computations = {party: _computations(rig, party) for party in clients}
    for number, pool in enumerate(sorted(inventories[1], key=lambda pool: pool["security"])):
        _take_the_rest(rig, f"rest-{number}", pool)
    with contextlib.suppress(AssertionError):
        eventually(lambda: not any(_chunks(folder) for folder in rig.folders.values()), patience)
    rig.kill_all()
    chunks = {party: _chunks(folder) for party, folder in rig.folders.items()}
    noted = (workload.ordered, workload.expected, workload.reports)
    return Evidence(list(rig.handovers), inventories, jobs, computations, chunks, *noted)


def _at_rest(rig):
    def look(client):
        documents = (*_all(client.jobs, "id"), *(_all(client.computations, "name") if engines else ()))
        return not any(each["state"] in UNFINISHED for each in documents) and [client.inventory()]

    engines = (1, "engine") in rig.processes
    first, *others = map(look, rig.clients.values())
    return first and all(other == first for other in others) and not any(pool["reserved"] for pool in first[0])


def _computations(rig, party):
    client = rig.clients[party]
    listed = _all(client.computations, "name") if (party, "engine") in rig.processes else []
    return [client.computation(each["name"]) for each in listed]


def _all(page, key):
    found = page(1000)
    while found and len(found) % 1000 == 0 and (more := page(1000, found[-1][key])):
        found += more
    return found


def _take_the_rest(rig, name, pool):
    path = f"/v1/reservations/{name}"
    request = {key: pool[key] for key in ("protocol", "security", "insecure")}
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(http(rig.cluster, party)) for party in rig.parties]
        for node in nodes:
            node.put(path, json={**request, "needs": {pool["kind"]: pool["available"]}}).raise_for_status()
        for node in nodes:
            node.get(path, params={"wait": 50})
            for chunk in itertools.count():
                if not node.post(f"{path}/take", json={"kind": pool["kind"], "chunk": chunk}).is_success:
                    break


def _chunks(folder):
    with contextlib.closing(sqlite3.connect(folder.store_path("node"))) as db:
        return db.execute("SELECT COUNT(*) FROM chunks").fetchone()[0]
