"""What `submit` checks before it sends anything. The parties' names do not resolve; a proxy on loopback stands in."""

import http.server
import os
import threading
import time

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import triplemint as tm
from tests.admin.conftest import command  # noqa: F401
from triplemint.local_cluster import free_ports
from triplemint.online.collections.invitations import Invitation
from triplemint.online.collections.terms import Manifest, Member, Terms

ELSEWHERE = "http://mpc.invalid"


@pytest.fixture
def proxy(monkeypatch):
    """It notes what is asked for, and answers 404."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.asked.append(self.path)
            self.send_error(404)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HTTP_PROXY", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def invite(*urls):
    key = Ed25519PrivateKey.generate()
    members = [Member(name=f"p{k}", key=key.public_key().public_bytes_raw(), url=url) for k, url in enumerate(urls)]
    manifest = Manifest(name="bids", terms=Terms(dtype={"type": "bit"}, max_rows=1), members=members, nonce=bytes(32))
    return Invitation.issue(manifest, 0, int(time.time()) + 600, key)


def assert_sent(invitation, **options):
    with pytest.raises(tm.TriplemintError, match="status 404"):
        tm.submit(invitation.text(), 1, **options)


def test_nothing_is_sent_without_a_fingerprint_unless_every_party_is_on_loopback(proxy):
    invitation = invite(proxy.url, ELSEWHERE)
    with pytest.raises(tm.InvalidInput) as refusal:
        tm.submit(invitation.text(), 1)
    assert refusal.value.code == "fingerprint_required"
    for fingerprint, complaint in (("", "not a fingerprint"), ("0" * 64, "another cluster")):
        with pytest.raises(tm.InvalidInput, match=complaint):
            tm.submit(invitation.text(), 1, fingerprint=fingerprint, trust_invitation=True)
    assert not proxy.asked

    assert_sent(invitation, fingerprint=invitation.fingerprint.hex())
    assert_sent(invitation, trust_invitation=True)
    assert_sent(invite(proxy.url, proxy.url))


def test_the_command_refuses_before_it_reads_the_value_and_offers_no_fingerprint_to_copy(proxy, command, tmp_path):  # noqa: F811
    invitation = invite(ELSEWHERE, ELSEWHERE)
    words = ("submit", invitation.text(), "--receipt", tmp_path / "receipt.json")
    said = command(*words, code=2).err
    assert "--trust-invitation" in said and invitation.fingerprint.hex() not in said and not proxy.asked
    assert "status 404" in command(*words, "--value", 1, "--trust-invitation", code=1).err


@pytest.mark.parametrize("value", ["http://u:hunter2@127.0.0.1:port", "ftp://u:hunter2@127.0.0.1"])
def test_a_proxy_variable_that_is_wrong_is_named_without_its_value(proxy, monkeypatch, value):
    monkeypatch.setenv("HTTP_PROXY", value)
    with pytest.raises(tm.InvalidInput, match="HTTP_PROXY") as refusal:
        tm.submit(invite(ELSEWHERE, ELSEWHERE).text(), 1, trust_invitation=True)
    assert refusal.value.code == "invalid_input" and "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("NO_PROXY", "localhost,[::1],fd00::/8"), ("ALL_PROXY", "socks://127.0.0.1:1"), ("HTTPS_PROXY", ":x")],
)
def test_a_proxy_variable_that_does_not_apply_does_no_harm(proxy, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert_sent(invite(ELSEWHERE, ELSEWHERE), trust_invitation=True)
    assert proxy.asked[0] == f"{ELSEWHERE}/contribute/v1/hello"


def test_a_proxy_that_does_not_answer_is_named(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(tm.PeerUnreachable, match="through the proxy in HTTP_PROXY"):
        tm.submit(invite(ELSEWHERE, ELSEWHERE).text(), 1, trust_invitation=True, timeout=0.04)
