"""Commands that look after stored secrets. None of them can show a value."""

from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import print_json, print_table, results
from triplemint.client import Document
from triplemint.online.dtypes import dtype_from_json

secrets = typer.Typer(no_args_is_help=True, help="What programs have kept with p.store.")


@secrets.command("list")
def list_secrets(
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List the secrets of which this party has shares."""
    found = opt.find_party(cluster, party, folder).secrets()
    if as_json:
        print_json({"secrets": found})
    elif found:
        headers = ["name", "version", "shape", "type", "protocol", "stored by", "at (UTC)", "security"]
        print_table(headers, map(_row, found))
    else:
        results.print("No stored secrets.")


@secrets.command()
def delete(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    version: Annotated[int | None, typer.Option(min=1, help="Erase only this version.")] = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Erase this party's shares of a secret. This cannot be undone."""
    secret = opt.find_party(cluster, party, folder).delete_secret(name, version)
    if as_json:
        print_json(secret)
    else:
        which = f'version {version} of "{name}"' if version else f'"{name}"'
        results.print(f"This party's shares of {which} were erased. The other parties must erase their own.")


def print_report(computation: Document) -> None:
    """What a computation did with stored secrets."""
    report = computation["secrets"]
    for name, version in report["discarded"].items():
        results.print(f'Discarded version {version} of "{name}": its computation succeeded at no party.')
    for name, version in report["loaded"].items():
        recovered = " This party's share was missing or wrong, and was recovered." * (name in report["recovered"])
        results.print(f'Loaded version {version} of "{name}".{recovered}')
    for name in report["weaker"]:
        results.print(f'"{name}" has a lower level than this run, so the result has security {_level(computation)}.')
    for name, version in report["stored"].items():
        results.print(f'Stored version {version} of "{name}".')


def _row(secret: Document) -> list[object]:
    version = str(secret["version"])
    if secret["pending"]:
        version += f" ({secret['pending']} in doubt)" if secret["confirmed"] else " (in doubt)"
    if secret["previous"]:
        version += f" ({secret['previous']} kept)"
    layout = tuple(secret["shape"]), dtype_from_json(secret["dtype"])
    when = secret["stored_at"][:19].replace("T", " ")
    return [secret["name"], version, *layout, secret["protocol"], secret["computation"], when, _level(secret)]


def _level(document: Document) -> str:
    return f"{document['security']}{' (insecure)' * document['insecure']}"
