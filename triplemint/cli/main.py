"""The `triplemint` command. Commands import what they need when they run, so that each process loads only its own."""

import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer

from triplemint.cli import (
    bench,
    collections,
    compute,
    demo,
    doctor,
    output,
    refills,
    rehearsal,
    secrets,
    services,
    stock,
    tokens,
    upkeep,
)
from triplemint.common.errors import TriplemintError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, list[Any]] = {
    "Try it": [demo.demo, services.dev, bench.bench],
    "Run a party": [services.init, services.serve, services.worker, services.engine, stock.resume],
    "Look after it": [doctor.doctor, upkeep.backup, upkeep.restore, upkeep.rotate],
    "Stock": [stock.inventory],
    "Compute": [rehearsal.simulate, rehearsal.cost, rehearsal.compile, compute.run],
    "Outsiders": [collections.submit],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(services.peers, name="peers", rich_help_panel="Run a party")
app.add_typer(tokens.tokens, name="tokens", rich_help_panel="Run a party")
app.add_typer(stock.jobs, name="jobs", rich_help_panel="Stock")
app.add_typer(refills.refills, name="refills", rich_help_panel="Stock")
app.add_typer(compute.computations, name="computations", rich_help_panel="Compute")
app.add_typer(secrets.secrets, name="secrets", rich_help_panel="Compute")
app.add_typer(collections.collections, name="collections", rich_help_panel="Outsiders")


@app.callback(invoke_without_command=True)
def root(show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Multiparty computation: order verified multiplication triples, and compute with them later."""
    if show_version:
        print(f"triplemint {version('triplemint')}")


def main() -> None:
    arguments = _with_leading_options_last(sys.argv[1:])
    try:
        app(arguments, prog_name="triplemint")
    except TriplemintError as error:
        sys.exit(output.report(error, as_json="--json" in arguments))
    except OSError as problem:
        where = f"{problem.filename}: " if problem.filename else ""
        detail, hint = f"{where}{problem.strerror or problem}.", "check the path, its rights and the disk."
        sys.exit(output.report(TriplemintError(detail, hint=hint), as_json="--json" in arguments))


def _with_leading_options_last(arguments: list[str]) -> list[str]:
    """The options that find a party may also stand before the command, as in a shell alias."""
    count = 0
    while count < len(arguments) and arguments[count].partition("=")[0] in ("--cluster", "--party", "--dir", "--json"):
        count += 1 if arguments[count] == "--json" or "=" in arguments[count] else 2
    return arguments[count:] + arguments[:count]
