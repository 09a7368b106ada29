"""Ledgers with real keys and stores, whose messages a test carries by hand."""

import os
import time
from itertools import permutations

from triplemint.common.stock import StockSpec
from triplemint.online.proposals.exchange import Exchange
from triplemint.online.proposals.messages import Decision, Terms, Update, program_hash

PROGRAM = b"a program, which a ledger only hashes"


def terms_of(proposer=1, program=PROGRAM, lifetime=3600, **changes):
    now = round(1000 * time.time())
    fields = {"name": "q3", "nonce": os.urandom(32), "created": now, "expires": now + 1000 * lifetime, "note": ""}
    fields |= {"params": {"rows": "10"}, "spec": StockSpec(), "transcript": False, "program": program_hash(program)}
    return Terms(proposer=proposer, **fields | changes)


def propose(ledger, program=PROGRAM, **changes):
    terms = terms_of(ledger.folder.party, program, **changes)
    return ledger.propose(terms, {"program": program, "consent": b"inputs"})


def signed(folder, terms, kind, reason="", code=""):
    decision = Decision(party=folder.party, kind=kind, reason=reason, code=code)
    signature = folder.signing_key.sign(decision.statement(terms.id(folder.cluster.id)))
    return decision.model_copy(update={"signature": signature})


def update(terms, *decisions):
    record = {"terms": terms, "decisions": decisions}
    return Update(record=record, wants_program=False).model_dump_json().encode()


class Network:
    def __init__(self, ledgers):
        self.ledgers = ledgers
        self.ends = {(party, peer): Exchange(ledgers[party], peer) for party, peer in permutations(ledgers, 2)}

    def carry(self, sender, receiver):
        """Deliver all that one party has to tell another, and return whether there was anything."""
        messages = list(self.ends[sender, receiver].outgoing())
        for message in messages:
            self.ends[receiver, sender].incoming(message)
        return bool(messages)

    def settle(self, *parties):
        while sum(self.carry(*link) for link in permutations(parties or self.ledgers, 2)):
            pass

    def states(self, id, *parties):
        ledgers = [self.ledgers[party] for party in parties or self.ledgers]
        return {ledger.state(ledger.store.entries[id]) for ledger in ledgers}
