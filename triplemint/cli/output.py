"""What commands show. Results go to standard output; progress and messages to standard error. Text stays text."""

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

from triplemint.common.errors import TriplemintError

if TYPE_CHECKING:
    from triplemint.client import Document, Order

results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_LOG_EVERY_SECONDS = 5.0
_printed_json = False


def print_json(document: Any) -> None:
    global _printed_json
    _printed_json = True
    print(json.dumps(document), flush=True)


def report(error: TriplemintError, *, as_json: bool) -> int:
    """Show an error, and return the exit code."""
    if as_json and not _printed_json:
        print_json({"error": error.info().model_dump(exclude_none=True)})
    messages.print(Text.assemble(("error: ", "bold red"), printable(error.detail)))
    if error.hint:
        messages.print(Text.assemble(("hint: ", "bold"), printable(error.hint)))
    return error.exit_code


def printable(text: str) -> str:
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], console: Console = results) -> None:
    """Numbers are aligned right. Off a terminal, no cell is cut or folded."""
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


def pace(job: Document) -> str:
    """How a job is going, in a few words."""
    words = [f"{job['rate']:,.0f}/s" if job["rate"] >= 10 else f"{job['rate']:.1f}/s"] if job["rate"] else []
    if job["waiting"]:
        words.append(job["waiting"])
    elif job["seconds_left"] is not None:
        words.append(f"{duration(job['seconds_left'])} left")
    else:
        words.append(job["state"])
    return ", ".join(words)


def wait_for_jobs(order: Order) -> None:
    """With a bar for each job on a terminal, and a line now and then elsewhere."""
    with _job_display() as show:
        order.wait(on_progress=show)


@contextlib.contextmanager
def _job_display() -> Iterator[Callable[[list[Document]], None]]:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn())
    bars = Progress(*columns, TextColumn("{task.fields[pace]}", markup=False), console=messages)
    tasks: dict[str, TaskID] = {}
    logged: dict[str, tuple[str, float]] = {}

    def show(jobs: list[Document]) -> None:
        for job in jobs:
            title, now = f"{job['count']:,} {job['kind']}s", time.monotonic()
            state, at = logged.get(job["id"], ("", 0.0))
            if messages.is_terminal:
                if job["id"] not in tasks:
                    tasks[job["id"]] = bars.add_task(title, total=1, pace="")
                bars.update(tasks[job["id"]], completed=job["progress"], pace=pace(job))
            elif state != job["state"] or (not job["ended_at"] and now - at > _LOG_EVERY_SECONDS):
                logged[job["id"]] = (job["state"], now)
                messages.print(f"{title}: {job['progress']:.0%}, {pace(job)}")

    with bars if messages.is_terminal else contextlib.nullcontext():
        yield show
