import asyncio
import contextlib
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from fastapi import WebSocket

from triplemint.api.rest.routes import create_node_app
from triplemint.common.errors import Conflict, NotFound, StoreDamaged, TriplemintError, Unauthorized
from triplemint.common.rest import middleware
from triplemint.common.rest import tokens as token_store
from triplemint.common.rest.app import create_app
from triplemint.common.rest.scopes import CHECKS_ITSELF, authorize
from triplemint.common.rest.tokens import TokenRequest, Tokens
from triplemint.online.app import create_engine_app
from triplemint.online.engine.computations import Engine


def issue(folder, scope, name=None, **options):
    return Tokens(folder).create(TokenRequest(name=name or scope, scopes=[scope], **options)).token


def client(app, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test", headers=headers)


@pytest.fixture
def apps(nodes):
    engine = Engine(nodes.folders[1])
    with contextlib.closing(engine._results):
        yield {"node": create_node_app(nodes[1]), "engine": create_engine_app(engine)}


@pytest.mark.parametrize("scope", ["read", "worker"])
async def test_a_read_or_worker_token_is_refused_by_every_route_that_could_change_something(nodes, apps, scope):
    token = issue(nodes.folders[1], scope)
    for app in apps.values():
        paths = app.openapi()["paths"]
        writes = [(method, path) for path in paths for method in paths[path] if method != "get"]
        assert len(writes) >= 2
        for method, path in (*writes, ("patch", "/v1/added-later")):
            if path.startswith("/v1"):
                response = await client(app, token).request(method, path)
                assert (response.status_code, response.json()["code"]) == (403, "forbidden"), path


@pytest.mark.parametrize(
    ("service", "route", "allowed"),
    [
        ("node", "GET /v1/party", "read jobs compute worker"),
        ("node", "GET /v1/inventory", "read jobs compute"),
        ("node", "GET /metrics", "read jobs compute"),
        ("node", "POST /v1/jobs", "jobs"),
        ("node", "PUT /v1/refills/orlandi/triple", "jobs"),
        ("node", "PUT /v1/reservations/x", "compute"),
        ("node", "DELETE /v1/reservations/x", "compute"),
        ("node", "POST /v1/reservations/x/take", "compute"),
        ("node", "POST /v1/resume", ""),
        ("node", "GET /v1/tokens", ""),
        ("node", "POST /v1/tokens", ""),
        ("node", "DELETE /v1/tokens/x", ""),
        ("engine", "GET /v1/computations", "read jobs compute"),
        ("engine", "GET /v1/computations/x", "compute"),
        ("engine", "GET /v1/added-later", "compute"),
        ("engine", "PUT /v1/computations/x", "compute"),
    ],
)
async def test_a_route_admits_only_its_scopes_and_admin(nodes, apps, service, route, allowed):
    admitted = set()
    for scope in token_store.SCOPES:
        if (await client(apps[service], issue(nodes.folders[1], scope)).request(*route.split())).status_code != 403:
            admitted.add(scope)

    assert admitted == {*allowed.split(), "admin"}
    assert (await client(apps[service], "tm1_unknown").request(*route.split())).status_code == 401


async def test_no_other_spelling_of_its_path_lets_a_jobs_token_take_stock(nodes, apps):
    nodes.stock("random", 1)
    nodes.reserve("x", needs={"random": 1})
    clerk = client(apps["node"], issue(nodes.folders[1], "jobs"))

    for path in ("x/take%0A", "x/take/", "x%2Ftake", "x/%74ake", "x//take"):
        await clerk.post(f"/v1/reservations/{path}", json={"kind": "random", "chunk": 0}, follow_redirects=True)

    assert nodes[1].reservations.get("x").state == "reserved"


async def test_a_token_is_stored_only_as_a_digest_and_is_revoked_at_once_at_node_and_engine(nodes, apps):
    admin = client(apps["node"], nodes.folders[1].token)
    token = (await admin.post("/v1/tokens", json={"name": "ana", "scopes": ["compute"]})).json()["token"]
    file = nodes.folders[1].path / "tokens.json"
    assert token[4:] not in file.read_text() + (await admin.get("/v1/tokens")).text
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    for app in apps.values():
        assert (await client(app, token).get("/v1/party")).json()["scopes"] == ["read", "compute"]
    assert (await client(create_node_app(nodes[2]), token).get("/v1/party")).status_code == 401

    await admin.delete("/v1/tokens/ana")

    assert [(await client(app, token).get("/v1/party")).status_code for app in apps.values()] == [401, 401]


async def test_an_answer_that_was_held_does_not_go_to_a_token_that_was_revoked_meanwhile(nodes):
    folder, asked, final = nodes.folders[1], asyncio.Event(), asyncio.Event()
    app = create_app(folder, "engine", max_body=1)

    @app.get("/v1/held")
    async def held():
        asked.set()
        await final.wait()
        return "the outputs"

    answer = asyncio.create_task(client(app, issue(folder, "compute")).get("/v1/held"))
    await asked.wait()
    Tokens(folder).revoke("compute")
    final.set()

    assert ((await answer).status_code, "outputs" in (await answer).text) == (401, False)


async def test_a_websocket_takes_its_token_in_the_first_message_and_is_closed_when_that_is_revoked(nodes, monkeypatch):
    folder, obeyed = nodes.folders[1], []
    app = create_app(folder, "engine", max_body=1)
    monkeypatch.setattr(middleware, "needed_scopes", lambda *route: CHECKS_ITSELF)

    @app.websocket("/v1/echo")
    async def echo(socket: WebSocket):
        await socket.accept()
        try:
            authorize(socket, "compute", await socket.receive_text())
        except TriplemintError as error:
            return await socket.send_text(error.code)
        async for text in socket.iter_text():
            obeyed.append(text)
            await socket.send_text(text)
        return None

    async def converse(*texts):
        """What the client hears. Its token is revoked just before it says "late"."""
        heard, said = [], [{"type": "websocket.receive", "text": text} for text in texts]
        said = [{"type": "websocket.connect"}, *said, {"type": "websocket.disconnect", "code": 1000}]

        async def receive():
            if said[0].get("text") == "late":
                Tokens(folder).revoke("compute")
            return said.pop(0)

        async def send(message):
            heard.append(message.get("text") or message.get("code"))

        await app({"type": "websocket", "path": "/v1/echo", "headers": [], "query_string": b""}, receive, send)
        return heard[1:]

    assert await converse("wrong", "early") == ["unauthorized"]
    assert await converse(issue(folder, "read"), "early") == ["forbidden"]
    assert await converse(issue(folder, "compute"), "early", "late", "later") == ["early", 1008]
    assert obeyed == ["early"]


def test_a_token_expires_unless_it_was_made_for_ever(nodes, monkeypatch):
    tokens = Tokens(nodes.folders[1])
    default, lasting = issue(nodes.folders[1], "read"), issue(nodes.folders[1], "jobs", expires_in=None)

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) + timedelta(days=91)

    assert tokens.scopes(default) == ["read"]
    monkeypatch.setattr(token_store, "datetime", Later)
    with pytest.raises(Unauthorized, match='"read" expired'):
        tokens.scopes(default)
    assert tokens.scopes(lasting) == ["read", "jobs"]


