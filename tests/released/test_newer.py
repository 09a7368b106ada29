"""A file of any kind that declares a newer format is refused for that reason, and is left unchanged."""

import base64
import contextlib
import io
import json
import re
import sqlite3

import pytest

import triplemint as tm
from tests.released.make import PASSPHRASE
from tests.released.sets import CLUSTERS, TRANSCRIPTS, read, unpack
from triplemint.admin import backup
from triplemint.api.core import migrations
from triplemint.common.party.folder import PartyFolder
from triplemint.common.rest.tokens import TokenRequest, Tokens
from triplemint.common.storage.database import Database
from triplemint.local_cluster import LocalCluster
from triplemint.online.collections import store as collections
from triplemint.online.collections.invitations import PREFIX
from triplemint.online.engine import result_store
from triplemint.online.proposals import store as proposals

FIXTURES = CLUSTERS[0]
STORES = {"node": migrations.MIGRATIONS, "engine": result_store.MIGRATIONS, "collections": collections.MIGRATIONS}
# Backups leave proposals.db out.
ALL_STORES = STORES | {"proposals": proposals.MIGRATIONS}


@pytest.fixture
def party(tmp_path):
    return unpack(FIXTURES, tmp_path) / "party1"


@pytest.fixture(autouse=True)
def nothing_is_sent(monkeypatch):
    """The invitation names ports that are not this test's."""
    monkeypatch.setattr("triplemint.client.contributor._PartyClients", None)


@contextlib.contextmanager
def refused_as_newer(path):
    def contents():
        """Locks, marks and SQLite's own files may appear, empty or unread."""
        files = (file for file in path.rglob("*") if file.is_file())
        return {file: file.read_bytes() for file in files if not file.name.endswith((".lock", ".mark", "-shm", "-wal"))}

    before = contents()
    with pytest.raises(tm.TriplemintError, match=r"newer triplemint|knows formats up to") as caught:
        yield
    assert caught.value.hint == "upgrade triplemint."
    assert contents() == before


def later(text):
    document = json.loads(text)
    return json.dumps(document | {"version": document["version"] + 1, "more": "that it has"})


def set_format(store, version):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.execute(f"PRAGMA user_version = {version}")


@pytest.mark.parametrize("store", ALL_STORES)
def test_a_store(party, store):
    # The release had no such store.
    proposals.ProposalStore(PartyFolder(party)).close()
    set_format(party / f"{store}.db", len(ALL_STORES[store]) + 1)
    with refused_as_newer(party):
        Database(PartyFolder(party), store, ALL_STORES[store])


def test_the_settings_which_give_the_format_of_the_folder_and_its_keys(party):
    settings = party / "triplemint.toml"
    settings.write_text(re.sub("(?m)^settings_version = 1", "settings_version = 2\nmore = 1", settings.read_text()))
    with refused_as_newer(party):
        PartyFolder(party)


@pytest.mark.parametrize("file", ["card.json", "peers/party2.json"])
def test_a_card(party, file):
    (party / file).write_text(later((party / file).read_text()))
    with refused_as_newer(party):
        PartyFolder(party).add_peers([PartyFolder(party.parent / "party2").card])


def test_the_tokens(party):
    (party / "tokens.json").write_text(later((party / "tokens.json").read_text()))
    with refused_as_newer(party):
        Tokens(PartyFolder(party)).create(TokenRequest(name="another", scopes=["read"]))


def test_the_cluster_file(party):
    (file := party.parent / "cluster.json").write_text(later(file.read_text()))
    with refused_as_newer(party.parent):
        tm.connect(file, party=1)
    with refused_as_newer(party.parent):
        LocalCluster.prepare(party.parent, 4)


def test_a_backup(tmp_path):
    data = (FIXTURES / "party2.backup").read_bytes().replace(b"backup 1\n", b"backup 2\n", 1)
    with refused_as_newer(tmp_path):
        backup.restore(io.BytesIO(data), PASSPHRASE, tmp_path / "restored")


@pytest.mark.parametrize("store", STORES)
def test_a_store_is_neither_backed_up_in_part_nor_restored(party, store, monkeypatch):
    set_format(party / f"{store}.db", version := len(STORES[store]) + 1)
    with refused_as_newer(party):
        list(backup.back_up(PartyFolder(party), PASSPHRASE))
    with monkeypatch.context() as upgraded:
        upgraded.setitem(backup._FORMATS, store, version)
        upgraded.setattr(result_store, "holds_input_digests", lambda _: False)
        data = b"".join(backup.back_up(PartyFolder(party), PASSPHRASE))
    with refused_as_newer(party.parent):
        backup.restore(io.BytesIO(data), PASSPHRASE, party.parent / "restored")


def test_a_program(tmp_path):
    with refused_as_newer(tmp_path):
        tm.Program.from_json(json.loads(later(json.dumps(read(FIXTURES, "program")))), 4)


def test_an_invitation(tmp_path):
    text = (FIXTURES / "invitation.txt").read_text().strip().removeprefix(PREFIX)
    inside = base64.urlsafe_b64encode(later(base64.urlsafe_b64decode(text + "==")).encode()).decode()
    for invitation in (f"tminv2_{text}", PREFIX + inside):
        with refused_as_newer(tmp_path):
            tm.submit(invitation, 1, fingerprint=read(FIXTURES, "facts")["fingerprint"])


@pytest.mark.parametrize("file", ["receipt.json", "receipt.json.private"])
def test_a_receipt(tmp_path, file):
    (tmp_path / file).write_text(later(later((FIXTURES / "receipt.json").read_text())))
    fingerprint = read(FIXTURES, "facts")["fingerprint"]
    with refused_as_newer(tmp_path):
        tm.submit(FIXTURES / "invitation.txt", 1, fingerprint=fingerprint, receipt=tmp_path / "receipt.json")


def test_a_transcript(tmp_path):
    data = (TRANSCRIPTS[0] / "run.transcript").read_bytes()
    (tmp_path / "run").write_bytes(data.replace(b"transcript 1\n", b"transcript 3\n", 1))
    with refused_as_newer(tmp_path):
        tm.audit(tmp_path / "run")


@pytest.mark.parametrize("store", ALL_STORES)
def test_the_page_on_formats_gives_that_of_each_store(store):
    assert (
        f"| `{store}.db` | {len(ALL_STORES[store])} |"
        in (FIXTURES.parents[2] / "docs/reference/file-versions.md").read_text()
    )
