"""Signal handlers that turn a request to stop into `SystemExit`, so that the process can clean up."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def exiting_on(*signals: signal.Signals) -> Iterator[None]:
    """Within the block, raise `SystemExit` on the first of these signals, and ignore any later ones.

    A signal that the program ignores or handles itself is left alone. Outside the main thread this does nothing,
    because Python lets only that thread set handlers.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    replaced = [number for number in signals if in_main_thread and signal.getsignal(number) in defaults]

    def handle(number: int, frame: object) -> None:
        for each in replaced:
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    handlers = {number: signal.signal(number, handle) for number in replaced}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def exit_on_signals(code: int) -> None:
    """From now on, exit with `code` on SIGINT or SIGTERM, and ignore later signals so that the cleanup finishes."""
    numbers = (signal.SIGINT, signal.SIGTERM)

    def handle(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(code)

    for number in numbers:
        signal.signal(number, handle)
