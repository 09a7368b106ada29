"""Terminal output. Results go to standard output, and progress and messages to standard error.

Rich's markup is off, because the text may come from a user or a peer.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from triplemint.client import JsonObject
from triplemint.common.errors import TriplemintError, name_parties

if TYPE_CHECKING:
    from triplemint.client.node import Order

results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

LATTICE_SETTING = 'generator = "lattice" in triplemint.toml'
LATTICE_CAVEAT = "The lattice generator has a security argument, but no proof."

_LOG_EVERY_SECONDS = 5.0
_printed_json = False


def print_json(document: Any) -> None:
    global _printed_json
    _printed_json = True
    print(json.dumps(document), flush=True)


def print_error(error: TriplemintError, *, as_json: bool) -> None:
    """Print an error. With `as_json` it also becomes the command's JSON document, unless that is printed already."""
    if as_json and not _printed_json:
        print_json({"error": error.info().model_dump(exclude_none=True)})
    messages.print(Text.assemble(("error: ", "bold red"), printable(error.detail)))
    if error.hint:
        messages.print(Text.assemble(("hint: ", "bold"), printable(error.hint)))


def printable(text: str) -> str:
    """Replace control characters, so that untrusted text cannot send escape codes to the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], console: Console = results) -> None:
    """Print a table, with numbers aligned right. Unless the output is a terminal, no cell is cut or wrapped."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, header in enumerate(headers):
        numeric = all(isinstance(row[column], int | float) for row in rows)
        table.add_column(header, justify="right" if numeric else "left", overflow="fold", no_wrap=column == 0)
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int | float) else printable(str(cell))) for cell in row))
    (console if console.is_terminal else Console(file=console.file, width=1000)).print(table)


def duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def timestamp(iso: str) -> str:
    """Shorten an ISO 8601 time to its date and its time of day."""
    return iso[:19].replace("T", " ")


def security_text(record: JsonObject) -> str:
    return f"{record['security']}{' (insecure)' * record['insecure']}"


def withheld_notice(pools: list[JsonObject], status: JsonObject) -> str:
    """Say why some stock is withheld, and how to release it. The caller must ensure that some is."""
    parties = status["without_lattice"]
    return (
        f"{sum(pool['withheld'] for pool in pools):,} items are withheld, because they come from the lattice generator "
        f"and {name_parties(parties)} {'has' if len(parties) == 1 else 'have'} not chosen it. "
        f"To use them, every party must set {LATTICE_SETTING} and restart its node."
    )


def state_printer(describe: Callable[[JsonObject], str]) -> Callable[[JsonObject], None]:
    """Return a progress callback that prints the state of a computation or collection whenever it changes."""
    last = ""

    def on_progress(record: JsonObject) -> None:
        nonlocal last
        if last != (state := describe(record)):
            messages.print(f'"{record["name"]}": {state}')
            last = state

    return on_progress


def job_progress(job: JsonObject) -> str:
    """Describe a job's rate, and its remaining time or what it waits for."""
    words = [f"{job['rate']:,.0f}/s" if job["rate"] >= 10 else f"{job['rate']:.1f}/s"] if job["rate"] else []
    if job["waiting"]:
        words.append(job["waiting"])
    elif job["seconds_left"] is not None:
        words.append(f"{duration(job['seconds_left'])} left")
    else:
        words.append(job["state"])
    return ", ".join(words)


def wait_for_jobs(order: Order) -> None:
    """Wait for an order. Show a progress bar for each job on a terminal, and an occasional line elsewhere."""
    with job_display() as show:
        order.wait(on_progress=show)


@contextlib.contextmanager
def job_display() -> Iterator[Callable[[list[JsonObject]], None]]:
    """Yield a function that shows the progress of jobs."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn())
    bars = Progress(*columns, TextColumn("{task.fields[status]}", markup=False), console=messages)
    tasks: dict[str, TaskID] = {}
    logged: dict[str, tuple[str, float]] = {}

    def show(jobs: list[JsonObject]) -> None:
        for job in jobs:
            title, now = f"{job['count']:,} {job['kind']}s", time.monotonic()
            state, at = logged.get(job["id"], ("", 0.0))
            if messages.is_terminal:
                if job["id"] not in tasks:
                    tasks[job["id"]] = bars.add_task(title, total=1, status="")
                bars.update(tasks[job["id"]], completed=job["progress"], status=job_progress(job))
            elif state != job["state"] or (not job["ended_at"] and now - at > _LOG_EVERY_SECONDS):
                logged[job["id"]] = (job["state"], now)
                messages.print(f"{title}: {job['progress']:.0%}, {job_progress(job)}")

    with bars if messages.is_terminal else contextlib.nullcontext():
        yield show
