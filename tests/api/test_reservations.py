import contextlib
import shutil
import sqlite3
import time

import pytest

from triplemint.api.core.context import new_id
from triplemint.api.core.peer_state import Range
from triplemint.api.inventory import reservations
from triplemint.common.errors import Conflict, InvalidInput, StoreDamaged
from triplemint.common.stock import ITEM_BYTES, ReservationRequest

RANDOM = ITEM_BYTES["random"]


def everywhere(*counts):
    return dict.fromkeys((1, 2, 3), counts)


def lie_about_decisions(nodes, alter, to=(2, 3)):
    def lie(receiver, state):
        decisions = [alter(decision) if receiver in to else decision for decision in state.decisions]
        return state.model_copy(update={"decisions": decisions})

    nodes.lies[1] = lie


def test_items_are_handed_over_in_order_across_batches_and_chunks_and_only_once(nodes, monkeypatch):
    monkeypatch.setattr(reservations, "CHUNK_ITEMS", 700)
    stock = nodes.stock("random", 1100)[1][2] + nodes.stock("random", 500)[1][2]
    nodes.reserve("first", needs={"random": 50})
    nodes.reserve("second", needs={"random": 1500})
    assert nodes.counts() == everywhere(50, 1550, 0)
    take = nodes[2].reservations.take

    assert take("first", "random", 0) == stock[: 50 * RANDOM]
    with pytest.raises(Conflict, match="not the next"):
        take("second", "random", 1)
    assert b"".join(take("second", "random", chunk) for chunk in range(3)) == stock[50 * RANDOM : 1550 * RANDOM]

    for name in ("first", "second"):
        with pytest.raises(Conflict) as refusal:
            take(name, "random", 0)
        assert refusal.value.code == "already_taken"
    assert nodes.counts()[2] == (50, 0, 1550)


def test_the_weakest_pool_that_is_strong_enough_serves_first_and_insecure_stock_only_by_name(nodes):
    for options in ({"security": 80}, {"security": 20}, {"insecure": True}):
        nodes.stock("random", 3, **options)
    strong_enough = nodes.stock("random", 3, security=48)[1]

    nodes.reserve("one", needs={"random": 3})
    assert nodes[1].reservations.take("one", "random", 0) == strong_enough[1]
    assert nodes.reserve("too-many", needs={"random": 4})[3].error.available["random"] == 3
    assert nodes.reserve("insecure", needs={"random": 4}, insecure=True)[3].error.available["random"] == 3


def test_a_shortage_of_one_kind_spends_nothing_of_any(nodes):
    nodes.stock("random", 5)
    nodes.stock("triple", 2)

    for reservation in nodes.reserve("q3", needs={"random": 5, "triple": 3}).values():
        assert reservation.error.code == "insufficient_stock"
        assert "needs 3 orlandi triples at security 40, and 2 are available" in reservation.error.detail
    assert nodes.counts() == everywhere(7, 0, 0)


def test_requests_that_differ_block_nothing_and_expire_naming_the_party(nodes, monkeypatch):
    nodes.stock("random", 5)
    nodes.reserve("odd", (1, 2), needs={"random": 5})
    assert nodes.reserve("odd", (3,), needs={"random": 4})[3].waiting_for == [1, 2]

    assert nodes.reserve("other", needs={"random": 5})[1].state == "reserved"

    later = time.monotonic() + 301
    monkeypatch.setattr(time, "monotonic", lambda: later)
    nodes[2].reconcile()
    error = nodes[2].reservations.get("odd").error
    assert (error.code, error.party) == ("timeout", 3)


def test_a_restart_spends_what_was_reserved_and_erases_it(nodes):
    nodes.stock("random", 5)
    nodes.reserve("held", needs={"random": 5})

    nodes.restart(2)

    with pytest.raises(Conflict, match="is spent"):
        nodes[2].reservations.take("held", "random", 0)
    assert nodes.counts()[2] == (0, 0, 5)
    assert nodes[2].context.db.execute("SELECT COUNT(*) FROM chunks").fetchone()[0] == 0


