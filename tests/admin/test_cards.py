import asyncio
import json
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from tests.common.net.test_mesh import listening
from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.net.mesh import Mesh
from triplemint.common.party.folder import RETIRED_CERTIFICATES, PartyFolder, read_card
from triplemint.common.party.identity import self_signed_certificate


@pytest.mark.parametrize("field", ["certificate", "host", "engine_host", "ports", "serial", "name", "signing_key"])
def test_a_card_that_was_altered_on_its_way_is_refused(folders, tmp_path, field):
    forged = folders[3].card.model_dump() | {"host": "evil.example", "engine_host": "evil.example", "serial": 2**40}
    (tmp_path / "card.json").write_text(json.dumps(folders[2].card.model_dump() | {field: forged[field]}))

    with pytest.raises(InvalidInput, match="altered after its party signed it"):
        read_card(tmp_path / "card.json")


def test_a_later_card_replaces_an_earlier_and_never_the_other_way(folders):
    stale, fingerprint = folders[2].card, folders[1].cluster.id
    fresh = folders[2].rotate(host="moved.example").card

    assert folders[1].add_peers([fresh]).id == fingerprint
    with pytest.raises(Conflict, match="no newer"):
        folders[1].add_peers([stale])
    folders[1].add_peers([fresh])
    assert PartyFolder(folders[1].path).cluster.card(2) == fresh


def test_a_rotation_that_is_refused_changes_nothing(folders, command):
    before = {path: path.read_bytes() for path in folders[1].path.rglob("*") if path.is_file()}

    assert "it has a scheme" in command("rotate", "--dir", folders[1].path, "--host", "https://x/", code=2).err
    assert before == {path: path.read_bytes() for path in folders[1].path.rglob("*") if path.is_file()}


async def all_links_work(meshes):
    return all([await mesh.probe(peer) for mesh in meshes.values() for peer in mesh.peers])


async def test_no_link_is_down_while_running_peers_add_a_new_card_at_different_times(folders):
    meshes = {party: Mesh(folder, "node") for party, folder in folders.items()}
    async with listening(*meshes.values()):
        assert await all_links_work(meshes)
        near, far = await asyncio.gather(meshes[1].link(2, "topic"), meshes[2].link(1, "topic"))
        cards = [folders[party].rotate().rotate().card for party in (1, 2)]
        assert await all_links_work(meshes)
        for party in folders:
            folders[party].add_peers(cards)
            assert await all_links_work(meshes)
        await near.send(b"still open")
        assert await far.recv() == b"still open"


async def test_adding_a_card_shuts_out_whoever_holds_the_earlier_key(folders, monkeypatch):
    meshes = {party: Mesh(folder, "node") for party, folder in folders.items()}
    thief = meshes[2]
    monkeypatch.setattr(thief.pins, "refresh", lambda: None)
    async with listening(*meshes.values()):
        assert await all_links_work(meshes)
        card = folders[2].rotate().card
        for party in (1, 3):
            folders[party].add_peers([card])

        assert not await thief.probe(1)
        assert not await meshes[3].probe(2)
        assert await meshes[3].probe(1)


async def test_a_running_service_keeps_its_cards_if_the_folder_is_damaged(folders):
    meshes = {party: Mesh(folder, "node") for party, folder in folders.items()}
    async with listening(*meshes.values()):
        (folders[1].path / "peers/party2.json").write_text("{")
        (folders[2].path / "peers/party3.json").unlink()

        assert await all_links_work(meshes)


def test_only_the_last_few_keys_are_kept(folders):
    folder, keys = folders[1], []
    for _ in range(RETIRED_CERTIFICATES + 3):
        folder = folder.rotate()
        keys.insert(0, folder.tls_identity.read_text())

    assert [path.read_text() for path in folder.tls_identities()] == keys[: RETIRED_CERTIFICATES + 1]


def test_a_party_cannot_put_another_partys_certificate_or_subject_on_its_card(folders):
    victim, key = folders[3].card, Ed25519PrivateKey.generate()
    lookalike = self_signed_certificate(victim.name, victim.signing_key, key)
    own = x509.load_pem_x509_certificate(folders[2].card.certificate.encode()).public_bytes(Encoding.DER)
    unsigned = ssl.DER_cert_to_PEM_cert(own[:-64] + bytes(64))

    for certificate, complaint in ((victim.certificate, "another"), (lookalike, "another"), (unsigned, "own key")):
        with pytest.raises(ValueError, match=complaint):
            folders[2].card.reissue(folders[2].signing_key, certificate=certificate)
