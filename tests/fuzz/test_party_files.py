"""Cards, invitations, settings, backups and the rest of a party's folder, damaged or forged."""

import base64
import io
import json
import math
import resource
import shutil
import tarfile

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import triplemint as tm
from tests.fuzz.mutation import ODD_NUMBERS, ODD_TEXTS, ODD_VALUES, damaged_bytes, damaged_document, to_text
from triplemint.admin import backup_encryption
from triplemint.admin.backup import back_up, restore
from triplemint.common.errors import InvalidInput, StoreDamaged
from triplemint.common.party.folder import PartyFolder, read_card
from triplemint.common.party.identity import _CardBody
from triplemint.common.party.settings import Settings, read_settings
from triplemint.common.rest.tokens import TokenRequest, Tokens
from triplemint.local_cluster import LocalCluster
from triplemint.online.collections.invitations import PREFIX, Invitation
from triplemint.online.collections.terms import Manifest, Member, Terms

PASSPHRASE = "a long enough passphrase"


@pytest.fixture
def cluster(tmp_path):
    return LocalCluster.prepare(tmp_path / "cluster", 2)


@pytest.fixture
def folder(cluster):
    return cluster.folders[1]


def written(path, data):
    path.write_bytes(data)
    return path


def test_a_card_that_is_accepted_is_the_one_that_was_signed(sweep, folder, tmp_path):
    def read(data):
        assert read_card(written(tmp_path / "card.json", data)) == folder.card

    sweep(400, lambda rng: damaged_document(rng, folder.card.model_dump(mode="json")), read)


def test_cards_whose_owner_signs_a_damaged_certificate(sweep, folder, tmp_path):
    def make(rng):
        der = damaged_bytes(rng, folder.card.certificate_der) if rng.random() < 0.95 else folder.card.certificate_der
        lines = base64.b64encode(der).decode()
        lines = "\n".join(lines[k : k + 64] for k in range(0, len(lines), 64))
        certificate = f"-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n"
        fields = folder.card.model_dump() | {"certificate": certificate}
        signature = folder.signing_key.sign(_CardBody.model_construct(**fields).statement)
        return json.dumps(fields | {"signature": signature.hex()}).encode()

    sweep(400, make, lambda data: read_card(written(tmp_path / "card.json", data)))


def test_invitations(sweep, folder):
    members = [
        Member(name=c.name, key=bytes.fromhex(c.signing_key), url="http://127.0.0.1:1") for c in folder.cluster.cards
    ]
    terms = Terms(dtype={"type": "fixed", "bits": 8, "fraction_bits": 2}, max_rows=3)
    honest = Invitation.issue(
        Manifest(name="lot", terms=terms, members=members, nonce=bytes(32)), 1, 9, folder.signing_key
    )

    def make(rng):
        if rng.random() < 0.2:
            return damaged_bytes(rng, honest.text().encode()).decode(errors="surrogateescape")
        return PREFIX + base64.urlsafe_b64encode(damaged_document(rng, honest.model_dump(mode="json"))).decode()

    def read(text):
        invitation = Invitation.read(text)
        assert (invitation.ticket, invitation.charter.id) == (honest.ticket, honest.charter.id)

    sweep(500, make, read)


def test_settings(sweep, folder, tmp_path):
    honest = (folder.path / "triplemint.toml").read_bytes()
    values = [*map(to_text, ODD_VALUES), "inf", "nan", "-inf", "1979-05-27", "{a = {b = 1}}", "0x" + "f" * 5000]

    def make(rng):
        if rng.random() < 0.3:
            return damaged_bytes(rng, honest)
        return f"{rng.choice(list(Settings.model_fields))} = {rng.choice(values)}\n".encode()

    def read(data):
        settings = read_settings(written(tmp_path / "triplemint.toml", data))
        assert not any("\0" in value for value in settings.model_dump().values() if isinstance(value, str))
        assert math.isfinite(settings.round_timeout)

    sweep(100, make, read)


