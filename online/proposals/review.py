"""Reviews a proposed program in a process of its own, which has limits on its time and its memory.

A short program can take minutes and gigabytes to compile. In a thread it would hold the interpreter's lock, could not
be stopped, and would take the engine down with it if it ran out of memory.
"""

import asyncio
import contextlib
import os
import signal
import sys

from pydantic import BaseModel

from triplemint.common.errors import InvalidInput, TooLarge, Unavailable
from triplemint.common.stock import StockSpec
from triplemint.online.disclosure.model import Account
from triplemint.online.engine.memory import free_memory
from triplemint.online.memory_estimate import size_text

MAX_REVIEW_SECONDS = 120
MAX_REVIEW_MEMORY = 4 << 30
MAX_REVIEW_BYTES = 2 << 20
# The exit codes of a reviewer that refuses the program and prints the reason, and of one that ran out of memory.
REFUSED, OUT_OF_MEMORY = 2, 3
# Enough for the interpreter and an ordinary program.
_LEAST_MEMORY = 512 << 20


class ReviewRequest(BaseModel):
    """The first line of the reviewer's input. The program's JSON follows it."""

    spec: StockSpec
    names: list[str]
    seconds: int
    memory: int


class Review(BaseModel):
    """What this party has worked out from a program."""

    program_digest: str
    account: Account


async def review_program(program: bytes, spec: StockSpec, names: list[str]) -> bytes:
    """Return a `Review` as JSON. Raises `InvalidInput` if the program is at fault, and otherwise `Unavailable`."""
    memory = min(max(free_memory() // 2, _LEAST_MEMORY), MAX_REVIEW_MEMORY)
    request = ReviewRequest(spec=spec, names=names, seconds=MAX_REVIEW_SECONDS, memory=memory)
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "triplemint.online.proposals.reviewer"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
    except OSError as problem:
        raise Unavailable(f"the engine cannot start a process: {problem.strerror}.", hint="try again.") from None
    try:
        output, _ = await process.communicate(request.model_dump_json().encode() + b"\n" + program)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        code = await process.wait()
    if code == 0:
        return output
    if code == REFUSED:
        raise InvalidInput(output.decode(errors="replace"), hint="correct the program.")
    # Native code aborts when an allocation fails.
    if code in (OUT_OF_MEMORY, -signal.SIGABRT, -signal.SIGXCPU):
        limit = f"{request.seconds} s" if code == -signal.SIGXCPU else f"{size_text(memory)} of memory"
        raise TooLarge(f"the program cannot be reviewed in {limit}.", hint="split it into several computations.")
    raise Unavailable(f"the process that reviews the program ended with code {code}.", hint="try again.")
