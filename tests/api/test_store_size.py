import contextlib
import os
import time

import pytest

from tests.api.nodes import Nodes
from triplemint.api import node
from triplemint.api.core.migrations import MIGRATIONS
from triplemint.api.inventory import reservations, secure_delete
from triplemint.common.errors import Conflict, NotFound
from triplemint.common.storage import write_ahead_log
from triplemint.local_cluster import LocalCluster

ITEMS = 4096


def fill(nodes):
    items = {party: os.urandom(96 * ITEMS) for party in nodes.folders}
    nodes.store(nodes.order(count=ITEMS, protocol="paillier"), items=items)
    nodes.settle()


def spend(nodes, name, count=ITEMS):
    nodes.reserve(name, protocol="paillier", needs={"triple": count})
    for each in nodes:
        each.reservations.take(name, "triple", 0)


def finish(nodes, name):
    """End a reservation, as an engine does when its computation has ended."""
    for each in nodes:
        each.reservations.close(name)


def on_disk(nodes):
    nodes[2].tidy()
    return b"".join(path.read_bytes() for path in nodes.folders[2].path.glob("node.db*"))


def rows(nodes, table):
    return nodes[2].context.db.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]


def test_spent_stock_leaves_no_trace_in_the_files_and_its_space_is_reused(nodes):
    fill(nodes)
    (sealed,) = nodes[2].context.db.execute("SELECT sealed FROM chunks").fetchone()
    first = on_disk(nodes)
    assert sealed[-64:] in first

    spend(nodes, "first")
    finish(nodes, "first")
    assert sealed[-64:] not in on_disk(nodes)
    for turn in range(4):
        fill(nodes)
        spend(nodes, f"turn{turn}")
        finish(nodes, f"turn{turn}")

    assert len(on_disk(nodes)) < len(first) + 96 * ITEMS / 4


def test_a_large_reservation_is_erased_as_it_is_taken(nodes, monkeypatch):
    monkeypatch.setattr(reservations, "CHUNK_ITEMS", 1500)
    monkeypatch.setattr(secure_delete, "POSTPONED_BYTES", 96 * 1500 - 1)
    fill(nodes)

    spend(nodes, "large")

    assert rows(nodes, "chunks") == 3
    assert len(nodes[2].reservations.take("large", "triple", 1)) == 96 * 1500


@pytest.mark.parametrize(("chunk_items", "left"), [(1500, 3), (ITEMS, 0)])
def test_stock_that_was_taken_is_erased_soon_though_its_engine_is_never_heard_of_again(
    nodes, monkeypatch, chunk_items, left
):
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    monkeypatch.setattr(reservations, "CHUNK_ITEMS", chunk_items)
    fill(nodes)
    spend(nodes, "spent")
    nodes[2].reconcile()
    assert rows(nodes, "chunks") == 4

    now += secure_delete.POSTPONED_SECONDS
    nodes[2].reconcile()

    assert rows(nodes, "chunks") == left
    assert secure_delete.POSTPONED_SECONDS + node._TICK_SECONDS + write_ahead_log.DELAY_SECONDS <= 30


def test_stock_that_awaited_erasure_at_a_crash_is_erased_at_the_start_and_not_handed_over_again(nodes):
    fill(nodes)
    spend(nodes, "spent")

    nodes.restart(2)

    assert rows(nodes, "chunks") == 0
    with pytest.raises(Conflict, match="handed over before"):
        nodes[2].reservations.take("spent", "triple", 0)


def test_the_rows_of_old_spent_batches_go_and_the_inventory_still_counts_them(nodes, monkeypatch):
    for _ in range(3):
        fill(nodes)
    spend(nodes, "spent")
    finish(nodes, "spent")
    nodes.reserve("held", protocol="paillier", needs={"triple": ITEMS})
    nodes[2].tidy()
    assert rows(nodes, "batches") == 3

    later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    nodes[2].tidy()

    assert (rows(nodes, "batches"), nodes.counts()[2]) == (2, (ITEMS, ITEMS, ITEMS))
    assert len(nodes[2].reservations.take("held", "triple", 0)) == 96 * ITEMS


def test_only_the_latest_ended_reservations_are_kept_and_every_open_one(nodes, monkeypatch):
    monkeypatch.setattr(reservations, "REMEMBERED", 3)
    fill(nodes)
    nodes.reserve("held", protocol="paillier", needs={"triple": 1})

    for turn in range(8):
        spend(nodes, f"turn{turn}", 1)

    assert (rows(nodes, "reservations"), nodes[2].reservations.get("held").state) == (4, "reserved")
    with pytest.raises(NotFound):
        nodes[2].reservations.take("turn0", "triple", 0)


def test_a_store_from_before_the_running_totals_keeps_its_inventory(tmp_path):
    folders = LocalCluster.prepare(tmp_path, 2).folders.values()
    old = node.Database(next(iter(folders)), "node", MIGRATIONS[:1])
    for position, (size, assigned, pending) in enumerate([(10, 10, 0), (10, 3, 0), (99, 0, 1)]):
        old.execute(
            "INSERT INTO batches VALUES (NULL, ?, 'job', ?, 'orlandi', 'bit', 40, 0, ?, ?, ?, x'', '{}')",
            *(f"batch{position}", position, size, assigned, pending),
        )
    old.close()

    with contextlib.closing(Nodes(folders)) as nodes:
        assert nodes.counts()[1] == (7, 0, 13)
