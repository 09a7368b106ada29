"""The parties end with one state for a proposal, and no cheater can sign for another or change what was signed."""

import contextlib
import random
import time
from unittest import mock

import pytest

from tests.online.proposals.ledgers import PROGRAM, Network, propose, signed, terms_of, update
from triplemint.common.errors import Busy, CheckFailed, Conflict
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.online.proposals import ledger as ledger_module
from triplemint.online.proposals.ledger import KEEP_SECONDS, MAX_OPEN_PROPOSALS, Ledger
from triplemint.online.proposals.messages import MAX_LIFETIME, program_hash
from triplemint.online.proposals.store import ProposalStore


@pytest.fixture
def folders(tmp_path):
    return LocalCluster.prepare(tmp_path, 3).folders


@pytest.fixture
def net(folders):
    with contextlib.ExitStack() as stack:
        stores = {k: stack.enter_context(contextlib.closing(ProposalStore(folder))) for k, folder in folders.items()}
        for store in stores.values():
            store.db.execute("PRAGMA synchronous = OFF")
        yield Network({k: Ledger(folders[k], store) for k, store in stores.items()})


def test_a_proposal_and_its_program_reach_a_party_that_never_meets_the_proposer(net):
    id = propose(net.ledgers[1]).id
    net.settle(1, 2)
    net.settle(2, 3)
    store = net.ledgers[3].store
    assert store.read(store.entries[id], "program") == PROGRAM
    assert net.states(id) == {"pending"}


def test_racing_decisions_leave_one_state_and_a_veto_leaves_nothing_to_run(net):
    rng, seen = random.Random(1), set()
    for number in range(60):
        id, vetoed = propose(net.ledgers[1], name=f"race{number}").id, False
        for _ in range(60):
            party, peer = rng.sample(sorted(net.ledgers), 2)
            net.carry(peer, party)
            ledger = net.ledgers[party]
            if not (entry := ledger.store.entries.get(id)) or not entry.is_open:
                continue
            if rng.random() < 0.07:
                vetoed |= not ledger.has_decided(entry, "ready")
                ledger.end(entry, rng.choice(["reject", "withdraw", "expire"]))
            else:
                ledger.decide(entry, "ready" if ledger.state(entry) == "approved" else "approve", consent=b"inputs")
        net.ledgers[1].end(net.ledgers[1].store.entries[id], "withdraw")
        net.settle()
        (state,) = net.states(id)
        seen.add(state)
        assert (state != "approved") == vetoed
        assert not any(ledger.store.entries[id].parts for ledger in net.ledgers.values())
        for ledger in net.ledgers.values():
            ledger.store.forget(ledger.store.entries[id])
    assert seen == {"approved", "rejected", "withdrawn", "expired"}


def test_a_veto_after_all_were_ready_does_not_disown_the_run(net, folders):
    terms = terms_of()
    decisions = [signed(folder, terms, kind) for folder in folders.values() for kind in ("approve", "ready")]
    net.ends[2, 1].incoming(update(terms, decisions[0], signed(folders[1], terms, "withdraw")))
    net.ends[3, 1].incoming(update(terms, *decisions))
    net.settle(2, 3)
    assert net.states(terms.id(folders[1].cluster.id), 2, 3) == {"approved"}


@pytest.mark.guards("Two open proposals never share a name", "Ledger._admit", "call require_room")
def test_a_proposer_that_tells_each_party_another_program_has_both_rejected(net, folders):
    versions = {peer: terms_of(program=b"for party %d" % peer) for peer in (2, 3)}
    for peer, terms in versions.items():
        net.ends[peer, 1].incoming(update(terms, signed(folders[1], terms, "approve")))
        net.ledgers[peer].decide(net.ledgers[peer].named("q3")[0], "approve", consent=b"inputs")
    net.settle(2, 3)
    for terms in versions.values():
        assert net.states(terms.id(folders[1].cluster.id), 2, 3) == {"rejected"}
    assert {net.ledgers[peer].state(net.ledgers[peer].named("q3")[0]) for peer in versions} == {"rejected"}
    assert not any(entry.parts for peer in versions for entry in net.ledgers[peer].named("q3"))


def test_a_name_is_free_again_once_its_proposal_has_ended_even_for_a_party_that_was_down(net):
    first = propose(proposer := net.ledgers[1])
    net.settle()
    with pytest.raises(Conflict):
        propose(net.ledgers[2])
    proposer.decide(first, "withdraw")
    second = propose(proposer)
    proposer.store.entries = dict(reversed(proposer.store.entries.items()))
    net.settle()
    assert (net.states(first.id), net.states(second.id)) == ({"withdrawn"}, {"pending"})


def test_a_name_stands_for_the_last_proposal_to_end_whatever_dates_are_signed(net, folders):
    ledger = net.ledgers[1]

    def receive(*kinds, **changes):
        terms = terms_of(proposer=2, **changes)
        net.ends[1, 2].incoming(update(terms, *(signed(folders[2], terms, kind) for kind in kinds)))

    receive("approve", "withdraw", created=2**45 - 1)
    own = propose(ledger)
    # This one arrives later, but is rejected at once because the name is open.
    receive("approve")
    ledger.decide(own, "withdraw")
    net.settle()
    assert {each.named("q3")[0].id for each in net.ledgers.values()} == {own.id}
    ledger.store.close()
    with contextlib.closing(ProposalStore(folders[1])) as reopened:
        assert list(reopened.entries) == list(ledger.store.entries)
        assert Ledger(folders[1], reopened).named("q3")[0].id == own.id


CHANGES = {
    "name": "q4",
    "nonce": bytes(32),
    "expires": 2**41,
    "program": program_hash(b"another"),
    "params": {"rows": "11"},
    "spec": StockSpec(protocol="bgw"),
    "transcript": True,
    "note": "another",
}


