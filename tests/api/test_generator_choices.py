"""Lattice stock is made and spent only while every party has chosen that generator."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from tests.api.nodes import Nodes
from tests.api.test_policy import adopt
from tests.api.test_reservations import everywhere, lie_about_decisions
from tests.api.test_scheduling import RULE, check_refills, next_job, while_connected
from triplemint.api.core import generator_choices
from triplemint.api.core.context import new_id
from triplemint.api.core.migrations import MIGRATIONS
from triplemint.api.core.peer_state import Proposal, Range
from triplemint.api.inventory.discards import DiscardRequest
from triplemint.api.orders import JobOrder, TopUp
from triplemint.api.rest.schemas import describe_inventory, describe_job, describe_status
from triplemint.common.errors import Conflict, Refused, StoreDamaged
from triplemint.common.stock import ReservationRequest
from triplemint.common.storage.checksums import checksum
from triplemint.common.storage.database import Database, DiskFull
from triplemint.local_cluster import WEAK_POLICY, LocalCluster
from triplemint.offline.registry import plan_job

LATTICE = {"kind": "random", "generator": "lattice"}


@pytest.fixture
def nodes(tmp_path):
    """Three parties that have all chosen lattice, and have not heard from each other yet."""
    folders = LocalCluster.prepare(tmp_path, 3, generator="lattice", **WEAK_POLICY).folders
    with contextlib.closing(Nodes(folders.values())) as nodes:
        yield nodes


async def order(nodes, key=None, **fields):
    """Place an order at party 1, as its route does."""
    (job,) = await while_connected(nodes, nodes[1].orders.order(JobOrder(count=5, **fields).spec, key))
    return job


def levels(nodes):
    """Return the (available, withheld) items of the only pool, at each node."""
    pools = {party: describe_inventory(node).pools for party, node in nodes.nodes.items()}
    return {party: (pool.available, pool.withheld) for party, (pool,) in pools.items()}


def claim_lattice(nodes, party):
    """Let the other nodes act as if `party` had chosen lattice, as cheaters would."""
    nodes.lies[party] = lambda receiver, state: state.model_copy(update={"generator": "lattice"})
    nodes.settle()


async def test_a_job_defaults_to_lattice_only_if_all_have_chosen_it_and_the_order_allows_it(nodes):
    nodes.settle()
    job = await order(nodes)
    assert {describe_job(node, node.jobs.get(job.id)).generator for node in nodes} == {"lattice"}
    assert job.accepted and job.plan == plan_job(job.spec, 3) == await nodes[1].orders.plan(JobOrder(count=5).spec)
    for fields in ({"security": 111}, {"key_bits": 2048}, {"insecure": True}, {"generator": "paillier"}):
        assert (await order(nodes, kind="random", **fields)).spec.generator == "paillier"
    assert (await order(nodes, protocol="paillier")).spec.generator is None

    adopt(nodes, 3, generator="paillier")

    job = await order(nodes, kind="random")
    assert (job.spec.generator, job.accepted) == ("paillier", True)


async def test_an_order_just_after_the_first_start_waits_to_hear_the_peers(nodes):
    ordering = asyncio.create_task(nodes[1].orders.order(JobOrder(count=5).spec, None))
    topping_up = asyncio.create_task(nodes[2].orders.top_up(TopUp(needs={"bit": 5})))
    await asyncio.sleep(0.01)

    job, (topped_up,) = await while_connected(nodes, ordering, topping_up)

    assert job.spec.generator == topped_up.spec.generator == "lattice"


async def test_a_peer_that_was_never_heard_has_not_chosen_lattice(nodes, monkeypatch):
    monkeypatch.setattr(generator_choices, "CONNECT_SECONDS", 0.01)
    nodes.crash(3)
    nodes.settle()

    assert (await order(nodes, kind="random")).spec.generator == "paillier"
    status = describe_status(nodes[1])
    assert ([peer.generator for peer in status.peers], status.without_lattice) == (["lattice", None], [3])


@pytest.mark.parametrize(("choice", "level"), [("lattice", (4, 0)), ("paillier", (0, 4))])
def test_a_peers_choice_outlasts_its_outage_and_this_nodes_restart(nodes, choice, level):
    nodes.stock(count=4, **LATTICE)
    adopt(nodes, 3, generator=choice)

    nodes.crash(3)
    nodes.restart(1)

    assert levels(nodes) == {1: level, 2: level}


async def test_a_repeated_order_gives_the_same_job_after_the_default_has_changed(nodes):
    nodes.settle()
    first = await order(nodes, "first", kind="random")
    adopt(nodes, 2, generator="paillier")
    second = await order(nodes, "second", kind="random")
    assert (await order(nodes, "first", kind="random")).id == first.id
    adopt(nodes, 2, generator="lattice")

    assert (await order(nodes, "second", kind="random")).id == second.id
    for key, other in (("first", "paillier"), ("second", "lattice")):
        with pytest.raises(Conflict, match="another job"):
            await order(nodes, key, kind="random", generator=other)


@pytest.mark.guards("A party accepts a lattice job only by its own choice", "Jobs._check_policy", "false refusal")
def test_a_party_that_has_not_chosen_lattice_refuses_such_a_job_whoever_orders_it(nodes):
    adopt(nodes, 2, generator="paillier")
    words = "party 2 (party2) refuses this by its rule generator"

    with pytest.raises(Refused, match="rule generator"):
        nodes.order(2, count=4, **LATTICE)
    for origin in (1, 3):
        job = nodes.order(origin, count=4, **LATTICE)
        for node in nodes:
            refused = node.jobs.get(job.id)
            assert (refused.accepted, refused.error.party, refused.error.rule) == (False, 2, "generator")
            assert words in refused.error.detail and "generator in triplemint.toml" in refused.error.hint


@pytest.mark.guards("A withdrawn choice ends the lattice jobs", "Jobs.reconcile", "call _end_without_consent")
def test_a_party_that_withdraws_its_choice_ends_the_lattice_jobs_that_it_had_accepted(nodes):
    lattice, other = nodes.order(count=4, **LATTICE), nodes.order(count=4, kind="random", generator="paillier")

    adopt(nodes, 3, generator="paillier")

    for node in nodes:
        assert list(node.jobs.active) == [other.id]
        error = node.jobs.get(lattice.id).error
        assert (error.code, error.party, error.rule) == ("refused", 3, "generator")


def withdraw_on_a_full_disk(nodes, party, monkeypatch):
    """Return an accepted lattice job, which `party` cannot end although it has withdrawn its choice."""

    def cannot_write(*arguments):
        raise DiskFull("no room.")

    job = nodes.order(count=4, **LATTICE)
    nodes.folders[party] = nodes.folders[party].reconfigure(generator="paillier")
    nodes.restart(party)
    monkeypatch.setattr(nodes[party].jobs, "end", cannot_write)
    nodes.settle()
    return job


@pytest.mark.guards(
    "A party runs no lattice batch against its choice", "Scheduler._start_or_refuse", "true _consents_to"
)
def test_party_1_cannot_start_a_lattice_batch_at_a_party_that_has_withdrawn(nodes, monkeypatch):
    job, started = withdraw_on_a_full_disk(nodes, 2, monkeypatch), []
    proposal = Proposal(id=new_id(), job=job.id, position=0)
    nodes[2].scheduler.idle = [SimpleNamespace()]
    monkeypatch.setattr(nodes[2].scheduler, "_start", started.append)
    nodes.lies[1] = lambda receiver, state: state.model_copy(update={"attempts": [proposal]})

    nodes.tell(1, 2)

    assert (started, nodes[2].state_for(1).closed) == ([], [proposal.id])


@pytest.mark.guards("Party 1 proposes no lattice batch against its choice", "Scheduler._propose", "true _consents_to")
def test_party_1_proposes_no_lattice_batch_once_it_has_withdrawn(nodes, monkeypatch):
    job = withdraw_on_a_full_disk(nodes, 1, monkeypatch)

    assert (list(nodes[1].jobs.active), next_job(nodes)) == ([job.id], None)


@pytest.mark.guards(
    "A party spends no lattice stock against its choice", "Allocation._require_consent", "raise Refused"
)
def test_a_party_that_has_not_chosen_lattice_refuses_such_stock_from_party_1(nodes):
    lattice, _ = nodes.stock(count=4, **LATTICE)
    nodes.stock("random", 4)
    adopt(nodes, 2, generator="paillier")
    false = {"random": [Range(batch=lattice, start=0, stop=2)]}
    lie_about_decisions(nodes, lambda decision: decision.model_copy(update={"ranges": false}))

    reservations = nodes.reserve("q3", needs={"random": 2})

    error = reservations[2].error
    assert (error.code, error.party) == ("refused", 1) and "generator lattice" in error.detail
    assert (levels(nodes)[2], reservations[3].state) == ((4, 4), "failed")
    with pytest.raises(Conflict):
        nodes[2].reservations.take("q3", "random", 0)


@pytest.mark.parametrize("party", [1, 2])
def test_what_the_others_believe_cannot_make_a_party_spend_lattice_stock(nodes, party):
    nodes.stock(count=4, **LATTICE)
    adopt(nodes, party, generator="paillier")
    claim_lattice(nodes, party)

    assert nodes.reserve("q3", needs={"random": 2})[party].state == "failed"
    assert levels(nodes)[party] == (0, 4)


@pytest.mark.parametrize("party", [1, 3])
def test_lattice_stock_is_withheld_while_a_party_has_not_chosen_it_and_then_returns(nodes, party):
    _, lattice = nodes.stock(count=4, **LATTICE)
    _, paillier = nodes.stock("random", 3)
    nodes.reserve("earlier", needs={"random": 1})
    adopt(nodes, party, generator="paillier")
    assert levels(nodes) == everywhere(3, 3)
    assert [describe_status(node).without_lattice for node in nodes] == [[party]] * 3

    for reservation in nodes.reserve("too-many", needs={"random": 4}).values():
        error = reservation.error
        assert (error.code, error.available["random"], error.withheld["random"]) == ("insufficient_stock", 3, 3)
        assert f"3 randoms are withheld until the setting generator is lattice at party {party}." in error.detail
    nodes.reserve("meanwhile", needs={"random": 3})
    assert nodes[2].reservations.take("meanwhile", "random", 0) == paillier[2]

    adopt(nodes, party, generator="lattice")
    assert levels(nodes) == everywhere(3, 0)
    nodes.reserve("later", needs={"random": 3})
    assert nodes[2].reservations.take("later", "random", 0) == lattice[2][len(lattice[2]) // 4 :]
    assert levels(nodes) == everywhere(0, 0)


def test_a_decision_from_just_before_a_withdrawal_hands_nothing_over_and_leaves_the_inventories_equal(nodes):
    nodes.stock(count=4, **LATTICE)
    for node in nodes:
        node.reservations.request("q3", ReservationRequest(needs={"random": 3}))
    nodes.tell(2, 1)
    nodes.tell(3, 1)

    adopt(nodes, 3, generator="paillier")

    assert levels(nodes) == everywhere(0, 1)
    with pytest.raises(Conflict):
        nodes[3].reservations.take("q3", "random", 0)


async def test_refills_use_the_default_generator_and_do_not_count_withheld_stock(nodes):
    nodes.stock(count=5, **LATTICE)
    nodes[1].refills.put(RULE)
    assert await check_refills(nodes) == []
    nodes.reserve("q3", needs={"random": 2})
    assert await check_refills(nodes) == [7]
    assert [job.spec.generator for job in nodes[1].jobs.active.values()] == ["lattice"]

    adopt(nodes, 2, generator="paillier")
    nodes[1].refills.put(RULE)

    assert await check_refills(nodes) == [10]
    assert [job.spec.generator for job in nodes[1].jobs.active.values()] == ["paillier"]


async def test_withheld_stock_counts_towards_the_cap_and_is_discarded_first(nodes):
    nodes.stock("random", 3)
    nodes.stock(count=4, **LATTICE)
    adopt(nodes, 2, generator="paillier", stock_cap=7)
    with pytest.raises(Refused, match="stock_cap"):
        nodes.order(2, count=1, kind="random")

    assert await while_connected(nodes, nodes[2].discards.discard(DiscardRequest(kind="random", count=5), 7)) == [5]

    assert levels(nodes) == everywhere(2, 0)


def test_a_batch_whose_generator_was_altered_is_not_spent(nodes):
    batch, _ = nodes.stock(count=4, **LATTICE)
    nodes[2].context.db.execute("UPDATE batches SET generator = 'paillier'")

    with pytest.raises(StoreDamaged, match="altered"):
        nodes[2].stock.get(batch)


def test_the_migration_records_the_generator_and_does_not_bless_an_altered_batch(tmp_path):
    folders = LocalCluster.prepare(tmp_path, 2).folders
    with contextlib.closing(Database(folders[1], "node", MIGRATIONS[:4])) as old:
        for position, name in enumerate(("intact", "altered")):
            row = (name, "job", position, "orlandi", "bit", 40, 0, 10, 3, 0, b"")
            old.execute(
                "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '{}', ?)", *row, checksum(*row)
            )
        old.execute("UPDATE batches SET assigned = 0 WHERE id = 'altered'")

    with contextlib.closing(Nodes(folders.values())) as nodes:
        assert nodes[1].stock.get("intact").generator == "paillier"
        with pytest.raises(StoreDamaged, match="altered"):
            nodes[1].stock.get("altered")
