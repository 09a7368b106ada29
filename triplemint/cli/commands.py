"""All the commands, as `triplemint --help` shows them."""

from importlib.metadata import version
from typing import Annotated, Any

import typer

from triplemint.cli import (
    audit,
    bench,
    collections,
    compute,
    demo,
    doctor,
    refills,
    rehearsal,
    secrets,
    services,
    setting_up,
    stock,
    tokens,
    upkeep,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, list[Any]] = {
    "Try it": [demo.demo, setting_up.dev, bench.bench],
    "Run a party": [setting_up.init, services.serve, services.worker, services.engine, stock.resume],
    "Look after it": [doctor.doctor, upkeep.backup, upkeep.restore, upkeep.rotate],
    "Compute": [rehearsal.simulate, rehearsal.cost, rehearsal.compile, compute.run],
    "Outsiders": [collections.submit, audit.audit],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(setting_up.peers, name="peers", rich_help_panel="Run a party")
app.add_typer(tokens.tokens, name="tokens", rich_help_panel="Run a party")
app.add_typer(stock.inventory, name="inventory", rich_help_panel="Stock")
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
