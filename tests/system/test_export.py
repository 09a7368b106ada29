"""Exports with real nodes, workers and engines, and stock that they make themselves. The tests share a cluster."""

import json
import signal
import stat

import pytest
from websockets.sync.client import connect

import triplemint as tm
from tests.online.export.reader import load, recombine
from tests.system.clusters import Command, agreed_inventory, at_every_party, eventually, make, running
from triplemint.common.errors import Conflict, Forbidden, TriplemintError

pytestmark = pytest.mark.soak

DIRECTORY = "Player-Data/2-p-253"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("export"), 2, generator="lattice") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def stocked(cluster):
    make(cluster, 3000)
    make(cluster, 20, kind="random")
    return cluster


def command(cluster, party, name, out, *options):
    return Command("export", "mp-spdz", "--dir", cluster.folders[party].path, "--name", name, "--out", out, *options)


def export(client, name, out, **options):
    try:
        return client.export_mp_spdz(name=name, out=out, **options)
    except TriplemintError as error:
        return error


def socket_to(cluster, party, name):
    folder = cluster.folders[party]
    url = f"{folder.settings.url('engine').replace('http', 'ws')}/v1/exports/{name}"
    return connect(url, additional_headers={"Authorization": f"Bearer {folder.token}"}, proxy=None)


def test_the_command_and_the_python_call_make_exports_that_share_nothing(cluster, tmp_path):
    counts = {"triples": 50, "bits": 20, "inputs": 3, "inverses": 2}
    options = [word for item, count in counts.items() for word in (f"--{item}", count)]
    commands = [command(cluster, k, "one", tmp_path / str(k), *options, "--prepare", "--json") for k in (1, 2)]
    reports = [each.finish().json for each in commands]
    at_every_party(cluster, lambda client: client.export_mp_spdz(name="two", out=tmp_path, prepare=True, **counts))

    own = [load(tmp_path / str(party) / DIRECTORY) for party in (1, 2)]
    one, two = recombine(own), recombine([load(tmp_path / DIRECTORY)] * 2)
    assert own[0].keys() & own[1].keys() == {"Params-Data"}
    assert reports[0]["items"] == {"triples": 84, "bits": 120, "inputs": 103, "inverses": 52}
    assert list(map(len, (one.triples, one.bits, *one.masks, one.inverses))) == [84, 120, 103, 103, 52]
    assert set(one.values()).isdisjoint(two.values()) and one.bits != two.bits
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*") if path.is_file()} == {0o600}
    spent = {kind: pool["consumed"] for kind, pool in agreed_inventory(cluster).items()}
    assert spent == {kind: 2 * count for kind, count in reports[0]["computation"]["stats"]["used"].items()}

    with cluster.client(1) as client:
        assert client.computation("one")["outputs"] == {}
        assert "already ran" in export(client, "one", tmp_path / "again", **counts).detail
        assert isinstance(export(client, "three", tmp_path / "1", **counts), Conflict)
    assert load(tmp_path / "1" / DIRECTORY) == own[0]
    kept = b"".join(path.read_bytes() for path in cluster.folders[1].path.rglob("*") if path.is_file())
    assert own[0]["Player-MAC-Keys-p-P0"].split()[1] not in kept and own[0]["Triples-p-P0"][-32:] not in kept


def test_other_counts_or_too_little_stock_spend_nothing_and_write_nothing(stocked, tmp_path):
    before = agreed_inventory(stocked)
    for error in at_every_party(stocked, lambda client: export(client, "odd", tmp_path, triples=client.id)):
        assert error.code == "program_mismatch" and "--triples" in error.detail
    for error in at_every_party(stocked, lambda client: export(client, "big", tmp_path, triples=10**5)):
        assert error.code == "insufficient_stock"
    assert agreed_inventory(stocked) == before and not list(tmp_path.iterdir())


@pytest.mark.parametrize("last", [False, True], ids=["at the first file", "before the files are on disk"])
def test_a_client_that_disconnects_leaves_nobody_with_files(stocked, tmp_path, last):
    def side(client):
        if client.id == 1:
            return export(client, "left", tmp_path, triples=1)
        with socket_to(stocked, 2, "left") as socket:
            socket.send(json.dumps({"triples": 1}))
            for message in socket:
                if isinstance(message, bytes):
                    if not (last and message):
                        break
                    socket.send("written")
        return client.follow("left")

    error, computation = at_every_party(stocked, side)
    assert (error.code, error.party, computation["state"]) == ("peer_aborted", 2, "cancelled")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_withdraws_a_waiting_export(stocked, tmp_path):
    waiting = command(stocked, 1, "alone", tmp_path, "--triples", 1)
    with stocked.client(1) as client:
        eventually(lambda: client.computations(1) and client.computations(1)[0]["name"] == "alone")
        waiting.process.send_signal(signal.SIGINT)
        waiting.finish(130)
        assert client.follow("alone")["cancelled_before_start"] and not list(tmp_path.iterdir())


def test_the_engine_refuses_a_token_that_may_not_see_shares_and_a_bad_request(cluster, tmp_path):
    with cluster.client(1) as client:
        token = client.create_token("clerk", ["jobs"])["token"]
    with tm.connect(engine_url=cluster.folders[1].settings.url("engine"), token=token) as clerk:
        assert isinstance(export(clerk, "denied", tmp_path, triples=1), Forbidden)
    for text, code in [("[", "invalid_input"), ("[]", "invalid_input"), ('{"triples": 60000000}', "too_large")]:
        with socket_to(cluster, 1, "bad") as socket:
            socket.send(text)
            assert json.loads(socket.recv(60))["error"]["code"] == code