def test_tokens_made_at_the_same_time_are_all_kept_and_a_name_is_used_once(nodes):
    folder = nodes.folders[1]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: issue(folder, "read", f"n{k}"), range(16)))

    assert len(Tokens(folder).issued()) == 16
    with pytest.raises(Conflict):
        issue(folder, "admin", "n3")
    with pytest.raises(NotFound):
        Tokens(folder).revoke("n16")


def test_a_damaged_file_admits_nobody_but_the_folders_own_token(nodes):
    folder = nodes.folders[1]
    tokens, token = Tokens(folder), issue(folder, "read")
    assert tokens.scopes(token)

    (folder.path / "tokens.json").write_text("{")

    with pytest.raises(StoreDamaged):
        tokens.scopes(token)
    assert "admin" in tokens.scopes(folder.token)


async def test_an_http_request_does_not_get_in_by_calling_itself_a_websocket(apps):
    assert (
        await client(apps["engine"], "none").request("WEBSOCKET", "/v1/sessions/x", content=b"x")
    ).status_code == 401


async def test_the_page_that_describes_the_routes_loads_nothing_from_elsewhere(apps):
    for app in apps.values():
        page = (await client(app, "none").get("/docs")).text
        sources = re.findall(r'(?:src|href)="([^"]+)"', page)
        assert len(sources) >= 2
        for source in sources:
            assert re.match(r"/\w", source)
            assert (await client(app, "none").get(source)).status_code == 200
