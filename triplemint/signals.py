"""Letting a process clean up when it is told to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def exiting_on(*signals: signal.Signals) -> Iterator[None]:
    """Within the block, these signals raise `SystemExit` once, and are then ignored until the block ends.

    A signal that the program ignores or handles itself is left alone. Python lets only the main thread do this.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    taken = [number for number in signals if in_main_thread and signal.getsignal(number) in defaults]

    def leave(number: int, frame: object) -> None:
        for each in taken:
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    handlers = {number: signal.signal(number, leave) for number in taken}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
