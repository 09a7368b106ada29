"""All four protocols on one cluster of four parties, beside MPyC. `make bench-protocols` runs it, and prints JSON."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from triplemint.cli import measures
from triplemint.cli.bench import COUNTS
from triplemint.client import Document
from triplemint.common.protocols import TRAITS
from triplemint.local import LocalCluster, free_ports

HERE = Path(__file__).parent
PARTIES = 4
PRODUCTS = COUNTS["dgkn"] // measures.ONLINE_RUNS


def mpyc(python: str) -> Document:
    addresses = [word for port in free_ports(PARTIES) for word in ("-P", f"127.0.0.1:{port}")]
    command = [python, str(HERE / "mpyc_products.py"), *map(str, measures.layer_shape(PRODUCTS)), "--no-log"]
    parties = [subprocess.Popen([*command, *addresses, "-I", str(k)], stdout=subprocess.PIPE) for k in range(PARTIES)]
    reports: list[Document] = [json.loads(party.communicate()[0]) for party in parties]
    return min(reports, key=lambda report: report["per_second"])


def with_a_liar(cluster: LocalCluster) -> Document:
    """Party 1 lies, as its shares are among those that the fast path tries first."""
    cluster.stop([(1, "engine")])
    command = [sys.executable, str(HERE / "lying_engine.py"), "engine", "--dir", str(cluster.folders[1].path)]
    cluster.processes[1, "engine"] = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    cluster.wait_until_ready()
    figures = measures.online(cluster, PRODUCTS, "dgkn")
    assert cluster.client(2).computations(1)[0]["cheaters"] == [1]
    return figures


def main(mpyc_python: str) -> None:
    samples = measures.yardstick_samples()
    figures: dict[str, Document] = {}
    with tempfile.TemporaryDirectory() as path, LocalCluster.prepare(Path(path), PARTIES) as cluster:
        cluster.start_all(workers=1)
        for protocol, count in COUNTS.items():
            if TRAITS[protocol].sharing_bytes:
                figures[f"{protocol} triples"] = measures.triples(cluster, count, protocol)
            figures[f"{protocol} online"] = measures.online(cluster, count // measures.ONLINE_RUNS, protocol)
            if protocol == "dgkn":
                baseline = mpyc(mpyc_python)
        figures["dgkn online with a liar"] = with_a_liar(cluster)
    yardstick = statistics.median(samples + measures.yardstick_samples())
    for name, measured in figures.items():
        ratio = round(measured["per_second"] / baseline["per_second"], 4)
        figures[name] = {**measures.in_yardsticks(measured, yardstick), "times_mpyc": ratio}
    setting = {"processor": measures.processor(), "yardstick_ms": round(1000 * yardstick, 2), "mpyc": baseline}
    print(json.dumps(setting | figures, indent=2))


if __name__ == "__main__":
    main(sys.argv[1])
