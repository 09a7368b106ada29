"""One party's side of an export to MP-SPDZ: order the stock, consent, and write what the engine streams."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection

from triplemint.client import JsonObject
from triplemint.client.export_files import StagedFiles, staged_files
from triplemint.client.records import UNFINISHED, succeeded
from triplemint.client.run import Client, Observer, Steps
from triplemint.common.errors import ErrorInfo, InsufficientStock, Unavailable, from_info
from triplemint.common.stock import Kind
from triplemint.online.export.mp_spdz import directory_name, file_sizes
from triplemint.online.export.request import ExportRequest


class Export(Steps):
    """`connect` opens the export's websocket. Closing that withdraws or cancels the export."""

    _files: StagedFiles
    _socket: ClientConnection

    def __init__(
        self,
        client: Client,
        name: str,
        request: ExportRequest,
        out: Path,
        connect: Callable[[], contextlib.AbstractContextManager[ClientConnection]],
        order: Callable[[dict[Kind, int]], list[JsonObject]] | None,
    ) -> None:
        super().__init__(client, name, request.model_dump(), lambda key: self._consent(), order)
        self._request = request
        self._directory = out / "Player-Data" / directory_name(client.parties)
        self._connect = connect
        self._connection = contextlib.ExitStack()

    def run(self, observer: Observer) -> JsonObject:
        """Make the export, or raise and leave no file. The directory is checked before any stock is ordered."""
        self._validate()
        party, counts = self._client.id, self._request.counts
        sizes = file_sizes(counts, party, self._client.parties)
        with staged_files(self._directory, party, sizes) as self._files, self._connection:
            try:
                computation = succeeded(self.finish(observer))
            except InsufficientStock as error:
                error.hint = "other computations keep taking it. Order more." if self._order else "pass prepare=True."
                raise
            self._files.publish()
        return {"computation": computation, "directory": str(self._directory), "items": counts}

    @property
    def _needs(self) -> dict[Kind, int]:
        return self._request.needs(self._client.parties)

    def _validate(self) -> None:
        self._request.needs(self._client.parties)

    def _consent(self) -> JsonObject:
        self._connection.close()
        self._socket = self._connection.enter_context(self._connect())
        self._send_text(json.dumps(self._body))
        return self._next_state()

    def _await_end(self, on_progress: Callable[[JsonObject], None]) -> JsonObject:
        while (computation := self._next_state())["state"] in UNFINISHED:
            on_progress(computation)
        return computation

    def _next_state(self) -> JsonObject:
        """Write what arrives until the engine next reports the computation, and return that."""
        while isinstance(message := self._receive(), bytes):
            if message:
                file, _, data = message.partition(b"\n")
                self._files.append(file.decode(), data)
            else:
                self._files.sync()
            self._send_text("written")
        report = json.loads(message)
        if "error" in report:
            raise from_info(ErrorInfo(**report["error"]))
        return dict(report["computation"])

    def _send_text(self, text: str) -> None:
        # An engine that ends the export sends the reason before it closes, and that is still to be read.
        with contextlib.suppress(ConnectionClosed):
            self._socket.send(text)

    def _receive(self) -> str | bytes:
        try:
            return self._socket.recv()
        except ConnectionClosed as closed:
            reason = closed.rcvd and closed.rcvd.reason
            raise Unavailable(
                f"the export's connection to this party's engine was lost{f': {reason}' if reason else ''}.",
                hint="no file was kept. Have all parties export again, under a new name.",
            ) from None
