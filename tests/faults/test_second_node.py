"""A node that is started on a copy of a party's folder. The nodes share this process, and talk over real sockets."""

import asyncio
import contextlib
import shutil
import signal

import pytest

from tests.api.nodes import deal_into
from tests.faults.stage import put_back, store_files
from tests.system.clusters import Command, agreed_inventory, running
from triplemint.api.cluster import duplicate_detection
from triplemint.api.core.peer_state import PeerState
from triplemint.api.node import Node
from triplemint.common.errors import Conflict
from triplemint.common.party.folder import PartyFolder
from triplemint.local_cluster import LocalCluster, free_ports


@pytest.fixture
def folders(tmp_path):
    folders = LocalCluster.prepare(tmp_path, 3).folders
    deal_into(list(folders.values()), {"random": 4})
    return folders


def copy_of(folder):
    copy = shutil.copytree(folder.path, folder.path.with_name("copy"))
    return PartyFolder(copy).reconfigure(node_peer_port=free_ports(1)[0])


async def start(stack, folder):
    node = Node(folder, lambda tasks: None)
    await stack.enter_async_context(node.running())
    return node


async def connected(*nodes):
    for node in nodes:
        assert await node.context.changes.until(lambda node=node: not node.context.absent, 60)


@pytest.mark.parametrize("party", [1, 3])
async def test_a_second_node_is_refused_and_no_stock_is_voided(folders, party, caplog, monkeypatch):
    monkeypatch.setattr(duplicate_detection, "_START_SECONDS", 60)
    copy = copy_of(folders[party])
    async with contextlib.AsyncExitStack() as stack:
        nodes = [await start(stack, folder) for folder in folders.values()]
        await connected(*nodes)

        with pytest.raises(Conflict, match=rf"another node of party {party} \(party{party}\) is running"):
            await start(stack, copy)

        assert f"refused a second node of party {party}" in caplog.text
        for node in nodes:
            assert (node.context.absent, list(node.stock.totals().values())) == ([], [(4, 0)])


async def test_a_node_that_restarts_before_its_peers_have_missed_it_is_not_refused(folders, monkeypatch):
    monkeypatch.setattr(duplicate_detection, "_START_SECONDS", 0.3)
    async with contextlib.AsyncExitStack() as stack:
        first, second = [await start(stack, folders[party]) for party in (1, 2)]
        first.receive_state(3, PeerState(instance="0" * 32, clock=1))

        third = await start(stack, folders[3])

        await connected(first, second, third)
        assert not third.duplicates.found.is_set()


@pytest.mark.guards("Only this party's own signature proves a second node", "DuplicateDetector._proves", "call verify")
async def test_a_peer_cannot_stop_a_node_with_a_false_proof_or_by_having_it_sign_its_own_id(folders, monkeypatch):
    monkeypatch.setattr(duplicate_detection, "_START_SECONDS", 60)
    liar, victim = (Node(folders[party], lambda tasks: None) for party in (1, 2))
    instance = victim.state_for(1).instance
    victim.receive_state(1, liar.state_for(2).model_copy(update={"newcomer": instance}))
    own_proof = victim.state_for(1).proof
    victim.context.forget(1)
    proof = own_proof or folders[1].signing_key.sign(victim.duplicates._statement(2, instance)).hex()
    monkeypatch.setattr(liar.duplicates, "_proof_against", lambda *_: asyncio.sleep(0, proof))

    async with liar.running(), victim.running():
        assert not victim.duplicates.found.is_set()


def test_every_party_names_the_one_whose_store_went_back_whoever_tells_it(nodes):
    old = store_files(nodes.folders[3])
    nodes.stock("random", 4)
    nodes.crash(3)
    put_back(nodes.folders[3], old)
    nodes.restart(3)

    for sender, receiver in ((1, 3), (3, 1), (1, 2)):
        nodes.tell(sender, receiver)

    incidents = [nodes[party].incidents.latest(1)[0] for party in (1, 2, 3)]
    assert [(each.party, each.reported_by) for each in incidents] == [(3, None), (3, 1), (3, 1)]
    assert "party 1 reports that party 3's store went back in time" in incidents[1].detail


@pytest.mark.soak
def test_a_second_node_that_already_serves_exits_when_a_peer_answers(tmp_path):
    with running(tmp_path, 2, workers=0, stock={"random": 4}) as cluster:
        copy = copy_of(cluster.folders[2]).reconfigure(node_port=free_ports(1)[0])
        peer = cluster.processes[1, "serve"]
        peer.send_signal(signal.SIGSTOP)
        second = Command("serve", "--dir", copy.path)
        try:
            assert any("serves at" in line for line in second.process.stderr)
        finally:
            peer.send_signal(signal.SIGCONT)

        assert "another node of party 2" in second.finish(2).err
        assert agreed_inventory(cluster)["random"]["available"] == 4
