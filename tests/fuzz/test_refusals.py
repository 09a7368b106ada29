"""A request beyond a limit is refused in little CPU time, by a process that has a memory limit."""

import contextlib
import io
import json
import resource
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.files.reading import workbook
from tests.fuzz.services import SPARE_BYTES
from triplemint.api.jobs import service as jobs
from triplemint.common import stock
from triplemint.common.rest import app, connection_limit, server, strict_json, tokens
from triplemint.files import grid
from triplemint.files.workbook import MAX_PARTS
from triplemint.online.collections import messages, schemas, terms
from triplemint.online.engine import routes
from triplemint.online.io import limits
from triplemint.online.live import limits as live

pytestmark = pytest.mark.soak

QUICK_SECONDS = 10
JSON = {"Content-Type": "application/json"}
BIT, FIELD, INT = {"type": "bit"}, {"type": "field"}, {"type": "int", "bits": 32}


@contextlib.contextmanager
def quickly(services, seconds=QUICK_SECONDS):
    before = services.cpu_seconds()
    yield
    assert services.cpu_seconds() - before < seconds


def given(*shape, dtype=FIELD):
    return {"op": "input", "name": "x", "party": 2, "shape": shape, "dtype": dtype}


def table(rows, *dtypes, party=2):
    columns = [{"name": f"c{k}", "dtype": dtype} for k, dtype in enumerate(dtypes)]
    return {"op": "table", "name": "t", "party": party, "max_rows": rows, "columns": columns, "trusted_range": True}


def spread(*shape):
    return {"op": "view", "args": [0], "offset": 0, "shape": shape, "strides": [0] * len(shape)}


def on(op, *args, **fields):
    return {"op": op, "args": args, **fields}


def program(*operations):
    """It ends with the first element of its last operation, unless that is an output."""
    last = len(operations) - 1
    ending = [on("view", last, offset=0, shape=[], strides=[]), on("output", last + 1, name="y")]
    ending = [] if operations[-1]["op"] == "output" else ending
    return {"program": {"version": 1, "name": "large", "operations": [*operations, *ending]}}


