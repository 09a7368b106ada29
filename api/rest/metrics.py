"""The node's metrics that are read from its state, at the moment of a scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric

from triplemint.api.node import Node
from triplemint.api.refills import Refill
from triplemint.api.rest.schemas import PoolStock, describe_inventory, describe_status

Labels = dict[str, str]


def read_node(node: Node) -> Iterator[Metric]:
    pools = [(_labels(pool), pool) for pool in describe_inventory(node).pools]
    yield _family("stock_available_items", "Items in stock.", _samples(pools, "available"))
    yield _family("stock_withheld_items", "Unusable until all parties choose lattice.", _samples(pools, "withheld"))
    yield _family("stock_reserved_items", "Assigned, and not yet taken.", _samples(pools, "reserved"))
    yield _family("stock_consumed_items_total", "Spent for good.", _samples(pools, "consumed"))

    rules = [(_labels(rule), rule) for rule in node.refills.all()]
    yield _family("refill_low_items", "A refill starts below this.", _samples(rules, "low"))
    yield _family("refill_target_items", "A refill fills up to this.", _samples(rules, "target"))
    yield _family(
        "refill_available_items",
        "In this pool and stronger ones.",
        _samples(rules, "available"),
    )

    jobs = Counter(job.state if job.due else "scheduled" for job in node.jobs.active.values())
    states = ("scheduled", "queued", "running")
    yield _family("jobs", "Jobs that have not ended.", [({"state": state}, jobs[state]) for state in states])
    yield _family("batches_running", "Attempts at a batch that are under way.", [({}, len(node.scheduler.attempts))])

    status = describe_status(node)
    peers = [({"peer": str(peer.party)}, peer) for peer in status.peers]
    yield _family("peer_up", "1 if this peer's node is connected.", _samples(peers, "connected"))
    yield _family("peer_workers", "This peer's workers, by its word.", _samples(peers, "workers"))
    yield _family("workers", "Batches that this party's workers can run at a time.", [({}, status.workers)])
    yield _family("halted", "1 while the node accepts no jobs.", [({}, status.halted is not None)])
    yield _family("disk_free_bytes", "Free space on the node's disk.", [({}, status.disk.free_bytes)])
    yield _family("disk_low", "1 while the disk has no room for another batch.", [({}, status.disk.state != "ok")])
    (incidents,) = node.context.db.execute("SELECT coalesce(MAX(seq), 0) FROM incidents").fetchone()
    yield _family("incidents_total", "Incidents on record.", [({}, incidents)])


def _labels(pool: PoolStock | Refill) -> Labels:
    labels: Labels = {"protocol": pool.protocol, "kind": pool.kind, "security": str(pool.security)}
    return {**labels, "insecure": "true"} if pool.insecure else labels


def _samples(rows: Iterable[tuple[Labels, object]], field: str) -> list[tuple[Labels, int]]:
    return [(labels, getattr(row, field)) for labels, row in rows]


def _family(name: str, description: str, samples: Iterable[tuple[Labels, int]]) -> Metric:
    name = f"triplemint_{name}"
    family = Metric(name.removesuffix("_total"), description, "counter" if name.endswith("_total") else "gauge")
    for labels, value in samples:
        family.add_sample(name, labels, value)
    return family
