"""Hosts that cannot be reached are refused, and those that can are reached."""

import asyncio
import socket

import pytest

from tests.common.net.test_mesh import gather, listening
from triplemint.common.errors import InvalidInput
from triplemint.common.net.mesh import Mesh
from triplemint.common.party.folder import PartyFolder
from triplemint.local_cluster import LocalCluster, free_ports

UNUSABLE = {
    "acme:8102": "port",
    "[::1]:80": "port",
    "[::1]": "brackets",
    "wss://a": "scheme",
    "a..b": "neither",
}


@pytest.mark.parametrize(("host", "cause"), UNUSABLE.items())
def test_a_host_that_cannot_be_dialled_is_refused_wherever_it_is_given(tmp_path, host, cause):
    for hosts in ((host, None), ("acme.example", host)):
        with pytest.raises(InvalidInput, match=cause):
            PartyFolder.create(tmp_path / "acme", "acme", hosts[0], range(1, 5), hosts[1])
    folder = PartyFolder.create(tmp_path / "acme", "acme", "acme.example", range(1, 5))
    with pytest.raises(InvalidInput, match=cause):
        folder.rotate(host=host)
    with pytest.raises(InvalidInput, match=f"api_name: .*{cause}"):
        folder.reconfigure(api_name=host)


async def test_a_stored_card_with_a_port_in_its_host_is_reported_and_a_new_card_mends_the_link(tmp_path, caplog):
    caplog.set_level("INFO")
    first, second = LocalCluster.prepare(tmp_path, 2).folders.values()
    card = first.card.reissue(first.signing_key, host="127.0.0.1:8102")
    with pytest.raises(InvalidInput, match=r"on party1's card .* has a port.*rotate --host"):
        second.add_peers([card])
    for path in (first.path / "card.json", second.path / "peers/party1.json"):
        path.write_text(card.model_dump_json())
    meshes = [Mesh(PartyFolder(folder.path), "node") for folder in (first, second)]

    async with listening(*meshes):
        assert not await meshes[1].probe(1)
        assert "the host on its card cannot be used: it has a port" in caplog.text
        second.add_peers([PartyFolder(first.path).rotate(host="127.0.0.1").card])
        assert await meshes[1].probe(1)


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
async def test_by_default_parties_are_reached_over_ipv6_and_over_ipv4(tmp_path, monkeypatch):
    bound, create_server = [], socket.create_server

    def on_loopback(address, **options):
        """Bind the loopback addresses that the wildcard would have covered."""
        bound.append((address[0], options.get("dualstack_ipv6")))
        return create_server((next(loopbacks), address[1]), **options)

    ports, loopbacks = free_ports(12), iter(["::1", "::ffff:127.0.0.1", "::1"])
    folders = [
        PartyFolder.create(tmp_path / f"p{k}", f"p{k}", host, ports[4 * k : 4 * k + 4])
        for k, host in enumerate(["::1", "127.0.0.1", "::1"])
    ]
    for folder in folders:
        folder.add_peers([other.card for other in folders])
    meshes = [Mesh(folder, "engine") for folder in folders]
    monkeypatch.setattr(socket, "create_server", on_loopback)

    async with listening(*meshes):
        assert (await asyncio.gather(*map(gather, meshes)))[0] == {2: {2}, 3: {3}}
    assert bound == [("::", True)] * 3
