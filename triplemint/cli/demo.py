"""The `demo` command. It makes triples and spends them, on real processes and at the default security."""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from triplemint.cli import demo_program
from triplemint.cli.options import Generator, generator_setting
from triplemint.cli.output import LATTICE_CAVEAT, print_table, results, wait_for_jobs
from triplemint.client import JsonObject
from triplemint.client.node import Order
from triplemint.client.records import succeeded
from triplemint.common.errors import TriplemintError
from triplemint.local_cluster import LocalCluster, spawn
from triplemint.signals import exit_on_signals

_INPUTS = {1: ("price", range(10, 100)), 2: ("quantity", range(100, 1000)), 3: ("discount", range(30))}


def demo(
    count: Annotated[int, typer.Option(min=8, help="How many triples to order.")] = 300, generator: Generator = None
) -> None:
    """Watch three parties make verified triples, stop their workers, and compute with them."""
    settings = generator_setting(generator)
    exit_on_signals(1)
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="triplemint-") as path,
        LocalCluster.prepare(Path(path), 3, **settings) as cluster,
    ):
        _heading(1, "Start three parties, each with its own keys, store and processes")
        cluster.start_all(workers=1)
        rows = [
            (
                party,
                folder.settings.url("node"),
                *(str(cluster.processes[party, r].pid) for r in ("serve", "worker1", "engine")),
            )
            for party, folder in cluster.folders.items()
        ]
        print_table(["party", "REST", "node pid", "worker pid", "engine pid"], rows)

        _heading(2, f'Order stock from party 2: POST /v1/jobs {{"count": {count}}}')
        with cluster.client(2) as client:
            order = Order(client, [*client.order(count).jobs, *client.order(100, kind="random").jobs])
            _describe_method(order.jobs[0])
            wait_for_jobs(order)

        _heading(3, "Every party has the same inventory")
        _show_inventories(cluster, order.jobs)

        _heading(4, "Stop the workers, and multiply private inputs over websockets")
        cluster.stop(cluster.workers())
        _compute(cluster)

        _heading(5, "Spent stock is never used again")
        _show_inventories(cluster, order.jobs)
    results.print(
        f"\nDone in {time.monotonic() - began:.0f} s. For a cluster of your own: triplemint dev --dir cluster"
    )


def _heading(number: int, text: str) -> None:
    results.print(Text(f"{'' if number == 1 else chr(10)}{number}. {text}", "bold cyan"))


def _describe_method(job: JsonObject) -> None:
    level = f"{job['plan']['security_bits']:g} bits of statistical security, no dealer."
    if job["generator"] == "lattice":
        results.print(f"Ring-LWE, {level} {LATTICE_CAVEAT}")
        results.print("The Celery workers multiply polynomials, test the product, and take its values as triples.")
        return
    batch = job["plan"]["batches"][0]
    made = batch["buckets"] * batch["bucket_size"] + batch["tested"]
    results.print(f"{job['key_bits']}-bit Paillier, {level}")
    results.print(f"The Celery workers make {made:,} candidates, expose {batch['tested']:,}, and distil the rest.")


def _show_inventories(cluster: LocalCluster, jobs: list[JsonObject]) -> None:
    rows = []
    for party in cluster.folders:
        with cluster.client(party) as client:
            Order(client, [client.job(job["id"]) for job in jobs]).wait()
            pools = {pool["kind"]: pool for pool in client.inventory()}
        rows.append((party, *(pools[kind][key] for kind in ("triple", "random") for key in ("available", "consumed"))))
    print_table(["party", "triples", "spent", "randoms", "spent"], rows)


def _compute(cluster: LocalCluster) -> None:
    """Run the demo's program. The inputs are generated here and printed, so that the result can be checked."""
    results.print("cents = (price * quantity * (100 - discount)).sum()")
    inputs = {party: random.sample(values, 4) for party, (_, values) in _INPUTS.items()}
    runs = {
        party: spawn(
            *("run", demo_program.__file__, "--name", "demo", "--json", "--dir", str(cluster.folders[party].path)),
            *("--input", f"{name}={inputs[party]}"),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for party, (name, _) in _INPUTS.items()
    }
    computations = {party: succeeded(json.loads(process.communicate()[0])) for party, process in runs.items()}
    rows = [
        (party, f"{name} = {inputs[party]}", computations[party]["outputs"]["cents"])
        for party, (name, _) in _INPUTS.items()
    ]
    print_table(["party", "knows only", "learns cents"], rows)

    expected = sum(
        price * quantity * (100 - discount) for price, quantity, discount in zip(*inputs.values(), strict=True)
    )
    if any(row[2] != expected for row in rows):
        raise TriplemintError(f"the result should have been {expected:,}.", hint="please report this as a bug.")
    stats = computations[1]["stats"]
    results.print(
        f"In the clear it is {expected:,} too. It took {stats['rounds']} rounds and {stats['seconds'] * 1000:.0f} ms."
    )
