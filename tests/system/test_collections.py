"""Collections on real processes, as parties and outsiders use them."""

import json
import signal

import httpx
import pytest

import triplemint as tm
from tests import ROOT
from tests.system.clusters import Command, at_every_party, http, running
from triplemint.cli.program_loader import load_program
from triplemint.client import contributor

EXAMPLE = str(ROOT / "examples/open_auction.py")
PARAMS = ["bidders=4", "bits=8"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("cluster"), 3, 0, {"random": 800, "triple": 500, "bit": 1100}
    ) as running_cluster:
        yield running_cluster


def opened(cluster, name):
    at_every_party(cluster, lambda client: client.collections.open(name, 4, tm.Int(8)))
    with cluster.client(1) as client:
        return [entry["invitation"] for entry in client.collections.invite(name, 4)]


def auction(cluster, name, **level):
    program = load_program(EXAMPLE, [*PARAMS, f"collection={name}"], len(cluster.folders))
    at_every_party(cluster, lambda client: client.collections.close(name))
    first, *others = at_every_party(cluster, lambda client: client.run(program, name=name, **level))
    assert all(outputs == first for outputs in others)
    return first


def break_connections(monkeypatch, broken):
    """The party takes each request for which `broken(party, step)` holds, and its answer is lost."""
    post = contributor._PartyClients._post

    def lossy(self, party, step, *rest):
        answer = post(self, party, step, *rest)
        if broken(party, step):
            raise httpx.ReadError("reset")
        return answer

    monkeypatch.setattr(contributor._PartyClients, "_post", lossy)


def test_outsiders_bid_with_nothing_but_an_invitation(cluster, tmp_path):
    invitations = opened(cluster, "lot")
    (tmp_path / "invitation").write_text("\r\n".join(invitations[1][k : k + 76] for k in range(0, 9999, 76)))
    command = ("submit", tmp_path / "invitation", "--value", 90, "--receipt", tmp_path / "receipt.json")
    assert cluster.folders[1].cluster.id.hex() in Command(*command).finish().err
    tm.Receipt.model_validate_json((tmp_path / "receipt.json").read_text()).verify()
    tm.submit(invitations[0], 70, fingerprint=cluster.folders[1].cluster.id.hex())
    tm.submit(invitations[3], "12")
    for kept in (None, tmp_path / "receipt.json"):
        with pytest.raises(tm.InvalidInput) as refusal:
            tm.submit(invitations[1], 91, receipt=kept)
        assert refusal.value.code == "invitation_used"
    assert at_every_party(cluster, lambda client: client.collections.get("lot")["filled"]) == [[0, 1, 3]] * 3
    assert auction(cluster, "lot") == {"bids": 3, "winner": 1, "price": 70}


def test_an_attempt_that_breaks_off_at_any_step_is_safe_to_repeat(cluster, tmp_path, monkeypatch):
    invitations = opened(cluster, "flaky")
    lost = set()
    with monkeypatch.context() as patch:
        break_connections(patch, lambda *request: request not in lost and not lost.add(request))
        assert tm.submit(invitations[0], 10).attempt == 1

    def fail(row, value, at, **options):
        with monkeypatch.context() as patch, pytest.raises(tm.PeerUnreachable) as failure:
            break_connections(patch, lambda party, step: (party, step) == (2, at))
            # The first pause then outlasts the contributor's timeout.
            patch.setattr(contributor, "_FIRST_PAUSE", 1e9)
            tm.submit(invitations[row], value, **options)
        assert ("may already count" in failure.value.hint) == (at in ("row", "receipt"))

    for step in ("hello", "mask", "row"):
        fail(1, 99, step)
    assert tm.submit(invitations[1], 20).attempt == 3
    for row, kept in ((2, None), (3, tmp_path / "receipt.json")):
        fail(row, 15 * row, "receipt", receipt=kept)
        # The party that held its answer back could ask to see the receipt, and may have seen the invitation.
        assert not (tmp_path / "receipt.json").exists()
        with pytest.raises(tm.InvalidInput, match="another value"):
            tm.submit(invitations[row], 1, receipt=kept)
        tm.submit(invitations[row], 15 * row, receipt=kept).verify()
    assert [file.name for file in tmp_path.iterdir()] == ["receipt.json"]
    assert auction(cluster, "flaky") == {"bids": 4, "winner": 3, "price": 30}


def test_bad_input_is_refused_before_an_attempt_is_spent(cluster, tmp_path):
    invitation = opened(cluster, "careful")[0]
    (tmp_path / "notes").write_text("keep me")
    cases = [({}, 128), ({}, "1.5"), ({}, [1]), ({"fingerprint": "00"}, 1), ({"receipt": tmp_path / "notes"}, 1)]
    for options, value in [*cases, ({"receipt": tmp_path / "no/such"}, 1), ({"timeout": 0}, 1)]:
        with pytest.raises(tm.InvalidInput):
            tm.submit(invitation, value, **options)
    with pytest.raises(tm.InvalidInput) as refusal:
        tm.submit(invitation[1:], 1)
    assert invitation[20:60] not in str(refusal.value)
    assert (tm.submit(invitation, 1).attempt, (tmp_path / "notes").read_text()) == (1, "keep me")


def test_the_parties_routes_require_a_token_and_valid_terms(cluster):
    terms = {"max_rows": 4, "dtype": {"type": "int", "bits": 8}}
    wrong = [{"protocol": "bgw"}, {"protocol": "paillier"}, {"protocol": "dgkn"}, {"max_rows": 10_001}]
    wrong += [{"issuers": [4]}, {"url": "file:///etc"}, {"dtype": {"type": "category", "labels": [1]}}]
    with http(cluster, 1, "engine") as engine:
        assert [engine.put("/v1/collections/x", json=terms | change).status_code for change in wrong] == [422] * 7
        assert engine.get("/v1/collections", headers={"Authorization": ""}).status_code == 401
        assert "upgrade triplemint" in engine.post("/contribute/v1/hello", json={"version": 1}).json()["hint"]
        assert "/contribute/v1/{step}" in engine.get("/openapi.json").json()["paths"]


@pytest.mark.soak
def test_an_auction_from_the_command_line_survives_killed_engines(tmp_path):
    def everywhere(*words):
        commands = [Command(*words, "--cluster", cluster.file, "--party", party, "--json") for party in cluster.folders]
        return [command.finish().json for command in commands]

    def at_first(*words):
        return Command(*words, "--cluster", cluster.file, "--party", 1).finish().out

    program = (EXAMPLE, "--protocol", "dgkn", *(word for param in PARAMS for word in ("--param", param)))
    with running(tmp_path / "cluster", 4) as cluster:
        at_first("jobs", "create", "--for", *program, "--wait")
        everywhere("collections", "open", "bids", "--max-rows", 4, "--type", "int:8", "--protocol", "dgkn")
        assert json.loads(at_first("jobs", "create", "--for", *program, "--json")) == {"jobs": []}
        invitations = at_first("collections", "invite", "bids", "--count", 2).split()
        tm.submit(invitations[0], 33)
        cluster.stop([(party, "engine") for party in cluster.folders], signal.SIGKILL)
        cluster.start_all(1)
        tm.submit(invitations[1], 44)
        assert {found["rows"] for found in everywhere("collections", "close", "bids")} == {2}
        outputs = [run["outputs"] for run in everywhere("run", *program, "--name", "lot")]
        assert outputs == [{"bids": 2, "winner": 1, "price": 33}] * 4
        at_first("collections", "delete", "bids")
        assert "No collections" in at_first("collections", "list")
