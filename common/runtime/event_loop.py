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
    """Log the loop's errors, except two that uvloop raises when a dial is cancelled as its TLS handshake ends."""
    message, problem = context["message"], context.get("exception")
    closed = message == "Fatal error on SSL protocol" and "handler is closed" in str(problem)
    unretrieved = message == "Future exception was never retrieved" and isinstance(problem, ConnectionError)
    if not (closed or unretrieved):
        loop.default_exception_handler(context)
