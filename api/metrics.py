"""The node's metrics that are read from its state, at the moment of a scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric

from triplemint.api.documents import PoolStock, describe_inventory, describe_status
from triplemint.api.node import Node
from triplemint.api.refills import Refill

Labels = dict[str, str]


def read_node(node: Node) -> Iterator[Metric]:
    pools = [(_labels(pool), pool) for pool in describe_inventory(node).pools]
    yield _family("stock_available_items", "Items in stock.", [(at, pool.available) for at, pool in pools])
    yield _family("stock_reserved_items", "Assigned, and not yet taken.", [(at, pool.reserved) for at, pool in pools])
    yield _family("stock_consumed_items_total", "Spent for good.", [(at, pool.consumed) for at, pool in pools])

    rules = [(_labels(rule), rule) for rule in node.refills.all()]
    yield _family("refill_low_items", "A refill starts below this.", [(at, rule.low) for at, rule in rules])
    yield _family("refill_target_items", "A refill fills up to this.", [(at, rule.target) for at, rule in rules])
    yield _family(
        "refill_available_items", "In this pool and stronger ones.", [(at, rule.available) for at, rule in rules]
    )

    jobs = Counter(job.state if job.due else "scheduled" for job in node.jobs.active.values())
    states = ("scheduled", "queued", "running")
    yield _family("jobs", "Jobs that have not ended.", [({"state": state}, jobs[state]) for state in states])
    yield _family("batches_running", "Attempts at a batch that are under way.", [({}, len(node.scheduler.attempts))])

    status = describe_status(node)
    peers = [({"peer": str(peer.party)}, peer) for peer in status.peers]
    yield _family("peer_up", "1 if this peer's node is connected.", [(at, peer.connected) for at, peer in peers])
    yield _family("peer_workers", "This peer's workers, by its word.", [(at, peer.workers) for at, peer in peers])
    yield _family("workers", "Batches that this party's workers can run at a time.", [({}, status.workers)])
    yield _family("halted", "1 while the node accepts no jobs.", [({}, status.halted is not None)])
    yield _family("disk_free_bytes", "Free space on the node's disk.", [({}, status.disk.free_bytes)])
    yield _family("disk_low", "1 while the disk has no room for another batch.", [({}, status.disk.state != "ok")])
    (incidents,) = node.context.db.execute("SELECT coalesce(MAX(seq), 0) FROM incidents").fetchone()
    yield _family("incidents_total", "Incidents on record.", [({}, incidents)])


def _labels(pool: PoolStock | Refill) -> Labels:
    labels: Labels = {"protocol": pool.protocol, "kind": pool.kind, "security": str(pool.security)}
    return {**labels, "insecure": "true"} if pool.insecure else labels


def _family(name: str, meaning: str, samples: Iterable[tuple[Labels, int]]) -> Metric:
    name = f"triplemint_{name}"
    family = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
    for labels, value in samples:
        family.add_sample(name, labels, value)
    return family