def test_a_node_that_crashed_before_a_decision_reached_it_spends_those_items_too(nodes):
    _, items = nodes.stock("random", 5)
    for node in nodes:
        node.reservations.request("lost", ReservationRequest(needs={"random": 2}))
    nodes.tell(2, 1)
    nodes.tell(3, 1)
    nodes.crash(3)

    nodes.restart(3)
    nodes.reserve("next", needs={"random": 3})

    assert nodes[3].reservations.take("next", "random", 0) == items[3][2 * RANDOM :]
    assert nodes.counts()[3] == (0, 0, 5)


def test_a_request_that_was_answered_is_not_matched_again_while_the_answer_is_on_its_way(nodes):
    nodes.stock("random", 5)
    request = ReservationRequest(needs={"random": 2})
    for node in nodes:
        node.reservations.request("name", request)
    nodes.tell(2, 1)
    nodes.tell(3, 1)

    nodes[1].reservations.close("name")
    nodes[1].reservations.request("name", request)
    nodes.settle()

    assert {counts[0] for counts in nodes.counts().values()} == {3}


@pytest.mark.guards("Assigned items lie within their batch", "StockStore.assign", "raise Refused 3")
@pytest.mark.guards("An assignment has as many items as were requested", "Allocation._assign", "raise Refused")
@pytest.mark.parametrize(
    ("ranges", "reason"),
    [
        ([("good", 0, 2)], "assigned before"),
        ([("good", 2, 3), ("good", 2, 3)], "assigned before"),
        ([("good", 5, 7)], "does not have"),
        ([("good", 2, 5)], "another number"),
        ([("weak", 0, 2)], "lower grade"),
        ([("insecure", 0, 2)], "lower grade"),
        ([("bits", 0, 2)], "another kind"),
        ([("unknown", 0, 2)], "does not hold"),
    ],
)
def test_a_false_assignment_by_party_1_is_refused_and_moves_nothing(nodes, ranges, reason):
    batches = {
        "good": nodes.stock("random", 6)[0],
        "weak": nodes.stock("random", 2, security=8)[0],
        "insecure": nodes.stock("random", 2, insecure=True)[0],
        "bits": nodes.stock("bit", 2)[0],
        "unknown": new_id(),
    }
    nodes.reserve("earlier", needs={"random": 2})
    before = nodes.counts()[2]
    false = {"random": [Range(batch=batches[name], start=start, stop=stop) for name, start, stop in ranges]}
    lie_about_decisions(nodes, lambda decision: decision.model_copy(update={"ranges": false}))

    reservation = nodes.reserve("q3", needs={"random": 2})[2]

    assert (reservation.state, reservation.error.code, reservation.error.party) == ("failed", "refused", 1)
    assert reason in reservation.error.detail
    assert nodes.counts()[2] == before


def test_party_1_can_neither_assign_twice_for_one_request_nor_for_none(nodes):
    nodes.stock("random", 6)
    tickets = []

    def reuse(decision):
        tickets.append(decision.tickets)
        return decision.model_copy(update={"tickets": tickets[0] if decision.number < 3 else {}})

    lie_about_decisions(nodes, reuse)
    for name in ("first", "second", "third"):
        nodes.reserve(name, needs={"random": 2})

    assert nodes.counts()[2] == (4, 2, 0)


@pytest.mark.guards(
    "Party 1 assigned the same items to the other nodes", "AssignmentCrossCheck.reconcile", "false differing"
)
def test_parties_that_were_assigned_different_items_refuse_them(nodes):
    batch, _ = nodes.stock("random", 4)
    other = {"random": [Range(batch=batch, start=2, stop=4)]}
    lie_about_decisions(nodes, lambda decision: decision.model_copy(update={"ranges": other}), to=(3,))

    found = nodes.reserve("q3", needs={"random": 2})

    for party, other in ((2, 3), (3, 2)):
        assert (found[party].state, found[party].error.code, found[party].error.party) == ("failed", "refused", 1)
        assert f"party {other} says that it did not get the same items" in found[party].error.detail
        with pytest.raises(Conflict):
            nodes[party].reservations.take("q3", "random", 0)


