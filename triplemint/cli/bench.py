"""`triplemint bench`: costs on real processes and sockets, as ratios to a yardstick taken in the same run."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, results
from triplemint.common.errors import InvalidInput
from triplemint.common.protocols import PROTOCOL_INFO, require_fit
from triplemint.common.stock import DEFAULT_PROTOCOL, stock_spec
from triplemint.signals import exit_on_signals

_SETTING = "One setting (with all, triples or online: measure only that, unless --only names tables)"


class Suite(StrEnum):
    all = "all"
    triples = "triples"
    online = "online"
    paper = "paper"
    paillier = "paillier"
    wan = "wan"
    tables = "tables"


# The suites that accept only some of --protocol, --parties, --count and --workers.
_OPTIONS = {Suite.paper: ["parties", "count"], Suite.paillier: [], Suite.tables: ["protocol"]}


def _setting(text: str, **bounds: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_SETTING, **bounds)


def bench(
    suite: Annotated[Suite, typer.Argument(help="`all` gives the headline figures of triples and online.")] = Suite.all,
    protocol: Annotated[str | None, _setting("orlandi (the default), dgkn, bgw or paillier.")] = None,
    generator: Annotated[str | None, _setting("For orlandi, paillier or lattice. For dgkn, hyper or prss.")] = None,
    parties: Annotated[int | None, _setting("Default: 3, or 4 for dgkn.", min=2, max=25)] = None,
    count: Annotated[
        int | None,
        _setting("Triples, and products. Default: 12,000 for orlandi, 500,000 with lattice.", min=30, max=10_000_000),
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
    from triplemint.bench.harness import Run
    from triplemint.bench.report import HEADLINE, measure_suite
    from triplemint.offline.modexp import select_kernel
    from triplemint.offline.plan import GENERATORS

    name = stock_spec(protocol=protocol or DEFAULT_PROTOCOL).protocol
    if parties:
        require_fit(name, parties)
    if suite == Suite.triples and not PROTOCOL_INFO[name].sharing_bytes:
        raise InvalidInput(f"{name} makes no triples.", hint=f"run `triplemint bench online --protocol {name}`.")
    known = GENERATORS.get(name, ())
    chosen_generator = next((each for each in known if each == generator), None)
    if generator and not chosen_generator:
        hint = f"give --generator {' or '.join(known)}." if known else "leave it out."
        raise InvalidInput(f'{name} has no generator "{generator}".', hint=hint)
    chosen = {"protocol": protocol, "generator": generator, "parties": parties, "count": count, "workers": workers}
    given = [option for option, value in chosen.items() if value]
    if foreign := [option for option in given if option not in _OPTIONS.get(suite, given)]:
        raise InvalidInput(f"{suite.value} takes no --{foreign[0]}.", hint="leave it out.")
    wants_tables = full or (not given and (only or quick or mpyc_python))
    headline_only = suite == Suite.all or (suite in (Suite.triples, Suite.online) and not wants_tables)
    run = Run(
        kernel=select_kernel(kernel),
        only_kernel=kernel != "auto",
        progress=messages.print,
        repeats=repeats or (1 if quick or headline_only else 3),
        quick=quick,
        protocol=name if protocol else None,
        generator=chosen_generator,
        parties=parties,
        count=count,
        workers=workers,
        mpyc_python=mpyc_python,
    )
    exit_on_signals(1)
    # The variable would override the kernel that a table gives to its cluster.
    os.environ.pop("TRIPLEMINT_KERNEL", None)
    report = measure_suite(suite.value, only or ([HEADLINE] if headline_only else []), run)
    (print_json if as_json else _print_report)(report)


def _print_report(report: dict[str, Any]) -> None:
    from triplemint.bench.tables import cell_to_text

    facts = {key: value for key, value in report.items() if value and not isinstance(value, dict)}
    yardstick = facts.pop("yardstick_ms")
    results.print(", ".join(f"{key}: {value}" for key, value in facts.items()))
    results.print(f"yardstick (one textbook Paillier encryption at 2048 bits): {yardstick:.1f} ms of CPU")
    if report["repeats"] > 1:
        results.print("A figure is the median of the repeats, ± half their range.")
    for name, table in report["tables"].items():
        results.print(f"\n{table['title']} (--only {name})\n")
        print_table(list(table["columns"].values()), [list(map(cell_to_text, row.values())) for row in table["rows"]])
        for note in table["notes"]:
            results.print(note)
