"""Three nodes in one process, with their real stores and schedulers, in an order of events that a test can repeat.

Workers and links are stand-ins. A kill keeps the store's files as they are at that instant, and nothing that the node
does from then on.
"""

import asyncio
import contextlib
import os
import resource
import time
from collections import defaultdict
from types import SimpleNamespace

from tests.api.nodes import Nodes
from tests.faults.steps import watch_commits
from triplemint.api.core.peer_state import PeerState
from triplemint.api.jobs import scheduler
from triplemint.api.jobs.relay import Attempt
from triplemint.common.errors import TriplemintError
from triplemint.common.stock import ITEM_BYTES, ReservationRequest
from triplemint.offline.plan import JobSpec
from triplemint.offline.registry import plan_job

SPEC = JobSpec(count=6, security=1)
PLAN = plan_job(SPEC, 3)
TRIPLE = ITEM_BYTES["triple"]


def store_files(folder, service="node"):
    return {
        path: path.read_bytes() for path in folder.path.glob(f"{service}.*") if path.suffix not in (".db-shm", ".lock")
    }


def put_back(folder, files, service="node"):
    for path in folder.path.glob(f"{service}.*"):
        path.unlink()
    for path, content in files.items():
        path.write_bytes(content)


@contextlib.contextmanager
def no_room():
    """No file of this process can be written to meanwhile."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class Stage(Nodes):
    """`on_step(party, what)` is called before and after each commit, changed state message and take.

    `handed[party]` lists (reservation, item) for all that a node has handed over. An item is (attempt, index).
    """

    def __init__(self, folders, monkeypatch):
        self.on_step, self.full, self.losing = lambda party, what: None, set(), set()
        self.handed = defaultdict(list)
        self._remains, self._items, self._said, self._ahead = {}, {}, {}, 0
        self._meetings = defaultdict(lambda: asyncio.Barrier(3))
        for name, clock in (("time", time.time), ("monotonic", time.monotonic)):
            monkeypatch.setattr(time, name, lambda clock=clock: clock() + self._ahead)
        monkeypatch.setattr(Attempt, "run", lambda attempt, *_: self._work(attempt))
        monkeypatch.setattr(scheduler, "_DISK_PAUSE", 0)
        watch_commits(monkeypatch.setattr, self._committing)
        super().__init__(folders)

    def let_pass(self, seconds):
        self._ahead += seconds

    def kill(self, party):
        self._remains.setdefault(party, store_files(self.folders[party]))

    async def renew(self):
        """Start again with empty stores."""
        await self.stop()
        self.__dict__.update(lies={}, nodes={}, handed=defaultdict(list), _said={})
        for party, folder in self.folders.items():
            put_back(folder, {})
            self.restart(party)

    async def stop(self):
        self.on_step = lambda party, what: None
        for node in self:
            await node.scheduler.stop()
        self.close()

    async def rest(self, rounds=40):
        """Whether the nodes came to rest. Those that were killed are started again."""
        quiet = 0
        for _ in range(rounds):
            before = [(node, node.context.changes.count) for node in self]
            for sender, node in self.nodes.items():
                if node.scheduler.wanted and not node.scheduler.idle:
                    node.scheduler.idle.append(SimpleNamespace(gone=False, release=lambda: None))
                    node.context.changes.notify()
                node.reconcile()
                for receiver in self.nodes.keys() - {sender}:
                    self.tell(sender, receiver)
            for _ in range(3):
                await asyncio.sleep(0)
            await self.revive()
            self.let_pass(1)
            quiet = quiet + 1 if before == [(node, node.context.changes.count) for node in self] else 0
            if quiet == 2:
                return True
        return False

    def tell(self, sender, receiver):
        state = self.lies.get(sender, lambda _, state: state)(receiver, self[sender].state_for(receiver))
        news, self._said[sender, receiver] = state != self._said.get((sender, receiver)), state
        with self._step(sender, "state") if news else contextlib.nullcontext():
            if sender not in self._remains:
                self[receiver].receive_state(sender, PeerState.model_validate_json(state.model_dump_json()))

    def place_order(self, party):
        """The job's id, if the node gave one."""
        with contextlib.suppress(TriplemintError):
            job = self[party].jobs.create(SPEC, PLAN)
            return None if party in self._remains else job.id

    def ask(self, name, count):
        for node in self:
            with contextlib.suppress(TriplemintError):
                node.reservations.request(name, ReservationRequest(needs={"triple": count}, security=1))

    def take(self, name):
        for party, node in self.nodes.items():
            with contextlib.suppress(TriplemintError), self._step(party, "take"):
                data = node.reservations.take(name, "triple", 0)
                if party not in self._remains:
                    items = (self._items[party, data[k : k + TRIPLE]] for k in range(0, len(data), TRIPLE))
                    self.handed[party] += [(name, item) for item in items]

    def assert_sound(self, parties):
        """No item went out twice, and a reservation is the same items wherever it was handed over."""
        by_name = defaultdict(lambda: defaultdict(list))
        for party in parties:
            assert len({item for _, item in self.handed[party]}) == len(self.handed[party])
            for name, item in self.handed[party]:
                by_name[name][party].append(item)
        assert all(len(set(map(tuple, given.values()))) == 1 for given in by_name.values())

    async def revive(self):
        for party in list(self._remains):
            await self[party].scheduler.stop()
            self.crash(party)
            put_back(self.folders[party], self._remains.pop(party))
            self.restart(party)

    async def _work(self, attempt):
        """As the workers would. Each party in `losing` loses its worker once, just before the upload."""
        party, batch = attempt.assignment.party, attempt.proposal.id
        await self._meetings[batch].wait()
        attempt.connected = True
        if party in self.losing:
            self.losing.remove(party)
            raise TriplemintError(f"party {party} lost its worker.", party=party)
        count = attempt.assignment.plan.outputs
        items = [b"".join(os.urandom(96) + batch.encode() for _ in "abc") for _ in range(count)]
        self._items |= {(party, item): (batch, index) for index, item in enumerate(items)}
        return b"".join(items), 0

    @contextlib.contextmanager
    def _step(self, party, what):
        self.on_step(party, f"before {what}")
        yield
        self.on_step(party, f"after {what}")

    @contextlib.contextmanager
    def _committing(self, db):
        party = next(party for party, folder in self.folders.items() if folder.path == db.path.parent)
        with self._step(party, "commit"), no_room() if party in self.full else contextlib.nullcontext():
            yield
