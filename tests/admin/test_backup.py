import contextlib
import functools
import io
import json
import shutil
import sqlite3
import stat
import tarfile

import pytest

from tests.api.nodes import Nodes
from tests.api.test_policy import adopt
from triplemint.admin import backup_encryption
from triplemint.admin.backup import back_up, restore
from triplemint.common.errors import InvalidInput, Unauthorized
from triplemint.common.party.folder import PartyFolder
from triplemint.common.rest.tokens import Tokens
from triplemint.common.storage.database import Database
from triplemint.online.engine.result_store import MIGRATIONS, ResultStore

PASSPHRASE = "correct horse battery"


@pytest.fixture(autouse=True)
def quick_keys(monkeypatch):
    scrypt = backup_encryption.Scrypt
    monkeypatch.setattr(backup_encryption, "Scrypt", lambda salt, **cost: scrypt(salt, **cost | {"n": 2}))
    monkeypatch.setenv("TRIPLEMINT_PASSPHRASE", PASSPHRASE)


@pytest.fixture
def nodes(folders):
    with contextlib.closing(Nodes(folders.values())) as nodes:
        yield nodes


def saved(folder):
    return b"".join(back_up(folder, PASSPHRASE))


def opened(data):
    return b"".join(backup_encryption.decrypt(io.BytesIO(data), PASSPHRASE))


def lose_and_restore(nodes, party, data):
    nodes.crash(party)
    shutil.rmtree(nodes.folders[party].path)
    nodes.folders[party] = restore(io.BytesIO(data), PASSPHRASE, nodes.folders[party].path).folder
    nodes.restart(party)


def test_a_restored_folder_is_the_same_party_and_as_private(folders, command, tmp_path):
    folder = folders[2].rotate().reconfigure(tls_certificate="rest/chain.pem", tls_key="../elsewhere.key")
    (folder.path / "rest").mkdir()
    (folder.path / "rest/chain.pem").write_text("chain")
    command("tokens", "create", "analyst", "--scope", "read", "--dir", folder.path)
    files = {path.relative_to(folder.path): path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}

    assert "elsewhere.key is outside" in command("backup", "--dir", folder.path, tmp_path / "b").err
    command("restore", "--dir", new := tmp_path / "new", tmp_path / "b", "--keep-tokens")

    assert {path.relative_to(new): path.read_bytes() for path in new.rglob("*") if path.is_file()} == files
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "b", *new.rglob("*"))} == {0o600, 0o700}
    assert PartyFolder(new).party == 2
    assert folder.token.encode() not in (tmp_path / "b").read_bytes()


def test_a_restored_party_keeps_its_choice_of_lattice_and_still_withholds_such_stock_for_a_peer(nodes):
    for party in nodes.folders:
        adopt(nodes, party, generator="lattice")

    lose_and_restore(nodes, 2, saved(nodes.folders[2]))
    assert nodes[2].choices.without_lattice() == [1, 3]
    nodes.settle()
    batch, _ = nodes.stock("random", 4, generator="lattice")
    assert (nodes[2].stock.get(batch).generator, nodes.counts()[2]) == ("lattice", (4, 0, 0))

    adopt(nodes, 3, generator="paillier")
    assert (nodes[2].stock.withheld().total(), nodes.counts()[2]) == (4, (0, 0, 0))


def test_no_token_that_was_revoked_or_replaced_after_the_backup_comes_back(folders, command, tmp_path):
    path, own = folders[1].path, folders[1].token
    issued = command("tokens", "create", "ana", "--scope", "jobs,compute", "--dir", path).out.strip()
    command("backup", "--dir", path, tmp_path / "b")
    command("tokens", "revoke", "ana", "--dir", path)
    shutil.rmtree(path)

    said = command("restore", "--dir", path, tmp_path / "b").out

    tokens = Tokens(restored := PartyFolder(path))
    for token in (issued, own):
        with pytest.raises(Unauthorized):
            tokens.scopes(token)
    assert json.loads((path.parent / "cluster.json").read_text())["parties"][0]["token"] == restored.token
    (again,) = (line.split()[1:] for line in said.splitlines() if "tokens create" in line)
    assert again[again.index("--expires") + 1] == f"{90 * 24}h"
    assert tokens.scopes(command(*again).out.strip()) == ["read", "jobs", "compute"]


