"""The scenario of a proposal. Party 1 proposes, so the cheater is either the proposer or an approver."""

import contextlib
from itertools import permutations

from pydantic import ValidationError

from tests.cheating.sweep import Scenario
from tests.online.proposals.ledgers import Network, propose, signed, update
from triplemint.common.errors import CheckFailed, TriplemintError
from triplemint.local_cluster import LocalCluster
from triplemint.online.proposals.ledger import Ledger
from triplemint.online.proposals.messages import Update, program_hash
from triplemint.online.proposals.store import ProposalStore


class Proposing(Scenario):
    """Each party approves the first proposal that it can, whatever that says, and is ready once all have."""

    whole_ways = ("dropped", "cut short", "lengthened", "repeated", "replayed", "copied")

    async def prepare(self):
        self.folders = LocalCluster.prepare(self.path, self.parties).folders
        self.stores = {party: ProposalStore(folder) for party, folder in self.folders.items()}
        for store in self.stores.values():
            store.db.execute("PRAGMA synchronous = OFF")

    def close(self):
        for store in self.stores.values():
            store.close()

    async def play(self, adversary):
        for store in self.stores.values():
            for entry in list(store.entries.values()):
                store.forget(entry)
        self.net = Network({party: Ledger(self.folders[party], store) for party, store in self.stores.items()})
        self.approved, self.errors = {1: propose(self.net.ledgers[1]).id}, {}
        while sum(self._carry(adversary, *link) for link in permutations(self.stores, 2)):
            pass
        return {party: self.errors.get(party) or self._runs(party) for party in self.stores}

    async def judge(self, adversary, results):
        ledgers = [self.net.ledgers[party] for party in self.honest]
        states = [{id: ledger.state(entry) for id, entry in ledger.store.entries.items()} for ledger in ledgers]
        assert states[0] == states[1], "wrong output: the states differ"
        for id in self.finished(results).values():
            assert {self.approved.get(party) for party in self.honest} == {id}, "wrong output: it was not approved"
        for ledger in ledgers:
            for entry in ledger.store.entries.values():
                if "program" in entry.parts:
                    program = ledger.store.read(entry, "program")
                    assert program_hash(program) == entry.terms.program, "wrong output: another program"
                for decision in entry.record.decisions:
                    real = signed(
                        self.folders[decision.party], entry.terms, decision.kind, decision.reason, decision.code
                    )
                    assert decision == real, "wrong output: a forged decision"

    def _runs(self, party):
        entry = self.stores[party].entries.get(self.approved.get(party))
        runs = entry and "consent" in entry.parts and len(entry.record.deciders("ready")) == self.parties
        return entry.id if runs else TriplemintError("nothing runs")

    def _carry(self, adversary, sender, receiver):
        messages = list(self.net.ends[sender, receiver].outgoing())
        for message in messages:
            kind = "proposal" if message.startswith(b"{") else "proposed-program"
            lies = [message]
            if sender == self.cheater and kind == "proposal":
                lies = [
                    self._signed_anew(lie, message)
                    for lie in adversary.pass_on(sender, receiver, "signed", kind, message)
                ]
            for data in (data for lie in lies for data in adversary.pass_on(sender, receiver, "wire", kind, lie)):
                try:
                    self.net.ends[receiver, sender].incoming(data)
                except CheckFailed as error:
                    self.errors[receiver] = error
                self._decide(receiver)
        return bool(messages)

    def _signed_anew(self, lie, truth):
        """The cheater signs whatever the lie says in its name."""
        with contextlib.suppress(ValidationError):
            record, folder = Update.model_validate_json(lie).record, self.folders[self.cheater]
            decisions = [
                signed(folder, record.terms, d.kind, d.reason, d.code) if d.party == self.cheater else d
                for d in record.decisions
            ]
            return lie if lie == truth else update(record.terms, *decisions)
        return lie

    def _decide(self, party):
        ledger = self.net.ledgers[party]
        for entry in list(ledger.store.entries.values()):
            if party not in self.approved and "program" in entry.parts and not ledger.has_decided(entry, "approve"):
                self.approved[party] = entry.id
                ledger.decide(entry, "approve", consent=b"inputs")
            if "consent" in entry.parts and ledger.state(entry) == "approved":
                ledger.decide(entry, "ready")
