"""A process of a benchmark's own, which answers each line of JSON with another, and ends with its input."""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import IO, Any

from triplemint.common.errors import TriplemintError
from triplemint.local import spawn


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def send(self, request: Any) -> None:
        assert self.process.stdin
        # If it has ended, `receive` says why.
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.log.seek(0)
        last_words = " ".join(self.log.read().decode(errors="replace").splitlines()[-1:])
        raise TriplemintError(f"a process of the benchmark stopped: {last_words}", hint="run it again.")


@contextlib.contextmanager
def child(module: str, *arguments: str) -> Iterator[Child]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with tempfile.TemporaryFile() as log, spawn(*arguments, module=module, stderr=log, **pipes) as process:
        try:
            yield Child(process, log)
        finally:
            process.kill()


async def requests() -> AsyncIterator[Any]:
    """In the child."""
    reader = asyncio.StreamReader(limit=1 << 20)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    while line := await reader.readline():
        yield json.loads(line)


def answer(document: Any) -> None:
    print(json.dumps(document), flush=True)
