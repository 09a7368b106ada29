"""Commands for the rules that keep pools stocked."""

from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import print_json, print_table, printable, results
from triplemint.client import Document
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY

refills = typer.Typer(no_args_is_help=True, help="Keep pools stocked.")

Kind = Annotated[str, typer.Option(help="triple, random or bit.")]


@refills.command("set")
def set_refill(
    low: Annotated[int, typer.Option(help="Order when fewer items than this are available.")],
    target: Annotated[int, typer.Option(help="Order enough to have this many.")],
    kind: Kind = "triple",
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    priority: Annotated[int, typer.Option(help="Of the jobs that it orders, from -100 to 100.")] = 0,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Set this party's rule for a protocol and kind, in place of any that it had."""
    client = opt.find_party(cluster, party, folder)
    rule = client.set_refill(low, target, kind=kind, priority=priority, **opt.level(protocol, security, insecure))
    if as_json:
        print_json(rule)
    else:
        _print_refills([rule])


@refills.command("list")
def list_refills(
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List this party's rules, and what each is doing."""
    found = opt.find_party(cluster, party, folder).refills()
    if as_json:
        print_json({"refills": found})
    elif found:
        _print_refills(found)
    else:
        results.print("No refill rules yet. Set one: triplemint refills set --low 10000 --target 50000")


@refills.command()
def remove(
    kind: Kind = "triple",
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Remove a rule. Jobs that it has ordered go on."""
    rule = opt.find_party(cluster, party, folder).remove_refill(protocol=protocol, kind=kind)
    if as_json:
        print_json(rule)
    else:
        going_on = f" Still under way: job {', '.join(rule['jobs'])}." if rule["jobs"] else ""
        results.print(f"The rule for {protocol} {kind}s was removed.{going_on}")


def _print_refills(found: list[Document]) -> None:
    columns = ["kind", "security", "low", "target", "available"]
    rows = [
        (r["protocol"] + " (insecure)" * r["insecure"], *(r[key] for key in columns), r["waiting"] or r["state"])
        for r in found
    ]
    print_table(["protocol", *columns, "state"], rows)
    for rule in found:
        if rule["error"]:
            results.print(printable(f"Last order of {rule['protocol']} {rule['kind']}s: {rule['error']['detail']}"))
