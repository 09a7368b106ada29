import asyncio
import contextlib
import ssl

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidMessage, InvalidStatus

from triplemint.common.errors import PeerUnreachable, Timeout
from triplemint.common.gathering import Gathering
from triplemint.common.mesh import Mesh
from triplemint.local import LocalCluster


@pytest.fixture
def meshes(tmp_path):
    return {party: Mesh(folder, "engine") for party, folder in LocalCluster.prepare(tmp_path, 3).folders.items()}


@contextlib.asynccontextmanager
async def listening(*meshes):
    async with contextlib.AsyncExitStack() as stack:
        for mesh in meshes:
            await stack.enter_async_context(mesh.listening())
        yield


async def gather(mesh, timeout=60):
    with Gathering(mesh, "topic") as gathering:
        await gathering.complete(timeout)
        async with gathering.channel(timeout=60, backlog=1 << 24) as channel:
            for peer in mesh.peers:
                channel.send(peer, "large", bytes([mesh.party]) * 5_000_000)
            return {peer: set(await channel.receive(peer, "large", 5_000_000)) for peer in mesh.peers}


async def dial(mesh, identity, **headers):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if identity:
        context.load_cert_chain(identity)
    url = f"wss://127.0.0.1:{mesh.folder.settings.engine_peer_port}/topic"
    await (await connect(url, ssl=context, additional_headers=mesh._headers | headers, proxy=None)).close()


async def test_all_parties_can_send_each_other_megabytes_at_once_even_after_one_left_and_came_back(meshes):
    async with listening(*meshes.values()):
        first = asyncio.create_task(gather(meshes[1]))
        with pytest.raises(Timeout, match="party 3 did not join"):
            await gather(meshes[2], timeout=3)

        results = await asyncio.gather(first, gather(meshes[2]), gather(meshes[3]))

    assert results == [{2: {2}, 3: {3}}, {1: {1}, 3: {3}}, {1: {1}, 2: {2}}]


async def test_a_party_that_is_down_is_told_apart_from_one_that_has_not_come(meshes):
    async with listening(meshes[1], meshes[2]):
        with pytest.raises(PeerUnreachable, match=r"^party 3 could not be reached"):
            await gather(meshes[1], timeout=3)


async def test_only_a_pinned_certificate_of_the_same_cluster_and_wire_version_gets_in(meshes, tmp_path):
    stranger = LocalCluster.prepare(tmp_path / "strangers", 2).folders[2].tls_identity
    friend = meshes[2].folder.tls_identity
    async with listening(meshes[1]):
        await dial(meshes[1], friend)
        for identity in (None, stranger, meshes[1].folder.tls_identity):
            with pytest.raises((OSError, InvalidMessage)):
                await dial(meshes[1], identity)
        for header in ("Triplemint-Wire", "Triplemint-Cluster", "Triplemint-Service"):
            with pytest.raises(InvalidStatus, match="409"):
                await dial(meshes[1], friend, **{header: "other"})


async def test_a_party_that_listens_at_anothers_address_is_not_taken_for_it(meshes):
    port = meshes[1].folder.settings.engine_peer_port
    impostor = Mesh(meshes[2].folder.reconfigure(engine_peer_port=port), "engine")
    async with listening(impostor):
        assert not await meshes[3].probe(1)
    async with listening(meshes[1]):
        assert await meshes[3].probe(1)
