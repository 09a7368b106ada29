"""Feeds many seeded inputs to one reader. Each must be accepted, or refused with an error that is meant for users."""

import random
import signal
import traceback
from collections import Counter

from triplemint.common.errors import InvalidInput

# The CPU time allowed for one input. The slowest valid inputs take a few seconds.
HANG_SECONDS = 60
# `make test` runs the first, `make test-slow` the second, and `make test-input` the third.
EFFORTS = {"slice": 1, "more": 2, "full": 20}


class Hang(BaseException):
    pass


def _hung(*_):
    raise Hang


class Sweep:
    def __init__(self, name, effort):
        self.name, self.effort = name, effort

    def __call__(self, count, make, read, refusal=InvalidInput):
        """Call `read(make(rng))` `count` times per unit of effort.

        The reader must accept some inputs and refuse others. Otherwise it checks nothing, or the inputs never get past
        its first check.
        """
        outcomes, faults = Counter(), {}
        earlier = signal.signal(signal.SIGPROF, _hung)
        try:
            for number in range(count * self.effort):
                given = make(random.Random(f"{self.name}/{number}"))
                signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
                try:
                    read(given)
                    outcomes["accepted"] += 1
                except refusal as error:
                    str(error).encode(errors="backslashreplace")
                    outcomes["refused"] += 1
                except KeyboardInterrupt:
                    raise
                # A panic in Rust is no Exception.
                except BaseException as error:
                    place = traceback.extract_tb(error.__traceback__)[-1][:2]
                    trace = "".join(traceback.format_exception(error, limit=-4, chain=False))
                    faults.setdefault((type(error), place), f"input {number}: {given!r:.1500}\n{trace[-1500:]}")
                finally:
                    signal.setitimer(signal.ITIMER_PROF, 0)
        finally:
            signal.signal(signal.SIGPROF, earlier)
        print(f"\n{self.name}: {outcomes.total():,} inputs, {outcomes['accepted']:,} accepted")
        if faults:
            raise AssertionError("\n".join(faults.values()))
        assert outcomes["accepted"], "the reader refused every input"
        assert outcomes["refused"], "the reader accepted every input"
