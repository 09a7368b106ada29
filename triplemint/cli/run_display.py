"""Shows how a computation is getting on: a progress bar on a terminal, and an occasional line elsewhere."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.progress import BarColumn, Progress, TextColumn

from triplemint.cli.output import duration, job_display, messages
from triplemint.client import JsonObject
from triplemint.client.run import Observer
from triplemint.common.errors import name_parties

_LOG_EVERY_SECONDS = 10.0


def state_text(computation: JsonObject) -> str:
    if computation["waiting_for"]:
        return f"waiting for {name_parties(computation['waiting_for'])}"
    if (left := computation.get("seconds_left")) is not None:
        return f"{computation['state']}, {computation['progress']:.0%}, about {duration(max(left, 1))} left"
    return f"failed: {computation['error']['code']}" if computation["state"] == "failed" else computation["state"]


class RunDisplay(Observer):
    """The caller must `close` it before printing anything else."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._printed, self._printed_at = "", time.monotonic()
        self._bar: Progress | None = None

    def progressed(self, computation: JsonObject) -> None:
        line, timed = f'"{self._name}": {state_text(computation)}', computation.get("seconds_left") is not None
        if timed and messages.is_terminal:
            self._draw(computation["progress"], line)
        elif line != self._printed and (not timed or time.monotonic() - self._printed_at >= _LOG_EVERY_SECONDS):
            messages.print(line)
            self._printed, self._printed_at = line, time.monotonic()

    @contextlib.contextmanager
    def awaiting_stock(self, *, again: bool) -> Iterator[Callable[[list[JsonObject]], None]]:
        self.close()
        reason = "its stock was taken meanwhile, so waiting for more" if again else "waiting for its stock"
        messages.print(f'"{self._name}": {reason}')
        with job_display() as show:
            yield show
        self._printed = ""

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

    def _draw(self, fraction: float, line: str) -> None:
        if not self._bar:
            columns = BarColumn(24), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=messages, transient=True)
            self._bar.add_task(line, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=fraction, description=line)
