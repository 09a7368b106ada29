"""Nodes with real stores and no sockets. A test carries their state messages, and may alter them on the way."""

import contextlib

from tests.parties import deal_items
from triplemint.api.core.context import new_id
from triplemint.api.core.peer_state import PeerState, Proposal
from triplemint.api.node import Node
from triplemint.api.rest.schemas import describe_inventory
from triplemint.common.stock import ReservationRequest
from triplemint.offline.plan import BatchPlan, JobSpec, Plan
from triplemint.offline.registry import plan_job


class Nodes:
    def __init__(self, folders):
        self.folders = dict(enumerate(folders, 1))
        self.nodes = {party: Node(folder, lambda tasks: None) for party, folder in self.folders.items()}
        self.lies = {}

    def __getitem__(self, party):
        return self.nodes[party]

    def __iter__(self):
        return iter(self.nodes.values())

    def close(self):
        for node in self:
            node.context.db.close()

    def crash(self, party):
        self.nodes.pop(party).context.db.close()
        for node in self:
            node.context.forget(party)

    def restart(self, party):
        if party in self.nodes:
            self.crash(party)
        self.nodes[party] = Node(self.folders[party], lambda tasks: None)

    def tell(self, sender, receiver):
        """Deliver one state message. If set, `lies[sender](receiver, state)` returns what is sent in its place."""
        state = self.lies.get(sender, lambda _, state: state)(receiver, self[sender].state_for(receiver))
        self[receiver].receive_state(sender, PeerState.model_validate_json(state.model_dump_json()))

    def settle(self, rounds=50):
        for _ in range(rounds):
            before = [node.context.changes.count for node in self]
            for sender, node in self.nodes.items():
                node.reconcile()
                for receiver in self.nodes.keys() - {sender}:
                    self.tell(sender, receiver)
            if before == [node.context.changes.count for node in self]:
                return
        raise AssertionError("the nodes never came to rest")

    def order(self, party=1, **spec):
        spec = JobSpec(**spec)
        job = self[party].jobs.create(spec, plan_job(spec, len(self.folders)))
        self.settle()
        return job

    def store(self, job, at=None, items=None):
        """Have the nodes store one batch, as their workers would."""
        attempt = Proposal(id=new_id(), job=job.id, position=0)
        items = items or deal_items(len(self.folders), job.spec.kind, job.plan.batch(0).outputs)
        for party in at or self.nodes:
            self[party].batch_commit.store(attempt, items[party], 0)
        return attempt, items

    def stock(self, kind, count, **options):
        """Add exactly `count` items in one available batch."""
        spec = JobSpec(kind=kind, count=count, **options)
        shape = BatchPlan(repeat=1, buckets=0, bucket_size=0, tolerated=0, tested=0, outputs=count)
        job = self[1].jobs.create(spec, Plan(batches=[shape], security_bits=40.0))
        for party in self.nodes.keys() - {1}:
            self[party].jobs._save(job)
        attempt, items = self.store(job)
        self.settle()
        return attempt.id, items

    def reserve(self, name, parties=None, **request):
        for party in parties or self.nodes:
            self[party].reservations.request(name, ReservationRequest(**request))
        self.settle()
        return {party: self[party].reservations.get(name) for party in parties or self.nodes}

    def counts(self):
        """Return (available, reserved, consumed) over all pools, at each node."""
        pools = {party: describe_inventory(node).pools for party, node in self.nodes.items()}
        names = ("available", "reserved", "consumed")
        return {party: tuple(sum(getattr(p, name) for p in pools[party]) for name in names) for party in pools}


def deal_into(folders, stock):
    with contextlib.closing(Nodes(folders)) as nodes:
        for kind, count in stock.items():
            nodes.stock(kind, count)
