import asyncio

import pytest

from triplemint.api.core.peer_state import Decision, Discard, Range
from triplemint.api.inventory import allocation, store
from triplemint.api.inventory.discards import DiscardRequest
from triplemint.common.errors import PeerUnreachable, Refused


async def discard(nodes, party, **request):
    discarding = asyncio.create_task(nodes[party].discards.discard(DiscardRequest(kind="random", **request), 1000))
    while not discarding.done():
        await asyncio.sleep(0)
        nodes.settle()
    return discarding.result()


@pytest.mark.parametrize("party", [1, 3])
async def test_any_party_discards_the_oldest_items_of_exactly_one_pool_at_all_parties(nodes, party, monkeypatch):
    monkeypatch.setattr(store, "_DISCARDED_BATCHES", 1)
    _, second = nodes.stock("random", 2), nodes.stock("random", 4)[1]
    nodes.stock("random", 5, security=41)
    nodes.stock("bit", 7)

    assert await discard(nodes, party, count=3) == 3

    nodes.reserve("next", needs={"random": 1})
    assert await discard(nodes, party) == 2
    assert set(nodes.counts().values()) == {(12, 1, 5)}
    assert all(nodes[each].reservations.take("next", "random", 0) == second[each][128:256] for each in second)


async def test_a_request_that_party_1_hears_again_or_after_a_restart_is_carried_out_once(nodes):
    nodes.stock("random", 9)
    discarding = asyncio.create_task(nodes[3].discards.discard(DiscardRequest(kind="random", count=2), 9))
    await asyncio.sleep(0)

    for _ in range(2):
        for peer in (2, 3):
            nodes.tell(peer, 1)
        nodes[1].reconcile()
        nodes.restart(1)
    nodes.settle()

    assert (await discarding, set(nodes.counts().values())) == (2, {(7, 0, 2)})


async def test_nothing_is_discarded_while_a_party_is_away(nodes):
    nodes.stock("random", 2)
    nodes.crash(3)

    with pytest.raises(PeerUnreachable, match="party 3 is not connected"):
        await discard(nodes, 1)

    assert set(nodes.counts().values()) == {(2, 0, 0)}


async def test_party_1_cannot_answer_with_the_items_of_another_pool(nodes):
    nodes.stock("random", 2)
    bits, _ = nodes.stock("bit", 2)
    other = {"ranges": {"random": [Range(batch=bits, start=0, stop=2)]}}
    nodes.lies[1] = lambda _, state: state.model_copy(
        update={"decisions": [decision.model_copy(update=other) for decision in state.decisions]}
    )

    with pytest.raises(Refused, match="refused party 1's choice"):
        await discard(nodes, 2)

    assert nodes.counts()[2] == (4, 0, 0)


def claim(nodes, ticket, **fields):
    """Party 3 shows party 1 a request to discard all randoms, and party 1 takes a few steps."""
    request = Discard(ticket=f"{ticket:032x}", kind="random", count=10**12)
    nodes[1].receive_state(3, nodes[3].state_for(1).model_copy(update={"discard": request, **fields}))
    for _ in range(3):
        nodes[1].reconcile()


def decisions(nodes):
    return nodes[1].context.get_meta("applied", 0)


@pytest.mark.guards("Party 1 answers a discard request once", "Allocation._decide_discards", "true answered")
def test_a_request_that_a_peer_keeps_showing_destroys_no_new_stock(nodes):
    nodes.stock("random", 4)
    request = Discard(ticket="d" * 32, kind="random", count=10**12)
    nodes.lies[3] = lambda _, state: state.model_copy(update={"discard": request})
    nodes.settle()

    nodes.restart(1)
    nodes.stock("random", 5)

    assert (decisions(nodes), nodes.counts()[1], nodes.counts()[2]) == (1, (5, 0, 4), (5, 0, 4))


@pytest.mark.guards(
    "Party 1 ignores a discard request from a peer that claims to be ahead",
    "Allocation._decide_discards",
    "true applied",
)
def test_a_request_of_a_peer_that_claims_to_be_ahead_of_party_1_is_ignored(nodes):
    nodes.stock("random", 4)

    claim(nodes, 1, applied=2**61)

    assert (decisions(nodes), nodes.counts()[1]) == (0, (4, 0, 0))


@pytest.mark.guards("Party 1 rate-limits each peer's empty discards", "Allocation._decide_discards", "true monotonic")
async def test_a_flood_of_requests_for_an_empty_pool_gets_one_decision_and_delays_no_other_party(nodes, monkeypatch):
    monkeypatch.setattr(allocation, "_EMPTY_DISCARD_SECONDS", 3600)
    nodes.settle()

    for ticket in range(20):
        claim(nodes, ticket)

    assert decisions(nodes) == 1
    assert await discard(nodes, 2) == 0


async def test_an_empty_discard_that_must_wait_is_answered_later(nodes, monkeypatch):
    monkeypatch.setattr(allocation, "_EMPTY_DISCARD_SECONDS", 0.1)
    nodes.settle()

    assert [await discard(nodes, 2), await discard(nodes, 2)] == [0, 0]