ONE = {"op": "constant", "shape": [], "values": [1]}
# Each request comes with the text that its refusal must contain.
PROGRAMS = {
    "operations": (lambda: program(*[{"op": ""}] * limits.MAX_OPERATIONS), limits.MAX_OPERATIONS),
    "axes": (lambda: program(given(*[1] * (limits.MAX_AXES + 1))), limits.MAX_AXES),
    "a shape": (lambda: program(given(2**24, 2**24, 2**24)), limits.MAX_ELEMENTS),
    "broadcasting": (lambda: program(given(), spread(2**20, 1), spread(2**20), on("add", 1, 2)), limits.MAX_ELEMENTS),
    "secret matrices": (lambda: program(given(2000, 2000), on("matmul", 0, 0)), limits.MAX_ELEMENTS),
    "public matrices": (
        lambda: program(ONE, on("neg", 0), spread(4096, 4096) | {"args": [1]}, on("matmul", 2, 2)),
        limits.MAX_COMPILER_WORK,
    ),
    "a spread constant": (lambda: program(ONE, spread(4096, 4096)), limits.MAX_COMPILER_WORK),
    "powers": (lambda: program(given(dtype=INT), *(on("mul", k, k) for k in range(60))), "the field holds"),
    "sorting": (lambda: program(given(100_000, dtype=INT), on("sort", 0)), limits.MAX_STOCK),
    "work": (lambda: program(given(2**24), *(on("neg", k) for k in range(2**11))), limits.MAX_WORK),
    "stock": (lambda: program(given(2**23), *(on("mul", k, k) for k in range(23))), limits.MAX_STOCK),
    "live elements": (
        lambda: program(given(), *[spread(2**24)] * 5, *(on("add", 5 + k, 1 + k) for k in range(4))),
        limits.MAX_LIVE_ELEMENTS,
    ),
    "empty lists": (lambda: program(given(), spread(2**24, 0), on("output", 1, name="y")), limits.MAX_EMPTY_LISTS),
    "digits": (lambda: program(ONE | {"values": ["9" * (limits.MAX_DIGITS + 1)]}), limits.MAX_DIGITS),
    "a name": (lambda: program(given() | {"name": "x" * (limits.MAX_NAME + 1)}), limits.MAX_NAME),
    "bits": (lambda: program(given(dtype=INT | {"bits": 10**9})), limits.MAX_BITS),
    "columns": (lambda: program(table(1, *[BIT] * (limits.MAX_COLUMNS + 1))), limits.MAX_COLUMNS),
    "labels": (
        lambda: program(table(1, {"type": "category", "labels": list(range(limits.MAX_LABELS + 1))})),
        limits.MAX_LABELS,
    ),
    "stored secrets": (
        lambda: program(given(), *(on("store", 0, name=f"s{k}") for k in range(limits.MAX_SECRETS_USED + 1))),
        limits.MAX_SECRETS_USED,
    ),
    "stored elements": (lambda: program(given(2**21), on("store", 0, name="s")), limits.MAX_SECRET_ELEMENTS),
}
SUBMIT, OPEN, INVITE = (
    "engine PUT /v1/computations/x",
    "engine PUT /v1/collections/x",
    "engine POST /v1/collections/x/invitations",
)
REQUESTS = {
    **{name: (SUBMIT, make, named) for name, (make, named) in PROGRAMS.items()},
    "a document": ("node POST /v1/jobs", lambda: bytes(app.MAX_DOCUMENT + 1), app.MAX_DOCUMENT),
    "a document at the engine": (OPEN, lambda: bytes(app.MAX_DOCUMENT + 1), app.MAX_DOCUMENT),
    "a submission": (SUBMIT, lambda: bytes(routes.MAX_BODY + 1), routes.MAX_BODY),
    "a submission of no stated length": (SUBMIT, lambda: iter([bytes(routes.MAX_BODY // 8)] * 9), routes.MAX_BODY),
    "nesting": ("node POST /v1/jobs", lambda: b"[" * 65 + b"]" * 65, strict_json.MAX_NESTING),
    "nesting in a submission": (SUBMIT, lambda: b"[" * 10**7, strict_json.MAX_NESTING),
    "values": (SUBMIT, lambda: b"[" + b"0.5," * strict_json.MAX_VALUES + b"0]", strict_json.MAX_VALUES),
    "lists": (SUBMIT, lambda: b"[" + b"[[[[[[]]]]]]," * 10**6 + b"0]", strict_json.MAX_CONTAINERS),
    "wait": (f"node GET /v1/jobs/x?wait={app.MAX_WAIT + 1}", bytes, app.MAX_WAIT),
    "a page": (f"node GET /v1/jobs?limit={app.MAX_PAGE + 1}", bytes, app.MAX_PAGE),
    "a job": ("node POST /v1/jobs", lambda: {"count": stock.MAX_COUNT + 1}, stock.MAX_COUNT),
    "security": ("node POST /v1/jobs", lambda: {"count": 1, "security": 10**9}, stock.MAX_SECURITY),
    "a start": (
        "node POST /v1/jobs",
        lambda: {"count": 1, "start_at": (datetime.now(UTC) + timedelta(400)).isoformat()},
        jobs.MAX_DAYS_AHEAD,
    ),
    "a timeout": (SUBMIT, lambda: program(given()) | {"timeout": 1e300}, stock.MAX_TIMEOUT),
    "a token's life": (
        "node POST /v1/tokens",
        lambda: {"name": "a", "scopes": ["read"], "expires_in": 10**30},
        tokens.MAX_LIFETIME,
    ),
    "rows": (OPEN, lambda: {"dtype": BIT, "max_rows": 10**9}, terms.MAX_ROWS),
    "bits of all rows": (OPEN, lambda: {"dtype": INT | {"bits": 64}, "max_rows": terms.MAX_ROWS}, terms.MAX_ELEMENTS),
    "invitations": (INVITE, lambda: {"count": 10**9}, schemas.MAX_INVITATIONS_AT_ONCE),
    "their life": (INVITE, lambda: {"expires_in": 10**30}, schemas.MAX_LIFETIME),
    "a contribution": (
        "engine POST /contribute/v1/row",
        lambda: bytes(messages.MAX_REQUEST_BYTES + 1),
        messages.MAX_REQUEST_BYTES,
    ),
}


def ask(services, route, body):
    service, method, path = route.split()
    content = json.dumps(body) if isinstance(body, dict) else body
    return services.clients[service].request(method, path, content=content, headers=JSON, timeout=280)


def names(text, limit):
    return str(limit).replace(",", "") in text.replace(",", "")


@pytest.mark.parametrize(("route", "make", "limit"), REQUESTS.values(), ids=REQUESTS)
def test_a_request_beyond_a_limit(services, route, make, limit):
    with quickly(services):
        answer = ask(services, route, make())
    assert answer.status_code in (413, 422) and names(answer.json()["detail"], limit), answer.text


def test_an_endless_head(services):
    with quickly(services), services.connect("node") as link:
        link.sendall(b"GET / HTTP/1.1\r\nA: ".ljust(server.MAX_HEAD_BYTES + 1, b"a"))
        assert names(link.makefile().read(), server.MAX_HEAD_BYTES)


def session(services, name, **headers):
    return connect(services.socket_url("engine", f"/v1/sessions/{name}"), proxy=None, open_timeout=60, **headers)


@pytest.mark.parametrize(
    ("fields", "limit"),
    [({"token": "a" * live.MAX_START_BYTES}, live.MAX_START_BYTES), ({"timeout": 10**9}, live.MAX_SESSION_TIMEOUT)],
)
def test_a_start_beyond_a_limit(services, fields, limit):
    with quickly(services), session(services, "x") as link:
        link.send(json.dumps({"op": "start", "token": services.folder.token} | fields))
        assert names(link.recv(60), limit)


def test_a_step_that_is_too_long(services):
    with quickly(services), session(services, "x") as link, pytest.raises(ConnectionClosed) as closed:
        link.send(bytes(server.MAX_SOCKET_MESSAGE + 1))
        link.recv(60)
    assert closed.value.rcvd is None or closed.value.rcvd.code == 1009


def test_too_many_sessions(services):
    with quickly(services), contextlib.ExitStack() as stack:
        links = [stack.enter_context(session(services, f"s{k}")) for k in range(live.MAX_SESSIONS + 1)]
        for link in links:
            link.send(json.dumps({"op": "start", "token": services.folder.token}))
            link.ping().wait(60)
        assert names(links[-1].recv(60), live.MAX_SESSIONS)


def test_anonymous_clients_cannot_use_up_the_connections_of_clients_with_a_token(services):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    request = f"GET /v1/party HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {services.folder.token}\r\n\r\n".encode()
    with quickly(services), contextlib.ExitStack() as stack:
        earlier = stack.enter_context(services.connect("node"))
        earlier.sendall(request)
        assert earlier.recv(12) == b"HTTP/1.1 200"
        silent = [
            stack.enter_context(services.connect("node")) for _ in range(connection_limit.MAX_ANONYMOUS_CONNECTIONS + 5)
        ]
        silent[0].settimeout(connection_limit.HEAD_SECONDS / 2)
        assert silent[0].recv(1) == b""

        for link in (earlier, stack.enter_context(services.connect("node"))):
            link.sendall(request)
            assert any(b"HTTP/1.1 200" in line for line in stack.enter_context(link.makefile("rb")))


def with_sheet(xml, parts=0):
    with (
        zipfile.ZipFile(io.BytesIO(workbook(a=[[1]]))) as old,
        zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", xml + b"</sheetData>"))
        for k in range(parts):
            new.writestr(str(k), b"")
    return stream.getvalue()


ALMOST = grid.MAX_CELLS - 1000
FILES = {
    "bytes.csv": (lambda: bytes(grid.MAX_FILE_BYTES + 1), "32 MiB"),
    "cells.csv": (lambda: b"ab," * 10**7, grid.MAX_CELLS),
    "width.csv": (lambda: b"1.5," * ALMOST, grid.MAX_WIDTH),
    "tall.csv": (lambda: b"1.5\n" * ALMOST, "more than"),
    "square.csv": (lambda: (b"1.500," * 999 + b"\n") * (ALMOST // 1000), "more than"),
    "long-cells.csv": (lambda: ((b"1" * 398 + b"x,") * 400 + b"\n") * 200, "no numbers"),
    "tall.json": (lambda: b"[" + b"1.5," * ALMOST + b"1]", "more than"),
    "lists.json": (lambda: b"[" + (b"[" * 50 + b"]" * 50 + b",") * 300_000 + b"1]", strict_json.MAX_CONTAINERS),
    "tall.xlsx": (lambda: with_sheet(b"<row><c><v>1</v></c></row>" * 10**6), "more than"),
    "far-row.xlsx": (lambda: with_sheet(b'<row r="999999999"><c><v>1</v></c></row>'), grid.MAX_CELLS),
    "unpacked.xlsx": (lambda: with_sheet(b" " * grid.MAX_UNPACKED_BYTES), "32 MiB"),
    "parts.xlsx": (lambda: with_sheet(b"", MAX_PARTS), MAX_PARTS),
}
READING = f"""
import resource, sys, time, psutil
from tests.files.reading import read_input, taking, tm
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + {SPARE_BYTES // 2},) * 2)
for path in sys.argv[1:]:
    before = time.process_time()
    try:
        read_input(taking(5), "x", path)
    except tm.InvalidInput as error:
        print(round(time.process_time() - before, 1), error.detail)
"""


def test_files_beyond_a_limit_and_wrong_ones_just_under_it(tmp_path, pytestconfig):
    for name, (make, _) in FILES.items():
        (tmp_path / name).write_bytes(make())
    command = [sys.executable, "-c", READING, *(tmp_path / name for name in FILES)]
    lines = subprocess.run(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(lines)
    for line, (_, limit) in zip(lines.splitlines(), FILES.values(), strict=True):
        assert float(line.split()[0]) < QUICK_SECONDS and names(line, limit), line
