"""What a liar costs dgkn. `make bench-protocols` runs it, and prints JSON; `triplemint bench online` has the rest."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from triplemint.bench.layers import Workload, wide_layer
from triplemint.bench.machine import processor
from triplemint.local import LocalCluster

PARTIES = 4
PRODUCTS = 250_000
RUNS = 3


def rate(cluster: LocalCluster, layer: Workload) -> int:
    return round(statistics.median(layer.costs(cluster, protocol="dgkn")["per_second"] for _ in range(RUNS)))


def start_liar(cluster: LocalCluster) -> None:
    """Party 1 lies, as its shares are among those that the fast path tries first."""
    cluster.stop([(1, "engine")])
    script = Path(__file__).with_name("lying_engine.py")
    command = [sys.executable, str(script), "engine", "--dir", str(cluster.folders[1].path)]
    cluster.processes[1, "engine"] = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    cluster.wait_until_ready()


def main() -> None:
    layer = wide_layer(PARTIES, PRODUCTS)
    with tempfile.TemporaryDirectory() as path, LocalCluster.prepare(Path(path), PARTIES) as cluster:
        cluster.start_all(workers=1)
        layer.stock(cluster, 2 * RUNS, protocol="dgkn")
        honest = rate(cluster, layer)
        start_liar(cluster)
        lying = rate(cluster, layer)
        assert cluster.client(2).computations(1)[0]["cheaters"] == [1]
    print(json.dumps({"processor": processor(), "per_second": honest, "per_second_with_a_liar": lying}, indent=2))


if __name__ == "__main__":
    main()
