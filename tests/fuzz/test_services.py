"""No request gets a 500 or a traceback from a real node or engine."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.access.routes import discover
from tests.fuzz.mutation import ODD_NUMBERS, ODD_TEXTS, damaged_bytes, damaged_document, to_text
from tests.system.clusters import dot
from triplemint.common.errors import InvalidInput

WHEN = {"label": "a", "priority": 1, "start_at": "2020-01-01T00:00:00Z"}
LEVEL = {"protocol": "orlandi", "security": 40, "insecure": False}
JOB = {"count": 5, "kind": "random", "key_bits": 2048, "distillation": "packed", **LEVEL, **WHEN}
KEY, SIGNATURE = "11" * 32, "22" * 64
TICKET = {"collection": KEY, "row": 0, "expires": 1, "key": KEY, "signature": SIGNATURE}
CALLER = {"ticket": TICKET, "signing_key": KEY, "sealing_key": KEY, "signature": SIGNATURE}
# A route that is not here is sent a damaged empty object.
BODIES = {
    "/v1/jobs": JOB,
    "/v1/plans": JOB,
    "/v1/top-ups": {"needs": {"random": 3}, **LEVEL, **WHEN},
    "/v1/inventory/discard": {"kind": "bit", "count": 1, **LEVEL},
    "/v1/refills/{protocol}/{kind}": {"low": 1, "target": 2, "security": 40},
    "/v1/reservations/{name}": {"needs": {"bit": 1}, "timeout": 0.5, **LEVEL},
    "/v1/reservations/{name}/take": {"kind": "bit", "chunk": 0},
    "/v1/tokens": {"name": "x", "scopes": ["read"], "expires_in": 5},
    "/v1/computations/{name}": {
        "program": dot.compile(2, {"length": 2}).to_json(),
        "inputs": {"x": [1, "2"]},
        "timeout": 0.5,
        **LEVEL,
    },
    "/v1/proposals/{name}": {"program": {"version": 1}, "note": "a", "expires_in": 5, "allow_raw": ["a"], **LEVEL},
    "/v1/proposals/{name}/approve": {"inputs": {"x": [1]}, "digest": "00", "allow_raw": ["a"], "timeout": 0.5},
    "/v1/proposals/{name}/reject": {"reason": "a"},
    "/v1/collections/{name}": {
        "dtype": {"type": "int", "bits": 4},
        "max_rows": 2,
        "issuers": [1],
        "url": "http://127.0.0.1:1",
        "timeout": 0.5,
        **LEVEL,
    },
    "/v1/collections/{name}/invitations": {"count": 1, "expires_in": 5, "row": 0},
    "/v1/collections/{name}/close": {"timeout": 0.5},
    "/contribute/v1/{step}": {"caller": CALLER, "attempt": 0, "payload": "", "signatures": [], "signature": SIGNATURE},
}
WORDS = [
    *(quote(text, "", errors="surrogatepass") for text in ODD_TEXTS),
    *(to_text(number)[:500] for number in ODD_NUMBERS),
    *("%", "%ff", "%2F", "..", "%2e%2e%2f", "1h", "0" * 32),
]
MEDIA_TYPES = [
    *("", "text/plain", "application/json; charset=utf-16", "application/a+json", "APPLICATION/JSON", "/", ";;="),
    *("multipart/form-data", "multipart/form-data; boundary=x", "application/x-www-form-urlencoded", "\xff/\xfe"),
]
HEADERS = ["Idempotency-Key", "Host", "Range", "If-Modified-Since", "X-Forwarded-For", "Content-Encoding", "Expect"]
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return discover(tmp_path_factory.mktemp("apps"), patch)


def hostile_request(rng, route, token):
    path, body = route.path, b""
    headers = {"Host": "a", "Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    if rng.random() < 0.3:
        path = re.sub(r"\{.*?\}", lambda _: rng.choice(WORDS), route.template) + rng.choice(["", "", "/"])
    if rng.random() < 0.3:
        path += f"?{rng.choice(['limit', 'before', 'after', 'version', 'span', 'slots', 'worker'])}={rng.choice(WORDS)}"
    elif rng.random() < 0.1:
        path += f"?wait={rng.choice(['nan', '-1', '1e999', '1e-999', '0.01', '%00', ''])}"
    if route.method in ("POST", "PUT"):
        body = damaged_document(rng, BODIES.get(route.template, {}))
    if rng.random() < 0.1:
        headers["Content-Type"] = rng.choice(MEDIA_TYPES)
    if rng.random() < 0.2:
        odd = rng.choice([*ODD_TEXTS, "bytes=9-1", "100-continue"]).encode(errors="surrogatepass").decode("latin-1")
        headers[rng.choice([*HEADERS, "Authorization"])] = odd
    if route.method == "WEBSOCKET" or rng.random() < 0.03:
        headers |= UPGRADE
    if rng.random() < 0.2:
        headers["Transfer-Encoding"] = "chunked"
        body = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:5], body[5:]) if part) + b"0\r\n\r\n"
    else:
        headers["Content-Length"] = str(len(body))
    lines = [f"{route.method.replace('WEBSOCKET', 'GET')} {path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


def status_of(services, service, request, finished=True):
    """Return the response's status, or None if the service hangs up. Unless `finished`, close the sending side."""
    with services.connect(service) as link, contextlib.suppress(ConnectionError):
        link.sendall(request)
        if not finished:
            link.shutdown(socket.SHUT_WR)
        with link.makefile("rb") as answer:
            while line := answer.readline():
                if line.startswith(b"HTTP/1.1 ") and (status := int(line[9:12])) != 100:
                    return status
    return None


