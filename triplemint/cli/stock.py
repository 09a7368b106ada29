"""Commands for stock: jobs, the inventory, and resuming after a failed check."""

import re
import sys
from datetime import datetime, time, timedelta
from typing import Annotated, Any

import typer
from rich.console import Console

from triplemint.cli import options as opt
from triplemint.cli.output import messages, pace, print_json, print_table, printable, results, wait_for_jobs
from triplemint.cli.programs import load_program
from triplemint.cli.watch import watch
from triplemint.client import Document, succeeded
from triplemint.common.errors import InvalidInput, NotFound
from triplemint.common.protocols import TRAITS
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, KINDS
from triplemint.online.document import quoted, suggestion

jobs = typer.Typer(no_args_is_help=True, help="Order stock, and follow the orders.")
inventory = typer.Typer()

JobId = Annotated[str, typer.Argument(metavar="ID")]


@jobs.command()
def create(
    count: Annotated[int | None, typer.Option(help="How many items to make.")] = None,
    program: Annotated[
        str | None, typer.Option("--for", metavar="PROGRAM.py", help="Make whatever this program lacks instead.")
    ] = None,
    times: Annotated[int | None, typer.Option(min=1, help="With --for: for so many runs.")] = None,
    param: opt.Params = None,
    kind: Annotated[str | None, typer.Option(help="triple (the default), random or bit.")] = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    generator: Annotated[
        str | None, typer.Option(help="For dgkn: hyper or prss. The default is the faster for the cluster.")
    ] = None,
    distillation: Annotated[str | None, typer.Option(help="For orlandi: packed (the default) or paper.")] = None,
    key_bits: Annotated[int | None, typer.Option(help="Paillier key size: 2048 (the default), 3072 or 4096.")] = None,
    paillier: Annotated[str | None, typer.Option(help="subgroup (the default) or main.")] = None,
    insecure: opt.Insecure = False,
    label: Annotated[str | None, typer.Option(help="A line of text, which all parties see.")] = None,
    priority: Annotated[int, typer.Option(help="From -100 to 100. The highest gets the next free workers.")] = 0,
    start_at: Annotated[
        str | None, typer.Option(help="Start no earlier: 22:00, or 2031-03-01T22:00. Local time, unless it has a zone.")
    ] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key again gives the same job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until the stock is there.")] = False,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Order stock from all parties."""
    choices = {
        "kind": kind,
        "generator": generator,
        "distillation": distillation,
        "key_bits": key_bits,
        "paillier": paillier,
    }
    chosen = {name: value for name, value in choices.items() if value is not None}
    scheduling: dict[str, Any] = {"label": label, "priority": priority, "start_at": _moment(start_at)}
    terms = opt.level(protocol, security, insecure) | scheduling
    if count is not None and program is None and times is None and not param:
        client = opt.find_party(cluster, party, folder)
        order = client.order(count, idempotency_key=idempotency_key, **terms, **chosen)
    elif program is not None and count is None and not chosen and idempotency_key is None:
        client = opt.find_party(cluster, party, folder)
        order = client.prepare(load_program(program, param, client.parties), times=times or 1, **terms)
    else:
        raise InvalidInput(
            "these options do not make one order.",
            hint="give --count N (with --kind and its options), or --for PROGRAM.py (with --times and --param).",
        )
    try:
        if wait:
            wait_for_jobs(order)
        else:
            # A peer's refusal often comes with the answer, and its reason must not be lost in a table.
            for job in order.jobs:
                succeeded(job)
    finally:
        if as_json:
            print_json({"jobs": order.jobs} if program else order.jobs[0])
        elif order.jobs:
            _print_jobs(order.jobs)
        else:
            results.print("The stock is already there.")


@jobs.command("list")
def list_jobs(
    limit: opt.Limit = 100,
    before: opt.Before = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List jobs, newest first."""
    found = opt.find_party(cluster, party, folder).jobs(limit, before)
    if as_json:
        print_json({"jobs": found})
    elif found:
        _print_jobs(found)
        if len(found) == limit:
            messages.print(f"For older ones, add --before {found[-1]['id']}")
    elif before:
        results.print("No older jobs.")
    else:
        results.print("No jobs yet. Order some stock: triplemint jobs create --count 1000")


@jobs.command()
def show(
    job: JobId,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show one job and its plan."""
    _print_job(opt.find_party(cluster, party, folder).job(job), as_json)


@jobs.command()
def cancel(
    job: JobId,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Cancel a job at all parties. What it has made stays in stock."""
    _print_job(opt.find_party(cluster, party, folder).cancel(job), as_json)


@inventory.callback(invoke_without_command=True)
def show_inventory(
    context: typer.Context,
    minimum: Annotated[
        int | None, typer.Option("--min", help="Exit with 1 if fewer triples are available for a default run.")
    ] = None,
    watching: Annotated[
        bool, typer.Option("--watch", help="Keep showing stock, jobs and parties, until Ctrl-C.")
    ] = False,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show the stock in each pool, or discard some."""
    if context.invoked_subcommand:
        if watching or minimum is not None or cluster or party is not None or folder or as_json:
            hint = f"write the options after it: triplemint inventory {context.invoked_subcommand} --dir FOLDER"
            raise InvalidInput(f"options were given before `{context.invoked_subcommand}`.", hint=hint)
        return
    if watching:
        if minimum is not None:
            raise InvalidInput("--min asks for one answer, and --watch never ends.", hint="give one of them.")
        watch(opt.find_party(cluster, party, folder), as_json=as_json)
        return
    pools = opt.find_party(cluster, party, folder).inventory()
    if as_json:
        print_json({"pools": pools})
    elif pools:
        print_pools(pools)
    else:
        results.print("No stock yet. Order some: triplemint jobs create --count 1000")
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
    protocol: Annotated[str | None, typer.Option(help="Only this protocol's stock.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind: triple, random or bit.")] = None,
    security: Annotated[int | None, typer.Option(help="Only stock of exactly this level.")] = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Only stock made with short keys.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="At most so many items, of one pool.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Give up available stock for good, at all parties, and free its disk space. Needs an admin token."""
    for option, given, known in (("--protocol", protocol, TRAITS), ("--kind", kind, KINDS)):
        if given is not None and given not in known:
            raise InvalidInput(f"{option} cannot be {quoted(given)}.", hint=suggestion(given, known))
    client = opt.find_party(cluster, party, folder)
    wanted = {"protocol": protocol, "kind": kind, "security": security, "insecure": insecure or None}
    chosen = [
        pool
        for pool in client.inventory()
        if pool["available"] and all(value in (None, pool[key]) for key, value in wanted.items())
    ]
    if not chosen:
        raise NotFound("no available stock matches.", hint="`triplemint inventory` shows the pools.")
    if count and len(chosen) > 1:
        hint = "choose one with --protocol, --kind, --security and --insecure."
        raise InvalidInput(f"--count is for one pool, and {len(chosen)} match.", hint=hint)
    counts = [min(count or pool["available"], pool["available"]) for pool in chosen]
    if not yes:
        print_pools(chosen, messages)
        if not sys.stdin.isatty():
            raise InvalidInput(f"discarding {sum(counts):,} items cannot be undone.", hint="add --yes to confirm it.")
        typer.confirm(f"Discard {sum(counts):,} items at all parties, for good?", abort=True, err=True)
    discarded = 0
    for pool, most in zip(chosen, counts, strict=True):
        answer = client.discard(count=most, **{key: pool[key] for key in wanted})
        discarded += answer["discarded"]
    if as_json:
        return print_json({"discarded": discarded, "pools": answer["pools"]})
    results.print(f"Discarded {discarded:,} items at all parties. Any jobs and refill rules go on making more.")
    return print_pools(answer["pools"])


def resume(
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Accept jobs again after a failed check. Each try is a chance for a cheater, so find the cause first."""
    client = opt.find_party(cluster, party, folder)
    halted, status = client.status()["halted"], client.resume()
    if as_json:
        print_json(status)
    else:
        results.print(
            f"Resumed. Jobs had been halted because {printable(halted)}" if halted else "Jobs were not halted."
        )


def print_pools(pools: list[Document], console: Console = results) -> None:
    counts = ("security", "available", "reserved", "consumed")
    rows = [(p["protocol"] + " (insecure)" * p["insecure"], p["kind"], *(p[key] for key in counts)) for p in pools]
    print_table(["protocol", "kind", *counts], rows, console)


def _moment(text: str | None) -> str | None:
    """With its time zone. A time of day is the next such time."""
    if text is None:
        return None
    try:
        if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}", text):
            now = datetime.now()
            today = datetime.combine(now, time.fromisoformat(text.zfill(5)))
            return (today + timedelta(days=today <= now)).astimezone().isoformat()
        return datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        hint = "write 22:00, 2031-03-01T22:00 or 2031-03-01T22:00Z."
        raise InvalidInput(f'--start-at "{text[:60]}" is not a time.', hint=hint) from None


def _print_jobs(found: list[Document]) -> None:
    columns = ["id", "protocol", "kind", "count", "produced"]
    columns += [key for key in ("priority", "label") if any(job[key] for job in found)]
    rows = [
        (
            *("" if job[key] is None else job[key] for key in columns),
            job["error"]["code"] if job["error"] else pace(job),
        )
        for job in found
    ]
    print_table([*columns, "state"], rows)


def _print_job(job: Document, as_json: bool) -> None:
    if as_json:
        return print_json(job)
    results.print(f"job {job['id']}, ordered by party {job['origin']}: {job['state']}")
    results.print(f"{job['produced']:,} of {job['count']:,} {job['protocol']} {job['kind']}s; {pace(job)}")
    options = ("generator", "distillation", "key_bits", "paillier", "priority", "start_at", "label")
    results.print(printable(", ".join(f"{option}: {job[option]}" for option in options if job[option])))
    if job["error"]:
        results.print(printable(f"{job['error']['code']}: {job['error']['detail']}"))
    results.print(f"\nPlan, with {job['plan']['security_bits']:g} bits of statistical security a batch:")
    batches = job["plan"]["batches"]
    columns = list(batches[0]) if batches[0]["tested"] else ["repeat", "outputs"]
    return print_table(columns, [[batch[key] for key in columns] for batch in batches])
