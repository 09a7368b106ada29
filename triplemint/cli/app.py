"""The table of commands. A command's module is imported only when that command is asked for.

So `--help` and `--version` start quickly, and a service does not hold the other commands' imports in memory.
"""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

# Under each heading of `--help`: the command's name, its module in this package, and its summary. The module has a
# function or a `typer.Typer` group of the same name, which holds the command's full help.
COMMANDS = {
    "Try it": [
        ("demo", "demo", "Watch three parties make triples and compute with them."),
        ("dev", "dev", "Run a whole cluster on this machine."),
        ("bench", "bench", "Measure the speed of preprocessing and of computations."),
    ],
    "Run a party": [
        ("init", "setup", "Create a party's folder."),
        ("serve", "services", "Run this party's node."),
        ("worker", "services", "Run a worker, which makes this party's stock."),
        ("engine", "services", "Run this party's engine."),
        ("resume", "jobs", "Accept jobs again after a failed check."),
        ("peers", "setup", "Add the other parties of the cluster."),
        ("tokens", "tokens", "Manage this party's API tokens."),
    ],
    "Look after it": [
        ("doctor", "doctor", "Check this party and its links to the others."),
        ("backup", "backup", "Write an encrypted backup of this party."),
        ("restore", "backup", "Recreate a party's folder from a backup."),
        ("rotate", "setup", "Replace this party's certificate or address."),
    ],
    "Compute": [
        ("simulate", "simulate", "Run a program in the clear, without a cluster."),
        ("cost", "simulate", "Print the stock, rounds and memory that a program needs."),
        ("explain", "explain", "Say what a program reveals, and to whom."),
        ("compile", "simulate", "Print a program as JSON."),
        ("run", "compute", "Run this party's side of a computation."),
        ("propose", "proposals", "Offer a computation to the other parties."),
        ("proposals", "proposals", "Read, approve, reject and withdraw proposals."),
        ("computations", "compute", "List, show, withdraw and delete computations."),
        ("secrets", "secrets", "List and delete stored secrets."),
    ],
    "Outsiders": [
        ("submit", "submit", "Send one value to a collection, with an invitation."),
        ("audit", "audit", "Verify a computation's transcript."),
        ("collections", "collections", "Collect secret values from outsiders."),
    ],
    "Stock": [
        ("inventory", "inventory", "Show or discard stock."),
        ("jobs", "jobs", "Order stock, and follow the orders."),
        ("refills", "refills", "Keep pools stocked automatically."),
        ("export", "export", "Convert stock to preprocessing files for MP-SPDZ."),
    ],
}


class _LazyGroup(TyperGroup):
    """`commands` holds placeholders, which suffice for `--help` and suggestions. `get_command` loads the real one."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._modules = {name: module for rows in COMMANDS.values() for name, module, _ in rows}
        self._formatting_help = False
        for heading, rows in COMMANDS.items():
            for name, _, summary in rows:
                self.add_command(TyperCommand(name, short_help=summary, rich_help_panel=heading))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        placeholder: Any = super().get_command(ctx, cmd_name)
        if placeholder is None or self._formatting_help:
            return placeholder
        command = _load(cmd_name, self._modules[cmd_name])
        command.short_help, command.rich_help_panel = placeholder.short_help, placeholder.rich_help_panel
        return command

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self._formatting_help = True
        try:
            super().format_help(ctx, formatter)
        finally:
            self._formatting_help = False


def _load(name: str, module: str) -> Any:
    """Import a command or a group, and build its click object."""
    from triplemint.cli.options import expand_target

    definition, parent = getattr(import_module(f"triplemint.cli.{module}"), name), typer.Typer()
    if isinstance(definition, typer.Typer):
        for entry in (*definition.registered_commands, definition.registered_callback):
            if entry and entry.callback:
                entry.callback = expand_target(entry.callback)
        parent.add_typer(definition, name=name)
    else:
        parent.command(name)(expand_target(definition))
    return typer.main.get_group(parent).commands[name]


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def root(show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Multiparty computation: order verified multiplication triples, and compute with them later."""
    if show_version:
        from importlib.metadata import version

        print(f"triplemint {version('triplemint')}")
