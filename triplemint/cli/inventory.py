"""The `inventory` command, and `inventory discard`."""

import sys
from typing import Annotated

import typer
from rich.console import Console

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, results, withheld_notice
from triplemint.cli.watch import watch
from triplemint.client import JsonObject
from triplemint.common.errors import InvalidInput, NotFound, quoted, suggestion
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, KINDS

inventory = typer.Typer()


@inventory.callback(invoke_without_command=True)
def show_inventory(
    target: opt.Target,
    context: typer.Context,
    minimum: Annotated[
        int | None, typer.Option("--min", help="Exit with 1 if a default run has fewer triples available.")
    ] = None,
    watching: Annotated[
        bool, typer.Option("--watch", help="Keep showing stock, jobs and parties, until Ctrl-C.")
    ] = False,
    as_json: opt.AsJson = False,
) -> None:
    """Show the stock in each pool, or discard some."""
    if context.invoked_subcommand:
        if watching or minimum is not None or target != opt.Target() or as_json:
            hint = f"write the options after it: triplemint inventory {context.invoked_subcommand} --dir FOLDER"
            raise InvalidInput(f"options were given before `{context.invoked_subcommand}`.", hint=hint)
        return
    if watching:
        if minimum is not None:
            raise InvalidInput("--min asks for one answer, and --watch never ends.", hint="give one of them.")
        watch(target, as_json=as_json)
        return
    client = target.connect()
    pools = client.inventory()
    if as_json:
        print_json({"pools": pools})
    elif pools:
        _print_pools(pools)
        if any(pool["withheld"] for pool in pools) and (status := client.status())["without_lattice"]:
            results.print(withheld_notice(pools, status))
    else:
        results.print(f"No stock yet. Order some: {target.command('jobs create --count 1000')}")
    available = sum(
        pool["available"]
        for pool in pools
        if (pool["protocol"], pool["kind"], pool["insecure"]) == (DEFAULT_PROTOCOL, "triple", False)
        and pool["security"] >= DEFAULT_SECURITY
    )
    if minimum is not None and available < minimum:
        messages.print(f"{available:,} triples are available, which is below {minimum:,}.")
        raise typer.Exit(1)


@inventory.command()
def discard(
    target: opt.Target,
    protocol: Annotated[str | None, typer.Option(help="Only this protocol's stock.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind: triple, random or bit.")] = None,
    security: Annotated[int | None, typer.Option(help="Only stock of exactly this level.")] = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Only stock made with short keys.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Discard at most this many, withheld items first.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    as_json: opt.AsJson = False,
) -> None:
    """Permanently discard unused stock at all parties, and free its disk space. Needs an admin token."""
    for option, given, known in (("--protocol", protocol, PROTOCOL_INFO), ("--kind", kind, KINDS)):
        if given is not None and given not in known:
            raise InvalidInput(f"{option} cannot be {quoted(given)}.", hint=suggestion(given, known))
    client = target.connect()
    filters = {"protocol": protocol, "kind": kind, "security": security, "insecure": insecure or None}
    chosen = [
        pool
        for pool in client.inventory()
        if _unused(pool) and all(value in (None, pool[key]) for key, value in filters.items())
    ]
    if not chosen:
        raise NotFound("no available stock matches.", hint="`triplemint inventory` shows the pools.")
    if count and len(chosen) > 1:
        hint = "choose one with --protocol, --kind, --security and --insecure."
        raise InvalidInput(f"--count is for one pool, and {len(chosen)} match.", hint=hint)
    counts = [min(count or _unused(pool), _unused(pool)) for pool in chosen]
    if not yes:
        _print_pools(chosen, messages)
        if not sys.stdin.isatty():
            raise InvalidInput(f"discarding {sum(counts):,} items cannot be undone.", hint="add --yes to confirm it.")
        typer.confirm(f"Discard {sum(counts):,} items at all parties, permanently?", abort=True, err=True)
    discarded = 0
    for pool, amount in zip(chosen, counts, strict=True):
        answer = client.discard(count=amount, **{key: pool[key] for key in filters})
        discarded += answer["discarded"]
    if as_json:
        return print_json({"discarded": discarded, "pools": answer["pools"]})
    results.print(f"Discarded {discarded:,} items at all parties. Any jobs and refill rules go on making more.")
    return _print_pools(answer["pools"])


def _unused(pool: JsonObject) -> int:
    return int(pool["available"] + pool["withheld"])


def _print_pools(pools: list[JsonObject], console: Console = results) -> None:
    counts = ("security", "available", *["withheld"] * any(pool["withheld"] for pool in pools), "reserved", "consumed")
    rows = [(p["protocol"] + " (insecure)" * p["insecure"], p["kind"], *(p[key] for key in counts)) for p in pools]
    print_table(["protocol", "kind", *counts], rows, console)
