"""A whole second-price auction among outside bidders, on a cluster of real processes. Prints JSON.

python benchmarks/auction.py [--bidders 200] [--bits 16] [--protocol orlandi] [--parties 3]
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import triplemint as tm
from triplemint.cli import measures
from triplemint.cli.programs import load_program
from triplemint.local import LocalCluster

EXAMPLE = str(Path(__file__).parents[1] / "examples/open_auction.py")
NAME = "bids"


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = action()
    return round(time.perf_counter() - began, 4), result


def run(clients: list[tm.Party], fingerprint: str, bidders: int, bits: int, protocol: str) -> dict[str, Any]:
    def everywhere(action: Callable[[tm.Party], Any]) -> tuple[float, list[Any]]:
        with ThreadPoolExecutor(len(clients)) as pool:
            return timed(lambda: list(pool.map(action, clients)))

    def consumed() -> dict[str, int]:
        return {pool["kind"]: pool["consumed"] + pool["reserved"] for pool in first.inventory()}

    first, seconds = clients[0], {}
    program = load_program(EXAMPLE, [f"bidders={bidders}", f"bits={bits}"], len(clients))
    bids = [random.randrange(1, 1 << (bits - 1)) for _ in range(bidders)]

    seconds["stock"], jobs = timed(lambda: first.prepare(program, protocol=protocol).wait())
    for client in clients:
        tm.Order(client, [client.job(job["id"]) for job in jobs]).wait()
    seconds["open"], _ = everywhere(lambda c: c.collections.open(NAME, bidders, tm.Int(bits), protocol=protocol))
    invitations = [
        entry["invitation"]
        for start in range(0, bidders, 1000)
        for entry in first.collections.invite(NAME, min(1000, bidders - start))
    ]
    submit = partial(tm.submit, fingerprint=fingerprint)
    times = [timed(partial(submit, *row))[0] for row in zip(invitations, bids, strict=True)]
    seconds["close"], _ = everywhere(lambda client: client.collections.close(NAME))
    before_run = consumed()
    seconds["run"], outputs = everywhere(lambda client: client.run(program, name="auction", protocol=protocol))

    expected = {"bids": bidders, "winner": bids.index(max(bids)), "price": sorted(bids)[-2]}
    if outputs != [expected] * len(clients):
        raise SystemExit(f"the auction gave {outputs}, and not {expected}")
    return {
        "stock": {"to_open_and_close": before_run, "in_all": consumed()},
        "seconds": seconds,
        "contribution_seconds": {"first": times[0], "median": round(statistics.median(times), 4), "most": max(times)},
        "run_stats": first.computation("auction")["stats"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="A second-price auction among outside bidders.")
    parser.add_argument("--bidders", type=int, default=200)
    parser.add_argument("--bits", type=int, default=16)
    parser.add_argument("--protocol", choices=["orlandi", "dgkn"], default="orlandi")
    parser.add_argument("--parties", type=int, help="3, or under dgkn 4, unless given")
    options = parser.parse_args()
    options.parties = options.parties or (4 if options.protocol == "dgkn" else 3)

    samples = measures.yardstick_samples()
    with tempfile.TemporaryDirectory() as path, LocalCluster.prepare(Path(path), options.parties) as cluster:
        cluster.start_all(workers=1)
        clients, fingerprint = list(map(cluster.client, cluster.folders)), cluster.folders[1].cluster.id.hex()
        figures = run(clients, fingerprint, options.bidders, options.bits, options.protocol)
    yardstick = statistics.median(samples + measures.yardstick_samples())
    machine = {"processor": measures.processor(), "yardstick_ms": round(1000 * yardstick, 2)}
    print(json.dumps(vars(options) | machine | figures, indent=2))


if __name__ == "__main__":
    main()
