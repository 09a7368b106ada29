"""The `paper` suite: Tables 1 to 3 of the Orlandi paper and Table 1 of DGKN, beside the published figures."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from triplemint.bench.harness import Rows, Run, run_processes, table
from triplemint.bench.jobs import Setup, measure_jobs
from triplemint.bench.suites import published
from triplemint.bench.tables import Figure, Figures, Row, prefixed
from triplemint.bench.workloads import layers, online_cluster
from triplemint.common.protocols import require_fit
from triplemint.offline.dgkn.batch import MAX_PRSS_PARTIES, choose_generator
from triplemint.offline.dgkn.prss import streams_per_triple
from triplemint.offline.plan import JobSpec

_TIMES = {"paper_ms": "Paper, ms", "wall_ms": "Here, ms", "cpu_ms": "A party's CPU, ms"}
# Divided by the number of parties. DGKN's 1,000 products would take less time here than a computation takes to start.
_DGKN_PRODUCTS = 240_000
_PRSS_ELEMENTS = 20_000_000


def _orlandi_parties(run: Run) -> Sequence[int]:
    return [run.parties] if run.parties else run.size(published.ORLANDI_PARTIES, range(2, 4))


def _time_commands(run: Run, n: int, operands: int, commands: list[tuple[int, list[Any]]]) -> list[Figures]:
    """Time commands of `orlandi_party`, each given with the number of operations that it performs.

    The operands are made first in any case, because a party's first command also checks the kernel and builds tables.
    """
    run.progress(f"{commands[0][1][0]} among {n} parties")
    script = json.dumps([["make_operands", operands], *[command for _, command in commands] * run.repeats])
    with run.folders(n) as cluster:
        party = [sys.executable, "-P", "-m", "triplemint.bench.processes.orlandi_party"]
        by_party = run_processes([*party, str(folder.path), script] for folder in cluster.folders.values())
    run.sample_yardstick(3)
    _, *slowest = ([max(clock) for clock in zip(*times, strict=True)] for times in zip(*by_party, strict=True))
    figures = []
    for k, (count, _) in enumerate(commands):
        wall, cpu = (Figure.of(clock).scaled(1000 / count) for clock in zip(*slowest[k :: len(commands)], strict=True))
        figures.append({"wall_ms": wall, "cpu_ms": cpu})
    return figures


@table(parties="Parties", **_TIMES)
def mul(run: Run) -> Rows:
    """Orlandi, Table 1: one Mul of a batch, with its check."""
    count, times = run.size(100, 10), run.size(20, 2)
    for n in _orlandi_parties(run):
        (ours,) = _time_commands(run, n, count, [(count * times, ["mul", times])])
        yield {"parties": n, "paper_ms": published.MUL_MS.get(n), **ours}
    yield f"A batch has {count} products."


@table(parties="Parties", **_TIMES, batched_wall_ms="One of a batch, ms", batched_cpu_ms="Its CPU, ms")
def triplegen(run: Run) -> Rows:
    """Orlandi, Table 2: one TripleGen.

    Here it includes generating a key pair, and yields both triples that a TripleTest needs.
    """
    count = run.size(64, 8)
    for n in _orlandi_parties(run):
        single, batched = _time_commands(run, n, 1, [(size, ["triple_gen", size]) for size in (1, count)])
        yield {"parties": n, "paper_ms": published.TRIPLE_GEN_MS.get(n), **single, **prefixed("batched", batched)}
    yield f"A batch has {count} candidates."


@table(parties="Parties", s="s", d="d", lam="λ", m="M", **_TIMES)
def randomtriple(run: Run) -> Rows:
    """Orlandi, Table 3: one triple of RandomTriple, with `paper` distillation."""
    for n in _orlandi_parties(run):
        # The work of all parties together grows as n², so larger clusters run only the smallest M, unless asked for.
        every_m = (n <= 3 or run.parties) and not run.quick
        settings = [setting for setting in published.RANDOM_TRIPLE_SECONDS if every_m or setting.m == 5]
        measured = _time_commands(run, n, 1, [(setting.m, ["random_triple", *setting]) for setting in settings])
        for setting, ours in zip(settings, measured, strict=True):
            seconds = published.RANDOM_TRIPLE_SECONDS[setting].get(n)
            yield {"parties": n, **setting._asdict(), "paper_ms": seconds and 1000 * seconds, **ours}


def _dgkn_sizes(run: Run, *more_parties: int) -> dict[int, int]:
    """Return the number of products or triples for each number of parties."""
    require_fit("dgkn", run.parties or 4)
    parties = [run.parties] if run.parties else run.size(sorted([*published.DGKN_PARTIES, *more_parties]), [4])
    return {n: run.count or run.size(_DGKN_PRODUCTS // n, 1000) for n in parties}


def _dgkn_columns(**headings: str) -> dict[str, str]:
    parts = {"paper_ms": "{}: paper, ms", "wall_us": "here, µs", "cpu_us": "CPU, µs"}
    return {f"{key}_{part}": text.format(name) for key, name in headings.items() for part, text in parts.items()}


def _dgkn_row(n: int, measured: dict[str, Figures]) -> Row:
    ours = {key: cell for name, figures in measured.items() for key, cell in prefixed(name, figures).items()}
    return {"parties": n, **{f"{name}_paper_ms": times.get(n) for name, times in published.DGKN_MS.items()}, **ours}


@table(parties="Parties", **_dgkn_columns(passive="Passive", active="Active"), ratio="Active ÷ passive, CPU")
def dgkn_online(run: Run) -> Rows:
    """DGKN, Table 1: one product online."""
    for n, count in _dgkn_sizes(run).items():
        layer = layers(n, count)
        with online_cluster(run, n) as cluster:
            subjects = {"passive": layer.prepared(run, cluster, "bgw"), "active": layer.prepared(run, cluster, "dgkn")}
            measured = run.compare(f"{layer.operations:,} products among {n} parties", subjects)
        ratio = measured["active"]["cpu_ms"].median / measured["passive"]["cpu_ms"].median
        yield {**_dgkn_row(n, measured), "ratio": round(ratio, 1)}


@table(parties="Parties", **_dgkn_columns(prss="PRSS", hyper="Hyper"), cheaper="Cheaper", default="Default")
def dgkn_triples(run: Run) -> Rows:
    """DGKN, Table 1: one triple."""
    # The paper has no rows for 5, 6 and 8 parties, which is where the two generators cross.
    for n, count in _dgkn_sizes(run, 5, 6, 8).items():
        counts = {"hyper": count}
        if n <= MAX_PRSS_PARTIES:
            counts["prss"] = min(count, _PRSS_ELEMENTS // streams_per_triple(n))
        setups = {name: Setup.of(run, "dgkn", parties=n, count=size, generator=name) for name, size in counts.items()}
        measured = {name: measure_jobs(run, setup) for name, setup in setups.items()}
        _, cheaper = min((figures["cpu_ms"].median, name) for name, figures in measured.items())
        default = choose_generator(JobSpec(count=1, protocol="dgkn"), n)
        yield {**_dgkn_row(n, measured), "cheaper": cheaper, "default": default}
