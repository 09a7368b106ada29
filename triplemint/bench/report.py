"""Running a suite, and assembling the document that `triplemint bench --json` prints."""

import os
import time
from dataclasses import replace
from importlib import import_module
from typing import Any

from triplemint.bench.harness import Run, Table
from triplemint.bench.jobs import COUNTS, Setup, measure_jobs
from triplemint.bench.tables import Figures, cell_to_json, median
from triplemint.bench.usage import others_cpu_seconds, processor
from triplemint.bench.workloads import layers, online_cluster
from triplemint.common.errors import InvalidInput
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.common.stock import DEFAULT_PROTOCOL

HEADLINE = "headline"
# If other programs keep more cores than this busy, the figures are unreliable.
_QUIET_CORES = 0.2
# The headline's count of products is divided among this many computations, of which it reports the median.
_COMPUTATIONS = 3
_LABELS = {
    "cpu_ms": "CPU for one, over all the party's processes (ms)",
    "cpu_yardsticks": "the same in yardsticks",
    "per_second": "a second, with all parties on this machine",
    "sent_bytes": "sent for one to each peer (bytes)",
    "worker_peak_mb": "a worker's peak memory (MB)",
}


def measure_suite(suite: str, names: list[str], run: Run) -> dict[str, Any]:
    """Measure the named tables of a suite, or all of them if there are no names."""
    tables: dict[str, Table | None] = {HEADLINE: None} if suite in ("all", "triples", "online") else {}
    if suite != "all":
        declared = vars(import_module(f"triplemint.bench.suites.{suite}"))
        tables |= {name.replace("_", "-"): value for name, value in declared.items() if isinstance(value, Table)}
    if unknown := [name for name in names if name not in tables]:
        raise InvalidInput(f'{suite} has no table "{unknown[0]}".', hint=f"give --only {' or '.join(tables)}.")
    names = names or list(tables)

    began, others = time.monotonic(), others_cpu_seconds()
    run.sample_yardstick()
    setup = Setup.of(run, run.protocol or DEFAULT_PROTOCOL)
    headline = _measure_headline(suite, run, setup) if HEADLINE in names else {}
    measured = {name: (table, list(table.measure(run))) for name in names if (table := tables[name])}
    run.sample_yardstick()
    seconds = time.monotonic() - began
    busy_cores = (others_cpu_seconds() - others) / seconds
    if busy := busy_cores > _QUIET_CORES:
        run.progress(f"warning: other programs kept {busy_cores:.2f} cores busy, so times and CPU are too high.")

    report: dict[str, Any] = {"suite": suite, "processor": processor(), "cores": os.cpu_count(), "busy": busy}
    report |= {key: getattr(setup, key) for key in ("protocol", "generator", "parties", "count", "workers") if headline}
    report |= {"kernel": run.kernel, "repeats": run.repeats, "quick": run.quick, "seconds": round(seconds)}
    report |= {"yardstick_ms": round(1000 * run.yardstick, 2), "tables": {}}
    if headline:
        rows = []
        for part, figures in headline.items():
            cells = {key: cell for key in _LABELS if (cell := cell_to_json(figures, key, run.yardstick))}
            report[part] = {key: median(cell) for key, cell in cells.items()}
            rows += [{"suite": part, "figure": _LABELS[key], "value": cell} for key, cell in cells.items()]
        columns = {"suite": "suite", "figure": "figure, at the party where it is highest", "value": "value"}
        report["tables"][HEADLINE] = {"title": "The headline figures", "columns": columns, "rows": rows, "notes": []}
    report["tables"] |= {name: table.to_json(rows, run.yardstick) for name, (table, rows) in measured.items()}
    return report


def _measure_headline(suite: str, run: Run, setup: Setup) -> dict[str, Figures]:
    headline = {}
    if suite != "online" and PROTOCOL_INFO[setup.protocol].sharing_bytes:
        headline["triples"] = measure_jobs(run, setup)
    if suite != "triples":
        layer, run = (
            layers(setup.parties, run.scaled_count(COUNTS[setup.protocol]) // _COMPUTATIONS),
            replace(run, repeats=_COMPUTATIONS * run.repeats),
        )
        with online_cluster(run, setup.parties) as cluster:
            headline["online"] = run.repeat(
                f"{layer.operations:,} products", layer.prepared(run, cluster, setup.protocol)
            )
    return headline
