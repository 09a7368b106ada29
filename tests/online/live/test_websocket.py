"""Plain `websockets` clients against real processes."""

import contextlib
import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.online.live.sessions import END, OK, PROTOCOLS, opening
from tests.system.clusters import eventually
from triplemint.common.rest.tokens import TokenRequest, Tokens
from triplemint.online.live import limits

BGW = {"op": "start", "protocol": "bgw"}


@pytest.fixture
def dial(cluster):
    """`dial(name, party)` connects with that party's token; with `token=None`, with none."""
    entries = {entry["id"]: entry for entry in json.loads(cluster.file.read_text())["parties"]}
    with contextlib.ExitStack() as stack:

        def dial(name, party=1, token=""):
            entry = entries[party]
            headers = {} if token is None else {"Authorization": f"Bearer {token or entry['token']}"}
            url = f"{entry['engine_url'].replace('http', 'ws')}/v1/sessions/{name}"
            return stack.enter_context(connect(url, additional_headers=headers, proxy=None))

        yield dial


def ask(sockets, step):
    for party, socket in enumerate(sockets, 1):
        socket.send(json.dumps(step(party) if callable(step) else step))
    return [json.loads(socket.recv(120)) for socket in sockets]


def error_of(socket, step):
    return ask([socket], step)[0]["error"]


def everyone(dial, name, start):
    sockets = [dial(name, party) for party in (1, 2, 3, 4)]
    assert ask(sockets, start) == [OK] * 4
    return sockets


def triples(cluster, party):
    with cluster.client(party) as client:
        return next(pool for pool in client.inventory() if (pool["protocol"], pool["kind"]) == ("dgkn", "triple"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_plain_client_multiplies_and_opens(dial, protocol):
    def entering(out, owner, values):
        step = {"op": "input", "out": out, "party": owner, "size": 2}
        return lambda party: step | {"values": values} if party == owner else step

    sockets = everyone(dial, protocol, {"op": "start", "protocol": protocol, "reserve": {"triple": 100, "random": 10}})
    for step in (entering("x", 1, [3, 4]), entering("y", 2, [5, 6]), {"op": "mul", "out": "z", "args": ["x", "y"]}):
        assert ask(sockets, step) == [OK] * 4
    assert ask(sockets, {"op": "open", "args": ["z"]}) == [{"values": [15, 24]}] * 4
    assert "party 2's" in error_of(sockets[0], entering("w", 2, [1, 2])(2))["detail"]
    assert [answer["stats"]["steps"] for answer in ask(sockets, END)] == [5] * 4
    with pytest.raises(ConnectionClosed) as closed:
        sockets[0].recv(120)
    assert closed.value.rcvd.code == 1000


def test_the_token_may_come_in_the_start_step(cluster, dial):
    sockets = [dial("token", party, token=None) for party in cluster.folders]
    assert ask(sockets, lambda party: BGW | {"token": cluster.folders[party].token}) == [OK] * 4


def test_a_session_takes_a_token_with_the_compute_scope(cluster, dial):
    reader = Tokens(cluster.folders[1]).create(TokenRequest(name="reader", scopes=["read"])).token
    for token, status, code in (("wrong", 401, "unauthorized"), (reader, 403, "forbidden")):
        with pytest.raises(InvalidStatus) as refusal:
            dial("guarded", token=token)
        assert refusal.value.response.status_code == status
        assert error_of(dial("guarded", token=None), BGW | {"token": token, "timeout": 1})["code"] == code
    for start in (BGW | {"timeout": 1}, BGW | {"token": 7}, opening("x")):
        assert error_of(dial("guarded", token=None), start)["code"] == "unauthorized"


def test_a_revoked_token_takes_no_further_step(cluster, dial):
    tokens = Tokens(cluster.folders[1])
    token = tokens.create(TokenRequest(name="player", scopes=["compute"])).token
    sockets = [dial("revoked", 1, None), *(dial("revoked", party) for party in (2, 3, 4))]
    assert ask(sockets, lambda party: BGW | {"token": token} if party == 1 else BGW) == [OK] * 4
    tokens.revoke("player")
    with pytest.raises(ConnectionClosed):
        ask(sockets, opening(1))
    assert json.loads(sockets[1].recv(120))["error"]["party"] == 1


def test_a_client_without_a_token_gets_one_short_message(dial):
    socket = dial("long", token=None)
    assert error_of(socket, BGW | {"token": "x" * limits.MAX_START_BYTES})["code"] == "too_large"
    with pytest.raises(ConnectionClosed):
        socket.recv(120)


def test_a_step_over_the_limit_closes_the_connection(dial):
    sockets = everyone(dial, "huge", BGW)
    with pytest.raises(ConnectionClosed):
        ask(sockets[:1], opening("x" * limits.MAX_STEP_BYTES))
    assert json.loads(sockets[1].recv(120))["error"]["party"] == 1


@pytest.mark.soak
def test_unauthenticated_connections_are_capped_and_time_out(dial):
    silent = []
    with pytest.raises(InvalidStatus, match="429"):
        while len(silent) < 5 * limits.MAX_UNAUTHENTICATED:
            silent.append(dial("silent", token=None))
    assert error_of(dial("known"), BGW | {"timeout": 0.1})["party"] == 2
    assert {json.loads(socket.recv(120))["error"]["code"] for socket in silent} == {"timeout"}


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("first", opening("x"), "first step must be start"),
        ("typo", {"op": "start", "protocl": "bgw"}, '"protocl" is not a known field'),
        ("forever", BGW | {"timeout": 10**6}, "timeout"),
        ("a%20b", BGW, "invalid session name"),
    ],
)
def test_a_bad_start_is_refused_at_once(dial, name, start, words):
    error = error_of(dial(name), start)
    assert error["code"] == "invalid_input" and words in error["detail"] and error["ended"]


