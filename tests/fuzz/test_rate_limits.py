"""Rate limits, deadlines and memory budgets, with the limits lowered so that they are soon reached."""

import asyncio
import json
import socket
from functools import partial

import httpx
import pytest
from fastapi import Request

from tests.api.test_tokens import issue
from tests.online.live.sessions import step
from tests.system.clusters import dot
from triplemint.common.errors import Busy
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD
from triplemint.common.rest import body_limit, connection_limit, middleware
from triplemint.common.rest.app import create_app
from triplemint.common.rest.rate_limit import RateLimiter
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine import admission
from triplemint.online.engine.computations import Engine
from triplemint.online.live.steps import StepReader


@pytest.fixture
def folder(tmp_path):
    return LocalCluster.prepare(tmp_path, 2).folders[1]


def client(app, token, host="127.0.0.1"):
    transport = httpx.ASGITransport(app, client=(host, 1))
    return httpx.AsyncClient(transport=transport, base_url="http://test", headers={"Authorization": f"Bearer {token}"})


async def statuses(caller, count, path="/v1/party"):
    return [(await caller.get(path)).status_code for _ in range(count)]


async def test_anonymous_clients_and_each_token_have_separate_rate_limits(folder, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(middleware, "RateLimiter", partial(RateLimiter, clock=lambda: now[0]))
    monkeypatch.setattr(middleware, "TOKEN_BURST", 5)
    monkeypatch.setattr(middleware, "ANONYMOUS_BURST", 3)
    app = create_app(folder, "node", max_body=1)
    anonymous, greedy, modest = (client(app, token) for token in ("no", issue(folder, "read"), issue(folder, "jobs")))

    assert await statuses(anonymous, 5) == [401] * 3 + [429] * 2
    assert await statuses(anonymous, 1, "/healthz") == [200]
    assert await statuses(client(app, "no", "127.0.0.2"), 1) == [401]
    assert await statuses(greedy, 7) == [200] * 5 + [429] * 2
    assert await statuses(modest, 5) == [200] * 5
    assert await statuses(client(app, folder.token), 9) == [200] * 9

    now[0] += int((await greedy.get("/v1/party")).headers["Retry-After"])
    assert await statuses(greedy, 1) == [200]


async def test_a_stalled_body_times_out(folder, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(body_limit, "BODY_SECONDS", 0.01)
    answer = await client(create_app(folder, "node", max_body=9), folder.token).post("/v1/x", content=stalling())
    assert (answer.status_code, answer.headers["Connection"]) == (408, "close")


async def test_only_a_few_large_bodies_are_held_at_once_and_small_ones_pass_them(folder, monkeypatch):
    monkeypatch.setattr(body_limit, "LARGE_BODY", 2)
    app, inside, go_on = create_app(folder, "node", max_body=99), asyncio.Queue(), asyncio.Event()

    @app.post("/v1/x")
    async def hold(request: Request):
        inside.put_nowait(None)
        await go_on.wait()
        return await request.body()

    caller, most = client(app, folder.token), body_limit.MAX_LARGE_BODIES
    answers = asyncio.gather(*(caller.post("/v1/x", content=b"large") for _ in range(most + 2)))
    for _ in range(most):
        await inside.get()
    assert await statuses(caller, 3) == [200] * 3 and inside.empty()
    go_on.set()
    assert [answer.json() for answer in await answers] == ["large"] * (most + 2)


async def test_a_long_poll_ends_when_its_client_disconnects(folder):
    app, waiting, ended = create_app(folder, "node", max_body=1), asyncio.Event(), asyncio.Event()
    unsent = [{"type": "http.request"}]

    @app.get("/v1/x")
    async def hold():
        waiting.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    async def receive():
        return unsent.pop() if unsent else await waiting.wait() and {"type": "http.disconnect"}

    headers = [(b"authorization", f"Bearer {folder.token}".encode())]
    request = {"type": "http", "method": "GET", "path": "/v1/x", "query_string": b"wait=9", "headers": headers}
    await asyncio.wait_for(asyncio.gather(app(request, receive, None), ended.wait()), 60)


async def test_a_long_poll_reports_that_the_service_is_stopping(folder):
    app, waiting = create_app(folder, "node", max_body=1), asyncio.Event()

    @app.get("/v1/x")
    async def hold():
        waiting.set()
        await asyncio.Event().wait()

    asking = asyncio.create_task(client(app, folder.token).get("/v1/x?wait=9"))
    await waiting.wait()
    asking.cancel()

    answer = await asking
    assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")


@pytest.fixture
async def call():
    """Return a function that opens an idle connection, and gives the server's side of it and the client's reader."""
    accepted, writers = asyncio.Queue(), []

    async def call(source="127.0.0.1"):
        reader, writer = await asyncio.open_connection(*listener.getsockname(), local_addr=(source, 0))
        writers.append(writer)
        return await accepted.get(), reader

    port = connection_limit.ConnectionLimiter(
        lambda connection: accepted.put_nowait(connection) or asyncio.Protocol(), None
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        accepting = asyncio.create_task(port.accept_from(listener))
        yield call
        for writer in writers:
            writer.close()
        accepting.cancel()
        await asyncio.wait([accepting])


async def test_an_idle_connection_is_closed_unless_it_has_shown_a_token(call, monkeypatch):
    (authenticated, its_reader), (anonymous, reader) = await call(), await call()
    authenticated.mark_authenticated("ana")
    monkeypatch.setattr(connection_limit, "HEAD_SECONDS", 0.01)
    authenticated.head_received()
    anonymous.head_received()
    assert await reader.read() == b"" and not its_reader.at_eof()


async def test_a_connection_is_evicted_from_the_address_that_has_the_most(call, monkeypatch):
    monkeypatch.setattr(connection_limit, "MAX_ANONYMOUS_CONNECTIONS", 3)
    (_, modest), (_, greedy), *_ = await call("127.0.0.2"), *[await call() for _ in range(3)]
    assert await greedy.read() == b"" and not modest.at_eof()


async def test_the_connections_of_one_token_are_limited(call, monkeypatch):
    monkeypatch.setattr(connection_limit, "MAX_TOKEN_CONNECTIONS", 1)
    (first, _), (second, _) = await call(), await call()
    first.mark_authenticated("ana")
    with pytest.raises(Busy):
        second.mark_authenticated("ana")
    second.mark_authenticated("ben")


@pytest.mark.parametrize("limit", ["MAX_HELD_GATES", "MAX_HELD_INPUTS"])
async def test_the_memory_of_waiting_computations_is_limited(folder, monkeypatch, limit):
    monkeypatch.setattr(admission, limit, 7)
    body = json.dumps({"program": dot.compile(2, {"length": 4}).to_json(), "inputs": {"x": [1, 2, 3, 4]}}).encode()
    engine = Engine(folder)
    async with engine.running():
        taking = admission.Admission(engine)
        await taking.submit("first", body, "key")
        await taking.submit("first", body, "key")
        with pytest.raises(Busy):
            await taking.submit("second", body)
        await engine.delete("first")
        await taking.submit("second", body)


def test_a_short_step_that_may_be_slow_to_compile_is_read_off_the_event_loop():
    reader, product = StepReader(1, 2, StockSpec()), json.dumps(step("mul", "z", "c", "c"))
    spreading = json.dumps(step("view", "c", 1, offset=0, shape=[OFFLOAD_THRESHOLD], strides=[0]))
    assert reader.weight(product) < OFFLOAD_THRESHOLD
    assert min(map(reader.weight, [spreading, '{"op": "top_k"}', '{"op": "s\\u006frt"}'])) > OFFLOAD_THRESHOLD
    reader.read(spreading)
    assert reader.weight(product) > OFFLOAD_THRESHOLD
