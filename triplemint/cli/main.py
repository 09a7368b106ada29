"""The `triplemint` command. Commands import what they need when they run, so that each process loads only its own."""

import sys
from collections.abc import Callable

import typer

from triplemint.cli import output, services
from triplemint.common.core_dumps import disable_core_dumps
from triplemint.common.errors import TriplemintError


def _app_for(arguments: list[str]) -> typer.Typer:
    """A service runs for months, and is spared the other commands' imports."""
    daemons: dict[str, Callable[..., None]] = {
        "serve": services.serve,
        "worker": services.worker,
        "engine": services.engine,
    }
    if not daemons.keys() & arguments[:1]:
        from triplemint.cli.commands import app

        return app
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    for command in daemons.values():
        app.command()(command)
    return app


def main() -> None:
    disable_core_dumps()
    arguments = _with_leading_options_last(sys.argv[1:])
    try:
        _app_for(arguments)(arguments, prog_name="triplemint")
    except TriplemintError as error:
        sys.exit(output.report(error, as_json="--json" in arguments))
    except KeyboardInterrupt:
        sys.exit(130)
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
