"""Trying many seeded inputs on one reader. Each must be taken, or refused with an error that is meant for users."""

import random
import signal
import traceback
from collections import Counter

from triplemint.common.errors import InvalidInput

# Of CPU time, for one input. The slowest honest ones take a few seconds.
HANG_SECONDS = 60


class Hang(BaseException):
    pass


def _hung(*_):
    raise Hang


class Sweep:
    def __init__(self, name, effort):
        self.name, self.effort = name, effort

    def __call__(self, count, make, read, refusal=InvalidInput):
        """`make(rng)` gives an input for `read`. Some must be taken and some refused, or the sweep shows little."""
        outcomes, faults = Counter(), {}
        earlier = signal.signal(signal.SIGPROF, _hung)
        try:
            for number in range(count * self.effort):
                given = make(random.Random(f"{self.name}/{number}"))
                signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
                try:
                    read(given)
                    outcomes["taken"] += 1
                except refusal as error:
                    str(error).encode(errors="backslashreplace")
                    outcomes["refused"] += 1
                except KeyboardInterrupt:
                    raise
                # A panic in Rust is no Exception.
                except BaseException as error:
                    place = traceback.extract_tb(error.__traceback__)[-1][:2]
                    story = "".join(traceback.format_exception(error, limit=-4, chain=False))
                    faults.setdefault((type(error), place), f"input {number}: {given!r:.1500}\n{story[-1500:]}")
                finally:
                    signal.setitimer(signal.ITIMER_PROF, 0)
        finally:
            signal.signal(signal.SIGPROF, earlier)
        print(f"\n{self.name}: {outcomes.total():,} inputs, {outcomes['taken']:,} taken")
        if faults:
            raise AssertionError("\n".join(faults.values()))
        assert outcomes["taken"] and (outcomes["refused"] or self.effort == 1), outcomes
