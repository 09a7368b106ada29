"""One party's signed records: it adds its own decisions to them, and merges those of its peers. No networking."""

import time
from collections.abc import Callable, Container, Mapping

from triplemint.common.errors import Busy, Conflict
from triplemint.common.mpc.channel import malformed
from triplemint.common.party.folder import PartyFolder
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.online.proposals.messages import (
    MAX_LIFETIME,
    MAX_REASON,
    Decision,
    DecisionKind,
    Record,
    State,
    Terms,
    program_hash,
)
from triplemint.online.proposals.store import Entry, Part, ProposalStore

# Both count by proposer, so that no peer can use up the room of another.
MAX_OPEN_PROPOSALS = 32
MAX_KEPT_PROPOSALS = 500
# A record is kept for this long after its expiry, for parties that were down.
KEEP_SECONDS = 30 * 86_400
# An unknown record is admitted for only half of that time, so each one takes up its proposer's room for the other half.
_ADMIT_SECONDS = KEEP_SECONDS // 2
_CLOCK_SKEW_SECONDS = 86_400


class Ledger:
    """`on_change` is called with each entry that has changed, before the inputs of one that has ended are erased."""

    def __init__(self, folder: PartyFolder, store: ProposalStore) -> None:
        self.folder = folder
        self.store = store
        self.changes = ChangeNotifier()
        self.on_change: Callable[[Entry], None] = lambda entry: None

    def state(self, entry: Entry) -> State:
        return entry.record.state(len(self.folder.cluster))

    def has_decided(self, entry: Entry, kind: DecisionKind) -> bool:
        return (self.folder.party, kind) in entry.record.keys

    def named(self, name: str) -> list[Entry]:
        """Return the proposals of this name. The first is the open one, or else the last to end here."""
        found = [entry for entry in self.store.entries.values() if entry.terms.name == name]
        return sorted(found, key=lambda entry: entry.rank, reverse=True)

    def propose(self, terms: Terms, parts: Mapping[Part, bytes]) -> Entry:
        self.require_room(terms.name, terms.proposer)
        id = terms.id(self.folder.cluster.id)
        return self._save(id, Record(terms=terms, decisions=[self._sign(id, "approve")]), parts)

    def require_room(self, name: str, proposer: int) -> None:
        """Raise if an open proposal has this name, or if the proposer has too many."""
        if any(entry.is_open for entry in self.named(name)):
            raise Conflict(f'another proposal called "{name}" is open.', hint="choose a new name.")
        own, who = self._proposed_by(proposer), self.folder.cluster.card(proposer).name
        if sum(entry.is_open for entry in own) >= MAX_OPEN_PROPOSALS:
            raise Busy(f"{who} has {MAX_OPEN_PROPOSALS} open proposals, which is the limit.", hint="withdraw some.")
        if len(own) >= MAX_KEPT_PROPOSALS:
            hint = f"each counts until {KEEP_SECONDS // 86_400} days after its expiry. Wait, or use `triplemint run`."
            raise Busy(f"{who} has made {MAX_KEPT_PROPOSALS} recent proposals, which is the limit.", hint=hint)

    def decide(
        self, entry: Entry, kind: DecisionKind, reason: str = "", code: str = "", consent: bytes | None = None
    ) -> None:
        """Sign a decision, unless this party has signed one of its kind. An approval comes with its `consent`."""
        new = [] if self.has_decided(entry, kind) else [self._sign(entry.id, kind, reason, code)]
        if new or consent:
            record = Record(terms=entry.terms, decisions=[*entry.record.decisions, *new])
            self._save(entry.id, record, {"consent": consent} if consent else {})

    def end(self, entry: Entry, veto: DecisionKind, reason: str = "", code: str = "") -> None:
        """End an open proposal with `veto`. A party that is ready can only say that the computation has stopped."""
        if entry.is_open:
            self.decide(entry, "stop" if self.has_decided(entry, "ready") else veto, reason, code)

    def end_if_expired(self, entry: Entry) -> None:
        if seconds_left(entry.terms) <= 0:
            self.end(entry, "expire", "it expired before it could run.", "expired")

    def merge(self, peer: int, theirs: Record) -> Entry | None:
        """Add a peer's record to this party's. Return None if it is ignored, and raise `CheckFailed` if it is false."""
        terms, cluster = theirs.terms, self.folder.cluster
        entry = self.store.entries.get(id := terms.id(cluster.id))
        if (terms.proposer, "approve") not in theirs.keys:
            raise malformed(peer, "a proposal that its proposer did not sign")
        if any(party > len(cluster) for party, _ in theirs.keys):
            raise malformed(peer, "a decision of a party that does not exist")
        known = entry.record.keys if entry else frozenset()
        new = {(d.party, d.kind): d for d in theirs.decisions if (d.party, d.kind) not in known}
        for decision in new.values():
            cluster.verify(decision.party, decision.statement(id), decision.signature)
        if entry:
            merged = Record(terms=terms, decisions=[*entry.record.decisions, *new.values()])
            return self._save(id, merged) if new else entry
        return self._admit(id, Record(terms=terms, decisions=list(new.values())))

    def add_program(self, peer: int, entry: Entry, program: bytes) -> None:
        if program_hash(program) != entry.terms.program:
            raise malformed(peer, "another program than the one that was proposed")
        self._save(entry.id, entry.record, {"program": program})

    def add_review(self, entry: Entry, review: bytes) -> None:
        self._save(entry.id, entry.record, {"review": review})

    def expire(self, running: Container[bytes] = ()) -> None:
        """End the proposals whose time is up, except those `running`, and forget old ones."""
        for entry in list(self.store.entries.values()):
            if entry.id not in running:
                self.end_if_expired(entry)
                if seconds_left(entry.terms) < -KEEP_SECONDS:
                    self.store.forget(entry)

    def settle(self, entry: Entry) -> None:
        """Act on an entry as it is now. Call this for each one after a start, as a crash may have come first."""
        self.on_change(entry)
        if not entry.is_open:
            self.store.erase(entry, "consent", "program")
        self.changes.notify()

    def _admit(self, id: bytes, record: Record) -> Entry | None:
        """Store a proposal that is new here. If there is no room for it, reject it, so that it ends at every party."""
        terms = record.terms
        timely = -_ADMIT_SECONDS <= seconds_left(terms) <= MAX_LIFETIME + _CLOCK_SKEW_SECONDS
        if not timely or len(self._proposed_by(terms.proposer)) >= MAX_KEPT_PROPOSALS:
            return None
        if record.ending is None and (self.folder.party, "ready") not in record.keys:
            try:
                self.require_room(terms.name, terms.proposer)
            except (Conflict, Busy) as refusal:
                record = Record(terms=terms, decisions=[*record.decisions, self._sign(id, "reject", refusal.detail)])
            # An honest proposer ends one proposal before it makes another of that name, and sends the end first.
            for other in self.named(terms.name):
                if other.terms.proposer == terms.proposer and not self.has_decided(other, "ready"):
                    self.end(other, "reject", "its proposer signed two proposals of this name.")
        return self._save(id, record)

    def _proposed_by(self, party: int) -> list[Entry]:
        return [entry for entry in self.store.entries.values() if entry.terms.proposer == party]

    def _sign(self, id: bytes, kind: DecisionKind, reason: str = "", code: str = "") -> Decision:
        decision = Decision(party=self.folder.party, kind=kind, reason=reason[:MAX_REASON], code=code)
        return decision.model_copy(update={"signature": self.folder.signing_key.sign(decision.statement(id))})

    def _save(self, id: bytes, record: Record, parts: Mapping[Part, bytes] | None = None) -> Entry:
        self.settle(entry := self.store.save(id, record, parts))
        return entry


def seconds_left(terms: Terms) -> float:
    return terms.expires / 1000 - time.time()
