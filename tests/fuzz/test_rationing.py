"""Rates, deadlines and shared room, with the limits turned down so that they are soon reached."""

import asyncio
import json
import socket
from functools import partial

import httpx
import pytest
from fastapi import Request

from tests.api.test_tokens import issue
from tests.live.sessions import step
from tests.system.clusters import dot
from triplemint.common import bodies, connections, gate
from triplemint.common.errors import Busy
from triplemint.common.rates import Allowances
from triplemint.common.rest import create_app
from triplemint.common.session import THREAD_WORTHY
from triplemint.common.stock import Grade
from triplemint.local import LocalCluster
from triplemint.online.engine import intake
from triplemint.online.engine.computations import Engine
from triplemint.online.live.steps import Reader


@pytest.fixture
def folder(tmp_path):
    return LocalCluster.prepare(tmp_path, 2).folders[1]


def client(app, token, host="127.0.0.1"):
    transport = httpx.ASGITransport(app, client=(host, 1))
    return httpx.AsyncClient(transport=transport, base_url="http://test", headers={"Authorization": f"Bearer {token}"})


async def statuses(caller, count, path="/v1/party"):
    return [(await caller.get(path)).status_code for _ in range(count)]


async def test_strangers_and_each_token_have_an_allowance_of_their_own(folder, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(gate, "Allowances", partial(Allowances, clock=lambda: now[0]))
    monkeypatch.setattr(gate, "TOKEN_BURST", 5)
    monkeypatch.setattr(gate, "STRANGER_BURST", 3)
    app = create_app(folder, "node", max_body=1)
    stranger, greedy, modest = (client(app, token) for token in ("no", issue(folder, "read"), issue(folder, "jobs")))

    assert await statuses(stranger, 5) == [401] * 3 + [429] * 2
    assert await statuses(stranger, 1, "/healthz") == [200]
    assert await statuses(client(app, "no", "127.0.0.2"), 1) == [401]
    assert await statuses(greedy, 7) == [200] * 5 + [429] * 2
    assert await statuses(modest, 5) == [200] * 5
    assert await statuses(client(app, folder.token), 9) == [200] * 9

    now[0] += int((await greedy.get("/v1/party")).headers["Retry-After"])
    assert await statuses(greedy, 1) == [200]


async def test_a_body_that_stops_coming_is_given_up(folder, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.01)
    answer = await client(create_app(folder, "node", max_body=9), folder.token).post("/v1/x", content=stalling())
    assert (answer.status_code, answer.headers["Connection"]) == (408, "close")


async def test_only_a_few_large_bodies_are_held_at_once_and_small_ones_pass_them(folder, monkeypatch):
    monkeypatch.setattr(bodies, "LARGE_BODY", 2)
    app, inside, go_on = create_app(folder, "node", max_body=99), asyncio.Queue(), asyncio.Event()

    @app.post("/v1/x")
    async def hold(request: Request):
        inside.put_nowait(None)
        await go_on.wait()
        return await request.body()

    caller, most = client(app, folder.token), bodies.MAX_LARGE_BODIES
    answers = asyncio.gather(*(caller.post("/v1/x", content=b"large") for _ in range(most + 2)))
    for _ in range(most):
        await inside.get()
    assert await statuses(caller, 3) == [200] * 3 and inside.empty()
    go_on.set()
    assert [answer.json() for answer in await answers] == ["large"] * (most + 2)


async def test_an_answer_is_no_longer_held_once_its_client_has_left(folder):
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


async def test_an_answer_that_is_held_when_the_service_stops_says_so(folder):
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
    """Makes a connection to a port that says nothing. Gives the port's side of it, and the caller's reader."""
    accepted, writers = asyncio.Queue(), []

    async def call(source="127.0.0.1"):
        reader, writer = await asyncio.open_connection(*listener.getsockname(), local_addr=(source, 0))
        writers.append(writer)
        return await accepted.get(), reader

    port = connections.Connections(lambda connection: accepted.put_nowait(connection) or asyncio.Protocol(), None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        accepting = asyncio.create_task(port.accept_from(listener))
        yield call
        for writer in writers:
            writer.close()
        accepting.cancel()
        await asyncio.wait([accepting])


async def test_a_silent_stranger_is_cut_off_and_a_silent_holder_is_not(call, monkeypatch):
    (holder, its_reader), (stranger, reader) = await call(), await call()
    holder.known_as("ana")
    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.01)
    holder.heard()
    stranger.heard()
    assert await reader.read() == b"" and not its_reader.at_eof()


async def test_room_is_made_at_the_cost_of_the_address_that_has_the_most(call, monkeypatch):
    monkeypatch.setattr(connections, "MAX_STRANGER_CONNECTIONS", 3)
    (_, modest), (_, greedy), *_ = await call("127.0.0.2"), *[await call() for _ in range(3)]
    assert await greedy.read() == b"" and not modest.at_eof()


async def test_a_token_has_only_so_many_connections(call, monkeypatch):
    monkeypatch.setattr(connections, "MAX_TOKEN_CONNECTIONS", 1)
    (first, _), (second, _) = await call(), await call()
    first.known_as("ana")
    with pytest.raises(Busy):
        second.known_as("ana")
    second.known_as("ben")


@pytest.mark.parametrize("limit", ["MAX_HELD_GATES", "MAX_HELD_INPUTS"])
async def test_waiting_computations_hold_only_so_much(folder, monkeypatch, limit):
    monkeypatch.setattr(intake, limit, 7)
    body = json.dumps({"program": dot.compile(2, {"length": 4}).to_json(), "inputs": {"x": [1, 2, 3, 4]}}).encode()
    engine = Engine(folder)
    async with engine.running():
        taking = intake.Intake(engine)
        await taking.submit("first", body, "key")
        await taking.submit("first", body, "key")
        with pytest.raises(Busy):
            await taking.submit("second", body)
        await engine.delete("first")
        await taking.submit("second", body)


def test_a_short_step_that_may_be_slow_to_compile_is_read_off_the_event_loop():
    reader, product = Reader(1, 2, Grade()), json.dumps(step("mul", "z", "c", "c"))
    spreading = json.dumps(step("view", "c", 1, offset=0, shape=[THREAD_WORTHY], strides=[0]))
    assert reader.weight(product) < THREAD_WORTHY
    assert min(map(reader.weight, [spreading, '{"op": "top_k"}', '{"op": "s\\u006frt"}'])) > THREAD_WORTHY
    reader.read(spreading)
    assert reader.weight(product) > THREAD_WORTHY
