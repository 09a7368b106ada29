import contextlib

import pytest

from tests.api.nodes import Nodes
from triplemint.api.inventory.history import KEPT_SLOTS, SPAN_SECONDS, History
from triplemint.api.inventory.store import Pool
from triplemint.local_cluster import LocalCluster

POOL = Pool("orlandi", "random", 40, False)
NOON = 1_800_000_000.0


@pytest.fixture
def nodes(tmp_path):
    with contextlib.closing(Nodes(LocalCluster.prepare(tmp_path, 2).folders.values())) as nodes:
        yield nodes


def levels(node, span, now):
    return [(point.at - NOON, point.available) for point in node.history.trend(POOL, span, now).points]


def test_history_follows_the_stock_and_outlasts_a_restart(nodes):
    nodes.stock("random", 100)
    nodes[1].history.record(NOON)
    nodes.reserve("a", needs={"random": 30})
    nodes[1].history.record(NOON + 600)
    nodes.restart(1)

    assert levels(nodes[1], "1h", NOON + 700) == [(0, 100), (600, 70)]
    assert levels(nodes[1], "15m", NOON + 1000) == [(100, 100), (600, 70)]
    assert levels(nodes[1], "15m", NOON + 9000) == [(8100, 70)]


def test_the_rate_of_use_counts_what_was_spent_within_the_span_and_not_what_was_made(nodes):
    history = nodes[1].history
    nodes.stock("random", 100)
    history.record(NOON)
    nodes.reserve("a", needs={"random": 90})
    nodes.stock("random", 200)
    history.record(NOON + 100)

    assert history.trend(POOL, "1h", NOON + 300).use_rate == 90 / 300
    assert history.trend(POOL, "15m", NOON + 950).use_rate == 90 / 900
    assert history.trend(POOL, "15m", NOON + 1100).use_rate == 0


def test_what_was_spent_before_the_node_started_is_not_taken_for_recent_use(nodes):
    nodes.stock("random", 100)
    nodes.reserve("a", needs={"random": 90})
    nodes.restart(1)
    nodes[1].history.record(NOON)

    assert nodes[1].history.trend(POOL, "1h", NOON + 100).use_rate == 0
    assert levels(nodes[1], "1h", NOON + 100) == [(0, 10)]


def test_a_short_shortage_still_shows_in_a_weeks_history(nodes):
    history = nodes[1].history
    nodes.stock("random", 100)
    nodes.reserve("a", needs={"random": 100})
    history.record(NOON)
    nodes.stock("random", 100)
    history.record(NOON + 5)

    assert [(point.lowest, point.available) for point in history.trend(POOL, "7d", NOON + 10).points] == [(0, 100)]


def test_nothing_is_written_while_the_stock_stays_as_it_is(nodes):
    nodes.stock("random", 100)
    nodes[1].history.record(NOON)
    before = nodes[1].context.db.execute("SELECT total_changes()").fetchone()[0]
    nodes[1].history.record(NOON + 5000)

    assert nodes[1].context.db.execute("SELECT total_changes()").fetchone()[0] == before


def test_history_is_bounded_and_still_covers_its_whole_span(nodes):
    class Draining:
        spent = 0

        def totals(self):
            self.spent += 1
            return {POOL: (10**6 - self.spent, self.spent)}

    db, history = nodes[1].context.db, History(nodes[1].context, Draining())
    times = [NOON + 3000 * k for k in range(400)]
    with db.transaction():
        for now in times:
            history.record(now)

    assert db.execute("SELECT COUNT(*) FROM history").fetchone()[0] == len(SPAN_SECONDS) * KEPT_SLOTS
    assert history.trend(POOL, "7d", times[-1]).points[0].at == times[-1] - SPAN_SECONDS["7d"]
