"""The event loop of a node, an engine or a worker's batch."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_report)
        return runner.run(main)


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # If a dial is given up just as its TLS handshake ends, uvloop still writes to the socket that it has closed.
    if context["message"] != "Fatal error on SSL protocol" or "handler is closed" not in str(context.get("exception")):
        loop.default_exception_handler(context)