@pytest.mark.guards("A decision on a proposal is signed by its party", "Ledger.merge", "call verify")
@pytest.mark.guards("An approval is bound to the proposal's terms", "Decision.statement", "unbind proposal_id")
@pytest.mark.guards("An old approval does not fit a new proposal", "proposals.messages.Terms.id", "unbind nonce")
def test_an_approval_does_not_carry_over_to_other_terms(net, folders):
    terms = terms_of()
    approval = signed(folders[2], terms, "approve")
    for field, value in [*CHANGES.items(), ("spec", StockSpec(security=1)), ("spec", StockSpec(insecure=True))]:
        changed = terms.model_copy(update={field: value})
        with pytest.raises(CheckFailed):
            net.ends[3, 1].incoming(update(changed, signed(folders[1], changed, "approve"), approval))
    assert not net.ledgers[3].store.entries


@pytest.mark.guards("A proposal is bound to its cluster", "proposals.messages.Terms.id", "unbind cluster_id")
def test_a_proposal_from_another_cluster_with_the_same_key_is_refused(net, folders):
    terms, elsewhere = terms_of(), mock.Mock(party=1, signing_key=folders[1].signing_key)
    elsewhere.cluster.id = bytes(32)
    with pytest.raises(CheckFailed):
        net.ends[2, 1].incoming(update(terms, signed(elsewhere, terms, "approve")))


@pytest.mark.guards("A rejection cannot pass as an approval", "Decision.statement", "unbind kind")
def test_a_rejection_cannot_be_relayed_as_an_approval(net, folders):
    terms = terms_of()
    forged = signed(folders[2], terms, "reject").model_copy(update={"kind": "approve"})
    with pytest.raises(CheckFailed):
        net.ends[3, 1].incoming(update(terms, signed(folders[1], terms, "approve"), forged))


@pytest.mark.guards("A proposal is signed by its proposer", "Ledger.merge", "raise malformed 1")
def test_no_party_can_propose_in_the_name_of_another(net, folders):
    terms = terms_of(proposer=2)
    with pytest.raises(CheckFailed):
        net.ends[3, 1].incoming(update(terms, signed(folders[1], terms, "approve")))


@pytest.mark.guards("Only the cluster's parties decide on a proposal", "Ledger.merge", "raise malformed 2")
def test_a_decision_of_a_party_that_does_not_exist_is_refused(net, folders):
    terms = terms_of()
    own = signed(folders[1], terms, "approve")
    with pytest.raises(CheckFailed):
        net.ends[3, 1].incoming(update(terms, own, own.model_copy(update={"party": 4})))


@pytest.mark.guards("A proposal's program is the one that was signed", "Ledger.add_program", "raise malformed")
def test_a_program_other_than_the_signed_one_is_refused(net):
    id = propose(net.ledgers[1]).id
    net.carry(1, 2)
    with pytest.raises(CheckFailed):
        net.ends[2, 1].incoming(b"\0" + id + b"another program")


@pytest.mark.guards("An unreadable proposal is refused", "Exchange.incoming", "raise malformed")
def test_an_unreadable_message_is_blamed_on_its_sender(net):
    with pytest.raises(CheckFailed) as caught:
        net.ends[2, 1].incoming(b'{"record": ' + b"[" * 1_000_000)
    assert caught.value.party == 1


def test_a_peer_cannot_exceed_its_limits_or_use_up_those_of_another(net, folders, monkeypatch):
    monkeypatch.setattr(ledger_module, "MAX_KEPT_PROPOSALS", MAX_OPEN_PROPOSALS + 3)
    for number in range(MAX_OPEN_PROPOSALS + 10):
        terms = terms_of(name=f"flood{number}")
        net.ends[2, 1].incoming(update(terms, signed(folders[1], terms, "approve")))
    states = [net.ledgers[2].state(entry) for entry in net.ledgers[2].store.entries.values()]
    assert states == ["pending"] * MAX_OPEN_PROPOSALS + ["rejected"] * 3
    id = propose(net.ledgers[3]).id
    net.settle()
    assert net.states(id) == {"pending"}
    with pytest.raises(Busy):
        propose(net.ledgers[1], name="more")


def test_records_that_are_about_to_be_forgotten_do_not_get_round_the_limit(net, folders, monkeypatch):
    monkeypatch.setattr(ledger_module, "MAX_KEPT_PROPOSALS", 3)
    began, written = time.time(), set()
    for day in range(14):
        monkeypatch.setattr(time, "time", lambda day=day: began + day * 86_400)
        net.ledgers[2].expire()
        for age in (KEEP_SECONDS - 1, KEEP_SECONDS - 86_400, KEEP_SECONDS // 2 - 1):
            terms = terms_of(lifetime=-age)
            net.ends[2, 1].incoming(update(terms, *(signed(folders[1], terms, k) for k in ("approve", "withdraw"))))
            written |= net.ledgers[2].store.entries.keys()
    assert len(written) == 3


def test_old_proposals_are_forgotten_and_cannot_be_brought_back(net, folders, monkeypatch):
    distant = terms_of(lifetime=2 * MAX_LIFETIME)
    net.ends[2, 1].incoming(update(distant, signed(folders[1], distant, "approve")))
    assert not net.ledgers[2].store.entries
    entry = propose(net.ledgers[1], lifetime=10)
    net.settle()
    later = time.time() + KEEP_SECONDS + 11
    monkeypatch.setattr(time, "time", lambda: later)
    net.ledgers[2].expire()
    net.ends[2, 1].incoming(update(entry.terms, *entry.record.decisions))
    assert not net.ledgers[2].store.entries
