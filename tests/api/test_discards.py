import asyncio

import pytest

from triplemint.api import stock_store
from triplemint.api.discards import DiscardRequest
from triplemint.api.view import Range
from triplemint.common.errors import PeerUnreachable, Refused


async def discard(nodes, party, **request):
    discarding = asyncio.create_task(nodes[party].discards.discard(DiscardRequest(kind="random", **request), 1000))
    while not discarding.done():
        await asyncio.sleep(0)
        nodes.settle()
    return discarding.result()


@pytest.mark.parametrize("party", [1, 3])
async def test_any_party_discards_the_oldest_items_of_exactly_one_pool_at_all_parties(nodes, party, monkeypatch):
    monkeypatch.setattr(stock_store, "_DISCARDED_BATCHES", 1)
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
        nodes[1].step()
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
    nodes.lies[1] = lambda _, view: view.model_copy(
        update={"decisions": [decision.model_copy(update=other) for decision in view.decisions]}
    )

    with pytest.raises(Refused, match="refused party 1's choice"):
        await discard(nodes, 2)

    assert nodes.counts()[2] == (4, 0, 0)
