"""Real engines and stores that talk over the adversary's channels. A dealer stands in for the nodes."""

import contextlib
import json
import sqlite3
from functools import cache

import httpx

from tests.cheating.adversary import Adversary
from tests.cheating.chance import acting
from tests.cheating.fields import numbers
from tests.cheating.sweep import Scenario
from tests.dealers import deal_stock
from tests.wiretap import flip
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.runner import Observer
from triplemint.online.engine.submission import read_submission
from triplemint.online.values import inputs_to_json

PARTIES = {"orlandi": 3, "dgkn": 4}


class CompleteRendezvous(contextlib.AbstractContextManager):
    """A `Rendezvous` that is complete."""

    def __init__(self, channel):
        self._channel = channel

    def __exit__(self, *exception):
        pass

    async def complete(self, timeout):
        pass

    @contextlib.asynccontextmanager
    async def channel(self, *, timeout, backlog, spill=False):
        self._channel.timeout, self._channel.backlog = timeout, backlog
        with self._channel.concluding():
            yield self._channel


class _Progress(Observer):
    has_run, transcript = False, None

    async def transcribed(self, transcript, asked_by):
        self.transcript = transcript

    def running(self):
        self.has_run = True


class WithEngines(Scenario):
    def __init__(self, protocol, *arguments):
        self.protocol, self.parties = protocol, PARTIES[protocol]
        super().__init__(*arguments)
        self.engines, self.progress = {}, {}
        self._databases, self._copies, self._needs, self._later = [], [], {}, {}
        self._dealt = cache(self._deal)

    async def prepare(self):
        for party, folder in LocalCluster.prepare(self.path, self.parties).folders.items():
            engine = self.engines[party] = Engine(folder)
            engine.node._transport = httpx.MockTransport(lambda request, party=party: self._node(party, request))
            self.watch(engine.db)

    def layout(self, adversary, receiver, kind, payload):
        """The odd bytes of the terms are a note, which stands before the nonce."""
        if kind != "terms" or not (odd := len(payload) % 32):
            return None
        start = len(payload) - 32 - odd
        words = numbers(payload, "term", 32, flip, 0, start) | numbers(payload, "nonce", 32, flip, start + odd)
        return words | numbers(payload, "note", 1, flip, start, start + odd)

    def close(self):
        for database in (*self._databases, *(copy for copy, _ in self._copies)):
            database.close()

    def watch(self, database):
        database.execute("PRAGMA synchronous = OFF")
        self._databases.append(database)

    def snapshot(self):
        """Every run starts from the stores as they are now."""
        for database in self._databases:
            database._connection.backup(copy := sqlite3.connect(":memory:"))
            self._copies.append((copy, database._connection.total_changes))

    def restore(self):
        for k, (copy, changes) in enumerate(self._copies):
            if (connection := self._databases[k]._connection).total_changes != changes:
                copy.backup(connection)
                self._copies[k] = copy, connection.total_changes

    def bystander(self):
        """For honest runs before or after the one that is swept."""
        return Adversary(self.parties, self.cheater, self.layout)

    def tasks(self, name, function, inputs, options=None, **params):
        program, tasks = function.compile(self.parties, params), {}
        for party in self.engines:
            own = {key: value for key, value in inputs.items() if program.inputs[key].party == party}
            body = {"program": program.to_json(), "inputs": inputs_to_json(program, party, own), **(options or {})}
            data = json.dumps(body | {"protocol": self.protocol}).encode()
            tasks[party] = read_submission(data, party, self.parties).run_spec(name)
        return tasks

    async def compute(self, adversary, tasks):
        self.progress = {party: _Progress() for party in self.engines}

        def side(channel):
            party = channel.party
            return self.engines[party].runner.run(CompleteRendezvous(channel), tasks[party], self.progress[party])

        return await adversary.run(side)

    async def afterwards(self, tasks):
        """The outputs of a further run in which the cheater behaves; None if what it did before stops that run."""
        state = tuple(_stored(self.engines[party].secrets, name) for party in tasks for name in tasks[party].loads)
        if state not in self._later:
            self._later[state] = await self._outputs(tasks)
        return self._later[state]

    async def _outputs(self, tasks):
        results = await self.compute(self.bystander(), tasks)
        finished = self.finished(results)
        for party in set(self.honest) & results.keys() - finished.keys():
            self.require_clean(results[party])
        for outcome in finished.values():
            self.require_only_cheater(outcome.cheaters)
        outputs = [outcome.outputs for outcome in finished.values()]
        assert all(other == outputs[0] for other in outputs), "wrong output: a later run's outputs differ"
        return outputs[0] if outputs else None

    def _deal(self, kind, count):
        with acting(("the dealer", kind, count)):
            return deal_stock(self.protocol, self.parties, kind, count)

    def _node(self, party, request):
        name = request.url.path.split("/")[3]
        if request.method == "POST":
            kind = json.loads(request.content)["kind"]
            return httpx.Response(200, content=self._dealt(kind, self._needs[party][kind])[party])
        if request.method == "PUT":
            self._needs[party] = json.loads(request.content)["needs"]
        granted = {"state": "reserved", "needs": {}, "taken": {}, "waiting_for": [], "error": None}
        return httpx.Response(200, json={"name": name, "assignment": name, **granted})


def _stored(secrets, name):
    holding = secrets.holding(name)
    return holding.model_dump_json(), *(secrets.shares(name, v) for v in (holding.current, holding.pending) if v)
