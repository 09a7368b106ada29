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
    """If a dial is given up as its TLS handshake ends, uvloop writes to the closed socket, or reports it to nobody."""
    message, problem = context["message"], context.get("exception")
    closed = message == "Fatal error on SSL protocol" and "handler is closed" in str(problem)
    unheard = message == "Future exception was never retrieved" and isinstance(problem, ConnectionError)
    if not (closed or unheard):
        loop.default_exception_handler(context)
