"""The product's commands as real processes, forked from one that has done the imports, so that a restart is cheap.

Each reports through pipes, which neither a full disk nor `kill -9` can make lose what was written.
"""

import contextlib
import json
import multiprocessing
import os
import signal
import sys
import threading
from typing import NamedTuple

from triplemint.api.rest import routes
from triplemint.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["pytest", "triplemint.online.app", "triplemint.workers.pool", "kombu.transport.redis", __name__]
)


class Handover(NamedTuple):
    """The body of one answer to `take`, as it left a node."""

    party: int
    reservation: str
    protocol: str
    kind: str
    chunk: int
    items: bytes


class Process:
    """`triplemint ARGUMENTS`. `prepare()` runs in the new process first, and `on_handover` in this one."""

    def __init__(self, arguments, variables, log, on_handover, prepare=None):
        (output, output_end), (record, record_end) = _FORKS.Pipe(False), _FORKS.Pipe(False)
        self._process = _FORKS.Process(target=_run, args=(arguments, variables, output_end, record_end, prepare))
        with output_end, record_end:
            self._process.start()
        self.pid = self._process.pid
        self._readers = [
            threading.Thread(target=_copy, args=(output, log), daemon=True),
            threading.Thread(target=_collect, args=(record, on_handover), daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    @property
    def exit_code(self):
        return self._process.exitcode

    def signal(self, number):
        if self.exit_code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        for each in (self._process, *self._readers):
            each.join()


def _copy(output, log):
    with output, log.open("ab", buffering=0) as file:
        while data := os.read(output.fileno(), 65_536):
            file.write(data)


def _collect(record, on_handover):
    # A message that a kill cut short is of an answer that was never sent.
    with record, contextlib.suppress(EOFError, OSError):
        while True:
            on_handover(*record.recv())


def _run(arguments, variables, output, record, prepare):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    os.environ.update(variables)
    threading.Thread(target=_end_with_the_test, daemon=True).start()
    serve = routes.serve_app
    routes.serve_app = lambda app, *rest, **options: serve(_recording(app, record.send), *rest, **options)
    if prepare:
        prepare()
    sys.argv = ["triplemint", *arguments]
    main()


def _end_with_the_test():
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGKILL)


def _recording(app, report):
    """Wraps the whole of the node's REST service, and so sees what leaves it, whatever the node believes."""
    protocols = {}

    async def recorded(scope, receive, send):
        if not scope.get("path", "").startswith("/v1/reservations/") or scope["method"] not in ("PUT", "POST"):
            return await app(scope, receive, send)
        name, request, answer = scope["path"].split("/")[3], bytearray(), {}

        async def read():
            message = await receive()
            request.extend(message.get("body", b""))
            if scope["method"] == "PUT" and request and not message.get("more_body"):
                protocols[name] = json.loads(request).get("protocol", "orlandi")
            return message

        async def write(message):
            answer.update(message)
            if scope["method"] == "POST" and answer["status"] == 200 and message.get("body"):
                asked = json.loads(request)
                report((name, protocols[name], asked["kind"], asked["chunk"], message["body"]))
            await send(message)

        return await app(scope, read, write)

    return recorded