def test_hostile_paths_queries_headers_and_bodies(sweep, services, routes):
    def make(rng):
        route = rng.choice(rng.choice([routes, [route for route in routes if route.method in ("POST", "PUT")]]))
        request, whole = hostile_request(rng, route, services.folder.token), rng.random() < 0.85
        return route.service, request if whole else damaged_bytes(rng, request), whole

    def send(given):
        status = status_of(services, *given)
        assert status is not None or not given[2]
        assert status is None or status < 500
        if status is None or status >= 400:
            raise InvalidInput("refused")

    sweep(400, make, send)


@pytest.mark.parametrize("token", [True, False])
def test_a_body_that_goes_wrong_half_way_is_not_acted_on(services, token):
    body = json.dumps({"name": "half", "scopes": ["read"]}).encode()
    head = b"POST /v1/tokens HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n"
    head += f"Authorization: Bearer {services.folder.token if token else ''}\r\n\r\n".encode()
    for ending in (b"", b"not a chunk\r\n"):
        with services.connect("node") as link:
            link.sendall(head + b"%x\r\n%s\r\n" % (len(body), body))
            assert token or link.recv(12) == b"HTTP/1.1 401"
            link.sendall(ending)
    assert "half" not in services.node.get("/v1/tokens").text


@pytest.mark.parametrize("body", ['{"count": 1, "count": 2}', '{"count": 1, "label": "\\ud800"}', '{"count": NaN}'])
def test_json_that_readers_disagree_on_is_refused(services, body):
    assert (
        services.node.post("/v1/plans", content=body, headers={"Content-Type": "application/json"}).status_code == 422
    )


def test_hostile_first_messages_on_every_websocket(sweep, services, routes):
    start = {"op": "start", "token": services.folder.token, "protocol": "paillier", "timeout": 0.01}

    def make(rng):
        route = rng.choice([route for route in routes if route.method == "WEBSOCKET"])
        name = rng.choice([rng.choice(WORDS)[:200], "x"]) or "x"
        path = re.sub(r"\{.*?\}", lambda _: name, route.template) + f"?worker={name}&slots=1"
        return route.service, path, rng.random() < 0.7, damaged_document(rng, start), rng.random() < 0.7

    def send(given):
        service, path, with_token, message, as_text = given
        headers = {"Authorization": f"Bearer {services.folder.token}"} if with_token else {}
        try:
            with connect(
                services.socket_url(service, path), additional_headers=headers, proxy=None, open_timeout=60
            ) as link:
                link.send(message, text=as_text)
                # Once the pong has come, the message has been read.
                link.ping(ack_on_close=True).wait(60)
        except InvalidStatus as refusal:
            assert refusal.response.status_code < 500
            raise InvalidInput("refused") from None
        except ConnectionClosed as closed:
            assert not closed.rcvd or closed.rcvd.code != 1011

    sweep(40, make, send)


@pytest.mark.parametrize("service", ["node", "engine"])
@pytest.mark.parametrize(
    "options",
    [
        pytest.param(("--max-examples", "4", "--phases", "fuzzing"), id="more", marks=pytest.mark.soak),
        pytest.param(("--max-examples", "25"), id="full", marks=[pytest.mark.exhaustive, pytest.mark.timeout(0)]),
    ],
)
def test_schemathesis(services, tmp_path, service, options):
    # A long poll may wait for an hour, which would look like a hang.
    (tmp_path / "schemathesis.toml").write_text("[parameters]\nwait = 0\n")
    command = [
        *(
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{services.folder.settings.url(service)}/openapi.json",
        ),
        *("--header", f"Authorization: Bearer {services.folder.token}", "--seed", "1", "--request-timeout", "120"),
        *("--checks", "not_a_server_error,content_type_conformance,response_schema_conformance"),
        *("--max-redirects", "0", "--suppress-health-check", "all", "--no-color", *options),
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"NO_PROXY": "*"})
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
    print(f"\n{service}:", *re.findall(r"[\d,]+ generated.*", run.stdout))
