"""`triplemint bench`: costs on real processes and sockets, as ratios to a yardstick taken in the same run."""

from __future__ import annotations

import os
import time
from enum import StrEnum
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from triplemint.bench.sizes import COUNTS as COUNTS
from triplemint.bench.sizes import QUICK_SHARE, QUIET_CORES
from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, results
from triplemint.cli.setting_up import exit_on_signals
from triplemint.common.errors import InvalidInput
from triplemint.common.protocols import TRAITS, least_parties, require_fit
from triplemint.common.stock import DEFAULT_PROTOCOL, grade

if TYPE_CHECKING:
    from triplemint.bench.frame import Part, Run
    from triplemint.bench.tables import Figure

_HEADLINE = "headline"

_LABELS = {
    "cpu_ms": "CPU for one, over all the party's processes (ms)",
    "cpu_yardsticks": "the same in yardsticks",
    "per_second": "a second, with all parties on this machine",
    "sent_bytes": "sent for one to each peer (bytes)",
    "worker_peak_mb": "a worker's peak memory (MB)",
}
_SETTING = "One setting (with all, triples or online: measure only that, unless --only names tables)"


class Suite(StrEnum):
    all = "all"
    triples = "triples"
    online = "online"
    paper = "paper"
    paillier = "paillier"
    wan = "wan"


# The suites that take only some options of the setting.
_OPTIONS = {Suite.paper: ["parties", "count"], Suite.paillier: []}


def _setting(text: str, **bounds: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_SETTING, **bounds)


def bench(
    suite: Annotated[Suite, typer.Argument(help="`all` gives the headline figures of triples and online.")] = Suite.all,
    protocol: Annotated[str | None, _setting("orlandi (the default), dgkn, bgw or paillier.")] = None,
    parties: Annotated[int | None, _setting("Default: 3, or 4 for dgkn.", min=2, max=25)] = None,
    count: Annotated[
        int | None, _setting("Triples, and products. Default: 12,000 for orlandi.", min=30, max=10_000_000)
    ] = None,
    workers: Annotated[int | None, _setting("Worker processes for each party. Default: 1.", min=1, max=64)] = None,
    kernel: Annotated[
        str, typer.Option(envvar="TRIPLEMINT_KERNEL", help="auto, ifma, avx2, portable or gmpy2.")
    ] = "auto",
    as_json: opt.AsJson = False,
    only: Annotated[list[str] | None, typer.Option(metavar="TABLE", help="Measure only this table.")] = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, max=100, help="Default: 3; 1 with --quick, a headline or one setting.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small sizes, for a first look.")] = False,
    mpyc_python: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="For online: a Python that has MPyC.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="For triples and online: every table.")] = False,
) -> None:
    """Measure triples, computations or Paillier itself, on clusters started for the purpose."""
    from triplemint.bench.frame import Run
    from triplemint.bench.machine import others_cpu_seconds, processor
    from triplemint.offline.modexp import select_kernel

    name = grade(protocol=protocol or DEFAULT_PROTOCOL).protocol
    if parties:
        require_fit(name, parties)
    if suite == Suite.triples and not TRAITS[name].sharing_bytes:
        raise InvalidInput(f"{name} makes no triples.", hint=f"run `triplemint bench online --protocol {name}`.")
    chosen = {"protocol": protocol, "parties": parties, "count": count, "workers": workers}
    given = [option for option, value in chosen.items() if value]
    if foreign := [option for option in given if option not in _OPTIONS.get(suite, given)]:
        raise InvalidInput(f"{suite.value} takes no --{foreign[0]}.", hint="leave it out.")
    tabled = full or (not given and (only or quick or mpyc_python))
    brief = suite == Suite.all or (suite in (Suite.triples, Suite.online) and not tabled)
    parts = _chosen(suite, only or ([_HEADLINE] if brief else []))
    run = Run(
        kernel=select_kernel(kernel),
        only_kernel=kernel != "auto",
        say=messages.print,
        repeats=repeats or (1 if quick or brief else 3),
        quick=quick,
        protocol=name if protocol else None,
        parties=parties,
        count=count,
        workers=workers,
        mpyc_python=mpyc_python,
    )
    exit_on_signals(1)
    # The variable would override the kernel that a table gives to its cluster.
    os.environ.pop("TRIPLEMINT_KERNEL", None)

    began, others = time.monotonic(), others_cpu_seconds()
    run.take_yardstick()
    setting, headline = _headline(suite, run) if _HEADLINE in parts else ({}, {})
    tables = {key: part(run) for key, part in parts.items() if part}
    run.take_yardstick()
    seconds = time.monotonic() - began
    others = round(max(0, others_cpu_seconds() - others) / seconds, 2)
    if others > QUIET_CORES:
        messages.print(f"warning: other programs kept {others} cores busy, so times say little, and CPU is too high.")
    machine = {"processor": processor(), "cores": os.cpu_count(), "busy": others > QUIET_CORES, "kernel": run.kernel}
    setting = {
        "suite": suite.value,
        **machine,
        **setting,
        "repeats": run.repeats,
        "quick": quick,
        "seconds": round(seconds),
    }
    _report(setting, headline, {key: table.to_json(run.yardstick) for key, table in tables.items()}, run, as_json)


