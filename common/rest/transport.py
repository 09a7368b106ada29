"""An httpx transport for the calls from an engine to its node, whose answers hold megabytes of stock.

httpx's own transport reads 64 KB at a time, each under a timeout and through several layers, and that costs more than
the arithmetic that spends the stock. This one gives the socket's data straight to the HTTP parser.
"""

import asyncio
import logging
import ssl

import h11
import httpx

from triplemint.common.rest.client import KEEPALIVE_SECONDS

log = logging.getLogger(__name__)


class BulkTransport(httpx.AsyncBaseTransport):
    """HTTP/1.1 with keep-alive, which reads each answer whole and never repeats a request.

    The caller must send all requests to one server, and trust it with this process's memory. `tls` is used for https.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        # The connections that await a request, each with the timer that closes it.
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body, timeouts = await request.aread(), request.extensions.get("timeout", {})
        connection = self._reuse() or await self._connect(request.url, timeouts.get("connect"))
        try:
            async with asyncio.timeout(timeouts.get("read")):
                response = await connection.exchange(request, body)
        except BaseException as problem:
            connection.close()
            if isinstance(problem, TimeoutError):
                raise httpx.ReadTimeout("timed out") from None
            raise
        log.debug("%s %s was answered with %d", request.method, request.url.path, response.status_code)
        if connection.usable:
            self._idle[connection] = asyncio.get_running_loop().call_later(KEEPALIVE_SECONDS, self._drop, connection)
        return response

    async def aclose(self) -> None:
        for connection in list(self._idle):
            self._drop(connection)

    def _drop(self, connection: "_Connection") -> None:
        self._idle.pop(connection).cancel()
        connection.close()

    def _reuse(self) -> "_Connection | None":
        while self._idle:
            connection, timer = self._idle.popitem()
            timer.cancel()
            if connection.usable:
                return connection
        return None

    async def _connect(self, url: httpx.URL, timeout: float | None) -> "_Connection":
        tls, default_port = (self._tls, 443) if url.scheme == "https" else (None, 80)
        try:
            async with asyncio.timeout(timeout):
                _, connection = await asyncio.get_running_loop().create_connection(
                    _Connection, url.raw_host.decode("ascii"), url.port or default_port, ssl=tls
                )
        except TimeoutError:
            raise httpx.ConnectTimeout("timed out") from None
        except OSError as problem:
            raise httpx.ConnectError(str(problem)) from None
        return connection


class _Connection(asyncio.Protocol):
    """One connection, which carries one request at a time."""

    _socket: asyncio.Transport
    _head: h11.Response

    def __init__(self) -> None:
        self._parser = h11.Connection(h11.CLIENT)
        self._answer: asyncio.Future[httpx.Response] | None = None
        self._parts: list[bytes] = []

    @property
    def usable(self) -> bool:
        return not self._socket.is_closing()

    def close(self) -> None:
        self._socket.abort()

    def exchange(self, request: httpx.Request, body: bytes) -> asyncio.Future[httpx.Response]:
        """Send a request, and return the future of its answer."""
        if not self.usable:
            raise httpx.WriteError("the connection was closed")
        head = h11.Request(method=request.method, target=request.url.raw_path, headers=request.headers.raw)
        events = (head, h11.Data(data=body), h11.EndOfMessage())
        self._socket.write(b"".join(self._parser.send(event) or b"" for event in events))
        self._answer = asyncio.get_running_loop().create_future()
        return self._answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        """Parse the next part of the answer. Empty `data` is the end of the stream."""
        if self._answer is None or self._answer.done():
            return self.close()
        self._parser.receive_data(data)
        try:
            while (event := self._parser.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Response):
                    self._head = event
                elif isinstance(event, h11.Data):
                    self._parts.append(event.data)
                elif isinstance(event, h11.EndOfMessage):
                    return self._finish(self._answer)
                elif not isinstance(event, h11.InformationalResponse):
                    break
            else:
                return None
        except h11.RemoteProtocolError:
            # The parser's message may quote the data, which is secret.
            pass
        return self._fail("its answer is not valid HTTP" if data else "the connection was closed")

    def eof_received(self) -> None:
        self.data_received(b"")

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail("the connection was lost")

    def _finish(self, answer: asyncio.Future[httpx.Response]) -> None:
        body = httpx.ByteStream(b"".join(self._parts))
        self._answer, self._parts = None, []
        answer.set_result(httpx.Response(self._head.status_code, headers=list(self._head.headers), stream=body))
        if self._parser.their_state is h11.DONE and self._parser.trailing_data == (b"", False):
            self._parser.start_next_cycle()
        else:
            self.close()

    def _fail(self, reason: str) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(httpx.ReadError(reason))
        self._answer, self._parts = None, []
        self.close()
