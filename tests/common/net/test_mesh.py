import asyncio
import contextlib
import ssl

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError, InvalidMessage, InvalidStatus

from triplemint.api.node import Node
from triplemint.api.rest.schemas import describe_job, describe_status
from triplemint.common.errors import CheckFailed, PeerUnreachable, Timeout
from triplemint.common.net import mesh as meshing
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.local_cluster import LocalCluster
from triplemint.offline.plan import JobSpec
from triplemint.offline.registry import plan_job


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
    with Rendezvous(mesh, "topic") as rendezvous:
        await rendezvous.complete(timeout)
        async with rendezvous.channel(timeout=60, backlog=1 << 24) as channel:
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
    outsider = LocalCluster.prepare(tmp_path / "outsiders", 2).folders[2].tls_identity
    friend = meshes[2].folder.tls_identity
    async with listening(meshes[1]):
        await dial(meshes[1], friend)
        for identity in (None, outsider, meshes[1].folder.tls_identity):
            with pytest.raises((OSError, InvalidMessage)):
                await dial(meshes[1], identity)
        for header in ("Triplemint-Wire", "Triplemint-Cluster", "Triplemint-Service"):
            with pytest.raises(InvalidStatus, match="409"):
                await dial(meshes[1], friend, **{header: "other"})


@pytest.mark.parametrize(("party", "peer"), [(1, 2), (2, 1)])
async def test_a_peer_on_another_wire_version_is_named_as_that_until_it_has_upgraded(tmp_path, party, peer):
    meshes = {party: Mesh(folder, "engine") for party, folder in LocalCluster.prepare(tmp_path, 2).folders.items()}
    meshes[peer]._headers["Triplemint-Wire"] = "1"
    async with listening(*meshes.values()):
        await meshes[party].probe(peer)
        with pytest.raises(PeerUnreachable, match=f"^party {peer} speaks wire version 1, .* must upgrade"):
            await gather(meshes[party], timeout=0.2)

        meshes[peer]._headers["Triplemint-Wire"] = meshing.WIRE_VERSION
        assert await meshes[peer].probe(party)
        assert meshes[party].incompatibility(peer) is None


async def test_a_nodes_status_and_jobs_name_a_peers_other_wire_version(tmp_path):
    first, second = LocalCluster.prepare(tmp_path, 2, accept_timeout=0.001).folders.values()
    node, older = Node(first, lambda tasks: None), Mesh(second, "node")
    older._headers["Triplemint-Wire"] = "1"
    async with listening(older), node.running():
        await node.mesh.probe(2)
        job = node.jobs.create(spec := JobSpec(count=1, kind="random"), plan_job(spec, 2))
        assert "party 2 speaks wire version 1" in describe_job(node, job).waiting
        assert await node.context.changes.until(lambda: not node.jobs.active, 60)

        for text in (describe_status(node).peers[0].problem, node.jobs.get(job.id).error.detail):
            assert text.startswith("party 2 speaks wire version 1")


async def test_a_party_that_listens_at_anothers_address_is_not_taken_for_it(meshes):
    port = meshes[1].folder.settings.engine_peer_port
    impostor = Mesh(meshes[2].folder.reconfigure(engine_peer_port=port), "engine")
    async with listening(impostor):
        assert not await meshes[3].probe(1)
    async with listening(meshes[1]):
        assert await meshes[3].probe(1)


@pytest.mark.parametrize("location", ["wss://127.0.0.1:{port}/elsewhere", "wss://[malformed"])
async def test_a_peers_redirect_is_not_followed(meshes, location):
    visits = []

    def redirect(connection, request):
        response = connection.respond(302, "")
        response.headers["Location"] = location.format(port=elsewhere.sockets[0].getsockname()[1])
        return response

    meshes[1]._check_handshake = redirect
    elsewhere = await asyncio.start_server(lambda _, writer: visits.append(writer.close()), "127.0.0.1", 0)
    async with elsewhere, listening(meshes[1]):
        with pytest.raises(InvalidStatus, match="302"):
            await meshes[2].dial(1, "topic")
    assert not visits


@pytest.mark.parametrize("pinger", [0, 1])
async def test_a_peer_that_pings_is_cut_off_since_its_pongs_could_pile_up(meshes, pinger):
    async with listening(*meshes.values()):
        ends = await asyncio.gather(meshes[1].link(2, "topic"), meshes[2].link(1, "topic"))
        await ends[pinger].ping()

        with pytest.raises(ConnectionClosedError):
            await asyncio.wait_for(ends[1 - pinger].recv(), 30)


@contextlib.asynccontextmanager
async def raw_peers(meshes, topic):
    """Yield party 1's rendezvous, and the links of parties 2 and 3, which read nothing unless the test does."""
    with Rendezvous(meshes[1], topic) as rendezvous:
        _, *ends = await asyncio.gather(rendezvous.complete(60), *(meshes[j].link(1, topic) for j in (2, 3)))
        yield rendezvous, ends


async def test_shares_for_a_peer_that_does_not_read_are_kept_until_it_does_but_not_without_limit(meshes, monkeypatch):
    monkeypatch.setattr(meshing, "MAX_UNDELIVERED_BYTES_PER_PEER", 40 << 20)
    monkeypatch.setattr("triplemint.common.net.rendezvous._LINGER_SECONDS", 0.01)
    ends = []
    async with listening(*meshes.values()):
        for topic in "abc":
            async with (
                raw_peers(meshes, topic) as (rendezvous, (end, _)),
                rendezvous.channel(timeout=1, backlog=1) as channel,
            ):
                rendezvous.linger = 600
                channel.send(2, "open", bytes(40 << 20))
                ends.append(end)

        async def received(end):
            size = 0
            with contextlib.suppress(ConnectionClosedError):
                async for frame in end:
                    size += len(frame)
            return size

        assert [await received(end) > 40 << 20 for end in ends] == [False, True, True]


async def test_a_flood_is_not_read_to_its_end(meshes):
    async with listening(*meshes.values()), raw_peers(meshes, "topic") as (rendezvous, (flooder, _)):
        link = rendezvous.streams[2]
        async with rendezvous.channel(timeout=60, backlog=1000) as channel:
            for _ in range(100):
                await flooder.send(bytes(100))
            assert isinstance(await channel.failure(), CheckFailed)
            await asyncio.sleep(0.1)
            assert await asyncio.wait_for(link.recv(), 30) == bytes(100)
