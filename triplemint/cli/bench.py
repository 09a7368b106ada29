"""`triplemint bench`: costs on real processes and sockets, as ratios to a yardstick taken in the same run."""

import statistics
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli import measures
from triplemint.cli import options as opt
from triplemint.cli.output import print_json, print_table, results
from triplemint.cli.setting_up import exit_on_signals
from triplemint.common.errors import InvalidInput
from triplemint.common.protocols import TRAITS, least_parties, require_fit
from triplemint.common.stock import DEFAULT_PROTOCOL, ProtocolName, grade
from triplemint.local import LocalCluster

# Enough that what a job or a computation costs by itself does not count.
COUNTS: dict[ProtocolName, int] = {"orlandi": 12_000, "dgkn": 600_000, "bgw": 600_000, "paillier": 30_000}

_LABELS = {
    "cpu_ms": "CPU for one, over all the party's processes (ms)",
    "cpu_yardsticks": "the same in yardsticks",
    "per_second": "a second, with all parties on this machine",
    "sent_bytes": "sent for one to each peer (bytes)",
    "worker_peak_mb": "a worker's peak memory (MB)",
}


class Suite(StrEnum):
    all = "all"
    triples = "triples"
    online = "online"


def bench(
    suite: Annotated[Suite, typer.Argument(help="Making triples, multiplying with them, or both.")] = Suite.all,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    parties: Annotated[int | None, typer.Option(min=2, max=25, help="Default: 3, or 4 for dgkn.")] = None,
    count: Annotated[
        int | None, typer.Option(min=30, max=10_000_000, help="Triples, and products. Default: 12,000 for orlandi.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Worker processes for each party.")] = 1,
    kernel: Annotated[str, typer.Option(envvar="TRIPLEMINT_KERNEL", help="auto, ifma, avx2 or gmpy2.")] = "auto",
    as_json: opt.AsJson = False,
) -> None:
    """Measure a verified triple and an online product, on a cluster started for the purpose."""
    from triplemint.offline.modexp import select_kernel

    name = grade(protocol=protocol).protocol
    parties, count = parties or max(3, least_parties(name)), count or COUNTS[name]
    require_fit(name, parties)
    if suite == Suite.triples and not TRAITS[name].sharing_bytes:
        raise InvalidInput(f"{name} makes no triples.", hint=f"run `triplemint bench online --protocol {name}`.")
    exit_on_signals(1)
    kernel = select_kernel(kernel)
    samples = measures.yardstick_samples()
    figures = {}
    with (
        tempfile.TemporaryDirectory(prefix="triplemint-") as path,
        LocalCluster.prepare(Path(path), parties, kernel=kernel) as cluster,
    ):
        cluster.start_all(workers)
        if suite != Suite.online and TRAITS[name].sharing_bytes:
            figures["triples"] = measures.triples(cluster, count, name)
        if suite != Suite.triples:
            figures["online"] = measures.online(cluster, count // measures.ONLINE_RUNS, name)
    yardstick = statistics.median(samples + measures.yardstick_samples())
    figures = {key: measures.in_yardsticks(measured, yardstick) for key, measured in figures.items()}

    setting = {
        "processor": measures.processor(),
        "kernel": kernel,
        "protocol": name,
        "parties": parties,
        "count": count,
        "workers": workers,
    }
    if as_json:
        print_json({**setting, "yardstick_ms": round(yardstick * 1000, 2), **figures})
        return
    results.print(", ".join(f"{key}: {value}" for key, value in setting.items()))
    results.print(f"yardstick (one textbook Paillier encryption at 2048 bits): {yardstick * 1000:.1f} ms of CPU")
    rows = [
        (part, _LABELS[key], value) for part, measured in figures.items() for key, value in sorted(measured.items())
    ]
    print_table(["suite", "figure, at the party where it is highest", "value"], rows)
