"""The `refills` commands, for the rules that keep pools stocked."""

from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import print_json, print_table, printable, results
from triplemint.client import JsonObject
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY

refills = typer.Typer(no_args_is_help=True, help="Keep pools stocked automatically.")

Kind = Annotated[str, typer.Option(help="triple, random or bit.")]


@refills.command("set")
def set_refill(
    target: opt.Target,
    low: Annotated[int, typer.Option(help="Order when fewer items than this are available.")],
    amount: Annotated[int, typer.Option("--target", help="Order enough to have this many.")],
    kind: Kind = "triple",
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    priority: Annotated[int, typer.Option(help="The priority of the rule's jobs, from -100 to 100.")] = 0,
    as_json: opt.AsJson = False,
) -> None:
    """Set this party's refill rule for a protocol and kind. It replaces any earlier rule."""
    client = target.connect()
    rule = client.set_refill(low, amount, kind=kind, priority=priority, **opt.level(protocol, security, insecure))
    if as_json:
        print_json(rule)
    else:
        _print_refills([rule])


@refills.command("list")
def list_refills(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """List this party's rules, and what each is doing."""
    found = target.connect().refills()
    if as_json:
        print_json({"refills": found})
    elif found:
        _print_refills(found)
    else:
        results.print(f"No refill rules yet. Set one: {target.command('refills set --low 10000 --target 50000')}")


@refills.command()
def remove(
    target: opt.Target, kind: Kind = "triple", protocol: opt.Protocol = DEFAULT_PROTOCOL, as_json: opt.AsJson = False
) -> None:
    """Remove a refill rule. The jobs that it has ordered continue."""
    rule = target.connect().remove_refill(protocol=protocol, kind=kind)
    if as_json:
        print_json(rule)
    else:
        running = f" Still under way: job {', '.join(rule['jobs'])}." if rule["jobs"] else ""
        results.print(f"The rule for {protocol} {kind}s was removed.{running}")


def _print_refills(found: list[JsonObject]) -> None:
    columns = ["kind", "security", "low", "target", "available"]
    rows = [
        (r["protocol"] + " (insecure)" * r["insecure"], *(r[key] for key in columns), r["waiting"] or r["state"])
        for r in found
    ]
    print_table(["protocol", *columns, "state"], rows)
    for rule in found:
        if rule["error"]:
            results.print(printable(f"Last order of {rule['protocol']} {rule['kind']}s: {rule['error']['detail']}"))
