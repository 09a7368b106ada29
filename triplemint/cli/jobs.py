"""The `jobs` commands, and `resume`."""

import re
from datetime import datetime, time, timedelta
from typing import Annotated, Any

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import job_progress, messages, print_json, print_table, printable, results, wait_for_jobs
from triplemint.cli.program_loader import load_program
from triplemint.client import JsonObject
from triplemint.client.records import succeeded
from triplemint.common.errors import InvalidInput
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY

jobs = typer.Typer(no_args_is_help=True, help="Order stock, and follow the orders.")

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]


@jobs.command()
def create(
    target: opt.Target,
    count: Annotated[int | None, typer.Option(help="How many items to make.")] = None,
    program: Annotated[
        str | None, typer.Option("--for", metavar="PROGRAM.py", help="Order what this program lacks, not --count.")
    ] = None,
    times: Annotated[int | None, typer.Option(min=1, help="With --for: the number of runs.")] = None,
    param: opt.Params = None,
    kind: Annotated[str | None, typer.Option(help="triple (the default), random or bit.")] = None,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    generator: Annotated[
        str | None,
        typer.Option(
            help="For orlandi: paillier, or lattice, which is the default if every party has chosen it. "
            "For dgkn: hyper or prss, and by default the faster."
        ),
    ] = None,
    distillation: Annotated[
        str | None, typer.Option(help="For orlandi's generator paillier: packed (the default) or paper.")
    ] = None,
    key_bits: Annotated[int | None, typer.Option(help="Paillier key size: 2048 (the default), 3072 or 4096.")] = None,
    paillier: Annotated[str | None, typer.Option(help="Paillier variant: subgroup (the default) or main.")] = None,
    insecure: opt.Insecure = False,
    label: Annotated[str | None, typer.Option(help="A short description, which all parties see.")] = None,
    priority: Annotated[int, typer.Option(help="From -100 to 100. The highest gets the next free workers.")] = 0,
    start_at: Annotated[
        str | None, typer.Option(help="The earliest start, such as 22:00 or 2031-03-01T22:00. Default zone: local.")
    ] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="A repeated key returns the earlier job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until the stock is ready.")] = False,
    as_json: opt.AsJson = False,
) -> None:
    """Order stock, which all parties then make together."""
    choices = {
        "kind": kind,
        "generator": generator,
        "distillation": distillation,
        "key_bits": key_bits,
        "paillier": paillier,
    }
    chosen: dict[str, Any] = {name: value for name, value in choices.items() if value is not None}
    scheduling: dict[str, Any] = {"label": label, "priority": priority, "start_at": _parse_start_time(start_at)}
    settings = opt.level(protocol, security, insecure) | scheduling
    if count is not None and program is None and times is None and not param:
        client = target.connect()
        order = client.order(count, idempotency_key=idempotency_key, **settings, **chosen)
    elif program is not None and count is None and chosen.keys() <= {"generator"} and idempotency_key is None:
        client = target.connect()
        order = client.prepare(load_program(program, param, client.names), times=times or 1, **settings, **chosen)
    else:
        raise InvalidInput(
            "these options do not make one order.",
            hint="give --count N (with --kind and its options), "
            "or --for PROGRAM.py (with --times, --param and --generator).",
        )
    try:
        if wait:
            wait_for_jobs(order)
        else:
            # The response often holds a peer's refusal already, and the table would not show its reason.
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
    target: opt.Target, limit: opt.Limit = 100, before: opt.Before = None, as_json: opt.AsJson = False
) -> None:
    """List jobs, newest first."""
    found = target.connect().jobs(limit, before)
    if as_json:
        print_json({"jobs": found})
    elif found:
        _print_jobs(found)
        if len(found) == limit:
            messages.print(f"For older ones, add --before {found[-1]['id']}")
    elif before:
        results.print("No older jobs.")
    else:
        results.print(f"No jobs yet. Order some stock: {target.command('jobs create --count 1000')}")


@jobs.command()
def show(target: opt.Target, job: JobId, as_json: opt.AsJson = False) -> None:
    """Show one job and its plan."""
    _print_job(target.connect().job(job), as_json)


@jobs.command()
def cancel(target: opt.Target, job: JobId, as_json: opt.AsJson = False) -> None:
    """Cancel a job at all parties. What it has made stays in stock."""
    _print_job(target.connect().cancel(job), as_json)


def resume(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """Accept jobs again after a failed check. Every retry gives a cheater another chance, so find the cause first."""
    client = target.connect()
    halted, status = client.status()["halted"], client.resume()
    if as_json:
        print_json(status)
    else:
        results.print(
            f"Resumed. Jobs had been halted because {printable(halted)}" if halted else "Jobs were not halted."
        )


def _parse_start_time(text: str | None) -> str | None:
    """Return --start-at as an ISO 8601 time with a zone. A bare time of day means its next occurrence."""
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


def _print_jobs(found: list[JsonObject]) -> None:
    columns = ["id", "protocol", "kind", "count", "produced"]
    columns += [key for key in ("generator", "priority", "label") if any(job[key] for job in found)]
    rows = [
        (
            *("" if job[key] is None else job[key] for key in columns),
            job["error"]["code"] if job["error"] else job_progress(job),
        )
        for job in found
    ]
    print_table([*columns, "state"], rows)


def _print_job(job: JsonObject, as_json: bool) -> None:
    if as_json:
        return print_json(job)
    results.print(f"job {job['id']}, ordered by party {job['origin']}: {job['state']}")
    results.print(f"{job['produced']:,} of {job['count']:,} {job['protocol']} {job['kind']}s; {job_progress(job)}")
    options = ("generator", "distillation", "key_bits", "paillier", "priority", "start_at", "label")
    results.print(printable(", ".join(f"{option}: {job[option]}" for option in options if job[option])))
    if job["error"]:
        results.print(printable(f"{job['error']['code']}: {job['error']['detail']}"))
    results.print(f"\nPlan, with {job['plan']['security_bits']:g} bits of statistical security a batch:")
    batches = job["plan"]["batches"]
    columns = list(batches[0]) if batches[0]["tested"] else ["repeat", "outputs"]
    return print_table(columns, [[batch[key] for key in columns] for batch in batches])
