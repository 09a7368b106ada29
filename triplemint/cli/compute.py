"""Commands for programs and computations."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.inputs import read_input_options
from triplemint.cli.output import messages, print_json, print_table, printable, results
from triplemint.cli.programs import load_program
from triplemint.client import Document, Party, succeeded
from triplemint.common.errors import InsufficientStock, name_parties
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT, grade
from triplemint.online import cost as costs

computations = typer.Typer(no_args_is_help=True, help="What ran, and who is being waited for.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Inputs = Annotated[
    list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="A number, a JSON array, or @FILE.")
]


def cost(
    program: opt.ProgramPath,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print the stock and the rounds that one run takes. Needs no cluster."""
    compiled = load_program(program, param, parties or count_parties(cluster, party, folder))
    print_json(costs.cost(compiled, grade(protocol=protocol, security=security)).to_json())


def compile(
    program: opt.ProgramPath,
    param: opt.Params = None,
    parties: opt.Parties = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print a program as the JSON that the engine takes. Needs no cluster."""
    compiled = load_program(program, param, parties or count_parties(cluster, party, folder))
    # A program that cannot run at this level is refused here, and not first by the engine.
    costs.cost(compiled, grade(protocol=protocol, security=security))
    print_json(compiled.to_json())


def run(
    program: opt.ProgramPath,
    name: Annotated[str, typer.Option(help="The computation's name, the same at every party.")],
    inputs: Inputs = None,
    param: opt.Params = None,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for the other parties.")] = DEFAULT_TIMEOUT,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run this party's side of a computation. It starts when every party has run the same program and name."""
    client = opt.find_party(cluster, party, folder)
    compiled = load_program(program, param, client.parties)
    level = opt.level(protocol, security, insecure)
    client.submit(compiled, name=name, inputs=read_input_options(inputs), timeout=timeout, **level)
    computation = _follow(client, name)
    if as_json or not computation["error"]:
        _print_computation(computation, as_json)
    try:
        succeeded(computation)
    except InsufficientStock as error:
        words = [program, *(word for text in param or [] for word in ("--param", text))]
        words += ["--security", str(security)] * (security != DEFAULT_SECURITY) + ["--insecure"] * insecure
        error.hint = f"triplemint jobs create --for {shlex.join(words)} --wait"
        raise


@computations.command("list")
def list_computations(
    limit: opt.Limit = 100,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List computations, newest first."""
    found = opt.find_party(cluster, party, folder).computations(limit)
    if as_json:
        print_json({"computations": found})
    elif found:
        rows = [(c["name"], c["program"], c["created_at"][:19].replace("T", " "), _state(c)) for c in found]
        print_table(["name", "program", "submitted (UTC)", "state"], rows)
    else:
        results.print("No computations yet.")


@computations.command()
def show(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show a computation, with its outputs."""
    _print_computation(opt.find_party(cluster, party, folder).computation(name), as_json)


@computations.command()
def delete(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Withdraw a computation that has not ended, or forget one that has."""
    computation = opt.find_party(cluster, party, folder).delete(name)
    if as_json:
        print_json(computation)
    else:
        results.print(f'"{name}" was {"withdrawn" if computation["state"] == "cancelled" else "forgotten"}.')


def count_parties(cluster: Path | None, party: int | None, folder: Path | None) -> int | None:
    """The size of the cluster, if one was named."""
    if cluster or folder or os.environ.get("TRIPLEMINT_TOKEN"):
        return opt.find_party(cluster, party or (1 if cluster else None), folder).parties
    return None


def _follow(client: Party, name: str) -> Document:
    said = ""

    def say(computation: Document) -> None:
        nonlocal said
        if said != (state := _state(computation)):
            messages.print(f'"{name}": {state}')
            said = state

    try:
        return client.follow(name, say)
    except KeyboardInterrupt:
        messages.print(f'"{name}" stays submitted. To withdraw it: triplemint computations delete {name}')
        raise


def _state(computation: Document) -> str:
    if computation["waiting_for"]:
        return f"waiting for {name_parties(computation['waiting_for'])}"
    return f"failed: {computation['error']['code']}" if computation["state"] == "failed" else computation["state"]


def _print_computation(computation: Document, as_json: bool) -> None:
    if as_json:
        return print_json(computation)
    summary = f'"{computation["name"]}": {_state(computation)}'
    if stats := computation["stats"]:
        used = ", ".join(f"{count:,} {kind}s" for kind, count in stats["used"].items() if count) or "no stock"
        summary += f" in {stats['seconds']:.2f} s and {stats['rounds']:,} rounds, using {used}"
    results.print(summary)
    if computation["error"]:
        results.print(printable(computation["error"]["detail"]))
    for output, value in (computation["outputs"] or {}).items():
        results.print(printable(f"{output} = {json.dumps(value, ensure_ascii=False)}"))
    return None
