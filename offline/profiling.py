"""Where a batch's CPU time goes. A worker logs one line of it for each batch, which benchmarks read back.

The clock is the process's, as a phase hands its work to other threads. So the figures are one batch's only in a worker
that runs one batch at a time. They include the worker's sockets.
"""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_HEADING = "CPU seconds by phase:"
_LINE = re.compile(rf"{_HEADING}((?: [a-z-]+=\d+\.\d+)+)")

log = logging.getLogger(__name__)


class _Clock:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._phase, self._since = "other", time.process_time()

    def switch(self, phase: str) -> None:
        now = time.process_time()
        self.seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now


_clock: ContextVar[_Clock | None] = ContextVar("clock", default=None)


def begin(phase: str) -> None:
    """Charge the time from now on to `phase`, adding to any time that it already has."""
    if clock := _clock.get():
        clock.switch(phase)


@contextmanager
def logging_phases() -> Iterator[None]:
    """Log the phases that this task began, if it began any and nothing was raised."""
    clock = _Clock()
    token = _clock.set(clock)
    try:
        yield
    finally:
        _clock.reset(token)
    clock.switch("other")
    if len(clock.seconds) > 1:
        log.info("%s %s", _HEADING, " ".join(f"{phase}={spent:.3f}" for phase, spent in clock.seconds.items()))


def seconds_by_phase(lines: Iterable[str]) -> dict[str, float]:
    """Add up the phases of all batches in a worker's log, of either format, in the order in which the phases began."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for line in lines:
        if found := _LINE.search(line):
            for phase, spent in (pair.split("=") for pair in found[1].split()):
                seconds[phase] += float(spent)
    return dict(seconds)