def test_keys(sweep, folder):
    honest = {name: (folder.path / "keys" / name).read_bytes() for name in ("token", "store.key", "signing.pem")}

    def make(rng):
        name = rng.choice(list(honest))
        return name, damaged_bytes(rng, honest[name]) if rng.random() < 0.9 else honest[name]

    def read(given):
        for name, data in (honest | dict([given])).items():
            written(folder.path / "keys" / name, data)
        damaged = PartyFolder(folder.path)
        assert damaged.token.isascii() and damaged.token.isprintable() and damaged.signing_key
        assert len(damaged.store_key) >= 16

    sweep(40, make, read)


def test_the_file_of_tokens(sweep, folder):
    tokens = Tokens(folder)
    token = tokens.create(TokenRequest(name="ana", scopes=["read"])).token
    honest = json.loads((folder.path / "tokens.json").read_text())

    def read(data):
        written(folder.path / "tokens.json", data)
        assert tokens.scopes(token) == ["read"]

    sweep(300, lambda rng: damaged_document(rng, honest), read, (InvalidInput, StoreDamaged))


def test_the_file_of_a_cluster(sweep, cluster):
    """Connecting sends nothing yet."""
    honest = json.loads(cluster.file.read_text())
    sweep(
        150,
        lambda rng: damaged_document(rng, honest),
        lambda data: tm.connect(written(cluster.file, data), party=1).close(),
    )


@pytest.fixture
def small_files():
    """A restore that runs away fails the test, and does not fill the disk."""
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 << 20, earlier[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


@pytest.mark.usefixtures("small_files")
def test_backups(sweep, folder, tmp_path, monkeypatch):
    """Most inputs are damaged before encryption, as by someone who has the passphrase. The slow scrypt is skipped."""
    monkeypatch.setattr(backup_encryption, "_cipher", lambda passphrase, salt: AESGCM(salt.ljust(32)))
    encrypted = b"".join(back_up(folder, PASSPHRASE))
    plain = b"".join(backup_encryption.decrypt(io.BytesIO(encrypted), PASSPHRASE))
    names = [
        *ODD_TEXTS,
        ".",
        "keys",
        "keys/token/x",
        "../outside",
        str(tmp_path / "outside"),
        "peers/x.json",
        "card.json",
    ]

    def forged(rng):
        result = io.BytesIO()
        with tarfile.open(fileobj=io.BytesIO(plain)) as old, tarfile.open(fileobj=result, mode="w") as new:
            victim = rng.choice(old.getmembers())
            for member in old.getmembers():
                data = old.extractfile(member).read()
                match member is victim and rng.randint(1, 4):
                    case 1:
                        member.name = rng.choice(names).encode(errors="surrogatepass").decode(errors="surrogateescape")
                    case 2:
                        member.type, member.linkname = rng.choice([b"1", b"2", b"3", b"5", b"6", b"S"]), "../outside"
                    case 3:
                        data = damaged_bytes(rng, data)
                    case 4:
                        key = rng.choice(["size", "mtime", "GNU.sparse.size", "GNU.sparse.map", "GNU.sparse.realsize"])
                        member.pax_headers = {key: to_text(rng.choice(ODD_NUMBERS))}
                member.size = len(data)
                new.addfile(member, io.BytesIO(data))
        return result.getvalue()

    def make(rng):
        if rng.random() < 0.1:
            return damaged_bytes(rng, encrypted)
        inside = forged(rng) if rng.random() < 0.7 else damaged_bytes(rng, plain)
        return b"".join(backup_encryption.encrypt(io.BytesIO(inside), PASSPHRASE))

    def read(data):
        shutil.rmtree(tmp_path / "restored", ignore_errors=True)
        try:
            restore(io.BytesIO(data), PASSPHRASE, tmp_path / "restored")
        except InvalidInput:
            assert not any((tmp_path / "restored").glob("*"))
            raise
        finally:
            assert sorted(path.name for path in tmp_path.iterdir()) in (["cluster"], ["cluster", "restored"])

    sweep(40, make, read)