def test_a_backup_holds_no_stock_even_in_a_table_that_it_does_not_know(nodes):
    nodes.stock("triple", 50)
    db = nodes[1].context.db
    db.execute("CREATE TABLE later AS SELECT sealed FROM chunks")
    (sealed,) = db.execute("SELECT sealed FROM chunks").fetchone()

    plain = opened(saved(nodes.folders[1]))

    assert nodes.folders[1].token.encode() in plain
    assert not any(sealed[start : start + 32] in plain for start in range(0, len(sealed) - 32, 500))


@pytest.mark.parametrize("version", [3, 4])
def test_a_backup_of_records_that_are_not_yet_migrated_has_their_results_and_no_digest_of_inputs(
    folders, tmp_path, version
):
    fields = {"program": "add", "program_digest": "", "state": "succeeded", "created_at": "2026-01-01T00:00:00Z"}
    old = {}
    with contextlib.closing(Database(folders[1], "engine", MIGRATIONS[:version])) as db:
        for name in (f"q{k}" for k in range(30)):
            record = {"computation": {"name": name, **fields}, "fingerprint": "f00d"}
            old[name] = db.seal(json.dumps(record).encode(), "computation", name)
            insert = "INSERT INTO computations (name, active, record, outputs) VALUES (?, FALSE, ?, ?)"
            db.execute(insert, name, old[name], db.seal(b'{"y": 7}', "outputs", name))
        db.execute("INSERT INTO transcripts VALUES ('q0', ?)", db.seal(b"signed", "transcript", "q0"))
        data = saved(folders[1])
        assert dict(db.execute("SELECT name, record FROM computations").fetchall()) == old

    plain = opened(data)
    assert not any(sealed[-48:] in plain for sealed in old.values())
    with contextlib.closing(ResultStore(restore(io.BytesIO(data), PASSPHRASE, tmp_path / "new").folder)) as results:
        assert [results.outputs(record.computation.name) for record in results.page(99, None)] == [{"y": 7}] * 30
        assert results.transcript("q0") == b"signed"


def test_a_backup_never_holds_part_of_a_transaction(folders, tmp_path):
    with contextlib.closing(sqlite3.connect(folders[1].store_path("engine"), isolation_level=None)) as engine:
        engine.executescript("PRAGMA journal_mode = WAL; CREATE TABLE secrets (x); INSERT INTO secrets VALUES (1)")
        engine.executescript("BEGIN; DELETE FROM secrets; INSERT INTO secrets VALUES (2)")
        data = saved(folders[1])

    restored = restore(io.BytesIO(data), PASSPHRASE, tmp_path / "new").folder
    with contextlib.closing(sqlite3.connect(restored.store_path("engine"))) as engine:
        assert engine.execute("SELECT x FROM secrets").fetchall() == [(1,)]