@pytest.mark.guards("A discard takes exactly the pool that was asked for", "StockStore.discard", "raise Refused 1")
@pytest.mark.guards("A discard skips no items", "StockStore.discard", "raise Refused 2")
@pytest.mark.guards("A discard takes no more items than were requested", "StockStore.discard", "raise Refused 3")
@pytest.mark.guards("Party 1 cannot alter this party's discard request", "Discards.requester", "raise Refused 3")
@pytest.mark.parametrize("lie", ["stronger pool", "skipped items", "more items", "count", "asker", "no asker"])
async def test_party_1_cannot_answer_with_other_than_was_asked_for(nodes, lie):
    strong, _ = nodes.stock("random", 50, security=41)
    batch, _ = nodes.stock("random", 9)

    def items(batch, start, stop):
        return {"ranges": {"random": [Range(batch=batch, start=start, stop=stop)]}}

    def alter(decision):
        changes = {
            "stronger pool": items(strong, 0, 1),
            "skipped items": items(batch, 8, 9),
            "more items": items(batch, 0, 2),
            "count": items(batch, 0, 9) | {"discard": decision.discard.model_copy(update={"count": 9})},
            "asker": {"tickets": {3: decision.discard.ticket}},
            "no asker": {"tickets": {}},
        }
        return decision.model_copy(update=changes[lie])

    nodes.lies[1] = lambda _, state: state.model_copy(update={"decisions": [*map(alter, state.decisions)]})

    with pytest.raises(Refused, match="refused party 1's choice") as refusal:
        await discard(nodes, 2, count=1)

    assert (refusal.value.party, nodes.counts()[2]) == (1, (59, 0, 0))


def invent(nodes, batch, request, tickets, start=0):
    """Party 1 sends the other nodes its next decision, which discards one item."""
    ranges = {"random": [Range(batch=batch, start=start, stop=start + 1)]}
    decision = Decision(number=decisions(nodes) + 1, tickets=tickets, ranges=ranges, discard=request)
    for party in (2, 3):
        nodes[party].receive_state(1, nodes[1].state_for(party).model_copy(update={"decisions": [decision]}))


@pytest.mark.guards(
    "Party 1 cannot invent a discard request in this party's name", "Discards.requester", "raise Refused 2"
)
def test_a_party_refuses_a_request_invented_in_its_name_and_the_others_log_it_as_party_1s_claim(nodes, caplog):
    batch, _ = nodes.stock("random", 2)

    invent(nodes, batch, Discard(ticket="d" * 32, kind="random", count=1), {2: "d" * 32})

    assert (nodes.counts()[2], nodes.counts()[3]) == ((2, 0, 0), (1, 0, 1))
    refusal, hearsay = (record.getMessage() for record in caplog.records if record.levelname == "WARNING")
    assert "this party did not make" in refusal and "party 1 says that party 2 asked" in hearsay


@pytest.mark.guards("A discard names exactly one requester", "Discards.requester", "raise Refused 1")
@pytest.mark.parametrize("tickets", [{}, {9: "d" * 32}, {1: "e" * 32}, {1: "d" * 32, 2: "d" * 32}], ids=str)
def test_a_discard_that_does_not_name_one_party_that_asked_is_refused(nodes, tickets):
    batch, _ = nodes.stock("random", 2)

    invent(nodes, batch, Discard(ticket="d" * 32, kind="random", count=1), tickets)

    assert set(nodes.counts().values()) == {(2, 0, 0)}


@pytest.mark.guards("This party's discard request is carried out only once", "Allocation._record", "call record_answer")
async def test_a_request_is_honoured_after_its_requester_restarts_but_only_once(nodes):
    batch, _ = nodes.stock("random", 4)
    discarding = asyncio.create_task(nodes[2].discards.discard(DiscardRequest(kind="random", count=1), 4))
    await asyncio.sleep(0)
    request = nodes[2].state_for(1).discard
    nodes.tell(2, 1)
    discarding.cancel()
    await asyncio.wait([discarding])
    nodes.restart(2)
    nodes.settle()
    assert set(nodes.counts().values()) == {(3, 0, 1)}

    invent(nodes, batch, request, {2: request.ticket}, start=1)

    assert nodes.counts()[2] == (3, 0, 1)


@pytest.mark.guards("Only party 1 sees the ticket of a discard request", "Discards.state_for", "true LEADER")
async def test_a_peer_cannot_make_party_1_look_dishonest_by_copying_anothers_ticket(nodes):
    nodes.stock("random", 4)
    discarding = asyncio.create_task(nodes[2].discards.discard(DiscardRequest(kind="random", count=1), 4))
    await asyncio.sleep(0)

    nodes[1].receive_state(3, nodes[3].state_for(1).model_copy(update={"discard": nodes[2].state_for(3).discard}))
    nodes.settle()

    assert (await discarding, set(nodes.counts().values())) == (1, {(3, 0, 1)})