def _chosen(suite: Suite, names: list[str]) -> dict[str, Part | None]:
    """The suite's tables of these names, or all. The headline is not measured as a table, and stands as None."""
    parts: dict[str, Part | None] = {_HEADLINE: None} if suite in (Suite.all, Suite.triples, Suite.online) else {}
    if suite != Suite.all and names != [_HEADLINE]:
        parts |= import_module(f"triplemint.bench.{suite.value}").PARTS
    if unknown := [name for name in names if name not in parts]:
        raise InvalidInput(f'{suite.value} has no table "{unknown[0]}".', hint=f"give --only {' or '.join(parts)}.")
    return {name: parts[name] for name in names or parts}


def _headline(suite: Suite, run: Run) -> tuple[dict[str, Any], dict[str, dict[str, Figure]]]:
    from triplemint.bench.triples import reference
    from triplemint.cli import measures

    name = run.protocol or DEFAULT_PROTOCOL
    parties, workers = run.parties or max(3, least_parties(name)), run.workers or 1
    count = run.count or run.size(COUNTS[name], COUNTS[name] // QUICK_SHARE)
    figures = {}
    if suite != Suite.online and TRAITS[name].sharing_bytes:
        costs = run.once(reference, name, run.kernel)
        figures["triples"] = {key: costs[key] for key in _LABELS if key in costs}
    if suite != Suite.triples:
        with run.cluster(parties, workers) as cluster:
            layers = partial(measures.online, cluster, count // measures.ONLINE_RUNS, name)
            figures["online"] = run.repeat(f"{count:,} products, and their stock", layers)
    return {"protocol": name, "parties": parties, "count": count, "workers": workers}, figures


def _report(
    setting: dict[str, Any], headline: dict[str, dict[str, Figure]], tables: dict[str, Any], run: Run, as_json: bool
) -> None:
    from triplemint.bench.tables import Table, median, show

    plain: dict[str, dict[str, float]] = {}
    if headline:
        rows: list[Any] = []
        for part, figures in headline.items():
            figures["cpu_yardsticks"] = figures["cpu_ms"].scaled(1 / (1000 * run.yardstick))
            rows += [
                {"suite": part, "key": key, "figure": _LABELS[key], "value": figures[key]} for key in sorted(figures)
            ]
        columns = {"suite": "suite", "figure": "figure, at the party where it is highest", "value": "value"}
        table = Table("The headline figures", columns, rows).to_json(run.yardstick)
        for row, shown in zip(rows, table["rows"], strict=True):
            plain.setdefault(row["suite"], {})[row["key"]] = median(shown["value"])
        tables = {_HEADLINE: table, **tables}
    if as_json:
        print_json({**setting, "yardstick_ms": round(run.yardstick * 1000, 2), **plain, "tables": tables})
        return
    results.print(", ".join(f"{key}: {value}" for key, value in setting.items() if value is not False))
    results.print(f"yardstick (one textbook Paillier encryption at 2048 bits): {run.yardstick * 1000:.1f} ms of CPU")
    if run.repeats > 1:
        results.print("A figure is the median of the repeats, ± half their range.")
    for key, table in tables.items():
        results.print(f"\n{table['title']} (--only {key})\n")
        print_table(list(table["columns"].values()), [list(map(show, row.values())) for row in table["rows"]])
        for note in table["notes"]:
            results.print(note)
