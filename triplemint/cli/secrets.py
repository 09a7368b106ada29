"""The `secrets` commands. None of them can show a secret's value."""

from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import print_json, print_table, results, security_text, timestamp
from triplemint.client import JsonObject
from triplemint.online.io.dtypes import dtype_from_json

secrets = typer.Typer(no_args_is_help=True, help="List and delete the secrets that programs stored with p.store.")


@secrets.command("list")
def list_secrets(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """List the secrets of which this party has shares."""
    found = target.connect().secrets()
    if as_json:
        print_json({"secrets": found})
    elif found:
        headers = ["name", "version", "shape", "type", "protocol", "stored by", "at (UTC)", "security"]
        print_table(headers, map(_row, found))
    else:
        results.print("No stored secrets.")


@secrets.command()
def delete(
    target: opt.Target,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The secret's name.")],
    version: Annotated[int | None, typer.Option(min=1, help="Erase only this version.")] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Erase this party's shares of a secret. This cannot be undone."""
    secret = target.connect().delete_secret(name, version)
    if as_json:
        print_json(secret)
    else:
        which = f'version {version} of "{name}"' if version else f'"{name}"'
        results.print(f"This party's shares of {which} were erased. The other parties must erase their own.")


def _row(secret: JsonObject) -> list[object]:
    version = str(secret["version"])
    if secret["pending"]:
        version += f" ({secret['pending']} in doubt)" if secret["confirmed"] else " (in doubt)"
    if secret["previous"]:
        version += f" ({secret['previous']} kept)"
    layout = tuple(secret["shape"]), dtype_from_json(secret["dtype"])
    when = timestamp(secret["stored_at"])
    return [secret["name"], version, *layout, secret["protocol"], secret["computation"], when, security_text(secret)]
