"""Unauthorised clients try every route, websocket and peer port of real processes."""

import contextlib
import json
import socket
import ssl
import stat

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.access.routes import discover
from tests.system.clusters import running
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.identity import SERVICES
from triplemint.common.rest.tokens import SCOPES, TokenRequest, Tokens

DESCRIPTIONS = ("/docs", "/docs/oauth2-redirect", "/openapi.json", "/static-offline-docs/{file}")
# All that needs no token. Contributors sign their requests with an invitation.
OPEN = {
    *(f"{service} {path}" for service in SERVICES for path in ("/healthz", "/readyz", *DESCRIPTIONS)),
    *("node /", "node /dashboard/{name}", "engine /contribute/v1/{step}"),
}
READERS = {"read", "jobs", "compute"}


def allowed(route):
    """Return the scopes, besides admin, that the docs allow. A new route gets the strictest of its kind."""
    path, reads = route.template, route.method == "GET"
    if path == "/v1/party":
        return {*READERS, "worker"}
    if route.service == "engine":
        lists = ("/metrics", "/v1/computations", "/v1/collections", "/v1/secrets")
        is_public = path in (*lists, "/v1/collections/{name}", "/v1/secrets/{name}") or "/proposals" in path
        return READERS if reads and is_public else {"compute"}
    if path.startswith(("/v1/tokens", "/v1/resume", "/v1/inventory/discard")):
        return set()
    if path.startswith("/v1/worker"):
        return {"worker"}
    return READERS if reads else {"compute"} if path.startswith("/v1/reservations") else {"jobs"}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return discover(tmp_path_factory.mktemp("apps"), patch)


@pytest.fixture(scope="module")
def guarded(routes):
    return [route for route in routes if f"{route.service} {route.template}" not in OPEN]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("doors"), 2, workers=0) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def folder(cluster):
    return cluster.folders[1]


def issue(folder, name, scope):
    return Tokens(folder).create(TokenRequest(name=name, scopes=[scope])).token


def dial(folder, route, authorization):
    url = folder.settings.url(route.service).replace("http", "ws") + route.path + "?worker=w&slots=1"
    return connect(url, additional_headers={"Authorization": authorization} if authorization else {}, proxy=None)


def start(**fields):
    return json.dumps({"op": "start", "protocol": "paillier", **fields})


@pytest.fixture(scope="module")
def knock(folder):
    """The code with which a route turns a caller away, or None if it does not."""

    def knock(route, authorization, in_start=None):
        if route.method != "WEBSOCKET":
            headers = {"Authorization": authorization} if authorization else {}
            response = client.request(route.method, folder.settings.url(route.service) + route.path, headers=headers)
            assert response.status_code < 500
            return {401: "unauthorized", 403: "forbidden"}.get(response.status_code)
        try:
            with dial(folder, route, authorization) as socket:
                if authorization:
                    return None
                socket.send(start(token=in_start))
                return json.loads(socket.recv(60))["error"]["code"]
        except InvalidStatus as refusal:
            return json.loads(refusal.response.body)["code"]

    with httpx.Client(trust_env=False, timeout=60) as client:
        yield knock


def test_the_open_routes_exist_and_need_no_token(routes, guarded, knock):
    assert {f"{route.service} {route.template}" for route in routes} >= OPEN
    assert {knock(route, None) for route in routes if route not in guarded} == {None}
    assert len(guarded) > 40 and sum(route.method == "WEBSOCKET" for route in guarded) >= 3


def test_every_other_route_refuses_whoever_has_no_valid_token_of_this_party(cluster, folder, guarded, knock):
    revoked, other = issue(folder, "revoked", "admin"), cluster.folders[2]
    Tokens(folder).revoke("revoked")
    tokens = [revoked, other.token, issue(other, "theirs", "admin"), folder.token[:-1]]

    for route in guarded:
        for header in (None, "Bearer", f"Basic {folder.token}", *(f"Bearer {token}" for token in tokens)):
            assert knock(route, header) == "unauthorized", route
        for token in tokens if route.method == "WEBSOCKET" else ():
            assert knock(route, None, in_start=token) == "unauthorized", route


@pytest.mark.parametrize("scope", SCOPES)
def test_a_scope_opens_its_own_routes_and_no_others(folder, guarded, knock, scope):
    token = issue(folder, scope, scope)
    for route in guarded:
        expected = None if scope in {*allowed(route), "admin"} else "forbidden"
        assert knock(route, f"Bearer {token}") == expected, route
        if expected and route.method == "WEBSOCKET":
            assert knock(route, None, in_start=token) in ("forbidden", "unauthorized"), route


def test_an_open_websocket_is_closed_when_its_token_is_revoked(folder, guarded):
    for route in (route for route in guarded if route.method == "WEBSOCKET"):
        with dial(folder, route, f"Bearer {issue(folder, 'brief', 'admin')}") as socket:
            Tokens(folder).revoke("brief")
            with pytest.raises(ConnectionClosed) as closed:
                socket.send(start())
                while True:
                    socket.recv(60)
        # A worker for which there is no batch may have been sent away already.
        assert closed.value.rcvd.code == 1008 or route.template == "/v1/worker", route


def greeting(folder, service, identity=None, version=ssl.TLSVersion.TLSv1_3):
    """The first bytes that a peer port answers to a request. With no `version`, over plain TCP."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = version or ssl.TLSVersion.TLSv1_3
    if identity:
        context.load_cert_chain(identity.tls_identity)
    with (
        socket.create_connection(folder.card.endpoint(service), 60) as plain,
        contextlib.suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(plain) if version else plain as link,
    ):
        link.sendall(b"GET /probe HTTP/1.1\r\nHost: peer\r\n\r\n")
        return link.recv(4)
    return b""


@pytest.mark.parametrize("service", SERVICES)
def test_a_peer_port_speaks_only_tls_1_3_and_only_with_a_peer(cluster, folder, tmp_path, service):
    peer = cluster.folders[2]
    namesake = PartyFolder.create(tmp_path, peer.card.name, "127.0.0.1", [1, 2, 3, 4])

    assert greeting(folder, service, peer) == b"HTTP"
    for identity in (None, namesake, folder):
        assert greeting(folder, service, identity) == b""
    assert greeting(folder, service, peer, ssl.TLSVersion.TLSv1_2) == b""
    assert greeting(folder, service, version=None) != b"HTTP"


def test_only_its_owner_can_enter_a_partys_folder_or_read_what_is_secret_in_it(cluster, folder):
    issue(folder, "anyone", "read")
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in (cluster.file, folder.path, *folder.path.rglob("*"))}
    harmless = ("*.lock", "logs", "logs/*", "broker")
    public = {*folder.card_files(), *(path for pattern in harmless for path in folder.path.glob(pattern))}

    assert {"store.key", "tokens.json", "node.db", "node.db-wal", "engine.db"} <= {path.name for path in modes}
    assert {path: oct(mode) for path, mode in modes.items() if mode & 0o077 and path not in public} == {}
