"""An event loop whose clock jumps to the next timer. Deadlines then take no time, and a slow machine misses none."""

import asyncio
import functools
import selectors
import time
from unittest import mock


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        loop = self

        class Jumping(selectors.DefaultSelector):
            def select(self, timeout=None):
                assert timeout is not None, "every task waits for another"
                loop.now += timeout
                return super().select(0)

        super().__init__(Jumping())

    def time(self):
        return self.now

    def run_in_executor(self, executor, work, *arguments):
        future = self.create_future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def virtual_time(test):
    """Decorates an async test. `time.time()` follows the loop's clock."""

    @functools.wraps(test)
    def run(*arguments, **options):
        with asyncio.Runner(loop_factory=_Loop) as runner:
            loop, start = runner.get_loop(), time.time()
            with mock.patch("time.time", lambda: start + loop.now):
                runner.run(test(*arguments, **options))

    return run


def elapsed():
    return asyncio.get_running_loop().time()