@pytest.mark.parametrize("party", [1, 3])
def test_a_store_restored_from_a_snapshot_voids_the_stock_everywhere(nodes, party, tmp_path):
    nodes.stock("random", 6)
    path = nodes[party].context.db.path
    nodes.crash(party)
    shutil.copy(path, tmp_path / "snapshot")
    nodes.restart(party)
    nodes.reserve("spent", needs={"random": 2})
    nodes.crash(party)

    shutil.copy(tmp_path / "snapshot", path)
    nodes.restart(party)
    nodes.settle()

    assert nodes.counts() == everywhere(0, 0, 6)
    assert "all stock was voided" in nodes[2].incidents.latest(1)[0].detail
    nodes.stock("random", 1)
    assert nodes.reserve("afresh", needs={"random": 1})[party].state == "reserved"


def test_nothing_is_assigned_until_every_peer_is_connected(nodes):
    nodes.stock("random", 2)
    for node in nodes:
        node.reservations.request("q3", ReservationRequest(needs={"random": 2}))
    nodes.tell(2, 1)
    nodes.tell(3, 1)
    nodes[3].context.forget(2)

    nodes.tell(1, 3)
    assert nodes.counts()[3] == (2, 0, 0)
    nodes.tell(2, 3)
    assert (nodes.counts()[3], nodes[3].reservations.get("q3").waiting_for) == ((0, 2, 0), [2])
    with pytest.raises(Conflict, match="is waiting"):
        nodes[3].reservations.take("q3", "random", 0)
    nodes.tell(1, 2)
    nodes.tell(3, 2)
    nodes.tell(2, 3)
    assert nodes[3].reservations.get("q3").state == "reserved"


def test_shares_are_encrypted_on_disk_and_an_altered_chunk_is_never_handed_over(nodes):
    _, items = nodes.stock("random", 3)
    on_disk = b"".join(path.read_bytes() for path in nodes.folders[2].path.glob("node.db*"))
    assert not any(items[2][k : k + 32] in on_disk for k in range(0, len(items[2]), 32))
    nodes.reserve("q3", needs={"random": 3})

    db = nodes[2].context.db
    (sealed,) = db.execute("SELECT sealed FROM chunks").fetchone()
    db.execute("UPDATE chunks SET sealed = ?", sealed[:40] + bytes([sealed[40] ^ 1]) + sealed[41:])

    with pytest.raises(StoreDamaged):
        nodes[2].reservations.take("q3", "random", 0)


def test_a_store_that_another_program_has_locked_is_not_called_damaged(nodes):
    path = nodes[1].context.db.path
    nodes.crash(1)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("PRAGMA locking_mode = EXCLUSIVE")
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(Conflict, match="another program has locked"):
            nodes.restart(1)
    nodes.restart(1)


def test_a_store_opens_only_for_its_own_party_in_one_process_and_in_a_known_format(nodes):
    first, second = (nodes[party].context.db.path for party in (1, 2))
    with pytest.raises(Conflict, match="another node is running"):
        type(nodes[1])(nodes.folders[1], None)
    nodes.crash(1)
    nodes.crash(2)

    shutil.copy(first, second)
    with pytest.raises(StoreDamaged, match="another key, party or cluster"):
        nodes.restart(2)
    second.write_bytes(b"no database" * 100)
    with pytest.raises(StoreDamaged):
        nodes.restart(2)

    connection = sqlite3.connect(first)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(InvalidInput, match="has format 99"):
        nodes.restart(1)


def test_a_peer_that_claims_the_last_epoch_voids_the_stock_but_blocks_no_node(nodes):
    nodes[1].receive_state(3, nodes[3].state_for(1).model_copy(update={"epoch": 2**62 - 1, "witnessed": 2**61}))
    nodes.settle()

    nodes.stock("random", 1)
    assert nodes.reserve("afresh", needs={"random": 1})[1].state == "reserved"
