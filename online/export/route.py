"""The websocket route of an export. The shares go to the connection that asked for them, and are kept nowhere.

The client sends an `ExportRequest` as JSON. The engine then sends these, until it closes the connection:

    {"error": …}          the request is refused
    {"computation": …}    its state, twice a second; the files are final only if it ends as `succeeded`
    a binary message      a file's name, a newline, and bytes to append to it; the client answers once it has
    an empty one          the files are complete; the client answers once they are on disk

A client that disconnects cancels the export.
"""

import asyncio
import contextlib
import json
from datetime import UTC, datetime

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from pydantic import BaseModel

from triplemint.common.errors import Cancelled, InvalidInput, Timeout, TriplemintError
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.policy import require_allowed
from triplemint.common.rest.app import MAX_DOCUMENT, Name
from triplemint.common.rest.body_limit import require_size
from triplemint.common.rest.strict_json import read_json
from triplemint.common.stock import DEFAULT_TIMEOUT
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.record_updater import RecordUpdater
from triplemint.online.engine.result_store import Computation, ComputationRecord
from triplemint.online.export.conversion import export_cost
from triplemint.online.export.request import ExportRequest, export_request
from triplemint.online.export.run import run_export

_REPORT_SECONDS = 0.5


def add_export_route(app: FastAPI, engine: Engine) -> None:
    @app.websocket("/v1/exports/{name}")
    async def export(socket: WebSocket, name: Name) -> None:
        await socket.accept()
        client = _Client(socket)
        with contextlib.suppress(Cancelled):
            try:
                await _serve(engine, client, name)
            except Cancelled:
                raise
            except TriplemintError as error:
                await client.report("error", error.info())
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):
                await socket.close()


class _Client:
    """The `Files` of an export. At most one message is unanswered, so a slow disk slows the export down."""

    def __init__(self, socket: WebSocket) -> None:
        self.timeout = DEFAULT_TIMEOUT
        self._socket = socket
        self._answered = asyncio.Event()
        self._answered.set()

    async def append(self, file: str, data: bytes) -> None:
        await self._ask(b"%s\n%s" % (file.encode(), data))

    async def sync(self) -> None:
        await self._ask(b"")
        await self._await_answer()

    async def report(self, key: str, value: BaseModel) -> None:
        await self._send({"text": json.dumps({key: value.model_dump(mode="json")})})

    async def read_request(self) -> ExportRequest:
        hint = 'send a JSON object such as {"triples": 1000} as soon as you have connected.'
        try:
            data = await asyncio.wait_for(self._receive(), self.timeout)
        except TimeoutError:
            raise Timeout("no request came in time.", hint=hint) from None
        require_size(len(data), MAX_DOCUMENT)
        if not isinstance(fields := read_json(data, "the request", hint), dict):
            raise InvalidInput("the request is not a JSON object.", hint=hint)
        request = export_request(**fields)
        self.timeout = request.timeout
        return request

    async def read_answers(self) -> None:
        """Return when the client disconnects."""
        with contextlib.suppress(Cancelled):
            while True:
                await self._receive()
                self._answered.set()

    async def _ask(self, data: bytes) -> None:
        await self._await_answer()
        self._answered.clear()
        await self._send({"bytes": data})

    async def _await_answer(self) -> None:
        try:
            await asyncio.wait_for(self._answered.wait(), self.timeout)
        except TimeoutError:
            detail = f"this party's client wrote nothing for {self.timeout:g} s."
            raise Timeout(detail, hint="export again, to a faster disk or with a longer timeout.") from None

    async def _receive(self) -> bytes:
        message = await self._socket.receive()
        if message["type"] != "websocket.receive":
            raise _client_gone()
        return message.get("bytes") or (message.get("text") or "").encode()

    async def _send(self, content: dict[str, str | bytes]) -> None:
        try:
            async with asyncio.timeout(self.timeout):
                await self._socket.send({"type": "websocket.send", **content})
        except (WebSocketDisconnect, RuntimeError, OSError):
            raise _client_gone() from None


async def _serve(engine: Engine, client: _Client, name: str) -> None:
    updater = _start(engine, name, await client.read_request(), client)
    reader = asyncio.create_task(client.read_answers())
    reader.add_done_callback(lambda _: engine.changes.notify())

    def is_over() -> bool:
        return reader.done() or not updater.record.computation.active

    try:
        # The first report, which accepts the request, is sent before the export has had a turn to run.
        while not is_over():
            await client.report("computation", engine.get(name))
            await engine.changes.until(is_over, _REPORT_SECONDS)
    finally:
        reader.cancel()
        if updater.record.computation.active:
            await engine.delete(name)
    ended = updater.record.computation
    await client.report("computation", ended.model_copy(update={"progress": float(ended.state == "succeeded")}))


def _start(engine: Engine, name: str, request: ExportRequest, client: _Client) -> RecordUpdater:
    """Start the export as a computation, or raise if this party can tell that it cannot run."""
    require_allowed(engine.folder, request.spec)
    engine.require_free(name)
    engine.runner.memory.require_capacity(name, export_cost(request, len(engine.folder.cluster)).memory)
    computation = Computation(
        **request.spec.model_dump(),
        name=name,
        program="export mp-spdz",
        program_digest=request.digest.hex(),
        created_at=datetime.now(UTC),
    )
    updater = RecordUpdater(ComputationRecord(computation=computation), engine.results)
    rendezvous = Rendezvous(engine.mesh, f"computation/{name}")
    engine.start(updater, rendezvous, lambda: run_export(engine, rendezvous, name, request, client, updater))
    return updater


def _client_gone() -> Cancelled:
    return Cancelled("this party's client left before the export ended.")
