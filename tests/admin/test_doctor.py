"""`doctor` diagnoses real faults, on services that run in a thread of this process."""

import asyncio
import contextlib
import datetime
import email.utils
import json
import shutil
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from tests.common.net.test_mesh import listening
from triplemint.common.net.mesh import Mesh
from triplemint.common.party import identity
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.identity import SERVICES
from triplemint.local_cluster import free_ports


@contextlib.contextmanager
def peers(*folders, **headers):
    """The peer ports of these parties."""
    meshes = [Mesh(folder, service) for folder in folders for service in SERVICES]
    for mesh in meshes:
        mesh._headers |= headers
    up, done = threading.Event(), threading.Event()

    async def serve():
        async with listening(*meshes):
            up.set()
            await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        assert up.wait(60)
        yield
    finally:
        done.set()
        thread.join()


@pytest.fixture
def doctor(command, folders):
    """Run `doctor` at party 1, and return the problems as {subject: finding}. Its services are down, so it fails."""

    def run():
        report = json.loads(command("doctor", "--dir", folders[1].path, "--json", code=1).out)
        assert report["fingerprint"] == folders[1].cluster.id.hex()
        problems = {check["subject"]: SimpleNamespace(**check) for check in report["checks"] if check["state"] != "ok"}
        assert {problems.pop(f"your {service}").code for service in SERVICES} == {"service_down"}
        return problems

    return run


def codes(problems):
    return {subject: (finding.state, finding.code) for subject, finding in problems.items()}


def both_links(code):
    return {f"party2's {service}": ("failed", code) for service in SERVICES}


def shift_certificates(monkeypatch, days):
    class Shifted(datetime.datetime):
        @classmethod
        def now(cls, zone):
            return super().now(zone) + datetime.timedelta(days=days)

    monkeypatch.setattr(identity, "datetime", SimpleNamespace(**vars(datetime) | {"datetime": Shifted}))


def test_a_closed_port_is_named_with_its_remedy(folders, doctor):
    with peers(folders[3]):
        problems = doctor()

    assert codes(problems) == both_links("port_closed")
    assert f"open TCP port {folders[2].settings.engine_peer_port}" in problems["party2's engine"].hint


def test_a_port_that_never_answers_times_out(folders, doctor, monkeypatch):
    dial_as = Mesh.dial_as
    monkeypatch.setattr(Mesh, "dial_as", lambda *arguments: asyncio.wait_for(dial_as(*arguments), 0.3))
    with socket.create_server(("127.0.0.1", folders[2].settings.node_peer_port)):
        assert "firewall" in doctor()["party2's node"].hint


def test_an_impostor_at_a_peers_address_is_a_wrong_certificate(folders, doctor, tmp_path):
    ports = [1, 2, *folders[2].card.ports.values()]
    impostor = PartyFolder.create(tmp_path / "impostor", "party2", "127.0.0.1", ports, peer_host="127.0.0.1")
    impostor.add_peers([folders[1].card, folders[3].card])
    with peers(impostor, folders[3]):
        assert codes(doctor()) == both_links("wrong_certificate")


def test_a_peer_that_lacks_this_partys_card_is_told_apart(folders, doctor):
    (folders[2].path / "peers/party1.json").unlink()
    with peers(PartyFolder(folders[2].path), folders[3]):
        assert codes(doctor()) == both_links("certificate_refused")


def test_certificates_that_expire_soon_are_warned_of(folders, doctor):
    cards = [folders[party].rotate(days=20).card for party in (1, 2)]
    for folder in folders.values():
        folder.add_peers(cards)
    with peers(folders[2], folders[3]):
        problems = doctor()

    expiring = ("warning", "certificate_expiring")
    assert codes(problems) == {"your certificate": expiring, "party2's certificate": expiring}
    assert all("triplemint rotate" in finding.hint for finding in problems.values())


def test_an_expired_certificate_fails_its_links_until_it_is_rotated(folders, doctor, monkeypatch):
    with peers(folders[2], folders[3]):
        with monkeypatch.context() as past:
            shift_certificates(past, -10)
            folders[1].add_peers([folders[2].rotate(days=1).card])
        expired = {"party2's certificate": ("failed", "certificate_expired")}
        assert codes(doctor()) == both_links("certificate_expired") | expired

        folders[1].add_peers([PartyFolder(folders[2].path).rotate().card])
        assert doctor() == {}


def test_after_a_rotation_it_shows_who_lacks_which_card(folders, doctor):
    with peers(folders[2], folders[3]):
        folders[2].add_peers([folders[1].rotate().card])
        folders[2].rotate()

        assert codes(doctor()) == {
            "party2's card": ("warning", "card_outdated"),
            "your card at party3": ("warning", "card_not_added"),
        }


def test_a_peer_with_other_cards_is_in_another_cluster(folders, doctor):
    (folders[2].path / "peers/party3.json").unlink()
    smaller = PartyFolder(folders[2].path)
    with peers(smaller, folders[3]):
        problems = doctor()

    assert codes(problems) == both_links("other_cluster")
    assert smaller.cluster.id.hex() in problems["party2's node"].detail


def test_another_wire_version_is_named(folders, doctor):
    with peers(folders[2], **{"Triplemint-Wire": "99"}), peers(folders[3]):
        problems = doctor()

    assert codes(problems) == both_links("other_wire_version")
    assert "wire version 99" in problems["party2's node"].detail


@pytest.mark.parametrize(("seconds", "state", "word"), [(28, "warning", "ahead"), (-600, "failed", "behind")])
def test_clock_skew_is_measured_against_what_dgkn_allows(folders, doctor, monkeypatch, seconds, state, word):
    formatdate = email.utils.formatdate
    monkeypatch.setattr(email.utils, "formatdate", lambda **style: formatdate(time.time() + seconds, **style))
    with peers(folders[2], folders[3]):
        problems = doctor()

    assert codes(problems) == {f"party{party}'s clock": (state, "clock_skew") for party in (2, 3)}
    assert word in problems["party2's clock"].detail


def test_a_broker_that_is_down_is_named_without_its_password(folders, doctor):
    (port,) = free_ports(1)
    folders[1].reconfigure(broker=f"redis://:hunter2@127.0.0.1:{port}/0")
    broker = doctor()["broker"]

    assert (broker.state, broker.code) == ("failed", "no_broker")
    assert str(port) in broker.detail
    assert "hunter2" not in str(broker)


@pytest.mark.parametrize(("free", "found"), [(0, ("failed", "disk_full")), (5 * 10**8, ("warning", "disk_low"))])
def test_a_full_disk_is_named(doctor, monkeypatch, free, found):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))

    assert codes(doctor())["disk"] == found


def test_a_key_that_others_can_read_is_named_with_the_command_that_fixes_it(folders, doctor):
    (key := folders[1].path / "keys/signing.pem").chmod(0o640)

    assert f"chmod 600 {key}`" in doctor()["key files"].hint


def test_a_party_without_peers_or_with_a_damaged_key_is_told_what_to_do(folders, command, tmp_path):
    alone = PartyFolder.create(tmp_path / "alone", "alone", "127.0.0.1", free_ports(4))
    assert "peers add" in command("doctor", "--dir", alone.path, code=1).out

    folders[1].tls_identity.write_text("spoilt")
    assert "is not the certificate on your card" in command("doctor", "--dir", folders[1].path, code=1).out
    command("rotate", "--dir", folders[1].path)
    assert "certificate on your card" not in (out := command("doctor", "--dir", folders[1].path, code=1).out)
    assert "cannot be read" not in out
