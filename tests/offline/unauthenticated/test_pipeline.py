"""Slices that take turns on one channel: they overlap, keep their order, and all stop when one fails."""

import asyncio
import itertools
import random

import pytest

from tests.parties import assert_caught, plus_one, run_honestly, run_parties, tampering
from tests.plain_stock import assert_stock, making
from triplemint.common.stock import KINDS
from triplemint.offline.dgkn import batch as dgkn
from triplemint.offline.passive import batch
from triplemint.offline.unauthenticated.pipeline import pass_turn, take_turns
from triplemint.offline.unauthenticated.slices import CONCURRENT_SLICES

WAYS = [
    pytest.param("dgkn", 4, {"generator": "prss"}, id="prss"),
    pytest.param("dgkn", 5, {"generator": "hyper"}, id="hyper"),
    pytest.param("paillier", 3, {"key_bits": 1024, "insecure": True}, id="paillier"),
]


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(dgkn, "SLICE_ITEMS", 6)
    monkeypatch.setattr(batch, "SLICE_ITEMS", 6)


def watch(session, log, delay=lambda: 0):
    send, receive = session.channel.send, session.channel.receive

    def sending(to, kind, payload):
        log.append(("send", to, kind))
        send(to, kind, payload)

    async def receiving(sender, kind, size):
        log.append(("receive", sender, kind))
        await asyncio.sleep(delay())
        return await receive(sender, kind, size)

    session.channel.send, session.channel.receive = sending, receiving


@pytest.mark.parametrize("waits", [False, True])
async def test_the_rotation_is_the_same_whether_or_not_a_turn_has_to_wait(waits):
    names, order = iter("abc"), []

    async def task():
        name = next(names)
        for _ in range({"a": 3, "b": 1, "c": 2}[name]):
            if waits:
                await asyncio.sleep(0.002 if name == "a" else 0)
            order.append(name)
            await pass_turn()

    await take_turns(task, 3)
    assert "".join(order) == "abcaca"


async def test_no_task_outlives_a_cancelled_batch():
    before = asyncio.all_tasks()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(take_turns(asyncio.Event().wait, 3), 0.01)
    await asyncio.sleep(0)
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("protocol", "n", "options"), WAYS)
async def test_slices_match_at_parties_that_go_at_different_speeds(protocol, n, options, kind):
    async def unevenly(session):
        draw = random.Random(session.party)
        watch(session, [], lambda: draw.choice([0, 0, 0.001]))
        return await making(protocol, kind, 61, **options)(session)

    assert_stock(protocol, kind, 61, (await run_honestly(n, unevenly)).values())


@pytest.mark.parametrize(("protocol", "n", "options"), WAYS)
async def test_several_slices_are_sent_before_any_is_waited_for(protocol, n, options):
    log = []
    await run_parties(n, making(protocol, "triple", 61, **options), {1: lambda session: watch(session, log)})

    first = next(kind for _, _, kind in log if "key" not in kind)
    actions = [action for action, peer, kind in log if (peer, kind) == (2, first)]
    assert actions.index("receive") == CONCURRENT_SLICES > 1


@pytest.mark.parametrize("spoilt", [0, 1, 4])
async def test_a_false_share_in_one_slice_silences_the_others(spoilt):
    log, slices = [], itertools.count()
    cheat = tampering("point-shares", lambda payload: plus_one(payload) if next(slices) == spoilt else payload, to=1)

    cheats = {1: lambda session: watch(session, log), 2: cheat}
    results = await run_parties(4, making("dgkn", "triple", 61, generator="prss"), cheats)

    assert_caught(results, "opening", 2)
    assert log.count(("receive", 4, "point-shares")) == spoilt + 1
    assert log[-1] == ("receive", 4, "point-shares")
