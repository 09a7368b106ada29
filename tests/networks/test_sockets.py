"""Peers and nodes that are silent, dead or impostors, on real sockets and the services' own event loop."""

import asyncio
import contextlib
import functools
import math
import socket
import threading
from types import SimpleNamespace

import httpx
import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import InvalidStatus

import triplemint as tm
from tests.common.net.test_mesh import listening
from tests.networks.silent_servers import STAGES, mute
from triplemint.api.cluster import state_sync
from triplemint.api.core.peer_state import PeerState
from triplemint.client import session
from triplemint.common.errors import PeerUnreachable, Timeout, Unavailable
from triplemint.common.net import resumable
from triplemint.common.net.mesh import HUNG_UP, Mesh, ResumeRequest
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.net.websocket import MAX_HANDSHAKE_BYTES, close_in_time
from triplemint.common.rest import client as calls
from triplemint.common.runtime import event_loop
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.offline.worker_messages import LEASE_PATH
from triplemint.workers import presence
from triplemint.workers.attempt import work
from triplemint.workers.node_address import NodeAddress


def on_uvloop(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        event_loop.run(asyncio.wait_for(test(*arguments, **options), 120))

    return run


@pytest.fixture
def meshes(tmp_path):
    return {party: Mesh(folder, "engine") for party, folder in LocalCluster.prepare(tmp_path, 3).folders.items()}


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def channels(meshes, timeout=3600):
    """Yield each party's channel and its streams."""
    async with contextlib.AsyncExitStack() as stack:
        rendezvous_of = {party: stack.enter_context(Rendezvous(mesh, "topic")) for party, mesh in meshes.items()}
        await asyncio.gather(*(rendezvous.complete(60) for rendezvous in rendezvous_of.values()))
        streams = {party: rendezvous.streams for party, rendezvous in rendezvous_of.items()}
        opened = {
            party: await stack.enter_async_context(rendezvous.channel(timeout=3600, backlog=1 << 26))
            for party, rendezvous in rendezvous_of.items()
        }
        for channel in opened.values():
            channel.timeout = timeout
        yield opened, streams


def kill(mesh):
    """End the mesh's streams, as the death of its process would."""
    for known in list(mesh.streams.values()):
        known.end()


@on_uvloop
async def test_large_messages_cross_links_that_are_cut_from_either_end(meshes):
    async with listening(*meshes.values()), channels(meshes) as (ends, streams):
        for cutter, other in [(1, 2), (2, 1)] * 2:
            for sender, receiver in ((1, 2), (2, 1)):
                ends[sender].send(receiver, "large", bytes([sender, cutter]) * 1_500_000)
            streams[cutter][other]._link.transport.abort()
            for sender, receiver in ((1, 2), (2, 1)):
                assert await ends[receiver].receive(sender, "large", 3_000_000) == bytes([sender, cutter]) * 1_500_000
        assert streams[2][1]._link_number > 4


@pytest.mark.parametrize("victim", [1, 3])
@on_uvloop
async def test_a_restarted_peer_cannot_resume_the_streams_of_its_earlier_process(meshes, victim):
    async with listening(*meshes.values()), channels(meshes, math.inf) as (ends, _):
        kill(meshes[victim])
        with Rendezvous(meshes[victim], "topic") as again:
            meeting = asyncio.create_task(again.complete(60))
            with pytest.raises(PeerUnreachable, match=f"connection to party {victim} was lost"):
                await ends[2].receive(victim, "open", 1)
            assert 2 in again.waiting_for
            meeting.cancel()


@pytest.mark.parametrize("victim", [1, 3])
@on_uvloop
async def test_a_peer_whose_port_is_closed_is_reported_long_before_the_timeout(meshes, victim, monkeypatch):
    monkeypatch.setattr(resumable, "SUSPECT_SECONDS", 0.1)
    async with listening(*(meshes[party] for party in meshes if party != victim)), contextlib.AsyncExitStack() as port:
        await port.enter_async_context(meshes[victim].listening())
        async with channels(meshes) as (ends, _):
            await port.aclose()
            with pytest.raises(PeerUnreachable, match=f"connection to party {victim} was lost"):
                await ends[2].receive(victim, "open", 1)


@pytest.mark.parametrize(("sender", "receiver"), [(1, 2), (2, 1)])
@on_uvloop
async def test_a_party_that_has_finished_keeps_redialling_a_peer_that_waits_without_a_deadline(
    meshes, sender, receiver, monkeypatch
):
    async def refused(*arguments):
        raise ConnectionRefusedError

    monkeypatch.setattr(resumable, "SUSPECT_SECONDS", 0.05)
    async with listening(*meshes.values()):
        with (
            Rendezvous(meshes[1], "t") as first,
            Rendezvous(meshes[2], "t") as second,
            Rendezvous(meshes[3], "t") as third,
        ):
            rendezvous_of = {1: first, 2: second, 3: third}
            await asyncio.gather(*(rendezvous.complete(60) for rendezvous in rendezvous_of.values()))
            ends = rendezvous_of[sender].streams[receiver], rendezvous_of[receiver].streams[sender]
            async with rendezvous_of[receiver].channel(timeout=3600, backlog=1000) as waiting:
                async with rendezvous_of[sender].channel(timeout=3600, backlog=1000) as finishing:
                    waiting.timeout = finishing.timeout = math.inf
                    meshes[1].dial = meshes[2].dial = refused
                    ends[0]._link.transport.abort()
                    finishing.send(receiver, "open", b"x")
                await until(lambda: all(end.peer_suspected for end in ends))

                del meshes[1].dial, meshes[2].dial
                assert await waiting.receive(sender, "open", 1) == b"x"


@on_uvloop
async def test_a_resume_request_is_valid_for_one_peer_and_topic_and_an_old_one_breaks_nothing(meshes):
    async with listening(*meshes.values()), channels(meshes) as (_, streams):
        own, link = streams[2][1], streams[1][2]._link
        for party, topic in ((3, "topic"), (2, "other")):
            with pytest.raises(InvalidStatus, match="410"):
                await meshes[party].dial(1, topic, ResumeRequest(own._token, 99, 0, True))
        with pytest.raises(InvalidStatus, match="400"):
            await meshes[2].dial(1, "topic", ResumeRequest("short", 99, 0, True))

        await (await meshes[2].dial(1, "topic", ResumeRequest(own._token, own._link_number, 0, True))).wait_closed()
        await (await meshes[1].dial(2, "topic", ResumeRequest(own._token, own._link_number - 1, 0, True))).wait_closed()
        assert streams[1][2]._link is link and own.connected


@pytest.mark.parametrize("stage", STAGES)
@on_uvloop
async def test_a_peer_that_accepts_and_never_answers_is_named_and_is_dialled_again(meshes, stage, monkeypatch):
    monkeypatch.setattr(resumable, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr("triplemint.common.net.mesh.HELLO_SECONDS", 0.3)
    meshes[2]._options["open_timeout"] = 0.3 if stage != "websocket" else 30
    address = meshes[1].pins.card(1).endpoint("engine")
    with mute(address, stage, meshes[1].pins.server_context()) as held:
        with Rendezvous(meshes[2], "topic") as rendezvous, pytest.raises((PeerUnreachable, Timeout)) as raised:
            await rendezvous.complete(1)
        assert raised.value.party in (1, 3) and 1 in rendezvous.waiting_for

        for seek in (lambda: Rendezvous(meshes[2], "topic").complete(100), lambda: meshes[2].link(1, "peer-state")):
            earlier, seeking = len(held), asyncio.create_task(seek())
            await until(lambda earlier=earlier: len(held) >= earlier + 3)
            seeking.cancel()
            kill(meshes[2])


@on_uvloop
async def test_the_loop_logs_every_error_but_its_own_write_to_a_socket_that_it_has_closed(caplog):
    running = asyncio.get_running_loop()
    near, far = socket.socketpair()
    with far:
        transport, _ = await running.connect_accepted_socket(asyncio.Protocol, near)
        transport.abort()
        await until(lambda: near.fileno() < 0)
    with pytest.raises(RuntimeError) as closed:
        transport.write(b"late")

    for problem in (closed.value, RuntimeError("another")):
        running.call_exception_handler({"message": "Fatal error on SSL protocol", "exception": problem})
    assert [str(record.exc_info[1]) for record in caplog.records] == ["another"]


@on_uvloop
async def test_a_long_handshake_is_cut_off(meshes):
    async with listening(meshes[1]):
        with pytest.raises(HUNG_UP):
            await meshes[2].dial(1, "x" * MAX_HANDSHAKE_BYTES)


@on_uvloop
async def test_a_state_message_that_trickles_in_is_received_and_silence_ends_the_link(meshes, monkeypatch):
    monkeypatch.setattr(state_sync, "SILENCE_SECONDS", 0.05)
    heard, forgotten, state = [], [], PeerState(worker_slots=7)
    context = SimpleNamespace(changes=ChangeNotifier(), forget=forgotten.append)
    link = meshes[1].link
    pieces = list(state.model_dump_json(exclude_defaults=True).encode())

    async def slow_link(*arguments):
        """One byte comes in each wait."""
        slow = await link(*arguments)
        slow.data_received(bytes([0x81, 0x80 | len(pieces), 0, 0, 0, 0]))
        recv = slow.recv
        slow.recv = lambda: (pieces and slow.data_received(bytes([pieces.pop(0)]))) or recv()
        return slow

    meshes[1].link = slow_link
    async with listening(meshes[1]):
        context.mesh = meshes[1]
        keeping = state_sync.sync_with_peer(context, 2, lambda _: PeerState(), lambda _, state: heard.append(state))
        keeping = asyncio.create_task(keeping)
        end = await meshes[2].link(1, "peer-state")
        await until(lambda: forgotten)
        keeping.cancel()
        await close_in_time(end)
    assert heard == [state]


@on_uvloop
async def test_a_worker_leaves_a_node_that_has_stopped_answering(monkeypatch):
    monkeypatch.setattr(presence, "SILENCE_SECONDS", 0.2)
    waiting = asyncio.Event()

    async def node(link):
        if link.request.path.startswith(f"{LEASE_PATH}?"):
            waiting.set()
        await link.wait_closed()

    async with serve(node, "127.0.0.1", 0) as server:
        node_address = NodeAddress(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "token", None, "auto")
        standing = presence.Presence(node_address, 1, lambda: None)
        working = asyncio.create_task(work(node_address, threading.Event(), lambda: standing.silences))
        await waiting.wait()
        keeping = asyncio.create_task(standing._stay_connected())
        await working
        keeping.cancel()
    assert standing.silences


@on_uvloop
async def test_closing_does_not_wait_for_a_peer_that_reads_nothing(meshes):
    async with listening(meshes[1]):
        link = await meshes[2].dial(1, "topic")
        link.close_timeout = 0.05
        for _ in range(100):
            link.write(bytes(1 << 18))
        assert link.paused
        await close_in_time(link)
        await link.wait_closed()
        (await meshes[1].claim(2, "topic"))[0].cut()


@pytest.mark.parametrize("service", ["node", "engine"])
def test_a_client_gives_up_on_a_service_that_never_answers(meshes, service, monkeypatch):
    monkeypatch.setattr(calls, "ANSWER_SECONDS", 0.2)
    settings = meshes[1].folder.settings
    with (
        mute(("127.0.0.1", settings.api_port(service)), "tcp"),
        tm.connect(url=settings.url("node"), engine_url=settings.url("engine"), token="token") as client,
        pytest.raises(Unavailable, match=f"{service} at .* does not answer"),
    ):
        client.inventory() if service == "node" else client.follow("name")


@pytest.mark.parametrize("size", [1, 1_000_000])
def test_a_sessions_client_gives_up_on_an_engine_that_never_answers(meshes, size, monkeypatch):
    monkeypatch.setattr(session, "ANSWER_SECONDS", 0.5)
    settings = meshes[1].folder.settings
    with (
        mute(("127.0.0.1", settings.engine_port), "websocket"),
        httpx.Client(base_url=settings.url("engine"), headers={"Authorization": "Bearer token"}) as engine,
        session.dial(engine, "name", None) as line,
        pytest.raises(Unavailable, match="connection to this party's engine was lost"),
    ):
        line.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        session.Session(line, 1, 3, StockSpec())._ask({"op": "x" * size})