@pytest.mark.parametrize("lost", [[1], [3], [1, 2, 3]])
def test_a_restored_party_spends_no_item_again_and_goes_on_with_new_stock(nodes, lost):
    nodes.stock("triple", 30)
    backups = {party: saved(nodes.folders[party]) for party in lost}
    for turn in range(2):
        assert {r.state for r in nodes.reserve(f"before{turn}", needs={"triple": 10}).values()} == {"reserved"}
        for party in lost:
            lose_and_restore(nodes, party, backups[party])
        nodes.settle()

        assert {counts[:2] for counts in nodes.counts().values()} == {(0, 0)}
        refused = nodes.reserve(f"again{turn}", needs={"triple": 10})
        assert {r.error.code for r in refused.values()} == {"insufficient_stock"}

        _, items = nodes.stock("triple", 30)
        nodes.reserve(f"after{turn}", needs={"triple": 10})
        for party, shares in items.items():
            assert nodes[party].reservations.take(f"after{turn}", "triple", 0) == shares[: len(shares) // 3]


@pytest.mark.parametrize("party", [1, 2])
def test_a_party_restored_from_before_its_first_start_voids_the_others_stock_too(folders, party):
    data = saved(folders[party])
    with contextlib.closing(Nodes(folders.values())) as nodes:
        nodes.stock("triple", 30)
        nodes.reserve("before", needs={"triple": 10})
        lose_and_restore(nodes, party, data)
        nodes.settle()
        assert {counts[:2] for counts in nodes.counts().values()} == {(0, 0)}

        nodes.stock("triple", 5)
        assert {r.state for r in nodes.reserve("after", needs={"triple": 5}).values()} == {"reserved"}


def test_no_job_is_left_waiting_for_a_party_1_that_has_forgotten_it(nodes):
    data = saved(nodes.folders[1])
    job = nodes.order(party=2, count=10, kind="random")
    lose_and_restore(nodes, 1, data)
    nodes.settle()

    assert [nodes[party].jobs.get(job.id).error.code for party in (2, 3)] == ["stock_voided"] * 2


def test_a_backup_that_was_altered_cut_or_reordered_restores_nothing(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(backup_encryption, "CHUNK_BYTES", 1024)
    data, start, size = saved(folders[1]), 36, 1024 + 16
    chunks = [data[k : k + size] for k in range(start, len(data), size)]
    spoilt = [
        ("not a backup", b"", PASSPHRASE),
        ("newer triplemint", data.replace(b"backup 1", b"backup 2", 1), PASSPHRASE),
        ("passphrase is wrong", data, PASSPHRASE + "!"),
        ("damaged", data[:-1] + bytes([data[-1] ^ 1]), PASSPHRASE),
        ("damaged", data + b"x", PASSPHRASE),
        ("cut off", data[: -len(chunks[-1])], PASSPHRASE),
        ("damaged", data[:start] + b"".join([chunks[0], chunks[2], chunks[1], *chunks[3:]]), PASSPHRASE),
    ]
    for complaint, damaged, passphrase in spoilt:
        with pytest.raises(InvalidInput, match=complaint):
            restore(io.BytesIO(damaged), passphrase, tmp_path / "new")
        assert not any((tmp_path / "new").iterdir())
    restore(io.BytesIO(data), PASSPHRASE, tmp_path / "new")


@pytest.mark.parametrize("entry", ["up", "absolute", "link"])
def test_a_backup_cannot_write_outside_its_folder(tmp_path, entry):
    member = tarfile.TarInfo({"up": "../../escaped", "absolute": str(tmp_path / "escaped"), "link": "keys/x"}[entry])
    if entry == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path / "escaped")
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as archive:
        archive.addfile(member)
    sealed = b"".join(backup_encryption.encrypt(io.BytesIO(plain.getvalue()), PASSPHRASE))

    with pytest.raises(InvalidInput, match="more than a party's files"):
        restore(io.BytesIO(sealed), PASSPHRASE, tmp_path / "new")
    assert list(tmp_path.rglob("*")) == [tmp_path / "new"]


def test_nothing_is_overwritten_and_every_backup_needs_a_passphrase(folders, command, tmp_path, monkeypatch):
    backup = functools.partial(command, "backup", "--dir", folders[1].path)
    backup(tmp_path / "b")

    assert "exists" in backup(tmp_path / "b", code=2).err
    assert "not empty" in command("restore", "--dir", folders[2].path, tmp_path / "b", code=2).err
    (tmp_path / "short").write_text("secret\n")
    assert "too short" in backup(tmp_path / "c", "--passphrase-file", tmp_path / "short", code=2).err
    monkeypatch.delenv("TRIPLEMINT_PASSPHRASE")
    assert "no passphrase" in backup(tmp_path / "c", code=2).err
    assert {path.name for path in tmp_path.iterdir()} == {"b", "short", "cluster"}
