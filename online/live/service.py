"""The websocket route for live sessions: authentication, limits, and reporting the error that ends one."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION

from triplemint.common.errors import Busy, Cancelled, Conflict, InvalidInput, Timeout, TooLarge, TriplemintError
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.policy import require_allowed
from triplemint.common.protocols import require_fit
from triplemint.common.rest.app import problem
from triplemint.common.rest.scopes import authorize
from triplemint.common.runtime.logs import log_about
from triplemint.common.stock import DEFAULT_TIMEOUT, NAME_PATTERN
from triplemint.online.backends.interface import SyncSigner
from triplemint.online.engine.computations import Engine, internal_error
from triplemint.online.engine.runner import reserve
from triplemint.online.engine.stock_client import ReservationClient
from triplemint.online.live.client_connection import ClientConnection
from triplemint.online.live.limits import MAX_SESSIONS, MAX_START_BYTES, MAX_UNAUTHENTICATED, START_SECONDS
from triplemint.online.live.messages import Start, read_message, read_start
from triplemint.online.live.session_loop import AGREEMENT_BYTES, LiveSessionLoop, agree_on_start, explain_peer_errors
from triplemint.online.live.steps import Answer
from triplemint.online.live.stock import LiveSessionStock

# After a live session fails, steps that are still in flight get the error too, until none arrives for this long.
_DRAIN_SECONDS = 1.0
_MAX_DRAIN_SECONDS = 30.0

log = logging.getLogger(__name__)


def add_session_route(app: FastAPI, engine: Engine) -> None:
    app.add_api_websocket_route("/v1/sessions/{name}", LiveSessionService(engine).serve)


class LiveSessionService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: set[str] = set()
        self._unauthenticated = 0

    async def serve(self, socket: WebSocket, name: str) -> None:
        unauthenticated = "authorization" not in socket.headers
        try:
            if not unauthenticated:
                authorize(socket, "compute")
            elif self._unauthenticated >= MAX_UNAUTHENTICATED:
                raise Busy(
                    "there are too many unauthenticated connections.",
                    hint="send the token in the Authorization header.",
                )
        except TriplemintError as error:
            await socket.send_denial_response(problem(error))
            return

        client = ClientConnection(partial(_send, socket))
        with contextlib.suppress(Cancelled):
            try:
                start = await self._read_start(socket, name, unauthenticated)
            except Cancelled:
                raise
            except TriplemintError as error:
                await client.answer([_fatal_answer(error)])
                await _close(socket, WS_1008_POLICY_VIOLATION, error.code)
                return
            await self._serve_session(socket, client, name, start)

    async def _read_start(self, socket: WebSocket, name: str, unauthenticated: bool) -> Start:
        """Read and validate the `start` step. An unauthenticated client gets one short message and a few seconds."""
        self._unauthenticated += unauthenticated
        try:
            async with asyncio.timeout(START_SECONDS if unauthenticated else DEFAULT_TIMEOUT):
                await socket.accept()
                text = await _receive(socket)
        except TimeoutError:
            raise Timeout("no start step came in time.", hint="send it as soon as you have connected.") from None
        finally:
            self._unauthenticated -= unauthenticated
        if len(text) > MAX_START_BYTES:
            raise TooLarge(f"the first step is over {MAX_START_BYTES:,} bytes.", hint='send {"op": "start"} first.')
        message = read_message(text)
        if unauthenticated:
            authorize(socket, "compute", token if isinstance(token := message.get("token"), str) else None)

        start = read_start(message)
        require_fit(start.protocol, len(self._engine.folder.cluster))
        require_allowed(self._engine.folder, start.spec)
        if not re.fullmatch(NAME_PATTERN, name):
            raise InvalidInput("invalid session name.", hint="use up to 128 letters, digits and . _ -")
        return start

    async def _serve_session(self, socket: WebSocket, client: ClientConnection, name: str, start: Start) -> None:
        log_about(session=name)
        reader = asyncio.create_task(_read_steps(socket, client))
        try:
            error = await self._run(client, name, start, reader)
            self._engine.counters.session_ended(start.protocol, error)
            log.info('session "%s" ended %s', name, error.code if error else "")
            if error is not None and not reader.done():
                await _answer_with_error(client, _fatal_answer(error))
        finally:
            reader.cancel()
        await _close(socket, *((WS_1008_POLICY_VIOLATION, error.code) if error else (WS_1000_NORMAL_CLOSURE, "")))

    async def _run(
        self, client: ClientConnection, name: str, start: Start, reader: asyncio.Task[None]
    ) -> TriplemintError | None:
        """Run a live session to its end, and return the error that ended it, if any."""
        try:
            with self._session_slot(name), Rendezvous(self._engine.mesh, f"session/{name}") as rendezvous:
                with _cancel_on_disconnect(reader):
                    await rendezvous.complete(start.timeout)
                async with rendezvous.channel(timeout=start.timeout, backlog=AGREEMENT_BYTES) as channel:
                    with _cancel_on_disconnect(reader), explain_peer_errors():
                        await self._run_steps(channel, client, name, start)
        except TriplemintError as error:
            return error
        except Exception:
            return internal_error("session", name)
        return None

    async def _run_steps(self, channel: FrameChannel, client: ClientConnection, name: str, start: Start) -> None:
        engine, folder = self._engine, self._engine.folder
        session = await agree_on_start(channel, folder.cluster.id, name, start)
        signer = SyncSigner(folder.signing_key.sign, folder.cluster.verify, start.timeout, folder.settings.relay_delay)
        stock = LiveSessionStock(
            start.spec, start.timeout, partial(ReservationClient, engine.node, protocol=start.protocol)
        )
        await_assignment: Any = partial(reserve, channel=channel)
        claim = partial(engine.runner.memory.claim, name)
        try:
            await LiveSessionLoop(session, channel, start, client, stock, await_assignment, signer, claim).run()
        finally:
            engine.mesh.in_background(stock.release())

    @contextlib.contextmanager
    def _session_slot(self, name: str) -> Iterator[None]:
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
def _cancel_on_disconnect(reader: asyncio.Task[None]) -> Iterator[None]:
    """Interrupt the block with `Cancelled` when the client leaves."""
    task, inside, interrupted = asyncio.current_task(), True, False
    assert task is not None

    def interrupt(_: object) -> None:
        nonlocal interrupted
        interrupted = inside and task.cancel()

    reader.add_done_callback(interrupt)
    try:
        yield
    except asyncio.CancelledError:
        if interrupted and not task.uncancel():
            raise _client_gone() from None
        raise
    finally:
        inside = False


async def _answer_with_error(client: ClientConnection, answer: Answer) -> None:
    """Answer every remaining step with the error. A client that awaits no answer still gets it once."""
    client.unanswered = max(client.unanswered, 1)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_MAX_DRAIN_SECONDS):
            while True:
                while client.take() is not None:
                    pass
                await client.answer([answer] * client.unanswered)
                await asyncio.wait_for(client.activity.wait(), _DRAIN_SECONDS)


def _fatal_answer(error: TriplemintError) -> Answer:
    return {"error": error.info().model_dump(exclude_none=True) | {"ended": True}}


def _client_gone() -> Cancelled:
    return Cancelled("the client has left.")


async def _read_steps(socket: WebSocket, client: ClientConnection) -> None:
    with contextlib.suppress(Cancelled):
        while True:
            await client.put(await _receive(socket))


async def _receive(socket: WebSocket) -> str:
    message = await socket.receive()
    if message["type"] != "websocket.receive":
        raise _client_gone()
    text: str | None = message.get("text")
    return message["bytes"].decode(errors="replace") if text is None else text


async def _send(socket: WebSocket, text: str) -> None:
    try:
        await socket.send_text(text)
    except (WebSocketDisconnect, RuntimeError):
        raise _client_gone() from None


async def _close(socket: WebSocket, code: int, reason: str) -> None:
    with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
        await asyncio.wait_for(socket.close(code, reason), _DRAIN_SECONDS)
