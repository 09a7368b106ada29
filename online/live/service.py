"""The engine's websocket: who may start a session, and how one ends."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION

from triplemint.common.access import authorize
from triplemint.common.channel import FrameChannel
from triplemint.common.errors import Busy, Cancelled, Conflict, InvalidInput, Timeout, TooLarge, TriplemintError
from triplemint.common.gathering import Gathering
from triplemint.common.logs import log_about
from triplemint.common.policy import require_allowed
from triplemint.common.protocols import require_fit
from triplemint.common.rest import problem
from triplemint.common.stock import DEFAULT_TIMEOUT, NAME_PATTERN
from triplemint.online.backends.interface import Notary
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.runs import reserve
from triplemint.online.engine.supply import Supply
from triplemint.online.live.conversation import (
    AGREEMENT_BYTES,
    Conversation,
    agree_on_start,
    explaining_peers,
    grade_of,
)
from triplemint.online.live.limits import MAX_SESSIONS, MAX_START_BYTES, MAX_STRANGERS, START_SECONDS
from triplemint.online.live.line import Line
from triplemint.online.live.messages import Start, read_message, read_start
from triplemint.online.live.reserves import Reserves
from triplemint.online.live.steps import Answer

# After a session has failed, steps that are on their way get the error too, until none has come for so long.
_FAREWELL_SECONDS = 1.0
_LONGEST_FAREWELL_SECONDS = 30.0

log = logging.getLogger(__name__)


def add_sessions(app: FastAPI, engine: Engine) -> None:
    app.add_api_websocket_route("/v1/sessions/{name}", Sessions(engine).serve)


class Sessions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: set[str] = set()
        self._strangers = 0

    async def serve(self, socket: WebSocket, name: str) -> None:
        stranger = "authorization" not in socket.headers
        try:
            if not stranger:
                authorize(socket, "compute")
            elif self._strangers >= MAX_STRANGERS:
                raise Busy("too many connections have yet to show a token.", hint="put it in the Authorization header.")
        except TriplemintError as error:
            await socket.send_denial_response(problem(error))
            return

        line = Line(partial(_send, socket))
        with contextlib.suppress(Cancelled):
            try:
                start = await self._greet(socket, name, stranger)
            except Cancelled:
                raise
            except TriplemintError as error:
                await line.answer([_last_word(error)])
                await _close(socket, WS_1008_POLICY_VIOLATION, error.code)
                return
            await self._attend(socket, line, name, start)

    async def _greet(self, socket: WebSocket, name: str, stranger: bool) -> Start:
        """Until it has shown a token, a client gets one short message and a few seconds."""
        self._strangers += stranger
        try:
            async with asyncio.timeout(START_SECONDS if stranger else DEFAULT_TIMEOUT):
                await socket.accept()
                text = await _receive(socket)
        except TimeoutError:
            raise Timeout("no start step came in time.", hint="send it as soon as you have connected.") from None
        finally:
            self._strangers -= stranger
        if len(text) > MAX_START_BYTES:
            raise TooLarge(f"the first step is over {MAX_START_BYTES:,} bytes.", hint='send {"op": "start"} first.')
        message = read_message(text)
        if stranger:
            authorize(socket, "compute", token if isinstance(token := message.get("token"), str) else None)

        start = read_start(message)
        require_fit(start.protocol, len(self._engine.folder.cluster))
        require_allowed(self._engine.folder, grade_of(start))
        if not re.fullmatch(NAME_PATTERN, name):
            raise InvalidInput("this cannot be a session's name.", hint="use up to 128 letters, digits and . _ -")
        return start

    async def _attend(self, socket: WebSocket, line: Line, name: str, start: Start) -> None:
        log_about(session=name)
        listening = asyncio.create_task(_listen(socket, line))
        try:
            error = await self._outcome(line, name, start, listening)
            self._engine.meters.session_ended(start.protocol, error)
            log.info('session "%s" ended %s', name, error.code if error else "")
            if error is not None and not listening.done():
                await _repeat(line, _last_word(error))
        finally:
            listening.cancel()
        await _close(socket, *((WS_1008_POLICY_VIOLATION, error.code) if error else (WS_1000_NORMAL_CLOSURE, "")))

    async def _outcome(
        self, line: Line, name: str, start: Start, listening: asyncio.Task[None]
    ) -> TriplemintError | None:
        try:
            with self._seat(name), Gathering(self._engine.mesh, f"session/{name}") as gathering:
                with _until(listening):
                    await gathering.complete(start.timeout)
                async with gathering.channel(timeout=start.timeout, backlog=AGREEMENT_BYTES) as channel:
                    with _until(listening), explaining_peers():
                        await self._converse(channel, line, name, start)
        except TriplemintError as error:
            return error
        except Exception:
            log.exception('session "%s" broke down', name)
            return TriplemintError("the engine failed.", hint="its log has the cause.").with_code("internal")
        return None

    async def _converse(self, channel: FrameChannel, line: Line, name: str, start: Start) -> None:
        engine, folder = self._engine, self._engine.folder
        session = await agree_on_start(channel, folder.cluster.id, name, start)
        notary = Notary(folder.signing_key.sign, folder.cluster.verify, start.timeout, folder.settings.relay_delay)
        reserves = Reserves(grade_of(start), start.timeout, partial(Supply, engine.node, protocol=start.protocol))
        reserving: Any = partial(reserve, channel=channel)
        claim = partial(engine.runner.memory.claim, name)
        try:
            await Conversation(session, channel, start, line, reserves, reserving, notary, claim).run()
        finally:
            engine.mesh.in_background(reserves.release())

    @contextlib.contextmanager
    def _seat(self, name: str) -> Iterator[None]:
        if name in self._open:
            raise Conflict(f'a session called "{name}" is open at this party.', hint="end it, or choose another name.")
        if len(self._open) >= MAX_SESSIONS:
            raise Busy(f"{MAX_SESSIONS} sessions are open, which is the limit.", hint="end some.")
        self._open.add(name)
        try:
            yield
        finally:
            self._open.remove(name)


@contextlib.contextmanager
def _until(listening: asyncio.Task[None]) -> Iterator[None]:
    """Interrupt the block with `Cancelled` when the client leaves."""
    task, inside, interrupted = asyncio.current_task(), True, False
    assert task is not None

    def interrupt(_: object) -> None:
        nonlocal interrupted
        interrupted = inside and task.cancel()

    listening.add_done_callback(interrupt)
    try:
        yield
    except asyncio.CancelledError:
        if interrupted and not task.uncancel():
            raise _gone() from None
        raise
    finally:
        inside = False


async def _repeat(line: Line, answer: Answer) -> None:
    """Answer every step with the error. A client that is not waiting for an answer is told all the same."""
    line.owed = max(line.owed, 1)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_FAREWELL_SECONDS):
            while True:
                while line.take() is not None:
                    pass
                await line.answer([answer] * line.owed)
                await asyncio.wait_for(line.news.wait(), _FAREWELL_SECONDS)


def _last_word(error: TriplemintError) -> Answer:
    return {"error": error.info().model_dump(exclude_none=True) | {"ended": True}}


def _gone() -> Cancelled:
    return Cancelled("the client has left.")


async def _listen(socket: WebSocket, line: Line) -> None:
    with contextlib.suppress(Cancelled):
        while True:
            await line.put(await _receive(socket))


async def _receive(socket: WebSocket) -> str:
    message = await socket.receive()
    if message["type"] != "websocket.receive":
        raise _gone()
    text: str | None = message.get("text")
    return message["bytes"].decode(errors="replace") if text is None else text


async def _send(socket: WebSocket, text: str) -> None:
    try:
        await socket.send_text(text)
    except (WebSocketDisconnect, RuntimeError):
        raise _gone() from None


async def _close(socket: WebSocket, code: int, reason: str) -> None:
    with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
        await asyncio.wait_for(socket.close(code, reason), _FAREWELL_SECONDS)