@pytest.mark.parametrize("other", [{"protocol": "paillier"}, {"security": 41}, {"reserve": {"triple": 1}}])
def test_parties_that_start_differently_spend_nothing(cluster, dial, other):
    before, start = triples(cluster, 1)["available"], {"op": "start", "protocol": "dgkn", "reserve": {"triple": 2}}
    name = f"differing-{next(iter(other))}"
    answers = ask([dial(name, party) for party in cluster.folders], lambda j: start | other if j == 3 else start)
    assert (answers[0]["error"]["code"], answers[0]["error"]["party"]) == ("program_mismatch", 3)
    assert triples(cluster, 1)["available"] == before


def test_a_start_that_wants_more_than_the_nodes_have_says_what_is_there(cluster, dial):
    start = {"op": "start", "protocol": "dgkn", "reserve": {"triple": 10**6}}
    for answer in ask([dial("greedy", party) for party in cluster.folders], start):
        assert answer["error"]["available"]["triple"] == triples(cluster, 1)["available"]


def test_when_a_client_leaves_the_others_are_told_and_the_stock_is_spent(cluster, dial):
    before = triples(cluster, 1)
    sockets = everyone(dial, "left", {"op": "start", "protocol": "dgkn", "reserve": {"triple": 17_000}})
    assert triples(cluster, 1)["reserved"]
    assert error_of(dial("left"), BGW)["code"] == "conflict"
    sockets[2].close()

    error = json.loads(sockets[0].recv(120))["error"]
    assert (error["code"], error["party"], error["ended"]) == ("peer_unreachable", 3, True)
    spent = before | {"available": before["available"] - 17_000, "consumed": before["consumed"] + 17_000}
    eventually(lambda: all(triples(cluster, party) == spent for party in cluster.folders))
    everyone(dial, "left", BGW)


def test_an_idle_client_is_told_that_its_session_has_ended(dial):
    """On a slow machine the timeout may strike at the start instead."""
    sockets = [dial("idle", party) for party in (1, 2, 3, 4)]
    for party, socket in enumerate(sockets, 1):
        socket.send(json.dumps(BGW | {"timeout": 1.5} if party == 1 else BGW))
    *_, last = (json.loads(message) for message in iter_until_closed(sockets[0]))
    assert last["error"]["code"] in ("timeout", "peer_unreachable")


def iter_until_closed(socket):
    with contextlib.suppress(ConnectionClosed):
        while True:
            yield socket.recv(120)


def test_an_engine_holds_a_limited_number_of_sessions(dial):
    sockets = [dial(f"crowd{k}") for k in range(limits.MAX_SESSIONS + 1)]
    for socket in sockets:
        socket.send(json.dumps(BGW))

    def refusal():
        for socket in sockets:
            with contextlib.suppress(TimeoutError):
                return json.loads(socket.recv(0))
        return None

    assert eventually(refusal)["error"]["code"] == "busy"
