import asyncio
import contextlib
import os
import ssl

import httpx
import pytest

from tests.system.test_operators import write_certificate
from triplemint.common.errors import InvalidInput, Unavailable
from triplemint.common.rest import transport
from triplemint.common.rest.client import read_trust, translate_transport_errors
from triplemint.common.rest.transport import BulkTransport

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Server:
    """Gives its `answers` in order. After an answer, None closes the connection, and a missing answer is silence."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.requests = []
        self.connections = 0
        self.asked = asyncio.Event()
        self.closed = asyncio.Event()

    async def serve(self, reader, writer):
        self.connections += 1
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                self.requests.append(await reader.readuntil(b"\r\n\r\n"))
                self.asked.set()
                if self.answers:
                    writer.write(self.answers.pop(0))
                if self.answers[:1] == [None]:
                    self.answers.pop(0)
                    break
        self.closed.set()


@contextlib.asynccontextmanager
async def serving(*answers, tls=None, trust=None):
    server, bulk = Server(answers), BulkTransport(trust or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls) as listener:
        url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        async with httpx.AsyncClient(base_url=url, transport=bulk, trust_env=False, timeout=60) as client:
            yield server, client


async def test_long_and_chunked_answers_arrive_whole_over_one_connection():
    body = os.urandom(3_000_000)
    long = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    chunked = b"HTTP/1.1 409 Conflict\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nn\r\n1\r\no\r\n0\r\n\r\n"
    async with serving(long, chunked) as (server, client):
        assert (await client.get("/long", params={"wait": 30})).content == body
        refusal = await client.get("/chunked")

    assert (refusal.status_code, refusal.content, server.connections) == (409, b"no", 1)
    assert server.requests[0].startswith(b"GET /long?wait=30 HTTP/1.1\r\n")


@pytest.mark.parametrize(
    "answer",
    [b"", OK[:-1], b"a secret\r\n\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na secret\r\n"],
    ids=["none", "cut short", "not HTTP", "bad chunk"],
)
async def test_a_broken_answer_is_an_error_that_quotes_nothing_and_the_request_is_not_repeated(answer):
    async with serving(answer, None, OK) as (server, client):
        with pytest.raises(Unavailable) as caught, translate_transport_errors("node", client.base_url):
            await client.post("/take")

        assert "secret" not in caught.value.detail
        assert len(server.requests) == 1
        assert (await client.get("/")).content == b"ok"


@pytest.mark.parametrize("first", [OK + OK, OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")])
async def test_a_connection_is_not_used_again_after_surplus_data_or_a_request_to_close(first):
    async with serving(first, OK.replace(b"ok", b"no")) as (server, client):
        assert [(await client.get("/")).content for _ in range(2)] == [b"ok", b"no"]
        assert server.connections == 2


async def test_a_request_that_is_cancelled_or_times_out_closes_its_connection():
    async with serving() as (server, client):
        request = asyncio.create_task(client.get("/"))
        await server.asked.wait()
        request.cancel()
        await server.closed.wait()

        server.closed.clear()
        with pytest.raises(httpx.ReadTimeout):
            await client.get("/", timeout=httpx.Timeout(60, read=0.01))
        await server.closed.wait()


async def test_an_idle_connection_is_closed(monkeypatch):
    monkeypatch.setattr(transport, "KEEPALIVE_SECONDS", 0)
    async with serving(OK, OK) as (server, client):
        await client.get("/")
        await server.closed.wait()
        assert (await client.get("/")).content == b"ok"


async def test_https_reaches_only_a_server_whose_certificate_is_trusted(tmp_path):
    certificate, tls = write_certificate(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, tmp_path / "rest.key")
    async with serving(OK, tls=tls, trust=read_trust(certificate)) as (_, client):
        assert (await client.get("/")).content == b"ok"

    async with serving(OK, tls=tls) as (server, client):
        with pytest.raises(InvalidInput, match="not trusted"), translate_transport_errors("node", client.base_url):
            await client.get("/")
        assert not server.requests
