"""Real engines in one process, with real stores and links. A dealer stands in for their nodes."""

import contextlib
import json
from collections import Counter

import httpx

import triplemint as tm
from tests.dealers import deal_stock
from triplemint.local_cluster import LocalCluster
from triplemint.online.collections.contributor import Contribution
from triplemint.online.collections.invitations import Invitation
from triplemint.online.collections.schemas import InviteRequest, OpenRequest
from triplemint.online.collections.service import Collections
from triplemint.online.compiler.inputs import encode_input
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.submission import read_submission
from triplemint.online.io.dtypes import dtype_to_json
from triplemint.online.io.parse_input import read_array
from triplemint.online.io.specs import Input

PARTIES = {"orlandi": 3, "dgkn": 4}
NAME = "bids"


@tm.program
def reveal(p, max_rows, dtype):
    rows = p.collection(NAME, max_rows, dtype)
    p.output("values", rows.values)
    p.output("valid", rows.valid)


class Engines:
    def __init__(self, path, protocol):
        self.protocol = protocol
        self.folders = LocalCluster.prepare(path, PARTIES[protocol]).folders
        self.engines, self.collections, self._stacks = {}, {}, {}
        self.dealt = Counter()
        self._stock = {}
        self._runs = 0
        # `lies[party](step, request, answer)` returns the answer that a contributor gets in its place.
        self.lies = {}

    async def __aenter__(self):
        for party in self.folders:
            await self.restart(party)
        return self

    async def __aexit__(self, *exception):
        for stack in self._stacks.values():
            await stack.aclose()

    async def stop(self, party):
        await self._stacks.setdefault(party, contextlib.AsyncExitStack()).aclose()

    async def restart(self, party):
        await self.stop(party)
        stack = self._stacks[party]
        engine = self.engines[party] = Engine(self.folders[party])
        engine.node._transport = httpx.MockTransport(lambda request: self._node(party, request))
        await stack.enter_async_context(engine.running())
        self.collections[party] = await stack.enter_async_context(Collections.running(engine))

    def store(self, party):
        return self.collections[party]._store

    async def ended(self):
        for collections in self.collections.values():
            assert await collections.changes.until(lambda c=collections: not c.is_active(NAME), 120)
        return {party: collections.get(NAME) for party, collections in self.collections.items()}

    async def open(self, max_rows=3, dtype=tm.Int(4), **terms):  # noqa: B008
        request = OpenRequest(protocol=self.protocol, max_rows=max_rows, dtype=dtype_to_json(dtype), **terms)
        for collections in self.collections.values():
            collections.open(NAME, request)
        assert {found.state for found in (await self.ended()).values()} == {"open"}
        self.manifest = self.store(1).records[NAME].charter

    async def invite(self, party=1, **request):
        issued = await self.collections[party].invite(NAME, InviteRequest(**request))
        return Invitation.read(issued[0].invitation)

    def ask(self, step, request, parties=None):
        answers = {}
        for party in parties or self.folders:
            answer = self.collections[party].handler.answer(step, request)
            answers[party] = self.lies[party](step, request, answer) if party in self.lies else answer
        return answers

    def contribution(self, invitation):
        return Contribution(invitation, self.ask)

    def ask_receipt(self, contribution, row, parties):
        request = contribution.request("receipt", row.attempt, row.body(self.manifest), row.endorsements)
        return self.ask("receipt", request, parties)

    def bits(self, value):
        spec = Input("value", 0, (), self.manifest.terms.type)
        return encode_input(spec, read_array(spec, value))

    def submit(self, invitation, value):
        contribution = self.contribution(invitation)
        return contribution.complete(contribution.send(self.bits(value)))

    async def close(self):
        for collections in self.collections.values():
            collections.close(NAME, 120)
        return await self.ended()

    def submit_program(self, party, name, transcript=False, function=reveal, **params):
        terms = self.manifest.terms
        program = function.compile(len(self.folders), {"max_rows": terms.max_rows, "dtype": terms.type, **params})
        body = json.dumps({"program": program.to_json(), "protocol": self.protocol, "transcript": transcript}).encode()
        self.engines[party].submit(name, read_submission(body, party, len(self.folders)))

    async def run(self, name, function=reveal, transcript=False):
        """Each party's record of the computation."""
        for party in self.folders:
            self.submit_program(party, name, transcript, function)
        for engine in self.engines.values():
            assert await engine.changes.until(lambda e=engine: not e.is_active(name), 120)
        return {party: engine.get(name) for party, engine in self.engines.items()}

    async def read(self, transcript=False):
        """(values, valid) of the closed collection, through a program."""
        self._runs += 1
        first, *others = (await self.run(f"reveal{self._runs}", transcript=transcript)).values()
        assert first.outputs and all(other.outputs == first.outputs for other in others), first
        return first.outputs["values"], first.outputs["valid"]

    async def result(self):
        closed = await self.close()
        assert {found.state for found in closed.values()} == {"closed"}, closed
        return await self.read()

    def _node(self, party, request):
        name = request.url.path.split("/")[3]
        if request.method == "POST":
            return httpx.Response(200, content=self._stock[name][json.loads(request.content)["kind"]][party])
        needs = json.loads(request.content)["needs"] if request.method == "PUT" else {}
        if name not in self._stock:
            self.dealt.update(needs)
            n = len(self.folders)
            self._stock[name] = {kind: deal_stock(self.protocol, n, kind, k) for kind, k in needs.items() if k}
        granted = {"state": "reserved", "needs": needs, "taken": {}, "waiting_for": [], "error": None}
        return httpx.Response(200, json={"name": name, "assignment": name, **granted})
